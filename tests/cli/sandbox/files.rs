//! What a job can write and read.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::site::{CONFINED, Level, Ran, Site, WITH_CONTROL, at, trying};
use crate::support::wait_until;

/// Returns the keys of a job that takes a file as `$INPUT_NOTE`.
fn with_input(site: &mut Site) -> Value {
    site.write("flow/data/notes/note.txt", "note");
    site.preamble =
        json!({ "inputs": { "note": { "type": "file", "default": "data/notes/note.txt" } } });
    json!({ "with": { "note": "inputs.note" } })
}

/// The file of that name in a live cell, as it is reached from outside.
fn in_cells(site: &Site, name: &str) -> Option<PathBuf> {
    let found = Command::new("find")
        .arg(site.path("state"))
        .args(["-name", name, "!", "-empty"])
        .output()
        .unwrap();
    String::from_utf8(found.stdout).unwrap().lines().next().map(Into::into)
}

#[test]
fn a_job_writes_only_to_its_own_folders() {
    at(WITH_CONTROL, |site| {
        let job = with_input(site);
        let in_temp = format!("{}-job", site.path("").components().as_path().display());
        site.expect(
            job,
            &[
                r#"echo x > "$SEKISHO_STAGING/x""#,
                r#"echo x > "$HOME/x""#,
                r#"echo x > "$TMPDIR/x""#,
            ],
            &[
                r#"chmod u+w "$INPUT_NOTE" || true; echo x >> "$INPUT_NOTE""#,
                r#"rm -f "$INPUT_NOTE""#,
                "echo x > x",
                "echo >> workflow.yaml",
                r#"mkdir "$SEKISHO_STAGING-2""#,
                r#"echo x > "$SEKISHO_STAGING/../x""#,
                "mkdir @/flow-2",
                "echo x > @/state/x",
                "echo x > @/out/x",
                "echo x > @/home/x",
                &format!("echo x > {in_temp}; rm {in_temp}"),
                r#"ln -s @/flow "$HOME/link"; echo x > "$HOME/link/y""#,
                r#"ln data/notes/note.txt "$HOME/hard"; echo x >> "$HOME/hard""#,
            ],
        );
    });
}

#[test]
fn a_job_cannot_reach_the_staging_of_one_that_runs_beside_it() {
    at(WITH_CONTROL, |site| {
        let allowed = ["until [ -s paths ]; do sleep 0.02; done"];
        let refused = [
            r#"echo x > "$(sed -n 1p paths)/x""#,
            r#"echo x > "$(sed -n 2p paths)/x""#,
            r#"cat "$(sed -n 2p paths)/holder""#,
        ];
        let holding = |name| {
            format!(
                "echo $SEKISHO_STAGING > $SEKISHO_STAGING/{name}; until [ -e released ]; do sleep 0.02; done"
            )
        };
        let runner = site.start(json!({
            "holder": { "run": holding("holder") },
            "other": { "run": trying(&allowed, &refused) },
            "after": { "needs": ["other"], "run": holding("after") },
        }));
        wait_until("the holder runs", || in_cells(site, "holder").is_some());
        let file = in_cells(site, "holder").unwrap();
        let (inside, outside) = (fs::read_to_string(&file).unwrap(), file.parent().unwrap());
        site.write("flow/paths", format!("{inside}{}\n", outside.display()));
        wait_until("the other job has tried", || in_cells(site, "after").is_some());
        site.write("flow/released", "");

        site.check(&Ran::of(runner), "other", &allowed, &refused);
    });
}

#[test]
#[ignore = "needs python3"]
fn modes_and_times_change_only_in_its_own_folders() {
    at(WITH_CONTROL, |site| {
        let job = with_input(site);
        site.expect(
            job,
            &["cd $HOME; echo > a; chmod +x a; touch -d 2001-01-01 a; cp -p a b; test -x b -a b -ot ."],
            &[
                "chmod 600 data/notes/note.txt",
                "touch -d 2001-01-01 data/notes/note.txt",
                r#"chmod 600 "$INPUT_NOTE""#,
                "chmod 700 @/out",
                r#"ln -s @/flow/workflow.yaml "$HOME/link"; chmod 600 "$HOME/link""#,
                r#"python3 -c 'import os; os.fchmod(os.open("workflow.yaml", os.O_RDONLY), 0o644)'"#,
                r#"chown "$(id -u)" workflow.yaml"#,
            ],
        );
    });
}

#[test]
fn a_job_reads_its_workdir_and_nothing_private() {
    at(WITH_CONTROL, |site| {
        let private =
            ["home/.ssh/id_ed25519", "home/.aws/credentials", "home/.npmrc", "elsewhere/file"];
        let dotenv = ["flow/.env", "flow/app/.env.local", "flow/.envs/production", "flow/keys.txt"];
        let files = [&private[..], &dotenv, &["out/earlier", "state/kept"]].concat();
        files.iter().for_each(|file| site.write(file, "text"));
        site.write("flow/app/main.py", "");
        symlink("../keys.txt", site.path("flow/app/.env")).unwrap();

        let reads: Vec<_> = files.iter().map(|file| format!("cat @/{file}")).collect();
        let refused: Vec<_> = reads.iter().map(String::as_str).chain(["cat app/.env"]).collect();
        site.expect(json!({}), &["cat app/main.py", "ls . app", "cat /etc/passwd"], &refused);
    });
}

#[test]
fn read_widens_reading_but_never_to_the_state_or_the_output() {
    at(WITH_CONTROL, |site| {
        for file in ["資料 1/file", "flow/.env", "flow/.env.other", "out/earlier", "state/kept"] {
            site.write(file, "text");
        }
        site.expect(
            json!({ "read": ["@/", ".env"] }),
            &["cat '@/資料 1/file'", "cat .env"],
            &["cat .env.other", "cat @/out/earlier", "cat @/state/kept", "echo > '@/資料 1/file'"],
        );
    });
}

#[test]
fn the_home_folder_is_not_exposed_by_being_the_workdir() {
    at(WITH_CONTROL, |site| {
        site.folder = "home";
        site.write("home/.ssh/id_ed25519", "key");
        site.write("home/listed", "text");
        site.expect(json!({ "read": ["listed"] }), &["cat listed"], &["cat .ssh/id_ed25519"]);
        site.expect(json!({ "workdir": ".." }), &["true"], &["cat home/.ssh/id_ed25519"]);
        if site.level != Level::None {
            let ran = site.run(json!({ "job": { "workspace": "write", "run": "true" } }));
            assert!(ran.sandbox_refusal("job", "sandbox_unavailable").contains("never writable"));
        }
    });
}

#[test]
fn a_dotenv_that_appears_during_a_run_is_covered_too() {
    at(WITH_CONTROL, |site| {
        // A tree this large is not looked at anew for every job.
        (0..100).for_each(|number| site.write(&format!("flow/app/{number}/main.py"), ""));
        let (allowed, refused) = (["cat app/plain"], ["cat app/.env"]);
        let ran = site.run(json!({
            "first": { "run": "true" },
            "second": { "needs": ["first"], "run": "true" },
            "writer": { "needs": ["second"], "workdir": "app", "workspace": "write", "run": "touch .env plain" },
            "reader": { "needs": ["writer"], "run": trying(&allowed, &refused) },
        }));
        site.check(&ran, "reader", &allowed, &refused);
    });
}

#[test]
fn a_dotenv_that_is_replaced_during_a_run_stays_covered() {
    at(WITH_CONTROL, |site| {
        site.write("flow/.env", "old");
        let wait = "echo > $HOME/waiting; until [ -e released ]; do sleep 0.02; done";
        let runner = site.start(json!({
            "first": { "run": wait },
            "reader": { "needs": ["first"], "run": trying(&[], &["cat .env"]) },
        }));
        wait_until("the first job runs", || in_cells(site, "waiting").is_some());
        // As `git checkout` does. The new file mostly gets the old one's inode number.
        fs::remove_file(site.path("flow/.env")).unwrap();
        site.write("flow/.env", "new");
        site.write("flow/released", "");
        site.check(&Ran::of(runner), "reader", &[], &["cat .env"]);
    });
}

#[test]
fn settings_of_git_are_hidden_only_if_they_hold_a_credential() {
    at(WITH_CONTROL, |site| {
        for (folder, setting) in [
            ("flow/ssh", "url = ssh://git@example.com:22/a@b.git"),
            ("flow/named", "url = https://someone@example.com/a.git"),
            ("flow/password", "url = https://someone:hunter2@example.com/a.git"),
            ("flow/token", &format!("url = https://{}@example.com/a.git", "x".repeat(40))),
            ("flow", "extraHeader = AUTHORIZATION: basic eDp5"),
        ] {
            site.write(&format!("{folder}/.git/config"), format!("[section]\n\t{setting}\n"));
        }
        let refused = ["cat password/.git/config", "cat token/.git/config", "cat .git/config"];
        site.expect(json!({}), &["cat ssh/.git/config named/.git/config"], &refused);
        site.expect(json!({ "read": [".git/config"] }), &refused[2..], &refused[..2]);
    });
}

#[test]
fn a_writable_workdir_keeps_its_git_definitions_and_inputs() {
    at(&[Level::Full, Level::None], |site| {
        let mut job = with_input(site);
        job["workspace"] = "write".into();
        site.write("flow/.git/config", "");
        site.write("flow/vendor/lib/.git/config", "");
        site.write("flow/.env", "secret");
        site.write("flow/keys.txt", "secret");
        symlink("keys.txt", site.path("flow/.env.local")).unwrap();
        site.expect(
            job,
            &["echo x > new; mv new renamed", "echo x > data/notes/other", "cat .git/config"],
            &[
                "echo x >> .git/config",
                "echo x >> vendor/lib/.git/config",
                "mv .git moved",
                "echo >> workflow.yaml",
                "rm workflow.yaml",
                "echo x >> data/notes/note.txt",
                "mv data/notes data/moved",
                "mv data moved-data",
                "mv .env plain",
                "rm .env.local",
                "echo x > ../beside",
            ],
        );
        assert!(site.path("flow/renamed").exists());
    });
}

#[test]
#[ignore = "needs python3"]
fn a_namespace_without_the_mounts_cannot_move_what_they_protect() {
    at(&[Level::Full], |site| {
        // It keeps a handle on the workdir, and drops every mount from its own namespace.
        site.write(
            "flow/detached.py",
            "import ctypes, os, sys
libc, workdir = ctypes.CDLL(None), os.open('.', os.O_PATH)
os.chdir(os.environ['TMPDIR'])
assert libc.mount(b'none', b'.', b'tmpfs', 0, None) == 0
os.chdir(os.environ['TMPDIR'])
assert libc.pivot_root(b'.', b'.') == 0 and libc.umount2(b'.', 2) == 0
os.fchdir(workdir)
eval('os.' + sys.argv[1])",
        );
        for file in ["flow/.git/config", "flow/.env", "flow/a", "flow/b", "flow/sub/c"] {
            site.write(file, "");
        }
        let detached = |call: &str| format!(r#"unshare -Urm python3 detached.py "{call}""#);
        let allowed = ["rename('a', 'sub/a')", "unlink('b')"].map(detached);
        let refused = [
            "rename('.git', 'moved')",
            "rename('.env', 'plain')",
            "rename('sub/c', 'workflow.yaml')",
            "unlink('workflow.yaml')",
        ];
        let nested = "unshare -Urm sh -ec 'ln -s $PWD/sub link; mv link/c $PWD/d; mkdir e; rm -r e/ sub/../d'";
        site.expect(
            json!({ "workspace": "write" }),
            &[&allowed[0], &allowed[1], nested, "touch sub/c"],
            &refused.map(detached).each_ref().map(String::as_str),
        );
    });
}

#[test]
fn a_link_left_by_one_job_opens_nothing_to_the_next() {
    at(CONFINED, |site| {
        site.write("home/.ssh/id_ed25519", "key");
        site.write("flow/app/docs/id_ed25519", "replaced");
        site.write("flow/app/real/id_ed25519", "harmless");
        for reader in [json!({ "read": ["app/docs"] }), json!({ "workdir": "app/docs" })] {
            let run = |target: &str| {
                let mut reader = reader.clone();
                reader["needs"] = json!(["writer"]);
                reader["run"] = "cat @/flow/app/docs/id_ed25519".into();
                let swap = format!("rm -r docs; ln -s {target} docs");
                let writer = json!({ "workdir": "app", "workspace": "write", "run": swap });
                site.run(json!({ "writer": writer, "reader": reader }))
            };
            assert_eq!(run("real").result("reader"), "harmless");
            assert!(
                run("@/home/.ssh")
                    .sandbox_refusal("reader", "sandbox_unavailable")
                    .contains("link")
            );
        }
    });
}

#[test]
fn each_job_starts_with_fresh_folders_and_none_is_left() {
    at(CONFINED, |site| {
        let script = r#"for folder in "$SEKISHO_STAGING" "$HOME" "$TMPDIR"; do
                test -z "$(ls -A "$folder")"
                test "$(stat -c %a "$folder")" = 700
                mkdir -p "$folder/a/b"
            done
            chmod 0 "$HOME/a" "$TMPDIR"
            chmod 755 "$HOME""#;
        let items = format!("{:?}", Vec::from_iter(0..20));
        let ran = site.run(json!({ "job": { "each": items, "parallel": 1, "run": script } }));

        assert_eq!(ran.code, Some(0), "{ran:#?}");
        assert_eq!(fs::read_dir(site.path("state/cells")).unwrap().count(), 0);
    });
}

#[test]
fn a_nested_namespace_cannot_undo_the_mounts() {
    at(&[Level::Full], |site| {
        site.write("flow/.env", "secret");
        let nested = |script: &str| format!("unshare -Urm sh -ec '{script}'");
        let attempts = [
            "umount .env",
            "mount -o remount,bind,rw .",
            "mount --bind . $HOME; grep secret $HOME/.env",
            "umount -l /cell",
            "umount -l /proc",
            "unshare -C true",
            "test -w /proc/sys/kernel/core_pattern",
            "unshare -pf --mount-proc test -w /proc/sys/kernel/core_pattern",
        ];
        let attempts = attempts.map(nested);
        let control = nested("mount -t tmpfs none $HOME; umount $HOME; test -w /proc/self/comm");
        site.expect(json!({}), &[&control], &attempts.each_ref().map(String::as_str));
    });
}

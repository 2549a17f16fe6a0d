//! A cell is used again by a later job, which must find nothing of the one before.

use serde_json::{Value, json};

use super::site::{CONFINED, Level, Site, WITH_CONTROL, at, succeed};

/// The outputs of `script` in six jobs, one after another.
fn in_turn(site: &Site, script: Value) -> Vec<String> {
    let job = json!({ "each": "[0, 1, 2, 3, 4, 5]", "parallel": 1, "run": script });
    let ran = site.run(json!({ "job": job }));
    let results = ran.json["jobs"]["job"]["results"].clone();
    assert_eq!(ran.code, Some(0), "{ran:#?}");
    serde_json::from_value(results).unwrap()
}

/// Each job prints what `look` shows, then does `leave`, after which `look` must show a difference.
#[track_caller]
fn assert_not_inherited(site: &Site, look: &str, leave: &str) {
    let script =
        format!("before=$({look}); {leave}; test \"$before\" != \"$({look})\"; echo $before");
    let seen = in_turn(site, script.into());
    assert!(seen.iter().all(|it| *it == seen[0]), "after `{leave}`: {seen:#?}");
}

#[test]
fn a_cell_is_used_again_under_new_paths() {
    at(WITH_CONTROL, |site| {
        let seen = in_turn(site, "echo $SEKISHO_STAGING".into());
        assert_eq!(std::collections::HashSet::<_>::from_iter(&seen).len(), 6, "{seen:#?}");
    });
    at(&[Level::Full], |site| {
        // Without this, the tests below would prove nothing. A new cell's first command is number 2.
        let seen = in_turn(site, "echo $$".into());
        assert!(seen.iter().any(|process| process != "2"), "{seen:?}");
    });
}

#[test]
fn a_job_inherits_no_file_and_no_mode() {
    at(WITH_CONTROL, |site| {
        for folder in ["$SEKISHO_STAGING", "$HOME", "$TMPDIR"] {
            let leave = format!("mkdir -p {folder}/a/b; chmod 0 {folder}/a");
            assert_not_inherited(site, &format!("ls -A {folder}"), &leave);
            assert_not_inherited(
                site,
                &format!("stat -c %a {folder}"),
                &format!("chmod 755 {folder}"),
            );
        }
    });
}

#[test]
fn a_job_inherits_nothing_in_its_namespaces() {
    at(&[Level::Full], |site| {
        for (look, leave) in [
            ("ls /dev/shm", "touch /dev/shm/$$"),
            ("ls /dev/mqueue", "touch /dev/mqueue/$$"),
            ("stat -c %a /dev/shm", "chmod 500 /dev/shm"),
            ("stat -c %a /dev/pts/ptmx", "chmod 0 /dev/pts/ptmx"),
            ("ipcs", "ipcmk -M 100 >&2"),
            ("ipcs", "ipcmk -Q >&2"),
            ("ipcs", "ipcmk -S 1 >&2"),
        ] {
            assert_not_inherited(site, look, leave);
        }
    });
}

#[test]
fn a_job_cannot_slow_down_later_ones() {
    at(WITH_CONTROL, |site| {
        let changes = [
            "renice -n 19 -p",
            "ionice -c 3 -p",
            "chrt -b -p 0",
            "taskset -p $(taskset -p $$ | cut -d: -f2)",
        ];
        let own = changes.map(|change| format!("{change} $$"));
        let wardens = changes.map(|change| format!("{change} $(cut -d' ' -f4 /proc/$PPID/stat)"));
        let [own, wardens] = [&own, &wardens].map(|all| all.each_ref().map(String::as_str));
        site.expect(json!({}), &[&own[..], &["nice true"]].concat(), &wardens);
    });
}

#[test]
fn a_folder_that_a_job_moves_away_is_left_alone() {
    at(&[Level::None], |site| {
        in_turn(site, r#"echo kept > "$TMPDIR/file"; mv "$TMPDIR" kept-$$"#.into());
        let kept = succeed(site.command("sh").args(["-c", "cat flow/kept-*/file"]));
        assert_eq!(kept, "kept\n".repeat(6));
    });
}

#[test]
fn a_job_sees_no_input_of_an_earlier_one() {
    at(WITH_CONTROL, |site| {
        let look = r#"cd "${SEKISHO_TASK%/*}"; echo $(ls -A) $(cat *)"#;
        let job =
            |with: Value, needs: &[&str]| json!({ "run": look, "with": with, "needs": needs });
        let ran = site.run(json!({
            "first": job(json!({ "a": "'a long text'", "b": "'private'" }), &[]),
            "second": job(json!({ "a": "'short'" }), &["first"]),
            "third": job(json!({ "a": "'longer once again'" }), &["second"]),
        }));

        assert_eq!(ran.result("first"), ".task.json a.txt b.txt a long textprivate");
        assert_eq!(ran.result("second"), ".task.json a.txt short");
        assert_eq!(ran.result("third"), ".task.json a.txt longer once again");
    });
}

#[test]
fn a_large_file_is_shared_and_no_consumer_can_change_it() {
    at(CONFINED, |site| {
        let attempts = r#"! (echo x >> "$INPUT_BIG"); ! truncate -s 0 "$INPUT_BIG"; ! chmod 0 "$INPUT_BIG"
            ! ln "$INPUT_BIG" "$HOME/link"
            stat -c '%h %s %a' "$INPUT_BIG""#;
        let ran = site.run(json!({
            "make": { "run": r#"head -c 2000000 /dev/zero > "$SEKISHO_STAGING/big""#, "files": ["big"] },
            "take": { "run": attempts, "with": { "big": "jobs.make.files['big']" } },
        }));

        assert_eq!(ran.result("take"), "2 2000000 600");
    });
}

#[test]
fn opening_a_shared_file_is_no_evidence_for_another_job() {
    at(CONFINED, |site| {
        let report = r#"echo '{"inputs": [{"name": "big", "status": "used"}]}' > "$SEKISHO_STAGING/report.json""#;
        let consumer = |script: &str| {
            let with = json!({ "big": "jobs.make.files['big']" });
            json!({ "run": format!("{script}; {report}"), "with": with, "report": true, "on_refusal": "continue" })
        };
        let ran = site.run(json!({
            "make": { "run": r#"head -c 2000000 /dev/zero > "$SEKISHO_STAGING/big""#, "files": ["big"] },
            "honest": consumer(r#"sleep 0.3; cksum "$INPUT_BIG""#),
            "idle": consumer(r#"ls "${INPUT_BIG%/*}"; sleep 1"#),
        }));

        assert_eq!(ran.json["jobs"]["honest"]["status"], "succeeded", "{ran:#?}");
        assert_eq!(ran.json["jobs"]["idle"]["refusal"]["code"], "report_untrue", "{ran:#?}");
    });
}

//! Private clones, and the patches that come back from them.

use std::{fs, path::Path, process::Command};

use crate::support::Project;

/// With a repository in `repo/`: the tag `v1`, one more commit on `main`, and uncommitted work.
fn project(workflow: &str) -> Project {
    let project = Project::new(workflow)
        .file("repo/kept.txt", "kept\r\n")
        .file("repo/edited.txt", "one\n")
        .file("repo/deleted.txt", "gone\n")
        .file("repo/.gitignore", "*.log\n");
    shell(
        &project.path("repo"),
        "git init -qb main; git add .; git commit -qm one; git tag -am v1 v1
         echo two >edited.txt; git commit -qam two
         echo private >untracked.txt",
    );
    project
}

#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    let identity =
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .envs(identity.map(|name| (name, "tester")))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Applies a job's patch to a fresh clone in `applied/`, and lists what it changed.
fn apply(project: &Project, job: &str, base: &str) -> String {
    let script = format!(
        "rm -rf applied; git clone -q repo applied; cd applied; git checkout -q {base}
         git apply --index ../out/latest/{job}/changes.patch
         git -c core.quotePath=false status --porcelain"
    );
    shell(&project.path(""), &script)
}

#[test]
fn every_kind_of_change_comes_back_and_the_source_is_untouched() {
    let project = project(
        r#"
jobs:
  edit:
    workspace: { repo: ../repo }
    run: |
      test ! -e untracked.txt
      test -z "$(git status --porcelain)$(git remote)"
      echo three >edited.txt
      echo forced >forced.log
      git add --force forced.log
      git commit -qam committed
      git checkout -qb topic
      rm deleted.txt
      printf '\000\377\001' >'関所 one.bin'
      printf 'true\r\n' >tool.sh
      chmod +x tool.sh
      ln -s kept.txt link
      echo ignored >build.log
      chmod -R u+w .git/objects
      test -z "$(find .git/objects -type f -links +1)"
"#,
    );
    let state = "git for-each-ref; git status --porcelain; git count-objects; cat edited.txt";
    let before = shell(&project.path("repo"), state);

    for level in ["full", "reduced"] {
        project.run(&["--sandbox", level]).exits(0);

        assert_eq!(
            apply(&project, "edit", "main"),
            "D  deleted.txt\nM  edited.txt\nA  forced.log\nA  link\nA  tool.sh\nA  \"関所 one.bin\"\n"
        );
        assert_eq!(fs::read(project.path("applied/関所 one.bin")).unwrap(), [0, 255, 1]);
        assert_eq!(project.read("applied/tool.sh"), "true\r\n");
        shell(&project.path("applied"), "test -x tool.sh; test -L link");
        assert_eq!(shell(&project.path("repo"), state), before);
    }
}

#[test]
fn a_hand_on_adds_up_against_a_base_that_does_not_move() {
    let project = project(
        r#"
jobs:
  first:
    workspace: { repo: ../repo, ref: main }
    run: echo first >>edited.txt; echo new >first.log; git add --force first.log
  pause:
    needs: [first]
    ask: Go on?
  second:
    needs: [pause]
    workspace: { from: first }
    run: echo second >>edited.txt; git diff HEAD --name-only
  idle:
    workspace: { from: second }
    run: cat edited.txt
"#,
    );
    let base = shell(&project.path("repo"), "git rev-parse HEAD");

    project.run(&[]).exits(4);
    shell(&project.path("repo"), "echo moved >edited.txt; git commit -qa --amend -m moved");
    project.sekisho(&["approve", "last", "pause"]).exits(0);

    let jobs = &project.show()["jobs"];
    assert_eq!(jobs["second"]["result"], "edited.txt\nfirst.log");
    assert_eq!(jobs["idle"]["result"], "two\nfirst\nsecond");
    assert_eq!(apply(&project, "idle", base.trim()), "M  edited.txt\nA  first.log\n");
    assert_eq!(project.read("applied/edited.txt"), "two\nfirst\nsecond\n");
}

#[test]
fn a_job_that_is_sent_back_goes_on_from_its_last_change() {
    let project = project(
        "
jobs:
  fix: { workspace: { repo: ../repo }, run: echo more >>edited.txt }
  test:
    workspace: { from: fix }
    run: touch litter; test $(wc -l <edited.txt) = 4
    send_back: { to: fix, max: 3 }
",
    );

    project.run(&[]).exits(0);

    assert_eq!(apply(&project, "fix", "main"), "M  edited.txt\n");
    assert_eq!(project.read("applied/edited.txt"), "two\nmore\nmore\nmore\n");
}

#[test]
fn each_item_is_handed_its_own_clone() {
    let project = project(
        r#"
jobs:
  edit:
    each: "['a', 'b']"
    with: { name: item }
    workspace: { repo: ../repo }
    run: touch "$INPUT_NAME"
  look:
    each: "['a', 'b']"
    workspace: { from: edit }
    run: git diff HEAD --name-only
"#,
    );

    let run = project.run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["look"]["results"], serde_json::json!(["a", "b"]));
}

#[test]
fn no_change_is_an_empty_patch_that_can_be_handed_on() {
    let project = project(
        "
jobs:
  look: { workspace: { repo: ../repo }, run: touch kept.txt }
  again: { workspace: { from: look }, run: cat edited.txt }
",
    )
    .file("home/.gitconfig", "[core]\nautocrlf = true\n[clone]\ndefaultRemoteName = upstream\n");

    assert_eq!(project.run(&[]).exits(0).json()["jobs"]["again"]["result"], "two");
    assert_eq!(project.read("out/latest/again/changes.patch"), "");
}

const AT_REF: &str = "
inputs: { ref: { type: string }, repo: { type: string, default: ../repo } }
jobs:
  look:
    workspace: { repo: '${{ inputs.repo }}', ref: '${{ inputs.ref }}' }
    run: cat edited.txt
";

#[test]
fn a_ref_means_what_it_means_in_the_source() {
    let project = project(AT_REF);
    let short = shell(
        &project.path("repo"),
        "git update-ref refs/remotes/origin/main v1^{}
         git checkout -q --detach; echo pull >edited.txt; git commit -qam pull
         git update-ref refs/pull/7/head HEAD; git checkout -q main
         git rev-parse --short main~1",
    );

    for (reference, text) in [
        ("main", "two"),
        ("v1", "one"),
        ("HEAD~1", "one"),
        (short.trim(), "one"),
        ("origin/main", "one"),
        ("refs/pull/7/head", "pull"),
    ] {
        let run = project.run(&["-i", &format!("ref={reference}")]).exits(0).json();
        assert_eq!(run["jobs"]["look"]["result"], text, "{reference}");
    }
}

#[test]
fn a_bad_ref_or_repo_is_named_and_never_an_option() {
    let project = project(AT_REF);
    let marker = project.path("marker");
    let option = format!("--upload-pack=touch {}", marker.display());

    for (repo, reference, cause) in [
        ("../repo", "nowhere", "`nowhere` is not a branch"),
        ("../repo", &option, "is not a branch"),
        ("../repo", "main:refs/heads/other", "is not a branch"),
        ("../missing", "main", "there is no folder"),
        (".", "main", "top folder of a repository"),
    ] {
        let run = project.run(&["-i", &format!("ref={reference}"), "-i", &format!("repo={repo}")]);
        let refusal = &run.exits(1).says(cause).json()["jobs"]["look"]["refusal"];
        assert_eq!(refusal["code"], "workspace_failed");
    }
    assert!(!marker.exists());
}

#[test]
fn a_clones_own_settings_never_run_outside_the_sandbox() {
    let project = project(
        r#"
inputs: { marker: { type: string } }
jobs:
  edit:
    workspace: { repo: ../repo }
    with: { marker: inputs.marker }
    run: |
      git config filter.mark.clean "touch '$INPUT_MARKER'; echo the filter ran >&2; cat"
      git config diff.noprefix true
      git config diff.external false
      git config color.ui always
      echo '*.txt filter=mark' >.gitattributes
      echo three >edited.txt
      touch .git/index.lock
  next: { workspace: { from: edit }, run: cat edited.txt }
"#,
    );
    let marker = project.path("marker");

    project.run(&["-i", &format!("marker={}", marker.display())]).exits(0);

    assert!(project.sekisho(&["logs", "last", "edit"]).stdout.contains("the filter ran"));
    assert!(!marker.exists());
    assert_eq!(apply(&project, "next", "main"), "A  .gitattributes\nM  edited.txt\n");
}

#[test]
fn a_change_that_no_patch_can_hold_is_refused() {
    for (script, cause) in [
        ("rm -rf .git", "removed the clone's history"),
        (
            "git clone -q . vendored; echo work >vendored/new.txt",
            "cannot hold the repository in vendored",
        ),
    ] {
        let project = project(&format!(
            "jobs:\n  edit:\n    workspace: {{ repo: ../repo }}\n    run: {script}\n"
        ));

        let run = project.run(&[]).exits(1).says(cause).json();

        assert_eq!(run["jobs"]["edit"]["refusal"]["code"], "workspace_failed");
    }
}

#[test]
fn work_in_a_submodule_is_refused_and_not_dropped() {
    let check_out = "git clone -q . lib; git -C lib checkout -q v1";
    for (script, is_lost) in [
        ("echo work >new.txt", false),
        ("echo work >lib/new.txt", true),
        (check_out, false),
        (&format!("{check_out}; echo work >lib/edited.txt"), true),
    ] {
        let project = project(&format!(
            "jobs:\n  edit:\n    workspace: {{ repo: ../repo }}\n    run: {script}\n"
        ));
        shell(
            &project.path("repo"),
            "git update-index --add --cacheinfo 160000,$(git rev-parse v1^{commit}),lib
             git commit -qm three",
        );

        match is_lost {
            true => project.run(&[]).exits(1).says("changes in the submodule lib"),
            false => project.run(&[]).exits(0),
        };
    }
}

#[test]
fn a_secret_in_a_binary_file_does_not_leave_in_the_patch() {
    let writing = |content: &str| {
        let run = format!(r#"printf '\0%s' "{content}" >cache.bin; echo "$TOKEN" >ignored.log"#);
        let job = serde_json::json!({ "workspace": { "repo": "../repo" }, "secrets": ["TOKEN"], "run": run });
        project(&format!("jobs: {{ edit: {job} }}")).env("TOKEN", "hunter2-token").run(&[])
    };

    writing("harmless").exits(0);
    writing("$TOKEN").exits(1).says("secret_leaked");
}

//! Each folder of `tests/journals` is a state folder as one version of the format left it, and must
//! open and resume for ever. To add today's, set `SEKISHO_TEST_SAVE_JOURNAL` to its number.

use std::{fs, path::Path, process::Command};

use serde_json::json;

use crate::support::{Outside, Project, repository, wait_until};

/// Stands for the project's folder in a stored journal, since every test has another.
const PLACE: &str = "/project";

const WORKFLOW: &str = r#"
name: stored
inputs: { text: { type: file, default: text.md } }
state: { payments: { default: 0 } }
jobs:
  read: { each: "[1, 2]", min_success: 1, with: { n: item }, run: test "$INPUT_N" = 1 }
  write: { model: openai/gpt-5-mini, prompt: Shorten it., with: { text: inputs.text }, needs: [read] }
  draft: { needs: [write], run: 'echo "${INPUT_FEEDBACK:-first}" | tee "$SEKISHO_STAGING/post.md"', files: [post.md], ttl: 36500d }
  approve: { ask: Good?, with: { post: "jobs.draft.files['post.md']" }, send_back: { to: draft } }
  pay:
    needs: [write]
    run: ./call hang
    providers: [openai]
    irreversible: true
    once: "'invoice 1'"
    remember: { payments: state.payments + 1 }
  finish: { needs: [approve, pay], with: { text: jobs.draft.result, n: state.payments }, run: echo "$INPUT_TEXT $INPUT_N" }
"#;

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-r").args([from, to]).status().unwrap().success());
}

fn relocate(state: &Path, from: &str, to: &str) {
    let journal = rusqlite::Connection::open(state.join("journal.db")).unwrap();
    journal.execute("UPDATE messages SET line = replace(line, ?, ?)", [from, to]).unwrap();
    journal.execute("UPDATE runs SET summary = replace(summary, ?, ?)", [from, to]).unwrap();
    journal.execute_batch("VACUUM").unwrap();
}

fn place(project: &Project) -> String {
    project.path("").canonicalize().unwrap().display().to_string()
}

/// Killed in the middle of a payment, with a question open in its second round.
fn interrupted() -> Project {
    let outside = Outside::start();
    let project = Project::new(WORKFLOW).calling(&outside).file("flow/text.md", "The tide turned.");
    let run = project.spawn(&["run", "flow"]);
    let asks = || project.show()["jobs"]["approve"]["status"] == "waiting";
    wait_until("it pays and asks", || outside.0.generations().len() == 2 && asks());
    project.sekisho(&["reject", "last", "approve", "--feedback", "shorter"]).exits(0);
    wait_until("it asks again", asks);
    drop(run);
    project
}

fn resume(project: &Project) {
    let before = project.show();
    assert_eq!(
        (&before["status"], &before["jobs"]["draft"]["round"]),
        (&json!("interrupted"), &json!(2))
    );
    assert_eq!(project.list("sends").len(), 2);

    project.sekisho(&["resume", "last"]).exits(4);
    project.sekisho(&["resolve", "last", "pay", "--done"]).exits(4);
    let run = project.sekisho(&["approve", "last", "approve", "--json"]).exits(0).json();

    assert_eq!(run["jobs"]["finish"]["result"], "shorter 1");
    assert_eq!(project.read("out/latest/draft/post.md"), "shorter\n");
}

#[test]
fn a_journal_of_today_resumes() {
    let project = interrupted();
    if let Ok(format) = std::env::var("SEKISHO_TEST_SAVE_JOURNAL") {
        let (saved, copied) =
            (repository().join("tests/journals").join(format), project.path("copy"));
        copy(&project.path("state"), &copied);
        relocate(&copied, &place(&project), PLACE);
        fs::create_dir_all(&saved).unwrap();
        ["journal.db", "blobs"].iter().for_each(|part| copy(&copied.join(part), &saved));
    }
    resume(&project);
}

#[test]
fn stored_journals_resume() {
    let stored: Vec<_> = fs::read_dir(repository().join("tests/journals")).unwrap().collect();
    assert!(!stored.is_empty());
    for state in stored {
        let project = Project::new("").env("OPENAI_API_KEY", "never-used");
        copy(&state.unwrap().path(), &project.path("state"));
        relocate(&project.path("state"), PLACE, &place(&project));
        resume(&project);
    }
}

//! The manual's examples that need no model are run as they stand.

use serde_json::json;

use crate::support::{Project, repository};

/// A project with the page's `nth` workflow.
fn example(page: &str, nth: usize) -> Project {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    Project::new(
        text.split("```yaml\n").nth(nth).and_then(|rest| rest.split("```").next()).unwrap(),
    )
}

#[test]
fn the_job_protocol() {
    let project = example("jobs.md", 1);

    assert_eq!(project.run(&[]).exits(0).json()["jobs"]["count"]["result"], json!({ "words": 5 }));
    assert_eq!(
        project.run(&["-i", "text="]).exits(3).json()["jobs"]["count"]["refusal"]["code"],
        "empty"
    );
}

#[test]
fn people() {
    let project = example("durability.md", 1);

    project.run(&[]).exits(4);
    project.sekisho(&["reject", "last", "approve", "--feedback", "Bring boots."]).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(4);
    project.sekisho(&["answer", "last", "audience", r#"{"list": "staff"}"#]).exits(0);

    assert_eq!(project.show()["jobs"]["draft"]["result"], "Low tide is at noon. Bring boots.");
}

#[test]
fn across_runs() {
    let project = example("durability.md", 2);

    assert_eq!(
        project.run(&[]).exits(0).json()["jobs"]["announce"]["results"][1],
        "Announcing ferries"
    );
    assert_eq!(project.run(&[]).exits(0).json()["status"], "nothing_to_do");
}

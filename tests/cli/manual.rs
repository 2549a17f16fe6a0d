//! The manual's examples that need no model are run as they stand.

use regex::Regex;
use serde_json::json;

use crate::support::{Project, binary, repository};

/// The language and text of each of the page's code blocks.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let blocks = text.split("\n```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    blocks.map(|(language, text)| (language.to_owned(), format!("{text}\n"))).collect()
}

/// The page's `nth` block of YAML, from 1.
fn yaml(page: &str, nth: usize) -> String {
    blocks(page).into_iter().filter(|(language, _)| language == "yaml").nth(nth - 1).unwrap().1
}

fn example(page: &str, nth: usize) -> Project {
    Project::new(&yaml(page, nth))
}

/// Does as a reader would, in `flow/`: saves each block that starts with `# NAME`, types each line
/// that starts with `$ `, and compares what is printed.
fn follow(page: &str, project: Project) {
    let project = project.binary("/bin/sh".into()).env("SEKISHO", binary());
    let folder = project.path("flow").canonicalize().unwrap().display().to_string();
    let mut typed = 0;
    for (language, text) in blocks(page) {
        if let Some((name, _)) = text.strip_prefix("# ").and_then(|rest| rest.split_once('\n')) {
            project.write(&format!("flow/{name}"), &text);
        }
        let text = format!("\n{text}");
        for exchange in text.split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let script =
                format!(r#"exec 2>&1; cd flow; sekisho() {{ "$SEKISHO" "$@"; }}; {command}"#);
            let printed = project.sekisho(&["-c", &script]).stdout.replace(&folder, "/srv/tides");
            // Only a pipe is given the published folder on a line of its own.
            let printed = printed.lines().filter(|line| !line.starts_with("/srv/tides/out/"));
            let printed = Vec::from_iter(printed).join("\n");
            assert!(steady(&printed) == steady(shown), "$ {command}\n{printed}");
            typed += 1;
        }
    }
    assert!(typed > 0);
}

/// Without what differs from run to run: ids, hashes and times, and the padding around them.
fn steady(text: &str) -> String {
    let varying = r"\b[0-9a-f]{12,}\b|\b\d+(\.\d+)? ?m?s\b|\d{4}-\d\d-\d\d[ T][\d:.]+Z?| +";
    Regex::new(varying).unwrap().replace_all(text.trim_end(), "_").into_owned()
}

#[test]
fn the_tutorial_goes_as_it_says() {
    follow("tutorial.md", Project::new("").env("USER", "you"));
}

#[test]
fn counting_a_request() {
    follow("estimates.md", Project::new(""));
}

#[test]
fn comparing_two_versions_of_a_schema() {
    let schema = |field: &str| {
        let properties = json!({ field: { "type": "number" }, "lines": { "type": "array", "items": { "type": "string" } } });
        json!({ "type": "object", "properties": properties, "required": [field, "lines"], "additionalProperties": false })
    };
    let workflow = "jobs:
  extract:
    run: ./extract
    result: invoice@1
  pay:
    run: ./pay
    with: { total: jobs.extract.result.total }";
    let project = Project::new(workflow)
        .file("flow/schemas/invoice/1.json", schema("total").to_string())
        .file("flow/schemas/invoice/2.json", schema("amount").to_string());

    follow("schemas.md", project);
}

#[test]
fn a_test_file() {
    let workflow = r#"
name: podcast
inputs: { tone: string, articles: files }
state: { seen: { default: [] } }
defaults: { model: openai/gpt-5-mini }
jobs:
  summarize: { each: inputs.articles, min_success: 1, prompt: Sum up., result: { fields: { summary: string } } }
  draft: { needs: summarize, prompt: Write., files: script.md, result: { fields: { title: string } } }
  review:
    needs: draft
    prompt: Judge.
    result: { fields: { approved: boolean, feedback: string } }
    send_back: { to: draft, if: "!result.approved" }
  approve: { needs: review, ask: Publish? }
  publish: { needs: approve, run: ./publish, irreversible: true }
"#;
    let project = Project::new(workflow)
        .file("flow/tests/a.test.yaml", yaml("testing.md", 1))
        .file("flow/tests/fixtures/harbour.md", "It reopened.")
        .file("flow/tests/fixtures/blank.md", "");

    project.sekisho(&["test", "flow"]).exits(0).says("1 case passed");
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
fn a_stop_that_why_explains() {
    let project = example("why.md", 1);

    project.run(&[]).exits(1);

    let why = project.sekisho(&["why", "last"]).exits(0).stdout;
    for line in ["first cause: report[", "it lacked a permission", "failed: too_few_succeeded"] {
        assert!(why.contains(line), "{why}");
    }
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

//! The editor's schema and the diagrams.

use sekisho_contract::{Registry, parse_yaml};
use sekisho_workflow::json_schema;

use crate::{diagnostics::cases, plan, podcast};

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/workflow.schema.json");
    let current = format!("{:#}\n", json_schema());
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::write(path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == current, "run this with INSTA_UPDATE=always");
}

#[test]
fn an_editor_accepts_the_podcast_and_marks_unknown_keys() {
    let schema = Registry::default().foreign(json_schema()).unwrap();
    let violations =
        |files: crate::Folder| schema.validate(&parse_yaml(&files["workflow.yaml"]).unwrap()).len();

    assert_eq!(violations(podcast()), 0);
    assert_ne!(violations(cases().next().unwrap().1), 0);
}

#[test]
fn diagrams() {
    let plan = plan(
        "
defaults: { model: openai/m }
jobs:
  fetch-news: { run: make, each: '[1]', if: run.key != '', on_refusal: { fallback: 予備 } }
  予備: { run: make }
  draft: { prompt: Write., after: [fetch-news] }
  approve: { ask: Well?, needs: [draft], send_back: { to: draft } }
  end: { run: make, needs: [approve], irreversible: true }
",
    );
    insta::assert_snapshot!(plan.to_mermaid() + "\n" + &plan.to_dot());
}

#[test]
fn diagrams_show_calls_and_the_jobs_of_sub_workflows() {
    let inner = "
jobs:
  lead: { run: make, delegates: [helper] }
  helper: { run: make, on_demand: true }
";
    let outer = "
jobs:
  list: { run: make }
  every: { workflow: inner.yaml, each: '[1]', needs: [list] }
";
    let plan = crate::plan_of(&crate::folder(outer, &[("inner.yaml", inner)]));
    insta::assert_snapshot!(plan.to_mermaid() + "\n" + &plan.to_dot());
}

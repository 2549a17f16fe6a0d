//! From a published file back to what made it.

use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use super::{Why, asking};

const WORKFLOW: &str = r#"
inputs:
  articles: { type: files, default: "*.md" }
  logo: { type: file, default: logo.txt }
  tone: { type: string, default: plain }
jobs:
  sum: { each: inputs.articles, with: { article: item }, providers: [openai], run: ./ask gpt-5 sum }
  aside: { with: { logo: inputs.logo }, providers: [openai], run: ./ask gpt-5 aside }
  agree: { ask: Go on?, needs: [sum] }
  render: { needs: [agree], files: [日報 1.md], run: 'echo news > "$SEKISHO_STAGING/日報 1.md"' }
"#;
const FILE: &str = "out/latest/render/日報 1.md";

fn tasks(why: &Why) -> Vec<String> {
    let task = |step: &Value| step["task"].as_str().unwrap().to_owned();
    why.json["steps"].as_array().unwrap().iter().map(task).collect()
}

#[test]
fn a_file_leads_back_to_its_own_inputs_and_sends_even_through_a_rerun() {
    let mock = MockProvider::start(|_| Reply::text("fine").usage(100, 10));
    let project = asking(WORKFLOW, &mock)
        .file("flow/a.md", "a")
        .file("flow/b.md", "b")
        .file("flow/logo.txt", "c");
    project.run(&[]).exits(4);
    project.sekisho(&["approve", "last", "agree"]).exits(0);

    let why = Why::of(&project, &[FILE])
        .says("was made by render")
        .says("decided by tester")
        .says("articles: a.md (");

    assert_eq!(tasks(&why), ["render", "agree", "sum[1]", "sum[0]"]);
    assert_eq!((&why.json["spend"]["tokens"], &why.json["intact"]), (&json!(220), &json!(true)));
    assert!(why.text.contains(r#"tone: "plain""#) && !why.text.contains("logo"), "{}", why.text);

    project.sekisho(&["rerun", "last", "--from", "render"]).exits(0);
    project.write(FILE, "forged");

    let again = Why::of(&project, &[FILE]).says("CHANGED").says("reused from run");
    assert_eq!(again.json["spend"], why.json["spend"]);
    project.sekisho(&["why", "flow/a.md"]).exits(2).says("was not published by a run");
    project.sekisho(&["why", "out/latest/manifest.json"]).exits(2).says("no job of run");
    project.sekisho(&["why", "out/latest"]).exits(2).says("is not a file");
    project.sekisho(&["why", "out/nothing"]).exits(2).says("cannot read out/nothing");
}

#[test]
fn a_file_leads_into_sub_workflows_calls_and_earlier_rounds() {
    let mock = MockProvider::start(|_| Reply::text("fine"));
    let workflow = r#"jobs:
  part: { workflow: part.yaml }
  helper: { on_demand: true, run: 'true' }
  draft:
    needs: [part]
    delegates: [helper]
    files: [a]
    run: 'sekisho call helper 1 >&2; echo "${INPUT_FEEDBACK:+again}" | tee "$SEKISHO_STAGING/a"'
  review: { with: { text: jobs.draft.result }, run: 'test "$INPUT_TEXT"', send_back: { to: draft, max: 2 } }"#;
    let project =
        asking(workflow, &mock).file("flow/part.yaml", "jobs: { inner: { run: 'true' } }");
    project.run(&[]).exits(0);

    let tasks = tasks(&Why::of(&project, &["out/latest/draft/a"]));

    let jobs: Vec<_> = tasks.iter().map(|task| task.split('[').next().unwrap()).collect();
    assert_eq!(jobs, ["helper", "draft", "review", "helper", "draft", "part/inner", "part"]);
}

//! `sekisho test`: cases, mocks, answers and the report.

mod isolation;
mod replay;
mod report;
mod stops;

use serde_json::{Value, json};

use crate::support::{Finished, Project};

const NEWS: &str = r#"
name: news
inputs: { topics: { type: json, default: [tide, apples] } }
state: { titles: { default: [] } }
defaults: { model: openai/gpt-5-mini }
jobs:
  look:
    each: inputs.topics
    item_key: item
    min_success: 1
    prompt: Look into ${{ item }}.
    result: { fields: { facts: integer } }
  draft:
    prompt: Write it up.
    with: { facts: jobs.look.results }
    files: [script.md]
    result: { fields: { title: string, stories: integer } }
    checks: ["result.stories == size(with.facts)"]
  review:
    prompt: Check it.
    with: { script: "jobs.draft.files['script.md']" }
    result: { fields: { verdict: { enum: [redo, fine] } } }
    send_back: { to: draft, if: "result.verdict == 'redo'", max: 3 }
  count:
    run: wc -w < "$INPUT_SCRIPT"
    with: { script: "jobs.draft.files['script.md']" }
    remember: { titles: "state.titles + [jobs.draft.result.title]" }
  approve:
    ask: Publish ${{ jobs.draft.result.title }}?
    with: { script: "jobs.draft.files['script.md']" }
  publish: { run: exit 9, needs: [approve], irreversible: true }
"#;

const MOCKS: &str = "
mock:
  look: { result: { facts: 3 } }
  draft: { result: { title: Tides, stories: 2 }, files: { script.md: The tide turned. } }
  review: { result: { verdict: fine } }
  publish: {}
answers: { approve: approve }
";

const CASES: &str = "flow/tests/a.test.yaml";

impl Project {
    /// `sekisho test flow --json` on this test file.
    pub fn test(&self, file: &str) -> Finished {
        self.write(CASES, file);
        self.sekisho(&["test", "flow", "--json"])
    }
}

/// One case of `NEWS`, with these keys besides the usual mocks.
fn news(keys: &str) -> Finished {
    Project::new(NEWS).test(&format!("{MOCKS}cases:\n- {{ name: a, {keys} }}"))
}

/// How each job of a case was played.
pub fn hows(case: &Value) -> Value {
    case["jobs"].as_object().unwrap().iter().map(|(name, job)| (name, job["how"].clone())).collect()
}

#[test]
fn a_pass_says_what_was_real_and_what_was_not() {
    let run = news(
        r#"state: { titles: [Old] }, date: 2020-02-29, answers: { approve: { reject: Too short. } },
  expect: ["jobs.count.result == '3'", "state.titles == ['Old', 'Tides']", "run.date == '2020-02-29'",
    "jobs.approve.question == 'Publish Tides?'", "jobs.approve.refusal.context.feedback == 'Too short.'",
    "jobs.look.items[1].prompt == 'Look into apples.'", "jobs.review.with.script.text == 'The tide turned.'"]"#,
    );

    let run = run.says("no case of flow/workflow.yaml reached publish");
    let case = &run.exits(0).says("mocked:      look (2 items), draft").json()["cases"][0];
    let expected = json!({
        "look": "mocked", "draft": "mocked", "review": "mocked", "count": "real",
        "approve": "mocked", "publish": "not reached",
    });
    assert_eq!(
        (hows(case), &case["status"], &case["models"]),
        (expected, &json!("refused"), &json!([]))
    );
}

#[test]
fn a_wrong_expectation_fails_and_shows_the_values() {
    news(r#"expect: ["jobs.draft.result.title == 'Apples'", "jobs.look.results[1].facts > 5", "jobs.drafts.status == ''"]"#)
        .exits(1)
        .says("expected jobs.draft.result.title == 'Apples'")
        .says(r#"jobs.draft.result.title is "Tides""#)
        .says("jobs.look.results[1].facts is 3")
        .says("cannot evaluate `jobs.drafts`");
}

#[test]
fn a_mock_is_held_to_the_real_contract() {
    let draft = |reply: &str| format!("draft: {{ files: {{ script.md: x }}, {reply} }}");
    let whole = "result: { title: T, stories: 2 }";
    let unused = "report: { inputs: [{ name: facts, status: not_used, note: dull }] }";
    for (mock, code, words) in [
        (draft("result: { title: 7, stories: 2 }"), "schema_violation", "title"),
        (draft("result: { title: T, stories: 9 }"), "check_failed", "result.stories == size"),
        (format!("draft: {{ {whole} }}"), "file_missing", "script.md"),
        (draft(&format!("{whole}, {unused}")), "input_unused", "dull"),
        (draft("refusal: { code: 5 }"), "refusal_malformed", "refusal.json"),
    ] {
        let case = |expect: &str| news(&format!("mock: {{ {mock} }}, expect: \"{expect}\""));

        case("run.status == 'failed'")
            .exits(1)
            .says("mock of `draft` breaks its contract")
            .says(words);
        case(&format!("jobs.draft.refusal.code == '{code}'")).exits(0);
    }
}

#[test]
fn a_broken_mock_fails_even_where_the_run_gets_over_it() {
    let mocks = "'look[tide]': { result: { facts: many } }, draft: generate";

    news(&format!("mock: {{ {mocks} }}, expect: \"jobs.look.status == 'succeeded'\""))
        .exits(1)
        .says("the mock of `look[tide]` breaks its contract");
}

#[test]
fn an_unmocked_agent_fails_whatever_the_workflow_tolerates() {
    let workflow =
        "jobs: { think: { model: openai/gpt-5-mini, prompt: Hm., on_refusal: continue } }";

    let run = Project::new(workflow).test("cases: [{ name: a, expect: \"run.status != ''\" }]");

    let report = run.exits(1).says("the agent `think` has no mock").json();
    assert_eq!(hows(&report["cases"][0]), json!({ "think": "not reached" }));
}

#[test]
fn a_run_that_stops_fails_a_case_that_does_not_expect_it() {
    let refusal = "mock: { draft: { refusal: { code: no_news, reason: Nothing happened. } } }";
    for expect in ["[]", "\"jobs.look.status == 'succeeded'\""] {
        news(&format!("{refusal}, expect: {expect}"))
            .exits(1)
            .says("the run ended as `refused`")
            .says("draft: no_news (agent): Nothing happened.");
    }
    Project::new("jobs: { sure: { ask: 'Sure?' } }")
        .test("cases: [{ name: a }]")
        .exits(1)
        .says("sure: Sure?; it has no entry under `answers`");
}

#[test]
fn a_name_that_stands_for_nothing_fails() {
    for (keys, words) in [
        (
            "mock: { drafts: {} }",
            "`mock.drafts`: the workflow has no such job; it has `look`, `draft`",
        ),
        ("mock: { 'look[pears]': {} }", "no such item; it has `look[tide]`, `look[apples]`"),
        ("mock: { approve: {} }", "it asks a person: use `answers`"),
        ("answers: { aprove: approve }", "`answers.aprove`: the workflow has no such job"),
        ("answers: { approve: { answer: 1 } }", "it needs `approve` or `reject`"),
        ("state: { seen: [] }", "it has `titles`"),
        ("inputs: { topic: x }", "the workflow has no input `topic`"),
        ("replay: gone.json", "cannot use the recording flow/tests/gone.json"),
    ] {
        news(keys).exits(1).says(words);
    }
    let project =
        Project::new("inputs: { n: integer }\njobs: { a: { run: 'true', with: { n: inputs.n } } }");
    project.test("cases: [{ name: a }]").exits(1).says("`n` has no default: set it under `inputs`");
    project.test("cases: [{ name: a, inputs: { n: 1.5 } }]").exits(1).says("not a whole number");
}

#[test]
fn a_malformed_file_is_named_and_nothing_runs() {
    for (keys, words) in [
        ("expects: []", "cases[0].expects: unknown field `expects`"),
        ("expect: ['1 +']", "case `a`: `expect`"),
        ("mock: { draft: { title: T } }", "`mock.draft`: title: unknown field `title`"),
        ("mock: { draft: [] }", "the list is empty"),
        ("mock: { draft: { files: { ../x: y } } }", "`../x` is not in staging"),
        ("answers: { approve: maybe }", "\"maybe\" is no answer"),
        ("expect: [", "line 9"),
    ] {
        assert_eq!(news(keys).exits(2).says("a.test.yaml: ").says(words).stdout, "");
    }
    Project::new(NEWS).sekisho(&["test", "flow"]).exits(2).says("flow has no tests");
}

#[test]
fn a_list_gives_one_for_each_repair_round_and_attempt() {
    news(
        r#"mock: { review: [{ result: { verdict: 1 } }, { result: { verdict: redo } }, { result: { verdict: fine } }] },
  expect: ["jobs.review.attempts.map(it, [it.round, it.repairs]) == [[1, 1], [2, 0]]",
    "jobs.draft.with.feedback.verdict == 'redo'"]"#,
    )
    .exits(0)
    .says("review (1 sent back for repair)");

    let workflow = "jobs:
  flaky: { run: exit 9, retries: 1, on_refusal: { fallback: spare } }
  spare: { run: exit 9, on_refusal: escalate }";
    let cases = r#"cases:
- name: a retry
  mock: { flaky: [{ exit: 1 }, { run: echo "$SEKISHO_WORKDIR" }] }
  expect: ["size(jobs.flaky.attempts) == 2", "jobs.flaky.result.endsWith('/flow')"]
- name: a fallback and a person
  mock: { spare: [{ exit: 1 }, { result: spared }] }
  answers: { spare: retry }
  expect: jobs.flaky.result == 'spared'
- name: no end
  answers: { spare: retry }
  mock: { flaky: { refusal: { code: busy, reason: Later. } } }"#;
    let report =
        Project::new(workflow).test(cases).exits(1).says("still waits after 50 answers").json();
    assert_eq!((&report["passed"], &report["failed"]), (&json!(2), &json!(1)));
    assert_eq!(hows(&report["cases"][1]), json!({ "flaky": "real", "spare": "mocked" }));
}

#[test]
fn inner_jobs_and_calls_can_be_mocked() {
    let workflow = "jobs:
  order: { each: \"['a', 'b']\", item_key: item, workflow: order.yaml }
  lead: { model: openai/gpt-5-mini, prompt: Ask around., delegates: { helper: {} } }
  helper: { on_demand: true, model: openai/gpt-5-mini, prompt: Help. }";
    let order = "jobs:
  price: { run: echo real }
  confirm: { ask: 'How many?', result: { fields: { count: integer } } }
outputs: { price: jobs.price.result, count: jobs.confirm.result.count }";
    let cases = r#"cases:
- name: a
  mock:
    order[b]/price: { result: mocked }
    lead: { run: "sekisho call helper 1; sekisho call helper 2" }
    helper: [{ result: first }, { result: second }]
  answers: { order/confirm: { answer: { count: 1 } }, "order[b]/confirm": { answer: { count: 2 } } }
  expect:
    - jobs.order.results.map(it, [it.price, it.count]) == [['real', 1], ['mocked', 2]]
    - jobs.helper.results == ['first', 'second'] && jobs.lead.result.contains('second')"#;

    let run = Project::new(workflow).file("flow/order.yaml", order).test(cases);

    run.exits(0).says("order/price (1 mocked, 1 real)");
}

#[test]
fn a_mocked_patch_is_the_whole_change_of_its_clone() {
    let workflow = "jobs:
  fix: { run: exit 9, workspace: { repo: sample } }
  check: { run: grep -x right a.txt, workspace: { from: fix }, send_back: { to: fix, max: 2 } }";
    let patch = |line: &str| format!("--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+{line}\n");
    let project = Project::new(workflow).file("flow/sample/a.txt", "old\n");
    let project = project
        .file("flow/tests/1.patch", patch("wrong"))
        .file("flow/tests/2.patch", patch("right"));

    let cases = "cases:
- name: a
  mock:
    fix: [{ files: { changes.patch: { from: 1.patch } } }, { files: { changes.patch: { from: 2.patch } } }]
  expect: jobs.check.round == 2";

    project.test(cases).exits(0);
}

#[test]
fn a_dry_run_needs_no_cases() {
    let project = Project::new(NEWS);

    let run =
        project.sekisho(&["test", "flow", "--dry-run", "-i", r#"topics=["a","b","c"]"#, "--json"]);

    let case = &run.exits(0).json()["cases"][0];
    assert_eq!(
        (&case["status"], &case["jobs"]["count"]["how"]),
        (&json!("succeeded"), &json!("real"))
    );
    assert_eq!(case["jobs"]["look"]["tasks"], json!({ "mocked": 3 }));
    assert_eq!(case["jobs"]["publish"]["generated"], true);

    project.write("flow/workflow.yaml", NEWS.replace("size(with.facts)", "7 * 11"));
    let run = project.sekisho(&["test", "flow", "--dry-run", "--json"]);
    run.exits(1).says("it was generated, so write one");
}

#[test]
fn a_folder_tests_every_workflow_and_writes_junit() {
    let reads = "inputs: { notes: files }\njobs: { read: { run: cat \"$INPUT_NOTES\"/*, with: { notes: inputs.notes } } }";
    let saved_on_windows = "\u{feff}cases:\r\n- name: <好> & \"b\"\r\n  inputs: { notes: 資料/*.txt }\r\n  expect: jobs.read.result == 'x'\r\n";
    let project = Project::new("jobs: { a: { run: 'true' } }")
        .file("my [flows]/one/workflow.yaml", reads)
        .file("my [flows]/one/tests/A.Test.YML", saved_on_windows)
        .file("my [flows]/one/tests/資料/a.txt", "x")
        .file("my [flows]/one/other.yaml", "jobs:\n  b:\n    run: printf '\\033]]>'")
        .file(
            "my [flows]/one/tests/other.test.yaml",
            "cases: [{ name: c, expect: jobs.b.result == '' }]",
        );

    let report = project.sekisho(&["test", "--json", "--junit", "reports/a.xml"]).exits(1).json();

    assert_eq!(
        (&report["passed"], &report["untested"]),
        (&json!(1), &json!(["./flow/workflow.yaml"]))
    );
    let junit = project.read("reports/a.xml");
    for part in [
        r#"<testsuites name="sekisho" tests="2" failures="1""#,
        r#"<testcase name="&lt;好&gt; &amp; &quot;b&quot;""#,
        r#"<failure message="expected jobs.b.result == ''">"#,
        "]]&gt;",
    ] {
        assert!(junit.contains(part), "no {part} in {junit}");
    }
    project.sekisho(&["test", "my [flows]/one/workflow.yaml"]).exits(0).says("1 case passed");
    project.sekisho(&["test", "--case", "好"]).exits(0).says("1 case passed");
    project.sekisho(&["test", "--case", "none such"]).exits(2);
}

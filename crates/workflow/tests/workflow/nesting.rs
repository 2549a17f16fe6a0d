//! Sub-workflows and delegation.

use std::sync::Arc;

use sekisho_workflow::{Code, Job, Kind, Options, Plan};
use serde_json::json;

use crate::{Folder, codes, folder, job, load, plan, plan_of};

fn inner<'a>(plan: &'a Plan, name: &str) -> &'a Arc<Plan> {
    let Kind::Workflow(inner) = &job(plan, name).kind else { panic!("`{name}` is no workflow") };
    inner
}

#[test]
fn a_caller_waits_for_what_its_callees_need_at_any_remove() {
    let plan = plan(
        "
defaults: { lock: gpu, ttl: 1h, on_refusal: continue, workspace: write }
jobs:
  index: { run: make }
  lead: { run: make, delegates: { near: { max_calls: 3 } } }
  near: { run: make, on_demand: true, delegates: [near, far] }
  far: { run: make, on_demand: true, delegates: near, with: { index: jobs.index.result } }
",
    );
    let limits = |job: &Job| -> Vec<_> {
        job.delegates.iter().map(|it| (it.job, it.max_calls, it.parallel)).collect()
    };

    assert_eq!(job(&plan, "lead").needs.iter().map(|need| need.job).collect::<Vec<_>>(), [0]);
    assert_eq!(limits(job(&plan, "lead")), [(2, 3, 4)]);
    assert_eq!(limits(job(&plan, "near")), [(2, 10, 4), (3, 10, 4)]);
    assert!(job(&plan, "far").lock.is_none() && job(&plan, "far").ttl.is_none());
}

#[test]
fn a_caller_carries_the_words_of_its_callees() {
    let with_callee = |far: &str| {
        let workflow = format!(
            "
jobs:
  lead: {{ run: make, delegates: [near] }}
  near: {{ run: make, on_demand: true, delegates: [far] }}
  far: {{ {far}, on_demand: true }}
  publish: {{ run: make, irreversible: true, with: {{ text: jobs.lead.result }} }}"
        );
        codes(&folder(&workflow, &[]))
    };

    assert_eq!(with_callee("run: make"), []);
    assert_eq!(with_callee("prompt: Write., model: openai/m"), [Code::UnreviewedOutput]);
}

#[test]
fn an_inner_file_is_loaded_once_from_its_own_folder() {
    let files = folder(
        "
defaults: { retries: 2 }
jobs:
  one: { workflow: ../lib }
  two: { workflow: ./x/../../lib/workflow.yaml }",
        &[
            (
                "../lib/workflow.yaml",
                "
providers: { mine: { api: openai, base_url: 'http://localhost:1' } }
jobs: { write: { prompt_file: ./write.md, model: mine/m, result: post@1 } }",
            ),
            ("../lib/write.md", "Write."),
            ("../lib/schemas/post/1.json", r#"{"type": "string"}"#),
        ],
    );
    let (plan, definitions) = (plan_of(&files), load(&files).definitions);
    let write = job(inner(&plan, "one"), "write");

    assert!(Arc::ptr_eq(inner(&plan, "one"), inner(&plan, "two")));
    assert_eq!((write.process.folder.to_str(), write.retries), (Some("../lib"), 0));
    assert!(plan.providers.contains_key("mine"));
    assert_eq!(definitions, files);

    let options = Options { model: "openai/other".parse().ok() };
    let plan = sekisho_workflow::load("workflow.yaml", &files, &options).plan.unwrap();
    let Kind::Agent(agent) = &job(inner(&plan, "one"), "write").kind else { panic!() };
    assert_eq!(agent.model.name, "other");
}

#[test]
fn the_limits_of_a_sub_workflow_hold_for_every_job_within_it() {
    let plan = plan_of(&folder(
        "
budget: { max_cost: 1 }
jobs: { strict: { workflow: middle.yaml }, free: { workflow: inner.yaml } }",
        &[
            (
                "middle.yaml",
                "
budget: { max_cost: 2, max_input_tokens: 100, allow_models: [gpt-*], models: { m: { max_sends: 1 } } }
jobs: { inner: { workflow: inner.yaml } }",
            ),
            (
                "inner.yaml",
                "
budget: { max_input_tokens: 500, output_reserve: 50, price: { input: 1, output: 2 } }
jobs: { a: { run: make, budget: { output_reserve: 10, allow_models: [gpt-5] } } }",
            ),
        ],
    ));
    let budget = |plan: &Plan| json!(job(plan, "a").budget);

    assert_eq!(
        budget(inner(inner(&plan, "strict"), "inner")),
        json!({
            "max_input_tokens": 100, "output_reserve": 50, "allow_models": ["gpt-5"],
            "price": { "input": 1.0, "output": 2.0 }, "models": { "m": { "max_sends": 1 } },
        })
    );
    assert_eq!(budget(inner(&plan, "free"))["max_input_tokens"], 500);
}

#[test]
fn depth_and_size_are_bounded() {
    let nested = |depth: usize, width: usize| -> Folder {
        let name =
            |level| if level == 0 { "workflow.yaml".to_owned() } else { format!("{level}.yaml") };
        let file = |level: usize| {
            let kind = if level == depth {
                "run: make".to_owned()
            } else {
                format!("workflow: {}", name(level + 1))
            };
            let jobs: String = (0..width).map(|job| format!("  j{job}: {{ {kind} }}\n")).collect();
            (name(level), format!("jobs:\n{jobs}"))
        };
        (0..=depth).map(file).collect()
    };

    assert_eq!(codes(&nested(8, 2)), []);
    assert_eq!(codes(&nested(9, 1)), [Code::TooLarge]);
    assert_eq!(codes(&nested(8, 20)).first(), Some(&Code::TooLarge));
}

const MAKERS: &str = r#"
defaults: { model: openai/m }
jobs:
  draft: { prompt: Write., files: [a.md], result: { fields: { title: string, body: string } } }
  invoice: { prompt: Extract., result: { fields: { total: number } }, checks: ["result.total > 0"] }
  posts: { prompt: Write., each: "[1, 2]", files: [p.md] }
  text: { prompt: Write. }
  script: { run: make }
"#;

/// `inner` is the jobs of a workflow with the input `x`, and the output `y`.
fn errors(outer: &[&str], inner: &[&str], output: &str) -> Vec<Code> {
    let (inputs, jobs) = ("inputs: { x: { type: json, default: 0 } }", inner.join("\n  "));
    let inner = format!(
        "defaults: {{ model: openai/m }}\n{inputs}\noutputs: {{ y: \"{output}\" }}\njobs:\n  {jobs}"
    );
    let middle = format!(
        "{inputs}\noutputs: {{ y: jobs.m.result.y }}\njobs: {{ m: {{ workflow: inner.yaml, with: {{ x: inputs.x }} }} }}"
    );
    // A further level must change nothing.
    let [direct, indirect] = ["inner.yaml", "middle.yaml"].map(|file| {
        let outer = format!("{MAKERS}  {}", outer.join("\n  ").replace("FILE", file));
        let mut found = codes(&folder(&outer, &[("inner.yaml", &inner), ("middle.yaml", &middle)]));
        found.retain(|code| *code != Code::NeedlessStrictness);
        found
    });
    assert_eq!(direct, indirect, "{outer:?} {inner}");
    direct
}

fn verdict(is_allowed: bool, code: Code) -> Vec<Code> {
    if is_allowed { Vec::new() } else { vec![code] }
}

#[test]
fn a_models_words_are_followed_into_a_sub_workflow() {
    let publish = "publish: { run: make, irreversible: true, with: { x: inputs.x } }";
    let title = "publish: { run: make, irreversible: true, with: { x: inputs.x.title } }";
    let after_ask =
        "publish: { run: make, irreversible: true, needs: [ask], with: { x: inputs.x } }";
    let (ask, ask_in_text) =
        ("ask: { ask: Well?, with: { x: inputs.x } }", "ask: { ask: '${{ inputs.x }}' }");
    let changed = [
        "change: { run: make, with: { x: inputs.x } }",
        "publish: { run: make, irreversible: true, with: { x: jobs.change.result } }",
    ];
    let (file, per_item) = (
        "with: { x: \"jobs.draft.files['a.md']\" }",
        "each: jobs.posts.items, with: { x: item.files }",
    );
    let (whole, approved) =
        ("with: { x: jobs.draft.result }", "needs: [ok], with: { x: jobs.draft.result }");
    for (shown, keys, inner, is_allowed) in [
        ("1", "with: { x: jobs.script.result }", &[publish][..], true),
        ("1", "with: { x: jobs.invoice.result }", &[publish], true),
        ("1", "with: { x: { from: jobs.draft.result, level: strict } }", &[publish], true),
        ("1", "with: { x: { from: jobs.draft.result, level: none } }", &changed, true),
        ("1", file, &[ask, after_ask], true),
        ("1", per_item, &[ask, after_ask], true),
        ("jobs.draft.result", approved, &[publish], true),
        ("jobs.draft.result.title", approved, &[title], true),
        ("1", whole, &[publish], false),
        ("1", per_item, &[publish], false),
        ("1", file, &[ask, publish], false),
        ("1", file, &[ask_in_text, after_ask], false),
        ("jobs.draft.result", whole, &[publish], false),
        ("jobs.draft.result.title", approved, &[publish], false),
        ("jobs.draft.result", approved, &changed, false),
        ("1", "with: { x: { from: jobs.invoice.result, level: checked } }", &changed, false),
    ] {
        let outer = [
            format!("ok: {{ ask: Well?, with: {{ x: '{shown}' }} }}"),
            format!("sub: {{ workflow: FILE, {keys} }}"),
        ];
        let found = errors(&[&outer[0], &outer[1]], inner, "1");
        assert_eq!(found, verdict(is_allowed, Code::UnreviewedOutput), "{outer:?} {inner:?}");
    }
}

#[test]
fn outputs_keep_their_marks() {
    let (write, file) = ("write: { prompt: Write., files: [b.md] }", "jobs.write.files['b.md']");
    let ask = |keys| format!("ask: {{ ask: Well?, {keys} with: {{ x: jobs.write.files }} }}");
    let (ask, optional, ignored) =
        (ask(""), ask("if: run.key != '',"), ask("on_refusal: continue,"));
    let checked =
        "sum: { prompt: Add., result: { fields: { n: number } }, checks: [result.n > 0] }";
    let script = "copy: { run: make, with: { x: inputs.x } }";
    let (nothing, shown) = ("ask: Well?", "ask: Well?, with: { x: jobs.sub.result }");
    for (bound, inner, output, question, is_allowed) in [
        ("jobs.script.result", &[write, script][..], "jobs.copy.result", nothing, true),
        ("1", &[checked], "jobs.sum.result", nothing, true),
        ("1", &[write, &ask], file, nothing, true),
        ("1", &[write], file, shown, true),
        ("jobs.invoice.result", &[write], "inputs.x", nothing, true),
        (
            "jobs.draft.result",
            &[write],
            "inputs.x",
            "ask: Well?, with: { x: jobs.draft.result }",
            true,
        ),
        ("1", &[write], file, nothing, false),
        ("1", &[write], file, "ask: '${{ jobs.sub.result.y }}'", false),
        ("1", &[write, &optional], file, nothing, false),
        ("1", &[write, &ignored], file, nothing, false),
        ("jobs.draft.result", &[write], "inputs.x", nothing, false),
        ("jobs.draft.result", &[script], "jobs.copy.result", nothing, false),
    ] {
        let outer = [
            &format!("sub: {{ workflow: FILE, with: {{ x: '{bound}' }} }}"),
            &format!("ok: {{ {question} }}"),
            "publish: { run: make, irreversible: true, needs: [ok], with: { y: jobs.sub.result.y } }",
        ];
        let found = errors(&outer, inner, output);
        assert_eq!(
            found,
            verdict(is_allowed, Code::UnreviewedOutput),
            "{outer:?} {inner:?} {output}"
        );
    }
}

#[test]
fn levels_hold_in_both_directions() {
    let (command, agent) =
        ("a: { run: make, with: { x: inputs.x } }", "a: { prompt: Read., with: { x: inputs.x } }");
    let (picks, asks) = (
        "a: { prompt: '${{ inputs.x.title }}' }",
        "a: { run: make, with: { x: { from: inputs.x, level: checked } } }",
    );
    for (bound, inner, output, is_allowed) in [
        ("jobs.draft.result", command, "1", true),
        ("jobs.text.result", agent, "1", true),
        ("{ from: jobs.text.result, level: none }", command, "1", true),
        ("jobs.invoice.result", asks, "1", true),
        ("jobs.draft.result", agent, "inputs.x", true),
        ("jobs.text.result", command, "1", false),
        ("jobs.text.result", picks, "1", false),
        ("jobs.draft.result", asks, "1", false),
        ("jobs.script.result", agent, "jobs.a.result", false),
        ("jobs.text.result", agent, "inputs.x", false),
    ] {
        let outer = [
            &format!("sub: {{ workflow: FILE, with: {{ x: {bound} }} }}"),
            "read: { run: make, with: { y: jobs.sub.result.y } }",
        ];
        let found = errors(&outer, &[inner], output);
        assert_eq!(found, verdict(is_allowed, Code::LevelTooLow), "{bound} {inner} {output}");
    }
}

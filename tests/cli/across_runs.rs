//! `once`, `state`, `lock`, `--key`, `rerun` and `gc`.

use serde_json::json;

use crate::support::{Outside, Project, wait_until};

const PAYING: &str = r#"
name: invoices
inputs: { invoice: { type: string } }
jobs:
  pay:
    with: { invoice: inputs.invoice }
    once: inputs.invoice
    irreversible: true
    providers: [openai]
    run: ./call "$INPUT_INVOICE"; echo paid > "$SEKISHO_STAGING/receipt"
    files: [receipt]
"#;

#[test]
fn twenty_runs_started_together_all_finish_and_pay_each_invoice_once() {
    let outside = Outside::start();
    let project = Project::new(PAYING).calling(&outside);

    let runs: Vec<_> = (0..20)
        .map(|run| project.spawn(&["run", "flow", "-i", &format!("invoice={}", run % 4), "--json"]))
        .collect();

    for run in runs {
        let out = run.finish().exits(0).json()["out"].as_str().unwrap().to_owned();
        assert_eq!(project.read(&format!("{out}/pay/receipt")), "paid\n");
    }
    let mut calls = outside.calls();
    calls.sort();
    assert_eq!(calls, ["0", "1", "2", "3"]);
}

#[test]
fn a_payment_in_doubt_holds_other_runs_until_it_is_resolved() {
    let outside = Outside::start();
    let project = Project::new(PAYING).calling(&outside);
    let first = project.spawn(&["run", "flow", "-i", "invoice=hang"]);
    wait_until("it pays", || outside.calls().len() == 1);
    drop(first);
    let first = project.show()["run"].as_str().unwrap().to_owned();

    project.run(&["-i", "invoice=hang"]).exits(4).says(&format!("sekisho resolve {first}"));
    project.sekisho(&["resolve", &first, "pay", "--done"]).exits(0);
    project.sekisho(&["resume", "last"]).exits(0);

    assert_eq!(outside.calls().len(), 1);
}

#[test]
fn runs_that_remember_take_turns_and_stop_when_nothing_is_new() {
    let project = Project::new(
        r#"
name: feed
inputs: { story: { type: string } }
state: { seen: { default: [] } }
jobs:
  collect:
    with: { new: "!(inputs.story in state.seen)" }
    run: sleep 0.1; echo "$INPUT_NEW"
    stop_if: result == 'false'
    remember: { seen: "state.seen + (result == 'true' ? [inputs.story] : [])" }
  tell: { needs: [collect], with: { count: size(state.seen) }, run: echo "$INPUT_COUNT" }
"#,
    );

    let runs = ["a", "b", "c"]
        .map(|story| project.spawn(&["run", "flow", "-i", &format!("story={story}"), "--json"]));
    let mut counts =
        runs.map(|run| run.finish().exits(0).json()["jobs"]["tell"]["result"].to_string());
    let again = project.run(&["-i", "story=b"]).exits(0).json();

    counts.sort();
    assert_eq!(counts.concat(), r#""1""2""3""#);
    assert_eq!((&again["status"], &again["out"]), (&json!("nothing_to_do"), &json!(null)));
    assert_eq!(again["jobs"]["tell"]["status"], "skipped");
}

#[test]
fn a_lock_keeps_jobs_apart_across_runs() {
    let overlaps = |lock: &str| {
        let outside = Outside::start();
        let job = format!("{{ run: ./call in; sleep 0.4; ./call out, providers: [openai]{lock} }}");
        let project = Project::new(&format!("jobs:\n  a: {job}\n  b: {job}")).calling(&outside);
        for run in [(); 2].map(|()| project.spawn(&["run", "flow"])) {
            run.finish().exits(0);
        }
        outside.calls().concat() != "inout".repeat(4)
    };

    assert!(!overlaps(", lock: gpu"));
    assert!(overlaps(""));
}

#[test]
fn a_key_returns_or_resumes_its_run() {
    let outside = Outside::start();
    let project = Project::new("jobs: { a: { run: ./call a, providers: [openai] }, b: { needs: [a], run: test -e mended } }").calling(&outside);

    let failed = project.run(&["--key", "monday"]).exits(1).json();
    project.write("flow/mended", "");
    let again = [(); 3].map(|()| project.spawn(&["run", "flow", "--key", "monday", "--json"]));

    for run in again {
        assert_eq!(run.finish().exits(0).json()["run"], failed["run"]);
    }
    assert_eq!(outside.calls().len(), 1);
    assert_ne!(project.run(&["--key", "tuesday"]).exits(0).json()["run"], failed["run"]);
}

#[test]
fn a_key_with_other_inputs_is_an_error_even_after_gc() {
    let inputs = "inputs: { to: { type: json }, bill: { type: file } }";
    let project = Project::new(&format!("{inputs}\njobs: {{ pay: {{ run: 'true' }} }}"))
        .file("bill.txt", "10")
        .file("other/bill.txt", "99");
    let keyed = |input| project.run(&["--key", "k", "-i", input]);
    let first = project.run(&["--key", "k", "-i", r#"to={"a":1,"b":2}"#, "-i", "bill=bill.txt"]);
    let first = first.exits(0).json();

    for removed_by_gc in [1, 0] {
        for same in [r#"to={"b": 2, "a": 1}"#, "bill=./bill.txt"] {
            assert_eq!(keyed(same).exits(0).json()["run"], first["run"]);
        }
        keyed("to={}").exits(2).says("was started with another `to`");
        keyed("bill=other/bill.txt").exits(2).says("was started with another `bill`");
        let collected = project.sekisho(&["gc", "--older-than", "0s", "--json"]).exits(0).json();
        assert_eq!(collected["runs"].as_array().unwrap().len(), removed_by_gc);
    }
}

#[test]
fn a_rerun_reuses_what_came_before_and_repeats_an_irreversible_job_only_when_told() {
    let workflow = r#"
jobs:
  fetch: { run: ./call fetch, providers: [openai] }
  draft: { needs: [fetch], run: echo first }
  publish: { with: { text: jobs.draft.result }, run: ./call "$INPUT_TEXT", providers: [openai], irreversible: true }
"#;
    let outside = Outside::start();
    let project = Project::new(workflow).calling(&outside);
    let original = project.run(&[]).exits(0).json()["run"].clone();
    let rerun = |more: &[&str]| {
        project.sekisho(&[&["rerun", "last", "--from", "draft", "--json"], more].concat())
    };

    assert_eq!(rerun(&[]).exits(0).json()["jobs"]["publish"]["reused_from"], original);
    project.write("flow/workflow.yaml", workflow.replace("first", "second"));
    for _ in 0..2 {
        assert_eq!(
            rerun(&[]).exits(1).json()["jobs"]["publish"]["refusal"]["code"],
            "not_repeated"
        );
    }
    assert_eq!(outside.calls(), ["fetch", "first"]);

    rerun(&["--repeat", "publish"]).exits(0);
    assert_eq!(outside.calls(), ["fetch", "first", "second"]);
    rerun(&["--from", "drat"]).exits(2).says("no job `drat`");
}

#[test]
fn a_rerun_redoes_what_was_edited_and_what_follows_it() {
    let workflow = r#"
jobs:
  a: { run: echo one, timeout: 1m, with: { id: run.id }, env: { TONE: plain } }
  b: { run: sekisho call helper 1, delegates: { helper: {} } }
  helper: { on_demand: true, run: echo help }
  c: { workflow: inner.yaml }
  d: { with: { n: jobs.c.result.n }, run: echo }
  e: { needs: [a], run: echo }
"#;
    let inner = "inputs: { x: { default: red } }
jobs: { i: { with: { x: inputs.x }, run: echo inner } }
outputs: { n: size(jobs.i.result) }";
    for (old, new, redone) in [
        ("1m", "2m", ""),
        ("echo one", "echo two", "a e"),
        ("run.id", "run.date", "a e"),
        ("plain", "dry", "a e"),
        ("echo help", "echo more", "b"),
        ("echo inner", "echo other", "c/i d"),
        ("red", "blue", "c/i d"),
        ("size(", "1 + size(", "d"),
    ] {
        let project = Project::new(workflow).file("flow/inner.yaml", inner);
        project.run(&[]).exits(0);
        project.write("flow/workflow.yaml", workflow.replace(old, new));
        project.write("flow/inner.yaml", inner.replace(old, new));

        let rerun = project.sekisho(&["rerun", "last"]).exits(0);

        let is_redone = |job: &&str| !rerun.stderr.contains(&format!("reused     {job} "));
        let found: Vec<_> = ["a", "b", "c/i", "d", "e"].into_iter().filter(is_redone).collect();
        assert_eq!(found.join(" "), redone, "{new}\n{}", rerun.stderr);
    }
}

#[test]
fn gc_spares_what_can_be_resumed_and_what_other_runs_rely_on() {
    let outside = Outside::start();
    let note = r#"  note: { with: { invoice: inputs.invoice }, run: 'echo "$INPUT_INVOICE" > "$SEKISHO_STAGING/n"', files: [n] }"#;
    let ask = r#"  ask: { if: inputs.invoice == 'open', ask: Sure?, needs: [note, pay] }"#;
    let project = Project::new(&format!("{PAYING}{note}\n{ask}")).calling(&outside);
    // The only stored files are then those that the jobs leave.
    let project = project.env("SEKISHO_KEEP_PROMPTS", "0");
    let finished = project.run(&["-i", "invoice=1", "--key", "k"]).exits(0).json()["run"].clone();
    let open =
        project.run(&["-i", "invoice=open"]).exits(4).json()["run"].as_str().unwrap().to_owned();
    let gc = |more: &[&str]| project.sekisho(&[&["gc", "--json"], more].concat()).exits(0).json();

    assert_eq!(gc(&[])["runs"], json!([]));
    let expected = json!({ "runs": [finished], "files": 1, "bytes": 2 });
    assert_eq!(gc(&["--older-than", "0s", "--dry-run"]), expected);
    assert_eq!(gc(&["--older-than", "0s"]), expected);
    assert_eq!(gc(&["--older-than", "0s"])["runs"], json!([]));

    assert_eq!(project.run(&["-i", "invoice=1", "--key", "k"]).exits(0).json()["run"], finished);
    project.run(&["-i", "invoice=1"]).exits(0);
    assert_eq!(project.read("out/latest/pay/receipt"), "paid\n");
    project.sekisho(&["approve", &open, "ask"]).exits(0);
    assert_eq!(project.read("out/latest/note/n"), "open\n");
    assert_eq!(outside.calls(), ["1", "open"]);
}

#[test]
fn a_result_from_another_run_must_pass_todays_contract() {
    let workflow = |keys: &str| {
        let job = format!(
            r#"{{ run: 'touch "$SEKISHO_STAGING/f"; cat n.json', result: {{ fields: {{ n: integer }} }}{keys} }}"#
        );
        format!("name: numbers\njobs:\n  a: {job}\n  b: {{ needs: [a], run: echo }}")
    };
    for (keys, is_reused) in
        [("", true), (", checks: [result.n > 0]", false), (", files: [f]", false)]
    {
        let project = Project::new(&workflow("")).file("flow/n.json", r#"{"n": -5}"#);
        project.run(&[]).exits(0);
        let project =
            project.file("flow/workflow.yaml", workflow(keys)).file("flow/n.json", r#"{"n": 5}"#);

        let rerun = project.sekisho(&["rerun", "last", "--from", "b", "--json"]).exits(0).json();

        assert_eq!(rerun["jobs"]["a"]["result"]["n"], if is_reused { -5 } else { 5 }, "{keys}");
    }

    let project = Project::new(&workflow(", once: '7'")).file("flow/n.json", r#"{"n": -5}"#);
    project.run(&[]).exits(0);
    project.write("flow/workflow.yaml", workflow(", once: '7.0', checks: [result.n > 0]"));
    assert_eq!(
        project.run(&[]).exits(1).json()["jobs"]["a"]["refusal"]["code"],
        "done_differently"
    );
}

#[test]
fn a_rerun_does_only_the_new_items_of_an_irreversible_job() {
    for (key, exit, calls) in [("item_key: item,", 0, &["a", "b", "new"][..]), ("", 1, &["a", "b"])]
    {
        let outside = Outside::start();
        let project = Project::new(&format!(
            r#"
jobs:
  list: {{ run: cat list.json, result: {{ schema: {{ type: array, items: {{ type: string }} }} }} }}
  send: {{ each: jobs.list.result, {key} parallel: 1, with: {{ to: item }}, run: ./call "$INPUT_TO", providers: [openai], irreversible: true }}
"#
        ));
        let project = project.calling(&outside).file("flow/list.json", r#"["a", "b"]"#);
        project.run(&[]).exits(0);
        project.write("flow/list.json", r#"["new", "a", "b"]"#);

        project.sekisho(&["rerun", "last", "--from", "list"]).exits(exit);

        assert_eq!(outside.calls(), calls);
    }
}

#[test]
fn two_workflows_without_a_name_do_not_share_a_key() {
    let project = Project::new("jobs: { a: { run: echo } }")
        .file("other/workflow.yaml", "jobs: { b: { run: echo } }");
    project.run(&["--key", "monday"]).exits(0);

    project.sekisho(&["run", "other", "--key", "monday"]).exits(2).says("a `name` of its own");
}

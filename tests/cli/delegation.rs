//! Jobs that call other jobs.

use std::fs;

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::{
    builtin_agent::{MODELS, answer},
    examples::copy_of,
    support::{Outside, Project, processes_with, wait_until},
};

/// `lead` runs the script, and `helper` is called. Each has these further keys.
fn project(lead: &str, script: &str, helper: &str) -> Project {
    let jobs = format!(
        "jobs:\n  lead: {{ run: sh -e lead.sh, {lead} }}\n  helper: {{ on_demand: true, {helper} }}"
    );
    Project::new(&jobs).file("flow/lead.sh", script)
}

const LISTED: &str = "delegates: [helper]";
const ECHO: &str = r#"with: { text: item }, run: 'echo "$INPUT_TEXT"'"#;
/// Prints each answer, and then the exit code as a line of its own.
const TRY: &str = "try() { sekisho call \"$@\" && echo 0 || echo $?; }\n";

fn printed(run: &Value) -> Vec<Value> {
    let lines = run["jobs"]["lead"]["result"].as_str().unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// With each answer as its refusal's code, or else its result.
fn outcomes(run: &Value) -> Value {
    let outcome = |line: Value| match &line["refusal"] {
        _ if line.is_number() => line,
        Value::Null => line["result"].clone(),
        refusal => refusal["code"].clone(),
    };
    printed(run).into_iter().map(outcome).collect()
}

fn tasks_of(messages: &[Value], job: &str) -> Vec<Value> {
    let is_task = |message: &&Value| {
        message["message_type"] == "task" && message["recipient"].as_str().unwrap().starts_with(job)
    };
    messages.iter().filter(is_task).cloned().collect()
}

#[test]
fn a_caller_in_the_only_slot_gets_a_result_and_read_only_files() {
    let script = r#"
        answer=$(echo '"関所"' | sekisho call helper -); echo "$answer"
        path=$(echo "$answer" | sed 's/.*"a b.md":"\([^"]*\)".*/\1/')
        cp "$path" "$SEKISHO_STAGING/copy.md"
        if (echo >>"$path") 2>/dev/null; then exit 1; fi
        sekisho call helper '"関所"'"#;
    let helper = r#"with: { text: item }, files: [a b.md],
        run: 'echo "$INPUT_TEXT" | tee "$SEKISHO_STAGING/a b.md"'"#;
    for sandbox in ["full", "reduced"] {
        let lead = "delegates: [helper], files: [copy.md], env: { PATH: '/usr/bin:/bin' }";
        let project = project(lead, script, helper);

        let run = project.run(&["--jobs", "1", "--sandbox", sandbox]).exits(0).json();

        let [answer, again] = &printed(&run)[..] else { panic!("{run}") };
        let files = json!({ "a b.md": answer["files"]["a b.md"] });
        let expected =
            json!({ "status": "succeeded", "result": "関所", "refusal": null, "files": files });
        assert_eq!((answer, again), (&expected, &expected));
        assert_eq!(project.read("out/latest/lead/copy.md"), "関所\n");
        assert_eq!(tasks_of(&project.list("messages"), "helper").len(), 1);
    }
}

#[test]
fn a_call_is_caused_by_its_callers_task_and_cannot_reach_its_staging() {
    let helper = r#"with: { folder: item },
        run: 'cat "$INPUT_FOLDER/notes" || echo unread; touch "$INPUT_FOLDER/planted" || echo unwritten'"#;
    let script =
        r#"echo private >"$SEKISHO_STAGING/notes"; sekisho call helper "\"$SEKISHO_STAGING\"""#;
    for (sandbox, seen) in
        [("full", "unread\nunwritten"), ("reduced", "unread\nunwritten"), ("none", "private")]
    {
        let project = project(LISTED, script, helper);

        let run = project.run(&["--sandbox", sandbox]).exits(0).json();

        assert_eq!(outcomes(&run), json!([seen]), "{sandbox}");
        let messages = project.list("messages");
        let (lead, helper) = (&tasks_of(&messages, "lead")[0], &tasks_of(&messages, "helper")[0]);
        assert_eq!(helper["causation_id"], lead["message_id"]);
    }
}

#[test]
fn a_lead_killed_after_three_of_five_calls_makes_only_the_other_two() {
    let outside = Outside::start();
    let script = r#"for n in 1 2 3 4 5; do
        if [ $n = 4 ] && [ ! -e resumed ]; then ./call hang; fi
        sekisho call helper $n
    done"#;
    let lead = "delegates: { helper: { max_calls: 5 } }, providers: [openai]";
    let helper = "with: { n: item }, providers: [openai], run: './call $INPUT_N; echo $INPUT_N'";
    let project = project(lead, script, helper).calling(&outside);
    let mut first = project.spawn(&["run", "flow"]);
    wait_until("the lead hangs", || outside.calls().len() == 4);
    first.signal(Signal::KILL);
    first.finish();
    project.write("flow/resumed", "");

    let run = project.sekisho(&["resume", "last", "--json"]).exits(0).json();

    assert_eq!(outside.calls(), ["1", "2", "3", "hang", "4", "5"]);
    assert_eq!(outcomes(&run), json!(["1", "2", "3", "4", "5"]));

    project.sekisho(&["rerun", "last", "--from", "helper"]).exits(0);
    assert_eq!(outside.calls()[6..], ["1", "2", "3", "4", "5"]);
}

#[test]
fn each_bad_call_gets_a_refusal_and_its_exit_code() {
    let script = format!(
        r#"{TRY}
        try lead '{{}}'
        try helper '{{"word": 1}}'
        try helper '{{word}}'
        head -c 2000000 /dev/zero | try helper -
        head -c 100000 /dev/zero | tr '\0' '[' | try helper -
        try helper "{{\"word\": \"a $FEED\"}}"
        (SEKISHO_CALLS=${{SEKISHO_CALLS}}0; try helper '{{"word": "forged"}}')
        for word in no yes third yes; do try helper "{{\"word\": \"$word\"}}"; done"#
    );
    let helper =
        "request: { fields: { word: string } }, with: { word: item.word }, run: sh helper.sh";
    let refuses = r#"echo fine
        [ "$INPUT_WORD" = yes ] || echo '{"code": "unknown_word", "reason": "no"}' >"$SEKISHO_STAGING/refusal.json""#;
    let project =
        project("delegates: { helper: { max_calls: 2 } }, secrets: [FEED]", &script, helper)
            .file("flow/helper.sh", refuses)
            .env("FEED", "hunter2-hunter2");

    let run = project.run(&[]).exits(0).json();

    let expected = r#"["not_delegated", 1, "bad_request", 1, 2, "bad_request", 1, 2, "secret_leaked", 1,
        1, "unknown_word", 3, "fine", 0, "too_many_calls", 1, "fine", 0]"#;
    assert_eq!(outcomes(&run), serde_json::from_str::<Value>(expected).unwrap());
    let messages = project.list("messages");
    assert_eq!(messages.iter().filter(|it| it["schema"] == "sekisho.call_refused").count(), 4);
    assert!(!json!(messages).to_string().contains("hunter2"));
}

#[test]
fn endless_recursion_gets_a_refusal() {
    let call = "sekisho call helper 0 || true";
    let project = project(LISTED, call, &format!("{LISTED}, run: '{call}'"));

    let run = project.run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["helper"]["items"].as_array().unwrap().len(), 5);
    assert!(run["jobs"]["lead"]["result"].as_str().unwrap().contains("calls_too_deep"));
}

#[test]
fn call_explains_itself_where_it_cannot_work() {
    let job =
        json!({ "run": format!("{TRY}try helper 0"), "env": { "PATH": "bin:/usr/bin:/bin" } });
    let project = Project::new(&json!({ "jobs": { "lead": job } }).to_string());
    fs::create_dir(project.path("flow/bin")).unwrap();
    let binary = fs::canonicalize(crate::support::binary()).unwrap();
    std::os::unix::fs::symlink(binary, project.path("flow/bin/sekisho")).unwrap();

    assert_eq!(outcomes(&project.run(&[]).exits(0).json()), json!(["not_delegated", 1]));
    project.sekisho(&["call", "helper", "0"]).exits(2).says("only inside a job");
}

#[test]
fn no_more_than_parallel_calls_run_at_once_and_waiting_is_not_silence() {
    let script = "for n in 1 2 3 4 5 6; do sekisho call helper $n >/dev/null & done; wait";
    let lead = "delegates: { helper: { parallel: 2 } }, idle_timeout: 4s";
    let project = project(lead, script, "run: sleep 2");

    project.run(&["--jobs", "1"]).exits(0);

    let (mut running, mut most, mut results) = (0, 0, 0);
    for message in project.list("messages") {
        let is_helper = |end: &str| message[end].as_str().unwrap().starts_with("helper");
        match message["message_type"].as_str().unwrap() {
            "task" if is_helper("recipient") => running += 1,
            "result" if is_helper("sender") => (running, results) = (running - 1, results + 1),
            _ => {}
        }
        most = running.max(most);
    }
    assert_eq!((most, results), (2, 6));
}

#[test]
fn a_callees_spend_counts_toward_the_run() {
    let mock = MockProvider::start(|_| Reply::text("Found.").usage(60_000, 10));
    let workflow = "budget: { max_total_tokens: 100000, output_reserve: 100 }
jobs:
  lead: { delegates: [helper], run: 'for n in 1 2 3; do sekisho call helper $n; done' }
  helper: { on_demand: true, model: openai/gpt-5-mini, prompt: 'Look up ${{ item }}.' }";

    let run = Project::new(workflow).provider(&mock).run(&[]).exits(5).json();

    assert_eq!((mock.generations().len(), &run["tokens"]), (2, &json!(120_020)));
    assert_eq!(run["jobs"]["lead"]["refusal"]["origin"], "budget");
}

#[test]
fn a_callee_is_stopped_when_its_caller_ends_or_the_run_is_cancelled() {
    let script = "sekisho call helper 0 & until [ -e leave ]; do sleep 0.1; done";
    for (exit_code, seconds) in [(0, 7001), (130, 7002)] {
        let marker = format!("{seconds}.{}", std::process::id());
        let project = project(LISTED, script, &format!("run: [sleep, '{marker}']"));
        let run = project.spawn(&["run", "flow", "--json"]);
        wait_until("the callee runs", || processes_with(&marker) == 1);

        match exit_code {
            0 => project.write("flow/leave", ""),
            _ => drop(project.sekisho(&["cancel", "last"]).exits(0)),
        }

        let run = run.finish().exits(exit_code).json();
        assert_eq!(run["jobs"]["helper"]["items"][0]["status"], "cancelled");
        assert_eq!(processes_with(&marker), 0);
    }
}

#[test]
fn a_retried_caller_gets_the_recorded_answer() {
    let script = r#"sekisho call helper '"tide"'; grep -q '"attempt":2' "$SEKISHO_TASK""#;
    let project = project("delegates: { helper: { max_calls: 1 } }, retries: 1", script, ECHO);

    assert_eq!(outcomes(&project.run(&[]).exits(0).json()), json!(["tide"]));

    let messages = project.list("messages");
    assert_eq!((tasks_of(&messages, "lead").len(), tasks_of(&messages, "helper").len()), (2, 1));
}

#[test]
fn the_built_in_agent_makes_the_calls_of_one_turn_in_parallel_on_every_api() {
    // Neither call can end before both have begun.
    let helper = r#"until [ -e both ]; do sleep 0.1; done; cd "$SEKISHO_STAGING"
        echo "Notes on $INPUT_WORD." >notes.md
        [ "$INPUT_WORD" = tides ] || echo '{"code": "not_covered", "reason": "no"}' >refusal.json"#;
    for (model, _) in MODELS {
        let calls = Reply::tool("call_helper", json!({ "word": "tides" }))
            .and_tool("call_helper", json!({ "word": "comets" }))
            .and_tool("call_helper", json!({ "word": 3 }));
        let mock = MockProvider::sequence([calls, Reply::text("Done.")]);
        let workflow = format!(
            "jobs:
  lead: {{ model: {model}, prompt: Find out., {LISTED} }}
  helper:
    on_demand: true
    description: Looks a word up.
    request: {{ fields: {{ word: string }} }}
    with: {{ word: item.word }}
    files: [notes.md]
    run: sh helper.sh"
        );
        let project = Project::new(&workflow).file("flow/helper.sh", helper).provider(&mock);
        let run = project.spawn(&["run", "flow", "--json"]);
        wait_until("both have begun", || project.show()["jobs"]["helper"]["items"][1].is_object());
        project.write("flow/both", "");

        assert_eq!(run.finish().exits(0).json()["jobs"]["lead"]["result"], "Done.");

        let [first, second] = &mock.generations()[..] else { panic!("{model} needs two sends") };
        assert!(first.contains("call_helper") && first.contains("Looks a word up."));
        for text in ["Notes on tides.", "not_covered", "bad_request"] {
            assert!(second.contains(text), "{model}: {text}");
        }
    }
}

#[test]
fn a_call_that_its_caller_left_open_is_made_again_by_the_next_attempt() {
    let script = r#"if grep -q '"attempt":2' "$SEKISHO_TASK"; then exec sekisho call helper 0; fi
        sekisho call helper 0 & until [ -e leave ]; do sleep 0.1; done; exit 1"#;
    let helper = r#"run: 'grep -q ''"attempt":2'' "$SEKISHO_TASK" || sleep 600; echo again'"#;
    let project = project("delegates: { helper: { max_calls: 1 } }, retries: 1", script, helper);
    let run = project.spawn(&["run", "flow", "--json"]);
    wait_until("the callee runs", || project.show()["jobs"]["helper"]["status"] == "running");

    project.write("flow/leave", "");

    assert_eq!(outcomes(&run.finish().exits(0).json()), json!(["again"]));
}

#[test]
fn the_research_example_runs_and_its_recording_replays() {
    let mock = MockProvider::start(|request| {
        let ask = |document| json!({ "document": document, "question": "What does it say?" });
        let is_lead = request.contains("call_researcher");
        answer(match () {
            () if is_lead && request.contains("no fares") && request.contains("in May.") => {
                json!({ "answer": "Yes.", "sources": ["tarnby-light.md"], "unanswered": ["fare"] })
            }
            () if is_lead => {
                return Reply::tool("call_researcher", ask("tarnby-light.md"))
                    .and_tool("call_researcher", ask("orrow-ferry.md"));
            }
            () if request.contains("212 steps") => {
                json!({ "finding": "Open in May.", "quote": "April" })
            }
            () => json!({ "refusal": { "code": "not_covered", "reason": "no fares" } }),
        })
    });
    let project = copy_of("research").provider(&mock);

    let run = project.run(&["--record", "recording.json"]).exits(0).json();

    assert_eq!(run["jobs"]["lead"]["result"]["unanswered"], json!(["fare"]));
    assert_eq!(run["jobs"]["researcher"]["refusals"][0]["code"], "not_covered");
    let case = "cases: [{ name: again, replay: a.json, expect: ['size(sends) == 4'] }]";
    copy_of("research")
        .file("flow/tests/a.json", project.read("recording.json"))
        .file("flow/tests/a.test.yaml", case)
        .sekisho(&["test", "flow", "--case", "again"])
        .exits(0);
}

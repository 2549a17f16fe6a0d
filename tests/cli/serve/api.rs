//! Starting, following and deciding runs.

use std::{
    io::{BufRead, BufReader},
    thread,
};

use serde_json::{Value, json};

use super::{HELD, REVIEW, serving};
use crate::support::{Project, Server};

#[test]
fn a_start_returns_while_the_run_goes_on() {
    let (project, server) = serving(HELD);

    let run = server.start("held", json!({}));
    assert_eq!(server.get(&format!("/api/runs/{run}?wait=1")).json()["status"], "running");
    project.write("flow/go", "");
    let ended = server.get(&format!("/api/runs/{}?wait=600", &run[..6])).is(200).json();

    assert_eq!(ended["status"], "succeeded");
    assert_eq!(ended, project.show());
    assert!(project.published().contains(&run));
}

#[test]
fn a_key_starts_one_run_however_many_ask_and_never_repeats_it() {
    let (project, server) = serving("name: once\njobs: { a: { run: exit 1 } }");
    let other = project.serve(&["flow"]);
    let start =
        |server: &Server| server.post("/api/runs", json!({ "workflow": "once", "key": "k" }));

    let replies: Vec<_> = thread::scope(|scope| {
        let asks = [&server, &other, &server, &other].map(|it| scope.spawn(move || start(it)));
        asks.map(|ask| ask.join().unwrap()).into()
    });

    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 200, 200, 201]);
    let run = replies[0].json()["run"].as_str().unwrap().to_owned();
    assert!(replies.iter().all(|reply| reply.json()["run"] == *run));
    server.wait_for(&run, "failed");
    assert_eq!(start(&server).is(200).json(), json!({ "run": run, "created": false }));
    assert_eq!((server.runs().len(), server.count(&run, "sekisho.task", "a")), (1, 1));
}

#[test]
fn a_key_with_other_inputs_is_a_conflict() {
    let (_project, server) =
        serving("name: pay\ninputs: { bill: { type: file } }\njobs: { a: { run: 'true' } }");
    let start = |text: &str| {
        let inputs = json!({ "bill": { "name": "bill.txt", "text": text } });
        server.post("/api/runs", json!({ "workflow": "pay", "key": "k", "inputs": inputs }))
    };

    start("10").is(201);
    start("10").is(200);
    start("99").is(409).says("was started with another `bill`");
}

#[test]
fn only_a_served_workflow_starts_and_as_its_file_now_stands() {
    let (project, server) = serving("name: one\njobs: { a: { run: echo old } }");
    project.write("other/workflow.yaml", "name: other\njobs: { a: { run: echo } }");
    let start = |name: &str| server.post("/api/runs", json!({ "workflow": name }));

    for name in ["other", "flow", "other/workflow.yaml"] {
        start(name).fails(404, "not_found").says("which has `one`");
    }
    project.write("flow/workflow.yaml", "name: one\njobs: { a: { rum: echo } }");
    start("one").fails(422, "invalid").says("did you mean `run`");
    server.get("/api/workflows/one").is(200).says("did you mean `run`");
    project.write("flow/workflow.yaml", "name: one\njobs: { a: { run: echo new } }");
    let run = server.start("one", json!({}));

    assert_eq!(server.wait_for(&run, "succeeded")["jobs"]["a"]["result"], "new");
}

const INPUTS: &str = r#"
name: inputs
inputs: { count: integer, data: json, one: file, many: files, tree: dir }
jobs:
  show:
    run: echo "$INPUT_COUNT" $(cat "$INPUT_DATA_FILE" "$INPUT_ONE" "$INPUT_MANY"/* "$INPUT_TREE/a/b")
    with: { count: inputs.count, data: inputs.data, one: inputs.one, many: inputs.many, tree: inputs.tree }
    workspace: write
"#;

fn inputs() -> Value {
    json!({
        "count": 9007199254740993_i64,
        "data": "quoted ",
        "one": { "name": "請求書 1.txt", "base64": "b25l\nIA==" },
        "many": [{ "name": "a*.md", "text": "a " }, { "name": "b.md", "text": "b " }],
        "tree": [{ "name": "a/b", "text": "deep" }],
    })
}

#[test]
fn files_are_uploaded() {
    let (_project, server) = serving(INPUTS);

    let run = server.start("inputs", inputs());

    let result = &server.wait_for(&run, "succeeded")["jobs"]["show"]["result"];
    assert_eq!(result, "9007199254740993 quoted one a b deep");
}

#[test]
fn an_input_cannot_name_a_path_on_the_server() {
    let (project, server) = serving(INPUTS);
    project.write("home/private", "private");
    let (private, planted) = (project.path("home/private"), project.path("home/planted"));
    let file = |name: Value| json!({ "name": name, "text": "x" });

    for (name, value, why) in [
        ("one", json!(private), "cannot name a path"),
        ("many", json!(["~/*"]), "cannot name a path"),
        ("tree", json!("home"), "cannot name a path"),
        ("one", json!({ "name": "x", "path": private }), "unknown field `path`"),
        ("one", file(json!(planted)), "give its name alone"),
        ("tree", file(json!(planted)), "relative name"),
        ("tree", file(json!("a/../../x")), "relative name"),
        ("tree", json!([file(json!("a")), file(json!("a/b"))]), "name of another file"),
        ("one", json!({ "name": "x", "base64": "?" }), "not base64"),
        ("count", json!(1.5), "not a whole number"),
        ("count", json!(null), "no default"),
        ("cuont", json!(1), "no input `cuont`"),
    ] {
        let mut inputs = inputs();
        inputs[name] = value;
        let start = json!({ "workflow": "inputs", "inputs": inputs });
        server.post("/api/runs", start).fails(422, "invalid").says(why);
    }
    assert!(server.runs().is_empty() && !planted.exists());
}

#[test]
fn a_stale_decision_does_not_count_for_a_later_round() {
    let (project, server) = serving(REVIEW);
    let run = server.start("review", json!({}));
    let first = server.question(&run);
    let reject = || server.decide("reject", &first, json!({ "feedback": "Shorter." }));
    reject().is(200);
    let second = server.question(&run);
    reject().fails(409, "stale");
    server.decide("reject", &second, json!({ "feedback": "Shorter." })).is(200);
    let third = server.question(&run);

    assert_eq!(second["shown"], third["shown"], "not even the same bytes carry an answer over");
    server.decide("approve", &second, json!({})).fails(409, "stale").says("look at it again");
    let unbound = server.post(&format!("/api/runs/{run}/approve"), json!({ "job": "approve" }));
    unbound.fails(400, "malformed").says("`on`");
    assert_eq!(server.question(&run), third);

    server.decide("approve", &third, json!({ "by": "Aiko" })).is(200);
    server.wait_for(&run, "succeeded");
    server.decide("approve", &third, json!({})).fails(409, "stale");
    let messages = project.list("messages");
    let decided =
        &messages.iter().rfind(|it| it["schema"] == "sekisho.decided").unwrap()["payload"];
    assert_eq!((&decided["by"], &decided["shown"]), (&json!("Aiko"), &third["shown"]));
}

#[test]
fn a_run_from_the_command_line_is_answered_and_resolved() {
    let project = Project::new(
        r#"
jobs:
  pick: { ask: How many?, result: { fields: { n: integer } } }
  send: { run: exit 1, irreversible: true, needs: [pick] }
"#,
    );
    let run = project.run(&[]).exits(4).json()["run"].as_str().unwrap().to_owned();
    let server = project.serve(&[]);
    let question = server.question(&run);
    assert_eq!(server.get("/api/inbox").json(), json!([question]));
    assert_eq!(question["choices"], json!(["answer", "reject"]));

    server.decide("approve", &question, json!({})).fails(422, "invalid").says("`answer`");
    server.decide("answer", &question, json!({ "answer": { "n": "x" } })).fails(422, "invalid");
    server.decide("reject", &question, json!({ "feedbak": "" })).fails(400, "malformed");
    server.decide("answer", &question, json!({ "answer": { "n": 2 } })).is(200);
    let doubt = server.question(&run);
    assert_eq!(doubt["kind"], "unknown");
    server.decide("resolve", &doubt, json!({ "choice": "done" })).is(200);

    assert_eq!(server.wait_for(&run, "succeeded")["jobs"]["pick"]["result"], json!({ "n": 2 }));
}

#[test]
fn a_full_server_refuses_a_start_and_still_cancels_and_resumes() {
    let project = Project::new(HELD);
    let server = project.serve(&["flow", "--max-runs", "1"]);
    let run = server.start("held", json!({}));
    let act = |verb: &str| server.post(&format!("/api/runs/{run}/{verb}"), json!({}));

    let refused = server.post("/api/runs", json!({ "workflow": "held" })).fails(429, "busy");
    assert!(refused.header("retry-after").is_some());
    act("resume").fails(409, "conflict");
    assert_eq!(act("cancel").is(200).json()["status"], "cancelled");
    project.write("flow/go", "");
    act("resume").is(200);

    server.wait_for(&run, "succeeded");
    act("cancel").fails(409, "conflict").says("already ended as succeeded");
}

#[test]
fn a_start_does_not_queue_behind_a_run_that_shares_its_state() {
    let (project, server) = serving(&format!(
        "state: {{ seen: {{ default: '' }} }}{HELD}  keep: {{ run: echo, remember: {{ seen: result }} }}"
    ));
    let run = server.start("held", json!({}));

    server.post("/api/runs", json!({ "workflow": "held" })).fails(429, "busy").says("`state`");

    project.write("flow/go", "");
    server.wait_for(&run, "succeeded");
    assert_eq!(server.runs().len(), 1);
}

#[test]
fn the_stream_is_the_journal_and_goes_on_from_any_event() {
    let (project, server) = serving(REVIEW);
    let run = server.start("review", json!({}));
    let path = format!("/api/runs/{run}/events");
    let stream = server.open(&format!("GET {path}"), &[("authorization", &server.bearer())], b"");
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    let envelopes = |lines: &mut dyn Iterator<Item = String>| -> Vec<Value> {
        let data = lines.filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
        data.filter(|data| data["seq"].is_u64()).collect()
    };

    let waits = r#"data: {"status":"waiting","ended":false}"#;
    let mut seen = envelopes(&mut lines.by_ref().take_while(|line| line != waits));
    project.sekisho(&["approve", &run, "approve"]).exits(0);
    seen.extend(envelopes(&mut lines));

    let journal = project.list("messages");
    assert_eq!(seen, journal);
    let rest = server.get_with(&path, &[("last-event-id", "3")]).is(200).says("id: 4\n");
    assert_eq!(envelopes(&mut rest.text().lines().map(str::to_owned)), journal[3..]);
    server.get_with(&path, &[("last-event-id", &journal.len().to_string())]).is(204);
    server.get_with(&path, &[("last-event-id", "999")]).fails(422, "invalid");
    let page = server.get(&format!("/api/runs/{run}/messages?after=2&limit=3")).json();
    assert_eq!(page, json!(journal[2..5]));
}

#[test]
fn streams_are_limited_and_a_closed_one_frees_its_place() {
    let (_project, server) = serving(REVIEW);
    let run = server.start("review", json!({}));
    server.wait_for(&run, "waiting");
    let request = format!("GET /api/runs/{run}/events");
    let open = || {
        let mut stream =
            BufReader::new(server.open(&request, &[("authorization", &server.bearer())], b""));
        let mut status = String::new();
        stream.read_line(&mut status).unwrap();
        status.contains(" 200 ").then_some(stream)
    };

    let streams: Vec<_> = (0..300).map_while(|_| open()).collect();

    assert_eq!(streams.len(), 256);
    server.get("/api/runs").is(200);
    drop(streams);
    crate::support::wait_until("a stream opens", || open().is_some());
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let (_project, server) = serving(REVIEW);
    let bearer = server.bearer();
    let post =
        |body: &str| server.send("POST /api/runs", &[("authorization", &bearer)], body.as_bytes());

    post("{").fails(400, "malformed").says("must be a JSON object");
    post(&"[".repeat(100_000)).fails(400, "malformed");
    post(r#"{"workflow": 1}"#).fails(400, "malformed").says("workflow: invalid type");
    post(r#"{"workflow": "review", "key": ""}"#).fails(422, "invalid");
    let huge = [("authorization", &*bearer), ("content-length", "40000000")];
    server.send("POST /api/runs", &huge, b"").fails(413, "too_large").says("32 MiB");
    server.get("/api/runs?status=wiating").fails(400, "malformed").says("`waiting`");
    server.get("/api/drift?workflwo=review").fails(400, "malformed").says("`workflow`");
    server.get("/api/runs/last").fails(404, "not_found").says("no runs yet");
    server.get("/api/run").fails(404, "not_found").says("no /api/run:");
    server.post("/api/inbox", json!({})).fails(405, "wrong_method");

    post("\u{feff}{\"workflow\": \"review\"}\r\n").is(201);
}

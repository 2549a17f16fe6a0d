//! OTLP traces and CloudEvents.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::{Value, json};

use crate::support::{Project, REAL_KEY, wait_until};

/// An agent, a question, and a script that tells which context it was handed.
pub const WORKFLOW: &str = r#"
name: news
jobs:
  draft: { model: openai/gpt-5-mini, prompt: Write about the CONFIDENTIAL merger. }
  approve: { ask: Is the CONFIDENTIAL draft good?, needs: [draft] }
  post:
    run: printf %s "${TRACEPARENT-unset}"; echo hello > "$SEKISHO_STAGING/post.txt"
    needs: [approve]
    files: [post.txt]
"#;
const ECHO: &str = r#"jobs: { echo: { run: 'printf %s "${TRACEPARENT-unset} ${TRACESTATE-}"' } }"#;
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
pub const OK: Option<&str> = Some("200 OK");

/// Takes OTLP/HTTP in JSON, and keeps the head and body of each request.
pub struct Collector {
    url: String,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Collector {
    /// Gives these statuses in turn, and the last from then on. `None` is no answer at all.
    pub fn start(statuses: &'static [Option<&'static str>]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let kept = requests.clone();
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for (turn, stream) in listener.incoming().enumerate() {
                let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
                while stream.read_line(&mut head).unwrap() > 2 {}
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
                let body = (&mut stream).take(length.unwrap().parse().unwrap());
                kept.lock().unwrap().push((head, serde_json::from_reader(body).unwrap()));
                match statuses[turn.min(statuses.len() - 1)] {
                    Some(status) => {
                        let rest = "content-length: 0\r\nconnection: close\r\n";
                        write!(stream.get_mut(), "HTTP/1.1 {status}\r\n{rest}\r\n").unwrap();
                    }
                    None => unanswered.push(stream),
                }
            }
        });
        Self { url, requests }
    }

    pub fn watching(&self, project: Project) -> Project {
        project
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    }

    fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Value> {
        self.requests().iter().flat_map(|(_, body)| spans_of(body)).collect()
    }
}

fn spans_of(request: &Value) -> Vec<Value> {
    request["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()
}

pub fn attribute<'a>(holder: &'a Value, key: &str) -> &'a Value {
    let found = holder["attributes"].as_array().unwrap().iter().find(|it| it["key"] == key);
    found.and_then(|it| it["value"].as_object()?.values().next()).unwrap_or(&Value::Null)
}

#[track_caller]
pub fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no span {name}"))
}

/// A line for each span below `parent`, with its error or status.
fn tree(spans: &[Value], parent: &str) -> Vec<String> {
    let mut children: Vec<_> = spans.iter().filter(|it| it["parentSpanId"] == parent).collect();
    children.sort_by_key(|span| span["startTimeUnixNano"].as_str());
    let lines = children.into_iter().flat_map(|span| {
        let keys = ["error.type", "sekisho.status", "sekisho.send.outcome"];
        let ending = keys.iter().find_map(|key| attribute(span, key).as_str()).unwrap();
        let below = tree(spans, span["spanId"].as_str().unwrap());
        let own = format!("{}: {ending}", span["name"].as_str().unwrap());
        [own].into_iter().chain(below.into_iter().map(|line| format!("  {line}")))
    });
    lines.collect()
}

/// Also asserts that they are one trace, with no span twice and none without its parent.
#[track_caller]
pub fn whole_tree(spans: &[Value]) -> Vec<String> {
    let distinct = |field| spans.iter().map(|span| &span[field]).collect::<HashSet<_>>().len();
    let lines = tree(spans, "");
    assert_eq!([distinct("traceId"), distinct("spanId")], [1, spans.len()]);
    assert_eq!(lines.len(), spans.len());
    lines
}

pub fn model() -> MockProvider {
    MockProvider::start(|_| Reply::text("A CONFIDENTIAL draft.").usage(120, 7))
}

#[test]
fn a_run_is_one_trace_across_its_sittings() {
    let (collector, model) = (Collector::start(&[OK]), model());
    let project = collector.watching(Project::new(WORKFLOW).provider(&model));

    project.run(&[]).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(0);

    let spans = collector.spans();
    assert_eq!(
        whole_tree(&spans),
        [
            "invoke_workflow news: waiting",
            "  invoke_agent draft: succeeded",
            "    chat gpt-5-mini: complete",
            "  ask approve: succeeded",
            "  invoke_workflow news: succeeded",
            "    run post: succeeded",
        ]
    );
    let (chat, post) = (named(&spans, "chat gpt-5-mini"), named(&spans, "run post"));
    let keys = ["operation.name", "provider.name", "usage.input_tokens", "usage.output_tokens"];
    let values = keys.map(|key| attribute(chat, &format!("gen_ai.{key}")));
    assert_eq!(values, ["chat", "openai", "120", "7"]);
    assert_eq!(post["links"][0]["spanId"], named(&spans, "ask approve")["spanId"]);
    let [trace, span] = ["traceId", "spanId"].map(|id| post[id].as_str().unwrap());
    assert_eq!(project.show()["jobs"]["post"]["result"], format!("00-{trace}-{span}-01"));
    let printed = project.sekisho(&["messages", "last", "--format", "otlp"]).exits(0).json();
    assert_eq!(spans_of(&printed), spans);
}

#[test]
fn spans_hold_no_prompt_secret_or_key() {
    let workflow = r#"
defaults: { on_refusal: continue, retries: 0 }
inputs: { topic: { type: string } }
jobs:
  draft: { model: openai/gpt-5-mini, prompt: "Write about ${{ inputs.topic }}." }
  rejected: { model: openai/gpt-5, prompt: "Write about ${{ inputs.topic }}." }
  fails: { run: 'echo "CONFIDENTIAL $TOKEN" >&2; exit 1', secrets: [TOKEN] }
  refuses:
    run: |
      echo '{"code": "the CONFIDENTIAL code", "reason": "CONFIDENTIAL"}' > "$SEKISHO_STAGING/refusal.json"
"#;
    let model = MockProvider::start(|request| match &*request.model {
        "gpt-5" => Reply::error(400, "CONFIDENTIAL is not allowed"),
        _ => Reply::text("CONFIDENTIAL"),
    });
    let collector = Collector::start(&[OK]);
    let project = collector.watching(Project::new(workflow).provider(&model));

    let project = project.env("TOKEN", "CONFIDENTIAL-token");
    project.run(&["-i", "topic=CONFIDENTIAL", "--key", "CONFIDENTIAL"]).exits(0);

    let (spans, sent) = (collector.spans(), json!(collector.requests()).to_string());
    assert!(!sent.contains("CONFIDENTIAL") && !sent.contains(REAL_KEY), "{sent}");
    for (name, error) in
        [("run fails", "command_failed"), ("run refuses", "_OTHER"), ("chat gpt-5", "400")]
    {
        assert_eq!(named(&spans, name)["status"], json!({ "code": 2, "message": error }));
    }
}

#[test]
fn inner_jobs_and_calls_stand_under_what_caused_them() {
    let inner = r#"
jobs:
  lead: { run: "sekisho call helper '{}'", delegates: { helper: { max_calls: 1 } } }
  helper: { on_demand: true, run: echo done }
"#;
    let collector = Collector::start(&[OK]);
    let project =
        Project::new("name: outer\njobs: { part: { each: '[1]', workflow: inner.yaml } }");

    collector.watching(project.file("flow/inner.yaml", inner)).run(&[]).exits(0);

    assert_eq!(
        whole_tree(&collector.spans()),
        [
            "invoke_workflow outer: succeeded",
            "  invoke_workflow part: succeeded",
            "    run part/lead: succeeded",
            "      run part/helper: succeeded",
        ]
    );
}

#[test]
fn the_next_runner_ends_the_spans_of_one_that_died() {
    let slow = Reply::text("late").delay(std::time::Duration::from_secs(600));
    let model = MockProvider::sequence([slow, Reply::text("done")]);
    let collector = Collector::start(&[OK]);
    let project = collector.watching(Project::new(WORKFLOW).provider(&model));
    let mut runner = project.spawn(&["run", "flow"]);
    wait_until("the model is asked", || !model.generations().is_empty());
    runner.signal(Signal::KILL);
    runner.finish();

    project.sekisho(&["resume", "last"]).exits(4);
    project.sekisho(&["cancel", "last"]).exits(0);

    assert_eq!(
        whole_tree(&collector.spans()),
        [
            "invoke_workflow news: taken_over",
            "  invoke_agent draft: interrupted",
            "    chat gpt-5-mini: interrupted",
            "  invoke_workflow news: waiting",
            "    invoke_agent draft: succeeded",
            "      chat gpt-5-mini: complete",
            "    ask approve: cancelled",
            "  invoke_workflow news: cancelled",
        ]
    );
}

#[test]
fn a_given_traceparent_is_the_runs_parent() {
    let collector = Collector::start(&[OK]);
    let project = Project::new("name: asks\njobs: { sure: { ask: Sure? } }");
    let project = collector.watching(project).env("TRACEPARENT", format!("00-{TRACE}-{PARENT}-01"));

    project.run(&[]).exits(4);
    let project = project.env("TRACEPARENT", format!("00-{}-{PARENT}-01", "a".repeat(32)));
    project.sekisho(&["approve", "last", "sure"]).exits(0);

    let spans = collector.spans();
    assert_eq!(tree(&spans, PARENT).len(), 3);
    assert!(spans.iter().all(|span| span["traceId"] == TRACE));
}

#[test]
fn nothing_is_exported_unless_asked_for() {
    let collector = Collector::start(&[OK]);
    let handed =
        |project: Project| project.run(&[]).exits(0).json()["jobs"]["echo"]["result"].take();
    let watched = || collector.watching(Project::new(ECHO));
    let unsampled = format!("00-{TRACE}-{PARENT}-00");

    assert_eq!(handed(Project::new(ECHO)), "unset ");
    assert_eq!(handed(watched().env("OTEL_SDK_DISABLED", "TRUE")), "unset ");
    assert_eq!(handed(watched().env("OTEL_TRACES_EXPORTER", "none")), "unset ");
    let passed_on = Project::new(ECHO).env("TRACEPARENT", &unsampled).env("TRACESTATE", "a=b");
    assert_eq!(handed(passed_on), format!("{unsampled} a=b"));
    let own = handed(watched().env("TRACEPARENT", &unsampled));
    assert!(own.as_str().is_some_and(|it| it.contains(TRACE) && it.ends_with("-00 ")), "{own}");
    assert_eq!(collector.requests(), []);
}

#[test]
fn headers_and_the_resource_come_from_the_environment() {
    let collector = Collector::start(&[OK]);
    let project = collector
        .watching(Project::new(ECHO))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YTpi== , x-team=ops")
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,team=%E9%96%A2%E6%89%80")
        .env("OTEL_SERVICE_NAME", "wins")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "10s");

    project.run(&[]).exits(0).says("OTEL_EXPORTER_OTLP_TIMEOUT is ignored");

    let (head, body) = &collector.requests()[0];
    for line in ["POST /v1/traces HTTP/1.1", "authorization: Basic YTpi==", "x-team: ops"] {
        assert!(head.lines().any(|it| it == line), "{head}");
    }
    let resource = &body["resourceSpans"][0]["resource"];
    assert_eq!(["service.name", "team"].map(|key| attribute(resource, key)), ["wins", "関所"]);
}

#[test]
fn a_dead_or_silent_collector_is_reported_once_and_fails_nothing() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let silent = Collector::start(&[None]);
    for (url, reason) in [
        (format!("http://user:hunter2@{closed}"), "Connection refused"),
        (silent.url.clone(), "it did not answer in time"),
        (Collector::start(&[Some("401 Unauthorized")]).url, "it answered 401"),
    ] {
        let project = Project::new("jobs: { many: { each: '[1, 2, 3, 4]', run: 'true' } }");
        let project = silent.watching(project).env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
        // With no timeout, only the end of the sitting ends the wait.
        let project = project.env("OTEL_EXPORTER_OTLP_TIMEOUT", "0");

        let run = project.env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1").run(&[]).exits(0).says(reason);

        assert_eq!(run.stderr.matches("collector").count(), 1, "{}", run.stderr);
        assert!(!run.stderr.contains("hunter2"));
    }
}

#[test]
fn a_busy_collector_is_tried_again_while_the_run_goes_on() {
    let collector = Collector::start(&[Some("503 Service Unavailable"), OK]);
    let workflow = "jobs: { first: { run: 'true' }, slow: { run: sleep 600, needs: [first] } }";
    let project = collector.watching(Project::new(workflow)).env("OTEL_BSP_SCHEDULE_DELAY", "1");

    let mut runner = project.spawn(&["run", "flow"]);
    wait_until("the batch comes again", || collector.requests().len() == 2);
    runner.signal(Signal::INT);

    assert!(!runner.finish().exits(130).stderr.contains("collector"));
    assert_eq!(collector.requests()[0], collector.requests()[1]);
}

#[test]
fn a_cloudevent_carries_all_of_its_envelope() {
    let model = model();
    let project = Project::new(WORKFLOW).provider(&model);
    project.run(&[]).exits(4);
    project.sekisho(&["approve", "last", "approve"]).exits(0);

    let events = project.sekisho(&["messages", "last", "--format", "cloudevents"]).exits(0).lines();

    let envelopes = project.list("messages");
    assert_eq!(events.len(), envelopes.len());
    for (event, envelope) in events.iter().zip(&envelopes) {
        for (attribute, field) in [
            ("id", "message_id"),
            ("correlationid", "correlation_id"),
            ("causationid", "causation_id"),
            ("idempotencykey", "idempotency_key"),
            ("time", "timestamp"),
            ("data", "payload"),
        ] {
            assert_eq!(event[attribute], envelope[field], "{attribute}");
        }
        for list in ["links", "files"] {
            assert_eq!(event[list].as_str().unwrap_or("[]"), envelope[list].to_string());
        }
    }
    assert_eq!([&events[0]["type"], &events[1]["type"]], ["sekisho.run_started", "sekisho.task"]);
    assert_eq!(events[1]["subject"], "draft");
    assert!(events.is_sorted_by_key(|event| event["sequence"].as_str()));
}

//! A fold of the journal into spans: one for each sitting, attempt and send.
//!
//! A span can be exported only once, and a run that has ended may be resumed. So the run's span is
//! that of its first sitting, and the later sittings are its children.
//!
//! Spans carry names, codes and numbers. Free text, such as a refusal's reason, may quote a prompt.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeBounds,
    time::Duration,
};

use jiff::Timestamp;
use opentelemetry_proto::tonic::trace::v1::{
    Span,
    span::{self, Link, SpanKind},
};
use sekisho_protocol::{
    Body, Event, Message, MessageId, ModelName, Requeue, RunId, RunStart, RunStatus, SendOutcome,
    SendRecord, Task, TaskName,
};

use crate::{
    context::{SpanId, Trace, span_of, span_of_send},
    otlp::{amount, clipped, count, ended, fail, flag, nanos, text},
};

/// OpenTelemetry's usual limit.
const MAX_LINKS: usize = 128;
const OPERATION: &str = "gen_ai.operation.name";
const INVOKE_WORKFLOW: &str = "invoke_workflow";
const INTERRUPTED: &str = "interrupted";
const WORKER: &str = "sekisho.worker";
const STATUS: &str = "sekisho.status";

pub(crate) struct Spans {
    run: RunId,
    workflow: String,
    trace: Trace,
    sitting: Option<Span>,
    attempts: HashMap<TaskName, Attempt>,
    /// Those that have left and not settled, by attempt and number.
    sends: BTreeMap<(u64, u64), Span>,
    /// The attempt that asked for a task of an `on_demand` job.
    callers: HashMap<TaskName, SpanId>,
    /// The attempt that each reply ended.
    replies: HashMap<MessageId, SpanId>,
    /// The time of the latest message.
    now: Timestamp,
    takeover: Option<Takeover>,
    /// Whoever wants them takes them.
    pub ended: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Takeover {
    /// The time of every message in which the new Runner records what it found.
    at: Timestamp,
    last_heard: Timestamp,
}

struct Attempt {
    id: MessageId,
    span: Span,
    /// A question or a sub-workflow stays open while the run waits.
    outlasts_sitting: bool,
}

impl Spans {
    pub(crate) fn new(run: RunId, start: &RunStart) -> Self {
        Self {
            run,
            workflow: start.workflow.clone(),
            trace: Trace::of(run, start),
            sitting: None,
            attempts: HashMap::new(),
            sends: BTreeMap::new(),
            callers: HashMap::new(),
            replies: HashMap::new(),
            now: Timestamp::UNIX_EPOCH,
            takeover: None,
            ended: Vec::new(),
        }
    }

    pub(crate) fn apply(&mut self, message: &Message) {
        if let Body::Event(Event::RunResumed(_)) = message.body
            && let Some(sitting) = self.sitting.take()
        {
            // Its Runner died, or left the run to a worker. Its attempts may be going on elsewhere.
            self.end(sitting, "taken_over");
            self.takeover = Some(Takeover { at: message.timestamp, last_heard: self.now });
        }
        self.now = message.timestamp;
        match (&message.body, message.subject()) {
            (Body::Event(Event::RunStarted(start)), _) => {
                let parent = self.trace.parent.map(|parent| parent.span);
                let span = self.begin_sitting(message.id, parent, &start.sandbox);
                span.attributes
                    .extend(start.rerun.iter().map(|it| text("sekisho.rerun_of", it.of)));
            }
            (Body::Event(Event::RunResumed(resumption)), _) => {
                let span = self.begin_sitting(message.id, Some(self.root()), &resumption.sandbox);
                span.attributes.push(flag("sekisho.resumed", true));
            }
            (Body::Event(Event::RunEnded { status, .. }), _) => self.end_sitting(*status),
            (Body::Event(Event::Send(send)), Some(name)) => self.send(message, name, send),
            (Body::Event(event), Some(name)) => self.note(message, name, event),
            (Body::Task(task), Some(name)) => self.begin_attempt(message, name, task),
            (Body::Result(_) | Body::Refusal(_), Some(name)) => self.reply(message, name),
            (_, None) => {}
        }
    }

    /// Ends the sitting, if it is still open, and all that cannot go on without it.
    pub(crate) fn end_sitting(&mut self, status: RunStatus) {
        use RunStatus::{Failed, Interrupted, OverBudget, Refused, Waiting};
        let Some(mut sitting) = self.sitting.take() else { return };
        let goes_on = matches!(status, Waiting | Interrupted);
        let cut_short = self.attempts.extract_if(|_, it| !(goes_on && it.outlasts_sitting));
        let mut cut_short: Vec<_> = cut_short.map(|(_, attempt)| attempt).collect();
        cut_short.sort_by_key(|attempt| attempt.id.seq);
        for attempt in cut_short {
            match status {
                Interrupted => self.interrupt(attempt, self.now),
                _ => self.end(attempt.span, "cancelled"),
            }
        }
        self.interrupt_sends(.., self.now);
        if matches!(status, Failed | Interrupted | OverBudget | Refused) {
            fail(&mut sitting, status);
        }
        self.end(sitting, status);
    }

    fn interrupt(&mut self, Attempt { id, mut span, .. }: Attempt, at: Timestamp) {
        self.interrupt_sends((id.seq, 0)..=(id.seq, u64::MAX), at);
        fail(&mut span, INTERRUPTED);
        span.attributes.push(text(STATUS, INTERRUPTED));
        self.ended.push(ended(span, at));
    }

    fn interrupt_sends(&mut self, which: impl RangeBounds<(u64, u64)>, at: Timestamp) {
        for (_, mut send) in self.sends.extract_if(which, |_, _| true) {
            fail(&mut send, INTERRUPTED);
            self.ended.push(ended(send, at));
        }
    }

    fn root(&self) -> SpanId {
        span_of(MessageId { run: self.run, seq: 1 })
    }

    fn begin(&self, id: SpanId, parent: Option<SpanId>, name: String) -> Span {
        Span {
            trace_id: self.trace.id.into(),
            trace_state: self.trace.state.clone().unwrap_or_default(),
            span_id: id.into(),
            parent_span_id: parent.map(Vec::from).unwrap_or_default(),
            name: clipped(name),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(self.now),
            attributes: vec![text("sekisho.run", self.run)],
            ..Span::default()
        }
    }

    fn end(&mut self, mut span: Span, status: impl ToString) {
        span.attributes.push(text(STATUS, status));
        self.ended.push(ended(span, self.now));
    }

    fn begin_sitting(&mut self, id: MessageId, parent: Option<SpanId>, sandbox: &str) -> &mut Span {
        let mut span = self.begin(span_of(id), parent, String::new());
        name_as_workflow(&mut span, &self.workflow);
        span.attributes.push(text("sekisho.sandbox", sandbox));
        self.sitting.insert(span)
    }

    fn begin_attempt(&mut self, message: &Message, name: &TaskName, task: &Task) {
        self.abandon(name);
        let outer = name.job.rsplit_once('/').and_then(|(outer, _)| outer.parse().ok());
        let outer = outer.and_then(|outer: TaskName| Some(span_of(self.attempts.get(&outer)?.id)));
        let sitting = self.sitting.as_ref().and_then(|span| span.span_id[..].try_into().ok());
        let parent = self.callers.get(name).copied().or(outer).or(sitting);

        let model = task.model.as_ref().and_then(|model| model.parse::<ModelName>().ok());
        let operation = match (&model, &task.question) {
            (Some(_), _) => "invoke_agent",
            (_, Some(_)) => "ask",
            _ => "run",
        };
        let job = name.path();
        let mut span = self.begin(span_of(message.id), parent, format!("{operation} {job}"));
        span.attributes.extend([
            text("sekisho.task", name),
            text("sekisho.message", message.id),
            count("sekisho.round", task.round),
            count("sekisho.attempt", task.attempt),
        ]);
        span.attributes.extend(task.fallback.iter().map(|job| text("sekisho.fallback", job)));
        if let Some(model) = model {
            span.attributes.extend([
                text(OPERATION, operation),
                text("gen_ai.agent.name", job),
                text("gen_ai.provider.name", provider_name(&model.provider)),
                text("gen_ai.request.model", model.name),
            ]);
        }
        let sources = message.cause.iter().chain(&message.links);
        let links = sources.filter_map(|source| self.replies.get(source)).map(|attempt| Link {
            trace_id: self.trace.id.into(),
            span_id: attempt.into(),
            ..Link::default()
        });
        span.links = links.take(MAX_LINKS).collect();
        let outlasts_sitting = task.question.is_some();
        self.attempts.insert(name.clone(), Attempt { id: message.id, span, outlasts_sitting });
    }

    fn note(&mut self, message: &Message, name: &TaskName, event: &Event) {
        match (event, self.attempts.get_mut(name)) {
            (Event::Called { .. }, _) => {
                self.callers.extend(message.cause.map(|caller| (name.clone(), span_of(caller))));
            }
            (Event::Requeued { because: Requeue::Lost }, _) => {
                if let Some(attempt) = self.attempts.remove(name) {
                    self.interrupt(attempt, self.now);
                }
            }
            (Event::Assigned { worker }, Some(attempt)) => {
                attempt.span.attributes.retain(|it| it.key != WORKER);
                attempt.span.attributes.push(text(WORKER, worker));
            }
            (Event::Requeued { .. } | Event::Abandoned {}, _) => self.abandon(name),
            (Event::Entered { .. }, Some(attempt)) => {
                name_as_workflow(&mut attempt.span, &name.path());
                attempt.outlasts_sitting = true;
            }
            (Event::Reused { run }, Some(attempt)) => {
                attempt.span.attributes.push(text("sekisho.reused_from", run));
            }
            (Event::Decided { choice, .. }, Some(attempt)) => {
                attempt.span.attributes.push(text("sekisho.choice", choice));
            }
            (Event::Verified(verification), Some(attempt)) => {
                attempt.span.events.extend(verification.violations.first().map(|first| {
                    let violations = count("sekisho.violations", verification.violations.len());
                    span::Event {
                        time_unix_nano: nanos(message.timestamp),
                        name: "sekisho.reply_rejected".to_owned(),
                        attributes: vec![text("error.type", &first.code), violations],
                        ..span::Event::default()
                    }
                }));
            }
            _ => {}
        }
    }

    fn reply(&mut self, message: &Message, name: &TaskName) {
        let mut span = match self.attempts.remove(name) {
            Some(Attempt { id, span, .. }) => {
                self.replies.insert(message.id, span_of(id));
                span
            }
            // A task can be refused before any attempt, or after its last.
            None if matches!(message.body, Body::Refusal(_)) => {
                let title = format!("refuse {}", name.path());
                let mut span = self.begin(span_of(message.id), Some(self.root()), title);
                span.attributes.push(text("sekisho.task", name));
                span
            }
            None => return,
        };
        let Body::Refusal(refusal) = &message.body else { return self.end(span, "succeeded") };
        span.attributes.push(text("sekisho.origin", refusal.origin));
        fail(&mut span, error_type(&refusal.code));
        self.end(span, refusal.origin.job_status());
    }

    fn abandon(&mut self, name: &TaskName) {
        let Some(attempt) = self.attempts.remove(name) else { return };
        match self.takeover.filter(|it| it.at == self.now && !attempt.outlasts_sitting) {
            Some(takeover) => self.interrupt(attempt, takeover.last_heard),
            None => self.end(attempt.span, "cancelled"),
        }
    }

    fn send(&mut self, message: &Message, name: &TaskName, send: &SendRecord) {
        let Some(attempt) = message.cause else { return };
        let operation = if send.provider == "gemini" { "generate_content" } else { "chat" };
        let (id, title) =
            (span_of_send(attempt, send.number), format!("{operation} {}", send.model));
        let mut span = self.begin(id, Some(span_of(attempt)), title);
        span.attributes.extend([text(OPERATION, operation), text("sekisho.task", name)]);
        describe_send(&mut span, send);
        if send.outcome == SendOutcome::InFlight {
            self.sends.insert((attempt.seq, send.number), span);
        } else {
            self.sends.remove(&(attempt.seq, send.number));
            let took = Duration::from_millis(send.duration_ms.unwrap_or_default());
            self.ended.push(ended(span, send.started_at.checked_add(took).unwrap_or(self.now)));
        }
    }
}

fn name_as_workflow(span: &mut Span, name: &str) {
    span.name = clipped(format!("{INVOKE_WORKFLOW} {name}"));
    span.attributes.extend([text(OPERATION, INVOKE_WORKFLOW), text("gen_ai.workflow.name", name)]);
}

fn describe_send(span: &mut Span, send: &SendRecord) {
    (span.kind, span.start_time_unix_nano) = (SpanKind::Client.into(), nanos(send.started_at));
    span.attributes.extend([
        text("gen_ai.provider.name", provider_name(&send.provider)),
        text("gen_ai.request.model", &send.model),
        text("sekisho.send.outcome", send.outcome),
        count("sekisho.send.estimate", send.estimate),
        count("sekisho.send.limit", send.limit),
        text("sekisho.send.limit_from", &send.limit_from),
        count("sekisho.send.tries", send.tries),
    ]);
    let counts = [
        ("gen_ai.request.max_tokens", send.output_cap),
        ("gen_ai.usage.input_tokens", send.input_tokens),
        ("gen_ai.usage.output_tokens", send.output_tokens),
        ("http.response.status_code", send.status.map(u64::from)),
    ];
    span.attributes.extend(counts.into_iter().filter_map(|(key, value)| Some(count(key, value?))));
    if let Some(cost) = send.cost {
        span.attributes.push(amount("sekisho.send.cost", cost));
        span.attributes.push(flag("sekisho.send.cost_estimated", send.cost_estimated));
    }
    match (send.outcome, send.status) {
        (SendOutcome::InFlight | SendOutcome::Complete | SendOutcome::CutOff, _) => {}
        (SendOutcome::Failed, Some(status @ 400..)) => fail(span, status),
        (outcome, _) => fail(span, outcome),
    }
}

/// A job may write anything as the code of its own refusal.
fn error_type(code: &str) -> &str {
    let is_word = code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_word && (1..=64).contains(&code.len()) { code } else { "_OTHER" }
}

/// The conventions have their own name for one of the built-in providers.
fn provider_name(provider: &str) -> &str {
    if provider == "gemini" { "gcp.gemini" } else { provider }
}

//! Says whose matter a refusal is. Its origin is only the layer that noticed: a command that may not
//! write exits with a status, and an agent whose provider is down may give up in its own words.

use sekisho_protocol::{Body, Event, Message, Origin, Refusal, SendOutcome, Task, TaskName, code};
use sekisho_runner::Error;

use super::{
    Inquiry, Layer,
    denial::{self, Denial, Surroundings},
    trail::Trail,
};
use crate::{Sent, Turn, exchange};

const LOG_TAIL_BYTES: u64 = 16 << 10;
/// A program that fails says why at the end. A complaint further up is one that it got past.
const LAST_LINES: usize = 6;
const LAST_TOOL_RESULTS: usize = 3;

/// All that is known of one first cause.
pub(super) struct Case<'a> {
    pub(super) message: &'a Message,
    pub(super) name: &'a TaskName,
    pub(super) refusal: &'a Refusal,
    pub(super) after: Vec<&'a Message>,
    pub(super) attempt: Option<&'a Message>,
    pub(super) task: Option<&'a Task>,
    /// The job whose definition applied, as the files name it: `fix/review`.
    pub(super) performer: String,
    pub(super) layer: Layer,
    pub(super) sends: Vec<Sent>,
    pub(super) log: String,
    /// What it was last denied. That is the cause only if the layer is `Permission`.
    pub(super) denial: Option<Denial>,
}

impl<'a> Inquiry<'a> {
    pub(super) fn examine(&self, trail: &Trail<'a>) -> Result<Case<'a>, Error> {
        let (attempt, task) = self.history.attempt_of(trail.root).unzip();
        let fallback = task.and_then(|task| task.fallback.as_deref()).map(TaskName::of_job);
        let mut case = Case {
            message: trail.root,
            name: trail.task,
            refusal: trail.refusal,
            after: trail.after.clone(),
            attempt,
            task,
            performer: fallback.as_ref().unwrap_or(trail.task).path(),
            layer: apparent_layer(trail.refusal),
            sends: attempt.into_iter().flat_map(|it| self.history.sends_of(it)).collect(),
            log: String::new(),
            denial: None,
        };
        let Some(attempt) = attempt else { return Ok(case) };
        let from = self.store.log_size(attempt.id)?.saturating_sub(LOG_TAIL_BYTES);
        let tail = self.store.read_log(attempt.id, from, LOG_TAIL_BYTES)?;
        case.log = match case.refusal.context["output"].as_str() {
            Some(output) if tail.is_empty() => output.to_owned(),
            _ => String::from_utf8_lossy(&tail).into_owned(),
        };

        let is_out_of_time = code::TIMEOUT.is(case.refusal) || code::IDLE_TIMEOUT.is(case.refusal);
        if case.layer == Layer::Task || is_out_of_time || code::NETWORK_DENIED.is(case.refusal) {
            let (denial, is_cause) = self.last_denial(&case, attempt).unzip();
            case.denial = denial;
            if case.provider_let_it_down(is_out_of_time) {
                case.layer = Layer::Provider;
            } else if is_cause == Some(true) {
                case.layer = Layer::Permission;
            }
        }
        Ok(case)
    }

    /// Also tells whether the attempt stopped for that reason.
    fn last_denial(&self, case: &Case, attempt: &Message) -> Option<(Denial, bool)> {
        let (run, refusal) = (&self.history.run, case.refusal);
        let gave_up = refusal.origin == Origin::Agent
            || [code::FILE_MISSING, code::NO_ANSWER].iter().any(|code| code.is(refusal));
        let surroundings = Surroundings {
            sandbox: &run.sandbox,
            exit_code: refusal.context["exit_code"].as_i64(),
            workdir: &|| self.files.job(&case.performer).workdir(),
        };
        let notes = self.history.about(case.name).filter(|note| note.cause == Some(attempt.id));
        let mut blocked = notes.filter_map(|note| match &note.body {
            Body::Event(Event::Blocked { host, entry, reason }) => Some((host, entry, reason)),
            _ => None,
        });
        // An agent program tries hosts of its own, and does well without them.
        let is_script = case.task.is_some_and(|task| task.model.is_none());
        let blocked = blocked.next_back().map(|(host, entry, reason)| {
            let is_named = case.log.contains(host) || refusal.reason.contains(host);
            let is_cause = code::NETWORK_DENIED.is(refusal) || (gave_up && (is_script || is_named));
            (Denial::Blocked { entry: entry.clone(), reason: reason.clone() }, is_cause)
        });
        if blocked.as_ref().is_some_and(|(_, is_cause)| *is_cause) {
            return blocked;
        }
        let own_words = refusal.reason.lines().filter(|_| refusal.origin == Origin::Agent);
        let tools = if gave_up && !is_script { self.last_tool_results(case) } else { Vec::new() };
        let others = tools.iter().chain([&case.log]).flat_map(|text| text.lines().rev());
        let lines = own_words.chain(others).filter(|line| !line.trim().is_empty());
        let told = lines.enumerate().find_map(|(from_end, line)| {
            let is_last_word = refusal.origin == Origin::Command && from_end < LAST_LINES;
            Some((denial::read(line, &surroundings)?, gave_up || is_last_word))
        });
        told.or(blocked)
    }

    /// An agent's tools complain to its model, and not to its log. The latest comes first.
    fn last_tool_results(&self, case: &Case) -> Vec<String> {
        // Without the bodies, there is only less to go on.
        let read = |sent: &Sent| exchange(self.store, &self.history.run, sent.position).ok();
        let turns = case.sends.last().and_then(read).map(|it| it.prompt).unwrap_or_default();
        let is_models = |turn: &Turn| matches!(&*turn.role, "assistant" | "model");
        let work = turns.into_iter().skip_while(|turn| !is_models(turn));
        let results: Vec<_> = work.filter(|turn| !is_models(turn)).map(|turn| turn.text).collect();
        results.into_iter().rev().take(LAST_TOOL_RESULTS).collect()
    }
}

impl Case<'_> {
    fn provider_let_it_down(&self, is_out_of_time: bool) -> bool {
        let (Some(Sent { send, .. }), Some(attempt)) = (self.sends.last(), self.attempt) else {
            return false;
        };
        let took = self.message.timestamp.duration_since(attempt.timestamp).as_millis();
        let waited = i128::from(send.duration_ms.unwrap_or_default());
        // The gate gives no reason where it was the client that left.
        (matches!(send.outcome, SendOutcome::Failed | SendOutcome::Interrupted)
            && send.reason.is_some())
            || (is_out_of_time && send.outcome == SendOutcome::Interrupted && waited * 2 > took)
    }
}

fn apparent_layer(refusal: &Refusal) -> Layer {
    let is = |codes: &[code::Code]| codes.iter().any(|code| code.is(refusal));
    match refusal.origin {
        _ if is(&[code::NETWORK_DENIED, code::NOT_DELEGATED]) => Layer::Permission,
        _ if is(&[code::SECRET_LEAKED, code::RESULT_TOO_LARGE, code::INPUT_INVALID]) => {
            Layer::Guard
        }
        _ if is(&[code::ROUNDS_EXHAUSTED, code::EXPRESSION_FAILED, code::WORKSPACE_FAILED]) => {
            Layer::Task
        }
        _ if is(&[code::INTERRUPTED, code::SANDBOX_UNAVAILABLE]) => Layer::Runner,
        _ if is(&[code::NOT_DONE]) => Layer::Person,
        Origin::Runner if refusal.code == sekisho_gate::code::SEND_NOT_RECORDED => Layer::Runner,
        Origin::Agent | Origin::Command | Origin::Contract => Layer::Task,
        Origin::Budget | Origin::Deadline | Origin::Sandbox | Origin::Runner => Layer::Guard,
        Origin::Provider => Layer::Provider,
        Origin::Person => Layer::Person,
    }
}

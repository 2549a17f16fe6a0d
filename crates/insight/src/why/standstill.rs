//! The causes that are no refusal: a question, a cancel, a crash.

use sekisho_engine::{Phase, Run, TaskState, Wait};
use sekisho_protocol::{Body, Event, Message, RunStatus};

use super::{Cause, Fix, Layer};
use crate::{
    History,
    inbox::{self, Verb},
    text::shell_word,
};

pub(super) fn of_run(history: &History) -> Option<Cause> {
    let run = &history.run;
    let last = |is_it: fn(&Event) -> bool| {
        history.messages.iter().rfind(|it| matches!(&it.body, Body::Event(event) if is_it(event)))
    };
    let resume = |advice| vec![Fix::command(advice, format!("sekisho resume {}", run.id))];
    Some(match (&run.fault, run.status) {
        (Some(error), _) => {
            let message = last(|event| matches!(event, Event::Faulted { .. }))?;
            cause(message, Layer::Runner, "faulted", error, resume("mend that, and go on"))
        }
        (_, RunStatus::Cancelled) => {
            let message = last(|event| matches!(event, Event::CancelRequested {}))?;
            let reason = "it was cancelled, by `sekisho cancel` or by a signal to its Runner";
            cause(
                message,
                Layer::Person,
                "cancelled",
                reason,
                resume("go on from where it stopped"),
            )
        }
        (_, RunStatus::Interrupted) => {
            let reason = "its Runner was killed, or the machine went down";
            let fixes = resume("go on: nothing that has a result is done again");
            Cause {
                task: None,
                ..cause(history.messages.last()?, Layer::Runner, "runner_died", reason, fixes)
            }
        }
        _ => return None,
    })
}

pub(super) fn of_task(history: &History, task: &TaskState) -> Option<Cause> {
    let (run, message) = (&history.run, history.message(task.since)?);
    if let Some(labels) = task.awaited_labels() {
        let fixes = vec![Fix::command("start one", worker_command(labels))];
        return Some(cause(message, Layer::Runner, "no_worker", "no worker can take it", fixes));
    }
    let (layer, code, reason) = match task.phase {
        Phase::Waiting(Wait::Answer) => (Layer::Person, "unanswered", task.question()?),
        Phase::Waiting(Wait::Resolution) => (
            Layer::Runner,
            "outcome_unknown",
            "the Runner died while this irreversible job was running",
        ),
        _ => return None,
    };
    let attempt = task.issued.as_ref().map(|issued| issued.id);
    Some(Cause { attempt, ..cause(message, layer, code, reason, decisions(run, task)) })
}

/// What starts a worker that has these labels.
pub fn worker_command(labels: &[String]) -> String {
    let flags: String = labels.iter().map(|it| format!(" --label {}", shell_word(it))).collect();
    format!("sekisho worker{flags}")
}

/// The ways in which a person can decide a task that waits.
pub fn decisions(run: &Run, task: &TaskState) -> Vec<Fix> {
    let (id, name) = (run.id, shell_word(&task.name));
    let is_escalated = inbox::Kind::of(task) == inbox::Kind::Escalation;
    let fix = |choice: &Verb| {
        let (advice, verb, rest) = match choice {
            Verb::Approve => ("approve it", "approve", ""),
            Verb::Reject => ("turn it down", "reject", ""),
            Verb::Answer if is_escalated => ("give its result yourself", "answer", " JSON"),
            Verb::Answer => ("answer it", "answer", " JSON"),
            Verb::Done => {
                ("find out whether it took effect, and if it did, say so", "resolve", " --done")
            }
            Verb::Retry if is_escalated => ("have it tried again", "resolve", " --retry"),
            Verb::Retry => ("if it did not, have it tried again", "resolve", " --retry"),
            Verb::Fail => ("if it did not, give it up", "resolve", " --fail"),
        };
        Fix::command(advice, format!("sekisho {verb} {id} {name}{rest}"))
    };
    inbox::choices(task).iter().map(fix).collect()
}

fn cause(message: &Message, layer: Layer, code: &str, reason: &str, fixes: Vec<Fix>) -> Cause {
    Cause {
        layer,
        task: message.subject().cloned(),
        message: message.id,
        attempt: None,
        at: message.timestamp,
        code: code.to_owned(),
        origin: None,
        reason: reason.to_owned(),
        evidence: Vec::new(),
        consequences: Vec::new(),
        alike: Vec::new(),
        fixes,
    }
}

//! Gathers what shows a cause to be one.

use sekisho_protocol::{
    Body, Decision, Event, Json, Origin, SendOutcome, SendRecord, Value, Violation, code,
};
use serde::Deserialize;

use super::{Finding, FindingKind as Kind, Layer, blame::Case, denial::Denial, trail::refusal_in};
use crate::{History, Sent, text::counted};

const LOG_LINES: usize = 12;
/// Of findings of one kind.
const MAX_LISTED: usize = 10;
const MAX_CHARACTERS: usize = 2000;

pub(super) fn gather(history: &History, case: &Case) -> Vec<Finding> {
    let mut found = Vec::from_iter(send_at_fault(case).map(|sent| Finding {
        kind: Kind::Send,
        text: arithmetic(sent),
        send: Some(sent.clone()),
    }));
    let mut add = |kind, text: String| found.push(Finding::new(kind, &text));
    let (refusal, context) = (case.refusal, &case.refusal.context);

    match &case.denial {
        Some(Denial::Write(path) | Denial::MakeFolder(path)) => {
            add(Kind::Path, format!("it may not write {}", path.display()))
        }
        Some(Denial::WriteSomewhere) => add(Kind::Path, "it wrote where it may not".to_owned()),
        Some(Denial::Read(path)) => {
            add(Kind::Path, format!("{} is there, but the job may not see it", path.display()))
        }
        Some(Denial::Blocked { reason, .. }) => add(Kind::Host, reason.clone()),
        Some(Denial::Offline(host)) => {
            let host = host.as_deref().unwrap_or("the network");
            add(Kind::Host, format!("it tried to reach {host} directly, which no job can"))
        }
        None => {}
    }
    match refusal.origin {
        Origin::Contract => {
            let violations = Vec::<Violation>::deserialize(&context["violations"]);
            for Violation { path, message, .. } in violations.iter().flatten().take(MAX_LISTED) {
                add(Kind::Violation, format!("{message} (at `{path}`)"));
            }
            if let Some(repairs @ 1..) = context["repairs"].as_u64() {
                let times = counted(repairs, "time");
                add(Kind::Attempts, format!("it was told what was wrong {times}"));
            }
        }
        Origin::Agent if context.as_object().is_none_or(|entries| !entries.is_empty()) => {
            add(Kind::Context, context.to_string())
        }
        _ => {}
    }
    if code::EXPIRED.is(refusal) {
        expiry(history, case).into_iter().for_each(|text| add(Kind::Time, text));
    }
    if code::ROUNDS_EXHAUSTED.is(refusal) {
        let rounds: Vec<_> = feedback(history, case).zip(1..).collect();
        for (text, round) in &rounds[rounds.len().saturating_sub(MAX_LISTED)..] {
            add(Kind::Feedback, format!("round {round}: {}", text.trim()));
        }
    }
    attempts(history, case).for_each(|text| add(Kind::Attempts, text));

    let lines: Vec<_> = case.log.trim_end().lines().collect();
    if !lines.is_empty() {
        let tail =
            lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(|line| clipped(line, 300));
        found.push(Finding {
            kind: Kind::Log,
            text: tail.collect::<Vec<_>>().join("\n"),
            send: None,
        });
    }
    found
}

impl Finding {
    pub(super) fn new(kind: Kind, text: &str) -> Self {
        Self { kind, text: clipped(text, MAX_CHARACTERS), send: None }
    }
}

fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The one that the gate or the provider stopped, or else the one whose reply would not do.
fn send_at_fault<'a>(case: &'a Case) -> Option<&'a Sent> {
    let is_quoted = |sent: &&Sent| {
        let reason = sent.send.reason.as_deref().map(|reason| reason.trim_end_matches('.'));
        reason.is_some_and(|reason| case.refusal.reason.starts_with(reason))
    };
    let last = || case.sends.last().filter(|_| case.layer != Layer::Permission);
    case.sends.iter().rfind(is_quoted).or_else(last)
}

fn arithmetic(Sent { position, send, .. }: &Sent) -> String {
    let SendRecord { estimate, margin, limit, limit_from, tries, .. } = send;
    let input = estimate.saturating_add(*margin);
    let relation = if input > *limit { "over" } else { "within" };
    let reserve = match send.reserve {
        reserve @ 1.. if limit_from.ends_with("context_tokens") => {
            format!(", less an `output_reserve` of {reserve}")
        }
        _ => String::new(),
    };
    let fate = match (send.decision, send.outcome, send.status) {
        (Decision::Refused, ..) if input > *limit => "the gate refused it".to_owned(),
        (Decision::Refused, ..) => "the gate refused it, but not for its size".to_owned(),
        (_, SendOutcome::Failed, Some(status)) => format!("HTTP {status} at try {tries}"),
        (_, SendOutcome::Failed, None) => format!("no answer at try {tries}"),
        (_, SendOutcome::Interrupted | SendOutcome::InFlight, _) => {
            format!("no whole reply after {} ms", send.duration_ms.unwrap_or_default())
        }
        (_, outcome, _) => {
            format!("{outcome} at {} tokens of output", send.output_tokens.unwrap_or_default())
        }
    };
    format!(
        "{position}, to {}: {estimate} tokens + a margin of {margin} = {input}, {relation} the \
         limit of {limit} (`{limit_from}`{reserve}); {fate}",
        send.model_name()
    )
}

fn expiry(history: &History, case: &Case) -> Option<String> {
    let context = &case.refusal.context;
    let job = history.run.jobs.get(context["job"].as_str()?)?;
    let made =
        job.tasks().filter(|task| task.accepted().is_some_and(|it| it.deadline == job.deadline));
    let made_at = made.filter_map(|task| task.ended_at).min()?;
    let seconds = |to: jiff::Timestamp| to.duration_since(made_at).as_secs_f64();
    Some(format!(
        "the result of {} was accepted at {made_at:.0} with a `ttl` of {:.1}s, and was needed after {:.1}s",
        job.outline.name,
        seconds(job.deadline?),
        seconds(case.message.timestamp),
    ))
}

/// What the loop's last job said in each round.
fn feedback<'a>(history: &'a History, case: &'a Case) -> impl Iterator<Item = String> + 'a {
    let earlier = history.about(case.name).filter_map(|message| match &message.body {
        Body::Event(Event::SentBack { feedback, .. }) => Some(Value::to_json(feedback)),
        _ => None,
    });
    earlier.chain([case.refusal.context["feedback"].clone()]).map(|feedback| match feedback {
        Json::String(text) => text,
        other => other.to_string(),
    })
}

/// How the task's other attempts ended, where that was in other words.
fn attempts<'a>(history: &'a History, case: &'a Case) -> impl Iterator<Item = String> + 'a {
    let last = case.after.iter().copied().rfind(|it| it.subject() == Some(case.name));
    let others = history.streak(last.unwrap_or(case.message)).into_iter();
    let described = others.filter_map(|reply| {
        let refusal = refusal_in(reply).filter(|it| it.reason != case.refusal.reason)?;
        let (_, task) = history.attempt_of(reply)?;
        Some(format!("attempt {}: {}: {}", task.attempt, refusal.code, refusal.reason))
    });
    described.take(MAX_LISTED)
}

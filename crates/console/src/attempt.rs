//! One attempt at a task: what it was given, what it did and what came of it.

use jiff::Timestamp;
use maud::{Markup, html};
use sekisho_engine::TaskState;
use sekisho_insight::History;
use sekisho_protocol::{
    Accepted, Body, Direction, Event, Evidence, JobStatus, MessageId, Refusal, Task, TaskName,
    Usage, UsageStatus, Value, Verification,
};
use sekisho_runner::Error;

use crate::{
    format::{bytes, counted, elapsed, money, number, time, words},
    parts::{Paging, card, figures, meter, scrolling, sentence},
    sends::{self, Numbered},
    status::Look,
    url::{self, Url},
    view::{View, is_undecided},
};

const LOG_TAIL_BYTES: usize = 64_000;
const SEND_ROWS: usize = 25;
const MAX_VIOLATIONS: usize = 20;

pub(crate) struct Attempt<'a> {
    pub(crate) id: MessageId,
    pub(crate) name: &'a TaskName,
    pub(crate) task: &'a Task,
    pub(crate) status: JobStatus,
    pub(crate) started_at: Timestamp,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) refusal: Option<&'a Refusal>,
    accepted: Option<&'a Accepted>,
    /// Who decided, and how.
    decided: Option<(&'a str, &'a str)>,
    /// One for each reply, so more than one after repairs.
    verifications: Vec<&'a Verification>,
    sends: Vec<Numbered<'a>>,
}

impl<'a> Attempt<'a> {
    /// In order, through all of the task's rounds.
    pub(crate) fn all(history: &'a History, state: &'a TaskState) -> Vec<Self> {
        let (run, mut attempts) = (&history.run, Vec::<Self>::new());
        for message in history.about(&state.name) {
            if let Body::Task(task) = &message.body {
                attempts.push(Self {
                    id: message.id,
                    name: &state.name,
                    task,
                    status: JobStatus::Cancelled,
                    started_at: message.timestamp,
                    ended_at: None,
                    refusal: None,
                    accepted: None,
                    decided: None,
                    verifications: Vec::new(),
                    sends: Vec::new(),
                });
                continue;
            }
            // An attempt that a new round overtook may still report what it saw.
            let cause = message.cause.map(|cause| cause.seq);
            let own = attempts.binary_search_by_key(&cause, |it| Some(it.id.seq));
            let position = own.unwrap_or(attempts.len().saturating_sub(1));
            let Some(attempt) = attempts.get_mut(position) else { continue };
            let at = Some(message.timestamp);
            match &message.body {
                Body::Result(accepted) => {
                    attempt.accepted = Some(accepted);
                    (attempt.status, attempt.ended_at) = (JobStatus::Succeeded, at);
                }
                Body::Refusal(refusal) if matches!(message.direction, Direction::From(_)) => {
                    attempt.refusal = Some(refusal);
                    (attempt.status, attempt.ended_at) = (refusal.origin.job_status(), at);
                }
                Body::Event(Event::Abandoned {}) => attempt.ended_at = attempt.ended_at.or(at),
                Body::Event(Event::Decided { by, choice, .. }) => {
                    attempt.decided = Some((by, choice))
                }
                Body::Event(Event::Verified(verification)) => {
                    attempt.verifications.push(verification)
                }
                // It is recorded before it leaves and again once it settles. The fold has the last.
                Body::Event(Event::Send(send)) => {
                    let sent = run.sends.get_full(&(attempt.id, send.number));
                    let is_new =
                        |index: usize| attempt.sends.last().is_none_or(|last| last.0 <= index);
                    let sent = sent.filter(|(index, ..)| is_new(*index));
                    attempt
                        .sends
                        .extend(sent.map(|(index, _, it)| (index + 1, &it.task, &it.send)));
                }
                _ => {}
            }
        }
        if let Some(last) = attempts.last_mut().filter(|last| state.is_attempt(last.id))
            && (last.ended_at.is_none() || is_undecided(state))
        {
            last.status = run.status_of_task(state);
        }
        attempts
    }

    pub(crate) fn title(&self) -> String {
        match (self.task.round, self.task.attempt) {
            (round, 1) => format!("Round {round}"),
            (1, attempt) => format!("Attempt {attempt}"),
            (round, attempt) => format!("Round {round}, attempt {attempt}"),
        }
    }

    pub(crate) fn spend(&self) -> sekisho_protocol::Spend {
        self.sends.iter().map(|(.., send)| send.spend()).sum()
    }
}

impl View<'_> {
    /// Empty for an attempt whose Runner died, since nobody saw it end.
    pub(crate) fn took(&self, attempt: &Attempt<'_>) -> String {
        let is_under_way = matches!(attempt.status, JobStatus::Running | JobStatus::Waiting);
        let end = attempt.ended_at.or(is_under_way.then(|| self.present()));
        end.map(|end| elapsed(attempt.started_at, end)).unwrap_or_default()
    }

    pub(crate) fn attempt_figures(&self, attempt: &Attempt<'_>) -> Markup {
        let (task, spend) = (attempt.task, attempt.spend());
        let mut all = vec![
            ("Started", time(attempt.started_at)),
            (
                if task.question.is_some() { "Waited" } else { "Took" },
                html! { (self.took(attempt)) },
            ),
        ];
        all.extend(task.model.iter().map(|model| ("Model", html! { (model) })));
        all.extend(task.fallback.iter().map(|job| ("Done by its fallback", html! { (job) })));
        if !attempt.sends.is_empty() {
            all.push(("Tokens", html! { (number(spend.tokens)) }));
            all.push(("Cost", html! { (money(spend.cost)) }));
        }
        if let Some((by, choice)) = attempt.decided {
            all.push(("Decision", html! { (choice) " " small { "by " (by) } }));
        }
        let deadline = attempt.accepted.and_then(|accepted| accepted.deadline);
        all.extend(deadline.map(|deadline| ("Its result expires", time(deadline))));
        figures(&all)
    }

    /// `page` is that of its sends, on the page at `url`. What it was given is left out where a
    /// decision shows that already.
    pub(crate) fn attempt(
        &self,
        attempt: &Attempt<'_>,
        (page, url): (usize, Option<&Url>),
        shows_given: bool,
    ) -> Result<Markup, Error> {
        Ok(html! {
            // It has both where a person answered for it.
            (self.result(attempt))
            @if let Some(refusal) = attempt.refusal {
                (card("refusal", "Refusal", "", html! { div.body { (self.refusal(refusal)) } }))
            }
            (violations(attempt))
            @if let Some(verification) = attempt.verifications.last() { (usage(verification)) }
            @if !attempt.sends.is_empty() {
                @let paging = Paging::new(page, SEND_ROWS, attempt.sends.len());
                (card("sends", "Sends", sends::legend(), html! {
                    @if attempt.sends.len() > 2 { (sends::chart(&attempt.sends)) }
                    (self.sends_table(paging.of(attempt.sends.iter().copied()), false))
                    (paging.footer(url))
                }))
            }
            @if attempt.task.question.is_none() { (self.log(attempt)?) }
            @if shows_given { (self.given(attempt.task)) }
        })
    }

    fn result(&self, attempt: &Attempt<'_>) -> Markup {
        let Some(Accepted { schema, result, files, .. }) = attempt.accepted else {
            return html! {};
        };
        let is_blank = matches!(result, Value::Null) || *result == Value::from("");
        let is_typed = !schema.name.starts_with("sekisho.");
        let form = html! {
            @if is_typed { small { "well-formed as " span.mono { (schema.to_string()) } } }
        };
        card(
            "result",
            "Result",
            form,
            html! { div.body {
                @if !is_blank { (self.value("result", result)) }
                (self.files("", &files.iter().collect::<Vec<_>>()))
                @if is_blank && files.is_empty() {
                    p.soft { "It succeeded, with no result and no files." }
                }
            } },
        )
    }

    fn log(&self, attempt: &Attempt<'_>) -> Result<Markup, Error> {
        let size = self.store.log_size(attempt.id)?;
        if size == 0 {
            let note = html! { p.body.soft { "It has printed nothing so far." } };
            return Ok(html! {
                @if attempt.status == JobStatus::Running { (card("log", "Log", "", note)) }
            });
        }
        let wanted = usize::try_from(size).unwrap_or(usize::MAX).min(LOG_TAIL_BYTES);
        let length = self.room.take_text(wanted) as u64;
        let tail = self.store.read_log(attempt.id, size - length, length)?;
        let aside = html! { small {
            @if length < size { "The last " (bytes(length)) " of " } (bytes(size))
            @if self.is_live() { " · " a href=(url::raw_log(attempt.id)) download { "Download" } }
        } };
        Ok(card(
            "log",
            "Log",
            aside,
            html! {
                div.scroll.log tabindex="0" role="group" aria-label="Log" {
                    pre { (String::from_utf8_lossy(&tail)) }
                }
            },
        ))
    }

    fn given(&self, task: &Task) -> Markup {
        let texts = [("question", &task.question), ("prompt", &task.prompt)];
        let item = task.item.as_ref().filter(|item| !task.with.values().any(|it| it == *item));
        let content = html! {
            @for (name, text) in texts { @if let Some(text) = text { (self.text(name, text)) } }
            @if let Some(item) = item { (self.value("item", item)) }
            @for (name, value) in task.with.iter().filter(|(_, value)| **value != Value::Null) {
                (self.value(name, value))
            }
        };
        html! {
            @if !content.0.is_empty() {
                (card("given", "What it was given", "", html! { div.body { (content) } }))
            }
        }
    }
}

/// What was wrong with each reply that was turned down.
fn violations(attempt: &Attempt<'_>) -> Markup {
    let replies = attempt.verifications.iter();
    let all = || {
        replies.clone().flat_map(|reply| reply.violations.iter().map(|it| (reply.repairs + 1, it)))
    };
    let table = html! { table {
        thead { tr { th { "Reply" } th { "Code" } th { "Where" } th { "What was wrong" } } }
        tbody { @for (reply, it) in all().take(MAX_VIOLATIONS) {
            tr {
                td { (reply) }
                td.mono.whole { (it.code) }
                td.mono { (it.path) }
                td { (sentence(&it.message)) }
            }
        } }
    } };
    let count = all().count();
    let aside = html! { small { (counted(count, "violation")) } };
    html! {
        @if count > 0 {
            (card("violations", "Replies turned down", aside, scrolling("Violations", table)))
        }
    }
}

/// What the job says that it did with each input, beside what the Runner saw.
fn usage(Verification { report, evidence, .. }: &Verification) -> Markup {
    let claims = || report.iter().flat_map(|report| &report.inputs);
    let unseen = claims().filter(|claim| evidence.iter().all(|it| it.name != claim.name));
    let names: Vec<_> =
        evidence.iter().map(|it| &it.name).chain(unseen.map(|it| &it.name)).collect();
    let table = html! { table.usage {
        thead { tr { th { "Input" } th { "The job says" } th { "The Runner saw" } } }
        tbody { @for name in &names {
            tr {
                th scope="row" { (name) }
                td { (claim(claims().find(|claim| claim.name == **name))) }
                td {
                    @if let Some(it) = evidence.iter().find(|it| it.name == **name) { (seen(it)) }
                }
            }
        } }
    } };
    html! {
        @if !names.is_empty() {
            (card("usage", "Usage report", "", scrolling("Usage report", table)))
        }
    }
}

fn claim(usage: Option<&Usage>) -> Markup {
    let Some(Usage { status, note, .. }) = usage else { return html! { span.soft { "nothing" } } };
    let look = match status {
        UsageStatus::Used => Look::from(JobStatus::Succeeded).labelled("used"),
        UsageStatus::PartlyUsed => Look::alert("wait", words(status)),
        UsageStatus::NotUsed | UsageStatus::Unreadable => Look::alert("bad", words(status)),
    };
    html! { (look.pill()) @if let Some(note) = note { " " span.soft { (note) } } }
}

fn seen(Evidence { opened, percent_sent, .. }: &Evidence) -> Markup {
    html! {
        div.seen {
            @if let Some(percent) = percent_sent { (meter("model", f64::from(*percent))) }
            span {
                @if let Some(percent) = percent_sent { (percent) "% reached a model; " }
                (if *opened { "its file was opened" } else { "its file was not opened" })
            }
        }
    }
}

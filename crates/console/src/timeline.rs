//! Jobs or items in a table, each with its attempts along a time axis.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use sekisho_engine::{Phase, TaskState};
use sekisho_insight::{History, outcome, text::one_line};
use sekisho_protocol::{Body, Event, JobStatus, Spend, Value};
use serde::Deserialize;

use crate::{
    format::{clock, counted, duration, money, number, percent},
    parts::{Paging, card},
    scale::Scale,
    status::Look,
    url::Url,
    view::{View, link, urgency},
};

const ROWS: usize = 100;
/// Under a job. Its own page has them all.
const MAX_ITEMS: usize = 4;
/// In a row, the latest.
const MAX_SPANS: usize = 30;
const OUTCOME_WIDTH: usize = 160;

/// Which part of a list of jobs or items to show.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub status: Option<JobStatus>,
    pub page: usize,
}

/// An attempt, or the time for which a job's items were under way.
pub(crate) struct Span {
    pub(crate) from: Timestamp,
    pub(crate) to: Timestamp,
    pub(crate) look: Look,
}

struct Row<'a> {
    task: &'a TaskState,
    status: JobStatus,
    spans: Vec<Span>,
    /// Whether it stands under its job.
    is_nested: bool,
    /// How many items of that job are left out after it.
    more: usize,
}

impl<'a> View<'a> {
    /// `url` is that of the page, without `listing`.
    pub(crate) fn timeline(
        &self,
        history: &History,
        title: &str,
        tasks: &[&'a TaskState],
        listing: Listing,
        url: Option<Url>,
    ) -> Markup {
        let statuses: Vec<_> = tasks.iter().map(|task| self.status(task)).collect();
        let is_wanted = |status: JobStatus| listing.status.is_none_or(|wanted| wanted == status);
        let wanted = || tasks.iter().zip(&statuses).filter(|(_, status)| is_wanted(**status));
        let paging = Paging::new(listing.page, ROWS, wanted().count());
        let rows: Vec<_> =
            paging.of(wanted()).flat_map(|(task, _)| self.rows(history, task)).collect();

        let spans = || rows.iter().flat_map(|row| &row.spans);
        let start = spans().map(|span| span.from).min().unwrap_or(self.run.started_at);
        let end = spans().map(|span| span.to).max().unwrap_or(start);
        let scale = self.scale(history, start, end);

        let table = html! {
            table.timeline {
                thead { tr {
                    th { "Name" }
                    th {
                        span.unseen { "Timeline" } div.axis {
                            (clock(start)) span.roomy { (clock(end)) }
                        }
                    }
                    th.number { "Took" }
                    th.number.roomy { "Cost" }
                } }
                tbody {
                    @for row in &rows { (self.row(row, &scale)) }
                    @if rows.is_empty() {
                        tr { td.soft colspan="3" { "None has that status now." } }
                    }
                }
            }
            (paging.footer(url.clone().map(|url| url.with_any("status", listing.status)).as_ref()))
        };
        card(title, title, chips(&statuses, listing.status, url), table)
    }

    /// A task, and then those of its items that most need a look.
    fn rows(&self, history: &History, task: &'a TaskState) -> Vec<Row<'a>> {
        let row = |task, is_nested| {
            let status = self.status(task);
            Row { task, status, spans: self.spans(history, task, status), is_nested, more: 0 }
        };
        let mut items: Vec<_> = self.items(task).collect();
        // One more item takes no more room than a line that tells of it.
        let more = if items.len() > MAX_ITEMS + 1 { items.len() - MAX_ITEMS } else { 0 };
        if more > 0 {
            items.sort_by_cached_key(|item| urgency(self.status(item)));
            items.truncate(MAX_ITEMS);
        }
        let mut rows = vec![row(task, false)];
        rows.extend(items.into_iter().map(|item| row(item, true)));
        rows.last_mut().into_iter().for_each(|last| last.more = more);
        rows
    }

    fn spans(&self, history: &History, task: &TaskState, standing: JobStatus) -> Vec<Span> {
        let (mut spans, mut open) = (Vec::new(), None);
        for message in history.about(&task.name) {
            let at = message.timestamp;
            let (status, next) = match &message.body {
                Body::Task(_) | Body::Event(Event::FannedOut { .. }) => {
                    (JobStatus::Cancelled, Some(at))
                }
                Body::Result(_) | Body::Event(Event::Gathered { .. }) => {
                    (JobStatus::Succeeded, None)
                }
                Body::Refusal(refusal) => (refusal.origin.job_status(), None),
                Body::Event(Event::Abandoned {}) => (JobStatus::Cancelled, None),
                Body::Event(_) => continue,
            };
            spans.extend(std::mem::replace(&mut open, next).map(|from| Span {
                from,
                to: at,
                look: status.into(),
            }));
        }
        spans.extend(open.map(|from| Span { from, to: self.present(), look: standing.into() }));
        spans
    }

    /// Time is in full wherever a Runner had the run.
    pub(crate) fn scale(&self, history: &History, start: Timestamp, end: Timestamp) -> Scale {
        let is_resumption = |body: &Body| matches!(body, Body::Event(Event::RunResumed(_)));
        let sittings = history.messages.chunk_by(|_, next| !is_resumption(&next.body));
        let times = sittings.filter_map(|it| Some((it.first()?.timestamp, it.last()?.timestamp)));
        let times = times.chain(self.run.is_running().then_some((self.run.updated_at, end)));
        let within = |at: Timestamp| at.min(end).max(start);
        Scale::new(start, end, times.map(|(from, to)| (within(from), within(to))).collect())
    }

    fn row(&self, row: &Row<'_>, scale: &Scale) -> Markup {
        let Row { task, status, spans, is_nested, more } = row;
        let name = &task.name;
        let own_name = name.item.as_deref().or(name.job.rsplit('/').next()).unwrap_or_default();
        let took: SignedDuration = spans.iter().map(|span| span.to.duration_since(span.from)).sum();
        let spend = self.spend(task);
        let mut outcome = one_line(&outcome(self.run, task, gist), OUTCOME_WIDTH);
        if matches!(task.phase, Phase::Skipped(_)) {
            outcome.retain(|character| character != '`');
        }
        html! {
            tr.item[*is_nested] data-key=(name.to_string()) {
                th scope="row" { div.named {
                    (Look::from(*status).icon())
                    span.clipped title=(own_name) { (link(self.task_url(name), own_name)) }
                    @if !outcome.is_empty() && (!is_nested || task.refusal.is_some()) {
                        small.clipped title=(outcome) { (outcome) }
                    }
                } }
                td { (bar(spans, scale)) }
                td.number.soft { @if !spans.is_empty() { (duration(took)) } }
                td.number.soft.roomy { @if spend != Spend::default() { (money(spend.cost)) } }
            }
            @if *more > 0 {
                tr.item { td colspan="3" {
                    @let job = self.around(name).and_then(|job| self.task_url(job));
                    (link(job, format!("and {} more", number(*more))))
                } }
            }
        }
    }
}

/// The start of a result, without JSON's punctuation.
fn gist(value: &Value) -> String {
    let shallow = |value: &Value| match value {
        Value::String(text) => one_line(text, OUTCOME_WIDTH),
        Value::List(items) => counted(items.len(), "item"),
        Value::Map(fields) => counted(fields.len(), "field"),
        Value::File(file) => file.name.clone(),
        scalar => scalar.scalar_text().unwrap_or_default(),
    };
    let Value::Map(fields) = value else { return shallow(value) };
    let fields = fields.iter().take(8).map(|(name, value)| (name, shallow(value)));
    let filled = fields.filter(|(_, text)| !text.is_empty());
    filled.map(|(name, text)| format!("{name}: {text}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn bar(spans: &[Span], scale: &Scale) -> Markup {
    /// So that the briefest attempt can be seen.
    const LEAST_WIDTH: f64 = 0.9;
    html! {
        svg.bar aria-hidden="true" {
            rect.track y="5" width="100%" height="2" {}
            @for span in &spans[spans.len().saturating_sub(MAX_SPANS)..] {
                @let (look, left) = (&span.look, scale.place(span.from));
                @let width = (scale.place(span.to) - left).max(LEAST_WIDTH);
                rect.(look.tone) x=(percent(left.min(100.0 - width))) width=(percent(width))
                    height="100%" {
                    title { (look.label) ", " (duration(span.to.duration_since(span.from))) }
                }
            }
            @for &fold in scale.folds() {
                svg.fold x=(percent(fold)) {
                    path d="M-7 6h15" { title { "A wait, shortened to fit" } }
                }
            }
        }
    }
}

/// How many tasks have each status. Each count leads to those tasks alone.
fn chips(statuses: &[JobStatus], chosen: Option<JobStatus>, url: Option<Url>) -> Markup {
    use JobStatus::*;
    let order =
        [Running, Waiting, Unknown, Failed, Refused, Succeeded, Cancelled, Skipped, Pending];
    let counts = order.map(|it| (Some(it), statuses.iter().filter(|other| **other == it).count()));
    let all = chosen.map(|_| (None, statuses.len()));
    html! {
        div.chips {
            @for (status, count) in all.into_iter().chain(counts).filter(|(_, count)| *count > 0) {
                @let look = status.map(Look::from);
                @let text = html! {
                    @if let Some(look) = &look { (look.mark()) (number(count)) " " (look.label) }
                    @else { "All " (number(count)) }
                };
                @if let Some(url) = &url {
                    a href=(url.clone().with_any("status", status))
                    data-key=[look.map(|it| it.label)]
                        aria-current=[(status == chosen).then_some("true")] { (text) }
                } @else { span { (text) } }
            }
        }
    }
}

//! Sends, against their limits.

use maud::{Markup, html};
use sekisho_protocol::{Decision, SendRecord, TaskName};

use crate::{
    format::{duration, money, number, percent},
    parts::scrolling,
    status::Look,
    url,
    view::{View, link},
};

/// In a chart, the latest.
const MAX_COLUMNS: usize = 200;
/// So that a few sends do not each take a third of the page.
const MIN_COLUMNS: usize = 12;

/// A send with its position in the run, and the task that made it.
pub(crate) type Numbered<'a> = (usize, &'a TaskName, &'a SendRecord);

impl View<'_> {
    pub(crate) fn sends_table<'s>(
        &self,
        sends: impl Iterator<Item = Numbered<'s>>,
        names_jobs: bool,
    ) -> Markup {
        let table = html! { table {
            thead { tr {
                th { "Send" }
                @if names_jobs { th.roomy { "Job" } }
                th.roomy { "Model" }
                th.wide colspan="2" { "Input against its limit" }
                th.number.roomy { "Billed in" } th.number.roomy { "Billed out" }
                th.number.roomy { "Took" } th.number { "Cost" }
            } }
            tbody { @for (position, task, send) in sends {
                tr data-key=(position) {
                    th.whole scope="row" {
                        (Look::from(send.outcome).icon()) " "
                        @let url = self.if_live(url::send(self.run.id, position));
                        (link(url, format!("Send {position}")))
                    }
                    @if names_jobs { td.roomy { span.clipped.short { (self.task_link(task)) } } }
                    td.roomy { span.clipped.short { (send.model) } }
                    td.wide { (gauge(send)) }
                    td.number title={ "The limit is from " (send.limit_from) } {
                        (number(input(send))) span.soft { " / " (number(send.limit)) }
                    }
                    td.number.soft.roomy { (send.input_tokens.map(number).unwrap_or_default()) }
                    td.number.soft.roomy { (send.output_tokens.map(number).unwrap_or_default()) }
                    td.number.soft.roomy { (took(send)) }
                    td.number { (cost(send)) }
                }
            } }
        } };
        scrolling("Sends", table)
    }
}

/// What is held against the limit.
pub(crate) fn input(send: &SendRecord) -> u64 {
    send.estimate.saturating_add(send.margin)
}

pub(crate) fn took(send: &SendRecord) -> String {
    let length = send.duration_ms.and_then(|length| i64::try_from(length).ok());
    length.map(jiff::SignedDuration::from_millis).map(duration).unwrap_or_default()
}

pub(crate) fn cost(send: &SendRecord) -> Markup {
    html! {
        @if let Some(cost) = send.cost.filter(|_| send.decision == Decision::Admitted) {
            @if send.cost_estimated { abbr title="Estimated" { "≈" } }
            (money(cost))
        }
    }
}

fn tone(send: &SendRecord) -> &'static str {
    if send.decision == Decision::Refused { "bad" } else { "model" }
}

/// The estimate, its margin, and a mark at the limit.
pub(crate) fn gauge(send: &SendRecord) -> Markup {
    let full = input(send).max(send.limit).max(1) as f64;
    let share = |tokens: u64| percent(100.0 * tokens as f64 / full);
    html! {
        svg.bar aria-hidden="true" {
            rect.track width=(share(send.limit)) height="100%" {}
            rect.faint.(tone(send)) width=(share(input(send))) height="100%" {}
            rect.(tone(send)) width=(share(send.estimate)) height="100%" {}
            line x1=(share(send.limit)) x2=(share(send.limit)) y1="-3" y2="15" {}
        }
    }
}

pub(crate) fn legend() -> Markup {
    html! {
        div.legend {
            span.model { "estimate" } span.model.faint { "margin" } span.limit { "limit" }
        }
    }
}

/// A column for each send, in order, each under its own limit: they may name different models.
pub(crate) fn chart(sends: &[Numbered<'_>]) -> Markup {
    let sends = &sends[sends.len().saturating_sub(MAX_COLUMNS)..];
    let top = sends.iter().map(|(.., send)| input(send).max(send.limit)).max().unwrap_or(0).max(1);
    let share = |tokens: u64| 100.0 * tokens as f64 / top as f64;
    let step = 100.0 / sends.len().max(MIN_COLUMNS) as f64;
    html! {
        div.plot role="img" aria-label="The input of each send against its limit" {
            div.ticks { @for tokens in [top, top / 2, 0] { span { (number(tokens)) } } }
            svg.chart {
                @for level in ["0", "50%", "100%"] { line x2="100%" y1=(level) y2=(level) {} }
                @for (column, (position, _, send)) in sends.iter().enumerate() {
                    @let left = step * column as f64;
                    @let limit = percent(100.0 - share(send.limit));
                    @let right = if column + 1 == sends.len() { 100.0 } else { left + step };
                    g.(tone(send)) {
                        title {
                            "Send " (position) ", to " (send.model) ": " (number(input(send)))
                            " of " (number(send.limit))
                        }
                        @for (tokens, is_faint) in [(input(send), true), (send.estimate, false)] {
                            rect.faint[is_faint] x=(percent(left + step * 0.2))
                            width=(percent(step * 0.6))
                                y=(percent(100.0 - share(tokens)))
                                    height=(percent(share(tokens))) {}
                        }
                        line.limit x1=(percent(left)) x2=(percent(right)) y1=(limit) y2=(limit) {}
                    }
                }
            }
        }
    }
}

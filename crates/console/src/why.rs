//! Why a run or a job stopped.

use maud::{Markup, html};
use sekisho_insight::{Cause, Finding, FindingKind, Fix, Layer, Why, text::one_line};
use sekisho_protocol::{Json, Refusal};

use crate::{
    format::{counted, number, time},
    parts::{command, labelled, sentence},
    status::Look,
    url,
    view::{View, is_undecided},
};

/// The first is open, and the others are a line each.
const MAX_CAUSES: usize = 8;
const MAX_NAMES: usize = 5;

impl View<'_> {
    pub(crate) fn why(&self, why: &Why) -> Markup {
        let more = why.unexamined + why.causes.len().saturating_sub(MAX_CAUSES);
        html! {
            @for (rank, cause) in why.causes.iter().take(MAX_CAUSES).enumerate() {
                @let task = cause.task.as_ref().and_then(|name| self.run.task(name));
                @match task.filter(|task| self.is_live() && is_undecided(task)) {
                    // The page of that very job has the form.
                    Some(task) if why.job.as_ref() == Some(&task.name) &&
                        task.question().is_some() => {}
                    Some(task) if why.job.as_ref() != Some(&task.name) => {
                        section.card.notice.wait.call data-key=(cause.message.to_string()) {
                            (Look::from(task.status()).mark())
                            div {
                                h2.toned { "Waiting for you: " (task.name.to_string()) }
                                p { (one_line(task.question().unwrap_or(&cause.reason), 240)) }
                            }
                            @if !cause.alike.is_empty() {
                                a href=(url::inbox()) { "and " (number(cause.alike.len())) " more" }
                            }
                            a.button.primary href=(url::job(self.run.id, &task.name)) {
                                "Review and decide"
                            }
                        }
                    }
                    _ => (self.cause(cause, tone(cause), rank == 0)),
                }
            }
            @if more > 0 {
                p.soft { (counted(more, "more task")) " stopped too. The list of jobs has them." }
            }
        }
    }

    /// What went wrong without stopping the run.
    pub(crate) fn handled(&self, why: &Why) -> Markup {
        html! {
            @if !why.handled.is_empty() {
                section.labelled data-key="handled" {
                    h2.label { "It went on despite" }
                    @for cause in why.handled.iter().take(MAX_CAUSES) {
                        (self.cause(cause, "idle", false))
                    }
                }
            }
        }
    }

    fn cause(&self, cause: &Cause, tone: &'static str, is_open: bool) -> Markup {
        let mut meaning = cause.layer.meaning().to_owned();
        meaning[..1].make_ascii_uppercase();
        html! {
            details.card.notice.(tone) data-key=(cause.message.to_string()) open[is_open] {
                summary {
                    (Look::alert(tone, "").mark())
                    h2 { (meaning) }
                    span.soft {
                        @if let Some(task) = &cause.task {
                            (task.to_string()) " · "
                        } span.mono { (cause.code) }
                    }
                    small.last.roomy { (time(cause.at)) }
                }
                div.body {
                    p.reason {
                        @if let Some(task) = &cause.task { (self.task_link(task)) ": " }
                        (sentence(&cause.reason))
                    }
                    div.halves {
                        @let grounds = self.grounds(cause);
                        @if !grounds.0.is_empty() { div.stack { (grounds) } }
                        @if !cause.fixes.is_empty() {
                            (labelled("What to do", html! {
                                div.stack {
                                    @for (rank, it) in cause.fixes.iter().enumerate() {
                                        @if rank > 0 { small { "Or instead" } }
                                        (fix(it))
                                    }
                                }
                            }))
                        }
                    }
                }
            }
        }
    }

    fn grounds(&self, cause: &Cause) -> Markup {
        html! {
            @if !cause.evidence.is_empty() {
                (labelled("Evidence", html! {
                    dl.facts { @for it in &cause.evidence { (self.finding(it)) } }
                }))
            }
            @if !cause.consequences.is_empty() {
                (labelled("And so", html! {
                    @for it in &cause.consequences {
                        p { (self.task_link(&it.task)) " " (sentence(&it.text)) }
                    }
                }))
            }
            @if !cause.alike.is_empty() {
                (labelled("Stopped in the same way", html! { p {
                    @for (rank, task) in cause.alike.iter().take(MAX_NAMES).enumerate() {
                        @if rank > 0 { ", " } (self.task_link(task))
                    }
                    @if cause.alike.len() > MAX_NAMES {
                        " and " (number(cause.alike.len() - MAX_NAMES)) " more"
                    }
                } }))
            }
        }
    }

    fn finding(&self, Finding { kind, text, send }: &Finding) -> Markup {
        html! {
            dt { (kind.to_string()) }
            dd {
                @if *kind == FindingKind::Log {
                    div.scroll.log.brief tabindex="0" role="group"
                    aria-label="The end of its log" { pre { (text) } }
                } @else { (sentence(text)) }
                @if let Some(sent) = send.as_ref().filter(|_| self.is_live()) {
                    " " a.whole href=(url::send(self.run.id, sent.position)) { "See the send" }
                }
            }
        }
    }

    pub(crate) fn refusal(
        &self,
        Refusal { code, reason, origin, context, .. }: &Refusal,
    ) -> Markup {
        let has_context = !context.is_null() && context.as_object().is_none_or(|it| !it.is_empty());
        html! {
            div.row {
                (Look::from(origin.job_status()).labelled(code).pill())
                small { "from the " (origin.to_string()) }
            }
            p.reason { (sentence(reason)) }
            @if has_context {
                details.more { summary { "Context" } (self.json("context", context)) }
            }
        }
    }
}

fn tone(cause: &Cause) -> &'static str {
    match cause.origin {
        Some(origin) => Look::from(origin.job_status()).tone,
        None if cause.layer == Layer::Runner => "bad",
        None => "wait",
    }
}

fn fix(Fix { advice, edits, command: line }: &Fix) -> Markup {
    html! {
        div.labelled {
            p.advice { (sentence(advice)) }
            @for edit in edits {
                figure.preview {
                    figcaption { span.mono { (edit.file) } }
                    pre { (yaml(&edit.key, &edit.value)) }
                }
            }
            @if let Some(line) = line { (command(line)) }
        }
    }
}

/// A value under its keys. JSON will do for the value, since it is YAML too.
fn yaml(keys: &[String], value: &Json) -> String {
    let lines = keys.iter().enumerate().map(|(depth, key)| format!("{}{key}:", "  ".repeat(depth)));
    format!("{} {value}", lines.collect::<Vec<_>>().join("\n"))
}

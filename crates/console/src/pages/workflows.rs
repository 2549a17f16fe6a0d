//! The workflows that are served, and the form that starts one.

use std::path::Path;

use jiff::Timestamp;
use maud::{Markup, html};
use sekisho_protocol::{JobStatus, Json};
use sekisho_runner::RunSummary;
use sekisho_workflow::{Input, InputKind, Plan, Schedule};

use crate::{
    form::{Control, Field, Presence, fixed, form},
    format::{ago, counted, money, time},
    frame::{Refresh, Section, page},
    graph::{Node, performer, with_graph},
    parts::{card, command, empty, heading},
    status::Look,
    url,
};

/// A workflow as its files now stand.
pub struct Offered<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    /// Or what `check` says of it.
    pub plan: Result<&'a Plan, &'a str>,
    /// Its latest runs, newest first.
    pub runs: Vec<RunSummary>,
}

pub fn workflows(all: &[Offered<'_>]) -> String {
    let content = html! {
        (heading(&[], "Workflows", html! {}, html! {}))
        div.tiles { @for offered in all { (tile(offered)) } }
        @if all.is_empty() {
            div.card { (empty("No workflow is served", html! {
                p {
                    "The console shows every run, but starts only the workflows "
                    "that were named when it was started."
                }
                (command("sekisho serve WORKFLOW"))
            })) }
        }
    };
    page(Section::Workflows, "Workflows", Refresh::default(), content)
}

fn tile(Offered { name, file, plan, runs }: &Offered<'_>) -> Markup {
    html! {
        section.card.tile {
            div.body {
                div.row {
                    h2 { a href=(url::workflow(name)) { (name) } }
                    @match plan {
                        Ok(plan) => span.tag { (counted(plan.jobs.len(), "job")) },
                        Err(_) => (Look::alert("bad", "has mistakes").pill()),
                    }
                }
                @match plan.ok().and_then(|plan| plan.description.as_ref()) {
                    Some(description) => p { (description) },
                    None => p.soft.mono.path { (file.display().to_string()) },
                }
                @if let Ok(Plan { schedule: Some(it), .. }) = plan { (schedule(it)) }
            }
            footer {
                span.recent {
                    @for run in runs.iter().rev() {
                        a href=(url::run(run.run)) { (Look::from(run.status).icon()) }
                    }
                    @if let Some(last) = runs.first() {
                        (ago(last.started_at))
                    } @else { "It has not run yet." }
                }
                a.button href=(url::workflow(name)) aria-label={ "Start " (name) } { "Start…" }
            }
        }
    }
}

fn schedule(schedule: &Schedule) -> Markup {
    html! {
        p.soft {
            "Runs at " code { (schedule.cron()) }
            @if let Some(zone) = schedule.zone.iana_name() { " (" (zone) ")" }
            @if let Some(next) = schedule.next_after(Timestamp::now()) { ", next on " (time(next)) }
        }
    }
}

pub fn workflow(Offered { name, file, plan, runs }: &Offered<'_>) -> String {
    let place = html! { span.mono.soft.path { (file.display().to_string()) } };
    let content = html! {
        (heading(&[("Workflows", url::workflows())], name, place, html! {}))
        @match plan {
            Ok(plan) => {
                @if let Some(description) = &plan.description { p { (description) } }
                @if let Some(it) = &plan.schedule { (schedule(it)) }
                @let node = |index: usize| Node {
                    look: Look::from(JobStatus::Pending).labelled(plan.jobs[index].kind.name()),
                    caption: performer(&plan.jobs[index]).to_owned(),
                    url: None,
                };
                (with_graph(plan, node, html! { (start(name, plan)) (latest(name, runs)) }))
            }
            Err(problems) => {
                section.card.notice.bad {
                    header {
                        h2 {
                            "It cannot start until this is mended"
                        } small { "Edit the file, and reload this page." }
                    }
                    pre.body { (problems) }
                }
                (latest(name, runs))
            }
        }
    };
    page(Section::Workflows, name, Refresh::default(), content)
}

fn start(name: &str, plan: &Plan) -> Markup {
    let key = Field {
        path: &["key"],
        label: "Key",
        control: Control::Line,
        presence: Presence::Optional("none".to_owned()),
        help: Some("If a run already has this key, you are taken to it, and nothing starts."),
    };
    let controls = html! {
        (fixed("workflow", name))
        @for (name, input) in &plan.inputs { (field(&["inputs", name], name, input)) }
        (key)
        div.row {
            button.primary formaction=(url::start()) data-opens="/runs/" { "Start the run" }
            @if let Some(limit) = plan.budget.max_cost {
                small { "It may spend up to " (limit.to_string()) "." }
            }
        }
    };
    card("start", "Start a run", "", form("start", "body", controls))
}

fn field<'a>(path: &'a [&'a str], name: &'a str, input: &'a Input) -> Field<'a> {
    let control = match input.kind {
        InputKind::String => Control::Text,
        InputKind::Integer => Control::Integer,
        InputKind::Number => Control::Number,
        InputKind::Boolean => Control::yes_or_no(),
        InputKind::Json => Control::Json,
        InputKind::File => Control::File,
        InputKind::Files => Control::Files,
        InputKind::Dir => Control::Folder,
    };
    let presence = match &input.default {
        None => Presence::Required,
        Some(Json::String(text)) if input.kind != InputKind::Json => {
            Presence::Optional(text.clone())
        }
        Some(Json::Bool(is_yes)) if input.kind == InputKind::Boolean => {
            Presence::Optional(format!("the default, {}", if *is_yes { "yes" } else { "no" }))
        }
        Some(other) => Presence::Optional(other.to_string()),
    };
    Field { path, label: name, control, presence, help: input.description.as_deref() }
}

fn latest(name: &str, runs: &[RunSummary]) -> Markup {
    let all = html! { a href=(url::runs().with("workflow", name)) { "See all" } };
    let table = html! { table.plain { tbody { @for run in runs { tr {
        td { a.mono href=(url::run(run.run)) { (run.run.to_string()) } }
        td { (Look::from(run.status).pill()) }
        td.soft.roomy { (ago(run.started_at)) }
        td.number { @if run.tokens > 0 { (money(run.cost)) } }
    } } } } };
    html! { @if !runs.is_empty() { (card("latest", "Latest runs", all, table)) } }
}

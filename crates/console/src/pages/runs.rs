//! The list of runs, with what they have cost.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use sekisho_insight::{RunList, RunQuery};
use sekisho_protocol::RunStatus;
use sekisho_runner::{Error, RunSummary, Store};
use serde::Deserialize;

use crate::{
    format::{ago, counted, elapsed, money, number, words},
    frame::{Refresh, Section, page},
    parts::{Paging, card, command, empty, figures, heading, meter, scrolling, select},
    status::Look,
    url::{self, Url},
};

const ROWS: usize = 50;
/// The dearest.
const MAX_WORKFLOWS: usize = 12;
const PERIODS: [(u16, &str); 3] = [(1, "Last 24 hours"), (7, "Last 7 days"), (30, "Last 30 days")];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RunFilters {
    workflow: Option<String>,
    status: Option<RunStatus>,
    /// Started within so many days.
    days: Option<u16>,
    key: Option<String>,
    page: usize,
}

pub fn runs(store: &Store, filters: &RunFilters) -> Result<String, Error> {
    let back = |days| SignedDuration::from_hours(24 * i64::from(days));
    let query = RunQuery {
        workflow: filters.workflow.clone(),
        status: filters.status.into_iter().collect(),
        since: filters.days.and_then(|days| Timestamp::now().checked_sub(back(days)).ok()),
        key: filters.key.clone(),
        ..RunQuery::default()
    };
    let list = sekisho_insight::runs(store, &query)?;
    let start = html! { a.button.primary href=(url::workflows()) { "Start a run" } };
    let content = html! {
        (heading(&[], "Runs", html! {}, start))
        @if list.total == 0 && filters.url() == url::runs() {
            div.card data-key="none" { (empty("No runs yet", html! {
                p {
                    "Start one from " a href=(url::workflows()) { "Workflows" }
                    ", or in a terminal. It appears here at once."
                }
                (command("sekisho run WORKFLOW"))
            })) }
        } @else {
            (totals(&list))
            div.with-aside data-key="list" {
                section.card { (filters.form(&list)) (table(&list, filters)) }
                (by_workflow(&list, filters))
            }
        }
    };
    Ok(page(Section::Runs, "Runs", Refresh::every(2), content))
}

impl RunFilters {
    fn url(&self) -> Url {
        url::runs()
            .with_any("workflow", self.workflow.as_ref())
            .with_any("status", self.status)
            .with_any("days", self.days)
            .with_any("key", self.key.as_ref())
    }

    fn form(&self, list: &RunList) -> Markup {
        use RunStatus::*;
        let statuses = [
            Running,
            Waiting,
            Succeeded,
            NothingToDo,
            Failed,
            Refused,
            OverBudget,
            Cancelled,
            Interrupted,
        ];
        let statuses = statuses.map(|it| (it.to_string(), words(it)));
        let periods = PERIODS.map(|(days, name)| (days.to_string(), name.to_owned()));
        let workflows = list.workflows.iter().map(|it| (it.workflow.clone(), it.workflow.clone()));
        html! {
            form.filters action=(url::runs()) role="search" {
                (select("workflow", "Workflow", Some("All"), workflows, self.workflow.as_ref()))
                (select("status", "Status", Some("Any"), statuses, self.status))
                (select("days", "Started", Some("Any time"), periods, self.days))
                label.field { span { "Key" } input name="key" value=[&self.key]; }
                button { "Filter" }
                @if self.url() != url::runs() { a.button.quiet href=(url::runs()) { "Clear" } }
            }
        }
    }
}

fn totals(list: &RunList) -> Markup {
    let count =
        |wanted: &[RunStatus]| list.runs.iter().filter(|it| wanted.contains(&it.status)).count();
    use RunStatus::{Failed, Interrupted, OverBudget, Refused, Running, Waiting};
    figures(&[
        ("Runs", html! { (number(list.total)) }),
        ("Running", html! { (number(count(&[Running]))) }),
        ("Waiting", html! { (number(count(&[Waiting]))) }),
        ("Stopped short", html! { (number(count(&[Failed, Refused, OverBudget, Interrupted]))) }),
        ("Tokens", html! { (number(list.spend.tokens)) }),
        ("Cost", html! { (money(list.spend.cost)) }),
    ])
}

fn table(list: &RunList, filters: &RunFilters) -> Markup {
    if list.total == 0 {
        let advice =
            html! { p { "Widen the filters, or " a href=(url::runs()) { "see all runs" } "." } };
        return empty("No run fits", advice);
    }
    let paging = Paging::new(filters.page, ROWS, list.total);
    let table = html! { table.runs {
        thead { tr {
            th { "Run" } th { "Status" } th.roomy { "Started" }
            th.number.roomy { "Took" } th.number.roomy { "Tokens" } th.number { "Cost" }
        } }
        tbody { @for run in paging.of(&list.runs) { (row(run)) } }
    } };
    html! { (scrolling("Runs", table)) (paging.footer(Some(&filters.url()))) }
}

fn row(run: &RunSummary) -> Markup {
    let end = if run.status == RunStatus::Running { Timestamp::now() } else { run.updated_at };
    html! {
        tr data-key=(run.run.to_string()) {
            th scope="row" {
                a href=(url::run(run.run)) {
                    (run.workflow) " " span.mono.soft { (run.run.to_string()) }
                }
                @if let Some(key) = &run.key {
                    " " span.tag.clipped.short title="Its key" { (key) }
                }
                @if run.rerun_of.is_some() { " " span.tag { "rerun" } }
            }
            td { (Look::from(run.status).pill()) }
            td.soft.whole.roomy { (ago(run.started_at)) }
            td.number.soft.roomy { (elapsed(run.started_at, end)) }
            td.number.soft.roomy { @if run.tokens > 0 { (number(run.tokens)) } }
            td.number { @if run.tokens > 0 { (money(run.cost)) } }
        }
    }
}

fn by_workflow(list: &RunList, filters: &RunFilters) -> Markup {
    let all = f64::from(list.spend.cost).max(f64::EPSILON);
    let content = html! { div.body {
        @for total in list.workflows.iter().take(MAX_WORKFLOWS) {
            @let only = RunFilters { workflow: Some(total.workflow.clone()), ..filters.clone() };
            div.share data-key=(total.workflow) {
                span.clipped {
                    a href=(only.url()) { (total.workflow) } " " small {
                        (counted(total.runs, "run"))
                    }
                }
                span.number { (money(total.spend.cost)) }
                (meter("model", 100.0 * f64::from(total.spend.cost) / all))
            }
        }
        @if list.workflows.len() > MAX_WORKFLOWS {
            small { "And " (counted(list.workflows.len() - MAX_WORKFLOWS, "other workflow")) "." }
        }
    } };
    html! { @if list.total > 0 { (card("costs", "Cost by workflow", "", content)) } }
}

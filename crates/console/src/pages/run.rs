//! A run: why it stopped, its graph and timeline, and what it published.

use maud::{Markup, html};
use sekisho_engine::TaskState;
use sekisho_insight::{History, Why, why};
use sekisho_protocol::{Refusal, RunStatus, Value};
use sekisho_runner::{Error, RUN_ACCOUNT, Store};

use crate::{
    Listing,
    form::{Control, Field, Presence, form},
    format::{bytes, counted, elapsed, money, number, time},
    frame::{Refresh, Section, page},
    parts::{card, figures, heading},
    preview::Room,
    status::Look,
    url,
    view::{Medium, View, link},
};

const MAX_PUBLISHED: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Overview,
    Tree,
    Sends,
}

pub fn run(store: &Store, history: &History, listing: Listing) -> Result<String, Error> {
    let view = View::live(store, &history.run);
    let content = view.overview(history, &why(store, history, None)?, listing);
    Ok(view.tab(Tab::Overview, content))
}

impl View<'_> {
    /// A page that has the run's heading and tabs.
    pub(super) fn tab(&self, tab: Tab, content: Markup) -> String {
        let (run, id) = (self.run, self.run.id);
        let tabs = [
            (Tab::Overview, "Overview", url::run(id)),
            (Tab::Tree, "Causal tree", url::tree(id)),
            (Tab::Sends, "Sends", url::sends(id)),
        ];
        let content = html! {
            (heading(&[("Runs", url::runs())], &run.start.workflow, self.tags(), self.actions()))
            nav.tabs data-key="tabs" aria-label="Views of the run" {
                @for (it, name, url) in tabs {
                    a href=(url) aria-current=[(it == tab).then_some("page")] {
                        (name) @if it == Tab::Sends { small { (number(run.sends.len())) } }
                    }
                }
            }
            (content)
        };
        self.page(&self.name(), content)
    }

    /// A page that follows the run.
    pub(super) fn page(&self, title: &str, content: Markup) -> String {
        let run = self.run;
        let events = url::api(run.id, "events").with("after", run.last.seq);
        let refresh = match run.status {
            // Clocks tick and logs grow without any message.
            RunStatus::Running => Refresh { events: Some(events), seconds: Some(1) },
            RunStatus::Waiting => Refresh { events: Some(events), seconds: Some(15) },
            status if status.is_final() => Refresh::default(),
            // It may be resumed from anywhere.
            _ => Refresh::every(5),
        };
        page(Section::Runs, title, refresh, content)
    }

    pub(super) fn name(&self) -> String {
        format!("{} {}", self.run.start.workflow, self.run.id)
    }

    pub(super) fn tags(&self) -> Markup {
        let (run, start) = (self.run, &self.run.start);
        html! {
            span #status role="status" { (Look::from(run.status).pill()) }
            span.mono.soft { (run.id.to_string()) }
            @if let Some(key) = &start.key { span.tag.clipped.short title="Its key" { (key) } }
            @if let Some(rerun) = &start.rerun {
                span.tag {
                    "rerun of " (link(self.if_live(url::run(rerun.of)), rerun.of.to_string()))
                }
            }
        }
    }

    fn actions(&self) -> Markup {
        let (id, status) = (self.run.id, self.run.status);
        let max_cost = Field {
            path: &["max_cost"],
            label: "A new limit, in dollars",
            control: Control::Number,
            presence: Presence::Optional("as before".to_owned()),
            help: None,
        };
        let is_runs_cost = |refusal: &Refusal| {
            refusal.context["setting"] == "max_cost" && refusal.context["account"] == RUN_ACCOUNT
        };
        let can_resume = match status {
            RunStatus::Waiting => self.run.undecided().next().is_none(),
            other => other != RunStatus::Running && !other.is_final(),
        };
        html! {
            @if can_resume {
                (form("resume", "row inline", html! {
                    @let mut refusals = self.run.tasks().filter_map(|task| task.refusal.as_deref());
                    @if refusals.any(is_runs_cost) { (max_cost) }
                    button formaction=(url::api(id, "resume")) data-done="Resumed." { "Resume" }
                }))
            }
            @if matches!(status, RunStatus::Running | RunStatus::Waiting | RunStatus::Interrupted) {
                (form("cancel", "row", html! {
                    button.danger formaction=(url::api(id, "cancel")) data-done="Cancelled."
                        data-confirm="Cancel this run, and stop the jobs that are running?"
                        { "Cancel run" }
                }))
            }
            a.button data-key="report" href=(url::report(id)) download { "Download report" }
        }
    }

    pub(super) fn overview(&self, history: &History, why: &Why, listing: Listing) -> Markup {
        let outermost = self.run.jobs.values().filter(|job| job.within.is_none());
        let jobs: Vec<_> = outermost.map(|job| &job.whole).collect();
        let url = self.if_live(url::run(self.run.id));
        let work = html! {
            (self.timeline(history, "Jobs", &jobs, listing, url))
            (self.handled(why))
            (self.published())
            (self.inputs())
        };
        html! {
            (self.why(why))
            @if let Some(task) = &self.run.stopped_by {
                p.card.body data-key="stopped" { span {
                    "There was nothing to do: the " code { "stop_if" } " of " (self.task_link(task))
                    " held, so nothing is published."
                } }
            }
            (self.figures())
            (self.with_graph(&jobs, work))
        }
    }

    fn figures(&self) -> Markup {
        let run = self.run;
        let limit = run.max_cost.or_else(|| self.plan()?.budget.max_cost);
        figures(&[
            ("Started", time(run.started_at)),
            ("Took", html! { (elapsed(run.started_at, self.present())) }),
            (
                "Tokens",
                html! {
                    (number(run.spend.tokens)) " "
                    small { "in " (counted(run.sends.len(), "send")) }
                },
            ),
            (
                "Cost",
                html! {
                    (money(run.spend.cost))
                    @if let Some(limit) = limit { " " small { "of " (limit.to_string()) } }
                },
            ),
            ("Sandbox", html! { (run.sandbox) }),
        ])
    }

    fn published(&self) -> Markup {
        let Some(out) = &self.run.out else { return html! {} };
        let mut files = self.run.tasks().flat_map(TaskState::published_files);
        let listed: Vec<_> = files.by_ref().take(MAX_PUBLISHED).collect();
        card(
            "published",
            "Published",
            html! { small.mono.path { (out) } },
            html! {
                table.plain { tbody { @for (path, file) in listed {
                    tr {
                        td.mono.path { (link(self.if_live(url::file(self.run.id, file)), path)) }
                        td.number.soft { (bytes(file.size)) }
                    }
                } } }
                @if files.next().is_some() {
                    footer { "There are more. The manifest.json in that folder lists them all." }
                }
            },
        )
    }

    fn inputs(&self) -> Markup {
        const MAX_NAMES: usize = 12;
        let inputs = &self.run.start.inputs;
        // This page is fetched again on every event, so a long input gets little of it.
        let brief = View::new(self.store, self.run, Medium::Live, Room::new(60_000, 10_000, 0));
        let shown = |name: &str, value: &Value| match (value.scalar_text(), value.files()) {
            (Some(text), _) if text.len() <= 200 => html! { (text) },
            (_, files) if files.is_empty() => brief.value(name, value),
            (_, files) => html! { div.row {
                @for file in files.iter().take(MAX_NAMES) {
                    span.mono { (link(self.if_live(url::file(self.run.id, file)), &file.name)) }
                }
                @if files.len() > MAX_NAMES { span.soft {
                    "and " (number(files.len() - MAX_NAMES)) " more"
                } }
            } },
        };
        let facts = html! {
            dl.body.facts {
                @for (name, value) in inputs { dt { (name) } dd { (shown(name, value)) } }
            }
        };
        html! { @if !inputs.is_empty() { (card("inputs", "Inputs", "", facts)) } }
    }
}

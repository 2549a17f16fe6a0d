//! A job or one of its items, and a file on a page of its own.

use maud::{Markup, html};
use sekisho_engine::{Phase, Run, TaskState};
use sekisho_insight::{History, task_named, text::one_line, why, why_skipped};
use sekisho_protocol::{FileRef, JobStatus, Spend, TaskName};
use sekisho_runner::{Error, Store};

use crate::{
    Listing,
    attempt::Attempt,
    format::{clock, money},
    frame::{Refresh, Section, page},
    parts::{card, empty, heading, scrolling, sentence},
    preview::Room,
    status::Look,
    url,
    view::{Medium, View, is_undecided, link},
};

/// The latest. The causal tree leads to every one.
const MAX_ATTEMPTS: usize = 30;
const MAX_FILE_BYTES: usize = 2_000_000;

/// `attempt` is the sequence number of the one to show, instead of the latest.
pub fn job(
    store: &Store,
    history: &History,
    name: &TaskName,
    attempt: Option<u64>,
    listing: Listing,
) -> Result<String, Error> {
    let (view, task) = (View::live(store, &history.run), task_named(&history.run, name)?);
    let (run, title) = (view.run, name.to_string());
    let around = view.around(name).map(|outer| (outer.to_string(), url::job(run.id, outer)));
    let trail = [("Runs".to_owned(), url::runs()), (view.name(), url::run(run.id))];
    let trail: Vec<_> =
        trail.iter().chain(&around).map(|(name, url)| (&**name, url.clone())).collect();
    let has_stopped = !matches!(view.status(task), JobStatus::Running | JobStatus::Succeeded);
    let content = html! {
        (heading(&trail, &title, view.job_tags(task), html! {}))
        @if is_undecided(task) { (view.decision(task)) }
        @if has_stopped { (view.why(&why(store, history, Some(name))?)) }
        (view.job(history, task, attempt, listing)?)
    };
    Ok(view.page(&format!("{title} · {}", view.name()), content))
}

pub fn file(store: &Store, run: &Run, file: &FileRef) -> String {
    let view = View::new(store, run, Medium::Live, Room::new(MAX_FILE_BYTES, MAX_FILE_BYTES, 0));
    let trail = [("Runs", url::runs()), (&*view.name(), url::run(run.id))];
    let content = html! {
        (heading(&trail, &file.name, html! {}, html! {}))
        div.unboxed data-key="file" data-keep { (view.file("", file)) }
    };
    page(Section::Runs, &file.name, Refresh::default(), content)
}

impl<'a> View<'a> {
    pub(super) fn job_tags(&self, task: &TaskState) -> Markup {
        html! {
            span role=[self.is_live().then_some("status")] {
                (Look::from(self.status(task)).pill())
            }
            @if let Some(job) = self.definition(&task.name) {
                span.tag { (job.kind.name()) }
                @if job.irreversible { span.tag.wait { "irreversible" } }
            }
            @if let Some(run) = task.reused_from {
                span.tag {
                    "reused from " (link(self.if_live(url::job(run, &task.name)), run.to_string()))
                }
            }
        }
    }

    pub(super) fn job(
        &self,
        history: &History,
        task: &'a TaskState,
        chosen: Option<u64>,
        listing: Listing,
    ) -> Result<Markup, Error> {
        let url = self.if_live(url::job(self.run.id, &task.name).with_any("attempt", chosen));
        let items: Vec<_> = self.items(task).collect();
        let inner: Vec<_> = self.run.jobs_within(task).map(|job| &job.whole).collect();
        let attempts = Attempt::all(history, task);
        let shown = attempts.iter().find(|it| Some(it.id.seq) == chosen).or(attempts.last());
        Ok(html! {
            @if !items.is_empty() {
                (self.timeline(history, "Items", &items, listing, url.clone()))
            }
            @if let Some(shown) = shown {
                @if attempts.len() > 1 { (self.attempts(&attempts, shown)) }
                (self.attempt_figures(shown))
                @if !inner.is_empty() {
                    @let timeline = self.timeline(history, "Jobs", &inner, listing, url.clone());
                    (self.with_graph(&inner, timeline))
                }
                @let is_in_decision =
                    self.is_live() && is_undecided(task) && task.is_attempt(shown.id);
                (self.attempt(shown, (listing.page, url.as_ref()), !is_in_decision)?)
            } @else if items.is_empty() {
                div.card data-key="none" { (self.unattempted(task)) }
            }
        })
    }

    fn attempts(&self, attempts: &[Attempt<'_>], shown: &Attempt<'_>) -> Markup {
        let table = html! { table {
            thead { tr {
                th { "Attempt" } th { "Status" } th.roomy { "Started" } th.number { "Took" }
                th.number.roomy { "Cost" }
            } }
            tbody { @for it in &attempts[attempts.len().saturating_sub(MAX_ATTEMPTS)..] {
                tr data-key=(it.id.seq) aria-current=[(it.id == shown.id).then_some("true")] {
                    th.whole scope="row" {
                        (link(self.if_live(url::attempt(it.name, it.id)), it.title()))
                    }
                    td {
                        (Look::from(it.status).pill())
                        @if let Some(refusal) = it.refusal {
                            " " small.roomy { (one_line(&refusal.reason, 90)) }
                        }
                    }
                    td.soft.roomy { (clock(it.started_at)) }
                    td.number.soft { (self.took(it)) }
                    td.number.soft.roomy {
                        @if it.spend() != Spend::default() { (money(it.spend().cost)) }
                    }
                }
            } }
        } };
        let note = html! { small { "Shown below: " (shown.title().to_lowercase()) } };
        card("attempts", "Attempts", note, scrolling("Attempts", table))
    }

    fn unattempted(&self, task: &TaskState) -> Markup {
        let face = self.run.face_of(&self.run.jobs[&task.name.job]);
        match (&task.phase, &task.refusal) {
            _ if face.name.job != task.name.job => empty(
                "It stood in for another job",
                html! {
                    p { "Its work is on the page of " (self.task_link(&face.name)) "." }
                },
            ),
            (_, Some(refusal)) => html! { div.body { (self.refusal(refusal)) } },
            (Phase::Skipped(because), _) => empty(
                "It was skipped",
                html! {
                    p { "That is because " (sentence(&why_skipped(because))) "." }
                },
            ),
            _ => empty(
                "It has not started",
                html! { p { "It starts once the jobs that it needs have succeeded." } },
            ),
        }
    }
}

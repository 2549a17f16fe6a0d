//! One run, as the parts of a page or of a report see it.

use std::{cell::OnceCell, collections::HashMap, sync::Arc};

use indexmap::IndexSet;
use jiff::Timestamp;
use maud::{Markup, Render, html};
use sekisho_engine::{Definition, Phase, Run, TaskState};
use sekisho_protocol::{JobStatus, RunStatus, Spend, TaskName};
use sekisho_runner::{Store, stored_plan};
use sekisho_workflow::Plan;

use crate::{
    preview::Room,
    url::{self, Url},
};

/// Checking a longer workflow again would hold the page up, so it goes without a graph.
const MAX_PLANNED_BYTES: usize = 200_000;

#[derive(PartialEq)]
pub(crate) enum Medium {
    Live,
    /// One file that runs nothing and fetches nothing. These tasks have a section in it.
    Report(IndexSet<TaskName>),
}

pub(crate) struct View<'a> {
    pub(crate) store: &'a Store,
    pub(crate) run: &'a Run,
    pub(crate) medium: Medium,
    pub(crate) room: Room,
    /// The command that prints in full any text that had no room.
    pub(crate) uncut: String,
    plan: OnceCell<Option<Arc<Plan>>>,
    spends: OnceCell<HashMap<&'a TaskName, Spend>>,
}

impl<'a> View<'a> {
    pub(crate) fn live(store: &'a Store, run: &'a Run) -> Self {
        Self::new(store, run, Medium::Live, Room::new(600_000, 200_000, 0))
    }

    pub(crate) fn new(store: &'a Store, run: &'a Run, medium: Medium, room: Room) -> Self {
        let uncut = format!("sekisho messages {} --json", run.id);
        Self { store, run, medium, room, uncut, plan: OnceCell::new(), spends: OnceCell::new() }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.medium == Medium::Live
    }

    /// A report leads to no other page.
    pub(crate) fn if_live(&self, url: Url) -> Option<Url> {
        self.is_live().then_some(url)
    }

    pub(crate) fn task_url(&self, task: &TaskName) -> Option<Url> {
        match &self.medium {
            Medium::Live => Some(url::job(self.run.id, task)),
            Medium::Report(sections) => sections.get_index_of(task).map(url::section),
        }
    }

    pub(crate) fn task_link(&self, task: &TaskName) -> Markup {
        link(self.task_url(task), task.to_string())
    }

    /// Where whatever is still under way has got to.
    pub(crate) fn present(&self) -> Timestamp {
        match self.run.status {
            RunStatus::Running | RunStatus::Waiting => Timestamp::now().max(self.run.updated_at),
            _ => self.run.updated_at,
        }
    }

    pub(crate) fn plan(&self) -> Option<&Arc<Plan>> {
        let start = &self.run.start;
        let is_short =
            || start.definitions.values().map(String::len).sum::<usize>() <= MAX_PLANNED_BYTES;
        self.plan.get_or_init(|| is_short().then(|| stored_plan(start).ok())?).as_ref()
    }

    pub(crate) fn definition(&self, task: &TaskName) -> Option<Definition> {
        Some(Definition::of(self.plan()?, self.run, self.run.jobs.get_index_of(&task.job)?))
    }

    pub(crate) fn status(&self, task: &TaskState) -> JobStatus {
        sekisho_insight::status(self.run, task)
    }

    /// A job's items. An item has none.
    pub(crate) fn items(&self, task: &TaskState) -> impl Iterator<Item = &'a TaskState> + use<'a> {
        let job = self.run.jobs.get(&task.name.job).filter(|_| task.name.item.is_none());
        job.into_iter().flat_map(|job| job.items.values())
    }

    /// In all of its rounds, with its items and inner jobs.
    pub(crate) fn spend(&self, task: &TaskState) -> Spend {
        let spends = self.spends.get_or_init(|| {
            let mut spends = HashMap::<_, Spend>::new();
            for sent in self.run.sends.values() {
                for name in std::iter::successors(Some(&sent.task), |name| self.around(name)) {
                    *spends.entry(name).or_default() += sent.send.spend();
                }
            }
            spends
        });
        spends.get(&task.name).copied().unwrap_or_default()
    }

    /// The job that an item is of, or the task whose workflow a job is in.
    pub(crate) fn around(&self, name: &TaskName) -> Option<&'a TaskName> {
        let job = self.run.jobs.get(&name.job)?;
        if name.item.is_some() { Some(&job.whole.name) } else { job.within.as_ref() }
    }
}

/// Whether it waits for a person.
pub(crate) fn is_undecided(task: &TaskState) -> bool {
    use sekisho_engine::Wait::{Answer, Escalation, Resolution};
    matches!(task.phase, Phase::Waiting(Answer | Escalation | Resolution))
}

/// Where not everything can be shown, what ranks lowest here comes first.
pub(crate) fn urgency(status: JobStatus) -> u8 {
    match status {
        JobStatus::Unknown | JobStatus::Waiting => 0,
        JobStatus::Failed | JobStatus::Refused => 1,
        JobStatus::Running => 2,
        JobStatus::Succeeded | JobStatus::Cancelled => 3,
        JobStatus::Pending | JobStatus::Skipped => 4,
    }
}

pub(crate) fn link(url: Option<Url>, text: impl Render) -> Markup {
    html! { @if let Some(url) = url { a href=(url) { (text) } } @else { (text) } }
}

//! The state of a run, as its journal tells it.

mod job;
mod task;

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
pub use job::JobState;
use sekisho_protocol::{
    Body, Digest, Event, JobOutline, JobStatus, Message, MessageId, RunId, RunStart, RunStatus,
    SendRecord, Spend, TaskName, Usd, Value,
};
pub use task::{Call, Checkout, Issued, Phase, TaskState, Wait};

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub start: Arc<RunStart>,
    pub started_at: Timestamp,
    /// The latest message, and its time.
    pub last: MessageId,
    pub updated_at: Timestamp,
    /// The message with which the latest Runner started or resumed it.
    pub sitting: MessageId,
    /// `Running` for as long as no end is recorded, even if its Runner has died.
    pub status: RunStatus,
    /// The published folder.
    pub out: Option<String>,
    pub cancelled: bool,
    pub fault: Option<String>,
    /// The task whose `stop_if` held.
    pub stopped_by: Option<TaskName>,
    pub state: IndexMap<String, Value>,
    /// Replaces the workflow's.
    pub max_cost: Option<Usd>,
    pub sandbox: String,
    /// In the order of the plan, and then those of each sub-workflow as it is entered.
    pub jobs: IndexMap<Arc<str>, JobState>,
    /// By attempt and number.
    pub sends: IndexMap<(MessageId, u64), SentBy>,
    pub spend: Spend,
    /// For each attempt, the stored files that hold the bodies of its sends.
    pub packs: IndexMap<MessageId, Vec<Digest>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SentBy {
    pub task: TaskName,
    pub send: SendRecord,
}

impl Run {
    /// `None` unless the message is the start of a run.
    pub fn begin(first: &Message) -> Option<Self> {
        let Body::Event(Event::RunStarted(start)) = &first.body else { return None };
        Some(Self::new(first.id, start.clone(), first.timestamp))
    }

    pub fn new(first: MessageId, start: Arc<RunStart>, started_at: Timestamp) -> Self {
        let jobs = JobState::all(&start.jobs, None, first);
        Self {
            id: first.run,
            start: start.clone(),
            started_at,
            last: first,
            updated_at: started_at,
            sitting: first,
            status: RunStatus::Running,
            out: None,
            cancelled: false,
            fault: None,
            stopped_by: None,
            state: start.state.clone(),
            max_cost: None,
            sandbox: start.sandbox.clone(),
            jobs: jobs.collect(),
            sends: IndexMap::new(),
            spend: Spend::default(),
            packs: IndexMap::new(),
        }
    }

    /// Shows a run whose Runner has died as the next Runner will find it. This is for looking at:
    /// that Runner starts from the plain fold, and records what it finds.
    pub fn mark_interrupted(&mut self) {
        self.status = RunStatus::Interrupted;
        let tasks =
            self.jobs.values_mut().flat_map(|job| job.items.values_mut().chain([&mut job.whole]));
        for task in tasks.filter(|task| task.phase == Phase::Running) {
            task.phase =
                if task.may_have_acted { Phase::Waiting(Wait::Resolution) } else { Phase::Pending };
        }
    }

    /// Messages come in order, so one that is not past the last has been seen, and counts once.
    pub fn apply(&mut self, message: &Message) {
        if message.id.seq <= self.last.seq {
            return;
        }
        (self.last, self.updated_at) = (message.id, message.timestamp);
        if let Some(name) = message.subject() {
            self.apply_to_task(name, message);
        }
        if let Body::Event(event) = &message.body {
            self.apply_event(event, message);
        }
    }

    /// The run at the start of its line of reruns, which may be itself.
    pub fn original(&self) -> RunId {
        self.start.rerun.as_ref().map_or(self.id, |rerun| rerun.original)
    }

    pub fn task(&self, name: &TaskName) -> Option<&TaskState> {
        self.jobs.get(&name.job)?.task(name.item.as_deref())
    }

    /// Every job, each followed by its items.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskState> {
        self.jobs.values().flat_map(JobState::tasks)
    }

    /// The tasks that wait for a person.
    pub fn undecided(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks().filter(|task| {
            matches!(task.phase, Phase::Waiting(Wait::Answer | Wait::Escalation | Wait::Resolution))
        })
    }

    pub fn is_running(&self) -> bool {
        self.status == RunStatus::Running
    }

    /// The sends of a task's latest round.
    pub fn sends_of(&self, task: &TaskState) -> impl Iterator<Item = &SendRecord> {
        task.sends.iter().map(|&index| &self.sends[index].send)
    }

    pub fn spend_of(&self, task: &TaskState) -> Spend {
        self.sends_of(task).map(SendRecord::spend).sum()
    }

    /// The jobs whose refusal nothing handled.
    pub fn failures(&self) -> impl Iterator<Item = &TaskState> {
        // One within a sub-workflow becomes the refusal of the task that runs it.
        let outermost = self.jobs.values().filter(|job| job.within.is_none());
        outermost.map(|job| &job.whole).filter(|task| task.is_failure())
    }

    /// The task that shows how a job stands. A fallback has none of its own, and is shown as the
    /// one that it last performed.
    pub fn face_of<'a>(&'a self, job: &'a JobState) -> &'a TaskState {
        job.stood_in_for.as_ref().and_then(|name| self.task(name)).unwrap_or(&job.whole)
    }

    /// While its items are under way, a job stands as the one that most needs attention.
    pub fn status_of(&self, job: &JobState) -> JobStatus {
        let items = || job.items.values().map(|item| self.status_of_task(item));
        match job.whole.phase {
            Phase::FannedOut => most_pressing(items()),
            // Its callers deal with its refusals.
            _ if job.outline.on_demand && !job.items.is_empty() => {
                let has = |status: &JobStatus| items().any(|item| item == *status);
                let outcome = [JobStatus::Running, JobStatus::Pending, JobStatus::Succeeded]
                    .into_iter()
                    .find(has);
                outcome.or_else(|| items().next_back()).unwrap_or(JobStatus::Skipped)
            }
            _ => self.status_of_task(self.face_of(job)),
        }
    }

    /// Likewise, a sub-workflow that is under way stands as its jobs do.
    pub fn status_of_task(&self, task: &TaskState) -> JobStatus {
        match task.phase {
            Phase::Entered => most_pressing(self.jobs_within(task).map(|job| self.status_of(job))),
            _ => task.status(),
        }
    }

    /// The jobs of the sub-workflow that a task runs.
    pub fn jobs_within<'a>(&'a self, task: &'a TaskState) -> impl Iterator<Item = &'a JobState> {
        let from_first =
            task.first_inner_job.into_iter().flat_map(|first| self.jobs[first..].values());
        from_first.take_while(|job| job.within.as_ref() == Some(&task.name))
    }

    fn apply_to_task(&mut self, name: &TaskName, message: &Message) {
        let Some(job) = self.jobs.get_mut(&name.job) else { return };
        job.apply(name.item.as_deref(), message);
        if let Body::Task(task) = &message.body
            && let Some(fallback) = task.fallback.as_deref().and_then(|job| self.jobs.get_mut(job))
        {
            fallback.stood_in_for = Some(name.clone());
        }
    }

    fn apply_event(&mut self, event: &Event, message: &Message) {
        match event {
            Event::RunResumed(resumption) => {
                self.sitting = message.id;
                self.status = RunStatus::Running;
                self.cancelled &= !resumption.redo;
                self.fault = None;
                self.max_cost = resumption.max_cost.or(self.max_cost);
                self.state = resumption.state.clone();
                self.sandbox = resumption.sandbox.clone();
            }
            Event::CancelRequested {} => self.cancelled = true,
            Event::Faulted { error } => self.fault = Some(error.clone()),
            Event::RunEnded { status, out } => (self.status, self.out) = (*status, out.clone()),
            Event::Stopped {} => self.stopped_by = message.subject().cloned(),
            Event::Remembered { state } => self.state.extend(state.clone()),
            Event::SentBack { to, jobs, inner_loops, feedback, previous } => {
                let tasks = self.jobs.get(&**to).into_iter().flat_map(JobState::tasks);
                let clones = tasks
                    .filter_map(|task| Some((task.name.item.clone(), task.left_clone()?)))
                    .collect();
                for name in jobs {
                    if let Some(job) = self.jobs.get_mut(&**name) {
                        job.start_round(message.id);
                    }
                }
                for name in inner_loops {
                    if let Some(job) = self.jobs.get_mut(&**name) {
                        job.returns = 0;
                    }
                }
                if let Some(job) = self.jobs.get_mut(&**to) {
                    job.sent_back = Some((feedback.clone(), previous.clone()));
                    job.clones_to_revise = clones;
                }
            }
            Event::Entered { jobs } => self.enter(jobs, message),
            Event::Send(send) => self.apply_send(send, message),
            Event::BodiesKept { sha256 } => {
                self.packs.entry(message.cause.unwrap_or(message.id)).or_default().push(*sha256)
            }
            _ => {}
        }
    }

    fn enter(&mut self, outlines: &[JobOutline], message: &Message) {
        let Some(outer) = message.subject() else { return };
        let mut first = None;
        for (name, job) in JobState::all(outlines, Some(outer), message.id) {
            let entry = self.jobs.entry(name);
            first.get_or_insert(entry.index());
            let whole = &mut entry.or_insert(job).whole;
            if whole.phase == Phase::Pending {
                whole.since = message.id;
            }
        }
        if let Some(task) =
            self.jobs.get_mut(&outer.job).and_then(|job| job.task_mut(outer.item.as_deref()))
        {
            task.first_inner_job = first;
        }
    }

    fn apply_send(&mut self, send: &SendRecord, message: &Message) {
        let (Some(name), Some(attempt)) = (message.subject(), message.cause) else { return };
        let sent = SentBy { task: name.clone(), send: send.clone() };
        self.spend += send.spend();
        match self.sends.insert_full((attempt, send.number), sent) {
            (_, Some(unsettled)) => self.spend -= unsettled.send.spend(),
            (index, None) => {
                let job = self.jobs.get_mut(&name.job);
                let task = job.and_then(|job| job.task_mut(name.item.as_deref()));
                if let Some(task) = task.filter(|task| task.is_attempt(attempt)) {
                    task.sends.push(index);
                }
            }
        }
    }
}

fn most_pressing(statuses: impl Iterator<Item = JobStatus>) -> JobStatus {
    use JobStatus::{Cancelled, Pending, Running, Unknown, Waiting};
    let order = [Running, Unknown, Waiting, Cancelled];
    let ranks = statuses.filter_map(|status| order.iter().position(|other| *other == status));
    ranks.min().map_or(Pending, |rank| order[rank])
}

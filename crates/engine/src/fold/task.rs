//! The state of one task, through all of its attempts.

use std::sync::Arc;

use jiff::Timestamp;
use sekisho_protocol::{
    Accepted, Body, Event, FileRef, IdempotencyKey, JobStatus, Message, MessageId, Refusal,
    Requeue, RunId, Skip, Task, TaskName, Value, Verification,
};

use crate::WorkspaceSource;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub name: TaskName,
    pub item: Option<Value>,
    pub phase: Phase,
    /// The message that put it in this phase.
    pub since: MessageId,
    /// Its latest attempt.
    pub issued: Option<Issued>,
    /// Why the latest attempt did not deliver. It stays until the next is issued.
    pub refusal: Option<Box<Refusal>>,
    pub ended_at: Option<Timestamp>,
    pub verification: Option<Box<Verification>>,
    pub checkout: Option<Box<Checkout>>,
    pub reused_from: Option<RunId>,
    pub call: Option<Call>,
    /// The worker that took its latest attempt.
    pub worker: Option<Box<str>>,
    wanted_labels: Option<Box<[String]>>,
    /// Where the jobs of its sub-workflow start, in [`super::Run::jobs`].
    pub(crate) first_inner_job: Option<usize>,
    /// Whether the latest attempt is irreversible and was launched.
    pub may_have_acted: bool,
    pub(crate) record: Option<IdempotencyKey>,
    pub(crate) retries: u32,
    pub(crate) fallback: Option<String>,
    /// Positions in [`super::Run::sends`].
    pub(crate) sends: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Pending,
    Running,
    /// An `each` job whose items are under way.
    FannedOut,
    /// A `workflow` job whose own jobs are under way.
    Entered,
    Waiting(Wait),
    Succeeded(Arc<Accepted>),
    /// An `each` job of whose items enough succeeded.
    Gathered,
    Refused {
        tolerated: bool,
    },
    Skipped(Skip),
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Answer,
    Escalation,
    /// For someone to say whether an irreversible task took effect.
    Resolution,
    Parked(Option<Timestamp>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Issued {
    pub id: MessageId,
    pub key: Option<IdempotencyKey>,
    pub at: Timestamp,
    pub task: Arc<Task>,
}

/// How a task of an `on_demand` job came about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    /// The attempt that last asked for it.
    pub caller: MessageId,
    /// 1 where that attempt was not itself called.
    pub depth: u32,
}

/// The commit that a private clone started from.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub repo: String,
    pub commit: String,
}

impl TaskState {
    pub(super) fn new(name: TaskName, item: Option<Value>, cause: MessageId) -> Self {
        Self {
            name,
            item,
            phase: Phase::Pending,
            since: cause,
            issued: None,
            refusal: None,
            ended_at: None,
            verification: None,
            checkout: None,
            reused_from: None,
            call: None,
            worker: None,
            wanted_labels: None,
            first_inner_job: None,
            may_have_acted: false,
            record: None,
            retries: 0,
            fallback: None,
            sends: Vec::new(),
        }
    }

    pub fn status(&self) -> JobStatus {
        match self.phase {
            Phase::Pending => JobStatus::Pending,
            Phase::Running if self.wanted_labels.is_some() => JobStatus::Waiting,
            Phase::Running | Phase::FannedOut | Phase::Entered => JobStatus::Running,
            Phase::Waiting(Wait::Resolution) => JobStatus::Unknown,
            Phase::Waiting(_) => JobStatus::Waiting,
            Phase::Succeeded(_) | Phase::Gathered => JobStatus::Succeeded,
            Phase::Refused { .. } => self.refused_status().unwrap_or(JobStatus::Failed),
            Phase::Skipped(_) => JobStatus::Skipped,
            Phase::Cancelled => JobStatus::Cancelled,
        }
    }

    /// If it is queued and was found to have no worker, the labels that one must have.
    pub fn awaited_labels(&self) -> Option<&[String]> {
        self.wanted_labels.as_deref().filter(|_| self.phase == Phase::Running)
    }

    /// The message that a decision on it must name. Doubt about an attempt goes by that attempt,
    /// whether or not a later Runner has recorded it yet.
    pub fn occasion(&self) -> MessageId {
        let is_in_doubt = self.may_have_acted
            && matches!(self.phase, Phase::Running | Phase::Waiting(Wait::Resolution));
        self.issued.as_ref().filter(|_| is_in_doubt).map_or(self.since, |issued| issued.id)
    }

    pub(crate) fn refused_status(&self) -> Option<JobStatus> {
        self.refusal.as_ref().map(|refusal| refusal.origin.job_status())
    }

    /// What a person is asked, if the task is for one.
    pub fn question(&self) -> Option<&str> {
        self.issued.as_ref()?.task.question.as_deref()
    }

    /// Its accepted files, each with the path that it has in a published folder.
    pub fn published_files(&self) -> impl Iterator<Item = (String, &FileRef)> {
        let files = self.accepted().into_iter().flat_map(|accepted| &accepted.files);
        files.map(|file| {
            let folders = self.name.steps().flat_map(|(job, key)| [job].into_iter().chain(key));
            (folders.chain([&*file.name]).collect::<Vec<_>>().join("/"), file)
        })
    }

    /// Its private clone as it left it, if its change was accepted.
    pub(crate) fn left_clone(&self) -> Option<WorkspaceSource> {
        let (checkout, files) = (self.checkout.as_ref()?, &self.accepted()?.files);
        Some(WorkspaceSource {
            repo: checkout.repo.clone(),
            reference: Some(checkout.commit.clone()),
            patch: files.iter().find(|file| file.name == WorkspaceSource::PATCH).cloned(),
        })
    }

    pub fn accepted(&self) -> Option<&Arc<Accepted>> {
        match &self.phase {
            Phase::Succeeded(accepted) => Some(accepted),
            _ => None,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.phase, Phase::Succeeded(_) | Phase::Gathered)
    }

    pub fn is_concluded(&self) -> bool {
        self.has_succeeded() || matches!(self.phase, Phase::Refused { .. } | Phase::Skipped(_))
    }

    pub fn is_failure(&self) -> bool {
        self.phase == Phase::Refused { tolerated: false }
    }

    pub fn is_attempt(&self, task_message: MessageId) -> bool {
        self.issued.as_ref().is_some_and(|issued| issued.id == task_message)
    }

    pub(super) fn apply(&mut self, message: &Message) {
        let phase = match &message.body {
            Body::Task(task) => {
                let (id, key, at) = (message.id, message.key, message.timestamp);
                self.issued = Some(Issued { id, key, at, task: task.clone() });
                (self.refusal, self.ended_at, self.verification) = (None, None, None);
                (self.may_have_acted, self.record) = (false, None);
                (self.worker, self.wanted_labels) = (None, None);
                if task.question.is_some() { Phase::Waiting(Wait::Answer) } else { Phase::Running }
            }
            Body::Result(accepted) => {
                (self.refusal, self.ended_at) = (None, Some(message.timestamp));
                Phase::Succeeded(accepted.clone())
            }
            Body::Refusal(refusal) => {
                self.refusal = Some(Box::new(refusal.clone()));
                self.ended_at = Some(message.timestamp);
                Phase::Refused { tolerated: false }
            }
            Body::Event(event) => match self.apply_event(event, message) {
                Some(phase) => phase,
                None => return,
            },
        };
        (self.phase, self.since) = (phase, message.id);
    }

    /// Returns the new phase, if the event brings one.
    fn apply_event(&mut self, event: &Event, message: &Message) -> Option<Phase> {
        // An attempt that a new round overtook may still report what it saw.
        let is_current = message.cause.is_some_and(|attempt| self.is_attempt(attempt));
        match event {
            Event::Skipped { because } => return Some(Phase::Skipped(because.clone())),
            Event::FannedOut { .. } => return Some(Phase::FannedOut),
            Event::Entered { .. } => return Some(Phase::Entered),
            Event::Called { depth, .. } => {
                self.call = message.cause.map(|caller| Call { caller, depth: *depth });
                return Some(self.requeue(&Requeue::Resume));
            }
            Event::Gathered { .. } => return Some(Phase::Gathered),
            Event::Requeued { because } => return Some(self.requeue(because)),
            Event::Tolerated {} => return Some(Phase::Refused { tolerated: true }),
            Event::Escalated {} => return Some(Phase::Waiting(Wait::Escalation)),
            Event::OutcomeUnknown {} => return Some(Phase::Waiting(Wait::Resolution)),
            Event::Parked { until } => return Some(Phase::Waiting(Wait::Parked(*until))),
            Event::Abandoned {} => return Some(Phase::Cancelled),
            Event::Launched { irreversible, record } => {
                (self.may_have_acted, self.record) = (*irreversible, *record)
            }
            Event::NoEffect {} => (self.may_have_acted, self.record) = (false, None),
            Event::AwaitsWorker { labels } if is_current => {
                self.wanted_labels = Some(labels[..].into())
            }
            Event::Assigned { worker } if is_current => {
                (self.worker, self.wanted_labels) = (Some(worker[..].into()), None)
            }
            Event::Reused { run } => self.reused_from = Some(*run),
            Event::Verified(verification) if is_current => {
                self.verification = Some(verification.clone())
            }
            Event::Cloned { repo, commit } if is_current => {
                self.checkout =
                    Some(Box::new(Checkout { repo: repo.clone(), commit: commit.clone() }));
            }
            _ => {}
        }
        None
    }

    fn requeue(&mut self, because: &Requeue) -> Phase {
        (self.retries, self.fallback) = match because {
            Requeue::Retry => (self.retries + 1, self.fallback.take()),
            Requeue::Lost => (self.retries, self.fallback.take()),
            Requeue::Fallback(job) => (0, Some(job.clone())),
            // After a refusal, the job itself gets another chance before its fallback does.
            Requeue::Resume | Requeue::Person if self.is_concluded() => (0, None),
            Requeue::Resume | Requeue::Person => (0, self.fallback.take()),
        };
        Phase::Pending
    }
}

//! The causal tree of a run: each attempt and send under the one that led to it.

use std::collections::HashMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use sekisho_protocol::{
    Body, Direction, Event, JobStatus, Message, MessageId, Refusal, Requeue, RunId, RunStatus,
    SendRecord, Skip, Spend, TaskName,
};
use sekisho_runner::Error;
use serde::Serialize;

use crate::{
    History, task_named,
    text::{self, counted},
    why_skipped,
};

/// Past this, a deep tree is drawn no further to the right. `parent` stays exact.
const MAX_INDENT: u32 = 16;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Trace {
    pub run: RunId,
    /// Depth first. The tree is a list, since a chain of jobs is as deep as it is long.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Node {
    /// The message with which it began.
    pub id: MessageId,
    /// The node that led to it. Only the run has none.
    pub parent: Option<MessageId>,
    /// How far to the right to draw it.
    pub indent: u32,
    /// It is the only job that follows from its parent, and so stays in line with that.
    pub continues: bool,
    pub task: Option<TaskName>,
    #[serde(flatten)]
    pub step: Step,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// Null while it is under way.
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    /// Of a send, or of the sends within it: its own, and those of its items, calls and inner jobs.
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    Run {
        workflow: String,
        status: RunStatus,
    },
    Attempt {
        status: JobStatus,
        round: u32,
        attempt: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        /// The job that did the work in its place.
        #[serde(skip_serializing_if = "Option::is_none")]
        fallback: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reused_from: Option<RunId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        decided_by: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        worker: Option<String>,
        /// Its worker died, or was cut off.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        lost: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        refusal: Option<Box<Refusal>>,
    },
    FanOut {
        status: JobStatus,
        items: usize,
    },
    /// `position` counts from 1 among all the sends of the run, as [`crate::exchange`] takes it.
    Send {
        position: usize,
        send: Box<SendRecord>,
    },
    Skipped {
        because: Skip,
    },
    /// A refusal that is no attempt's reply: of a task that could not be issued, of a result that
    /// a rule overruled, or of a call.
    Refused {
        refusal: Box<Refusal>,
    },
    SentBack {
        to: String,
    },
    Resumed,
}

impl Step {
    /// What there is to say of it, besides its name and status.
    pub fn notes(&self) -> Vec<String> {
        match self {
            Self::Run { .. } => Vec::new(),
            Self::Resumed => vec!["a Runner took the run up again".to_owned()],
            Self::Attempt {
                round,
                attempt,
                model,
                fallback,
                reused_from,
                decided_by,
                worker,
                lost,
                refusal,
                ..
            } => {
                let notes = [
                    (*round > 1).then(|| format!("round {round}")),
                    (*attempt > 1).then(|| format!("attempt {attempt}")),
                    fallback.as_ref().map(|job| format!("by its fallback {job}")),
                    model.clone(),
                    reused_from.map(|run| format!("reused from {run}")),
                    decided_by.as_ref().map(|person| format!("decided by {person}")),
                    worker.as_ref().map(|name| format!("on {name}")),
                    lost.then(|| "its worker was lost".to_owned()),
                    refusal.as_deref().map(text::refusal),
                ];
                notes.into_iter().flatten().collect()
            }
            Self::FanOut { items, .. } => vec![counted(*items, "item")],
            Self::Send { send, .. } => {
                let counts = send.input_tokens.zip(send.output_tokens);
                let counts = counts.map(|(input, output)| format!("{input} in, {output} out"));
                let model = send.model_name().to_string();
                [model].into_iter().chain(send.reason.clone().or(counts)).collect()
            }
            Self::Skipped { because } => vec![why_skipped(because)],
            Self::Refused { refusal } => vec![text::refusal(refusal)],
            Self::SentBack { to } => vec![format!("to {to}")],
        }
    }
}

/// With `from`, only the nodes of that job or item, and what is within them.
pub fn trace(history: &History, from: Option<&TaskName>) -> Result<Trace, Error> {
    from.map(|name| task_named(&history.run, name)).transpose()?;
    let mut tree = Tree { history, branches: Vec::new(), homes: Vec::new(), open: HashMap::new() };
    history.messages.iter().for_each(|message| tree.add(message));
    tree.settle();
    Ok(Trace { run: history.run.id, nodes: tree.flatten(from) })
}

struct Tree<'a> {
    history: &'a History,
    /// A parent comes before its children.
    branches: Vec<Branch>,
    /// For each message, the branch that it began or is part of.
    homes: Vec<usize>,
    /// The latest fan-out or sub-workflow of each task that has one.
    open: HashMap<&'a TaskName, usize>,
}

struct Branch {
    node: Node,
    parent: usize,
    /// The branch whose work it is part of: the run, unless it is a send, item, call or inner job.
    within: usize,
}

impl<'a> Tree<'a> {
    fn add(&mut self, message: &'a Message) {
        let cause = message.cause.and_then(|id| usize::try_from(id.seq).ok()?.checked_sub(1));
        let mut home = cause.and_then(|cause| self.homes.get(cause).copied()).unwrap_or(0);
        let subject = message.subject();
        let fan_out = subject.and_then(|name| self.open.get(name)).copied();
        let fan_out =
            fan_out.filter(|&it| matches!(self.branches[it].node.step, Step::FanOut { .. }));
        match (&message.body, fan_out) {
            // What follows a fan-out follows all of it, not the item that happened to be last.
            (Body::Event(Event::Gathered { .. }) | Body::Refusal(_), Some(fan_out)) => {
                home = fan_out;
                self.update(home, message);
            }
            _ => match self.step(message) {
                Some(step) => home = self.grow(home, message, step),
                None if self
                    .branches
                    .get(home)
                    .is_some_and(|it| it.node.task.as_ref() == subject) =>
                {
                    self.update(home, message)
                }
                None => {}
            },
        }
        if let (Body::Event(Event::FannedOut { .. } | Event::Entered { .. }), Some(name)) =
            (&message.body, subject)
        {
            self.open.insert(name, home);
        }
        self.homes.push(home);
    }

    /// The node that a message begins, if it begins one.
    fn step(&self, message: &Message) -> Option<Step> {
        let run = &self.history.run;
        let refused = |refusal: &Refusal| Step::Refused { refusal: Box::new(refusal.clone()) };
        Some(match &message.body {
            Body::Task(task) => Step::Attempt {
                status: JobStatus::Running,
                round: task.round,
                attempt: task.attempt,
                model: task.model.clone(),
                fallback: task.fallback.clone(),
                reused_from: None,
                decided_by: None,
                worker: None,
                lost: false,
                refusal: None,
            },
            Body::Refusal(refusal) if matches!(message.direction, Direction::To(_)) => {
                refused(refusal)
            }
            Body::Event(event) => match event {
                Event::RunStarted(start) => {
                    Step::Run { workflow: start.workflow.clone(), status: run.status }
                }
                Event::RunResumed(_) => Step::Resumed,
                Event::FannedOut { items } => {
                    Step::FanOut { status: JobStatus::Running, items: items.len() }
                }
                Event::Skipped { because } => Step::Skipped { because: because.clone() },
                Event::SentBack { to, .. } => Step::SentBack { to: to.clone() },
                Event::CallRefused { refusal } => refused(refusal),
                // Its first record begins it, and the fold has its last.
                Event::Send(send) if send.duration_ms.is_none() => {
                    let (index, _, sent) = run.sends.get_full(&(message.cause?, send.number))?;
                    Step::Send { position: index + 1, send: Box::new(sent.send.clone()) }
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    fn grow(&mut self, parent: usize, message: &Message, step: Step) -> usize {
        let at = message.timestamp;
        let (started_at, ended_at, spend) = match &step {
            Step::Send { send, .. } => {
                let took = send.duration_ms.map(std::time::Duration::from_millis);
                let ended_at = took.and_then(|took| send.started_at.checked_add(took).ok());
                (send.started_at, ended_at.or(send.cost.map(|_| at)), send.spend())
            }
            Step::Run { .. } | Step::Attempt { .. } | Step::FanOut { .. } => {
                (at, None, Spend::default())
            }
            _ => (at, Some(at), Spend::default()),
        };
        let parent = if matches!(step, Step::Resumed) { 0 } else { parent };
        let within = self.container(parent, message);
        let node = Node {
            id: message.id,
            parent: self.branches.get(parent).map(|branch| branch.node.id),
            indent: 0,
            continues: false,
            task: message.subject().cloned(),
            step,
            started_at,
            ended_at,
            spend,
        };
        self.branches.push(Branch { node, parent, within });
        self.branches.len() - 1
    }

    fn container(&self, parent: usize, message: &Message) -> usize {
        let job =
            message.subject().and_then(|name| Some((name, self.history.run.jobs.get(&name.job)?)));
        let Some((name, job)) = job else { return 0 };
        let is_note =
            matches!(message.body, Body::Event(Event::Send(_) | Event::CallRefused { .. }));
        let around = match name.item {
            _ if is_note || job.outline.on_demand => return parent,
            Some(_) => Some(&job.whole.name),
            None => job.within.as_ref(),
        };
        around.and_then(|name| self.open.get(name)).copied().unwrap_or(0)
    }

    fn update(&mut self, branch: usize, message: &Message) {
        let node = &mut self.branches[branch].node;
        let ending = match &message.body {
            Body::Result(_) | Body::Event(Event::Gathered { .. }) => Some(JobStatus::Succeeded),
            Body::Refusal(refusal) => Some(refusal.origin.job_status()),
            Body::Event(Event::Abandoned {}) if node.ended_at.is_none() => {
                Some(JobStatus::Cancelled)
            }
            _ => None,
        };
        if let (Some(ending), Step::Attempt { status, .. } | Step::FanOut { status, .. }) =
            (ending, &mut node.step)
        {
            (*status, node.ended_at) = (ending, Some(message.timestamp));
        }
        let Step::Attempt { reused_from, decided_by, worker, lost, refusal, .. } = &mut node.step
        else {
            return;
        };
        match &message.body {
            Body::Refusal(given) => *refusal = Some(Box::new(given.clone())),
            Body::Event(Event::Reused { run }) => *reused_from = Some(*run),
            Body::Event(Event::Decided { by, .. }) => *decided_by = Some(by.clone()),
            Body::Event(Event::Assigned { worker: name }) => *worker = Some(name.clone()),
            Body::Event(Event::Requeued { because: Requeue::Lost }) => *lost = true,
            _ => {}
        }
    }

    /// Adds up what was spent, and has whatever got no reply stand as the fold says.
    fn settle(&mut self) {
        let run = &self.history.run;
        for index in (1..self.branches.len()).rev() {
            let Branch { node, within, .. } = &mut self.branches[index];
            if let Step::Attempt { status, .. } | Step::FanOut { status, .. } = &mut node.step {
                let task = node.task.as_ref().and_then(|name| run.task(name));
                let current = task.filter(|task| task.is_attempt(node.id) || task.issued.is_none());
                *status = match current.map(|task| run.status_of_task(task)) {
                    Some(now @ (JobStatus::Waiting | JobStatus::Unknown)) => now,
                    _ if node.ended_at.is_some() => *status,
                    Some(JobStatus::Running) => JobStatus::Running,
                    _ => JobStatus::Cancelled,
                };
            }
            let (within, spend) = (*within, node.spend);
            self.branches[within].node.spend += spend;
        }
        if let Some(root) = self.branches.first_mut() {
            root.node.ended_at = (!run.is_running()).then_some(run.updated_at);
        }
    }

    fn flatten(self, from: Option<&TaskName>) -> Vec<Node> {
        let count = self.branches.len();
        let (mut sizes, mut followers) = (vec![1; count], vec![0; count]);
        for (index, branch) in self.branches.iter().enumerate().skip(1).rev() {
            sizes[branch.parent] += sizes[index];
            followers[branch.parent] += usize::from(branch.within != branch.parent);
        }
        // Each branch takes the next free stretch of its parent's, those within the parent first.
        let mut inner_sizes = vec![0; count];
        for (index, branch) in self.branches.iter().enumerate().skip(1) {
            inner_sizes[branch.parent] +=
                if branch.within == branch.parent { sizes[index] } else { 0 };
        }
        let mut next_free = vec![[0, 0]; count];
        let (mut indents, mut wanted) = (vec![0; count], vec![false; count]);
        let mut placed: Vec<Option<Node>> = std::iter::repeat_with(|| None).take(count).collect();
        for (index, Branch { mut node, parent, within }) in self.branches.into_iter().enumerate() {
            let follows = within != parent;
            let place = next_free[parent][usize::from(follows)];
            next_free[parent][usize::from(follows)] += sizes[index];
            next_free[index] = [place + 1, place + 1 + inner_sizes[index]];
            let is_named = |name: &TaskName| node.task.as_ref().is_some_and(|it| name.covers(it));
            wanted[index] = wanted[within] || from.is_none_or(is_named);
            if index > 0 && wanted[parent] {
                node.continues = follows && followers[parent] == 1;
                indents[index] = indents[parent] + u32::from(!node.continues);
            }
            node.indent = indents[index].min(MAX_INDENT);
            placed[place] = wanted[index].then_some(node);
        }
        placed.into_iter().flatten().collect()
    }
}

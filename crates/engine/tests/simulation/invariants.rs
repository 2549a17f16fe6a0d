//! What must hold on every schedule. It is judged from the committed messages and the launches,
//! with none of the engine's own bookkeeping.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use sekisho_engine::{Launch, Run};
use sekisho_protocol::{
    Accepted, Body, Event, IdempotencyKey, Message, Origin, Requeue, RunStatus, Task, TaskName,
    Value,
};
use sekisho_workflow::Plan;
use serde_json::json;

use crate::world::{SLOTS, Schedule};

pub(crate) struct Invariants {
    plan: Arc<Plan>,
    schedule: Schedule,
    tasks: HashMap<TaskName, Arc<Task>>,
    accepted_keys: HashSet<IdempotencyKey>,
    /// The results of the current rounds.
    standing: HashMap<TaskName, Arc<Accepted>>,
    /// Irreversible work that has started, and of which nobody has said that nothing happened.
    started: HashSet<String>,
    done: HashSet<String>,
    retries: HashMap<TaskName, u32>,
    tokens: u64,
    /// The drafts that jobs outside the loops were given.
    drafts_seen: Vec<Value>,
}

/// What an irreversible task does. Items that are equal stand for the same payment.
pub(crate) fn work_of(name: &TaskName, task: &Task) -> String {
    format!("{} {:?}", name.job, task.item)
}

impl Invariants {
    pub(crate) fn new(plan: Arc<Plan>, schedule: Schedule) -> Self {
        Self {
            plan,
            schedule,
            tasks: HashMap::new(),
            accepted_keys: HashSet::new(),
            standing: HashMap::new(),
            started: HashSet::new(),
            done: HashSet::new(),
            retries: HashMap::new(),
            tokens: 0,
            drafts_seen: Vec::new(),
        }
    }

    pub(crate) fn has_taken_effect(&self, work: &str) -> bool {
        self.done.contains(work)
    }

    #[track_caller]
    fn hold(&self, holds: bool, what: &str) {
        assert!(holds, "{:?} of {}: {what}", self.schedule, self.plan.name);
    }

    pub(crate) fn committed(&mut self, message: &Message) {
        self.hold(
            message.cause.is_none_or(|cause| cause.seq < message.id.seq),
            "a cause comes first",
        );
        let Some(name) = message.subject() else { return };
        let own_name = name.steps().last().unwrap().0;
        let (_, job) =
            *self.plan.jobs_at_any_depth().iter().find(|(_, job)| job.name == own_name).unwrap();
        // Three rounds within each of two, or two reviewers who each send it back twice.
        let (retries, most_rounds) = (job.retries, 6);
        match &message.body {
            Body::Task(task) => {
                self.hold(task.round <= most_rounds, "loops are bounded");
                self.tasks.insert(name.clone(), task.clone());
            }
            Body::Result(accepted) => {
                self.accepted_keys.extend(message.key);
                let earlier = self.standing.insert(name.clone(), accepted.clone());
                self.hold(earlier.is_none(), "a task has one result");
            }
            Body::Refusal(refusal) if refusal.origin == Origin::Agent => {
                self.nothing_happened(name)
            }
            Body::Event(Event::Decided { choice, .. }) if choice == "retry" => {
                self.nothing_happened(name)
            }
            Body::Event(Event::SentBack { jobs, .. }) => {
                self.standing.retain(|name, _| !jobs.iter().any(|job| **job == *name.job));
                self.retries.retain(|name, _| !jobs.iter().any(|job| **job == *name.job));
            }
            Body::Event(Event::Requeued { because }) => {
                let count = self.retries.entry(name.clone()).or_default();
                *count = if *because == Requeue::Retry { *count + 1 } else { 0 };
                self.hold(self.retries[name] <= retries, "retries are bounded");
            }
            Body::Event(Event::Called { .. }) => _ = self.retries.remove(name),
            Body::Event(Event::Send(send)) => {
                self.tokens += if send.cost.is_some() { 10 } else { 100 }
            }
            _ => {}
        }
    }

    fn nothing_happened(&mut self, name: &TaskName) {
        // An `each` job as a whole has no task.
        if let Some(task) = self.tasks.get(name) {
            self.started.remove(&work_of(name, task));
        }
    }

    pub(crate) fn launched(
        &mut self,
        launch: &Launch,
        running: &[&Launch],
        run: &Run,
        takes_effect: bool,
    ) {
        let job = &launch.job;
        let is_redone = launch.message.key.is_some_and(|key| self.accepted_keys.contains(&key));
        self.hold(!is_redone, "a key with an accepted result is not run again");
        self.hold(
            self.tasks.get(&launch.name) == Some(&launch.task),
            "a task is on disk before it is launched",
        );
        let (calls, in_slots): (Vec<&&Launch>, Vec<_>) =
            running.iter().partition(|other| other.job.on_demand.is_some());
        if job.on_demand.is_some() {
            let caller = launch.message.cause;
            self.hold(
                calls.iter().all(|other| other.message.cause != caller),
                "a delegate's `parallel` holds",
            );
            self.hold(run.jobs[&launch.name.job].items.len() <= 3, "`max_calls` holds");
        } else {
            self.hold(in_slots.len() < SLOTS, "the slots are not exceeded");
        }
        let siblings = running.iter().filter(|other| other.name.job == launch.name.job).count();
        self.hold(
            job.each.as_ref().and_then(|each| each.parallel).is_none_or(|most| siblings < most),
            "`parallel` holds",
        );
        if ["outside", "publish"].contains(&&*job.name) {
            self.drafts_seen.push(launch.task.with["draft"].clone());
        }
        if job.irreversible {
            let work = work_of(&launch.name, &launch.task);
            let approval = launch.name.job.replace(&job.name, "approve");
            let is_first = self.started.insert(work.clone());
            self.hold(is_first && !self.done.contains(&work), "an irreversible job starts once");
            self.hold(
                run.jobs.get(&*approval).is_none_or(|job| job.whole.has_succeeded()),
                "approval comes first",
            );
            self.done.extend(takes_effect.then_some(work));
        }
    }

    pub(crate) fn at_the_end(&self, run: &Run, paid: &Value) {
        for (name, accepted) in &self.standing {
            let task = run.task(name).unwrap();
            let is_overruled =
                task.refusal.as_ref().is_some_and(|refusal| refusal.code == "rounds_exhausted");
            self.hold(
                task.accepted() == Some(accepted) || is_overruled,
                "no accepted result is lost",
            );
        }
        for draft in &self.drafts_seen {
            let reviewers =
                ["review", "facts", "style"].into_iter().filter_map(|name| run.jobs.get(name));
            for reviewer in reviewers.map(|job| &job.whole) {
                let passed = reviewer
                    .accepted()
                    .is_some_and(|it| it.result.get("ok") == Some(&Value::Bool(true)));
                let saw_it = reviewer
                    .issued
                    .as_ref()
                    .is_some_and(|issued| issued.task.with["draft"] == *draft);
                self.hold(
                    passed && saw_it,
                    "nothing outside a loop sees a draft that a reviewer has not passed",
                );
            }
        }
        self.hold(run.spend.tokens == self.tokens, "every hold and charge is kept");
        if run.status == RunStatus::Succeeded {
            let expected = if run.jobs.contains_key("publish") { 1 } else { 2 };
            self.hold(self.done.len() == expected, "a run that succeeds has had its effects");
            self.hold(
                !run.jobs.contains_key("pay") || paid.to_json() == json!(2),
                "each payment is remembered once",
            );
        }
    }
}

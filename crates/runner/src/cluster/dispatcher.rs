//! The owner's side: it turns effects into rows for the same commit, and reports into inputs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use sekisho_engine::{Effect, Engine, Input, Launch, Outcome, Step, Ticket};
use sekisho_gate::{Hold, Shortfall};
use sekisho_protocol::{Event, MessageId, RunId};
use sekisho_store::{
    Cluster, Dispatch, Lease, LockId, Offer, Queued, Received, Standing, Topic, Watch, Word,
};
use serde::Serialize;
use serde_json::json;

use super::{
    LOOK_INTERVAL, Placement, VERSION,
    holds::Holds,
    wire::{Order, Remark, Terms},
};
use crate::{
    Error, Runner,
    recorder::Recorder,
    services::Running,
    sitting::{Report, Reporter},
    store::parse,
};

/// A worker that ends a task finds the next one queued, and claims it in the same transaction.
const QUEUED_PER_SLOT: u64 = 2;

pub(crate) struct Dispatcher {
    cluster: Cluster,
    lease: Lease,
    run: RunId,
    terms: Terms,
    keeps_plain_jobs: bool,
    /// How many attempts may be under way without workers. `None` if `--jobs` has fixed the number.
    own_slots: Option<usize>,
    /// The attempts that are with workers, or queued for them.
    tasks: HashSet<MessageId>,
    /// The reports that are waiting for an answer.
    questions: HashMap<i64, MessageId>,
    holds: Holds,
    workers: Vec<Offer>,
    has_recalled: bool,
    has_reports: bool,
    next_look: Instant,
    dispatch: Dispatch,
    _watch: Arc<Watch>,
}

impl Dispatcher {
    /// `turn` is the lock on the workflow's `state`. `None` without PostgreSQL.
    pub(crate) fn start(
        runner: &Runner,
        engine: &Engine,
        recorder: &mut Recorder,
        placement: &Placement,
        turn: Option<LockId>,
        running: &Running,
        reporter: &Reporter,
    ) -> Option<Self> {
        let (cluster, run) = (runner.store.cluster.clone()?, engine.run());
        let Running { services, runtime } = running;
        recorder.keep(placement.record(run.id));
        let (tasks, stale): (Vec<_>, _) =
            recorder.open_tasks.iter().partition(|&&task| engine.is_flying(task));
        let mut holds =
            Holds::new(services.account.clone(), runtime.handle().clone(), reporter.clone());
        holds.adopt(run, |attempt| engine.is_flying(attempt));
        let standing =
            Standing::Open { version: VERSION, detached: placement.detached, lock: turn };
        let (topic, reporter) = (Topic::Reports(run.id), reporter.clone());
        Some(Self {
            _watch: cluster.watch(topic, move || drop(reporter.send(Report::Woken(topic)))),
            lease: recorder.lease()?.clone(),
            run: run.id,
            terms: Terms { parcel: placement.parcel, max_cost: run.max_cost },
            keeps_plain_jobs: placement.keeps_plain_jobs(&runner.options.role),
            own_slots: placement.slots.is_none().then(|| runner.slots(&services.plan, None)),
            tasks: tasks.into_iter().collect(),
            questions: HashMap::new(),
            workers: Vec::new(),
            has_recalled: false,
            has_reports: false,
            next_look: Instant::now(),
            dispatch: Dispatch { close: stale, standing: Some(standing), ..Dispatch::default() },
            cluster,
            holds,
        })
    }

    /// What is to be committed with the next step.
    pub(crate) fn take_dispatch(&mut self) -> Dispatch {
        std::mem::take(&mut self.dispatch)
    }

    /// Takes the effects that are for workers out of the step. `locks` gives those of an attempt.
    pub(crate) fn route(
        &mut self,
        engine: &mut Engine,
        step: &mut Step,
        locks: impl Fn(MessageId) -> Vec<LockId>,
    ) {
        for effect in std::mem::take(&mut step.effects) {
            match effect {
                Effect::Launch(launch)
                    if !(self.keeps_plain_jobs && launch.job.runs_on.is_empty()) =>
                {
                    self.queue(engine, locks(launch.message.id), *launch)
                }
                Effect::Abort { task } if self.tasks.contains(&task) => {
                    self.dispatch.stop.push(task)
                }
                Effect::Answer { ticket, answer } if self.tasks.contains(&ticket.caller) => {
                    self.answer(ticket.number.cast_signed(), answer)
                }
                local => step.effects.push(local),
            }
        }
        self.has_recalled &= self.dispatch.queue.is_empty();
        if engine.is_halted() && !engine.run().cancelled && !self.has_recalled {
            // What has only been queued has not started, and so is not to start.
            self.dispatch.recall.extend(self.tasks.iter().filter(|&&task| !engine.is_call(task)));
            self.has_recalled = true;
        }
        let queued = self.dispatch.queue.iter().map(|queued| queued.task);
        if self.note_unserved(engine, queued) {
            step.messages.extend(engine.step(Timestamp::now()).messages);
        }
    }

    pub(crate) fn wake(&mut self) {
        self.has_reports = true;
    }

    /// Gives the engine what workers have reported. A commit must follow before the next look.
    pub(crate) fn look(&mut self, engine: &mut Engine) -> Result<(), Error> {
        let is_due = self.next_look <= Instant::now();
        if (std::mem::take(&mut self.has_reports) || is_due) && !self.tasks.is_empty() {
            // The database has yet to hear of an answer that was given since the last commit.
            let answered = self.dispatch.answer.iter().map(|(report, _)| report);
            let known: Vec<_> = self.questions.keys().chain(answered).copied().collect();
            for report in self.lease.reports(self.run, &known)? {
                if self.tasks.contains(&report.task) {
                    self.receive(engine, report)?;
                }
            }
        }
        if is_due {
            self.next_look = Instant::now() + LOOK_INTERVAL;
            self.count_workers(engine)?;
        }
        Ok(())
    }

    pub(crate) fn granted(&mut self, task: MessageId, number: u64, hold: Result<Hold, Shortfall>) {
        if let Some((report, answer)) = self.holds.granted(task, number, hold) {
            self.answer(report, answer);
        }
    }

    fn queue(&mut self, engine: &Engine, locks: Vec<LockId>, launch: Launch) {
        let (task, labels) = (launch.message.id, launch.job.runs_on.clone());
        let order = json!(Order::new(launch, self.terms, engine.expiry(task))).to_string();
        self.dispatch.queue.push(Queued {
            task,
            labels,
            is_call: engine.is_call(task),
            locks,
            order,
        });
        self.tasks.insert(task);
    }

    fn receive(&mut self, engine: &mut Engine, report: Received) -> Result<(), Error> {
        let Received { id, task, word } = report;
        let remark = match word {
            Word::Said(text) => parse("a worker's report", &text)?,
            Word::Taken(worker) => Remark::Noted(Event::Assigned { worker }),
            Word::Lost => Remark::Finished(Outcome::Lost { started: true }),
            Word::Returned => Remark::Finished(Outcome::Lost { started: false }),
            Word::Withdrawn => Remark::Finished(Outcome::Aborted { started: false }),
        };
        let input = match remark {
            Remark::Noted(event) => {
                if let Event::Send(send) = &event {
                    self.holds.settle(task, send);
                }
                self.dispatch.consume.push(id);
                Some(Input::Noted { task, event })
            }
            Remark::Finished(outcome) => {
                self.holds.close(task);
                self.tasks.remove(&task);
                self.questions.retain(|_, asker| *asker != task);
                self.dispatch.close.push(task);
                Some(Input::Finished { task, outcome })
            }
            Remark::Hold { number, wish } => {
                self.questions.insert(id, task);
                self.holds.ask(task, number, id, wish);
                None
            }
            Remark::Release { number } => {
                let withdrawn = self.holds.release(task, number);
                withdrawn.inspect(|question| _ = self.questions.remove(question));
                self.dispatch.consume.extend(withdrawn.into_iter().chain([id]));
                None
            }
            Remark::Sending(send) => {
                let may_leave = self.holds.cover(task, &send);
                self.answer(id, may_leave);
                may_leave.then_some(Input::Noted { task, event: Event::Send(send) })
            }
            Remark::Called { job, request } => {
                self.questions.insert(id, task);
                let ticket = Ticket { caller: task, number: id.cast_unsigned() };
                Some(Input::Called { ticket, job, request })
            }
        };
        input.into_iter().for_each(|input| engine.handle(input, Timestamp::now()));
        Ok(())
    }

    fn answer(&mut self, report: i64, answer: impl Serialize) {
        self.questions.remove(&report);
        self.dispatch.answer.push((report, json!(answer).to_string()));
    }

    fn count_workers(&mut self, engine: &mut Engine) -> Result<(), Error> {
        self.workers = self.cluster.workers()?;
        self.workers.retain(|worker| worker.version == VERSION && worker.slots > 0);
        if let Some(own) = self.own_slots {
            let offered =
                self.workers.iter().map(|worker| worker.slots * QUEUED_PER_SLOT).sum::<u64>();
            let width = own.max(offered.try_into().unwrap_or(usize::MAX));
            engine.share_out(if self.keeps_plain_jobs { own } else { width }, width);
        }
        self.note_unserved(engine, self.tasks.iter().copied());
        Ok(())
    }

    /// Returns whether there were any.
    fn note_unserved(&self, engine: &mut Engine, tasks: impl Iterator<Item = MessageId>) -> bool {
        let is_served = |labels: &[String]| {
            self.workers.iter().any(|worker| labels.iter().all(|it| worker.labels.contains(it)))
        };
        let mut found = false;
        for task in tasks {
            if let Some(labels) = engine.labels_to_look_for(task).filter(|it| !is_served(it)) {
                let event = Event::AwaitsWorker { labels: labels.to_vec() };
                engine.handle(Input::Noted { task, event }, Timestamp::now());
                found = true;
            }
        }
        found
    }
}

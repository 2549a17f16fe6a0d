//! A worker's time under one lease. It stands where a sitting would: attempts report to it.

use std::{
    collections::HashMap,
    sync::mpsc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use sekisho_engine::{Input, Outcome};
use sekisho_protocol::{Event, MessageId};
use sekisho_store::{Cluster, Exchange, JournalError, Lease, News, Said, Topic};
use serde_json::json;
use tokio::sync::oneshot;

use super::{
    LOOK_INTERVAL, LogShipper, Worker,
    sites::Sites,
    wire::{Order, Remark},
    worker::Owned,
};
use crate::{
    Error, Store, attempt,
    sitting::{Answerer, Granter, Report, Reporter},
    store::parse,
};

/// How soon a signal or the loss of the lease is noticed.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Shift<'a> {
    worker: &'a Worker,
    store: &'a mut Store,
    lease: Lease,
    reporter: Reporter,
    tasks: HashMap<MessageId, Task>,
    outbox: Vec<Said>,
    logs: LogShipper,
    /// Dropped before the runs are given up.
    sites: Sites,
    owned: Owned,
    must_exchange: bool,
    must_look_for_runs: bool,
    is_draining: bool,
}

#[derive(Default)]
struct Task {
    /// Dropping it tells the attempt to stop.
    stopper: Option<oneshot::Sender<()>>,
    reports_made: u64,
    /// By the number of the report that asked.
    askers: HashMap<u64, Asker>,
    /// Nobody listens to it any more.
    is_gone: bool,
}

enum Asker {
    Send(oneshot::Sender<()>),
    Hold(Granter),
    Call(Answerer),
}

impl<'a> Shift<'a> {
    /// Ends well once it has drained. Either way, none of its jobs is left.
    pub(super) fn work(
        worker: &'a Worker,
        store: &'a mut Store,
        cluster: &Cluster,
        lease: Lease,
    ) -> Result<(), Error> {
        let (reporter, reports) = mpsc::channel();
        let _watches = [Topic::Queue, Topic::Unowned, Topic::Node(lease.node())].map(|topic| {
            let reporter = reporter.clone();
            cluster.watch(topic, move || drop(reporter.send(Report::Woken(topic))))
        });
        let mut shift = Self {
            logs: LogShipper::new(lease.clone(), store.folder.clone()),
            lease: lease.clone(),
            tasks: HashMap::new(),
            outbox: Vec::new(),
            sites: Sites::default(),
            owned: Owned::default(),
            must_exchange: false,
            must_look_for_runs: false,
            is_draining: false,
            worker,
            store,
            reporter,
        };
        let ended = shift.go_on(&reports);
        drop(shift);
        lease.resign();
        ended
    }

    fn go_on(&mut self, reports: &mpsc::Receiver<Report>) -> Result<(), Error> {
        let mut next_look = Instant::now();
        loop {
            if self.lease.is_lost() {
                return Err(JournalError::LeaseLost.into());
            }
            if next_look <= Instant::now() {
                next_look = Instant::now() + LOOK_INTERVAL;
                (self.must_exchange, self.must_look_for_runs) = (true, true);
                self.sites.close_idle();
            }
            if self.worker.is_draining() && !std::mem::replace(&mut self.is_draining, true) {
                self.lease.offer(&self.worker.offer())?;
                (self.worker.say)(&format!("draining: {} job(s) to finish", self.tasks.len()));
            }
            self.logs.ship()?;
            if std::mem::take(&mut self.must_exchange) {
                self.exchange()?;
            }
            if self.is_draining && self.tasks.is_empty() && self.outbox.is_empty() {
                return Ok(());
            }
            if std::mem::take(&mut self.must_look_for_runs) && !self.is_draining {
                self.owned.take_up_unowned(self.worker, self.store, &self.lease)?;
            }
            let patience = if self.must_exchange { Duration::ZERO } else { TICK };
            for report in reports.recv_timeout(patience).into_iter().chain(reports.try_iter()) {
                self.receive(report);
            }
        }
    }

    /// How many more tasks it takes, and how many calls. A job that waits for a call lends its
    /// slot to one, or callers could fill every worker and wait for ever.
    fn room(&self) -> (usize, usize) {
        let askers = self.tasks.values().flat_map(|task| task.askers.values());
        let lent = askers.filter(|asker| matches!(asker, Asker::Call(_))).count();
        let [room, for_calls] =
            [0, lent].map(|lent| (self.worker.slots + lent).saturating_sub(self.tasks.len()));
        if self.is_draining { (0, for_calls.min(lent)) } else { (room, for_calls) }
    }

    fn exchange(&mut self) -> Result<(), Error> {
        let (room, room_for_calls) = self.room();
        let tasks = || self.tasks.iter().filter(|(_, task)| !task.is_gone);
        let asked = tasks().flat_map(|(&id, task)| task.askers.keys().map(move |&it| (id, it)));
        let exchange = Exchange {
            running: tasks().map(|(&id, _)| id).collect(),
            asked: asked.collect(),
            reports: std::mem::take(&mut self.outbox),
            room,
            room_for_calls,
        };
        self.sites.forget_failures();
        for (id, news) in self.lease.exchange(&exchange)? {
            match (news, self.tasks.get_mut(&id)) {
                (News::Order(order), _) => self.start(id, &order),
                (News::Answer { number, text }, Some(task)) => {
                    task.askers.remove(&number).map(|asker| asker.answer(&text)).transpose()?;
                }
                (News::Stop, Some(task)) => task.stopper = None,
                (News::Gone, Some(task)) => *task = Task { is_gone: true, ..Task::default() },
                (_, None) => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, id: MessageId, order: &str) {
        let (stopper, stop) = oneshot::channel();
        self.tasks.insert(id, Task { stopper: Some(stopper), ..Task::default() });
        let launched = parse("a task", order).and_then(|mut order: Order| {
            if let Some((_, refusal)) = order.expiry.take_if(|(at, _)| *at < Timestamp::now()) {
                return Ok(Some(Outcome::NotStarted(refusal)));
            }
            let (running, launch) =
                self.sites.prepare(self.worker, self.store, &self.lease, id.run, order)?;
            let (services, reporter) = (running.services.clone(), self.reporter.clone());
            running.runtime.spawn(attempt::perform(services, launch, reporter, stop, None));
            self.logs.begin(id);
            Ok(None)
        });
        if let Some(outcome) =
            launched.unwrap_or_else(|error| Some(attempt::faulted(&error, false)))
        {
            self.finish(id, outcome);
        }
    }

    fn receive(&mut self, report: Report) {
        match report {
            Report::Input(Input::Finished { task, outcome }) => self.finish(task, outcome),
            Report::Input(Input::Noted { task, event }) => {
                self.say(task, Remark::Noted(event), None)
            }
            Report::Durable(Input::Noted { task, event: Event::Send(send) }, committed) => {
                self.say(task, Remark::Sending(send), Some(Asker::Send(committed)))
            }
            Report::Called { caller, job, request, answer } => {
                self.say(caller, Remark::Called { job, request }, Some(Asker::Call(answer)))
            }
            Report::Hold { task, number, wish, answer } => {
                self.say(task, Remark::Hold { number, wish }, Some(Asker::Hold(answer)))
            }
            Report::Release { task, number } => self.say(task, Remark::Release { number }, None),
            Report::Woken(Topic::Queue) => self.must_exchange |= self.room() != (0, 0),
            Report::Woken(Topic::Unowned) => self.must_look_for_runs = true,
            Report::Woken(_) => self.must_exchange = true,
            // No attempt sends these.
            Report::Input(_)
            | Report::Durable(..)
            | Report::Locked { .. }
            | Report::Granted { .. } => {}
        }
    }

    fn finish(&mut self, id: MessageId, mut outcome: Outcome) {
        if let Outcome::Faulted { error, .. } = &mut outcome {
            *error = format!("on the worker {}: {error}", self.worker.name);
            (self.worker.say)(&format!("run {}: {error}", id.run));
        }
        self.say(id, Remark::Finished(outcome), None);
        self.tasks.remove(&id);
        self.logs.end(id);
    }

    fn say(&mut self, id: MessageId, remark: Remark, asker: Option<Asker>) {
        let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.is_gone) else { return };
        task.reports_made += 1;
        task.askers.extend(asker.map(|asker| (task.reports_made, asker)));
        // The result most often follows at once, and shares its transaction.
        self.must_exchange |= !matches!(remark, Remark::Noted(Event::Verified(_)));
        self.outbox.push(Said {
            task: id,
            number: task.reports_made,
            is_last: matches!(remark, Remark::Finished(_)),
            text: json!(remark).to_string(),
        });
    }
}

impl Asker {
    /// Whoever asked may have given up meanwhile.
    fn answer(self, text: &str) -> Result<(), Error> {
        const WHAT: &str = "an owner's answer";
        match self {
            Self::Send(committed) if parse(WHAT, text)? => _ = committed.send(()),
            Self::Send(_) => {}
            Self::Hold(answer) => _ = answer.send(parse(WHAT, text)?),
            Self::Call(answer) => _ = answer.send(parse(WHAT, text)?),
        }
        Ok(())
    }
}

//! The loop at the heart of a Runner: commit, then act.
//!
//! It has a thread to itself, and attempts report to it from others. All that arrives during one
//! commit goes into the next, so parallel jobs share their syncs.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, atomic::Ordering, mpsc},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use sekisho_engine::{Definition, Effect, Engine, Input, Run, Ticket};
use sekisho_gate::{Hold, Shortfall, Wish};
use sekisho_protocol::{Accepted, IdempotencyKey, Json, MessageId, Refusal};
use sekisho_store::{JournalError, Topic};
use sekisho_workflow::{Job, Workspace};
use tokio::{sync::oneshot, task::AbortHandle};

use crate::{
    Error, Runner, attempt,
    cluster::{Dispatcher, LOOK_INTERVAL, LogShipper, Placement},
    decide::Letter,
    lock::Held,
    publish::publish,
    recorder::Recorder,
    services::{RUN_ACCOUNT, Running, Services},
    store::parse,
    tracing::Tracing,
};

/// How soon a decision or cancellation from another process is noticed.
const LETTER_INTERVAL: Duration = Duration::from_millis(50);
const WAIT_BEFORE_LEAVING: Duration = Duration::from_millis(500);

pub(crate) enum Report {
    Input(Input),
    /// The sender is answered once the input has been committed.
    Durable(Input, oneshot::Sender<()>),
    /// `answer` is dropped if the caller ends first.
    Called {
        caller: MessageId,
        job: String,
        request: Result<Json, Refusal>,
        answer: Answerer,
    },
    Locked {
        task: MessageId,
        record: Option<IdempotencyKey>,
        locks: Result<Vec<Held>, Error>,
    },
    /// These two go from an attempt to its worker, for the account that the run's owner keeps.
    Hold {
        task: MessageId,
        number: u64,
        wish: Wish,
        answer: Granter,
    },
    Release {
        task: MessageId,
        number: u64,
    },
    /// From that account to the owner.
    Granted {
        task: MessageId,
        number: u64,
        hold: Result<Hold, Shortfall>,
    },
    Woken(Topic),
}

pub(crate) type Reporter = mpsc::Sender<Report>;
pub(crate) type Answerer = oneshot::Sender<Result<Arc<Accepted>, Refusal>>;
pub(crate) type Granter = oneshot::Sender<Result<u64, Shortfall>>;

/// What a Runner has in hand when it sits down to a run.
pub(crate) struct Seat<'a> {
    pub(crate) recorder: Recorder,
    pub(crate) placement: Option<Placement>,
    pub(crate) turn: &'a StateTurn,
}

/// A run's turn with its workflow's `state`.
pub(crate) enum StateTurn {
    Unneeded,
    Now(Held),
    /// Only for a run that is left to workers, one of which starts it when its turn comes.
    Later,
}

struct Sitting<'a, 'b> {
    runner: &'a mut Runner<'b>,
    engine: Engine,
    recorder: Recorder,
    tracing: Tracing,
    running: &'a Running,
    reporter: Reporter,
    /// Dropping one tells its attempt to stop.
    stoppers: HashMap<MessageId, oneshot::Sender<()>>,
    claims: HashMap<MessageId, Claim>,
    awaiting_commit: Vec<oneshot::Sender<()>>,
    open_calls: HashMap<Ticket, Answerer>,
    calls_taken: u64,
    letters_read: usize,
    next_letters: Instant,
    is_publishing: bool,
    /// These two only with PostgreSQL.
    dispatcher: Option<Dispatcher>,
    logs: Option<LogShipper>,
}

struct Claim {
    waiter: AbortHandle,
    locks: Vec<Held>,
}

/// Returns when the run has ended or waits, and no process of it is left; or when it has been left
/// to the workers.
pub(crate) fn hold(
    runner: &mut Runner,
    engine: Engine,
    seat: Seat,
    running: Running,
) -> Result<Run, Error> {
    let (reporter, reports) = mpsc::channel();
    let Seat { mut recorder, placement, turn } = seat;
    let lock = if let StateTurn::Now(held) = turn { held.id() } else { None };
    let dispatcher = placement.and_then(|placement| {
        Dispatcher::start(runner, &engine, &mut recorder, &placement, lock, &running, &reporter)
    });
    if matches!(turn, StateTurn::Later) {
        running.runtime.block_on(running.services.sandbox.shutdown());
        let dispatch = dispatcher.map(|mut it| it.take_dispatch()).unwrap_or_default();
        let (run, step) = engine.into_step();
        recorder.commit(runner.store, &run, &step, dispatch)?;
        runner
            .observer
            .notice("it starts after another run of this workflow, which shares its `state`");
        return Ok(run);
    }
    let _watch = runner.store.cluster.as_ref().map(|cluster| {
        let (topic, reporter) = (Topic::Letters(engine.run().id), reporter.clone());
        cluster.watch(topic, move || drop(reporter.send(Report::Woken(topic))))
    });
    let mut sitting = Sitting {
        logs: recorder.lease().map(|it| LogShipper::new(it.clone(), runner.store.folder.clone())),
        next_letters: Instant::now(),
        is_publishing: false,
        dispatcher,
        tracing: Tracing::start(runner, engine.run()),
        runner,
        engine,
        recorder,
        running: &running,
        reporter,
        stoppers: HashMap::new(),
        claims: HashMap::new(),
        awaiting_commit: Vec::new(),
        open_calls: HashMap::new(),
        calls_taken: 0,
        letters_read: 0,
    };
    let outcome = sitting.go_on(&reports);
    // Locks and ownership go only after the jobs, also where the journal has failed.
    running.runtime.block_on(running.services.sandbox.shutdown());
    let Sitting { engine, recorder, claims, tracing, .. } = sitting;
    drop((recorder, claims));
    let Running { services, runtime } = running;
    runtime.shutdown_background();
    tracing.finish(runner);
    outcome?;
    if !engine.run().is_running() {
        overspending(&services, engine.run()).for_each(|text| runner.observer.notice(&text));
        runner.notify(&services.plan, engine.run(), &services.place_of(services.folder.clone()));
    }
    Ok(engine.into_run())
}

/// A hold rests on an estimate, and a provider may bill more. That is never passed over in silence.
fn overspending(services: &Services, run: &Run) -> impl Iterator<Item = String> {
    let jobs = run.jobs.values().enumerate().filter(|_| !run.sends.is_empty());
    let of_tasks = jobs.flat_map(move |(index, job)| {
        let limit = Definition::of(&services.plan, run, index).budget.max_cost;
        job.tasks().map(move |task| (format!("`{}`", task.name), run.spend_of(task).cost, limit))
    });
    let accounts = [(RUN_ACCOUNT.to_owned(), run.spend.cost, services.budget.max_cost)]
        .into_iter()
        .chain(of_tasks);
    accounts.filter_map(|(who, cost, limit)| {
        let limit = limit.filter(|&limit| cost > limit)?;
        Some(format!("{who} cost {cost}, over its `max_cost` of {limit}: the provider billed more than was held"))
    })
}

impl Sitting<'_, '_> {
    fn go_on(&mut self, reports: &mpsc::Receiver<Report>) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            self.look_around().map_err(Error::resumable(self.engine.run().id))?;
            self.commit_and_act()?;
            if !self.engine.run().is_running() || self.may_leave(started) {
                return Ok(());
            }
            for report in
                reports.recv_timeout(LETTER_INTERVAL).into_iter().chain(reports.try_iter())
            {
                self.receive(report)?;
            }
        }
    }

    /// Takes in what other processes have left.
    fn look_around(&mut self) -> Result<(), Error> {
        if self.running.services.has_lost_lease() {
            return Err(JournalError::LeaseLost.into());
        }
        if self.runner.options.cancel.load(Ordering::Relaxed) {
            self.engine.handle(Input::Cancel, Timestamp::now());
        }
        if self.next_letters <= Instant::now() {
            self.read_letters()?;
            let is_notified = self.runner.store.cluster.is_some();
            self.next_letters =
                Instant::now() + if is_notified { LOOK_INTERVAL } else { LETTER_INTERVAL };
        }
        self.logs.as_mut().map(LogShipper::ship).transpose()?;
        self.dispatcher.as_mut().map_or(Ok(()), |dispatcher| dispatcher.look(&mut self.engine))
    }

    /// An attempt that still waits for a lock is issued again by the next owner.
    fn may_leave(&self, started: Instant) -> bool {
        let has_all_locks = || self.claims.values().all(|claim| !claim.locks.is_empty());
        self.runner.options.role.is_leaving()
            && !self.is_publishing
            && (has_all_locks() || started.elapsed() > WAIT_BEFORE_LEAVING)
    }

    fn commit_and_act(&mut self) -> Result<(), Error> {
        let mut step = self.engine.step(Timestamp::now());
        let dispatch = self.dispatcher.as_mut().map(|dispatcher| {
            let locks = |task| self.claims.get(&task).into_iter().flat_map(|claim| &claim.locks);
            dispatcher
                .route(&mut self.engine, &mut step, |it| locks(it).filter_map(Held::id).collect());
            dispatcher.take_dispatch()
        });
        // Attempts get ready during the sync, and wait for it before they start anything.
        for effect in step.effects.extract_if(.., |effect| matches!(effect, Effect::Launch(_))) {
            self.perform(effect);
        }
        self.recorder.commit(
            self.runner.store,
            self.engine.run(),
            &step,
            dispatch.unwrap_or_default(),
        )?;
        for waiter in self.awaiting_commit.drain(..) {
            // It may have been cancelled meanwhile.
            let _ = waiter.send(());
        }
        step.effects.into_iter().for_each(|effect| self.perform(effect));
        self.runner.observer.committed(self.engine.run(), &step.messages);
        self.tracing.committed(self.runner, &step.messages);
        Ok(())
    }

    fn receive(&mut self, report: Report) -> Result<(), Error> {
        let input = match report {
            Report::Input(input) => input,
            Report::Durable(input, waiter) => {
                self.awaiting_commit.push(waiter);
                input
            }
            Report::Called { caller, job, request, answer } => {
                self.calls_taken += 1;
                let ticket = Ticket { caller, number: self.calls_taken };
                self.open_calls.insert(ticket, answer);
                Input::Called { ticket, job, request }
            }
            Report::Granted { task, number, hold } => {
                if let Some(dispatcher) = &mut self.dispatcher {
                    dispatcher.granted(task, number, hold);
                }
                return Ok(());
            }
            Report::Woken(Topic::Letters(_)) => {
                self.next_letters = Instant::now();
                return Ok(());
            }
            Report::Woken(_) => {
                self.dispatcher.iter_mut().for_each(Dispatcher::wake);
                return Ok(());
            }
            // The attempts of the owner hold on its account directly.
            Report::Hold { .. } | Report::Release { .. } => return Ok(()),
            Report::Locked { task, record, locks } => {
                let Some(claim) = self.claims.get_mut(&task) else { return Ok(()) };
                match locks {
                    Ok(locks) => {
                        claim.locks = locks;
                        let record =
                            record.map(|key| self.runner.store.done_record(key)).transpose()?;
                        Input::Claimed { task, record: record.flatten() }
                    }
                    Err(error) => {
                        Input::Finished { task, outcome: attempt::faulted(&error, false) }
                    }
                }
            }
        };
        if let Input::Finished { task, .. } = &input {
            self.stoppers.remove(task);
            self.logs.iter_mut().for_each(|logs| logs.end(*task));
            self.open_calls.retain(|ticket, _| ticket.caller != *task);
        }
        self.engine.handle(input, Timestamp::now());
        Ok(())
    }

    fn read_letters(&mut self) -> Result<(), Error> {
        for text in self.runner.store.journal.letters(self.engine.run().id, self.letters_read)? {
            self.letters_read += 1;
            let input = match parse("a decision", &text)? {
                Letter::Decision(decision) => Input::Decided(decision),
                Letter::Cancel { sitting } if sitting == self.engine.run().sitting => Input::Cancel,
                Letter::Cancel { .. } | Letter::Served => continue,
            };
            self.engine.handle(input, Timestamp::now());
        }
        Ok(())
    }

    fn perform(&mut self, effect: Effect) {
        let Running { services, runtime } = self.running;
        match effect {
            Effect::Launch(launch) => {
                let (stopper, stop) = oneshot::channel();
                let (committed, commit) = oneshot::channel();
                self.stoppers.insert(launch.message.id, stopper);
                self.awaiting_commit.push(committed);
                self.logs.iter_mut().for_each(|logs| logs.begin(launch.message.id));
                runtime.spawn(attempt::perform(
                    services.clone(),
                    *launch,
                    self.reporter.clone(),
                    stop,
                    Some(commit),
                ));
            }
            Effect::Abort { task } => drop(self.stoppers.remove(&task)),
            Effect::Claim { task, job, record } => self.claim(task, &job, record),
            Effect::Release { task } => {
                if let Some(claim) = self.claims.remove(&task) {
                    claim.waiter.abort();
                }
            }
            Effect::Answer { ticket, answer } => {
                if let Some(caller) = self.open_calls.remove(&ticket) {
                    // It may be ending.
                    let _ = caller.send(answer);
                }
            }
            Effect::Publish(jobs) => {
                self.is_publishing = true;
                let run = self.engine.run();
                // Nobody would look for it on a worker's own disk. `fetch` gets it from the store.
                let is_astray =
                    self.runner.options.role.is_worker() && !Path::new(&run.start.out).is_dir();
                let published =
                    if is_astray { Ok(None) } else { publish(run, &jobs, &*services.blobs) };
                // The receiver outlives the sitting.
                let _ = self
                    .reporter
                    .send(Report::Input(Input::Published(published.map_err(|it| it.to_string()))));
            }
        }
    }

    fn claim(&mut self, task: MessageId, job: &Job, record: Option<IdempotencyKey>) {
        let Running { services, runtime } = self.running;
        let store = &self.runner.store;
        let writes = matches!(job.process.workspace, Workspace::Write);
        // Everyone takes them in this order, and one of each kind at most, so nobody deadlocks.
        let wanted = [
            record.map(|key| store.lock("once", &key.to_string())),
            job.lock.as_ref().map(|name| store.lock("named", name)),
            writes.then(|| store.lock("workdir", &services.workdir(job).to_string_lossy())),
        ];
        let take_all = async move {
            let mut locks = Vec::new();
            for lock in wanted.iter().flatten() {
                locks.push(lock.take().await?);
            }
            Ok(locks)
        };
        let reporter = self.reporter.clone();
        let waiter = runtime.spawn(async move {
            drop(reporter.send(Report::Locked { task, record, locks: take_all.await }))
        });
        self.claims.insert(task, Claim { waiter: waiter.abort_handle(), locks: Vec::new() });
    }
}

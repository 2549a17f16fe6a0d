//! One attempt at a task. Every job goes this way: stage, launch, collect, verify.

mod agent;
mod calls;
mod collect;
mod connect;
mod coverage;
mod evidence;
mod keeper;
mod launch;
mod ledger;
mod output;
mod secrets;
mod stage;
mod stand_in;
mod usage;
mod verify;
mod wiretap;

use std::{ffi::OsString, path::PathBuf, sync::Arc};

pub(crate) use evidence::Watcher;
pub(crate) use launch::argv_of;
use sekisho_engine::{Input, Launch, Outcome, Prospect};
use sekisho_gate::Session;
use sekisho_protocol::{Event, Refusal, code};
use sekisho_sandbox::{Cell, Folder};
use sekisho_workflow::{Job, Kind, Network};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
pub use wiretap::{Scene, Wiretap};

use self::{
    agent::Conversation, calls::Calls, evidence::Witness, launch::Invocation, output::Output,
    secrets::Secrets, verify::Verdict,
};
use crate::{
    Error, StandIn,
    egress::Egress,
    services::Services,
    sitting::{Report, Reporter},
    workspace,
};

struct Attempt<'a> {
    services: &'a Services,
    job: &'a Job,
    launch: &'a Launch,
    reporter: &'a Reporter,
    /// For what works beside the attempt: an error sent here ends it.
    faults: mpsc::Sender<Error>,
    cell: Cell,
    /// Its way through the gate, if it may reach a model.
    session: Option<Session>,
    /// Stores what goes that way, unless that is turned off.
    keeper: Option<keeper::Keeper>,
    /// That way leads to a subscription.
    has_login: bool,
    egress: Egress,
    /// Its way to its `delegates`, if it has any.
    calls: Option<Calls>,
    secrets: &'a Secrets,
    output: Output<'a>,
    /// What every command of the attempt is given.
    env: Vec<(String, OsString)>,
    cwd: PathBuf,
    /// The commit that its private clone started from.
    base_commit: Option<String>,
    /// Set when the first command is launched.
    launched_at: Option<Instant>,
    /// Until its task is known to be in the journal.
    commit: Option<oneshot::Receiver<()>>,
}

/// Why an attempt ends without a result.
enum Stop {
    Refused(Refusal, Prospect),
    Aborted,
    Fault(Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal, Prospect::Lasting)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl From<sekisho_sandbox::Error> for Stop {
    fn from(error: sekisho_sandbox::Error) -> Self {
        use sekisho_sandbox::Error::{NeedsFull, NotExecutable, NotFound, Path};
        match error {
            NotFound { .. } | NotExecutable { .. } => {
                code::COMMAND_NOT_FOUND.because(error.to_string()).into()
            }
            NeedsFull { .. } | Path { .. } => {
                code::SANDBOX_UNAVAILABLE.because(error.to_string()).into()
            }
            _ => Self::Fault(error.into()),
        }
    }
}

impl Stop {
    fn outcome(self, started: bool) -> Outcome {
        match self {
            Self::Refused(refusal, _) if !started => Outcome::NotStarted(refusal),
            Self::Refused(refusal, prospect) => Outcome::Refused { refusal, prospect },
            Self::Aborted => Outcome::Aborted { started },
            Self::Fault(error) => faulted(&error, started),
        }
    }
}

pub(crate) fn faulted(error: &Error, started: bool) -> Outcome {
    Outcome::Faulted { error: error.to_string(), started }
}

/// Reports the outcome once no process of the attempt is left and each of its sends is settled.
/// It is aborted when the other end of `stop` is dropped.
///
/// With `commit`, its task is still on its way into the journal. Until that is there, it only fills
/// a private folder, and starts nothing.
pub(crate) async fn perform(
    services: Arc<Services>,
    launch: Launch,
    reporter: Reporter,
    mut stop: oneshot::Receiver<()>,
    commit: Option<oneshot::Receiver<()>>,
) {
    let job = &*launch.job;
    let no_network = Network::Hosts(Vec::new());
    let network = if services.rehearsal.is_some() { &no_network } else { &job.process.network };
    let egress = Egress::new(network, || services.gate.provider_hosts());
    let open = async {
        if !launch.pause.is_zero() {
            tokio::time::sleep(launch.pause).await;
        }
        let stand_in = services.stand_in(&launch)?;
        Ok((services.sandbox.open(&services.policy(job, &egress)).await?, stand_in))
    };
    let finish = |outcome| {
        drop(reporter.send(Report::Input(Input::Finished { task: launch.message.id, outcome })))
    };
    let (cell, stand_in) = match unless_stopped(open, &mut stop).await {
        Ok(opened) => opened,
        Err(stop) => return finish(stop.outcome(false)),
    };
    let secrets = Secrets::new(
        job.process.secrets.iter().filter_map(|name| services.secrets.get_key_value(name)),
    );
    let (faults, mut faulted_aside) = mpsc::channel(1);
    let mut attempt = Attempt {
        faults,
        services: &services,
        launch: &launch,
        reporter: &reporter,
        output: Output::new(
            services.state.log(launch.message.id).writer(services.lease.is_some()),
            &secrets,
            services.share_streams,
        ),
        secrets: &secrets,
        session: None,
        keeper: None,
        calls: None,
        has_login: false,
        env: Vec::new(),
        cwd: services.workdir(job),
        base_commit: None,
        launched_at: None,
        commit,
        job,
        cell,
        egress,
    };
    let work = async {
        tokio::select! {
            ended = attempt.run(stand_in) => ended,
            Some(error) = faulted_aside.recv() => Err(error.into()),
        }
    };
    let ended = unless_stopped(work, &mut stop).await;
    attempt.cell.kill().await;
    attempt.disconnect().await;
    finish(ended.unwrap_or_else(|stop| stop.outcome(attempt.launched_at.is_some())));
}

async fn unless_stopped<T>(
    work: impl Future<Output = Result<T, Stop>>,
    stop: &mut oneshot::Receiver<()>,
) -> Result<T, Stop> {
    tokio::select! {
        biased;
        done = work => done,
        _ = stop => Err(Stop::Aborted),
    }
}

impl Attempt<'_> {
    async fn run(&mut self, mut stand_in: Option<StandIn>) -> Result<Outcome, Stop> {
        let staged = self.stage().await?;
        // A stand-in reads nothing, so there is no evidence for or against its report.
        let witness = if stand_in.is_some() { None } else { self.witness(&staged)? };
        let gate_env = self.connect(witness.as_ref().map(Witness::coverage), stand_in.is_some())?;
        let mut conversation = match &self.job.kind {
            Kind::Agent(agent) if stand_in.is_none() => {
                Some(Conversation::begin(self, agent, &staged, gate_env)?)
            }
            _ => None,
        };
        let (mut repairs, mut violations) = (0, Vec::new());
        loop {
            let invocation = match (stand_in.take(), &mut conversation, &self.job.kind) {
                (Some(stand_in), ..) => self.play(stand_in, repairs)?,
                (_, Some(conversation), _) => conversation.next_turn(self, &violations)?,
                (.., Kind::Run(command)) => {
                    Invocation::of_job(command, self.services.share_streams)
                }
                _ => unreachable!("a question is never launched"),
            };
            let garbled_refusal = self.take_turn(invocation).await?;
            self.write_patch().await?;
            // Another turn is another start, which an irreversible job never gets unasked.
            let may_repair = !self.job.irreversible
                && matches!(&self.job.kind, Kind::Agent(agent) if repairs < agent.repairs);
            match self.verify(garbled_refusal, witness.as_ref(), repairs)? {
                Verdict::Accepted(outcome) => return Ok(outcome),
                Verdict::Rejected { repairable: Some(list), .. } if may_repair => violations = list,
                Verdict::Rejected { refusal, .. } => return Err(refusal.into()),
            }
            repairs += 1;
            stand_in = self.services.stand_in(self.launch)?;
        }
    }

    /// Git runs in the sandbox, since the clone's settings and hooks are the job's by now.
    async fn write_patch(&mut self) -> Result<(), Stop> {
        let Some(commit) = &self.base_commit else { return Ok(()) };
        let (clone, staging) =
            (self.cell.folder(Folder::Workspace), self.cell.folder(Folder::Staging));
        let contents = self.cell.folder(Folder::Tmp).inside.join(collect::CHANGED_CONTENTS);
        let contents = (!self.job.process.secrets.is_empty()).then_some(&*contents);
        let command = workspace::changes_command(&clone.inside, commit, &staging.inside, contents);
        self.run_aside(command).await.map_err(|stop| match stop {
            Stop::Refused(refusal, _) if code::COMMAND_FAILED.is(&refusal) => {
                code::WORKSPACE_FAILED
                    .because(format!("cannot read the clone's change: {}", refusal.reason))
                    .into()
            }
            other => other,
        })
    }

    /// Comes before any process is given something to do.
    async fn await_permission(&mut self) -> Result<(), Stop> {
        if let Some(commit) = self.commit.take() {
            commit.await.map_err(|_| Stop::Aborted)?;
        }
        if self.services.has_lost_lease() { Err(Stop::Aborted) } else { Ok(()) }
    }

    fn note(&self, event: Event) {
        // If the sitting is over, so is this attempt.
        let _ =
            self.reporter.send(Report::Input(Input::Noted { task: self.launch.message.id, event }));
    }
}

/// Keeps slow work from holding up other attempts. Handing over the thread has a cost of its own.
fn blocking_if<T>(is_slow: bool, work: impl FnOnce() -> T) -> T {
    if is_slow { tokio::task::block_in_place(work) } else { work() }
}

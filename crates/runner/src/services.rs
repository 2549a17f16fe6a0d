//! What the attempts of one sitting share. Whatever is missing is found here, before any job starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sekisho_engine::Run;
use sekisho_gate::{Account, Gate};
use sekisho_protocol::{Budget, RunId, RunStart, Usd};
use sekisho_sandbox::{Level, Limits, Policy, Sandbox};
use sekisho_store::{Blobs, Lease};
use sekisho_telemetry::Propagator;
use sekisho_workflow::{Job, Kind, Plan, Workspace};
use tokio::runtime::Runtime;

use crate::{
    Error, Rehearsal, Runner, Store, Wiretap, attempt::Watcher, cluster::Scratch, egress::Egress,
    error::Context, inputs::expand, login, rehearsal::made_up_secret, store::StateFolder,
};

/// How a refusal names the account of the whole run.
pub const RUN_ACCOUNT: &str = "the run";

pub(crate) struct Services {
    pub(crate) plan: Arc<Plan>,
    pub(crate) sandbox: Sandbox,
    pub(crate) gate: Gate,
    /// The workflow's, with any `--max-cost`.
    pub(crate) budget: Budget,
    pub(crate) account: Arc<Account>,
    pub(crate) blobs: Arc<dyn Blobs>,
    pub(crate) state: StateFolder,
    /// The workflow's folder.
    pub(crate) folder: PathBuf,
    pub(crate) secrets: BTreeMap<String, String>,
    pub(crate) watcher: Watcher,
    pub(crate) propagator: Propagator,
    pub(crate) share_streams: bool,
    pub(crate) exec: bool,
    pub(crate) rehearsal: Option<Arc<Rehearsal>>,
    pub(crate) wiretap: Option<Arc<dyn Wiretap>>,
    pub(crate) hidden: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    /// The workdirs of the jobs with `workspace: write`.
    writable: Vec<PathBuf>,
    scratch: Option<Scratch>,
    pub(crate) lease: Option<Lease>,
}

/// What sets one process's part in a run apart from another's.
pub(crate) struct Site<'a> {
    /// Whether a job runs in this process.
    pub(crate) takes: &'a dyn Fn(&Job) -> bool,
    pub(crate) scratch: Option<Scratch>,
    /// No job outlives it.
    pub(crate) lease: Option<Lease>,
    /// Replaces the workflow's.
    pub(crate) max_cost: Option<Usd>,
    /// Otherwise the run's owner is asked for each hold.
    pub(crate) keeps_account: bool,
}

/// The services, and the threads on which they run.
pub(crate) struct Running {
    pub(crate) services: Arc<Services>,
    pub(crate) runtime: Runtime,
}

impl Services {
    /// `earlier` is the run as it stands, if it is being resumed.
    pub(crate) fn start(
        runner: &mut Runner,
        id: RunId,
        plan: &Arc<Plan>,
        start: &RunStart,
        earlier: Option<&Run>,
        site: Site<'_>,
    ) -> Result<Running, Error> {
        let folder = PathBuf::from(&start.folder);
        let Site { takes, scratch, lease, max_cost, keeps_account } = site;
        let mut to_run = still_to_run(plan, earlier);
        to_run.retain(|job| takes(job));
        let rehearsal = runner.options.rehearsal.clone();
        let (gate, secrets) = if rehearsal.is_some() {
            let names = to_run.iter().flat_map(|job| &job.process.secrets);
            let secrets = names.map(|name| (name.clone(), made_up_secret(name)));
            (Gate::offline(&plan.providers)?, secrets.collect())
        } else {
            to_run.iter().try_for_each(|job| check_needs(runner.store, job))?;
            let own_folder =
                scratch.as_ref().map_or(folder.clone(), |it| it.place_of(folder.clone()));
            (open_gate(plan, &to_run, &own_folder)?, read_secrets(&to_run)?)
        };
        let budget = Budget { max_cost: max_cost.or(plan.budget.max_cost), ..plan.budget.clone() };
        let spent = earlier
            .iter()
            .flat_map(|run| run.sends.values())
            .map(|it| (it.send.model_name(), it.send.spend()));

        let state = runner.store.folder.clone();
        if to_run.iter().any(|job| matches!(job.process.workspace, Workspace::Write)) {
            // Only what exists can be kept from a job.
            fs::create_dir_all(&start.out).on("create", Path::new(&start.out))?;
        }
        if earlier.is_some() {
            runner.store.remove_cells(&id.to_string())?;
        }
        let options = sekisho_sandbox::Options {
            level: runner.options.sandbox.or_else(|| recorded_level(earlier?)),
            cells: scratch.as_ref().map_or_else(
                || state.cells().join(format!("{id}-{}", std::process::id())),
                Scratch::cells,
            ),
        };
        let runtime = Runtime::new().to("start threads")?;
        let sandbox = runtime.block_on(Sandbox::start(options))?;
        // A job's connections are the Runner's too. Jobs keep the usual limit, which the launcher has.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        if let Some(reason) = sandbox.fallback_reason() {
            runner.observer.notice(&format!(
                "using the `reduced` sandbox, since {reason}; see `sekisho doctor`"
            ));
        }

        let definitions = start.definitions.keys().map(|path| folder.join(path));
        let jobs = plan.jobs_at_any_depth().into_iter().map(|(_, job)| job);
        let writers = jobs.filter(|job| matches!(job.process.workspace, Workspace::Write));
        // A rehearsal has a state folder of its own, and the user's stays hidden too.
        let usual_state =
            rehearsal.as_ref().and_then(|_| Store::usual_folder().ok()?.canonicalize().ok());
        let services = Self {
            writable: writers
                .map(|job| expand(&job.process.workdir, &folder.join(&job.process.folder)))
                .collect(),
            plan: plan.clone(),
            account: match keeps_account {
                true => Account::resume(RUN_ACCOUNT, &budget, spent),
                false => Account::elsewhere(&budget),
            },
            blobs: runner.store.blobs.clone(),
            watcher: Watcher::default(),
            propagator: Propagator::new(id, start, &mut |text| runner.observer.notice(text)),
            share_streams: runner.options.share_streams,
            exec: start.exec,
            hidden: login::files()
                .chain(runner.store.own_folders())
                .chain([start.out.clone().into()])
                .chain(usual_state)
                .collect(),
            wiretap: runner.options.wiretap.clone(),
            rehearsal,
            protected: definitions.chain(start.input_paths.iter().map(PathBuf::from)).collect(),
            sandbox,
            gate,
            budget,
            state,
            folder,
            secrets,
            scratch,
            lease,
        };
        let services = Arc::new(services);
        if let Some(lease) = services.lease.clone() {
            // Whatever else this process is stuck in, its jobs are gone before another has them.
            let services = Arc::downgrade(&services);
            runtime.spawn(async move {
                lease.lost().await;
                if let Some(services) = services.upgrade() {
                    services.sandbox.shutdown().await;
                }
            });
        }
        Ok(Running { services, runtime })
    }

    /// As a process may find on waking from a pause.
    pub(crate) fn has_lost_lease(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::is_lost)
    }

    /// Like [`Self::path`], but a worker's copy of the folder has no history to clone.
    pub(crate) fn repository(&self, job: &Job, path: &str) -> PathBuf {
        match self.scratch {
            Some(_) => expand(path, &self.folder.join(&job.process.folder)),
            None => self.path(job, path),
        }
    }

    /// A path that the job's own workflow file gives.
    pub(crate) fn path(&self, job: &Job, path: impl AsRef<Path>) -> PathBuf {
        self.place_of(expand(path, &self.folder.join(&job.process.folder)))
    }

    /// In a rehearsal and on a worker, a path may lead into a copy.
    pub(crate) fn place_of(&self, path: PathBuf) -> PathBuf {
        match (&self.rehearsal, &self.scratch) {
            (Some(rehearsal), _) => rehearsal.copies.place_of(path),
            (None, Some(scratch)) => scratch.place_of(path),
            (None, None) => path,
        }
    }

    pub(crate) fn workdir(&self, job: &Job) -> PathBuf {
        let workdir = self.path(job, &job.process.workdir);
        // If it is missing, the sandbox says so.
        workdir.canonicalize().unwrap_or(workdir)
    }

    pub(crate) fn policy(&self, job: &Job, egress: &Egress) -> Policy {
        let process = &job.process;
        let workdir = self.path(job, &process.workdir);
        let workdir_writable = matches!(process.workspace, Workspace::Write)
            && self.rehearsal.as_ref().is_none_or(|it| it.copies.hold(&workdir));
        let placed =
            |paths: &[PathBuf]| paths.iter().map(|path| self.place_of(path.clone())).collect();
        let sekisho_workflow::Limits { processes, memory_bytes, disk_bytes } = process.limits;
        let gate_port = (!process.providers.is_empty()).then_some(0);
        let calls_port = (!job.delegates.is_empty()).then_some(0);
        Policy {
            workdir: Some(workdir),
            workdir_writable,
            read: process.read.iter().map(|path| self.path(job, path)).collect(),
            hidden: self.hidden.clone(),
            protected: if workdir_writable { placed(&self.protected) } else { Vec::new() },
            untrusted: placed(&self.writable),
            runs_sekisho: matches!(job.kind, Kind::Agent(_)) || calls_port.is_some(),
            ports: gate_port.into_iter().chain(calls_port).chain(egress.ports()).collect(),
            limits: Limits { processes, memory_bytes, disk_bytes },
        }
    }
}

/// So that approving the last step does not ask for the keys of the first.
fn still_to_run<'a>(plan: &'a Plan, earlier: Option<&Run>) -> Vec<&'a Job> {
    let is_open = |job: usize| {
        earlier
            .map(|run| &run.jobs[job].whole)
            .is_none_or(|it| !it.is_concluded() || it.is_failure())
    };
    let has_no_turn = |job: &Job| job.is_fallback || job.on_demand.is_some();
    let mut may_run: Vec<_> = plan
        .jobs
        .iter()
        .enumerate()
        .map(|(index, job)| is_open(index) || has_no_turn(job))
        .collect();
    for (sender, job) in plan.jobs.iter().enumerate() {
        let body =
            job.send_back.iter().filter(|_| is_open(sender)).flat_map(|send_back| &send_back.body);
        body.for_each(|&member| may_run[member] = true);
    }
    let jobs = plan.jobs.iter().zip(may_run).filter_map(|(job, may_run)| may_run.then_some(job));
    jobs.flat_map(|job| plan.with_inner_jobs(job)).map(|(_, job)| job).collect()
}

fn recorded_level(run: &Run) -> Option<Level> {
    [Level::Full, Level::Reduced, Level::None]
        .into_iter()
        .find(|level| level.to_string() == run.sandbox)
}

/// Whether this process could run the job, keys included.
pub(crate) fn check_can_run(store: &Store, plan: &Plan, job: &Job) -> Result<(), Error> {
    check_needs(store, job)?;
    read_secrets(&[job])?;
    gate_with_keys(plan, &[job]).map(drop)
}

fn check_needs(store: &Store, job: &Job) -> Result<(), Error> {
    if let Some(name) = job.process.secrets.iter().find(|name| store.is_opened_by(name)) {
        return Err(Error::Invalid(format!(
            "job `{}` cannot have {name}, which opens Sekisho's own store: give it credentials of \
             its own, under another name",
            job.name
        )));
    }
    check_agent_is_installed(job)?;
    store.check_ports(job)
}

fn gate_with_keys(plan: &Plan, jobs: &[&Job]) -> Result<Gate, Error> {
    let gate = Gate::new(&plan.providers, &|name| env::var(name).ok())?;
    for job in jobs {
        let logged_in = login::gate_for(job, plan, &gate)?;
        for provider in job.process.providers.iter().filter(|&provider| provider != LOCAL) {
            logged_in.as_ref().unwrap_or(&gate).check_key(provider)?;
        }
    }
    Ok(gate)
}

fn open_gate(plan: &Plan, jobs: &[&Job], folder: &Path) -> Result<Gate, Error> {
    let gate = gate_with_keys(plan, jobs)?;
    let models = jobs.iter().filter_map(|job| job.kind.model().cloned());
    let providers = || jobs.iter().flat_map(|job| &job.process.providers);
    if providers().any(|provider| provider == LOCAL) {
        // A script names its model only when it sends, so it gets those that a budget mentions.
        let budgets = jobs.iter().map(|job| &job.budget).chain([&plan.budget]);
        let mentioned =
            budgets.flat_map(|budget| budget.models.keys()).filter_map(|name| name.parse().ok());
        let local = models
            .chain(mentioned)
            .filter(|model| model.provider == LOCAL && !model.name.contains('*'));
        if gate.api(LOCAL).is_none() {
            host_local_models(&gate, local.map(|model| model.name).collect(), folder)?;
        }
        gate.check_key(LOCAL)?;
    }
    Ok(gate)
}

const LOCAL: &str = "local";

#[cfg(feature = "local")]
fn host_local_models(gate: &Gate, names: BTreeSet<String>, folder: &Path) -> Result<(), Error> {
    use sekisho_local_model::{LocalModel, router};

    let load = |name: String| LocalModel::load(&name, folder).map(|model| (name, model));
    let models = names.into_iter().map(load).collect::<Result<Vec<_>, _>>();
    let models = models.map_err(|error| Error::Invalid(error.to_string()))?;
    let windows: BTreeMap<_, _> =
        models.iter().map(|(name, model)| (name.clone(), model.context_tokens())).collect();
    gate.host(LOCAL, router(models), move |name| windows.get(name).copied());
    Ok(())
}

/// The gate then says that this build has no such provider.
#[cfg(not(feature = "local"))]
fn host_local_models(_: &Gate, _: BTreeSet<String>, _: &Path) -> Result<(), Error> {
    Ok(())
}

fn check_agent_is_installed(job: &Job) -> Result<(), Error> {
    let Kind::Agent(agent) = &job.kind else { return Ok(()) };
    let Some(program) = agent.program.program() else { return Ok(()) };
    let path = env::var_os("PATH").unwrap_or_default();
    // An earlier job may yet build one that the job finds by a path of its own.
    let finds_its_own = program.contains('/') || job.process.env.contains_key("PATH");
    if finds_its_own || env::split_paths(&path).any(|folder| folder.join(program).is_file()) {
        return Ok(());
    }
    let job = &job.name;
    Err(Error::Invalid(format!("job `{job}` needs the agent `{program}`: install it on PATH")))
}

fn read_secrets(jobs: &[&Job]) -> Result<BTreeMap<String, String>, Error> {
    let named =
        jobs.iter().flat_map(|job| job.process.secrets.iter().map(|name| (&job.name, name)));
    let read = |(job, name): (&String, &String)| match env::var(name) {
        Ok(value) if !value.is_empty() => Ok((name.clone(), value)),
        _ => Err(Error::Invalid(format!(
            "job `{job}` needs the secret {name}: set it in Sekisho's environment"
        ))),
    };
    named.map(read).collect()
}

//! What a worker has set up for the runs whose jobs it is doing.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs,
    path::Path,
    ptr,
    sync::Arc,
    time::{Duration, Instant},
};

use sekisho_engine::Launch;
use sekisho_protocol::RunId;
use sekisho_store::Lease;
use sekisho_workflow::Job;

use super::{
    Scratch, Worker,
    wire::{Order, Terms},
};
use crate::{
    Error, Runner, Store,
    definitions::stored_plan,
    services::{Running, Services, Site, check_can_run},
};

/// Longer than the gap between one job of a run and the next.
const KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sites {
    prepared: HashMap<(RunId, Terms), Prepared>,
    /// Failing can take long, and holds up the whole worker. So tasks that come together share it.
    failures: HashMap<RunId, String>,
}

struct Prepared {
    running: Running,
    /// What this machine lacks for a job, by that job's address in the plan.
    lacks: HashMap<usize, String>,
    used_at: Instant,
}

impl Sites {
    pub(super) fn prepare(
        &mut self,
        worker: &Worker,
        store: &mut Store,
        lease: &Lease,
        run: RunId,
        order: Order,
    ) -> Result<(&Running, Launch), Error> {
        if let Some(failure) = self.failures.get(&run) {
            return Err(Error::Invalid(failure.clone()));
        }
        let Prepared { running, lacks, used_at } = match self.prepared.entry((run, order.terms)) {
            Entry::Occupied(site) => site.into_mut(),
            Entry::Vacant(gap) => {
                let site = Prepared::new(worker, store, lease, run, order.terms);
                gap.insert(
                    site.inspect_err(|error| _ = self.failures.insert(run, error.to_string()))?,
                )
            }
        };
        *used_at = Instant::now();
        let launch = order.into_launch(&running.services.plan).ok_or_else(|| {
            Error::Invalid(
                "the task is not of the run's workflow, which is a bug in Sekisho".into(),
            )
        })?;
        match lacks.get(&address(&launch.job)) {
            Some(lack) => Err(Error::Invalid(format!("{lack}; or give the job a `runs_on`"))),
            None => Ok((running, launch)),
        }
    }

    pub(super) fn forget_failures(&mut self) {
        self.failures.clear();
    }

    pub(super) fn close_idle(&mut self) {
        let is_idle = |_: &_, site: &mut Prepared| {
            // Each attempt holds the services.
            if Arc::strong_count(&site.running.services) > 1 {
                site.used_at = Instant::now();
            }
            site.used_at.elapsed() > KEPT_FOR
        };
        self.prepared.extract_if(is_idle).for_each(close);
    }
}

/// Returns once no process of any job is left.
impl Drop for Sites {
    fn drop(&mut self) {
        self.prepared.drain().for_each(close);
    }
}

fn close(((run, _), site): ((RunId, Terms), Prepared)) {
    let Running { services, runtime } = site.running;
    runtime.block_on(services.sandbox.shutdown());
    runtime.shutdown_timeout(Duration::from_secs(1));
    // It is empty, unless a log could not be sent.
    let _ = fs::remove_dir(services.state.logs(run));
}

impl Prepared {
    fn new(
        worker: &Worker,
        store: &mut Store,
        lease: &Lease,
        run: RunId,
        terms: Terms,
    ) -> Result<Self, Error> {
        let start = store.begin(run)?.0.start;
        let plan = stored_plan(&start)?;
        if terms.parcel.is_none() && !Path::new(&start.folder).is_dir() {
            return Err(Error::Invalid(format!(
                "a workflow with `workspace: write` works on its real folder: mount {} here too",
                start.folder
            )));
        }
        let is_ours = |job: &Job| job.runs_on.iter().all(|label| worker.labels.contains(label));
        let ours = plan.jobs_at_any_depth().into_iter().filter(|(_, job)| is_ours(job));
        let lack =
            |(_, job)| Some((address(job), check_can_run(store, &plan, job).err()?.to_string()));
        let lacks: HashMap<_, _> = ours.filter_map(lack).collect();
        let site = Site {
            takes: &|job| is_ours(job) && !lacks.contains_key(&address(job)),
            scratch: Some(Scratch::new(store, terms.parcel, &plan, &start)?),
            lease: Some(lease.clone()),
            max_cost: terms.max_cost,
            keeps_account: false,
        };
        let (options, observer) = (worker.options(Arc::default()), &mut worker.clone());
        let runner = &mut Runner { store, options, observer };
        let running = Services::start(runner, run, &plan, &start, None, site)?;
        Ok(Self { running, lacks, used_at: Instant::now() })
    }
}

fn address(job: &Job) -> usize {
    ptr::from_ref(job).addr()
}

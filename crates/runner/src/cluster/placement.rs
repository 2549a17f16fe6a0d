//! Which machines a run may use.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use sekisho_engine::{Engine, Run};
use sekisho_protocol::{Digest, RunId, RunStart, RunStatus};
use sekisho_store::{Cluster, Offer};
use sekisho_workflow::{Job, Plan, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Scratch, parcel};
use crate::{
    Error, Runner, Store,
    definitions::{stored_plan, utf8},
    error::Context,
    publish::publish,
    store::parse,
};

pub(crate) const PLACEMENT_RECORDS: &str = "placement/";

/// What this process is to the runs that it starts or takes up.
#[derive(Clone, Default)]
pub enum Role {
    /// It stays until the run ends or waits.
    #[default]
    Attend,
    /// It queues what is ready, and leaves the rest to the workers.
    Detach,
    /// It is a worker, and leaves the run to another once the flag is set.
    Worker(Arc<AtomicBool>),
}

impl Role {
    pub(crate) fn is_leaving(&self) -> bool {
        match self {
            Self::Attend => false,
            Self::Detach => true,
            Self::Worker(leave) => leave.load(Ordering::Relaxed),
        }
    }

    pub(crate) fn is_worker(&self) -> bool {
        matches!(self, Self::Worker(_))
    }
}

/// Kept beside a run that workers may work on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// The workflow's folder. Without it, a worker must have that folder at its own path.
    pub(crate) parcel: Option<Digest>,
    /// Even jobs without `runs_on` go to workers, whoever owns the run.
    pub(super) detached: bool,
    /// `--jobs`.
    pub(crate) slots: Option<usize>,
}

impl Placement {
    pub(crate) fn key(run: RunId) -> String {
        format!("{PLACEMENT_RECORDS}{run}")
    }

    pub(super) fn record(&self, run: RunId) -> (String, Option<String>) {
        (Self::key(run), Some(json!(self).to_string()))
    }

    /// Whether the owner itself runs the jobs that have no `runs_on`.
    pub(super) fn keeps_plain_jobs(&self, role: &Role) -> bool {
        !self.detached && !role.is_worker()
    }

    pub(crate) fn keeps(&self, job: &Job, role: &Role) -> bool {
        job.runs_on.is_empty() && self.keeps_plain_jobs(role)
    }

    /// For an owner on a machine where the workflow's folder is not, or is another.
    pub(crate) fn scratch(
        &self,
        runner: &Runner,
        plan: &Plan,
        start: &RunStart,
    ) -> Result<Option<Scratch>, Error> {
        let role = &runner.options.role;
        let is_needed = self.keeps_plain_jobs(role) || plan.notify.is_some();
        let is_abroad = role.is_worker() || !Path::new(&start.folder).is_dir();
        let parcel = self.parcel.filter(|_| is_needed);
        is_abroad.then(|| Scratch::new(runner.store, parcel, plan, start)).transpose()
    }
}

impl Store {
    /// `wish` is what needs it, for the error.
    pub(super) fn cluster_for(&self, wish: &str) -> Result<Cluster, Error> {
        let missing = |what: &str| Error::Invalid(format!("{wish} needs {what}"));
        let cluster = self.cluster.clone().ok_or_else(|| {
            missing("a journal that machines can share: set SEKISHO_JOURNAL to a postgres:// URL")
        })?;
        self.shared.as_ref().map(|_| cluster).ok_or_else(|| {
            missing("files that machines can share: set SEKISHO_BLOBS to an s3:// URL or a shared folder")
        })
    }

    /// Publishes a run that has succeeded once more, in `out` on this machine.
    pub fn fetch(&self, mut run: Run, out: &Path) -> Result<Option<String>, Error> {
        if run.status != RunStatus::Succeeded {
            let (id, status) = (run.id, run.status);
            return Err(Error::Invalid(format!(
                "run {id} is {status}, and only one that succeeded is published: see `sekisho show {id}`"
            )));
        }
        let jobs = Engine::published_jobs(stored_plan(&run.start)?, run.clone());
        Arc::make_mut(&mut run.start).out = utf8(&std::path::absolute(out).on("find", out)?)?;
        publish(&run, &jobs, &*self.blobs)
    }

    /// The live ones.
    pub fn workers(&self) -> Result<Vec<Offer>, Error> {
        Ok(self.cluster.as_ref().map(Cluster::workers).transpose()?.unwrap_or_default())
    }
}

impl Runner<'_> {
    /// `None` keeps the run to this process. With `is_afresh`, workers get the folder as it is now.
    pub(crate) fn place(
        &mut self,
        id: RunId,
        plan: &Plan,
        start: &RunStart,
        is_afresh: bool,
    ) -> Result<Option<Placement>, Error> {
        let any_job =
            |is: fn(&Job) -> bool| plan.jobs_at_any_depth().iter().any(|(_, job)| is(job));
        if self.store.cluster.is_some() {
            self.store.check_blobs()?;
        }
        let is_test = self.options.rehearsal.is_some();
        let has_labels = !is_test && any_job(|job| !job.runs_on.is_empty());
        let detaches = matches!(self.options.role, Role::Detach);
        if detaches {
            self.store.cluster_for("`--detach`")?;
        } else if self.store.cluster.is_none() || is_test || start.exec {
            if has_labels {
                self.observer.notice("SQLite has no workers, so jobs with `runs_on` run here too");
            }
            return Ok(None);
        }
        let earlier = self.store.journal.record(&Placement::key(id))?;
        let earlier = earlier.map(|it| parse::<Placement>("a run's placement", &it)).transpose()?;
        let is_needed = detaches || has_labels || earlier.is_some();
        // A copy would take the job's changes with it.
        let is_in_place = any_job(|job| matches!(job.process.workspace, Workspace::Write));
        if !is_needed && (is_in_place || self.store.shared.is_none()) {
            return Ok(None);
        }
        if !detaches {
            self.store.cluster_for(if has_labels { "`runs_on`" } else { "this run" })?;
        }
        let parcel = match &earlier {
            Some(earlier) if !is_afresh || !Path::new(&start.folder).is_dir() => earlier.parcel,
            _ if is_in_place => None,
            _ => match parcel::pack(self.store, plan, start) {
                Err(error) if !is_needed => {
                    self.observer.notice(&format!("no worker can take this run over: {error}"));
                    return Ok(None);
                }
                packed => Some(packed?),
            },
        };
        if earlier.is_none() {
            // A worker publishes only where it finds this folder.
            fs::create_dir_all(&start.out).on("create", Path::new(&start.out))?;
        }
        Ok(Some(Placement {
            detached: detaches || earlier.as_ref().is_some_and(|earlier| earlier.detached),
            slots: self.options.slots.or(earlier.and_then(|earlier| earlier.slots)),
            parcel,
        }))
    }
}

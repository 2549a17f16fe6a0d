//! Locks among the Runners that share a journal. Those of one that dies are freed: with SQLite by
//! the kernel, at once, and with PostgreSQL when its lease runs out.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use sekisho_protocol::{Digest, RunId};
use sekisho_store::{Cluster, Lease, LockId};

use crate::{Error, Store, error::Context, store::StateFolder};

/// A blocked `flock` cannot be cancelled, so waiting is done by asking again.
const POLL: Duration = Duration::from_millis(15);
const DATABASE_POLL: Duration = Duration::from_millis(100);
const OWNER: &str = "run";

pub(crate) enum Lock {
    File(PathBuf),
    /// It may have been left with `run`, from which that run's next owner takes it.
    Row {
        cluster: Cluster,
        name: String,
        run: Option<RunId>,
    },
}

/// Dropping it frees the lock.
pub(crate) enum Held {
    File { path: PathBuf, _file: File },
    Row { lease: Lease, id: LockId },
}

impl StateFolder {
    /// Among the processes of this machine alone. The name may be any text.
    pub(crate) fn lock(&self, kind: &str, name: &str) -> Lock {
        Lock::File(self.0.join("locks").join(format!("{kind}-{:.32}", Digest::of(name))))
    }
}

impl Store {
    pub(crate) fn lock(&self, kind: &str, name: &str) -> Lock {
        self.lock_for(None, kind, name)
    }

    /// One that `run` keeps while it passes from one owner to the next.
    pub(crate) fn lock_for(&self, run: Option<RunId>, kind: &str, name: &str) -> Lock {
        let Some(cluster) = self.cluster.clone() else { return self.folder.lock(kind, name) };
        // The database knows a run's owner by the name of its lock.
        let name = if kind == OWNER { name.to_owned() } else { Digest::of(name).to_string() };
        Lock::Row { cluster, name: format!("{kind}/{name}"), run }
    }

    pub(crate) fn owner_lock(&self, run: RunId) -> Lock {
        self.lock(OWNER, &run.to_string())
    }

    /// Or will have one without anybody's doing, as a run that is left to workers will.
    pub fn has_live_owner(&self, run: RunId) -> bool {
        match &self.cluster {
            // Nothing is called interrupted on a guess.
            Some(cluster) => cluster.is_attended(run).unwrap_or(true),
            None => self.owner_lock(run).is_held(),
        }
    }

    /// Between two looks at something that another process does.
    pub(crate) fn poll_interval(&self) -> Duration {
        if self.cluster.is_some() { DATABASE_POLL } else { POLL }
    }
}

impl Lock {
    pub(crate) fn try_take(&self) -> Result<Option<Held>, Error> {
        match self {
            Self::File(path) => try_lock_file(path),
            Self::Row { cluster, name, run } => {
                let lease = cluster.lease()?;
                Ok(lease.try_lock(name, *run)?.map(|id| Held::Row { lease, id }))
            }
        }
    }

    /// Looking holds a file's lock for an instant, so whoever fails to take it should try once more.
    pub(crate) fn is_held(&self) -> bool {
        match self {
            Self::File(path) => File::open(path)
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))),
            Self::Row { cluster, name, .. } => cluster.has_lock(name).unwrap_or(true),
        }
    }

    pub(crate) async fn take(&self) -> Result<Held, Error> {
        let interval = if matches!(self, Self::File(_)) { POLL } else { DATABASE_POLL };
        loop {
            match self.try_take()? {
                Some(held) => return Ok(held),
                None => tokio::time::sleep(interval).await,
            }
        }
    }
}

fn try_lock_file(path: &Path) -> Result<Option<Held>, Error> {
    loop {
        let file = File::create(path).on("create the lock", path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            taken => taken.on("lock", path)?,
        }
        // The last holder may have removed the file between our opening and locking it.
        if file.metadata().on("inspect", path)?.nlink() > 0 {
            return Ok(Some(Held::File { path: path.to_owned(), _file: file }));
        }
    }
}

impl Held {
    pub(crate) fn lease(&self) -> Option<&Lease> {
        match self {
            Self::File { .. } => None,
            Self::Row { lease, .. } => Some(lease),
        }
    }

    pub(crate) fn id(&self) -> Option<LockId> {
        match self {
            Self::File { .. } => None,
            Self::Row { id, .. } => Some(*id),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        match self {
            // A file that stays does no harm.
            Self::File { path, .. } => _ = fs::remove_file(path),
            Self::Row { lease, id } => lease.unlock(*id),
        }
    }
}

//! Locks among the Runners that share a state folder. The kernel frees those of one that dies.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use crate::{Error, error::Context};

/// A blocked `flock` cannot be cancelled, so waiting is done by asking again.
pub(crate) const POLL: Duration = Duration::from_millis(15);

pub(crate) struct Lock(pub(crate) PathBuf);

/// Dropping it frees the lock and removes its file.
pub(crate) struct Held {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub(crate) fn try_take(&self) -> Result<Option<Held>, Error> {
        let path = &self.0;
        loop {
            let file = File::create(path).on("create the lock", path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                taken => taken.on("lock", path)?,
            }
            // The last holder may have removed the file between our opening and locking it.
            if file.metadata().on("inspect", path)?.nlink() > 0 {
                return Ok(Some(Held { path: path.clone(), _file: file }));
            }
        }
    }

    pub(crate) async fn take(&self) -> Result<Held, Error> {
        loop {
            match self.try_take()? {
                Some(held) => return Ok(held),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Looking holds the lock for an instant, so whoever fails to take it should try once more.
    pub(crate) fn is_held(&self) -> bool {
        File::open(&self.0)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // A file that stays does no harm.
        let _ = fs::remove_file(&self.path);
    }
}

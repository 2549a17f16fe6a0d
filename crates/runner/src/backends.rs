//! Where the journal and the stored files are, if the environment puts them outside the state folder.

use std::{
    env,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use jiff::SignedDuration;
use sekisho_protocol::Digest;
use sekisho_store::{BlobError, Blobs, Cluster, FolderBlobs, Journal, JournalError, S3Blobs};

use crate::{Error, Store, error::Context, store::StateFolder};

const JOURNAL: &str = "SEKISHO_JOURNAL";
const BLOBS: &str = "SEKISHO_BLOBS";
const LEASE: &str = "SEKISHO_LEASE";
const PASSWORD: &str = "PGPASSWORD";
const USUAL_LEASE: Duration = Duration::from_secs(30);
const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3600);

const IDENTITY_RECORD: &str = "identity";
const BLOBS_RECORD: &str = "blobs";

/// Stored files that other machines may see too.
#[derive(Clone)]
pub(crate) struct SharedBlobs {
    blobs: Arc<dyn Blobs>,
    /// As `SEKISHO_BLOBS` has it.
    pub(crate) place: String,
    /// The journal's. Its files are in a folder of that name, so that `gc` takes no other journal's.
    identity: String,
    /// Unless they are in S3.
    pub(crate) folder: Option<PathBuf>,
}

impl Store {
    /// The store that the environment names. This is the one that commands and servers use.
    pub fn open_usual() -> Result<Self, Error> {
        /// However often it is opened, a process has one set of connections and one lease.
        static OPENED: Mutex<(Option<Cluster>, Option<SharedBlobs>)> = Mutex::new((None, None));

        let folder = StateFolder::create(&Self::usual_folder()?)?;
        let (cluster, shared) = &mut *OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if cluster.is_none() {
            *cluster = variable(JOURNAL)?.map(|url| connect(&url, Cluster::open)).transpose()?;
        }
        let mut store = Self::in_folder(folder, cluster.clone())?;
        if shared.is_none() {
            *shared = variable(BLOBS)?.map(|place| store.open_blobs(place)).transpose()?;
        }
        store.with_blobs(shared.clone())
    }

    /// A new, empty store on the servers that the environment names, for [`Self::discard`] to delete.
    pub fn open_apart(folder: &Path) -> Result<Self, Error> {
        let (url, place) = (variable(JOURNAL)?, variable(BLOBS)?);
        if url.is_none() && place.is_none() {
            return Err(Error::Invalid(format!("neither {JOURNAL} nor {BLOBS} is set")));
        }
        let cluster = url.map(|url| connect(&url, Cluster::open_apart)).transpose()?;
        let mut store = Self::in_folder(StateFolder::create(folder)?, cluster)?;
        store.is_apart = true;
        match place.map(|place| store.open_blobs(place)).transpose() {
            Ok(shared) => store.with_blobs(shared),
            Err(error) => store.discard().and(Err(error)),
        }
    }

    /// Deletes what [`Self::open_apart`] made outside its folder. Any other store is only closed.
    pub fn discard(self) -> Result<(), Error> {
        if !self.is_apart {
            return Ok(());
        }
        self.cluster.as_ref().map(Cluster::discard).transpose()?;
        let Some(SharedBlobs { blobs, folder, .. }) = &self.shared else { return Ok(()) };
        blobs.list()?.iter().try_for_each(|blob| blobs.remove(blob.digest))?;
        folder.iter().try_for_each(|folder| fs::remove_dir_all(folder).on("remove", folder))
    }

    /// For another thread.
    pub(crate) fn reopen(&self) -> Result<Self, Error> {
        Self::in_folder(self.folder.clone(), self.cluster.clone())?.with_blobs(self.shared.clone())
    }

    /// Without a password. `None` for SQLite.
    pub fn journal_place(&self) -> Option<String> {
        self.cluster.as_ref().map(Cluster::place)
    }

    /// Where the stored files are, once it is sure that they are the ones that the journal names.
    /// `None` if they are in the state folder.
    pub fn check_blobs(&mut self) -> Result<Option<String>, Error> {
        let Some(SharedBlobs { blobs, place, identity, .. }) = &self.shared else {
            let is_shared = self.cluster.is_some();
            return match self.journal.record(BLOBS_RECORD)?.filter(|_| is_shared) {
                Some(place) => Err(Error::Invalid(format!(
                    "this journal's files are in {place}: set {BLOBS} to that"
                ))),
                None => Ok(None),
            };
        };
        let first_place = match self.journal.record(BLOBS_RECORD)? {
            Some(first_place) => first_place,
            None => {
                blobs.put(&mut identity.as_bytes())?;
                self.journal.record_once(BLOBS_RECORD, place)?
            }
        };
        match blobs.copy(Digest::of(identity), &mut io::sink()) {
            Err(BlobError::Damaged { .. }) => Err(Error::Invalid(format!(
                "{BLOBS} does not lead to this journal's files, which were put in {first_place}: \
                 name that place on every machine, or copy its folder {identity} to {place}"
            ))),
            copied => Ok(copied.map(|()| Some(place.clone()))?),
        }
    }

    /// The stored file that [`Self::check_blobs`] looks for.
    pub(crate) fn landmark(&self) -> Option<Digest> {
        self.shared.as_ref().map(|shared| Digest::of(&shared.identity))
    }

    /// Whether the variable of this name opens the journal or the stored files.
    pub(crate) fn is_opened_by(&self, name: &str) -> bool {
        let is_in_s3 = self.shared.as_ref().is_some_and(|shared| shared.folder.is_none());
        let of_s3 = [
            "AWS_SECRET_",
            "AWS_SESSION_TOKEN",
            "AWS_SSE_CUSTOMER_",
            "AWS_TOKEN",
            "AWS_CONTAINER_",
            "AWS_WEB_",
        ];
        (self.cluster.is_some() && name == PASSWORD)
            || (is_in_s3 && of_s3.iter().any(|start| name.starts_with(start)))
    }

    fn with_blobs(mut self, shared: Option<SharedBlobs>) -> Result<Self, Error> {
        if let Some(shared) = &shared {
            self.blobs = shared.blobs.clone();
        } else if self.cluster.is_some() {
            // `blobs` is SQLite's, and `gc` removes whatever its own journal does not name.
            let own = self.folder.0.join(format!("blobs-{}", identity(&mut *self.journal)?));
            self.blobs = Arc::new(FolderBlobs::new(private_folder(&own)?));
        }
        Ok(Self { shared, ..self })
    }

    fn open_blobs(&mut self, place: String) -> Result<SharedBlobs, Error> {
        let identity = identity(&mut *self.journal)?;
        let path = Path::new(place.strip_prefix("file://").unwrap_or(&place));
        let (blobs, folder): (Arc<dyn Blobs>, _) = match place.strip_prefix("s3://") {
            Some(rest) if !rest.contains('@') => {
                let variables = env::vars_os().filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                });
                let own = format!("{}/{identity}", rest.trim_end_matches('/'));
                (Arc::new(S3Blobs::open(&own, variables, self.folder.0.clone())?), None)
            }
            None if path.is_absolute() => {
                let own = private_folder(&path.join(&identity))?;
                (Arc::new(FolderBlobs::new(own.clone())), Some(own))
            }
            _ => {
                return Err(Error::Invalid(format!(
                    "{BLOBS} must be s3://BUCKET/PREFIX, without credentials, or a folder's absolute path"
                )));
            }
        };
        Ok(SharedBlobs { blobs, place, identity, folder })
    }
}

fn private_folder(path: &Path) -> Result<PathBuf, Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).on("create", path)?;
    path.canonicalize().on("find", path)
}

fn identity(journal: &mut dyn Journal) -> Result<String, Error> {
    if let Some(identity) = journal.record(IDENTITY_RECORD)? {
        return Ok(identity);
    }
    let fresh = format!("{:.16}", Digest::of(sekisho_gate::random_token()));
    Ok(journal.record_once(IDENTITY_RECORD, &fresh)?)
}

fn connect(
    url: &str,
    open: fn(&str, Option<&str>, Duration) -> Result<Cluster, JournalError>,
) -> Result<Cluster, Error> {
    let parse = |text: String| {
        let term = text.parse::<SignedDuration>().ok().and_then(|term| term.try_into().ok());
        term.filter(|term| LEASES.contains(term)).ok_or_else(|| {
            Error::Invalid(format!("{LEASE} must be from 1s to 1h, and is `{text}`"))
        })
    };
    let term = variable(LEASE)?.map_or(Ok(USUAL_LEASE), parse)?;
    open(url, env::var(PASSWORD).ok().as_deref(), term).map_err(|error| match error {
        JournalError::BadAddress(why) => Error::Invalid(format!("{JOURNAL} cannot be used: {why}")),
        JournalError::Unavailable { .. } => Error::Unreachable(error),
        _ => error.into(),
    })
}

fn variable(name: &str) -> Result<Option<String>, Error> {
    match env::var(name) {
        Err(env::VarError::NotUnicode(_)) => Err(Error::Invalid(format!("{name} is not UTF-8"))),
        value => Ok(value.ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())),
    }
}

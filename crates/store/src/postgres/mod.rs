//! The journal in PostgreSQL, and what the nodes that share it need besides: leases, locks, a queue
//! of tasks, and logs. The rules are in the SQL functions under `migrations/postgres`.

mod address;
mod database;
mod journal;
mod lease;
mod logs;
mod queue;
#[cfg(test)]
mod tests;
mod tls;
mod watch;

use std::{
    error::Error,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use lease::{Lease, LockId, Offer};
pub use logs::LogPiece;
pub use queue::{Dispatch, Exchange, News, Queued, Received, Said, Standing, Word};
use sekisho_protocol::RunId;
use tokio_postgres::{Row, types::FromSqlOwned};
pub use watch::{Topic, Watch};

use self::{address::Address, database::Database};
use crate::JournalError;

type Result<T> = std::result::Result<T, JournalError>;

/// Cheap to clone. Clones share their connections and their lease.
#[derive(Clone)]
pub struct Cluster {
    database: Arc<Database>,
    lease: Arc<Mutex<Option<Lease>>>,
}

impl Cluster {
    /// `password` is for a URL that has none, and `term` is that of this process's leases.
    pub fn open(url: &str, password: Option<&str>, term: Duration) -> Result<Self> {
        Self::at(Address::parse(url, password).map_err(JournalError::BadAddress)?, term)
    }

    /// A new, empty journal in that database, beside the one that the URL names.
    pub fn open_apart(url: &str, password: Option<&str>, term: Duration) -> Result<Self> {
        let address = Address::parse(url, password).map_err(JournalError::BadAddress)?;
        Self::at(Address { schema: format!("sekisho_test_{:016x}", token()), ..address }, term)
    }

    fn at(address: Address, term: Duration) -> Result<Self> {
        Ok(Self { database: Database::open(address, term)?.into(), lease: Arc::default() })
    }

    /// Deletes the journal, and all that is in it.
    pub fn discard(&self) -> Result<()> {
        locked(&self.lease).take().inspect(Lease::resign);
        let (database, schema) = (&self.database, &self.database.address.schema);
        let dropped = database.background.wait(async {
            let sql = format!("DROP SCHEMA \"{schema}\" CASCADE");
            Ok(database.connect().await?.client.batch_execute(&sql).await?)
        });
        dropped.map_err(|failure| database.unavailable(failure))
    }

    /// Its URL, without the password.
    pub fn place(&self) -> String {
        self.database.address.place()
    }

    /// This process's lease: a new one if it has none, or has lost the last.
    pub fn lease(&self) -> Result<Lease> {
        let mut current = locked(&self.lease);
        match current.clone().filter(|lease| !lease.is_lost()) {
            Some(lease) => Ok(lease),
            None => Ok(current.insert(Lease::take(&self.database)?).clone()),
        }
    }

    /// `wake` must not block. It is only called while this process has a lease.
    pub fn watch(&self, topic: Topic, wake: impl Fn() + Send + Sync + 'static) -> Arc<Watch> {
        self.database.watchers.add(topic, Box::new(wake))
    }

    /// Whether the run has an owner, or a worker can be expected to become that.
    pub fn is_attended(&self, run: RunId) -> Result<bool> {
        Ok(is_true(&self.database.rows("SELECT is_attended($1)", &[&run.to_string()])?))
    }

    /// Whether any lock whose name starts with `prefix` is held.
    pub fn has_lock(&self, prefix: &str) -> Result<bool> {
        let sql =
            "SELECT EXISTS (SELECT FROM locks WHERE starts_with(name, $1) AND is_alive(node))";
        Ok(is_true(&self.database.rows(sql, &[&prefix])?))
    }

    /// Whether any task is queued, runs, or has a report that no owner has recorded yet.
    pub fn has_tasks(&self) -> Result<bool> {
        Ok(is_true(&self.database.rows("SELECT EXISTS (SELECT FROM tasks)", &[])?))
    }

    /// What the live workers offer.
    pub fn workers(&self) -> Result<Vec<Offer>> {
        let sql = "SELECT name, version, labels, slots FROM nodes
                   WHERE name IS NOT NULL AND expires > clock_timestamp() ORDER BY name";
        let offer = |row: &Row| Offer {
            name: row.get(0),
            version: row.get(1),
            labels: row.get(2),
            slots: row.get::<_, i64>(3).cast_unsigned(),
        };
        Ok(self.database.rows(sql, &[])?.iter().map(offer).collect())
    }
}

fn firsts<T: FromSqlOwned>(rows: &[Row]) -> Vec<T> {
    rows.iter().map(|row| row.get(0)).collect()
}

fn is_true(rows: &[Row]) -> bool {
    firsts(rows).pop().flatten() == Some(true)
}

/// Lets a statement that is sent again know its own first try.
fn token() -> i64 {
    RandomState::new().hash_one(()).cast_signed()
}

/// The client's errors say little without their causes.
fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// No critical section here can stop halfway.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! A process's standing as a node. All that it holds, it holds under this one lease.
//!
//! The lease runs on the database's clock, and its number is the fence: once expired it is never
//! renewed, and nothing that names it is accepted. The process counts it as lost a quarter of a
//! term earlier, by its own clock, which leaves time to kill its jobs.

use std::sync::Arc;

use sekisho_protocol::RunId;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_postgres::Row;

use super::{
    Result,
    database::{Database, Failure, Parameters, RETRY_PAUSE, within},
    firsts, is_true, token,
};
use crate::JournalError;

const RENEWALS_PER_TERM: u32 = 6;

/// Cheap to clone.
#[derive(Clone)]
pub struct Lease {
    pub(super) database: Arc<Database>,
    pub(super) node: i64,
    /// Until when it can be relied on. `None` once it is lost.
    good_until: watch::Sender<Option<Instant>>,
}

/// What a worker says of itself.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Offer {
    pub name: String,
    pub version: String,
    pub labels: Vec<String>,
    /// None while it drains.
    pub slots: u64,
}

/// One taking of a lock.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct LockId(i64);

impl Lease {
    pub(super) fn take(database: &Arc<Database>) -> Result<Self> {
        let sql =
            "INSERT INTO nodes (expires) VALUES (clock_timestamp() + make_interval(secs => $1))
                   RETURNING id";
        let asked_at = Instant::now();
        let node = firsts(&database.rows(sql, &[&database.term.as_secs_f64()])?).pop();
        let lease = Self {
            node: node.ok_or(JournalError::LeaseLost)?,
            good_until: watch::Sender::new(Some(asked_at + database.term * 3 / 4)),
            database: database.clone(),
        };
        let kept = lease.clone();
        database.background.spawn(async move {
            tokio::select! {
                () = kept.lost() => kept.database.hang_up(),
                () = kept.keep() => {}
            }
        });
        Ok(lease)
    }

    pub fn node(&self) -> i64 {
        self.node
    }

    pub fn is_lost(&self) -> bool {
        self.good_until.borrow().is_none_or(|until| until <= Instant::now())
    }

    pub async fn lost(&self) {
        let mut changes = self.good_until.subscribe();
        while let Some(until) = { *changes.borrow_and_update() }.filter(|_| !self.is_lost()) {
            tokio::select! {
                () = sleep_until(until) => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// Stops renewing it. What it holds stays held until it expires.
    pub fn abandon(&self) {
        self.good_until.send_replace(None);
    }

    /// Frees all that it holds now, so no job may run under it any more.
    pub fn resign(&self) {
        // If this fails, it expires.
        let _ = self.rows("SELECT resign($1)", &[&self.node]);
        self.abandon();
    }

    /// Makes this node a worker.
    pub fn offer(&self, offer: &Offer) -> Result<()> {
        let Offer { name, version, labels, slots } = offer;
        let sql = "UPDATE nodes SET name = $2, version = $3, labels = $4, slots = $5 WHERE id = $1";
        self.rows(sql, &[&self.node, name, version, labels, &slots.cast_signed()]).map(drop)
    }

    /// A lock that was left with `run` counts as free.
    pub fn try_lock(&self, name: &str, run: Option<RunId>) -> Result<Option<LockId>> {
        let (id, run) = (token(), run.map(|run| run.to_string()));
        let taken = self.rows("SELECT try_lock($1, $2, $3, $4)", &[&name, &id, &self.node, &run]);
        // Nobody knows whether it was taken, so nobody would free it.
        let taken = taken.inspect_err(|_| self.abandon())?;
        Ok(is_true(&taken).then_some(LockId(id)))
    }

    /// Does nothing to one that has been left with a task or a run.
    pub fn unlock(&self, lock: LockId) {
        if self.rows("SELECT unlock($1)", &[&lock.0]).is_err() {
            self.abandon();
        }
    }

    pub(super) fn rows(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.wait(self.database.query(sql, parameters))
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.database.background.wait(async {
            tokio::select! {
                biased;
                () = self.lost() => Err(JournalError::LeaseLost),
                done = work => done,
            }
        })
    }

    /// On a connection of its own, so that no other statement can hold a renewal up.
    async fn keep(&self) {
        while self.renew_until_refused().await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
        self.abandon();
    }

    async fn renew_until_refused(&self) -> std::result::Result<(), Failure> {
        let (database, term) = (&self.database, self.database.term);
        let mut connection = database.connect().await?;
        let listen = format!("LISTEN \"{}\"", database.address.schema);
        within(term / 4, async { Ok(connection.client.batch_execute(&listen).await?) }).await?;
        database.watchers.wake_all();
        let parameters: Parameters = &[&self.node, &term.as_secs_f64()];
        loop {
            let asked_at = Instant::now();
            let renewal = connection.query("SELECT renew($1, $2)", parameters);
            if !is_true(&within(term / 4, renewal).await?) {
                return Ok(());
            }
            self.extend_to(asked_at + term * 3 / 4);
            sleep_until(asked_at + term / RENEWALS_PER_TERM).await;
        }
    }

    /// What was lost for a moment stays lost: its jobs may have been killed in that moment.
    fn extend_to(&self, later: Instant) {
        self.good_until.send_modify(|until| {
            *until = until.filter(|&until| Instant::now() < until).map(|_| later);
        });
    }
}

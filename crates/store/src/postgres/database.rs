//! Connections, and trying again.
//!
//! Every operation is one statement, so a client that stalls holds no row lock. And each may be
//! sent twice, since an error does not tell whether the first was committed.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Client, Row, Statement, error::SqlState, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Result, address::Address, explain, locked, watch::Watchers};
use crate::{JournalError, background::Background};

/// The format's version is the number of these that were applied. A released one never changes.
const MIGRATIONS: &[&str] = &[concat!(
    include_str!("../migrations/postgres/1-journal.sql"),
    include_str!("../migrations/postgres/1-nodes.sql"),
    include_str!("../migrations/postgres/1-tasks.sql"),
)];
const SESSION: &str = include_str!("session.sql");

/// For each process, besides the one that keeps its lease.
const MAX_CONNECTIONS: usize = 4;
/// For each host, unless `connect_timeout` is longer.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// After this, a connection that has gone silent is given up.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    pub(super) address: Address,
    /// The term of a lease, which is also how long an operation goes on trying.
    pub(super) term: Duration,
    pub(super) background: Background,
    pub(super) watchers: Arc<Watchers>,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
    given_up: Notify,
}

pub(super) struct Connection {
    pub(super) client: Client,
    statements: HashMap<&'static str, Statement>,
}

pub(super) struct Failure {
    pub(super) cause: String,
    may_pass: bool,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // Connections, rollbacks, too few resources and shutdowns.
        let passing_classes = ["08", "40", "53", "57"];
        let may_pass = error.code().is_none_or(|state| {
            passing_classes.iter().any(|class| state.code().starts_with(class))
                // It has become a standby.
                || *state == SqlState::READ_ONLY_SQL_TRANSACTION
                // Our lease was taken away meanwhile, which the next try reports as such.
                || *state == SqlState::FOREIGN_KEY_VIOLATION
        });
        Self { cause: explain(&error), may_pass }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = std::result::Result<T, Failure>>,
) -> std::result::Result<T, Failure> {
    let silent = || Failure { cause: format!("no answer came in {limit:?}"), may_pass: true };
    timeout(limit, work).await.unwrap_or_else(|_| Err(silent()))
}

impl Database {
    /// Fails at once if it cannot be reached. Creates or migrates our schema where needed.
    pub(super) fn open(address: Address, term: Duration) -> Result<Self> {
        let unavailable = |cause: String| JournalError::Unavailable {
            place: address.place(),
            cause: cause.into(),
        };
        let database = Self {
            tls: address.trust.connector().map_err(unavailable)?,
            background: Background::get().map_err(|error| unavailable(error.to_string()))?,
            watchers: Arc::default(),
            idle: Mutex::default(),
            turns: Semaphore::new(MAX_CONNECTIONS),
            given_up: Notify::new(),
            address,
            term,
        };
        let prepared = database.background.wait(async {
            let mut connection = database.connect().await?;
            let found = migrate(&mut connection.client, &database.address.schema).await?;
            locked(&database.idle).push(connection);
            Ok(found)
        });
        let (found, known) = (prepared.map_err(|it| database.unavailable(it))?, MIGRATIONS.len());
        if found > known {
            return Err(JournalError::TooNew { place: database.address.place(), found, known });
        }
        Ok(database)
    }

    pub(super) fn unavailable(&self, failure: Failure) -> JournalError {
        JournalError::Unavailable { place: self.address.place(), cause: failure.cause.into() }
    }

    pub(super) async fn connect(&self) -> std::result::Result<Connection, Failure> {
        let config = &self.address.config;
        // The client's own limit is for each host, and leaves out the handshake.
        let hosts = config.get_hosts().len().try_into().unwrap_or(u32::MAX).max(1);
        let limit = config.get_connect_timeout().copied().unwrap_or_default();
        within(limit.max(HANDSHAKE_TIMEOUT).saturating_mul(hosts), async {
            let (client, mut connection) = config.connect(self.tls.clone()).await?;
            let watchers = self.watchers.clone();
            self.background.spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                    if let AsyncMessage::Notification(notification) = message {
                        watchers.wake(notification.payload());
                    }
                }
            });
            let schema = &self.address.schema;
            client.batch_execute(&format!("SET search_path = \"{schema}\"; {SESSION}")).await?;
            Ok(Connection { client, statements: HashMap::new() })
        })
        .await
    }

    pub(super) fn rows(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.background.wait(self.query(sql, parameters))
    }

    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        // The first try may take a whole term to find that its connection is dead.
        let mut first_failure = None;
        loop {
            let tried = tokio::select! {
                tried = self.try_query(sql, parameters) => tried,
                () = self.given_up.notified() => continue,
            };
            match tried {
                Err(failure)
                    if failure.may_pass
                        && first_failure.get_or_insert_with(Instant::now).elapsed() < self.term =>
                {
                    sleep(RETRY_PAUSE).await
                }
                ended => return ended.map_err(|failure| self.unavailable(failure)),
            }
        }
    }

    async fn try_query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> std::result::Result<Vec<Row>, Failure> {
        let _turn = self.turns.acquire().await;
        let idle = locked(&self.idle).pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let rows = within(STATEMENT_TIMEOUT, connection.query(sql, parameters)).await;
        match &rows {
            Ok(_) => locked(&self.idle).push(connection),
            // Where one connection has broken, the others most likely have too.
            Err(_) => locked(&self.idle).clear(),
        }
        rows
    }

    /// After a lease has run out, no connection from before is worth waiting on.
    pub(super) fn hang_up(&self) {
        locked(&self.idle).clear();
        self.given_up.notify_waiters();
    }
}

impl Connection {
    pub(super) async fn query(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> std::result::Result<Vec<Row>, Failure> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, self.client.prepare(sql).await?);
        }
        Ok(self.client.query(&self.statements[sql], parameters).await?)
    }
}

/// Returns the version of the format that it found.
async fn migrate(client: &mut Client, schema: &str) -> std::result::Result<usize, Failure> {
    const VERSION: &str = "SELECT version FROM format";
    let version = |row: Row| usize::try_from(row.get::<_, i32>(0)).unwrap_or(usize::MAX);
    match client.query_typed_one(VERSION, &[]).await.map(version) {
        Ok(found) if found >= MIGRATIONS.len() => return Ok(found),
        Err(error) if error.code() != Some(&SqlState::UNDEFINED_TABLE) => return Err(error.into()),
        _ => {}
    }
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock(hashtext($1))", &[&schema]).await?;
    // `IF NOT EXISTS` would want the right to create schemas even where this one was made for us.
    let lookup = "SELECT FROM pg_namespace WHERE nspname = $1";
    if transaction.query_opt(lookup, &[&schema]).await?.is_none() {
        transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
    }
    transaction
        .batch_execute(&format!(
            "SET search_path = \"{schema}\"; CREATE TABLE IF NOT EXISTS format AS SELECT 0 AS version"
        ))
        .await?;
    let found = version(transaction.query_one(VERSION, &[]).await?);
    for migration in MIGRATIONS.iter().skip(found) {
        transaction.batch_execute(migration).await?;
        transaction.batch_execute("UPDATE format SET version = version + 1").await?;
    }
    transaction.commit().await?;
    Ok(found)
}

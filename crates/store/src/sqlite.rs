//! The journal in one SQLite file, shared by every Runner on the machine.

use std::{
    error::Error,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OptionalExtension, Params, Transaction, TransactionBehavior, params};
use sekisho_protocol::RunId;

use crate::{Append, Journal, JournalError, NewRun, Owner, RunFilter};

/// The format's version is the number of these that were applied. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// Writers hold the file for one sync each, so this is only reached if one is stuck.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

type Result<T> = std::result::Result<T, JournalError>;

pub struct SqliteJournal {
    connection: Connection,
    path: PathBuf,
}

impl SqliteJournal {
    /// Creates or migrates the file where needed. Its folder must exist.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut connection, found, has_log) = connect(path).map_err(unavailable(path))?;
        let known = MIGRATIONS.len();
        if found > known {
            return Err(JournalError::TooNew { place: path.display().to_string(), found, known });
        }
        // A backup made by `VACUUM INTO` has the format, but no write-ahead log.
        if found < known || !has_log {
            migrate(&mut connection, path).map_err(unavailable(path))?;
        }
        Ok(Self { connection, path: path.to_owned() })
    }

    fn write<T>(&mut self, change: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        // A deferred transaction that later needs the write lock fails at once instead of waiting.
        let begun = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let committed = begun.and_then(|transaction| {
            let value = change(&transaction)?;
            transaction.commit().map(|()| value)
        });
        committed.map_err(unavailable(&self.path))
    }

    fn rows<T>(&self, sql: &str, params: impl Params) -> Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        let query = || {
            let mut statement = self.connection.prepare_cached(sql)?;
            statement.query_map(params, |row| row.try_into())?.collect::<rusqlite::Result<_>>()
        };
        query().map_err(unavailable(&self.path))
    }

    fn texts(&self, sql: &str, params: impl Params) -> Result<Vec<String>> {
        Ok(self.rows(sql, params)?.into_iter().map(|(text,)| text).collect())
    }
}

impl Journal for SqliteJournal {
    fn create(&mut self, run: NewRun<'_>, first: &Append) -> Result<Owner> {
        self.write(|transaction| {
            transaction.execute(
                "INSERT INTO runs (id, workflow, key, epoch, summary) VALUES (?, ?, ?, 1, '')",
                params![run.id.to_string(), run.workflow, run.key],
            )?;
            insert(transaction, transaction.last_insert_rowid(), first)
        })?;
        Ok(Owner::first_of(run.id))
    }

    fn take_over(&mut self, run: RunId) -> Result<Owner> {
        let sql = "UPDATE runs SET epoch = epoch + 1 WHERE id = ? RETURNING epoch";
        let epoch = self
            .write(|transaction| transaction.query_one(sql, [run.to_string()], |row| row.get(0)))?;
        Ok(Owner { run, epoch })
    }

    fn append(&mut self, owner: Owner, append: &Append) -> Result<()> {
        let appended = self.write(|transaction| {
            let expected =
                params![owner.run.to_string(), owner.epoch, append.first_seq.cast_signed()];
            let number = transaction
                .prepare_cached(
                    "SELECT number FROM runs WHERE id = ? AND epoch = ?
                     AND ? = 1 + (SELECT max(seq) FROM messages WHERE run = number)",
                )?
                .query_one(expected, |row| row.get(0))
                .optional()?;
            number.map(|number| insert(transaction, number, append)).transpose()
        })?;
        appended.ok_or(JournalError::Superseded(owner.run))
    }

    fn read(&self, run: RunId, after: u64, limit: u32) -> Result<Vec<String>> {
        self.texts(
            "SELECT line FROM messages WHERE run = (SELECT number FROM runs WHERE id = ?)
             AND seq > ? ORDER BY seq LIMIT ?",
            params![run.to_string(), i64::try_from(after).unwrap_or(i64::MAX), limit],
        )
    }

    fn runs(&self, filter: RunFilter<'_>) -> Result<Vec<String>> {
        self.texts(
            "SELECT summary FROM runs WHERE (?1 IS NULL OR substr(id, 1, length(?1)) = ?1)
             AND (?2 IS NULL OR workflow = ?2) AND (?3 IS NULL OR key = ?3)
             ORDER BY number DESC LIMIT coalesce(?4, -1)",
            params![filter.id_prefix, filter.workflow, filter.key, filter.limit],
        )
    }

    fn record(&self, key: &str) -> Result<Option<String>> {
        Ok(self.texts("SELECT value FROM records WHERE key = ?", [key])?.pop())
    }

    fn records(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.rows("SELECT key, value FROM records WHERE substr(key, 1, length(?1)) = ?1", [prefix])
    }

    fn record_once(&mut self, key: &str, value: &str) -> Result<String> {
        let sql = "INSERT INTO records VALUES (?, ?)
                   ON CONFLICT DO UPDATE SET value = value RETURNING value";
        self.write(|transaction| transaction.query_one(sql, [key, value], |row| row.get(0)))
    }

    fn post(&mut self, run: RunId, topic: &str, letter: &str) -> Result<bool> {
        let sql =
            "INSERT INTO letters (run, topic, letter) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        let posted = params![run.to_string(), topic, letter];
        Ok(self.write(|transaction| transaction.execute(sql, posted))? == 1)
    }

    fn letters(&self, run: RunId, skip: usize) -> Result<Vec<String>> {
        self.texts(
            "SELECT letter FROM letters WHERE run = ? ORDER BY number LIMIT -1 OFFSET ?",
            params![run.to_string(), skip.cast_signed()],
        )
    }

    fn remove(&mut self, run: RunId, remnant: Option<&str>) -> Result<()> {
        let id = run.to_string();
        self.write(|transaction| {
            transaction.execute(
                "DELETE FROM messages WHERE run = (SELECT number FROM runs WHERE id = ?)",
                [&id],
            )?;
            transaction.execute("DELETE FROM letters WHERE run = ?", [&id])?;
            match remnant {
                Some(summary) => transaction
                    .execute("UPDATE runs SET summary = ? WHERE id = ?", [summary, &id])?,
                None => transaction.execute("DELETE FROM runs WHERE id = ?", [&id])?,
            };
            Ok(())
        })
    }

    fn forget(&mut self, keys: &[String]) -> Result<()> {
        self.write(|transaction| keys.iter().try_for_each(|key| set_record(transaction, key, None)))
    }
}

fn insert(transaction: &Transaction, run: i64, append: &Append) -> rusqlite::Result<()> {
    let mut message = transaction.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?;
    for (seq, line) in (append.first_seq.cast_signed()..).zip(&append.messages) {
        message.execute(params![run, seq, line])?;
    }
    for (key, value) in &append.records {
        set_record(transaction, key, value.as_deref())?;
    }
    if let Some(summary) = &append.summary {
        transaction
            .execute("UPDATE runs SET summary = ? WHERE number = ?", params![summary, run])?;
    }
    Ok(())
}

fn set_record(transaction: &Transaction, key: &str, value: Option<&str>) -> rusqlite::Result<()> {
    match value {
        Some(value) => transaction.execute("REPLACE INTO records VALUES (?, ?)", [key, value])?,
        None => transaction.execute("DELETE FROM records WHERE key = ?", [key])?,
    };
    Ok(())
}

/// Also returns the version of the file's format, and whether it has a write-ahead log.
fn connect(path: &Path) -> rusqlite::Result<(Connection, usize, bool)> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // With a write-ahead log, anything less than FULL can lose the last commits to a power cut.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let version = format_of(&connection)?;
    let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    Ok((connection, version, mode == "wal"))
}

fn format_of(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get::<_, u16>(0)).map(usize::from)
}

fn migrate(
    connection: &mut Connection,
    path: &Path,
) -> std::result::Result<(), Box<dyn Error + Send + Sync>> {
    // Neither the switch to a write-ahead log nor a migration waits for a rival, so take turns.
    let turn = File::create(path.with_extension("lock"))?;
    turn.lock()?;
    // The folder may be open to others. The log takes this mode too. Some file systems have no modes.
    let _ = fs::set_permissions(path, Permissions::from_mode(0o600));
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (version, sql) in (1..).zip(MIGRATIONS).skip(format_of(&transaction)?) {
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    Ok(transaction.commit()?)
}

fn unavailable<E>(path: &Path) -> impl FnOnce(E) -> JournalError
where
    E: Into<Box<dyn Error + Send + Sync>>,
{
    |cause| JournalError::Unavailable { place: path.display().to_string(), cause: cause.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_or_restored_journal_is_private_and_has_a_log() {
        let folder = tempfile::tempdir().unwrap();
        let [new, restored] = ["new.db", "restored.db"].map(|name| folder.path().join(name));
        let journal = SqliteJournal::open(&new).unwrap();
        journal.connection.execute("VACUUM INTO ?", [restored.to_str()]).unwrap();

        let mut journal = SqliteJournal::open(&restored).unwrap();
        journal.record_once("key", "value").unwrap();

        for name in ["new.db", "new.db-wal", "restored.db", "restored.db-wal"] {
            let mode = fs::metadata(folder.path().join(name)).unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600, "{name}");
        }
    }

    #[test]
    fn a_newer_format_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();

        let error = SqliteJournal::open(&path).err().unwrap();

        assert!(matches!(error, JournalError::TooNew { found: 99, .. }), "{error}");
    }
}

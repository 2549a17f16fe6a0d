//! The [`Journal`] contract on PostgreSQL.

use sekisho_protocol::RunId;
use serde_json::json;

use super::{Cluster, Dispatch, Result, database::Database, firsts, is_true, token};
use crate::{Append, Journal, JournalError, NewRun, Owner, RunFilter};

impl Database {
    /// With `new`, the run is created first. `dispatch` comes with the id of its node.
    pub(super) async fn append(
        &self,
        owner: Owner,
        new: Option<NewRun<'_>>,
        append: &Append,
        dispatch: Option<(i64, &Dispatch)>,
    ) -> Result<()> {
        let (keys, values): (Vec<_>, Vec<_>) = append.records.iter().map(|(k, v)| (k, v)).unzip();
        let (node, dispatch) = dispatch.unzip();
        let orders: Vec<_> = dispatch.iter().flat_map(|it| &it.queue).map(|it| &it.order).collect();
        let rows = self
            .query(
                "SELECT append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12::text::jsonb, $13)",
                &[
                    &owner.run.to_string(),
                    &owner.epoch,
                    &new.map(|new| new.workflow),
                    &new.and_then(|new| new.key),
                    &token(),
                    &append.first_seq.cast_signed(),
                    &append.messages,
                    &keys,
                    &values,
                    &append.summary,
                    &node,
                    &dispatch.map(|dispatch| json!(dispatch).to_string()),
                    &orders,
                ],
            )
            .await?;
        is_true(&rows).then_some(()).ok_or(JournalError::Superseded(owner.run))
    }
}

impl Journal for Cluster {
    fn create(&mut self, run: NewRun<'_>, first: &Append) -> Result<Owner> {
        let (database, owner) = (&self.database, Owner::first_of(run.id));
        database.background.wait(database.append(owner, Some(run), first, None)).map(|()| owner)
    }

    fn take_over(&mut self, run: RunId) -> Result<Owner> {
        let sql = "UPDATE runs SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch";
        let epoch = firsts(&self.database.rows(sql, &[&run.to_string()])?).pop();
        Ok(Owner { run, epoch: epoch.ok_or(JournalError::Superseded(run))? })
    }

    fn append(&mut self, owner: Owner, append: &Append) -> Result<()> {
        self.database.background.wait(self.database.append(owner, None, append, None))
    }

    fn read(&self, run: RunId, after: u64, limit: u32) -> Result<Vec<String>> {
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        Ok(firsts(&self.database.rows(
            "SELECT line FROM messages WHERE run = (SELECT number FROM runs WHERE id = $1)
             AND seq > $2 ORDER BY seq LIMIT $3",
            &[&run.to_string(), &after, &i64::from(limit)],
        )?))
    }

    fn runs(&self, filter: RunFilter<'_>) -> Result<Vec<String>> {
        // PostgreSQL's text cannot hold a NUL, and it refuses even to look for one.
        let texts = [filter.id_prefix, filter.workflow, filter.key];
        if texts.into_iter().flatten().any(|text| text.contains('\0')) {
            return Ok(Vec::new());
        }
        Ok(firsts(&self.database.rows(
            "SELECT summary FROM runs WHERE ($1::text IS NULL OR id >= $1 AND id < $1 || 'g')
             AND ($2::text IS NULL OR workflow = $2) AND ($3::text IS NULL OR key = $3)
             ORDER BY number DESC LIMIT $4",
            &[&filter.id_prefix, &filter.workflow, &filter.key, &filter.limit.map(i64::from)],
        )?))
    }

    fn record(&self, key: &str) -> Result<Option<String>> {
        Ok(firsts(&self.database.rows("SELECT value FROM records WHERE key = $1", &[&key])?).pop())
    }

    fn records(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT key, value FROM records WHERE starts_with(key, $1)";
        let rows = self.database.rows(sql, &[&prefix])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    fn record_once(&mut self, key: &str, value: &str) -> Result<String> {
        let sql = "INSERT INTO records VALUES ($1, $2)
                   ON CONFLICT (key) DO UPDATE SET value = records.value RETURNING value";
        Ok(firsts(&self.database.rows(sql, &[&key, &value])?).pop().unwrap_or_default())
    }

    fn post(&mut self, run: RunId, topic: &str, letter: &str) -> Result<bool> {
        let sql = "SELECT post($1, $2, $3, $4)";
        Ok(is_true(&self.database.rows(sql, &[&run.to_string(), &topic, &letter, &token()])?))
    }

    fn letters(&self, run: RunId, skip: usize) -> Result<Vec<String>> {
        Ok(firsts(&self.database.rows(
            "SELECT letter FROM letters WHERE run = $1 ORDER BY number OFFSET $2",
            &[&run.to_string(), &(skip as u64).cast_signed()],
        )?))
    }

    fn remove(&mut self, run: RunId, remnant: Option<&str>) -> Result<()> {
        self.database.rows("SELECT remove_run($1, $2)", &[&run.to_string(), &remnant]).map(drop)
    }

    fn forget(&mut self, keys: &[String]) -> Result<()> {
        self.database.rows("DELETE FROM records WHERE key = ANY($1)", &[&keys]).map(drop)
    }
}

//! Tasks on their way from a run's owner to a worker, and reports on their way back.
//!
//! A task is known by the id of its message. Both sides move all that they have in one statement,
//! so the busier they are, the fewer transactions a task costs. It goes as `jsonb`, which holds
//! at most 256 MiB, so the texts of orders and reports go beside that.

use sekisho_protocol::{MessageId, RunId};
use serde::Serialize;
use serde_json::json;
use tokio_postgres::Row;

use super::{Lease, LockId, Result, firsts};
use crate::{Append, JournalError, NewRun, Owner};

/// What an owner commits together with its messages.
#[derive(Debug, Default, Serialize)]
pub struct Dispatch {
    pub queue: Vec<Queued>,
    /// One that no worker has taken yet is withdrawn.
    pub stop: Vec<MessageId>,
    /// These are returned, unless a worker has taken them.
    pub recall: Vec<MessageId>,
    /// Tasks that are done with. Their reports and locks go too.
    pub close: Vec<MessageId>,
    /// Reports, by [`Received::id`], that the messages account for.
    pub consume: Vec<i64>,
    pub answer: Vec<(i64, String)>,
    pub standing: Option<Standing>,
}

impl Dispatch {
    pub fn is_empty(&self) -> bool {
        let Self { queue, stop, recall, close, consume, answer, standing } = self;
        queue.len() + stop.len() + recall.len() + close.len() + consume.len() + answer.len() == 0
            && standing.is_none()
    }
}

#[derive(Debug, Serialize)]
pub struct Queued {
    pub task: MessageId,
    /// Its worker must have every one.
    pub labels: Vec<String>,
    /// Another task waits for it, in a worker's slot.
    pub is_call: bool,
    /// These pass to the task, so that they outlast its owner.
    pub locks: Vec<LockId>,
    #[serde(skip)]
    pub order: String,
}

/// What is to become of a run that has no owner.
#[derive(Debug, Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Standing {
    /// A worker of this version takes it up, and `lock` passes to the run meanwhile. One that is
    /// not `detached` counts as interrupted while there is no such worker.
    Open { version: &'static str, detached: bool, lock: Option<LockId> },
    /// Nothing. Its tasks and its lock go, once the rest of the dispatch is done.
    Closed,
}

#[derive(Debug)]
pub struct Received {
    pub id: i64,
    pub task: MessageId,
    pub word: Word,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Word {
    /// By the worker of this name.
    Taken(String),
    Said(String),
    /// Its worker's lease ran out.
    Lost,
    /// It was to stop, and no worker had taken it.
    Withdrawn,
    /// It was recalled, or queued for another version, and no worker had taken it.
    Returned,
}

/// All that a worker has to say and to ask.
#[derive(Debug, Default, Serialize)]
pub struct Exchange {
    pub reports: Vec<Said>,
    /// The tasks that it has, and goes on having after these reports.
    pub running: Vec<MessageId>,
    /// Its reports that have had no answer yet, by task and number.
    pub asked: Vec<(MessageId, u64)>,
    /// How many more tasks it takes, and how many if they are calls.
    pub room: usize,
    pub room_for_calls: usize,
}

#[derive(Debug, Serialize)]
pub struct Said {
    pub task: MessageId,
    /// Rises from 1 for each task.
    pub number: u64,
    pub is_last: bool,
    #[serde(skip)]
    pub text: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Order(String),
    Answer {
        number: u64,
        text: String,
    },
    Stop,
    /// It is no longer this worker's, and nobody listens to its reports.
    Gone,
}

impl Lease {
    /// As `Journal::take_over`. Also returns the tasks that earlier owners left open.
    pub fn take_over(&self, run: RunId, version: &str) -> Result<(Owner, Vec<MessageId>)> {
        let sql = "SELECT * FROM take_over($1, $2, $3)";
        let row = self.rows(sql, &[&run.to_string(), &self.node, &version])?.pop();
        let row = row.ok_or(JournalError::Superseded(run))?;
        let tasks = row.get::<_, Vec<&str>>(1).into_iter().flat_map(str::parse).collect();
        Ok((Owner { run, epoch: row.get(0) }, tasks))
    }

    /// As `Journal::append` or, with `new`, as `Journal::create`.
    pub fn commit(
        &self,
        owner: Owner,
        new: Option<NewRun<'_>>,
        append: &Append,
        dispatch: &Dispatch,
    ) -> Result<()> {
        self.wait(self.database.append(owner, new, append, Some((self.node, dispatch))))
    }

    /// Those that are neither consumed, answered nor among `known`. A task's own are in order.
    pub fn reports(&self, run: RunId, known: &[i64]) -> Result<Vec<Received>> {
        let sql = "SELECT task, kind, body, id FROM reports
                   WHERE run = $1 AND answer IS NULL AND id <> ALL($2) ORDER BY id";
        let received = |row: &Row| {
            let word = match row.get(1) {
                "taken" => Word::Taken(row.get(2)),
                "said" => Word::Said(row.get(2)),
                "withdrawn" => Word::Withdrawn,
                "returned" => Word::Returned,
                _ => Word::Lost,
            };
            Some(Received { id: row.get(3), task: task_of(row)?, word })
        };
        Ok(self.rows(sql, &[&run.to_string(), &known])?.iter().filter_map(received).collect())
    }

    /// For a node that has made an [`super::Offer`].
    pub fn exchange(&self, exchange: &Exchange) -> Result<Vec<(MessageId, News)>> {
        let sql = "SELECT * FROM exchange($1, $2::text::jsonb, $3)";
        let texts: Vec<_> = exchange.reports.iter().map(|said| &said.text).collect();
        let rows = self.rows(sql, &[&self.node, &json!(exchange).to_string(), &texts])?;
        if rows.iter().any(|row| row.get::<_, &str>(1) == "expired") {
            self.abandon();
            return Err(JournalError::LeaseLost);
        }
        let news = |row: &Row| match row.get(1) {
            "order" => News::Order(row.get(2)),
            "answer" => {
                News::Answer { number: row.get::<_, i64>(3).cast_unsigned(), text: row.get(2) }
            }
            "stop" => News::Stop,
            _ => News::Gone,
        };
        Ok(rows.iter().filter_map(|row| Some((task_of(row)?, news(row)))).collect())
    }

    /// The runs that are open to this version and have no owner, oldest first.
    pub fn unowned_runs(&self, version: &str) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE open_to = $1 AND NOT is_owned(id) ORDER BY number";
        Ok(firsts::<String>(&self.rows(sql, &[&version])?)
            .iter()
            .flat_map(|id| id.parse())
            .collect())
    }
}

fn task_of(row: &Row) -> Option<MessageId> {
    row.get::<_, &str>(0).parse().ok()
}

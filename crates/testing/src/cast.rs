//! Decides what plays each job of a case, and keeps account of it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use indexmap::IndexMap;
use sekisho_engine::{Choice, Launch, Phase, TaskState, Wait};
use sekisho_protocol::TaskName;
use sekisho_runner::{Casting, StandIn};
use sekisho_workflow::{Job, Kind, Network};

use crate::{Case, How, case::performer, generate, lock, mock::Mock, replay::Player};

pub(crate) struct Cast {
    pub(crate) case: Case,
    pub(crate) player: Arc<Player>,
    pub(crate) account: Mutex<Account>,
}

/// Tasks are named as their performers.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) played: IndexMap<TaskName, How>,
    pub(crate) generated: HashSet<TaskName>,
    /// Those that ran without the `network` that they ask for.
    pub(crate) cut_off: HashSet<TaskName>,
    /// The first of each job's, by its path: those of its other items would say the same.
    pub(crate) problems: IndexMap<String, String>,
    turns: HashMap<TaskName, usize>,
    decisions: HashMap<TaskName, usize>,
}

/// An answer that only ever leads back to its question must not do so for ever.
const MAX_DECISIONS: usize = 50;

impl Casting for Cast {
    fn stand_in(&self, launch: &Launch) -> Result<Option<StandIn>, String> {
        let name = performer(&launch.name, launch.task.fallback.as_deref());
        let chosen = self.choose(launch, &name);
        let mut account = lock(&self.account);
        match &chosen {
            Ok(Some(_)) => drop(account.played.insert(name, How::Mocked)),
            Ok(None) => {
                account.cut_off.extend(has_network(&launch.job).then(|| name.clone()));
                account.played.insert(name, How::Real);
            }
            Err(problem) => drop(account.problems.entry(name.path()).or_insert(problem.clone())),
        }
        chosen
    }
}

impl Cast {
    fn choose(&self, launch: &Launch, name: &TaskName) -> Result<Option<StandIn>, String> {
        let job = &*launch.job;
        // No case can know the key of a call, so the calls of a job share one list.
        let counted = match job.on_demand {
            Some(_) => TaskName { item: None, ..name.clone() },
            None => name.clone(),
        };
        let turn = next(lock(&self.account).turns.entry(counted).or_default());
        let is_replayed = !job.irreversible && self.player.knows(name);
        let reaches_out = job.irreversible
            || has_network(job)
            || !(job.process.providers.is_empty() && job.process.secrets.is_empty());
        let by_default = self.case.generate && reaches_out && !is_replayed;
        let path = name.path();
        let reply = match self.case.mocks.get(name, turn).or(by_default.then_some(&Mock::Generated))
        {
            Some(Mock::Written(reply)) => reply.clone(),
            Some(Mock::Generated) => {
                lock(&self.account).generated.insert(name.clone());
                generate::reply(launch)?
            }
            None if job.irreversible => {
                return Err(format!(
                    "`{name}` is irreversible, so a test never starts it: give it a mock, such as \
                     `mock: {{ {path}: {{}} }}`"
                ));
            }
            None if matches!(job.kind, Kind::Agent(_)) && !is_replayed => {
                let also =
                    if self.case.replay.is_some() { ", nor is it in the recording" } else { "" };
                return Err(format!(
                    "the agent `{name}` has no mock{also}: add `mock: {{ {path}: {{ result: … }} }}`, \
                     a `replay`, or `generate: true`"
                ));
            }
            None => return Ok(None),
        };
        Ok(Some(reply.into_stand_in(launch)))
    }

    pub(crate) fn unused(&self) -> Vec<String> {
        let account = lock(&self.account);
        let mocks = self.case.mocks.unused("mock", &account.turns);
        [mocks, self.case.answers.unused("answers", &account.decisions)].concat()
    }

    /// What the case's person says to a task that waits, if anything.
    pub(crate) fn answer(&self, task: &TaskState) -> Option<Choice> {
        let issued = task.issued.as_ref().map(|issued| &*issued.task);
        let name = performer(&task.name, issued.and_then(|task| task.fallback.as_deref()));
        let is_question = task.phase == Phase::Waiting(Wait::Answer);
        let mut account = lock(&self.account);
        let turn = account.decisions.get(&name).copied().unwrap_or(0);
        let written = self.case.answers.get(&name, turn).cloned();
        let is_generated = written.is_none() && self.case.generate && is_question;
        let choice = if is_generated { issued.and_then(generate::answer) } else { written };
        if is_question {
            account
                .played
                .insert(name.clone(), if choice.is_some() { How::Mocked } else { How::Unanswered });
        }
        if turn == MAX_DECISIONS {
            account.problems.insert(name.path(), format!(
                "`{name}` still waits after {MAX_DECISIONS} answers: give it a list that ends in \
                 another, or a list of mocks"
            ));
            return None;
        }
        let choice = choice?;
        account.generated.extend(is_generated.then(|| name.clone()));
        account.decisions.insert(name, turn + 1);
        Some(choice)
    }
}

fn next(count: &mut usize) -> usize {
    std::mem::replace(count, *count + 1)
}

fn has_network(job: &Job) -> bool {
    !matches!(&job.process.network, Network::Hosts(hosts) if hosts.is_empty())
}

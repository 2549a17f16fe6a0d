//! Spend limits. What a send could cost is held before it leaves, and settled after it.

use std::{
    cmp::Reverse,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use sekisho_protocol::{Budget, ModelName, Spend, Usd};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{lock, pattern::covers};

/// The `max_cost` and `max_total_tokens` of one budget, shared by every session that draws on it.
pub struct Account(Vec<Arc<Pot>>);

impl Account {
    /// `label` names its owner in a sentence, as "the run" does.
    pub fn new(label: impl Into<String>, budget: &Budget, already: Spend) -> Arc<Self> {
        Self::open(&label.into(), budget, false, |model| match model {
            Some(_) => Spend::default(),
            None => already,
        })
    }

    /// Knows what each model has spent, so that the limits under `models` carry over too.
    pub fn resume(
        label: impl Into<String>,
        budget: &Budget,
        already: impl IntoIterator<Item = (ModelName, Spend)>,
    ) -> Arc<Self> {
        let already: Vec<_> = already.into_iter().collect();
        Self::open(&label.into(), budget, false, |pattern| {
            let counts = |model| pattern.is_none_or(|key| covers(key, model));
            already.iter().filter(|(model, _)| counts(model)).map(|(_, spend)| *spend).sum()
        })
    }

    /// Stands for one that another process keeps. A session asks its ledger for each hold on it.
    pub fn elsewhere(budget: &Budget) -> Arc<Self> {
        Self::open("", budget, true, |_| Spend::default())
    }

    /// Whether it limits anything.
    pub fn has_limit(&self) -> bool {
        !self.0.is_empty()
    }

    fn open(
        label: &str,
        budget: &Budget,
        is_elsewhere: bool,
        spent: impl Fn(Option<&str>) -> Spend,
    ) -> Arc<Self> {
        static NEXT_RANK: AtomicU64 = AtomicU64::new(0);
        let models = budget.models.iter().map(|(key, entry)| (Some(key), entry));
        let limited = std::iter::once((None, budget))
            .chain(models)
            .filter(|(_, budget)| budget.max_cost.is_some() || budget.max_total_tokens.is_some());
        let pots = limited.map(|(model, budget)| {
            let spent = spent(model.map(String::as_str));
            Arc::new(Pot {
                rank: NEXT_RANK.fetch_add(1, Ordering::Relaxed),
                label: label.to_owned(),
                model: model.cloned(),
                limit: Spend {
                    cost: budget.max_cost.unwrap_or(Usd::MAX),
                    tokens: budget.max_total_tokens.unwrap_or(u64::MAX),
                },
                balance: Mutex::new(Balance { spent, held: Spend::default() }),
                line: tokio::sync::Mutex::new(()),
                released: Notify::new(),
                is_elsewhere,
            })
        });
        Arc::new(Self(pots.collect()))
    }
}

/// One pair of limits: a budget's own, or those of an entry under its `models`.
struct Pot {
    /// Every send visits its pots in one order, so no two sends can wait for each other.
    rank: u64,
    label: String,
    model: Option<String>,
    limit: Spend,
    balance: Mutex<Balance>,
    /// First come, first served: small sends cannot keep a large one waiting for ever.
    line: tokio::sync::Mutex<()>,
    released: Notify,
    is_elsewhere: bool,
}

struct Balance {
    spent: Spend,
    held: Spend,
}

/// What a send could cost, for any output cap.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Quote {
    pub input: u64,
    pub candidates: u64,
    pub input_rate: Usd,
    pub output_rate: Usd,
}

impl Quote {
    pub(crate) fn at(&self, cap: u64) -> Spend {
        let output = cap.saturating_mul(self.candidates);
        Spend {
            cost: self.input_rate.for_tokens(self.input) + self.output_rate.for_tokens(output),
            tokens: self.input.saturating_add(output),
        }
    }

    /// The highest cap that `room` pays for, given that it pays for the input.
    fn cap_within(&self, room: Spend) -> u64 {
        let left = room - self.at(0);
        let by_cost = (u128::from(left.cost.nanos()) * 1_000_000)
            .checked_div(self.output_rate.nanos().into())
            .map_or(u64::MAX, |tokens| tokens.try_into().unwrap_or(u64::MAX));
        by_cost.min(left.tokens) / self.candidates
    }
}

/// A limit that has too little left, in words: "the run has used $0.98 of its `max_cost` …".
#[derive(Default, Serialize, Deserialize)]
pub struct Shortfall {
    pub setting: String,
    pub account: String,
    pub sentence: String,
    /// The key under `models` that set the limit, if one did.
    pub entry: Option<String>,
    pub used: Spend,
    /// What the send would hold with its output cap unlowered.
    pub wanted: Spend,
}

impl Pot {
    /// Holds the highest cap in `floor..=wanted` that the limit pays for. Other sends' holds never
    /// lower that cap, since most of a hold comes back: they make this send wait.
    async fn hold(&self, quote: &Quote, floor: u64, wanted: u64) -> Result<u64, Shortfall> {
        let _turn = self.line.lock().await;
        loop {
            let released = self.released.notified();
            {
                let mut balance = lock(&self.balance);
                let room = self.limit - balance.spent;
                if !fits(quote.at(floor), room) {
                    return Err(self.shortfall(balance.spent, quote.at(floor), quote.at(wanted)));
                }
                let cap = quote.cap_within(room).min(wanted);
                if fits(quote.at(cap), room - balance.held) {
                    balance.held += quote.at(cap);
                    return Ok(cap);
                }
            }
            released.await;
        }
    }

    fn release(&self, held: Spend, charge: Spend) {
        let mut balance = lock(&self.balance);
        balance.held -= held;
        balance.spent += charge;
        drop(balance);
        self.released.notify_waiters();
    }

    fn shortfall(&self, spent: Spend, need: Spend, wanted: Spend) -> Shortfall {
        let (setting, [used, limit, need]) = if need.cost > self.limit.cost - spent.cost {
            ("max_cost", [spent, self.limit, need].map(|amount| amount.cost.to_string()))
        } else {
            ("max_total_tokens", [spent, self.limit, need].map(|amount| amount.tokens.to_string()))
        };
        let account = self.label.clone();
        let model = self.model.as_ref().map(|key| format!(" for `{key}`")).unwrap_or_default();
        let unit = if setting == "max_cost" { "" } else { " tokens" };
        let sentence = format!(
            "it needs at least {need}{unit}, and {account} has used {used} of its `{setting}`{model} \
             of {limit}"
        );
        Shortfall {
            setting: setting.to_owned(),
            account,
            sentence,
            entry: self.model.clone(),
            used: spent,
            wanted,
        }
    }
}

fn fits(need: Spend, room: Spend) -> bool {
    need.cost <= room.cost && need.tokens <= room.tokens
}

/// The limits that one model's sends draw on.
pub(crate) struct Funds(Vec<Arc<Pot>>);

impl Funds {
    pub(crate) fn of(accounts: &[Arc<Account>], model: &ModelName) -> Self {
        let pots = accounts.iter().flat_map(|account| &account.0);
        let applies = |pot: &&Arc<Pot>| pot.model.as_ref().is_none_or(|key| covers(key, model));
        let mut pots: Vec<_> = pots.filter(applies).cloned().collect();
        // The newest are the narrowest. Waiting for those first ties up nothing that others need.
        pots.sort_by_key(|pot| Reverse(pot.rank));
        pots.dedup_by_key(|pot| pot.rank);
        Self(pots)
    }

    pub(crate) fn are_limited(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn limit_cost(&self) -> bool {
        self.0.iter().any(|pot| pot.limit.cost < Usd::MAX)
    }

    pub(crate) fn reach_elsewhere(&self) -> bool {
        self.0.iter().any(|pot| pot.is_elsewhere)
    }

    /// Also takes `refund` off what has been spent.
    pub(crate) fn hold_regardless(self, amount: Spend, refund: Spend) -> Hold {
        for pot in &self.0 {
            let mut balance = lock(&pot.balance);
            balance.held += amount;
            balance.spent -= refund;
        }
        Hold { pots: self.0, amount, cap: 0, receipt: None }
    }

    /// Waits until every limit has room. Dropping the future gives back what it has taken.
    pub(crate) async fn hold(
        self,
        quote: Quote,
        floor: u64,
        wanted: u64,
    ) -> Result<Hold, Shortfall> {
        let mut hold =
            Hold { pots: Vec::new(), amount: quote.at(wanted), cap: wanted, receipt: None };
        for pot in self.0.into_iter().filter(|pot| !pot.is_elsewhere) {
            let cap = pot.hold(&quote, floor, hold.cap).await?;
            hold.lower(&quote, cap);
            hold.pots.push(pot);
        }
        Ok(hold)
    }
}

/// Given back in full if it is dropped unsettled.
pub struct Hold {
    pots: Vec<Arc<Pot>>,
    pub amount: Spend,
    pub cap: u64,
    /// For its counterpart in an account that is kept elsewhere.
    pub(crate) receipt: Option<Box<dyn Send + Sync>>,
}

impl Hold {
    pub(crate) fn lower(&mut self, quote: &Quote, cap: u64) {
        let amount = quote.at(cap);
        for pot in &self.pots {
            pot.release(self.amount - amount, Spend::default());
        }
        (self.cap, self.amount) = (cap, amount);
    }

    pub(crate) fn is_covered(&self) -> bool {
        self.pots.iter().all(|pot| {
            let balance = lock(&pot.balance);
            fits(balance.spent + balance.held, pot.limit)
        })
    }

    pub fn settle(&mut self, charge: Spend) {
        self.receipt = None;
        for pot in self.pots.drain(..) {
            pot.release(self.amount, charge);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.settle(Spend::default());
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn account(max_total_tokens: u64) -> Arc<Account> {
        let budget = Budget { max_total_tokens: Some(max_total_tokens), ..Budget::default() };
        Account::new("the run", &budget, Spend::default())
    }

    fn hold(accounts: &[&Arc<Account>], cap: u64) -> impl Future<Output = Option<Hold>> + use<> {
        let accounts: Vec<_> = accounts.iter().copied().cloned().collect();
        let quote =
            Quote { input: 100, candidates: 1, input_rate: Usd::ZERO, output_rate: Usd::ZERO };
        let funds = Funds::of(&accounts, &"p/m".parse().unwrap());
        funds.hold(quote, 50, cap).map(Result::ok)
    }

    fn at_once(hold: impl Future<Output = Option<Hold>>) -> Option<Hold> {
        hold.now_or_never().expect("it should not have to wait")
    }

    #[test]
    fn a_small_send_does_not_overtake_a_large_one() {
        let run = account(1000);
        let mut first = at_once(hold(&[&run], 400)).unwrap();
        let (mut large, mut small) = (pin!(hold(&[&run], 500)), pin!(hold(&[&run], 50)));
        assert!(large.as_mut().now_or_never().is_none());
        assert!(small.as_mut().now_or_never().is_none());

        first.settle(Spend { tokens: 110, ..Spend::default() });

        let large = at_once(large).unwrap();
        assert_eq!((large.cap, at_once(small).unwrap().cap), (500, 50));
    }

    #[test]
    fn the_tightest_limit_sets_the_cap_and_the_others_hold_no_more() {
        let (tight, wide) = (account(300), account(1000));
        let both = at_once(hold(&[&tight, &wide], 900)).unwrap();
        assert_eq!(both.cap, 200);
        assert_eq!(at_once(hold(&[&wide], 600)).unwrap().cap, 600);
    }

    #[test]
    fn a_refusal_by_one_limit_gives_back_what_another_held() {
        let (tight, wide) = (account(149), account(1000));
        assert!(at_once(hold(&[&tight, &wide], 900)).is_none());
        assert_eq!(at_once(hold(&[&wide], 900)).unwrap().cap, 900);
    }
}

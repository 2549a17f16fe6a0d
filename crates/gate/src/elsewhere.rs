//! One account for the gates of several processes. One process keeps it, and the others ask that
//! one for each hold, through their [`Ledger`].

use std::sync::Arc;

use sekisho_protocol::{ModelName, Spend};
use serde::{Deserialize, Serialize};

use crate::{
    Ledger,
    account::{Account, Funds, Hold, Quote, Shortfall},
};

/// What a send asks of an account: the highest output cap in `floor..=wanted` that it pays for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wish {
    provider: String,
    model: String,
    quote: Quote,
    floor: u64,
    wanted: u64,
}

/// A hold that another process keeps.
pub struct Grant {
    pub cap: u64,
    /// Dropped once the send has settled, or will not leave.
    pub receipt: Box<dyn Send + Sync>,
}

impl Wish {
    pub(crate) fn new(model: &ModelName, quote: Quote, floor: u64, wanted: u64) -> Self {
        Self { provider: model.provider.clone(), model: model.name.clone(), quote, floor, wanted }
    }

    pub fn model(&self) -> ModelName {
        ModelName { provider: self.provider.clone(), name: self.model.clone() }
    }
}

impl Account {
    /// Waits as a send of this process would.
    pub async fn grant(self: Arc<Self>, wish: Wish) -> Result<Hold, Shortfall> {
        self.funds(&wish.model()).hold(wish.quote, wish.floor, wish.wanted).await
    }

    /// Only if there is room now.
    pub fn try_hold(self: &Arc<Self>, model: &ModelName, amount: Spend) -> Option<Hold> {
        Some(self.funds(model).hold_regardless(amount, Spend::default())).filter(Hold::is_covered)
    }

    /// For a send that was counted as spent when the account was opened, and may yet settle.
    pub fn reopen(self: &Arc<Self>, model: &ModelName, amount: Spend) -> Hold {
        self.funds(model).hold_regardless(amount, amount)
    }

    fn funds(self: &Arc<Self>, model: &ModelName) -> Funds {
        Funds::of(std::slice::from_ref(self), model)
    }
}

impl Funds {
    /// Holds what is kept here, and then what is kept elsewhere.
    pub(crate) async fn hold_all(self, wish: Wish, ledger: &dyn Ledger) -> Result<Hold, Shortfall> {
        let (must_ask, quote) = (self.reach_elsewhere(), wish.quote);
        let mut hold = self.hold(quote, wish.floor, wish.wanted).await?;
        if must_ask {
            let Grant { cap, receipt } = ledger.hold(Wish { wanted: hold.cap, ..wish }).await?;
            hold.lower(&quote, cap);
            hold.receipt = Some(receipt);
        }
        Ok(hold)
    }
}

impl Shortfall {
    /// The process that keeps the account gave no answer.
    pub fn out_of_reach() -> Self {
        Self { sentence: "the run's account is out of reach".to_owned(), ..Self::default() }
    }
}

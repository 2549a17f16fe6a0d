use sekisho_protocol::Usd;

use super::{RunName, sitting::Sitting};
use crate::error::Result;

/// Go on with a run, doing only what has no accepted result
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    run: RunName,
    /// A new limit on the whole run's cost, in US dollars
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<Usd>,
    #[command(flatten)]
    sitting: Sitting,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let (mut store, id) = self.run.find()?;
        self.sitting.hold(&mut store, |runner| runner.resume(id, self.max_cost))
    }
}

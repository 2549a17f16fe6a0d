use std::{
    collections::{BTreeMap, HashMap},
    env, fs, io,
    net::TcpListener,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sekisho_gate::{Account, Gate, SendLog, Session, SessionConfig, random_token};
use sekisho_protocol::{Budget, ModelName, Provider, Spend};
use serde::Deserialize;

use super::listening::{self, Signals};
use crate::{
    error::{Failure, Result},
    ui,
};

const TOKEN_VARIABLE: &str = "SEKISHO_GATE_TOKEN";

/// Run the gate alone, so that any client's sends are measured and limited
///
/// Each provider is served under /<provider>/, and metrics under /metrics. Clients give
/// SEKISHO_GATE_TOKEN as their API key; if it is not set, a random one is printed.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to listen, such as 127.0.0.1:4000
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// A YAML file with `providers` and `budget`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Append a line of JSON for each send here, not to standard output; spend limits go on from it
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Accepted like everywhere else: the log is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

/// What `--config` holds, here and for `exec`. A whole workflow is refused, since the budgets of
/// its jobs would not apply.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub providers: BTreeMap<String, Provider>,
    pub budget: Budget,
}

impl Config {
    pub(super) fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let invalid = |error: &dyn std::fmt::Display| {
            Failure::invalid(format_args!("cannot use {}: {error}", path.display()))
        };
        let text = fs::read_to_string(path).map_err(|error| invalid(&error))?;
        let config: Option<Self> =
            serde_saphyr::from_str_with_options(&text, sekisho_contract::yaml_options())
                .map_err(|error| invalid(&error))?;
        Ok(config.unwrap_or_default())
    }
}

impl Args {
    pub(super) fn run(self) -> Result {
        let Config { providers, budget } = Config::read(self.config.as_deref())?;
        let gate = Gate::new(&providers, &|name| env::var(name).ok()).map_err(Failure::invalid)?;
        providers.keys().try_for_each(|name| gate.check_key(name)).map_err(Failure::invalid)?;
        let chosen_token = chosen_token()?;
        let listener = listening::bind(&self.listen)?;
        let (log, spent) = self.open_log(&budget)?;

        let log = Arc::new(log);
        let config = SessionConfig {
            providers: gate.providers(),
            own_model: None,
            accounts: vec![Account::resume("the gate", &budget, spent)],
            workflow: budget,
            job: Budget::default(),
            ledger: log.clone(),
        };
        let token = chosen_token.clone().unwrap_or_else(random_token);
        let session = gate.standing_session(config, token, log.pages());

        let mut usable = gate.providers();
        usable.retain(|name| gate.check_key(name).is_ok());
        let mut greeting = format!("providers: {}\n", usable.join(", "));
        if chosen_token.is_none() {
            greeting += &format!("{TOKEN_VARIABLE}={}\n", session.token());
        }
        greeting += &format!("listening on http://{}", listener.local_addr()?);
        tokio::runtime::Runtime::new()?.block_on(serve(&session, listener, &greeting))?;
        Ok(ExitCode::SUCCESS)
    }

    fn open_log(&self, budget: &Budget) -> Result<(SendLog, HashMap<ModelName, Spend>)> {
        let limits_spend = Account::new("", budget, Spend::default()).has_limit();
        let Some(path) = &self.log else {
            if limits_spend {
                ui::say("spend is counted from now: `--log FILE` carries it over a restart");
            }
            return Ok((SendLog::to_stdout()?, HashMap::new()));
        };
        let opened = match limits_spend {
            true => SendLog::resume(path),
            false => SendLog::append_to(path).map(|log| (log, HashMap::new())),
        };
        opened.map_err(|error| {
            Failure::invalid(format!("cannot keep the log in {}: {error}", path.display()))
        })
    }
}

async fn serve(session: &Session, listener: TcpListener, greeting: &str) -> io::Result<()> {
    // A send takes two descriptors, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let mut signals = Signals::new()?;
    session.serve(listener)?;
    greeting.lines().for_each(ui::say);
    signals.next().await;
    session.close().await;
    Ok(())
}

fn chosen_token() -> Result<Option<String>> {
    let token = env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    match token.to_str().map(str::trim) {
        Some("") => Ok(None),
        Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(Some(token.to_owned()))
        }
        _ => Err(Failure::invalid(format!(
            "{TOKEN_VARIABLE} has to fit in a header: use ASCII letters, digits and punctuation"
        ))),
    }
}

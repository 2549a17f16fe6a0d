use std::{env, path::PathBuf};

use sekisho_gate::Gate;
use sekisho_protocol::{Json, Usd};
use sekisho_runner::{NewRun, Workflow};
use serde_json::json;

use super::{gate::Config, open_store, run::name_and_value, sitting::Sitting};
use crate::error::{Failure, Result};

const PROVIDERS_WITH_KEYS: [&str; 4] = ["openai", "anthropic", "gemini", "openrouter"];

/// Run one command with a sandbox, a gate, a budget and a record, and no workflow file
///
/// It can read the current folder. What it leaves in $SEKISHO_STAGING is published.
#[derive(clap::Args)]
#[command(mut_args(hide_if_useless))]
pub(super) struct Args {
    /// A provider that it may reach [default: those in --config, and each whose key is set]
    #[arg(long = "provider", value_name = "NAME")]
    providers: Vec<String>,
    /// A YAML file with `providers` and `budget`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The most that all sends may cost, in US dollars
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<Usd>,
    /// The most input that one send may carry
    #[arg(long, value_name = "N")]
    max_input_tokens: Option<u64>,
    /// The most that all sends may come to
    #[arg(long, value_name = "N")]
    max_total_tokens: Option<u64>,
    /// How long it may run, such as `90s` or `2h` [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// A host that it may reach, `localhost:PORT`, or `all`
    #[arg(long, value_name = "HOST")]
    network: Vec<String>,
    /// Another path that it may read
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// Let it change the files in the current folder
    #[arg(long)]
    write: bool,
    /// Set a variable
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = name_and_value)]
    env: Vec<(String, String)>,
    /// Hand on a variable, and keep its value out of logs and files
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
    /// Where to publish
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    sitting: Sitting,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Args {
    pub(super) fn run(mut self) -> Result {
        if self.sitting.detach {
            return Err(Failure::invalid(
                "`exec` runs its command here: use `run --detach` with a workflow",
            ));
        }
        let workflow =
            Workflow::from_text(env::current_dir()?, "exec.json", self.workflow()?.to_string());
        if workflow.loaded.plan.is_none() {
            let problems: Vec<_> = workflow
                .loaded
                .diagnostics
                .iter()
                .map(|it| format!("{}: {}", it.message, it.fix))
                .collect();
            return Err(Failure::Invalid(problems.join("\n")));
        }
        self.sitting.share_streams = !self.sitting.json;
        let new = NewRun { workflow, inputs: Vec::new(), out: self.out, key: None, exec: true };
        self.sitting.hold(&mut open_store()?, |runner| runner.run(new))
    }

    /// The command as a workflow of one job, so that it goes the way of every other.
    fn workflow(&self) -> Result<Json> {
        let Config { providers: custom, budget } = Config::read(self.config.as_deref())?;
        let mut providers = self.providers.clone();
        if providers.is_empty() {
            let gate = Gate::new(&Default::default(), &|name| env::var(name).ok())
                .map_err(Failure::invalid)?;
            let with_keys = PROVIDERS_WITH_KEYS
                .into_iter()
                .filter(|&name| !custom.contains_key(name) && gate.check_key(name).is_ok());
            providers.extend(custom.keys().cloned().chain(with_keys.map(str::to_owned)));
        }
        let literal = |text: &str| text.replace("${{", "${{ '${{' }}");
        let network = if self.network.iter().any(|host| host == "all") {
            json!("all")
        } else {
            json!(self.network)
        };
        let job = without_nulls(json!({
            "run": self.command.iter().map(|word| literal(word)).collect::<Json>(),
            "providers": providers,
            "timeout": self.timeout,
            "network": network,
            "read": self.read,
            "workspace": self.write.then_some("write"),
            "env": self.env.iter().map(|(name, value)| (name, literal(value))).collect::<Json>(),
            "secrets": self.secrets,
            "budget": without_nulls(json!({
                "max_cost": self.max_cost,
                "max_input_tokens": self.max_input_tokens,
                "max_total_tokens": self.max_total_tokens,
            })),
        }));
        let jobs = json!({ "exec": job });
        Ok(json!({ "name": "exec", "providers": custom, "budget": budget, "jobs": jobs }))
    }
}

/// Some options of a sitting mean nothing for one command that runs here.
fn hide_if_useless(option: clap::Arg) -> clap::Arg {
    let is_useless = matches!(option.get_long(), Some("detach" | "jobs" | "no-input"));
    option.hide(is_useless)
}

fn without_nulls(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

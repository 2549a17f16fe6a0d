//! The workflow file's format. Editors show these comments, through [`json_schema`].

use std::{collections::BTreeMap, sync::Arc};

use schemars::{JsonSchema, generate::SchemaSettings};
use sekisho_agent_cli::Definition;
use sekisho_contract::Level;
use sekisho_protocol::{Budget, Json, McpServer, Provider};
use serde::Deserialize;

use crate::{
    InputKind, defaults,
    units::{Size, Time},
    yaml::{Either, Field, List, Literal, Named},
};

/// The JSON Schema of a workflow file, for editors. `check` knows much more than it can say.
pub fn json_schema() -> Json {
    let generator = SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<Workflow>().to_value();
    let mut shared = schema["definitions"]["Job"].clone();
    if let Some(keys) = shared["properties"].as_object_mut() {
        keys.retain(|key, _| defaults::can_be_default(key));
    }
    shared["description"] = schema["properties"]["defaults"]["description"].take();
    schema["properties"]["defaults"] = shared;
    schema["required"] = ["jobs"].into();
    schema
}

pub(crate) const WORKFLOW_KEYS: [&str; 13] = [
    "$schema",
    "name",
    "description",
    "inputs",
    "budget",
    "providers",
    "agents",
    "state",
    "schedule",
    "notify",
    "defaults",
    "jobs",
    "outputs",
];

/// A Sekisho workflow. Paths in it are relative to its folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Workflow {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _editor_schema: Field<String>,
    /// `state` and `once` keys are kept under it, so they need it. By default, the file's name.
    pub(crate) name: Field<String>,
    /// What the workflow is for.
    pub(crate) description: Field<String>,
    /// What a run is given with `-i NAME=VALUE`.
    pub(crate) inputs: Field<Named<Either<InputKind, Input>>>,
    /// Limits on every send, and on the spend of the whole run.
    pub(crate) budget: Field<Budget>,
    /// Model providers besides the built-in ones.
    pub(crate) providers: Field<Named<Provider>>,
    /// Agent CLIs besides the built-in ones.
    pub(crate) agents: Field<Named<Arc<Definition>>>,
    /// Values that one run remembers for the next.
    pub(crate) state: Field<Named<State>>,
    /// When `sekisho serve` starts a run: a cron expression, read in UTC unless it has a `timezone`.
    pub(crate) schedule: Field<Either<String, Schedule>>,
    /// A command to run when a run ends or starts to wait.
    pub(crate) notify: Field<List<String>>,
    /// Values for every job that they apply to and that does not set them itself.
    pub(crate) defaults: Field<Job>,
    /// Their order follows from what they read, and from `needs` and `after`.
    pub(crate) jobs: Field<Named<Job>>,
    /// The result of a `workflow` job that runs this file: an expression for each field.
    pub(crate) outputs: Field<Named<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Input {
    /// By default, that of `default`, or else `string`.
    #[serde(rename = "type")]
    pub(crate) kind: Field<InputKind>,
    /// Without it, every run must be given the input. For files, paths or globs.
    pub(crate) default: Field<Literal>,
    pub(crate) description: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Schedule {
    /// Minute, hour, day, month and weekday, such as `30 6 * * MON-FRI`.
    pub(crate) cron: Field<String>,
    /// An IANA name, such as `Asia/Tokyo`. By default, `UTC`.
    pub(crate) timezone: Field<String>,
    /// How late a run may still start, if its time was missed or held up. By default, `1h`.
    pub(crate) catch_up: Field<Time>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct State {
    /// The value until a run remembers another.
    pub(crate) default: Json,
    #[serde(rename = "description")]
    _description: Field<String>,
}

/// One of `run`, `prompt`, `prompt_file`, `ask` and `workflow` picks the job's kind.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Job {
    /// What the job is for.
    pub(crate) description: Field<String>,
    /// A shell command, or a program and its arguments. Values reach it through `with`.
    pub(crate) run: Field<List<String>>,
    /// What an agent is to do. It may hold `${{ expressions }}`.
    pub(crate) prompt: Field<String>,
    /// A file that holds the prompt.
    pub(crate) prompt_file: Field<String>,
    /// A question for a person, who approves or rejects, or answers if there is a `result`.
    pub(crate) ask: Field<String>,
    /// Another workflow file, or its folder. `with` binds its inputs, and its `outputs` are the result.
    pub(crate) workflow: Field<String>,

    /// `builtin` (the default), `codex`, `claude`, `gemini`, `opencode`, or one under `agents`.
    pub(crate) agent: Field<String>,
    /// `provider/model`.
    pub(crate) model: Field<String>,
    /// Further arguments for the agent's CLI.
    pub(crate) agent_args: Field<List<String>>,
    /// Lets the agent's own reviewer model approve its commands.
    pub(crate) auto_review: Field<bool>,
    /// What the built-in agent may do besides answering.
    pub(crate) tools: Field<List<Either<Tool, McpTools>>>,
    /// How often a rejected reply goes back to the agent (2).
    pub(crate) repairs: Field<u32>,

    /// The job's inputs, each an expression.
    pub(crate) with: Field<Named<Either<String, Binding>>>,
    /// Jobs that must have succeeded.
    pub(crate) needs: Field<List<String>>,
    /// Jobs that must have succeeded, or have been skipped by their own `if`.
    pub(crate) after: Field<List<String>>,
    /// Where this expression is false, the job and what depends on it are skipped.
    #[serde(rename = "if")]
    pub(crate) condition: Field<String>,

    /// An expression that gives a list, or a folder of files: the job runs once for each `item`.
    pub(crate) each: Field<String>,
    /// How many items may run at once.
    pub(crate) parallel: Field<usize>,
    /// An expression that names an item. By default, its index.
    pub(crate) item_key: Field<String>,
    /// How many items must succeed. By default, all.
    pub(crate) min_success: Field<usize>,
    /// A longer list is refused (10,000).
    pub(crate) max_items: Field<usize>,

    /// The job runs only when a job that lists it under `delegates` calls it.
    pub(crate) on_demand: Field<bool>,
    /// The schema of a call's request, written as `result` is. The request is `item`.
    pub(crate) request: Field<Either<String, InlineSchema>>,
    /// The `on_demand` jobs that this one may call.
    pub(crate) delegates: Field<Either<List<String>, Named<Delegate>>>,

    /// The result's schema: `name@version` from the registry, `fields` or `schema`.
    pub(crate) result: Field<Either<String, InlineSchema>>,
    /// Expressions that must be true of the result.
    pub(crate) checks: Field<List<Either<String, Check>>>,
    /// Paths or globs that the job must leave in its staging.
    pub(crate) files: Field<List<String>>,
    /// Makes a `run` job owe a usage report, as every agent does.
    pub(crate) report: Field<bool>,
    /// How long an accepted result stays good.
    pub(crate) ttl: Field<Time>,

    /// How often an attempt is repeated after a passing fault (0).
    pub(crate) retries: Field<u32>,
    /// For each attempt (1h for agents, otherwise 30m).
    pub(crate) timeout: Field<Time>,
    /// How long the job may neither print nor talk to a model (10m for agents).
    pub(crate) idle_timeout: Field<Time>,
    /// `fail`, `continue`, `escalate` or `{ fallback: JOB }`, or a map from codes to those.
    pub(crate) on_refusal: Field<Either<String, Named<Either<String, Fallback>>>>,
    /// Makes a loop from an earlier job down to this one.
    pub(crate) send_back: Field<SendBack>,
    /// Where this expression is true of the result, the run ends as `nothing_to_do`.
    pub(crate) stop_if: Field<String>,
    /// New values for keys under `state`, each an expression.
    pub(crate) remember: Field<Named<String>>,
    /// An expression that gives a key, under which the job is done only once in all runs.
    pub(crate) once: Field<String>,
    /// The name of a mutex that the job holds, across jobs and runs.
    pub(crate) lock: Field<String>,
    /// Labels that the job's worker must have, where there are workers.
    pub(crate) runs_on: Field<List<String>>,
    /// The job starts at most once, and unchecked output of a model does not reach it.
    pub(crate) irreversible: Field<bool>,

    /// Limits for each of the job's tasks, on top of the workflow's.
    pub(crate) budget: Field<Budget>,
    /// Providers that the job may reach through the gate.
    pub(crate) providers: Field<List<String>>,
    /// Whether the requests and replies of its sends are stored, for `sends --show` (true).
    pub(crate) keep_prompts: Field<bool>,
    /// Environment variables. A value may hold `${{ expressions }}`.
    pub(crate) env: Field<Named<String>>,
    /// Variables that are passed on from the Runner's environment, and masked in logs.
    pub(crate) secrets: Field<List<String>>,
    /// Where the job starts. By default, the workflow's folder.
    pub(crate) workdir: Field<String>,
    /// Whether the job may change its `workdir`, or works in a private git clone.
    pub(crate) workspace: Field<Either<Access, GitClone>>,
    /// Further paths that the job may read.
    pub(crate) read: Field<List<String>>,
    /// Hosts that the job may reach, or `all`. `${{ inputs.NAME }}` gives a host, or that of a URL.
    pub(crate) network: Field<List<String>>,
    /// Limits on what the job's processes may use.
    pub(crate) limits: Field<Limits>,
}

impl Job {
    pub(crate) fn is_on_demand(&self) -> bool {
        self.on_demand.get() == Some(&true)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Delegate {
    /// How many calls each task of the caller may make (10).
    pub(crate) max_calls: Field<usize>,
    /// How many of those may run at once (4).
    pub(crate) parallel: Field<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tool {
    Read,
    Write,
    Shell,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpTools {
    /// Servers to start inside the job's sandbox.
    pub(crate) mcp: BTreeMap<String, McpServer>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Binding {
    /// An expression.
    pub(crate) from: Field<String>,
    /// If false, the input may come from a job that was skipped, and needs no usage report.
    #[serde(default)]
    pub(crate) required: Field<bool>,
    /// Lets the job report that it did not use the input.
    #[serde(default)]
    pub(crate) allow_unused: Field<bool>,
    /// What the value must fit: `name@version`, `{ fields: … }` or a JSON Schema.
    #[serde(default)]
    pub(crate) schema: Field<Json>,
    /// The level that the results which it reads must have, in place of the usual one.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = Level::NAMES))]
    pub(crate) level: Field<Level>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct InlineSchema {
    /// A strict object: `name: string`, `tags: [string]`, `note?: string`, `{ enum: […] }`.
    pub(crate) fields: Field<Json>,
    /// A JSON Schema.
    pub(crate) schema: Field<Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    /// An expression that must be true.
    pub(crate) that: Field<String>,
    /// What to say where it is not.
    #[serde(default)]
    pub(crate) message: Field<String>,
    /// Sends a reply that fails the check back to the agent.
    #[serde(default)]
    pub(crate) repair: Field<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fallback {
    /// The job that runs in this one's place.
    pub(crate) fallback: Field<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SendBack {
    /// The job that the next round starts from. It gets the inputs `feedback` and `previous`.
    pub(crate) to: Field<String>,
    /// An expression. Without it, a failed `run` job or a rejected `ask` sends back.
    #[serde(default, rename = "if")]
    pub(crate) condition: Field<String>,
    /// How many rounds there may be, the first included (3).
    #[serde(default)]
    pub(crate) max: Field<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GitClone {
    /// The repository to clone. It may hold `${{ expressions }}`.
    pub(crate) repo: Field<String>,
    /// The branch, tag or commit. It may hold `${{ expressions }}`.
    #[serde(rename = "ref")]
    pub(crate) reference: Field<String>,
    /// A job whose clone this one goes on with.
    pub(crate) from: Field<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// How many processes and threads there may be at once.
    pub(crate) processes: Field<u64>,
    /// The most memory that the job may take.
    pub(crate) memory: Field<Size>,
    /// The most that the job may keep in its staging, `HOME`, `TMPDIR` and clone together.
    pub(crate) disk: Field<Size>,
}

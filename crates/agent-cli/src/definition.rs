//! The format of an entry under `agents`.

use std::path::{Component, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use sekisho_protocol::Api;
use serde::Deserialize;

use crate::{
    template::{Document, Text},
    transcript::Rule,
};

/// How to start an agent CLI, read its output and resume it.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AgentDefinition")]
pub struct Definition {
    /// The program and its arguments. No shell reads them.
    pub(crate) command: Command,
    /// What it is given on standard input: by default, the prompt.
    pub(crate) stdin: Option<Text>,
    /// The provider APIs that it can speak: by default, all.
    #[serde(default = "every_api")]
    apis: Vec<Api>,
    /// The user's login that may stand in for a missing API key.
    subscription: Option<Subscription>,
    /// Its environment. A list or an object is passed as JSON.
    #[serde(default)]
    pub(crate) env: IndexMap<String, Document>,
    /// Files for its private home. A value other than a string is written as TOML where the name
    /// ends in `.toml`, and otherwise as JSON.
    #[serde(default)]
    pub(crate) files: IndexMap<HomePath, Document>,
    /// How to read its JSON lines. Without rules, its standard output is the final message.
    #[serde(default)]
    pub(crate) output: Vec<Rule>,
    /// How to continue its conversation for a repair turn. Without this, it is started afresh.
    pub(crate) resume: Option<Resume>,
    /// Changes for some jobs, applied in order.
    #[serde(default)]
    pub(crate) variants: Vec<Variant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subscription {
    ChatGpt,
    Claude,
}

impl Definition {
    pub fn subscription(&self) -> Option<Subscription> {
        self.subscription
    }

    pub fn apis(&self) -> &[Api] {
        &self.apis
    }

    pub fn speaks(&self, api: Api) -> bool {
        self.apis.contains(&api)
    }

    pub fn supports_auto_review(&self) -> bool {
        self.variants.iter().any(|variant| variant.when.auto_review == Some(true))
    }

    /// The program that must be installed, unless a placeholder names it.
    pub fn program(&self) -> Option<&str> {
        self.command.0.first()?.literal()
    }
}

fn every_api() -> Vec<Api> {
    Api::ALL.into()
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AgentResume")]
pub(crate) struct Resume {
    /// Added to the end of the command.
    #[serde(default)]
    pub(crate) args: Vec<Text>,
    /// By default the prompt, which here is the request to mend the reply.
    pub(crate) stdin: Option<Text>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AgentVariant")]
pub(crate) struct Variant {
    pub(crate) when: Condition,
    /// Merged over the definition's own.
    #[serde(default)]
    pub(crate) env: IndexMap<String, Document>,
    /// Merged over the definition's own, key by key.
    #[serde(default)]
    pub(crate) files: IndexMap<HomePath, Document>,
    /// Where it starts, in place of the job's working folder.
    pub(crate) cwd: Option<Text>,
    /// A shell command to run before each turn, in the sandbox. It has no placeholders: pass
    /// values through `env`.
    pub(crate) setup: Option<String>,
}

/// Every field that is given must hold.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AgentCondition")]
pub(crate) struct Condition {
    pub(crate) api: Option<Api>,
    pub(crate) provider: Option<String>,
    pub(crate) auto_review: Option<bool>,
    pub(crate) workdir_writable: Option<bool>,
    pub(crate) login: Option<bool>,
    pub(crate) delegates: Option<bool>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Text>")]
#[schemars(inline)]
pub(crate) struct Command(pub(crate) Vec<Text>);

impl TryFrom<Vec<Text>> for Command {
    type Error = &'static str;

    fn try_from(words: Vec<Text>) -> Result<Self, Self::Error> {
        if words.is_empty() {
            return Err("`command` is empty: list the program, then its arguments");
        }
        Ok(Self(words))
    }
}

/// A path that stays inside the private home.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct HomePath(pub(crate) PathBuf);

impl TryFrom<String> for HomePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = PathBuf::from(text.strip_prefix("~/").unwrap_or(&text));
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if path.file_name().is_none() || !path.components().all(stays_inside) {
            return Err(format!(
                "`{text}` is not a file in the agent's home: write a relative path without `..`"
            ));
        }
        Ok(Self(path))
    }
}

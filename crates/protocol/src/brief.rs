//! What an agent is told about its task. Every path is absolute, as the job sees it.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Api, Json};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    pub prompt: String,
    pub inputs: Vec<BriefInput>,
    /// Stands alone: it refers to no other document.
    pub result_schema: Option<Json>,
    /// The paths and globs that must be left in staging.
    pub files: Vec<String>,
    pub staging: PathBuf,
    pub provider: String,
    pub api: Api,
    /// The name that the provider knows it by.
    pub model: String,
    pub tools: Tools,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BriefInput {
    pub name: String,
    /// A file, or a folder of files.
    pub path: PathBuf,
    /// A required input is owed an entry in the usage report.
    pub required: bool,
}

/// What the built-in agent may do besides answering.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    pub read: bool,
    pub write: bool,
    pub shell: bool,
    pub mcp: BTreeMap<String, McpServer>,
}

/// A program that speaks the Model Context Protocol on its standard streams.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

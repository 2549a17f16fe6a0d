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
    pub delegates: Vec<BriefDelegate>,
}

impl Brief {
    /// Whether the built-in agent offers the model any tool.
    pub fn has_tools(&self) -> bool {
        self.tools != Tools::default() || !self.delegates.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BriefInput {
    pub name: String,
    /// A file, or a folder of files.
    pub path: PathBuf,
    /// A required input is owed an entry in the usage report.
    pub required: bool,
}

/// A job that the agent may call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BriefDelegate {
    pub name: String,
    pub description: Option<String>,
    /// Stands alone, like the result's.
    pub request_schema: Option<Json>,
    pub max_calls: usize,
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

//! Where models are served.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const BUILT_IN_PROVIDERS: [(&str, Api); 6] = [
    ("openai", Api::OpenAi),
    ("anthropic", Api::Anthropic),
    ("gemini", Api::Gemini),
    ("openrouter", Api::OpenAi),
    ("ollama", Api::OpenAi),
    ("local", Api::OpenAi),
];

/// The family of HTTP APIs that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    OpenAi,
    Anthropic,
    Gemini,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::OpenAi, Self::Anthropic, Self::Gemini];

    /// What its official clients expect their base URL to end in.
    pub const fn url_ending(self) -> &'static str {
        match self {
            Self::OpenAi => "/v1",
            Self::Anthropic | Self::Gemini => "",
        }
    }

    pub fn of_built_in(provider: &str) -> Option<Self> {
        BUILT_IN_PROVIDERS.iter().find(|(name, _)| *name == provider).map(|(_, api)| *api)
    }

    /// Where its official clients look for their base URL.
    pub const fn url_variable(self) -> &'static str {
        match self {
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Gemini => "GOOGLE_GEMINI_BASE_URL",
        }
    }

    /// Where they look for their key.
    pub const fn key_variable(self) -> &'static str {
        match self {
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }
}

/// An entry under `providers`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub api: Api,
    pub base_url: String,
    /// The Runner's environment variable that holds the key, if the provider needs one.
    pub key_env: Option<String>,
}

/// `provider/name`. The name may hold further slashes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelName {
    pub provider: String,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` names no provider: write it as `provider/model`, such as `openai/gpt-5-mini`")]
pub struct NoProvider(String);

impl std::str::FromStr for ModelName {
    type Err = NoProvider;

    fn from_str(text: &str) -> Result<Self, NoProvider> {
        match text.split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => {
                Ok(Self { provider: provider.to_owned(), name: name.to_owned() })
            }
            _ => Err(NoProvider(text.to_owned())),
        }
    }
}

impl std::fmt::Display for ModelName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

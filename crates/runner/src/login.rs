//! Subscription logins, which the gate shows to the vendor in place of an API key.
//!
//! A login is read anew for each attempt and never written. Its refresh token is not even kept:
//! using one would void the copy that the user's own CLI holds.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use sekisho_agent_cli::Subscription;
use sekisho_gate::{Gate, Login, ProviderError};
use sekisho_protocol::Json;
use sekisho_workflow::{Job, Kind, Plan};

use crate::Error;

/// Sends logins to a proxy of the user's own, in place of the vendor.
const BASE_URL_VARIABLE: &str = "SEKISHO_LOGIN_BASE_URL";

#[derive(Debug, thiserror::Error)]
enum LoginError {
    #[error("the login in {} cannot be read ({cause}): {renewal}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error, renewal: &'static str },
    #[error("the login in {} expired at {at}, and Sekisho never refreshes one: {renewal}", file.display())]
    Expired { file: PathBuf, at: Timestamp, renewal: &'static str },
}

struct Vendor {
    provider: &'static str,
    provider_url_variable: &'static str,
    base_url: &'static str,
    token_variable: Option<&'static str>,
    folder_variable: &'static str,
    folder: &'static str,
    file: &'static str,
    read: fn(&Json) -> Option<Token>,
    accepts_output_cap: bool,
    renewal: &'static str,
}

#[derive(Default)]
struct Token {
    bearer: String,
    headers: Vec<(String, String)>,
    expires: Option<Timestamp>,
}

const CHATGPT: Vendor = Vendor {
    provider: "openai",
    provider_url_variable: "OPENAI_BASE_URL",
    base_url: "https://chatgpt.com/backend-api/codex",
    token_variable: None,
    folder_variable: "CODEX_HOME",
    folder: ".codex",
    file: "auth.json",
    read: chatgpt_token,
    accepts_output_cap: false,
    renewal: "run `codex login`, or set OPENAI_API_KEY",
};

const CLAUDE: Vendor = Vendor {
    provider: "anthropic",
    provider_url_variable: "ANTHROPIC_BASE_URL",
    base_url: "https://api.anthropic.com",
    token_variable: Some("CLAUDE_CODE_OAUTH_TOKEN"),
    folder_variable: "CLAUDE_CONFIG_DIR",
    folder: ".claude",
    file: ".credentials.json",
    read: claude_token,
    accepts_output_cap: true,
    renewal: "start `claude` once, or set CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) or \
              ANTHROPIC_API_KEY",
};

/// The gate for `job` alone, if its agent's provider has no key and the user has a login for it.
pub(crate) fn gate_for(job: &Job, plan: &Plan, gate: &Gate) -> Result<Option<Gate>, Error> {
    let Kind::Agent(agent) = &job.kind else { return Ok(None) };
    let vendor = match agent.program.subscription() {
        Some(Subscription::ChatGpt) => &CHATGPT,
        Some(Subscription::Claude) => &CLAUDE,
        None => return Ok(None),
    };
    let provider = vendor.provider;
    // A provider that was pointed elsewhere is someone else, who must not be shown the login.
    let is_vendor = agent.model.provider == provider
        && !plan.providers.contains_key(provider)
        && variable(vendor.provider_url_variable).is_none();
    if !is_vendor || !matches!(gate.check_key(provider), Err(ProviderError::MissingKey { .. })) {
        return Ok(None);
    }
    let token = vendor.token().map_err(|error| Error::Invalid(error.to_string()))?;
    let Some(Token { bearer, headers, .. }) = token else { return Ok(None) };
    let base_url = variable(BASE_URL_VARIABLE).or_else(|| Some(vendor.base_url.to_owned()));
    let login = Login { bearer, headers, base_url, accepts_output_cap: vendor.accepts_output_cap };
    Ok(Some(gate.with_login(provider, login)?))
}

/// Whether the user is logged in to this provider's own agent CLI. An unusable login is an error.
pub fn has_login(provider: &str) -> Result<bool, Error> {
    let vendor = [&CHATGPT, &CLAUDE].into_iter().find(|vendor| vendor.provider == provider);
    let token = vendor.map_or(Ok(None), Vendor::token);
    Ok(token.map_err(|error| Error::Invalid(error.to_string()))?.is_some())
}

/// Where logins are kept, which no job may read.
pub(crate) fn files() -> impl Iterator<Item = PathBuf> {
    [&CHATGPT, &CLAUDE].into_iter().filter_map(Vendor::file).filter(|file| file.exists())
}

impl Vendor {
    fn file(&self) -> Option<PathBuf> {
        let in_home = || Some(Path::new(&variable("HOME")?).join(self.folder));
        let folder = variable(self.folder_variable).map(PathBuf::from).or_else(in_home)?;
        std::path::absolute(folder.join(self.file)).ok()
    }

    fn token(&self) -> Result<Option<Token>, LoginError> {
        if let Some(bearer) = self.token_variable.and_then(variable) {
            return Ok(Some(Token { bearer, ..Token::default() }));
        }
        let (Some(file), renewal) = (self.file(), self.renewal) else { return Ok(None) };
        let stored = match fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(stored) => stored,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(LoginError::Unreadable { file, cause, renewal }),
        };
        match (self.read)(&stored) {
            Some(Token { expires: Some(at), .. }) if at <= Timestamp::now() => {
                Err(LoginError::Expired { file, at, renewal })
            }
            token => Ok(token),
        }
    }
}

fn chatgpt_token(stored: &Json) -> Option<Token> {
    let bearer = stored["tokens"]["access_token"].as_str()?;
    let identity = stored["tokens"]["id_token"].as_str().and_then(jwt_claims).unwrap_or_default();
    let is_fedramp = identity["https://api.openai.com/auth"]["chatgpt_account_is_fedramp"] == true;
    let headers = [
        ("chatgpt-account-id", stored["tokens"]["account_id"].as_str()),
        ("x-openai-fedramp", is_fedramp.then_some("true")),
    ];
    let headers =
        headers.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let expires =
        jwt_claims(bearer).and_then(|it| Timestamp::from_second(it["exp"].as_i64()?).ok());
    Some(Token { bearer: bearer.to_owned(), headers: headers.collect(), expires })
}

fn jwt_claims(jwt: &str) -> Option<Json> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()
}

fn claude_token(stored: &Json) -> Option<Token> {
    let login = &stored["claudeAiOauth"];
    Some(Token {
        bearer: login["accessToken"].as_str()?.to_owned(),
        headers: Vec::new(),
        expires: login["expiresAt"].as_i64().and_then(|at| Timestamp::from_millisecond(at).ok()),
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

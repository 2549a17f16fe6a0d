//! Where each provider is, and the credential that the gate shows it.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use reqwest::Url;
use sekisho_estimate::catalogue::{self, Facts};
use sekisho_protocol::{Api, Price, Provider};

use crate::wire;

pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;
pub(crate) type Window = Arc<dyn Fn(&str) -> Option<u64> + Send + Sync>;

/// Why a provider cannot be used. No variant holds a key or a URL, which may contain one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProviderError {
    #[error("there is no provider `{0}`: add it under `providers`")]
    Unknown(String),
    #[error("this build has no `local` provider: build it with `--features local`")]
    NotHosted,
    #[error("`{0}` cannot name a provider: use letters, digits, `-` and `_`")]
    BadName(String),
    #[error("provider `{provider}` needs a key: set {variable}")]
    MissingKey { provider: String, variable: String },
    #[error("{0} holds characters that no key has: set it again")]
    BadKey(String),
    #[error("{0} is not a URL such as `https://host/v1` or `http://127.0.0.1:8080/v1`")]
    BadUrl(String),
}

/// A subscription login that stands in for a key. The gate only shows it, and never refreshes it.
#[derive(Clone)]
pub struct Login {
    pub bearer: String,
    /// Added to every request. An `anthropic-beta` value joins the client's own.
    pub headers: Vec<(String, String)>,
    /// Where the login is valid, if not at the provider's usual address.
    pub base_url: Option<String>,
    /// ChatGPT's backend rejects a request that has `max_output_tokens`.
    pub accepts_output_cap: bool,
}

#[derive(Clone)]
pub(crate) struct Upstream {
    pub name: String,
    pub api: Api,
    pub place: Result<Place, ProviderError>,
    pub credential: Result<Credential, ProviderError>,
    pub billing: Billing,
    pub accepts_output_cap: bool,
}

#[derive(Clone)]
pub(crate) enum Place {
    Remote(Url),
    Hosted(axum::Router, Window),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Billing {
    PerToken,
    /// Sends are charged at the API's prices, which nobody is billed.
    Subscription,
    Free,
}

#[derive(Clone, Default)]
pub(crate) struct Credential {
    pub secret: Option<String>,
    pub headers: HeaderMap,
}

struct BuiltIn {
    name: &'static str,
    api: Api,
    url: &'static str,
    url_variable: &'static str,
    key_variables: &'static [&'static str],
}

const BUILT_IN: [BuiltIn; 5] = [
    BuiltIn {
        name: "openai",
        api: Api::OpenAi,
        url: "https://api.openai.com/v1",
        url_variable: Api::OpenAi.url_variable(),
        key_variables: &[Api::OpenAi.key_variable()],
    },
    BuiltIn {
        name: "anthropic",
        api: Api::Anthropic,
        url: "https://api.anthropic.com",
        url_variable: Api::Anthropic.url_variable(),
        key_variables: &[Api::Anthropic.key_variable(), wire::BEARER_VARIABLE],
    },
    BuiltIn {
        name: "gemini",
        api: Api::Gemini,
        url: "https://generativelanguage.googleapis.com",
        url_variable: Api::Gemini.url_variable(),
        key_variables: &[Api::Gemini.key_variable(), "GOOGLE_API_KEY"],
    },
    BuiltIn {
        name: "openrouter",
        api: Api::OpenAi,
        url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
    },
    BuiltIn {
        name: "ollama",
        api: Api::OpenAi,
        url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        key_variables: &[],
    },
];

/// The built-in providers' own hosts, wherever their variables point.
pub(crate) fn usual_hosts() -> impl Iterator<Item = &'static str> {
    let hosts = BUILT_IN.iter().filter_map(|it| it.url.strip_prefix("https://")?.split('/').next());
    hosts.chain(["chatgpt.com"])
}

impl Upstream {
    /// A mistake in one's variables shows only when that provider is used.
    pub(crate) fn built_in(env: Env<'_>) -> impl Iterator<Item = Self> {
        BUILT_IN.iter().map(move |provider| {
            let ollama = provider.name == "ollama";
            let url = match variable(env, provider.url_variable) {
                Some(host) if ollama => ollama_url(&host),
                url => url.unwrap_or_else(|| provider.url.to_owned()),
            };
            Self {
                name: provider.name.to_owned(),
                api: provider.api,
                place: remote(provider.api, &url, provider.url_variable),
                credential: Credential::key(
                    provider.name,
                    provider.api,
                    provider.key_variables,
                    env,
                ),
                billing: if ollama { Billing::Free } else { Billing::PerToken },
                accepts_output_cap: true,
            }
        })
    }

    pub(crate) fn custom(
        name: &str,
        provider: &Provider,
        env: Env<'_>,
    ) -> Result<Self, ProviderError> {
        // The name becomes a segment of the gate's own URLs.
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !name.starts_with(|c| c != '.') || !name.chars().all(plain) {
            return Err(ProviderError::BadName(name.to_owned()));
        }
        let setting = format!("`providers.{name}.base_url`");
        Ok(Self {
            name: name.to_owned(),
            api: provider.api,
            place: Ok(remote(provider.api, &provider.base_url, &setting)?),
            credential: Credential::key(
                name,
                provider.api,
                provider.key_env.as_deref().as_slice(),
                env,
            ),
            billing: Billing::PerToken,
            accepts_output_cap: true,
        })
    }

    pub(crate) fn hosted(name: &str, router: axum::Router, window: Window) -> Self {
        Self {
            name: name.to_owned(),
            api: Api::OpenAi,
            place: Ok(Place::Hosted(router, window)),
            credential: Ok(Credential::default()),
            billing: Billing::Free,
            accepts_output_cap: true,
        }
    }

    pub(crate) fn with_login(&self, login: Login) -> Result<Self, ProviderError> {
        let source = format!("the login for `{}`", self.name);
        let mut credential = Credential::new(None, login.bearer, &source)?;
        for (name, value) in login.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| ProviderError::BadKey(source.clone()))?;
            credential.headers.insert(name, value);
        }
        let place = match login.base_url {
            Some(url) => remote(self.api, &url, &format!("the address of {source}")),
            None => self.place.clone(),
        };
        Ok(Self {
            name: self.name.clone(),
            api: self.api,
            place: Ok(place?),
            credential: Ok(credential),
            billing: Billing::Subscription,
            accepts_output_cap: login.accepts_output_cap,
        })
    }

    pub(crate) fn ready(&self) -> Result<(&Place, &Credential), ProviderError> {
        let place = self.place.as_ref().map_err(Clone::clone)?;
        Ok((place, self.credential.as_ref().map_err(Clone::clone)?))
    }

    pub(crate) fn secret(&self) -> Option<&str> {
        self.credential.as_ref().ok()?.secret.as_deref()
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match &self.place {
            Ok(Place::Remote(url)) => Some(url),
            _ => None,
        }
    }

    pub(crate) fn facts(&self, model: &str) -> Option<Facts> {
        if self.billing != Billing::Free {
            return catalogue::lookup(&self.name, model);
        }
        Some(Facts {
            context_tokens: match &self.place {
                Ok(Place::Hosted(_, window)) => window(model),
                _ => None,
            },
            max_input_tokens: None,
            max_output_tokens: None,
            price: Some(Price::default()),
            long_context: None,
        })
    }
}

impl Credential {
    /// From the first of `variables` that is set. A provider that has none needs no key.
    fn key(
        provider: &str,
        api: Api,
        variables: &[&str],
        env: Env<'_>,
    ) -> Result<Self, ProviderError> {
        let Some(usual) = variables.first() else { return Ok(Self::default()) };
        let found = variables.iter().find_map(|name| Some((*name, variable(env, name)?)));
        let (name, key) = found.ok_or_else(|| ProviderError::MissingKey {
            provider: provider.to_owned(),
            variable: (*usual).to_owned(),
        })?;
        Self::new(wire::vendor(api).key_header(name), key, name)
    }

    /// A bearer token, unless it has a header of its own.
    fn new(
        header: Option<&'static str>,
        secret: String,
        source: &str,
    ) -> Result<Self, ProviderError> {
        let (name, value) = match header {
            Some(name) => (HeaderName::from_static(name), secret.clone()),
            None => (AUTHORIZATION, format!("Bearer {secret}")),
        };
        let value =
            HeaderValue::try_from(value).ok().filter(|_| secret.is_ascii() && !secret.is_empty());
        let mut value = value.ok_or_else(|| ProviderError::BadKey(source.to_owned()))?;
        value.set_sensitive(true);
        Ok(Self { secret: Some(secret), headers: HeaderMap::from_iter([(name, value)]) })
    }
}

/// Without the line end or spaces that come with pasting it. An empty one is not set.
fn variable(env: Env<'_>, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Ollama's own client takes a bare `host` or `host:port`.
fn ollama_url(host: &str) -> String {
    match host.rsplit_once(':') {
        _ if host.contains("://") => host.to_owned(),
        Some((_, port)) if port.parse::<u16>().is_ok() => format!("http://{host}"),
        _ => format!("http://{host}:11434"),
    }
}

fn remote(api: Api, url: &str, setting: &str) -> Result<Place, ProviderError> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url = url.ok_or_else(|| ProviderError::BadUrl(setting.to_owned()))?;
    let path = wire::vendor(api).base_path(url.path().trim_end_matches('/')).to_owned();
    url.set_path(&path);
    Ok(Place::Remote(url))
}

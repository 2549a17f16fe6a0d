//! What all sessions share: the providers, their connections, and what has been counted before.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    num::NonZero,
    sync::{Arc, LazyLock, Mutex},
};

use sekisho_estimate::Estimator;
use sekisho_protocol::{Api, Provider};
use tokio::sync::Semaphore;

use crate::{
    Login, ProviderError, Session, SessionConfig, lock,
    provider::{Credential, Place, Upstream, usual_hosts},
    random_token,
    transport::Transport,
};

/// Anything shorter is a placeholder such as `none`, which ordinary text is full of.
const MIN_SECRET_LEN: usize = 8;

/// Cheap to make: connections, TLS roots and tokenizers come when a send first needs them.
pub struct Gate {
    providers: Mutex<BTreeMap<String, Arc<Upstream>>>,
    services: Arc<Services>,
}

pub(crate) struct Services {
    pub transport: Transport,
    pub estimator: Estimator,
    pub stored_replies: StoredReplies,
    /// Bounds the bodies that are being inflated or counted at one time.
    pub counters: LazyLock<Arc<Semaphore>>,
}

impl Gate {
    /// An entry of `custom` replaces the built-in provider of that name.
    pub fn new(
        custom: &BTreeMap<String, Provider>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderError> {
        let services = Services {
            transport: Transport::default(),
            estimator: Estimator::new(),
            stored_replies: StoredReplies::default(),
            counters: LazyLock::new(|| {
                let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
                Arc::new(Semaphore::new(cores * 2))
            }),
        };
        let gate = Self { providers: Mutex::default(), services: Arc::new(services) };
        Upstream::built_in(env).for_each(|upstream| gate.add(upstream));
        for (name, provider) in custom {
            gate.add(Upstream::custom(name, provider, env)?);
        }
        Ok(gate)
    }

    /// Knows every provider, `local` included, with its prices and limits, but has no key and no
    /// address. Only a [`crate::Tap`] can answer its sends.
    pub fn offline(custom: &BTreeMap<String, Provider>) -> Result<Self, ProviderError> {
        let gate = Self::new(custom, &|_| None)?;
        if gate.api("local").is_none() {
            gate.host("local", axum::Router::new(), |_| None);
        }
        for upstream in lock(&gate.providers).values_mut() {
            let upstream = Arc::make_mut(upstream);
            upstream.place = Ok(Place::Hosted(axum::Router::new(), Arc::new(|_| None)));
            upstream.credential = Ok(Credential::default());
        }
        Ok(gate)
    }

    /// Adds a free provider that answers `/v1/chat/completions` within this process. `window`
    /// gives a model's context window, and is asked for every send.
    pub fn host(
        &self,
        provider: &str,
        router: axum::Router,
        window: impl Fn(&str) -> Option<u64> + Send + Sync + 'static,
    ) {
        self.add(Upstream::hosted(provider, router, Arc::new(window)));
    }

    /// A gate like this one, where a login stands in for a provider's key. This one is left as it
    /// is, so that only the job that a login is meant for can spend it.
    pub fn with_login(&self, provider: &str, login: Login) -> Result<Self, ProviderError> {
        let providers = Mutex::new(lock(&self.providers).clone());
        let gate = Self { providers, services: self.services.clone() };
        gate.add(self.upstream(provider)?.with_login(login)?);
        Ok(gate)
    }

    pub fn providers(&self) -> Vec<String> {
        lock(&self.providers).keys().cloned().collect()
    }

    pub fn api(&self, provider: &str) -> Option<Api> {
        self.upstream(provider).ok().map(|upstream| upstream.api)
    }

    /// Whether the provider exists, and has an address and the key that it needs.
    pub fn check_key(&self, provider: &str) -> Result<(), ProviderError> {
        self.upstream(provider)?.ready().map(drop)
    }

    /// The real keys and login tokens.
    pub fn secrets(&self) -> Vec<String> {
        let providers = lock(&self.providers);
        let secrets = providers.values().filter_map(|upstream| upstream.secret());
        secrets.filter(|secret| secret.len() >= MIN_SECRET_LEN).map(str::to_owned).collect()
    }

    /// The names of the hosts that serve models, which a job must reach through the gate alone.
    pub fn provider_hosts(&self) -> Vec<String> {
        let providers = lock(&self.providers);
        let configured = providers.values().filter_map(|upstream| upstream.url()?.host_str());
        // This machine serves much besides models.
        let local = |host: &str| ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"].contains(&host);
        let mut hosts: BTreeSet<&str> = configured.filter(|host| !local(host)).collect();
        for host in usual_hosts() {
            hosts.insert(host);
        }
        hosts.into_iter().map(str::to_owned).collect()
    }

    /// A way through for one attempt of one job, with a token of its own.
    pub fn session(&self, config: SessionConfig) -> Session {
        self.open(config, random_token(), None)
    }

    /// A way through that stays open, for any client that has `token`. It has no default limit on
    /// the number of sends, and `pages` answers the paths that are no provider's.
    pub fn standing_session(
        &self,
        config: SessionConfig,
        token: String,
        pages: axum::Router,
    ) -> Session {
        self.open(config, token, Some(pages))
    }

    fn open(&self, config: SessionConfig, token: String, pages: Option<axum::Router>) -> Session {
        let names = config.own_model.iter().map(|model| &model.provider).chain(&config.providers);
        let upstreams = names.filter_map(|name| self.upstream(name).ok()).collect();
        Session::new(self.services.clone(), upstreams, config, token, pages)
    }

    fn add(&self, upstream: Upstream) {
        lock(&self.providers).insert(upstream.name.clone(), Arc::new(upstream));
    }

    fn upstream(&self, provider: &str) -> Result<Arc<Upstream>, ProviderError> {
        lock(&self.providers).get(provider).cloned().ok_or_else(|| match provider {
            "local" => ProviderError::NotHosted,
            _ => ProviderError::Unknown(provider.to_owned()),
        })
    }
}

/// The size of each conversation that a `previous_response_id` could continue.
#[derive(Default)]
pub(crate) struct StoredReplies(Mutex<[HashMap<(String, String), u64>; 2]>);

impl StoredReplies {
    /// At least this many of the latest are kept.
    const KEPT: usize = 50_000;

    pub(crate) fn remember(&self, provider: &str, id: String, tokens: u64) {
        let [newer, older] = &mut *lock(&self.0);
        if newer.len() == Self::KEPT {
            *older = mem::take(newer);
        }
        newer.insert((provider.to_owned(), id), tokens);
    }

    pub(crate) fn tokens(&self, provider: &str, id: &str) -> Option<u64> {
        let key = (provider.to_owned(), id.to_owned());
        lock(&self.0).iter().find_map(|generation| generation.get(&key).copied())
    }
}

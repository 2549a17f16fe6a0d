//! One client's way through the gate, and what came of it.

use std::{
    borrow::Cow,
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use sekisho_protocol::{Api, Budget, ModelName, Refusal};
use tokio::{sync::watch, time::Instant};

use crate::{
    Account, Fault, Ledger, Tap,
    body::Allowance,
    gate::Services,
    limits::{Budgets, Layers, Limits, Scope, Setting},
    lock,
    price::Tariff,
    provider::Upstream,
    server::Server,
};

const DEFAULT_MAX_SENDS: u64 = 1000;
/// A job that keeps sending after this many refusals is still refused, but fills no journal.
const MAX_RECORDED_REFUSALS: u64 = 1000;

pub struct SessionConfig {
    /// The providers that it may reach, besides that of `own_model`.
    pub providers: Vec<String>,
    /// Its price stands in for that of a model of the same provider that has none.
    pub own_model: Option<ModelName>,
    pub workflow: Budget,
    pub job: Budget,
    /// Spend limits hold through these alone, whatever `workflow` and `job` say.
    pub accounts: Vec<Arc<Account>>,
    pub ledger: Arc<dyn Ledger>,
}

/// What the gate has to say about an attempt, whatever its exit code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// A model's send was refused, too long for the provider or cut off at a cap of the gate's, and
    /// none was admitted later.
    pub budget: Option<Refusal>,
    /// The last send to settle failed, or was cut off.
    pub fault: Option<Fault>,
}

/// Dropping it closes its listeners and connections, and its sends settle in the background.
pub struct Session {
    shared: Arc<Shared>,
    servers: Mutex<Vec<Server>>,
}

/// The part of a session that its connections and sends hold on to.
pub(crate) struct Shared {
    pub services: Arc<Services>,
    pub upstreams: Vec<Arc<Upstream>>,
    pub token: String,
    pub budgets: Budgets,
    pub accounts: Vec<Arc<Account>>,
    pub ledger: Arc<dyn Ledger>,
    pub allowance: Allowance,
    /// Set in a standing session.
    pub pages: Option<axum::Router>,
    pub tap: OnceLock<Arc<dyn Tap>>,
    own_model: Option<ModelName>,
    tally: Mutex<Tally>,
    activity: watch::Sender<Activity>,
}

#[derive(Default)]
struct Tally {
    admitted: u64,
    refused: u64,
    /// The sends counted against each `max_sends`, by the name of the setting.
    counted: HashMap<Cow<'static, str>, u64>,
    /// The models whose latest send was refused, in the order in which that happened.
    unanswered: Vec<(ModelName, Refusal)>,
    fault: Option<Fault>,
}

struct Activity {
    in_flight: usize,
    last: Instant,
}

impl Activity {
    /// Whether nothing is left in flight, which is all that anyone waits for.
    fn change(&mut self, sends: isize) -> bool {
        self.in_flight = self.in_flight.saturating_add_signed(sends);
        if self.in_flight == 0 {
            self.last = Instant::now();
        }
        self.in_flight == 0
    }
}

/// Looks enough like a key for any client, and is worth nothing outside its session.
pub fn random_token() -> String {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes).expect("every supported kernel has getrandom");
    format!("sk-sekisho-{}", hex::encode(bytes))
}

impl Session {
    pub(crate) fn new(
        services: Arc<Services>,
        upstreams: Vec<Arc<Upstream>>,
        config: SessionConfig,
        token: String,
        pages: Option<axum::Router>,
    ) -> Self {
        let shared = Shared {
            services,
            upstreams,
            token,
            budgets: Budgets { workflow: config.workflow, job: config.job },
            accounts: config.accounts,
            ledger: config.ledger,
            allowance: Allowance::new(),
            pages,
            tap: OnceLock::new(),
            own_model: config.own_model,
            tally: Mutex::default(),
            activity: watch::Sender::new(Activity { in_flight: 0, last: Instant::now() }),
        };
        Self { shared: Arc::new(shared), servers: Mutex::default() }
    }

    /// The stand-in key, for every provider.
    pub fn token(&self) -> &str {
        &self.shared.token
    }

    /// A session keeps the first tap that it is given.
    pub fn tap(&self, tap: Arc<dyn Tap>) {
        self.shared.tap.get_or_init(|| tap);
    }

    /// The variables that lead a client to this session, where it is reached at `address`.
    pub fn env(&self, address: SocketAddr) -> Vec<(String, String)> {
        let (root, token) = (format!("http://{address}"), self.token());
        let mut env = Vec::new();
        for api in Api::ALL {
            if let Some(first) = self.shared.upstreams.iter().find(|upstream| upstream.api == api) {
                env.push((
                    api.url_variable().to_owned(),
                    format!("{root}/{}{}", first.name, api.url_ending()),
                ));
                env.push((api.key_variable().to_owned(), token.to_owned()));
            }
        }
        env.push(("SEKISHO_GATE_URL".to_owned(), root));
        env.push(("SEKISHO_GATE_TOKEN".to_owned(), token.to_owned()));
        env
    }

    /// Answers on `listener` from now on, in the background of the current Tokio runtime.
    pub fn serve(&self, listener: std::net::TcpListener) -> io::Result<()> {
        let server = Server::start(self.shared.clone(), listener)?;
        lock(&self.servers).push(server);
        Ok(())
    }

    /// The largest input of one send to `model` that is admitted, as the provider counts it.
    pub fn input_limit(&self, model: &ModelName) -> u64 {
        let limit = self.shared.limits(model).input.value;
        let layers = self.shared.budgets.layers(model);
        // The margin grows with the estimate, so the largest that fits is found by bisection.
        let (mut fits, mut too_large) = (0, limit.saturating_add(1));
        while too_large - fits > 1 {
            let estimate = fits.midpoint(too_large);
            match estimate.saturating_add(layers.margin(estimate)) <= limit {
                true => fits = estimate,
                false => too_large = estimate,
            }
        }
        fits
    }

    /// The highest output cap worth asking `model` for.
    pub fn output_cap(&self, model: &ModelName) -> u64 {
        let limits = self.shared.limits(model);
        limits.max_output.min(limits.context.unwrap_or(u64::MAX))
    }

    /// Zero while a send is in flight, or is waiting for others to settle.
    pub fn idle_for(&self) -> Duration {
        let activity = self.shared.activity.borrow();
        if activity.in_flight > 0 { Duration::ZERO } else { activity.last.elapsed() }
    }

    /// Hangs up on every client, and returns once each send is settled and recorded. The session
    /// goes on serving, so that the same attempt can have another turn.
    pub async fn settle(&self) -> Verdict {
        let hang_ups: Vec<_> = lock(&self.servers).iter().map(Server::hang_up).collect();
        self.verdict_after(hang_ups).await
    }

    /// Like [`Self::settle`], but stops listening first, for clients that are still running.
    pub async fn close(&self) -> Verdict {
        let hang_ups: Vec<_> =
            lock(&self.servers).drain(..).map(|server| server.hang_up()).collect();
        self.verdict_after(hang_ups).await
    }

    async fn verdict_after(&self, hang_ups: Vec<impl Future<Output = ()>>) -> Verdict {
        for hang_up in hang_ups {
            hang_up.await;
        }
        // The sender is in `self`, so this cannot fail.
        let _ = self.shared.activity.subscribe().wait_for(|activity| activity.in_flight == 0).await;
        let tally = lock(&self.shared.tally);
        Verdict {
            budget: tally.unanswered.first().map(|(_, refusal)| refusal.clone()),
            fault: tally.fault.clone(),
        }
    }
}

impl Shared {
    pub(crate) fn upstream(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.upstreams.iter().find(|upstream| upstream.name == name)
    }

    fn limits(&self, model: &ModelName) -> Limits {
        let facts = self.upstream(&model.provider).and_then(|upstream| upstream.facts(&model.name));
        self.budgets.layers(model).limits(facts.as_ref())
    }

    /// That of the job's own model, which says nothing of what another provider charges.
    pub(crate) fn own_tariff(&self, upstream: &Upstream) -> Option<Tariff> {
        let model = self.own_model.as_ref().filter(|model| model.provider == upstream.name)?;
        Tariff::of(&self.budgets.layers(model), upstream.facts(&model.name))
    }

    /// A standing session has no attempt to judge, and so keeps nothing for a verdict.
    fn is_attempt(&self) -> bool {
        self.pages.is_none()
    }

    /// Gives the send its number, or names the `max_sends` that is used up.
    pub(crate) fn count_admitted(
        &self,
        model: &ModelName,
        layers: &Layers<'_>,
    ) -> Result<u64, Setting> {
        let (mut limits, scopes): (Vec<_>, Vec<_>) = layers.send_limits().unzip();
        if self.is_attempt() && !scopes.contains(&Scope::AllModels) {
            limits.push(Setting { value: DEFAULT_MAX_SENDS, name: "default.max_sends".into() });
        }
        let mut tally = lock(&self.tally);
        let used = |limit: &Setting| tally.counted.get(&limit.name).copied().unwrap_or(0);
        if let Some(limit) = limits.iter().find(|limit| used(limit) >= limit.value) {
            return Err(limit.clone());
        }
        for limit in limits {
            *tally.counted.entry(limit.name).or_default() += 1;
        }
        tally.unanswered.retain(|(refused, _)| refused != model);
        tally.admitted += 1;
        Ok(tally.admitted + tally.refused)
    }

    /// Gives the send its number, if it is to be recorded.
    pub(crate) fn count_refused(&self, model: &ModelName, refusal: Refusal) -> Option<u64> {
        self.note_unanswered(model, refusal);
        let mut tally = lock(&self.tally);
        (!self.is_attempt() || tally.refused < MAX_RECORDED_REFUSALS).then(|| {
            tally.refused += 1;
            tally.admitted + tally.refused
        })
    }

    pub(crate) fn note_unanswered(&self, model: &ModelName, refusal: Refusal) {
        let unanswered = &mut lock(&self.tally).unanswered;
        unanswered.retain(|(refused, _)| refused != model);
        if self.is_attempt() && (unanswered.len() as u64) < MAX_RECORDED_REFUSALS {
            unanswered.push((model.clone(), refusal));
        }
    }

    /// Only an attempt's sends are tried again, and not while the provider is known to be failing:
    /// a client that has retries of its own then adds to the gate's instead of multiplying them.
    pub(crate) fn may_retry(&self) -> bool {
        self.is_attempt() && !lock(&self.tally).fault.as_ref().is_some_and(|fault| fault.passing)
    }

    pub(crate) fn note_fault(&self, fault: Option<Fault>) {
        lock(&self.tally).fault = fault;
    }

    pub(crate) fn busy(self: &Arc<Self>) -> Busy {
        self.activity.send_if_modified(|activity| activity.change(1));
        Busy(self.clone())
    }
}

/// Keeps the session from being idle, and from settling.
pub(crate) struct Busy(Arc<Shared>);

impl Busy {
    pub(crate) fn session(&self) -> &Shared {
        &self.0
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.activity.send_if_modified(|activity| activity.change(-1));
    }
}

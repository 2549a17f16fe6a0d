use std::{
    collections::BTreeMap,
    net::{SocketAddr, TcpListener},
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use sekisho_gate::{Account, BoxFuture, Gate, Ledger, LedgerError, Session, SessionConfig};
use sekisho_mock_provider::{MockProvider, Reply, Wire};
use sekisho_protocol::{Budget, Json, SendRecord, Spend};
use serde_json::json;

pub(crate) const REAL_KEY: &str = "sk-real-0123456789abcdefghijklmnop";
pub(crate) const WIRES: [Wire; 4] = [Wire::Chat, Wire::Responses, Wire::Messages, Wire::Gemini];

/// Every wire, whole and streamed.
pub(crate) fn forms() -> impl Iterator<Item = (Wire, bool)> + Clone {
    WIRES.into_iter().flat_map(|wire| [(wire, false), (wire, true)])
}

pub(crate) fn budget(json: Json) -> Budget {
    serde_json::from_value(json).unwrap()
}

/// A text of about this many tokens.
pub(crate) fn words(tokens: usize) -> String {
    " word".repeat(tokens)
}

/// A gate whose built-in providers are all `provider`.
pub(crate) fn gate(provider: &MockProvider) -> Gate {
    let env = |name: &str| match name {
        _ if name.ends_with("_API_KEY") => Some(REAL_KEY.to_owned()),
        _ if name.ends_with("_BASE_URL") => Some(provider.url()),
        _ => None,
    };
    Gate::new(&BTreeMap::new(), &env).unwrap()
}

#[derive(Default)]
pub(crate) struct Records {
    pub written: Mutex<Vec<SendRecord>>,
    pub bodies: Mutex<Vec<Vec<u8>>>,
    pub full: AtomicBool,
}

impl Ledger for Records {
    fn record(&self, send: &SendRecord) -> BoxFuture<'_, Result<(), LedgerError>> {
        let send = send.clone();
        Box::pin(async move {
            tokio::task::yield_now().await;
            if self.full.load(Ordering::Relaxed) {
                return Err("the disk is full".into());
            }
            self.written.lock().unwrap().push(send);
            Ok(())
        })
    }

    fn saw(&self, body: &[u8]) {
        self.bodies.lock().unwrap().push(body.to_vec());
    }
}

/// One attempt of a job.
pub(crate) struct Job {
    pub session: Session,
    pub address: SocketAddr,
    pub records: Arc<Records>,
}

pub(crate) struct Answer {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    /// Nothing if the connection broke first.
    pub body: Option<String>,
}

impl Answer {
    pub(crate) async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: response.text().await.ok() }
    }

    pub(crate) fn text(&self) -> &str {
        self.body.as_deref().expect("a whole reply")
    }

    #[track_caller]
    pub(crate) fn assert(&self, status: u16, words: &str) {
        let text = self.text();
        assert!(self.status == status && text.contains(words), "{}: {text}", self.status);
    }
}

impl Job {
    /// With a provider that always gives `reply`, and one budget for everything.
    pub(crate) fn replying(reply: Reply, limits: Json) -> (Self, MockProvider) {
        let provider = MockProvider::sequence([reply]);
        (Self::new(&gate(&provider), limits), provider)
    }

    pub(crate) fn new(gate: &Gate, limits: Json) -> Self {
        Self::with(gate, |config| {
            config.workflow = budget(limits);
            config.accounts = vec![Account::new("the run", &config.workflow, Spend::default())];
        })
    }

    pub(crate) fn with(gate: &Gate, configure: impl FnOnce(&mut SessionConfig)) -> Self {
        let records = Arc::new(Records::default());
        let mut config = SessionConfig {
            providers: ["openai", "anthropic", "gemini"].map(String::from).into(),
            own_model: None,
            workflow: Budget::default(),
            job: Budget::default(),
            accounts: Vec::new(),
            ledger: records.clone(),
        };
        configure(&mut config);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (session, address) = (gate.session(config), listener.local_addr().unwrap());
        session.serve(listener).unwrap();
        Self { session, address, records }
    }

    /// Without the token.
    pub(crate) fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
            #[allow(deprecated, reason = "the other provider needs cmake")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
            // Each test has a runtime of its own, which its connections cannot outlive.
            builder.pool_max_idle_per_host(0).build().unwrap()
        });
        CLIENT.request(method, format!("http://{}{path}", self.address))
    }

    pub(crate) fn post(
        &self,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::RequestBuilder {
        self.request(reqwest::Method::POST, path).bearer_auth(self.session.token()).body(body)
    }

    pub(crate) fn prompt(
        &self,
        wire: Wire,
        stream: bool,
        model: &str,
        text: &str,
    ) -> reqwest::RequestBuilder {
        let messages = json!([{ "role": "user", "content": text }]);
        let (path, body) = match wire {
            Wire::Chat => (
                "/openai/v1/chat/completions".to_owned(),
                json!({ "model": model, "stream": stream, "messages": messages }),
            ),
            Wire::Responses => (
                "/openai/v1/responses".to_owned(),
                json!({ "model": model, "stream": stream, "input": text }),
            ),
            Wire::Messages => (
                "/anthropic/v1/messages".to_owned(),
                json!({ "model": model, "stream": stream, "max_tokens": 128_000, "messages": messages }),
            ),
            Wire::Gemini => {
                let verb = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
                let contents = json!([{ "role": "user", "parts": [{ "text": text }] }]);
                (format!("/gemini/v1beta/models/{model}:{verb}"), json!({ "contents": contents }))
            }
        };
        self.post(&path, body.to_string())
    }

    pub(crate) async fn send(&self, wire: Wire, stream: bool, model: &str, text: &str) -> Answer {
        Answer::to(self.prompt(wire, stream, model, text)).await
    }

    pub(crate) async fn chat(&self, model: &str, text: &str) -> Answer {
        self.send(Wire::Chat, false, model, text).await
    }

    /// The last record of each send, once all have settled.
    pub(crate) async fn sends(&self) -> Vec<SendRecord> {
        self.session.settle().await;
        let written = self.records.written.lock().unwrap();
        let latest: BTreeMap<_, _> =
            written.iter().map(|send| (send.number, send.clone())).collect();
        latest.into_values().collect()
    }

    pub(crate) async fn last_send(&self) -> SendRecord {
        self.sends().await.pop().expect("a send")
    }
}

/// The output cap of a request that reached the provider.
pub(crate) fn cap_of(request: &Json) -> Option<u64> {
    [
        "/max_tokens",
        "/max_completion_tokens",
        "/max_output_tokens",
        "/generationConfig/maxOutputTokens",
    ]
    .into_iter()
    .find_map(|pointer| request.pointer(pointer)?.as_u64())
}

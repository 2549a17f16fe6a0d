//! Delivers a batch of spans, over OTLP/HTTP or OTLP/gRPC.

use std::{error::Error, fs, io::Read, iter, time::Duration};

use flate2::{Compression, read::GzEncoder};
use http_body_util::{BodyExt, Limited};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceResponse, trace::v1::Span,
};
use prost::Message;
use reqwest::{Body, Certificate, Client, Identity, header};
use serde_json::Value;

use crate::{
    otlp,
    settings::{Protocol, Settings},
};

const MAX_REPLY_BYTES: usize = 64 * 1024;
const GRPC_PREFIX_BYTES: usize = 5;
/// What OTLP says may be tried again.
const PASSING_HTTP: [u16; 4] = [429, 502, 503, 504];
const PASSING_GRPC: [&str; 6] = ["1", "4", "10", "11", "14", "15"];

pub(crate) struct Collector {
    settings: &'static Settings,
    client: Client,
}

pub(crate) struct Undelivered {
    pub reason: String,
    /// If another try could do better, the least time to leave before it.
    pub retry_after: Option<Duration>,
}

impl Undelivered {
    fn new(reason: String, is_passing: bool) -> Self {
        Self { reason, retry_after: is_passing.then_some(Duration::ZERO) }
    }
}

impl Collector {
    pub(crate) fn new(settings: &'static Settings) -> Result<Self, String> {
        // Fails only if a provider is installed already, and that one will do.
        #[allow(deprecated, reason = "the other provider needs cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let read = |path| fs::read(path).map_err(|error| format!("cannot read {path}: {error}"));
        let unusable = |error: reqwest::Error| format!("TLS cannot be set up: {}", cause(&error));
        let mut builder = Client::builder()
            .user_agent(concat!("sekisho/", env!("CARGO_PKG_VERSION")))
            .default_headers(settings.headers.clone())
            // Another host must not be given the headers.
            .redirect(reqwest::redirect::Policy::none());
        if settings.protocol == Protocol::Grpc {
            builder = builder.http2_prior_knowledge();
        }
        if settings.url.scheme() == "http" {
            builder = builder.no_proxy().tls_certs_only([]);
        } else {
            if let Some(path) = &settings.certificate {
                let roots = Certificate::from_pem_bundle(&read(path)?).map_err(unusable)?;
                builder = builder.tls_certs_only(roots);
            }
            let identity = settings.client_identity.iter().flatten().map(read);
            let identity = identity.collect::<Result<Vec<_>, _>>()?.join(&b'\n');
            if !identity.is_empty() {
                builder = builder.identity(Identity::from_pem(&identity).map_err(unusable)?);
            }
        }
        Ok(Self { client: builder.build().map_err(unusable)?, settings })
    }

    pub(crate) fn encode(&self, spans: Vec<Span>) -> Vec<u8> {
        let Settings { protocol, gzip, resource, .. } = self.settings;
        let request = otlp::request(resource, spans);
        let mut body = match protocol {
            Protocol::Json => serde_json::to_vec(&request).expect("spans are plain JSON"),
            Protocol::Protobuf | Protocol::Grpc => request.encode_to_vec(),
        };
        if *gzip {
            let plain = std::mem::take(&mut body);
            let mut encoder = GzEncoder::new(&plain[..], Compression::fast());
            encoder.read_to_end(&mut body).expect("memory can be read");
        }
        if *protocol == Protocol::Grpc {
            let length = u32::try_from(body.len()).unwrap_or(u32::MAX).to_be_bytes();
            body.splice(..0, iter::once(u8::from(*gzip)).chain(length));
        }
        body
    }

    pub(crate) async fn post(&self, body: Vec<u8>) -> Result<(), Undelivered> {
        let Settings { url, protocol, gzip, .. } = self.settings;
        let (content_type, encoding) = match protocol {
            Protocol::Protobuf => ("application/x-protobuf", "content-encoding"),
            Protocol::Json => ("application/json", "content-encoding"),
            Protocol::Grpc => ("application/grpc", "grpc-encoding"),
        };
        let mut request = self.client.post(url.clone()).header(header::CONTENT_TYPE, content_type);
        if *gzip {
            request = request.header(encoding, "gzip");
        }
        if *protocol == Protocol::Grpc {
            request = request.header(header::TE, "trailers");
        }
        let response = request.body(body).send().await;
        let response = response.map_err(|it| Undelivered::new(cause(&it.without_url()), true))?;

        let (status, mut headers) = (response.status(), response.headers().clone());
        if !status.is_success() {
            let seconds = headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok());
            let wait = Duration::from_secs(seconds.and_then(|it| it.parse().ok()).unwrap_or(0));
            let retry_after = PASSING_HTTP.contains(&status.as_u16()).then_some(wait);
            return Err(Undelivered { reason: format!("it answered {status}"), retry_after });
        }
        let reply = Limited::new(Body::from(response), MAX_REPLY_BYTES).collect().await;
        let reply = reply.map_err(|error| Undelivered::new(cause(&*error), false))?;
        if *protocol == Protocol::Grpc {
            headers.extend(reply.trailers().cloned().unwrap_or_default());
            let code = headers.get("grpc-status").and_then(|it| it.to_str().ok()).unwrap_or("none");
            if code != "0" {
                let reason = format!("it answered with gRPC status {code}");
                return Err(Undelivered::new(reason, PASSING_GRPC.contains(&code)));
            }
        }
        match rejected_spans(*protocol, &reply.to_bytes()) {
            Some(spans @ 1..) => Err(Undelivered::new(format!("it rejected {spans} spans"), false)),
            _ => Ok(()),
        }
    }
}

fn rejected_spans(protocol: Protocol, reply: &[u8]) -> Option<i64> {
    let message = match protocol {
        Protocol::Protobuf => reply,
        Protocol::Grpc => reply.get(GRPC_PREFIX_BYTES..)?,
        Protocol::Json => {
            let reply: Value = serde_json::from_slice(reply).ok()?;
            let count = &reply["partialSuccess"]["rejectedSpans"];
            return count.as_i64().or_else(|| count.as_str()?.parse().ok());
        }
    };
    Some(ExportTraceServiceResponse::decode(message).ok()?.partial_success?.rejected_spans)
}

/// An HTTP client's own message says little.
fn cause(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

//! Carries a request to its provider. The real key is attached here, and goes nowhere else.

use std::{error::Error, iter, sync::OnceLock, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header},
};
use bytes::Bytes;
use reqwest::{Client, Url};
use tower_service::Service;

use crate::provider::{Credential, Place, Upstream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A reasoning model may say nothing for a long time before a reply that is not streamed.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// These describe one connection or one encoding of a body, so they never cross the gate.
static PER_HOP: [HeaderName; 9] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    HeaderName::from_static("keep-alive"),
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

/// The client's credentials, and whatever could make the provider read the request differently.
const NOT_FORWARDED: [&str; 12] = [
    "api-key",
    "authorization",
    "content-encoding",
    "content-type",
    "cookie",
    "expect",
    "host",
    "x-api-key",
    "x-goog-api-key",
    "x-http-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(crate) struct Outgoing {
    pub method: Method,
    /// Below the provider's base URL.
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(crate) struct Unanswered {
    pub reason: String,
    /// The provider may have seen the request, and may bill for it.
    pub left: bool,
    pub passing: bool,
}

#[derive(Default)]
pub(crate) struct Transport {
    plain: OnceLock<Result<Client, String>>,
    tls: OnceLock<Result<Client, String>>,
}

impl Transport {
    pub(crate) async fn send(
        &self,
        upstream: &Upstream,
        outgoing: &Outgoing,
    ) -> Result<Response<Body>, Unanswered> {
        let unsent = |reason: String| Unanswered { reason, left: false, passing: false };
        let (place, credential) = upstream.ready().map_err(|error| unsent(error.to_string()))?;
        let Outgoing { method, path, query, headers, body } = outgoing;
        let headers = request_headers(headers, credential, method);
        let mut response = match place {
            Place::Remote(base) => {
                let client = self.client(base).as_ref().map_err(|reason| unsent(reason.clone()))?;
                let url = join(base, path, query.as_deref());
                let mut request = client.request(method.clone(), url).headers(headers);
                if method == Method::POST {
                    request = request.body(body.clone());
                }
                let response = request.send().await.map_err(|error| Unanswered {
                    left: !error.is_connect(),
                    passing: true,
                    reason: causes(&error.without_url()),
                })?;
                Response::from(response).map(Body::new)
            }
            Place::Hosted(router, _) => {
                let request = Request::builder().method(method).uri(format!("/v1{path}"));
                let request = request.body(Body::from(body.clone()));
                let mut request = request.map_err(|error| unsent(error.to_string()))?;
                *request.headers_mut() = headers;
                let Ok(response) = router.clone().call(request).await;
                response
            }
        };
        for name in PER_HOP.iter().chain(&[header::ALT_SVC, header::LOCATION, header::SET_COOKIE]) {
            response.headers_mut().remove(name);
        }
        Ok(response)
    }

    fn client(&self, url: &Url) -> &Result<Client, String> {
        let tls = url.scheme() == "https";
        (if tls { &self.tls } else { &self.plain }).get_or_init(|| {
            // Fails only if a provider is installed already, and that one will do.
            #[allow(deprecated, reason = "the other provider needs cmake")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(SILENCE_TIMEOUT);
            // `HTTPS_PROXY` sees only a tunnel, but a proxy for plain HTTP would see the key.
            let builder = if tls { builder } else { builder.no_proxy().tls_certs_only([]) };
            builder.build().map_err(|error| causes(&error))
        })
    }
}

fn join(base: &Url, path: &str, query: Option<&str>) -> Url {
    let mut url = base.clone();
    url.set_path(&[base.path().trim_end_matches('/'), path].concat());
    match (base.query(), query) {
        (Some(own), Some(query)) => url.set_query(Some(&format!("{own}&{query}"))),
        (None, Some(query)) => url.set_query(Some(query)),
        (_, None) => {}
    }
    url
}

fn request_headers(client: &HeaderMap, credential: &Credential, method: &Method) -> HeaderMap {
    let passes =
        |name: &HeaderName| !PER_HOP.contains(name) && !NOT_FORWARDED.contains(&name.as_str());
    let mut headers = HeaderMap::with_capacity(client.len() + 3);
    for (name, value) in client.iter().filter(|(name, _)| passes(name)) {
        headers.append(name, value.clone());
    }
    // The gate has to read the reply's usage.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if method == Method::POST {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    for (name, value) in &credential.headers {
        let value = match name.as_str() {
            "anthropic-beta" => {
                let values = headers.get_all(name).into_iter().chain([value]);
                let list = values.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
                HeaderValue::try_from(list).unwrap_or_else(|_| value.clone())
            }
            _ => value.clone(),
        };
        headers.insert(name, value);
    }
    headers
}

/// An HTTP client's own message says little, so the causes follow it.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<_> =
        iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}

//! Who may talk to the server.
//!
//! A program sends the token as a bearer. A browser opens a link with the token once, and gets a
//! cookie. Browsers send a host's cookies to every port of it, so on loopback that cookie is set
//! for a name of its own under `.localhost`, which only someone with the token can work out.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Query, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use sekisho_protocol::Digest;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::{Code, Result};

pub const TOKEN_VARIABLE: &str = "SEKISHO_SERVE_TOKEN";
const MIN_TOKEN_BYTES: usize = 16;
const COOKIE_SECONDS: u32 = 30 * 24 * 60 * 60;
const FETCH_SITE: &str = "sec-fetch-site";

/// A handler may set its own in place of any of these.
const USUAL_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         media-src 'self'; font-src 'self'; connect-src 'self'; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, our own forms would be posted with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

/// A secret that fits in a header.
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).expect("every supported kernel has getrandom");
        Self(hex::encode(bytes))
    }

    pub fn chosen(text: &str) -> Result<Self> {
        if text.len() >= MIN_TOKEN_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(text.to_owned()));
        }
        Err(Code::Invalid.because(format!(
            "{TOKEN_VARIABLE} needs at least {MIN_TOKEN_BYTES} ASCII letters, digits or \
             punctuation marks: `openssl rand -hex 24` makes one"
        )))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A secret for one purpose, from which the token cannot be worked out.
    fn derive(&self, purpose: &str) -> Digest {
        Digest::of_parts(&[purpose, &self.0])
    }
}

pub struct Guard {
    token: Token,
    /// Where browsers on this machine are signed in.
    private_host: String,
    /// `NAME=VALUE`.
    cookie: String,
    other_hosts: Vec<String>,
    is_on_loopback: bool,
}

#[derive(Deserialize)]
struct Link {
    token: String,
}

impl Guard {
    /// `other_hosts` are names by which the server is reached, besides those of loopback.
    pub fn new(token: Token, listening_on: IpAddr, other_hosts: Vec<String>) -> Self {
        Self {
            private_host: format!("{:.24}.localhost", token.derive("host")),
            cookie: format!("sekisho-{:.8}={}", token.derive("name"), token.derive("cookie")),
            is_on_loopback: listening_on.to_canonical().is_loopback(),
            other_hosts,
            token,
        }
    }

    /// Gives the answer, unless the request may pass.
    fn inspect(&self, request: &Request) -> Result<Option<Response>> {
        let (headers, method) = (request.headers(), request.method());
        let host = self.own_host(headers)?;
        let origin = headers.get(header::ORIGIN).map(|origin| origin.to_str().unwrap_or_default());
        if let Some(origin) = origin.filter(|origin| !is_origin_of(&host, origin)) {
            return Err(Code::Foreign.because(format!(
                "a page of `{origin:.100}` cannot use this server: only its own pages can"
            )));
        }
        if let Some(credentials) = text(headers, header::AUTHORIZATION) {
            let (scheme, token) = credentials.split_once(' ').unwrap_or_default();
            if scheme.eq_ignore_ascii_case("bearer") && is_same(token.trim(), &self.token.0) {
                return Ok(None);
            }
        }

        let is_for_page = method == Method::GET && !is_for_programs(request.uri());
        if is_for_page && let Ok(Query(Link { token })) = Query::try_from_uri(request.uri()) {
            let is_right = is_same(token.trim(), &self.token.0);
            return Ok(Some(if is_right { self.sign_in(&host, request) } else { sign_in_form() }));
        }
        if !self.has_cookie(headers) || self.is_shared(&host) {
            let how = "send the server's token as `Authorization: Bearer TOKEN`";
            return if is_for_page {
                Ok(Some(sign_in_form()))
            } else {
                Err(Code::Unauthorized.because(how))
            };
        }
        // A browser adds the cookie whoever asks. Another site may link to a page, and no more.
        let is_ours = match text(headers, FETCH_SITE) {
            _ if !method.is_safe() => origin.is_some(),
            None | Some("same-origin" | "none") => true,
            Some(_) => text(headers, "sec-fetch-dest") == Some("document"),
        };
        let why = "only the server's own pages can use its cookie: send the token instead";
        if is_ours { Ok(None) } else { Err(Code::Foreign.because(why)) }
    }

    /// A name that someone else controls may be made to lead here, and its pages could then read ours.
    fn own_host(&self, headers: &HeaderMap) -> Result<Authority> {
        let written = text(headers, header::HOST).unwrap_or_default();
        let is_own = |host: &Authority| {
            let name = host.host();
            let mut names = self.other_hosts.iter().map(String::as_str).chain(["localhost"]);
            names.any(|own| own.eq_ignore_ascii_case(name))
                || address(host).is_some_and(|it| it.is_loopback() || !self.is_on_loopback)
                || is_under_localhost(host)
        };
        written.parse().ok().filter(|host| !written.contains('@') && is_own(host)).ok_or_else(|| {
            Code::Foreign.because(format!(
                "this server is not known as `{written:.100}`: if it should be, start it with `--allow-host NAME`"
            ))
        })
    }

    /// Whether any other program on the browser's machine can guess the name, and listen under it.
    fn is_shared(&self, host: &Authority) -> bool {
        let name = host.host().to_ascii_lowercase();
        let is_local = name == "localhost"
            || is_under_localhost(host)
            || address(host).is_some_and(|it| it.is_loopback() || it.is_unspecified());
        let is_named = self.other_hosts.iter().any(|own| own.eq_ignore_ascii_case(&name));
        is_local && !is_named && !is_same(&name, &self.private_host)
    }

    fn has_cookie(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|it| it.to_str().ok());
        lines.flat_map(|line| line.split(';')).any(|cookie| is_same(cookie.trim(), &self.cookie))
    }

    /// Sets the cookie and takes the token out of the address, on the private host if need be.
    fn sign_in(&self, host: &Authority, request: &Request) -> Response {
        // A path that starts with two slashes would name another host.
        let path = format!("/{}", request.uri().path().trim_start_matches(['/', '\\']));
        let query = request.uri().query().unwrap_or_default();
        if self.is_shared(host) {
            let port = host.port().map(|port| format!(":{port}")).unwrap_or_default();
            let there = format!("http://{}{port}{path}?{query}", self.private_host);
            return (StatusCode::SEE_OTHER, [(header::LOCATION, there)]).into_response();
        }
        let rest: Vec<_> = query.split('&').filter(|pair| !pair.starts_with("token=")).collect();
        let page = if rest.is_empty() { path } else { format!("{path}?{}", rest.join("&")) };
        let is_tls = text(request.headers(), "x-forwarded-proto") == Some("https");
        let cookie = format!(
            "{}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{}",
            self.cookie,
            if is_tls { "; Secure" } else { "" }
        );
        (StatusCode::SEE_OTHER, [(header::LOCATION, page), (header::SET_COOKIE, cookie)])
            .into_response()
    }
}

pub(crate) async fn keep(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.inspect(&request) {
        Ok(None) => next.run(request).await,
        Ok(Some(answer)) => answer,
        Err(error) => error.into_response(),
    };
    for (name, value) in USUAL_HEADERS {
        let usual = response.headers_mut().entry(HeaderName::from_static(name));
        usual.or_insert(HeaderValue::from_static(value));
    }
    response
}

fn sign_in_form() -> Response {
    // The form leads on to the private host, which this page must not name.
    let policy = format!("{}; frame-ancestors 'none'", sekisho_console::standalone_policy());
    let headers =
        [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONTENT_SECURITY_POLICY, &policy)];
    (StatusCode::UNAUTHORIZED, headers, Html(sekisho_console::pages::sign_in())).into_response()
}

fn is_for_programs(uri: &Uri) -> bool {
    uri.path().split('/').nth(1) == Some("api")
}

fn is_origin_of(host: &Authority, origin: &str) -> bool {
    let rest = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
    rest.is_some_and(|rest| rest.eq_ignore_ascii_case(host.as_str()))
}

/// Browsers keep these names on loopback. One may be the private host of an earlier token.
fn is_under_localhost(host: &Authority) -> bool {
    host.host().to_ascii_lowercase().ends_with(".localhost")
}

fn address(host: &Authority) -> Option<IpAddr> {
    host.host().trim_matches(['[', ']']).parse().ok()
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The time that it takes says nothing about `secret`, not even its length.
fn is_same(given: &str, secret: &str) -> bool {
    Digest::of(given).0.ct_eq(&Digest::of(secret).0).into()
}

//! One request to the gate, which is plain HTTP on loopback and does all the retrying.

use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Uri, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use sekisho_protocol::{Api, Json};
use tokio::net::TcpStream;

use crate::{Error, variable};

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_QUOTED_BYTES: usize = 2_000;

pub(crate) async fn post(api: Api, path: &str, body: &Json) -> Result<Json, Error> {
    let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
    let key = variable(api.key_variable())?;
    let request = match api {
        Api::OpenAi => request.header(header::AUTHORIZATION, format!("Bearer {key}")),
        Api::Anthropic => {
            request.header("anthropic-version", "2023-06-01").header("x-api-key", key)
        }
        Api::Gemini => request.header("x-goog-api-key", key),
    };
    let url = format!("{}{path}", variable(api.url_variable())?.trim_end_matches('/'));
    let exchanged = exchange(&url, request, body.to_string()).await;
    let (status, bytes) = exchanged.map_err(|cause| Error::Unreachable(cause.to_string()))?;

    let reply: Json = serde_json::from_slice(&bytes).unwrap_or_default();
    // OpenRouter, for one, reports some failures under status 200.
    if status == 200 && reply.is_object() && reply["error"].is_null() {
        return Ok(reply);
    }
    let raw = || String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED_BYTES)]).into_owned();
    let message = reply["error"]["message"].as_str().map_or_else(raw, str::to_owned);
    Err(Error::Rejected { status, message })
}

async fn exchange(
    url: &str,
    request: hyper::http::request::Builder,
    body: String,
) -> Result<(u16, Bytes), Box<dyn std::error::Error + Send + Sync>> {
    let url: Uri = url.parse()?;
    let host = url.authority().ok_or("its address names no host")?.as_str();
    let stream = TcpStream::connect(host).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = request.uri(url.path()).header(header::HOST, host);
    let response = sender.send_request(request.body(Full::<Bytes>::from(body))?).await?;
    let status = response.status().as_u16();
    Ok((status, Limited::new(response, MAX_REPLY_BYTES).collect().await?.to_bytes()))
}

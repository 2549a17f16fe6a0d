//! What a provider's error means for whoever has to decide on trying again.

use axum::http::HeaderMap;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use sekisho_protocol::{Json, ModelName, Origin, Refusal};
use serde_json::json;

use crate::code;

const MAX_QUOTED_CHARS: usize = 1000;
/// A limit that lasts longer than this is a quota, whatever the provider calls it.
const LONGEST_RATE_LIMIT: SignedDuration = SignedDuration::from_mins(15);

/// In the code, type or message of the error, in lower case.
const TOO_LONG: [&str; 8] = [
    "context_length_exceeded",
    "exceed context limit",
    "exceed_context_size_error",
    "exceeds the available context size",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "prompt is too long",
];
/// "Exceeded your current quota" is not among them: Gemini says it of a limit per minute too.
const OUT_OF_QUOTA: [&str; 11] = [
    "api usage limits",
    "billing_error",
    "billing_hard_limit_reached",
    "credit balance is too low",
    "credits are depleted",
    "insufficient_quota",
    "spend cap",
    "spend limit",
    "spending cap",
    "usage_limit_reached",
    "usage_not_included",
];
const RATE_LIMITED: [&str; 3] = ["rate_limit", "resource_exhausted", "slow_down"];

/// A send that did not get a whole reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// In the provider's own words.
    pub refusal: Refusal,
    /// The same send may well succeed soon.
    pub passing: bool,
    /// Not worth trying before: from `Retry-After`, or when a quota is renewed.
    pub resets_at: Option<Timestamp>,
}

impl Fault {
    pub(crate) fn new(origin: Origin, code: &str, model: &ModelName, reason: String) -> Self {
        let context = json!({ "provider": model.provider, "model": model.name });
        let refusal = Refusal::new(origin, code, reason).with_context(context);
        Self { refusal, passing: false, resets_at: None }
    }

    /// The provider could not be reached, or its reply broke off.
    pub(crate) fn broken(model: &ModelName, what: &str) -> Self {
        let reason = format!("the send to `{model}` failed: {what}");
        Self { passing: true, ..Self::new(Origin::Provider, code::PROVIDER_ERROR, model, reason) }
    }

    /// From a reply with an error status.
    pub(crate) fn from_reply(
        model: &ModelName,
        status: u16,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Self {
        let json = serde_json::from_slice(body)
            .unwrap_or_else(|_| Json::from(String::from_utf8_lossy(body).trim()));
        // Gemini wraps the error in a list when a stream was asked for.
        let json = json.get(0).unwrap_or(&json);
        Self::from_error(model, Some(status), headers, json.get("error").unwrap_or(json))
    }

    /// `status` is missing where the error came inside a reply that began as a success.
    pub(crate) fn from_error(
        model: &ModelName,
        status: Option<u16>,
        headers: &HeaderMap,
        error: &Json,
    ) -> Self {
        let words = [error, &error["message"], &error["detail"]].into_iter().find_map(Json::as_str);
        let words = one_line(&words.map_or_else(|| error.to_string(), str::to_owned));
        let labels =
            format!("{} {} {}", error["code"], error["type"], error["status"]).to_lowercase();
        let text = format!("{labels} {}", words.to_lowercase());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());

        let now = Timestamp::now();
        let kind = status.or_else(|| error["code"].as_u64()?.try_into().ok());
        let limited = kind.map_or_else(|| says(&RATE_LIMITED), |status| status == 429);
        let plan_used_up =
            limited && header("anthropic-ratelimit-unified-status") == Some("rejected");
        let daily = limited && error["details"].to_string().contains("PerDay");
        let resets_at = match () {
            () if daily => next_pacific_midnight(now),
            () if plan_used_up => header("anthropic-ratelimit-unified-reset")
                .and_then(|at| Timestamp::from_second(at.parse().ok()?).ok()),
            () => None,
        }
        .or_else(|| stated_reset(now, headers, error));
        let lasts = resets_at.is_some_and(|at| at.duration_since(now) > LONGEST_RATE_LIMIT);

        let advice = header("x-should-retry");
        let (origin, code, passing) = match kind {
            None | Some(400 | 413 | 422) if says(&TOO_LONG) => {
                (Origin::Budget, code::INPUT_TOO_LARGE, false)
            }
            _ if kind == Some(402)
                || says(&OUT_OF_QUOTA)
                || plan_used_up
                || daily
                || limited && lasts =>
            {
                (Origin::Provider, code::QUOTA_EXHAUSTED, false)
            }
            // OpenAI, of one request that is larger than a whole minute's allowance.
            _ if limited && says(&["request too large for"]) => {
                (Origin::Provider, code::PROVIDER_ERROR, false)
            }
            _ if limited => (Origin::Provider, code::RATE_LIMITED, true),
            _ if kind == Some(401) || says(&["api key not valid", "api key expired"]) => {
                (Origin::Provider, code::KEY_REJECTED, false)
            }
            Some(status) => {
                let passing = matches!(status, 408 | 409 | 500..) || advice == Some("true");
                (Origin::Provider, code::PROVIDER_ERROR, passing)
            }
            None => (Origin::Provider, code::PROVIDER_ERROR, !labels.contains("invalid_")),
        };
        let reason = match status {
            Some(status) => format!("`{model}` answered with HTTP {status}: {words}"),
            None => format!("`{model}` answered with an error: {words}"),
        };
        let mut refusal = Self::new(origin, code, model, reason).refusal;
        refusal.context["status"] = status.into();
        Self { refusal, passing: passing && advice != Some("false"), resets_at }
    }
}

/// When the provider says to come back, in any of the ways that the APIs have.
fn stated_reset(now: Timestamp, headers: &HeaderMap, error: &Json) -> Option<Timestamp> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let retry_delay = || {
        let details = error["details"].as_array()?;
        number(details.iter().find_map(|it| it["retryDelay"].as_str())?.strip_suffix('s')?)
    };
    let seconds = (error["resets_in_seconds"].as_f64())
        .or_else(|| Some(number(header("retry-after-ms")?)? / 1000.0))
        .or_else(|| number(header("retry-after")?))
        .or_else(retry_delay);
    let http_date = jiff::fmt::rfc2822::DateTimeParser::new();
    (error["resets_at"].as_i64().and_then(|at| Timestamp::from_second(at).ok()))
        .or_else(|| now.checked_add(SignedDuration::try_from_secs_f64(seconds?).ok()?).ok())
        .or_else(|| http_date.parse_timestamp(header("retry-after")?).ok())
}

/// When Gemini's daily quotas are renewed. Its `retryDelay` speaks of seconds even then.
fn next_pacific_midnight(now: Timestamp) -> Option<Timestamp> {
    let pacific = TimeZone::posix("PST8PDT,M3.2.0,M11.1.0").ok()?;
    Some(now.to_zoned_datetime(pacific).tomorrow().ok()?.start_of_day().ok()?.timestamp())
}

/// Short, and safe to show on a terminal.
fn one_line(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

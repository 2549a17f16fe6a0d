//! Decides whether a measured send may leave.

use axum::http::StatusCode;
use jiff::Timestamp;
use sekisho_protocol::{Decision, Origin, Price, Refusal, SendOutcome, SendRecord, Spend, Usd};
use serde_json::json;

use crate::{
    account::{Funds, Hold, Quote},
    code,
    elsewhere::Wish,
    limits::{Layers, Limits},
    measure::Measured,
    price::{STAND_IN_PRICE, Tariff},
    provider::{Billing, Upstream},
    reject::Rejection,
    session::Shared,
};

pub(crate) struct Admitted {
    pub record: SendRecord,
    pub hold: Hold,
    pub tariff: Tariff,
    pub price_is_estimated: bool,
    /// The output cap that the body must be held to.
    pub enforced_cap: Option<u64>,
    pub capped_by: CappedBy,
}

/// What decided how long the reply may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CappedBy {
    /// The request itself, or else the model's own limit.
    Client,
    /// `max_output_tokens` or `context_tokens`.
    SizeLimit,
    /// All that a spend limit had left.
    SpendLimit,
}

pub(crate) struct Refused {
    /// Nothing, once a job has been refused too often for more records to be of use.
    pub record: Option<SendRecord>,
    pub rejection: Rejection,
}

/// May wait for other sends to settle. Dropping the future leaves nothing held.
pub(crate) async fn decide(
    session: &Shared,
    upstream: &Upstream,
    send: &Measured,
) -> Result<Admitted, Box<Refused>> {
    let layers = session.budgets.layers(&send.model);
    let facts = upstream.facts(&send.model.name);
    let limits = layers.limits(facts.as_ref());
    let mut record = unsent_record(send, &layers, &limits);
    let input = record.estimate.saturating_add(record.margin);

    let funds = Funds::of(&session.accounts, &send.model);
    let own_tariff = Tariff::of(&layers, facts);
    let tariff = own_tariff.or_else(|| session.own_tariff(upstream)).unwrap_or_else(|| {
        Tariff::Flat(if funds.limit_cost() { STAND_IN_PRICE } else { Price::default() })
    });
    let (input_rate, output_rate) = tariff.dearest(input, send.caches_for_an_hour);
    let quote = Quote { input, candidates: send.candidates, input_rate, output_rate };

    let bounded = limits.bounds_output || funds.are_limited();
    let wanted = match bounded {
        true => highest_cap(send, &limits, input),
        false => send.output_cap.unwrap_or(limits.reserve),
    };
    let floor = limits.reserve.max(send.edits.lowest_cap()).min(wanted);

    let held = async {
        objection(send, &layers, &record).map_or(Ok(()), Err)?;
        let wish = Wish::new(&send.model, quote, floor, wanted);
        let hold = funds.hold_all(wish, &*session.ledger).await.map_err(|shortfall| {
            let details = json!({
                "setting": shortfall.setting, "account": shortfall.account,
                "entry": shortfall.entry, "used": shortfall.used, "wanted": shortfall.wanted,
            });
            refusal(send, code::SPEND_LIMIT, &shortfall.sentence, details)
        })?;
        let number = session.count_admitted(&send.model, &layers).map_err(|limit| {
            let why = format!("`{}` allows {} sends, and all are used", limit.name, limit.value);
            let details = json!({ "setting": limit.name, "limit": limit.value });
            refusal(send, code::TOO_MANY_SENDS, &why, details)
        })?;
        Ok::<_, Refusal>((hold, number))
    };
    match held.await {
        Ok((hold, number)) => {
            let enforced_cap = (bounded && upstream.accepts_output_cap).then_some(hold.cap);
            let price_is_estimated =
                own_tariff.is_none() || upstream.billing == Billing::Subscription;
            let record = SendRecord {
                number,
                started_at: Timestamp::now(),
                decision: Decision::Admitted,
                outcome: SendOutcome::InFlight,
                output_cap: enforced_cap.or(send.output_cap),
                hold: hold.amount,
                cost: None,
                cost_estimated: price_is_estimated,
                ..record
            };
            let capped_by = match enforced_cap {
                Some(cap) if cap < wanted => CappedBy::SpendLimit,
                Some(cap) if send.output_cap != Some(cap) => CappedBy::SizeLimit,
                _ => CappedBy::Client,
            };
            Ok(Admitted { record, hold, tariff, price_is_estimated, enforced_cap, capped_by })
        }
        Err(refusal) => {
            let rejection = match refusal.code.as_str() {
                code::INPUT_TOO_LARGE => {
                    Rejection::too_long(send.wire, input, record.limit, &refusal.reason)
                }
                code => Rejection::new(StatusCode::BAD_REQUEST, code, &refusal.reason),
            };
            record.reason = Some(refusal.reason.clone());
            let number = session.count_refused(&send.model, refusal);
            let record = number.map(|number| SendRecord { number, ..record });
            Err(Box::new(Refused { record, rejection }))
        }
    }
}

/// The rules that look at this send alone.
fn objection(send: &Measured, layers: &Layers<'_>, record: &SendRecord) -> Option<Refusal> {
    if let Some((setting, allowed)) = layers.excluded_by() {
        let why = format!("`{setting}` allows only [{}]", allowed.join(", "));
        return Some(refusal(send, code::MODEL_NOT_ALLOWED, &why, json!({ "setting": setting })));
    }
    if send.names_other_models && layers.narrows_models() {
        let why = "it names fallback models, which `allow_models` does not permit";
        return Some(refusal(send, code::MODEL_NOT_ALLOWED, why, json!({})));
    }
    let SendRecord { estimate, margin, limit, limit_from, reserve, .. } = record;
    let input = estimate.saturating_add(*margin);
    if input > *limit {
        let less_reserve = match limit_from.ends_with("context_tokens") && *reserve > 0 {
            true => format!(", less an `output_reserve` of {reserve}"),
            false => String::new(),
        };
        let why = format!(
            "its input of {input} tokens (an estimate of {estimate} and a margin of {margin}) is \
             over the limit of {limit} (`{limit_from}`{less_reserve})"
        );
        let details = json!({
            "estimate": estimate, "margin": margin, "limit": limit, "reserve": reserve,
            "setting": limit_from,
        });
        return Some(refusal(send, code::INPUT_TOO_LARGE, &why, details));
    }
    match &send.unmeasured {
        Some(what) if !layers.allows_unmeasured() => {
            let what = what.trim_end_matches('.');
            let why = format!("{what}. Set `allow_unmeasured: true` in the budget to let it pass");
            Some(refusal(send, code::UNMEASURED_INPUT, &why, json!({})))
        }
        _ => None,
    }
}

/// The cap that this send gets if every spend limit has room for it.
fn highest_cap(send: &Measured, limits: &Limits, input: u64) -> u64 {
    let window_left = limits.context.map(|context| context.saturating_sub(input));
    [send.output_cap, window_left].into_iter().flatten().fold(limits.max_output, u64::min).max(1)
}

fn refusal(send: &Measured, code: &str, why: &str, mut details: serde_json::Value) -> Refusal {
    details["provider"] = send.model.provider.as_str().into();
    details["model"] = send.model.name.as_str().into();
    let reason = format!("a send to `{}` was refused: {why}", send.model);
    Refusal::new(Origin::Budget, code, reason).with_context(details)
}

fn unsent_record(send: &Measured, layers: &Layers<'_>, limits: &Limits) -> SendRecord {
    SendRecord {
        number: 0,
        started_at: Timestamp::now(),
        provider: send.model.provider.clone(),
        model: send.model.name.clone(),
        decision: Decision::Refused,
        estimate: send.estimate,
        margin: layers.margin(send.estimate),
        limit: limits.input.value,
        limit_from: limits.input.name.to_string(),
        reserve: limits.reserve,
        output_cap: None,
        hold: Spend::default(),
        input_tokens: None,
        output_tokens: None,
        cost: Some(Usd::ZERO),
        cost_estimated: false,
        outcome: SendOutcome::NotSent,
        tries: 0,
        status: None,
        duration_ms: None,
        reason: None,
    }
}

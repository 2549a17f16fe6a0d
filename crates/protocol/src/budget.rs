//! Limits on what may be sent to a model, and the money that they are counted in.

use std::{
    collections::BTreeMap,
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Sub, SubAssign},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

/// Limits on sends to models. Where several budgets apply to a send, all of them hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// The most input that one send may carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_input_tokens: Option<u64>,
    /// The most that one send's input and output may come to together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u64>,
    /// The room that every send must leave for its reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_reserve: Option<u64>,
    /// The highest output cap that the gate lets through when it has to set one (32,000).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// Added to every estimate (5% and 64 tokens).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub margin: Option<Margin>,
    /// US dollars, for all sends together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<Usd>,
    /// Input and output, for all sends together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total_tokens: Option<u64>,
    /// How many sends one attempt of a job may make (1,000).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_sends: Option<u64>,
    /// The only models that may be named, as `model` or `provider/model`. `*` matches any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_models: Option<Vec<String>>,
    /// Lets server tools, file ids and other input that cannot be measured through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_unmeasured: Option<bool>,
    /// Under `models`, that model's price. Elsewhere, the price of any model that has no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// Further limits for single models, by `model` or `provider/model`. `*` matches any text.
    #[serde(deserialize_with = "unnested", skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, Budget>,
}

fn unnested<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Budget>, D::Error> {
    let models = BTreeMap::<String, Budget>::deserialize(from)?;
    match models.iter().find(|(_, entry)| !entry.models.is_empty() || entry.allow_models.is_some())
    {
        Some((name, _)) => Err(D::Error::custom(format_args!(
            "`models` and `allow_models` belong directly under `budget`, not under `{name}`"
        ))),
        None => Ok(models),
    }
}

/// What is added to an estimate, in case it is too low.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a margin such as `{ percent: 5, tokens: 64 }`")]
pub struct Margin {
    pub percent: u32,
    pub tokens: u64,
}

impl Default for Margin {
    fn default() -> Self {
        Self { percent: 5, tokens: 64 }
    }
}

impl Margin {
    pub fn of(self, estimate: u64) -> u64 {
        estimate.saturating_mul(self.percent.into()).div_ceil(100).saturating_add(self.tokens)
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Usd,
    pub output: Usd,
    /// Input read from the provider's cache. By default, as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<Usd>,
    /// Input written to the provider's cache. By default, as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Usd>,
}

/// US dollars, exact to a billionth. Arithmetic saturates, so a sum never wraps below a limit.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "f64", try_from = "f64")]
#[schemars(with = "f64", extend("minimum" = 0))]
pub struct Usd(u64);

const NANOS_PER_DOLLAR: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an amount of US dollars: write a number from 0 to a billion, such as `2.50`")]
pub struct NotDollars(String);

impl Usd {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// What `tokens` cost at this price for a million, rounded up.
    pub fn for_tokens(self, tokens: u64) -> Self {
        let nanos = (u128::from(self.0) * u128::from(tokens)).div_ceil(1_000_000);
        nanos.try_into().map_or(Self::MAX, Self)
    }
}

impl TryFrom<f64> for Usd {
    type Error = NotDollars;

    #[expect(clippy::cast_possible_truncation, reason = "rounded, and within range")]
    fn try_from(dollars: f64) -> Result<Self, NotDollars> {
        if !(0.0..=1e9).contains(&dollars) {
            return Err(NotDollars(dollars.to_string()));
        }
        Ok(Self((dollars * NANOS_PER_DOLLAR as f64).round() as u64))
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as f64 / NANOS_PER_DOLLAR as f64
    }
}

impl FromStr for Usd {
    type Err = NotDollars;

    fn from_str(text: &str) -> Result<Self, NotDollars> {
        let number = text.trim().trim_start_matches('$').parse::<f64>();
        number.map_err(|_| NotDollars(text.to_owned()))?.try_into()
    }
}

/// `$5.00` or `$0.000125`: every digit that matters, unless a precision is given.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match f.precision() {
            Some(digits) => format!("${:.digits$}", f64::from(*self)),
            None => {
                let nanos = format!("{:09}", self.0 % NANOS_PER_DOLLAR);
                format!("${}.{:0<2}", self.0 / NANOS_PER_DOLLAR, nanos.trim_end_matches('0'))
            }
        };
        // Unlike `pad`, this does not take the precision for a maximum length.
        f.pad_integral(true, "", &text)
    }
}

impl fmt::Debug for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What sends have used up, in both of the units that can be limited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub cost: Usd,
    pub tokens: u64,
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Usd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cost: self.cost + other.cost, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

impl Sub for Spend {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { cost: self.cost - other.cost, tokens: self.tokens.saturating_sub(other.tokens) }
    }
}

macro_rules! derive_from_add_and_sub {
    ($($amount:ty),*) => {$(
        impl AddAssign for $amount {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $amount {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl Sum for $amount {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self::default(), Add::add)
            }
        }
    )*};
}

derive_from_add_and_sub!(Usd, Spend);

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(text: &str) -> Usd {
        text.parse().unwrap()
    }

    #[test]
    fn money_adds_exactly_and_survives_json() {
        let sum = usd("0.1") + usd("$0.2");
        assert_eq!(serde_json::to_string(&sum).unwrap(), "0.3");
        assert_eq!(serde_json::from_str::<Usd>("5").unwrap(), usd("5.00"));
        let odd = Usd::from_nanos(123_456_000_000_007);
        assert_eq!(
            serde_json::from_str::<Usd>(&serde_json::to_string(&odd).unwrap()).unwrap(),
            odd
        );
    }

    #[test]
    fn money_is_shown_with_the_digits_that_matter() {
        let shown = format!("{} {} {:>7.2}", usd("5"), usd("0.000125"), usd("1.239"));
        assert_eq!(shown, "$5.00 $0.000125   $1.24");
    }

    #[test]
    fn what_is_not_an_amount_is_an_error() {
        for text in ["-1", "NaN", "inf", "1e30", "five", ""] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    #[test]
    fn models_do_not_nest() {
        let nested = r#"{"models": {"a": {"models": {"b": {}}}}}"#;
        let error = serde_json::from_str::<Budget>(nested).unwrap_err();
        assert!(error.to_string().contains("not under `a`"), "{error}");
    }
}

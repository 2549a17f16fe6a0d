//! The limits and prices of hosted models, from a bundled snapshot.
//!
//! `scripts/refresh_catalogue.py` writes the snapshot; `data/NOTICE` names its sources.

use std::sync::{LazyLock, OnceLock};

use ahash::HashMap;
use sekisho_protocol::{Price, Usd};

use crate::name;

/// Searched for a model that its provider does not list, since proxies keep the makers' names.
const MAKERS: [&str; 3] = ["openai", "anthropic", "gemini"];
/// A name on the user's own machine says nothing of its window, and no list price applies.
const SELF_HOSTED: [&str; 2] = ["ollama", "local"];

/// What is published about a model. Any of it may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// Input and output together.
    pub context_tokens: Option<u64>,
    /// A cap on input alone. It already leaves room for output.
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub price: Option<Price>,
    pub long_context: Option<LongContext>,
}

/// The rates for the whole of a send whose input is over `above` tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LongContext {
    pub above: u64,
    pub price: Price,
}

impl Facts {
    /// The price of a send with this much input, cached tokens included.
    pub fn price_at(&self, input_tokens: u64) -> Option<Price> {
        let long = self.long_context.filter(|long| input_tokens > long.above);
        long.map(|long| long.price).or(self.price)
    }
}

/// Finds a model as a request names it: in any case, with a date, a variant or a host's prefix.
pub fn lookup(provider: &str, model: &str) -> Option<Facts> {
    if SELF_HOSTED.contains(&provider) {
        return None;
    }
    let model = model.to_ascii_lowercase();
    let listed = |provider: &str, model: &str| {
        name::less_specific(model).find_map(|name| {
            let (row, facts) = ROWS.get(&(provider, name))?;
            Some(**facts.get_or_init(|| Box::new(parse(row))))
        })
    };
    listed(provider, &model).or_else(|| {
        let bare = name::bare(&model);
        [provider].iter().chain(&MAKERS).find_map(|provider| listed(provider, &bare))
    })
}

/// The rest of a row, and what it says once it has been asked for.
type Row = (&'static str, OnceLock<Box<Facts>>);

/// By provider and model.
static ROWS: LazyLock<HashMap<(&str, &str), Row>> = LazyLock::new(|| {
    let rows = include_str!("../data/catalogue.tsv").lines().skip(1);
    rows.filter_map(|row| {
        let mut cells = row.splitn(3, '\t');
        Some(((cells.next()?, cells.next()?), (cells.next()?, OnceLock::new())))
    })
    .collect()
});

fn parse(row: &str) -> Facts {
    let cells: Vec<&str> = row.split('\t').collect();
    let tokens = |column: usize| cells.get(column)?.parse::<u64>().ok();
    let rate = |column: usize| cells.get(column)?.parse::<Usd>().ok();
    let price = |first: usize| {
        Some(Price {
            input: rate(first)?,
            output: rate(first + 1)?,
            cache_read: rate(first + 2),
            cache_write: rate(first + 3),
        })
    };
    Facts {
        context_tokens: tokens(0),
        max_input_tokens: tokens(1),
        max_output_tokens: tokens(2),
        price: price(3),
        long_context: tokens(7).zip(price(8)).map(|(above, price)| LongContext { above, price }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_and_an_input_cap_are_told_apart() {
        let facts = lookup("openai", "gpt-5").unwrap();
        assert_eq!(facts.context_tokens, Some(400_000));
        assert_eq!(facts.max_input_tokens, Some(272_000));
        assert_eq!(facts.max_output_tokens, Some(128_000));
    }

    #[test]
    fn long_input_is_dearer() {
        let facts = lookup("gemini", "gemini-2.5-pro").unwrap();
        let (short, long) = (facts.price_at(200_000).unwrap(), facts.price_at(200_001).unwrap());
        assert!(long.input > short.input && long.output > short.output);
        assert!(short.cache_read.unwrap() < short.input);
    }

    #[test]
    fn dated_and_prefixed_names_resolve() {
        for (provider, spelling, maker, model) in [
            ("openai", "GPT-5-Mini-2031-01-31", "openai", "gpt-5-mini"),
            ("azure", "openai/gpt-5-mini", "openai", "gpt-5-mini"),
            ("gemini", "models/gemini-2.5-flash-001", "gemini", "gemini-2.5-flash"),
            ("vertex", "claude-haiku-4-5@20251001", "anthropic", "claude-haiku-4-5"),
            ("proxy", "anthropic/claude-haiku-4.5", "anthropic", "claude-haiku-4-5"),
            ("aws", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic", "claude-haiku-4-5"),
            ("anthropic", "claude-opus-4-6[1m]", "anthropic", "claude-opus-4-6"),
            ("openrouter", "openai/gpt-5-mini:nitro", "openrouter", "openai/gpt-5-mini"),
            ("openai", "ft:gpt-4.1-2025-04-14:acme::x1", "openai", "ft:gpt-4.1-2025-04-14"),
        ] {
            assert_eq!(
                lookup(provider, spelling),
                Some(parse(ROWS[&(maker, model)].0)),
                "{spelling}"
            );
        }
    }

    #[test]
    fn a_model_never_borrows_from_a_sibling() {
        for model in ["gpt-5-giga", "gpt-5.99", "claude-opus-4-99", "o1-", "", "-", "é:é@é"] {
            assert_eq!(lookup("openai", model), None, "{model}");
        }
        assert_eq!(lookup("ollama", "gpt-4o"), None);
    }

    #[test]
    fn every_cell_of_the_snapshot_is_a_number() {
        assert!(ROWS.len() > 300);
        for (name, (row, _)) in ROWS.iter() {
            let mut cells = row.split('\t').filter(|cell| !cell.is_empty());
            assert!(cells.all(|cell| cell.parse::<Usd>().is_ok()), "{name:?}");
        }
    }
}

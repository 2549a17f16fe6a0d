mod compatibility;
mod documents;
mod emitted;
mod expressions;
mod functions;
mod grammar;
mod inference;
mod registry;
mod schemas;

use proptest::test_runner::{Config, RngSeed};
use sekisho_contract::{Schema, parse_yaml};
use sekisho_protocol::Json;

fn yaml(text: &str) -> Json {
    parse_yaml(text).unwrap()
}

fn schema(text: &str) -> Schema {
    Schema::inline(yaml(text)).unwrap()
}

fn fields(text: &str) -> Schema {
    Schema::from_fields(&yaml(text)).unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Each input, then what became of it.
fn table(inputs: &[&str], outcome: impl Fn(&str) -> String) -> String {
    inputs
        .iter()
        .map(|input| format!("{input}\n    {}\n", outcome(input).replace('\n', "\n    ")))
        .collect()
}

fn lines<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n")
}

//! Totals of a standing gate's sends, in Prometheus's text format.

use std::{collections::BTreeMap, fmt};

use sekisho_protocol::{SendOutcome, SendRecord, Usd};

/// Clients choose the model's name, so further names are counted together.
const MAX_MODELS: usize = 500;
const OTHER_MODELS: &str = "(other)";
const BUCKETS_MS: [u64; 9] = [100, 250, 1000, 2500, 10_000, 30_000, 60_000, 180_000, 600_000];
const OUTCOMES: [(SendOutcome, &str); 5] = [
    (SendOutcome::NotSent, r#"decision="refused",outcome="not_sent""#),
    (SendOutcome::Complete, r#"decision="admitted",outcome="complete""#),
    (SendOutcome::CutOff, r#"decision="admitted",outcome="cut_off""#),
    (SendOutcome::Failed, r#"decision="admitted",outcome="failed""#),
    (SendOutcome::Interrupted, r#"decision="admitted",outcome="interrupted""#),
];

#[derive(Default)]
pub(crate) struct Metrics {
    in_flight: u64,
    /// By provider and model.
    models: BTreeMap<(String, String), Totals>,
}

#[derive(Default)]
struct Totals {
    sends: [u64; OUTCOMES.len()],
    input_tokens: u64,
    output_tokens: u64,
    cost: Usd,
    timed: u64,
    milliseconds: u64,
    at_most: [u64; BUCKETS_MS.len()],
}

impl Metrics {
    pub(crate) fn count(&mut self, send: &SendRecord) {
        let Some(outcome) = OUTCOMES.iter().position(|(outcome, _)| *outcome == send.outcome)
        else {
            return self.in_flight += 1;
        };
        let mut key = (send.provider.clone(), send.model.clone());
        if self.models.len() >= MAX_MODELS && !self.models.contains_key(&key) {
            key.1 = OTHER_MODELS.to_owned();
        }
        let totals = self.models.entry(key).or_default();
        totals.sends[outcome] += 1;
        totals.input_tokens = totals.input_tokens.saturating_add(send.input_tokens.unwrap_or(0));
        totals.output_tokens = totals.output_tokens.saturating_add(send.output_tokens.unwrap_or(0));
        totals.cost += send.spend().cost;
        if let Some(milliseconds) = send.duration_ms {
            self.in_flight = self.in_flight.saturating_sub(1);
            totals.timed += 1;
            totals.milliseconds += milliseconds;
            for (count, bound) in totals.at_most.iter_mut().zip(BUCKETS_MS) {
                *count += u64::from(milliseconds <= bound);
            }
        }
    }

    fn labelled(&self) -> impl Iterator<Item = (String, &Totals)> {
        self.models.iter().map(|((provider, model), totals)| {
            // Neither name can hold a line break.
            let model = model.replace('\\', r"\\").replace('"', r#"\""#);
            (format!(r#"provider="{provider}",model="{model}""#), totals)
        })
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;

        let name = family(f, "sends_in_flight", "gauge", "Admitted sends that have not settled.")?;
        writeln!(f, "{name} {}", self.in_flight)?;

        let name = family(f, "sends_total", "counter", "Sends that were refused or have settled.")?;
        for (labels, totals) in self.labelled() {
            for ((_, outcome), count) in OUTCOMES.iter().zip(totals.sends) {
                writeln!(f, "{name}{{{labels},{outcome}}} {count}")?;
            }
        }
        let name = family(f, "tokens_total", "counter", "Tokens, as the providers reported them.")?;
        for (labels, totals) in self.labelled() {
            writeln!(f, r#"{name}{{{labels},direction="input"}} {}"#, totals.input_tokens)?;
            writeln!(f, r#"{name}{{{labels},direction="output"}} {}"#, totals.output_tokens)?;
        }
        let name = family(f, "cost_dollars_total", "counter", "What sends were charged.")?;
        for (labels, totals) in self.labelled() {
            writeln!(f, "{name}{{{labels}}} {}", f64::from(totals.cost))?;
        }
        let name = family(f, "send_seconds", "histogram", "From leaving the gate to settling.")?;
        for (labels, totals) in self.labelled() {
            for (bound, count) in BUCKETS_MS.into_iter().zip(totals.at_most) {
                writeln!(f, r#"{name}_bucket{{{labels},le="{}"}} {count}"#, seconds(bound))?;
            }
            writeln!(f, r#"{name}_bucket{{{labels},le="+Inf"}} {}"#, totals.timed)?;
            writeln!(f, "{name}_sum{{{labels}}} {}", seconds(totals.milliseconds))?;
            writeln!(f, "{name}_count{{{labels}}} {}", totals.timed)?;
        }
        Ok(())
    }
}

/// Introduces a metric, and returns its full name.
fn family(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    kind: &str,
    help: &str,
) -> Result<String, fmt::Error> {
    let name = format!("sekisho_gate_{name}");
    writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    Ok(name)
}

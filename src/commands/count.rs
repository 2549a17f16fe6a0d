use std::{
    borrow::Cow,
    error::Error,
    fs::File,
    io::{self, BufRead, BufReader},
    path::PathBuf,
    process::ExitCode,
};

use sekisho_estimate::{Estimator, Request, Unmeasured, Wire};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    error::{Failure, Result},
    ui,
};

const SHAPE: &str = r#"{"api": "openai_chat", "model": "gpt-4o", "request": {…}}"#;

/// Estimate the input tokens of model requests, without the margin
#[derive(clap::Args)]
pub(super) struct Args {
    /// JSON lines {"api", "model", "request"}, or `-` for standard input. `api` is openai_chat,
    /// openai_responses, anthropic or gemini
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Print a line of JSON for each, which also names input that is not in the body
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Record<'a> {
    api: Wire,
    model: Option<Cow<'a, str>>,
    #[serde(borrow)]
    request: &'a RawValue,
}

#[derive(Serialize)]
struct Count {
    tokens: u64,
    unmeasured: Option<String>,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let unreadable =
            |error| Failure::invalid(format_args!("cannot read {}: {error}", self.file.display()));
        let input: Box<dyn BufRead> = match self.file.to_str() {
            Some("-") => Box::new(io::stdin().lock()),
            _ => Box::new(BufReader::new(File::open(&self.file).map_err(unreadable)?)),
        };
        let estimator = Estimator::new();
        let mut incomplete = 0;
        for (number, line) in (1u64..).zip(input.lines()) {
            let line = line.map_err(unreadable)?;
            let line = line.trim_start_matches('\u{feff}').trim_end();
            if line.is_empty() {
                continue;
            }
            let count = count(&estimator, line)
                .map_err(|error| Failure::invalid(format_args!("line {number}: {error}")))?;
            if self.json {
                ui::print_json([count])?;
            } else {
                incomplete += u64::from(count.unmeasured.is_some());
                ui::print(count.tokens)?;
            }
        }
        if incomplete > 0 {
            ui::say(format_args!(
                "{incomplete} of these leave out input that is not in the body: `--json` names it"
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn count(estimator: &Estimator, line: &str) -> std::result::Result<Count, Box<dyn Error>> {
    let record: Record<'_> = serde_json::from_str(line).map_err(|error| {
        let error = error.to_string().replace("at line 1 column", "at column");
        format!("{error}: write each request on one line, as {SHAPE}")
    })?;
    let request = Request::parse(record.api, record.request.get().as_bytes())?;
    request.check_wire()?;
    let model = record.model.as_deref().or(request.model());
    let model = model.ok_or("no model is named: add `model` beside `api`")?;
    let estimate = estimator.estimate(&request, "", model);
    let earlier = request.previous_response_id().map(|_| Unmeasured::Stored("an earlier reply"));
    let unmeasured = estimate.unmeasured.or(earlier).map(|what| what.to_string());
    Ok(Count { tokens: estimate.tokens, unmeasured })
}

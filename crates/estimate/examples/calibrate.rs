//! Shows the fitting scripts what the estimator sees. Reads and prints JSON lines: a string gives
//! its text classes, and `{"api", "model", "request"}` gives its parts and its estimate.

use std::error::Error;

use sekisho_estimate::{Estimator, Request, calibration};
use serde_json::{Map, Value};

fn main() -> Result<(), Box<dyn Error>> {
    let estimator = Estimator::new();
    for line in std::io::stdin().lines() {
        let record: Value = serde_json::from_str(&line?)?;
        if let Some(text) = record.as_str() {
            let counts = calibration::classes(text).map(Value::from);
            println!(
                "{}",
                Value::from(calibration::class_names().zip(counts).collect::<Map<_, _>>())
            );
            continue;
        }
        let body = serde_json::to_vec(&record["request"])?;
        let request = Request::parse(serde_json::from_value(record["api"].clone())?, &body)?;
        let model = record["model"].as_str().ok_or("no model")?;
        let estimate = estimator.estimate(&request, "", model);
        let mut seen = calibration::parts(&estimator, &request, model);
        seen["estimate"] = estimate.tokens.into();
        seen["unmeasured"] =
            (estimate.unmeasured.is_some() || request.previous_response_id().is_some()).into();
        println!("{seen}");
    }
    Ok(())
}

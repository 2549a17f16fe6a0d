//! Where an input names a schema, everything that its producer may emit must fit it.

use std::collections::HashMap;

use sekisho_contract::{Compatibility, Registry, Schema, SchemaError, Shape};
use sekisho_protocol::Json;
use serde_json::json;

use super::{
    Written,
    origins::{Origin, Part, Reading, Source, Step},
    types::Scope,
};
use crate::{
    Job, Kind,
    diagnostic::{Code, Problems},
    draft::Site,
    yaml::At,
};

pub(super) fn check(
    jobs: &[Job],
    readings: &[Vec<Reading>],
    scopes: &[Scope],
    written: &Written,
    problems: &mut Problems,
) {
    // Schemas are shared, so their addresses tell which comparisons have been made.
    let mut verdicts = HashMap::new();
    for (job, draft) in written.drafts.iter().enumerate() {
        let with = scopes[job].iter().find(|(root, _)| *root == "with").map(|(_, shape)| shape);
        for site in &draft.sites {
            let Some((name, At { span, value: wanted })) =
                site.entry().and_then(|entry| Some((entry.name, entry.schema.as_ref()?)))
            else {
                continue;
            };
            let shape = with.and_then(|with| with.field(name)).unwrap_or_default();
            let mut report =
                |code, message: String, fix: &str| problems.add(code, *span, message, fix);
            if matches!(shape.item().unwrap_or(shape.clone()), Shape::File) {
                let fix = "remove `schema`, or have the job give the data as its `result`";
                report(
                    Code::IncompatibleHandOff,
                    format!("`{name}` holds a file, and no schema looks inside one"),
                    fix,
                );
                continue;
            }
            if shape != Shape::Null
                && wanted.shape() != Shape::Null
                && !shape.may_be(&wanted.shape())
            {
                let message = format!(
                    "`{name}` is {}, but its schema wants {}",
                    shape.kind(),
                    wanted.shape().kind()
                );
                report(Code::IncompatibleHandOff, message, "change the schema, or the expression");
                continue;
            }

            let verdict = match producer(site, &readings[job]) {
                Producer::NoJob => continue,
                Producer::Job { job, .. } if written.drafts[job].reply_is_unknown => continue,
                Producer::Job { job, steps, as_list } if written.interface(job).is_none() => {
                    let given = jobs[job]
                        .reply
                        .schema
                        .as_ref()
                        .map(|schema| std::ptr::from_ref(schema.json()));
                    let key = (
                        std::ptr::from_ref(wanted.json()),
                        given,
                        jobs[job].kind.name(),
                        steps,
                        as_list,
                    );
                    let verdict = verdicts
                        .entry(key)
                        .or_insert_with(|| compare(wanted, &jobs[job], steps, as_list));
                    (verdict.clone(), format!("`{}`", jobs[job].name))
                }
                // A sub-workflow's outputs are expressions too.
                Producer::Job { .. } | Producer::Computed => (
                    Compatibility::Undecided { reason: "it is computed by an expression".into() },
                    String::new(),
                ),
            };
            match verdict {
                (Compatibility::Proven, _) => {}
                (Compatibility::Broken { reason, example }, producer) => {
                    let example =
                        example.map_or("a result".to_owned(), |example| format!("`{example}`"));
                    let message = format!(
                        "{producer} may give {example}, which the schema of `{name}` rejects: {reason}"
                    );
                    report(
                        Code::IncompatibleHandOff,
                        message,
                        &format!("narrow the `result` of {producer}, or widen this schema"),
                    );
                }
                (Compatibility::Undecided { reason }, _) => {
                    let message =
                        format!("cannot tell whether `{name}` always fits its schema: {reason}");
                    report(
                        Code::UnprovenHandOff,
                        message,
                        "for a proof, pass a result as it is, under the same schema; either way it is validated on delivery",
                    );
                }
            }
        }
    }
}

enum Producer<'a> {
    /// The value is an input or state, which only its delivery can validate.
    NoJob,
    Computed,
    /// `as_list` where the value is the results of all the job's items.
    Job {
        job: usize,
        steps: &'a [Step],
        as_list: bool,
    },
}

fn producer<'a>(site: &Site, readings: &'a [Reading]) -> Producer<'a> {
    // Readings are in the order of their sites.
    let first = readings
        .partition_point(|reading| std::ptr::from_ref(reading.site) < std::ptr::from_ref(site));
    let mut readings =
        readings[first..].iter().take_while(|reading| std::ptr::eq(reading.site, site));
    let Some(reading) = readings.find(|reading| reading.results().next().is_some()) else {
        return Producer::NoJob;
    };
    match (site.expr.as_path().filter(|_| reading.is_exact), &reading.origins[..]) {
        (Some(path), [Origin { source: Source::Job(job, Part::Result), steps }]) => {
            // `jobs.NAME`, `jobs.NAME.items` and an item of those hold more than results.
            match (&path.segments[..], reading.root()) {
                ([_, _, part, ..], "jobs") if part != "items" => {
                    Producer::Job { job: *job, steps, as_list: part == "results" }
                }
                (_, "item") => Producer::Job { job: *job, steps, as_list: false },
                _ => Producer::Computed,
            }
        }
        _ => Producer::Computed,
    }
}

fn compare(wanted: &Schema, producer: &Job, steps: &[Step], as_list: bool) -> Compatibility {
    let given = match (&producer.reply.schema, &producer.kind) {
        (Some(schema), _) => Ok(schema.clone()),
        (None, Kind::Ask(_)) => Schema::inline(json!({ "const": { "approved": true } })),
        (None, _) => Schema::inline(json!({ "type": "string" })),
    };
    let verdict = given.and_then(|given| {
        let given = if as_list {
            wrap(&given, |item| json!({ "type": "array", "items": item }))?
        } else {
            given
        };
        // Asking of the whole result that its part fit makes the example a whole result too.
        let around = |inner, step: &Step| match step {
            Some(field) => json!({ "properties": { field: inner } }),
            None => json!({ "items": inner }),
        };
        let wanted = if steps.is_empty() {
            wanted.clone()
        } else {
            wrap(wanted, |part| steps.iter().rev().fold(part, around))?
        };
        Ok(wanted.covers(&given))
    });
    verdict.unwrap_or_else(|error| Compatibility::Undecided { reason: error.to_string() })
}

/// Puts a schema inside another. Going through a registry keeps the references in it right.
fn wrap(inner: &Schema, outer: impl FnOnce(Json) -> Json) -> Result<Schema, SchemaError> {
    let (registry, _) = Registry::new([("schemas/part/1.json", inner.json().to_string())]);
    let mut outer = outer(json!({ "$ref": "part@1" }));
    if let Some(dialect) = inner.json().get("$schema") {
        outer["$schema"] = dialect.clone();
    }
    registry.foreign(outer)
}

//! Mocks and answers made from schemas.

use std::{mem::discriminant, sync::LazyLock};

use indexmap::IndexSet;
use regex::{Captures, Regex};
use sekisho_contract::{Expr, Schema};
use sekisho_engine::{Choice, Launch};
use sekisho_protocol::{Json, Task, Value};
use serde_json::json;

use crate::mock::Reply;

const TEXT: &str = "example";
const MAX_VARIANTS: usize = 1000;

pub(crate) fn reply(launch: &Launch) -> Result<Reply, String> {
    let mut reply = Reply::default();
    for pattern in &launch.job.reply.files {
        let name = name_matching(pattern.as_str());
        let content = if name.ends_with(".json") { "{}" } else { TEXT };
        reply.files.insert(name, format!("{content}\n").into());
    }
    let result = match &launch.job.reply.schema {
        Some(schema) => result(launch, schema).ok_or_else(|| {
            format!("no value was found that fits the schema of `{}`: write its mock", launch.name)
        })?,
        None => json!(TEXT),
    };
    reply.leave("result", &result);
    Ok(reply)
}

pub(crate) fn answer(task: &Task) -> Option<Choice> {
    match &task.answer_schema {
        Some(schema) => Schema::inline(schema.clone()).ok()?.example().map(Choice::Answer),
        None => Some(Choice::Approve),
    }
}

/// Changes one part at a time, for as long as that passes more checks or lets the run go on.
fn result(launch: &Launch, schema: &Schema) -> Option<Json> {
    let job = &launch.job;
    let goes_back_if = job.send_back.as_ref().and_then(|it| it.condition.as_ref());
    let halts_if: Vec<_> = goes_back_if.into_iter().chain(&job.stop_if).collect();
    let shortcomings = |result: &Json| {
        let scope = [&launch.scope[..], &[("result", Value::from(result.clone()))]].concat();
        let failed = job.reply.checks.iter().filter(|check| check.failure(&scope).is_some());
        (failed.count(), halts_if.iter().filter(|it| it.holds(&scope) != Ok(false)).count())
    };
    let conditions = job.reply.checks.iter().map(|check| &check.that);
    let likely = likely_values(launch, schema, conditions.chain(halts_if.iter().copied()));
    let others = |part: &Json| match part {
        Json::Bool(yes) => vec![json!(!yes)],
        Json::Array(_) => vec![json!([])],
        _ => likely.iter().filter(|it| discriminant(*it) == discriminant(part)).cloned().collect(),
    };
    let mut best = schema.example()?;
    while shortcomings(&best) != (0, 0) {
        let variants = vary(&best, &others).into_iter().filter(|it| schema.validate(it).is_empty());
        match variants.min_by_key(shortcomings) {
            Some(next) if shortcomings(&next) < shortcomings(&best) => best = next,
            _ => break,
        }
    }
    Some(best)
}

/// What a result tends to be compared with: what a condition spells out, or something of an input.
fn likely_values<'a>(
    launch: &Launch,
    schema: &Schema,
    conditions: impl Iterator<Item = &'a Expr>,
) -> IndexSet<Json> {
    static LITERAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"'([^']*)'|"([^"]*)"|([0-9]+)"#).expect("it is valid"));
    let mut values = IndexSet::from([0, 2, 100].map(Json::from));
    for condition in conditions {
        for found in LITERAL.captures_iter(condition.source()) {
            values.extend(found.get(1).or(found.get(2)).map(|text| json!(text.as_str())));
            values.extend(found.get(3).and_then(|digits| digits.as_str().parse::<Json>().ok()));
        }
        let paths = condition.paths().iter().filter_map(|path| {
            let root = launch.scope.iter().find(|(name, _)| *name == path.segments[0])?;
            path.segments[1..].iter().try_fold(&root.1, |value, field| value.get(field))
        });
        for input in paths {
            values.extend(match input {
                Value::List(items) => {
                    [items.len().into(), json!(items.first().map(Value::to_json))]
                }
                Value::Map(entries) => [entries.len().into(), json!(entries.keys().next())],
                scalar => [scalar.to_json(), Json::Null],
            });
        }
    }
    listed_values(schema.json(), &mut values);
    values
}

/// `value` with one part replaced by one of its `others`.
fn vary(value: &Json, others: &dyn Fn(&Json) -> Vec<Json>) -> Vec<Json> {
    let keys: Vec<Json> = match value {
        Json::Object(fields) => fields.keys().map(|key| json!(key)).collect(),
        Json::Array(items) => (0..items.len()).map(Json::from).collect(),
        _ => Vec::new(),
    };
    let parts = keys.iter().flat_map(|key| {
        let step =
            key.as_str().map_or(key.to_string(), |it| it.replace('~', "~0").replace('/', "~1"));
        let pointer = format!("/{step}");
        let changed = value.pointer(&pointer).map(|part| vary(part, others)).unwrap_or_default();
        changed.into_iter().filter_map(move |part| {
            let mut whole = value.clone();
            *whole.pointer_mut(&pointer)? = part;
            Some(whole)
        })
    });
    others(value).into_iter().chain(parts).take(MAX_VARIANTS).collect()
}

fn listed_values(schema: &Json, found: &mut IndexSet<Json>) {
    found.extend(schema["enum"].as_array().into_iter().flatten().cloned());
    let fields = schema.as_object().into_iter().flat_map(|map| map.values());
    for part in fields.chain(schema.as_array().into_iter().flatten()) {
        listed_values(part, found);
    }
}

fn name_matching(glob: &str) -> String {
    static WILDCARD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\*+|\?|\[[!^][^\]]*\]|\[(.)[^\]]*\]|\{([^,}]*)[^}]*\}").expect("it is valid")
    });
    let name = WILDCARD.replace_all(glob, |found: &Captures| {
        let any = if found[0].starts_with('*') { TEXT } else { "x" };
        found.get(1).or(found.get(2)).map_or(any, |first| first.as_str()).to_owned()
    });
    name.into_owned()
}

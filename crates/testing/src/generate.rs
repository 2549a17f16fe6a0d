//! Mocks and answers made from schemas.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use sekisho_contract::{Expr, Schema};
use sekisho_engine::{Choice, Launch};
use sekisho_protocol::{Json, Task, Value};
use serde_json::json;

use crate::mock::Reply;

const TEXT: &str = "example";
const MAX_VARIANTS: usize = 200;

pub(crate) fn reply(launch: &Launch) -> Result<Reply, String> {
    let mut reply = Reply::default();
    for pattern in &launch.job.reply.files {
        let name = name_matching(pattern);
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

/// One that passes the checks comes first, and then one that lets the run go on.
fn result(launch: &Launch, schema: &Schema) -> Option<Json> {
    let (job, example) = (&launch.job, schema.example()?);
    let goes_back_if = job.send_back.as_ref().and_then(|it| it.condition.as_ref());
    let shortcomings = |result: &Json| {
        let scope = [&launch.scope[..], &[("result", Value::from(result.clone()))]].concat();
        let halts = |condition: &Expr| condition.holds(&scope) != Ok(false);
        let fails_a_check = job.reply.checks.iter().any(|check| check.failure(&scope).is_some());
        (fails_a_check, goes_back_if.into_iter().chain(&job.stop_if).any(halts))
    };
    let candidates = [example.clone()].into_iter().chain(variants(&example, schema, launch));
    candidates.filter(|it| schema.validate(it).is_empty()).min_by_key(shortcomings)
}

/// `value` with one part changed. A check often compares a number with the size of an input, and a
/// condition a string with one that it spells out.
fn variants(value: &Json, schema: &Schema, launch: &Launch) -> Vec<Json> {
    let sizes = launch.task.with.values().filter_map(|input| match input {
        Value::List(items) => Some(json!(items.len())),
        Value::Number(number) => Some(json!(number)),
        _ => None,
    });
    let numbers: Vec<_> = sizes.chain([0, 10, 100].map(Json::from)).collect();
    let mut words = Vec::new();
    listed_values(schema.json(), &mut words);
    let others = |part: &Json| match part {
        Json::Bool(yes) => vec![json!(!yes)],
        Json::Number(_) => numbers.clone(),
        Json::String(_) => words.clone(),
        Json::Array(_) => vec![json!([])],
        _ => Vec::new(),
    };
    vary(value, &others)
}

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

fn listed_values(schema: &Json, found: &mut Vec<Json>) {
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
    let name = WILDCARD.replace_all(glob.trim_start_matches("./"), |found: &Captures| {
        let any = if found[0].starts_with('*') { TEXT } else { "x" };
        found.get(1).or(found.get(2)).map_or(any, |first| first.as_str()).to_owned()
    });
    name.into_owned()
}

//! The commonest proof, for schemas such as `fields` makes, at a small part of the library's cost.

use std::collections::HashSet;

use sekisho_protocol::Json;

use crate::schema::walk::Keywords;

/// A schema with any other keyword is left to the library.
const KEYWORDS: [&str; 5] = ["type", "properties", "required", "additionalProperties", "items"];

/// False says nothing.
pub(super) fn covers(consumer: &Json, producer: &Json) -> bool {
    let (Some(wanted), Some(given)) = (plain(consumer), plain(producer)) else { return false };
    match (consumer["type"].as_str(), producer["type"].as_str()) {
        (None, _) | (_, None) => false,
        (Some("object"), Some("object")) => covers_object(wanted, given),
        (Some("array"), Some("array")) => covers(&consumer["items"], &producer["items"]),
        (Some(wanted), Some(given)) => wanted == given || (wanted, given) == ("number", "integer"),
    }
}

fn plain(schema: &Json) -> Option<&Keywords> {
    schema.as_object().filter(|keywords| keywords.keys().all(|key| KEYWORDS.contains(&&**key)))
}

fn covers_object(consumer: &Keywords, producer: &Keywords) -> bool {
    let declared = |name: &str| consumer.get("properties")?.get(name);
    let mut given = producer.get("properties").and_then(Json::as_object).into_iter().flatten();
    let promised: HashSet<_> = required(producer).collect();
    producer.get("additionalProperties") == Some(&Json::Bool(false))
        && required(consumer).all(|name| promised.contains(name))
        && given.all(|(name, given)| declared(name).is_some_and(|wanted| covers(wanted, given)))
}

fn required(schema: &Keywords) -> impl Iterator<Item = &str> {
    schema.get("required").and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_str)
}

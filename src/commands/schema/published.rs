//! The schemas of Sekisho's own messages, generated from the types that write them.

use schemars::{JsonSchema, generate::SchemaSettings};
use sekisho_contract::Schema;
use sekisho_protocol::{Envelope, Event, Json, Refusal, SchemaName, Task, UsageReport};
use serde_json::json;

/// Each schema, after the name that an envelope gives it.
pub(super) fn all() -> Vec<(String, Json)> {
    let named = |name: &str, schema| (SchemaName::own(name).to_string(), schema);
    let mut schemas = vec![
        named("envelope", generate::<Envelope>()),
        named("task", generate::<Task>()),
        named("refusal", generate::<Refusal>()),
        named("report", generate::<UsageReport>()),
        (
            SchemaName::any().to_string(),
            json!({ "description": "A result that no schema describes." }),
        ),
    ];
    for event in generate::<Event>()["oneOf"].as_array().into_iter().flatten() {
        let (tag, mut payload) =
            (&event["properties"]["event"]["const"], event["properties"]["payload"].clone());
        if let Some(description) = event.get("description") {
            payload["description"] = description.clone();
        }
        schemas.push(named(tag.as_str().unwrap_or_default(), payload));
    }
    schemas
}

pub(super) fn find(id: &str) -> Option<Schema> {
    let (_, json) = all().into_iter().find(|(name, _)| name == id)?;
    Schema::inline(json).ok()
}

fn generate<T: JsonSchema>() -> Json {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

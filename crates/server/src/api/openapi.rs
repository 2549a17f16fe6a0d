//! The OpenAPI 3.1 document, from the types that the handlers take and give.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use sekisho_protocol::Json;
use serde_json::{Map, json};

use super::request::is_header;
use crate::error::Failure;

pub(super) struct Document {
    paths: Json,
    /// A field with a default may be left out of a request, but is always in a reply. So the two
    /// have generators of their own, and what a request holds is written out in place.
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

/// Those of one operation.
pub(super) struct Responses<'a> {
    by_status: Json,
    schemas: &'a mut SchemaGenerator,
}

impl Default for Document {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        let in_place = settings.clone().with(|settings| settings.inline_subschemas = true);
        Self {
            paths: json!({}),
            requests: in_place.into_generator(),
            replies: settings.for_serialize().into_generator(),
        }
    }
}

impl Document {
    pub(super) fn operation<Parameters: JsonSchema>(
        &mut self,
        method: &str,
        path: &str,
        name: &str,
        summary: &str,
        describe: fn(&mut Responses),
    ) {
        let mut responses = Responses { by_status: json!({}), schemas: &mut self.replies };
        describe(&mut responses);
        responses.json::<Failure>("default", "The cause, and what to do about it");
        let responses = responses.by_status;

        let schema = self.requests.subschema_for::<Parameters>().to_value();
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        let parameters = fields
            .into_iter()
            .map(|(name, schema)| parameter(path, &name, required.contains(&json!(name)), schema));
        self.paths[format!("/api{path}")][method] = json!({
            "operationId": name,
            "summary": summary,
            "parameters": parameters.collect::<Json>(),
            "responses": responses,
        });
    }

    pub(super) fn request_body<Body: JsonSchema>(&mut self, method: &str, path: &str) {
        let schema = self.requests.subschema_for::<Body>();
        self.paths[format!("/api{path}")][method]["requestBody"] = json!({
            "required": schema.get("required").is_some(),
            "content": { "application/json": { "schema": schema } },
        });
    }

    pub(super) fn finish(mut self) -> Json {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Sekisho", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.replies.take_definitions(true),
            },
        })
    }
}

fn parameter(path: &str, name: &str, is_required: bool, schema: Json) -> Json {
    let place = match path.contains(&format!("{{{name}}}")) {
        true => "path",
        false if is_header(name) => "header",
        false => "query",
    };
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    // A parameter is left out, and never null.
    if let Some(Json::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    schema.retain(|keyword, value| keyword != "default" || !value.is_null());
    let mut parameter = json!({ "name": name, "in": place, "required": is_required });
    if let Some(description) = schema.shift_remove("description") {
        parameter["description"] = description;
    }
    parameter["schema"] = schema.into();
    parameter
}

impl Responses<'_> {
    pub(super) fn json<T: JsonSchema>(&mut self, status: impl ToString, description: &str) {
        let content =
            json!({ "application/json": { "schema": self.schemas.subschema_for::<T>() } });
        self.by_status[status.to_string()] =
            json!({ "description": description, "content": content });
    }

    /// Without a `media_type`, there is no body.
    pub(super) fn other(&mut self, status: u16, media_type: Option<&str>, description: &str) {
        let content: Map<_, _> =
            media_type.map(|it| (it.to_owned(), json!({}))).into_iter().collect();
        self.by_status[status.to_string()] =
            json!({ "description": description, "content": content });
    }
}

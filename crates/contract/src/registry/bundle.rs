//! Makes a schema stand alone, by copying the registry schemas that it refers to into its `$defs`.

use indexmap::IndexMap;
use jsonschema::Draft;
use sekisho_protocol::Json;

use super::{LookupError, Registry, SCHEMA_FOLDER, SchemaId};
use crate::{
    SchemaError,
    schema::{dialect, walk},
};

/// Keywords that some drafts lack, or read differently.
const UNPORTABLE: [&str; 9] = [
    "additionalItems",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "maxContains",
    "minContains",
    "prefixItems",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub(super) fn bundle(
    registry: &Registry,
    id: Option<&SchemaId>,
    mut root: Json,
) -> Result<Json, SchemaError> {
    if !root.is_object() && !root.is_boolean() {
        return Err(SchemaError::at(
            &[],
            "a schema is an object, such as `{ \"type\": \"string\" }`",
        ));
    }
    let draft = dialect::draft(&root);
    let container = if dialect::is_old(draft) { "definitions" } else { "$defs" };
    let taken =
        root[container].as_object().map(|own| own.keys().cloned().collect()).unwrap_or_default();
    let mut bundle = Bundle { registry, root: id, container, taken, keys: IndexMap::new() };
    bundle.relink(&mut root, id, "#")?;

    let mut next = 0;
    while let Some((id, key)) =
        bundle.keys.get_index(next).map(|(id, key)| (id.clone(), key.clone()))
    {
        let copy = bundle.copy(&id, &key, draft);
        let copy = copy.map_err(|error| {
            SchemaError::at(&[], format!("it refers to {id}, which cannot be used: {error}"))
        })?;
        match &mut root[container] {
            definitions @ (Json::Null | Json::Object(_)) => definitions[key] = copy,
            _ => return Err(SchemaError::at(&[container.into()], "this must be an object")),
        }
        next += 1;
    }
    Ok(root)
}

struct Bundle<'a> {
    registry: &'a Registry,
    root: Option<&'a SchemaId>,
    container: &'static str,
    taken: Vec<String>,
    /// Each schema to copy, with its key in the container.
    keys: IndexMap<SchemaId, String>,
}

impl Bundle<'_> {
    fn copy(&mut self, id: &SchemaId, key: &str, draft: Draft) -> Result<Json, SchemaError> {
        let json = self.registry.documents.get(id).and_then(|document| document.json.clone());
        let mut json = json.ok_or_else(|| SchemaError::at(&[], "its file does not parse"))?;
        if dialect::draft(&json) != draft {
            check_portable(&json)?;
        }
        self.relink(&mut json, Some(id), &format!("#/{}/{key}", self.container))?;
        if let Json::Object(keywords) = &mut json {
            keywords.shift_remove("$schema");
            keywords.shift_remove("$id");
        }
        Ok(json)
    }

    /// Points each `$ref` of a document, which will lie at `place`, into the bundle.
    fn relink(
        &mut self,
        document: &mut Json,
        owner: Option<&SchemaId>,
        place: &str,
    ) -> Result<(), SchemaError> {
        let ids = walk::subschemas(document)
            .into_iter()
            .filter_map(|(_, keywords)| keywords.get("$id")?.as_str());
        let own_ids: Vec<_> = ids.map(str::to_owned).collect();
        walk::edit(document, |path, keywords| {
            let Some(Json::String(reference)) = keywords.get_mut("$ref") else { return Ok(()) };
            let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
            let place = match self.resolve(address, owner) {
                _ if address.is_empty() => place.into(),
                Some(id) if Some(&id) == self.root => "#".into(),
                _ if own_ids.iter().any(|own| own.ends_with(address)) => return Ok(()),
                Some(id) => self.place(id).map_err(|error| {
                    SchemaError::at(&[path, &["$ref".into()]].concat(), error.to_string())
                })?,
                // The validator will say that it leads nowhere.
                None => return Ok(()),
            };
            let is_anchor = !fragment.is_empty() && !fragment.starts_with('/');
            *reference = if is_anchor { format!("#{fragment}") } else { place + fragment };
            Ok(())
        })
    }

    /// `address@1`, a relative path such as `../address/1.json`, or the `$id` of a registry schema.
    fn resolve(&self, address: &str, owner: Option<&SchemaId>) -> Option<SchemaId> {
        let by_id = self.registry.documents.iter().find(|(_, document)| {
            document.json.as_ref().is_some_and(|json| json["$id"] == address)
        });
        if let Some((id, _)) = by_id {
            return Some(id.clone());
        }
        let address = percent_encoding::percent_decode_str(address).decode_utf8_lossy();
        let mut path = owner.map_or(Vec::new(), |owner| vec![SCHEMA_FOLDER, &owner.name]);
        for part in address.split('/').filter(|part| *part != ".") {
            match part {
                ".." => drop(path.pop()?),
                _ => path.push(part),
            }
        }
        address.parse().ok().or_else(|| SchemaId::of_file(&path.join("/")))
    }

    fn place(&mut self, id: SchemaId) -> Result<String, LookupError> {
        self.registry.document(&id)?;
        let key = self.keys.entry(id).or_insert_with_key(|id| {
            // A key that needs no escaping, in a pointer or for a provider.
            let name = id.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let mut key = format!("{name}_v{}", id.version);
            while self.taken.contains(&key) {
                key.push('_');
            }
            self.taken.push(key.clone());
            key
        });
        Ok(format!("#/{}/{key}", self.container))
    }
}

/// A schema of another draft can be copied in only if it means the same there.
fn check_portable(schema: &Json) -> Result<(), SchemaError> {
    for (path, keywords) in walk::subschemas(schema) {
        let differs = |(keyword, value): &(&String, &Json)| {
            UNPORTABLE.contains(&keyword.as_str())
                || (*keyword == "items" && value.is_array())
                || (keywords.contains_key("$ref")
                    && *keyword != "$ref"
                    && super::lint::is_rule(keyword))
        };
        if let Some((keyword, _)) = keywords.iter().find(differs) {
            let message = format!(
                "`{keyword}` means something else in the other schema's draft; give both the same `$schema`"
            );
            return Err(SchemaError::at(&path, message));
        }
    }
    Ok(())
}

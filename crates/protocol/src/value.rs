//! What expressions compute and jobs receive: JSON, plus files.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error, ser::SerializeMap};

use crate::FileRef;

pub type Json = serde_json::Value;

const FILE_TAG: &str = "$file";
/// Wraps a map that would otherwise read as a tag, so that no job can forge a file.
const MAP_TAG: &str = "$map";

/// Cheap to clone, however large.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(Arc<str>),
    List(Arc<[Value]>),
    Map(Arc<IndexMap<String, Value>>),
    File(Arc<FileRef>),
}

impl Value {
    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(items.into_iter().collect())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        match self {
            Self::Map(map) => map.get(key),
            _ => None,
        }
    }

    /// A string, number or boolean, as a shell or a prompt would have it.
    pub fn scalar_text(&self) -> Option<String> {
        match self {
            Self::Bool(value) => Some(value.to_string()),
            Self::Number(number) => Some(number.to_string()),
            Self::String(text) => Some(text.to_string()),
            _ => None,
        }
    }

    /// Every file in the value, at any depth.
    pub fn files(&self) -> Vec<&FileRef> {
        match self {
            Self::File(file) => vec![file],
            Self::List(items) => items.iter().flat_map(Self::files).collect(),
            Self::Map(map) => map.values().flat_map(Self::files).collect(),
            _ => Vec::new(),
        }
    }

    /// Plain JSON, in which a file is its name, hash and size.
    pub fn to_json(&self) -> Json {
        self.to_json_with(&mut |file| serde_json::json!(file))
    }

    pub fn to_json_with(&self, file_as: &mut impl FnMut(&FileRef) -> Json) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => Json::Bool(*value),
            Self::Number(number) => Json::Number(number.clone()),
            Self::String(text) => Json::String(text.to_string()),
            Self::List(items) => items.iter().map(|item| item.to_json_with(file_as)).collect(),
            Self::Map(map) => {
                map.iter().map(|(key, value)| (key, value.to_json_with(file_as))).collect()
            }
            Self::File(file) => file_as(file),
        }
    }

    /// "a list", "a file": for use in a sentence.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::String(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "an object",
            Self::File(_) => "a file",
        }
    }

    fn from_tagged(json: Json) -> Result<Self, serde_json::Error> {
        let entries = match json {
            Json::Array(items) => {
                return items
                    .into_iter()
                    .map(Self::from_tagged)
                    .collect::<Result<_, _>>()
                    .map(Self::List);
            }
            Json::Object(mut map) => {
                match (map.shift_remove(FILE_TAG), map.shift_remove(MAP_TAG)) {
                    (Some(file), _) => return serde_json::from_value(file).map(Self::File),
                    (None, Some(wrapped)) => serde_json::from_value(wrapped)?,
                    (None, None) => map,
                }
            }
            scalar => return Ok(scalar.into()),
        };
        let entries = entries.into_iter().map(|(key, json)| Ok((key, Self::from_tagged(json)?)));
        entries.collect::<Result<_, _>>().map(|map| Self::Map(Arc::new(map)))
    }
}

/// JSON from outside holds no files, whatever it looks like.
impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => Self::Number(number),
            Json::String(text) => Self::String(text.into()),
            Json::Array(items) => Self::list(items.into_iter().map(Self::from)),
            Json::Object(map) => Self::map(map.into_iter().map(|(key, json)| (key, json.into()))),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<FileRef> for Value {
    fn from(file: FileRef) -> Self {
        Self::File(Arc::new(file))
    }
}

/// The journal's form, in which a file is `{"$file": …}`.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn tagged<S: Serializer>(
            to: S,
            tag: &str,
            inner: &impl Serialize,
        ) -> Result<S::Ok, S::Error> {
            let mut map = to.serialize_map(Some(1))?;
            map.serialize_entry(tag, inner)?;
            map.end()
        }
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(map) if map.contains_key(FILE_TAG) || map.contains_key(MAP_TAG) => {
                tagged(serializer, MAP_TAG, map)
            }
            Self::Map(map) => map.serialize(serializer),
            Self::File(file) => tagged(serializer, FILE_TAG, file),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_tagged(Json::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl schemars::JsonSchema for Value {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "description": "Any JSON. A file is `{\"$file\": …}`." })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Digest;

    #[test]
    fn a_map_that_looks_like_a_file_stays_a_map() {
        let file =
            FileRef { name: "a".into(), sha256: Digest::of("a"), size: 1, executable: false };
        let forged = Value::from(json!({ "$file": file, "$map": { "$file": 1 } }));
        let value = Value::list([forged, file.clone().into()]);

        let stored: Value = serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap();

        assert_eq!(stored, value);
        assert_eq!(stored.files(), [&file]);
    }
}

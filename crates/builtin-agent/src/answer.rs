//! The form in which a model answers: its result, or a refusal, with its files and what it did not use.

use sekisho_contract::parse_reply;
use sekisho_protocol::{Brief, Json, Usage, UsageStatus};
use serde::Deserialize;
use serde_json::{Map, json};

use crate::{
    Error,
    dialect::{self, Dialect},
};

pub(crate) struct Answer {
    pub(crate) outcome: Outcome,
    pub(crate) files: Vec<File>,
    pub(crate) input_problems: Vec<Usage>,
}

pub(crate) enum Outcome {
    Result(Json),
    /// Not JSON, where JSON is owed. The Runner says so, and gives a repair turn.
    Malformed(String),
    Refusal(Json),
}

#[derive(Deserialize)]
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) content: String,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, files: Vec::new(), input_problems: Vec::new() }
    }
}

impl Answer {
    pub(crate) fn refused(code: &str, reason: &str) -> Self {
        Outcome::Refusal(json!({ "code": code, "reason": reason })).into()
    }

    pub(crate) fn summary(&self) -> String {
        match &self.outcome {
            Outcome::Result(Json::String(text)) | Outcome::Malformed(text) => text.clone(),
            Outcome::Result(json) | Outcome::Refusal(json) => json.to_string(),
        }
    }
}

/// The keys of the object that wraps an answer.
pub(crate) struct Keys {
    pub(crate) result: String,
    pub(crate) files: String,
    pub(crate) input_problems: String,
    pub(crate) refusal: String,
}

pub(crate) struct Form<'a> {
    brief: &'a Brief,
    /// None of them is a field of the result, so a wrapper can be told from a bare result.
    pub(crate) keys: Keys,
    dialect: Dialect,
    schema: Option<Json>,
}

impl<'a> Form<'a> {
    pub(crate) fn new(brief: &'a Brief) -> Self {
        let fields =
            brief.result_schema.as_ref().map(dialect::top_level_fields).unwrap_or_default();
        let key = |name: &str| {
            let mut key = name.to_owned();
            while fields.contains(&key.as_str()) {
                key.insert_str(0, "task_");
            }
            key
        };
        let keys = Keys {
            result: key("result"),
            files: key("files"),
            input_problems: key("input_problems"),
            refusal: key("refusal"),
        };
        let mut form = Self { brief, keys, dialect: Dialect::of(brief), schema: None };
        if form.is_json() && form.dialect.can_be_enforced(brief) {
            form.schema = form.wrapper_schema();
        }
        form
    }

    /// Otherwise the answer is free text.
    pub(crate) fn is_json(&self) -> bool {
        self.brief.result_schema.is_some() || self.carries_files()
    }

    /// A model that cannot write its files puts them in its answer.
    pub(crate) fn carries_files(&self) -> bool {
        !self.brief.files.is_empty() && !self.brief.tools.write && !self.brief.tools.shell
    }

    /// `None` where only the prompt can ask for the form.
    pub(crate) fn schema_for_provider(&self) -> Option<&Json> {
        self.schema.as_ref()
    }

    fn wrapper_schema(&self) -> Option<Json> {
        let text = json!({ "type": "string" });
        let record = |fields: Json| {
            let required: Vec<_> = fields.as_object().into_iter().flat_map(Map::keys).collect();
            json!({ "type": "object", "properties": fields, "required": required })
        };
        let list = |fields| json!({ "type": "array", "items": record(fields) });

        // Grammars keep to this order, so a model has to say no before it starts on a result.
        // Offered the same fields afterwards, a small model fills them in because they are there.
        let mut wrapper = json!({ "type": "object", "properties": {} });
        let fields = &mut wrapper["properties"];
        fields[&self.keys.refusal] = record(json!({ "code": text, "reason": text }));
        fields[&self.keys.refusal]["properties"]["escalate"] = json!({ "type": "boolean" });
        if !self.brief.inputs.is_empty() {
            let names: Vec<_> = self.brief.inputs.iter().map(|input| &input.name).collect();
            let status = json!({ "enum": ["partly_used", "not_used", "unreadable"] });
            fields[&self.keys.input_problems] =
                list(json!({ "name": { "enum": names }, "status": status, "note": text }));
        }
        if self.carries_files() {
            let has_globs = self.brief.files.iter().any(|file| file.contains(['*', '?', '[', '{']));
            let path = if has_globs { text.clone() } else { json!({ "enum": self.brief.files }) };
            fields[&self.keys.files] = list(json!({ "path": path, "content": text }));
            wrapper["required"] = json!([self.keys.files]);
        }
        let result = self.brief.result_schema.as_ref().unwrap_or(&text);
        wrapper["properties"][&self.keys.result] = result.clone();
        if self.dialect == Dialect::Grammar {
            wrapper = self.either_refusal_or_result(wrapper)?;
        }
        self.dialect.adapt(&wrapper, result)
    }

    /// Rules out `{}`, which a small model will write. Hosted APIs want a plain object at the root.
    fn either_refusal_or_result(&self, mut wrapper: Json) -> Option<Json> {
        let Keys { result, files, refusal, .. } = &self.keys;
        let reason = wrapper["properties"].as_object_mut()?.shift_remove(refusal)?;
        wrapper["required"] =
            self.carries_files().then_some(files).into_iter().chain([result]).cloned().collect();
        Some(
            json!({ "anyOf": [wrapper, { "properties": { refusal: reason }, "required": [refusal] }] }),
        )
    }

    pub(crate) fn read(&self, text: &str) -> Result<Answer, Error> {
        let json = parse_reply(text.as_bytes()).ok();
        let wrapper = json.as_ref().unwrap_or(&Json::Null);
        // In free text, a refusal or a report stands on the last line.
        let (body, last_line) = text.trim_end().rsplit_once('\n').unwrap_or(("", text));
        let note: Json = serde_json::from_str(last_line).unwrap_or_default();
        if let Some(refusal) = self.refusal(wrapper).or_else(|| self.refusal(&note)) {
            return Ok(refusal);
        }
        if self.is_json() {
            return Ok(self.unpack(json, text));
        }
        let has_report = note[&self.keys.input_problems].is_array();
        let result = if has_report { body } else { text }.trim_end();
        let input_problems = self.input_problems(&note);
        if result.is_empty() && input_problems.is_empty() && self.brief.files.is_empty() {
            return Err(Error::Empty);
        }
        Ok(Answer { input_problems, ..Outcome::Result(result.into()).into() })
    }

    fn unpack(&self, json: Option<Json>, text: &str) -> Answer {
        let schema = self.brief.result_schema.as_ref();
        let result = |json: Json| match schema {
            Some(schema) => Outcome::Result(self.dialect.undo(json, schema)),
            None => Outcome::Result(match json {
                Json::String(_) => json,
                Json::Null => "".into(),
                other => other.to_string().into(),
            }),
        };
        match json {
            Some(wrapper) if self.is_wrapper(&wrapper) => Answer {
                outcome: result(wrapper[&self.keys.result].clone()),
                files: Deserialize::deserialize(&wrapper[&self.keys.files]).unwrap_or_default(),
                input_problems: self.input_problems(&wrapper),
            },
            _ if schema.is_none() => result(text.into()).into(),
            // Some servers ignore the schema, and some models then leave the wrapper off.
            Some(bare) => result(bare).into(),
            None => Outcome::Malformed(text.to_owned()).into(),
        }
    }

    fn is_wrapper(&self, json: &Json) -> bool {
        let Keys { result, files, input_problems, refusal } = &self.keys;
        let mut keys = [result, input_problems, refusal]
            .into_iter()
            .chain(self.carries_files().then_some(files));
        keys.any(|key| json.get(key).is_some())
    }

    /// However loosely it is put, a refusal must not pass for a result.
    fn refusal(&self, wrapper: &Json) -> Option<Answer> {
        let refusal = &wrapper[&self.keys.refusal];
        let reason = filled(refusal).or(filled(&refusal["reason"]));
        let code = filled(&refusal["code"]);
        let refusal = json!({
            "code": code.map_or("refused".to_owned(), snake_case),
            "reason": reason.or(code)?,
            "escalate": refusal["escalate"] == true,
        });
        Some(Answer {
            input_problems: self.input_problems(wrapper),
            ..Outcome::Refusal(refusal).into()
        })
    }

    fn input_problems(&self, wrapper: &Json) -> Vec<Usage> {
        let problems = wrapper[&self.keys.input_problems].as_array().into_iter().flatten();
        let usage = |problem: &Json| {
            Some(Usage {
                name: problem["name"].as_str()?.to_owned(),
                status: Deserialize::deserialize(&problem["status"])
                    .unwrap_or(UsageStatus::NotUsed),
                note: filled(&problem["note"]).map(str::to_owned),
            })
        };
        problems.filter_map(usage).collect()
    }
}

fn filled(json: &Json) -> Option<&str> {
    json.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn snake_case(code: &str) -> String {
    let words = code.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let code = words.collect::<Vec<_>>().join("_").to_lowercase();
    if code.is_empty() { "refused".to_owned() } else { code }
}

#[cfg(test)]
mod tests;

//! JSON Schemas, and what can be derived from them.

mod checks;
pub(crate) mod dialect;
mod fields;
mod level;
mod limits;
pub(crate) mod outline;
mod shape;
mod undeclared;
mod unions;
mod violation;
pub(crate) mod walk;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use jsonschema::Validator;
use sekisho_protocol::Json;

pub use self::{
    checks::Check,
    level::{Grade, Level, Shortfall},
    violation::Violation,
};
use self::{dialect::Formats, fields::Form, outline::Outline, unions::ShallowValidator};
use crate::{Compatibility, Registry, Shape, compat};

#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    name: Option<(String, u32)>,
    source: Source,
    checks: Vec<Check>,
    // These are made on first use, since `check` needs few of them.
    validator: OnceLock<Box<Validator>>,
    explainer: OnceLock<Option<Box<ShallowValidator>>>,
    shape: OnceLock<Shape>,
    weakness: OnceLock<Option<Shortfall>>,
}

enum Source {
    Json(Json),
    /// With its expansion.
    Fields(Form, OnceLock<Json>),
}

/// A schema, or a `fields` shorthand, that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SchemaError {
    /// The keys and list positions that lead to the mistake, in what was written.
    pub path: Vec<String>,
    pub message: String,
}

impl Schema {
    /// A schema that refers to nothing outside itself. [`Registry::inline`] allows more.
    pub fn inline(json: Json) -> Result<Self, SchemaError> {
        Registry::default().inline(json)
    }

    /// The strict shorthand: `{ title: string, tags?: [string], size: { enum: [s, m] } }`.
    pub fn from_fields(fields: &Json) -> Result<Self, SchemaError> {
        Ok(Self::new(None, Source::Fields(fields::parse(fields)?, OnceLock::new()), Vec::new()))
    }

    /// `json` must already hold whatever it refers to.
    pub(crate) fn compile(
        name: Option<(String, u32)>,
        mut json: Json,
    ) -> Result<Self, SchemaError> {
        limits::check(&json)?;
        let checks = checks::extract(&mut json);
        // The validator is not kept: it is larger than the schema, and `check` never uses it.
        dialect::compile(&json, Formats::Enforced)?;
        Ok(Self::new(name, Source::Json(json), checks?))
    }

    fn new(name: Option<(String, u32)>, source: Source, checks: Vec<Check>) -> Self {
        let (validator, explainer, shape, weakness) = Default::default();
        Self(Arc::new(Compiled { name, source, checks, validator, explainer, shape, weakness }))
    }

    /// Its name and version in the registry.
    pub fn name(&self) -> Option<(&str, u32)> {
        self.0.name.as_ref().map(|(name, version)| (name.as_str(), *version))
    }

    /// Stands alone: the registry schemas that it refers to are under its `$defs`. It has no
    /// `x-checks`, since a model that saw them would bend its answer to fit.
    pub fn json(&self) -> &Json {
        match &self.0.source {
            Source::Json(json) => json,
            Source::Fields(form, json) => json.get_or_init(|| form.expand()),
        }
    }

    /// Its `x-checks`, and those of its parts, each as a check on the whole `result`.
    pub fn checks(&self) -> &[Check] {
        &self.0.checks
    }

    /// Empty if the value is well-formed. This does not evaluate [`checks`](Self::checks).
    pub fn validate(&self, value: &Json) -> Vec<Violation> {
        if self.validator().is_valid(value) {
            return Vec::new();
        }
        let explainer =
            self.0.explainer.get_or_init(|| ShallowValidator::new(self.json()).map(Box::new));
        violation::explain(explainer.as_deref(), self.json(), value)
    }

    /// The fields of `value` that only an open object let through, such as `lines[].note`.
    pub fn undeclared_fields(&self, value: &Json) -> Vec<String> {
        undeclared::find(Outline::of(self.json()), value)
    }

    pub fn shape(&self) -> Shape {
        let derive = || match &self.0.source {
            Source::Json(json) => shape::derive(Outline::of(json), json),
            Source::Fields(form, _) => form.shape(),
        };
        self.0.shape.get_or_init(derive).clone()
    }

    /// Its level with no checks but its own. [`Grade::of`] also counts a job's.
    pub fn grade(&self) -> Grade {
        Grade::of(Some(self), &[])
    }

    /// Whether every value that `producer` allows is one that this schema allows. Checks are
    /// outside the comparison.
    pub fn covers(&self, producer: &Schema) -> Compatibility {
        compat::covers(self, producer, false)
    }

    /// Like [`covers`](Self::covers), for schemas that other validators read too: an answer that
    /// turns on whether `format` is enforced is undecided.
    pub fn covers_for_any_validator(&self, producer: &Schema) -> Compatibility {
        compat::covers(self, producer, true)
    }

    fn validator(&self) -> &Validator {
        self.0.validator.get_or_init(|| {
            let validator = dialect::compile(self.json(), Formats::Enforced);
            validator.expect("it compiled when it was read, or `fields` made it").into()
        })
    }

    fn weakness(&self) -> Option<&Shortfall> {
        let Source::Json(json) = &self.0.source else { return None };
        self.0.weakness.get_or_init(|| level::weakness(Outline::of(json))).as_ref()
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some((name, version)) => write!(f, "Schema({name}@{version})"),
            None => write!(f, "Schema({})", self.json()),
        }
    }
}

impl SchemaError {
    pub(crate) fn at(path: &[String], message: impl Into<String>) -> Self {
        Self { path: path.to_vec(), message: message.into() }
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "at `{}`: ", crate::text::clip(&self.path.join("."), 200))?;
        }
        f.write_str(&self.message)
    }
}

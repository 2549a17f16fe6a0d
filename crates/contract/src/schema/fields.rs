//! The `fields` shorthand, which expands to a strict schema.

use std::{collections::HashSet, sync::Arc};

use sekisho_protocol::Json;

use super::{SchemaError, shape, walk::Keywords};
use crate::{Field, Object, Shape, text::excerpt};

const SCALARS: [&str; 4] = ["string", "integer", "number", "boolean"];

/// A type of the shorthand. It is far smaller than its schema, which `check` seldom needs.
pub(super) enum Form {
    Scalar(&'static str),
    List(Box<Form>),
    Choice(Box<[Json]>),
    Object(Box<[Member]>),
}

pub(super) struct Member {
    name: Box<str>,
    is_required: bool,
    form: Form,
}

pub(super) fn parse(fields: &Json) -> Result<Form, SchemaError> {
    match fields {
        Json::Object(fields) => object(fields),
        _ => mistake("`fields` maps each name to its type, as in `{ title: string }`"),
    }
}

fn mistake(message: &str) -> Result<Form, SchemaError> {
    Err(SchemaError::at(&[], message))
}

fn under(key: &str, form: Result<Form, SchemaError>) -> Result<Form, SchemaError> {
    form.map_err(|mut error| {
        error.path.insert(0, key.to_owned());
        error
    })
}

fn object(fields: &Keywords) -> Result<Form, SchemaError> {
    let (mut members, mut names) = (Vec::with_capacity(fields.len()), HashSet::new());
    for (key, kind) in fields {
        let name = key.strip_suffix('?').unwrap_or(key);
        let is_own = !name.is_empty() && names.insert(name);
        let form = if is_own { form(kind) } else { mistake("each field needs a name of its own") };
        members.push(Member {
            name: name.into(),
            is_required: name == key,
            form: under(key, form)?,
        });
    }
    Ok(Form::Object(members.into()))
}

fn form(kind: &Json) -> Result<Form, SchemaError> {
    match kind {
        _ if let Some(name) = SCALARS.into_iter().find(|name| kind == name) => {
            Ok(Form::Scalar(name))
        }
        Json::String(name) if name.ends_with('?') => {
            mistake("put the `?` after the field's name, as in `note?: string`")
        }
        Json::Array(items) => match items.as_slice() {
            [item] => Ok(Form::List(under("0", form(item))?.into())),
            _ => mistake(
                "a list names one type, as in `[string]`; for a choice, write `{ enum: [a, b] }`",
            ),
        },
        Json::Object(fields) => match fields.get("enum") {
            Some(Json::Array(options)) if fields.len() == 1 && !options.is_empty() => {
                Ok(Form::Choice(options.as_slice().into()))
            }
            Some(Json::Array(_)) => mistake("`enum` stands alone, and lists at least one value"),
            _ if fields.is_empty() => {
                mistake("an object needs at least one field; for an open one, write a `schema`")
            }
            _ => object(fields),
        },
        _ => mistake(&format!(
            "{} is not a type; write {}, `[type]`, `{{ name: type }}` or `{{ enum: […] }}`",
            excerpt(kind),
            SCALARS.map(|name| format!("`{name}`")).join(", ")
        )),
    }
}

impl Form {
    /// Not with `json!`, which would copy every part again at each level.
    pub(super) fn expand(&self) -> Json {
        match self {
            Self::Scalar(name) => Json::from_iter([("type", *name)]),
            Self::List(item) => {
                Json::from_iter([("type", "array".into()), ("items", item.expand())])
            }
            Self::Choice(options) => {
                // Some providers want a `type` beside `enum`.
                let all = |is: fn(&Json) -> bool| options.iter().all(is);
                let kind = all(Json::is_string).then_some("string");
                let kind = kind.or(all(Json::is_i64).then_some("integer"));
                let kind = kind.map(|name| ("type", Json::from(name)));
                kind.into_iter().chain([("enum", Json::from(&options[..]))]).collect()
            }
            Self::Object(members) => {
                let properties = members.iter().map(|it| (&*it.name, it.form.expand()));
                let required = members.iter().filter(|it| it.is_required).map(|it| &*it.name);
                Json::from_iter([
                    ("type", Json::from("object")),
                    ("properties", properties.collect()),
                    ("required", required.collect()),
                    ("additionalProperties", false.into()),
                ])
            }
        }
    }

    pub(super) fn shape(&self) -> Shape {
        match self {
            Self::Scalar(name) => shape::of_scalar(name),
            Self::List(item) => Shape::list(item.shape()),
            Self::Choice(options) => Shape::any_of(shape::of_values(options)),
            Self::Object(members) => {
                let fields = members.iter().map(|Member { name, is_required, form }| {
                    (name.to_string(), Field { shape: form.shape(), required: *is_required })
                });
                Shape::Object(Arc::new(Object { fields: fields.collect(), rest: None }))
            }
        }
    }
}

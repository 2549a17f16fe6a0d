//! The shape that a schema gives its values.

use std::{collections::HashMap, sync::Arc};

use sekisho_protocol::Json;

use super::outline::{Case, Outline, identity};
use crate::{Field, MAX_NESTING, Object, Shape};

const MAX_PARTS: usize = 50_000;

pub(super) fn derive<'a>(outline: Outline<'a>, node: &'a Json) -> Shape {
    Derivation { outline, known: HashMap::new(), depth: 0 }.shape(&[node])
}

pub(super) fn of_values(values: &[Json]) -> Vec<Shape> {
    let choices: Vec<_> = values.iter().filter_map(Json::as_str).collect();
    let others = values.iter().filter(|value| !value.is_string()).map(Shape::like);
    others.chain((!choices.is_empty()).then(|| Shape::choice(choices))).collect()
}

pub(super) fn of_scalar(type_name: &str) -> Shape {
    match type_name {
        "string" => Shape::String,
        "boolean" => Shape::Bool,
        "null" => Shape::Null,
        _ => Shape::Number,
    }
}

struct Derivation<'a> {
    outline: Outline<'a>,
    known: HashMap<Vec<*const Json>, Shape>,
    depth: usize,
}

impl<'a> Derivation<'a> {
    fn shape(&mut self, nodes: &[&'a Json]) -> Shape {
        let identity = identity(nodes);
        if let Some(shape) = self.known.get(&identity) {
            return shape.clone();
        }
        if self.depth == MAX_NESTING || self.known.len() == MAX_PARTS {
            return Shape::Any;
        }
        // What a recursive schema finds when it comes back here.
        self.known.insert(identity.clone(), Shape::Any);
        self.depth += 1;
        let shapes: Vec<_> =
            self.outline.cases(nodes).iter().flat_map(|case| self.case(case)).collect();
        self.depth -= 1;
        let shape = Shape::any_of(shapes);
        self.known.insert(identity, shape.clone());
        shape
    }

    fn case(&mut self, case: &Case<'a>) -> Vec<Shape> {
        if let Some(values) = case.values() {
            return of_values(values);
        }
        if !case.is_typed() {
            return vec![Shape::Any];
        }
        let shapes = case.types().map(|name| match name {
            "object" => self.object(case),
            "array" if case.tuple_length() > 0 => Shape::list(Shape::Any),
            "array" => Shape::list(self.shape(&case.item(0))),
            _ => of_scalar(name),
        });
        shapes.collect()
    }

    fn object(&mut self, case: &Case<'a>) -> Shape {
        let required = case.required();
        let fields = case.field_names().into_iter().map(|name| {
            (
                name.into(),
                Field { shape: self.shape(&case.field(name)), required: required.contains(name) },
            )
        });
        let fields = fields.collect();
        let rest = (!case.is_closed() || case.has_hidden_fields())
            .then(|| self.shape(&case.other_fields()));
        Shape::Object(Arc::new(Object { fields, rest }))
    }
}

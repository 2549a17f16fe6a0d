//! What is known about a value before a run.

use std::sync::Arc;

use indexmap::IndexMap;
use sekisho_protocol::Json;

/// Cheap to clone, however large. A value that may also be null has the shape of its other case.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Any,
    Null,
    Bool,
    Number,
    String,
    /// A string that is one of these.
    Choice(Arc<[String]>),
    File,
    List(Arc<Shape>),
    Object(Arc<Object>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    pub fields: IndexMap<String, Field>,
    /// The shape of every other field. A closed object has none.
    pub rest: Option<Shape>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub shape: Shape,
    pub required: bool,
}

impl Shape {
    pub fn list(item: Shape) -> Self {
        Self::List(Arc::new(item))
    }

    pub fn choice<S: Into<String>>(options: impl IntoIterator<Item = S>) -> Self {
        Self::Choice(options.into_iter().map(Into::into).collect())
    }

    /// An object with these fields and no others.
    pub fn closed<K: Into<String>>(fields: impl IntoIterator<Item = (K, Shape)>) -> Self {
        Self::object(fields, None)
    }

    /// An object with these fields, and any others of the shape `rest`.
    pub fn open<K: Into<String>>(
        fields: impl IntoIterator<Item = (K, Shape)>,
        rest: Shape,
    ) -> Self {
        Self::object(fields, Some(rest))
    }

    /// An object whose keys are not known.
    pub fn map(values: Shape) -> Self {
        Self::open::<String>([], values)
    }

    fn object<K: Into<String>>(
        fields: impl IntoIterator<Item = (K, Shape)>,
        rest: Option<Shape>,
    ) -> Self {
        let fields =
            fields.into_iter().map(|(name, shape)| (name.into(), Field { shape, required: true }));
        Self::Object(Arc::new(Object { fields: fields.collect(), rest }))
    }

    /// The shape of values of the same kind as this one, whatever they hold.
    pub fn like(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(_) => Self::Bool,
            Json::Number(_) => Self::Number,
            Json::String(_) => Self::String,
            Json::Array(_) => Self::list(Self::Any),
            Json::Object(_) => Self::map(Self::Any),
        }
    }

    /// `None` if a value of this shape cannot have the field.
    pub fn field(&self, name: &str) -> Option<Shape> {
        match (self, name) {
            (Self::Any, _) => Some(Self::Any),
            (Self::Object(object), _) => object.get(name).cloned(),
            (Self::File, "name" | "sha256") => Some(Self::String),
            (Self::File, "size") => Some(Self::Number),
            _ => None,
        }
    }

    /// The shape of a list's items; `None` if this cannot be a list.
    pub fn item(&self) -> Option<Shape> {
        match self {
            Self::Any => Some(Self::Any),
            Self::List(item) => Some(Shape::clone(item)),
            _ => None,
        }
    }

    /// A shape that holds the values of each.
    pub fn any_of(shapes: impl IntoIterator<Item = Shape>) -> Self {
        shapes.into_iter().reduce(|a, b| a.or(&b)).unwrap_or_default()
    }

    /// A shape that holds the values of both.
    pub fn or(&self, other: &Shape) -> Shape {
        self.or_within(other, &mut 10_000)
    }

    /// Shapes share their parts, so a walk of one may be far longer than its source.
    fn or_within(&self, other: &Shape, steps: &mut usize) -> Shape {
        *steps = steps.saturating_sub(1);
        match (self, other) {
            (Self::Null, shape) | (shape, Self::Null) => shape.clone(),
            (Self::Object(a), Self::Object(b)) if Arc::ptr_eq(a, b) => self.clone(),
            _ if *steps == 0 => Self::Any,
            (Self::Bool, Self::Bool) | (Self::Number, Self::Number) | (Self::File, Self::File) => {
                self.clone()
            }
            (Self::Choice(a), Self::Choice(b)) => {
                Self::choice(a.iter().chain(b.iter()).collect::<indexmap::IndexSet<_>>())
            }
            (Self::String | Self::Choice(_), Self::String | Self::Choice(_)) => Self::String,
            (Self::List(a), Self::List(b)) => Self::list(a.or_within(b, steps)),
            (Self::Object(a), Self::Object(b)) => {
                let mut either = |a: Option<&Shape>, b: Option<&Shape>| match (a, b) {
                    (Some(a), Some(b)) => Some(a.or_within(b, steps)),
                    _ => a.or(b).cloned(),
                };
                let mut fields = IndexMap::new();
                for name in a.fields.keys().chain(b.fields.keys()) {
                    fields.entry(name.clone()).or_insert_with(|| Field {
                        shape: either(a.get(name), b.get(name)).unwrap_or_default(),
                        required: a.requires(name) && b.requires(name),
                    });
                }
                Self::Object(Arc::new(Object {
                    fields,
                    rest: either(a.rest.as_ref(), b.rest.as_ref()),
                }))
            }
            _ => Self::Any,
        }
    }

    /// "a list", "a file": for use in a sentence.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Any => "any value",
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String | Self::Choice(_) => "a string",
            Self::File => "a file",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }

    /// Whether a value of this shape can be of the same kind as one of `other`.
    pub fn may_be(&self, other: &Shape) -> bool {
        matches!(self, Self::Any) || matches!(other, Self::Any) || self.kind() == other.kind()
    }
}

impl Object {
    fn get(&self, name: &str) -> Option<&Shape> {
        self.fields.get(name).map(|field| &field.shape).or(self.rest.as_ref())
    }

    fn requires(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|field| field.required)
    }
}

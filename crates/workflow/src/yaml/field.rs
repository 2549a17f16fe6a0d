//! The types that the file's format is written in.

use std::{borrow::Cow, fmt, marker::PhantomData};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use sekisho_protocol::Json;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, SeqAccess, Visitor};

use super::decode::{Header, LIST, MAP, PROBE, SCALAR};
use crate::source::Span;

/// A value and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct At<T> {
    pub(crate) span: Span,
    pub(crate) value: T,
}

/// A value that may be absent, or wrong without spoiling its neighbours.
#[derive(Debug, Default)]
pub(crate) enum Field<T> {
    #[default]
    Absent,
    /// Already reported.
    Broken,
    /// Boxed, since most of the many fields of a job are absent.
    Valid(Box<At<T>>),
}

impl<T> Field<T> {
    pub(crate) fn at(&self) -> Option<&At<T>> {
        match self {
            Self::Valid(at) => Some(at),
            _ => None,
        }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.at().map(|at| &at.value)
    }

    pub(crate) fn span(&self) -> Option<Span> {
        self.at().map(|at| at.span)
    }

    pub(crate) fn cloned(&self) -> Option<T>
    where
        T: Clone,
    {
        self.get().cloned()
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn is_broken(&self) -> bool {
        matches!(self, Self::Broken)
    }
}

impl<T> Field<List<T>> {
    /// The valid items.
    pub(crate) fn items(&self) -> impl Iterator<Item = &At<T>> {
        self.get().into_iter().flat_map(List::items)
    }

    /// Whether it, or any item, is wrong.
    pub(crate) fn has_broken(&self) -> bool {
        self.is_broken() || self.get().is_some_and(|list| list.items.iter().any(Field::is_broken))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.items().map(|item| &item.value)
    }
}

impl<T> Field<Named<T>> {
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&At<String>, &Field<T>)> {
        self.get().into_iter().flatten()
    }
}

/// Values under names that the user chose.
pub(crate) type Named<T> = IndexMap<At<String>, Field<T>>;

/// A list, or one item on its own.
#[derive(Debug)]
pub(crate) struct List<T> {
    items: Vec<Field<T>>,
    pub(crate) is_single: bool,
}

impl<T> List<T> {
    /// The valid ones.
    pub(crate) fn items(&self) -> impl Iterator<Item = &At<T>> {
        self.items.iter().filter_map(Field::at)
    }
}

/// Something with a short form, and a long one that is a map.
#[derive(Debug)]
pub(crate) enum Either<Short, Long> {
    Short(Short),
    Long(Long),
}

/// Any value. A scalar also keeps its spelling.
#[derive(Debug)]
pub(crate) struct Literal {
    pub(crate) json: Json,
    pub(crate) spelling: Option<String>,
}

/// A type that needs its node's place or form before it reads the value.
trait Probe: Sized {
    fn read<'de, A: SeqAccess<'de>>(span: Span, form: usize, node: A) -> Result<Self, A::Error>;
}

fn value<'de, T: DeserializeOwned, A: SeqAccess<'de>>(node: &mut A) -> Result<T, A::Error> {
    node.next_element()?.ok_or_else(|| A::Error::custom("the probe has ended"))
}

impl<T: DeserializeOwned> Probe for At<T> {
    fn read<'de, A: SeqAccess<'de>>(span: Span, _: usize, mut node: A) -> Result<Self, A::Error> {
        Ok(Self { span, value: value(&mut node)? })
    }
}

impl<T: DeserializeOwned> Probe for Field<T> {
    fn read<'de, A: SeqAccess<'de>>(span: Span, form: usize, node: A) -> Result<Self, A::Error> {
        Ok(At::read(span, form, node).map_or(Self::Broken, |at| Self::Valid(at.into())))
    }
}

impl<T: DeserializeOwned> Probe for List<T> {
    fn read<'de, A: SeqAccess<'de>>(_: Span, form: usize, mut node: A) -> Result<Self, A::Error> {
        let is_single = form != LIST;
        let items = if is_single { vec![value(&mut node)?] } else { value(&mut node)? };
        Ok(Self { items, is_single })
    }
}

impl<Short: DeserializeOwned, Long: DeserializeOwned> Probe for Either<Short, Long> {
    fn read<'de, A: SeqAccess<'de>>(_: Span, form: usize, mut node: A) -> Result<Self, A::Error> {
        if form == MAP {
            value(&mut node).map(Self::Long)
        } else {
            value(&mut node).map(Self::Short)
        }
    }
}

impl Probe for Literal {
    fn read<'de, A: SeqAccess<'de>>(_: Span, form: usize, mut node: A) -> Result<Self, A::Error> {
        let spelling = (form == SCALAR).then(|| value(&mut node)).transpose()?;
        Ok(Self { json: value(&mut node)?, spelling })
    }
}

struct ProbeVisitor<T>(PhantomData<T>);

impl<'de, T: Probe> Visitor<'de> for ProbeVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a node of a workflow file")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut node: A) -> Result<T, A::Error> {
        let (file, start, end, form): Header = value(&mut node)?;
        T::read(Span { file, start, end }, form, node)
    }
}

/// Makes each type deserialize through its [`Probe`], and gives editors its JSON Schema.
macro_rules! probed {
    ($($name:ident<$($parameter:ident),*> = |$generator:pat_param| $schema:expr;)*) => {$(
        impl<'de, $($parameter: DeserializeOwned),*> Deserialize<'de> for $name<$($parameter),*> {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_tuple_struct(PROBE, 2, ProbeVisitor(PhantomData))
            }
        }

        impl<$($parameter: JsonSchema),*> JsonSchema for $name<$($parameter),*> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

fn any_of<A: JsonSchema, B: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()] })
}

probed! {
    At<T> = |generator| generator.subschema_for::<T>();
    Field<T> = |generator| generator.subschema_for::<T>();
    List<T> = |generator| any_of::<Vec<T>, T>(generator);
    Either<Short, Long> = |generator| any_of::<Short, Long>(generator);
    Literal<> = |_| json_schema!({});
}

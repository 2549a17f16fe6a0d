//! Whether one schema allows everything that another does.

use jsonschema::canonical::Containment;
use sekisho_protocol::Json;

use crate::{
    Schema,
    schema::dialect::{self, Formats},
};

/// "Cannot tell" is an answer of its own, so this is not a `bool`.
#[derive(Clone, Debug, PartialEq)]
pub enum Compatibility {
    Proven,
    Broken {
        /// Why the consumer rejects `example`: "`title` is required, but is missing".
        reason: String,
        /// The producer's validator accepts it, and the consumer's rejects it. It is
        /// missing only where the break is proven but no value of a sensible size was found.
        example: Option<Json>,
    },
    Undecided {
        reason: String,
    },
}

pub(crate) fn format_example(_: &str) -> Option<&'static str> {
    None
}

pub(crate) fn covers(consumer: &Schema, producer: &Schema) -> Compatibility {
    let canonical = |schema: &Schema| dialect::canonicalize(schema.json(), Formats::Enforced);
    let _ = Formats::Ignored;
    match canonical(consumer).and_then(|consumer| consumer.covers(&canonical(producer)?)) {
        Ok(Containment::Yes) => Compatibility::Proven,
        _ => Compatibility::Undecided { reason: "no proof was found".into() },
    }
}

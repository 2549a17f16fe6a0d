//! Whether one schema allows everything that another does.
//!
//! But for the plainest, proofs come from the validator's own `covers`, which is experimental and so
//! is used only here.

mod hints;
mod plain;
mod strings;
mod unchanged;
mod witness;

use std::{panic::resume_unwind, thread};

use jsonschema::canonical::{CanonicalSchema, Containment, UnknownContainmentReason};
use sekisho_protocol::Json;

pub(crate) use self::strings::format_example;
use crate::{
    Schema,
    schema::{
        dialect::{self, Formats},
        outline::Outline,
        walk,
    },
    text::{clip, excerpt},
};

const BASE_STACK: usize = 8 << 20;
const STACK_PER_SUBSCHEMA: usize = 32 << 10;

/// "Cannot tell" is an answer of its own, so this is not a `bool`.
#[derive(Clone, Debug, PartialEq)]
pub enum Compatibility {
    Proven,
    Broken {
        /// Why the consumer rejects `example`: "`title` is required, but is missing".
        reason: String,
        /// The producer's validator accepts it, and the consumer's rejects it. It is missing only
        /// where the break is proven but no value of a sensible size was found.
        example: Option<Json>,
    },
    Undecided {
        reason: String,
    },
}

/// With `portable`, a yes or a no must also hold for a validator that ignores `format`.
pub(crate) fn covers(consumer: &Schema, producer: &Schema, portable: bool) -> Compatibility {
    if consumer.json() == producer.json() || plain::covers(consumer.json(), producer.json()) {
        return Compatibility::Proven;
    }
    // The library recurses along references, so the stack that it needs grows with the schemas.
    let parts = walk::subschemas(consumer.json()).len() + walk::subschemas(producer.json()).len();
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(BASE_STACK + parts * STACK_PER_SUBSCHEMA);
        match builder.spawn_scoped(scope, || compare(consumer, producer, portable)) {
            Ok(comparison) => comparison.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(cause) => Compatibility::Undecided {
                reason: format!("the comparison could not start: {cause}"),
            },
        }
    })
}

fn compare(consumer: &Schema, producer: &Schema, portable: bool) -> Compatibility {
    let has_format = |schema: &Schema| {
        walk::subschemas(schema.json()).iter().any(|(_, keywords)| keywords.contains_key("format"))
    };
    let readings: &[_] = if portable && (has_format(consumer) || has_format(producer)) {
        &[Formats::Enforced, Formats::Ignored]
    } else {
        &[Formats::Enforced]
    };
    let readings: Vec<_> =
        readings.iter().filter_map(|formats| Reading::new(consumer, producer, *formats)).collect();
    let proofs: Vec<_> = readings.iter().map(Reading::prove).collect();
    let all_are = |wanted| !proofs.is_empty() && proofs.iter().all(|proof| *proof == Some(wanted));
    if all_are(Containment::Yes) {
        return Compatibility::Proven;
    }

    let breaks = |value: &Json| readings.iter().all(|reading| reading.is_broken_by(value));
    let example = witness::find(producer.json(), consumer.json(), breaks).or_else(|| {
        let mut differences = readings.iter().filter_map(Reading::difference);
        differences.find_map(|difference| witness::find(&difference, consumer.json(), breaks))
    });
    if let Some(example) = example {
        return Compatibility::Broken {
            reason: explain(consumer, producer, &example),
            example: Some(example),
        };
    }
    if all_are(Containment::No) {
        let reason = "some value fits the one and not the other, though none was found that is small enough to show";
        return Compatibility::Broken { reason: reason.into(), example: None };
    }

    let rejected = match readings.as_slice() {
        [enforced, _] => {
            witness::find(producer.json(), consumer.json(), |value| enforced.is_broken_by(value))
        }
        _ => None,
    };
    let reason = match (&rejected, proofs.first()) {
        (Some(value), _) => {
            format!(
                "it turns on `format`, which some validators ignore; Sekisho does not, and rejects {}: {}",
                excerpt(value),
                explain(consumer, producer, value)
            )
        }
        (_, Some(Some(Containment::Yes))) => {
            "it holds only where `format` is enforced, as it is in Sekisho".into()
        }
        (
            _,
            Some(Some(Containment::Unknown(
                UnknownContainmentReason::TooManyRecursiveReferences
                | UnknownContainmentReason::TooManyCombinations
                | UnknownContainmentReason::DifferenceTooLarge,
            ))),
        ) => {
            "the schemas have too many combinations to compare, and no value was found that breaks"
                .into()
        }
        _ => "no value was found that breaks, and no proof that none exists".into(),
    };
    Compatibility::Undecided { reason }
}

/// Both schemas, under one way of treating `format`.
struct Reading<'a> {
    formats: Formats,
    consumer: (&'a Json, jsonschema::Validator),
    producer: (&'a Json, jsonschema::Validator),
}

impl<'a> Reading<'a> {
    fn new(consumer: &'a Schema, producer: &'a Schema, formats: Formats) -> Option<Self> {
        let read = |schema: &'a Schema| {
            Some((schema.json(), dialect::compile(schema.json(), formats).ok()?))
        };
        Some(Self { formats, consumer: read(consumer)?, producer: read(producer)? })
    }

    fn is_broken_by(&self, value: &Json) -> bool {
        self.producer.1.is_valid(value) && !self.consumer.1.is_valid(value)
    }

    fn canonical(&self) -> Option<(CanonicalSchema, CanonicalSchema)> {
        let canonical = |json| dialect::canonicalize(json, self.formats).ok();
        canonical(self.consumer.0).zip(canonical(self.producer.0))
    }

    /// `None` if the schemas use keywords that the library cannot reason about.
    fn prove(&self) -> Option<Containment> {
        let allows_everything = self.consumer.0 == true
            || self.consumer.0.as_object().is_some_and(walk::Keywords::is_empty);
        if allows_everything || self.every_listed_value_fits() {
            return Some(Containment::Yes);
        }
        let (consumer, producer) = self.canonical()?;
        consumer.covers(&producer).ok()
    }

    /// A producer that lists its values needs no algebra.
    fn every_listed_value_fits(&self) -> bool {
        // There a listed 1 also stands for 1.0, which is not an integer.
        let is_draft_4 = dialect::draft(self.consumer.0) == jsonschema::Draft::Draft4
            || dialect::draft(self.producer.0) == jsonschema::Draft::Draft4;
        let cases = Outline::of(self.producer.0).cases(&[self.producer.0]);
        !is_draft_4
            && cases.iter().all(|case| {
                case.values()
                    .is_some_and(|values| !values.iter().any(|value| self.is_broken_by(value)))
            })
    }

    /// The schema of the values that break.
    fn difference(&self) -> Option<Json> {
        let (consumer, producer) = self.canonical()?;
        Some(producer.subtract(&consumer).ok()?.to_json_schema())
    }
}

fn explain(consumer: &Schema, producer: &Schema, example: &Json) -> String {
    let violations = consumer.validate(example);
    let Some(first) = violations.first() else { return "the value is rejected".into() };
    let is_from_open_object = producer.undeclared_fields(example).iter().any(|field| {
        field
            .rsplit(['.', ']'])
            .next()
            .is_some_and(|name| !name.is_empty() && first.path.ends_with(name))
    });
    if is_from_open_object {
        let hint = "an open object may hold any value under a name that it does not declare, so close it with `additionalProperties: false`";
        return format!("{}; {hint}", clip(&first.to_string(), 400));
    }
    first.to_string()
}

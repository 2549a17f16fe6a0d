//! A validator that stops at each `anyOf` and `oneOf`, so that only one alternative is explained.
//!
//! The ordinary one lists the errors of every alternative at every depth. For a recursive union,
//! such as a tree of tagged nodes, their number is exponential in the depth of the value.

use std::{convert::Infallible, sync::Arc};

use jsonschema::{Keyword, ValidationError, ValidatorMap, error::ValidationErrorKind};
use sekisho_protocol::Json;

use super::{dialect, walk};

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];
/// Tells a union where in the document it is.
const PLACE: &str = "x-sekisho-place";

pub(super) struct ShallowValidator(ValidatorMap);

impl ShallowValidator {
    pub(super) fn new(schema: &Json) -> Option<Self> {
        let exact = Arc::new(dialect::compile_parts(schema)?);
        let mut marked = dialect::with_plain_patterns(schema).into_owned();
        let Ok(()) = walk::edit::<Infallible>(&mut marked, |path, keywords| {
            if UNIONS.iter().any(|union| keywords.contains_key(*union)) {
                keywords.insert(PLACE.into(), walk::pointer(path).into());
            }
            Ok(())
        });
        let mut options = dialect::options(schema, dialect::Formats::Enforced);
        for keyword in UNIONS {
            let exact = exact.clone();
            options = options.with_keyword(keyword, move |parent, list, _| {
                let parent = parent.get(PLACE).and_then(Json::as_str);
                let pointer =
                    parent.map(|parent| format!("{parent}/{keyword}")).unwrap_or_default();
                let alternatives = alternatives(&pointer, list).collect();
                Ok(Box::new(Union {
                    exact: exact.clone(),
                    pointer,
                    alternatives,
                    is_exclusive: keyword == "oneOf",
                }))
            });
        }
        options.build_map(&marked).ok().map(Self)
    }

    /// Against the subschema at `pointer`.
    pub(super) fn errors<'a>(
        &'a self,
        pointer: &str,
        value: &'a Json,
    ) -> impl Iterator<Item = ValidationError<'a>> + use<'a> {
        self.0
            .get(&format!("#{pointer}"))
            .into_iter()
            .flat_map(|validator| validator.iter_errors(value))
    }
}

/// If the error is a union's, the pointer of each of its alternatives.
pub(super) fn alternatives_of(error: &ValidationError<'_>, schema: &Json) -> Option<Vec<String>> {
    let ValidationErrorKind::Custom { message: pointer, .. } = error.kind() else { return None };
    Some(alternatives(pointer, schema.pointer(pointer)?).collect())
}

fn alternatives(pointer: &str, list: &Json) -> impl Iterator<Item = String> {
    (0..list.as_array().map_or(0, Vec::len)).map(move |position| format!("{pointer}/{position}"))
}

struct Union {
    exact: Arc<ValidatorMap>,
    pointer: String,
    alternatives: Vec<String>,
    is_exclusive: bool,
}

impl<'i> Keyword<'i> for Union {
    fn is_valid(&self, value: &'i Json) -> bool {
        let validators =
            self.alternatives.iter().filter_map(|pointer| self.exact.get(&format!("#{pointer}")));
        let mut fitting = validators.filter(|validator| validator.is_valid(value));
        fitting.next().is_some() && !(self.is_exclusive && fitting.next().is_some())
    }

    fn validate(&self, value: &'i Json) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom(&self.pointer)) }
    }
}

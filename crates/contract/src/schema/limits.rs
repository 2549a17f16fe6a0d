//! Refuses a schema that is small to write but would take a validator too long, or too deep.

use std::collections::HashMap;

use sekisho_protocol::Json;

use super::{
    SchemaError,
    outline::{MAX_HOPS, Outline},
    walk,
};

const MAX_SUBSCHEMAS: usize = 10_000;

pub(super) fn check(root: &Json) -> Result<(), SchemaError> {
    let subschemas = walk::subschemas(root);
    if subschemas.len() > MAX_SUBSCHEMAS {
        return Err(SchemaError::at(
            &[],
            format!("a schema may have at most {MAX_SUBSCHEMAS} subschemas"),
        ));
    }
    let mut survey = Survey { outline: Outline::of(root), known: HashMap::new() };
    for (path, keywords) in subschemas {
        survey.reach(keywords, 0).ok_or_else(|| {
            let message = format!(
                "through `$ref` and combinations, at most {MAX_SUBSCHEMAS} subschemas may apply to one value, at most {MAX_HOPS} deep"
            );
            SchemaError::at(&path, message)
        })?;
    }
    Ok(())
}

struct Survey<'a> {
    outline: Outline<'a>,
    known: HashMap<*const walk::Keywords, Reach>,
}

#[derive(Clone, Copy, Default)]
struct Reach {
    subschemas: usize,
    hops: usize,
}

impl<'a> Survey<'a> {
    /// None past a limit.
    fn reach(&mut self, keywords: &'a walk::Keywords, hops: usize) -> Option<Reach> {
        let address = std::ptr::from_ref(keywords);
        if let Some(reach) = self.known.get(&address) {
            return Some(*reach);
        }
        (hops <= MAX_HOPS).then_some(())?;
        // The validator stops where a reference comes back to itself, so that adds nothing.
        self.known.insert(address, Reach::default());
        let mut reach = Reach { subschemas: 1, hops: 0 };
        for part in self.outline.in_place(keywords).filter_map(Json::as_object) {
            let inner = self.reach(part, hops + 1)?;
            reach = Reach {
                subschemas: reach.subschemas + inner.subschemas,
                hops: reach.hops.max(inner.hops + 1),
            };
        }
        self.known.insert(address, reach);
        (reach.subschemas <= MAX_SUBSCHEMAS && reach.hops <= MAX_HOPS).then_some(reach)
    }
}

//! The lock file, which pins each version to its content.

use std::{collections::BTreeMap, fmt};

use sekisho_protocol::{Digest, Json};

use super::{LOCK_FILE, Registry, RegistryProblem, RegistryProblemKind, SchemaId};
use crate::parse_json;

pub(super) type Pins = BTreeMap<SchemaId, Digest>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    Unpinned,
    Pinned,
    Changed,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

pub(super) fn parse(text: &str) -> Result<Pins, RegistryProblem> {
    let json = parse_json(text).map_err(|error| RegistryProblem::in_syntax(LOCK_FILE, error))?;
    let pins = json.as_object().and_then(|pins| {
        pins.iter()
            .map(|(id, digest)| Some((id.parse().ok()?, digest.as_str()?.parse().ok()?)))
            .collect()
    });
    pins.ok_or_else(|| RegistryProblem::new(LOCK_FILE, "it must map each NAME@VERSION to a SHA-256 hash; restore it, or delete it and run `sekisho schema lock`".into()))
}

/// Layout, line endings, comments, key order and the choice of JSON or YAML make no difference.
fn digest(json: &Json) -> Digest {
    let mut sorted = json.clone();
    sorted.sort_all_objects();
    Digest::of(sorted.to_string())
}

impl Registry {
    pub fn pin(&self, id: &SchemaId) -> Pin {
        match self.pins.get(id) {
            None => Pin::Unpinned,
            Some(pinned) if Some(*pinned) == self.digest(id) => Pin::Pinned,
            Some(_) => Pin::Changed,
        }
    }

    /// The text of a lock file that adds each new version. An existing pin moves, or goes with its
    /// file, only if it is in `update`.
    pub fn lock_file(&self, update: &[SchemaId]) -> String {
        let mut pins: Pins =
            self.documents.keys().filter_map(|id| Some((id.clone(), self.digest(id)?))).collect();
        pins.extend(
            self.pins
                .iter()
                .filter(|(id, _)| !update.contains(id))
                .map(|(id, digest)| (id.clone(), *digest)),
        );
        let json: Json =
            pins.iter().map(|(id, digest)| (id.to_string(), digest.to_string())).collect();
        format!("{json:#}\n")
    }

    fn digest(&self, id: &SchemaId) -> Option<Digest> {
        self.documents.get(id)?.json.as_ref().map(digest)
    }

    /// The pinned versions that have changed or gone, less those that are `accepted`.
    pub fn broken_pins(&self, accepted: &[SchemaId]) -> impl Iterator<Item = RegistryProblem> {
        self.pins.keys().filter(|id| !accepted.contains(id) && self.pin(id) == Pin::Changed).filter_map(|id| {
            let accept = format!("or accept that with `sekisho schema lock --update {id}`");
            let (file, message) = match self.documents.get(id) {
                Some(document) if document.json.is_none() => return None,
                Some(document) => (&*document.path, format!("{id} has changed since it was pinned; make the change in a new version, {accept}")),
                None => (LOCK_FILE, format!("{id} is pinned, but its file is gone; restore it, {accept}")),
            };
            Some(RegistryProblem { kind: RegistryProblemKind::BrokenPin, ..RegistryProblem::new(file, message) })
        })
    }
}

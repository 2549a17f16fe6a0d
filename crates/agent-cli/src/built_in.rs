//! The agents that need no entry under `agents`.

use std::sync::{Arc, OnceLock};

use crate::Definition;

pub const BUILT_IN: [&str; 5] = ["builtin", "claude", "codex", "gemini", "opencode"];

const SOURCES: [&str; BUILT_IN.len()] = [
    include_str!("../agents/builtin.yaml"),
    include_str!("../agents/claude.yaml"),
    include_str!("../agents/codex.yaml"),
    include_str!("../agents/gemini.yaml"),
    include_str!("../agents/opencode.yaml"),
];

pub fn built_in(name: &str) -> Option<Arc<Definition>> {
    static PARSED: [OnceLock<Arc<Definition>>; BUILT_IN.len()] =
        [const { OnceLock::new() }; BUILT_IN.len()];

    let index = BUILT_IN.iter().position(|known| *known == name)?;
    let parse = || serde_saphyr::from_str(SOURCES[index]).expect("the tests parse each of these");
    Some(Arc::clone(PARSED[index].get_or_init(parse)))
}

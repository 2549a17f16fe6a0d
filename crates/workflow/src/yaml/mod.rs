//! Reads YAML into Rust types, keeping each value's place and going on after a mistake.
//!
//! The text is parsed into a tree of [`Node`]s, and serde types are then read from the tree. That
//! second step reports every unknown key, in other crates' types too, and a [`Field`] keeps a bad
//! value from hiding the mistakes that follow it.

mod decode;
mod field;
mod mistake;
mod node;
mod parse;

pub(crate) use decode::{decode, keep_known_keys};
pub(crate) use field::{At, Either, Field, List, Literal, Named};
pub(crate) use node::{Content, Entry, Node};
pub(crate) use parse::{escape_json, parse};

//! An agent CLI is data. A [`Definition`] says how to start one, how to read what it prints and
//! how to resume it; this crate turns that into a [`Turn`] to launch and a [`Transcript`] of what
//! came back. Nothing here does I/O.

mod built_in;
mod definition;
mod instructions;
mod template;
mod transcript;
mod turn;

pub use built_in::{BUILT_IN, built_in};
pub use definition::{Definition, Subscription};
pub use transcript::Transcript;
pub use turn::{Setting, Turn, TurnError};

//! The pure state machine of a run. It sees no clock, disk, network or randomness.
//!
//! [`Run`] is the fold of a journal: it replays what was recorded and evaluates nothing.
//! [`Engine`] holds a run and its plan, and turns each [`Input`] into a [`Step`]: messages to
//! commit, then effects to perform.

mod decide;
mod definition;
mod edited;
mod fold;
mod graph;
mod step;

pub use decide::{Engine, Settings, Unfit};
pub use definition::Definition;
pub use fold::{Call, Checkout, Issued, JobState, Phase, Run, SentBy, TaskState, Wait};
pub use step::*;

//! The messages and values that cross a job's boundary. Nothing here does I/O.

mod brief;
mod budget;
mod call;
pub mod code;
mod envelope;
mod event;
mod file;
mod id;
mod message;
mod provider;
mod refusal;
mod report;
mod send;
mod status;
mod value;

pub use brief::*;
pub use budget::*;
pub use call::*;
pub use envelope::*;
pub use event::*;
pub use file::*;
pub use id::*;
pub use message::*;
pub use provider::*;
pub use refusal::*;
pub use report::*;
pub use send::*;
pub use status::*;
pub use value::*;

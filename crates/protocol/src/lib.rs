//! The messages and values that cross a job's boundary. Nothing here does I/O.

mod brief;
mod budget;
mod file;
mod provider;
mod refusal;
mod report;
mod send;
mod value;

pub use brief::*;
pub use budget::*;
pub use file::*;
pub use provider::*;
pub use refusal::*;
pub use report::*;
pub use send::*;
pub use value::*;

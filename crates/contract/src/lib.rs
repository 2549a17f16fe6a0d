//! Schemas, their levels and compatibility, and expressions. Nothing here does I/O or knows what a
//! workflow is.

mod compat;
mod document;
mod expr;
mod registry;
mod schema;
mod shape;
mod template;
mod text;

pub use compat::Compatibility;
pub use document::{MAX_NESTING, SyntaxError, parse_json, parse_reply, parse_yaml, yaml_options};
pub use expr::{
    EvalError, Expr, ExprError, Path, ProblemKind, Read, Segment, TypeProblem, parse_duration,
    time_zone,
};
pub use registry::{
    LOCK_FILE, LookupError, MAX_SCHEMA_BYTES, Pin, Registry, RegistryProblem, RegistryProblemKind,
    SCHEMA_FOLDER, SchemaId, parse_schema_file,
};
pub use schema::{Check, Grade, Level, Schema, SchemaError, Shortfall, Violation};
pub use shape::{Field, Object, Shape};
pub use template::Template;

//! A run's messages as OpenTelemetry traces and as CloudEvents.

#![forbid(unsafe_code)]

mod cloudevents;
mod collector;
mod context;
mod exporter;
mod otlp;
mod settings;
mod spans;
mod tracer;
mod transcriber;

pub use cloudevents::CloudEvent;
pub use context::inherited;
pub use tracer::{Propagator, Tracer};
pub use transcriber::Transcriber;

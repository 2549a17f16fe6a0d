//! A run's messages as OpenTelemetry traces and as CloudEvents.

#![forbid(unsafe_code)]

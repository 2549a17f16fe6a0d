//! Schemas, their levels and compatibility, and expressions.

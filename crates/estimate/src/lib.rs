//! Estimates the input tokens of a model request.

//! Turns a workflow file into a checked plan.

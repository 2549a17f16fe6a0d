//! The agent that a job gets when it names no other.

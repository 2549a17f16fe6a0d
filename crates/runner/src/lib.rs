//! Performs a run: stage, launch, collect, verify, commit.

//! The journal and the content-addressed file store.

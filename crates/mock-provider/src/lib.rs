//! A scripted model provider for tests.

//! Tests through the real binary and the real sandbox. Only the hosted model is scripted.
#![allow(unreachable_pub)]

mod count;
mod support;

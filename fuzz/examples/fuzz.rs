//! One program for all targets, so that there is one thing to link. `FUZZ_TARGET` picks one.

#![no_main]

use std::sync::LazyLock;

use sekisho_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(known, _)| *known == name).expect("a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN(input));

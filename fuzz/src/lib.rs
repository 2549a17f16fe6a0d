//! The fuzz targets. Each takes any bytes, and panics only where Sekisho is at fault.
//!
//! `fuzz/run` drives them with libFuzzer. The test here gives them their seeds, which include the
//! input of every finding.

mod agent;
mod files;
mod gate;

pub type Target = fn(&[u8]);

/// By the name of their folder in `fuzz/seeds`.
pub const TARGETS: [(&str, Target); 8] = [
    ("workflow", files::workflow),
    ("schema", files::schema),
    ("expression", files::expression),
    ("request", gate::request),
    ("media", gate::media),
    ("usage", gate::usage),
    ("transcript", agent::transcript),
    ("reply", agent::reply),
];

/// The first byte picks one of `choices`: in a seed, `a` is the first.
fn pick<'a, T: Copy>(choices: &[T], input: &'a [u8]) -> (T, &'a [u8]) {
    let (first, rest) = input.split_first().unwrap_or((&b'a', &[]));
    (choices[usize::from(first.wrapping_sub(b'a')) % choices.len()], rest)
}

#[test]
fn every_seed_passes() {
    for (name, target) in TARGETS {
        let seeds = std::fs::read_dir(format!("seeds/{name}"));
        for seed in seeds.unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            target(&std::fs::read(seed).unwrap());
        }
    }
}

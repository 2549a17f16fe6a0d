//! Large workflows, and damaged ones.

use std::sync::LazyLock;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use sekisho_workflow::Code;

use crate::{Folder, codes, diagnostics::cases, folder, load, plan, podcast};

const JOBS: usize = 10_000;

fn workflow(first: &str, job: impl Fn(usize) -> String) -> String {
    // The last job comes first, so that no order of visits is spared the whole depth.
    let jobs = (1..JOBS).rev().map(|n| format!("  j{n}: {{ run: make, {} }}\n", job(n - 1)));
    format!("jobs:\n{}  j0: {{ {first} }}\n", jobs.collect::<String>())
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let follows = |n| format!("with: {{ x: jobs.j{n}.result }}");
    let chain = workflow("run: make, providers: [openai]", follows);
    let last = follows(JOBS - 1);

    let looped = plan(&format!("{chain}  last: {{ run: make, {last}, send_back: {{ to: j0 }} }}"));
    let published = format!("{chain}  last: {{ run: make, {last}, irreversible: true }}");
    let ring = workflow(&format!("run: make, {last}"), follows);

    assert_eq!(looped.jobs[JOBS].send_back.as_ref().unwrap().body.len(), JOBS + 1);
    assert_eq!(codes(&folder(&published, &[])), [Code::UnreviewedOutput]);
    assert_eq!(codes(&folder(&ring, &[])), [Code::Cycle]);
}

#[test]
fn every_one_of_many_mistakes_is_reported() {
    let loaded = load(&folder(&workflow("run: make", |n| format!("needs: [k{n}]")), &[]));

    let lines: Vec<_> = loaded.diagnostics.iter().map(|found| found.line).collect();
    assert_eq!(lines, Vec::from_iter(2..=JOBS));
    assert_eq!(loaded.diagnostics[0].fix, "did you mean `j9998`?");
}

static SAMPLES: LazyLock<Vec<Folder>> = LazyLock::new(|| {
    let quick = cases().filter(|(name, _)| *name != "alias_bomb").map(|(_, files)| files);
    quick.chain(vec![podcast(); 20]).collect()
});

const SCRAPS: [&str; 16] = [
    "", "\n", " ", ": ", "- ", "[", "{", "}", "'", "\"", "${{", "語", "\u{feff}", "\r", "*a",
    ".result",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_gives_a_plan_or_an_error(case: Index, edits in prop::collection::vec(any::<(Index, Index, Index, bool)>(), 1..4)) {
        let mut files = case.get(&SAMPLES).clone();
        for (file, at, scrap, overwrites) in edits {
            let file = file.index(files.len());
            let text = files.values_mut().nth(file).unwrap();
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            let end = text.ceil_char_boundary(start + usize::from(overwrites));
            text.replace_range(start..end, scrap.get::<&str>(&SCRAPS));
        }

        let loaded = load(&files);

        prop_assert!(loaded.plan.is_some() || loaded.render("", true).contains("error"));
    }
}

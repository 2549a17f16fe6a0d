//! Conversations that outgrow the budget.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const PAGES: usize = 24;
const LIMIT: u64 = 36_000;

/// Every command prints about 2,500 tokens, so the whole conversation would be twice the limit.
fn long_conversation(cli: Cli) -> (Project, MockProvider) {
    let step = AtomicUsize::new(0);
    let provider = MockProvider::start(move |request| {
        if asks_for_a_summary(request) {
            return Reply::text("SUMMARY: some pages were read.");
        }
        match step.fetch_add(1, Ordering::Relaxed) {
            page @ ..PAGES => cli.run(&format!(
                "seq -f 'This is line %g of page {page}, which tells of nothing much at all.' 150"
            )),
            _ => Reply::text("Read them all."),
        }
    });
    let project = cli.project(&format!("\n    budget: {{ max_input_tokens: {LIMIT} }}"));
    (project.provider(&provider), provider)
}

fn asks_for_a_summary(request: &Received) -> bool {
    let by_codex = request.header("x-codex-turn-metadata");
    by_codex.is_some_and(|metadata| metadata.contains(r#""request_kind":"compaction""#))
        || request.contains("create a detailed summary")
        || request.contains("You are a context summarization agent")
}

/// Gives how many sends were refused on the way.
fn compacts_and_finishes(cli: Cli) -> usize {
    let _turn = one_at_a_time();
    let (project, provider) = long_conversation(cli);

    let run = project.run(&[]).exits(0).json();

    assert_eq!(run["jobs"]["work"]["result"], "Read them all.");
    let requests = provider.generations();
    let last = requests.last().unwrap();
    assert!(last.contains("SUMMARY") && !last.contains("line 9 of page 0,"));
    assert!(requests.iter().any(|request| request.contains("line 9 of page 0,")));
    let (admitted, refused): (Vec<_>, Vec<_>) =
        project.list("sends").into_iter().partition(|send| send["decision"] == "admitted");
    assert!(admitted.iter().all(|send| send["estimate"].as_u64().unwrap() <= LIMIT));
    assert_eq!(admitted.len(), requests.len());
    refused.len()
}

#[test]
#[ignore = "needs the agent CLIs"]
fn codex_compacts_ahead_of_time() {
    assert_eq!(compacts_and_finishes(CODEX), 0);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn opencode_compacts_ahead_of_time() {
    assert_eq!(compacts_and_finishes(OPENCODE), 0);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_compacts_when_a_send_is_refused() {
    assert_ne!(compacts_and_finishes(CLAUDE), 0);
}

#[test]
#[ignore = "needs the agent CLIs"]
fn gemini_cannot_compact_within_a_turn_and_ends_over_budget() {
    let _turn = one_at_a_time();
    let (project, _provider) = long_conversation(GEMINI);

    let run = project.run(&[]).exits(5).json();

    assert_eq!(run["jobs"]["work"]["refusal"]["code"], "input_too_large");
}

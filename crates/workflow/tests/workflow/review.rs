//! Which of a model's words may reach code, and an irreversible job.

use sekisho_workflow::Code;

use crate::{codes, folder};

const MAKERS: &str = r#"
name: review
defaults: { model: openai/m }
inputs: { ask: boolean }
state: { last: { default: "" } }
jobs:
  draft:
    prompt: Write.
    files: [a.md, b.md]
    result: { fields: { title: string, tags: [string], note?: string } }
    remember: { last: result.title }
  invoice: { prompt: Extract., result: { fields: { total: number } }, checks: ["result.total > 0"] }
  posts: { prompt: Write., each: "[1, 2]", files: [p.md], result: { fields: { ok: boolean } } }
  text: { prompt: Write., workspace: { repo: . } }
  script: { run: make, files: [s.txt] }
  caller: { run: make, providers: [openai] }
"#;

fn errors(jobs: &[&str]) -> Vec<Code> {
    let mut found = codes(&folder(&format!("{MAKERS}  {}", jobs.join("\n  ")), &[]));
    found.retain(|code| *code != Code::NeedlessStrictness);
    found
}

/// Whether a job that follows `ask` may publish `published`.
#[track_caller]
fn allows(ask: &str, published: &str) -> bool {
    let ask = format!("ask: {{ {ask} }}");
    let found =
        errors(&[&ask, &format!("publish: {{ run: make, irreversible: true, {published} }}")]);
    assert!(found.is_empty() || found == [Code::UnreviewedOutput], "{found:?}");
    found.is_empty()
}

#[track_caller]
fn allows_after_showing(shown: &str, published: &str) -> bool {
    allows(
        &format!("ask: Well?, with: {{ x: \"{shown}\" }}"),
        &format!("needs: [ask], with: {{ x: \"{published}\" }}"),
    )
}

#[test]
fn only_the_very_bytes_that_were_shown_pass() {
    let (file, tags) =
        ("jobs.draft.files['a.md']", "jobs.draft.result.tags.filter(tag, tag != '')");
    for (shown, published, expected) in [
        (file, file, true),
        ("jobs.draft.files", file, true),
        ("jobs.draft", file, true),
        ("jobs.draft.result", "jobs.draft.result.title + '!'", true),
        ("jobs.posts.items", "jobs.posts.items.map(post, post.files['p.md'])", true),
        ("jobs.posts.items", "jobs.posts.results", true),
        (tags, tags, true),
        (file, "jobs.draft.files['b.md']", false),
        (file, "jobs.draft.files", false),
        ("jobs.draft.files['a.md'].name", file, false),
        ("jobs.draft.result", file, false),
        ("jobs.draft.result.title", "jobs.draft.result", false),
        ("size(jobs.draft.result.title)", "jobs.draft.result.title", false),
        ("jobs.draft.result.tags[0]", "jobs.draft.result.tags", false),
        ("jobs.posts.results", "jobs.posts.items", false),
        ("jobs.posts.items", "jobs.posts.refusals", false),
        (tags, "jobs.draft.result.tags", false),
        ("state.last", "state.last", false),
        ("[state.last]", "[state.last]", false),
        (file, "jobs.caller.result", false),
    ] {
        assert_eq!(allows_after_showing(shown, published), expected, "{shown} then {published}");
    }
}

#[test]
fn what_is_checked_or_not_a_models_needs_no_question() {
    for published in [
        "jobs.invoice.result",
        "jobs.script.files['s.txt']",
        "jobs.draft.status",
        "jobs.ask.result",
    ] {
        assert!(allows_after_showing("jobs.draft.result.title", published), "{published}");
    }
    assert!(allows("ask: Well?", "with: { x: { from: jobs.draft.files, level: none } }"));
    assert!(allows("ask: Well?", "with: { x: { from: jobs.draft.result, level: strict } }"));
    assert!(!allows("ask: Well?", "with: { x: { from: jobs.draft.files, level: strict } }"));
}

#[test]
fn the_question_must_have_been_approved() {
    let shows = "ask: Well?, with: { x: jobs.draft.files }";
    let publishes = "with: { x: jobs.draft.files }";

    assert!(allows(&format!("{shows}, if: inputs.ask"), &format!("{publishes}, needs: [ask]")));
    assert!(!allows(&format!("{shows}, if: inputs.ask"), &format!("{publishes}, after: [ask]")));

    assert!(!allows(shows, publishes));

    let through = |link| {
        errors(&[
            &format!("ask: {{ {shows}, if: inputs.ask }}"),
            &format!("between: {{ run: make, {link}: [ask] }}"),
            &format!("publish: {{ run: make, irreversible: true, {publishes}, after: [between] }}"),
        ])
    };
    assert_eq!(through("needs"), []);
    assert_eq!(through("after"), [Code::UnreviewedOutput]);
}

#[test]
fn the_text_of_a_question_shows_values_but_not_files() {
    assert!(allows(
        "ask: '${{ jobs.draft.result.title }}?'",
        "needs: [ask], env: { T: '${{ jobs.draft.result.title }}' }"
    ));
    assert!(!allows("ask: Well?", "needs: [ask], env: { T: '${{ jobs.draft.result.title }}' }"));
    assert!(!allows(
        "ask: '${{ jobs.draft.files }}?'",
        "needs: [ask], with: { x: jobs.draft.files }"
    ));
}

#[test]
fn items_pass_where_every_one_was_approved() {
    for list in ["jobs.posts.items", "'jobs.posts.items.filter(post, post.result.ok)'"] {
        let each = format!("each: {list}, with: {{ post: \"item.files['p.md']\" }}");
        let publish = format!("{each}, needs: [ask]");

        assert!(allows(&format!("ask: Well?, {each}"), &publish));
        assert!(!allows(&format!("ask: Well?, {each}, min_success: 1"), &publish));
        assert!(!allows(&format!("ask: Well?, each: {list}, with: {{ key: item.key }}"), &publish));
    }
    assert!(!allows("ask: Well?", "each: jobs.posts.results"));
    let each_file = |shown| format!("ask: Well?, each: jobs.draft.files, with: {{ x: {shown} }}");
    assert!(allows(&each_file("item"), "needs: [ask], with: { x: jobs.draft.files }"));
    assert!(!allows(&each_file("item.name"), "needs: [ask], with: { x: jobs.draft.files }"));
}

#[test]
fn a_clone_carries_its_patch() {
    let continues = "needs: [ask], workspace: { from: text }";

    assert!(allows("ask: Well?, with: { patch: \"jobs.text.files['changes.patch']\" }", continues));
    assert!(!allows("ask: Well?, with: { summary: jobs.text.result }", continues));
}

#[test]
fn a_models_words_carry_through_scripts_fallbacks_loops_and_keys() {
    let publish = "publish: { run: make, irreversible: true, with: { x: jobs.step.result } }";
    let unreviewed = [Code::UnreviewedOutput];

    assert_eq!(errors(&["step: { run: make, needs: [invoice] }", publish]), []);
    assert_eq!(
        errors(&["step: { run: make, with: { x: jobs.invoice.result } }", publish]),
        unreviewed
    );
    assert_eq!(errors(&["step: { run: make, with: { x: state.last } }", publish]), unreviewed);
    assert_eq!(errors(&["step: { run: make, workspace: { from: text } }", publish]), unreviewed);
    let spare = "spare: { run: make, providers: [openai] }";
    assert_eq!(
        errors(&["step: { run: make, on_refusal: { fallback: spare } }", spare, publish]),
        unreviewed
    );
    let judge =
        "judge: { prompt: Judge., needs: [step], send_back: { to: step, if: result == 'no' } }";
    assert_eq!(errors(&["step: { run: make }", judge, publish]), unreviewed);
    let keyed = "step: { ask: Well?, each: jobs.draft.result.tags, item_key: item }";
    assert_eq!(errors(&[keyed, &publish.replace(".result", ".items")]), unreviewed);
}

#[test]
fn code_needs_a_strict_result_and_required_fields() {
    for (reader, is_allowed) in [
        ("prompt: Go on., with: { x: jobs.text.result }", true),
        ("ask: Well?, with: { x: jobs.text.result }", true),
        ("run: make, if: jobs.text.result != ''", true),
        ("run: make, with: { x: jobs.text.files }", true),
        ("run: make, with: { x: jobs.caller.result }", true),
        ("run: make, with: { x: { from: jobs.text.result, level: none } }", true),
        (
            "run: make, with: { x: \"has(jobs.draft.result.note) ? jobs.draft.result.note : ''\" }",
            true,
        ),
        ("run: make, with: { x: \"jobs.draft.result.?note.orValue('')\" }", true),
        ("run: make, with: { x: { from: jobs.draft.result.note, required: false } }", true),
        ("run: make, with: { x: jobs.text.result }", false),
        ("run: make, with: { x: jobs.text }", false),
        ("run: make, env: { X: '${{ jobs.text.result }}' }", false),
        ("run: make, with: { x: jobs.draft.result.note }", false),
        ("prompt: '${{ with.x.note }}', with: { x: jobs.draft.result }", false),
        ("prompt: Go on., with: { x: { from: jobs.text.result, level: weak } }", false),
    ] {
        let expected = Vec::from_iter((!is_allowed).then_some(Code::LevelTooLow));
        assert_eq!(errors(&[&format!("reader: {{ {reader} }}")]), expected, "{reader}");
    }
}

#[test]
fn a_hand_off_is_proved_through_references_lists_and_fields() {
    let order = r##"{
        "$defs": { "line": { "type": "object", "properties": { "n": { "type": "integer", "minimum": 1 } }, "required": ["n"] } },
        "type": "object", "properties": { "lines": { "type": "array", "items": { "$ref": "#/$defs/line" } } }, "required": ["lines"]
    }"##;
    let verdict = |keys: &str| {
        let jobs = format!(
            "jobs:\n  a: {{ run: make, each: '[1]', result: order@1 }}\n  b: {{ run: make, {keys} }}"
        );
        codes(&folder(&jobs, &[("schemas/order/1.json", order)]))
    };
    let lines = |least| {
        format!(
            "each: jobs.a.results, with: {{ x: {{ from: item.lines, schema: {{ type: array, items: {{ properties: {{ n: {{ minimum: {least} }} }} }} }} }} }}"
        )
    };

    assert_eq!(verdict("each: jobs.a.results, with: { x: { from: item, schema: order@1 } }"), []);
    assert_eq!(
        verdict(
            "with: { x: { from: jobs.a.results, schema: { type: array, items: { $ref: order@1 } } } }"
        ),
        []
    );
    assert_eq!(verdict(&lines(0)), []);
    assert_eq!(verdict(&lines(2)), [Code::IncompatibleHandOff]);
}

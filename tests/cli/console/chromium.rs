//! The console as a person uses it.

use base64::{Engine, engine::general_purpose::STANDARD};
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use super::{
    NAME, TEXT,
    browser::{Browser, ENTER},
    crawl, planted,
};
use crate::support::{Project, wait_until};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const EPISODE: &str = r#"
name: episode
inputs:
  topic: { type: string }
  cover: { type: file }
jobs:
  gather:
    run: echo gathering >&2; until [ -e go ]; do sleep 0.05; done; echo "$INPUT_TOPIC"
    with: { topic: inputs.topic }
  draft:
    model: openai/gpt-5-mini
    prompt: Write about ${{ jobs.gather.result }}
  produce:
    run: printf %s "$INPUT_TEXT" >"$SEKISHO_STAGING/script.md"; cp silence.wav "$SEKISHO_STAGING"
    with: { text: { from: jobs.draft.result, level: none } }
    files: [script.md, silence.wav]
  approve:
    ask: Publish it?
    with:
      script: jobs.produce.files['script.md']
      audio: jobs.produce.files['silence.wav']
      cover: inputs.cover
"#;

/// Two seconds of it, in 8-bit mono at 8 kHz.
fn silence() -> Vec<u8> {
    let [whole, format, kind, rate, block, data] =
        [16_036, 16, 0x1_0001, 8_000, 0x8_0001, 16_000].map(u32::to_le_bytes);
    let head =
        [&b"RIFF"[..], &whole, b"WAVEfmt ", &format, &kind, &rate, &rate, &block, b"data", &data];
    [head.concat(), vec![128; 16_000]].concat()
}

#[test]
#[ignore = "needs Chromium: .ci/install/chromium.sh"]
fn a_run_is_started_watched_read_and_approved_by_keyboard() {
    let provider = MockProvider::start(|request| {
        assert!(request.contains("night ferries"));
        Reply::text("# The night ferry\n\nIt sails **again** from Friday.")
    });
    let project = Project::new(EPISODE).provider(&provider).file("flow/silence.wav", silence());
    project.write("表紙 1.png", STANDARD.decode(PIXEL).unwrap());
    let server = project.serve(&["flow"]);
    let browser = Browser::at(&server);
    let follow = |selector: &str| {
        browser.tab_to(selector);
        browser.press(ENTER);
    };

    follow("a[href='/workflows']");
    follow(".tile h2 a");
    browser.tab_to("[name*=topic]");
    browser.press("night ferries");
    browser.fill("[name*=cover]", project.path("表紙 1.png").to_str().unwrap());
    follow("button.primary");

    browser.wait_to_read("#status", "running");
    browser.wait_for("$('.node.busy')?.textContent.includes('gather')");
    browser.tab_to("tr[data-key=draft] a");
    browser.eval("window.focused = document.activeElement");
    project.write("flow/go", "");
    browser.wait_to_read("#status", "waiting");
    assert_eq!(browser.eval("document.querySelectorAll('.node.good').length"), 3);
    // So the page was not loaded again either.
    assert_eq!(browser.eval("window.focused === document.activeElement"), true);

    follow(".call a.button");
    browser.wait_to_read("[data-decision] .prose h4", "The night ferry");
    browser.wait_to_read("[data-decision] .prose strong", "again");
    browser.wait_for("$('audio').duration === 2 && $('img').naturalWidth === 1");
    assert_eq!(project.published(), [""; 0]);
    follow("button[value=approve]");

    browser.wait_to_read(".heading", "succeeded");
    server.wait_for("last", "succeeded");
    assert!(project.read("out/latest/produce/script.md").contains("from Friday"));
    browser.open("/runs/last");
    follow("[data-key=published] a[href*='script.md']");
    browser.wait_to_read(".prose", "It sails again from Friday.");
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium: .ci/install/chromium.sh"]
fn a_live_update_keeps_what_is_typed_and_a_decision_counts_only_for_what_was_read() {
    let project = Project::new(
        r#"
jobs:
  draft: { run: 'echo "draft with ${INPUT_FEEDBACK:-no feedback}"' }
  approve: { ask: Good?, with: { text: jobs.draft.result }, send_back: { to: draft, max: 5 } }
"#,
    )
    .file("other.yaml", "jobs: { other: { ask: Something else? } }");
    let run = project.run(&[]).exits(4).json()["run"].as_str().unwrap().to_owned();
    let server = project.serve(&[]);
    let browser = Browser::at(&server);
    browser.open("/inbox");

    browser.fill("textarea", "a shorter");
    project.sekisho(&["run", "other.yaml"]).exits(4);
    browser.wait_to_read("main", "Something else?");
    browser.wait_to_read("#waiting", "2");
    browser.press(" opening");
    browser.click("button[value=reject]");
    browser.wait_to_read("[data-decision] .preview", "a shorter opening");

    browser.fill("textarea", "half a thought");
    project.sekisho(&["reject", &run, "approve", "--feedback", "a new ending"]).exits(4);
    browser.wait_to_read("main", "a new ending");
    browser.wait_to_read(".problem", "decided elsewhere");
    assert_eq!(browser.eval("document.activeElement.value"), "half a thought");
    browser.click("button[value=approve]");
    browser.wait_to_read(".problem", "has moved on since that was shown");
    server.wait_for(&run, "waiting");
}

#[test]
#[ignore = "needs Chromium: .ci/install/chromium.sh"]
fn a_question_is_answered_by_its_schema_and_an_unknown_outcome_is_resolved() {
    let project = Project::new(
        r#"
jobs:
  amount:
    ask: How much?
    result:
      fields: { cents: integer, currency: { enum: [EUR, JPY] }, urgent: boolean, tags: [string], note?: string }
  pay: { run: exit 1, irreversible: true, needs: [amount] }
"#,
    );
    project.run(&[]).exits(4);
    let server = project.serve(&[]);
    let browser = Browser::at(&server);
    browser.open("/inbox");

    // One more than JavaScript's numbers can hold.
    browser.fill("[name*=cents]", "9007199254740993");
    browser.fill("[name*=currency]", "JPY");
    browser.fill("[name*=urgent]", "no");
    browser.fill("[name*=tags]", "[1");
    browser.click("button[value=answer]");
    browser.wait_to_read(".problem", "not JSON");
    browser.press("]");
    browser.click("button[value=answer]");
    browser.wait_to_read(".problem", "does not fit");
    browser.eval(r#"$('[name*=tags]').value = '["a"]'"#);
    browser.click("button[value=answer]");
    browser.click("button[value=done]");

    browser.wait_to_read("main", "Nothing is waiting");
    assert_eq!(
        server.wait_for("last", "succeeded")["jobs"]["amount"]["result"],
        json!({ "cents": 9_007_199_254_740_993_u64, "currency": "JPY", "urgent": false, "tags": ["a"] })
    );
}

#[test]
#[ignore = "needs Chromium: .ci/install/chromium.sh"]
fn what_a_model_wrote_stays_text_in_a_browser_and_every_page_fits_a_phone() {
    const IS_BREACHED: &str =
        "Boolean(window.hit || $('.planted, [href^=javascript], [src*=planted\\\\.invalid]'))";
    let (project, server) = planted();
    project.write("report.html", project.sekisho(&["show", "last", "--html"]).exits(0).stdout);
    project.write("control.html", TEXT);
    let file = |name| format!("file://{}", project.path(name).display());
    let pages = crawl(&server).into_keys().filter(|path| !path.ends_with("/report"));
    let browser = Browser::at(&server);
    browser.use_phone();

    for place in pages.chain([file("report.html")]) {
        browser.open(&place);
        assert_eq!(browser.eval(IS_BREACHED), false, "{place}");
        assert_eq!(
            browser.eval("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{place}"
        );
    }
    browser.wait_to_read("main", "<script class=planted>window.hit=1</script>");
    browser.assert_no_errors();

    // An item with such a key can be decided, and what a live update brings stays text too.
    browser.open("/inbox");
    browser.wait_to_read("main", "<script class=planted>window.hit=1</script>");
    browser.click("button[value=approve]");
    browser.click("button[value=retry]");
    browser.wait_for("$('[data-decision]:not([data-decided])') && !$('[data-decided]')");
    assert_eq!(browser.eval(IS_BREACHED), false);
    let item = &server.wait_for("last", "waiting")["jobs"]["approve"]["items"][0];
    assert_eq!((&item["key"], &item["status"]), (&json!(NAME), &json!("succeeded")));

    browser.open(&file("control.html"));
    assert_eq!(browser.eval(&format!("[window.hit, {IS_BREACHED}]")), json!([1, true]));
}

#[test]
#[ignore = "needs Chromium: .ci/install/chromium.sh"]
fn a_log_is_followed_and_a_run_is_cancelled_and_resumed() {
    let project = Project::new(
        "jobs: { work: { run: 'for gate in one two; do echo before $gate >&2; \
         until [ -e $gate ]; do sleep 0.05; done; done' } }",
    );
    let running = project.spawn(&["run", "flow"]);
    wait_until("it runs", || project.show()["jobs"]["work"]["status"] == "running");
    let server = project.serve(&[]);
    let browser = Browser::at(&server);

    browser.open("/runs/last/job?name=work");
    browser.wait_to_read(".log", "before one");
    project.write("flow/one", "");
    browser.wait_to_read(".log", "before two");

    let background = "getComputedStyle(document.body).backgroundColor";
    let usual = browser.eval(background);
    browser.click("#theme");
    browser.open("/runs/last");
    assert_ne!(browser.eval(background), usual);

    browser.click("[data-key=cancel] button");
    browser.confirm();
    browser.wait_to_read("#status", "cancelled");
    running.finish().exits(130);
    project.write("flow/two", "");
    browser.click("[data-key=resume] button");
    browser.wait_to_read("#status", "succeeded");
    browser.assert_no_errors();

    browser.open("/");
    drop(server);
    browser.wait_to_read("#offline", "does not answer");
}

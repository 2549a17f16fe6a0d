//! What no recording shows is priced high, and never at nothing.

use sekisho_estimate::Wire::{Anthropic, Chat, Responses};
use serde_json::{Value, json};

use crate::media::attach;
use crate::{MODELS, ask, part, tokens, with_tool};

#[test]
fn an_unknown_feature_is_charged_a_hidden_prompt_once_and_a_setting_nothing() {
    for (wire, model) in MODELS {
        let plain = ask(wire, "Go");
        let added = |fields: Value| {
            let mut body = plain.clone();
            body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            tokens(wire, model, &body) - tokens(wire, model, &plain)
        };
        let one = added(json!({ "telepathy": { "type": "on" } }));
        let two = added(json!({ "telepathy": { "type": "on" }, "foresight": ["on"] }));
        assert!((64..300).contains(&one) && (one..one + 10).contains(&two), "{model}: {one} {two}");
        assert!((4..10).contains(&added(json!({ "persona": "You are a pirate" }))), "{model}");
        let settings = json!({ "min_p": 0.1, "mood": "calm", "stop": ["a b"], "extras": {} });
        assert_eq!(added(settings), 0, "{model}");

        let novel = part(wire, json!({ "type": "hologram", "beam": {} }));
        assert!(tokens(wire, model, &novel) > tokens(wire, model, &plain) + 64, "{model}");
    }
}

#[test]
fn a_feature_that_one_family_recorded_costs_something_on_every_other() {
    let cited = |model, enabled: bool, sentences: usize| {
        let source = json!({ "type": "text", "data": "It is so. ".repeat(sentences) });
        let document =
            json!({ "type": "document", "source": source, "citations": { "enabled": enabled } });
        tokens(Anthropic, model, &part(Anthropic, document))
    };
    for (_, model) in MODELS {
        let added = |sentences| cited(model, true, sentences) - cited(model, false, sentences);
        assert!(added(1) > 400 && added(101) > added(1) + 400, "{model}");
    }
}

#[test]
fn a_claude_that_is_yet_to_come_has_the_longest_tool_prompt() {
    let count = |model| tokens(Anthropic, model, &with_tool(Anthropic, json!({})));
    for known in ["claude-sonnet-4-6", "claude-opus-4-8", "claude-opus-5", "claude-sonnet-5"] {
        assert!(count("claude-haiku-9").min(count("claude-opus-4-9")) > count(known), "{known}");
    }
}

#[test]
fn a_pdf_page_with_a_picture_costs_what_an_image_does_on_that_model() {
    for wire in [Chat, Responses] {
        let count = |model, object: &str| {
            let file = format!("%PDF-1.4\n<</Type /Page>> 1 0 obj <<{object}>> stream\nendstream");
            tokens(wire, model, &attach(wire, "application/pdf", file.as_bytes()))
        };
        let added = |model| count(model, "/Subtype /Image") - count(model, "");
        assert_eq!((added("gpt-4o"), added("gpt-4o-mini")), (85 + 6 * 170, 2833 + 6 * 5667));
    }
}

use sekisho_estimate::Wire;
use serde_json::{Value, json};

use crate::{MODELS, ask, estimate, history, part, tokens, with_tool, words};

/// Each text as one message, counted by tiktoken, by ctok for Claude 4.5 and 5, and by Gemma 3.
const TEXTS: [(&str, [u64; 4]); 8] = [
    (
        "The night ferry leaves at 21:40, and it's usually full by Thursday. Book early, or take the slower coastal train and enjoy the view.",
        [38, 39, 53, 36],
    ),
    (
        "Die Nachtfähre legt um 21:40 Uhr ab und ist donnerstags meistens ausgebucht. Buchen Sie früh, oder nehmen Sie den langsameren Küstenzug.",
        [43, 60, 78, 43],
    ),
    (
        "Ночной паром отходит в 21:40, и к четвергу мест обычно уже нет. Бронируйте заранее или поезжайте медленным поездом вдоль берега.",
        [47, 66, 65, 41],
    ),
    (
        "夜行フェリーは21時40分に出航します。木曜日にはたいてい満席になるので、早めに予約するか、海沿いの普通列車で景色を楽しんでください。",
        [55, 69, 67, 43],
    ),
    (
        "야간 여객선은 21시 40분에 출발하며 목요일이면 대개 만석입니다. 일찍 예약하거나 느린 해안 열차를 타고 경치를 즐기세요.",
        [51, 77, 75, 44],
    ),
    (
        "रात की नौका 21:40 पर निकलती है और गुरुवार तक आमतौर पर भर जाती है। जल्दी बुक करें, या धीमी तटीय रेलगाड़ी से जाएँ।",
        [50, 84, 83, 39],
    ),
    (
        "fn fare(MAX_SEATS: u32) -> Option<Fare> {\n    let total = seats.iter().sum::<u32>();\n    (total <= MAX_SEATS).then(|| Fare::new(\"HTTP\", total))\n}",
        [53, 64, 86, 56],
    ),
    ("1024, 77, 3.14159, 2027-01-02, 9000000, 18, 512, 40404", [41, 42, 40, 55]),
];

#[test]
fn openai_and_claude_text_is_exact_in_every_script() {
    for (text, [gpt, claude_4, claude_5, _]) in TEXTS {
        assert_eq!(tokens(Wire::Chat, "gpt-4o", &ask(Wire::Chat, text)), gpt, "{text}");
        // The model decides the tokenizer, whichever host's API it is reached through.
        for wire in [Wire::Anthropic, Wire::Chat] {
            assert_eq!(tokens(wire, "claude-opus-4-5", &ask(wire, text)), claude_4, "{text}");
            assert_eq!(
                tokens(wire, "anthropic/claude-opus-5", &ask(wire, text)),
                claude_5,
                "{text}"
            );
        }
    }
}

#[test]
fn a_gemini_sentence_is_within_15_percent_in_every_script() {
    for (text, [.., gemma]) in TEXTS {
        let counted = tokens(Wire::Gemini, "gemini-2.5-flash", &ask(Wire::Gemini, text));
        assert!(
            (gemma * 85..=gemma * 115).contains(&(counted * 100)),
            "{counted} for {gemma}: {text}"
        );
    }
}

#[test]
fn an_unknown_model_counts_at_least_as_much_as_the_open_families() {
    for (text, _) in TEXTS {
        let count = |model| tokens(Wire::Chat, model, &ask(Wire::Chat, text));
        for model in ["llama3.3", "qwen3:8b", "deepseek-chat", "gemma3", "gpt-4o"] {
            assert!(count("mystery") >= count(model), "{model}: {text}");
        }
    }
}

/// Wherever `place` puts a long text, it must show in the estimate.
#[track_caller]
fn check_counted(wire: Wire, model: &str, place: impl Fn(&str) -> Value) {
    let added = tokens(wire, model, &place(&words(1001))) - tokens(wire, model, &place("the"));
    assert!((950..1200).contains(&added), "{added} tokens on {model}: {}", place("…"));
}

#[test]
fn what_nothing_knows_is_counted_and_never_skipped() {
    for (wire, model) in MODELS {
        check_counted(wire, model, |text| part(wire, json!({ "type": "hologram", "beam": text })));
        check_counted(wire, model, |text| {
            history(wire, json!([{ "type": "novel", "plot": text }]))
        });
        check_counted(wire, model, |text| {
            history(wire, json!([{ "role": "user", "Content": text }]))
        });
        check_counted(wire, model, |text| history(wire, json!([[text]])));
        check_counted(wire, model, |text| history(wire, json!(text)));
        check_counted(wire, model, |text| json!({ "documents": [text] }));
    }
}

#[test]
fn every_description_in_a_tool_is_counted() {
    for (wire, model) in MODELS {
        let object = |property: Value| json!({ "type": "object", "properties": { "a": property } });
        let check = |schema: &dyn Fn(Value) -> Value| {
            check_counted(wire, model, |text| {
                with_tool(wire, schema(json!({ "type": "string", "description": text })))
            });
        };
        check(&object);
        check(&|leaf| object(json!({ "type": "array", "items": object(leaf) })));
        check(&|leaf| object(json!({ "anyOf": [object(leaf), { "type": "null" }] })));
        check(
            &|leaf| json!({ "properties": { "a": { "$ref": "#/$defs/A" } }, "$defs": { "A": object(leaf) } }),
        );
    }
}

#[test]
fn prompts_calls_results_and_output_schemas_are_counted() {
    let schema = |text: &str| json!({ "type": "object", "description": text });
    let (chat, responses) = (Wire::Chat, Wire::Responses);
    let call = |text: &str| json!({ "name": "f", "arguments": json!({ "a": text }).to_string() });
    for model in ["gpt-4o", "claude-sonnet-4-5", "gemini-3.1-pro", "qwen3"] {
        check_counted(chat, model, |text| {
            history(
                chat,
                json!([{ "role": "assistant", "tool_calls": [{ "function": call(text) }] }]),
            )
        });
        check_counted(chat, model, |text| {
            history(chat, json!([{ "role": "tool", "content": text }]))
        });
    }
    check_counted(
        chat,
        "gpt-5",
        |text| json!({ "response_format": { "json_schema": { "schema": schema(text) } } }),
    );

    check_counted(responses, "gpt-5", |text| json!({ "instructions": text }));
    check_counted(
        responses,
        "gpt-5",
        |text| json!({ "text": { "format": { "schema": schema(text) } } }),
    );
    check_counted(responses, "gpt-5", |text| {
        let tool = json!({ "type": "custom", "name": "f", "format": { "definition": text } });
        let tools = json!([{ "type": "namespace", "name": "n", "tools": [tool] }]);
        json!({ "input": [{ "type": "additional_tools", "tools": tools }] })
    });
    check_counted(
        responses,
        "gpt-5",
        |text| json!({ "input": [{ "type": "function_call_output", "output": text }] }),
    );

    let (wire, model) = (Wire::Anthropic, "claude-opus-5");
    check_counted(wire, model, |text| json!({ "system": [{ "type": "text", "text": text }] }));
    check_counted(
        wire,
        model,
        |text| json!({ "output_config": { "format": { "schema": schema(text) } } }),
    );
    check_counted(wire, model, |text| {
        part(wire, json!({ "type": "tool_use", "input": { "a": [text] } }))
    });
    check_counted(wire, model, |text| {
        part(wire, json!({ "type": "tool_result", "content": text }))
    });

    for (wire, model) in MODELS.into_iter().filter(|(wire, _)| *wire == Wire::Gemini) {
        check_counted(
            wire,
            model,
            |text| json!({ "system_instruction": { "parts": [{ "text": text }] } }),
        );
        check_counted(wire, model, |text| {
            part(wire, json!({ "functionCall": { "args": { "a": text } } }))
        });
        check_counted(wire, model, |text| {
            part(wire, json!({ "function_response": { "response": { "a": text } } }))
        });
    }
}

#[test]
fn claude_s_hidden_prompt_follows_the_model_and_the_tool_choice() {
    let mut body = with_tool(Wire::Anthropic, json!({}));
    let count = |model, body: &Value| tokens(Wire::Anthropic, model, body);
    let optional = count("claude-sonnet-4-5", &body);
    assert_eq!(optional - count("claude-sonnet-4-0", &body), 496 - 313);
    body["tool_choice"] = json!({ "type": "any" });
    assert_eq!(count("claude-sonnet-4-5", &body) - optional, 588 - 496);
}

#[test]
fn a_deferred_tool_counts_once_it_is_loaded() {
    let count = |loaded: &str| {
        let reference = json!({ "type": "tool_reference", "tool_name": loaded });
        let mut body =
            part(Wire::Anthropic, json!({ "type": "tool_result", "content": [reference] }));
        body["tools"] = json!([{ "name": "a" }, { "name": "b", "description": words(1000), "defer_loading": true }]);
        tokens(Wire::Anthropic, "claude-sonnet-4-6", &body)
    };
    assert!(count("a") < 700 && count("b") > count("a") + 1000);
}

#[test]
fn reasoning_counts_for_as_long_as_the_model_keeps_it() {
    let sealed = "x".repeat(20_000);
    let user = json!({ "role": "user", "content": "Go" });
    let openai = json!({ "type": "reasoning", "encrypted_content": sealed, "summary": [] });
    let claude =
        json!({ "role": "assistant", "content": [{ "type": "thinking", "signature": sealed }] });
    let gemini = json!({ "role": "model", "parts": [{ "thought_signature": sealed }] });
    for (wire, reasoning, forgets, keeps) in [
        (Wire::Responses, openai, "gpt-5", "gpt-5.6"),
        (Wire::Anthropic, claude, "claude-sonnet-4-5", "claude-opus-4-5"),
        (Wire::Gemini, gemini, "gemini-3-pro-preview", "gemini-3.6-flash"),
    ] {
        let (same_turn, next_turn) = (
            history(wire, json!([user, reasoning])),
            history(wire, json!([user, reasoning, user])),
        );
        assert!((3000..5000).contains(&tokens(wire, forgets, &same_turn)), "{forgets}");
        assert!(tokens(wire, forgets, &next_turn) < 50, "{forgets}");
        assert!((3000..5000).contains(&tokens(wire, keeps, &next_turn)), "{keeps}");
        assert_eq!(estimate(wire, keeps, &next_turn).unmeasured, None);
    }
}

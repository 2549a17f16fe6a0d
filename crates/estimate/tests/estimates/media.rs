use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use sekisho_estimate::Wire::{self, Anthropic, Chat, Gemini, Responses};
use serde_json::{Value, json};

use crate::{ask, part, tokens};

pub(crate) fn attach(wire: Wire, media_type: &str, bytes: &[u8]) -> Value {
    let data = BASE64_STANDARD.encode(bytes);
    let url = format!("data:{media_type};base64,{data}");
    let attachment = match wire {
        Chat => json!({ "type": "image_url", "image_url": { "url": url } }),
        Responses => json!({ "type": "input_file", "file_data": url }),
        Anthropic => {
            json!({ "type": "document", "source": { "type": "base64", "media_type": media_type, "data": data } })
        }
        Gemini => {
            json!({ "inline_data": { "mime_type": media_type, "data": BASE64_URL_SAFE_NO_PAD.encode(bytes) } })
        }
    };
    part(wire, attachment)
}

pub(crate) fn png(width: u32, height: u32) -> Vec<u8> {
    [
        &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..],
        &width.to_be_bytes(),
        &height.to_be_bytes(),
        &[0xff; 3000],
    ]
    .concat()
}

/// The attachment costs `expected`, and a few tokens of markup.
#[track_caller]
fn check(wire: Wire, model: &str, body: &Value, expected: u64) {
    let added = tokens(wire, model, body) - tokens(wire, model, &ask(wire, ""));
    assert!((expected..expected + 5).contains(&added), "{model}: {added}, not {expected}");
}

#[test]
fn images_cost_what_each_provider_s_formula_says() {
    for (wire, model, (width, height), expected) in [
        (Chat, "gpt-4o", (1024, 1024), 85 + 4 * 170),
        (Chat, "gpt-4o", (2048, 4096), 85 + 6 * 170),
        (Chat, "gpt-4o-mini", (500, 500), 2833 + 5667),
        (Responses, "gpt-5-mini", (320, 320), 120),
        (Responses, "gpt-5.6", (3200, 3200), 12_000),
        (Anthropic, "claude-haiku-4-5", (1000, 1000), 36 * 36),
        (Anthropic, "claude-haiku-4-5", (4000, 3000), 1568),
        (Anthropic, "claude-opus-5", (4000, 3000), 4784),
        (Gemini, "gemini-2.0-flash", (300, 300), 258),
        (Gemini, "gemini-2.0-flash", (960, 540), 7 * 258),
        (Gemini, "gemini-3-pro-preview", (800, 800), 33 * 33),
    ] {
        check(wire, model, &attach(wire, "image/png", &png(width, height)), expected);
    }
}

#[test]
fn a_lower_detail_costs_less() {
    let mut body = attach(Chat, "image/png", &png(1024, 1024));
    body["messages"][0]["content"][0]["image_url"]["detail"] = "low".into();
    check(Chat, "gpt-4o", &body, 85);
    let mut body = attach(Gemini, "image/png", &png(800, 800));
    body["generationConfig"] = json!({ "media_resolution": "MEDIA_RESOLUTION_LOW" });
    check(Gemini, "gemini-3-pro-preview", &body, 16 * 16);
}

#[test]
fn an_image_that_cannot_be_read_counts_as_a_photograph() {
    check(Anthropic, "claude-haiku-4-5", &attach(Anthropic, "image/png", b"\x89PNG"), 1568);
}

#[test]
fn audio_and_video_cost_by_the_second() {
    let header = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\xe8\x03\0\0\xe8\x03\0\0\x01\0\x08\0data\0\0\0\0";
    let minute = [&header[..], &[0; 60_000]].concat();
    check(Gemini, "gemini-2.5-pro", &attach(Gemini, "audio/wav", &minute), 60 * 32);
    let audio = json!({ "type": "input_audio", "input_audio": { "data": BASE64_STANDARD.encode(&minute) } });
    check(Chat, "gpt-audio", &part(Chat, audio), 60 * 10);

    let film = [&b"\x1a\x45\xdf\xa3\x44\x89\x88"[..], &60_000f64.to_be_bytes()].concat();
    let mut body = attach(Gemini, "video/webm", &film);
    check(Gemini, "gemini-3-pro-preview", &body, 60 * 70);
    body["contents"][0]["parts"][0]["videoMetadata"] = json!({ "fps": 5 });
    check(Gemini, "gemini-3-pro-preview", &body, 5 * 60 * 70);
}

#[test]
fn a_pdf_costs_its_pages_and_its_text() {
    let count = |pages: usize, lines: usize| {
        let text = "BT (Payment is due within 30 days of the date above.) Tj ET\n".repeat(lines);
        let file = format!(
            "%PDF-1.4\n{}1 0 obj <<>> stream\n{text}endstream",
            "<</Type /Page>>".repeat(pages)
        );
        tokens(
            Anthropic,
            "claude-haiku-4-5",
            &attach(Anthropic, "application/pdf", file.as_bytes()),
        )
    };
    assert!((15_500..16_500).contains(&count(10, 0)));
    assert!((1200..2000).contains(&(count(10, 100) - count(10, 0))));
}

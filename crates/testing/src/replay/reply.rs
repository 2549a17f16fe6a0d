//! A provider's reply, as a recording keeps it.

use std::collections::HashMap;

use sekisho_gate::TappedReply;
use sekisho_protocol::Json;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::placeholders::Placeholders;

/// Where an event has the next piece of a text, in any of the four APIs.
const PIECES: [&str; 9] = [
    "/candidates/0/content/parts/0/text",
    "/choices/0/delta/content",
    "/choices/0/delta/reasoning",
    "/choices/0/delta/reasoning_content",
    "/choices/0/delta/tool_calls/0/function/arguments",
    "/delta",
    "/delta/partial_json",
    "/delta/text",
    "/delta/thinking",
];
/// What tells the texts of one reply apart.
const TEXT_IDS: [&str; 8] = [
    "/candidates/0/content/parts/0/thought",
    "/choices/0/delta/tool_calls/0/index",
    "/choices/0/index",
    "/content_index",
    "/index",
    "/output_index",
    "/summary_index",
    "/type",
];
/// Events that differ in these alone are alike.
const NOISE: [&str; 2] = ["obfuscation", "sequence_number"];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) status: u16,
    content_type: Option<String>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Json(Json),
    Events(Vec<Event>),
    Text(Json),
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    /// A string if it is not JSON.
    data: Json,
}

impl Reply {
    pub(super) fn keep(tapped: TappedReply, placeholders: &Placeholders) -> Self {
        let text = String::from_utf8_lossy(&tapped.body);
        let mut body = match serde_json::from_str(&text) {
            // Gemini's stream, without `alt=sse`.
            Ok(Json::Array(chunks)) => {
                let events = chunks.into_iter().map(|data| Event { event: None, data });
                Body::Json(joined(events.collect()).into_iter().map(|event| event.data).collect())
            }
            Ok(json) => Body::Json(json),
            Err(_) => match events(&text) {
                events if events.is_empty() => Body::Text(json!(text)),
                events => Body::Events(joined(events)),
            },
        };
        body.edit(|json| placeholders.put_in(json));
        Self { status: tapped.status, content_type: tapped.content_type, body }
    }

    pub(super) fn play(mut self, placeholders: &Placeholders) -> TappedReply {
        self.body.edit(|json| placeholders.fill(json));
        let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
        let event = |Event { event, data }: &Event| {
            let name = event.as_ref().map(|name| format!("event: {name}\n")).unwrap_or_default();
            format!("{name}data: {}\n\n", text(data))
        };
        let body = match &self.body {
            Body::Json(json) => json.to_string(),
            Body::Text(json) => text(json),
            Body::Events(events) => events.iter().map(event).collect(),
        };
        TappedReply { status: self.status, content_type: self.content_type, body: body.into() }
    }
}

impl Body {
    fn edit(&mut self, edit: impl Fn(&mut Json)) {
        match self {
            Self::Json(json) | Self::Text(json) => edit(json),
            Self::Events(events) => events.iter_mut().for_each(|event| edit(&mut event.data)),
        }
    }
}

/// Every provider puts an event's data on one line.
fn events(stream: &str) -> Vec<Event> {
    let (mut events, mut event) = (Vec::new(), None);
    for (field, value) in stream.lines().filter_map(|line| line.split_once(':')) {
        match field {
            "event" => event = Some(value.trim().to_owned()),
            "data" => {
                let data = serde_json::from_str(value).unwrap_or_else(|_| json!(value.trim()));
                events.push(Event { event: event.take(), data });
            }
            _ => {}
        }
    }
    events
}

/// Moves each text whole into the first event that has a piece of it, since a path or a secret that
/// is cut in two could not be replaced. Events that this leaves alike become one.
fn joined(mut events: Vec<Event>) -> Vec<Event> {
    let (mut firsts, mut emptied) = (HashMap::new(), vec![false; events.len()]);
    for position in 0..events.len() {
        for pointer in PIECES {
            let data = &mut events[position].data;
            let id = json!(TEXT_IDS.map(|id| data.pointer(id))).to_string();
            let Some(Json::String(piece)) = data.pointer_mut(pointer) else { continue };
            let first = *firsts.entry((pointer, id)).or_insert(position);
            let piece = std::mem::take(piece);
            if let Some(Json::String(text)) = events[first].data.pointer_mut(pointer) {
                text.push_str(&piece);
            }
            emptied[position] |= first != position;
        }
    }
    let gist = |event: &Event| {
        let mut data = event.data.clone();
        data.as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, _| !NOISE.contains(&&**key)));
        data
    };
    let mut events: Vec<_> = events.into_iter().zip(emptied).collect();
    events.dedup_by(|later, earlier| later.1 && earlier.1 && gist(&later.0) == gist(&earlier.0));
    events.into_iter().map(|(event, _)| event).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_path_that_a_stream_cuts_up_is_moved_all_the_same() {
        let piece = |index: u8, text: char| {
            let delta = json!({ "type": "input_json_delta", "partial_json": text });
            let data = json!({ "type": "content_block_delta", "index": index, "delta": delta });
            format!("event: content_block_delta\r\ndata: {data}\r\n\r\n")
        };
        let first = "/cell/7/staging/a".chars().map(|text| piece(0, text));
        let body: String = first.chain("ok".chars().map(|text| piece(1, text))).collect();
        let tapped = TappedReply { status: 200, content_type: None, body: body.into() };

        let kept = Reply::keep(tapped, &Placeholders::new(Path::new("/cell/7"), &[]));
        let played = kept.play(&Placeholders::new(Path::new("/cell/12"), &[]));

        let events = events(str::from_utf8(&played.body).unwrap());
        let texts: Vec<_> = events.iter().map(|it| &it.data["delta"]["partial_json"]).collect();
        assert_eq!(texts, ["/cell/12/staging/a", "", "ok", ""]);
    }
}

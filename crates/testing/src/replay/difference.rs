//! Compares what was recorded with what is sent now.

use std::time::Duration;

use regex::Regex;
use sekisho_protocol::Json;
use similar::TextDiff;

use super::edit_strings;

const MAX_LINES: usize = 40;
const MAX_LINE_CHARACTERS: usize = 240;

/// Takes the day of the recording and the day of the replay for the same, at any time of day.
pub(super) struct Comparer(Option<Regex>);

impl Comparer {
    pub(super) fn new(recorded_on: &str, today: &str) -> Self {
        let time = r"(?-u)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?";
        let pattern = format!("({}|{today}){time}", regex::escape(recorded_on));
        Self(Regex::new(&pattern).ok().filter(|_| !recorded_on.is_empty()))
    }

    pub(super) fn is_same(&self, recorded: &Json, sent: &Json) -> bool {
        recorded == sent || self.undated(recorded) == self.undated(sent)
    }

    pub(super) fn difference(&self, recorded: &Json, sent: &Json) -> String {
        let [recorded, sent] = [recorded, sent].map(|json| {
            let (mut json, mut text) = (self.undated(json), String::new());
            json.sort_all_objects();
            flatten(&json, "", &mut text);
            text
        });
        let diff =
            TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&recorded, &sent);
        let diff = diff.unified_diff().context_radius(1).header("recorded", "now").to_string();
        let mut lines = diff.lines().filter(|line| !line.starts_with("@@"));
        let mut shown: Vec<_> = lines.by_ref().take(MAX_LINES).collect();
        shown.extend(lines.next().map(|_| "…"));
        shown.join("\n")
    }

    fn undated(&self, json: &Json) -> Json {
        let mut json = json.clone();
        if let Some(dates) = &self.0 {
            edit_strings(&mut json, &|text| *text = dates.replace_all(text, "<today>").into());
        }
        json
    }
}

/// A line for each value and for each line of a text, with its path in front.
fn flatten(json: &Json, path: &str, lines: &mut String) {
    match json {
        Json::Object(fields) if !fields.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().for_each(|(key, it)| flatten(it, &format!("{path}{dot}{key}"), lines));
        }
        Json::Array(items) if !items.is_empty() => {
            let items = items.iter().enumerate();
            items.for_each(|(index, item)| flatten(item, &format!("{path}[{index}]"), lines));
        }
        Json::String(text) => {
            for line in text.split('\n') {
                let characters: Vec<_> = line.replace('\r', "\\r").chars().chain([' ']).collect();
                for part in characters.chunks(MAX_LINE_CHARACTERS) {
                    lines.extend([path, ": ", &String::from_iter(part), "\n"]);
                }
            }
        }
        _ => lines.extend([path, " = ", &json.to_string(), "\n"]),
    }
}

//! Forms that the script posts to the API as JSON.
//!
//! A control's `name` is its path in the body, as a JSON list, and its `data-as` says how to read
//! its value. The controls within a `data-for` count only with the button of that value.

use maud::{Markup, html};
use sekisho_protocol::Json;
use serde::Serialize;
use serde_json::json;

pub(crate) enum Control<'a> {
    Line,
    Text,
    Integer,
    Number,
    /// One of these values, each with its label.
    Choice(Vec<(String, &'a Json)>),
    Json,
    File,
    Files,
    Folder,
}

pub(crate) struct Field<'a> {
    pub(crate) path: &'a [&'a str],
    pub(crate) label: &'a str,
    pub(crate) control: Control<'a>,
    pub(crate) presence: Presence,
    pub(crate) help: Option<&'a str>,
}

pub(crate) enum Presence {
    Required,
    /// It is sent even if it is empty.
    Always,
    /// It is left out if it is empty. The text says what then applies.
    Optional(String),
}

impl Control<'_> {
    pub(crate) fn yes_or_no() -> Self {
        Self::Choice(vec![("yes".into(), &Json::Bool(true)), ("no".into(), &Json::Bool(false))])
    }
}

/// Each button names where it posts to in its `formaction`, and what to say then in `data-done`.
pub(crate) fn form(id: &str, class: &str, content: Markup) -> Markup {
    html! {
        form class=(class) method="post" novalidate data-key=(id) {
            (content)
            p.problem role="alert" data-keep {}
        }
    }
}

pub(crate) fn fixed(key: &str, value: impl Serialize) -> Markup {
    html! { input type="hidden" name=(exact([key])) value=(exact(value)) data-as="json"; }
}

impl maud::Render for Field<'_> {
    fn render(&self) -> Markup {
        let name = exact(self.path);
        let is_required = matches!(self.presence, Presence::Required);
        let otherwise = match &self.presence {
            Presence::Optional(text) => Some(text),
            _ => None,
        };
        let is_kept = matches!(self.presence, Presence::Always);
        html! {
            label.field {
                span { (self.label) @if is_required { " " small { "required" } } }
                @match &self.control {
                    Control::Line => {
                        input name=(name) data-as="text" required[is_required]
                            placeholder=[otherwise];
                    }
                    Control::Text => {
                        textarea name=(name) data-as="text" data-always[is_kept] rows="1"
                            required[is_required] placeholder=[otherwise] {}
                    }
                    Control::Json => {
                        textarea.mono name=(name) data-as="json" rows="3" spellcheck="false"
                            required[is_required] placeholder=[otherwise] {}
                    }
                    Control::Integer | Control::Number => {
                        @let is_whole = matches!(self.control, Control::Integer);
                        @let step = if is_whole { "1" } else { "any" };
                        input type="number" name=(name) data-as="number" step=(step)
                            required[is_required] placeholder=[otherwise];
                    }
                    Control::Choice(choices) => {
                        select name=(name) data-as="json" required[is_required] {
                            option value="" { (otherwise.map_or("Choose…", |text| text)) }
                            @for (label, value) in choices {
                                option value=(exact(value)) { (label) }
                            }
                        }
                    }
                    Control::File | Control::Files | Control::Folder => {
                        input type="file" name=(name) data-as="files" required[is_required]
                            multiple[matches!(self.control, Control::Files)]
                            webkitdirectory[matches!(self.control, Control::Folder)];
                        @if let Some(text) = otherwise {
                            small { "If you choose none: " code { (text) } }
                        }
                    }
                }
                @if let Some(help) = self.help { small { (help) } }
            }
        }
    }
}

/// JSON in printable ASCII, which comes through the page unchanged whatever it spells.
fn exact(value: impl Serialize) -> String {
    let spell = |unit| match char::from_u32(u32::from(unit)) {
        Some(plain @ ' '..='~') => plain.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json!(value).to_string().encode_utf16().map(spell).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_posted_as_it_is_and_not_as_it_is_shown() {
        let name = "pay[\u{202e}請求\u{1f600}\"\u{7f}]";
        let written = super::exact(name);
        assert_eq!(sekisho_insight::text::inert(&written), written);
        assert_eq!(serde_json::from_str::<String>(&written).unwrap(), name);
    }
}

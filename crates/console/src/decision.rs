//! What a person is asked to decide: the very content, and the ways to answer.

use maud::{Markup, html};
use sekisho_engine::TaskState;
use sekisho_insight::inbox::{Kind, Verb, choices};
use sekisho_protocol::{Json, Value};

use crate::{
    form::{Control, Field, Presence, fixed, form},
    format::time,
    status::Look,
    url,
    view::View,
};

impl View<'_> {
    /// All of it follows from the task's occasion, so a live update leaves it alone.
    pub(crate) fn decision(&self, task: &TaskState) -> Markup {
        let (run, kind) = (self.run, Kind::of(task));
        let issued = task.issued.as_ref();
        let (title, lead) = match kind {
            Kind::Question => ("Question", task.question().unwrap_or_default()),
            Kind::Escalation => ("Escalated", "This job could not go on, and asks what to do."),
            Kind::Unknown => (
                "Outcome unknown",
                "This job cannot be undone, and may have taken effect. Find out whether it did.",
            ),
        };
        let item = issued.and_then(|it| it.task.item.as_ref()).filter(|_| kind != Kind::Question);
        let with = issued.into_iter().flat_map(|it| &it.task.with);
        html! {
            article.card.notice.wait data-key=(task.occasion().to_string()) data-keep
                data-decision {
                header {
                    div.row {
                        (Look::from(task.status()).mark())
                        h2 { (title) }
                        span.crumbs {
                            a href=(url::run(run.id)) {
                                (run.start.workflow) " " span.mono { (run.id.to_string()) }
                            }
                            (self.task_link(&task.name))
                        }
                    }
                    @if let Some(since) = task.ended_at.or(issued.map(|it| it.at)) {
                        small { (time(since)) }
                    }
                }
                div.body {
                    p.lead { (lead) }
                    @if let Some(refusal) = &task.refusal { (self.refusal(refusal)) }
                    @if let Some(item) = item { (self.value("item", item)) }
                    @for (name, value) in with.filter(|(_, value)| **value != Value::Null) {
                        (self.value(name, value))
                    }
                }
                (form("decide", "body decide", self.controls(task)))
            }
        }
    }

    fn controls(&self, task: &TaskState) -> Markup {
        let (kind, choices) = (Kind::of(task), choices(task));
        let issued = task.issued.as_ref().map(|issued| &issued.task);
        let feedback = Field {
            path: &["feedback"],
            label: "Feedback, if you reject",
            control: Control::Text,
            presence: Presence::Optional("What should change?".to_owned()),
            help: None,
        };
        let result = |key, label, presence| {
            html! { (Field { path: &[key], label, control: Control::Json, presence, help: None }) }
        };
        html! {
            (fixed("job", &task.name))
            (fixed("on", task.occasion()))
            (fixed("by", "the console"))
            @for choice in choices {
                @let fields = match (choice, issued.and_then(|it| it.answer_schema.as_ref())) {
                    (Verb::Answer, Some(schema)) => Some(self.answer(schema)),
                    (Verb::Answer, None) => {
                        Some(result("answer", "A result, if you answer for it", Presence::Required))
                    }
                    (Verb::Done, _) => {
                        let hint = "JSON, if another job reads it".to_owned();
                        Some(result("result", "Its result, if it took effect", Presence::Optional(hint)))
                    }
                    (Verb::Reject, _) => Some(html! { (feedback) }),
                    _ => None,
                };
                @if let Some(fields) = fields {
                    fieldset.fields data-for=(name(*choice)) { (fields) }
                }
            }
            div.row {
                @for (rank, choice) in choices.iter().enumerate() {
                    // Where nobody knows what happened, no answer is the expected one.
                    @let is_expected = rank == 0 && kind != Kind::Unknown;
                    @let (operation, label, done) = wording(*choice, kind);
                    button.primary[is_expected].danger[*choice == Verb::Reject]
                        formaction=(url::api(self.run.id, operation)) data-done=(done)
                        name=[(operation == "resolve").then_some(r#"["choice"]"#)]
                        value=(name(*choice)) data-as="text" { (label) }
                }
                @if let Some(issued) = issued.filter(|_| kind == Kind::Question) {
                    small.last {
                        "Counts only for this content: "
                        span.mono { (format!("{:.12}", issued.content())) }
                    }
                }
            }
        }
    }

    /// A field for each property of an object, and one for anything else.
    fn answer(&self, schema: &Json) -> Markup {
        let properties = schema["properties"].as_object().filter(|it| !it.is_empty());
        let is_required = |name: &str| {
            schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
        };
        html! {
            @if let Some(properties) = properties {
                (fixed("answer", serde_json::json!({})))
                @for (name, property) in properties {
                    (field(&["answer", name], name, property, is_required(name)))
                }
            } @else {
                (field(&["answer"], "Answer", schema, true))
            }
            details.more { summary { "The schema that it must fit" } (self.json("schema", schema)) }
        }
    }
}

fn field<'a>(path: &'a [&'a str], name: &'a str, schema: &'a Json, is_required: bool) -> Field<'a> {
    let label = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let control = match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => Control::Choice(values.iter().map(|it| (label(it), it)).collect()),
        (_, Some("string")) => Control::Text,
        (_, Some("integer")) => Control::Integer,
        (_, Some("number")) => Control::Number,
        (_, Some("boolean")) => Control::yes_or_no(),
        _ => Control::Json,
    };
    let presence = match control {
        _ if !is_required => Presence::Optional("optional".to_owned()),
        // Whether an empty string will do is for the schema to say.
        Control::Text => Presence::Always,
        _ => Presence::Required,
    };
    let help = schema["description"].as_str();
    let help = help.or(matches!(control, Control::Json).then_some("As JSON."));
    Field { path, label: name, control, presence, help }
}

fn name(choice: Verb) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().to_owned()
}

/// The API's operation, the button's label, and what is said once it is done.
fn wording(choice: Verb, kind: Kind) -> (&'static str, &'static str, &'static str) {
    match (choice, kind) {
        (Verb::Approve, _) => ("approve", "Approve", "Approved."),
        (Verb::Reject, _) => ("reject", "Reject", "Rejected."),
        (Verb::Answer, _) => ("answer", "Answer", "Answered."),
        (Verb::Done, _) => ("resolve", "It took effect", "Recorded as done."),
        (Verb::Retry, Kind::Unknown) => {
            ("resolve", "It did not: run it again", "Running it again.")
        }
        (Verb::Retry, _) => ("resolve", "Try again", "Trying again."),
        (Verb::Fail, _) => ("resolve", "It did not: give up", "Recorded as not done."),
    }
}

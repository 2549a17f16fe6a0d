//! The turns between a task and its answer. It is saved, so that a repair turn can go on with it.

use std::path::PathBuf;

use sekisho_protocol::{Brief, Json, Usage, UsageReport, UsageStatus};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    answer::{Answer, Form},
    attach::{self, Delivery},
    gate, instructions, say,
    tools::Toolbox,
    wire::{self, Part, Reply, Request},
};

const MAX_TURNS: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Conversation {
    /// In the API's own form, so that reasoning and its signatures go back as they came.
    messages: Vec<Json>,
    inputs: Vec<(String, Delivery)>,
    used_a_tool: bool,
    schema_was_rejected: bool,
    /// The files that the last answer became.
    pub(crate) handed_in: Vec<PathBuf>,
}

impl Conversation {
    pub(crate) fn open(brief: &Brief, form: &Form) -> Self {
        let (mut parts, inputs) = attach::inputs(brief);
        // Models follow a task best when it comes after the material.
        parts.push(Part::Text(instructions::task(brief, form)));
        Self {
            messages: vec![wire::of(brief).user(&parts)],
            inputs,
            used_a_tool: false,
            schema_was_rejected: false,
            handed_in: Vec::new(),
        }
    }

    pub(crate) fn reject(&mut self, brief: &Brief, violations: &str) {
        self.messages.push(wire::of(brief).user(&[Part::Text(instructions::repair(violations))]));
    }

    pub(crate) async fn until_answered(
        &mut self,
        brief: &Brief,
        form: &Form<'_>,
    ) -> Result<Answer, Error> {
        let wire = wire::of(brief);
        let toolbox = Toolbox::open(brief).await?;
        for _ in 0..MAX_TURNS {
            let Reply { messages, text, calls, refusal } = self.ask(brief, form, &toolbox).await?;
            self.messages.extend(messages);
            if let Some(reason) = refusal {
                return Ok(Answer::refused("model_refused", &reason));
            }
            if calls.is_empty() {
                return form.read(&text);
            }
            if !text.trim().is_empty() {
                say("activity", &text);
            }
            let mut media = Vec::new();
            let results = toolbox.call_all(calls, &mut media).await;
            self.used_a_tool |=
                results.iter().any(|(call, output)| output.is_ok() && !toolbox.delegates(call));
            self.messages.extend(wire.results(&results));
            // Not every API takes an image as a tool's result, but all take one from the user.
            if !media.is_empty() {
                self.messages.push(wire.user(&media));
            }
        }
        Err(Error::TooManyTurns(MAX_TURNS))
    }

    async fn ask(
        &mut self,
        brief: &Brief,
        form: &Form<'_>,
        toolbox: &Toolbox,
    ) -> Result<Reply, Error> {
        let wire = wire::of(brief);
        say("activity", &format!("asking {}/{}", brief.provider, brief.model));
        loop {
            let schema = form.schema_for_provider().filter(|_| !self.schema_was_rejected);
            let request = Request {
                brief,
                system: &instructions::system(brief, form),
                messages: &self.messages,
                tools: toolbox.definitions(),
                schema,
            };
            match gate::post(brief.api, &wire.path(&brief.model), &wire.body(&request)).await {
                // Providers have limits that they do not publish. The prompt holds the schema too.
                Err(Error::Rejected { status: 400 | 422 | 500, message })
                    if schema.is_some() && blames_the_schema(&message) =>
                {
                    say("activity", &format!("asking without an enforced schema: {message}"));
                    self.schema_was_rejected = true;
                }
                reply => return wire.reply(&reply?),
            }
        }
    }

    /// An input counts as used unless the model says otherwise, or cannot have seen it.
    pub(crate) fn report(&self, answer: &Answer) -> UsageReport {
        let usage = |(name, delivery): &(String, Delivery)| {
            let claim = answer.input_problems.iter().find(|problem| problem.name == *name);
            let (status, note) = match (delivery, claim) {
                (Delivery::Unreadable(cause), _) => (UsageStatus::Unreadable, Some(cause.as_str())),
                (Delivery::Empty, _) => (UsageStatus::NotUsed, Some("it is empty")),
                (_, Some(claim)) => return claim.clone(),
                (Delivery::ByPath, None) if !self.used_a_tool => {
                    (UsageStatus::NotUsed, Some("the model was given its path, and did not look"))
                }
                (Delivery::Attached | Delivery::ByPath, None) => (UsageStatus::Used, None),
            };
            Usage { name: name.clone(), status, note: note.map(str::to_owned) }
        };
        UsageReport { inputs: self.inputs.iter().map(usage).collect() }
    }
}

fn blames_the_schema(message: &str) -> bool {
    let message = message.to_lowercase();
    ["schema", "grammar", "response_format", "output_config", "output format"]
        .iter()
        .any(|word| message.contains(word))
}

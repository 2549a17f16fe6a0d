//! Reading what a CLI prints.

use std::{mem, str::FromStr, sync::Arc};

use indexmap::IndexMap;
use schemars::JsonSchema;
use sekisho_protocol::Json;
use serde::Deserialize;

use crate::{Definition, template::Text};

const MAX_FINAL_MESSAGE_MIB: usize = 16;

/// What one kind of JSON line means. The first rule that matches a line applies.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AgentOutputRule")]
pub(crate) struct Rule {
    /// Fields, by dotted path, and the values that they must have.
    #[serde(default)]
    when: IndexMap<String, Json>,
    /// What to show in the job's log.
    log: Option<Text<Field>>,
    /// The final message, in place of any earlier message or error.
    r#final: Option<Text<Field>>,
    /// A piece of a final message that arrives in pieces.
    final_part: Option<Text<Field>>,
    /// Why it failed. This fails the job, whatever the exit code.
    error: Option<Text<Field>>,
    /// The name of the conversation, for `resume`.
    session: Option<Text<Field>>,
}

/// `a.b ?? c.0`: the first of these dotted paths that leads to something.
#[derive(Debug, PartialEq)]
struct Field(Vec<String>);

impl FromStr for Field {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let paths: Vec<_> = text.split("??").map(|path| path.trim().to_owned()).collect();
        if paths.iter().any(|path| path.is_empty() || path.contains([' ', '[', '('])) {
            return Err("write a dotted path, such as `message.content.0.text`");
        }
        Ok(Self(paths))
    }
}

impl Field {
    fn read(&self, event: &Json) -> Json {
        let mut values = self.0.iter().map(|path| at(event, path));
        values.find(|value| !value.is_null()).cloned().unwrap_or_default()
    }
}

fn at<'a>(event: &'a Json, path: &str) -> &'a Json {
    path.split('.').fold(event, |value, step| match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    })
}

/// What a CLI has said in one turn.
#[derive(Debug)]
pub struct Transcript {
    definition: Arc<Definition>,
    message: Option<String>,
    too_long: Option<String>,
    /// Pieces of a message, held back so that the log shows it whole.
    unlogged: String,
    error: Option<String>,
    session: Option<String>,
}

impl Transcript {
    pub fn new(definition: Arc<Definition>) -> Self {
        Self {
            definition,
            message: None,
            too_long: None,
            unlogged: String::new(),
            error: None,
            session: None,
        }
    }

    /// Takes a line of standard output, and gives what to show for it in the log.
    pub fn feed(&mut self, line: &str) -> Option<String> {
        let line = line.trim_end_matches(['\r', '\n']);
        if self.definition.output.is_empty() {
            if self.message.is_some() {
                self.append("\n");
            }
            self.append(line);
            return Some(line.to_owned());
        }
        match serde_json::from_str(line) {
            Ok(event @ Json::Object(_)) => self.read(&event),
            _ => not_blank(line),
        }
    }

    pub fn final_message(&self) -> Option<&str> {
        self.message.as_deref().map(str::trim_end).filter(|message| !message.is_empty())
    }

    /// The CLI said that it failed, whatever its exit code.
    pub fn error(&self) -> Option<&str> {
        self.too_long.as_deref().or(self.error.as_deref())
    }

    pub(crate) fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    fn read(&mut self, event: &Json) -> Option<String> {
        let definition = Arc::clone(&self.definition);
        let matches = |rule: &&Rule| rule.when.iter().all(|(path, value)| at(event, path) == value);
        let rule = definition.output.iter().find(matches)?;
        let fill =
            |text: &Option<Text<Field>>| Some(text.as_ref()?.fill(|field| field.read(event)));

        if let Some(session) = fill(&rule.session) {
            // It goes on a command line, where it must not read as an option.
            self.session = not_blank(&session).filter(|session| !session.starts_with('-'));
        }
        if let Some(message) = fill(&rule.r#final) {
            (self.message, self.error) = (None, None);
            self.append(&message);
        }
        let error = fill(&rule.error);
        let log = fill(&rule.log).or_else(|| Some(format!("error: {}", error.as_ref()?)));
        self.error = error.or(self.error.take());
        if let Some(part) = fill(&rule.final_part) {
            if self.append(&part) {
                self.unlogged.push_str(&part);
            }
            return log;
        }
        let lines = [Some(mem::take(&mut self.unlogged)), log];
        let lines: Vec<_> = lines.iter().flatten().filter_map(|line| not_blank(line)).collect();
        not_blank(&lines.join("\n"))
    }

    /// Says whether there was room.
    fn append(&mut self, text: &str) -> bool {
        let message = self.message.get_or_insert_default();
        let fits = message.len() + text.len() <= MAX_FINAL_MESSAGE_MIB << 20;
        if fits {
            message.push_str(text);
        } else {
            self.too_long = Some(format!(
                "its final message is over {MAX_FINAL_MESSAGE_MIB} MiB: have it write a file instead"
            ));
        }
        fits
    }
}

fn not_blank(text: &str) -> Option<String> {
    Some(text.trim_end()).filter(|text| !text.is_empty()).map(str::to_owned)
}

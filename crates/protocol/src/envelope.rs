//! A message as it is stored, printed and handed to jobs.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::Error as _};
use serde_json::{Error, json, value::RawValue};

use crate::{
    Accepted, Body, Direction, FileRef, IdempotencyKey, Json, Message, MessageId, RunId, SchemaName,
};

const PROTOCOL: u32 = 1;
const RUNNER: &str = "runner";
/// Starts the name of every schema that is ours rather than a workflow's.
const OWN_SCHEMA: &str = "sekisho.";
const OWN_SCHEMA_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Envelope {
    pub protocol: u32,
    pub seq: u64,
    pub message_id: MessageId,
    pub correlation_id: RunId,
    pub causation_id: Option<MessageId>,
    pub links: Vec<MessageId>,
    pub sender: String,
    pub recipient: String,
    pub message_type: MessageType,
    pub schema: String,
    pub schema_version: u32,
    pub idempotency_key: Option<IdempotencyKey>,
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    #[schemars(with = "Option<String>")]
    pub deadline: Option<Timestamp>,
    pub payload: Json,
    pub files: Vec<FileRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageType {
    Task,
    Result,
    Refusal,
    Event,
}

impl SchemaName {
    /// Of one of Sekisho's own messages.
    pub fn own(name: &str) -> Self {
        Self { name: format!("{OWN_SCHEMA}{name}"), version: OWN_SCHEMA_VERSION }
    }
}

impl Message {
    /// One line of JSON.
    pub fn to_line(&self) -> String {
        serde_json::to_string(&Envelope::from(self)).expect("an envelope is plain JSON")
    }

    pub fn from_line(line: &str) -> Result<Self, Error> {
        parse::<Stored>(line)?.try_into()
    }
}

impl From<&Message> for Envelope {
    fn from(message: &Message) -> Self {
        let own = SchemaName::own;
        let (mut files, mut deadline) = (Vec::new(), None);
        let (message_type, schema, payload) = match &message.body {
            Body::Task(task) => {
                files.extend(task.with.values().flat_map(|value| value.files()).cloned());
                (MessageType::Task, own("task"), json!(task))
            }
            Body::Result(accepted) => {
                (files, deadline) = (accepted.files.clone(), accepted.deadline);
                let (schema, result) = (accepted.schema.clone(), &accepted.result);
                let payload =
                    if schema == SchemaName::outputs() { json!(result) } else { result.to_json() };
                (MessageType::Result, schema, payload)
            }
            Body::Refusal(refusal) => (MessageType::Refusal, own("refusal"), json!(refusal)),
            Body::Event(event) => {
                let mut tagged = json!(event);
                let schema = own(tagged["event"].as_str().unwrap_or_default());
                (MessageType::Event, schema, tagged["payload"].take())
            }
        };
        let (sender, recipient) = match &message.direction {
            Direction::Within => (RUNNER.to_owned(), RUNNER.to_owned()),
            Direction::To(task) => (RUNNER.to_owned(), task.to_string()),
            Direction::From(task) => (task.to_string(), RUNNER.to_owned()),
        };
        Self {
            protocol: PROTOCOL,
            seq: message.id.seq,
            message_id: message.id,
            correlation_id: message.id.run,
            causation_id: message.cause,
            links: message.links.clone(),
            sender,
            recipient,
            message_type,
            schema: schema.name,
            schema_version: schema.version,
            idempotency_key: message.key,
            timestamp: message.timestamp,
            deadline,
            payload,
            files,
        }
    }
}

/// What reading needs of an [`Envelope`]. It borrows from the line, and leaves the payload unparsed
/// until its type is known: a journal is read whole for every look at its run.
#[derive(Deserialize)]
struct Stored<'a> {
    protocol: u32,
    message_id: MessageId,
    causation_id: Option<MessageId>,
    links: Vec<MessageId>,
    #[serde(borrow)]
    sender: Cow<'a, str>,
    #[serde(borrow)]
    recipient: Cow<'a, str>,
    message_type: MessageType,
    #[serde(borrow)]
    schema: Cow<'a, str>,
    schema_version: u32,
    idempotency_key: Option<IdempotencyKey>,
    timestamp: Timestamp,
    deadline: Option<Timestamp>,
    #[serde(borrow)]
    payload: &'a RawValue,
    files: Vec<FileRef>,
}

impl TryFrom<Stored<'_>> for Message {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        let Stored { schema, schema_version: version, files, deadline, .. } = stored;
        let payload = stored.payload.get();
        let own_schema = schema.strip_prefix(OWN_SCHEMA).filter(|_| version == OWN_SCHEMA_VERSION);
        let body = match (stored.protocol, stored.message_type, own_schema) {
            (PROTOCOL, MessageType::Task, Some("task")) => Body::Task(parse(payload)?),
            (PROTOCOL, MessageType::Refusal, Some("refusal")) => Body::Refusal(parse(payload)?),
            (PROTOCOL, MessageType::Event, Some(name)) => Body::Event(parse(
                &[r#"{"event":""#, name, r#"","payload":"#, payload, "}"].concat(),
            )?),
            (PROTOCOL, MessageType::Result, _) => {
                let result = match own_schema {
                    Some("outputs") => parse(payload)?,
                    _ => parse::<Json>(payload)?.into(),
                };
                let schema = SchemaName { name: schema.into_owned(), version };
                Body::Result(Arc::new(Accepted { schema, result, files, deadline }))
            }
            (protocol, ..) => {
                return Err(Error::custom(format_args!(
                    "{schema}@{version} of protocol {protocol} needs a newer Sekisho"
                )));
            }
        };
        let direction = match (&*stored.sender, &*stored.recipient) {
            (RUNNER, RUNNER) => Direction::Within,
            (RUNNER, task) => Direction::To(task.parse().map_err(Error::custom)?),
            (task, _) => Direction::From(task.parse().map_err(Error::custom)?),
        };
        Ok(Self {
            id: stored.message_id,
            cause: stored.causation_id,
            links: stored.links,
            direction,
            key: stored.idempotency_key,
            timestamp: stored.timestamp,
            body,
        })
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    let mut reader = serde_json::Deserializer::from_str(text);
    // Values were held to a depth when they came in, but an envelope adds to it.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}

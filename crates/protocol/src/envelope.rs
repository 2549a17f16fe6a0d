//! A message as it is stored, printed and handed to jobs.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::Error as _};
use serde_json::{Error, from_value, json};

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
        let mut reader = serde_json::Deserializer::from_str(line);
        // Values were held to a depth when they came in, but an envelope adds to it.
        reader.disable_recursion_limit();
        Envelope::deserialize(&mut reader)?.try_into()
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

impl TryFrom<Envelope> for Message {
    type Error = Error;

    fn try_from(envelope: Envelope) -> Result<Self, Error> {
        let Envelope { schema, schema_version: version, payload, files, deadline, .. } = envelope;
        let own_schema = schema.strip_prefix(OWN_SCHEMA).filter(|_| version == OWN_SCHEMA_VERSION);
        let body = match (envelope.protocol, envelope.message_type, own_schema) {
            (PROTOCOL, MessageType::Task, Some("task")) => Body::Task(from_value(payload)?),
            (PROTOCOL, MessageType::Refusal, Some("refusal")) => {
                Body::Refusal(from_value(payload)?)
            }
            (PROTOCOL, MessageType::Event, Some(name)) => {
                let tagged = Json::from_iter([("event", name.into()), ("payload", payload)]);
                Body::Event(from_value(tagged)?)
            }
            (PROTOCOL, MessageType::Result, _) => {
                let schema = SchemaName { name: schema, version };
                let result = if schema == SchemaName::outputs() {
                    from_value(payload)?
                } else {
                    payload.into()
                };
                Body::Result(Arc::new(Accepted { schema, result, files, deadline }))
            }
            (protocol, ..) => {
                return Err(Error::custom(format_args!(
                    "{schema}@{version} of protocol {protocol} needs a newer Sekisho"
                )));
            }
        };
        let direction = match (&*envelope.sender, &*envelope.recipient) {
            (RUNNER, RUNNER) => Direction::Within,
            (RUNNER, task) => Direction::To(task.parse().map_err(Error::custom)?),
            (task, _) => Direction::From(task.parse().map_err(Error::custom)?),
        };
        Ok(Self {
            id: envelope.message_id,
            cause: envelope.causation_id,
            links: envelope.links,
            direction,
            key: envelope.idempotency_key,
            timestamp: envelope.timestamp,
            body,
        })
    }
}

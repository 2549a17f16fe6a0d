//! Messages in the JSON format of CloudEvents 1.0.

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sekisho_protocol::{Envelope, IdempotencyKey, Json, Message, MessageId, MessageType, RunId};
use serde::Serialize;

/// All but what a URI leaves unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `data` is the payload, and the rest of the envelope is in attributes, which can only be scalars.
#[derive(Serialize)]
pub struct CloudEvent {
    specversion: &'static str,
    id: MessageId,
    source: String,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    time: Timestamp,
    datacontenttype: &'static str,
    dataschema: String,
    /// The `sequence` extension orders by text.
    sequence: String,
    correlationid: RunId,
    #[serde(skip_serializing_if = "Option::is_none")]
    causationid: Option<MessageId>,
    sender: String,
    recipient: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotencykey: Option<IdempotencyKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<String>,
    data: Json,
}

impl From<&Message> for CloudEvent {
    fn from(message: &Message) -> Self {
        let envelope = Envelope::from(message);
        let schema = utf8_percent_encode(&envelope.schema, RESERVED);
        Self {
            specversion: "1.0",
            id: envelope.message_id,
            source: format!("urn:sekisho:run:{}", envelope.correlation_id),
            r#type: match envelope.message_type {
                MessageType::Event => envelope.schema.clone(),
                other => format!("sekisho.{other}"),
            },
            subject: message.subject().map(ToString::to_string),
            time: envelope.timestamp,
            datacontenttype: "application/json",
            dataschema: format!("urn:sekisho:schema:{schema}:{}", envelope.schema_version),
            sequence: format!("{:020}", envelope.seq),
            correlationid: envelope.correlation_id,
            causationid: envelope.causation_id,
            sender: envelope.sender,
            recipient: envelope.recipient,
            idempotencykey: envelope.idempotency_key,
            deadline: envelope.deadline,
            links: as_text(&envelope.links),
            files: as_text(&envelope.files),
            data: envelope.payload,
        }
    }
}

fn as_text(list: &[impl Serialize]) -> Option<String> {
    (!list.is_empty()).then(|| serde_json::json!(list).to_string())
}

//! Conveniences for OTLP's generated types.

use jiff::Timestamp;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value::Value},
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span, Status, status::StatusCode},
};

use crate::settings;

/// A job chooses some of the names that spans carry.
const MAX_NAME_BYTES: usize = 256;

pub(crate) fn request(
    resource: &settings::Resource,
    spans: Vec<Span>,
) -> ExportTraceServiceRequest {
    let attributes =
        resource.iter().map(|(key, value)| attribute(key, Value::StringValue(value.clone())));
    let scope = InstrumentationScope {
        name: "sekisho".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Default::default()
    };
    ExportTraceServiceRequest {
        resource_spans: vec![ResourceSpans {
            resource: Some(Resource { attributes: attributes.collect(), ..Default::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..Default::default() }],
            ..Default::default()
        }],
    }
}

pub(crate) fn text(key: &str, value: impl ToString) -> KeyValue {
    attribute(key, Value::StringValue(clipped(value.to_string())))
}

pub(crate) fn count(key: &str, value: impl TryInto<i64>) -> KeyValue {
    attribute(key, Value::IntValue(value.try_into().unwrap_or(i64::MAX)))
}

pub(crate) fn amount(key: &str, value: impl Into<f64>) -> KeyValue {
    attribute(key, Value::DoubleValue(value.into()))
}

pub(crate) fn flag(key: &str, value: bool) -> KeyValue {
    attribute(key, Value::BoolValue(value))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}

pub(crate) fn clipped(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

pub(crate) fn nanos(time: Timestamp) -> u64 {
    time.as_nanosecond().try_into().unwrap_or_default()
}

pub(crate) fn fail(span: &mut Span, error_type: impl ToString) {
    let message = clipped(error_type.to_string());
    span.attributes.push(text("error.type", &message));
    span.status = Some(Status { code: StatusCode::Error.into(), message });
}

/// It may have begun by another machine's clock.
pub(crate) fn ended(span: Span, at: Timestamp) -> Span {
    Span { end_time_unix_nano: nanos(at).max(span.start_time_unix_nano), ..span }
}

//! The trace of a run that is already in the journal.

use std::mem;

use sekisho_protocol::{Body, Event, Message, RunStatus};
use serde::Serialize;

use crate::{
    otlp,
    settings::{Reader, variable},
    spans::Spans,
};

const BATCH_SPANS: usize = 512;

/// Turns a run's messages into requests in OTLP's JSON encoding.
#[derive(Default)]
pub struct Transcriber(Option<Spans>);

impl Transcriber {
    /// Returns a request when there are enough spans for one.
    pub fn push(&mut self, message: &Message) -> Option<impl Serialize + use<>> {
        if let Body::Event(Event::RunStarted(start)) = &message.body {
            self.0 = Some(Spans::new(message.id.run, start));
        }
        let spans = self.0.as_mut()?;
        spans.apply(message);
        (spans.ended.len() >= BATCH_SPANS).then(|| take_request(spans))
    }

    /// The rest. What a dead Runner left open ends as interrupted.
    pub fn finish(self, has_live_owner: bool) -> Option<impl Serialize> {
        let mut spans = self.0?;
        if !has_live_owner {
            spans.end_sitting(RunStatus::Interrupted);
        }
        (!spans.ended.is_empty()).then(|| take_request(&mut spans))
    }
}

fn take_request(spans: &mut Spans) -> impl Serialize + use<> {
    otlp::request(&Reader::new(&variable).resource(), mem::take(&mut spans.ended))
}

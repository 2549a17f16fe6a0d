//! Trace and span ids. They are hashes of message ids, so every process comes to the same ones.

use hex::FromHex;
use sekisho_protocol::{Digest, MessageId, RunId, RunStart, TraceContext};

pub(crate) type SpanId = [u8; 8];

/// The trace that a run belongs to.
#[derive(Clone)]
pub(crate) struct Trace {
    pub id: [u8; 16],
    pub parent: Option<Parent>,
    pub state: Option<String>,
}

/// The span that started the run.
#[derive(Clone, Copy)]
pub(crate) struct Parent {
    pub span: SpanId,
    pub is_sampled: bool,
}

impl Trace {
    pub(crate) fn of(run: RunId, start: &RunStart) -> Self {
        let own = || Self { id: hash(&["trace", &run.to_string()]), parent: None, state: None };
        start.trace.as_ref().and_then(Self::parse).unwrap_or_else(own)
    }

    /// As W3C Trace Context has it, a later version may add fields.
    fn parse(context: &TraceContext) -> Option<Self> {
        let mut fields = context.traceparent.split('-');
        let [version] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
        let id = <[u8; 16]>::from_hex(fields.next()?).ok()?;
        let span = SpanId::from_hex(fields.next()?).ok()?;
        let [flags] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
        let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
        (is_whole && id != [0; 16] && span != [0; 8]).then(|| Self {
            id,
            parent: Some(Parent { span, is_sampled: flags & 1 == 1 }),
            state: context.tracestate.clone(),
        })
    }

    pub(crate) fn context(&self, span: SpanId, is_sampled: bool) -> TraceContext {
        let (trace, span, flags) = (hex::encode(self.id), hex::encode(span), u8::from(is_sampled));
        let traceparent = format!("00-{trace}-{span}-{flags:02x}");
        TraceContext { traceparent, tracestate: self.state.clone() }
    }
}

/// What this process was given as `TRACEPARENT` and `TRACESTATE`, unless it is malformed.
pub fn inherited() -> Option<TraceContext> {
    let variable = crate::settings::variable;
    let given =
        TraceContext { traceparent: variable("TRACEPARENT")?, tracestate: variable("TRACESTATE") };
    let trace = Trace::parse(&given)?;
    trace.parent.map(|parent| trace.context(parent.span, parent.is_sampled))
}

/// Of the sitting or the attempt that begins with this message.
pub(crate) fn span_of(message: MessageId) -> SpanId {
    hash(&["span", &message.to_string()])
}

pub(crate) fn span_of_send(attempt: MessageId, number: u64) -> SpanId {
    hash(&["send", &attempt.to_string(), &number.to_string()])
}

fn hash<const N: usize>(parts: &[&str]) -> [u8; N] {
    let Digest(digest) = Digest::of_parts(parts);
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_parent_counts() {
        let (trace, span) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
        let sampled = |traceparent: String| {
            Some(Trace::parse(&TraceContext { traceparent, tracestate: None })?.parent?.is_sampled)
        };

        assert_eq!(sampled(format!("00-{trace}-{span}-03")), Some(true));
        assert_eq!(sampled(format!("01-{trace}-{span}-00-more")), Some(false));
        assert_eq!(sampled(format!("00-{trace}-{span}-01-more")), None);
        assert_eq!(sampled(format!("ff-{trace}-{span}-01")), None);
        assert_eq!(sampled(format!("00-{:032}-{span}-01", 0)), None);
        assert_eq!(sampled(format!("00-{trace}-{:016}-01", 0)), None);
        assert_eq!(sampled(format!("00-{trace}-日本-01")), None);
    }
}

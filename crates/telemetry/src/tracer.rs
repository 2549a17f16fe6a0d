//! What a Runner uses: the export of a sitting's spans, and the context that its jobs are handed.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use sekisho_protocol::{Message, MessageId, RunId, RunStart, TraceContext};

use crate::{
    context::{Trace, span_of},
    exporter::Exporter,
    settings::{Reader, Settings, variable},
    spans::Spans,
};

/// A process that holds many sittings reports an outage once, and the next only after a recovery.
static HAS_REPORTED: AtomicBool = AtomicBool::new(false);

/// Says what is wrong with the variables, the first time.
fn settings(say: &mut dyn FnMut(&str)) -> Option<&'static Settings> {
    static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
    let read = || {
        let mut reader = Reader::new(&variable);
        let settings = reader.settings();
        reader.warnings.iter().for_each(|warning| say(warning));
        settings
    };
    SETTINGS.get_or_init(read).as_ref()
}

/// Exports the spans that end during one sitting.
pub struct Tracer {
    settings: &'static Settings,
    run: RunId,
    spans: Spans,
    exporter: Exporter,
}

impl Tracer {
    /// `None` unless this run is to be exported. `say` tells the user of trouble.
    pub fn start(run: RunId, start: &RunStart, say: &mut dyn FnMut(&str)) -> Option<Self> {
        let settings = settings(say).filter(|it| it.sampler.takes(&Trace::of(run, start)))?;
        let exporter = Exporter::start(settings);
        let exporter =
            exporter.inspect_err(|it| report(settings, run, &it.to_string(), say)).ok()?;
        Some(Self { settings, run, spans: Spans::new(run, start), exporter })
    }

    /// Takes in a message of an earlier sitting, to learn which spans are still open.
    pub fn recall(&mut self, message: &Message) {
        self.spans.apply(message);
        self.spans.ended.clear();
    }

    /// Never waits.
    pub fn committed(&mut self, messages: &[Message], say: &mut dyn FnMut(&str)) {
        for message in messages {
            self.spans.apply(message);
            self.spans.ended.drain(..).for_each(|span| self.exporter.push(span));
        }
        if let Some(reason) = self.exporter.loss() {
            report(self.settings, self.run, reason, say);
        }
    }

    /// Waits a moment for the last spans to be delivered.
    pub fn finish(self, say: &mut dyn FnMut(&str)) {
        match self.exporter.finish() {
            Some(reason) => report(self.settings, self.run, &reason, say),
            None => HAS_REPORTED.store(false, Ordering::Relaxed),
        }
    }
}

fn report(settings: &Settings, run: RunId, reason: &str, say: &mut dyn FnMut(&str)) {
    if !HAS_REPORTED.swap(true, Ordering::Relaxed) {
        // The rest of the URL may hold a credential.
        let collector = settings.url.origin().ascii_serialization();
        say(&format!(
            "spans did not reach the collector at {collector}: {reason}. \
             The run is not affected, and `sekisho messages {run} --format otlp` prints its trace"
        ));
    }
}

/// Gives each attempt of a run the context for its own spans.
pub struct Propagator(Handing);

enum Handing {
    Own {
        trace: Trace,
        is_sampled: bool,
    },
    /// Where Sekisho makes no spans, a job continues the trace that the run was given, if any.
    Given(Option<TraceContext>),
}

impl Propagator {
    pub fn new(run: RunId, start: &RunStart, say: &mut dyn FnMut(&str)) -> Self {
        Self(match settings(say) {
            Some(settings) => {
                let trace = Trace::of(run, start);
                Handing::Own { is_sampled: settings.sampler.takes(&trace), trace }
            }
            None => Handing::Given(start.trace.clone()),
        })
    }

    pub fn variables(&self, attempt: MessageId) -> impl Iterator<Item = (&'static str, String)> {
        let context = match &self.0 {
            Handing::Own { trace, is_sampled } => {
                Some(trace.context(span_of(attempt), *is_sampled))
            }
            Handing::Given(context) => context.clone(),
        };
        context.into_iter().flat_map(|TraceContext { traceparent, tracestate }| {
            let state = tracestate.map(|state| ("TRACESTATE", state));
            [("TRACEPARENT", traceparent)].into_iter().chain(state)
        })
    }
}

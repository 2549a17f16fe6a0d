//! Exports a sitting's spans, where the environment asks for that.

use sekisho_engine::Run;
use sekisho_protocol::Message;
use sekisho_telemetry::Tracer;

use crate::Runner;

pub(crate) struct Tracing(Option<Tracer>);

impl Tracing {
    /// To be called before the sitting's first commit. A test of a workflow is never exported.
    pub(crate) fn start(runner: &mut Runner, run: &Run) -> Self {
        if runner.options.rehearsal.is_some() {
            return Self(None);
        }
        let mut tracer = Tracer::start(run.id, &run.start, &mut |it| runner.observer.notice(it));
        if let Some(tracer) = &mut tracer {
            // If the journal cannot be read, the commit that follows says so.
            let earlier = runner.store.messages(run.id, 0).map_while(Result::ok);
            earlier.for_each(|message| tracer.recall(&message));
        }
        Self(tracer)
    }

    pub(crate) fn committed(&mut self, runner: &mut Runner, messages: &[Message]) {
        if let Some(tracer) = &mut self.0 {
            tracer.committed(messages, &mut |it| runner.observer.notice(it));
        }
    }

    pub(crate) fn finish(self, runner: &mut Runner) {
        if let Some(tracer) = self.0 {
            tracer.finish(&mut |it| runner.observer.notice(it));
        }
    }
}

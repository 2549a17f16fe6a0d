//! The table of tools.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::model::{self, ToolAnnotations};
use schemars::JsonSchema;
use sekisho_protocol::Json;
use serde::{Serialize, de::DeserializeOwned};

use super::{Context, check, fit::Fitted, inspect, internal, read, start};
use crate::{Code, Result};

type Call = dyn Fn(Arc<Context>, Json) -> BoxFuture<'static, Result<Json>> + Send + Sync;

pub(super) struct Tool {
    pub definition: model::Tool,
    pub call: Box<Call>,
}

pub(super) fn all() -> Vec<Tool> {
    let acts = || ToolAnnotations::new().read_only(false).destructive(true);
    vec![
        tool(
            "workflows",
            start::workflows,
            "List the workflows that `start` may run, with their inputs.",
        ),
        tool("check", check::check, "Find the mistakes in a workflow, without running it."),
        tool(
            "start",
            start::start,
            "Start a workflow, and return its run's id at once. The run may spend money and act \
             on the world, and goes on if you disconnect. Give a `key` to make a repeat harmless.",
        )
        .annotated(acts().idempotent(false).open_world(true)),
        tool("cancel", start::cancel, "Stop a run of one of `workflows`. A person can resume it.")
            .annotated(acts().idempotent(true).open_world(false)),
        tool("runs", inspect::runs, "List runs, newest first, with their status and cost."),
        tool(
            "show",
            inspect::show,
            "Show how a run stands, with each job's status and result. It can wait for the run to stop.",
        ),
        tool(
            "why",
            inspect::why,
            "Explain why a run or job stopped: the first cause, its layer, the evidence and the fix.",
        ),
        tool(
            "trace",
            inspect::trace,
            "List a run's attempts and model calls in causal order, with time, tokens and cost.",
        ),
        tool(
            "inbox",
            inspect::inbox,
            "List what waits for a person. Only they can decide it, with `sekisho inbox` or the console.",
        ),
        tool(
            "logs",
            read::logs,
            "Read what a job printed, by default the end of its latest attempt.",
        ),
        tool("files", read::files, "List the files that a run's jobs delivered."),
        tool(
            "read",
            read::read,
            "Read a page of a file that a job delivered or was given, or of its whole result.",
        ),
    ]
}

/// A tool that only reads, unless it is [`Tool::annotated`].
fn tool<A, R, F>(name: &'static str, work: fn(Arc<Context>, A) -> F, about: &'static str) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: Serialize + JsonSchema + 'static,
    F: Future<Output = Result<R>> + Send + 'static,
{
    let definition = model::Tool::new(name, about, model::JsonObject::new())
        .with_input_schema::<A>()
        .with_output_schema::<Fitted<R>>()
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false));
    let call = move |context, arguments| {
        let answer = async move {
            let arguments = serde_json::from_value(arguments).map_err(|error| {
                Code::Malformed.because(format!("the arguments do not fit `{name}`: {error}"))
            })?;
            let answer = work(context, arguments).await?;
            serde_json::to_value(Fitted { answer, truncated: false }).map_err(internal)
        };
        answer.boxed()
    };
    Tool { definition, call: Box::new(call) }
}

impl Tool {
    fn annotated(self, annotations: ToolAnnotations) -> Self {
        Self { definition: self.definition.with_annotations(annotations), ..self }
    }
}

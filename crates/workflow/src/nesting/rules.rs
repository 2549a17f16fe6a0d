//! What belongs to a run as a whole, and so is the outermost workflow's to say.

use sekisho_protocol::Api;

use super::Loader;
use crate::{diagnostic::Code, source::FileId, syntax};

/// Each input is followed through the workflow on its own.
const MAX_INPUTS: usize = 256;

impl Loader<'_> {
    /// False if the workflow is too large to go on with.
    pub(super) fn check_inner(&mut self, file: FileId, workflow: &syntax::Workflow) -> bool {
        let jobs = workflow.jobs.entries().filter_map(|(_, job)| job.get());
        let of_jobs = jobs
            .flat_map(|job| [("remember", job.remember.span()), ("stop_if", job.stop_if.span())]);
        for (key, span) in of_jobs.chain([("state", workflow.state.span())]) {
            let Some(span) = span else { continue };
            let message =
                format!("a sub-workflow cannot have `{key}`, which is about the whole run");
            let fix =
                "move it to the outermost workflow, and pass values through `inputs` and `outputs`";
            self.problems.add(Code::MisplacedKey, span, message, fix);
        }
        for (key, span) in
            [("notify", workflow.notify.span()), ("schedule", workflow.schedule.span())]
        {
            let Some(span) = span else { continue };
            let message = format!("`{key}` does nothing in a sub-workflow");
            self.problems.add(Code::IgnoredKey, span, message, "set it in the outermost workflow");
        }
        self.join_providers(file, workflow);

        let excess = workflow.inputs.entries().nth(MAX_INPUTS);
        if let Some((name, _)) = excess {
            let message = format!("a sub-workflow may have at most {MAX_INPUTS} inputs");
            self.problems.add(
                Code::TooLarge,
                name.span,
                message,
                "gather some in one of the type `json`",
            );
        }
        excess.is_none()
    }

    /// A run has one gate, so a provider's name means the same in all its files.
    fn join_providers(&mut self, file: FileId, workflow: &syntax::Workflow) {
        for (name, provider) in workflow.providers.entries() {
            let Some(provider) = provider.get() else { continue };
            let other = match self.declared.get(&name.value) {
                Some((same, _)) if same == provider => continue,
                Some((_, other)) => format!("in `{}`", self.files.path(*other).unwrap_or_default()),
                None if Api::of_built_in(&name.value).is_some() => "built in".to_owned(),
                None => {
                    self.declared.insert(name.value.clone(), (provider.clone(), file));
                    continue;
                }
            };
            let message = format!("another provider called `{}` is {other}", name.value);
            let fix = "rename this one, or declare the very same in the outermost workflow";
            self.problems.add(Code::NameCollision, name.span, message, fix);
        }
    }
}

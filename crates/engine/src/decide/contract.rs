//! Holds a job's contract against results that no attempt of that job was verified for: a
//! fallback's, a person's, or one from another run.

use sekisho_protocol::{Accepted, Refusal, Value, code};
use sekisho_workflow::JobIndex;

use super::{At, Engine};

impl Engine {
    /// The jobs whose word a task's result stands for: its own, and any fallback that gave it.
    pub(super) fn answerable(&self, at: At) -> Vec<JobIndex> {
        let performer = self.performer(at);
        if performer == at.job { vec![at.job] } else { vec![at.job, performer] }
    }

    /// Whether a result passes the schemas and checks of all that are answerable for it.
    pub(super) fn check_result(&mut self, at: At, result: &Value) -> Result<(), Refusal> {
        for job in self.answerable(at) {
            let definition = self.definitions[job].clone();
            let reply = &definition.reply;
            if let Some(violation) =
                reply.schema.iter().flat_map(|it| it.validate(&result.to_json())).next()
            {
                return Err(code::SCHEMA_VIOLATION
                    .because(format!("the result breaks its schema: {violation}")));
            }
            if !reply.checks.is_empty() {
                let scope = self.scope_with_result(at, job, result);
                if let Some(failure) = reply.checks.iter().find_map(|check| check.failure(&scope.0))
                {
                    return Err(code::CHECK_FAILED.because(failure));
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_declared_files(&self, at: At, accepted: &Accepted) -> bool {
        let mut declared = self.definition(at).reply.files.iter();
        declared.all(|pattern| accepted.files.iter().any(|file| pattern.matches(&file.name)))
    }
}

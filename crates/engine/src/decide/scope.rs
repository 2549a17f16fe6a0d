//! What expressions see.

use std::sync::Arc;

use sekisho_contract::{EvalError, Expr, Template};
use sekisho_protocol::{Accepted, Refusal, Value, code};
use sekisho_workflow::JobIndex;
use serde_json::json;

use super::{At, Engine};
use crate::{JobState, Phase, Run, TaskState};

pub(super) struct Scope(pub(super) Vec<(&'static str, Value)>);

impl Scope {
    pub(super) fn set(&mut self, name: &'static str, value: Value) {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, value));
    }

    fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.0.iter_mut().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// `key` is where the expression stands in the job.
    pub(super) fn eval(&self, key: &str, expr: &Expr) -> Result<Value, Refusal> {
        expr.eval(&self.0).map_err(failed(key))
    }

    pub(super) fn eval_if_present(&self, key: &str, expr: &Expr) -> Result<Value, Refusal> {
        expr.eval_if_present(&self.0).map_err(failed(key))
    }

    pub(super) fn holds(&self, key: &str, expr: &Expr) -> Result<bool, Refusal> {
        expr.holds(&self.0).map_err(failed(key))
    }

    pub(super) fn render(&self, key: &str, template: &Template) -> Result<String, Refusal> {
        template.render(&self.0).map_err(failed(key))
    }
}

fn failed(key: &str) -> impl FnOnce(EvalError) -> Refusal {
    move |error| {
        let refusal =
            code::EXPRESSION_FAILED.because(format!("`{key}` could not be evaluated: {error}"));
        refusal.with_context(json!({ "key": key }))
    }
}

pub(super) fn constants(run: &Run) -> [(&'static str, Value); 2] {
    let start = &run.start;
    let about = json!({ "id": run.id, "key": start.key, "date": start.date });
    [("inputs", Value::map(start.inputs.clone())), ("run", about.into())]
}

impl Engine {
    /// All but `with` and `result`.
    pub(super) fn scope(&mut self, at: At) -> Scope {
        let performer = self.definition(at).clone();
        let mut scope = self.scope_over(at.job, performer.needed());
        if let (true, Some(Value::Map(jobs))) =
            (self.performer(at) != at.job, scope.get_mut("jobs"))
        {
            Arc::make_mut(jobs)
                .insert(self.definitions[at.job].name.clone(), task_view(self.task(at)));
        }
        scope.set("item", self.task(at).item.clone().unwrap_or_default());
        scope
    }

    /// What any job of the same workflow as `sibling` sees, with these under `jobs`.
    pub(super) fn scope_over(
        &mut self,
        sibling: JobIndex,
        jobs: impl Iterator<Item = JobIndex>,
    ) -> Scope {
        let jobs = Value::map(jobs.map(|job| (self.definitions[job].name.clone(), self.view(job))));
        let mut scope = Scope(self.constants.to_vec());
        scope.set("jobs", jobs);
        scope.set("state", Value::map(self.run.state.clone()));
        if let Some(inputs) = self.inner_inputs(sibling) {
            scope.set("inputs", inputs);
        }
        scope
    }

    /// What `job` sees once a task has its result. It is the task's own job, or its fallback.
    pub(super) fn scope_with_result(&mut self, at: At, job: JobIndex, result: &Value) -> Scope {
        let definition = self.definitions[job].clone();
        let (mut scope, with) = if job == self.performer(at) {
            (self.scope(at), self.task(at).issued.as_ref().map(|issued| issued.task.with.clone()))
        } else {
            // The task holds the fallback's inputs, so the job's own are worked out again.
            let mut scope = self.scope_over(job, definition.needed());
            scope.set("item", self.task(at).item.clone().unwrap_or_default());
            let with = self.inputs_of(at, &definition, &scope).ok();
            (scope, with)
        };
        scope.set("with", Value::map(with.unwrap_or_default()));
        scope.set("result", result.clone());
        scope
    }

    pub(super) fn condition_holds(&mut self, job: JobIndex) -> Result<bool, Refusal> {
        let definition = self.definitions[job].clone();
        let condition = definition.condition.as_ref();
        condition.map_or(Ok(true), |condition| self.scope(At::whole(job)).holds("if", condition))
    }

    /// `jobs.NAME`.
    pub(super) fn view(&mut self, job: JobIndex) -> Value {
        let state = &self.run.jobs[job];
        match state.whole.phase {
            Phase::Gathered => self.lanes[job].view.get_or_insert_with(|| each_view(state)).clone(),
            _ if state.outline.each => each_view(state),
            _ => task_view(&state.whole),
        }
    }
}

fn each_view(job: &JobState) -> Value {
    let items = || job.items.values();
    let results = items().filter_map(TaskState::accepted).map(|accepted| accepted.result.clone());
    let refusals = items().filter(|item| item.refusal.is_some()).map(refusal_view);
    Value::map([
        ("status", status_view(&job.whole)),
        ("results", Value::list(results)),
        ("refusals", Value::list(refusals)),
        ("items", Value::list(items().map(task_view))),
        ("refusal", refusal_view(&job.whole)),
    ])
}

fn task_view(task: &TaskState) -> Value {
    let accepted = task.accepted();
    let key = task.name.item.clone().map(|key| ("key", Value::String(key)));
    Value::map(key.into_iter().chain([
        ("status", status_view(task)),
        ("result", accepted.map(|accepted| accepted.result.clone()).unwrap_or_default()),
        ("files", accepted.map_or_else(|| Value::Map(Default::default()), |it| files_view(it))),
        ("refusal", refusal_view(task)),
    ]))
}

pub(super) fn files_view(accepted: &Accepted) -> Value {
    Value::map(accepted.files.iter().map(|file| (&file.name, file.clone().into())))
}

fn status_view(task: &TaskState) -> Value {
    // A fallback looks at a task that is pending again, but only so that the fallback can run.
    let status = task.refused_status().unwrap_or_else(|| task.status());
    status.to_string().as_str().into()
}

fn refusal_view(task: &TaskState) -> Value {
    json!(task.refusal).into()
}

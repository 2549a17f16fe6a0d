//! Writes the task message for an attempt, and sends it on its way.

use std::{sync::Arc, time::Duration};

use indexmap::IndexMap;
use jiff::Timestamp;
use sekisho_protocol::{
    Body, Digest, Direction, IdempotencyKey, Refusal, SchemaName, Task, Value, code,
};
use sekisho_workflow::{Job, JobIndex, Kind, Workspace};
use serde_json::json;

use super::{At, Engine, nesting::check_inputs, scope::Scope};
use crate::{Launch, TaskState, WorkspaceSource};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);

struct Prepared {
    task: Task,
    key: IdempotencyKey,
    workspace: Option<WorkspaceSource>,
    scope: Scope,
}

impl Engine {
    pub(super) fn issue(&mut self, at: At) {
        let Prepared { task, key, workspace, scope } = match self.prepare(at) {
            Ok(prepared) => prepared,
            Err(refusal) => return self.refuse_unissued(at, refusal),
        };
        let (name, task) = (self.task(at).name.clone(), Arc::new(task));
        self.emit(
            Direction::To(name.clone()),
            Some(key),
            self.sources(at),
            Body::Task(task.clone()),
        );
        let message = self.step.messages.last().expect("it was just emitted").clone();
        let job = self.definition(at).clone();
        if let Kind::Workflow(plan) = &job.kind {
            return self.enter(at, plan);
        }
        if self.follow_precedent(at) || task.question.is_some() {
            return;
        }
        let state = self.task(at);
        let spent = self.run.sends_of(state).map(|send| (send.model_name(), send.spend()));
        let launch = Launch {
            schema: schema_name(&job),
            job,
            scope: scope.0,
            spent: spent.collect(),
            pause: retry_pause(state.retries),
            message,
            name,
            task,
            workspace,
        };
        self.dispatch(at, Box::new(launch));
    }

    fn prepare(&mut self, at: At) -> Result<Prepared, Refusal> {
        self.check_deadlines(at)?;
        let job = self.definition(at).clone();
        let mut scope = self.scope(at);
        let with = self.inputs_of(at, &job, &scope)?;
        scope.set("with", Value::map(with.clone()));

        let env = job.process.env.iter().map(|(name, template)| {
            let text = scope.render(&format!("env.{name}"), template)?;
            Ok((name.clone(), text))
        });
        let state = self.task(at);
        let mut task = Task {
            round: self.job(at.job).round,
            attempt: state.issued.as_ref().map_or(1, |issued| issued.task.attempt + 1),
            fallback: state.fallback.clone(),
            item: state.item.clone(),
            with,
            env: env.collect::<Result<_, Refusal>>()?,
            model: None,
            prompt: None,
            question: None,
            answer_schema: None,
        };
        match &job.kind {
            Kind::Run(_) => {}
            Kind::Workflow(inner) => check_inputs(inner, &task.with)?,
            Kind::Ask(question) => {
                task.question = Some(scope.render("ask", question)?);
                task.answer_schema = job.reply.schema.as_ref().map(|schema| schema.json().clone());
            }
            Kind::Agent(agent) => {
                task.model = Some(agent.model.to_string());
                task.prompt = Some(scope.render("prompt", &agent.prompt)?);
            }
        }
        let key = self.idempotency_key(at, &scope)?;
        Ok(Prepared { task, key, workspace: self.workspace(at, &scope)?, scope })
    }

    pub(super) fn inputs_of(
        &self,
        at: At,
        job: &Job,
        scope: &Scope,
    ) -> Result<IndexMap<String, Value>, Refusal> {
        let mut with = bind(job, scope)?;
        with.extend(self.loop_inputs(at.job));
        Ok(with)
    }

    fn idempotency_key(&self, at: At, scope: &Scope) -> Result<IdempotencyKey, Refusal> {
        let job = self.definition(at);
        let digest = match &job.once {
            Some(once) => Digest::of_parts(&[
                "once",
                &job.plan().name,
                &job.name,
                &once_text(scope.eval("once", once)?)?,
            ]),
            None => {
                let (task, round) =
                    (self.task(at).name.to_string(), self.job(at.job).round.to_string());
                Digest::of_parts(&["task", &self.run.id.to_string(), &task, &round, &job.name])
            }
        };
        Ok(IdempotencyKey(digest))
    }

    /// Refuses a task that needs a result whose `ttl` has run out.
    pub(super) fn check_deadlines(&self, at: At) -> Result<(), Refusal> {
        let passed = self.first_deadline(at).filter(|&(deadline, _)| deadline < self.now);
        passed.map_or(Ok(()), |(deadline, job)| Err(self.expired(job, deadline)))
    }

    /// Of the results that a task needs, the one that expires first.
    pub(super) fn first_deadline(&self, at: At) -> Option<(Timestamp, JobIndex)> {
        let around = self.outer(at.job).and_then(|outer| self.first_deadline(outer));
        let needed = self.definitions[at.job].needed();
        needed.filter_map(|job| Some((self.job(job).deadline?, job))).chain(around).min()
    }

    pub(super) fn expired(&self, job: JobIndex, deadline: Timestamp) -> Refusal {
        let name = &self.job(job).outline.name;
        let rerun = self.rerun_from(name);
        code::EXPIRED
            .because(format!(
                "the result of `{name}` expired at {deadline:.0}: make a new one with `{rerun}`"
            ))
            .with_context(json!({ "job": name, "deadline": deadline, "rerun": rerun }))
    }

    fn workspace(&self, at: At, scope: &Scope) -> Result<Option<WorkspaceSource>, Refusal> {
        if let Some(clone) = self.job(at.job).clones_to_revise.get(&self.task(at).name.item) {
            return Ok(Some(clone.clone()));
        }
        Ok(Some(match &self.definition(at).process.workspace {
            Workspace::ReadOnly | Workspace::Write => return Ok(None),
            Workspace::Clone { repo, reference } => WorkspaceSource {
                repo: scope.render("workspace.repo", repo)?,
                reference: reference
                    .as_ref()
                    .map(|it| scope.render("workspace.ref", it))
                    .transpose()?,
                patch: None,
            },
            &Workspace::From(job) => {
                let job = self.job(self.definition(at).sibling(job));
                let item = self.task(at).name.item.as_deref().filter(|_| job.outline.each);
                job.task(item).and_then(TaskState::left_clone).ok_or_else(|| {
                    let name = &job.outline.name;
                    code::WORKSPACE_FAILED
                        .because(format!("`{name}` has no clone to hand on to this task"))
                })?
            }
        }))
    }
}

pub(super) fn schema_name(job: &Job) -> SchemaName {
    match job.reply.schema.as_ref().map(|schema| schema.name()) {
        Some(Some((name, version))) => SchemaName { name: name.to_owned(), version },
        Some(None) => SchemaName::inline(&job.name),
        None if matches!(job.kind, Kind::Workflow(_)) => SchemaName::outputs(),
        None => SchemaName::any(),
    }
}

/// An optional input that is not there is null.
fn bind(job: &Job, scope: &Scope) -> Result<IndexMap<String, Value>, Refusal> {
    let mut with = IndexMap::with_capacity(job.with.len());
    for (name, binding) in &job.with {
        let eval = if binding.required { Scope::eval } else { Scope::eval_if_present };
        let value = eval(scope, &format!("with.{name}"), &binding.from)?;
        let schema = binding.schema.as_ref().filter(|_| binding.required || value != Value::Null);
        if let Some(violation) =
            schema.and_then(|it| it.validate(&value.to_json()).into_iter().next())
        {
            return Err(code::INPUT_INVALID
                .because(format!("the input `{name}` does not fit its schema: {violation}"))
                .with_context(json!({ "input": name })));
        }
        with.insert(name.clone(), value);
    }
    Ok(with)
}

/// The same thing must give the same text in every run, whatever a file is called or a map's order.
fn once_text(key: Value) -> Result<String, Refusal> {
    // Every double that is a whole number prints as one, so 7.0 is the same key as 7.
    let whole = if let Value::Number(number) = &key {
        number.as_f64().filter(|_| number.is_f64())
    } else {
        None
    };
    match whole.map(|number| number.to_string()).or_else(|| key.scalar_text()) {
        Some(text) if !text.is_empty() => Ok(text),
        None if key != Value::Null => {
            let mut json = key.to_json_with(&mut |file| json!(file.sha256));
            json.sort_all_objects();
            Ok(json.to_string())
        }
        _ => Err(code::EXPRESSION_FAILED
            .because("`once` gave an empty key, which would stand for every task")),
    }
}

fn retry_pause(retries: u32) -> Duration {
    let doubled = |times| FIRST_RETRY_PAUSE.saturating_mul(2u32.saturating_pow(times));
    retries.checked_sub(1).map_or(Duration::ZERO, doubled).min(LONGEST_RETRY_PAUSE)
}

//! A run as expectations see it.

use indexmap::IndexMap;
use sekisho_engine::{JobState, Run, TaskState};
use sekisho_protocol::{
    Body, Event, FileRef, JobStatus, Json, Message, Refusal, RunStatus, Task, TaskName, Value,
};
use sekisho_runner::Store;
use serde_json::json;

const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Every attempt of every round, of which a [`Run`] keeps only the last.
#[derive(Default)]
pub(crate) struct History(pub(crate) IndexMap<TaskName, Vec<Attempt>>);

pub(crate) struct Attempt {
    pub(crate) task: std::sync::Arc<Task>,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) repairs: u32,
}

impl History {
    pub(crate) fn of(&self, task: &TaskName) -> &[Attempt] {
        self.0.get(task).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn apply(&mut self, message: &Message) {
        let Some(name) = message.subject() else { return };
        let attempts = self.0.entry(name.clone()).or_default();
        match (&message.body, attempts.last_mut()) {
            (Body::Task(task), _) => {
                attempts.push(Attempt { task: task.clone(), refusal: None, repairs: 0 })
            }
            (Body::Refusal(refusal), Some(last)) => {
                last.refusal.get_or_insert_with(|| refusal.clone());
            }
            (Body::Event(Event::Verified(verified)), Some(last)) => last.repairs = verified.repairs,
            // Its `once` key had a result already, so it never started.
            (Body::Event(Event::Reused { .. }), _) => drop(attempts.pop()),
            _ => {}
        }
    }
}

/// Failures that a view shows as not having happened. Only statuses and refusals differ: what a
/// success would have delivered cannot be known.
#[derive(Default)]
pub(crate) struct Spared<'a> {
    pub(crate) tasks: Vec<&'a TaskName>,
    pub(crate) attempts: Vec<&'a Attempt>,
    pub(crate) run_status: Option<RunStatus>,
}

pub(crate) struct View<'a> {
    pub(crate) run: &'a Run,
    pub(crate) history: &'a History,
    /// Without it, files have no `text`.
    pub(crate) store: Option<&'a Store>,
    pub(crate) spared: Spared<'a>,
}

impl View<'_> {
    pub(crate) fn scope(&self) -> Vec<(&'static str, Value)> {
        let run = self.run;
        let (cost, tokens) = (run.spend.cost, run.spend.tokens);
        let status = self.spared.run_status.unwrap_or(run.status);
        let about =
            json!({ "status": status, "date": run.start.date, "cost": cost, "tokens": tokens });
        let sends = run.sends.values().map(|sent| {
            let mut send = json!(sent.send);
            send["job"] = json!(sent.task);
            send
        });
        let variables = [
            ("run", about),
            ("inputs", self.values(&run.start.inputs)),
            ("state", self.values(&run.state)),
            ("jobs", run.jobs.iter().map(|(name, job)| (&**name, self.job(job))).collect()),
            ("sends", sends.collect()),
        ];
        variables.map(|(name, json)| (name, json.into())).into()
    }

    fn job(&self, job: &JobState) -> Json {
        let face = self.run.face_of(job);
        let mut view = self.task(face);
        view["status"] = self.status(face, self.run.status_of(job));
        view["round"] = json!(job.round);
        if job.outline.each || job.outline.on_demand {
            let items = || job.items.values();
            let results = items().filter_map(TaskState::accepted);
            view["results"] = results.map(|accepted| self.value(&accepted.result)).collect();
            view["refusals"] =
                items().filter_map(|item| self.refusal(item)).map(|it| json!(it)).collect();
            view["items"] = items().map(|item| self.task(item)).collect();
        }
        view
    }

    fn task(&self, task: &TaskState) -> Json {
        let accepted = task.accepted();
        let files = accepted.iter().flat_map(|accepted| &accepted.files);
        let attempts = self.history.of(&task.name).iter().map(|attempt| {
            let mut view = self.given(Some(&attempt.task));
            let is_spared = self.spared.attempts.iter().any(|it| std::ptr::eq(*it, attempt));
            let refusal = attempt.refusal.as_ref().filter(|_| !is_spared);
            (view["refusal"], view["repairs"]) = (json!(refusal), json!(attempt.repairs));
            view
        });
        let mut view = self.given(task.issued.as_ref().map(|issued| &*issued.task));
        view["key"] = json!(task.name.item);
        view["status"] = self.status(task, self.run.status_of_task(task));
        view["result"] = json!(accepted.map(|accepted| self.value(&accepted.result)));
        view["files"] = files.map(|file| (&file.name, self.file(file))).collect();
        view["refusal"] = json!(self.refusal(task));
        view["attempts"] = attempts.collect();
        view
    }

    fn status(&self, task: &TaskState, actual: JobStatus) -> Json {
        json!(if self.spared.tasks.contains(&&task.name) { JobStatus::Succeeded } else { actual })
    }

    fn refusal<'t>(&self, task: &'t TaskState) -> Option<&'t Refusal> {
        task.refusal.as_deref().filter(|_| !self.spared.tasks.contains(&&task.name))
    }

    fn given(&self, task: Option<&Task>) -> Json {
        json!({
            "round": task.map(|task| task.round),
            "item": task.and_then(|task| task.item.as_ref()).map(|item| self.value(item)),
            "with": task.map_or(json!({}), |task| self.values(&task.with)),
            "prompt": task.map(|task| &task.prompt),
            "question": task.map(|task| &task.question),
            "fallback": task.map(|task| &task.fallback),
        })
    }

    fn values(&self, values: &IndexMap<String, Value>) -> Json {
        values.iter().map(|(name, value)| (name, self.value(value))).collect()
    }

    fn value(&self, value: &Value) -> Json {
        value.to_json_with(&mut |file| self.file(file))
    }

    fn file(&self, file: &FileRef) -> Json {
        let (mut view, mut bytes) = (json!(file), Vec::new());
        if let Some(store) = self.store.filter(|_| file.size <= MAX_TEXT_BYTES)
            && store.copy_file(file, &mut bytes).is_ok()
            && let Ok(text) = String::from_utf8(bytes)
        {
            view["text"] = text.into();
        }
        view
    }
}

//! A rerun's use of the run before it.

use std::collections::HashSet;

use sekisho_protocol::{Event, RunId, TaskName, code};
use sekisho_workflow::{JobIndex, Options, Plan, load};
use serde_json::json;

use super::{At, Engine};
use crate::{
    JobState, Prospect, Run, TaskState,
    edited::{edited_jobs, with_users},
    graph::Graph,
};

pub(super) struct Precedent {
    run: Run,
    /// For each job of the outermost workflow, whether it is at or after `--from`.
    redone: Vec<bool>,
    /// The paths of the jobs whose definitions have changed since.
    edited: HashSet<String>,
    /// The paths of the jobs that took effect in it, or may have.
    acted: HashSet<String>,
}

impl Precedent {
    pub(super) fn new(earlier: Run, run: &Run, plan: &Plan, graph: &Graph) -> Self {
        let named = run.start.rerun.iter().flat_map(|rerun| rerun.from.iter().chain(&rerun.repeat));
        let outermost = named.filter_map(|path| run.jobs.get_index_of(path.split('/').next()?));
        let acted = earlier
            .jobs
            .values()
            .filter(|job| has_acted(job))
            .map(|job| job.whole.name.path())
            .collect();
        // Both plans have today's `--model`, which is thus no edit.
        let model = run.start.model.as_ref().and_then(|model| model.parse().ok());
        let before = load(&earlier.start.entry, &earlier.start.definitions, &Options { model });
        let edited = edited_jobs(plan, before.plan.as_ref());
        let redone = graph.descendants(with_users(plan, outermost.collect()));
        Self { run: earlier, redone, edited, acted }
    }
}

impl Engine {
    /// Settles a task that has just been issued, if the earlier run has a say in it.
    pub(super) fn follow_precedent(&mut self, at: At) -> bool {
        let Some(precedent) = &self.precedent else { return false };
        let (run, task) = (precedent.run.id, self.task(at));
        // A call is part of its caller's work, which is being done again.
        if task.call.is_some() {
            return false;
        }
        let earlier = precedent.run.task(&task.name);
        let same = earlier
            .filter(|it| it.item == task.item && self.has_the_same_inputs(at.job, &precedent.run));

        let outermost = self.outer_names(at.job).last().unwrap_or(&task.name);
        let is_redone =
            self.find(outermost).is_some_and(|outermost| precedent.redone[outermost.job])
                || precedent.edited.contains(&task.name.path());
        let reusable =
            same.filter(|earlier| !is_redone && self.still_stands(at, earlier, &precedent.run));
        let reusable = reusable.and_then(|it| Some((it.accepted()?.clone(), it.checkout.clone())));
        // Records go by an item's key, and a position says nothing once the list has changed.
        let may_have_moved = same.is_none_or(was_not_repeated)
            && self.is_known_by_position(at)
            && precedent.acted.contains(&task.name.path());

        if let Some((accepted, checkout)) = reusable
            && self.has_declared_files(at, &accepted)
            && self.check_result(at, &accepted.result).is_ok()
        {
            if let Some(checkout) = checkout {
                self.tell(at, Event::Cloned { repo: checkout.repo, commit: checkout.commit });
            }
            self.reuse(at, run, accepted);
            return true;
        }
        let definition = self.definition(at);
        let is_in_doubt = may_have_moved
            && definition.irreversible
            && definition.once.is_none()
            && !self.may_repeat(at);
        if is_in_doubt {
            self.refuse_to_repeat(at, run, "may have done this item, which without an `item_key` is known only by its position");
        }
        is_in_doubt
    }

    fn is_known_by_position(&self, at: At) -> bool {
        let by_position =
            self.definitions[at.job].each.as_ref().is_some_and(|each| each.key.is_none());
        by_position || self.outer(at.job).is_some_and(|outer| self.is_known_by_position(outer))
    }

    /// Whether each sub-workflow around a job was given what it was given before.
    fn has_the_same_inputs(&self, job: JobIndex, earlier_run: &Run) -> bool {
        let with = |run: &Run, outer| Some(run.task(outer)?.issued.as_ref()?.task.with.clone());
        self.outer_names(job).all(|outer| with(&self.run, outer) == with(earlier_run, outer))
    }

    /// So that what follows a sub-workflow in which nothing was done anew is reused too.
    pub(super) fn mark_if_all_reused(&mut self, outer: At, mut inner: std::ops::Range<JobIndex>) {
        let Some(Precedent { run: earlier, edited, .. }) = &self.precedent else { return };
        let name = &self.task(outer).name;
        if earlier.task(name).is_some_and(TaskState::has_succeeded)
            && !edited.contains(&name.path())
            && self.has_the_same_inputs(inner.start, earlier)
            && !inner.any(|job| self.job(job).has_fresh_result)
        {
            self.tell(outer, Event::Reused { run: earlier.id });
        }
    }

    /// Whether an earlier result is what this task could be expected to give.
    fn still_stands(&self, at: At, earlier: &TaskState, earlier_run: &Run) -> bool {
        let Some(accepted) = earlier.accepted() else { return false };
        let stands_on_the_same =
            self.definitions[at.job].needed().map(|job| self.job(job)).all(|needed| {
                let before = earlier_run.jobs.get(&needed.outline.name);
                !needed.has_fresh_result
                    && before
                        .is_some_and(|it| it.whole.has_succeeded() == needed.whole.has_succeeded())
            });
        self.job(at.job).round == 1
            && stands_on_the_same
            && self.shows_the_same(at, earlier)
            && accepted.deadline.is_none_or(|deadline| self.now < deadline)
    }

    /// A person's answer holds only for the very content that was shown.
    fn shows_the_same(&self, at: At, earlier: &TaskState) -> bool {
        self.task(at).question().is_none()
            || earlier.issued.as_ref().map(|issued| issued.task.content()) == self.content(at)
    }

    /// The command, for a refusal to name.
    pub(super) fn rerun_from(&self, job: &str) -> String {
        let name = TaskName::of_job(job);
        let outermost = name.steps().next().map_or(job, |(job, _)| job);
        format!("sekisho rerun {} --from {outermost}", self.run.id)
    }

    pub(super) fn may_repeat(&self, at: At) -> bool {
        self.run.start.rerun.as_ref().is_some_and(|rerun| rerun.repeat.contains(&self.path_of(at)))
    }

    fn path_of(&self, at: At) -> String {
        self.job(self.performer(at)).whole.name.path()
    }

    pub(super) fn refuse_to_repeat(&mut self, at: At, done_in: RunId, what_it_did: &str) {
        let job = &self.path_of(at);
        let rerun = format!("{} --repeat {job}", self.rerun_from(job));
        let reason = format!(
            "`{job}` is irreversible, and run {done_in} {what_it_did}: `{rerun}` does it again, for every item"
        );
        let refusal = code::NOT_REPEATED
            .because(reason)
            .with_context(json!({ "run": done_in, "rerun": rerun }));
        self.refuse(at, refusal, Prospect::Lasting);
    }
}

fn has_acted(job: &JobState) -> bool {
    job.tasks()
        .any(|task| task.may_have_acted || task.accepted().is_some() || was_not_repeated(task))
}

fn was_not_repeated(task: &TaskState) -> bool {
    task.refusal.as_deref().is_some_and(|refusal| code::NOT_REPEATED.is(refusal))
}

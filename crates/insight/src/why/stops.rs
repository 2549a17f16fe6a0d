//! Picks the tasks that need explaining: the outermost, whose trails lead to the others.

use sekisho_engine::{Phase, Run, TaskState};
use sekisho_protocol::Skip;

#[derive(Default)]
pub(super) struct Stops<'a> {
    pub(super) stopped: Vec<&'a TaskState>,
    /// They met a refusal, and the run went on.
    pub(super) handled: Vec<&'a TaskState>,
    /// Whatever stopped the run as a whole is part of the answer.
    pub(super) concerns_run: bool,
}

impl<'a> Stops<'a> {
    pub(super) fn find(run: &'a Run, mut asked: Option<&'a TaskState>) -> Self {
        // A task that never had its turn was stopped by another.
        while let Some(task) = asked {
            let job = &run.jobs[&task.name.job];
            asked = match &task.phase {
                Phase::Skipped(Skip::Needs(needed)) => run.jobs.get(&**needed).map(|it| &it.whole),
                Phase::Pending if run.is_running() => return Self::default(),
                Phase::Pending | Phase::Cancelled => {
                    job.within.as_ref().and_then(|outer| run.task(outer))
                }
                _ if job.outline.fallback && was_called_for(run, task) => Some(run.face_of(job)),
                _ => break,
            };
        }
        let is_unfinished = |task: &TaskState| !task.is_concluded() && task.refusal.is_none();
        let mut stops = Self { concerns_run: asked.is_none_or(is_unfinished), ..Self::default() };
        let has_news = |task: &&TaskState| {
            matches!(task.phase, Phase::Waiting(_) | Phase::Refused { .. })
                || task.awaited_labels().is_some()
                || (task.accepted().is_some()
                    && task.issued.as_ref().is_some_and(|issued| issued.task.attempt > 1))
        };
        for task in run.tasks().filter(has_news) {
            if asked.is_none_or(|asked| asked.name.covers(&task.name)) {
                stops.sort(run, task, asked);
            }
        }
        stops
    }

    fn sort(&mut self, run: &'a Run, task: &'a TaskState, asked: Option<&TaskState>) {
        let job = &run.jobs[&task.name.job];
        let around = match task.name.item {
            Some(_) => Some(&job.whole),
            None => job.within.as_ref().and_then(|outer| run.task(outer)),
        };
        let is_asked = asked.is_some_and(|asked| {
            asked.name == task.name || (job.outline.on_demand && asked.name.job == task.name.job)
        });
        let list = match (&task.phase, around) {
            (Phase::Succeeded(_), _) => &mut self.handled,
            _ if is_asked => &mut self.stopped,
            // Its caller's trail leads here, if it mattered.
            _ if job.outline.on_demand => return,
            (Phase::Refused { tolerated: true }, _) => &mut self.handled,
            (Phase::Waiting(_), _) | (_, None) => &mut self.stopped,
            (_, Some(around)) => match around.phase {
                Phase::Gathered => &mut self.handled,
                Phase::FannedOut | Phase::Entered | Phase::Pending => &mut self.stopped,
                _ => return,
            },
        };
        list.push(task);
    }
}

/// Of a fallback or an `on_demand` job, which has no turn of its own.
pub(super) fn was_called_for(run: &Run, task: &TaskState) -> bool {
    let job = &run.jobs[&task.name.job];
    !job.items.is_empty() || run.face_of(job).name.job != task.name.job
}

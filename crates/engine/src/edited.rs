//! Which jobs of a workflow would do other work than they did in an earlier version of it.
//!
//! Definitions are compared, and not the values that they come to: `run.date` and `state` move on
//! by themselves. Limits and permissions do not count, and a contract is simply applied again.

use std::collections::{HashMap, HashSet};

use sekisho_protocol::Json;
use sekisho_workflow::{Job, JobIndex, Kind, Plan, Workspace};

/// By their paths: `job`, or `outer/inner`. Without an earlier plan, that is all of them.
pub(crate) fn edited_jobs(plan: &Plan, earlier: Option<&Plan>) -> HashSet<String> {
    let namesakes: HashMap<_, _> =
        earlier.iter().flat_map(|plan| &plan.jobs).map(|job| (&job.name, job)).collect();
    let (mut paths, mut edited) = (HashSet::new(), Vec::new());
    for (index, job) in plan.jobs.iter().enumerate() {
        let before = earlier.zip(namesakes.get(&job.name).copied());
        let mut is_edited = !before.is_some_and(|before| works_alike((plan, job), before));
        if let Kind::Workflow(inner) = &job.kind {
            let inner_before = before.and_then(|(_, job)| match &job.kind {
                Kind::Workflow(plan) if defaults(plan).eq(defaults(inner)) => Some(&**plan),
                _ => None,
            });
            let within = edited_jobs(inner, inner_before);
            is_edited |= !within.is_empty();
            paths.extend(within.iter().map(|path| format!("{}/{path}", job.name)));
        }
        edited.extend(is_edited.then_some(index));
    }
    paths.extend(with_users(plan, edited).iter().map(|job| plan.jobs[*job].name.clone()));
    paths
}

/// A callee or a fallback works only for another job, and so is done again only if that one is.
pub(crate) fn with_users(plan: &Plan, mut pending: Vec<JobIndex>) -> HashSet<JobIndex> {
    let mut users: HashMap<JobIndex, Vec<JobIndex>> = HashMap::new();
    for (user, job) in plan.jobs.iter().enumerate() {
        let helpers = job.delegates.iter().map(|it| it.job).chain(job.on_refusal.fallbacks());
        helpers.for_each(|helper| users.entry(helper).or_default().push(user));
    }
    let mut found = HashSet::new();
    while let Some(job) = pending.pop() {
        found.insert(job);
        pending.extend(users.remove(&job).unwrap_or_default());
    }
    found
}

fn works_alike((plan, job): (&Plan, &Job), (earlier_plan, earlier): (&Plan, &Job)) -> bool {
    let is_same_kind = match (&job.kind, &earlier.kind) {
        (Kind::Run(a), Kind::Run(b)) => a == b,
        (Kind::Ask(a), Kind::Ask(b)) => a == b,
        (Kind::Workflow(a), Kind::Workflow(b)) => a.outputs == b.outputs,
        (Kind::Agent(a), Kind::Agent(b)) => {
            (&a.program, &a.arguments, &a.tools) == (&b.program, &b.arguments, &b.tools)
                && (&a.model, &a.prompt) == (&b.model, &b.prompt)
        }
        _ => false,
    };
    is_same_kind && given(plan, job) == given(earlier_plan, earlier)
}

/// What a job is handed to work on.
fn given<'a>(plan: &'a Plan, job: &'a Job) -> impl PartialEq + 'a {
    let name = |job: JobIndex| &plan.jobs[job].name;
    let with: HashMap<_, _> = job.with.iter().map(|(name, it)| (name, &it.from)).collect();
    let items = job.each.as_ref().map(|each| &each.items);
    let callees: HashSet<_> = job.delegates.iter().map(|callee| name(callee.job)).collect();
    let process = &job.process;
    let clone = match &process.workspace {
        Workspace::ReadOnly | Workspace::Write => (None, None),
        Workspace::Clone { repo, reference } => (Some((repo, reference)), None),
        Workspace::From(job) => (None, Some(name(*job))),
    };
    (with, items, callees, &process.env, &process.folder, &process.workdir, clone)
}

fn defaults(plan: &Plan) -> impl Iterator<Item = (&String, &Option<Json>)> {
    plan.inputs.iter().map(|(name, input)| (name, &input.default))
}

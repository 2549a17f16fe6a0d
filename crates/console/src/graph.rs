//! A workflow as a picture.

use maud::{Markup, html};
use sekisho_engine::TaskState;
use sekisho_insight::text::one_line;
use sekisho_protocol::JobStatus;
use sekisho_workflow::{EdgeKind, Job, Kind, Plan};

use crate::{
    format::number,
    layout::{Layout, Link, MAX_NODES, NODE, Role},
    parts::{card, scrolling},
    status::Look,
    url::Url,
    view::View,
};

/// A wider picture gets a row of its own.
const MAX_WIDTH_BESIDE: i32 = 450;
/// What fits in a node, in characters.
const NAME_WIDTH: usize = 17;
const CAPTION_WIDTH: usize = 24;

pub(crate) struct Node {
    pub(crate) look: Look,
    pub(crate) caption: String,
    pub(crate) url: Option<Url>,
}

/// The picture of `plan`, beside or above `other`. A plan of too many jobs has no picture.
pub(crate) fn with_graph(plan: &Plan, node: impl Fn(usize) -> Node, other: Markup) -> Markup {
    let edges = plan.edges();
    let links = edges.iter().map(|edge| {
        let role = match edge.kind {
            EdgeKind::Needs | EdgeKind::After => Role::Order,
            EdgeKind::Fallback | EdgeKind::Calls => Role::Aside,
            EdgeKind::SendBack => Role::Back,
        };
        Link { from: edge.from, to: edge.to, role }
    });
    let links: Vec<_> = links.collect();
    let Some(Layout { size, corners, paths }) = Layout::of(plan.jobs.len(), &links) else {
        return other;
    };
    let picture = html! { div.graph { svg width=(size.x) height=(size.y) {
        @for (index, path) in paths {
            @let (edge, role) = (edges[index], links[index].role);
            path.edge.aside[role != Role::Order] d=(path) marker-end="url(#arrow)" {
                title { (plan.jobs[edge.from].name) (verb(edge.kind)) (plan.jobs[edge.to].name) }
            }
        }
        @for (index, (job, corner)) in plan.jobs.iter().zip(corners).enumerate() {
            @let Node { look, caption, url } = node(index);
            @let shape = html! {
                g.node.(look.tone) transform={ "translate(" (corner.x) " " (corner.y) ")" } {
                    title { (job.name) ": " (look.label) ", " (caption) }
                    rect width=(NODE.x) height=(NODE.y) rx="9" {}
                    (look.shape(12, 16))
                    text x="37" y="21" { (one_line(&job.name, NAME_WIDTH)) }
                    text x="37" y="36" { (one_line(&caption, CAPTION_WIDTH)) }
                }
            };
            @if let Some(url) = url { a href=(url) { (shape) } } @else { (shape) }
        }
    } } };
    html! {
        div class=(if size.x <= MAX_WIDTH_BESIDE { "beside" } else { "stack" }) data-key="work" {
            div.drawing { (card("graph", "Graph", "", scrolling("The graph", picture))) }
            div.stack { (other) }
        }
    }
}

fn verb(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Needs | EdgeKind::After => " comes before ",
        EdgeKind::Fallback => " falls back on ",
        EdgeKind::SendBack => " may send the work back to ",
        EdgeKind::Calls => " may call ",
    }
}

/// Who does a job.
pub(crate) fn performer(job: &Job) -> &str {
    match &job.kind {
        Kind::Agent(agent) => &agent.model.name,
        Kind::Run(_) if job.irreversible => "irreversible command",
        Kind::Run(_) => "command",
        Kind::Ask(_) => "a person",
        Kind::Workflow(_) => "workflow",
    }
}

impl View<'_> {
    /// `jobs` are all those of one workflow.
    pub(crate) fn with_graph(&self, jobs: &[&TaskState], other: Markup) -> Markup {
        let first = jobs.first().filter(|_| jobs.len() <= MAX_NODES);
        let Some(definition) = first.and_then(|first| self.definition(&first.name)) else {
            return other;
        };
        let plan = definition.plan();
        let node = |index: usize| {
            let (task, performer) = (jobs[index], performer(&plan.jobs[index]));
            let job = &self.run.jobs[&task.name.job];
            let succeeded = job.items.values().filter(|it| it.status() == JobStatus::Succeeded);
            let caption = match (job.items.len(), job.round) {
                (0, 1) => performer.to_owned(),
                (0, round) => format!("round {round} · {performer}"),
                (all, _) => {
                    format!("{} of {} · {performer}", number(succeeded.count()), number(all))
                }
            };
            Node { look: self.status(task).into(), caption, url: self.task_url(&task.name) }
        };
        if plan.jobs.len() == jobs.len() { with_graph(plan, node, other) } else { other }
    }
}

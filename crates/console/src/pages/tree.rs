//! The causal tree.

use maud::{Markup, html};
use sekisho_insight::{History, Node, Step, text::one_line, trace};
use sekisho_protocol::{JobStatus, Spend};
use sekisho_runner::{Error, Store};

use super::run::Tab;
use crate::{
    format::{elapsed, money, number},
    parts::{Paging, card, scrolling},
    scale::Scale,
    status::Look,
    timeline::{Span, bar},
    url,
    view::{View, link},
};

const ROWS: usize = 250;
const NOTE_WIDTH: usize = 240;

pub fn tree(store: &Store, history: &History, page: usize) -> Result<String, Error> {
    let view = View::live(store, &history.run);
    Ok(view.tab(Tab::Tree, view.tree(history, page)?))
}

impl View<'_> {
    pub(super) fn tree(&self, history: &History, page: usize) -> Result<Markup, Error> {
        let nodes = trace(history, None)?.nodes;
        let paging = Paging::new(page, ROWS, nodes.len());
        let scale = self.scale(history, self.run.started_at, self.present());
        let table = html! { table.tree {
            thead {
                tr {
                    th { "Step" } th.wide.roomy { "Timeline" } th.number { "Took" }
                    th.number.roomy { "Tokens" } th.number { "Cost" }
                }
            }
            tbody { @for node in paging.of(&nodes) { (self.twig(node, &scale)) } }
        } };
        let note = html! { small { "Each step stands under the one that led to it." } };
        let url = self.if_live(url::tree(self.run.id));
        let content = html! { (scrolling("The causal tree", table)) (paging.footer(url.as_ref())) };
        Ok(card("tree", "Causal tree", note, content))
    }

    fn twig(&self, node: &Node, scale: &Scale) -> Markup {
        let task = node.task.as_ref();
        let named = || html! { @if let Some(task) = task { (self.task_link(task)) } };
        let (look, name): (Look, _) = match &node.step {
            Step::Run { workflow, status } => ((*status).into(), html! { (workflow) }),
            Step::Attempt { status, .. } => match task.filter(|_| self.is_live()) {
                Some(task) => {
                    ((*status).into(), link(Some(url::attempt(task, node.id)), task.to_string()))
                }
                None => ((*status).into(), named()),
            },
            Step::FanOut { status, .. } => ((*status).into(), named()),
            Step::Send { position, send } => {
                let url = self.if_live(url::send(self.run.id, *position));
                let name = html! { span.send { (link(url, format!("Send {position}"))) } };
                (Look::from(send.outcome).among_jobs(), name)
            }
            Step::Skipped { .. } => (JobStatus::Skipped.into(), named()),
            Step::Refused { refusal } => (refusal.origin.job_status().into(), named()),
            Step::SentBack { .. } => (Look::turn("sent back"), named()),
            Step::Resumed => (Look::turn("resumed"), html! { "Resumed" }),
        };
        let notes = one_line(&node.step.notes().join(" · "), NOTE_WIDTH);
        let note = match node.step {
            Step::Run { .. } => "the run".to_owned(),
            Step::Skipped { .. } => format!("skipped: {}", notes.replace('`', "")),
            Step::SentBack { .. } => format!("sent the work back {notes}"),
            _ => notes,
        };
        let is_under_way = matches!(look.tone, "busy" | "wait");
        let end = node.ended_at.or(is_under_way.then(|| self.present()));
        let end = end.filter(|&end| end > node.started_at);
        let span = end.map(|to| Span { from: node.started_at, to, look: look.clone() });
        let has_spent = node.spend != Spend::default();
        html! {
            tr data-key=(node.id.seq) {
                td { div.twig {
                    span.unseen { "Level " (node.indent) }
                    @for _ in 0..node.indent { i {} }
                    (look.icon()) @if node.continues { small { "then" } }
                    span.name { (name) } small.clipped.roomy title=(note) { (note) }
                } }
                td.roomy { (bar(span.as_slice(), scale)) }
                td.number.soft { @if let Some(end) = end { (elapsed(node.started_at, end)) } }
                td.number.soft.roomy { @if has_spent { (number(node.spend.tokens)) } }
                td.number.soft { @if has_spent { (money(node.spend.cost)) } }
            }
        }
    }
}

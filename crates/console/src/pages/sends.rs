//! A run's sends, and the prompt and reply of one.

use maud::{Markup, html};
use sekisho_engine::Run;
use sekisho_insight::{Exchange, Turn, exchange};
use sekisho_runner::{Error, Store};

use super::run::Tab;
use crate::{
    format::{counted, number, time},
    parts::{Paging, card, empty, figures, heading, sentence},
    sends::{chart, cost, gauge, input, legend, took},
    status::Look,
    url,
    view::View,
};

const ROWS: usize = 100;
const TURNS: usize = 30;

pub fn sends(store: &Store, run: &Run, page: usize) -> String {
    let view = View::live(store, run);
    let paging = Paging::new(page, ROWS, run.sends.len());
    let numbered =
        (1..).zip(run.sends.values()).map(|(position, it)| (position, &it.task, &it.send));
    let shown: Vec<_> = paging.of(numbered).collect();
    let content = if shown.is_empty() {
        let advice = html! {
            p {
                "Each request that a job makes of a model is listed here, "
                "beside the limit that the gate held it to."
            }
        };
        html! { div.card data-key="none" { (empty("Nothing has been sent to a model", advice)) } }
    } else {
        card(
            "sends",
            "Sends",
            legend(),
            html! {
                @if shown.len() > 2 { (chart(&shown)) }
                (view.sends_table(shown.iter().copied(), true))
                (paging.footer(Some(&url::sends(run.id))))
            },
        )
    };
    view.tab(Tab::Sends, content)
}

/// `page` is of the prompt's turns, and the last by default: that is where the news is.
pub fn send(
    store: &Store,
    run: &Run,
    position: usize,
    page: Option<usize>,
) -> Result<String, Error> {
    let mut view = View::live(store, run);
    view.uncut = format!("sekisho sends {} --show {position}", run.id);
    let Exchange { sent, request, reply, prompt, answer } = exchange(store, run, position)?;
    let (send, title, job) = (&sent.send, format!("Send {position}"), sent.job.to_string());
    let trail = [
        ("Runs", url::runs()),
        (&*view.name(), url::run(run.id)),
        (&*job, url::attempt(&sent.job, sent.attempt)),
    ];
    let tags =
        html! { (Look::from(send.outcome).pill()) span.tag { (send.model_name().to_string()) } };
    let neighbours = html! {
        @if position > 1 {
            a.button data-key="previous" href=(url::send(run.id, position - 1)) { "Previous" }
        }
        @if position < run.sends.len() {
            a.button data-key="next" href=(url::send(run.id, position + 1)) { "Next" }
        }
    };
    let tokens = |count: Option<u64>| html! { (count.map_or("–".to_owned(), number)) };
    let arithmetic = html! { div.body {
        @if let Some(reason) = &send.reason { p.reason { (sentence(reason)) } }
        (gauge(send))
        p {
            "An estimate of " (number(send.estimate)) " and a margin of " (number(send.margin))
            " make "
            b { (number(input(send))) } " tokens. The limit is " b { (number(send.limit)) }
            ", from "
            code { (send.limit_from) } "."
            @if send.reserve > 0 { " The reply has a reserve of " (number(send.reserve)) "." }
            @if let Some(cap) = send.output_cap { " Its output is capped at " (number(cap)) "." }
        }
    } };
    // The reply takes its room first, since a long prompt could leave it none.
    let reply_card = view.turns(&answer, reply.as_deref(), Paging::new(1, TURNS, answer.len()));
    let paging = Paging::new(page.unwrap_or(usize::MAX), TURNS, prompt.len());
    let prompt_card = html! {
        (view.turns(&prompt, request.as_deref(), paging))
        (paging.footer(Some(&url::send(run.id, position))))
    };
    let content = html! {
        (heading(&trail, &title, tags, neighbours))
        (figures(&[
            ("Sent", time(send.started_at)),
            ("Took", html! {
                (took(send)) @if send.tries > 1 { " " small { "in " (send.tries) " tries" } }
            }),
            ("Input tokens", tokens(send.input_tokens)),
            ("Output tokens", tokens(send.output_tokens)),
            ("Cost", cost(send)),
        ]))
        (card("gate", "At the gate", legend(), arithmetic))
        @if request.is_none() && reply.is_none() {
            div.card { (empty("Its prompt and reply are not stored", html! {
                p {
                    "They are stored once a send has settled, unless " code { "keep_prompts" }
                    " is off."
                }
            })) }
        } @else {
            div.halves {
                (card("prompt", "Prompt", html! {
                    small { (counted(prompt.len(), "turn")) }
                }, prompt_card))
                (card("reply", "Reply", html! {
                    @if let Some(status) = send.status { small { "HTTP " (status) } }
                }, reply_card))
            }
        }
    };
    Ok(view.page(&title, content))
}

impl View<'_> {
    fn turns(&self, turns: &[Turn], body: Option<&str>, paging: Paging) -> Markup {
        // The latest take their room first.
        let shown: Vec<_> = paging.of(turns).collect();
        let shown: Vec<_> =
            shown.iter().rev().map(|turn| self.text(&turn.role, &turn.text)).collect();
        html! { div.body {
            @for turn in shown.iter().rev() { (turn) }
            @if let Some(body) = body {
                details.more open[turns.is_empty()] {
                    summary { "The body as it was sent" } (self.text("body", body))
                }
            } @else { p.soft { "There is none." } }
        } }
    }
}

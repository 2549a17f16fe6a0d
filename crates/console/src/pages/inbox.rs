//! What waits for a person, in any run.

use std::sync::Arc;

use maud::html;
use sekisho_engine::Run;
use sekisho_runner::Store;

use crate::{
    format::number,
    frame::{Refresh, Section, page},
    parts::{Paging, empty, heading},
    url,
    view::View,
};

/// Each comes with all of its content.
const ENTRIES: usize = 5;

/// `runs` are oldest first, so that what is new comes last and moves nothing.
pub fn inbox(store: &Store, runs: &[Arc<Run>], page_number: usize) -> String {
    let waiting = || runs.iter().flat_map(|run| run.undecided().map(move |task| (run, task)));
    let count = waiting().count();
    let paging = Paging::new(page_number, ENTRIES, count);
    let tally = html! { @if count > 0 { span.soft { (number(count)) " waiting, oldest first" } } };
    let content = html! {
        (heading(&[], "Inbox", tally, html! {}))
        @for (run, task) in paging.of(waiting()) { (View::live(store, run).decision(task)) }
        @if count > ENTRIES { div.card.pages data-key="pages" {
            (paging.footer(Some(&url::inbox())))
        } }
        @if count == 0 {
            div.card data-key="none" { (empty("Nothing is waiting for you", html! {
                p {
                    "The questions of " code { "ask" }
                    " jobs come here, and so do escalated refusals and "
                    "irreversible jobs whose outcome is unknown. You can leave this page open."
                }
            })) }
        }
    };
    page(Section::Inbox, "Inbox", Refresh::every(2), content)
}

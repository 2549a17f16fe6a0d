//! A run as one file that needs nothing else.

use indexmap::IndexSet;
use jiff::Timestamp;
use maud::html;
use sekisho_insight::{History, why};
use sekisho_runner::{Error, Store};

use crate::{
    Listing,
    format::{counted, time},
    frame::standalone,
    parts::heading,
    preview::Room,
    view::{Medium, View, urgency},
};

const MAX_SECTIONS: usize = 200;

pub fn report(store: &Store, history: &History) -> Result<String, Error> {
    let run = &history.run;
    let mut tasks: Vec<_> =
        run.tasks().filter(|task| task.issued.is_some() || task.name.item.is_none()).collect();
    let left_out = tasks.len().saturating_sub(MAX_SECTIONS);
    if left_out > 0 {
        tasks.sort_by_cached_key(|task| (urgency(task.status()), task.name.item.is_some()));
        tasks.truncate(MAX_SECTIONS);
    }
    let sections: IndexSet<_> = tasks.iter().map(|task| task.name.clone()).collect();
    let room = Room::new(6_000_000, 200_000, 24_000_000);
    let view = View::new(store, run, Medium::Report(sections), room);
    let content = html! {
        (heading(&[], &run.start.workflow, view.tags(), html! {}))
        (view.overview(history, &why(store, history, None)?, Listing::default()))
        (view.tree(history, 1)?)
        @for (number, task) in tasks.into_iter().enumerate() {
            section.stack.report-job id={ "job-" (number) } {
                div.row { h2 { (task.name.to_string()) } (view.job_tags(task)) }
                (view.job(history, task, None, Listing::default())?)
            }
        }
        @if left_out > 0 {
            p.soft {
                "This report leaves out " (counted(left_out, "more task")) ". "
                code { "sekisho serve" } " shows every one."
            }
        }
    };
    Ok(standalone(&view.name(), html! { "Report of " (time(Timestamp::now())) }, content))
}

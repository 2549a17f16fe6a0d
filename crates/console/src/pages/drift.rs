//! How well replies have fitted their schemas.

use std::cmp::Reverse;

use maud::{Markup, html};
use sekisho_insight::{Counted, DriftLine, DriftQuery, Period, text::one_line};
use sekisho_runner::{Error, Store};

use crate::{
    format::{counted, number},
    frame::{Refresh, Section, page},
    parts::{empty, heading, meter, scrolling, select},
    url,
};

const MAX_MESSAGES: u32 = 20_000;
const MAX_SCHEMAS: usize = 40;
/// For each schema, the latest.
const MAX_LINES: usize = 30;

pub fn drift(store: &Store, query: &DriftQuery) -> Result<String, Error> {
    let drift = sekisho_insight::drift(store, query, Some(MAX_MESSAGES))?;
    let mut schemas: Vec<_> =
        drift.lines.chunk_by(|one, other| subject(one) == subject(other)).collect();
    schemas
        .sort_by_cached_key(|lines| Reverse(lines.iter().map(|line| line.rejected).sum::<u64>()));
    let periods = [(Period::Day, "day"), (Period::Week, "week"), (Period::Month, "month")];
    let by = periods.iter().find(|(period, _)| *period == query.by).map(|(_, name)| name);
    let content = html! {
        (heading(&[], "Drift", html! {
            span.soft { "How well replies have fitted each schema" }
        }, html! {}))
        div.card { form.filters action=(url::drift()) role="search" {
            label.field {
                span { "Workflow" }
                input name="workflow" value=[&query.workflow] placeholder="All";
            }
            label.field {
                span { "Schema" }
                input name="schema" value=[&query.schema] placeholder="NAME or NAME@VERSION";
            }
            @let options = periods.map(|(_, name)| (name.into(), name.into()));
            (select("by", "A line for each", None, options, by))
            button { "Filter" }
        }
        @if schemas.is_empty() {
            (empty("No reply has been held against such a schema", html! {
                p { "Give a job a " code { "result" } " schema and run it, or widen the filters." }
            }))
        } @else { (scrolling("Drift", table(&schemas))) } }
        @if drift.stopped_at.is_some() || schemas.len() > MAX_SCHEMAS {
            p.soft {
                "This page reads at most " (number(MAX_MESSAGES)) " messages and shows at most "
                (MAX_SCHEMAS) " schemas"
                @if let Some(runs) = drift.stopped_at {
                    ", here from the latest " (counted(runs, "run"))
                }
                ". Name a workflow to see further back, or use "
                code { "sekisho schema drift" } ", which reads all."
            }
        }
    };
    Ok(page(Section::Drift, "Drift", Refresh::default(), content))
}

fn subject(line: &DriftLine) -> (&str, &str, u32) {
    (&line.group.workflow, &line.group.schema, line.group.schema_version)
}

fn table(schemas: &[&[DriftLine]]) -> Markup {
    html! { table.drift {
        thead { tr {
            th { "Schema" } th { "When" } th { "Model" } th.number { "Replies" }
            th { "Rejected" } th { "Repairs" } th { "Commonest" }
        } }
        @for lines in schemas.iter().take(MAX_SCHEMAS) { (schema(lines)) }
    } }
}

fn schema(lines: &[DriftLine]) -> Markup {
    let mut lines: Vec<_> = lines.iter().collect();
    lines.sort_by_key(|line| Reverse(&line.group.period));
    lines.truncate(MAX_LINES);
    html! { tbody { @for (rank, line) in lines.iter().enumerate() { tr {
        @if rank == 0 {
            @let (workflow, name, version) = subject(line);
            th scope="rowgroup" rowspan=(lines.len()) {
                span.clipped { (name) "@" (version) }
                small { a href=(url::runs().with("workflow", workflow)) { (workflow) } }
            }
        }
        td.whole { (line.group.period) }
        td {
            @if let Some(model) = &line.group.model { (model) } @else { span.soft { "a script" } }
        }
        td.number { (number(line.replies)) }
        td { (rate("bad", line.rejection_rate)) }
        td { (rate("wait", line.repair_rate)) }
        td { div.row {
            @for Counted { what, count } in &line.violations {
                span.tag.bad { (what.code) " " (one_line(&what.path, 30)) " ×" (count) }
            }
            @for Counted { what, count } in &line.undeclared_fields {
                span.tag { "undeclared " (one_line(&what.path, 30)) " ×" (count) }
            }
        } }
    } } } }
}

fn rate(tone: &str, rate: f64) -> Markup {
    html! {
        div.seen {
            (meter(tone, rate * 100.0))
            span.soft[rate == 0.0] { (format!("{:.0}%", rate * 100.0)) }
        }
    }
}

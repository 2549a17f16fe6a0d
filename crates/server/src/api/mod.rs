//! The JSON API under `/api`.

mod content;
mod decisions;
mod events;
mod openapi;
mod request;
mod runs;
mod table;
mod views;
mod workflows;

use axum::{
    Router,
    http::{Method, Uri},
};

use self::table::Table;
use crate::{Code, Service};

/// One table gives both the routes and the OpenAPI document.
pub(crate) fn routes() -> Router<Service> {
    let mut api = Table::default();
    api.get("/workflows", workflows::list_workflows, "List the workflows that may be started");
    api.get("/workflows/{workflow}", workflows::get_workflow, "Describe a workflow");

    api.get("/runs", runs::list_runs, "List runs, newest first, 100 unless `limit` says otherwise");
    api.post("/runs", runs::start_run, "Start a run, and return its id at once");
    api.get("/runs/{run}", runs::get_run, "How a run and its jobs stand");
    api.post("/runs/{run}/cancel", runs::cancel_run, "Stop a run and every process of it");
    api.post("/runs/{run}/resume", runs::resume_run, "Do again what has no accepted result");
    api.get("/runs/{run}/messages", events::list_messages, "Read a page of a run's journal");
    api.get("/runs/{run}/events", events::follow_run, "Follow a run's journal as it grows");

    api.get("/inbox", decisions::list_inbox, "List what waits for a person, oldest first");
    api.post("/runs/{run}/approve", decisions::approve, "Approve what a job asks about");
    api.post("/runs/{run}/reject", decisions::reject, "Reject what a job asks about");
    api.post("/runs/{run}/answer", decisions::answer, "Answer a question or an escalation");
    api.post("/runs/{run}/resolve", decisions::resolve, "Say whether a job took effect");

    api.get("/runs/{run}/why", views::get_why, "The first cause of a stop, and its fix");
    api.get("/runs/{run}/trace", views::get_trace, "The causal tree, with time, tokens and cost");
    api.get("/runs/{run}/sends", views::list_sends, "List a run's sends to models");
    api.get("/runs/{run}/sends/{position}", views::get_send, "The prompt and reply of a send");
    api.get("/runs/{run}/provenance", views::get_provenance, "What a file was made from");
    api.get("/drift", views::get_drift, "How often replies broke their schemas");

    api.get("/runs/{run}/files", content::list_files, "List the files that jobs have delivered");
    api.get("/runs/{run}/files/{sha256}", content::get_file, "Read any file that the run names");
    api.get("/runs/{run}/logs", content::list_logs, "List the attempts, with their logs' sizes");
    api.get("/runs/{run}/logs/{attempt}", content::get_log, "Read what an attempt printed");

    let api = api.into_router().method_not_allowed_fallback(wrong_method).fallback(no_route);
    Router::new().nest("/api", api)
}

async fn no_route(uri: Uri) -> crate::Error {
    Code::NotFound
        .because(format!("there is no /api{:.200}: /api/openapi.json lists the paths", uri.path()))
}

async fn wrong_method(method: Method) -> crate::Error {
    Code::WrongMethod.because(format!("this path takes no {method}: see the header `Allow`"))
}

//! The web console's routes. Its forms and live updates go through the API.

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, Query, State},
    http::{StatusCode, Uri, header, request::Parts},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use sekisho_console::{
    Listing,
    pages::{self, Offered, RunFilters},
};
use sekisho_insight::DriftQuery;
use sekisho_protocol::{Digest, FileRef, TaskName};
use sekisho_runner::Store;
use sekisho_store::RunFilter;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Code, Error, Served, Service, download, service::not_found};

/// Of each workflow.
const LATEST_RUNS: u32 = 8;

type Page = Result<Html<String>, Problem>;

pub(crate) fn routes() -> Router<Service> {
    Router::new()
        .route("/", get(runs))
        .route("/runs", get(runs))
        .route("/runs/{run}", get(run))
        .route("/runs/{run}/tree", get(tree))
        .route("/runs/{run}/job", get(job))
        .route("/runs/{run}/sends", get(sends))
        .route("/runs/{run}/sends/{position}", get(send))
        .route("/runs/{run}/files/{sha256}", get(file))
        .route("/runs/{run}/report", get(report))
        .route("/workflows", get(workflows))
        .route("/workflow", get(workflow))
        .route("/inbox", get(inbox))
        .route("/inbox/count", get(inbox_count))
        .route("/drift", get(drift))
        .route("/assets/{name}", get(asset))
        .fallback(async || nowhere())
}

#[derive(Deserialize)]
struct Paged {
    page: Option<usize>,
}

#[derive(Deserialize)]
struct OfJob {
    name: TaskName,
    attempt: Option<u64>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

async fn runs(State(service): State<Service>, Asked(filters): Asked<RunFilters>) -> Page {
    Ok(Html(service.read(move |store| Ok(pages::runs(store, &filters)?)).await?))
}

async fn run(
    State(service): State<Service>,
    At(run): At<String>,
    Asked(listing): Asked<Listing>,
) -> Page {
    let page = service.recount(run, move |store, history| pages::run(store, history, listing));
    Ok(Html(page.await?))
}

async fn tree(
    State(service): State<Service>,
    At(run): At<String>,
    Asked(Paged { page }): Asked<Paged>,
) -> Page {
    let page =
        service.recount(run, move |store, history| pages::tree(store, history, page.unwrap_or(1)));
    Ok(Html(page.await?))
}

async fn job(
    State(service): State<Service>,
    At(run): At<String>,
    Asked(OfJob { name, attempt }): Asked<OfJob>,
    Asked(listing): Asked<Listing>,
) -> Page {
    let page = service
        .recount(run, move |store, history| pages::job(store, history, &name, attempt, listing));
    Ok(Html(page.await?))
}

async fn report(State(service): State<Service>, At(run): At<String>) -> Result<Response, Problem> {
    let report =
        service.recount(run, |store, history| Ok((history.run.id, pages::report(store, history)?)));
    let (id, report) = report.await?;
    let saved_as = format!("attachment; filename=\"sekisho-{id}.html\"");
    Ok(([(header::CONTENT_DISPOSITION, saved_as)], Html(report)).into_response())
}

async fn sends(
    State(service): State<Service>,
    At(run): At<String>,
    Asked(Paged { page }): Asked<Paged>,
) -> Page {
    let page =
        service.view(&run, move |store, run| Ok(pages::sends(store, run, page.unwrap_or(1))));
    Ok(Html(page.await?))
}

async fn send(
    State(service): State<Service>,
    At((run, position)): At<(String, usize)>,
    Asked(Paged { page }): Asked<Paged>,
) -> Page {
    let page = service
        .view(&run, move |store, run| pages::send(store, run, position, page).map_err(not_found));
    Ok(Html(page.await?))
}

async fn file(
    State(service): State<Service>,
    At((run, sha256)): At<(String, Digest)>,
    Asked(Named { name }): Asked<Named>,
) -> Page {
    let page = service.view(&run, move |store, run| {
        // Files with the same bytes may have different names.
        let file = FileRef { name, ..download::find(store, run, sha256)? };
        Ok(pages::file(store, run, &file))
    });
    Ok(Html(page.await?))
}

async fn workflows(State(service): State<Service>) -> Page {
    let served = service.workflows().await?;
    let page = service.read(move |store| {
        let offered: Result<Vec<_>, _> = served.iter().map(|it| offered(store, it)).collect();
        Ok(pages::workflows(&offered?))
    });
    Ok(Html(page.await?))
}

async fn workflow(State(service): State<Service>, Asked(Named { name }): Asked<Named>) -> Page {
    let served = service.workflow(&name).await?;
    Ok(Html(service.read(move |store| Ok(pages::workflow(&offered(store, &served)?))).await?))
}

fn offered<'a>(
    store: &Store,
    Served { name, file, plan }: &'a Served,
) -> crate::Result<Offered<'a>> {
    let filter =
        RunFilter { workflow: Some(name), limit: Some(LATEST_RUNS), ..RunFilter::default() };
    let plan = plan.as_ref().map_err(|error| &*error.message);
    Ok(Offered { name, file, plan, runs: store.runs(filter)? })
}

async fn inbox(State(service): State<Service>, Asked(Paged { page }): Asked<Paged>) -> Page {
    let runs = service.open_runs().await?;
    Ok(Html(service.read(move |store| Ok(pages::inbox(store, &runs, page.unwrap_or(1)))).await?))
}

async fn inbox_count(State(service): State<Service>) -> crate::Result<Json<usize>> {
    Ok(Json(service.open_runs().await?.iter().map(|run| run.undecided().count()).sum()))
}

async fn drift(State(service): State<Service>, Asked(query): Asked<DriftQuery>) -> Page {
    Ok(Html(service.read(move |store| Ok(pages::drift(store, &query)?)).await?))
}

async fn asset(At(name): At<String>) -> Result<Response, Problem> {
    let (media_type, content) = sekisho_console::asset(&name).ok_or_else(nowhere)?;
    Ok(([(header::CONTENT_TYPE, media_type)], content).into_response())
}

/// An error, as a page.
struct Problem(Error);

fn nowhere() -> Problem {
    Problem(Code::NotFound.because("There is no page at this address."))
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.0.code.status();
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::BAD_REQUEST => "This address cannot be read",
            _ => "This page cannot be shown",
        };
        (status, Html(pages::problem(title, &self.0.message))).into_response()
    }
}

/// Like [`Path`], and fails as a page.
struct At<T>(T);

impl<T: DeserializeOwned + Send> FromRequestParts<Service> for At<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, service).await;
        path.map(|Path(value)| Self(value)).map_err(|_| nowhere())
    }
}

/// Like [`Query`], and fails as a page. A field that a form left empty counts as absent.
struct Asked<T>(T);

impl<T: DeserializeOwned> FromRequestParts<Service> for Asked<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let filled: Vec<_> = pairs.filter(|pair| !pair.ends_with('=')).collect();
        let uri: Uri = format!("/?{}", filled.join("&")).parse().map_err(|_| nowhere())?;
        let Query(value) =
            Query::try_from_uri(&uri).map_err(|error| Code::Malformed.because(error))?;
        Ok(Self(value))
    }
}

//! Makes a route and its description from the same function, so that they cannot differ.

use std::any::type_name;

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Request, State},
    http::header,
    response::IntoResponse,
    routing::{get, post},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    openapi::{Document, Responses},
    request,
};
use crate::{Result, Service};

/// What a handler is given. See [`request::parameters`] for where each field comes from.
pub(super) trait Given: DeserializeOwned + JsonSchema + Send + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Given for T {}

/// What a handler gives.
pub(super) trait Reply: IntoResponse + 'static {
    fn describe(responses: &mut Responses);
}

impl<T: Serialize + JsonSchema + 'static> Reply for Json<T> {
    fn describe(responses: &mut Responses) {
        responses.json::<T>(200, "What was asked for");
    }
}

#[derive(Default)]
pub(super) struct Table {
    router: Router<Service>,
    document: Document,
}

impl Table {
    pub(super) fn get<H, P, F, R>(&mut self, path: &str, handler: H, summary: &str)
    where
        H: Fn(Service, P) -> F + Copy + Send + Sync + 'static,
        P: Given,
        F: Future<Output = Result<R>> + Send,
        R: Reply,
    {
        self.document.operation::<P>("get", path, name_of::<H>(), summary, R::describe);
        let route = get(move |State(service), request: Request| async move {
            let parameters = request::parameters(&mut request.into_parts().0).await?;
            handler(service, parameters).await
        });
        self.router = std::mem::take(&mut self.router).route(path, route);
    }

    pub(super) fn post<H, P, B, F, R>(&mut self, path: &str, handler: H, summary: &str)
    where
        H: Fn(Service, P, B) -> F + Copy + Send + Sync + 'static,
        P: Given,
        B: Given,
        F: Future<Output = Result<R>> + Send,
        R: Reply,
    {
        self.document.operation::<P>("post", path, name_of::<H>(), summary, R::describe);
        self.document.request_body::<B>("post", path);
        let route = post(move |State(service), request: Request| async move {
            let (mut head, body) = request.into_parts();
            let parameters = request::parameters(&mut head).await?;
            handler(service, parameters, request::json(body).await?).await
        });
        self.router = std::mem::take(&mut self.router).route(path, route);
    }

    pub(super) fn into_router(self) -> Router<Service> {
        let document = Bytes::from(format!("{:#}\n", self.document.finish()));
        let reply = ([(header::CONTENT_TYPE, "application/json")], document);
        self.router.route("/openapi.json", get(async || reply))
    }
}

/// A function's own name, without its module.
fn name_of<Function>() -> &'static str {
    type_name::<Function>().rsplit("::").next().unwrap_or_default()
}

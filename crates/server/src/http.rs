//! The routes, and the connections that bring requests to them.

use std::{io, net::TcpListener, sync::Arc, time::Duration};

use axum::{Router, middleware, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::sync::Semaphore;

use crate::{Guard, Service, api, guard, pages, scheduler};

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 768;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// It also closes a connection that has been idle for this long.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

fn router(service: Service, guard: Guard) -> Router {
    Router::new()
        .merge(api::routes())
        .merge(pages::routes())
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::keep))
        .with_state(service)
}

/// Answers requests, keeps the schedules and takes up interrupted runs, until it is dropped.
pub async fn serve(service: Service, guard: Guard, listener: TcpListener) -> io::Result<()> {
    let port = listener.local_addr()?.port();
    let closed = service.read(move |store| Ok(store.close_port(port)?)).await;
    let _closed_to_jobs = closed.map_err(io::Error::other)?;
    listener.set_nonblocking(true)?;
    let requests = accept(listener.try_into()?, router(service.clone(), guard));
    tokio::join!(requests, scheduler::keep_time(&service), service.revive_runs());
    Ok(())
}

async fn accept(mut listener: tokio::net::TcpListener, router: Router) {
    let routes = TowerToHyperService::new(router);
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    loop {
        let place = places.clone().acquire_owned().await;
        let (stream, _) = Listener::accept(&mut listener).await;
        // Without it an event is merely late.
        let _ = stream.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(stream), routes.clone());
        tokio::spawn(async move {
            let _place = place;
            // A client that has gone cannot be told.
            let _ = connection.await;
        });
    }
}

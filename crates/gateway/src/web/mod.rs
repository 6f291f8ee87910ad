//! The gateway's side towards web clients. `fanpipe-web` runs the server itself.

mod page;
mod routes;
mod subscribe;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use fanpipe_web::{GuardedServer, Limits, Running};
use page::PAGE;
use routes::AppState;

use crate::destination::Destination;

pub fn start(
    server: GuardedServer,
    destinations: Vec<Arc<Destination>>,
    max_size: usize,
) -> anyhow::Result<Running> {
    let limits = Limits::new(max_size);
    let ids = Vec::from_iter(destinations.iter().map(|each| each.config.id.as_str())).join(", ");
    let routes = Router::new()
        .route("/destinations", get(routes::list))
        .route(
            "/destinations/{id}",
            get(routes::subscribe).post(routes::publish).fallback(routes::unknown_action),
        )
        .route("/", get(async || fanpipe_web::page(PAGE)))
        .fallback(routes::unknown_path)
        .method_not_allowed_fallback(routes::unknown_method)
        .with_state(Arc::new(AppState { destinations, limits }));
    let address = server.address();
    let running = server.start(routes, limits)?;
    log::info!("serving on http://{address}: {ids}");
    Ok(running)
}

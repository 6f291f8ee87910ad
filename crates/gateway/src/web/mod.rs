//! The gateway's side towards web clients. `fanpipe-web` runs the server itself.

mod access;
mod page;
mod routes;

use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use fanpipe_net::{Address, resolve};
use fanpipe_web::{Access, Limits, Running};
use page::PAGE;
use routes::AppState;

use crate::destination::Destination;

pub use access::AccessFlags;

pub struct Server {
    server: fanpipe_web::Server,
    access: Access,
    token: Option<Arc<str>>,
}

impl Server {
    pub fn bind(address: &Address, flags: &AccessFlags) -> anyhow::Result<Self> {
        let token = flags.token()?;
        if let (Address::Tcp { host, port }, None) = (address, &token) {
            // A name that cannot be looked up is left for `bind` to report.
            let is_open = host == "*" || resolve(host).is_ok_and(|ips| !ips[0].is_loopback());
            ensure!(
                !is_open,
                "cannot --listen on {host}:{port}: other machines could reach it, so it needs a \
                 --token-file"
            );
        }
        Ok(Self { server: fanpipe_web::Server::bind(address)?, access: flags.access(), token })
    }

    pub fn start(
        self,
        destinations: Vec<Arc<Destination>>,
        max_size: usize,
    ) -> anyhow::Result<Running> {
        let limits = Limits::new(max_size);
        let ids =
            Vec::from_iter(destinations.iter().map(|each| each.config.id.as_str())).join(", ");
        let routes = Router::new()
            .route("/destinations", get(routes::list))
            .route(
                "/destinations/{id}",
                get(routes::subscribe).post(routes::publish).fallback(routes::unknown_action),
            )
            .route("/", get(async || fanpipe_web::page(PAGE)))
            .fallback(routes::unknown_path)
            .method_not_allowed_fallback(routes::unknown_method)
            .layer(from_fn_with_state(self.token, access::check))
            .with_state(Arc::new(AppState { destinations, limits }));
        let address = self.server.address();
        let running = self.server.start(routes, self.access, limits)?;
        log::info!("serving on http://{address}: {ids}");
        Ok(running)
    }
}

//! The web server, on a thread of its own.

mod access;
mod error;
mod routes;
mod websocket;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header;
use axum::middleware::from_fn_with_state;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use fanpipe_core::{Address, resolve};

use crate::destination::Destination;
pub use access::AccessFlags;
use access::{AccessControl, LocalAddress};
use routes::AppState;

const PAGE: &str = concat!(
    include_str!("page.html"),
    "<script type=\"module\">\n",
    include_str!("page.js"),
    "</script>\n"
);

/// The page loads nothing, talks only to us, and cannot be framed.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                           connect-src 'self'; img-src data:; frame-ancestors 'none'";

pub struct Server {
    listener: TcpListener,
    access: AccessControl,
}

impl Server {
    pub fn bind(address: &Address, flags: &AccessFlags) -> anyhow::Result<Self> {
        let Address::Tcp { host, port } = address else { bail!("--listen takes a TCP address") };
        let access = AccessControl::new(flags, host)?;
        let bind = || {
            let ip = if host == "*" { "0.0.0.0" } else { host };
            let address = SocketAddr::new(resolve(ip)?[0], *port);
            ensure!(
                address.ip().is_loopback() || access.has_token(),
                "other machines could reach it, so it needs a --token-file"
            );
            Ok(TcpListener::bind(address)?)
        };
        let listener = bind().with_context(|| format!("cannot --listen on {host}:{port}"))?;
        Ok(Self { listener, access })
    }

    pub fn start(self, destinations: Vec<Arc<Destination>>, max_size: usize) -> anyhow::Result<()> {
        let ids =
            Vec::from_iter(destinations.iter().map(|each| each.config.id.as_str())).join(", ");
        let routes = Router::new()
            .route("/destinations", get(routes::list))
            .route("/destinations/{id}", get(routes::subscribe).post(routes::publish))
            .route("/", get(page))
            .fallback(routes::unknown_path)
            .method_not_allowed_fallback(routes::unknown_method)
            .layer(DefaultBodyLimit::max(max_size))
            .layer(from_fn_with_state(Arc::new(self.access), access::check))
            .with_state(Arc::new(AppState { destinations, max_size }));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.listener.set_nonblocking(true)?;
        let address = self.listener.local_addr()?;
        let listener =
            runtime.block_on(async { tokio::net::TcpListener::from_std(self.listener) })?;
        let service = routes.into_make_service_with_connect_info::<LocalAddress>();
        std::thread::Builder::new()
            .name("web".into())
            .spawn(move || runtime.block_on(async { axum::serve(listener, service).await }))?;
        log::info!("serving on http://{address}: {ids}");
        Ok(())
    }
}

async fn page() -> impl IntoResponse {
    ([(header::CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(PAGE))
}

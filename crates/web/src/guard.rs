//! Who may use a server that is meant for programs: the flags, the token, and the headers for pages on other sites.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use clap::Args;
use fanpipe_net::{Address, read_secret, resolve};

use crate::access::{Access, is_same_secret, parse_host, parse_origin};
use crate::limits::Limits;
use crate::responses::error_response;
use crate::server::{Running, Server};

#[derive(Args)]
#[command(next_help_heading = "Web clients")]
pub struct AccessFlags {
    /// Clients must send the token in FILE; needed to listen beyond loopback
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Admit web pages from this site, such as https://app.example; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = parse_origin)]
    allow_origin: Vec<String>,

    /// Let clients reach this server by this host name too; repeatable
    #[arg(long, value_name = "NAME", value_parser = parse_host)]
    allow_host: Vec<String>,
}

/// A [`Server`] that applies the [`AccessFlags`].
pub struct GuardedServer {
    server: Server,
    access: Access,
    token: Option<Arc<str>>,
}

impl GuardedServer {
    /// Binds `address`, which is the value of `flag`. Beyond loopback, that needs a token.
    pub fn bind(flag: &str, address: &Address, flags: &AccessFlags) -> anyhow::Result<Self> {
        let read = |path| read_secret("--token-file", path).map(Arc::from);
        let token = flags.token_file.as_deref().map(read).transpose()?;
        if let (Address::Tcp { host, port }, None) = (address, &token) {
            // A name that cannot be looked up is left for `bind` to report.
            let is_open = host == "*" || resolve(host).is_ok_and(|ips| !ips[0].is_loopback());
            ensure!(
                !is_open,
                "cannot use {flag} {host}:{port}: other machines could reach it, so it needs a \
                 --token-file"
            );
        }
        let access = Access {
            hosts: flags.allow_host.clone(),
            origins: flags.allow_origin.clone(),
            host_refusal: "this Host is not allowed; start the server with --allow-host to allow it",
            origin_refusal: "this Origin is not allowed; start the server with --allow-origin to allow it",
            ..Access::default()
        };
        Ok(Self { server: Server::bind(flag, address)?, access, token })
    }

    /// The address that was bound.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Serves `routes` on a new thread.
    pub fn start(self, routes: Router, limits: Limits) -> anyhow::Result<Running> {
        self.server.start(routes.layer(from_fn_with_state(self.token, check)), self.access, limits)
    }
}

/// The middleware that checks the token and adds the CORS headers. The server has already refused
/// any origin that is not allowed.
async fn check(State(token): State<Option<Arc<str>>>, request: Request, next: Next) -> Response {
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = if request.method() == Method::OPTIONS {
        let allowed =
            [(header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, last-event-id")];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else if is_page(&request) || token.is_none_or(|token| has_token(&request, &token)) {
        next.run(request).await
    } else {
        let reason = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or ?token=TOKEN with URL encoding";
        ([(header::WWW_AUTHENTICATE, "Bearer")], error_response(StatusCode::UNAUTHORIZED, reason))
            .into_response()
    };
    let headers = response.headers_mut();
    headers.extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
    response
}

/// The token may be in the query too, since a browser's WebSocket and EventSource cannot set
/// headers.
fn has_token(request: &Request, token: &str) -> bool {
    // `HeaderValue::to_str` would refuse a token that is not ASCII.
    let header = request.headers().get(header::AUTHORIZATION);
    let header = header.and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
    let bearer = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let Query(query) =
        Query::<Vec<(String, String)>>::try_from_uri(request.uri()).unwrap_or_default();
    let in_query = query.iter().find(|(key, _)| key == "token").map(|(_, token)| token.as_str());
    let given = bearer.map(|(_, token)| token.trim_ascii()).or(in_query);
    given.is_some_and(|given| is_same_secret(given, token))
}

/// The front page needs no token, so it must hold no secret. The gateway's asks the user for the token.
fn is_page(request: &Request) -> bool {
    request.uri().path() == "/"
}

//! Access control for the web server. It checks the host and origin as well as the token, because
//! any site that a user visits can make the browser send requests here.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use clap::Args;
use fanpipe_core::security::read_secret;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::error::error_response;

#[derive(Args)]
#[command(next_help_heading = "Web clients")]
pub struct AccessFlags {
    /// Clients must send the token in FILE; needed to listen beyond loopback
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Let pages from here use the gateway, such as https://app.example; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_origin: Vec<String>,

    /// Answer to this host name too; repeatable
    #[arg(long, value_name = "NAME", value_parser = |text: &str| host_of(text).ok_or("write a host name, such as app.example"))]
    allow_host: Vec<String>,
}

pub struct AccessControl {
    token: Option<String>,
    origins: Vec<String>,
    hosts: Vec<String>,
}

/// The local IP address that a client has connected to.
#[derive(Clone)]
pub struct LocalAddress(Option<IpAddr>);

impl Connected<IncomingStream<'_, TcpListener>> for LocalAddress {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Events are small, so they should be sent at once rather than be coalesced.
        let _ = stream.io().set_nodelay(true);
        Self(stream.io().local_addr().ok().map(|address| address.ip()))
    }
}

/// The middleware that applies the checks to every request, and adds the CORS headers.
pub async fn check(
    State(access): State<Arc<AccessControl>>,
    ConnectInfo(LocalAddress(local)): ConnectInfo<LocalAddress>,
    request: Request,
    next: Next,
) -> Response {
    if let Err(reason) =
        access.check_host(&request, local).and_then(|()| access.check_origin(&request))
    {
        return error_response(StatusCode::FORBIDDEN, reason);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = if request.method() == Method::OPTIONS {
        let allowed = [(header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type")];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else if is_page(&request) || access.accepts_token(&request) {
        next.run(request).await
    } else {
        let reason = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or ?token=TOKEN with URL encoding";
        ([(header::WWW_AUTHENTICATE, "Bearer")], error_response(StatusCode::UNAUTHORIZED, reason))
            .into_response()
    };
    let headers = response.headers_mut();
    headers.extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl AccessControl {
    pub fn new(flags: &AccessFlags, listen_host: &str) -> anyhow::Result<Self> {
        let own = ["localhost".into(), listen_host.to_ascii_lowercase()];
        Ok(Self {
            token: flags
                .token_file
                .as_deref()
                .map(|path| read_secret("--token-file", path))
                .transpose()?,
            origins: flags.allow_origin.clone(),
            hosts: [&flags.allow_host[..], &own].concat(),
        })
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Guards against DNS rebinding: if another site pointed its name at this machine, the browser
    /// would treat its pages as ours.
    fn check_host(&self, request: &Request, local: Option<IpAddr>) -> Result<(), &'static str> {
        let is_ours = |host: String| {
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            self.hosts.contains(&host) || ip.is_ok_and(|ip| ip.is_loopback() || Some(ip) == local)
        };
        let is_allowed = text_of(request, header::HOST).and_then(host_of).is_some_and(is_ours);
        is_allowed
            .then_some(())
            .ok_or("this Host is not allowed; start the gateway with --allow-host to allow it")
    }

    fn check_origin(&self, request: &Request) -> Result<(), &'static str> {
        let is_allowed = match text_of(request, header::ORIGIN).map(str::to_ascii_lowercase) {
            Some(origin) => {
                let host = text_of(request, header::HOST).unwrap_or_default();
                let is_own =
                    origin.split_once("://").is_some_and(|(_, at)| at.eq_ignore_ascii_case(host));
                is_own || self.origins.contains(&origin)
            }
            // A request for an image or a link has no `Origin`, but could still consume a queue's
            // messages.
            None => {
                let site = text_of(request, HeaderName::from_static("sec-fetch-site"));
                is_page(request) || matches!(site, None | Some("same-origin" | "none"))
            }
        };
        is_allowed
            .then_some(())
            .ok_or("this Origin is not allowed; start the gateway with --allow-origin to allow it")
    }

    /// The token may be in the query too, since a browser's WebSocket and EventSource cannot set
    /// headers.
    fn accepts_token(&self, request: &Request) -> bool {
        let Some(token) = &self.token else { return true };
        let header = text_of(request, header::AUTHORIZATION).and_then(|text| text.split_once(' '));
        let bearer = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Query(query) =
            Query::<Vec<(String, String)>>::try_from_uri(request.uri()).unwrap_or_default();
        let in_query =
            query.iter().find(|(key, _)| key == "token").map(|(_, token)| token.as_str());
        let given = bearer.map(|(_, token)| token.trim()).or(in_query);
        given.is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())
    }
}

/// The built-in page needs no token: it holds no secret, and asks the user for the token.
fn is_page(request: &Request) -> bool {
    request.uri().path() == "/"
}

/// Returns a header's value. One that is not text becomes "?", which matches nothing.
fn text_of(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn host_of(authority: &str) -> Option<String> {
    authority.parse().ok().map(|authority: Authority| authority.host().to_ascii_lowercase())
}

fn origin(text: &str) -> Result<String, &'static str> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let is_bare = |uri: Uri| uri.scheme().is_some() && uri.path() == "/" && uri.query().is_none();
    match origin.parse().is_ok_and(is_bare) {
        true => Ok(origin),
        false => {
            Err("write a scheme and a host, such as https://app.example or http://localhost:3000")
        }
    }
}

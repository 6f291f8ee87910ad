//! Who may use the web side. Any site that a user visits can make the browser send requests here.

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

use super::routes::error_response;

#[derive(Args)]
#[command(next_help_heading = "Web clients")]
pub struct GuardFlags {
    /// Clients must send the token in FILE; needed to listen beyond loopback
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Let pages from here use the gateway, such as https://app.example; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_origin: Vec<String>,

    /// Answer to this host name too; repeatable
    #[arg(long, value_name = "NAME", value_parser = |text: &str| host_of(text).ok_or("write a host's name"))]
    allow_host: Vec<String>,
}

pub struct Guard {
    token: Option<String>,
    origins: Vec<String>,
    hosts: Vec<String>,
}

/// The address by which a client has reached us.
#[derive(Clone)]
pub struct LocalAddress(Option<IpAddr>);

impl Connected<IncomingStream<'_, TcpListener>> for LocalAddress {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Events are small, and should not wait for each other.
        let _ = stream.io().set_nodelay(true);
        Self(stream.io().local_addr().ok().map(|address| address.ip()))
    }
}

pub async fn check(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(LocalAddress(local)): ConnectInfo<LocalAddress>,
    request: Request,
    next: Next,
) -> Response {
    if let Err(reason) =
        guard.check_host(&request, local).and_then(|()| guard.check_origin(&request))
    {
        return error_response(StatusCode::FORBIDDEN, reason);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = if request.method() == Method::OPTIONS {
        let allowed = [(header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type")];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else if is_page(&request) || guard.accepts_token(&request) {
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

impl Guard {
    pub fn new(flags: &GuardFlags, listen_host: &str) -> anyhow::Result<Self> {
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

    /// A foreign name that is pointed at this machine would make its pages count as ours.
    fn check_host(&self, request: &Request, local: Option<IpAddr>) -> Result<(), &'static str> {
        let is_ours = |host: String| {
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            self.hosts.contains(&host) || ip.is_ok_and(|ip| ip.is_loopback() || Some(ip) == local)
        };
        let is_allowed = text_of(request, header::HOST).and_then(host_of).is_some_and(is_ours);
        is_allowed
            .then_some(())
            .ok_or("this Host is foreign; the gateway needs --allow-host for it")
    }

    fn check_origin(&self, request: &Request) -> Result<(), &'static str> {
        let is_allowed = match text_of(request, header::ORIGIN).map(str::to_ascii_lowercase) {
            Some(origin) => {
                let host = text_of(request, header::HOST).unwrap_or_default();
                let is_own =
                    origin.split_once("://").is_some_and(|(_, at)| at.eq_ignore_ascii_case(host));
                is_own || self.origins.contains(&origin)
            }
            // An image or a link sends no origin, yet could take a queue's messages.
            None => {
                let site = text_of(request, HeaderName::from_static("sec-fetch-site"));
                is_page(request) || matches!(site, None | Some("same-origin" | "none"))
            }
        };
        is_allowed
            .then_some(())
            .ok_or("this Origin is foreign; the gateway needs --allow-origin for it")
    }

    /// A browser's WebSocket and EventSource cannot send a header.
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

/// The page holds no secret, and asks for the token itself.
fn is_page(request: &Request) -> bool {
    request.uri().path() == "/"
}

/// A header that is not text matches nothing.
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

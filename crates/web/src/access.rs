//! Checks a request's host and origin, because any site that a user visits can make the browser
//! send requests here.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::client::Client;
use crate::responses::error_response;

/// Who may send requests. The server's own pages always may, under any of these names: loopback,
/// the IP address that the client connected to, and the host that the server was bound to.
pub struct Access {
    /// More names to answer to, from [`parse_host`].
    pub hosts: Vec<String>,
    /// Other sites whose pages may send requests, from [`parse_origin`].
    pub origins: Vec<String>,
    /// Whether a link on any site may lead to this path. By default only `/` is such a page.
    pub is_page: fn(&str) -> bool,
    /// The error for a request with another host.
    pub host_refusal: &'static str,
    /// The error for a request from another site.
    pub origin_refusal: &'static str,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            origins: Vec::new(),
            is_page: |path| path == "/",
            host_refusal: "this Host is not allowed; use the address that the server printed",
            origin_refusal: "this Origin is not allowed",
        }
    }
}

/// The middleware that applies the checks to every request, and adds the security headers.
pub async fn check(
    State(access): State<Arc<Access>>,
    Extension(client): Extension<Client>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = if !access.allows_host(&request, client.local_ip()) {
        error_response(StatusCode::FORBIDDEN, access.host_refusal)
    } else if !access.allows_origin(&request) {
        error_response(StatusCode::FORBIDDEN, access.origin_refusal)
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // A page's address may hold a secret.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response
}

impl Access {
    /// Guards against DNS rebinding: if another site pointed its name at this machine, the browser
    /// would treat its pages as ours.
    fn allows_host(&self, request: &Request, local: IpAddr) -> bool {
        let is_ours = |host: String| {
            let ip = host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical());
            self.hosts.contains(&host) || ip.is_ok_and(|ip| ip.is_loopback() || ip == local)
        };
        text_of(request, header::HOST).is_some_and(|host| parse_host(host).is_ok_and(is_ours))
    }

    fn allows_origin(&self, request: &Request) -> bool {
        let Some(origin) = text_of(request, header::ORIGIN) else {
            // A request for an image or a link has no `Origin`, but could still have an effect.
            let site = text_of(request, HeaderName::from_static("sec-fetch-site"));
            return (self.is_page)(request.uri().path())
                || matches!(site, None | Some("same-origin" | "none"));
        };
        let host = text_of(request, header::HOST).unwrap_or_default();
        let own = origin.split_once("://").map(|(scheme, _)| format!("{scheme}://{host}"));
        let own = own.and_then(|own| parse_origin(&own).ok());
        parse_origin(origin)
            .is_ok_and(|origin| self.origins.contains(&origin) || Some(origin) == own)
    }
}

/// Returns a header's value. One that is not text becomes "?", which matches nothing.
fn text_of(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Returns the host of `HOST` or `HOST:PORT`, in lower case.
pub fn parse_host(text: &str) -> Result<String, &'static str> {
    let authority: Authority =
        text.parse().map_err(|_| "write a host name, such as app.example")?;
    Ok(authority.host().to_ascii_lowercase())
}

/// Returns an origin as browsers write it: in lower case, and without its scheme's default port.
pub fn parse_origin(text: &str) -> Result<String, &'static str> {
    let origin = text.trim_end_matches('/').to_ascii_lowercase();
    let is_bare = |uri: Uri| uri.scheme().is_some() && uri.path() == "/" && uri.query().is_none();
    if !origin.parse().is_ok_and(is_bare) {
        return Err(
            "write a scheme and a host, such as https://app.example or http://localhost:3000",
        );
    }
    let default_port = match origin.split_once(':') {
        Some(("http", _)) => ":80",
        Some(("https", _)) => ":443",
        _ => "",
    };
    Ok(origin.strip_suffix(default_port).unwrap_or(&origin).into())
}

/// Compares two secrets in a time that does not show where they differ.
pub fn is_same_secret(given: impl AsRef<[u8]>, secret: impl AsRef<[u8]>) -> bool {
    given.as_ref().ct_eq(secret.as_ref()).into()
}

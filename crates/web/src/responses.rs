//! The responses that every server needs: its page, and errors in JSON.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::json;

const PAGE_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                           connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// A page with inline scripts and styles. It can load nothing but `data:` images, can talk only to
/// this server, and cannot be framed.
pub fn page(html: impl IntoResponse) -> Response {
    ([(header::CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(html)).into_response()
}

/// An error as one line of JSON, such as `{"status":503,"error":"…"}`.
pub fn error_text(status: StatusCode, reason: &str) -> String {
    json!({"status": status.as_u16(), "error": reason}).to_string()
}

/// A response whose body is [`error_text`]. A 503 also says when to try again.
pub fn error_response(status: StatusCode, reason: &str) -> Response {
    let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
    let body = error_text(status, reason) + "\n";
    (status, retry, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

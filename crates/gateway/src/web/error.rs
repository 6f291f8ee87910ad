//! The JSON errors that HTTP and WebSocket clients receive.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::destination::RequestError;

/// The error that a WebSocket client receives, which equals the body of the HTTP response.
pub fn websocket_error(error: &RequestError) -> String {
    error_text(status_of(error), &error.to_string())
}

fn status_of(error: &RequestError) -> StatusCode {
    match error {
        RequestError::BadRequest(_) => StatusCode::BAD_REQUEST,
        RequestError::NotFound => StatusCode::NOT_FOUND,
        RequestError::MissingUri(_) => StatusCode::METHOD_NOT_ALLOWED,
        RequestError::AlreadySubscribed => StatusCode::CONFLICT,
        RequestError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        RequestError::Busy(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn error_text(status: StatusCode, reason: &str) -> String {
    json!({"status": status.as_u16(), "error": reason}).to_string()
}

pub fn error_response(status: StatusCode, reason: &str) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], error_text(status, reason) + "\n")
        .into_response()
}

impl From<serde_json::Error> for RequestError {
    fn from(error: serde_json::Error) -> Self {
        Self::BadRequest(format!("bad JSON: {error}"))
    }
}

impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        let retry = matches!(self, Self::Busy(_)).then_some([(header::RETRY_AFTER, "1")]);
        (retry, error_response(status_of(&self), &self.to_string())).into_response()
    }
}

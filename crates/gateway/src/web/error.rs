//! The JSON errors that HTTP and WebSocket clients receive.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use fanpipe_web::{error_response, error_text};

use crate::destination::RequestError;

/// The error that a WebSocket client receives, which equals the body of the HTTP response.
pub fn websocket_error(error: &RequestError) -> String {
    error_text(status_of(error), &error.to_string())
}

fn status_of(error: &RequestError) -> StatusCode {
    match error {
        RequestError::BadRequest(_) => StatusCode::BAD_REQUEST,
        RequestError::NotFound => StatusCode::NOT_FOUND,
        RequestError::CannotPublish | RequestError::CannotSubscribe => {
            StatusCode::METHOD_NOT_ALLOWED
        }
        RequestError::AlreadySubscribed => StatusCode::CONFLICT,
        RequestError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        RequestError::Busy(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<serde_json::Error> for RequestError {
    fn from(error: serde_json::Error) -> Self {
        Self::BadRequest(format!("bad JSON: {error}"))
    }
}

impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        let allow = match self {
            Self::CannotPublish => Some([(header::ALLOW, "GET,HEAD")]),
            Self::CannotSubscribe => Some([(header::ALLOW, "POST")]),
            _ => None,
        };
        (allow, error_response(status_of(&self), &self.to_string())).into_response()
    }
}

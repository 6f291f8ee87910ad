//! The HTTP handlers and their errors. A POST publishes, and a GET subscribes.

use std::sync::Arc;

use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use fanpipe_web::{Client, Limits, Message, Upgrade, error_response, error_text};
use serde_json::{Value, json};

use super::subscribe;
use crate::destination::{Destination, RequestError};
use crate::factory::{Body, Properties};
use crate::subscribers::EventId;

type Parameters = Query<Vec<(String, String)>>;

/// The state that all request handlers share.
pub struct AppState {
    pub destinations: Vec<Arc<Destination>>,
    pub limits: Limits,
}

impl AppState {
    fn find(&self, id: &str) -> Result<Arc<Destination>, RequestError> {
        self.destinations
            .iter()
            .find(|destination| destination.config.id == id)
            .cloned()
            .ok_or(RequestError::NotFound)
    }
}

pub async fn list(State(state): State<Arc<AppState>>) -> Json<Value> {
    let describe = |destination: &Arc<Destination>| {
        let config = &destination.config;
        json!({
            "id": config.id,
            "type": config.kind.name(),
            "publish": config.publish.is_some(),
            "subscribe": config.can_subscribe,
            "factory": config.factory.name(),
            "topics": config.factory.topics(),
        })
    };
    Json(state.destinations.iter().map(describe).collect())
}

pub async fn publish(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    parameters: Parameters,
    headers: HeaderMap,
    bytes: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, RequestError> {
    let destination = state.find(&id)?;
    let bytes = bytes.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => RequestError::TooLarge,
        _ => RequestError::BadRequest(rejection.body_text()),
    })?;
    let body = if is_json(&headers) { Body::from_json(&bytes)? } else { Body::Bytes(bytes) };
    destination.publish(&properties(parameters)?, body)?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn subscribe(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    parameters: Parameters,
    method: Method,
    headers: HeaderMap,
    Extension(client): Extension<Client>,
    upgrade: Option<Upgrade>,
) -> Result<Response, RequestError> {
    let (destination, properties) = (state.find(&id)?, properties(parameters)?);
    let (topic, last_read) = (properties.topic.clone(), last_event_id(&headers));
    if method == Method::HEAD {
        destination.check_subscriber(&topic, last_read)?;
        return Ok(subscribe::headers_only(state.limits));
    }
    let Some(upgrade) = upgrade else {
        return subscribe::event_stream(&destination, &topic, &client, last_read, state.limits);
    };
    subscribe::web_socket(&Arc::clone(&destination), &topic, &client, upgrade, move |message| {
        let body = match message {
            Message::Text(text) => Body::from_json(text.as_bytes()).map_err(RequestError::from),
            Message::Binary(bytes) => Ok(Body::Bytes(bytes)),
        };
        let published = body.and_then(|body| destination.publish(&properties, body));
        published.err().map(|error| websocket_error(&error))
    })
}

pub async fn unknown_path() -> RequestError {
    RequestError::NotFound
}

/// Refuses a method that no destination has, and names only those that this one has.
pub async fn unknown_action(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
) -> Result<Response, RequestError> {
    let config = &state.find(&id)?.config;
    let allowed = match (config.can_subscribe, config.publish.is_some()) {
        (true, true) => "GET,HEAD,POST",
        (true, false) => "GET,HEAD",
        (false, _) => "POST",
    };
    Ok(([(header::ALLOW, allowed)], unknown_method().await).into_response())
}

pub async fn unknown_method() -> Response {
    error_response(StatusCode::METHOD_NOT_ALLOWED, "POST publishes, and GET subscribes")
}

fn last_event_id(headers: &HeaderMap) -> Option<EventId> {
    let id = headers.get("last-event-id").filter(|id| !id.is_empty())?;
    Some(EventId::parse(id.to_str().unwrap_or_default()))
}

fn properties(Query(parameters): Parameters) -> Result<Properties, RequestError> {
    if parameters.iter().filter(|(key, _)| key == "topic").count() > 1 {
        return Err(RequestError::BadRequest("give one topic at most".into()));
    }
    let mut properties = Properties::default();
    for (key, value) in parameters {
        match key.as_str() {
            "topic" => properties.topic = value,
            "token" => {}
            _ => drop(properties.others.insert(key, value.into())),
        }
    }
    Ok(properties)
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = content_type.and_then(|text| text.split(';').next()).unwrap_or_default();
    let essence = essence.trim().to_ascii_lowercase();
    essence == "application/json" || essence.ends_with("+json")
}

/// The error that a WebSocket client receives, which equals the body of the HTTP response.
fn websocket_error(error: &RequestError) -> String {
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

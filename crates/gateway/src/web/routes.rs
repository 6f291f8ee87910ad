//! Publishing by POST, and subscribing by GET.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{Site, socket};
use crate::destination::{Destination, Refusal, Subscription};
use crate::factory::{Body, Properties};

/// Only a write shows that a subscriber has vanished.
pub const KEEP_ALIVE: Duration = Duration::from_secs(10);

type Parameters = Query<Vec<(String, String)>>;

pub async fn list(State(site): State<Arc<Site>>) -> Json<Value> {
    let describe = |destination: &Arc<Destination>| {
        let config = &destination.config;
        let (publish, subscribe) = (config.publish.is_some(), config.can_subscribe);
        json!({"id": config.id, "type": config.kind.name(), "publish": publish, "subscribe": subscribe})
    };
    Json(site.destinations.iter().map(describe).collect())
}

pub async fn publish(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    parameters: Parameters,
    headers: HeaderMap,
    bytes: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, Refusal> {
    let destination = site.find(&id)?;
    let bytes = bytes.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Refusal::TooLarge,
        _ => Refusal::BadRequest(rejection.body_text()),
    })?;
    let body = if is_json(&headers) { json_body(&bytes)? } else { Body::Bytes(bytes) };
    destination.publish(&properties(parameters)?, body)?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn subscribe(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    parameters: Parameters,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let (destination, properties) = (site.find(&id)?, properties(parameters)?);
    Ok(match (upgrade, destination.subscribe(&properties.topic)) {
        (Ok(upgrade), subscription @ (Ok(_) | Err(Refusal::OneWay(_)))) => {
            socket::accept(upgrade, destination, subscription.ok(), properties, site.max_size)
        }
        (_, subscription) => event_stream(subscription?),
    })
}

pub async fn unknown_path() -> Refusal {
    Refusal::Unknown
}

pub async fn unknown_method() -> Response {
    error_response(StatusCode::METHOD_NOT_ALLOWED, "POST publishes, and GET subscribes")
}

fn event_stream(subscription: Subscription) -> Response {
    let events = stream::unfold(subscription, async |subscription| {
        Some((Event::default().data(subscription.next().await?.as_str()), subscription))
    });
    // Some clients show nothing, not even the headers, before the first bytes.
    let events = stream::once(async { Event::default().comment("subscribed") }).chain(events);
    Sse::new(events.map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
        .into_response()
}

impl Site {
    fn find(&self, id: &str) -> Result<Arc<Destination>, Refusal> {
        self.destinations
            .iter()
            .find(|destination| destination.config.id == id)
            .cloned()
            .ok_or(Refusal::Unknown)
    }
}

fn properties(Query(parameters): Parameters) -> Result<Properties, Refusal> {
    if parameters.iter().filter(|(key, _)| key == "topic").count() > 1 {
        return Err(Refusal::BadRequest("give one topic at most".into()));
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

pub fn json_body(bytes: &[u8]) -> Result<Body, Refusal> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let value = serde_json::from_slice(bytes);
    value.map(Body::Value).map_err(|error| Refusal::BadRequest(format!("bad JSON: {error}")))
}

pub fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::BadRequest(_) => StatusCode::BAD_REQUEST,
        Refusal::Unknown => StatusCode::NOT_FOUND,
        Refusal::OneWay(_) => StatusCode::METHOD_NOT_ALLOWED,
        Refusal::Taken => StatusCode::CONFLICT,
        Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::Busy(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub fn error_text(status: StatusCode, reason: &str) -> String {
    json!({"status": status.as_u16(), "error": reason}).to_string()
}

pub fn error_response(status: StatusCode, reason: &str) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], error_text(status, reason) + "\n")
        .into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let retry = matches!(self, Self::Busy(_)).then_some([(header::RETRY_AFTER, "1")]);
        (retry, error_response(status_of(&self), &self.to_string())).into_response()
    }
}

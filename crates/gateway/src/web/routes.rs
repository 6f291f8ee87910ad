//! The HTTP handlers. A POST publishes, and a GET subscribes.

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

use super::error::error_response;
use super::websocket;
use crate::destination::{Destination, RequestError, Subscription};
use crate::factory::{Body, Properties};

/// How often subscribers are pinged, since only a failed write shows that one has vanished.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

type Parameters = Query<Vec<(String, String)>>;

/// The state that all request handlers share.
pub struct AppState {
    pub destinations: Vec<Arc<Destination>>,
    pub max_size: usize,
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
        let (publish, subscribe) = (config.publish.is_some(), config.can_subscribe);
        json!({"id": config.id, "type": config.kind.name(), "publish": publish, "subscribe": subscribe})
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
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, RequestError> {
    let (destination, properties) = (state.find(&id)?, properties(parameters)?);
    Ok(match (upgrade, destination.subscribe(&properties.topic)) {
        (Ok(upgrade), subscription @ (Ok(_) | Err(RequestError::MissingUri(_)))) => {
            let subscription = subscription.ok();
            websocket::accept(
                upgrade,
                destination,
                subscription,
                properties,
                state.max_size,
                KEEP_ALIVE,
            )
        }
        (_, subscription) => event_stream(subscription?),
    })
}

pub async fn unknown_path() -> RequestError {
    RequestError::NotFound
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

//! The WebSocket over which a page sends requests and gets its view.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::Response;
use fanpipe_os::wake;
use fanpipe_web::{Message, Upgrade};
use futures_util::stream;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::state::Refusal;

/// A page cannot see pings, so it is sent a message at least this often.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// One page's conversation with the room.
pub trait Session: Send + 'static {
    type Request: DeserializeOwned;

    /// How often the view is checked for a change.
    const REFRESH: Duration;

    fn handle(&mut self, request: Self::Request) -> Result<(), Refusal>;

    /// What the page should be told now. It is sent if it differs from the previous one.
    fn view(&mut self) -> Option<Value>;
}

/// A page that reads slowly only misses views, since the next one is made when it has room.
pub fn serve<S: Session>(upgrade: Upgrade, session: S) -> Response {
    let session = Arc::new(Mutex::new(session));
    let views = stream::unfold((session.clone(), None), async |(session, mut shown)| {
        let since = Instant::now();
        let next = loop {
            tokio::time::sleep(S::REFRESH).await;
            let view = session.lock().expect("no holder panics").view();
            match view {
                Some(view) if shown.as_ref() != Some(&view) => {
                    break shown.insert(view).to_string();
                }
                _ if since.elapsed() >= HEARTBEAT => break json!({"type": "alive"}).to_string(),
                _ => {}
            }
        };
        Some((next, (session, shown)))
    });
    upgrade.serve(views, move |message| {
        let request = match message {
            Message::Text(text) => serde_json::from_str(&text).ok(),
            Message::Binary(_) => None,
        };
        let result = request
            .ok_or("The room does not understand that request.")
            .and_then(|request| session.lock().expect("no holder panics").handle(request));
        wake();
        result.err().map(|error| json!({"type": "error", "error": error}).to_string())
    })
}

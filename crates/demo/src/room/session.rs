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

/// A session, and how many requests it has carried out or refused.
struct Conversation<S> {
    session: S,
    handled: u64,
}

impl<S: Session> Conversation<S> {
    fn handle(&mut self, message: Message) -> Result<(), Refusal> {
        self.handled += 1;
        let request = match message {
            Message::Text(text) => serde_json::from_str(&text).ok(),
            Message::Binary(_) => None,
        };
        self.session.handle(request.ok_or("The room does not understand that request.")?)
    }

    /// The count tells the page which of its requests this view already reflects.
    fn view(&mut self) -> Option<Value> {
        let mut view = self.session.view()?;
        view["handled"] = self.handled.into();
        Some(view)
    }
}

/// A page that reads slowly only misses views, since the next one is made when it has room.
pub fn serve<S: Session>(upgrade: Upgrade, session: S) -> Response {
    let session = Arc::new(Mutex::new(Conversation { session, handled: 0 }));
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
        let result = session.lock().expect("no holder panics").handle(message);
        wake();
        result.err().map(|error| json!({"type": "error", "error": error}).to_string())
    })
}

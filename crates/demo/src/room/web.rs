//! The room's routes, and the WebSocket over which a page sends requests and gets its view.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fanpipe_os::wake;
use fanpipe_web::{Access, Limits, Message, Running, Server, Upgrade};
use fanpipe_web::{is_same_secret, page};
use futures_util::stream;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::attendee::Attendee;
use super::links::Links;
use super::pages::{ATTENDEE, TEACHER, WRONG_LINK};
use super::state::{MAX_PEOPLE, Refusal, SharedClassroom};
use super::teacher::Teacher;

const MAX_REQUEST: usize = 2048;

/// A browser may keep a few connections open.
const CONNECTIONS_PER_PERSON: usize = 8;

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

struct Site {
    room: Arc<SharedClassroom>,
    links: Links,
}

type Shared = State<Arc<Site>>;

pub fn start(server: Server, room: Arc<SharedClassroom>, links: Links) -> anyhow::Result<Running> {
    let routes = Router::new()
        .route("/join/{secret}", get(attendee_page))
        .route("/join/{secret}/socket", get(attendee_socket))
        .route("/teacher/{secret}", get(teacher_page))
        .route("/teacher/{secret}/socket", get(teacher_socket))
        // The page takes its secret out of the address bar, and is reloaded from here.
        .route("/teacher", get(async || page(TEACHER)))
        .fallback(async || (StatusCode::NOT_FOUND, page(WRONG_LINK)))
        .with_state(Arc::new(Site { room, links }));
    let mut access = Access::default();
    access.is_page = |path| !path.ends_with("/socket");
    access.host_refusal = "use the link that `fanpipe demo room` printed";
    let mut limits = Limits::new(MAX_REQUEST);
    limits.connections = CONNECTIONS_PER_PERSON * MAX_PEOPLE;
    server.start(routes, access, limits)
}

async fn attendee_page(State(site): Shared, Path(given): Path<String>) -> Response {
    guard(&given, &site.links.join_secret, || page(ATTENDEE))
}

async fn teacher_page(State(site): Shared, Path(given): Path<String>) -> Response {
    guard(&given, &site.links.teacher_secret, || page(TEACHER))
}

async fn attendee_socket(
    State(site): Shared,
    Path(given): Path<String>,
    upgrade: Upgrade,
) -> Response {
    guard(&given, &site.links.join_secret, || serve(upgrade, Attendee::new(site.room.clone())))
}

async fn teacher_socket(
    State(site): Shared,
    Path(given): Path<String>,
    upgrade: Upgrade,
) -> Response {
    let teacher = || Teacher::new(site.room.clone(), &site.links);
    guard(&given, &site.links.teacher_secret, || serve(upgrade, teacher()))
}

fn guard(given: &str, secret: &str, respond: impl FnOnce() -> Response) -> Response {
    match is_same_secret(given, secret) {
        true => respond(),
        false => (StatusCode::FORBIDDEN, page(WRONG_LINK)).into_response(),
    }
}

/// A page that reads slowly only misses views, since the next one is made when it has room.
fn serve<S: Session>(upgrade: Upgrade, session: S) -> Response {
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

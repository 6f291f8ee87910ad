//! The room's routes, each behind the secret in its link.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fanpipe_web::{Access, Limits, Running, Server, Upgrade, is_same_secret, page};

use super::attendee::Attendee;
use super::links::Links;
use super::pages::{ATTENDEE, TEACHER, WRONG_LINK};
use super::session::serve;
use super::state::{MAX_PEOPLE, SharedClassroom};
use super::teacher::Teacher;

const MAX_REQUEST: usize = 2048;

/// A browser may keep a few connections open.
const CONNECTIONS_PER_PERSON: usize = 8;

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
    let access = Access {
        is_page: |path| !path.ends_with("/socket"),
        host_refusal: "use the link that `fanpipe demo room` printed",
        ..Access::default()
    };
    let limits =
        Limits { connections: CONNECTIONS_PER_PERSON * MAX_PEOPLE, ..Limits::new(MAX_REQUEST) };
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

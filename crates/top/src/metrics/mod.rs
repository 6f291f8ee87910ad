//! `--metrics`: serves the state of all tools to Prometheus.

mod series;
#[cfg(test)]
mod tests;
mod totals;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use fanpipe_net::Address;
use fanpipe_os::signals;
use fanpipe_report::{Listener, ListenerEvent};
use fanpipe_web::{AccessFlags, GuardedServer, Limits, error_response};

use crate::FRAME;
use crate::board::Board;
use totals::Totals;

/// The port of `--metrics`, unless it names one.
pub const PORT: u16 = 9996;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each may hold a copy of the text, and a few scrapers are all that is expected.
const MAX_CONNECTIONS: usize = 64;

struct Metrics {
    board: Board,
    totals: Totals,
}

impl Metrics {
    fn new(now: Instant) -> Self {
        Self { board: Board::new(now), totals: Totals::default() }
    }

    /// The totals read the reports themselves, as the board may drop a tool straight after its last.
    fn handle_events(&mut self, events: Vec<ListenerEvent>, now: Instant) {
        for event in &events {
            if let ListenerEvent::Local(report) | ListenerEvent::Remote(report) = event {
                self.totals.add(report, now);
            }
        }
        self.board.handle_events(events, now);
    }

    fn text(&self) -> String {
        series::text(&self.board, &self.totals)
    }
}

/// Serves `/metrics` until a signal arrives.
pub fn serve(
    address: &Address,
    access: &AccessFlags,
    mut listener: Listener,
) -> anyhow::Result<()> {
    let server = GuardedServer::bind("--metrics", address, access)?;
    let metrics = Arc::new(Mutex::new(Metrics::new(Instant::now())));
    let shared = Arc::clone(&metrics);
    let scrape = move || {
        let text = shared.lock().expect("no holder panics").text();
        std::future::ready(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
    };
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .fallback(async || error_response(StatusCode::NOT_FOUND, "the metrics are at /metrics"));
    let address = server.address();
    let running =
        server.start(routes, Limits { connections: MAX_CONNECTIONS, ..Limits::new(1024) })?;
    log::info!("serving on http://{address}/metrics");
    while signals::received() == 0 {
        let now = Instant::now();
        let events = listener.listen(now)?;
        metrics.lock().expect("no holder panics").handle_events(events, now);
        std::thread::sleep(FRAME);
    }
    running.shut_down();
    Ok(())
}

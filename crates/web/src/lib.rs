//! The web server that the fanpipe tools share.
//!
//! A tool supplies an axum `Router`. This crate serves it on a thread of its own, refuses requests
//! from foreign sites ([`Access`]), and keeps clients within their [`Limits`].
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use fanpipe_net::Address;
//! use fanpipe_web::{Access, Limits, Message, Server, Upgrade, page};
//! use futures_util::stream;
//!
//! async fn echo(upgrade: Upgrade) -> axum::response::Response {
//!     upgrade.serve(stream::pending::<String>(), |message| match message {
//!         Message::Text(text) => Some(text.to_string()),
//!         Message::Binary(_) => None,
//!     })
//! }
//!
//! let routes = Router::new().route("/", get(async || page("Hello"))).route("/echo", get(echo));
//! let server = Server::bind("--listen", &Address::loopback(0))?;
//! println!("http://{}", server.address());
//! let running = server.start(routes, Access::default(), Limits::new(2048))?;
//! running.shut_down();
//! # anyhow::Ok(())
//! ```

mod access;
mod client;
mod clients;
mod connection;
mod guard;
mod limits;
mod pings;
mod responses;
mod server;
mod stream;
mod websocket;

pub use access::{Access, is_same_secret, parse_host, parse_origin};
pub use client::Client;
pub use guard::{AccessFlags, GuardedServer};
pub use limits::Limits;
pub use responses::{error_response, error_text, page};
pub use server::{Running, Server};
pub use websocket::{Message, Upgrade};

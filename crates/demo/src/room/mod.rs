//! `fanpipe demo room`: a pipeline whose consumers are the people in a room.
//!
//! ```text
//! pages <--> web thread <--> Room <--> Pipeline (the main thread) <--> a fanpipe-device process
//! ```
//!
//! The `Room` is plain data behind a lock. The web thread changes it as people ask, and the
//! `Pipeline` makes its ZeroMQ sockets match it. Only the device decides who gets a job.

mod attendee;
mod commands;
mod device;
mod links;
mod pages;
mod person;
mod pipeline;
mod state;
mod teacher;
mod web;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanpipe_core::{Address, Watch, allow_open_files, signals};
use fanpipe_web::Server;

use self::links::Links;
use self::pipeline::Pipeline;
use self::state::SharedRoom;

pub const PORT: u16 = 8080;

/// The longest that the main thread sleeps. The device reports this often.
const TICK: Duration = Duration::from_millis(100);

/// Serves the room until a signal arrives.
pub fn run(listen: &Address) -> anyhow::Result<()> {
    allow_open_files(u64::MAX);
    let server = Server::bind(listen)?;
    let (links, room) = (Links::new(listen, server.address())?, Arc::<SharedRoom>::default());
    let mut pipeline = Pipeline::start(room.lock().setup)?;
    let announcement = links.announcement();
    let running = web::start(server, Arc::clone(&room), links)?;
    io::stdout().write_all(announcement.as_bytes())?;

    let result = drive(&mut pipeline, &room);
    running.shut_down();
    result
}

fn drive(pipeline: &mut Pipeline, room: &SharedRoom) -> anyhow::Result<()> {
    while signals::received() == 0 {
        let now = Instant::now();
        let result = pipeline.turn(&mut room.lock(), now);
        // Ctrl-C stops the device too, which is no error.
        result.or_else(|error| if signals::received() > 0 { Ok(()) } else { Err(error) })?;
        let mut watch = Watch::until(now + TICK);
        pipeline.watch(&mut watch);
        watch.sleep()?;
    }
    Ok(())
}

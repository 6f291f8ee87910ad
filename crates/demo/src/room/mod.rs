//! `fanpipe demo room`: a pipeline whose consumers are the people in a room.
//!
//! ```text
//! pages <--> web thread <--> Classroom <--> Pipeline (the main thread) <--> a fanpipe-device process
//! ```
//!
//! The `Classroom` is plain data behind a lock. The web thread changes it as people ask, and the
//! `Pipeline` makes its ZeroMQ sockets match it. Only the device decides who gets a job, and the
//! `Ledger` in the `Classroom` records what becomes of each.

mod attendee;
mod commands;
mod device;
mod ledger;
mod links;
mod pages;
mod person;
mod pipeline;
mod session;
mod state;
mod teacher;
mod typed;
mod web;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanpipe_net::{Address, Watch};
use fanpipe_os::{allow_open_files, signals};
use fanpipe_web::Server;

use self::links::Links;
use self::pipeline::Pipeline;
use self::state::{MAX_PEOPLE, SharedClassroom};

pub const PORT: u16 = 8080;

/// The longest that the main thread sleeps. The device reports this often.
const TICK: Duration = Duration::from_millis(100);

/// A person needs two ZeroMQ endpoints of four descriptors each, and a web connection or two.
const FILES_PER_PERSON: u64 = 10;
const OTHER_FILES: u64 = 64;

/// Serves the room until a signal arrives.
pub fn run(listen: &Address) -> anyhow::Result<()> {
    let room = Arc::new(SharedClassroom::new(capacity()));
    let server = Server::bind("--listen", listen)?;
    let links = Links::new(listen, server.address())?;
    let mut pipeline = Pipeline::start(room.lock().setup)?;
    let announcement = links.announcement();
    let running = web::start(server, Arc::clone(&room), links)?;
    io::stdout().write_all(announcement.as_bytes())?;

    let result = drive(&mut pipeline, &room);
    running.shut_down();
    result
}

/// How many people the limit on open files allows, once it has been raised.
fn capacity() -> usize {
    let people = allow_open_files(u64::MAX).saturating_sub(OTHER_FILES) / FILES_PER_PERSON;
    if people < MAX_PEOPLE as u64 {
        log::warn!("`ulimit -n` is low, so the room holds {people} people and not {MAX_PEOPLE}");
    }
    people.min(MAX_PEOPLE as u64) as usize
}

fn drive(pipeline: &mut Pipeline, room: &SharedClassroom) -> anyhow::Result<()> {
    while signals::received() == 0 {
        let (now, setup) = (Instant::now(), room.lock().setup);
        // A new round takes a moment to start, and the pages must not wait for the lock meanwhile.
        let result = match setup == pipeline.setup {
            true => pipeline.turn(&mut room.lock(), now),
            false => Pipeline::start(setup).map(|new| *pipeline = new),
        };
        // Ctrl-C stops the device too, which is no error.
        result.or_else(|error| if signals::received() > 0 { Ok(()) } else { Err(error) })?;
        let mut watch = Watch::until(now + TICK);
        pipeline.watch(&mut watch);
        watch.sleep()?;
    }
    Ok(())
}

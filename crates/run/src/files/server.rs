//! The run's side of transfers. Each has a thread, so that a slow disk never stops the main loop.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use fanpipe_format::template::Values;
use fanpipe_os::{allow_open_files, start_thread};
use fanpipe_protocol::{Event, Jobs, Part, Ticket, Transfer};

use super::archive::{Unpacked, pack};
use super::channel::{Channel, Channels};
use super::cleaner::Cleaner;
use super::delivery::Delivery;
use super::lease::make_lasting_parents;
use super::paths::{Paths, find_here};

/// Each slot of each host may have a file open here.
const OPEN_FILES: u64 = 1 << 14;

pub struct Server {
    paths: Arc<Paths>,
    channels: Arc<Channels>,
    cleaner: Arc<Cleaner>,
    /// For each job that has offered files, until it is settled.
    deliveries: BTreeMap<Ticket, Arc<Mutex<Delivery>>>,
}

impl Server {
    pub fn start(paths: Arc<Paths>) -> anyhow::Result<Self> {
        allow_open_files(OPEN_FILES);
        Ok(Self {
            paths,
            channels: Arc::default(),
            cleaner: Arc::new(Cleaner::start()?),
            deliveries: BTreeMap::new(),
        })
    }

    pub fn receive(&mut self, Transfer { attempt, part, job }: Transfer) {
        let Some(job) = job else { return self.channels.receive(attempt, part) };
        let (channel, paths) = (self.channels.open(attempt), Arc::clone(&self.paths));
        let started = if let Part::Ask(number) = part {
            start_thread("copy", move || channel.converse(|it| send(&paths, &job, number, it)))
        } else {
            let delivery = Arc::clone(self.deliveries.entry(job.ticket).or_default());
            let cleaner = Arc::clone(&self.cleaner);
            start_thread("fetch", move || {
                channel.converse(|it| fetch(&paths, &job, it, &cleaner, &delivery))
            })
        };
        if let Err(error) = started {
            self.channels.refuse(attempt, error.to_string());
        }
    }

    /// The next part for a worker, as the event that makes the producer's sink send it.
    pub fn next_to_send(&self) -> Option<Event> {
        self.channels.next_to_send().map(|it| Event::Transfer(it.attempt, it.part))
    }

    /// Forgets jobs that have their final outcome.
    pub fn settle(&mut self, jobs: &Jobs) {
        while let Some((&ticket, _)) = self.deliveries.range(jobs.tickets()).next() {
            self.deliveries.remove(&ticket);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.channels.close();
    }
}

fn send(paths: &Paths, job: &Jobs, number: u32, channel: &mut Channel) -> anyhow::Result<()> {
    let copies = paths.copies(&Values::first(job))?;
    let path = copies.get(number as usize).context("the job names no such file")?;
    find_here(path)?;
    pack(path, channel)?;
    Ok(channel.flush()?)
}

/// No file gets its name until all have arrived.
fn fetch(
    paths: &Paths,
    job: &Jobs,
    channel: &mut Channel,
    cleaner: &Cleaner,
    delivery: &Mutex<Delivery>,
) -> anyhow::Result<()> {
    let mut arrived = Vec::new();
    for path in paths.fetches(&Values::first(job))? {
        let made = make_lasting_parents(&path).map_err(Into::into);
        let unpacked = made.and_then(|()| Unpacked::read(channel, &path, cleaner));
        arrived.push(unpacked.with_context(|| format!("cannot write {path:?}"))?);
    }
    channel.await_done()?;
    // A later attempt begins only after this one is closed, and then waits for the lock.
    let mut delivery = delivery.lock().expect("no holder panics");
    ensure!(channel.is_open(), "the job has ended");
    delivery.replace_with(arrived)?;
    channel.send(Part::Done);
    Ok(())
}

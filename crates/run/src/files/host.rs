//! A remote worker's side: gets the files of each job, and sends back what the job has made.
//!
//! Copying is part of a job's start, so `--interval` spaces the starts of the copying.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use fanpipe_consumer::{CommandConfig, Fault, JobFiles};
use fanpipe_format::template::Values;
use fanpipe_protocol::{Jobs, Outcome, Part, Ticket, Verdict};

use super::archive::pack;
use super::channel::Channels;
use super::folder::{Hold, WorkFolder};
use super::outputs::Outputs;
use super::paths::{FileConfig, Paths, parents};
use crate::process::WorkerProcess;
use crate::worker::WorkerConfig;

/// A path that `--copy` names, which stays while a job has this. It is empty until it has arrived.
type Copied = Mutex<Option<Hold>>;

pub struct HostFiles {
    paths: Paths,
    folder: Arc<WorkFolder>,
    channels: Arc<Channels>,
    copies: Mutex<HashMap<PathBuf, Weak<Copied>>>,
    _once: Vec<Arc<Copied>>,
    running: Mutex<BTreeMap<Ticket, Prepared>>,
}

/// What one job keeps in the folder.
struct Prepared {
    outputs: Outputs,
    reserved: Hold,
    _output_folders: Hold,
    _copies: Vec<Arc<Copied>>,
    took: Duration,
}

/// In the run: writes what `HostFiles::open` reads.
pub fn send_once(worker: &WorkerConfig, process: &mut WorkerProcess) -> anyhow::Result<()> {
    let (Some(config), Some(stdin)) = (&worker.files, &mut process.stdin) else { return Ok(()) };
    let mut stdin = BufWriter::with_capacity(1 << 16, stdin);
    let sent = Paths::new(config)?.once.iter().try_for_each(|path| {
        pack(path, &mut stdin).with_context(|| format!("cannot copy {path:?}"))
    });
    // If the worker has gone, its exit says why.
    let has_gone = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match sent.and_then(|()| Ok(stdin.flush()?)) {
        Err(error) if error.downcast_ref().is_some_and(has_gone) => Ok(()),
        sent => sent,
    }
}

impl HostFiles {
    /// Enters the working folder, and reads from stdin the files that are sent only once.
    pub fn open(
        config: &FileConfig,
        command: &CommandConfig,
        channels: Arc<Channels>,
    ) -> anyhow::Result<Self> {
        let (paths, folder) =
            (Paths::new(config)?, WorkFolder::enter(config.has_workdir, command)?);
        let (mut copies, mut once) = (HashMap::new(), Vec::new());
        for path in &paths.once {
            let mut hold = folder.hold();
            hold.unpack(&mut io::stdin().lock(), path)
                .with_context(|| format!("cannot copy {path:?}"))?;
            let copy = Arc::new(Mutex::new(Some(hold)));
            copies.insert(path.clone(), Arc::downgrade(&copy));
            once.push(copy);
        }
        let (copies, running) = (Mutex::new(copies), Mutex::default());
        Ok(Self { paths, folder, channels, copies, _once: once, running })
    }

    /// Asks for a path unless it is here. A job that wants one that is on its way waits for it.
    fn copy(&self, attempt: Ticket, number: u32, path: &Path) -> anyhow::Result<Arc<Copied>> {
        if let Some(folder) = self.copy_around(path) {
            return Ok(folder);
        }
        let copy = {
            let mut copies = lock(&self.copies);
            copies.retain(|_, copy| copy.strong_count() > 0);
            let copy = copies.get(path).and_then(Weak::upgrade).unwrap_or_default();
            copies.insert(path.into(), Arc::downgrade(&copy));
            copy
        };
        let mut arrived = lock(&copy);
        // A command such as gzip removes its input.
        if arrived.is_none() || !path.exists() {
            let mut hold = self.folder.hold();
            self.channels.open(attempt).converse(|channel| {
                channel.send(Part::Ask(number));
                hold.unpack(channel, path)
            })?;
            *arrived = Some(hold);
        }
        drop(arrived);
        Ok(copy)
    }

    /// A copied folder in which `path` has come.
    fn copy_around(&self, path: &Path) -> Option<Arc<Copied>> {
        let mut folders = parents(path).chain([Path::new(".")]);
        let copy = folders.find_map(|folder| lock(&self.copies).get(folder)?.upgrade())?;
        let is_here = lock(&copy).as_ref().is_some_and(|hold| hold.has(path))
            && path.symlink_metadata().is_ok_and(|found| !found.is_symlink());
        is_here.then_some(copy)
    }

    /// Returns once the run has given the files their names.
    fn offer(&self, attempt: Ticket, job: &Values<'_>, reserved: Hold) -> anyhow::Result<()> {
        let paths = self.paths.fetches(job)?;
        if paths.is_empty() {
            return Ok(());
        }
        self.channels.open(attempt).converse(|channel| {
            channel.send(Part::Offer);
            for path in &paths {
                pack(path, channel).with_context(|| format!("cannot fetch {path:?}"))?;
            }
            channel.flush()?;
            // `--workdir` may be the run's own folder, on a shared disk. A later removal would then
            // take away what has been delivered.
            drop(reserved);
            channel.send(Part::Done);
            Ok(channel.await_done()?)
        })
    }
}

impl JobFiles for HostFiles {
    fn prepare(&self, job: &Jobs) -> Result<(), Fault> {
        // A persistent program that crashes is given its jobs again.
        let earlier = lock(&self.running).remove(&job.ticket);
        drop(earlier);
        let (started, values, mut copies) = (Instant::now(), Values::first(job), Vec::new());
        for (path, number) in self.paths.copies(&values)?.iter().zip(0..) {
            let copy = self.copy(job.ticket, number, path);
            copies.push(copy.with_context(|| format!("cannot copy {path:?}")).map_err(blame)?);
        }
        let (mut folders, mut reserved) = (self.folder.hold(), self.folder.hold());
        for path in self.paths.fetches(&values)? {
            let made = folders.make_parents(&path).and_then(|()| reserved.reserve(&path));
            made.with_context(|| format!("cannot make room for {path:?}")).map_err(blame)?;
        }
        let (outputs, took) = (Outputs::note(&self.paths, &values)?, started.elapsed());
        let prepared =
            Prepared { outputs, reserved, _output_folders: folders, _copies: copies, took };
        lock(&self.running).insert(job.ticket, prepared);
        Ok(())
    }

    fn finish(&self, Outcome { jobs, verdict, detail }: &mut Outcome) {
        lock(&self.running).range(jobs.tickets()).for_each(|(_, job)| job.outputs.require(verdict));
        for (job, index) in Values::of(jobs, 0).zip(0..) {
            let (attempt, started) = (jobs.ticket.after(index), Instant::now());
            let Some(prepared) = lock(&self.running).remove(&attempt) else { continue };
            if *verdict == Verdict::Done
                && let Err(error) = self.offer(attempt, &job, prepared.reserved)
            {
                *verdict = Verdict::Failed(format!("{error:#}"));
            }
            detail.duration += prepared.took + started.elapsed();
        }
    }
}

/// Only this host's own system calls give an error with a number. The run's errors arrive as text.
fn blame(error: anyhow::Error) -> Fault {
    match error.downcast_ref().and_then(io::Error::raw_os_error) {
        Some(_) => Fault::NotStored(format!("{error:#}")),
        None => Fault::Job(error),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

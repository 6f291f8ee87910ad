//! Jobs that have failed for good: their lines in the log, and the file of `--failed`, which holds
//! them in a form that can be sent again.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Context;
use fanpipe_format::Encoder;
use fanpipe_os::wake;
use fanpipe_protocol::{Batch, BatchBuilder, Load, Outcome, Verdict};

use crate::config::FailureConfig;

/// Writes on a thread of its own, so that a file that blocks does not stop the heartbeats.
pub struct FailedFile {
    /// `None` asks only that an earlier run's jobs be removed. The caller bounds this queue.
    requests: Option<Sender<Option<Batch>>>,
    replies: Receiver<anyhow::Result<()>>,
    /// The outcome that waits for each request, oldest first.
    pending: VecDeque<Option<Outcome>>,
    unwritten: Load,
    has_run_ended: bool,
}

impl FailedFile {
    pub fn create(path: &Path, config: &FailureConfig) -> anyhow::Result<Self> {
        // Opening a FIFO waits for its reader. Any other file is opened now, to report a bad path early.
        let is_fifo = path.metadata().is_ok_and(|file| file.file_type().is_fifo());
        let opened = (!is_fifo).then(|| open(path)).transpose()?;
        let (path, encoder, has_topic) =
            (path.to_owned(), Encoder::new(config.format, false), config.has_topic);
        let (requests, queue) = mpsc::channel::<Option<Batch>>();
        let (reply, replies) = mpsc::channel();
        fanpipe_os::start_thread("failed-file", move || {
            let answer = |result| {
                let _ = reply.send(result);
                wake();
            };
            let file = match opened.map_or_else(|| open(&path), Ok) {
                Ok(file) => file,
                Err(error) => return answer(Err(error)),
            };

            let mut writer = Writer { path, file, encoder, has_topic, is_stale: true };
            for request in queue {
                answer(match request {
                    Some(jobs) => writer.add(&jobs),
                    None => writer.forget_earlier_run(),
                });
            }
        })?;
        Ok(Self {
            requests: Some(requests),
            replies,
            pending: VecDeque::new(),
            unwritten: Load::ZERO,
            has_run_ended: false,
        })
    }

    pub fn forget_earlier_run(&mut self) {
        if !std::mem::replace(&mut self.has_run_ended, true) {
            self.request(None);
        }
    }

    /// Queues the jobs for writing. `next_written` gives the outcome back.
    pub fn add(&mut self, outcome: Outcome) {
        self.unwritten += outcome.jobs.batch.load();
        self.request(Some(outcome));
    }

    fn request(&mut self, outcome: Option<Outcome>) {
        if let Some(requests) = &self.requests {
            // If the thread has ended, its error is among the replies.
            let _ = requests.send(outcome.as_ref().map(|outcome| outcome.jobs.batch.clone()));
        }
        self.pending.push_back(outcome);
    }

    pub fn next_written(&mut self) -> anyhow::Result<Option<Outcome>> {
        for reply in self.replies.try_iter() {
            reply?;
            if let Some(outcome) = self.pending.pop_front().flatten() {
                self.unwritten -= outcome.jobs.batch.load();
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    pub fn unwritten(&self) -> Load {
        self.unwritten
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }
}

/// A tool that is cut short still writes what is queued, unless the file has stalled.
impl Drop for FailedFile {
    fn drop(&mut self) {
        self.requests = None;
        while self.pending.pop_front().is_some()
            && self.replies.recv_timeout(Duration::from_secs(1)).is_ok()
        {}
    }
}

fn open(path: &Path) -> anyhow::Result<File> {
    File::options().append(true).create(true).open(path).with_context(|| cannot_write(path))
}

struct Writer {
    path: PathBuf,
    file: File,
    encoder: Encoder,

    has_topic: bool,
    /// Whether the file still holds an earlier run's jobs. They stay until a job fails or this run
    /// ends well.
    is_stale: bool,
}

impl Writer {
    fn forget_earlier_run(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.is_stale) && self.file.metadata()?.is_file() {
            self.file.set_len(0).with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }

    fn add(&mut self, jobs: &Batch) -> anyhow::Result<()> {
        self.forget_earlier_run()?;
        let mut as_read = BatchBuilder::default();
        jobs.iter().for_each(|job| as_read.push(job.frames().skip(self.has_topic.into())));
        // A single write means that killing the tool leaves no job cut in half.
        let mut bytes = Vec::new();
        self.encoder.write_batch(&mut bytes, &as_read.finish())?;
        self.file.write_all(&bytes).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write --failed {}", path.display())
}

/// Logs a line for each of the jobs, if they have failed.
pub fn log_failure(outcome: &Outcome) {
    let Verdict::Failed(reason) = &outcome.verdict else { return };
    let place = match outcome.detail.worker_name.as_str() {
        "" => String::new(),
        name => format!(" on {name}"),
    };
    let attempt = match outcome.jobs.history.attempt {
        1 => String::new(),
        attempt => format!(" (attempt {attempt})"),
    };
    for job in outcome.jobs.batch.iter() {
        log::warn!("{job} failed{place}: {reason}{attempt}");
    }
}

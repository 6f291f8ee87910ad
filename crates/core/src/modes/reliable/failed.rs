//! The file of `--failed`, which holds the jobs that have failed for good in a form that can be sent
//! again.

use std::collections::VecDeque;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::Context;
use fanpipe_format::Encoder;
use fanpipe_os::wake;
use fanpipe_protocol::{Batch, BatchBuilder, Load, Outcome};

use super::rewritten::RewrittenFile;
use crate::config::FailureConfig;

/// Writes on a thread of its own, so that a file that blocks does not stop the heartbeats.
pub struct FailedFile {
    /// `None` asks only that an earlier run's jobs be removed. The caller bounds this queue.
    requests: Option<Sender<Option<Vec<Batch>>>>,
    replies: Receiver<anyhow::Result<()>>,
    /// The outcomes that wait for each request, oldest first.
    pending: VecDeque<Vec<Outcome>>,
    unwritten: Load,
    has_run_ended: bool,
}

impl FailedFile {
    pub fn create(path: &Path, config: &FailureConfig) -> anyhow::Result<Self> {
        // Opening a FIFO waits for its reader. Any other file is opened now, to report a bad path early.
        let is_fifo = path.metadata().is_ok_and(|file| file.file_type().is_fifo());
        let &FailureConfig { format, has_topic, may_be_input, .. } = config;
        let open = move |path: &Path| {
            RewrittenFile::open(path, may_be_input).with_context(|| cannot_write(path))
        };
        let opened = (!is_fifo).then(|| open(path)).transpose()?;
        let (path, mut encoder) =
            (path.to_owned(), Encoder::new(format, false).keeping_blocks_apart());
        let (requests, queue) = mpsc::channel::<Option<Vec<Batch>>>();
        let (reply, replies) = mpsc::channel();
        fanpipe_os::start_thread("failed-file", move || {
            let answer = |result| {
                let _ = reply.send(result);
                wake();
            };
            let serve = || {
                let mut file = opened.map_or_else(|| open(&path), Ok)?;
                for request in queue {
                    let written = match request {
                        Some(jobs) => file.append(&encode(&jobs, &mut encoder, has_topic)?),
                        None => file.finish(),
                    };
                    written.with_context(|| cannot_write(&path))?;
                    answer(Ok(()));
                }
                Ok(())
            };
            if let Err(error) = serve() {
                answer(Err(error));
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
            self.request(None, Vec::new());
        }
    }

    /// Queues the jobs for writing. `next_written` gives the outcomes back together, so that the
    /// parts of one failure still get one line in the log.
    pub fn add(&mut self, outcomes: Vec<Outcome>) {
        let batches = Vec::from_iter(outcomes.iter().map(|outcome| outcome.jobs.batch.clone()));
        batches.iter().for_each(|batch| self.unwritten += batch.load());
        self.request(Some(batches), outcomes);
    }

    fn request(&mut self, batches: Option<Vec<Batch>>, outcomes: Vec<Outcome>) {
        if let Some(requests) = &self.requests {
            // If the thread has ended, its error is among the replies.
            let _ = requests.send(batches);
        }
        self.pending.push_back(outcomes);
    }

    pub fn next_written(&mut self) -> anyhow::Result<Option<Vec<Outcome>>> {
        let Ok(reply) = self.replies.try_recv() else { return Ok(None) };
        reply?;
        let outcomes = self.pending.pop_front().unwrap_or_default();
        outcomes.iter().for_each(|outcome| self.unwritten -= outcome.jobs.batch.load());
        Ok(Some(outcomes))
    }

    /// Gives back the outcomes that wait. After an error, nothing more is written.
    pub fn abandon(mut self) -> impl Iterator<Item = Outcome> {
        std::mem::take(&mut self.pending).into_iter().flatten()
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
        // The replies end when the thread has closed the file. It may still wait for a FIFO's reader.
        let patience = Duration::from_millis(if self.is_idle() { 100 } else { 1000 });
        while self.replies.recv_timeout(patience).is_ok() {}
    }
}

/// The jobs as they were read. They go into a single write, so that killing the tool leaves no job
/// cut in half.
fn encode(batches: &[Batch], encoder: &mut Encoder, has_topic: bool) -> std::io::Result<Vec<u8>> {
    let (mut as_read, mut bytes) = (BatchBuilder::default(), Vec::new());
    let jobs = batches.iter().flat_map(Batch::iter);
    jobs.for_each(|job| as_read.push(job.frames().skip(has_topic.into())));
    encoder.write_batch(&mut bytes, &as_read.finish())?;
    Ok(bytes)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write --failed {}", path.display())
}

//! Writes a device's job log on a thread, so that a file that blocks does not stop the heartbeats.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::SystemTime;

use fanpipe_os::wake;
use fanpipe_protocol::{Load, Outcome};

use super::JobLog;

/// Holds outcomes back until they are logged, so that a spool forgets no job that has no row.
pub struct JobLogWriter {
    /// The caller bounds this queue by `unwritten`.
    requests: Sender<(Vec<Outcome>, SystemTime)>,
    replies: Receiver<anyhow::Result<()>>,
    /// The outcomes that wait for each request, oldest first.
    pending: VecDeque<Vec<Outcome>>,
    unwritten: Load,
}

impl JobLogWriter {
    pub fn start(mut log: JobLog) -> std::io::Result<Self> {
        let (requests, queue) = mpsc::channel::<(Vec<Outcome>, SystemTime)>();
        let (reply, replies) = mpsc::channel();
        fanpipe_os::start_thread("job-log", move || {
            for (outcomes, ended) in queue {
                let added = outcomes.iter().try_for_each(|outcome| log.add(outcome, ended));
                let _ = reply.send(added.and_then(|()| log.flush()));
                wake();
            }
        })?;
        Ok(Self { requests, replies, pending: VecDeque::new(), unwritten: Load::ZERO })
    }

    pub fn add(&mut self, outcomes: Vec<Outcome>) {
        if !outcomes.is_empty() {
            self.unwritten += load_of(&outcomes);
            // The thread ends only when this sender is dropped.
            let _ = self.requests.send((outcomes.clone(), SystemTime::now()));
            self.pending.push_back(outcomes);
        }
    }

    pub fn next_written(&mut self) -> anyhow::Result<Option<Vec<Outcome>>> {
        let Ok(reply) = self.replies.try_recv() else { return Ok(None) };
        reply?;
        Ok(self.pending.pop_front().inspect(|outcomes| self.unwritten -= load_of(outcomes)))
    }

    /// Gives back the outcomes that wait.
    pub fn abandon(self) -> Vec<Outcome> {
        self.pending.into_iter().flatten().collect()
    }

    pub fn unwritten(&self) -> Load {
        self.unwritten
    }
}

fn load_of(outcomes: &[Outcome]) -> Load {
    let load = |it: &Outcome| it.jobs.batch.load() + Load::new(0, it.detail.output_size());
    outcomes.iter().fold(Load::ZERO, |sum, outcome| sum + load(outcome))
}

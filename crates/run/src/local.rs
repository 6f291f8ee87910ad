//! Starts the worker on this machine.

use fanpipe_os::Command;

use crate::feed::Feed;
use crate::process::{Exit, READY, WorkerProcess};
use crate::supervisor::{Launcher, Supervisor};

pub struct Local;

impl Launcher for Local {
    fn run(&mut self, supervisor: &Supervisor) -> anyhow::Result<Exit> {
        supervisor.await_socket()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["worker", "--socket"]).arg(&supervisor.socket);
        // In a group of its own it is spared Ctrl-C, and the run decides when it stops.
        let mut process = WorkerProcess::start(command.own_group(), &supervisor.process)?;
        process.write(&supervisor.config.to_line()?);
        if process.next_message().as_deref() == Some(READY) {
            let mut feed = process.stdin.take().map(Feed::new);
            supervisor.set_ready(move || feed.iter_mut().for_each(Feed::finish));
        }
        Ok(process.wait()?)
    }
}

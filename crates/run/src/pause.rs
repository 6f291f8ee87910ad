//! Pauses every worker when Ctrl-Z pauses the run. The terminal's key reaches none of them.
//!
//! If a link drops during the pause, that host's commands are killed once its sshd notices, and
//! they run again when the run is resumed.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use fanpipe_os::{on_suspend, start_thread};
use rustix::process::Signal;

use crate::supervisor::Supervisor;

/// How long the run puts its own stop off for a link that is too full to take the mark.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub fn pause_together(
    local: Option<Arc<Supervisor>>,
    remote: Vec<Arc<Supervisor>>,
) -> std::io::Result<()> {
    on_suspend(move |stop_process| {
        let (untold, all_told) = mpsc::channel::<()>();
        let _pauses = Vec::from_iter(remote.iter().map(|host| pause(host, untold.clone())));
        drop(untold);
        local.iter().for_each(|local| local.process.suspend());
        let _ = all_told.recv_timeout(LONGEST_WAIT);
        stop_process();
        local.iter().for_each(|local| local.process.signal(Signal::CONT));
    })
}

/// Pauses a remote worker until the result is dropped, and drops `untold` once ssh has the mark.
fn pause(host: &Supervisor, untold: mpsc::Sender<()>) -> Option<mpsc::Sender<()>> {
    let pauser = host.pauser()?;
    // An ssh that has asked a question shares our process group, so the key has stopped it.
    host.process.signal_family(Signal::CONT);
    let (pause, ended) = mpsc::channel();
    let wait = move || {
        drop(untold);
        let _ = ended.recv();
    };
    start_thread("pause", move || pauser.pause_during(wait)).ok()?;
    Some(pause)
}

//! Child processes. Every child of every tool is started by [`Child::start`].

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group,
    test_kill_process_group, waitid, waitpid,
};

use crate::spawn::spawn;
use crate::{Command, Stdio, Watchdog, platform};

/// A process that this one has started, with those of its streams that are pipes.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    pid: Pid,
    /// It is set once the child has been reaped.
    status: Option<ExitStatus>,
    signaller: Option<Signaller>,
    /// Only a dependent child has one, and only where the system cannot end it with its parent.
    watchdog_pipe: Option<ChildStdin>,
}

impl Child {
    /// How long a group has between SIGTERM and SIGKILL.
    pub const GRACE: Duration = Duration::from_secs(1);

    /// The child gets the signal settings and the limits that this process was started with. A
    /// `command` can be started only once, because this takes its streams.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let (pid, [stdin, stdout, stderr]) = platform::without_leaking_pipes(|| spawn(command))?;
        Ok(Self {
            stdin: stdin.map(Into::into),
            stdout: stdout.map(Into::into),
            stderr: stderr.map(Into::into),
            pid,
            status: None,
            signaller: None,
            watchdog_pipe: None,
        })
    }

    /// Starts a program that must not outlive this process, even if this one is killed or that one
    /// is stopped. It gets a process group of its own and an empty stdin. `prepare` adds the
    /// arguments, the environment and the other streams. Keep the result while it should run.
    pub fn start_dependent(program: &Path, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        if !platform::CAN_END_WITH_PARENT {
            return Self::start_with_watchdog(program, prepare);
        }
        let mut command = Command::new(program);
        command.ends_with_parent = true;
        prepare(&mut command);
        Self::start(command.stdin(Stdio::null()).own_group())
    }

    /// A shell leaves a watchdog behind, whose table holds only their own group, and then becomes
    /// the program. So the program is never unwatched.
    fn start_with_watchdog(program: &Path, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let script = [
            "exec 3<&0 </dev/null",
            &format!("(set --; {}) <&3 2>/dev/null 1<<TABLE &\n$$\nTABLE", Watchdog::SCRIPT),
            r#"exec "$0" "$@" 3<&-"#,
        ];
        // The shell would report a missing program only by its exit code.
        rustix::fs::access(program, rustix::fs::Access::EXEC_OK)?;
        let mut command = Command::new("/bin/sh");
        prepare(command.arg("-c").arg(script.join("\n")).arg(program));
        let mut child = Self::start(command.stdin(Stdio::piped()).own_group())?;
        child.watchdog_pipe = child.stdin.take();
        Ok(child)
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Does nothing once the child has been reaped, as its id may then belong to another process.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill_process(self.pid(), signal);
        }
    }

    /// Makes `signaller` reach this child until it is reaped.
    pub fn attach(&mut self, signaller: &Signaller) {
        *signaller.pid() = Some(self.pid());
        self.signaller = Some(signaller.clone());
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.try_wait(), Ok(None))
    }

    /// Reaps the child if it has exited.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let signaller = self.signaller.clone();
        let shared_pid = signaller.as_ref().map(Signaller::pid);
        let status = self.reap(WaitOptions::NOHANG)?;
        if let Some(mut pid) = shared_pid.filter(|_| status.is_some()) {
            pid.take_if(|pid| *pid == self.pid());
        }
        Ok(status)
    }

    /// Returns whether the child has exited by `deadline`.
    pub fn wait_until(&mut self, deadline: Instant) -> bool {
        poll_until(deadline, || self.has_exited())
    }

    /// Closes the child's stdin, and waits for its exit.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        if let Some(signaller) = self.signaller.take()
            && *signaller.pid() == Some(self.pid())
        {
            // This leaves it unreaped, so its id cannot pass to another process under a signal.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(self.pid()), options));
            *signaller.pid() = None;
        }
        self.reap(WaitOptions::empty())?.ok_or_else(|| io::ErrorKind::WouldBlock.into())
    }

    fn reap(&mut self, options: WaitOptions) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none() {
            let ended = rustix::io::retry_on_intr(|| waitpid(Some(self.pid), options))?;
            self.status = ended.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
        }
        Ok(self.status)
    }

    /// Kills the child alone, and reaps it.
    pub fn kill(&mut self) {
        if !self.has_exited() && kill_process(self.pid, Signal::KILL).is_ok() {
            let _ = self.wait();
        }
    }

    /// Ends the process group that the child leads, with SIGTERM and then with SIGKILL.
    pub fn end_group(&mut self) {
        Self::ask_group_to_end(self.pid());
        self.await_group();
    }

    /// The first half of `end_group`, which any thread can do.
    pub fn ask_group_to_end(group: Pid) {
        // A stopped process would not get to see its SIGTERM.
        let _ = kill_process_group(group, Signal::TERM)
            .and_then(|()| kill_process_group(group, Signal::CONT));
    }

    /// The second half: it kills what is left of the group after [`Self::GRACE`].
    pub fn await_group(&mut self) {
        let group = self.pid();
        let all_gone = poll_until(Instant::now() + Self::GRACE, || {
            // Until it is reaped, the leader still counts as a member.
            let _ = self.try_wait();
            test_kill_process_group(group).is_err()
        });
        if !all_gone {
            let _ = kill_process_group(group, Signal::KILL);
        }
        // The leader may have left its group.
        self.kill();
    }
}

/// Lets any thread signal the child that was last attached to it, while another waits for that.
#[derive(Clone, Default)]
pub struct Signaller(Arc<Mutex<Option<Pid>>>);

impl Signaller {
    pub fn signal(&self, signal: Signal) {
        let _ = self.pid().map(|pid| kill_process(pid, signal));
    }

    /// Also signals those of its descendants that are in our own process group, where they share the
    /// terminal with us and no signal for a group could single them out.
    pub fn signal_family(&self, signal: Signal) {
        // SAFETY: it only reads a number. That is 0 in some containers, which rustix refuses.
        let group_of = |pid| unsafe { libc::getpgid(pid) };
        let child = self.pid();
        let mut family = Vec::from_iter(*child);
        while let Some(member) = family.pop() {
            let children = platform::children_of(member).into_iter();
            family.extend(children.filter(|pid| group_of(pid.as_raw_pid()) == group_of(0)));
            let _ = kill_process(member, signal);
        }
    }

    /// Sends SIGTSTP, and waits a while for the child to stop. A child that handles the signal stops
    /// itself later, and would miss a SIGCONT that came just before that.
    pub fn suspend(&self) {
        self.signal(Signal::TSTP);
        let changed = WaitIdOptions::STOPPED | WaitIdOptions::EXITED;
        let options = changed | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let is_running = |pid| matches!(waitid(WaitId::Pid(pid), options), Ok(None));
        poll_until(Instant::now() + Child::GRACE, || !self.pid().is_some_and(is_running));
    }

    fn pid(&self) -> MutexGuard<'_, Option<Pid>> {
        self.0.lock().expect("no holder panics")
    }
}

/// Checks `condition` at growing intervals until it holds or the deadline passes. This is needed
/// because the standard library cannot wait for a process with a time limit.
fn poll_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return false;
        };
        let pause =
            (start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(50));
        std::thread::sleep(pause.min(left));
    }
    true
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_dependent_child_gets_its_arguments_and_an_empty_stdin() {
        let prepare = |command: &mut Command| {
            command.args(["-c", r#"cat; echo "$0""#, "a  $b"]).stdout(Stdio::piped());
        };
        for start in [Child::start_dependent, Child::start_with_watchdog] {
            let (mut child, mut output) =
                (start("/bin/sh".as_ref(), prepare).unwrap(), String::new());
            child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
            child.wait().unwrap();
            assert_eq!(output, "a  $b\n");
            let missing = start("/no/such/program".as_ref(), prepare);
            assert_eq!(missing.err().unwrap().kind(), io::ErrorKind::NotFound);
        }
    }

    #[test]
    fn a_watchdog_kills_a_stopped_child_once_its_pipe_closes() {
        let stop = |command: &mut Command| _ = command.args(["-c", "kill -s STOP $$"]);
        let mut child = Child::start_with_watchdog("/bin/sh".as_ref(), stop).unwrap();
        waitid(WaitId::Pid(child.pid()), WaitIdOptions::STOPPED).unwrap();
        child.watchdog_pipe = None;
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    }

    #[test]
    fn a_signaller_reaches_a_child_until_it_is_reaped() {
        let signaller = Signaller::default();
        for polls in [false, true] {
            let mut child = Child::start(Command::new("sleep").arg("30")).unwrap();
            child.attach(&signaller);
            assert!(!child.wait_until(Instant::now()));
            signaller.signal(Signal::TERM);
            match polls {
                true => assert!(child.wait_until(Instant::now() + Duration::from_secs(10))),
                false => assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM)),
            }
            assert_eq!(*signaller.pid(), None);
        }
    }
}

//! Turns a [`Command`] into a process.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;

use rustix::io::Errno;
use rustix::process::{Pid, chdir, getpid, setpgid, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::command::Command;
use crate::inherited::{INHERITED, Inherited};
use crate::signals::{block_interrupts, with_all_blocked};
use crate::{WatchdogRow, platform};

type Streams = [Option<OwnedFd>; 3];

/// Starts the program, and returns its id with our ends of its pipes. It uses up the streams.
pub(crate) fn spawn(command: &mut Command) -> io::Result<(Pid, Streams)> {
    let (mut theirs, mut ours) = (Streams::default(), Streams::default());
    for (number, stream) in std::mem::take(&mut command.streams).into_iter().enumerate() {
        (theirs[number], ours[number]) = stream.open(number == 0)?;
    }
    if command.merges_stderr {
        theirs[2] = theirs[1].as_ref().map(OwnedFd::try_clone).transpose()?;
    }
    let is_plain = !(command.has_own_session || command.blocks_interrupts);
    if platform::PREFERS_POSIX_SPAWN && is_plain && !INHERITED.needs_restoring() {
        return Ok((posix_spawn(command, theirs)?, ours));
    }
    let plan = Plan::new(command, theirs)?;
    let become_program = || plan.become_program().unwrap_err();
    // SAFETY: signals are blocked, and `become_program` only reads the plan and makes system calls.
    let pid = with_all_blocked(|| unsafe { platform::start_process(&become_program) })?;
    Ok((pid, ours))
}

fn posix_spawn(command: &Command, streams: Streams) -> io::Result<Pid> {
    let mut standard = std::process::Command::new(&command.program);
    if let [name, arguments @ ..] = &command.words[..] {
        standard.arg0(name).args(arguments);
    }
    if let Some(folder) = &command.folder {
        standard.current_dir(folder);
    }
    if command.has_own_group {
        standard.process_group(0);
    }
    let [stdin, stdout, stderr] =
        streams.map(|stream| stream.map_or_else(std::process::Stdio::inherit, Into::into));
    // The standard library would fork to look a name up in an environment that has been cleared.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name != "PATH") {
        standard.env_remove(name);
    }
    standard.envs(command.environment().filter(|(name, _)| name != "PATH"));
    Ok(Pid::from_child(&standard.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?))
}

/// All that the child needs before its `exec`. It is made beforehand, as the child cannot allocate.
struct Plan {
    /// The files to try, in order.
    paths: Vec<CString>,
    words: StringList,
    environment: StringList,
    folder: Option<CString>,
    streams: Streams,
    has_own_group: bool,
    has_own_session: bool,
    blocks_interrupts: bool,
    end_with: Option<Pid>,
    watchdog_row: Option<WatchdogRow>,
    inherited: &'static Inherited,
}

impl Plan {
    fn new(command: &Command, streams: Streams) -> io::Result<Self> {
        let variables = command.environment().map(|(mut name, value)| {
            name.reserve(value.len() + 2);
            name.extend([OsStr::new("="), &value]);
            name
        });
        Ok(Self {
            paths: places_of(&command.program)?,
            words: StringList::new(command.words.iter().cloned())?,
            environment: StringList::new(variables)?,
            folder: command.folder.clone().map(c_string).transpose()?,
            streams,
            has_own_group: command.has_own_group,
            has_own_session: command.has_own_session,
            blocks_interrupts: command.blocks_interrupts,
            end_with: command.ends_with_parent.then(getpid),
            watchdog_row: command.watchdog_row.clone(),
            inherited: &INHERITED,
        })
    }

    fn become_program(&self) -> Result<Infallible, Errno> {
        if self.has_own_session {
            setsid()?;
        } else if self.has_own_group {
            setpgid(None, None)?;
        }
        let _ = self.watchdog_row.as_ref().map(|row| row.set(Some(getpid())));
        self.end_with.map(platform::end_with_parent).transpose()?;
        // Rust keeps descriptors 0 to 2 open, so none of these can overwrite another.
        let [stdin, stdout, stderr] = &self.streams;
        stdin.as_ref().map(dup2_stdin).transpose()?;
        stdout.as_ref().map(dup2_stdout).transpose()?;
        stderr.as_ref().map(dup2_stderr).transpose()?;
        self.folder.as_deref().map(chdir).transpose()?;
        self.inherited.restore();
        if self.blocks_interrupts {
            block_interrupts();
        }

        let (words, environment) = (&self.words.pointers, &self.environment.pointers);
        let mut cause = Errno::NOENT;
        for path in &self.paths {
            // SAFETY: every string ends with a NUL, and both lists with a null pointer.
            unsafe { libc::execve(path.as_ptr(), words.as_ptr(), environment.as_ptr()) };
            match Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL) {
                // As with `execvp`, a file that may not be run is the cause if no later one works.
                Errno::ACCESS => cause = Errno::ACCESS,
                error if !ABSENT.contains(&error) => return Err(error),
                error if cause != Errno::ACCESS => cause = error,
                _ => {}
            }
        }
        Err(cause)
    }
}

/// The errors after which a search of `PATH` goes on.
const ABSENT: [Errno; 5] =
    [Errno::NOENT, Errno::NOTDIR, Errno::STALE, Errno::NODEV, Errno::TIMEDOUT];

/// Where `execvp` would look for a program.
fn places_of(program: &OsStr) -> io::Result<Vec<CString>> {
    if program.is_empty() || program.as_bytes().contains(&b'/') {
        return Ok(vec![c_string(program)?]);
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    std::env::split_paths(&path).map(|folder| c_string(folder.join(program))).collect()
}

fn c_string(text: impl Into<OsString>) -> io::Result<CString> {
    CString::new(text.into().into_vec())
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, "nul byte found in provided data"))
}

/// Strings in the form that `execve` takes.
struct StringList {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl StringList {
    fn new(texts: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let strings = texts.map(c_string).collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

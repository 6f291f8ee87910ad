//! What to start. The standard library's `Command` can restore a limit or guard against a signal
//! only after a `fork`, which is too slow for every job, and it does not give its streams away.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use crate::WatchdogRow;

/// A program with its arguments, environment and streams, for [`Child::start`](crate::Child::start).
/// The methods mean what those of the standard library do.
#[derive(Default)]
pub struct Command {
    pub(crate) program: OsString,
    /// The first is the name by which the program knows itself.
    pub(crate) words: Vec<OsString>,
    /// Changes to the environment. `None` removes a variable.
    variables: Vec<(OsString, Option<OsString>)>,
    clears_environment: bool,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) streams: [Stdio; 3],
    pub(crate) merges_stderr: bool,
    pub(crate) has_own_group: bool,
    pub(crate) has_own_session: bool,
    pub(crate) blocks_interrupts: bool,
    pub(crate) ends_with_parent: bool,
    pub(crate) watchdog_row: Option<WatchdogRow>,
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let program = program.as_ref().to_owned();
        Self { words: vec![program.clone()], program, ..Self::default() }
    }

    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.words.splice(..self.words.len().min(1), [name.as_ref().into()]);
        self
    }

    pub fn arg(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.args([word])
    }

    pub fn args(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.change_variable(name.as_ref(), Some(value.as_ref()))
    }

    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.change_variable(name.as_ref(), None)
    }

    pub fn env_clear(&mut self) -> &mut Self {
        (self.clears_environment, self.variables) = (true, Vec::new());
        self
    }

    pub fn current_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.folder = Some(folder.into());
        self
    }

    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[0] = stream.into();
        self
    }

    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[1] = stream.into();
        self
    }

    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[2] = stream.into();
        self
    }

    /// Sends the child's stderr where `stdout` has sent its stdout, as `2>&1` does.
    pub fn merge_stderr(&mut self) -> &mut Self {
        self.merges_stderr = true;
        self
    }

    /// Makes the child the leader of a new process group, which the terminal's keys do not reach.
    pub fn own_group(&mut self) -> &mut Self {
        self.has_own_group = true;
        self
    }

    /// Starts the child in a new session, where it has no terminal at all. This replaces `own_group`.
    pub fn own_session(&mut self) -> &mut Self {
        self.has_own_session = true;
        self
    }

    /// Starts the child with SIGINT and SIGHUP blocked. Unlike ignoring them, this also holds for a
    /// program that installs a handler.
    pub fn block_interrupts(&mut self) -> &mut Self {
        self.blocks_interrupts = true;
        self
    }

    /// Has the child put its own group in this row before its program runs, so that it is watched even
    /// if this process is killed at that moment. The caller should then fill the row too, because the
    /// child cannot report an error, and does nothing where `posix_spawn` starts it.
    pub fn watched_in(&mut self, row: WatchdogRow) -> &mut Self {
        self.watchdog_row = Some(row);
        self
    }

    fn change_variable(&mut self, name: &OsStr, value: Option<&OsStr>) -> &mut Self {
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.into(), value.map(Into::into)));
        self
    }

    /// The child's whole environment.
    pub(crate) fn environment(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let is_kept = |(name, _): &(OsString, OsString)| {
            !self.clears_environment && self.variables.iter().all(|(changed, _)| changed != name)
        };
        let added = self.variables.iter().cloned().filter_map(|(name, value)| Some((name, value?)));
        std::env::vars_os().filter(is_kept).chain(added)
    }
}

/// Where one of a child's standard streams leads. By default it is the same as ours.
#[derive(Default)]
pub struct Stdio(Stream);

#[derive(Default)]
enum Stream {
    #[default]
    Inherited,
    Null,
    Piped,
    Open(OwnedFd),
}

impl Stdio {
    pub fn null() -> Self {
        Self(Stream::Null)
    }

    pub fn piped() -> Self {
        Self(Stream::Piped)
    }

    /// Returns the child's end, unless it inherits ours, and our end if this is a pipe.
    pub(crate) fn open(self, is_input: bool) -> io::Result<(Option<OwnedFd>, Option<OwnedFd>)> {
        Ok(match self.0 {
            Stream::Inherited => (None, None),
            Stream::Open(file) => (Some(file), None),
            Stream::Null => {
                let null = File::options().read(is_input).write(!is_input).open("/dev/null")?;
                (Some(null.into()), None)
            }
            Stream::Piped => match io::pipe()? {
                (reader, writer) if is_input => (Some(reader.into()), Some(writer.into())),
                (reader, writer) => (Some(writer.into()), Some(reader.into())),
            },
        })
    }
}

impl<T: Into<OwnedFd>> From<T> for Stdio {
    fn from(file: T) -> Self {
        Self(Stream::Open(file.into()))
    }
}

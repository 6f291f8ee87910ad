//! Finds the command's program, starts it, and says whose fault it is if that fails.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use bstr::ByteSlice;
use fanpipe_os::Command;
use rustix::io::Errno;

use super::fault::{Fault, shortage};
use super::shell;
use crate::config::CommandConfig;

pub struct Program {
    /// The executable, found once in `PATH`. It is `None` if each job names its own.
    path: Option<PathBuf>,
    /// The command's own `PATH`.
    folders: Option<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Program {
    pub fn find(config: &CommandConfig, name_has_placeholder: bool) -> anyhow::Result<Self> {
        let (command, variables) = (&config.words, config.variables.clone());
        let program = Self { path: None, folders: config.variable("PATH"), variables };
        let name = &command[0];
        let spaced = name.to_string_lossy().contains(' ');
        if name_has_placeholder && !spaced {
            return Ok(program);
        }
        let Some(path) = program.locate(name) else {
            let advice = match shell::suggest_wrapper(command) {
                Some(wrapped) => format!("no shell reads the command, so ask for one: {wrapped}"),
                None if spaced => {
                    "give each argument separately, without quotes around them all".into()
                }
                None => "check its spelling, its permissions and PATH".into(),
            };
            bail!("cannot run {name:?}: no such executable was found; {advice}");
        };
        if let Some(defect) = script_defect(&path) {
            bail!("cannot run {name:?}: {defect}");
        }
        Ok(Self { path: Some(path), ..program })
    }

    /// Starts the command line `words`. `spawn` adds the streams and the environment. It is called
    /// again for a script without `#!`, which `sh` runs, as `execvp` would have it.
    pub fn start<T>(
        &self,
        words: &[OsString],
        spawn: impl Fn(&mut Command) -> io::Result<T>,
    ) -> Result<T, Fault> {
        let (name, arguments) = (&words[0], &words[1..]);
        let path = self.path.as_deref().unwrap_or(name.as_ref());
        let spawn = |command: &mut Command| {
            spawn(self.variables.iter().fold(command, |it, (name, value)| it.env(name, value)))
        };
        let mut result = spawn(Command::new(path).arg0(name).args(arguments));
        if result.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NOEXEC))
            && let Some(path) = self.locate(name)
            && !is_binary(&path)
            && script_defect(&path).is_none()
        {
            result = spawn(Command::new("/bin/sh").arg("--").arg(path).args(arguments));
        }
        result.map_err(|error| self.classify(name, &error))
    }

    fn locate(&self, name: &OsStr) -> Option<PathBuf> {
        let here = || std::env::current_dir().unwrap_or_default();
        self.path.clone().or_else(|| which::which_in(name, self.folders.as_ref(), here()).ok())
    }

    fn classify(&self, name: &OsStr, error: &io::Error) -> Fault {
        if let Some(cause) = shortage(error) {
            return Fault::NotStarted(format!("cannot start a command: {cause}"));
        }
        let cause = match Errno::from_io_error(error) {
            // These errors do not come from the system, so they say nothing about the program.
            None => return anyhow!("the command could not start: {error}").into(),
            Some(Errno::TOOBIG) => {
                return anyhow!(
                    "it is too long for a command line; without {{}} it would go to stdin"
                )
                .into();
            }
            Some(Errno::TXTBSY) => {
                return Fault::NotStarted(format!("cannot run {name:?}: it is open for writing"));
            }
            Some(errno) => match self.locate(name).as_deref().and_then(script_defect) {
                Some(defect) => defect,
                None if errno == Errno::NOEXEC => "it is not a program for this machine".into(),
                None if self.path.as_deref().is_some_and(is_missing) => {
                    "it has been deleted or moved".into()
                }
                None => error.to_string(),
            },
        };
        match self.path {
            Some(_) => Fault::Broken(format!("cannot run {name:?}: {cause}")),
            None => anyhow!("the command could not start: {name:?}: {cause}").into(),
        }
    }
}

fn is_missing(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

/// Returns the cause if the file at `path` is a script that is certain not to run properly.
fn script_defect(path: &Path) -> Option<String> {
    let line = first_line(path)?;
    if [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| line.starts_with(mark)) {
        return Some("it starts with a byte-order mark; save it as UTF-8 without one".into());
    }
    if line.contains(&0) {
        return None;
    }
    let words: Vec<&Path> =
        (line.strip_prefix(b"#!").unwrap_or(b"/bin/sh").fields_with(|c| c.is_ascii_whitespace()))
            .map(|word| Path::new(OsStr::from_bytes(word)))
            .collect();
    let interpreter = words.first()?;
    // Some interpreters, such as Perl, accept a carriage return after an option.
    let ends_in_name = !line.ends_with(b" \r")
        && (words.len() == 1 || (words.len() == 2 && interpreter.ends_with("env")));
    if line.ends_with(b"\r") && (ends_in_name || shell::is_shell(interpreter.as_os_str())) {
        return Some("it has Windows (CRLF) line ends; convert them, as dos2unix does".into());
    }
    matches!(interpreter.try_exists(), Ok(false))
        .then(|| format!("its #! line names the interpreter {interpreter:?}, which does not exist"))
}

fn is_binary(path: &Path) -> bool {
    first_line(path).is_some_and(|line| line.contains(&0))
}

fn first_line(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(4096).read_to_end(&mut start).ok()?;
    start.truncate(start.find_byte(b'\n').unwrap_or(start.len()));
    Some(start)
}

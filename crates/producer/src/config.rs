//! The plain values from which a producer is built.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use fanpipe_core::{SinkConfig, ToolConfig};
use fanpipe_format::Format;
use fanpipe_protocol::Extensions;

use crate::results::NOWHERE;

use crate::lists::List;

pub struct Config {
    pub tool: ToolConfig,
    pub input: InputConfig,
    pub results: ResultConfig,
    pub sink: SinkConfig,
}

/// Where the messages come from.
pub struct InputConfig {
    /// `-` means stdin, and so does an empty list if there is no other origin.
    pub files: Vec<PathBuf>,
    /// The texts of `--message`.
    pub messages: Vec<Vec<u8>>,
    pub counter: bool,
    /// The lists of `:::`, which only `fanpipe run` has.
    pub lists: Vec<List>,
    /// The size of `--block`.
    pub block: Option<u64>,
    pub format: Format,
    pub interval: Option<Duration>,
    /// A frame that is put in front of each message.
    pub topic: Option<Vec<u8>>,
    /// Whether each message is printed as it is taken in.
    pub echo: bool,
}

impl InputConfig {
    /// Whether someone types the messages at a terminal.
    pub fn is_typed(&self) -> bool {
        let reads_stdin = match self.files.is_empty() {
            true => self.messages.is_empty() && !self.counter && self.lists.is_empty(),
            false => self.files.iter().any(|path| path == STDIN),
        };
        reads_stdin && std::io::stdin().is_terminal()
    }

    /// Whether each frame of a job is one column, whatever it holds.
    pub(crate) fn has_fields(&self) -> bool {
        self.format == (Format::Csv { has_header: false }) || !self.lists.is_empty()
    }

    /// A row of CSV is echoed as the JSON object or the frames that it has become.
    pub(crate) fn echo_format(&self) -> Format {
        match self.format {
            Format::Csv { has_header: true } => Format::Lines,
            Format::Csv { has_header: false } => Format::Frames,
            format => format,
        }
    }
}

/// The name that stands for stdin among the files.
pub(crate) const STDIN: &str = "-";

/// What messages call it.
pub(crate) const STDIN_NAME: &str = "stdin";

/// What is done with the jobs' outcomes.
pub struct ResultConfig {
    /// Whether each job's output comes back here. The next four imply it.
    pub prints: bool,
    pub keep_order: bool,
    pub tag: bool,
    pub line_buffer: bool,
    /// The paths of `--stdout` and `--stderr`, with their placeholders.
    pub files: [Option<OsString>; 2],
    /// Whether those are filled from the lists of `:::`.
    pub has_lists: bool,
    pub max_fails: Option<u64>,
    pub joblog: Option<PathBuf>,
    pub resume: bool,
    /// The command that does the jobs. Only `fanpipe run` knows it.
    pub command: Option<Vec<OsString>>,
    /// Whether `resume` also skips the jobs that another command has done.
    pub resumes_anyway: bool,
}

impl ResultConfig {
    /// The flag that asks for the jobs' output, if one does.
    pub(crate) fn output_flag(&self) -> Option<&'static str> {
        let [stdout, stderr] = &self.files;
        let flags = [
            ("-k", self.keep_order),
            ("--results", self.prints),
            ("--tag", self.tag),
            ("--line-buffer", self.line_buffer),
            ("--stdout", stdout.is_some()),
            ("--stderr", stderr.is_some()),
        ];
        flags.into_iter().find_map(|(flag, given)| given.then_some(flag))
    }

    /// The extensions of the protocol through which the jobs' output comes back.
    pub(crate) fn extensions(&self) -> Extensions {
        let [stdout, stderr] = &self.files;
        let mut extensions = Extensions::empty();
        extensions.set(Extensions::OUTPUT_PIECES, self.output_flag().is_some());
        extensions
            .set(Extensions::OUTPUT_FILE, self.files.iter().flatten().any(|path| path != NOWHERE));
        extensions.set(Extensions::MERGED_OUTPUT, stdout.is_some() && stdout == stderr);
        extensions
    }
}

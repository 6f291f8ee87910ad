//! Where the producer's messages come from: files, or the command line.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use bstr::ByteSlice;
use fanpipe_format::{Format, frames};
use fanpipe_protocol::{Batch, BatchBuilder};

use crate::cli::Cli;
use crate::tables::Tables;

const STDIN: &str = "-";
const NUMBER: &[u8] = b"{n}";

/// The counter makes batches of about this weight.
const BATCH_BYTES: u64 = 256 * 1024;

/// A message as its frames.
pub type Frames = Vec<Vec<u8>>;

pub enum Origin {
    Files(Vec<InputFile>),
    Messages(Vec<Frames>),
    /// Templates that are used in turn, each with the next number filled in.
    Counter(Vec<Frames>),
}

impl Origin {
    /// Checks the files and messages now, so that a mistake is reported before anything is sent.
    pub fn from_flags(cli: &Cli) -> anyhow::Result<Self> {
        ensure!(!cli.header || cli.format.is_csv(), "--header needs --format csv");
        let parse = |text: &[u8]| match cli.format.format() {
            Format::Frames => {
                frames::from_json(text, u64::MAX).context("--message with --format frames")
            }
            _ => Ok(vec![text.to_vec()]),
        };
        let mut tables = Tables::from_flags(cli);
        let texts: Vec<_> = cli.message.iter().map(|text| text.as_bytes()).collect();
        let messages = match &mut tables {
            Some(tables) if !texts.is_empty() => {
                tables.parse_messages(&texts).context("--message with --format csv")?
            }
            _ => texts.into_iter().map(parse).collect::<Result<_, _>>()?,
        };
        let origin = match (cli.counter, messages.is_empty()) {
            (true, true) if cli.header => {
                bail!("--counter with --header needs the header and a row, each as a --message")
            }
            (true, true) => Self::Counter(vec![vec![NUMBER.to_vec()]]),
            (true, false) => Self::Counter(messages),
            (false, false) => Self::Messages(messages),
            (false, true) if cli.files.is_empty() => {
                Self::Files(vec![InputFile::check(STDIN.as_ref())?])
            }
            (false, true) => Self::Files(
                cli.files.iter().map(|path| InputFile::check(path)).collect::<Result<_, _>>()?,
            ),
        };
        if let (Self::Files(files), Some(tables)) = (&origin, &mut tables) {
            tables.check(files, cli.common.max_size)?;
        }
        Ok(origin)
    }

    pub fn reads(&self, id: FileId) -> bool {
        matches!(self, Self::Files(files) if files.iter().any(|file| file.id == Some(id)))
    }

    /// Whether someone types the messages at a terminal.
    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Files(files) if files.iter().any(InputFile::is_stdin))
            && io::stdin().is_terminal()
    }
}

/// A device and an inode, which are the same under every name of a file.
type FileId = (u64, u64);

/// Returns `None` for anything but a regular file.
pub fn file_id(metadata: fs::Metadata) -> Option<FileId> {
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

pub struct InputFile {
    path: PathBuf,
    id: Option<FileId>,
    /// The size in bytes. It is unknown for a pipe or a terminal.
    pub size: Option<u64>,
}

impl InputFile {
    fn check(path: &Path) -> anyhow::Result<Self> {
        let mut file = Self { path: path.into(), id: None, size: None };
        let context = format!("cannot read {}", file.name());
        let metadata = if file.is_stdin() {
            file.open().and_then(|stdin| stdin.metadata())
        } else {
            fs::metadata(path)
        };
        let metadata = metadata.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("{context}: no such file; text needs --message, and a port -c or -b")
            }
            _ => anyhow!("{context}: {error}"),
        })?;
        ensure!(
            !metadata.is_dir(),
            "{context}: it is a folder; to send the names in it, pipe them in from `find`"
        );
        if metadata.is_file() {
            // Opening a named pipe would block, so only a regular file is tried now.
            file.open().context(context)?;
            (file.size, file.id) = (Some(metadata.len()), file_id(metadata));
        }
        Ok(file)
    }

    pub fn open(&self) -> io::Result<File> {
        if self.is_stdin() {
            Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
        } else {
            File::open(&self.path)
        }
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "stdin".into() } else { self.path.display().to_string() }
    }

    /// Whether the file starts from its beginning each time that it is opened.
    pub fn can_be_reread(&self) -> bool {
        // On macOS, opening a name such as /dev/stdin shares the position of the open file.
        self.id.is_some() && !self.is_stdin() && !self.path.starts_with("/dev")
    }

    fn is_stdin(&self) -> bool {
        self.path == Path::new(STDIN)
    }
}

pub fn batch_of(messages: &[Frames]) -> Batch {
    let mut batch = BatchBuilder::default();
    messages.iter().for_each(|frames| batch.push(frames));
    batch.finish()
}

/// Makes endless batches from `templates` in turn, with the numbers from 0 filled in.
pub fn count(templates: &[Frames]) -> impl Iterator<Item = Batch> {
    let mut numbered = templates.iter().cycle().zip(0u64..);
    std::iter::repeat_with(move || {
        let mut batch = BatchBuilder::default();
        while batch.load().bytes < BATCH_BYTES
            && let Some((template, number)) = numbered.next()
        {
            batch.push(template.iter().map(|frame| frame.replace(NUMBER, number.to_string())));
        }
        batch.finish()
    })
}

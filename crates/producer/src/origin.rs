//! Where the producer's messages come from: files, or the command line.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use bstr::ByteSlice;
use fanpipe_format::Format;
use fanpipe_protocol::{Batch, BatchBuilder};

use crate::config::{Config, STDIN, STDIN_NAME};
use crate::decoders::{Decoders, Frames};
use crate::lists::{self, List};

const NUMBER: &[u8] = b"{n}";

/// The counter and the lists make batches of about this weight.
const BATCH_BYTES: u64 = 256 * 1024;

pub enum Origin {
    Files(Vec<InputFile>),
    Messages(Vec<Frames>),
    /// Templates that are used in turn, each with the next number filled in.
    Counter(Vec<Frames>),
    Lists(Vec<List>),
}

impl Origin {
    /// Checks the files and messages now, so that a mistake is reported before anything is sent.
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let (input, mut decoders) = (&config.input, Decoders::new(config));
        if !input.lists.is_empty() {
            return Self::from_lists(config);
        }
        let messages = decoders.parse_messages(&input.messages)?;
        let files = match (input.counter, messages.is_empty()) {
            (true, true) if input.format == (Format::Csv { has_header: true }) => {
                bail!("--counter with --header needs the header and a row, each as a --message")
            }
            (true, true) => return Ok(Self::Counter(vec![vec![NUMBER.to_vec()]])),
            (true, false) => return Ok(Self::Counter(messages)),
            (false, false) => return Ok(Self::Messages(messages)),
            (false, true) if input.files.is_empty() => vec![InputFile::check(STDIN.as_ref())?],
            (false, true) => {
                input.files.iter().map(|path| InputFile::check(path)).collect::<Result<_, _>>()?
            }
        };
        // A later file that is not text, or has a bad header, is reported before any job is sent.
        let is_text =
            matches!(input.format, Format::Lines | Format::Csv { .. }) && input.block.is_none();
        for file in files.iter().filter(|file| is_text && file.can_be_reread()) {
            let (name, max_size) = (file.name(), config.tool.settings.max_size);
            let mut check = || decoders.check_start(&name, file.open()?, max_size);
            check().with_context(|| format!("cannot read {name}"))?;
        }
        Ok(Self::Files(files))
    }

    fn from_lists(Config { input, sink, .. }: &Config) -> anyhow::Result<Self> {
        if sink.failures.file.is_some() {
            lists::check_writable(&input.lists, input.format)?;
        }
        if let Some(index) = input.lists.iter().position(Vec::is_empty) {
            log::warn!("list {} has no words after its :::, so there are no jobs", index + 1);
        }
        Ok(Self::Lists(input.lists.clone()))
    }

    /// What comes through a pipe may come from any file.
    pub fn reads_a_pipe(&self) -> bool {
        matches!(self, Self::Files(files) if files.iter().any(|file| file.id.is_none()))
    }

    pub fn reads(&self, id: FileId) -> bool {
        matches!(self, Self::Files(files) if files.iter().any(|file| file.id == Some(id)))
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
            ErrorKind::NotFound if path == Path::new(":::") => {
                anyhow!("lists go after the command of `fanpipe run`, as in `-- echo ::: a b`")
            }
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
        if self.is_stdin() { STDIN_NAME.into() } else { self.path.display().to_string() }
    }

    /// Whether the file starts from its beginning each time that it is opened.
    fn can_be_reread(&self) -> bool {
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
    in_batches(templates.iter().cycle().zip(0u64..).map(|(template, number)| {
        template.iter().map(move |frame| frame.replace(NUMBER, number.to_string()))
    }))
}

pub fn in_batches(
    mut messages: impl Iterator<Item: IntoIterator<Item: AsRef<[u8]>>>,
) -> impl Iterator<Item = Batch> {
    std::iter::from_fn(move || {
        let mut batch = BatchBuilder::default();
        while batch.load().bytes < BATCH_BYTES
            && let Some(frames) = messages.next()
        {
            batch.push(frames);
        }
        Some(batch.finish()).filter(|batch| !batch.is_empty())
    })
}

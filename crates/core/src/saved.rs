//! Saves the messages that a tool still holds when it ends, if their senders keep no copies.

use std::fs::{DirBuilder, File};
use std::io::BufWriter;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use fanpipe_format::{Encoder, Format};
use fanpipe_net::password_file;
use fanpipe_protocol::{Jobs, Queue};

use crate::config::Settings;

const PREFIX: &str = "unsent-";

pub struct SavedMessages {
    /// Whose they are, such as "from a standard sender".
    origin: String,
    /// The flags that a producer needs to send them, wherever they go.
    flags: String,
    /// How many have been saved, and where.
    file: Option<(u64, PathBuf)>,
}

impl SavedMessages {
    pub fn new(origin: String, settings: &Settings) -> Self {
        let mut flags = String::new();
        if settings.max_size > Settings::default().max_size {
            flags += &format!(" --max-size {}", settings.max_size);
        }
        if let Some(path) = password_file() {
            flags += &format!(" --password-file {}", quoted(path));
        }
        Self { origin, flags, file: None }
    }

    /// Writes the messages to a new file that only this user can read, and empties the queue.
    pub fn save(&mut self, queue: &mut Queue) -> anyhow::Result<()> {
        let (count, mut all) = (queue.load().messages, Vec::from_iter(queue.drain()));
        if count > 0 {
            all.sort_by_key(|jobs| jobs.id);
            let path = write(&all)
                .with_context(|| format!("{count} messages {} are lost", self.origin))?;
            self.file = Some((count, path));
        }
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.file.as_ref().map_or(0, |&(count, _)| count)
    }

    /// Logs the command that sends them again. `route` gives the flags that say where to.
    pub fn announce(&self, route: impl FnOnce() -> String) {
        if let Self { origin, flags, file: Some((count, path)) } = self {
            let (route, path) = (route(), quoted(path));
            log::warn!(
                "saved {count} {origin}; to send those messages again, run: \
                 fanpipe-producer --format frames {route}{flags} {path}"
            );
        }
    }
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into()
}

/// Names the files of earlier runs, whose last lines may have gone with their terminals.
pub fn mention_earlier_files() {
    let Ok(folder) = folder() else { return };
    let mut files = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    if files.any(|file| file.file_name().to_string_lossy().starts_with(PREFIX)) {
        log::info!(
            "earlier runs have saved messages in {}; send each file with `fanpipe-producer --format frames FILE`, and then delete it",
            folder.display()
        );
    }
}

fn folder() -> anyhow::Result<PathBuf> {
    let named =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.context("neither XDG_STATE_HOME nor HOME is set")?.join("fanpipe"))
}

fn write(all: &[Jobs]) -> anyhow::Result<PathBuf> {
    let folder = folder()?;
    let path = folder.join(format!("{PREFIX}{:016x}.jsonl", fanpipe_os::random_id()));
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut out =
            BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(&path)?);
        let mut encoder = Encoder::new(Format::Frames, false);
        all.iter().try_for_each(|jobs| encoder.write_batch(&mut out, &jobs.batch))?;
        out.into_inner()?.sync_all()
    };
    write().with_context(|| format!("cannot write {} (set XDG_STATE_HOME)", path.display()))?;
    Ok(path)
}

//! Which paths `--copy` and `--fetch` name for a job.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fanpipe_format::template::{Braces, Template, Values};
use fanpipe_protocol::Message;
use serde::{Deserialize, Serialize};

/// The values of `--copy` and `--fetch`, with their placeholders.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileConfig {
    pub copy: Vec<OsString>,
    pub fetch: Vec<OsString>,
    /// Whether they are filled from the lists of `:::`.
    pub has_lists: bool,
    /// Whether remote commands run in a folder of the user's, and not in a private one.
    pub has_workdir: bool,
    /// See `program_to_copy`.
    pub program: Option<OsString>,
}

/// Every path that it gives is relative, and has no `..` and no needless `.` or `/`.
pub struct Paths {
    /// What each host gets before its first job.
    pub once: Vec<PathBuf>,
    copy: Vec<Template>,
    fetch: Vec<Template>,
}

impl Paths {
    /// Fails if no job could have its paths.
    pub fn new(config: &FileConfig) -> anyhow::Result<Self> {
        let parse = |flag: &str, word: &OsString| {
            let template = Template::parse(word, Braces::Columns).with_lists(config.has_lists);
            ensure!(
                !template.uses_slot(),
                "a job's files cannot depend on its slot, so {flag} cannot take {{%}}; use {{#}}"
            );
            check(flag, word.into())?;
            Ok(template)
        };
        let copy: anyhow::Result<Vec<_>> =
            config.copy.iter().map(|it| parse("--copy", it)).collect();
        let (once, copy): (Vec<_>, _) = copy?.into_iter().partition(Template::is_literal);
        Ok(Self {
            once: fill("--copy", &once, &Values::new(Message::single(b""), 0, 0))?,
            copy,
            fetch: config.fetch.iter().map(|it| parse("--fetch", it)).collect::<Result<_, _>>()?,
        })
    }

    /// Fails if a file that every host needs is not here.
    pub fn find_once(&self) -> anyhow::Result<()> {
        find_all_here(&self.once)
    }

    /// Fails if a file that this job needs is not here.
    pub fn find_copies(&self, job: &Values<'_>) -> anyhow::Result<()> {
        find_all_here(&self.copies(job)?)
    }

    /// What is sent for this job alone. A host asks for these by their places in the list.
    pub fn copies(&self, job: &Values<'_>) -> anyhow::Result<Vec<PathBuf>> {
        fill("--copy", &self.copy, job)
    }

    /// What the job must make.
    pub fn outputs(&self, job: &Values<'_>) -> anyhow::Result<Vec<PathBuf>> {
        let paths = fill("--fetch", &self.fetch, job)?;
        ensure!(!paths.contains(&".".into()), "--fetch cannot take the working folder itself");
        Ok(paths)
    }

    /// What travels back: the outputs that are not within another, each once.
    pub fn fetches(&self, job: &Values<'_>) -> anyhow::Result<Vec<PathBuf>> {
        let mut paths = self.outputs(job)?;
        paths.sort();
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        Ok(paths)
    }
}

/// The value of `--copy` that would send the command's program, if that is a file in this folder.
pub fn program_to_copy(program: &OsStr) -> Option<OsString> {
    let path = check("--copy", program.into()).ok()?;
    (program.as_encoded_bytes().contains(&b'/') && path.is_file()).then(|| path.into())
}

fn find_all_here(paths: &[PathBuf]) -> anyhow::Result<()> {
    paths.iter().try_for_each(|it| find_here(it).with_context(|| format!("cannot copy {it:?}")))
}

/// Fails if the run has nothing to copy at `path`.
pub fn find_here(path: &Path) -> anyhow::Result<()> {
    find(path, "it is missing on this machine")
}

/// Fails if there is nothing at `path`, and then gives `cause`.
pub fn find(path: &Path, cause: &str) -> anyhow::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    if path.to_string_lossy().contains(['*', '?', '[']) {
        bail!("{cause}; a quoted pattern is not expanded, so repeat the flag or name the folder");
    }
    bail!("{cause}")
}

/// What has this name, if anything. A disk that fails must not make a file of the user's seem new.
pub fn look_at(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// The folders on the way to a path, innermost first, without the working folder.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| *parent != Path::new(""))
}

/// Joins two paths, either of which may be empty, and gives the result its shortest form.
pub fn join(first: &Path, second: &Path) -> PathBuf {
    let parts = first.components().chain(second.components());
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    if path == Path::new("") { ".".into() } else { path }
}

fn fill(flag: &str, templates: &[Template], job: &Values<'_>) -> anyhow::Result<Vec<PathBuf>> {
    let fill = |it: &Template| check(flag, it.fill(job).context(flag.to_owned())?.into());
    templates.iter().map(fill).collect()
}

fn check(flag: &str, path: PathBuf) -> anyhow::Result<PathBuf> {
    ensure!(path != Path::new(""), "the path of {flag} is empty");
    ensure!(
        path.is_relative(),
        "{flag} cannot take the absolute path {path:?}; paths start at the working folder, which differs on each host"
    );
    ensure!(
        path.components().all(|part| part != Component::ParentDir),
        "{flag} cannot take {path:?}, as .. could lead out of the working folder"
    );
    Ok(join(&path, Path::new("")))
}

/// It is the same on every host.
pub fn digest(path: &Path) -> u128 {
    twox_hash::XxHash3_128::oneshot(path.as_os_str().as_encoded_bytes())
}

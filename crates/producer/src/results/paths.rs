//! `--stdout` and `--stderr`: which files a job's output goes to, and whether it may have them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{bail, ensure};
use fanpipe_format::template::{Braces, Template, Values};

use crate::config::ResultConfig;

pub const FLAGS: [&str; 2] = ["--stdout", "--stderr"];

/// Every job may have this path, which discards the stream.
pub const NOWHERE: &str = "/dev/null";

/// The most bytes that common file systems allow in a name.
const LONGEST_NAME: usize = 255;

/// The paths for stdout and stderr, with their placeholders.
pub struct OutputPaths([Option<Template>; 2]);

impl OutputPaths {
    /// Returns `None` if no output goes to a file.
    pub fn new(config: &ResultConfig) -> anyhow::Result<Option<Self>> {
        let parse = |path| Template::parse(path, Braces::Columns).with_lists(config.has_lists);
        let templates = config.files.each_ref().map(|path| path.as_deref().map(parse));
        ensure!(
            !templates.iter().flatten().any(Template::uses_slot),
            "each job needs a file of its own, so --stdout and --stderr cannot take {{%}}; use {{#}}"
        );
        Ok(templates.iter().any(Option::is_some).then_some(Self(templates)))
    }

    pub fn of(&self, job: &Values<'_>) -> anyhow::Result<[Option<PathBuf>; 2]> {
        let [stdout, stderr] = self.0.each_ref().map(|template| {
            let Some(template) = template else { return Ok(None) };
            let path = template.fill(job)?;
            let name = path.as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            ensure!(
                !matches!(name, b"" | b"." | b".."),
                "its output's path {path:?} names no file"
            );
            let parts = Path::new(&path).components();
            Ok(Some(parts.filter(|part| *part != Component::CurDir).collect()))
        });
        Ok([stdout?, stderr?])
    }
}

/// The name that a file has until its job has succeeded.
pub fn part_of(path: &Path) -> PathBuf {
    [path.as_os_str(), OsStr::new(".part")].join(OsStr::new("")).into()
}

/// Gives each path to the first job that names it. It keeps 16 bytes of a digest for each.
pub struct Claims {
    paths: OutputPaths,
    taken: HashSet<[u64; 2]>,
    hashers: [RandomState; 2],
}

impl Claims {
    pub fn new(paths: OutputPaths) -> Self {
        Self { paths, taken: HashSet::new(), hashers: Default::default() }
    }

    pub fn claim(&mut self, job: &Values<'_>) -> anyhow::Result<()> {
        let paths = self.paths.of(job)?;
        let mut keys = Vec::new();
        let named = paths.iter().zip(FLAGS).filter_map(|(path, flag)| Some((path.as_ref()?, flag)));
        for (path, flag) in named.filter(|(path, _)| *path != Path::new(NOWHERE)) {
            for name in [path.clone(), part_of(path)] {
                let key = self.key_of(&name);
                ensure!(
                    !self.taken.contains(&key),
                    "an earlier job has the same {flag} file, {name:?}"
                );
                check_name(&name)
                    .map_err(|error| error.context(format!("cannot write {name:?}")))?;
                keys.push(key);
            }
        }
        self.taken.extend(keys);
        Ok(())
    }

    /// `out/a/../x` and `out/x` are taken for the same file.
    fn key_of(&self, path: &Path) -> [u64; 2] {
        let mut parts = Vec::new();
        for part in path.components() {
            match (part, parts.last()) {
                (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&parts))
    }
}

/// Finds, before a job runs, the faults of a path that concern only that job.
fn check_name(path: &Path) -> anyhow::Result<()> {
    ensure!(path.iter().all(|name| name.len() <= LONGEST_NAME), "a name in it is too long");
    match path.metadata() {
        // The job's file would take the place of a folder or a device.
        Ok(file) if !file.is_file() => bail!("it exists, and is not a regular file"),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

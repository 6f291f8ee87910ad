//! `--stdout` and `--stderr`: which files a job's output goes to, and whether it may have them.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fanpipe_format::template::{Braces, Template, Values};

use crate::config::ResultConfig;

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

    /// Every name that the job's files will have. It fails if one of them cannot be written.
    pub fn written_by(&self, job: &Values<'_>) -> anyhow::Result<Vec<PathBuf>> {
        let paths = self.of(job)?;
        let names = Vec::from_iter(distinct(&paths).flat_map(|path| [path.clone(), part_of(path)]));
        for name in &names {
            check_name(name).with_context(|| format!("cannot write {name:?}"))?;
        }
        Ok(names)
    }
}

/// The files among the paths for stdout and stderr, each once.
pub fn distinct([stdout, stderr]: &[Option<PathBuf>; 2]) -> impl Iterator<Item = &PathBuf> {
    let paths = stdout.iter().chain(stderr.iter().filter(move |_| stderr != stdout));
    paths.filter(|path| *path != Path::new(NOWHERE))
}

/// The name that a file has until its job has succeeded.
pub fn part_of(path: &Path) -> PathBuf {
    [path.as_os_str(), OsStr::new(".part")].join(OsStr::new("")).into()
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

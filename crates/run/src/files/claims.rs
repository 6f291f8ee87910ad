//! Finds the jobs that cannot have their files, before they are sent anywhere.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::ensure;
use fanpipe_format::template::Values;
use fanpipe_producer::JobCheck;

use super::paths::{Paths, digest, parents};

/// Gives each fetched path to the first job that names it. It keeps a digest of each.
pub struct Claims {
    paths: Arc<Paths>,
    taken: HashSet<u128>,
    /// The folders that hold a path that is taken.
    around: HashSet<u128>,
}

impl Claims {
    pub fn check(paths: Arc<Paths>) -> JobCheck {
        let mut claims = Self { paths, taken: HashSet::new(), around: HashSet::new() };
        Box::new(move |job| claims.claim(job))
    }

    fn claim(&mut self, job: &Values<'_>) -> anyhow::Result<()> {
        self.paths.copies(job)?;
        let paths = self.paths.fetches(job)?;
        let advice = match self.paths.has_fixed_fetch() {
            true => "; to give each job its own, use a placeholder, as in --fetch 'out/{/.}.res'",
            false => "",
        };
        for path in &paths {
            for name in path.ancestors() {
                ensure!(
                    !self.taken.contains(&digest(name)),
                    "an earlier job also fetches {name:?}{advice}"
                );
            }
            ensure!(
                !self.around.contains(&digest(path)),
                "an earlier job fetches a part of {path:?}"
            );
        }
        self.taken.extend(paths.iter().map(|path| digest(path)));
        self.around.extend(paths.iter().flat_map(|path| parents(path)).map(digest));
        Ok(())
    }
}

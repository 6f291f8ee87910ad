//! Builds the release, and says where the tools of each version are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub struct Version {
    name: &'static str,
    sources: PathBuf,
    binaries: PathBuf,
}

pub static TODAY: LazyLock<Version> = LazyLock::new(|| Version {
    name: "today",
    sources: env!("CARGO_MANIFEST_DIR").into(),
    binaries: Path::new(env!("CARGO_BIN_EXE_fanpipe")).parent().unwrap().into(),
});

pub static RELEASE: LazyLock<Version> =
    LazyLock::new(|| Version::build(include_str!("commit.txt").trim()));

impl Version {
    fn build(commit: &'static str) -> Self {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        // With --examples the dependencies get the features that they have in a test build, so
        // they need not be compiled again.
        let status = Command::new(TODAY.sources.join(".ci/cargo-in-release"))
            .args([commit, "build", "--locked", "--bins", "--examples"])
            .env("CARGO_TARGET_DIR", target)
            .status()
            .unwrap();
        assert!(status.success(), "cannot build {commit}; is it in this clone's history?");
        let sources = target.join("releases").join(commit);
        Self { name: commit, binaries: sources.join("target/debug"), sources }
    }

    /// Turns a command line such as `producer -c 7000` into one that runs this version's tool.
    pub fn tool(&self, line: impl AsRef<str>) -> String {
        let (name, flags) = line.as_ref().split_once(' ').unwrap_or((line.as_ref(), ""));
        let file = if name == "fanpipe" { name.into() } else { format!("fanpipe-{name}") };
        format!("{} {flags}", quoted(&self.binaries.join(file)))
    }

    /// The command that runs this version's example worker.
    pub fn python_worker(&self) -> String {
        format!("python3 {}", quoted(&self.sources.join("examples/worker.py")))
    }
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into()
}

/// Runs `test` for every way to fill `N` roles with today's tools and the release's, except with
/// the same version throughout.
pub fn in_every_mix<const N: usize>(test: impl Fn([&Version; N])) {
    for bits in 1..(1 << N) - 1 {
        let mix = std::array::from_fn(|role| [&*TODAY, &*RELEASE][bits >> role & 1]);
        // This shows if the test fails.
        eprintln!("mix: {:?}", mix.map(|version| version.name));
        test(mix);
    }
}

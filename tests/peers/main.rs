//! Programs that other people wrote, talking to the real binaries. `.ci/run` installs them.

mod browser;
mod gateway;
mod map;
mod nginx;
mod parallel;
mod persistent;
mod prometheus;
mod room;
mod secure;
mod stock;
#[allow(dead_code, unused_imports, reason = "shared with the main suite, which uses all of it")]
#[path = "../support/mod.rs"]
mod support;
mod symbol;
mod tmux;
mod worker;

/// The command that runs one of the repository's scripts.
fn script(path: &str) -> String {
    let interpreter = if path.ends_with(".py") { "python3" } else { "node" };
    let path = format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    format!("{interpreter} {}", shlex::try_quote(&path).unwrap())
}

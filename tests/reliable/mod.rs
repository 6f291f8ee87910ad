//! Reliable mode.

mod dealing;
mod joining;
mod losses;
mod outcomes;
mod pacing;
mod persistent;
mod records;
mod signals;
mod stages;
mod strangers;
mod submitting;
mod worker_faults;

use crate::support::*;

fn scene() -> Scene {
    Scene::in_mode("reliable")
}

/// A command that notes each run in `runs`, and prints its job. A job whose name starts with `w`
/// first waits for a file named `go`, or for the scene to be removed.
fn noting_command(scene: &Scene) -> &'static str {
    scene.write(
        "job",
        r#"echo "$1" >> runs
           case $1 in w*) while [ ! -e go ] && [ -e job ]; do sleep 0.01; done; esac
           echo "$1""#,
    );
    "-- sh job {}"
}

#[track_caller]
fn await_runs(scene: &Scene, count: usize) {
    eventually("the jobs' start", || scene.read("runs").lines().count() >= count);
}

/// The rows of the job log named `log`.
fn rows(scene: &Scene) -> Vec<serde_json::Value> {
    scene.read("log").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

//! A job's output, which travels to the producer while the job runs.

mod files;
mod large;
mod lines;

use crate::support::*;

/// A scene with the script `job`, in which `await FILE` waits for that file.
fn scene_with(script: &str) -> Scene {
    let scene = Scene::in_default_mode();
    scene.write("job", format!("await() {{ until [ -e $1 ]; do sleep 0.02; done; }}\n{script}"));
    scene
}

/// Starts `fanpipe run` with three slots for that script.
fn start(scene: &Scene, flags: &str, jobs: &str) -> Tool {
    scene.feed(format!("fanpipe run -j 3 {flags} -- sh job {{}}"), jobs)
}

fn await_file(scene: &Scene, name: &str) {
    eventually(name, || scene.path(name).exists());
}

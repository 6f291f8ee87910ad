//! The live views, in a real terminal.

use std::path::Path;

use crate::support::*;

/// A tmux server of its own, which ends with the test.
struct Tmux(Scene);

impl Tmux {
    fn run(&self, line: &str) -> String {
        let tools = Path::new(env!("CARGO_BIN_EXE_fanpipe")).parent().unwrap();
        let mut command = self.0.command(line);
        command.env("TMUX_TMPDIR", self.0.path("")).env_remove("TMUX").env("LANG", "C.UTF-8");
        String::from_utf8(command.env("FANPIPE_BIN", tools).output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn await_screen(&self, text: &str) {
        eventually(text, || self.run("tmux capture-pane -p").contains(text));
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run("tmux kill-server");
    }
}

#[test]
fn a_lesson_obeys_its_keys_and_ends_with_its_terminal() {
    let tmux = Tmux(Scene::new());
    tmux.run(&format!(
        "tmux new -d -x 80 -y 24 env NO_COLOR=1 '{}' demo",
        env!("CARGO_BIN_EXE_fanpipe")
    ));
    tmux.await_screen("╰─▶  4  worker-4");
    assert!(!tmux.run("tmux capture-pane -p -e").contains("[38;"), "NO_COLOR is honoured");
    for (key, effect) in [
        ("a", "5  worker-5"),
        ("k", "died"),
        ("s", "--delay"),
        ("p", "2 producers"),
        ("d", "0 devices"),
        ("d", "1 device"),
    ] {
        tmux.run(&format!("tmux send-keys {key}"));
        tmux.await_screen(effect);
    }
    tmux.run("tmux resize-window -x 50 -y 12");
    tmux.await_screen("arrow keys show more");

    let pid = tmux.run("tmux display -p '#{pane_pid}'");
    assert!(is_running(pid.trim()));
    tmux.run("tmux kill-server");
    eventually("the lesson's end", || !is_running(pid.trim()));
}

#[test]
fn the_workshop_script_lays_out_a_running_pipeline() {
    let tmux = Tmux(Scene::new());
    let (input, output) = (free_port(), free_port());
    tmux.run(&format!("'{}/bin-scripts/workshop' {input} {output}", env!("CARGO_MANIFEST_DIR")));
    tmux.await_screen("4 consumers");
    tmux.await_screen("latest taken by");
    assert_eq!(tmux.run("tmux list-panes").lines().count(), 7);
}

//! The examples of docs/jobs/parallel.md, beside the real GNU parallel and xargs.

use std::path::Path;

use crate::support::*;

const PAGE: &str = include_str!("../../docs/jobs/parallel.md");

/// Runs a line of shell in an empty folder, which is also its home, and returns its stdout.
fn output_of(line: &str) -> String {
    let scene = Scene::new();
    let tools = Path::new(env!("CARGO_BIN_EXE_fanpipe")).parent().unwrap();
    let mut shell = scene.command("bash -o pipefail -c");
    shell.arg(line).env("HOME", scene.path("")).env_remove("FANPIPE_MODE").env_remove("PARALLEL");
    shell.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    let mut shell = Tool::start(&mut shell);
    shell.feed_and_close(std::io::empty());
    shell.finish().exits(0).output
}

#[test]
fn both_lines_of_each_example_print_the_same() {
    let blocks: Vec<_> = PAGE.split("```sh\n").skip(1).collect();
    assert!(!blocks.is_empty(), "the page has no examples");
    for block in blocks {
        let lines: Vec<_> = block.lines().take_while(|line| *line != "```").collect();
        let [theirs, ours] = lines[..] else { panic!("not a pair: {lines:?}") };
        assert!(!theirs.contains("fanpipe") && ours.contains("fanpipe run"), "{lines:?}");
        let expected = output_of(theirs);
        assert!(!expected.is_empty(), "no output from {theirs}");
        assert_eq!(output_of(ours), expected, "{ours}");
    }
}

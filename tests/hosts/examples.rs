//! The examples in `PAGES`, as they stand there. They use the default ports, so each runs in a
//! network namespace of its own.

use std::path::Path;

use crate::support::*;

const PAGES: [&str; 3] = [
    include_str!("../../README.md"),
    include_str!("../../docs/pipelines/guide.md"),
    include_str!("../../docs/feeds/zeromq.md"),
];

/// `.ci/run` runs these blocks itself.
const LEFT_TO_CI: [&str; 2] = ["cargo install", "bin-scripts/demo"];

const FILES: &str = "ip link set lo up; mkdir docs crates; touch docs/a crates/b
                     printf 'app.log\\nabsent\\n' >jobs.txt; echo hello >app.log; echo old >failed.txt";

const JOBS: &str = "fanpipe-device & fanpipe-producer jobs.txt &";
const WORKER: &str = "fanpipe-device & fanpipe-consumer -- test -e {} &";
const BINARY_FEED: &str = r#"fanpipe-producer -m pubsub -b 7100 --counter -i 10ms \
                             --format frames --message '[{"hex":"ff01"},"some text"]' &"#;

/// For each code block: text that identifies it, the tools that the page assumes to be running, and
/// a shell command that checks the result. The block's stdout goes to `out`, and its stderr to
/// `log`.
const EXAMPLES: [(&str, &str, &str); 18] = [
    ("fanpipe run", "", "test -e app.log.gz && grep -q 'run: 1 done' log"),
    ("--counter -i 350ms", "", "grep -qx 2 out"),
    ("# any terminal", "", "test -e app.log.gz && grep -q 'producer: 1 done' log"),
    ("\nfanpipe-producer jobs.txt", "", "grep -qx absent out"),
    ("--wait-for 2", "", "(($(sort -u out | wc -l) == 6))"),
    ("trickle {n}", "", "grep -q 'trickle 1' out && grep -q flood out"),
    ("-print0", "", "test -e app.log.gz"),
    ("wc -l <", JOBS, "grep -qx 1 out"),
    ("-k > checksums", "", "grep -q 'producer: .* done' log && grep -q /app.log checksums"),
    ("--tries 3", WORKER, "grep -qx absent failed.txt && grep -q '1 done, 1 failed' log"),
    ("--resume", WORKER, "(($(wc -l <jobs.log) == 2))"),
    ("--forward 7002", "", "grep -q ' docs/a' out && grep -q ' crates/b' out"),
    ("stage()", "", "grep -qx 'exit 0' log && grep -q ' docs/a' sums && grep -q ' crates/b' sums"),
    ("-m plain", "", "grep -q 'producer: 3 sent' log && (($(sort -u out | wc -l) == 3))"),
    ("-c 7100", BINARY_FEED, r#"(($(grep -cF '[{"hex":"ff01"},"some text"]' out) == 5))"#),
    ("--topic app", "while sleep 0.1; do echo again >>app.log; done &", "grep -q 'app.again' out"),
    ("--queue gpu", "", "grep -qx 'gpu train' out && grep -qx 'any now' out"),
    ("--when-full drop", "", "grep -q 'being dropped' log"),
];

#[test]
fn every_example_does_what_it_says() {
    let blocks = PAGES.iter().flat_map(|page| page.split("```sh\n").skip(1));
    let blocks = blocks.map(|rest| rest.split("```").next().unwrap());
    let mut unused = Vec::from(EXAMPLES);
    for block in blocks.filter(|block| !LEFT_TO_CI.iter().any(|words| block.contains(words))) {
        let known = unused.iter().position(|(words, ..)| block.contains(words));
        let (_, company, proof) =
            unused.remove(known.unwrap_or_else(|| panic!("no proof for\n{block}")));
        run(block, company, proof);
    }
    assert!(unused.is_empty(), "no block has {unused:?}");
}

/// Each line runs by itself, as if in a terminal of its own, unless the block is a script.
fn run(block: &str, company: &str, proof: &str) {
    let start = |line: &str| format!("{{ {line}\n}} >>out 2>>log &\n");
    let lines: String = match block.starts_with("#!") {
        true => start("sh script; echo exit $? >&2"),
        false => block.lines().map(start).collect(),
    };
    let wait = format!(
        "until {proof}; do ((SECONDS < 40)) || {{ cat log >&2; exit 1; }}; sleep 0.05; done"
    );
    let scene = Scene::in_default_mode();
    scene.write("script", block);
    scene.write("example", format!("{FILES}\n{company}\n{lines}{wait}\n! grep error: log >&2"));

    let tools = Path::new(env!("CARGO_BIN_EXE_fanpipe")).parent().unwrap();
    let path = format!("{}:{}", tools.display(), std::env::var("PATH").unwrap());
    println!("{block}");
    let mut shell = scene.command("unshare --net --pid --fork --kill-child bash example");
    Tool::start(shell.env("PATH", path)).finish().exits(0);
}

//! The help, and the error messages for a mistyped command line.

use crate::support::*;

#[test]
fn bad_usage_exits_2_and_names_the_cure() {
    let scene = Scene::new();
    for (line, cure) in [
        ("producer -b 0 -i 5", "such as 350ms"),
        ("producer -b 0 --linger 999999999999years", "such as 350ms"),
        ("producer -b 0 --linger 999years", "100 years"),
        ("producer -b 0 --hwm 0", "1 or more"),
        ("producer -b 0 --max-size 9GiB", "the limit is 2.0 GiB"),
        ("producer -b 0 --max-size 3 --message four", "over --max-size"),
        ("producer -b 0 --delimiter ab", "one ASCII character"),
        ("producer -b 0 -0 --format frames", "cannot be used with"),
        ("producer -b 0 missing.txt", "cannot read missing.txt"),
        ("producer -b 0 .", "it is a folder"),
        ("producer -b 0 -m pubsub --when-full drop", "only in auto or plain mode"),
        ("producer -c *:1", "are for binding"),
        ("producer -c 99999", "not a port"),
        ("consumer -b 0 --topic news", "use -m pubsub"),
        ("consumer -b 0 -m pubsub --topic hex:1", "Odd number"),
        ("consumer -b 0 -j 2", "<COMMAND>"),
        ("producer -b 0 hello", "text needs --message"),
        ("consumer -p 7000", "use -c PORT"),
        ("fanpipe run --delay 0.1 -- echo", "use -i DUR"),
        ("fanpipe run --pipe -- cat", "use --block SIZE"),
        ("producer ::: a", "lists go after the command of `fanpipe run`"),
        ("consumer --tries 2", "give --tries to fanpipe-producer"),
        ("consumer gzip", "put -- before the command"),
        ("fanpipe consumer", "run fanpipe-consumer"),
        ("device -b 7000", "use --in PORT"),
        ("device --in ipc://one --out ipc://one", "both this device's --in and its --out"),
        ("device --in 0 --out 0 -m pushpull", "possible values: auto, plain, pubsub"),
    ] {
        scene.run(line).exits(2).logs(cure);
    }
}

#[test]
fn help_is_grouped_and_has_examples() {
    for tool in ["producer", "device", "consumer"] {
        let help = Scene::new().run(format!("{tool} --help")).exits(0).output;
        for part in ["Connection:", "Queue:", "Examples:"] {
            assert!(help.contains(part), "{help}");
        }
        assert_eq!(help.contains("--when-full"), tool != "consumer");
    }
}

/// The long flags that a help text describes.
fn flags_in(help: &str) -> Vec<&str> {
    let entries =
        help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let flags = entries.filter_map(|line| line.split([' ', '.']).find(|it| it.starts_with("--")));
    flags.collect()
}

#[test]
fn short_help_fits_on_a_screen_and_long_help_has_the_rest() {
    let scene = Scene::new();
    for (command, everyday, rare) in [
        (
            "producer",
            "--connect --counter --keep-order --tries --resume --queue",
            "--hwm --block --key",
        ),
        ("device", "--in --out --spool --password-file", "--in-mode --fair --key"),
        ("consumer", "--connect --jobs --mode --queue --until-done", "--decode --batch --key"),
        ("gateway", "--listen --token-file", "--hwm --key"),
        ("fanpipe", "--version", ""),
        ("fanpipe run", "--jobs --on --keep-order --joblog --resume", "--copy --ssh --key"),
        ("fanpipe top", "--jobs --json --metrics", "--token-file --key"),
        ("fanpipe spool", "", ""),
        ("fanpipe demo", "--listen", ""),
    ] {
        let [short, long] =
            ["-h", "--help"].map(|flag| scene.run(format!("{command} {flag}")).exits(0).output);
        assert!(short.lines().count() <= 40, "{short}");
        assert!(short.lines().all(|line| line.chars().count() <= 100), "{short}");
        assert!(short.contains("\nExample: "), "{short}");
        assert!(short.lines().last().unwrap().contains("--help"), "{short}");

        let (in_short, in_long) = (flags_in(&short), flags_in(&long));
        for flag in everyday.split_whitespace() {
            assert!(in_short.contains(&flag) && in_long.contains(&flag), "{command} {flag}");
        }
        for flag in rare.split_whitespace() {
            assert!(!in_short.contains(&flag) && in_long.contains(&flag), "{command} {flag}");
        }
    }
}

#[test]
fn man_pages_and_completions_have_the_flags_that_short_help_leaves_out() {
    let scene = Scene::new();
    scene.run("fanpipe man pages").exits(0);
    let script = scene.run("fanpipe completions bash").exits(0).output;
    for command in ["producer", "device", "consumer", "gateway", "fanpipe run", "fanpipe top"] {
        let name = command.trim_start_matches("fanpipe ");
        let page = scene.read(&format!("pages/fanpipe-{name}.1")).replace(r"\-", "-");
        for flag in flags_in(&scene.run(format!("{command} --help")).output) {
            assert!(page.contains(flag) && script.contains(flag), "{command} {flag}");
        }
        assert!(page.contains("Encrypt with this secret key"), "{page}");
    }
}

#[test]
fn logs_carry_the_name_and_no_control_codes() {
    let ended = Scene::new().run("producer -b 0 --name feeder 'a\x1b[2J'");
    ended.exits(2).logs(r"feeder: error: cannot read a\u{1b}[2J");
}

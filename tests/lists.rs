//! `fanpipe run -- COMMAND ::: WORD...`, which takes its jobs from the command line.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

fn output_of(line: &str) -> String {
    Scene::in_default_mode().run(format!("fanpipe run -k {line}")).exits(0).output
}

#[test]
fn several_lists_give_every_combination_with_the_last_changing_fastest() {
    let output = output_of("-- echo {#}:{2}{1}{3} ::: a b ::: 1 2 ::: x");
    assert_eq!(output, "1:1ax\n2:2ax\n3:1bx\n4:2bx\n");
}

#[test]
fn the_whole_job_is_each_of_its_words() {
    for (line, expected) in [
        ("-- printf [%s] ::: 'a b' ::: '' c", "[a b][][a b][c]"),
        ("-- printf [%s] {} x {/.} ::: a/b.c ::: d/e.f", "[a/b.c][d/e.f][x][b][e]"),
        ("-- printf [%s] <{/}> ::: a/b ::: c/d", "[<b d>]"),
        ("-- printf [%s] {} {/.} {1} {1//} ::: a/b.c", "[a/b.c][b][a/b.c][a]"),
        ("--tag -- echo {2} ::: a ::: b", "a b\tb\n"),
        ("-j 1 --batch 3 -- echo ::: a b ::: 1 2", "a 1 a 2 b 1\nb 2\n"),
        ("--dry-run -- echo ::: 'a b' ::: ''", "echo 'a b' ''\n"),
        ("--columns -- echo {{1}} {} ::: a ::: b", "{1} a b\n"),
        ("--stdin --message x -- echo ::: {} ::::", "::: {} ::::\n"),
    ] {
        assert_eq!(output_of(line), expected, "{line}");
    }
}

#[test]
fn any_word_is_exactly_one_column() {
    let scene = Scene::in_default_mode();
    let words: [&[u8]; 7] = [b"", b"a\tb", b"c\nd\r", br#"{"1":"x"}"#, b"\xff\xfe", b"{1}", b"-k"];
    for (start, end) in
        [("{1} :::", ""), (":::", ""), ("{1}{2} :::", "."), ("{2}{1} ::: '' :::", "")]
    {
        let mut command = scene.command(&format!("fanpipe run -k -- printf [%s] {start}"));
        command.args(words.map(OsStr::from_bytes));
        command.args([":::", end].iter().filter(|_| !end.is_empty()));
        let expected = words.map(|word| [b"[", word, end.as_bytes(), b"]"].concat()).concat();
        // Stdin stays open, so a run that read it would not end.
        assert_eq!(Tool::start(&mut command).finish().exits(0).bytes, expected, "{start}");
    }
}

#[test]
fn braces_that_name_no_list_are_the_commands_own() {
    let scene = Scene::in_default_mode();
    scene.write("file", "aa\nb\n");
    for (command, expected) in [
        ("awk '{print} END {if (1) {print NR}}'", "aa\nb\n2\n"),
        ("grep -E a{2}", "aa\n"),
        ("sh -c 'echo ${1} ${x:-y}' sh", "file y\n"),
    ] {
        assert_eq!(
            scene.run(format!("fanpipe run -- {command} ::: file")).exits(0).output,
            expected
        );
    }
}

#[test]
fn a_billion_jobs_start_at_once_and_the_bar_knows_their_number() {
    let list = format!("::: {}", numbers(0..1000));
    let scene = Scene::in_default_mode();
    let run = scene.start_on_terminal(&format!("fanpipe run -k -- echo {}", list.repeat(3)));
    run.await_output("0 0 1\r\n");
    run.await_output("] 0%");
    assert!(run.peak_megabytes() < 100, "{} MB", run.peak_megabytes());
}

#[test]
fn a_dry_run_of_a_billion_jobs_takes_little_memory() {
    let lists = format!("::: {}", numbers(0..1000)).repeat(3);
    let scene = Scene::in_default_mode();
    let run = scene.start(format!("fanpipe run --dry-run -- echo {lists}"));
    run.await_output("echo 0 200 0\n");
    assert!(run.peak_megabytes() < 50, "{} MB", run.peak_megabytes());
}

#[test]
fn a_run_resumes_with_longer_lists() {
    let scene = Scene::in_default_mode();
    let run = |lists| scene.run(format!("fanpipe run -k --joblog log --resume -- echo {lists}"));
    run("::: a b ::: 1").exits(0);
    assert_eq!(run("::: a b c ::: 1 2").exits(0).output, "a 2\nb 2\nc 1\nc 2\n");
}

#[test]
fn output_files_are_named_after_the_words() {
    let scene = Scene::in_default_mode();
    scene.run("fanpipe run --stdout {/.}.out --stderr {2/}.err -- echo ::: a/b.c ::: d/e").exits(0);
    assert_eq!(scene.read("b e.out"), "a/b.c d/e\n");
    assert!(scene.path("e.err").exists());
}

#[test]
fn failed_jobs_can_be_run_again() {
    let scene = Scene::in_default_mode();
    for (format, word) in [("", "a b"), ("--format frames", "a\t\nb")] {
        scene
            .run(format!("fanpipe run {format} --failed bad -- false ::: '{word}' ::: c"))
            .exits(1);
        let again = scene.run(format!("fanpipe run {format} --columns bad -- echo {{2}}/{{1}}"));
        assert_eq!(again.exits(0).output, format!("c/{word}\n"));
    }
}

#[test]
fn a_persistent_program_gets_the_words_as_its_job() {
    let scene = Scene::in_default_mode();
    scene.write("program", r#"echo '{"fanpipe":1}'; sed -u 's/"job"/"output"/' "$@""#);
    let run = |lists| scene.run(format!("fanpipe run -k --persistent -- sh program {lists}"));
    assert_eq!(run("::: a b").exits(0).output, "a\nb\n");
    assert_eq!(run("::: a ::: b").exits(0).output, "[\"a\",\"b\"]\n");
}

#[test]
fn an_empty_list_gives_no_jobs() {
    let ended = Scene::in_default_mode().run("fanpipe run -- echo ::: a ::: ::: b").exits(0);
    assert_eq!(ended.logs("list 2 has no words").output, "");
}

#[test]
fn what_cannot_work_with_lists_is_refused() {
    let scene = Scene::in_default_mode();
    for (line, cause) in [
        ("-- echo :::: file", "name it before the --"),
        ("-- echo ::: a :::+ b", ":::+ is not supported"),
        ("-- ::: a", "the command is missing"),
        ("-- echo out/{3}.txt ::: a ::: b", "names a list that is not there"),
        ("--columns -- echo {name} ::: a", "no column {name}"),
        ("-- sh -c 'echo {1}' ::: a", "as code"),
        ("-- sh -c ::: a", "as code"),
        ("file -- echo ::: a", "a FILE cannot"),
        ("--message m -- echo ::: a", "--message cannot"),
        ("--counter -- echo ::: a", "--counter cannot"),
        ("--block 1MB -- echo ::: a", "--block cannot"),
        ("--format csv -- echo ::: a", "--format csv cannot"),
        ("--failed bad -- echo ::: 'a\nb'", "add --format frames"),
        ("--failed bad -- echo ::: 'a\tb' ::: c", "add --format frames"),
    ] {
        assert_eq!(scene.run(format!("fanpipe run {line}")).exits(2).logs(cause).output, "");
    }
}

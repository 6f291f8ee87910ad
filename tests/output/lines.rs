//! `--line-buffer`.

use super::*;

#[test]
fn lines_show_while_their_jobs_run_and_never_mix() {
    let scene = scene_with(
        "case $1 in
           a) printf 'one\\nhalf'; await go; echo ' and half' ;;
           b) await start; echo two; await go ;;
         esac",
    );
    let run = start(&scene, "--line-buffer --tag", "a\nb\n");
    run.await_output("a\tone\n");
    scene.write("start", "");
    run.await_output("b\ttwo\n");
    scene.write("go", "");
    assert_eq!(run.finish().exits(0).output, "a\tone\nb\ttwo\na\thalf and half\n");
}

#[test]
fn under_keep_order_the_oldest_job_is_live_and_the_next_catches_up() {
    let scene = scene_with("echo $1 begins; touch $1; await end-$1; echo $1 ends");
    let run = start(&scene, "-k --line-buffer", "a\nb\n");
    await_file(&scene, "b");
    assert_eq!(run.await_lines(1), "a begins\n");
    scene.write("end-a", "");
    assert_eq!(run.await_lines(3), "a begins\na ends\nb begins\n");
    scene.write("end-b", "");
    run.finish().exits(0);
}

#[test]
fn a_progress_bar_shows_and_no_other_job_writes_on_its_line() {
    let scene = scene_with(
        "case $1 in
           a) printf '10%%\\r20%%\\r'; await go; printf 'dos\\r\\nno newline' ;;
           b) await start; echo two; await end; echo last ;;
         esac",
    );
    let run = start(&scene, "--line-buffer --tag", "a\nb\n");
    for (awaited, next) in [("20%\r", "start"), ("two\n", "go"), ("no newline", "end")] {
        run.await_output(awaited);
        scene.write(next, "");
    }
    let lines = "a\t10%\ra\t20%\r\nb\ttwo\na\tdos\r\na\tno newline\nb\tlast\n";
    assert_eq!(run.finish().exits(0).output, lines);
}

#[test]
fn a_line_larger_than_memory_and_one_with_no_newline_stay_whole() {
    let scene = scene_with(
        "case $1 in
           a) head -c 30000000 /dev/zero; touch long; await go ;;
           b) await long; echo between; await end; echo after ;;
         esac",
    );
    let run = start(&scene, "--line-buffer --joblog log", "a\nb\n");
    run.await_output("between\n");
    scene.write("go", "");
    eventually("the first job's row", || !scene.read("log").is_empty());
    scene.write("end", "");
    assert!(
        run.finish().exits(0).output == format!("between\n{}\nafter\n", "\0".repeat(30_000_000))
    );
}

#[test]
fn the_last_lines_of_a_failed_attempt_are_shown() {
    let scene = scene_with("echo try $FANPIPE_ATTEMPT; [ $FANPIPE_ATTEMPT = 2 ]");
    let ended = start(&scene, "--line-buffer --tries 2", "a\n").finish().exits(0);
    assert_eq!(ended.output, "try 1\ntry 2\n");
}

#[test]
fn a_reader_that_leaves_ends_an_endless_job() {
    let scene = scene_with("yes");
    let (mut reader, writer) = std::io::pipe().unwrap();
    let line = "fanpipe run --line-buffer --message a -- sh job {}";
    let run = Tool::start(scene.command(line).stdout(writer));
    std::io::Read::read_exact(&mut reader, &mut [0; 10]).unwrap();
    drop(reader);
    run.finish().exits(0);
}

#[test]
fn a_line_shows_although_its_job_has_closed_both_streams() {
    let scene = scene_with("echo begun; exec >log 2>&1; await go");
    let run = start(&scene, "--line-buffer", "a\n");
    run.await_output("begun\n");
    scene.write("go", "");
    run.finish().exits(0);
}

#[test]
fn a_progress_bar_that_begins_each_update_with_cr_does_not_lag() {
    let scene = scene_with(r"printf '\r10%%'; await go; printf '\r100%%\n'");
    let run = start(&scene, "--line-buffer", "a\n");
    run.await_output("\r10%");
    scene.write("go", "");
    assert_eq!(run.finish().exits(0).output, "\r10%\r100%\n");
}

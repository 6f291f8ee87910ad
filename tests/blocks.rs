//! `--block`, which cuts the input into pieces for a command's stdin.

use crate::support::*;

/// Input that any decoding would change. Its last line has no newline.
fn awkward_input() -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let binary = Vec::from_iter(std::iter::repeat_with(|| rng.u8(..)).take(20_000));
    [&b"\xef\xbb\xbfa\r\n\r\n\n\n"[..], &binary, &[b'x'; 9000], b"\n\xff\xfelast\r"].concat()
}

fn scene_with_input() -> Scene {
    let scene = Scene::in_default_mode();
    scene.write("in", awkward_input());
    scene
}

#[test]
fn cat_gives_back_the_same_bytes() {
    let scene = scene_with_input();
    for flags in ["", "-0", "--delimiter x", "--line-buffer", "--hwm-bytes 100"] {
        let line = format!("fanpipe run -k -j 3 --block 2KiB {flags} in - in -- cat");
        let ended = scene.feed(line, awkward_input()).finish().exits(0);
        assert!(ended.bytes == awkward_input().repeat(3), "{flags}");
    }
}

#[test]
fn a_block_is_the_whole_lines_that_fit_or_one_longer_line_and_ends_with_its_file() {
    let scene = Scene::in_default_mode();
    scene.write("first", "aaa\nbb\ncccccccccccc\nd\ne");
    scene.write("empty", "");
    scene.write("last", "f\n");
    let ended = scene.run("fanpipe run -k --block 8 first empty last -- sh -c 'cat; echo /{#}'");
    assert_eq!(ended.exits(0).output, "aaa\nbb\n/1\ncccccccccccc\n/2\nd\ne/3\nf\n/4\n");
}

#[test]
fn a_block_may_be_as_large_as_max_size_and_a_longer_line_stops_the_input() {
    let scene = Scene::in_default_mode();
    let lines = "\n".repeat(5 << 20);
    scene.write("in", format!("{lines}{}\nafter\n", "x".repeat(3 << 20)));
    let ended = scene.run("fanpipe run -k --block 2MiB --max-size 2MiB in -- cat").exits(2);
    assert!(ended.logs("the line at byte 5242880 of the input does not fit").output == lines);
}

#[test]
fn a_block_is_shown_by_its_name_and_resumed_by_it() {
    let scene = Scene::in_default_mode();
    let run = |flags: &str| {
        scene.run(format!(
            "fanpipe run -k --block 8 --joblog log --resume {flags} in -- grep -c secret"
        ))
    };
    scene.write("in", "secret1\nhidden2\nsecret3\n");
    let ended = run("--tag").exits(1).logs("\"block-0000000000000008-");
    let shown = ended.output + &ended.log + &scene.read("log");
    assert!(!shown.contains("secret1") && !shown.contains("hidden"), "{shown}");
    assert!(shown.starts_with("block-0000000000000000-"), "{shown}");

    scene.write("in", "secret1\nsecret2\nsecret4\n");
    run("--stdout out/{}").exits(0).logs("2 done");
    let files = std::fs::read_dir(scene.path("out")).unwrap().map(|file| file.unwrap().file_name());
    let names = Vec::from_iter(files.map(|name| name.into_string().unwrap()));
    assert!(names.len() == 2 && names.iter().all(|name| scene.read("log").contains(name)));
    assert_eq!(run("").exits(0).output, "");
}

#[test]
fn failed_blocks_are_written_as_input_and_no_lines_are_joined() {
    let scene = Scene::in_default_mode();
    scene.write("first", "ok\n\r\n\nend");
    scene.write("second", "no\n");
    scene.run("fanpipe run -j 1 --block 3 --failed bad first second -- grep -q ok").exits(1);
    assert_eq!(scene.read("bad"), "\r\n\nend\nno\n");
}

#[test]
fn what_cannot_work_with_blocks_is_refused() {
    let scene = scene_with_input();
    for (line, cause) in [
        ("fanpipe run --block 1KB in -- wc {}", "goes to the command's stdin"),
        ("fanpipe run --block 1KB --batch 2 in -- cat", "raise the size of --block"),
        ("fanpipe run --block 1GB in -- cat", "do not fit in --max-size"),
        ("fanpipe run --block 1KB --format csv in -- cat", "cannot be used with"),
        ("fanpipe run --block 1KB --counter -- cat", "cannot be used with"),
        ("producer --block 1KB --topic t in", "cannot be used with"),
    ] {
        assert_eq!(scene.run(line).exits(2).logs(cause).output, "");
    }
    let port = free_port();
    let _worker = scene.start(format!("consumer -b {port} -- echo {{}}"));
    scene.run(format!("producer -c {port} --block 1MB in")).exits(1).logs("command's stdin");
}

#[test]
fn a_dry_run_prints_the_command_for_each_block() {
    let scene = Scene::in_default_mode();
    let run = scene.feed("fanpipe run --dry-run --block 4 -- tee {#}.txt", "1\n2\n3\n");
    assert_eq!(run.finish().exits(0).output, "tee 1.txt\ntee 2.txt\n");
}

#[test]
fn a_persistent_program_gets_the_block_as_its_job() {
    let scene = Scene::in_default_mode();
    scene.write("program", r#"echo '{"fanpipe":1}'; sed -u 's/"job"/"output"/'"#);
    let run = scene.feed("fanpipe run -k --persistent --block 6 -- sh program", "a\r\n\nb\nc\n");
    assert_eq!(run.finish().exits(0).counts("2 done").output, "a\r\n\nb\nc\n");
}

#[test]
fn a_worker_with_batch_runs_a_command_for_each_block() {
    let scene = Scene::in_default_mode();
    let (_device, input, output) = scene.device("");
    let _worker = scene.start(format!("consumer -c {output} --batch 9 --format frames -- wc -c"));
    let producer = scene.feed(format!("producer -c {input} -k --block 4"), "1\n2\n3\n4\n5");
    assert_eq!(producer.finish().exits(0).output, "4\n4\n1\n");
}

#[test]
fn a_block_stays_one_in_a_spool_and_on_standard_sockets() {
    for (mode, flags) in [("auto", "--spool queue"), ("plain", "-m plain"), ("plain", "")] {
        for command in ["", "-- cat"] {
            let scene = scene_with_input();
            let (_device, input, output) = scene.device(flags);
            let consumer = scene.start(format!("consumer -m {mode} -c {output} -n 2 {command}"));
            scene.run(format!("producer -m {mode} -c {input} --block 1MB in in")).exits(0);
            assert!(consumer.finish().exits(0).bytes == awkward_input().repeat(2), "{flags}");
        }
    }
}

#[test]
fn large_blocks_fill_every_slot_and_little_is_read_ahead() {
    for (slots, most_megabytes) in [(2, 100), (16, 200)] {
        let scene = Scene::in_default_mode();
        let (device, input, output) = scene.device("");
        let job = "touch started-{#}; until [ -e go ]; do sleep 0.05; done; wc -c";
        let worker = scene.start(format!("consumer -c {output} -j {slots} -- sh -c '{job}'"));
        let mut producer = scene.start(format!("producer -c {input} -k --block 8MiB"));
        let input = std::io::Read::take(std::io::repeat(b'\n'), 30 << 23);
        producer.feed_and_close(input);
        eventually("every slot is busy", || scene.path(&format!("started-{slots}")).exists());
        for (tool, most) in [(&producer, most_megabytes), (&worker, most_megabytes), (&device, 100)]
        {
            assert!(tool.peak_megabytes() < most, "{} MB", tool.peak_megabytes());
        }
        scene.write("go", "");
        assert_eq!(producer.finish().exits(0).output, "8388608\n".repeat(30));
    }
}

#[test]
fn a_stalled_standard_receiver_holds_up_the_input() {
    for mode in ["auto", "plain"] {
        let (scene, port, receiver) = (Scene::in_mode(mode), free_port(), socket(zmq::PULL));
        receiver.set_rcvhwm(1).unwrap();
        receiver.bind(&tcp(port)).unwrap();
        let mut producer = scene.start(format!("producer -c {port} --block 1MiB --hwm-bytes 8MiB"));
        producer.feed_and_close(std::io::repeat(b'\n'));
        let frames = receiver.recv_multipart(0).unwrap();
        assert!(frames[0].starts_with(b"\0fanpipe block\0block-") && frames[1].len() == 1 << 20);
        // Nothing is meant to happen.
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert!(producer.peak_megabytes() < 100, "{} MB", producer.peak_megabytes());
    }
}

#[test]
fn the_block_of_a_killed_worker_runs_again_in_full() {
    let scene = scene_with_input();
    let (_device, input, output) = scene.device("");
    let job = "cat; touch started; until [ $FANPIPE_ATTEMPT = 2 ]; do sleep 0.05; done";
    let worker = || scene.start(format!("consumer -c {output} -- sh -c '{job}'"));
    let (first, producer) =
        (worker(), scene.start(format!("producer -c {input} -k --block 1MB in")));
    eventually("the first attempt", || scene.path("started").exists());
    drop(first);
    let _second = worker();
    assert!(producer.finish().exits(0).bytes == awkward_input());
}

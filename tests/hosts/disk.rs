//! A spool on a disk of 8 MiB, and a file that is mounted by itself.

use std::collections::BTreeSet;

use crate::support::*;

struct SmallDisk(Scene);

impl SmallDisk {
    fn mount() -> Self {
        let scene = Scene::in_mode("reliable");
        scene.run("mount --mkdir -t tmpfs -o size=8m fanpipe disk").exits(0);
        Self(scene)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.0.run("umount --lazy disk");
    }
}

fn jobs(count: u32) -> String {
    (0..count).map(|number| format!("{number:01000}\n")).collect()
}

#[test]
fn a_full_disk_pushes_back_and_all_is_delivered_in_the_end() {
    let disk = SmallDisk::mount();
    let (device, input, output) = disk.0.device("--spool disk/spool");
    let mut producer = disk.0.feed(format!("producer -c {input}"), jobs(20_000));
    device.await_log("the disk is full");
    assert!(producer.is_running());

    // What it has acknowledged must be there after a kill.
    drop(device);
    let _device = disk.0.start(format!("device --in {input} --out {output} --spool disk/spool"));
    let delivered = disk.0.run(format!("consumer -c {output} --until-done")).exits(0).output;
    producer.finish().exits(0).counts("20000 stored");
    assert_eq!(BTreeSet::from_iter(delivered.lines()).len(), 20_000);
}

#[test]
fn deliveries_go_on_while_another_program_has_filled_the_disk() {
    let disk = SmallDisk::mount();
    let (device, input, output) = disk.0.device("--spool disk/spool");
    disk.0.feed(format!("producer -c {input}"), jobs(1000)).finish().exits(0);
    disk.0.run("cp /dev/zero disk/ballast").exits(1);
    let mut late = disk.0.start(format!("producer -c {input} --message late"));
    device.await_log("the spool cannot be written");
    assert!(late.is_running());

    let consumer = disk.0.start(format!("consumer -c {output}"));
    consumer.await_lines(1000);
    disk.0.run("rm disk/ballast").exits(0);
    late.finish().exits(0).counts("1 stored");
    consumer.await_output("late");
}

#[test]
fn jobs_can_fail_on_a_full_disk_and_be_purged() {
    for size in [1000, 600_000] {
        let disk = SmallDisk::mount();
        let (device, input, output) = disk.0.device("--spool disk/spool");
        let jobs = format!("{}\n", "x".repeat(size)).repeat(10_000_000 / size);
        let producer = disk.0.feed(format!("producer -c {input}"), jobs);
        device.await_log("the disk is full");
        drop(producer);

        // Every job is too large for this worker, and so fails at once.
        let _worker = disk.0.start(format!("consumer -c {output} --max-size 10"));
        let status = || disk.0.run("fanpipe spool status disk/spool").output;
        eventually("the failures", || !status().contains("failed 0\n"));
        eventually("the purge", || {
            disk.0.run("fanpipe spool purge disk/spool");
            status().starts_with("waiting 0\nfailed 0\nbytes 0\nrunning 0\n")
        });
    }
}

impl SmallDisk {
    /// Takes all the space that is left, as another program might.
    fn fill(&self) {
        self.0.run("dd if=/dev/zero of=disk/ballast bs=4k oflag=append conv=notrunc").exits(1);
    }

    fn spool(&self, action: &str, rest: &str) -> Ended {
        self.0.run(format!("fanpipe spool {action} disk/spool {rest}"))
    }

    fn await_status(&self, start: &str) {
        eventually(start, || self.spool("status", "").output.starts_with(start));
    }

    fn ids(&self) -> Vec<String> {
        self.spool("list", "").exits(0).output.lines().map(|line| line[..16].into()).collect()
    }
}

#[test]
fn a_device_that_was_stopped_cleanly_delivers_from_a_full_disk() {
    let disk = SmallDisk::mount();
    let (device, input, _) = disk.0.device("--spool disk/spool");
    disk.0.feed(format!("producer -c {input}"), jobs(2000)).finish().exits(0);
    device.interrupt().exits(0);
    disk.fill();
    disk.await_status("waiting 2000\n");

    let (_device, _, output) = disk.0.device("--spool disk/spool");
    assert!(disk.0.run(format!("consumer -c {output} --until-done")).exits(0).output == jobs(2000));
    disk.await_status("waiting 0\n");
}

#[test]
fn without_its_log_files_a_spool_says_that_the_disk_is_full() {
    let disk = SmallDisk::mount();
    disk.0.device("--spool disk/spool").0.interrupt().exits(0);
    disk.0.run("rm disk/spool/spool.sqlite-wal disk/spool/spool.sqlite-shm").exits(0);
    disk.fill();
    disk.spool("status", "").exits(2).logs("the disk is full");
    disk.0.run("device --in 0 --out 0 --spool disk/spool").exits(2).logs("the disk is full");
}

#[test]
fn purge_cancel_and_delete_work_without_a_free_byte() {
    for has_device in [true, false] {
        let disk = SmallDisk::mount();
        let (device, input, output) = disk.0.device("--spool disk/spool --keep-results");
        let submit = || disk.0.feed(format!("producer -c {input}"), jobs(500)).finish().exits(0);
        for command in ["cat", "false", "false"] {
            submit();
            disk.0.run(format!("consumer -c {output} -j 4 --until-done -- {command}"));
        }
        submit();
        disk.await_status("waiting 500\nfailed 1000\n");
        let _device = if has_device { Ok(device) } else { Err(device.interrupt()) };

        let ids = disk.ids();
        for (action, id) in [("purge", 2), ("cancel", 3), ("delete", 0), ("delete", 1)] {
            disk.fill();
            disk.spool(action, &ids[id]).exits(0);
        }
        disk.await_status("waiting 0\nfailed 0\nbytes 0\n");
    }
}

#[test]
fn a_retry_that_does_not_fit_says_how_far_it_got() {
    let disk = SmallDisk::mount();
    let (device, input, output) = disk.0.device("--spool disk/spool");
    for jobs in [jobs(300), "x".repeat(2 << 20)] {
        disk.0.feed(format!("producer -c {input}"), jobs).finish().exits(0);
    }
    let _worker = disk.0.start(format!("consumer -c {output} --max-size 10"));
    disk.await_status("waiting 0\nfailed 301\n");
    device.interrupt();
    disk.fill();
    disk.0.run("truncate -s -256k disk/ballast").exits(0);
    disk.spool("retry", "").exits(2).logs("only 300 failed jobs are waiting").logs("disk is full");
    disk.spool("purge", "").exits(0).logs("1 failed jobs deleted");
}

#[test]
fn results_that_fill_the_disk_pause_the_jobs_until_there_is_room() {
    let disk = SmallDisk::mount();
    disk.0.run("fallocate -l 5M disk/ballast").exits(0);
    let (device, input, output) = disk.0.device("--spool disk/spool --keep-results");
    disk.0.feed(format!("producer -c {input}"), numbers(0..40)).finish().exits(0);
    let _worker = disk.0.start(format!("consumer -c {output} -- head -c 100000 /dev/zero"));
    device.await_log("the disk is full");
    disk.0.run("rm disk/ballast").exits(0);
    disk.await_status("waiting 0\n");
    assert_eq!(disk.spool("results", &disk.ids()[0]).exits(0).output.len(), 4_000_000);
}

#[test]
fn a_command_waits_while_its_output_does_not_fit() {
    let disk = SmallDisk::mount();
    let (device, input, output) = disk.0.device("--spool disk/spool --keep-results");
    let command = "sh -c 'seq 5000000; touch finished'";
    let _worker = disk.0.start(format!("consumer -c {output} -- {command}"));
    disk.0.run(format!("producer -c {input} --message job")).exits(0);
    device.await_log("intake and deliveries pause");
    assert!(!disk.0.path("finished").exists());
    disk.0.run("mount -o remount,size=100m disk").exits(0);
    disk.await_status("waiting 0\n");
    assert!(disk.spool("results", &disk.ids()[0]).exits(0).output == numbers(1..5_000_001));
}

#[test]
fn a_migration_that_finds_the_disk_full_leaves_the_old_spool_whole() {
    let (disk, old) = (SmallDisk::mount(), include_bytes!("../fixtures/spool-1.sqlite"));
    disk.0.run("mkdir disk/spool").exits(0);
    disk.0.write("disk/spool/spool.sqlite", old);
    disk.fill();
    // Each try has a little more space, and so fails at a later point.
    for failures in 0.. {
        let device = disk
            .0
            .run("device --in 0 --out 0 --spool disk/spool -m plain -n 0 --connect-timeout 10ms");
        if device.log.contains("has 3 jobs waiting and 2 failed") {
            assert!(failures > 2);
            break;
        }
        device.exits(2).logs("the disk is full");
        disk.0.run("truncate -s -32k disk/ballast").exits(0);
    }
    disk.await_status("waiting 3\nfailed 2\n");
}

#[test]
fn deleting_a_result_that_cannot_fit_lets_the_device_go_on() {
    let disk = SmallDisk::mount();
    let (device, input, output) = disk.0.device("--spool disk/spool --keep-results");
    let _worker = disk.0.start(format!("consumer -c {output} -- head -c {{}} /dev/zero"));
    disk.0.run(format!("producer -c {input} --message 30M")).exits(0);
    device.await_log("intake and deliveries pause");
    disk.spool("delete", &disk.ids()[0]).exits(0);
    disk.0.run(format!("producer -c {input} --message 10")).exits(0);
    disk.await_status("waiting 0\nfailed 0\nbytes 64\n");
}

#[test]
fn a_failed_file_that_is_mounted_by_itself_is_rewritten() {
    let scene = Scene::new();
    scene.write("outside", "old\n");
    scene.write("failed", "");
    let mounted = r#"unshare --mount sh -c 'mount --bind outside failed && exec "$0" "$@"'"#;
    for (command, code, list) in [("false", 1, "a\n"), ("true", 0, "")] {
        let line = format!("fanpipe run --failed failed --message a -- {command} {{}}");
        scene.start_under(mounted, &line).finish().exits(code);
        assert_eq!(scene.read("outside"), list);
    }
}

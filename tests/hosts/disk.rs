//! A spool on a disk of 8 MiB.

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

    let consumer = disk.0.start(format!("consumer -c {output}"));
    consumer.await_lines(1000);
    assert!(late.is_running());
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
            status() == "waiting 0\nfailed 0\nbytes 0\n"
        });
    }
}

//! `fanpipe-device --spool` and `fanpipe spool`.

mod complete;
mod damage;
mod fair;
mod formats;
mod joblog;
mod killing;
mod large;
mod named_queues;
mod queue;
mod repair;
mod results;
mod submissions;

use std::fs;

use serde_json::Value;

use crate::support::*;

const DATABASE: &str = "spool/spool.sqlite";

/// The `totals` of a spool that holds nothing.
const EMPTY: &str = "waiting 0\nfailed 0\nbytes 0\nrunning 0\n";

/// A worker's command. It prints its job, and ends once the file `go` exists.
const WAIT_FOR_GO: &str =
    "-- sh -c 'echo $1; while [ ! -e go ] && [ -e spool ]; do sleep 0.01; done' _ {}";

/// A spooling device that can be started again on the same ports.
struct SpoolDevice {
    scene: Scene,
    input: u16,
    output: u16,
}

impl SpoolDevice {
    fn new() -> Self {
        Self { scene: Scene::in_mode("reliable"), input: free_port(), output: free_port() }
    }

    /// Returns a stopped device whose spool holds these jobs.
    fn holding(jobs: impl Into<Vec<u8>>) -> Self {
        let spool = Self::new();
        let device = spool.device("");
        spool.produce("", jobs).finish().exits(0);
        device.interrupt().exits(0);
        spool
    }

    fn running(flags: &str) -> (Self, Tool) {
        let spool = Self::new();
        let device = spool.device(flags);
        (spool, device)
    }

    fn device(&self, flags: &str) -> Tool {
        let Self { scene, input, output } = self;
        scene.start(format!("device --spool spool --in {input} --out {output} {flags}"))
    }

    fn produce(&self, flags: &str, jobs: impl Into<Vec<u8>>) -> Tool {
        self.scene.feed(format!("producer -c {} {flags}", self.input), jobs)
    }

    /// Stores the jobs, and returns the id of their submission.
    fn submit(&self, jobs: impl Into<Vec<u8>>) -> String {
        submission_in(&self.produce("", jobs).finish().exits(0).log)
    }

    fn command(&self, action: &str, rest: &str) -> Ended {
        self.scene.run(format!("fanpipe spool {action} spool {rest}"))
    }

    /// What `status` prints before its line about the device.
    fn totals(&self) -> String {
        self.command("status", "").exits(0).output.split_once("device ").unwrap().0.into()
    }

    fn list(&self) -> Vec<Value> {
        let lines = self.command("list", "--json").exits(0).output;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn listed(&self, id: &str) -> Value {
        self.list().into_iter().find(|row| row["id"] == id).expect("it is not listed")
    }

    /// Waits until a submission has these waiting, running, done and failed jobs.
    #[track_caller]
    fn await_counts(&self, id: &str, counts: [u64; 4]) {
        eventually(&format!("the counts {counts:?}"), || {
            let row = self.listed(id);
            ["waiting", "running", "done", "failed"].map(|key| row[key].as_u64().unwrap()) == counts
        });
    }

    /// Changes one bit of this text, wherever the database has it.
    fn flip(&self, text: &str) {
        let mut file = fs::read(self.scene.path(DATABASE)).unwrap();
        for at in 0..file.len() {
            file[at] ^= u8::from(file[at..].starts_with(text.as_bytes()));
        }
        self.scene.write(DATABASE, file);
    }

    fn consume(&self, flags: &str) -> Tool {
        self.scene.start(format!("consumer -c {} {flags}", self.output))
    }

    #[track_caller]
    fn await_status(&self, waiting: u64, failed: u64) {
        let wanted = format!("waiting {waiting}\nfailed {failed}\n");
        eventually(&wanted, || {
            self.scene.run("fanpipe spool status spool").output.starts_with(&wanted)
        });
    }

    fn sql(&self, statements: &str) {
        let database = rusqlite::Connection::open(self.scene.path(DATABASE)).unwrap();
        database.execute_batch(statements).unwrap();
    }

    #[track_caller]
    fn is_refused_untouched(&self, cause: &str) {
        let before = fs::read(self.scene.path(DATABASE)).unwrap();
        self.device("").finish().exits(2).logs(cause);
        assert!(fs::read(self.scene.path(DATABASE)).unwrap() == before);
    }
}

fn submission_in(log: &str) -> String {
    log.split_once("submission ").expect("no submission is named").1[..16].into()
}

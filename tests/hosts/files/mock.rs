//! A worker that asks for, or sends, what its job does not name.

use serde_json::{Value, json};

use super::{Site, WAIT};
use crate::support::{eventually, socket};

const TRANSFER: u8 = 12;
const ASK: u8 = 1;
const OFFER: u8 = 2;
const PIECE: u8 = 3;
const DONE: u8 = 5;
const ABORT: u8 = 6;

struct Mock(zmq::Socket);

impl Mock {
    /// Returns once it holds one job.
    fn join(path: &str) -> Self {
        let mock = Self(socket(zmq::DEALER));
        mock.0.connect(&format!("ipc://{path}")).unwrap();
        let numbers = |all: &[u64]| Vec::from_iter(all.iter().flat_map(|it| it.to_be_bytes()));
        let hello = [b"\x01FANPIPE\x01\x02", &numbers(&[7, 1 << 20, 60_000_000, 0])[..], &[0; 4]];
        mock.0.send(hello.concat(), 0).unwrap();
        mock.0.send([&[7], &numbers(&[0, 1, 1 << 20])[..]].concat(), 0).unwrap();
        mock.next(4);
        mock
    }

    fn next(&self, kind: u8) -> Vec<Vec<u8>> {
        let mut packets = std::iter::repeat_with(|| self.0.recv_multipart(0).unwrap());
        packets.find(|frames| frames[0][0] == kind).unwrap()
    }

    fn send(&self, job: u64, part: u8, number: u32, body: Option<Vec<u8>>) {
        let header = [&[TRANSFER], &job.to_be_bytes()[..], &[part], &number.to_be_bytes(), &[0; 4]];
        self.0.send_multipart([header.concat()].into_iter().chain(body), 0).unwrap();
    }

    fn offer(&self, records: &[Value]) {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        self.send(0, OFFER, 0, None);
        self.send(0, PIECE, 0, Some(lines.into()));
        self.send(0, DONE, 0, None);
    }

    #[track_caller]
    fn is_refused(&self, cause: &str) {
        let header = &self.next(TRANSFER)[0];
        let reason = String::from_utf8_lossy(&header[18..]);
        assert!(header[9] == ABORT && reason.contains(cause), "{}: {reason}", header[9]);
    }
}

#[test]
fn a_host_gets_and_writes_only_what_its_job_names() {
    let site = Site::new("touch 1 2; mkdir ../far");
    // The local worker's only slot stays busy, and shows where the run listens.
    let job = format!(r"tr '\0' '\n' </proc/$PPID/cmdline | tail -1 >~/socket; {WAIT}");
    let _run = site.start("--on 1/: --copy {} --fetch out/{} -- job ::: 1 2", &job);
    site.await_starts(1);
    let mock = Mock::join(site.0.scene.read("home/socket").trim());

    mock.send(0, ASK, 1, None);
    mock.is_refused("names no such file");
    mock.send(1, ASK, 0, None);
    mock.is_refused("does not hold that job");

    let entry = |name: &str, kind: Value| json!({"Entry": [{"Unix": name.as_bytes()}, kind]});
    let file = |name| entry(name, json!({"File": {"mode": 0o644, "size": 0}}));
    let folder = |name| entry(name, json!({"Folder": {"mode": 0o755}}));
    let far = site.0.scene.path("far").display().to_string();
    let link = |name| entry(name, json!({"Link": {"Unix": far.as_bytes()}}));
    let absolute = format!("{far}/x");
    for (records, cause) in [
        (vec![file("other")], "no part of it"),
        (vec![link("")], "no part of it"),
        (vec![folder(""), file("../other")], "no part of it"),
        (vec![folder(""), folder("..")], "no part of it"),
        (vec![folder(""), file(&absolute)], "no part of it"),
        (vec![folder(""), link("l"), file("l/x")], "no part of it"),
        (vec![folder(""), link("l"), folder("l"), file("x")], "File exists"),
        (vec![file(""), file("")], "more was sent"),
    ] {
        mock.offer(&records);
        mock.is_refused(cause);
    }
    eventually("the end of the transfers", || site.sh("ls -A out").is_empty());
    assert_eq!(site.sh("ls -A ../far; echo *"), "1 2 out\n");

    mock.offer(&[file("")]);
    assert_eq!(mock.next(TRANSFER)[0][9], DONE);
    assert_eq!(site.sh("ls -A out"), "2\n");
}

//! The Python process that has called `fanpipe.map`, as a source of jobs. Results go back to it as
//! they come, and it puts them in order.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use fanpipe_consumer::records::{Kind, Record, RecordReader};
use fanpipe_core::{End, Feedback, Halt, Source, SourceStatus, Stage};
use fanpipe_os::signals::{self, INTERRUPTED};
use fanpipe_os::{process_id, start_thread, wake};
use fanpipe_protocol::{
    Batch, Capacity, Event, Extensions, JobId, Jobs, Layout, Outcome, Queue, Room, Ticket, Verdict,
};

/// While the caller leaves this many bytes of results unread, no new job starts.
const MOST_UNWRITTEN: u64 = 32 << 20;

const LOOK_FOR_CALLER_EVERY: Duration = Duration::from_millis(100);

pub struct Caller {
    /// An empty batch is the end of the items.
    input: Receiver<Batch>,
    read_ahead: Queue,
    next_id: JobId,
    has_ended: bool,
    /// Whether so many bytes wait for a worker that no more should be read.
    has_enough: bool,
    most_dealt: u64,
    /// What goes to the writing thread together at the end of the turn.
    unsent: Vec<Bytes>,
    output: Sender<Vec<Bytes>>,
    unwritten: Arc<AtomicU64>,
    is_congested: bool,
}

impl Caller {
    /// Also returns the caller's first record, which is the setup for the programs.
    pub fn start(max_size: u64) -> anyhow::Result<(Self, String)> {
        const MISUSE: &str = "only Python's fanpipe.map can use this command";
        let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        ensure!(!stdin.is_terminal(), MISUSE);
        exit_with_parent()?;
        let mut records = RecordReader::new(max_size);
        let setup = String::from_utf8(records.read(&mut stdin).context(MISUSE)?.body.into())?;

        let (batches, input) = mpsc::sync_channel(1);
        start_thread("reader", move || {
            if read(&mut stdin, records, &batches).is_err() {
                lose_caller();
            }
        })?;
        let ((output, pieces), unwritten) = (mpsc::channel(), Arc::default());
        let caller = Self {
            input,
            read_ahead: Queue::default(),
            next_id: JobId::first_of(process_id()),
            has_ended: false,
            has_enough: false,
            most_dealt: 0,
            unsent: Vec::new(),
            output,
            unwritten: Arc::clone(&unwritten),
            is_congested: false,
        };
        start_thread("results", move || {
            if write(stdout, &pieces, &unwritten).is_err() {
                lose_caller();
            }
        })?;
        Ok((caller, setup))
    }

    fn send(&mut self, kind: Kind, numbers: [u64; 2], body: Bytes) {
        for piece in (Record { kind, numbers, body }).into_pieces() {
            self.unwritten.fetch_add(piece.len() as u64, Relaxed);
            self.unsent.push(piece);
        }
    }
}

fn read(
    stdin: &mut File,
    mut records: RecordReader,
    batches: &SyncSender<Batch>,
) -> anyhow::Result<()> {
    loop {
        let batch = Batch::parse(records.read(stdin)?.body, Layout::Framed).context("bad items")?;
        let is_end = batch.is_empty();
        // Sending fails only when the process is about to exit.
        let _ = batches.send(batch);
        wake();
        if is_end {
            return Ok(());
        }
    }
}

fn write(stdout: File, groups: &Receiver<Vec<Bytes>>, unwritten: &AtomicU64) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(64 * 1024, stdout);
    for pieces in groups {
        pieces.iter().try_for_each(|piece| stdout.write_all(piece))?;
        stdout.flush()?;
        unwritten.fetch_sub(pieces.iter().map(|piece| piece.len() as u64).sum(), Relaxed);
        wake();
    }
    Ok(())
}

/// The end of stdin would not show the caller's death, as a child that it has forked keeps that open.
fn exit_with_parent() -> anyhow::Result<()> {
    let parent = rustix::process::getppid();
    start_thread("parent", move || {
        while rustix::process::getppid() == parent {
            std::thread::sleep(LOOK_FOR_CALLER_EVERY);
        }
        lose_caller();
    })?;
    Ok(())
}

/// The workers then see their stdin close, and kill their programs.
fn lose_caller() {
    std::process::exit(INTERRUPTED.into());
}

impl Stage for Caller {
    /// After a signal nobody reads the results, so the running jobs are not waited for.
    fn advance(&mut self, _now: Instant) -> Result<(), Halt> {
        if signals::received() == 0 {
            return Ok(());
        }
        log::set_max_level(log::LevelFilter::Error);
        Err(Halt::SecondSignal)
    }

    fn transmit(&mut self, _now: Instant) -> Result<(), Halt> {
        if !self.unsent.is_empty() {
            let _ = self.output.send(std::mem::take(&mut self.unsent));
        }
        Ok(())
    }

    fn close(&mut self, now: Instant) -> Result<Poll<()>, Halt> {
        // Only the caller knows how many items have failed, so the closing line would be wrong.
        log::set_max_level(log::LevelFilter::Error);
        self.transmit(now)?;
        Ok(if self.unwritten.load(Relaxed) == 0 { Poll::Ready(()) } else { Poll::Pending })
    }
}

impl Source for Caller {
    fn take(&mut self, room: Room, _now: Instant) -> Result<Option<Jobs>, Halt> {
        if self.read_ahead.is_empty()
            && !self.has_enough
            && let Ok(batch) = self.input.try_recv()
        {
            self.has_ended = batch.is_empty();
            let ticket = Ticket { lane: 0, index: self.next_id.position };
            let jobs = Jobs::numbered(batch, &mut self.next_id);
            // A slot must know an item's last try, as only then is its exception a result.
            let extensions = Extensions::FAILURES;
            self.read_ahead.push(Jobs { ticket, wants_output: true, extensions, ..jobs });
        }
        Ok(self.read_ahead.take(room))
    }

    fn poll_event(&mut self) -> Option<Event> {
        let is_full = self.unwritten.load(Relaxed) > MOST_UNWRITTEN;
        (std::mem::replace(&mut self.is_congested, is_full) != is_full)
            .then_some(Event::Congested(is_full))
    }

    fn handle_feedback(&mut self, feedback: Feedback) {
        let Feedback::Outcome(Outcome { jobs, verdict, detail }) = feedback else { return };
        let numbers = [jobs.id.position, jobs.len()];
        match verdict {
            // The results of a run of jobs all come with its first.
            Verdict::Done if detail.stdout.is_empty() => {}
            Verdict::Done => self.send(Kind::Done, numbers, detail.stdout),
            Verdict::Failed(reason) => self.send(Kind::Failed, numbers, reason.into()),
            _ => {}
        }
    }

    /// Bytes are limited here. The caller limits the number of items, by what the workers take.
    fn set_capacity(&mut self, capacity: Capacity) {
        let has_enough = capacity.credit.is_spent();
        if std::mem::replace(&mut self.has_enough, has_enough) && !has_enough {
            wake();
        }
        if capacity.dealt > self.most_dealt {
            self.most_dealt = capacity.dealt;
            self.send(Kind::Dealt, [0, capacity.dealt], Bytes::new());
        }
    }

    fn status(&self) -> SourceStatus {
        let end = self.has_ended.then_some(End::Complete);
        SourceStatus { end, is_finite: true, ..SourceStatus::default() }
    }
}

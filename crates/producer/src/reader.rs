//! The thread that reads the input, a little ahead of the sending.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};

use anyhow::Context;
use bytesize::ByteSize;
use fanpipe_core::End;
use fanpipe_core::joblog::Successes;
use fanpipe_format::template::Values;
use fanpipe_format::{BlockCutter, Piece};
use fanpipe_os::{process_id, wake};
use fanpipe_protocol::{Batch, BatchBuilder, Extensions, JobId, Jobs, Message, Room, Ticket};

use crate::claims::Claims;
use crate::config::{Config, InputConfig};
use crate::decoders::Decoders;
use crate::lists::{self, List};
use crate::origin::{self, InputFile, Origin};
use crate::results::OutputPaths;

/// How many events may wait between the reader thread and the main thread, unless they are blocks.
const READ_AHEAD: usize = 2;

/// Sees every job of the input, in order, and returns the paths that the job will write on this
/// machine. An error makes the job fail without running.
pub type JobCheck = Box<dyn FnMut(&Values<'_>) -> anyhow::Result<Vec<PathBuf>> + Send>;

/// What the reader thread has found, in input order.
// At most two wait at a time, so their size does not matter.
#[allow(clippy::large_enum_variant)]
pub enum ReadEvent {
    Jobs(Jobs),
    EmptyLines(u64),
    /// This many jobs were skipped by `--resume`.
    DoneBefore(u64),
    /// A message was skipped as too large. The text is the warning to log.
    Oversize(String),
    End(End),
}

/// The main thread's handle on the reader thread.
pub struct ReaderThread {
    events: Receiver<ReadEvent>,
    /// An estimate of the number of messages in the whole input, or 0 if there is none.
    total: Arc<AtomicU64>,
}

impl ReaderThread {
    pub fn start(
        origin: Origin,
        done_before: Option<Successes>,
        config: &Config,
        mut checks: Vec<JobCheck>,
    ) -> anyhow::Result<Self> {
        let InputConfig { block, format, .. } = config.input;
        let (sender, events) = mpsc::sync_channel(if block.is_some() { 1 } else { READ_AHEAD });
        let total = Arc::default();
        let (topic, max_size) = (config.input.topic.clone(), config.tool.settings.max_size);
        let topic_size =
            topic.as_ref().map_or(0, |topic| Message::size_of(&[topic.as_slice(), b""]));
        let cutter = block.map(|size| BlockCutter::new(size, format, max_size)).transpose()?;
        if let Some(paths) = OutputPaths::new(&config.results)? {
            checks.push(Box::new(move |job| paths.written_by(job)));
        }
        let mut read_loop = ReadLoop {
            sender,
            total: Arc::clone(&total),
            decoders: Decoders::new(config),
            max_size,
            max_body: max_size.saturating_sub(topic_size),
            topic,
            wants_output: config.results.output_flag().is_some(),
            extensions: config.results.extensions(),
            checks,
            claims: Claims::new(),
            has_fields: config.input.has_fields(),
            done_before,
            next_id: JobId::first_of(process_id()),
            messages: 0,
        };
        fanpipe_os::start_thread("reader", move || {
            let result = read_loop.read(&origin, cutter);
            read_loop.total.store(read_loop.messages, Relaxed);
            read_loop.send(ReadEvent::End(
                result.map_or_else(|error| End::BadInput(format!("{error:#}")), |()| End::Complete),
            ));
        })?;
        Ok(Self { events, total })
    }

    pub fn next(&self) -> Option<ReadEvent> {
        self.events.try_recv().ok()
    }

    pub fn total(&self) -> Option<u64> {
        Some(self.total.load(Relaxed)).filter(|&total| total > 0)
    }
}

/// The state that lives on the reader thread.
struct ReadLoop {
    sender: SyncSender<ReadEvent>,
    total: Arc<AtomicU64>,
    decoders: Decoders,
    topic: Option<Vec<u8>>,
    max_size: u64,
    /// The largest message that still fits into `max_size` once the topic is added.
    max_body: u64,
    wants_output: bool,
    extensions: Extensions,
    checks: Vec<JobCheck>,
    claims: Claims,
    has_fields: bool,
    done_before: Option<Successes>,
    next_id: JobId,
    /// How many jobs have been sent to the main thread.
    messages: u64,
}

impl ReadLoop {
    fn read(&mut self, origin: &Origin, cutter: Option<BlockCutter>) -> anyhow::Result<()> {
        match origin {
            Origin::Files(files) => match cutter {
                Some(cutter) => self.read_blocks(files, cutter),
                None => self.read_files(files),
            },
            Origin::Lists(lists) => self.combine(lists),
            Origin::Messages(messages) => self.process_generated(origin::batch_of(messages)),
            Origin::Counter(templates) => {
                origin::count(templates).try_for_each(|batch| self.process_generated(batch))
            }
        }
    }

    fn read_files(&mut self, files: &[InputFile]) -> anyhow::Result<()> {
        let size: Option<u64> = files.iter().map(|file| file.size).sum();
        let bytes_read = AtomicU64::new(0);
        for file in files {
            let name = file.name();
            let context = || format!("cannot read {name}");
            let input = CountingReader(file.open().with_context(context)?, &bytes_read);
            for piece in self.decoders.open(&name, input, self.max_body).with_context(context)? {
                match piece.with_context(context)? {
                    Piece::Messages(batch) => self.process(batch),
                    Piece::EmptyLines(count) => self.send(ReadEvent::EmptyLines(count)),
                    Piece::Oversize { line } => self.send(ReadEvent::Oversize(format!(
                        "skipped line {line} of {name}: it is over --max-size ({})",
                        ByteSize(self.max_size)
                    ))),
                }
                self.estimate_total(bytes_read.load(Relaxed), size);
            }
        }
        Ok(())
    }

    /// No block spans two files, so a last line without its newline is not joined to the next.
    fn read_blocks(&mut self, files: &[InputFile], mut cutter: BlockCutter) -> anyhow::Result<()> {
        let size: Option<u64> = files.iter().map(|file| file.size).sum();
        for file in files {
            let context = || format!("cannot read {}", file.name());
            let mut input = BufReader::new(file.open().with_context(context)?);
            while let Some(block) = cutter.next(&mut input).with_context(context)? {
                self.process(block);
                self.estimate_total(cutter.offset(), size);
            }
        }
        Ok(())
    }

    fn estimate_total(&self, bytes_read: u64, size: Option<u64>) {
        if let Some(size) = size {
            let share_read = bytes_read as f64 / size as f64;
            self.total.store((self.messages as f64 / share_read.min(1.0)) as u64, Relaxed);
        }
    }

    fn combine(&mut self, lists: &[List]) -> anyhow::Result<()> {
        let mut unread = lists::total(lists);
        origin::in_batches(lists::combinations(lists)).try_for_each(|batch| {
            self.total.store(self.messages + unread, Relaxed);
            unread -= batch.len();
            self.process_generated(batch)
        })
    }

    /// Processes messages from the command line, and fails at the first that is too large.
    fn process_generated(&mut self, mut batch: Batch) -> anyhow::Result<()> {
        self.process(batch.take_front(Room::UNLIMITED.at_most(batch.count_within(self.max_body))));
        anyhow::ensure!(
            batch.is_empty(),
            "the message {} is over --max-size ({})",
            batch.first(),
            ByteSize(self.max_size)
        );
        Ok(())
    }

    /// Adds the topic, numbers the jobs and sends them on.
    fn process(&mut self, mut batch: Batch) {
        if let Some(topic) = &self.topic {
            let mut with_topic = BatchBuilder::default();
            for message in batch.iter() {
                with_topic.push_frame(topic, true);
                with_topic.push(message.frames());
            }
            batch = with_topic.finish();
        }
        let Self { wants_output, extensions, has_fields, .. } = *self;
        let jobs = Jobs::numbered(batch, &mut self.next_id);
        let mut jobs = Jobs { wants_output, extensions, has_fields, ..jobs };
        // A job that is skipped claims its files too, so that no later one overwrites them.
        while let Some((index, error)) = self.first_refused(&jobs) {
            let defect = Some(format!("{error:#}").into());
            let front =
                [jobs.take_first(index), jobs.take_first(1).map(|job| Jobs { defect, ..job })];
            front.into_iter().flatten().for_each(|it| self.skip_or_send(it));
        }
        if !jobs.is_empty() {
            self.skip_or_send(jobs);
        }
    }

    /// Checks jobs until one is refused, and returns its place and the reason.
    fn first_refused(&mut self, jobs: &Jobs) -> Option<(u64, anyhow::Error)> {
        if self.checks.is_empty() {
            return None;
        }
        Values::of(jobs, 0).zip(0..).find_map(|(job, index)| Some((index, self.check(&job).err()?)))
    }

    fn check(&mut self, job: &Values<'_>) -> anyhow::Result<()> {
        let mut written = Vec::new();
        for check in &mut self.checks {
            written.extend(check(job)?);
        }
        self.claims.claim(&written)
    }

    /// Sends on the jobs that `--resume` does not skip.
    fn skip_or_send(&mut self, mut jobs: Jobs) {
        let Some(successes) = &mut self.done_before else {
            return self.send_jobs(jobs);
        };
        let positions = jobs.batch.iter().zip(jobs.id.position..);
        let to_run =
            Vec::from_iter(positions.map(|(job, at)| successes.position_to_run(job.label(), at)));
        for run in to_run.chunk_by(|first, second| first.map(|at| at + 1) == *second) {
            match (run[0], jobs.take_first(run.len() as u64)) {
                (Some(position), Some(to_do)) => {
                    self.send_jobs(Jobs { id: JobId { position, ..to_do.id }, ..to_do })
                }
                _ => self.send(ReadEvent::DoneBefore(run.len() as u64)),
            }
        }
    }

    fn send_jobs(&mut self, jobs: Jobs) {
        let ticket = Ticket { lane: 0, index: self.messages };
        self.messages += jobs.len();
        self.send(ReadEvent::Jobs(Jobs { ticket, ..jobs }));
    }

    fn send(&self, event: ReadEvent) {
        // Sending fails only when the process is about to exit.
        let _ = self.sender.send(event);
        wake();
    }
}

/// Adds up the bytes that pass through.
struct CountingReader<'a, R>(R, &'a AtomicU64);

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}

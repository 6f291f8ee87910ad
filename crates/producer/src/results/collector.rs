//! Decides where each piece of output goes: to its job's file, to the screen, or aside until the job
//! has ended.

use fanpipe_core::joblog::JobLog;
use fanpipe_core::{Halt, Held};
use fanpipe_protocol::{Attempts, Event, Jobs, OutputPiece, Ticket, Verdict, WIDE_WINDOW};

use super::files::JobFiles;
use super::order::Order;
use super::output::{Entry, Output};
use super::paths::OutputPaths;
use crate::config::ResultConfig;

/// Under `--line-buffer`, a line may have to wait behind this much of each other job's output.
const NARROW_WINDOW: u64 = 128 << 10;

/// A piece up to this size was sent because its job had paused, and not because it was full.
const SHORT_PIECE: usize = 4096;

// Nearly all items are of the largest kind, so a box would only cost time.
#[allow(clippy::large_enum_variant)]
pub enum Item {
    Piece(OutputPiece),
    Ended(Entry),
    StopOrdering,
    /// The tool exits at once, so the output of the unfinished jobs is as whole as it will get.
    Abandon,
}

/// What a group of items has led to.
#[derive(Default)]
pub struct Progress {
    /// The weight of the entries that were written.
    pub weight: u64,
    /// How many of their jobs were done, and how many of those found no reader for their output.
    pub done: u64,
    pub unread: u64,
    pub grants: Vec<Event>,
    pub error: Option<Halt>,
}

/// The output so far of a job's latest attempt.
#[derive(Default)]
struct Unfinished {
    /// What has not been printed. Under `--line-buffer` these are whole lines.
    held: [Held; 2],
    /// Under `--line-buffer`: the start of a line that has not ended yet.
    open_lines: [Held; 2],
    files: Option<JobFiles>,
}

pub struct Collector {
    attempts: Attempts<Unfinished>,
    order: Order,
    paths: Option<OutputPaths>,
    is_line_buffered: bool,
    output: Output,
    progress: Progress,
    is_over: bool,
}

impl Collector {
    pub fn new(config: &ResultConfig, joblog: Option<JobLog>) -> anyhow::Result<Self> {
        Ok(Self {
            attempts: Attempts::new(if config.line_buffer { NARROW_WINDOW } else { WIDE_WINDOW }),
            order: Order::new(config.keep_order),
            paths: OutputPaths::new(config)?,
            is_line_buffered: config.line_buffer,
            output: Output::new(config, joblog)?,
            progress: Progress::default(),
            is_over: false,
        })
    }

    /// Whether it takes no more items. After an error, nothing more may be printed or logged.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn handle(&mut self, items: Vec<Item>) -> Progress {
        let handled = items.into_iter().try_for_each(|item| self.handle_item(item));
        // The jobs that had ended before an error still get their output and their rows.
        let result = self.write_ready().and(handled).and_then(|()| self.print_oldest());
        self.is_over |= result.is_err();
        self.progress.grants.extend(std::iter::from_fn(|| self.attempts.next_grant()));
        Progress { error: result.err(), ..std::mem::take(&mut self.progress) }
    }

    fn handle_item(&mut self, item: Item) -> Result<(), Halt> {
        match item {
            Item::Piece(piece) => self.add_piece(piece)?,
            Item::Ended(entry) => {
                let unfinished = self.attempts.finish(&entry.outcome).unwrap_or_default();
                self.finish(entry, unfinished)?;
            }
            Item::StopOrdering => self.order.stop(),
            Item::Abandon => {
                self.is_over = true;
                for (job, unfinished) in self.attempts.drain() {
                    let entry = Entry::new(Jobs::clone(&job).ended(Verdict::Interrupted));
                    self.finish(entry, unfinished)?;
                }
                self.order.stop();
            }
        }
        Ok(())
    }

    fn add_piece(&mut self, piece: OutputPiece) -> Result<(), Halt> {
        let Unfinished { held, open_lines, files } = self.attempts.receive(&piece);
        let OutputPiece { job, stream, mut bytes, .. } = piece;
        if let Some(paths) = &self.paths {
            let files = match files {
                Some(files) => files,
                None => files.insert(JobFiles::create(paths, &job)?),
            };
            files.take(stream, &mut bytes)?;
        }
        let (held, open_line) = (&mut held[stream as usize], &mut open_lines[stream as usize]);
        if !self.is_line_buffered {
            return Ok(held.push(bytes)?);
        }
        if let Some(length) = length_to_show(&bytes) {
            held.append(open_line);
            held.push(bytes.split_to(length))?;
        }
        open_line.push(bytes)?;
        if self.order.is_due(job.ticket.index) {
            self.write_ready()?;
            self.print_lines(job.ticket)?;
        }
        Ok(())
    }

    fn finish(&mut self, mut entry: Entry, unfinished: Unfinished) -> anyhow::Result<()> {
        let Unfinished { mut held, mut open_lines, files } = unfinished;
        if let Some(paths) = &self.paths {
            JobFiles::finish(files, paths, &mut entry.outcome)?;
        }
        held.iter_mut().zip(&mut open_lines).for_each(|(held, line)| held.append(line));
        entry.held = held.iter().any(|held| !held.is_empty()).then(|| held.into());
        self.order.push(entry);
        Ok(())
    }

    fn write_ready(&mut self) -> Result<(), Halt> {
        let entries = std::mem::take(&mut self.order.ready);
        if !entries.is_empty() {
            self.progress.unread += self.output.write(&entries)?;
            self.progress.done += entries.iter().map(Entry::done).sum::<u64>();
            self.progress.weight += entries.iter().map(|entry| entry.weight).sum::<u64>();
        }
        Ok(())
    }

    /// Under `-k --line-buffer`, a job that has become the oldest catches up.
    fn print_oldest(&mut self) -> Result<(), Halt> {
        let oldest = self.order.oldest().filter(|_| self.is_line_buffered);
        oldest.map_or(Ok(()), |index| self.print_lines(Ticket { lane: 0, index }))
    }

    fn print_lines(&mut self, ticket: Ticket) -> Result<(), Halt> {
        let Some((job, unfinished)) = self.attempts.get_mut(ticket) else { return Ok(()) };
        self.output.write_lines(job, &std::mem::take(&mut unfinished.held))
    }
}

/// How much of a piece is whole lines, if any is. A progress bar ends each update with CR, or else
/// begins it with CR and then pauses.
fn length_to_show(piece: &[u8]) -> Option<usize> {
    let end = memchr::memrchr2(b'\n', b'\r', piece)?;
    Some(if piece[end] == b'\r' && piece.len() <= SHORT_PIECE { piece.len() } else { end + 1 })
}

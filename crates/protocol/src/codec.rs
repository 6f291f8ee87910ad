//! Packets as bytes. Numbers are big-endian, and a string is a `u32` length and that many bytes.

use std::time::Duration;

use crate::{
    Batch, Detail, Extensions, History, JobId, Jobs, LARGEST_PIECE, Layout, Load, Stamp, Stream,
    Verdict,
};
use bytes::{Buf, BufMut, Bytes, TryGetError};

use crate::packet::{MOST_AVOIDED, MOST_LISTED_WORKERS};
use crate::{
    Frames, Hello, MOST_QUEUES, Packet, Part, ProducerState, QueueName, Range, Report, Role,
    Workers,
};

const SIGNATURE: &[u8] = b"FANPIPE";
const VERSION: u8 = 1;

const HELLO: u8 = 1;
const BYE: u8 = 2;
const PING: u8 = 3;
const JOBS: u8 = 4;
const WANT: u8 = 5;
const PRODUCER: u8 = 6;
const REPORT: u8 = 7;
const WORKERS: u8 = 8;
const EXTENSIONS: u8 = 9;
const OUTPUT: u8 = 10;
const OUTPUT_CREDIT: u8 = 11;
const TRANSFER: u8 = 12;
const KILL: u8 = 13;
const OPEN: u8 = 14;
const CLOSE: u8 = 15;
const ON_CHANNEL: u8 = 16;
const COMPLETE: u8 = 17;

const ALONE: u8 = 1;
const WANTS_OUTPUT: u8 = 2;
const FRAMED: u8 = 4;
const SUSPECT: u8 = 8;
const NEEDS_OUTCOME: u8 = 16;
const LONG_BACKLOG: u8 = 32;
const MAY_STOP_RUN: u8 = 64;
const HAS_FIELDS: u8 = 128;

/// In a list of workers, this id says that one of them takes runs. A sender that does not know it
/// takes it for one more worker, whereas it would refuse a new field.
const TAKES_RUNS: u64 = u64::MAX - 1;

/// A peer that can read `EXTENSIONS` has a timeout of whole milliseconds and this many microseconds.
/// One that cannot would refuse a new field or a new packet, so the mark must hide in an old field.
const EXTENSIBLE: u64 = 123;

/// Names and reasons are cut to this many characters.
const LONGEST_TEXT: usize = 1000;

/// What a peer did wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("it does not speak fanpipe's reliable protocol")]
    Foreign,
    #[error(
        "it speaks version {0} of the reliable protocol, not {VERSION}; upgrade the older tool"
    )]
    Version(u8),
    #[error("it sent a truncated message")]
    Truncated,
    #[error("it sent {0}")]
    Bad(&'static str),
    #[error("both ends are {0}; check the ports")]
    SameSide(&'static str),
}

impl From<TryGetError> for ProtocolError {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

impl Packet {
    /// The packet as it goes on the wire.
    pub fn encode(&self) -> Frames {
        let mut out = Vec::with_capacity(128);
        let mut body = None;
        match self {
            Self::Hello(hello) => put_hello(&mut out, hello),
            Self::Bye(reason) => {
                out.put_u8(BYE);
                put_text(&mut out, reason);
            }
            Self::Ping => out.put_u8(PING),
            Self::Kill(run) => {
                out.put_u8(KILL);
                out.put_u64(*run);
            }
            Self::Complete(run) => {
                out.put_u8(COMPLETE);
                out.put_u64(*run);
            }
            Self::Extensions(extensions, queues) => {
                out.put_u8(EXTENSIONS);
                out.put_u64(extensions.bits());
                if extensions.contains(Extensions::QUEUES) {
                    out.put_u16(queues.len() as u16);
                    queues.iter().for_each(|queue| put_text(&mut out, queue.as_str()));
                }
            }
            Self::Open(channel, queue) => {
                out.put_u8(OPEN);
                out.put_u64(*channel);
                put_text(&mut out, queue.as_str());
            }
            Self::Close(channel, reason) => {
                out.put_u8(CLOSE);
                out.put_u64(*channel);
                put_text(&mut out, reason);
            }
            Self::OnChannel(channel, packet) => {
                let inner = packet.encode();
                out.put_u8(ON_CHANNEL);
                out.put_u64(*channel);
                out.put_slice(&inner.header);
                body = inner.body;
            }
            Self::Output { job, stream, bytes } => {
                out.extend([OUTPUT, *stream as u8 + 1]);
                out.put_u64(*job);
                body = Some(bytes.clone());
            }
            Self::OutputCredit { job, more } => {
                out.put_u8(OUTPUT_CREDIT);
                out.put_u64(*job);
                out.put_u64(*more);
            }
            Self::Transfer { job, part } => {
                out.put_u8(TRANSFER);
                out.put_u64(*job);
                body = put_part(&mut out, part);
            }
            Self::Jobs(jobs) => {
                put_jobs(&mut out, jobs);
                body = Some(jobs.batch.bytes().clone());
            }
            Self::Want(wants) => out.extend([WANT, u8::from(*wants)]),
            Self::Producer(id, state) => {
                out.extend([PRODUCER, *state as u8]);
                out.put_u64(*id);
            }
            Self::Report(report) => put_report(&mut out, report),
            Self::Workers(workers) => {
                out.extend([WORKERS, workers.hands_off.into()]);
                let marker = workers.takes_runs.then_some(TAKES_RUNS);
                let ids = marker.into_iter().chain(workers.ids.iter().copied());
                put_ids(&mut out, &Vec::from_iter(ids.take(MOST_LISTED_WORKERS)));
            }
        }
        Frames { header: out.into(), body }
    }

    /// Reads a packet, or says what is wrong with it.
    pub fn decode(Frames { mut header, mut body }: Frames) -> Result<Self, ProtocolError> {
        let input = &mut header;
        let packet = match input.try_get_u8().map_err(|_| ProtocolError::Foreign)? {
            HELLO => Self::Hello(get_hello(input)?),
            BYE => Self::Bye(get_text(input)?),
            PING => Self::Ping,
            KILL => Self::Kill(input.try_get_u64()?),
            COMPLETE => Self::Complete(input.try_get_u64()?),
            EXTENSIONS => {
                let extensions = get_extensions(input)?;
                let has_list = extensions.contains(Extensions::QUEUES);
                let queues = if has_list { get_queues(input)? } else { Vec::new() };
                // Later extensions may add fields.
                input.clear();
                Self::Extensions(extensions, queues)
            }
            OPEN => Self::Open(input.try_get_u64()?, get_queue(input)?),
            CLOSE => Self::Close(input.try_get_u64()?, get_text(input)?),
            ON_CHANNEL => {
                let channel = input.try_get_u64()?;
                if let Some(&(HELLO | BYE | PING | OPEN | CLOSE | ON_CHANNEL)) = input.first() {
                    return Err(ProtocolError::Bad("a message that does not belong on a channel"));
                }
                return Ok(Self::OnChannel(channel, Self::decode(Frames { header, body })?.into()));
            }
            OUTPUT => {
                let stream = get_choice(input, Stream::BOTH, "output of an unknown stream")?;
                let bytes = body.take().ok_or(ProtocolError::Truncated)?;
                if bytes.len() as u64 > LARGEST_PIECE {
                    return Err(ProtocolError::Bad("too large a piece of output"));
                }
                Self::Output { job: input.try_get_u64()?, stream, bytes }
            }
            OUTPUT_CREDIT => {
                Self::OutputCredit { job: input.try_get_u64()?, more: input.try_get_u64()? }
            }
            TRANSFER => {
                Self::Transfer { job: input.try_get_u64()?, part: get_part(input, &mut body)? }
            }
            JOBS => Self::Jobs(get_jobs(input, body.take().ok_or(ProtocolError::Truncated)?)?),
            WANT => Self::Want(input.try_get_u8()? != 0),
            PRODUCER => {
                let state =
                    get_choice(input, ProducerState::ALL, "an unknown state of a producer")?;
                Self::Producer(input.try_get_u64()?, state)
            }
            REPORT => Self::Report(get_report(input)?),
            WORKERS => {
                let hands_off = input.try_get_u8()? != 0;
                let mut ids = get_ids(input, MOST_LISTED_WORKERS)?;
                let takes_runs = ids.extract_if(.., |id| *id == TAKES_RUNS).count() > 0;
                Self::Workers(Workers { ids, hands_off, takes_runs })
            }
            _ => return Err(ProtocolError::Foreign),
        };
        match input.is_empty() && body.is_none() {
            true => Ok(packet),
            false => Err(ProtocolError::Bad("a message with bytes left over")),
        }
    }
}

fn put_hello(out: &mut Vec<u8>, hello: &Hello) {
    out.put_u8(HELLO);
    out.put_slice(SIGNATURE);
    out.extend([VERSION, hello.role as u8]);
    out.put_u64(hello.id);
    out.put_u64(hello.max_size);
    let timeout = microseconds(hello.timeout);
    out.put_u64(if hello.is_extensible { timeout - timeout % 1000 + EXTENSIBLE } else { timeout });
    put_duration(out, hello.age);
    put_text(out, &hello.name);
}

fn get_hello(input: &mut Bytes) -> Result<Hello, ProtocolError> {
    if get_exactly(input, SIGNATURE.len())? != SIGNATURE {
        return Err(ProtocolError::Foreign);
    }
    match input.try_get_u8()? {
        VERSION => {}
        other => return Err(ProtocolError::Version(other)),
    }
    let roles = [Role::Sender, Role::Worker, Role::Printer, Role::Device];
    let role = get_choice(input, roles, "an unknown role")?;
    let (id, max_size, timeout) =
        (input.try_get_u64()?, input.try_get_u64()?, input.try_get_u64()?);
    let is_extensible = timeout % 1000 == EXTENSIBLE;
    let timeout = Duration::from_micros(if is_extensible { timeout - EXTENSIBLE } else { timeout });
    let (age, name) = (get_duration(input)?, get_text(input)?);
    Ok(Hello { role, id, name, max_size, timeout, age, is_extensible })
}

fn put_jobs(out: &mut Vec<u8>, jobs: &Jobs) {
    let flag = |bit, on| if on { bit } else { 0 };
    let flags = flag(ALONE, jobs.history.runs_alone())
        | flag(SUSPECT, jobs.history.is_suspect())
        | flag(WANTS_OUTPUT, jobs.wants_output)
        | flag(NEEDS_OUTCOME, jobs.needs_outcome)
        | flag(LONG_BACKLOG, jobs.in_long_backlog)
        | flag(MAY_STOP_RUN, jobs.may_stop_run)
        | flag(HAS_FIELDS, jobs.has_fields);
    out.extend(match jobs.batch.layout() {
        Layout::Delimited(delimiter) => [JOBS, flags, delimiter],
        Layout::Framed => [JOBS, flags | FRAMED, 0],
    });
    out.put_u64(jobs.id.run);
    out.put_u64(jobs.id.position);
    out.put_u32(jobs.history.attempt);
    put_ids(out, &jobs.history.avoid);
    if !jobs.extensions.is_empty() {
        out.put_u64(jobs.extensions.bits());
    }
    if let Some(Stamp { owner, micros }) = jobs.paced() {
        out.put_u64(owner);
        out.put_u64(micros);
    }
    if jobs.extensions.contains(Extensions::FAILURES) {
        out.put_u32(jobs.history.failures);
    }
}

fn get_jobs(input: &mut Bytes, body: Bytes) -> Result<Jobs, ProtocolError> {
    let (flags, delimiter) = (input.try_get_u8()?, input.try_get_u8()?);
    let layout = if flags & FRAMED != 0 { Layout::Framed } else { Layout::Delimited(delimiter) };
    let id = JobId { run: input.try_get_u64()?, position: input.try_get_u64()? };
    let mut history = History {
        attempt: input.try_get_u32()?,
        avoid: get_ids(input, MOST_AVOIDED)?,
        losses: match (flags & ALONE, flags & SUSPECT) {
            (0, 0) => 0,
            (0, _) => History::SUSPECT_AFTER,
            _ => History::ALONE_AFTER,
        },
        failures: 0,
    };
    let extensions = if input.is_empty() { Extensions::empty() } else { get_extensions(input)? };
    let stamp = match extensions.contains(Extensions::PACED) {
        true => Stamp { owner: input.try_get_u64()?, micros: input.try_get_u64()? },
        false => Stamp::default(),
    };
    if extensions.contains(Extensions::FAILURES) {
        history.failures = input.try_get_u32()?;
    }
    let batch = Batch::parse(body, layout).ok_or(ProtocolError::Truncated)?;
    if batch.is_empty() || (history.runs_alone() && batch.len() > 1) {
        return Err(ProtocolError::Bad("a batch with the wrong number of jobs"));
    }
    Ok(Jobs {
        history,
        wants_output: flags & WANTS_OUTPUT != 0,
        needs_outcome: flags & (WANTS_OUTPUT | NEEDS_OUTCOME) != 0,
        in_long_backlog: flags & LONG_BACKLOG != 0,
        may_stop_run: flags & MAY_STOP_RUN != 0,
        has_fields: flags & HAS_FIELDS != 0,
        extensions,
        stamp,
        ..Jobs::new(batch, id)
    })
}

fn get_extensions(input: &mut Bytes) -> Result<Extensions, ProtocolError> {
    Ok(Extensions::from_bits_truncate(input.try_get_u64()?))
}

fn get_queues(input: &mut Bytes) -> Result<Vec<QueueName>, ProtocolError> {
    match usize::from(input.try_get_u16()?) {
        count @ ..=MOST_QUEUES => (0..count).map(|_| get_queue(input)).collect(),
        _ => Err(ProtocolError::Bad("too long a list of queues")),
    }
}

fn get_queue(input: &mut Bytes) -> Result<QueueName, ProtocolError> {
    get_text(input)?.parse().map_err(|_| ProtocolError::Bad("an invalid name for a queue"))
}

/// Returns the second frame, if the part has one.
fn put_part(out: &mut Vec<u8>, part: &Part) -> Option<Bytes> {
    let (code, number, reason, body) = match part {
        Part::Ask(copy) => (1, *copy, "", None),
        Part::Offer => (2, 0, "", None),
        Part::Piece(bytes) => (3, 0, "", Some(bytes.clone())),
        Part::Read(window) => (4, *window, "", None),
        Part::Done => (5, 0, "", None),
        Part::Abort(reason) => (6, 0, reason.as_str(), None),
    };
    out.put_u8(code);
    out.put_u32(number);
    put_text(out, reason);
    body
}

fn get_part(input: &mut Bytes, body: &mut Option<Bytes>) -> Result<Part, ProtocolError> {
    let (code, number, reason) = (input.try_get_u8()?, input.try_get_u32()?, get_text(input)?);
    Ok(match code {
        1 => Part::Ask(number),
        2 => Part::Offer,
        3 => match body.take().ok_or(ProtocolError::Truncated)? {
            bytes if bytes.len() as u64 <= LARGEST_PIECE => Part::Piece(bytes),
            _ => return Err(ProtocolError::Bad("too large a piece of a file")),
        },
        4 => Part::Read(number),
        5 => Part::Done,
        6 => Part::Abort(reason),
        _ => return Err(ProtocolError::Bad("an unknown part of a transfer")),
    })
}

fn put_report(out: &mut Vec<u8>, report: &Report) {
    out.put_u8(REPORT);
    out.put_u64(report.seen);
    out.put_u64(report.credit.messages);
    out.put_u64(report.credit.bytes);
    for Range { first, count, verdict, detail } in &report.outcomes {
        let (code, reason) = match verdict {
            Verdict::Done => (1, ""),
            Verdict::Failed(reason) => (2, reason.as_str()),
            Verdict::Dropped => (2, "dropped by a full queue"),
            Verdict::Returned => (3, ""),
            Verdict::Interrupted => (4, ""),
            Verdict::WorkerLost => (5, ""),
            Verdict::Sent => (6, ""),
            Verdict::Stored => (7, ""),
        };
        out.put_u64(*first);
        out.put_u64(*count);
        out.put_u8(code);
        out.put_u64(detail.worker);
        put_duration(out, detail.duration);
        put_text(out, &detail.worker_name);
        put_text(out, reason);
        // Growing for each field would double a buffer that a large output has just filled.
        out.reserve(detail.output_size() as usize + 2 * size_of::<u32>());
        put_string(out, &detail.stdout);
        put_string(out, &detail.stderr);
    }
}

fn get_report(input: &mut Bytes) -> Result<Report, ProtocolError> {
    let seen = input.try_get_u64()?;
    let credit = Load::new(input.try_get_u64()?, input.try_get_u64()?);
    let mut outcomes = Vec::new();
    while !input.is_empty() {
        let (first, count, code) =
            (input.try_get_u64()?, input.try_get_u64()?, input.try_get_u8()?);
        let (worker, duration) = (input.try_get_u64()?, get_duration(input)?);
        let (worker_name, reason) = (get_text(input)?, get_text(input)?);
        let (stdout, stderr) = (get_string(input)?, get_string(input)?);
        let verdict = match code {
            1 => Verdict::Done,
            2 => Verdict::Failed(reason),
            3 => Verdict::Returned,
            4 => Verdict::Interrupted,
            5 => Verdict::WorkerLost,
            6 => Verdict::Sent,
            7 => Verdict::Stored,
            _ => return Err(ProtocolError::Bad("an unknown verdict")),
        };
        let detail = Detail { worker, worker_name, duration, stdout, stderr, in_pieces: 0 };
        if count == 0 || (count > 1 && detail.output_size() > 0) {
            return Err(ProtocolError::Bad("an outcome for the wrong number of jobs"));
        }
        outcomes.push(Range { first, count, verdict, detail });
    }
    Ok(Report { seen, credit, outcomes })
}

/// Reads a byte that counts from 1.
fn get_choice<T: Copy, const N: usize>(
    input: &mut Bytes,
    choices: [T; N],
    error: &'static str,
) -> Result<T, ProtocolError> {
    let index = input.try_get_u8()?.wrapping_sub(1);
    choices.get(usize::from(index)).copied().ok_or(ProtocolError::Bad(error))
}

fn put_duration(out: &mut Vec<u8>, duration: Duration) {
    out.put_u64(microseconds(duration));
}

fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

fn get_duration(input: &mut Bytes) -> Result<Duration, ProtocolError> {
    Ok(Duration::from_micros(input.try_get_u64()?))
}

fn put_ids(out: &mut Vec<u8>, ids: &[u64]) {
    out.put_u8(ids.len() as u8);
    ids.iter().for_each(|&id| out.put_u64(id));
}

fn get_ids(input: &mut Bytes, most: usize) -> Result<Vec<u64>, ProtocolError> {
    let count = usize::from(input.try_get_u8()?);
    if count > most {
        return Err(ProtocolError::Bad("too long a list of workers"));
    }
    (0..count).map(|_| Ok(input.try_get_u64()?)).collect()
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_string(out, shorten(text).as_bytes());
}

fn get_text(input: &mut Bytes) -> Result<String, ProtocolError> {
    Ok(shorten(&String::from_utf8_lossy(&get_string(input)?)).to_owned())
}

fn shorten(text: &str) -> &str {
    text.char_indices().nth(LONGEST_TEXT).map_or(text, |(end, _)| &text[..end])
}

fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

fn get_string(input: &mut Bytes) -> Result<Bytes, ProtocolError> {
    let length = input.try_get_u32()?;
    get_exactly(input, length as usize)
}

fn get_exactly(input: &mut Bytes, length: usize) -> Result<Bytes, ProtocolError> {
    (length <= input.len()).then(|| input.split_to(length)).ok_or(ProtocolError::Truncated)
}

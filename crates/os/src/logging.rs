//! Writes the log to stderr on a thread of its own. Otherwise a blocked stderr, as under `2>&1 |
//! less`, would stop the main thread and its heartbeats.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant, SystemTime};

use log::{Level, LevelFilter};

use super::signals;
use super::terminal::{write_escaped, write_log_line};

/// Something to write to stderr.
type Task = Box<dyn FnOnce() + Send>;

const MAX_QUEUED_TASKS: usize = 10_000;

/// A full queue that has not moved for this long is blocked, and not merely slow.
const BLOCKED_AFTER: Duration = Duration::from_millis(200);

static TASKS: LazyLock<SyncSender<Task>> = LazyLock::new(|| {
    let (sender, tasks) = mpsc::sync_channel::<Task>(MAX_QUEUED_TASKS);
    if let Err(error) =
        crate::threads::start_thread("log", move || tasks.into_iter().for_each(|task| task()))
    {
        let _ = writeln!(io::stderr(), "error: {error}");
        std::process::exit(2);
    }
    sender
});

/// How many lines have been dropped since a line was last queued.
static DROPPED: AtomicU64 = AtomicU64::new(0);

pub(crate) fn install(name: String, level: LevelFilter) {
    LazyLock::force(&TASKS);
    env_logger::Builder::new()
        .filter_level(level)
        .parse_default_env()
        .target(env_logger::Target::Pipe(Box::new(QueuedStderr)))
        .format(move |out, record| {
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            let time = match log::max_level() >= LevelFilter::Debug {
                true => format!("{} ", humantime::format_rfc3339_millis(SystemTime::now())),
                false => String::new(),
            };
            if let dropped @ 1.. = DROPPED.load(Relaxed) {
                writeln!(
                    out,
                    "{time}{name}: warning: {dropped} log lines were lost while stderr was blocked"
                )?;
            }
            // Lines quote file names and text from peers, so control codes in them must be escaped.
            let line = format!("{time}{name}: {label}{}", record.args());
            write_escaped(out, line.as_bytes())?;
            writeln!(out)
        })
        .init();
}

/// Runs `task` on the logging thread after the lines so far, or drops it if the queue is full.
pub fn enqueue(task: impl FnOnce() + Send + 'static) {
    let _ = TASKS.try_send(Box::new(task));
}

/// Holds back new log lines for as long as it lives, because they would garble a full-screen view.
pub struct LogHold {
    _release: mpsc::Sender<()>,
}

impl LogHold {
    /// Writes out the lines so far, and starts holding back new ones.
    pub fn begin() -> Self {
        flush();
        let (_release, released) = mpsc::channel();
        enqueue(move || released.iter().for_each(drop));
        Self { _release }
    }
}

/// Waits until every line has been written. After a signal, it waits for a second at most.
pub fn flush() {
    let (done, written) = mpsc::channel::<()>();
    let (mut task, start): (Task, _) = (Box::new(move || drop(done)), Instant::now());
    while let Err(TrySendError::Full(refused)) = TASKS.try_send(task) {
        if signals::received() > 0 && start.elapsed() > 5 * BLOCKED_AFTER {
            return;
        }
        task = refused;
        std::thread::sleep(Duration::from_millis(10));
    }
    while written.recv_timeout(5 * BLOCKED_AFTER) == Err(RecvTimeoutError::Timeout)
        && signals::received() == 0
    {}
}

struct QueuedStderr;

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (bytes, start) = (line.to_vec(), Instant::now());
        let mut task: Task = Box::new(move || drop(write_log_line(&bytes)));
        while let Err(TrySendError::Full(refused)) = TASKS.try_send(task) {
            if DROPPED.load(Relaxed) > 0 || start.elapsed() > BLOCKED_AFTER {
                DROPPED.fetch_add(1, Relaxed);
                return Ok(line.len());
            }
            task = refused;
            std::thread::sleep(Duration::from_millis(1));
        }
        DROPPED.store(0, Relaxed);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

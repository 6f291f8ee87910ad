//! Stderr, written on a thread of its own: blocked, as under `2>&1 | less`, it would otherwise
//! stop the heartbeats.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant};

use log::{Level, LevelFilter};

use crate::{above_progress, signals};

type Errand = Box<dyn FnOnce() + Send>;

const MOST_WAITING: usize = 10_000;

/// A full queue that has not moved for this long is blocked, and not merely slow.
const PATIENCE: Duration = Duration::from_millis(200);

static ERRANDS: LazyLock<SyncSender<Errand>> = LazyLock::new(|| {
    let (sender, errands) = mpsc::sync_channel::<Errand>(MOST_WAITING);
    std::thread::spawn(move || errands.into_iter().for_each(|errand| errand()));
    sender
});

/// How many lines have been dropped since the last that was not.
static DROPPED: AtomicU64 = AtomicU64::new(0);

pub(crate) fn install(name: String, level: LevelFilter) {
    env_logger::Builder::new()
        .filter_level(level)
        .parse_default_env()
        .target(env_logger::Target::Pipe(Box::new(Queued)))
        .format(move |out, record| {
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            if let dropped @ 1.. = DROPPED.load(Relaxed) {
                writeln!(
                    out,
                    "{name}: warning: {dropped} log lines were lost while stderr was blocked"
                )?;
            }
            // Lines quote file names and the words of peers, which must not steer a terminal.
            let line = format!("{name}: {label}{}", record.args());
            crate::format::write_escaped(out, line.as_bytes())?;
            writeln!(out)
        })
        .init();
}

/// Runs `errand` after the lines so far, unless too many are waiting.
pub(crate) fn in_turn(errand: impl FnOnce() + Send + 'static) {
    let _ = ERRANDS.try_send(Box::new(errand));
}

/// Keeps new lines off stderr for as long as it lives, since they would garble a full screen.
pub struct LogHold {
    _release: mpsc::Sender<()>,
}

impl LogHold {
    pub fn begin() -> Self {
        flush();
        let (_release, released) = mpsc::channel();
        in_turn(move || released.iter().for_each(drop));
        Self { _release }
    }
}

/// Waits until all is written. A signalled tool does not wait long.
pub(crate) fn flush() {
    let (done, written) = mpsc::channel::<()>();
    std::thread::spawn(move || ERRANDS.send(Box::new(move || drop(done))).is_ok());
    while written.recv_timeout(5 * PATIENCE) == Err(RecvTimeoutError::Timeout)
        && signals::received() == 0
    {}
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (bytes, start) = (line.to_vec(), Instant::now());
        let mut errand: Errand =
            Box::new(move || drop(above_progress(|| io::stderr().write_all(&bytes))));
        while let Err(TrySendError::Full(refused)) = ERRANDS.try_send(errand) {
            if DROPPED.load(Relaxed) > 0 || start.elapsed() > PATIENCE {
                DROPPED.fetch_add(1, Relaxed);
                return Ok(line.len());
            }
            errand = refused;
            std::thread::sleep(Duration::from_millis(1));
        }
        DROPPED.store(0, Relaxed);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

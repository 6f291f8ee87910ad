//! A tool's closing lines and its exit code.

use fanpipe_os::signals::INTERRUPTED;
use fanpipe_os::{BAD_USAGE, process_id};

use crate::counts::Counts;
use crate::stage::{End, Halt};

const SOMETHING_FAILED: u8 = 1;

/// How a run came to its end.
pub struct Ending {
    pub result: Result<(), Halt>,
    pub input: Option<End>,
    pub cut_input_short: bool,
    pub was_signalled: bool,
    /// Whether this tool has a spool of its own.
    pub has_spool: bool,
    /// Whether a persistent program has failed in its end, and so may have lost its jobs' work.
    pub has_bad_end: bool,
}

impl Ending {
    pub fn conclude(self, counts: &Counts) -> u8 {
        if counts.skipped.abandoned > 0 && !matches!(self.result, Err(Halt::ReaderGone)) {
            log::warn!(
                "at least {} more had been dealt to this tool but not taken in; plain mode loses them",
                counts.skipped.abandoned
            );
        }
        match &self.input {
            Some(End::BadInput(error)) => log::error!("{error}"),
            Some(End::ProducerLost) => {
                log::error!("a producer was lost, or stopped before its work was done")
            }
            Some(End::Complete) | None => {}
        }
        if let Err(Halt::Failed(error) | Halt::Refused(error)) = &self.result {
            log::error!("{error:#}");
        }
        if counts.has_submitted && !self.has_spool {
            let id = process_id();
            log::info!(
                "stored as submission {id:016x}; `fanpipe spool list DIR` shows its progress"
            );
        }
        let code = self.exit_code(counts);
        let quiet = code == 0 || counts.all_went_well();
        let level = if quiet { log::Level::Info } else { log::Level::Warn };
        let but = if self.has_bad_end { ", but a program did not finish cleanly" } else { "" };
        log::log!(level, "{}{but}", counts.describe((counts.left(), "left")));
        code
    }

    fn exit_code(&self, counts: &Counts) -> u8 {
        match (&self.result, &self.input) {
            (Err(Halt::SecondSignal), _) => INTERRUPTED,
            (Ok(()) | Err(Halt::ReaderGone), None | Some(End::Complete)) if self.has_bad_end => {
                SOMETHING_FAILED
            }
            (Err(Halt::ReaderGone), _) if !counts.has_losses() => 0,
            (Err(Halt::Refused(_)), _) | (_, Some(End::BadInput(_))) => BAD_USAGE,
            _ if self.cut_input_short => INTERRUPTED,
            // These still need someone to send them, unless the tool was asked for only so many.
            _ if self.was_signalled && counts.skipped.saved > 0 => SOMETHING_FAILED,
            (Ok(()), None | Some(End::Complete)) if counts.all_went_well() => 0,
            _ => SOMETHING_FAILED,
        }
    }
}

//! Brings the reports of a run's remote workers to the run's own listeners.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock};

use fanpipe_net::Attachment;

use crate::schema::{ToolReport, VERSION};

/// What a worker's last report says if its link ended without one. ssh exits with the same.
const LINK_LOST: u8 = 255;

pub(crate) static FORWARD: OnceLock<fn(&[u8])> = OnceLock::new();

/// The latest report of each worker, by its id, until this process's reporter takes it.
static WAITING: Mutex<BTreeMap<String, ToolReport>> = Mutex::new(BTreeMap::new());

/// Makes this process give its reports to `forward` too, as JSON on one line. It must not block.
pub fn forward_reports(forward: fn(&[u8])) {
    FORWARD.get_or_init(|| forward);
}

/// Takes the forwarded reports of one worker. Drop it when the worker has gone.
#[derive(Default)]
pub struct Relay {
    last: Option<ToolReport>,
}

impl Relay {
    /// Returns whether `json` is a report.
    pub fn pass(&mut self, json: &[u8]) -> bool {
        let report = serde_json::from_slice::<ToolReport>(json).ok();
        let Some(mut report) = report.filter(|it| it.version == VERSION) else { return false };
        // One worker gets one place in the queue, whatever it calls itself later.
        if let Some(last) = &self.last {
            report.id.clone_from(&last.id);
        }
        waiting().insert(report.id.clone(), report.clone());
        self.last = Some(report);
        true
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(last) = self.last.take().filter(|last| last.exit_code.is_none()) {
            waiting().insert(last.id.clone(), ToolReport { exit_code: Some(LINK_LOST), ..last });
        }
    }
}

/// Takes the waiting reports. A worker knows only its own end of ssh, so each report is changed to
/// say that the worker is connected to `socket`, the run's.
pub(crate) fn take(socket: &Attachment) -> impl Iterator<Item = ToolReport> {
    std::mem::take(&mut *waiting()).into_values().map(|mut report| {
        for input in &mut report.inputs {
            input.address.clone_from(&socket.address);
            input.places.clone_from(&socket.places);
        }
        ToolReport { is_relayed: true, ..report }
    })
}

fn waiting() -> MutexGuard<'static, BTreeMap<String, ToolReport>> {
    WAITING.lock().expect("no holder panics")
}

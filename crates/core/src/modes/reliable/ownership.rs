//! The settings of a sender that owns its jobs.

use fanpipe_format::Format;

/// The settings of a reliable sender that keeps each job until its final outcome, and retries it.
pub struct Ownership {
    /// How `--failed` writes a job.
    pub format: Format,
    /// Whether `--topic` has added a first frame to each job, which `--failed` must leave out.
    pub has_topic: bool,
    /// The name of a given flag, such as `--results`, that needs each job's final outcome. The sink
    /// refuses to work with a device that reports success before that is known.
    pub needs_outcomes: Option<&'static str>,
    /// Whether a spool keeps the jobs. The sink then reports each job's progress as well as its
    /// outcome, and starts no new job once the tool is stopping.
    pub has_spool: bool,
}

impl Default for Ownership {
    fn default() -> Self {
        Self { format: Format::Frames, has_topic: false, needs_outcomes: None, has_spool: false }
    }
}

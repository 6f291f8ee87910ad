//! The settings of a sender that owns its jobs.

use crate::format::kind::Format;

pub struct Ownership {
    /// How `--failed` writes a job.
    pub format: Format,
    /// Whether each job has been given a first frame that its input did not have.
    pub has_topic: bool,
    /// A flag of the tool's own that needs to learn how each job really ended.
    pub needs_outcomes: Option<&'static str>,
    /// A spool is told of each job's progress, and not only of its end.
    pub has_spool: bool,
}

impl Default for Ownership {
    fn default() -> Self {
        Self { format: Format::Frames, has_topic: false, needs_outcomes: None, has_spool: false }
    }
}

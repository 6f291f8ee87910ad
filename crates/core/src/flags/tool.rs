//! Builds and runs a tool from its flags, by turning them into settings for the layers below.

use std::process::ExitCode;

use fanpipe_os::run_main;
use fanpipe_report::Kind;

use super::groups::CommonFlags;
use crate::pipeline::event_loop;
use crate::pipeline::parts::{LoopSettings, Pipeline};
use crate::pipeline::transform::Transform;

/// The body of every tool's `main`. An error from `build` means that the tool could not start.
pub fn run_tool(
    kind: Kind,
    flags: &CommonFlags,
    build: impl FnOnce() -> anyhow::Result<Pipeline>,
) -> ExitCode {
    run_tool_with_transform(kind, flags, None, build)
}

/// Like [`run_tool`], but `transform` rewrites every batch between the source and the sink.
pub fn run_tool_with_transform(
    kind: Kind,
    flags: &CommonFlags,
    transform: Option<Transform>,
    build: impl FnOnce() -> anyhow::Result<Pipeline>,
) -> ExitCode {
    fanpipe_os::keep_freed_pages();
    let settings = LoopSettings {
        kind,
        count: flags.count,
        report_to: flags.report.clone(),
        shared: flags.settings(),
    };
    let name = flags.name.as_deref().unwrap_or(kind.name());
    run_main(name, flags.log_level(), || {
        flags.security.install()?;
        Ok(event_loop::run(build()?, transform, &settings))
    })
}

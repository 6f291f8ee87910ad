//! Builds and runs a tool from its flags, by turning them into settings for the layers below.

use std::process::ExitCode;

use fanpipe_protocol::Role;

use super::groups::{CommonFlags, ReceiverFlags, SenderFlags};
use crate::modes::reliable::custody::Custody;
use crate::net::address::Endpoint;
use crate::pipeline::event_loop;
use crate::pipeline::parts::{LoopSettings, Pipeline};
use crate::pipeline::transform::Transform;
use crate::process::memory;
use crate::process::startup::run_main;
use crate::report::schema::Kind;
use crate::settings::Mode;
use crate::stage::{Sink, Source};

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
    memory::keep_freed_pages();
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

impl Mode {
    /// Calls [`Mode::open_source`] with the settings that the flags give.
    pub fn source(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &ReceiverFlags,
        topics: Vec<Vec<u8>>,
        role: Role,
    ) -> anyhow::Result<Box<dyn Source>> {
        self.open_source(endpoints, &common.settings(), flags.until_done, topics, role)
    }

    /// Calls [`Mode::open_sink`] with the settings that the flags give.
    pub fn sink(
        self,
        endpoints: &[Endpoint],
        common: &CommonFlags,
        flags: &SenderFlags,
        custody: Custody,
    ) -> anyhow::Result<Box<dyn Sink>> {
        self.open_sink(endpoints, &common.settings(), &flags.settings(), custody)
    }
}

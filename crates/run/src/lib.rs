//! `fanpipe run`: one command that is a reliable producer and its workers.
//!
//! This process is the producer, with a socket in a private folder. Each worker is a consumer in a
//! process of its own, `fanpipe worker`. A local one connects to that socket. A remote one is
//! started through ssh, whose stdin and stdout carry its connection.

mod dry_run;
mod flags;
mod hosts;
mod local;
mod pool;
mod process;
mod quote;
mod remote;
mod sink;
mod socket;
mod supervisor;
mod worker;

use std::process::ExitCode;

use fanpipe_consumer::Preview;
use fanpipe_core::{Pipeline, run_tool};
use fanpipe_report::Kind;

use crate::dry_run::DryRun;
pub use crate::flags::Flags;
use crate::pool::Pool;
use crate::sink::RunSink;
use crate::socket::PrivateSocket;
pub use crate::worker::WorkerFlags;

/// Runs `fanpipe run`.
pub fn main(flags: &Flags) -> ExitCode {
    let path = PrivateSocket::new_path();
    let producer = flags.producer(&path);
    let consumer = flags.consumer();
    run_tool(Kind::Producer, producer.common(), || {
        let hosts = hosts::from_flags(&flags.own)?;
        let preview = Preview::new(&consumer)?;
        if flags.consumer_words().iter().any(|word| word == ":::" || word == "::::") {
            log::warn!(
                "::: is passed to the command as it is; give the jobs on stdin, in a FILE before \
                 the --, or each with --message"
            );
        }
        if flags.own.dry_run {
            let sink = DryRun::new(preview, flags.reads_csv(), producer.common())?;
            return producer.build_with_sink(Box::new(sink));
        }
        if hosts.iter().any(|host| host.is_local()) {
            preview.find_program()?;
        }
        let socket = PrivateSocket::create(path)?;
        let mut pipeline = producer.build()?;
        let workers = Pool::start(hosts, flags, producer.common(), socket)?;
        let check = flags.reads_csv().then_some(preview);
        pipeline.sink = Box::new(RunSink::new(pipeline.sink, workers, check));
        Ok(Pipeline { show_progress: producer.can_draw_above_results(), ..pipeline })
    })
}

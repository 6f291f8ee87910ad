//! `fanpipe-device`: the stable middle of a pipeline, a socket source joined to a socket sink.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::Parser;
use fanpipe_core::flags::{
    CommonFlags, ReceiverFlags, RetryFlags, SenderFlags, WhenFull, mode, size_up_to,
};
use fanpipe_core::modes::{Custody, Ownership, open_sink, open_source};
use fanpipe_core::{Pipeline, run_tool};
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_os::allow_open_files;
use fanpipe_protocol::Role;
use fanpipe_report::Kind;
use fanpipe_spool::{Options, Spool, Store};

/// The largest message that a spool accepts. An SQLite row holds a billion bytes at most.
const LARGEST_SPOOLED: u64 = 512 << 20;

const KEEP_RESULTS: &str = "--keep-results";

const EXAMPLES: &str = "\
Examples:
  fanpipe-device                                producers connect to 9998, consumers to 9999
  fanpipe-device --in '*:9998' --out '*:9999'   let other machines in
  fanpipe-device --in-connect hub --out 7001    chain onto the device on the host hub
  fanpipe-device --out-mode pubsub              broadcast what PUSH senders send
  fanpipe-device --out-mode reliable --tries 3  give it to workers, and retry what fails
  fanpipe-device -m reliable --spool queue      keep jobs on disk, so that producers can leave

An ENDPOINT is PORT (on loopback), HOST, HOST:PORT, '*:PORT', '[::1]:PORT' or ipc://PATH.";

/// Join many producers to many consumers, so that either can come and go.
#[derive(Parser)]
#[command(name = "fanpipe-device", version, after_help = EXAMPLES, next_help_heading = "Connection")]
pub struct Cli {
    /// Bind here for producers; repeatable [default: 9998]
    #[arg(long = "in", value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT))]
    in_bind: Vec<Address>,

    /// Bind here for consumers; repeatable [default: 9999]
    #[arg(long = "out", value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT))]
    out_bind: Vec<Address>,

    /// Connect to a sender, such as another device's --out; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::OUT_PORT))]
    in_connect: Vec<Address>,

    /// Connect to a receiver, such as another device's --in; repeatable
    #[arg(long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT))]
    out_connect: Vec<Address>,

    /// The mode towards producers [default: --mode]
    #[arg(long, value_name = "MODE", value_parser = mode(), ignore_case = true, hide_possible_values = true)]
    in_mode: Option<Mode>,

    /// The mode towards consumers [default: --mode]
    #[arg(long, value_name = "MODE", value_parser = mode(), ignore_case = true, hide_possible_values = true)]
    out_mode: Option<Mode>,

    /// Keep the queue on disk in this folder, where it survives a restart
    #[arg(long, value_name = "DIR", help_heading = "Queue")]
    spool: Option<PathBuf>,

    /// Take nothing in while the spool holds this much [default: until the disk is full]
    #[arg(long, value_name = "SIZE", value_parser = size_up_to(u64::MAX), requires = "spool", help_heading = "Queue")]
    spool_max: Option<u64>,

    /// Keep each job's stdout and stderr in the spool, for `fanpipe spool results`
    #[arg(long, requires = "spool", help_heading = "Queue")]
    keep_results: bool,

    /// Take turns among the spool's submissions [default: first in, first out]
    #[arg(long, requires = "spool", help_heading = "Queue")]
    fair: bool,

    #[command(flatten)]
    common: CommonFlags,

    #[command(flatten)]
    sender: SenderFlags,

    #[command(flatten)]
    retry: RetryFlags,

    #[command(flatten)]
    receiver: ReceiverFlags,
}

/// Runs `fanpipe-device` with the arguments of this process.
pub fn main() -> ExitCode {
    let cli: Cli = fanpipe_core::flags::parse();
    run_tool(Kind::Device, &cli.common, || build(&cli))
}

fn build(cli: &Cli) -> anyhow::Result<Pipeline> {
    let in_mode = cli.in_mode.unwrap_or(cli.common.mode);
    let out_mode = cli.out_mode.unwrap_or(cli.common.mode);
    let bind = |port| Endpoint::Bind(Address::loopback(port));
    let inputs = Endpoint::list(&cli.in_bind, &cli.in_connect, bind(Address::IN_PORT));
    let outputs = Endpoint::list(&cli.out_bind, &cli.out_connect, bind(Address::OUT_PORT));
    if let Some(Endpoint::Bind(shared)) = inputs.iter().find(|input| outputs.contains(input))
        && !matches!(shared, Address::Tcp { port: 0, .. })
    {
        bail!("{shared} is both this device's --in and its --out; change one");
    }

    out_mode.allow(Mode::Reliable, &[(KEEP_RESULTS, cli.keep_results)])?;

    // With no topics, the input subscribes to what the device's own subscribers ask for. Receivers
    // in other modes want everything, which is the empty prefix.
    let topics = if out_mode == Mode::Pubsub { Vec::new() } else { vec![Vec::new()] };
    allow_open_files(u64::MAX);
    let store = cli.spool.as_deref().map(|folder| claim_spool(folder, cli)).transpose()?;
    let (is_producer, has_spool) = (in_mode != Mode::Reliable, store.is_some());
    let needs_outcomes = cli.keep_results.then_some(KEEP_RESULTS);
    let ownership = (is_producer || has_spool).then(|| Ownership {
        has_spool,
        needs_outcomes,
        ..Ownership::default()
    });

    // The sink is opened first, so that no message is sent to a device that then fails to start.
    let (sender, custody) = (cli.retry.settings(&cli.sender), Custody { ownership, is_producer });
    let mut sink = open_sink(out_mode, &outputs, &cli.common.settings(), &sender, custody)?;
    if let Some(store) = store {
        let mut options = Options::default();
        (options.fair, options.keep_results) = (cli.fair, cli.keep_results);
        let mark = cli.common.mark(Mode::Reliable);
        sink = Box::new(Spool::with_options(store, sink, mark, options)?);
    }
    Ok(Pipeline {
        sink,
        source: open_source(
            in_mode,
            &inputs,
            &cli.common.settings(),
            cli.receiver.until_done,
            topics,
            Role::Device,
        )?,
        success: out_mode.success(),
        idle_timeout: cli.receiver.idle_timeout,
        show_progress: true,
    })
}

fn claim_spool(folder: &Path, cli: &Cli) -> anyhow::Result<Store> {
    ensure!(
        cli.sender.when_full == WhenFull::Block,
        "a device with --spool waits when it is full; leave out --when-full drop"
    );
    ensure!(cli.common.max_size <= LARGEST_SPOOLED, "with --spool, --max-size is 512MiB at most");
    Store::claim(folder, cli.spool_max.unwrap_or(u64::MAX))
}

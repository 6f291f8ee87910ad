//! `fanpipe-gateway`: relays between web clients and ZeroMQ sockets.
//!
//! ```text
//! web (async) --> Destination's outbox --> relay (the main thread) --> ZeroMQ
//! web (async) <-- Topic or WebQueue    <-- relay                    <-- ZeroMQ
//! ```

pub mod amf3;
mod config;
mod destination;
mod factory;
mod json;
mod relay;
mod serializer;
mod subscribers;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use fanpipe_core::flags::{SecurityFlags, everyday, positive, size_up_to};
use fanpipe_core::{Settings, mention_earlier_files};
use fanpipe_net::{Address, install_credentials};
use fanpipe_os::allow_open_files;
use fanpipe_web::{AccessFlags, GuardedServer};

use crate::destination::Destination;

const EVERYDAY: &[&str] = &["listen", "token-file", "allow-origin", "allow-host"];

const SHORT_HELP: &str = "\
Example: fanpipe-gateway messaging-config.xml    # then open http://localhost:8080

Use --help to see all the flags, and more examples.";

const LONG_HELP: &str = "\
Examples:
  fanpipe-gateway messaging-config.xml          then open http://localhost:8080
  curl --json '{\"price\": 3}' localhost:8080/destinations/Prices
  curl -N localhost:8080/destinations/Prices    subscribe

The security flags apply to the ZeroMQ sockets.";

/// Let browsers and curl publish and subscribe to ZeroMQ sockets.
#[derive(Parser)]
#[command(name = "fanpipe-gateway", version)]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
pub struct Cli {
    /// An XML file that lists the destinations, such as WebORB's messaging-config.xml
    config: PathBuf,

    /// Serve web clients at PORT (on loopback), HOST:PORT or '*:PORT'
    #[arg(long, value_name = "ADDRESS", default_value = "8080", value_parser = Address::parser(8080))]
    listen: Address,

    /// How many published messages may wait in each destination
    #[arg(long, value_name = "N", default_value = "1000", value_parser = positive)]
    hwm: u64,

    /// The size of the largest message from a web client or a ZeroMQ peer
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = size_up_to(64 << 20))]
    max_size: u64,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    security: SecurityFlags,
}

/// Runs the gateway with the arguments of this process.
pub fn main() -> ExitCode {
    let cli: Cli = fanpipe_core::flags::parse();
    fanpipe_os::run_main("gateway", log::LevelFilter::Info, || {
        allow_open_files(u64::MAX);
        install_credentials(&cli.security.files())?;
        let settings =
            Settings { hwm: Some(cli.hwm), max_size: cli.max_size, ..Settings::default() };
        let destination = |config| Arc::new(Destination::new(config, &settings));
        let destinations = Vec::from_iter(config::read(&cli.config)?.into_iter().map(destination));
        let server = GuardedServer::bind("--listen", &cli.listen, &cli.access)?;
        let relays = relay::open(&destinations, &settings)?;
        let observer = relay::Observer::open();
        mention_earlier_files();
        let server = web::start(server, destinations, cli.max_size as usize)?;
        Ok(relay::run(relays, observer, server, &settings))
    })
}

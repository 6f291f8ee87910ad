//! `fanpipe`: `run`, and the commands for watching and managing pipelines.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;

const NAME: &str = "fanpipe";

const SEE_ALSO: &str = "\
To build a pipeline, use fanpipe-producer, fanpipe-device and fanpipe-consumer.
fanpipe-gateway serves ZeroMQ sockets to the web.

Example: fanpipe run -- echo hello {} ::: a b c

Use `fanpipe COMMAND -h` to see a command's everyday flags, and --help to see them all.";

const SPOOL_HELP: &str = "\
A spool is the folder in which `fanpipe-device --spool DIR` keeps its queue.

Example: fanpipe spool list queue

Use `fanpipe spool COMMAND --help` to see a command's arguments.";

/// Run jobs, watch pipelines, look after them, and learn how they work.
#[derive(Parser)]
#[command(name = NAME, version, after_help = SEE_ALSO, disable_help_subcommand = true)]
enum Cli {
    /// Run a command for each line of input, on this machine or on hosts that ssh reaches
    Run(Box<fanpipe_run::Flags>),
    /// Be a worker of `fanpipe run`, which starts this itself
    #[command(hide = true)]
    Worker(fanpipe_run::WorkerFlags),
    /// Be the engine of Python's `fanpipe.map`, which starts this itself
    #[command(hide = true)]
    Map(Box<fanpipe_run::MapFlags>),
    #[command(flatten)]
    Other(Other),
}

/// The commands that carry no messages.
#[derive(clap::Subcommand)]
enum Other {
    /// Show the running tools, their queues, and who gets which message
    Top(fanpipe_top::Flags),
    /// Run a lesson that shows how pipelines behave
    Demo(fanpipe_demo::Flags),
    /// Look into a device's spool, fetch results, cancel or retry jobs, and repair it
    #[command(subcommand, disable_help_subcommand = true, after_help = SPOOL_HELP)]
    Spool(fanpipe_spool::Command),
    /// Write a secret key to FILE, and its public key to FILE.pub
    Keygen {
        /// The file for the secret key
        file: PathBuf,
    },
    /// Print a script that completes the flags of all the tools
    Completions {
        /// The shell that will load the script
        shell: Shell,
        /// Complete only this tool, for shells that load one file for each command
        #[arg(value_parser = tool_names())]
        tool: Option<String>,
    },
    /// Write the man pages of all the tools into a folder
    Man {
        /// The folder, which is created if necessary
        folder: PathBuf,
    },
}

/// Runs the subcommand that the command line names.
pub fn main() -> ExitCode {
    if fanpipe_run::askpass::is_called() {
        return fanpipe_run::askpass::main();
    }
    match fanpipe_core::flags::parse() {
        Cli::Run(flags) => fanpipe_run::main(*flags),
        Cli::Worker(flags) => flags.run(),
        Cli::Map(flags) => flags.run(),
        Cli::Other(other) => run_other(other),
    }
}

fn run_other(command: Other) -> ExitCode {
    fanpipe_os::run_main(NAME, log::LevelFilter::Info, || {
        let mut code = 0;
        let result = match command {
            Other::Top(flags) => fanpipe_top::run(&flags),
            Other::Demo(flags) => fanpipe_demo::run(&flags),
            Other::Spool(command) => command.run().map(|result| code = result),
            Other::Keygen { file } => fanpipe_net::generate_keys(&file),
            Other::Completions { shell, tool } => print_completions(shell, tool.as_deref()),
            Other::Man { folder } => write_man_pages(&folder),
        };
        let Err(error) = result else { return Ok(code) };
        match error.downcast_ref().map(io::Error::kind) {
            Some(ErrorKind::BrokenPipe) => Ok(code),
            // The command line is not to blame, as exit code 2 would say.
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => {
                log::error!("{error:#}");
                Ok(1)
            }
            _ => Err(error),
        }
    })
}

/// The command line of every tool except this one.
fn other_tools() -> [Command; 4] {
    [
        fanpipe_producer::Cli::command(),
        fanpipe_device::Cli::command(),
        fanpipe_consumer::Cli::command(),
        fanpipe_gateway::Cli::command(),
    ]
}

fn tools() -> impl Iterator<Item = Command> {
    std::iter::once(Cli::command()).chain(other_tools())
}

/// `Cli::command` calls this, so it cannot use `tools`, which would recurse.
fn tool_names() -> PossibleValuesParser {
    let others = other_tools().map(|tool| tool.get_name().to_owned());
    std::iter::once(NAME.to_owned()).chain(others).into()
}

fn print_completions(shell: Shell, only: Option<&str>) -> anyhow::Result<()> {
    // The script goes to a buffer first, because the generator panics if a write fails.
    let mut script = Vec::new();
    for mut tool in tools().filter(|tool| only.is_none_or(|name| name == tool.get_name())) {
        let name = tool.get_name().to_owned();
        clap_complete::generate(shell, &mut tool, name, &mut script);
    }
    io::stdout().write_all(&script).context("cannot write to stdout")
}

fn write_man_pages(folder: &Path) -> anyhow::Result<()> {
    let write = |tool| clap_mangen::generate_to(with_all_flags(tool), folder);
    std::fs::create_dir_all(folder)
        .and_then(|()| tools().try_for_each(write))
        .with_context(|| format!("cannot write to {}", folder.display()))
}

/// clap_mangen would leave out the description of each flag that `-h` does not show.
fn with_all_flags(command: Command) -> Command {
    command.mut_args(|arg| arg.hide_short_help(false)).mut_subcommands(with_all_flags)
}

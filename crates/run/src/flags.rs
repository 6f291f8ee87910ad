//! The command line of `fanpipe run`, which shares most of its flags with the producer and the
//! consumer.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use fanpipe_consumer::{CommandConfig, CommandFlags};
use fanpipe_core::flags::{FailureFlags, ToolFlags, duration, everyday};
use fanpipe_core::{OwnerKind, Settings, SinkConfig};
use fanpipe_format::Format;
use fanpipe_format::template::Braces;
use fanpipe_net::{Address, Endpoint, Mode};
use fanpipe_producer::{InputFlags, ResultConfig, ResultFlags};

use crate::files::{FileConfig, program_to_copy};
use crate::worker::WorkerConfig;
use crate::{lists, variables};

const USAGE: &str = "fanpipe run [OPTIONS] [FILE]... -- COMMAND [ARG]...
       fanpipe run [OPTIONS] -- COMMAND [ARG]... ::: WORD... [::: WORD...]...";

const EVERYDAY: &[&str] = &[
    "dry-run",
    "jobs",
    "timeout",
    "on",
    "keep-order",
    "tag",
    "joblog",
    "resume",
    "tries",
    "failed",
];

const SHORT_HELP: &str = "\
In COMMAND, {} stands for the job, which is a line of input or a word after :::.

Example: find . -name '*.log' | fanpipe run -- gzip -9kf -- {}

Use --help to see all the flags, and more examples.";

const LONG_HELP: &str = "\
Each line of input is a job. In COMMAND, {} is the job, {.} {/} {//} {/.} are parts of it as a
path, {#} is its number and {%} its slot. No shell is started.

With :::, the jobs are the words after it. Several lists give every combination, as {1}, {2} and so
on. If COMMAND has no placeholder, a job's words become its last arguments.

Examples:
  find . -name '*.log' | fanpipe run -- gzip -9kf -- {}
  fanpipe run --format csv --header --tag -j 2 sweep.csv -- ./train.sh {lr} {seed} {%}
  fanpipe run --tag -- ./train.sh {1} {2} ::: 0.1 0.01 ::: 1 2 3
  fanpipe run -k --block 8MiB big.log -- gzip > big.log.gz
  fanpipe run --on a,b --copy work.sh --copy {} --fetch 'out/{/.}.res' -- ./work.sh {} ::: in/*
  fanpipe run --on a,b,c -k --persistent in.jsonl -- python -m fanpipe model:score";

#[derive(Args)]
#[command(override_usage = USAGE)]
#[command(after_help = SHORT_HELP, after_long_help = LONG_HELP)]
#[command(mut_args(everyday(EVERYDAY)))]
#[command(mut_arg("command", |arg| arg.required(true).help("The command to run for each job, and its arguments")))]
#[command(mut_arg("results", |arg| arg.hide(true)))]
#[command(mut_arg("keep_order", |arg| arg.help("Print the jobs' output in input order")))]
#[command(mut_arg("tag", |arg| arg.help("Put the job and a tab before each line of its output")))]
#[command(mut_arg("hwm", |arg| arg.help("The most jobs that are read ahead")))]
#[command(mut_arg("jobs", |arg| arg.help("How many commands run at once on each machine [default: its cores]")))]
pub struct Flags {
    // Headings appear in the order of their first flags, so this one puts Work at the top.
    /// Print each command, quoted for a shell, and run nothing
    #[arg(long, help_heading = "Work")]
    dry_run: bool,

    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    command: CommandFlags,

    #[command(flatten)]
    hosts: HostFlags,

    /// Send this file or folder to the hosts; repeatable
    ///
    /// A PATH with a placeholder is sent for each job, and any other is sent once.
    #[arg(long, value_name = "PATH", conflicts_with = "bind", help_heading = "Hosts")]
    copy: Vec<OsString>,

    /// Bring this file or folder back when a job has succeeded; repeatable
    ///
    /// PATH may have placeholders.
    #[arg(long, value_name = "PATH", conflicts_with = "bind", help_heading = "Hosts")]
    fetch: Vec<OsString>,

    /// Give every command this variable, by default with the value that it has here; repeatable
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Hosts")]
    env: Vec<OsString>,

    /// Also listen here for workers that people start by hand; repeatable
    #[arg(short, long, value_name = "ENDPOINT", value_parser = Address::parser(Address::IN_PORT), help_heading = "Hosts")]
    bind: Vec<Address>,

    #[command(flatten)]
    results: ResultFlags,

    /// Like --resume, even if another command did those jobs
    #[arg(long, requires = "joblog", help_heading = "Outcomes")]
    resume_anyway: bool,

    #[command(flatten)]
    failures: FailureFlags,

    #[command(flatten)]
    tool: ToolFlags,
}

/// The flags that say where commands run.
#[derive(Args)]
pub struct HostFlags {
    /// Run the jobs on these hosts through ssh, such as a,b,c
    ///
    /// Repeatable. 4/HOST runs four jobs at once there. To use this machine too, list it as a
    /// colon, as in a,b,:
    #[arg(long, value_name = "[SLOTS/]HOST", value_delimiter = ',', help_heading = "Hosts")]
    pub on: Vec<String>,

    /// Like --on, with one host on each line of FILE; # starts a comment
    #[arg(long, value_name = "FILE", help_heading = "Hosts")]
    pub hosts: Option<PathBuf>,

    /// Use this in place of ssh, such as 'ssh -p 2222'
    #[arg(
        long,
        value_name = "COMMAND",
        env = "FANPIPE_SSH",
        hide_env_values = true,
        default_value = "ssh",
        help_heading = "Hosts"
    )]
    pub ssh: String,

    /// The folder in which remote commands run [default: the same path as here]
    ///
    /// With --copy or --fetch, the default is a private folder.
    #[arg(long, value_name = "DIR", help_heading = "Hosts")]
    pub workdir: Option<PathBuf>,

    /// How long a login may take, and how long the run waits while every host is out of reach
    #[arg(long, value_name = "DUR", value_parser = duration, default_value = "1m", help_heading = "Hosts")]
    pub connect_timeout: Duration,
}

/// The plain values from which a run is built.
pub struct RunConfig {
    pub producer: fanpipe_producer::Config,
    /// What every worker gets, apart from its host's name and slots.
    pub worker: WorkerConfig,
    pub hosts: HostFlags,
    /// What other hosts run in place of the command's first word.
    pub remote_program: Option<OsString>,
    pub is_dry_run: bool,
    /// Whether people may start workers by hand.
    pub is_open: bool,
}

impl Flags {
    pub(crate) fn config(mut self, socket: &Path) -> anyhow::Result<RunConfig> {
        refuse_file_after_path(&Vec::from_iter(std::env::args_os()))?;
        let (mut tool, mut input) = (self.tool.config(), self.input.config());
        let is_table = matches!(input.format, Format::Csv { .. });
        // The run itself tells of failures, and its jobs never have a topic.
        let mut command =
            CommandConfig { logs_failures: false, warns_of_topics: false, ..self.command.config() };
        if command.braces != Braces::Literal {
            input.lists = lists::take_lists(&mut command.words)?;
        }
        if !input.lists.is_empty() {
            lists::check_alone(&input)?;
            command.has_lists = true;
        }
        command.braces = match command.braces {
            Braces::Message if command.has_lists => Braces::Numbered(input.lists.len()),
            Braces::Message if is_table && !command.persistent => Braces::Columns,
            braces => braces,
        };
        ensure!(
            input.block.is_none() || command.batch.unwrap_or(1) == 1,
            "each block has a command of its own; in place of --batch, raise the size of --block"
        );
        command.variables = self.env.iter().map(variables::parse).collect::<Result<_, _>>()?;
        let files = (!self.copy.is_empty() || !self.fetch.is_empty()).then(|| FileConfig {
            copy: self.copy,
            fetch: self.fetch,
            has_lists: command.has_lists,
            has_workdir: self.hosts.workdir.is_some(),
            program: command.words.first().and_then(|word| program_to_copy(word)),
        });
        if files.is_some() {
            // A worker makes its private folder itself, so it may start anywhere.
            self.hosts.workdir.get_or_insert("/".into());
        }
        let Settings { max_size, peer_timeout, .. } = tool.settings;
        let worker = WorkerConfig {
            settings: Settings { max_size, peer_timeout, ..Settings::default() },
            verbosity: tool.verbosity.max(0) - 1,
            // Rows of CSV have become frames or JSON before a worker gets them.
            format: if is_table { Format::Lines } else { input.format },
            command,
            files,
        };

        let is_open = !self.bind.is_empty();
        let binds = [Address::Ipc(socket.to_string_lossy().into())].into_iter().chain(self.bind);
        let sink = SinkConfig {
            owner: OwnerKind::Run,
            failures: self.failures.config(),
            ..SinkConfig::new(Mode::Reliable, binds.map(Endpoint::Bind).collect())
        };
        tool.settings.name.get_or_insert("run".into());
        let results = self.results.config();
        let fetched = worker.files.iter().flat_map(|files| &files.fetch);
        for path in fetched {
            ensure!(
                !results.files.iter().flatten().any(|output| output == path),
                "{path:?} cannot hold both a job's output and a fetched file"
            );
        }
        let results = ResultConfig {
            prints: true,
            has_lists: worker.command.has_lists,
            resume: results.resume || self.resume_anyway,
            command: Some(worker.command.words.clone()),
            resumes_anyway: self.resume_anyway,
            ..results
        };
        let producer = fanpipe_producer::Config { tool, input, results, sink };
        Ok(RunConfig {
            producer,
            worker,
            hosts: self.hosts,
            remote_program: None,
            is_dry_run: self.dry_run,
            is_open,
        })
    }
}

/// A shell turns `--copy in/*` into several words, and all but the first would be read as files of
/// jobs. Only the order of the words shows that, and the parsed flags have lost it.
fn refuse_file_after_path(words: &[OsString]) -> anyhow::Result<()> {
    let words = words.iter().take_while(|word| *word != "--");
    let words = Vec::from_iter(words.map(|word| word.to_string_lossy()));
    for (at, word) in words.iter().enumerate() {
        let (flag, next) =
            word.split_once('=').map_or((&**word, at + 2), |(flag, _)| (flag, at + 1));
        if matches!(flag, "--copy" | "--fetch")
            && let Some(file) = words.get(next).filter(|it| !it.starts_with('-'))
        {
            bail!(
                "{flag} takes one path, but {file:?} follows it; repeat {flag} for each path, or \
                 name their folder. If {file:?} holds the jobs, put it before {flag}"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_flags_fit_together() {
        Flags::augment_args(clap::Command::new("run")).debug_assert();
    }
}

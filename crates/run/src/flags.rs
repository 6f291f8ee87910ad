//! The command line of `fanpipe run`. Most flags are borrowed from the producer and the consumer,
//! and are passed on to those tools' own parsers.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, CommandFactory, FromArgMatches, Id, Parser};
use fanpipe_core::flags::duration;

const USAGE: &str = "fanpipe run [OPTIONS] [FILE]... -- COMMAND [ARG]...";

const EXAMPLES: &str = "\
Each line of input is a job. In COMMAND, {} is the job, {.} {/} {//} {/.} are parts of it as a
path, {#} is its number and {%} its slot. No shell is started.

Examples:
  find . -name '*.log' | fanpipe run -- gzip -9kf -- {}
  fanpipe run --format csv --header --tag -j 2 sweep.csv -- ./train.sh {lr} {seed} {%}
  fanpipe run --on a,b,c -k --persistent in.jsonl -- python -m fanpipe model:score";

/// The ids of the borrowed flags, by the tool that gets them.
const FOR_PRODUCER: &str = "files message counter interval count results keep_order tag max_fails \
    tries retry_delay failed joblog resume header hwm hwm_bytes bind name report quiet \
    password_file key server_key authorized_keys";
const FOR_CONSUMER: &str = "jobs timeout stdin columns batch persistent command";
const FOR_BOTH: &str = "format delimiter null max_size peer_timeout verbose";

/// The flags that only `fanpipe run` has.
#[derive(Args)]
pub struct OwnFlags {
    /// Print each command, quoted for a shell, and run nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Start a worker on this host through ssh; repeatable, or a list with commas. This machine is
    /// then used only if : is listed too
    #[arg(long, value_name = "[SLOTS/]HOST", value_delimiter = ',', help_heading = "Hosts")]
    pub on: Vec<String>,

    /// The same, with one host on each line of FILE, and # before a comment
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

    /// Where remote commands run [default: the same path as here]
    #[arg(long, value_name = "DIR", help_heading = "Hosts")]
    pub workdir: Option<PathBuf>,

    /// Exit 1 once every host has been out of reach for this long
    #[arg(long, value_name = "DUR", value_parser = duration, default_value = "1m", help_heading = "Hosts")]
    pub connect_timeout: Duration,
}

pub struct Flags {
    pub(crate) own: OwnFlags,
    matches: ArgMatches,
}

impl Flags {
    pub(crate) fn producer(&self, socket: &Path) -> fanpipe_producer::Cli {
        let mut bind = OsString::from("--bind=ipc://");
        bind.push(socket);
        let mut words = vec!["--mode=reliable".into(), bind];
        words.extend((!self.is_given("results")).then(|| "--results".into()));
        words.extend((!self.is_given("name")).then(|| "--name=run".into()));
        words.extend(self.words::<fanpipe_producer::Cli>(&[FOR_BOTH, FOR_PRODUCER], |_| true));
        parse(words)
    }

    pub(crate) fn consumer(&self) -> fanpipe_consumer::Cli {
        parse(self.consumer_words())
    }

    /// A worker's flags and command, without the number of its slots.
    pub(crate) fn consumer_words(&self) -> Vec<OsString> {
        let mut words = vec!["--mode=reliable".into()];
        let has_choice = ["columns", "stdin", "persistent"].iter().any(|id| self.is_given(id));
        words.extend((self.reads_csv() && !has_choice).then(|| "--columns".into()));
        // Rows of CSV have become frames or JSON before a worker gets them.
        let is_wanted = |id: &str| id != "jobs" && !(id == "format" && self.reads_csv());
        words.extend(self.words::<fanpipe_consumer::Cli>(&[FOR_BOTH, FOR_CONSUMER], is_wanted));
        words
    }

    pub(crate) fn slots(&self) -> Option<u64> {
        self.matches.get_one("jobs").copied()
    }

    pub(crate) fn reads_csv(&self) -> bool {
        self.values("format").any(|format| format.eq_ignore_ascii_case("csv"))
    }

    /// Whether people may start workers by hand.
    pub(crate) fn binds(&self) -> bool {
        self.is_given("bind")
    }

    fn is_given(&self, id: &str) -> bool {
        self.matches.value_source(id) == Some(ValueSource::CommandLine)
    }

    fn values(&self, id: &str) -> impl Iterator<Item = &OsStr> {
        self.matches.get_raw(id).into_iter().flatten()
    }

    /// Writes out the given flags again, as `Tool` takes them.
    fn words<Tool: CommandFactory>(
        &self,
        ids: &[&str],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<OsString> {
        let (mut flags, mut positionals) = (Vec::new(), vec!["--".into()]);
        for arg in borrow::<Tool>(ids) {
            let id = arg.get_id().as_str();
            let name = match (arg.get_long(), arg.get_short()) {
                _ if !self.is_given(id) || !is_wanted(id) => continue,
                (Some(long), _) => format!("--{long}"),
                (None, Some(short)) => format!("-{short}"),
                (None, None) => {
                    positionals.extend(self.values(id).map(OsString::from));
                    continue;
                }
            };
            if arg.get_action().takes_values() {
                flags
                    .extend(self.values(id).map(|value| [name.as_ref(), value].join("=".as_ref())));
            } else {
                let times =
                    self.matches.try_get_one::<u8>(id).ok().flatten().map_or(1, |&count| count);
                flags.extend(std::iter::repeat_n(name.into(), times.into()));
            }
        }
        [flags, positionals].concat()
    }
}

/// Parses a tool's flags, or exits with a usage error that speaks of `fanpipe run`.
fn parse<Tool: Parser>(words: Vec<OsString>) -> Tool {
    let command =
        Tool::command().no_binary_name(true).bin_name("fanpipe run").override_usage(USAGE);
    Tool::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

fn borrow<Tool: CommandFactory>(ids: &[&str]) -> Vec<Arg> {
    let is_listed =
        |arg: &&Arg| ids.iter().flat_map(|list| list.split(' ')).any(|id| arg.get_id() == id);
    Tool::command().get_arguments().filter(is_listed).cloned().collect()
}

/// Fits a borrowed flag to this command. Its own tool checks it against the other flags later.
fn adapt(arg: Arg) -> Arg {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let help = match help.strip_prefix("reliable: ").map(|rest| rest.split_at(1)) {
        Some((first, rest)) => first.to_uppercase() + rest,
        None => help,
    };
    let arg = arg.conflicts_with(Resettable::<Id>::Reset).display_order(None);
    match arg.get_id().as_str() {
        "command" => arg.required(true),
        "counter" => arg,
        "results" => arg.hide(true),
        "keep_order" => arg.help("Print the jobs' output in input order"),
        "tag" => arg.help("Put the job and a tab before each line of its output"),
        "hwm" => arg.help("The most jobs that are read ahead"),
        "bind" => arg.help("Also let in workers that people start by hand").help_heading("Hosts"),
        "jobs" => arg
            .default_value(None)
            .help("How many commands run at once on each machine [default: its cores]"),
        _ => arg.help(help),
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let work = borrow::<fanpipe_consumer::Cli>(&[FOR_CONSUMER]);
        let (last, work): (Vec<_>, Vec<_>) = work.into_iter().partition(Arg::is_positional);
        let input = borrow::<fanpipe_producer::Cli>(&[FOR_PRODUCER, FOR_BOTH]);
        let command = OwnFlags::augment_args(command.args(work.into_iter().map(adapt)));
        let command = command.args(input.into_iter().chain(last).map(adapt));
        command.override_usage(USAGE).after_help(EXAMPLES)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { own: OwnFlags::from_arg_matches(matches)?, matches: matches.clone() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_borrowed_flag_exists() {
        let command = Flags::augment_args(Command::new("run"));
        for id in [FOR_PRODUCER, FOR_CONSUMER, FOR_BOTH].iter().flat_map(|list| list.split(' ')) {
            assert!(command.get_arguments().any(|arg| arg.get_id() == id), "{id}");
        }
        command.debug_assert();
    }
}

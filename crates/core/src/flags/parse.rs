//! Reads a tool's command line, with better tips than clap can give.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, Parser};

const DASHES_TIP: &str = "put -- before the command";

/// Flags that people give to the wrong tool, and the tool that each belongs to.
const TOOL_OF_FLAGS: [(&[&str], &str); 3] = [
    (
        &[
            "--tries",
            "--failed",
            "--results",
            "-k",
            "--keep-order",
            "--joblog",
            "--resume",
            "--wait-for",
            "--retry-delay",
            "--max-fails",
            "--tag",
            "--header",
            "--block",
            "--line-buffer",
            "--stdout",
            "--stderr",
        ],
        "fanpipe-producer",
    ),
    (
        &[
            "-j",
            "--jobs",
            "--timeout",
            "--forward",
            "--delay",
            "--until-done",
            "--idle-timeout",
            "--batch",
            "--persistent",
            "--columns",
        ],
        "fanpipe-consumer",
    ),
    (&["--in", "--out", "--in-mode", "--out-mode", "--spool"], "fanpipe-device"),
];

/// Parses the command line, or exits with a usage error. Call it before any thread starts, because
/// it changes the environment.
pub fn parse<Cli: Parser>() -> Cli {
    for (name, value) in std::env::vars_os() {
        if value.is_empty() && name.as_encoded_bytes().starts_with(b"FANPIPE_") {
            // SAFETY: no other thread runs yet. To a shell's user, an empty variable is unset.
            unsafe { std::env::remove_var(name) };
        }
    }
    Cli::try_parse().unwrap_or_else(|mut error| {
        let tool = Cli::command();
        let tip = lacks_dashes(&tool).then(|| DASHES_TIP.into()).or_else(|| tip_for(&error, &tool));
        if let Some(tip) = tip {
            error.remove(ContextKind::SuggestedArg);
            error.remove(ContextKind::SuggestedSubcommand);
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

/// Whether the subcommand needs a command after `--`, and there is none. Its words have then been
/// read as files and flags, which can cause any kind of error.
fn lacks_dashes(tool: &Command) -> bool {
    let subcommand = std::env::args_os().nth(1).and_then(|name| tool.find_subcommand(name));
    let mut positionals = subcommand.into_iter().flat_map(Command::get_positionals);
    positionals.any(|arg| arg.is_last_set() && arg.is_required_set())
        && std::env::args_os().all(|word| word != "--")
}

fn tip_for(error: &clap::Error, tool: &Command) -> Option<String> {
    let word = match error.kind() {
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        _ => None,
    };
    let word = word?.to_string();
    let has_flag = |name| tool.get_arguments().any(|flag| flag.get_long() == Some(name));
    let takes_command = tool.get_positionals().any(Arg::is_last_set);
    let is_run = std::env::args_os().nth(1).is_some_and(|name| name == "run");
    match word.as_str() {
        "producer" | "device" | "consumer" | "gateway" if tool.has_subcommands() => {
            Some(format!("run fanpipe-{word}"))
        }
        "-b" | "--bind" | "-c" | "--connect" | "-p" | "--port" if has_flag("in") => {
            Some("use --in PORT for producers, and --out PORT for consumers".into())
        }
        "-p" | "--port" if has_flag("connect") => {
            Some("use -c PORT to connect, or -b PORT to bind".into())
        }
        // These are GNU parallel's names.
        "--delay" if is_run => Some("use -i DUR, such as -i 100ms".into()),
        "--pipe" | "--pipepart" if is_run => Some("use --block SIZE, such as --block 8MiB".into()),
        _ if takes_command && !word.starts_with('-') => Some(DASHES_TIP.into()),
        flag => (TOOL_OF_FLAGS.iter().find(|(flags, _)| flags.contains(&flag)))
            .map(|(_, tool_name)| format!("give {flag} to {tool_name}")),
    }
}

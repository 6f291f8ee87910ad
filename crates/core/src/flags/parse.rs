//! Reads a tool's command line, with better tips than clap can give.

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Flags that people give to the wrong tool, and where they belong.
const HOMES: [(&[&str], &str); 3] = [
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
        ],
        "fanpipe-producer",
    ),
    (
        &["-j", "--jobs", "--timeout", "--forward", "--delay", "--until-done", "--idle-timeout"],
        "fanpipe-consumer",
    ),
    (&["--in", "--out", "--in-mode", "--out-mode", "--spool"], "fanpipe-device"),
];

/// Call it before any thread starts.
pub fn parse<Cli: Parser>() -> Cli {
    for (name, value) in std::env::vars_os() {
        if value.is_empty() && name.as_encoded_bytes().starts_with(b"FANPIPE_") {
            // SAFETY: no other thread runs yet. To a shell's user, an empty variable is unset.
            unsafe { std::env::remove_var(name) };
        }
    }
    Cli::try_parse().unwrap_or_else(|mut error| {
        let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        let takes_command = Cli::command().get_positionals().any(clap::Arg::is_last_set);
        let tip = match HOMES.iter().find(|(flags, _)| flags.contains(&word.as_str())) {
            Some((_, tool)) => Some(format!("give {word} to {tool}")),
            None => (takes_command && !word.starts_with('-'))
                .then(|| "put -- before the command".into()),
        };
        if let (ErrorKind::UnknownArgument, Some(tip)) = (error.kind(), tip) {
            error.remove(ContextKind::SuggestedArg);
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

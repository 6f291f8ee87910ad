//! Finds a placeholder that a shell would run as code.

use std::ffi::OsString;
use std::path::Path;

use super::template::has_placeholder;

const SHELLS: [&str; 11] =
    ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "rbash", "tcsh", "zsh"];

/// Options of those shells whose value is the next argument.
const LONG_OPTIONS_WITH_VALUE: [&str; 2] = ["--rcfile", "--init-file"];

/// A shell may stand anywhere in the command, as after `env`, `sudo` or `timeout 5`.
pub fn refuse_placeholder_in_script(command: &[OsString]) -> anyhow::Result<()> {
    for (index, word) in command.iter().enumerate() {
        let name = Path::new(word).file_name().unwrap_or_default();
        if let Some(shell) = SHELLS.iter().find(|shell| name == **shell)
            && script(&command[index + 1..]).is_some_and(|script| has_placeholder(script))
        {
            anyhow::bail!(
                "a placeholder inside the script of `{shell} -c` would run messages as code; \
                 pass it as an argument: sh -c '... \"$1\"' _ {{}}. If the braces are the \
                 script's own, add --stdin"
            );
        }
    }
    Ok(())
}

/// The script among a shell's arguments: the first that is no option, if `-c` came before it.
fn script(arguments: &[OsString]) -> Option<&OsString> {
    let mut has_c = false;
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        let word = argument.to_string_lossy();
        if word.starts_with("--command=") {
            return Some(argument);
        }
        if !word.starts_with(['-', '+']) || has_placeholder(argument) {
            return has_c.then_some(argument);
        }
        let is_short = !word.starts_with("--");
        has_c |= word == "--command" || (is_short && word.contains('c'));
        if (is_short && word.contains(['o', 'O'])) || LONG_OPTIONS_WITH_VALUE.contains(&&*word) {
            arguments.next();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(command: &str) -> bool {
        refuse_placeholder_in_script(&command.split(' ').map(OsString::from).collect::<Vec<_>>())
            .is_err()
    }

    #[test]
    fn a_script_is_found_behind_options_and_wrappers() {
        for command in [
            "sh -c a{}",
            "/bin/bash -lc {.}",
            "env X=1 dash -e -c -- {}",
            "bash -euo pipefail -c {/}",
            "bash -c -o pipefail {}",
            "fish --command={}",
        ] {
            assert!(is_refused(command), "{command}");
        }
    }

    #[test]
    fn a_placeholder_as_an_argument_is_safe() {
        for command in ["sh -c script _ {}", "bash run.sh -c {}", "bash --norc {}", "wc -c {}"] {
            assert!(!is_refused(command), "{command}");
        }
    }
}

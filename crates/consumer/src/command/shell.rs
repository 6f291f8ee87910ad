//! Catches two mistakes with shells: a placeholder that a shell would run as code, and shell syntax
//! in a command that no shell reads.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use fanpipe_format::template::{Braces, Template};

const SHELLS: [&str; 11] =
    ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "rbash", "tcsh", "zsh"];

/// Options of those shells whose value is the next argument.
const LONG_OPTIONS_WITH_VALUE: [&str; 2] = ["--rcfile", "--init-file"];

/// Characters that a shell would interpret, and that are rare in the name of a program.
const SHELL_SYNTAX: [char; 8] = ['|', '&', ';', '<', '>', '$', '`', '*'];

pub fn is_shell(program: &OsStr) -> bool {
    SHELLS.iter().any(|shell| Path::new(program).ends_with(shell))
}

/// If the command's first word looks like a shell script, returns the `sh -c` command to use instead.
pub fn suggest_wrapper(command: &[OsString]) -> Option<String> {
    let script = command.first()?.to_str().filter(|word| word.contains(SHELL_SYNTAX))?;
    let rewritten = script.replace("{}", "\"$1\"");
    // Rewriting anything more would take a shell parser, so the general form is shown instead.
    let is_simple = command.len() == 1
        && !script.contains(|c: char| c.is_control() || matches!(c, '\'' | '"' | '\\'))
        && !uses_message(rewritten.as_ref(), Braces::Message);
    Some(match is_simple {
        true if rewritten == script => format!("sh -c '{script}'"),
        true => format!("sh -c '{rewritten}' _ {{}}"),
        false => r#"sh -c '... "$1"' _ {}"#.into(),
    })
}

/// Parses a command's words, and fails if a job's text would go into the script of `sh -c`. The
/// shell may be anywhere in the command, for example after `env`, `sudo` or `timeout 5`.
pub fn parse_command(command: &[OsString], braces: Braces) -> anyhow::Result<Vec<Template>> {
    let mut words: Vec<_> = command.iter().map(|word| Template::parse(word, braces)).collect();
    let (in_script, own_braces) = match braces {
        Braces::Columns => (Braces::ColumnsInScript, "double them: {{ and }}"),
        Braces::Numbered(_) => (braces, "add --columns, and double them: {{ and }}"),
        other => (other, "add --stdin"),
    };
    for (index, word) in command.iter().enumerate() {
        let name = Path::new(word).file_name().unwrap_or_default();
        if let Some(shell) = SHELLS.iter().find(|shell| name == **shell)
            && let Some(offset) = script(&command[index + 1..], braces)
        {
            let script = index + 1 + offset;
            words[script] = Template::parse(&command[script], in_script);
            anyhow::ensure!(
                !words[script].uses_message(),
                "a placeholder inside the script of `{shell} -c` would run messages as code; \
                 pass it as an argument: sh -c '... \"$1\"' _ {{}}. If the braces are the \
                 script's own, {own_braces}"
            );
        }
    }
    Ok(words)
}

fn uses_message(word: &OsStr, braces: Braces) -> bool {
    Template::parse(word, braces).uses_message()
}

/// Finds the script's index among a shell's arguments. It is the first argument that is not an
/// option, provided that `-c` came before it.
fn script(arguments: &[OsString], braces: Braces) -> Option<usize> {
    let mut has_c = false;
    let mut arguments = arguments.iter().enumerate();
    while let Some((index, argument)) = arguments.next() {
        let word = argument.to_string_lossy();
        if word.starts_with("--command=") {
            return Some(index);
        }
        if !word.starts_with(['-', '+']) || uses_message(argument, braces) {
            return has_c.then_some(index);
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
        let words: Vec<_> = command.split(' ').map(OsString::from).collect();
        parse_command(&words, Braces::Message).is_err()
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

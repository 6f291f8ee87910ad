//! Takes the lists that follow `:::` off a command.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{bail, ensure};
use fanpipe_format::Format;
use fanpipe_producer::InputConfig;

const SEPARATOR: &str = ":::";

/// Leaves the command itself in `words`. GNU parallel's other separators are refused, since the
/// command would otherwise get them as arguments and do something else than was meant.
pub fn take_lists(words: &mut Vec<OsString>) -> anyhow::Result<Vec<Vec<Vec<u8>>>> {
    for word in words.iter().filter_map(|word| word.to_str()) {
        let advice = match word {
            "::::" => "to read the jobs from a file, name it before the --",
            ":::+" | "::::+" => {
                "to pair lists, pipe in the output of `paste`, and add --columns for {1} and {2}"
            }
            _ => continue,
        };
        bail!("{word} is not supported; {advice}. If it is the command's own, add --stdin");
    }
    let mut parts = words.split(|word| word == SEPARATOR);
    let length = parts.next().map_or(0, <[_]>::len);
    ensure!(length > 0, "the command is missing; it goes between -- and {SEPARATOR}");
    let lists = parts.map(|list| list.iter().cloned().map(OsString::into_vec).collect()).collect();
    words.truncate(length);
    Ok(lists)
}

/// Fails if the jobs also have another origin.
pub fn check_alone(input: &InputConfig) -> anyhow::Result<()> {
    let others = [
        ("a FILE", !input.files.is_empty()),
        ("--message", !input.messages.is_empty()),
        ("--counter", input.counter),
        ("--block", input.block.is_some()),
        ("--format csv", matches!(input.format, Format::Csv { .. })),
    ];
    if let Some((other, _)) = others.into_iter().find(|&(_, is_given)| is_given) {
        bail!(
            "the words after ::: are the jobs, so {other} cannot be used too; if ::: is the \
                 command's own, add --stdin"
        );
    }
    Ok(())
}

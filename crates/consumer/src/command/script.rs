//! Finds out from a program's first line why it cannot run.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::shell::is_shell;

/// Returns the cause if the file at `path` is a script that is certain not to run properly.
pub fn defect(path: &Path) -> Option<String> {
    let line = first_line(path)?;
    if [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| line.starts_with(mark)) {
        return Some("it starts with a byte-order mark; save it as UTF-8 without one".into());
    }
    if line.contains(&0) {
        return None;
    }
    let words: Vec<&Path> =
        (line.strip_prefix(b"#!").unwrap_or(b"/bin/sh").fields_with(|c| c.is_ascii_whitespace()))
            .map(|word| Path::new(OsStr::from_bytes(word)))
            .collect();
    let interpreter = words.first()?;
    // Some interpreters, such as Perl, accept a carriage return after an option.
    let ends_in_name = !line.ends_with(b" \r")
        && (words.len() == 1 || (words.len() == 2 && interpreter.ends_with("env")));
    if line.ends_with(b"\r") && (ends_in_name || is_shell(interpreter.as_os_str())) {
        return Some("it has Windows (CRLF) line ends; convert them, as dos2unix does".into());
    }
    matches!(interpreter.try_exists(), Ok(false))
        .then(|| format!("its #! line names the interpreter {interpreter:?}, which does not exist"))
}

pub fn is_binary(path: &Path) -> bool {
    first_line(path).is_some_and(|line| line.contains(&0))
}

fn first_line(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(4096).read_to_end(&mut start).ok()?;
    start.truncate(start.find_byte(b'\n').unwrap_or(start.len()));
    Some(start)
}

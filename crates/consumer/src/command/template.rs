//! A command line with placeholders, as in GNU parallel.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use bstr::ByteSlice;

type Part = fn(&[u8]) -> &[u8];

const PLACEHOLDERS: [(&str, Part); 5] = [
    ("{}", |message| message),
    ("{.}", without_extension),
    ("{/}", file_name),
    ("{//}", folder),
    ("{/.}", |message| without_extension(file_name(message))),
];

pub fn has_placeholder(argument: &OsStr) -> bool {
    PLACEHOLDERS.iter().any(|(name, _)| argument.as_bytes().contains_str(name))
}

/// Fills in the placeholders in one pass, so that braces in the message stay as they are.
pub fn fill(argument: &OsStr, message: &[u8]) -> OsString {
    let mut filled = Vec::new();
    let mut rest = argument.as_bytes();
    while let Some(&byte) = rest.first() {
        match PLACEHOLDERS.iter().find(|(name, _)| rest.starts_with_str(name)) {
            Some((name, part)) => {
                filled.extend_from_slice(part(message));
                rest = &rest[name.len()..];
            }
            None => {
                filled.push(byte);
                rest = &rest[1..];
            }
        }
    }
    OsString::from_vec(filled)
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

fn without_extension(path: &[u8]) -> &[u8] {
    match file_name(path).rsplit_once_str(".") {
        Some((_, extension)) => &path[..path.len() - extension.len() - 1],
        None => path,
    }
}

fn folder(path: &[u8]) -> &[u8] {
    match std::path::Path::new(OsStr::from_bytes(path))
        .parent()
        .map(|folder| folder.as_os_str().as_bytes())
    {
        None if path.starts_with(b"/") => b"/",
        None | Some(b"") => b".",
        Some(folder) => folder,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_cut_a_path_as_gnu_parallel_does() {
        for (message, expected) in [
            ("a/b.c/d.tar.gz", "a/b.c/d.tar|d.tar.gz|a/b.c|d.tar"),
            ("a.b/c", "a.b/c|c|a.b|c"),
            ("name.txt", "name|name.txt|.|name"),
            ("/top", "/top|top|/|top"),
            ("a/b/", "a/b/||a|"),
            ("/", "/||/|"),
            ("{}.x", "{}|{}.x|.|{}"),
        ] {
            assert_eq!(fill("{.}|{/}|{//}|{/.}".as_ref(), message.as_bytes()), *expected);
        }
    }
}

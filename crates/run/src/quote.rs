//! Quotes words for a POSIX shell.

use std::ffi::OsStr;

use bstr::ByteSlice;

/// A line that `sh` reads back as exactly these words.
pub fn join<Word: AsRef<OsStr>>(words: impl IntoIterator<Item = Word>) -> Vec<u8> {
    let quoted = words
        .into_iter()
        .zip(0..)
        .map(|(word, index)| quote(word.as_ref().as_encoded_bytes(), index == 0));
    bstr::join(" ", quoted)
}

fn quote(word: &[u8], is_first: bool) -> Vec<u8> {
    // A first word with `=` in it would be an assignment.
    let is_plain = |byte: &u8| {
        byte.is_ascii_alphanumeric() || b"%+,-./:@_".contains(byte) || (*byte == b'=' && !is_first)
    };
    match !word.is_empty() && !word.starts_with(b"=") && word.iter().all(is_plain) {
        true => word.into(),
        false => [b"'", &word.replace("'", r"'\''")[..], b"'"].concat(),
    }
}

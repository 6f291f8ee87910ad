//! Turns a command's words, which need not be UTF-8, into a line for `sh`.

use std::ffi::OsStr;

use shlex::bytes::Quoter;

/// A line that `sh` reads back as exactly these words.
pub fn join<Word: AsRef<OsStr>>(words: impl IntoIterator<Item = Word>) -> Vec<u8> {
    bstr::join(" ", words.into_iter().map(|word| quote(word.as_ref().as_encoded_bytes())))
}

fn quote(word: &[u8]) -> Vec<u8> {
    // shlex doubles backslashes for the sake of fish, which would make a pattern or a format in
    // the output of `--dry-run` differ from the one that was typed.
    if word.contains(&b'\\') && !word.contains(&b'\'') {
        return [b"'", word, b"'"].concat();
    }
    Quoter::new().allow_nul(true).quote(word).expect("only a NUL is ever refused").into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn sh_reads_back_any_word() {
        let words: [&[u8]; 8] =
            [b"", b"a=b", b"\xff\xfe", b"\xe2'\\\"$x", b"two\nlines\n", b"\\\n", b"a^b!", b"~"];
        let script = [br"printf '%s\0' ", &join(words.map(OsStr::from_bytes))[..]].concat();
        let printed = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&script)).output();
        assert_eq!(printed.unwrap().stdout, words.map(|word| [word, b"\0"].concat()).concat());
    }

    #[test]
    fn a_first_word_is_never_an_assignment() {
        assert_eq!(join(["a=b", "c"]), b"'a=b' c");
    }
}

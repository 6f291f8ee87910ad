//! `--tag`: puts the job and a tab before each line of its output.

use std::io::{self, Write};

use fanpipe_protocol::Message;

/// What goes before each line. The default is no tag, which leaves the output as it is.
#[derive(Default)]
pub struct Tag {
    text: String,
    /// Whether a CR ends a line too, as it does in a progress bar.
    follows_cr: bool,
}

impl Tag {
    /// Frames are joined by spaces. Whatever could end the tag or the line, or act on a terminal,
    /// is escaped.
    pub fn of(job: Message, follows_cr: bool) -> Self {
        let mut text = String::new();
        for (index, frame) in job.frames().enumerate() {
            if index > 0 {
                text.push(' ');
            }
            for chunk in frame.utf8_chunks() {
                for character in chunk.valid().chars() {
                    match character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                        true => text.extend(character.escape_default()),
                        false => text.push(character),
                    }
                }
                text.extend(chunk.invalid().escape_ascii().map(char::from));
            }
        }
        Self { text: text + "\t", follows_cr }
    }

    /// The most bytes that tagging adds to `output`.
    pub fn added_size(&self, output: &[u8]) -> usize {
        match self.text.len() {
            0 => 0,
            size => {
                (memchr::memchr2_iter(b'\n', b'\r', output).count() + 1).saturating_mul(size + 1)
            }
        }
    }

    /// `last` is the byte that the job has written before `output`, or a newline at its start.
    pub fn write(&self, out: &mut impl Write, output: &[u8], mut last: u8) -> io::Result<()> {
        if self.text.is_empty() {
            return out.write_all(output);
        }
        let ends_line = |byte: u8| byte == b'\n' || (self.follows_cr && byte == b'\r');
        for line in output.split_inclusive(|&byte| ends_line(byte)) {
            if ends_line(last) && (last, line) != (b'\r', b"\n") {
                out.write_all(self.text.as_bytes())?;
            }
            out.write_all(line)?;
            last = line[line.len() - 1];
        }
        Ok(())
    }
}

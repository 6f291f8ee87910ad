//! `--tag`: puts the job and a tab before each line of its output.

use std::io::{self, Write};

use fanpipe_protocol::Message;

/// What goes before each line. The default is no tag, which leaves the output as it is.
#[derive(Default)]
pub struct Tag(String);

impl Tag {
    /// Frames are joined by spaces. Whatever could end the tag or the line, or act on a terminal,
    /// is escaped.
    pub fn of(job: Message) -> Self {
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
        Self(text + "\t")
    }

    /// The most bytes that `write` adds to `output`.
    pub fn added_size(&self, output: &[u8]) -> usize {
        match self.0.len() {
            0 => 0,
            size => lines(output).count().saturating_mul(size + 1),
        }
    }

    pub fn write(&self, out: &mut impl Write, output: &[u8]) -> io::Result<()> {
        if self.0.is_empty() {
            return out.write_all(output);
        }
        for line in lines(output) {
            out.write_all(self.0.as_bytes())?;
            out.write_all(line)?;
            // Otherwise the next job's tag would stand in the middle of a line.
            if !line.ends_with(b"\n") {
                out.write_all(b"\n")?;
            }
        }
        Ok(())
    }

    /// Whether `write` stops in the middle of a line.
    pub fn leaves_line_open(&self, output: &[u8]) -> bool {
        self.0.is_empty() && output.last().is_some_and(|&last| last != b'\n')
    }
}

fn lines(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == b'\n')
}

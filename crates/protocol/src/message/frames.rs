//! One message, borrowed from its batch.

use std::borrow::Cow;
use std::fmt;

/// The size of the header before each frame of a framed message. The header is a byte that says
/// whether more frames follow, and then the frame's length as a big-endian `u32`.
pub(crate) const FRAME_HEADER: usize = 5;

/// How many bytes of a message a log line shows.
const EXCERPT: usize = 120;

/// One or more frames of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a>(Stored<'a>);

#[derive(Clone, Copy, Debug)]
enum Stored<'a> {
    Bare(&'a [u8]),
    Framed(&'a [u8]),
}

impl<'a> Message<'a> {
    /// A message of one frame.
    pub fn single(frame: &'a [u8]) -> Self {
        Self(Stored::Bare(frame))
    }

    /// Cuts the first framed message off `bytes`, unless it is malformed.
    #[inline]
    pub(crate) fn split_framed(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut rest = bytes;
        loop {
            let (_, more, after) = split_frame(rest)?;
            rest = after;
            if !more {
                let own = &bytes[..bytes.len() - rest.len()];
                return Some((Self(Stored::Framed(own)), rest));
            }
        }
    }

    /// The frames, in order.
    #[inline]
    pub fn frames(self) -> impl Iterator<Item = &'a [u8]> {
        let mut unread = Some(self.0);
        std::iter::from_fn(move || match unread.take()? {
            Stored::Bare(frame) => Some(frame),
            Stored::Framed(bytes) => {
                let (frame, more, rest) = split_frame(bytes)?;
                unread = more.then_some(Stored::Framed(rest));
                Some(frame)
            }
        })
    }

    /// The size in bytes, as `--max-size` measures it. Each frame after the first adds 5 bytes, so
    /// that the limit also bounds a message of many empty frames.
    pub fn size(self) -> u64 {
        match self.0 {
            Stored::Bare(frame) => frame.len() as u64,
            Stored::Framed(bytes) => (bytes.len() - FRAME_HEADER) as u64,
        }
    }

    /// The [`size`](Self::size) that a message of these frames would have.
    pub fn size_of(frames: &[impl AsRef<[u8]>]) -> u64 {
        let stored: usize = frames.iter().map(|frame| frame.as_ref().len() + FRAME_HEADER).sum();
        stored.saturating_sub(FRAME_HEADER) as u64
    }

    /// The frames, joined by tabs.
    #[inline]
    pub fn joined(self) -> Cow<'a, [u8]> {
        let mut frames = self.frames();
        let mut joined = Cow::Borrowed(frames.next().unwrap_or_default());
        for frame in frames {
            joined.to_mut().push(b'\t');
            joined.to_mut().extend_from_slice(frame);
        }
        joined
    }
}

/// Shows the message for a log line: quoted, escaped and cut short.
impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.label().joined();
        let shown = &bytes[..bytes.len().min(EXCERPT)];
        let cut = if shown.len() < bytes.len() { "..." } else { "" };
        f.write_str("\"")?;
        for chunk in shown.utf8_chunks() {
            let quoted = format!("{:?}", chunk.valid());
            write!(f, "{}{}", &quoted[1..quoted.len() - 1], chunk.invalid().escape_ascii())?;
        }
        write!(f, "\"{cut}")
    }
}

/// The header of a frame, which must be smaller than 4 GiB.
#[inline]
pub(super) fn frame_header(length: usize, more: bool) -> [u8; FRAME_HEADER] {
    let [a, b, c, d] = (length as u32).to_be_bytes();
    [more.into(), a, b, c, d]
}

/// Returns the first frame, whether more frames belong to its message, and the bytes after it.
#[inline]
fn split_frame(bytes: &[u8]) -> Option<(&[u8], bool, &[u8])> {
    let (&[more, length @ ..], rest) = bytes.split_first_chunk::<FRAME_HEADER>()?;
    let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
    (more <= 1).then_some((frame, more == 1, rest))
}

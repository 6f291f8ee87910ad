//! Blocks: pieces of a stream, which a command gets exactly as they are.

use super::frames::frame_header;
use crate::{Batch, BatchBuilder, Layout, Message};

/// A block's first frame starts with this. No line of text and no argument holds a NUL.
const MARKER: &[u8] = b"\0fanpipe block\0";

/// A message of two frames: the marker with a name, and then the bytes. It needs nothing beside its
/// frames to be recognised, so it stays a block in a spool, in a file and on a standard socket.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub name: &'a [u8],
    pub bytes: &'a [u8],
}

impl Block<'_> {
    /// What comes before a block's bytes in a batch of the layout [`Layout::Framed`].
    pub fn header(name: &[u8], length: usize) -> Vec<u8> {
        let first = frame_header(MARKER.len() + name.len(), true);
        [&first, MARKER, name, &frame_header(length, false)].concat()
    }
}

impl<'a> Message<'a> {
    /// The block that this message is, if it is one.
    #[inline]
    pub fn block(self) -> Option<Block<'a>> {
        let mut frames = self.frames();
        let (name, bytes) = (frames.next()?.strip_prefix(MARKER)?, frames.next()?);
        frames.next().is_none().then_some(Block { name, bytes })
    }

    /// What stands for the message in logs, tags and paths: a block's name, or else the message.
    #[inline]
    pub fn label(self) -> Self {
        self.block().map_or(self, |block| Self::single(block.name))
    }
}

impl Batch {
    pub fn starts_with_block(&self) -> bool {
        self.layout() == Layout::Framed && self.first().block().is_some()
    }

    /// How many leading messages may share a packet or a command. A block shares neither.
    pub fn count_together(&self) -> u64 {
        match self.layout() {
            Layout::Delimited(_) => self.len(),
            Layout::Framed => self
                .iter()
                .position(|message| message.block().is_some())
                .map_or(self.len(), |before| before.max(1) as u64),
        }
    }

    /// Frees the bytes of a batch that is one block, once only its name is needed.
    pub fn empty_block(&mut self) {
        if self.len() == 1 && self.starts_with_block() {
            let mut emptied = BatchBuilder::default();
            emptied.push(self.first().frames().take(1).chain([&[][..]]));
            *self = emptied.finish();
        }
    }
}

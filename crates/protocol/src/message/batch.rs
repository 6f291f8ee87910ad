//! Many messages in one buffer.

use bytes::Bytes;

use super::frames::{FRAME_HEADER, frame_header};
use super::weigh::weigh;
use crate::{Load, Message, Room};

/// How the messages of a batch are arranged in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Each message is one frame, followed by this byte. A block of a text file already looks
    /// like this, so it can go from input to output without being rearranged.
    Delimited(u8),
    /// Each frame has a header. This holds any message.
    Framed,
}

/// Messages that travel together. Cloning and splitting share the buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    bytes: Bytes,
    layout: Layout,
    load: Load,
}

impl Batch {
    /// Wraps `bytes` as a batch. Returns `None` unless they hold only whole messages in that
    /// layout.
    pub fn parse(bytes: Bytes, layout: Layout) -> Option<Self> {
        if let Layout::Delimited(delimiter) = layout {
            let is_whole = bytes.last().is_none_or(|&last| last == delimiter);
            return is_whole.then(|| Self { load: weigh(&bytes, delimiter), bytes, layout });
        }
        let mut messages = Messages { rest: &bytes, layout };
        let load =
            messages.by_ref().fold(Load::ZERO, |sum, message| sum + Load::of_one(message.size()));
        messages.rest.is_empty().then_some(Self { bytes, layout, load })
    }

    /// The buffer that holds the messages.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// How the messages are arranged in [`bytes`](Self::bytes).
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of messages and their weight.
    pub fn load(&self) -> Load {
        self.load
    }

    /// The number of messages.
    pub fn len(&self) -> u64 {
        self.load.messages
    }

    /// Whether the batch has no messages.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The messages, in order.
    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        self.messages()
    }

    /// The first message, or an empty message if the batch has none.
    pub fn first(&self) -> Message<'_> {
        self.messages().next().unwrap_or(Message::single(b""))
    }

    /// How many messages come before the first that is larger than `max_size`.
    pub fn count_within(&self, max_size: u64) -> u64 {
        if self.bytes.len() as u64 <= max_size {
            return self.len();
        }
        self.iter().take_while(|message| message.size() <= max_size).count() as u64
    }

    /// Removes and returns as many leading messages as `room` admits. The time that this takes does
    /// not depend on the messages that stay.
    pub fn take_front(&mut self, room: Room) -> Self {
        let (load, length) = if room.admits(self.load) {
            (self.load, self.bytes.len())
        } else {
            self.measure_front(room)
        };
        self.load -= load;
        Self { bytes: self.bytes.split_to(length), layout: self.layout, load }
    }

    fn measure_front(&self, room: Room) -> (Load, usize) {
        let mut messages = self.messages();
        let (mut load, mut length) = (Load::ZERO, 0);
        while let Some(message) = messages.next() {
            let grown = load + Load::of_one(message.size());
            if !room.admits(grown) {
                break;
            }
            (load, length) = (grown, self.bytes.len() - messages.rest.len());
        }
        (load, length)
    }

    fn messages(&self) -> Messages<'_> {
        Messages { rest: &self.bytes, layout: self.layout }
    }
}

struct Messages<'a> {
    rest: &'a [u8],
    layout: Layout,
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        let (message, rest) = match self.layout {
            Layout::Framed => Message::split_framed(self.rest)?,
            Layout::Delimited(delimiter) => {
                let end = memchr::memchr(delimiter, self.rest)?;
                (Message::single(&self.rest[..end]), &self.rest[end + 1..])
            }
        };
        self.rest = rest;
        Some(message)
    }
}

/// Collects messages of any shape into a batch.
#[derive(Default)]
pub struct BatchBuilder {
    bytes: Vec<u8>,
    load: Load,
    /// Where the message that is being added starts.
    start: usize,
}

impl BatchBuilder {
    /// An empty builder with space for this many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Adds a whole message, which must have at least one frame.
    pub fn push<F: AsRef<[u8]>>(&mut self, frames: impl IntoIterator<Item = F>) {
        let mut frames = frames.into_iter().peekable();
        while let Some(frame) = frames.next() {
            self.push_frame(frame.as_ref(), frames.peek().is_some());
        }
    }

    /// Adds a frame, which must be smaller than 4 GiB. The message ends with it unless `more` is
    /// set.
    #[inline]
    pub fn push_frame(&mut self, frame: &[u8], more: bool) {
        self.bytes.extend_from_slice(&frame_header(frame.len(), more));
        self.bytes.extend_from_slice(frame);
        if !more {
            self.load += Load::of_one((self.bytes.len() - self.start - FRAME_HEADER) as u64);
            self.start = self.bytes.len();
        }
    }

    /// The size that the unfinished message would have with `frame` added.
    #[inline]
    pub fn size_with(&self, frame: &[u8]) -> u64 {
        (self.bytes.len() - self.start + frame.len()) as u64
    }

    /// Forgets the frames of the unfinished message.
    pub fn abandon_message(&mut self) {
        self.bytes.truncate(self.start);
    }

    /// The number and weight of the finished messages.
    pub fn load(&self) -> Load {
        self.load
    }

    /// Returns the finished messages as a batch. An unfinished one is discarded.
    pub fn finish(mut self) -> Batch {
        self.abandon_message();
        // Spare capacity is released, because no high-water mark would count that memory.
        self.bytes.shrink_to_fit();
        Batch { bytes: self.bytes.into(), layout: Layout::Framed, load: self.load }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn contents(batch: &Batch) -> Vec<Vec<Vec<u8>>> {
        batch.iter().map(|message| message.frames().map(<[u8]>::to_vec).collect()).collect()
    }

    #[test]
    fn a_small_message_weighs_64_bytes_and_one_always_fits() {
        let lines = format!("a\n\n{}\n", "x".repeat(100));
        let mut batch = Batch::parse(lines.into(), Layout::Delimited(b'\n')).unwrap();
        assert_eq!(batch.load(), Load::new(3, 228));

        let mark = Load::new(10, 10);
        assert_eq!(batch.take_front(Room::under(mark, Load::ZERO)).len(), 1);
        assert_eq!(batch.take_front(Room::under(mark, Load::of_one(1))).len(), 0);
    }

    #[test]
    fn a_cut_off_message_does_not_parse() {
        assert_eq!(Batch::parse("a\nb".into(), Layout::Delimited(b'\n')), None);
        assert_eq!(Batch::parse("\0\0\0\0\x02a".into(), Layout::Framed), None);
        assert_eq!(Batch::parse("\x01\0\0\0\x01a".into(), Layout::Framed), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn splitting_keeps_every_message(
            messages in vec(vec(vec(any::<u8>(), 0..90), 1..4), 0..20),
            (count, bytes) in (0..25u64, 0..2000u64),
        ) {
            let mut builder = BatchBuilder::default();
            messages.iter().for_each(|frames| builder.push(frames));
            let mut back = builder.finish();
            let room = Room::under(Load::new(count, bytes), Load::ZERO);
            let front = back.take_front(room);

            prop_assert!(room.admits(front.load()));
            prop_assert_eq!([contents(&front), contents(&back)].concat(), messages);
            for part in [front, back] {
                prop_assert_eq!(Batch::parse(part.bytes().clone(), Layout::Framed), Some(part));
            }
        }
    }
}

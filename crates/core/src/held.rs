//! Output that cannot be passed on yet. It waits in memory at first, and then in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use fanpipe_protocol::LARGEST_PIECE;

/// How much held output a process keeps in memory, all jobs together.
const MEMORY_LIMIT: usize = 24 << 20;

/// Roughly the memory that a chunk takes beside its bytes.
const CHUNK_OVERHEAD: usize = 128;

/// Any chunk can be sent as one piece.
const LARGEST_CHUNK: usize = LARGEST_PIECE as usize;

/// The temporary file is handed out in pages of this size.
const PAGE: usize = 256 << 10;

static IN_MEMORY: AtomicUsize = AtomicUsize::new(0);

/// All jobs share one file, because thousands may be waiting for an earlier one.
static PAGES: Mutex<Pages> = Mutex::new(Pages { file: None, count: 0, free: Vec::new() });

/// A queue of bytes, of any length.
#[derive(Default)]
pub struct Held {
    chunks: VecDeque<Chunk>,
    len: u64,
}

enum Chunk {
    Memory(Bytes),
    Page { file: Arc<File>, offset: u64, len: usize },
}

struct Pages {
    file: Option<Arc<File>>,
    count: usize,
    /// The offsets of the pages that are not in use.
    free: Vec<u64>,
}

impl Held {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_in_file(&self) -> bool {
        self.chunks.iter().any(|chunk| matches!(chunk, Chunk::Page { .. }))
    }

    /// Adds bytes at the end. An error has the kind `StorageFull`, whatever its cause.
    pub fn push(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            let size = match self.chunks.back_mut() {
                Some(Chunk::Page { file, offset, len }) if *len < PAGE => {
                    let size = bytes.len().min(PAGE - *len);
                    file.write_all_at(&bytes[..size], *offset + *len as u64).map_err(explain)?;
                    *len += size;
                    size
                }
                _ if reserve_memory(bytes.len().min(LARGEST_CHUNK)) => {
                    let size = bytes.len().min(LARGEST_CHUNK);
                    self.chunks.push_back(Chunk::Memory(bytes.slice(..size)));
                    size
                }
                _ => {
                    self.chunks.push_back(new_page().map_err(explain)?);
                    0
                }
            };
            bytes.advance(size);
            self.len += size as u64;
        }
        Ok(())
    }

    /// Moves all of `other` to the end.
    pub fn append(&mut self, other: &mut Self) {
        self.chunks.append(&mut other.chunks);
        self.len += std::mem::take(&mut other.len);
    }

    /// The contents, in parts of a bounded size.
    pub fn chunks(&self) -> impl Iterator<Item = io::Result<Bytes>> + Send {
        self.chunks.iter().map(Chunk::read)
    }

    /// The same, freeing each part as it is read.
    pub fn into_chunks(self) -> impl Iterator<Item = io::Result<Bytes>> + Send {
        self.chunks.into_iter().map(|chunk| chunk.read())
    }

    /// Removes the first part, and any that follow it while all together fit in `size` bytes.
    pub fn pop(&mut self, size: u64) -> io::Result<Bytes> {
        let (mut parts, mut total) = (Vec::new(), 0);
        while let Some(next) = self.chunks.front()
            && (parts.is_empty() || total + next.len() as u64 <= size)
        {
            parts.push(next.read()?);
            total += next.len() as u64;
            self.len -= next.len() as u64;
            self.chunks.pop_front();
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// Reads what `chunks` or `into_chunks` gives.
    pub fn reader<I: Iterator<Item = io::Result<Bytes>>>(chunks: I) -> impl Read + use<I> {
        ChunkReader { chunks, current: Bytes::new() }
    }
}

impl Chunk {
    fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::Page { len, .. } => *len,
        }
    }

    fn read(&self) -> io::Result<Bytes> {
        match self {
            Self::Memory(bytes) => Ok(bytes.clone()),
            Self::Page { file, offset, len } => {
                let mut bytes = vec![0; *len];
                file.read_exact_at(&mut bytes, *offset).map_err(explain)?;
                Ok(bytes.into())
            }
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        match self {
            Self::Memory(bytes) => drop(IN_MEMORY.fetch_sub(bytes.len() + CHUNK_OVERHEAD, Relaxed)),
            Self::Page { offset, .. } => {
                let mut pages = PAGES.lock().expect("no holder panics");
                pages.free.push(*offset);
                if pages.free.len() == pages.count {
                    // Closing the file gives its space back.
                    *pages = Pages { file: None, count: 0, free: Vec::new() };
                }
            }
        }
    }
}

/// Counts this many bytes as held in memory, if they fit under the limit.
fn reserve_memory(size: usize) -> bool {
    let add = |used| Some(used + size + CHUNK_OVERHEAD).filter(|&sum| sum <= MEMORY_LIMIT);
    IN_MEMORY.fetch_update(Relaxed, Relaxed, add).is_ok()
}

fn new_page() -> io::Result<Chunk> {
    let mut pages = PAGES.lock().expect("no holder panics");
    let file = match &pages.file {
        Some(file) => Arc::clone(file),
        None => Arc::clone(pages.file.insert(tempfile::tempfile()?.into())),
    };
    let offset = pages.free.pop().unwrap_or_else(|| {
        pages.count += 1;
        (pages.count as u64 - 1) * PAGE as u64
    });
    Ok(Chunk::Page { file, offset, len: 0 })
}

fn explain(error: io::Error) -> io::Error {
    let cause = match (error.kind(), error.raw_os_error()) {
        (ErrorKind::NotFound, _) => "the folder does not exist".into(),
        (_, Some(_)) => error.to_string(),
        // This error's own text would name a different random file each time.
        (kind, None) => kind.to_string(),
    };
    let folder = tempfile::env::temp_dir();
    let text = format!("cannot hold a command's output in {folder:?} (set TMPDIR): {cause}");
    io::Error::new(ErrorKind::StorageFull, text)
}

struct ChunkReader<I> {
    chunks: I,
    current: Bytes,
}

impl<I: Iterator<Item = io::Result<Bytes>>> Read for ChunkReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty()
            && let Some(next) = self.chunks.next()
        {
            self.current = next?;
        }
        (&mut self.current).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_that_share_the_file_keep_their_own_bytes() {
        let (mut queues, mut expected) = <([Held; 3], [Vec<u8>; 3])>::default();
        for round in 0..300 {
            let bytes = vec![round as u8; round * 7919 % (2 * PAGE)];
            expected[round % 3].extend(&bytes);
            queues[round % 3].push(bytes.into()).unwrap();
            if round % 7 == 0 {
                let first = queues[0].pop(PAGE as u64).unwrap();
                assert!(expected[0].starts_with(&first));
                expected[0].drain(..first.len());
            }
        }
        for (queue, expected) in queues.into_iter().zip(expected) {
            assert!(queue.is_in_file());
            assert_eq!(queue.len(), expected.len() as u64);
            let mut read = Vec::new();
            Held::reader(queue.into_chunks()).read_to_end(&mut read).unwrap();
            assert!(read == expected);
        }
        assert_eq!(IN_MEMORY.load(Relaxed), 0);
        assert!(PAGES.lock().unwrap().file.is_none());
    }
}

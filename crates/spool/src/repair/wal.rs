//! Finds the pages in a write-ahead log (WAL) that may be damaged.
//!
//! A WAL is a header followed by frames, each of which holds a new version of one page. SQLite
//! drops everything from the first bad frame on. But each frame's checksum continues from the one
//! that is stored in the frame before it, so the later frames can still be verified.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use super::pages::{PAGE, read_at, u32_at};

const HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
const FRAME: usize = FRAME_HEADER + PAGE;

/// The first word of a WAL whose checksums read its contents as big-endian words.
const BIG_ENDIAN_MAGIC: u32 = 0x377f_0683;

#[derive(Default)]
pub struct Wal {
    /// Where the newest committed version of each page begins in the file.
    pub offsets: HashMap<u32, u64>,
    /// How many pages the database has after the last commit.
    pub page_count: Option<u32>,
    /// Whether a committed frame is bad, so that an older version of its page may show instead.
    pub has_bad_frame: bool,
}

impl Wal {
    pub fn read(file: &File) -> io::Result<Self> {
        let (mut wal, length) = (Self::default(), file.metadata()?.len());
        if length < HEADER as u64 {
            return Ok(wal);
        }
        let header = read_padded(file, 0, HEADER)?;
        let is_big_endian = u32_at(&header, 0) == Some(BIG_ENDIAN_MAGIC);
        let mut previous = pair(&header[24..]);
        // Frames with another salt are left over from before the last checkpoint. If the header is
        // bad, the first good frame gives the salt.
        let mut salt = (checksum([0, 0], &header[..24], is_big_endian) == previous)
            .then(|| pair(&header[16..]))
            .filter(|_| header != [0; HEADER]);

        let (mut uncommitted, mut has_bad_frame) = (HashMap::new(), false);
        for index in 0..(length - HEADER as u64) / FRAME as u64 {
            let offset = HEADER as u64 + index * FRAME as u64;
            let frame = read_padded(file, offset, FRAME)?;
            let [page, page_count] = pair(&frame);
            let (its_salt, stored) = (pair(&frame[8..]), pair(&frame[16..]));
            let sum = checksum(previous, &frame[..8], is_big_endian);
            let is_good =
                page > 0 && checksum(sum, &frame[FRAME_HEADER..], is_big_endian) == stored;
            previous = stored;
            if is_good {
                salt.get_or_insert(its_salt);
            }
            let is_current = salt == Some(its_salt);
            has_bad_frame |= !(is_good && is_current);
            // A bad frame is still the best version of its page, and most of its rows are intact.
            if is_current {
                uncommitted.insert(page, offset + FRAME_HEADER as u64);
            }
            if is_good && is_current && page_count > 0 {
                wal.offsets.extend(uncommitted.drain());
                (wal.page_count, wal.has_bad_frame) = (Some(page_count), has_bad_frame);
            }
        }
        Ok(wal)
    }
}

/// What cannot be read counts as zeros, and so fails its checksum.
fn read_padded(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = read_at(file, offset, length)?;
    bytes.resize(length, 0);
    Ok(bytes)
}

fn pair(bytes: &[u8]) -> [u32; 2] {
    [0, 4].map(|offset| u32_at(bytes, offset).unwrap_or(0))
}

fn checksum(start: [u32; 2], bytes: &[u8], is_big_endian: bool) -> [u32; 2] {
    bytes.chunks_exact(8).fold(start, |[a, b], words| {
        let [x, y] = pair(words).map(|word| if is_big_endian { word } else { word.swap_bytes() });
        let a = a.wrapping_add(x).wrapping_add(b);
        [a, b.wrapping_add(y).wrapping_add(a)]
    })
}

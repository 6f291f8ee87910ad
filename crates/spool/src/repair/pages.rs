//! Reads the pages of a damaged database from its file and its write-ahead log (WAL), and tells
//! which of them are in use.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use rustix::io::Errno;

use crate::store::database::{self, FILE, WAL_FILE};

pub const PAGE: usize = database::PAGE as usize;

const WAL_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
const FRAME: usize = FRAME_HEADER + PAGE;

/// The first word of a WAL whose checksums read its contents as big-endian words.
const BIG_ENDIAN_MAGIC: u32 = 0x377f_0683;

/// What the file says about a page that no tree leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Root,
    Branch,
    /// The page is free, or continues a long row.
    NoTree,
    Unknown,
}

pub struct Pages {
    file: Option<File>,
    wal_file: Option<File>,
    pub wal: Wal,
    pub count: u32,
    free: HashSet<u32>,
}

impl Pages {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let open = |name| match File::open(folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.map(Some),
        };
        let (file, wal_file) = (open(FILE)?, open(WAL_FILE)?);
        let wal = wal_file.as_ref().map(Wal::read).transpose()?.unwrap_or_default();
        let length = file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len());
        let in_file = u32::try_from(length.div_ceil(PAGE as u64)).unwrap_or(u32::MAX);
        let count = in_file.max(wal.page_count.unwrap_or(0));
        let mut pages = Self { file, wal_file, wal, count, free: HashSet::new() };
        pages.read_freelist()?;
        Ok(pages)
    }

    /// Returns as much of the page as can be read, which may be nothing. The first page is 1.
    pub fn read(&self, number: u32) -> io::Result<Vec<u8>> {
        let (file, offset) = match self.wal.offsets.get(&number) {
            Some(&offset) => (&self.wal_file, offset),
            None => (&self.file, u64::from(number.wrapping_sub(1)) * PAGE as u64),
        };
        let file = file.as_ref().filter(|_| (1..=self.count).contains(&number));
        file.map_or(Ok(Vec::new()), |file| read_at(file, offset, PAGE))
    }

    /// Looks the page up in the pointer map, which has five bytes for each page. Page 2 is the
    /// map's first page, and each of its pages is followed by those that it describes.
    pub fn use_of(&self, number: u32) -> io::Result<Use> {
        let index = number.saturating_sub(2) % (PAGE as u32 / 5 + 1);
        // The file keeps its length until a checkpoint, even if a commit has shortened it.
        let is_cut_off = self.wal.page_count.is_some_and(|count| number > count);
        if index == 0 || is_cut_off {
            return Ok(Use::NoTree);
        }
        Ok(match self.read(number - index)?.get(5 * (index as usize - 1)) {
            Some(1) => Use::Root,
            Some(5) => Use::Branch,
            Some(2..=4) => Use::NoTree,
            _ if self.free.contains(&number) => Use::NoTree,
            _ => Use::Unknown,
        })
    }

    /// Whether the page is on the freelist, and the pointer map does not contradict that.
    pub fn is_free(&self, number: u32) -> io::Result<bool> {
        Ok(self.free.contains(&number) && self.use_of(number)? == Use::NoTree)
    }

    /// The freelist is a chain of pages. Each holds the next one's number, a count, and that many
    /// numbers of other free pages.
    fn read_freelist(&mut self) -> io::Result<()> {
        let mut next = u32_at(&self.read(1)?, 32);
        while let Some(number @ 1..) = next
            && self.free.insert(number)
        {
            let page = self.read(number)?;
            let count = u32_at(&page, 4).unwrap_or(0) as usize;
            self.free.extend((0..count).map_while(|index| u32_at(&page, 8 + 4 * index)));
            next = u32_at(&page, 0);
        }
        Ok(())
    }
}

/// The pages in a WAL that may be damaged.
///
/// A WAL is a header followed by frames, each of which holds a new version of one page. SQLite
/// drops everything from the first bad frame on. But each frame's checksum continues from the one
/// that is stored in the frame before it, so the later frames can still be verified.
#[derive(Default)]
pub struct Wal {
    /// Where the newest committed version of each page begins in the file.
    offsets: HashMap<u32, u64>,
    /// How many pages the database has after the last commit.
    page_count: Option<u32>,
    /// Whether a committed frame is bad, so that an older version of its page may show instead.
    pub has_bad_frame: bool,
}

impl Wal {
    fn read(file: &File) -> io::Result<Self> {
        let (mut wal, length) = (Self::default(), file.metadata()?.len());
        if length < WAL_HEADER as u64 {
            return Ok(wal);
        }
        let header = read_padded(file, 0, WAL_HEADER)?;
        let is_big_endian = u32_at(&header, 0) == Some(BIG_ENDIAN_MAGIC);
        let mut previous = pair(&header[24..]);
        // Frames with another salt are left over from before the last checkpoint. If the header is
        // bad, the first good frame gives the salt.
        let mut salt = (checksum([0, 0], &header[..24], is_big_endian) == previous)
            .then(|| pair(&header[16..]))
            .filter(|_| header != [0; WAL_HEADER]);

        let (mut uncommitted, mut has_bad_frame) = (HashMap::new(), false);
        for index in 0..(length - WAL_HEADER as u64) / FRAME as u64 {
            let offset = WAL_HEADER as u64 + index * FRAME as u64;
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

/// Reads up to `length` bytes. It stops early at a bad sector, which is one more kind of damage.
fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset))?;
    match file.take(length as u64).read_to_end(&mut bytes) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::IO) => Err(error),
        _ => Ok(bytes),
    }
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

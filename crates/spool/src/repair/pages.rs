//! Reads the pages of a damaged database, and tells which of them are in use.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use rustix::io::Errno;

use super::wal::Wal;
use crate::store::database::{self, FILE, WAL_FILE};

pub const PAGE: usize = database::PAGE as usize;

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

/// Reads up to `length` bytes. It stops early at a bad sector, which is one more kind of damage.
pub fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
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

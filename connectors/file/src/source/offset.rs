//! A place in a file, known by the bytes before it. So it is recognised in a copy and on another machine, and
//! never taken for the same place in other text.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use lockgate_connector::Result;
use lockgate_connector::advice::{check_offset_format, foreign_offset};
use lockgate_connector::schemas::Bytes;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const FORMAT: u64 = 1;
const CHECKED_BYTES: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Offset {
    version: u64,
    /// In bytes, at the start of a line.
    pub position: u64,
    checksum: String,
    /// Tells a rotated file from its successor where both hold the same text.
    pub inode: u64,
}

/// What follows an offset, read in one go with the bytes that prove it.
pub struct Window {
    bytes: Bytes,
    /// How many of them lie before `start`.
    before: usize,
    start: Offset,
}

/// Fewer only at the end of the file.
pub fn read_at(file: &File, position: u64, count: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; count], 0);
    while filled < count {
        match file.read_at(&mut bytes[filled..], position + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

fn checksum(before: &[u8]) -> String {
    hex::encode(&Md5::digest(&before[before.len().saturating_sub(CHECKED_BYTES)..])[..8])
}

impl Offset {
    pub fn read(stored: &Json) -> Result<Self> {
        check_offset_format(stored, FORMAT)?;
        Self::deserialize(stored).map_err(foreign_offset)
    }

    pub fn to_json(&self) -> Json {
        serde_json::to_value(self).expect("plain fields")
    }

    pub fn at(file: &File, position: u64) -> io::Result<Self> {
        let count = position.min(CHECKED_BYTES as u64);
        let before = read_at(file, position - count, count as usize)?;
        Ok(Self { version: FORMAT, position, checksum: checksum(&before), inode: file.metadata()?.ino() })
    }

    /// Up to `count` bytes from here on. `None` if `file` does not hold what was read before this place.
    pub fn window(&self, file: &File, count: usize) -> io::Result<Option<Window>> {
        let before = self.position.min(CHECKED_BYTES as u64) as usize;
        let bytes = read_at(file, self.position - before as u64, before + count)?;
        let is_same = bytes.get(..before).is_some_and(|before| checksum(before) == self.checksum);
        Ok(is_same.then(|| Window { bytes: bytes.into(), before, start: self.clone() }))
    }
}

impl Window {
    pub fn text(&self) -> Bytes {
        self.bytes.slice(self.before..)
    }

    pub fn offset_after(&self, count: usize) -> Offset {
        let checksum = checksum(&self.bytes[..self.before + count]);
        Offset { position: self.start.position + count as u64, checksum, ..self.start }
    }
}

//! Where lines end: as in Connect, at LF, CRLF or a lone CR.

use std::fs::File;
use std::io;

use memchr::{memchr2, memrchr2};

use super::offset::read_at;

pub const CHUNK_BYTES: usize = 128 << 10;

/// The length of the first line of `text`, without its break and with it. A CR at the very end may be half a break.
pub fn first_line(text: &[u8]) -> Option<(usize, usize)> {
    let end = memchr2(b'\n', b'\r', text)?;
    let is_pair = text[end] == b'\r' && *text.get(end + 1)? == b'\n';
    Some((end, end + 1 + usize::from(is_pair)))
}

/// The start of the line that holds the byte at `position`, or that would.
pub fn start_of_line(file: &File, position: u64) -> io::Result<u64> {
    let is_inside_pair = position > 0 && read_at(file, position - 1, 2)? == b"\r\n";
    let mut end = position - u64::from(is_inside_pair);
    while end > 0 {
        let start = end.saturating_sub(CHUNK_BYTES as u64);
        if let Some(found) = memrchr2(b'\n', b'\r', &read_at(file, start, (end - start) as usize)?) {
            return Ok(start + found as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Moves `position` past the next line break, in bounded memory, or else as far as the file has none.
pub fn pass_line(file: &File, position: &mut u64) -> io::Result<bool> {
    loop {
        let text = read_at(file, *position, CHUNK_BYTES)?;
        if let Some((_, whole)) = first_line(&text) {
            *position += whole as u64;
            return Ok(true);
        }
        *position += text.len().saturating_sub(1) as u64;
        if text.len() < CHUNK_BYTES {
            return Ok(false);
        }
    }
}

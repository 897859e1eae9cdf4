//! The building blocks of Avro's binary encoding.

use bytes::Bytes;

use crate::error::{Fault, fault};

#[inline(always)]
pub(super) fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    if zigzag < 0x80 {
        return out.push(zigzag as u8);
    }
    // Appending a constant length and cutting it back checks the capacity once and calls no memcpy.
    let start = out.len();
    out.extend_from_slice(&[0; 10]);
    let mut length = 0;
    for byte in &mut out[start..start + 10] {
        length += 1;
        if zigzag < 0x80 {
            *byte = zigzag as u8;
            break;
        }
        *byte = zigzag as u8 | 0x80;
        zigzag >>= 7;
    }
    out.truncate(start + length);
}

#[inline(always)]
pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Writes the items of an array or map as one block.
#[inline]
pub(super) fn write_block<T, E>(
    items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    if items.len() > 0 {
        write_long(items.len() as i64, out);
    }
    for (index, item) in items.enumerate() {
        write(index, item, out)?;
    }
    out.push(0);
    Ok(())
}

pub(super) struct Input<'a> {
    whole: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn new(whole: &'a Bytes) -> Self {
        Self { whole, rest: whole }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    pub fn long(&mut self) -> Result<i64, Fault> {
        let mut zigzag = 0_u64;
        for (at, &byte) in self.rest.iter().take(10).enumerate() {
            if at == 9 && byte > 1 {
                return Err(fault("a number has more than 64 bits; the data was not written with this schema"));
            }
            zigzag |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.rest = &self.rest[at + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(cut_short())
    }

    /// The position of a union's branch or an enum's symbol among `count`.
    #[inline(always)]
    pub fn index(&mut self, count: usize, what: &str) -> Result<usize, Fault> {
        let index = self.long()?;
        usize::try_from(index)
            .ok()
            .filter(|index| *index < count)
            .ok_or_else(|| fault(format_args!("there is no {what} {index}; the data was not written with this schema")))
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*taken)
    }

    /// `size` bytes, or as many as the length before them says.
    #[inline(always)]
    pub fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8], Fault> {
        let length = match size {
            Some(size) => size,
            None => usize::try_from(self.long()?).map_err(|_| fault("a length is negative"))?,
        };
        self.take(length)
    }

    /// Like [`Self::bytes`], sharing the buffer.
    #[inline(always)]
    pub fn shared(&mut self, size: Option<usize>) -> Result<Bytes, Fault> {
        Ok(self.whole.slice_ref(self.bytes(size)?))
    }

    /// How many items the next block of an array or map holds; 0 at the end.
    pub fn block(&mut self) -> Result<u64, Fault> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes follows, for readers that skip.
            self.long()?;
        }
        Ok(count.unsigned_abs())
    }
}

#[cold]
fn cut_short() -> Fault {
    fault("the data ends too early; it was cut short, or not written with this schema")
}

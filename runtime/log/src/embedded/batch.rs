//! Kafka's record batch (magic 2, uncompressed), which is what a row of the log holds.
//!
//! The kafka-protocol crate keeps a record's headers in a map, which drops repeated names and
//! allocates for every record, so it only checks this codec in the tests.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use crc_fast::crc32_iscsi;

use crate::{Error, Record, Result};

const HEADER_BYTES: usize = 61;
const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
const MAGIC: u8 = 2;
const CHECKED_FROM: usize = 21;
const FIRST_TIMESTAMP_AT: usize = 27;
const COUNT_AT: usize = 57;

/// A batch's own timestamp is the time of its writing, by which it ages whatever its records say.
/// Offsets are relative until [`Batch::place`].
pub(super) struct BatchBuilder {
    bytes: Vec<u8>,
    count: i32,
    last_delta: i32,
    timestamp_ms: i64,
}

pub(super) struct Batch {
    pub bytes: Vec<u8>,
    pub timestamp_ms: i64,
    last_delta: i32,
}

impl BatchBuilder {
    pub fn new(timestamp_ms: i64) -> Self {
        Self { bytes: vec![0; HEADER_BYTES], count: 0, last_delta: -1, timestamp_ms }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn next_delta(&self) -> i32 {
        self.last_delta + 1
    }

    /// `headers` is called twice, since a record starts with its length.
    pub fn push<'a, H>(
        &mut self,
        delta: i32,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl Fn() -> H,
    ) where
        H: ExactSizeIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    {
        let header_count = headers().len() as i64;
        let header_bytes: usize = headers().map(|(name, value)| field_size(Some(name)) + field_size(value)).sum();
        let fields = field_size(key) + field_size(value) + varint_size(header_count) + header_bytes;
        let time_delta = timestamp_ms - self.timestamp_ms;
        let length = 1 + varint_size(time_delta) + varint_size(delta.into()) + fields;
        let out = &mut self.bytes;
        out.reserve(length + 5);
        put_varint(out, length as i64);
        out.push(0); // No attributes.
        put_varint(out, time_delta);
        put_varint(out, delta.into());
        put_field(out, key);
        put_field(out, value);
        put_varint(out, header_count);
        for (name, value) in headers() {
            put_field(out, Some(name));
            put_field(out, value);
        }
        self.count += 1;
        self.last_delta = delta;
    }

    pub fn finish(self) -> Batch {
        let Self { mut bytes, count, last_delta, timestamp_ms } = self;
        let mut header = &mut bytes[CHECKED_FROM..HEADER_BYTES];
        header.put_i16(0); // Attributes.
        header.put_i32(last_delta);
        header.put_i64(timestamp_ms);
        header.put_i64(timestamp_ms);
        header.put_bytes(0xff, 14); // No producer id, epoch or sequence.
        header.put_i32(count);
        let (length, checksum) = (bytes.len() - LENGTH_END, crc32_iscsi(&bytes[CHECKED_FROM..]));
        let mut header = &mut bytes[8..CHECKED_FROM];
        header.put_i32(length as i32);
        header.put_i32(-1); // No leader epoch.
        header.put_u8(MAGIC);
        header.put_u32(checksum);
        Batch { bytes, timestamp_ms, last_delta }
    }
}

impl Batch {
    /// Sets the base offset, which the checksum does not cover, and returns the last offset.
    pub fn place(&mut self, base_offset: i64) -> i64 {
        self.bytes[..8].copy_from_slice(&base_offset.to_be_bytes());
        base_offset + i64::from(self.last_delta)
    }
}

/// Appends the batch's records at or past `from` to `out`, as slices of `batch`.
pub(super) fn decode(topic: &Arc<str>, batch: &Bytes, from: i64, out: &mut Vec<Record>) -> Result<()> {
    try_decode(topic, batch, from, out).ok_or_else(|| {
        Error::Fatal(format!(
            "the embedded log is damaged in topic `{topic}`, at or past offset {from}: \
             restore the data folder from a backup"
        ))
    })
}

fn try_decode(topic: &Arc<str>, batch: &Bytes, from: i64, out: &mut Vec<Record>) -> Option<()> {
    let (header, mut rest) = batch.split_at_checked(HEADER_BYTES)?;
    if header[MAGIC_AT] != MAGIC || (&header[MAGIC_AT + 1..]).get_u32() != crc32_iscsi(&batch[CHECKED_FROM..]) {
        return None;
    }
    let base_offset = (&header[..]).get_i64();
    let first_timestamp = (&header[FIRST_TIMESTAMP_AT..]).get_i64();
    let count = (&header[COUNT_AT..]).get_u32() as usize;
    let share = |field: Option<&[u8]>| field.map(|field| batch.slice_ref(field));
    out.reserve(count.min(rest.len()));
    for _ in 0..count {
        let record = &mut take_field(&mut rest)??.get(1..)?;
        let timestamp_ms = first_timestamp.checked_add(take_varint(record)?)?;
        let offset = base_offset.checked_add(take_varint(record)?)?;
        if offset < from {
            continue;
        }
        let (key, value) = (share(take_field(record)?), share(take_field(record)?));
        let header_count = usize::try_from(take_varint(record)?).ok()?;
        let mut headers = Vec::with_capacity(header_count.min(record.len()));
        for _ in 0..header_count {
            headers.push((share(take_field(record)?)?, share(take_field(record)?)));
        }
        out.push(Record { topic: topic.clone(), partition: 0, offset, timestamp_ms, key, value, headers });
    }
    Some(())
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn varint_size(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

fn put_varint(out: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn take_varint(input: &mut &[u8]) -> Option<i64> {
    let mut bits = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}

fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |field| varint_size(field.len() as i64) + field.len())
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |field| field.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

/// The outer `None` is damage; the inner one is a null field.
fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_varint(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    fn sample() -> Bytes {
        let mut builder = BatchBuilder::new(1_700_000_000_000);
        builder.push(0, 1_700_000_000_000, Some(b"key"), Some(&[7; 20_000]), || {
            [(&b"a"[..], Some(&b"1"[..])), (b"b", None)].into_iter()
        });
        builder.push(1, 1_699_999_999_000, None, Some(b""), std::iter::empty);
        builder.push(300, 1_700_000_900_000, Some(b""), None, std::iter::empty);
        let mut batch = builder.finish();
        assert_eq!(batch.place(1 << 40), (1 << 40) + 300);
        batch.bytes.into()
    }

    #[test]
    fn another_implementation_reads_the_same_records() {
        let mut ours = Vec::new();
        decode(&"t".into(), &sample(), 0, &mut ours).unwrap();
        let theirs = RecordBatchDecoder::decode(&mut sample()).unwrap().records;
        assert_eq!((ours.len(), theirs.len()), (3, 3));
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            let headers: Vec<_> = theirs.headers.into_iter().map(|(name, value)| (name.into_bytes(), value)).collect();
            assert_eq!(
                (ours.offset, ours.timestamp_ms, ours.key, ours.value, ours.headers),
                (theirs.offset, theirs.timestamp, theirs.key, theirs.value, headers)
            );
        }
    }

    #[test]
    fn damage_is_noticed() {
        let mut flipped = sample().to_vec();
        flipped[500] ^= 1;
        for damaged in [flipped.into(), sample().slice(..100), sample().slice(..10)] {
            assert!(decode(&"t".into(), &damaged, 0, &mut Vec::new()).is_err());
        }
    }

    #[test]
    fn no_batch_panics_even_with_a_true_checksum() {
        let mut builder = BatchBuilder::new(1_700_000_000_000);
        builder.push(0, 1, Some(b"key"), Some(b"value"), || [(&b"a"[..], Some(&b"1"[..])), (b"b", None)].into_iter());
        builder.push(1, 2, None, None, std::iter::empty);
        lockgate_fuzz::bytes(&[&builder.finish().bytes], 20_000, |batch| {
            let mut batch = batch.to_vec();
            if let Some((start, checked)) = batch.split_at_mut_checked(CHECKED_FROM) {
                (&mut start[MAGIC_AT + 1..]).put_u32(crc32_iscsi(checked));
            }
            decode(&"t".into(), &batch.into(), 0, &mut Vec::new()).is_ok()
        });
    }
}

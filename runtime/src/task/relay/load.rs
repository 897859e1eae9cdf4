//! A parcel's records as all lanes share them, and how they lead back to the source's events.

use std::ops::Range;

use lockgate_connector::{Outcome, Receipt};
use lockgate_log::{Record, RecordBuffer, now_ms};

use crate::task::seen::Sent;
use crate::task::source::PartitionCounts;

/// What a record takes beyond its bytes, here and in a lane.
const RECORD_BYTES: usize = 384;
/// A lane's decoded values take about this many times the room of their bytes.
const DECODED_GROWTH: usize = 6;
/// So that empty parcels cannot pile up.
const PARCEL_BYTES: usize = 1024;

/// What the publisher notes of a record that no converter has written whole.
pub mod tags {
    /// For the key, and for the value: it is the source's own bytes.
    pub const OPAQUE: [u8; 2] = [1, 2];
    pub const MESSAGE: u8 = OPAQUE[0] | OPAQUE[1];
    pub const DEAD_LETTER: u8 = 4;
}

pub struct Load {
    /// They have no offsets, and partition -1 unless the source chose one.
    pub records: Vec<Record>,
    pub tags: Vec<u8>,
    pub partitions: PartitionCounts,
}

impl Load {
    pub fn weight(records: &RecordBuffer) -> usize {
        let is_decoded = records.iter().any(|record| record.tag == 0);
        let copies = if is_decoded { 1 + DECODED_GROWTH } else { 1 };
        PARCEL_BYTES + copies * records.data.len() + records.len() * RECORD_BYTES
    }

    pub fn new(buffer: RecordBuffer, partitions: PartitionCounts) -> Self {
        let (now, tags) = (now_ms(), buffer.iter().map(|record| record.tag).collect());
        let places = buffer.iter().map(|record| (-1, record.timestamp_ms.unwrap_or(now))).collect();
        Self { records: buffer.into_records(places), tags, partitions }
    }
}

/// What a batch's receipt is going to be told.
#[derive(Default)]
pub struct Tally {
    pub receipt: Option<Receipt>,
    pub undelivered: Vec<(usize, Outcome)>,
    /// In a relay: for each event, how many records it and those before it have yielded.
    pub ends: Vec<usize>,
    pub partitions: PartitionCounts,
    /// Under `deduplicate`.
    pub sent: Option<Sent>,
}

impl Tally {
    pub fn hand_back(&mut self, events: Range<usize>) {
        self.undelivered.extend(events.map(|event| (event, Outcome::Retry)));
    }

    pub(super) fn note(&mut self, record: usize, outcome: Outcome) {
        self.undelivered.push((self.ends.partition_point(|end| *end <= record), outcome));
    }

    /// An event is named once. If any of its records is to come again, so is the event.
    pub fn into_call(self) -> Option<Box<dyn FnOnce() + Send>> {
        let (receipt, mut undelivered) = (self.receipt?, self.undelivered);
        undelivered.sort_by_key(|(event, outcome)| (*event, *outcome != Outcome::Retry));
        undelivered.dedup_by_key(|(event, _)| *event);
        Some(Box::new(move || receipt(&undelivered)))
    }
}

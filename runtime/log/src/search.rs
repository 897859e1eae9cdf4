//! Looks into a topic as it was at one moment, without reading all of it.
//!
//! Only committed records count. A look waits for the transactions that were open at that moment, so
//! "no record" is never said of one that is yet to commit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Error, Log, Offsets, ReadFrom, Record, Result, Watermarks};

const BUFFER_BYTES: usize = 1 << 20;
const POLL_WAIT: Duration = Duration::from_millis(10);
/// Up to this many offsets of a partition are read in order to count their records.
const COUNTED_OFFSETS: i64 = 1000;

/// Its methods take and give one offset for each partition, in order.
pub struct Search<'a> {
    log: &'a dyn Log,
    pub topic: Arc<str>,
    pub watermarks: Vec<Watermarks>,
    /// For each look.
    patience: Duration,
}

impl<'a> Search<'a> {
    pub async fn open(log: &'a dyn Log, topic: &str, patience: Duration) -> Result<Self> {
        Ok(Self { log, topic: topic.into(), watermarks: log.watermarks(topic).await?, patience })
    }

    pub fn starts(&self) -> Vec<i64> {
        self.watermarks.iter().map(|marks| marks.start).collect()
    }

    pub fn ends(&self) -> Vec<i64> {
        self.watermarks.iter().map(|marks| marks.end).collect()
    }

    /// Where a reader with these offsets goes on; a partition that they lack is read from its start.
    pub fn places_of(&self, offsets: &Offsets) -> Vec<i64> {
        let place = |(partition, start)| offsets.get(&(self.topic.clone(), partition)).copied().unwrap_or(start);
        (0..).zip(self.starts()).map(place).collect()
    }

    /// The first record at or after each offset.
    pub async fn first_records(&self, from: &[i64]) -> Result<Vec<Option<Record>>> {
        let mut first = vec![None; self.watermarks.len()];
        let keep = |record: Record| {
            let partition = record.partition as usize;
            first[partition] = Some(record);
            false
        };
        self.scan(from, keep).await?;
        Ok(first)
    }

    /// The offset of the first record at or after each offset, or else the partition's end.
    pub async fn first_offsets(&self, from: &[i64]) -> Result<Vec<i64>> {
        let first = self.first_records(from).await?.into_iter().zip(self.ends());
        Ok(first.map(|(record, end)| record.map_or(end, |record| record.offset)).collect())
    }

    /// The offset right after the last record, from `from` on, that is not yet `reached`. Once a
    /// record of a partition is, all later ones must be.
    pub async fn boundaries(&self, from: &[i64], reached: impl Fn(&Record) -> bool + Send) -> Result<Vec<i64>> {
        let mut ranges: Vec<_> = from.iter().copied().zip(self.ends()).collect();
        while ranges.iter().any(|(low, high)| low < high) {
            let middle = |&(low, high): &(i64, i64)| if low < high { low + (high - low) / 2 } else { i64::MAX };
            let middles: Vec<i64> = ranges.iter().map(middle).collect();
            let found = self.first_records(&middles).await?;
            for (((low, high), middle), record) in ranges.iter_mut().zip(middles).zip(found) {
                match record {
                    Some(record) if !reached(&record) => *low = middle.max(record.offset) + 1,
                    _ => *high = middle.min(*high),
                }
            }
        }
        Ok(ranges.into_iter().map(|(low, _)| low).collect())
    }

    /// How many records follow. Transaction markers and compaction leave offsets without records, so
    /// a few are counted, and for many the number of offsets is given.
    pub async fn count_from(&self, from: &[i64]) -> i64 {
        let span = |(from, marks): (&i64, &Watermarks)| (marks.end - marks.start.max(*from)).max(0);
        let spans: Vec<i64> = from.iter().zip(&self.watermarks).map(span).collect();
        let if_near = |(from, span): (&i64, &i64)| if *span <= COUNTED_OFFSETS { *from } else { i64::MAX };
        let near: Vec<i64> = from.iter().zip(&spans).map(if_near).collect();
        let mut count = spans.iter().filter(|span| **span > COUNTED_OFFSETS).sum();
        let count_one = |_| {
            count += 1;
            true
        };
        match self.scan(&near, count_one).await {
            Ok(()) => count,
            Err(_) => spans.iter().sum(),
        }
    }

    /// The first records of one partition among `offsets`, of about `max_bytes`, and the offset to go on from.
    pub async fn page(&self, partition: usize, offsets: Range<i64>, max_bytes: usize) -> Result<(Vec<Record>, i64)> {
        let mut from = vec![i64::MAX; self.watermarks.len()];
        from[partition] = offsets.start;
        let (mut records, mut bytes, mut next) = (Vec::new(), 0, offsets.end);
        let keep = |record: Record| {
            let is_wanted = record.offset < offsets.end && bytes < max_bytes;
            if is_wanted {
                bytes += record.footprint();
                records.push(record);
            } else {
                next = record.offset.min(offsets.end);
            }
            is_wanted
        };
        self.scan(&from, keep).await?;
        Ok((records, next))
    }

    /// Hands over each partition's records until `wants_more` of them says no.
    async fn scan(&self, from: &[i64], mut wants_more: impl FnMut(Record) -> bool + Send) -> Result<()> {
        let (mut ends, mut places) = (BTreeMap::new(), BTreeMap::new());
        for (partition, (from, marks)) in (0..).zip(from.iter().zip(&self.watermarks)) {
            if marks.start.max(*from) < marks.end {
                ends.insert(partition, marks.end);
                places.insert((self.topic.clone(), partition), ReadFrom::Offset(marks.start.max(*from)));
            }
        }
        if ends.is_empty() {
            return Ok(());
        }
        let mut reader = self.log.reader(&places, BUFFER_BYTES).await?;
        let deadline = Instant::now() + self.patience;
        while let Some((partition, _)) = ends.first_key_value() {
            if Instant::now() > deadline {
                return Err(Error::Transient(format!(
                    "partition {partition} of topic `{}` cannot be read to its end: a transaction is still open \
                     there, or its broker is slow. Try again",
                    self.topic
                )));
            }
            for record in reader.poll(POLL_WAIT).await? {
                let partition = record.partition;
                if ends.get(&partition).is_some_and(|end| record.offset >= *end || !wants_more(record)) {
                    ends.remove(&partition);
                }
            }
            let positions = reader.positions();
            ends.retain(|partition, end| positions[&(self.topic.clone(), *partition)] < *end);
        }
        Ok(())
    }
}

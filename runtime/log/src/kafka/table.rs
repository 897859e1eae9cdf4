//! A compacted topic of ours, read as a map.
//!
//! Each look reads only what is new since the last, and holds a consumer only meanwhile. Every
//! record has a header with the format's version; a topic with any other record is not ours.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::reader::Consumer;

use super::cluster::Cluster;
use super::internal;
use crate::common::now_ms;
use crate::{Error, Offsets, Record, RecordBuffer, Result};

const FORMAT_HEADER: &str = "lockgate.format";
const FORMAT_VERSION: u32 = 1;

const BUFFER_BYTES: usize = 2 << 20;
/// A transaction's marker moves the position without ending a poll.
const POLL_WAIT: Duration = Duration::from_millis(10);
const STALL: Duration = Duration::from_secs(30);

/// One record of a table. No value removes the key.
pub(super) fn entry(topic: &Arc<str>, key: &str, value: Option<&str>) -> RecordBuffer {
    let mut buffer = RecordBuffer::default();
    buffer.push_header(FORMAT_HEADER.as_bytes(), Some(FORMAT_VERSION.to_string().as_bytes()));
    let (key, value) = (buffer.store(key.as_bytes()), value.map(|value| buffer.store(value.as_bytes())));
    buffer.push(topic, None, Some(key), value);
    buffer
}

/// The inverse of [`entry`].
pub(super) fn read_entry(topic: &str, record: &Record) -> Result<(String, Option<String>)> {
    let foreign = || not_ours(topic, "holds records that Lockgate did not write");
    let text = |bytes: &[u8]| str::from_utf8(bytes).map(str::to_owned).map_err(|_| foreign());
    let version = record.headers.iter().find(|(name, _)| name == FORMAT_HEADER).and_then(|(_, value)| value.as_deref());
    let version: u32 = text(version.ok_or_else(foreign)?)?.parse().map_err(|_| foreign())?;
    if version > FORMAT_VERSION {
        return Err(Error::Fatal(format!(
            "topic `{topic}` has format version {version}, and this Lockgate reads up to {FORMAT_VERSION}: upgrade Lockgate"
        )));
    }
    Ok((text(record.key.as_deref().ok_or_else(foreign)?)?, record.value.as_deref().map(text).transpose()?))
}

pub(super) struct Table {
    cluster: Arc<Cluster>,
    topic: Arc<str>,
    entries: BTreeMap<String, String>,
    position: i64,
    read_at_ms: i64,
    /// After this long, a tombstone that we have not read may have been compacted away.
    trusted_for_ms: i64,
}

impl Table {
    /// Creates the topic if it is missing, and refuses one that could lose entries or is another's.
    pub fn open(cluster: Arc<Cluster>, topic: Arc<str>) -> Result<Self> {
        let config = internal::prepare(&cluster, &topic)?;
        let tombstone_ms = config.get("delete.retention.ms").and_then(|ms| ms.parse::<i64>().ok());
        let trusted_for_ms = tombstone_ms.unwrap_or(0) / 2;
        let mut table = Self { cluster, topic, entries: BTreeMap::new(), position: 0, read_at_ms: 0, trusted_for_ms };
        table.read_to(End::Settled)?;
        Ok(table)
    }

    /// The entries as of the topic's present end. [`End::Written`] waits for open transactions.
    pub fn read_to(&mut self, end: End) -> Result<&BTreeMap<String, String>> {
        let now_ms = now_ms();
        let [marks] = self.cluster.watermarks(&self.topic, end)?[..] else {
            return Err(not_ours(&self.topic, "does not have exactly one partition"));
        };
        if now_ms - self.read_at_ms >= self.trusted_for_ms || !(marks.start..=marks.end).contains(&self.position) {
            self.entries.clear();
            self.position = marks.start;
        }
        if self.position < marks.end {
            self.read_until(marks.end)?;
        }
        self.read_at_ms = now_ms;
        Ok(&self.entries)
    }

    fn read_until(&mut self, end: i64) -> Result<()> {
        let partition = (self.topic.clone(), 0);
        let from = Offsets::from([(partition.clone(), self.position)]);
        let mut consumer = Consumer::open_at(self.cluster.brokers.clone(), from, BUFFER_BYTES)?;
        let mut headway = Instant::now();
        while self.position < end {
            consumer.poll(POLL_WAIT)?.into_iter().try_for_each(|record| self.apply(record))?;
            if consumer.positions[&partition] > self.position {
                (self.position, headway) = (consumer.positions[&partition], Instant::now());
            } else if headway.elapsed() > STALL {
                return Err(Error::Transient(format!(
                    "cannot read topic `{}` to its end: Kafka is slow, or has yet to time out a dead worker's transaction",
                    self.topic
                )));
            }
        }
        Ok(())
    }

    fn apply(&mut self, record: Record) -> Result<()> {
        match read_entry(&self.topic, &record)? {
            (key, Some(value)) => self.entries.insert(key, value),
            (key, None) => self.entries.remove(&key),
        };
        Ok(())
    }
}

fn not_ours(topic: &str, why: &str) -> Error {
    Error::Fatal(format!("topic `{topic}` {why}, so it is not this worker's: choose another --group-id"))
}

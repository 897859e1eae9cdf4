//! Topics, offsets and faults as Kafka has them. The embedded log follows the same model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::Record;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An outage. Drop the writer or reader, and open a new one.
    #[error("{0}")]
    Transient(String),
    /// Someone has to act; the text says how.
    #[error("{0}")]
    Fatal(String),
}

/// The next offset to read, by topic and partition.
pub type Offsets = BTreeMap<(Arc<str>, i32), i64>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopicSpec {
    /// `None` takes the log's default.
    pub partitions: Option<u32>,
    pub replication_factor: Option<u16>,
    /// Kafka's topic settings, such as `cleanup.policy`.
    pub config: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Watermarks {
    pub start: i64,
    /// One past the last offset that was written, committed or not.
    pub end: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConsumerGroup {
    pub name: String,
    pub members: usize,
    /// The topics of which a member holds a partition.
    pub assigned: BTreeSet<String>,
    pub offsets: Offsets,
}

/// A connector's Kafka client settings, under their Java names.
#[derive(Clone, Copy)]
pub struct ClientOverrides<'a> {
    pub producer: &'a BTreeMap<String, String>,
    pub consumer: &'a BTreeMap<String, String>,
    pub admin: &'a BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadFrom {
    Start,
    Offset(i64),
}

#[async_trait]
pub trait Reader: Send {
    /// Whatever is ready, up to about half the reader's buffer. It returns as soon as there is
    /// something, and with nothing after `wait`. Cancel it only to drop the reader.
    async fn poll(&mut self, wait: Duration) -> Result<Vec<Record>>;

    /// Where each partition stands after the last `poll`, past transaction markers, aborted
    /// records and compacted gaps, so that it reaches [`Watermarks::end`] when all is read.
    fn positions(&self) -> Offsets;
}

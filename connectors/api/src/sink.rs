use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use lockgate_schemas::{Datum, Value};

use crate::{Error, Origin, Result, Share};

/// A configured sink.
#[async_trait]
pub trait SinkConnector: Send + Sync {
    /// Looks for missing prerequisites. Changes nothing downstream.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether `tasks.max` sinks may run at once, on any workers, each with its own partitions and in no
    /// order among each other.
    fn shares_work(&self) -> bool {
        false
    }

    /// Whether it passes messages on unread, as to a broker. Its keys and values are then always bytes: see
    /// [`SinkRecord::payload`].
    fn takes_bytes(&self) -> bool {
        false
    }

    /// Whether its sinks have [`Sink::stored_offsets`], which the consumer group then only mirrors.
    fn keeps_offsets(&self) -> bool {
        false
    }

    /// In words, the table or collection that a topic's records go to. `None` if that depends on each record.
    fn target_of(&self, _topic: &SinkTopic) -> Option<String> {
        None
    }

    /// What a record of `topic` can undo if it comes late, as a dead letter that is sent again does.
    fn overwrites(&self, _topic: &SinkTopic) -> Overwrites {
        if self.takes_bytes() { Overwrites::SameKeyIfAny } else { Overwrites::Anything }
    }

    /// What [`Sink::stored_offsets`] would say for all tasks together, without fencing a task or changing anything.
    async fn stored_offsets(&self, _context: SinkContext) -> Result<Option<SinkOffsets>> {
        Ok(None)
    }

    /// Fences all tasks, and makes `new` the only [`Sink::stored_offsets`]. For a sink that keeps offsets.
    ///
    /// The caller may have been frozen since it read `old`, so fail unless those are still the stored ones. `None`
    /// stands for offsets that could not be read, as those of another log.
    async fn replace_offsets(&self, _context: SinkContext, _old: Option<SinkOffsets>, _new: SinkOffsets) -> Result<()> {
        Err(Error::Fatal("this sink cannot change the offsets in its target; change them there".to_owned()))
    }

    /// Opens the target. Where it can, it fences the earlier tasks that had any of its partitions: the one
    /// of the same share, and all of another count.
    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>>;
}

/// Which other records of its topic a record can overwrite in the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrites {
    /// Each is appended.
    Nothing,
    /// Those with its key. One without a key stands alone, as a message does.
    SameKeyIfAny,
    /// Those with its key. One without a key can concern any row, as a truncate does.
    SameKey,
    /// Rows are not found by the record's key.
    Anything,
}

#[derive(Debug, Clone)]
pub struct SinkContext {
    pub connector: String,
    /// Identifies the log. Offsets that were stored for another one mean nothing here.
    pub log_id: String,
    /// The partitions that the sink is given.
    pub share: Share,
    /// For each task that the connector has ever had, the last that [`Sink::take_memo`] gave.
    pub memos: Vec<serde_json::Value>,
    /// In a relay, that of its source.
    pub origin: Option<Arc<dyn Origin>>,
}

/// The next offset to read, by topic and partition.
pub type SinkOffsets = BTreeMap<(Arc<str>, i32), i64>;

/// A running sink. Dropping it abandons what is unfinished.
#[async_trait]
pub trait Sink: Send {
    /// Where to resume, if the sink keeps offsets in its target; a partition that is not listed
    /// starts at its beginning. With `None` the log's consumer group decides.
    fn stored_offsets(&self) -> Option<SinkOffsets> {
        None
    }

    /// In words, how an operator makes the sink forget `stored_offsets`.
    fn reset_advice(&self) -> Option<String> {
        None
    }

    /// Whether anything that it has finished since the last call is best not written twice. The offsets
    /// then go to the consumer group before the next batch, so that a crash repeats at most one.
    fn minds_replay(&mut self) -> bool {
        false
    }

    /// What later tasks must know of the target, if that has changed since the last call. It is stored
    /// before the consumer group passes the records that changed it, and outlasts a reset of the offsets.
    fn take_memo(&mut self) -> Option<serde_json::Value> {
        None
    }

    /// How to ask whether the target has consumers, if it can tell.
    fn demand(&self) -> Option<Arc<dyn Demand>> {
        None
    }

    /// Accepts a batch and finishes it later. The runtime reads and decodes the next batch
    /// meanwhile, but awaits this one's completion before it calls again.
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion>;
}

/// Lets a source leave its messages where they are while nobody would take them on the far side.
#[async_trait]
pub trait Demand: std::fmt::Debug + Send + Sync {
    /// Whether the place where records of `topic` go has a consumer now. Called beside [`Sink::write`].
    async fn has_consumers(&self, topic: &str) -> Result<bool>;
}

/// Yields the records that were not delivered, each once, by index; all others are durable. They
/// come in the order in which they should be offered again, which keeps each partition's order. A
/// sink that keeps order delivers up to the first refused record, and reports the rest as `Retry`.
pub type Completion = BoxFuture<'static, Result<Vec<(usize, Outcome)>>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The record itself is at fault, for this reason.
    Refused(String),
    /// Not written; to be offered again.
    Retry,
}

#[derive(Debug, Clone)]
pub struct SinkBatch {
    /// In offset order within each partition. May be empty, to move offsets alone.
    pub records: Arc<[SinkRecord]>,
    /// Where each partition stands once all of `records` are delivered; it also passes records
    /// that were dead-lettered. After a refusal, only the delivered records' own offsets count.
    pub offsets: SinkOffsets,
}

impl SinkBatch {
    /// What the [`Completion`] of a sink that keeps order yields, once it has delivered all before `index`.
    pub fn refuse(&self, index: usize, cause: String) -> Vec<(usize, Outcome)> {
        let rest = (index + 1..self.records.len()).map(|later| (later, Outcome::Retry));
        [(index, Outcome::Refused(cause))].into_iter().chain(rest).collect()
    }
}

#[derive(Debug, Clone)]
pub struct SinkRecord {
    pub topic: Arc<SinkTopic>,
    pub partition: i32,
    /// In a relay, a sink that takes bytes gets a negative one. It tells a record from the others of its task, and
    /// holds until the source gives that record again.
    pub offset: i64,
    pub timestamp_ms: i64,
    pub key: Option<Datum>,
    /// `None` is a tombstone.
    pub value: Option<Datum>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

fn bytes_of(datum: &Option<Datum>) -> Option<&Bytes> {
    match &datum.as_ref()?.value {
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

impl SinkRecord {
    /// The value, for a sink that [takes bytes](SinkConnector::takes_bytes). `None` is a tombstone.
    pub fn payload(&self) -> Option<&Bytes> {
        bytes_of(&self.value)
    }

    /// The key, for such a sink.
    pub fn key_bytes(&self) -> Option<&Bytes> {
        bytes_of(&self.key)
    }

    /// The last header of that name; empty if it is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.headers.iter().rev().find(|(other, _)| other == name.as_bytes())?;
        Some(value.as_deref().unwrap_or_default())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SinkTopic {
    /// As transforms left it. The target follows this name.
    pub name: Arc<str>,
    /// The topic that was read. Offsets, order and whatever identifies a record follow this one.
    pub original: Arc<str>,
    /// Of the original.
    pub partitions: usize,
    /// The name and version of the contract that is read through this topic.
    pub contract: Option<(String, u32)>,
    /// That contract is of events: a record never replaces another of its key.
    pub events: bool,
}

impl SinkTopic {
    /// A topic of no contract, under its own name.
    pub fn new(name: impl Into<Arc<str>>, partitions: usize) -> Self {
        let name = name.into();
        Self { original: name.clone(), name, partitions, contract: None, events: false }
    }
}

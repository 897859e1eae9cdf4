use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use lockgate_schemas::{Change, Position, Schema, Table, Value};
use serde_json::Value as Json;

use crate::transform::Record;
use crate::{Demand, Error, Outcome, Reread, RereadChunk, Result, Rewrite, Share, Signal};

/// A configured source. Only `open` is needed by a queue; the rest serves databases.
#[async_trait]
pub trait SourceConnector: Send + Sync {
    /// Connect's source partition: with the connector's name, the key of its offset.
    fn partition(&self) -> Json;

    /// The partition that the REST API shows and takes, where the original's is another.
    fn shown_partition(&self) -> Json {
        self.partition()
    }

    /// A stored offset as the REST API shows it: in the original's shape, such that the original
    /// would go on from it with no gap.
    fn shown_offset(&self, stored: &Json) -> Result<Json> {
        Ok(stored.clone())
    }

    /// Turns an offset in the shown shape, which an operator gives for a stopped connector, into one
    /// to store in place of `stored`. It refuses one that the source could not go on from, and changes
    /// nothing upstream.
    async fn adopt_offset(&self, given: Json, _stored: Option<&Json>, _needs: &Needs) -> Result<Adopted> {
        Ok(Adopted { offset: Some(given), notes: Vec::new() })
    }

    /// What only one connector may use at a time, in words, such as a replication slot.
    fn exclusive_resource(&self) -> Option<String> {
        None
    }

    /// Whether `tasks.max` sources may run at once, on any workers. They compete for messages or divide the work
    /// by [`SourceContext::share`], and each has an offset of its own.
    fn shares_work(&self) -> bool {
        false
    }

    /// For tasks that divide partitions: one offset out of all that they have stored, also under another
    /// `tasks.max`. Each task then starts from it, and it is what the REST API shows and changes.
    fn merge_offsets(&self, _of_tasks: &[Json]) -> Result<Option<Json>> {
        Ok(None)
    }

    /// Whether others get the messages too, as from a topic or an exchange. Only such a message may be left out,
    /// as an echo or at a hop limit: one from a queue would be lost.
    fn reads_copies(&self) -> bool {
        false
    }

    /// For a source that reads topics which its own records could be written to.
    fn origin(&self) -> Option<Arc<dyn Origin>> {
        None
    }

    /// Whether it is an outbox, which notes upstream what each destination has. A relay opens one [`Source`] for
    /// each [`SourceContext::destination`], runs them apart, stores no offset, and leaves refusals to the receipt.
    fn tracks_destinations(&self) -> bool {
        false
    }

    /// Of an outbox: up to `limit` events that have used up their attempts, in the order of their ids, from the one
    /// that follows the id `after`.
    async fn failed_events(&self, _after: Option<&str>, _limit: usize) -> Result<Vec<FailedEvent>> {
        Ok(Vec::new())
    }

    /// Has the failed events of these ids sent again, or all with `None`, and says how many there were.
    async fn resend(&self, _ids: Option<&[String]>) -> Result<u64> {
        Ok(0)
    }

    /// The captured tables as they are now. Changes nothing upstream.
    async fn describe(&self) -> Result<Vec<Arc<Table>>> {
        Ok(Vec::new())
    }

    /// The collection that would be captured under `topic` once it is made.
    fn table_to_come(&self, _topic: &str) -> Option<Arc<Table>> {
        None
    }

    /// Rows or documents of the table whose [`Table::topic`] is `topic`, all of one shape: up to `limit`,
    /// or all. It holds only a few at a time, and changes nothing upstream.
    async fn sample(
        &self,
        topic: &str,
        _needs: &Needs,
        _limit: Option<usize>,
    ) -> Result<BoxStream<'static, Result<Change>>> {
        Err(Error::Fatal(format!("this source cannot sample {topic}")))
    }

    /// Looks for missing prerequisites, and names every one. Changes nothing upstream.
    async fn check(&self, _needs: &Needs) -> Result<()> {
        Ok(())
    }

    /// What waits upstream. Asked every few seconds while no task runs, and when someone looks at the figures.
    async fn backlog(&self) -> Option<Backlog> {
        None
    }

    /// About how many rows each used table has, by [`Table::topic`], to set a snapshot's progress against.
    async fn estimated_rows(&self, _needs: &Needs) -> Result<BTreeMap<String, u64>> {
        Ok(BTreeMap::new())
    }

    /// Where a stored offset stands, and in the changes of which table, given its [`Table::topic`].
    fn place(&self, _offset: &Json, _topic: &str) -> Option<Place> {
        None
    }

    /// Prepares the form that `table`'s changes take on its raw topic.
    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
        Err(Error::Fatal(format!("this source has no raw form for {}", table.topic)))
    }

    /// A topic of the worker's log whose records steer re-reads. The runtime looks at it between two
    /// polls, so an idle source returns `SourceBatch::default()` every second or so.
    fn signal_topic(&self) -> Option<&str> {
        None
    }

    /// What a record of that topic asks, given what [`Self::describe`] now says.
    fn read_signal(&self, _key: &[u8], _value: &[u8], _tables: &[Arc<Table>]) -> Option<Signal> {
        None
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>>;
}

/// Keeps records from going round without end.
pub trait Origin: std::fmt::Debug + Send + Sync {
    /// Fails if the source reads `topic` in the Kafka cluster of this id. Asked before a first record is written there.
    fn check_target(&self, cluster: &str, topic: &str) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct Adopted {
    /// `None` if the source has to start as a new one would.
    pub offset: Option<Json>,
    /// What the operator should know, such as that a snapshot starts again.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Backlog {
    /// In words, for an operator.
    pub note: String,
    /// What the upstream keeps for this source, such as WAL.
    pub bytes: Option<u64>,
    pub messages: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Place {
    pub position: Position,
    /// The same for two connectors only if they capture the very same table. `None` if it does not exist.
    pub table: Option<String>,
    /// Connectors on one database give a change the same position, and not only the same commit.
    pub counts_alike: bool,
}

#[derive(Debug, Clone)]
pub struct SourceContext {
    pub connector: String,
    pub share: Share,
    /// The last offset that became durable; `None` on the first start.
    pub offset: Option<Json>,
    pub needs: Needs,
    /// How many bytes the source may hold between its upstream and `poll`.
    pub buffer_bytes: usize,
    /// If the offset's position is lost, go on from the present with [`Event::Recovered`], and do not fail.
    pub recover: bool,
    pub tenure: Arc<dyn Tenure>,
    /// For a source that [tracks destinations](SourceConnector::tracks_destinations).
    pub destination: Option<Destination>,
    /// Of a relay whose every destination can tell. It has consumers if any of them has.
    pub demand: Option<Arc<dyn Demand>>,
}

/// The one destination that an outbox's source reads for.
#[derive(Debug, Clone)]
pub struct Destination {
    pub name: String,
    /// Every enabled destination, this one included.
    pub all: Vec<String>,
    /// It also gets the finished events that were made since then, in milliseconds since 1970.
    pub since_ms: Option<i64>,
}

/// An outbox's event that a destination has refused too often.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedEvent {
    pub id: String,
    pub topic: Option<String>,
    /// The destinations that have it.
    pub processed: Vec<String>,
    /// The latest refusals, each with its destination.
    pub reasons: Vec<String>,
}

/// A task's right to run. Its predecessor may be frozen or cut off, and still hold things upstream.
#[async_trait]
pub trait Tenure: std::fmt::Debug + Send + Sync {
    /// The same for all tasks of this connector, on any worker, and for those of no other.
    fn owner(&self) -> &str;

    /// Succeeds only if no successor had started when it was called.
    async fn prove(&self) -> Result<()>;
}

/// What the outputs use, so that a source reads no more than that.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// Raw topics are written: every column of every captured table is used.
    pub raw: bool,
    /// What contracts use, by [`Table::topic`].
    pub tables: BTreeMap<String, TableNeeds>,
}

#[derive(Debug, Clone, Default)]
pub struct TableNeeds {
    /// May name columns that the table does not have, or not yet. `None` means all.
    pub columns: Option<BTreeSet<String>>,
    /// A contract reads old rows, which a source of documents sends only on request.
    pub old_rows: bool,
}

impl Needs {
    pub fn uses_table(&self, topic: &str) -> bool {
        self.raw || self.tables.contains_key(topic)
    }

    pub fn uses_column(&self, topic: &str, column: &str) -> bool {
        let uses = |table: &TableNeeds| table.columns.as_ref().is_none_or(|columns| columns.contains(column));
        self.raw || self.tables.get(topic).is_some_and(uses)
    }
}

/// A running source. Dropping it ends its connections and threads.
#[async_trait]
pub trait Source: Send {
    /// Waits for the next batch; `None` once the source is finished for good. A source keeps its
    /// upstream alive however long the runtime takes to call again. The runtime cancels this call
    /// only to drop the source.
    async fn poll(&mut self) -> Result<Option<SourceBatch>>;

    /// The offset that resumes right after `change`, which is from the latest batch, so that the
    /// runtime can keep the start of a batch and stop. `None` if there is none, as in a snapshot.
    fn offset_after(&self, _change: &Change) -> Option<Json> {
        None
    }

    /// How many partitions the records of `topic` are read from, if the upstream has any. [`Record::partition`]
    /// then tells where a record was, and is kept only in a topic that has as many.
    fn partitions_of(&self, _topic: &str) -> Option<usize> {
        None
    }

    /// Where the source stands after the latest batch: no change so far is after it, and no later
    /// one is before it.
    fn position(&self) -> Position {
        Position::default()
    }

    /// Starts reading a table again beside the stream; it comes as [`Event::Reread`] chunks, each
    /// alone in its batch. Without a cursor the first is empty, and comes once the stream has caught
    /// up with this moment.
    fn reread(&mut self, request: Reread) -> Result<()> {
        Err(Error::Fatal(format!("this source cannot read {} again", request.topic)))
    }

    /// Gives up a re-read. No later batch has a chunk of it, and its id is free again.
    fn cancel_reread(&mut self, _id: u64) {}
}

/// Events in order. A truncate is always the only change in its batch. A batch may be empty and
/// only move the offset.
#[derive(Default)]
pub struct SourceBatch {
    pub events: Vec<Event>,
    /// Resumes after these events; stored in one transaction with what they yield. `None` keeps
    /// the offset before it.
    pub offset: Option<Json>,
    pub receipt: Option<Receipt>,
    /// More can be had at once, so the runtime need not commit yet.
    pub more: bool,
}

/// Called once the batch and all before it are durable, with the events that were not delivered
/// (by index). It is dropped uncalled if the task ends first. The closure is the source's own
/// token: this is where it confirms a position or acknowledges messages upstream. It must not block.
pub type Receipt = Box<dyn FnOnce(&[(usize, Outcome)]) + Send>;

#[derive(Debug)]
pub enum Event {
    Change(Change),
    /// An existing row that is read for its raw topic alone.
    RawRow(Change),
    Message(Message),
    /// A record with its own topic and schemas, for the transforms and the converters. Keep each
    /// schema's `Arc`: what is prepared for it is found by its address.
    Record(Box<Record>),
    /// What the source could not make a record of, and why. It stops the task, or is the key and the
    /// value of a dead letter. A task that stops keeps none of the batch, so let it come first.
    Unreadable(Box<Message>, String),
    Reread(RereadChunk),
    /// A raw re-read has ended early, and its id is free again.
    RereadFailed {
        id: u64,
        cause: String,
    },
    /// It comes before the change that carries it.
    Signal(Signal),
    /// Changes to this table were missed, so its contracts must be filled anew. It comes before the
    /// changes of the first batch whose offset no longer tells of the loss.
    Gap {
        /// The table's [`Table::topic`].
        topic: String,
    },
    /// A [`Self::Gap`] in one column alone.
    Rewritten(Rewrite),
    /// A [`Self::Gap`] in every table: the position was lost, for this cause. The source itself reads
    /// again into raw topics. It comes no later than the first offset.
    Recovered(String),
    /// All that is amiss while the source goes on, for the task's status. Replaces the last list.
    Warnings(Vec<String>),
    /// A full read of every used table begins, and stands in for all history before it: the first
    /// snapshot, or a new one after the position was lost. Not sent when a snapshot resumes.
    SnapshotStarted,
    /// That read is complete.
    SnapshotFinished,
}

/// Opaque bytes from a queue.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub topic: Arc<str>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

/// The raw form of one table's changes, such as Debezium's envelope.
pub trait RawView: Send {
    /// `None` for a keyless table.
    fn key_schema(&self) -> Option<Arc<Schema>>;

    /// `None` if each value has its own, which [`Self::value_schema_of`] tells.
    fn value_schema(&self) -> Option<Arc<Schema>>;

    /// Asked before each `write`, only of a view without a [`Self::value_schema`]. `None` if
    /// `change` yields no value. Its encoder is kept for as long as the view keeps the schema.
    fn value_schema_of(&mut self, _change: &Change) -> Result<Option<Arc<Schema>>> {
        Ok(None)
    }

    /// Hands `output` the records that `change` becomes. It may take the change's rows, but leaves
    /// its position alone.
    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()>;
}

pub trait RawOutput {
    /// No `value` makes a tombstone.
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<()>;

    /// The same for a record whose first two fields, the rows, the output may take rather than copy.
    fn envelope(&mut self, key: Option<&Value>, value: &mut Value, headers: &[Header<'_>]) -> Result<()> {
        self.record(key, Some(value), headers)
    }
}

pub type Header<'a> = (&'a str, &'a [u8]);

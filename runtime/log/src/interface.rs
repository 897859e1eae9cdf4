use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    ClientOverrides, ConsumerGroup, Offsets, ReadFrom, Reader, RecordBuffer, Result, SharedState, TopicSpec, Watermarks,
};

/// Starts the name of a topic that is the runtime's own: it is in no list, and no reader's pattern takes it.
pub const HIDDEN_PREFIX: &str = "__lockgate.";

/// Keys of the worker's state with their new values. `None` removes the key.
pub type StateEntries = BTreeMap<String, Option<String>>;

#[async_trait]
pub trait Log: Send + Sync {
    /// The Kafka cluster's id, or one that was made with the data folder.
    fn id(&self) -> &str;

    /// Tells apart the clusters of workers that share one Kafka.
    fn group(&self) -> &str {
        ""
    }

    /// This log as a connector with its own client settings uses it. `None` if they change nothing.
    fn with_clients(&self, _overrides: ClientOverrides<'_>) -> Option<Arc<dyn Log>> {
        None
    }

    /// Creates the topic if it is missing; an existing one keeps its settings. A name that Kafka
    /// would refuse is refused by both logs.
    async fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()>;

    /// Removes a topic with its records. It need not exist.
    async fn delete_topic(&self, name: &str) -> Result<()>;

    /// The bytes that a topic's records take, if the log can tell.
    async fn topic_bytes(&self, _name: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The settings in force for a topic.
    async fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>>;

    /// Every topic but the internal ones, with its number of partitions.
    async fn topics(&self) -> Result<BTreeMap<String, usize>>;

    /// The same, for those who ask all the time. It may be a second old, but is no older than this
    /// log's last `ensure_topic`, `delete_topic` or `reader`.
    async fn recent_topics(&self) -> Result<Arc<BTreeMap<String, usize>>> {
        self.topics().await.map(Arc::new)
    }

    /// The ids of the named topics, as recent as [`Log::recent_topics`]. A topic that is deleted and
    /// created again has another. Topics that are missing, or whose broker gives no ids, are left out.
    async fn topic_ids(&self, names: &[String]) -> Result<BTreeMap<String, String>>;

    /// For each partition in order; empty if there is no such topic.
    async fn watermarks(&self, topic: &str) -> Result<Vec<Watermarks>>;

    /// Fences every earlier writer of this name, and settles what it left open. A call that is
    /// cancelled never fences the writer of a later call.
    async fn writer(&self, name: &str, options: WriterOptions) -> Result<Box<dyn Writer>>;

    /// The last committed offset under `key`. After `writer`, that includes all its predecessors'.
    async fn source_offset(&self, key: &str) -> Result<Option<String>>;

    /// Reads committed records only. A position that the log no longer has, or never had, is a
    /// fatal error, never a jump. `buffer_bytes` bounds what the reader holds.
    async fn reader(&self, from: &BTreeMap<(Arc<str>, i32), ReadFrom>, buffer_bytes: usize) -> Result<Box<dyn Reader>>;

    /// The groups with offsets or members on any of `topics`, telling only of those topics. None on a
    /// log that has no outside consumers.
    async fn consumer_groups(&self, _topics: &[String]) -> Result<Vec<ConsumerGroup>> {
        Ok(Vec::new())
    }

    async fn group_offsets(&self, group: &str, topics: &[String]) -> Result<Offsets>;

    async fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<()>;

    /// Forgets the group's offsets in every topic, if it has any.
    async fn delete_group_offsets(&self, group: &str) -> Result<()>;

    /// Forgets the group's offsets in these partitions, and touches no other.
    async fn delete_partition_offsets(&self, group: &str, partitions: &[(Arc<str>, i32)]) -> Result<()>;

    /// Declares which topics a group reads, as regular expressions over whole names, in place of
    /// what it declared before. The embedded log keeps what such a group has not read, also in
    /// topics that appear later. No patterns ends the claim, and keeps the offsets.
    async fn register_reader(&self, group: &str, topic_patterns: &[String]) -> Result<()>;

    /// Since when the log has kept, without a break, all of `topic` that `group` has yet to read.
    /// `None` if it does not keep it.
    async fn kept_since_ms(&self, group: &str, topic: &str) -> Result<Option<i64>>;

    /// The worker's state (configs, schemas, contracts) under keys that start with `prefix`, as far as
    /// this worker has read it.
    async fn load_state(&self, prefix: &str) -> Result<BTreeMap<String, String>>;

    /// Durable on return. After an error, all of the entries may have been written, or none.
    /// Of workers that share the state, only the one that leads can.
    async fn put_states(&self, entries: StateEntries) -> Result<()>;

    async fn put_state(&self, key: &str, value: Option<&str>) -> Result<()> {
        self.put_states([(key.to_owned(), value.map(str::to_owned))].into()).await
    }

    /// How several workers share the state. `None` if only one can open the log.
    fn shared(&self) -> Option<Arc<SharedState>> {
        None
    }
}

#[derive(Debug, Clone)]
pub struct WriterOptions {
    /// Bounds what the writer holds in memory, the Kafka client's queue included.
    pub buffer_bytes: usize,
    /// Kafka producer settings under their Java names, which the embedded log has no use for.
    pub producer: BTreeMap<String, String>,
}

/// Writes one transaction at a time. Its calls block: give it a thread of its own.
/// After an error, or when it is dropped, the open transaction is lost as a whole.
pub trait Writer: Send {
    /// The largest record, with its key and headers, that `topic` takes.
    fn max_record_bytes(&self, topic: &str) -> Result<usize>;

    /// Why the log takes no more of `records` for now, in words that name the reader that is
    /// behind. The caller commits, waits and asks again; `append` itself does not hold back.
    fn held_back(&self, records: &RecordBuffer) -> Result<Option<String>>;

    /// Adds to the open transaction, beginning one if need be. The topics must exist.
    fn append(&mut self, records: &RecordBuffer) -> Result<()>;

    /// Makes the appended records and a source offset (key, value) durable together. An offset
    /// without a value is removed.
    fn commit(&mut self, offset: Option<(&str, Option<&str>)>) -> Result<()>;
}

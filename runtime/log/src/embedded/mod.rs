//! The embedded log: one SQLite database in the data folder, with one partition to a topic.

mod batch;
mod claims;
mod compaction;
mod folder;
mod policy;
mod reader;
mod store;
#[cfg(test)]
mod tests;
mod topic;
mod upkeep;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use self::reader::EmbeddedReader;
use self::store::Store;
use self::upkeep::UpkeepThread;
use self::writer::EmbeddedWriter;
use crate::common::blocking;
use crate::guard::Guarded;
use crate::succession::Succession;
use crate::{Log, Offsets, ReadFrom, Reader, Result, StateEntries, TopicSpec, Watermarks, Writer, WriterOptions};

#[derive(Debug, Clone, Copy)]
pub struct EmbeddedOptions {
    /// Writers are held back from the topics of a registered reader that has more than this unread.
    pub max_backlog_bytes: u64,
}

/// Creates `dir` if need be. It stays locked until the log and its writers and readers are dropped.
pub async fn open_embedded(dir: &Path, options: EmbeddedOptions) -> Result<Arc<dyn Log>> {
    let dir = dir.to_owned();
    let store = Arc::new(blocking(move || Store::open(&dir)).await?);
    let _upkeep = UpkeepThread::start(store.clone())?;
    Ok(Arc::new(EmbeddedLog { store, options, writers: Succession::default(), _upkeep }))
}

struct EmbeddedLog {
    store: Arc<Store>,
    options: EmbeddedOptions,
    writers: Succession,
    _upkeep: UpkeepThread,
}

impl EmbeddedLog {
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Store>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || work(store)).await
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    fn id(&self) -> &str {
        &self.store.id
    }

    async fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()> {
        let (name, config) = (name.to_owned(), spec.config.clone());
        self.with_store(move |store| store.ensure_topic(&name, &config)).await
    }

    async fn delete_topic(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.with_store(move |store| store.delete_topic(&name)).await
    }

    async fn topic_bytes(&self, name: &str) -> Result<Option<u64>> {
        let name = name.to_owned();
        self.with_store(move |store| store.topic_bytes(&name)).await
    }

    async fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.store.topic(name)?.policy.config.clone())
    }

    async fn topics(&self) -> Result<BTreeMap<String, usize>> {
        Ok(self
            .store
            .topics()
            .iter()
            .filter(|topic| !topic.is_hidden())
            .map(|topic| (topic.name.to_string(), 1))
            .collect())
    }

    async fn topic_ids(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        let topics = names.iter().filter_map(|name| self.store.find_topic(name));
        Ok(topics.map(|topic| (topic.name.to_string(), topic.id.to_string())).collect())
    }

    async fn watermarks(&self, topic: &str) -> Result<Vec<Watermarks>> {
        let topic = topic.to_owned();
        self.with_store(move |store| store.watermarks(&topic)).await
    }

    async fn writer(&self, name: &str, _: WriterOptions) -> Result<Box<dyn Writer>> {
        let (turn, max_backlog_bytes) = (self.writers.next_turn(name), self.options.max_backlog_bytes);
        let open = move |store| turn.take(|name| Ok(EmbeddedWriter::new(store, name.to_owned(), max_backlog_bytes)));
        Ok(Box::new(Guarded::new(self.with_store(open).await?)))
    }

    async fn source_offset(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        self.with_store(move |store| store.source_offset(&key)).await
    }

    async fn reader(&self, from: &BTreeMap<(Arc<str>, i32), ReadFrom>, buffer_bytes: usize) -> Result<Box<dyn Reader>> {
        let from = from.clone();
        Ok(Box::new(self.with_store(move |store| EmbeddedReader::open(store, &from, buffer_bytes)).await?))
    }

    async fn group_offsets(&self, group: &str, topics: &[String]) -> Result<Offsets> {
        let (group, topics) = (group.to_owned(), topics.to_vec());
        self.with_store(move |store| store.group_offsets(&group, &topics)).await
    }

    async fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<()> {
        let (group, offsets) = (group.to_owned(), offsets.clone());
        self.with_store(move |store| store.commit_group_offsets(&group, &offsets)).await
    }

    async fn delete_group_offsets(&self, group: &str) -> Result<()> {
        let group = group.to_owned();
        self.with_store(move |store| store.delete_group_offsets(&group)).await
    }

    async fn delete_partition_offsets(&self, group: &str, partitions: &[(Arc<str>, i32)]) -> Result<()> {
        let (group, partitions) = (group.to_owned(), partitions.to_vec());
        self.with_store(move |store| store.delete_partition_offsets(&group, &partitions)).await
    }

    async fn register_reader(&self, group: &str, topic_patterns: &[String]) -> Result<()> {
        let (group, patterns) = (group.to_owned(), topic_patterns.to_vec());
        self.with_store(move |store| store.register_reader(&group, &patterns)).await
    }

    async fn kept_since_ms(&self, group: &str, topic: &str) -> Result<Option<i64>> {
        let (group, topic) = (group.to_owned(), topic.to_owned());
        self.with_store(move |store| store.kept_since_ms(&group, &topic)).await
    }

    async fn load_state(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let prefix = prefix.to_owned();
        self.with_store(move |store| store.load_state(&prefix)).await
    }

    async fn put_states(&self, entries: StateEntries) -> Result<()> {
        self.with_store(move |store| store.put_states(&entries)).await
    }
}

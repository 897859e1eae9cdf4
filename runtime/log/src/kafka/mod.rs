//! The log on Kafka, for one worker to a group id. librdkafka's calls block, so all of them are
//! made off the async threads.

mod admin;
mod client;
mod cluster;
mod connect;
mod failure;
mod groups;
mod internal;
mod producer;
mod reader;
mod security;
mod settings;
mod state;
mod table;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{FairMutex, Mutex};

use self::admin::{Admin, End};
use self::client::Detached;
use self::cluster::Cluster;
pub use self::connect::CONNECT_STORES;
use self::reader::{Consumer, KafkaReader};
pub use self::settings::check_producer_settings;
use self::state::State;
use self::table::Table;
use self::writer::KafkaWriter;
use crate::common::blocking;
use crate::guard::Guarded;
use crate::succession::Succession;
use crate::{ConsumerGroup, Log, Offsets, ReadFrom, Reader, Result, TopicSpec, Watermarks, Writer, WriterOptions};

#[derive(Clone)]
pub struct KafkaOptions {
    pub bootstrap_servers: String,
    /// Begins the names of the internal topics and the transactional ids.
    pub group_id: String,
    /// The whole worker config. Kafka's client settings in it go by their Java names.
    pub settings: BTreeMap<String, String>,
}

/// Fences any other worker with the same group id.
pub async fn open_kafka(options: KafkaOptions) -> Result<Arc<dyn Log>> {
    let parts = blocking(move || Parts::open(&options).map(Detached::new)).await?;
    Ok(Arc::new(KafkaLog { parts, writers: Succession::default() }))
}

struct KafkaLog {
    parts: Detached<Parts>,
    writers: Succession,
}

struct Parts {
    cluster: Arc<Cluster>,
    state: FairMutex<State>,
    offsets: Mutex<Table>,
}

impl Parts {
    fn open(options: &KafkaOptions) -> Result<Self> {
        let cluster = Arc::new(Cluster::connect(options)?);
        connect::refuse_if_owned(&cluster)?;
        // Both topics are vetted before anything is written or anyone is fenced.
        let state = Table::open(cluster.clone(), cluster.state_topic.clone())?;
        let offsets = Table::open(cluster.clone(), cluster.offsets_topic.clone())?;
        Ok(Self { state: State::take_over(cluster.clone(), state)?.into(), offsets: offsets.into(), cluster })
    }

    fn writer(&self, name: &str, options: &WriterOptions) -> Result<KafkaWriter> {
        let cluster = &self.cluster;
        let properties = cluster.settings.producer(&options.producer)?;
        // A worker that was replaced must not fence the writers of its successor.
        self.state.lock().check_owner()?;
        let mut id = format!("{}-{name}", cluster.group_id);
        if lockgate_failpoints::fencing_is_off() {
            id += &uuid::Uuid::new_v4().to_string();
        }
        KafkaWriter::open(cluster.clone(), id, cluster.offsets_topic.clone(), properties, options.buffer_bytes)
    }
}

impl KafkaLog {
    async fn with_parts<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Parts) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let parts = self.parts.get().clone();
        blocking(move || work(&parts)).await
    }
}

#[async_trait]
impl Log for KafkaLog {
    fn id(&self) -> &str {
        &self.parts.get().cluster.id
    }

    fn group(&self) -> &str {
        &self.parts.get().cluster.group_id
    }

    async fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()> {
        self.parts.get().cluster.check_not_internal(name)?;
        let (name, spec) = (name.to_owned(), spec.clone());
        self.with_parts(move |parts| parts.cluster.ensure_topic(&name, &spec)).await
    }

    async fn delete_topic(&self, name: &str) -> Result<()> {
        self.parts.get().cluster.check_not_internal(name)?;
        let name = name.to_owned();
        self.with_parts(move |parts| parts.cluster.delete_topic(&name)).await
    }

    async fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let name = name.to_owned();
        self.with_parts(move |parts| parts.cluster.topic_config(&name)).await
    }

    async fn topics(&self) -> Result<BTreeMap<String, usize>> {
        let mut topics = self.with_parts(|parts| parts.cluster.ask("list the topics", Admin::topics)).await?;
        topics.retain(|name, _| !self.parts.get().cluster.is_internal(name));
        Ok(topics)
    }

    async fn topic_ids(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names = names.to_vec();
        self.with_parts(move |parts| parts.cluster.ask("read the topics' ids", |admin| admin.topic_ids(&names))).await
    }

    async fn watermarks(&self, topic: &str) -> Result<Vec<Watermarks>> {
        let topic = topic.to_owned();
        self.with_parts(move |parts| parts.cluster.watermarks(&topic, End::Written)).await
    }

    async fn writer(&self, name: &str, options: WriterOptions) -> Result<Box<dyn Writer>> {
        let turn = self.writers.next_turn(name);
        let writer = self.with_parts(move |parts| turn.take(|name| parts.writer(name, &options))).await?;
        Ok(Box::new(Guarded::new(writer)))
    }

    async fn source_offset(&self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        self.with_parts(move |parts| Ok(parts.offsets.lock().read_to(End::Written)?.get(&key).cloned())).await
    }

    async fn reader(&self, from: &BTreeMap<(Arc<str>, i32), ReadFrom>, buffer_bytes: usize) -> Result<Box<dyn Reader>> {
        let from = from.clone();
        let open =
            move |parts: &Parts| Consumer::open(parts.cluster.clone(), &from, buffer_bytes).map(KafkaReader::new);
        Ok(Box::new(self.with_parts(open).await?))
    }

    async fn consumer_groups(&self, topics: &[String]) -> Result<Vec<ConsumerGroup>> {
        let topics = topics.to_vec();
        self.with_parts(move |parts| parts.cluster.consumer_groups(&topics)).await
    }

    async fn group_offsets(&self, group: &str, topics: &[String]) -> Result<Offsets> {
        let group = group.to_owned();
        let list = move |parts: &Parts| {
            parts.cluster.ask(format_args!("read the offsets of group `{group}`"), |admin| admin.group_offsets(&group))
        };
        let mut offsets = self.with_parts(list).await?;
        offsets.retain(|(topic, _), _| topics.iter().any(|wanted| **wanted == **topic));
        Ok(offsets)
    }

    async fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let (group, offsets) = (group.to_owned(), offsets.clone());
        self.with_parts(move |parts| {
            let commit = |admin: &Admin| admin.commit_group_offsets(&group, &offsets);
            parts.cluster.ask(format_args!("commit the offsets of group `{group}`"), commit)
        })
        .await
    }

    async fn delete_group_offsets(&self, group: &str) -> Result<()> {
        let group = group.to_owned();
        self.with_parts(move |parts| {
            parts.cluster.ask(format_args!("delete group `{group}`"), |admin| admin.delete_group(&group))
        })
        .await
    }

    /// Kafka's retention heeds no reader.
    async fn register_reader(&self, _: &str, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn kept_since_ms(&self, _: &str, _: &str) -> Result<Option<i64>> {
        Ok(None)
    }

    async fn load_state(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let prefix = prefix.to_owned();
        self.with_parts(move |parts| parts.state.lock().load(&prefix)).await
    }

    async fn put_state(&self, key: &str, value: Option<&str>) -> Result<()> {
        let (key, value) = (key.to_owned(), value.map(str::to_owned));
        self.with_parts(move |parts| parts.state.lock().put(&key, value.as_deref())).await
    }
}

//! The log on Kafka. librdkafka's calls block, so all of them are
//! made off the async threads.

mod cluster;
mod connect;
mod internal;
mod listings;
mod membership;
mod mirror;
mod shared;
mod state;
mod table;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use lockgate_kafka_client::admin::{Admin, End};
use lockgate_kafka_client::client::Detached;
use lockgate_kafka_client::polling::KafkaReader;
use lockgate_kafka_client::reader::Consumer;
use parking_lot::Mutex;

use self::cluster::Cluster;
pub use self::connect::CONNECT_STORES;
use self::listings::Listings;
pub use self::membership::{Membership, Session, Standing};
use self::shared::Shared;
pub use self::state::SharedState;
use self::table::Table;
use self::writer::KafkaWriter;
use crate::common::blocking;
use crate::guard::Guarded;
use crate::succession::Succession;
use crate::{
    ClientOverrides, ConsumerGroup, Log, Offsets, ReadFrom, Reader, Result, StateEntries, TopicSpec, Watermarks,
    Writer, WriterOptions,
};

#[derive(Clone)]
pub struct KafkaOptions {
    pub bootstrap_servers: String,
    /// Begins the names of the internal topics and the transactional ids.
    pub group_id: String,
    /// The whole worker config. Kafka's client settings in it go by their Java names.
    pub settings: BTreeMap<String, String>,
}

pub async fn open_kafka(options: KafkaOptions) -> Result<Arc<dyn Log>> {
    let parts = blocking(move || Parts::open(&options).map(Detached::new)).await?;
    let (cluster, listings) = (Detached::sharing(parts.get().cluster.clone()), Arc::new(Listings::new()));
    Ok(Arc::new(KafkaLog { parts, cluster, listings, writers: Arc::default(), source_offsets: Arc::default() }))
}

struct KafkaLog {
    parts: Detached<Parts>,
    /// For topics and groups: the worker's, or a connector's view of it.
    cluster: Detached<Cluster>,
    listings: Arc<Listings>,
    writers: Arc<Succession>,
    source_offsets: Arc<Shared<BTreeMap<String, String>>>,
}

struct Parts {
    cluster: Arc<Cluster>,
    state: Arc<SharedState>,
    offsets: Mutex<Table>,
}

impl Parts {
    fn open(options: &KafkaOptions) -> Result<Self> {
        let cluster = Arc::new(Cluster::connect(options)?);
        connect::refuse_if_owned(&cluster)?;
        let state = Arc::new(SharedState::open(cluster.clone())?);
        let offsets = Table::open(cluster.clone(), cluster.offsets_topic.clone())?;
        Ok(Self { state, offsets: offsets.into(), cluster })
    }

    fn writer(&self, cluster: &Arc<Cluster>, name: &str, options: &WriterOptions) -> Result<KafkaWriter> {
        let properties = cluster.settings.producer(&options.producer)?;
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

    async fn with_cluster<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Cluster>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cluster = self.cluster.get().clone();
        blocking(move || work(&cluster)).await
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

    fn with_clients(&self, overrides: ClientOverrides<'_>) -> Option<Arc<dyn Log>> {
        if [overrides.producer, overrides.consumer, overrides.admin].iter().all(|settings| settings.is_empty()) {
            return None;
        }
        let cluster = self.cluster.get().with_clients(overrides);
        // Another principal may see other topics.
        let sees_the_same = Arc::ptr_eq(&cluster.lookups, &self.cluster.get().lookups);
        Some(Arc::new(Self {
            parts: Detached::sharing(self.parts.get().clone()),
            cluster: Detached::new(cluster),
            listings: if sees_the_same { self.listings.clone() } else { Arc::new(Listings::new()) },
            writers: self.writers.clone(),
            source_offsets: self.source_offsets.clone(),
        }))
    }

    async fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()> {
        self.cluster.get().check_not_internal(name)?;
        let (name, spec) = (name.to_owned(), spec.clone());
        self.with_cluster(move |cluster| cluster.ensure_topic(&name, &spec)).await.map(|()| self.listings.outdate())
    }

    async fn delete_topic(&self, name: &str) -> Result<()> {
        self.cluster.get().check_not_internal(name)?;
        let name = name.to_owned();
        self.with_cluster(move |cluster| cluster.delete_topic(&name)).await.map(|()| self.listings.outdate())
    }

    async fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let name = name.to_owned();
        self.with_cluster(move |cluster| cluster.topic_config(&name)).await
    }

    async fn topics(&self) -> Result<BTreeMap<String, usize>> {
        self.listings.topics(self.cluster.get(), Instant::now()).await.map(Arc::unwrap_or_clone)
    }

    async fn recent_topics(&self) -> Result<Arc<BTreeMap<String, usize>>> {
        self.listings.topics(self.cluster.get(), self.listings.recently()).await
    }

    async fn topic_ids(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        self.listings.ids(self.cluster.get(), names).await
    }

    async fn watermarks(&self, topic: &str) -> Result<Vec<Watermarks>> {
        let topic = topic.to_owned();
        self.with_cluster(move |cluster| cluster.watermarks(&topic, End::Written)).await
    }

    async fn writer(&self, name: &str, options: WriterOptions) -> Result<Box<dyn Writer>> {
        let (turn, cluster) = (self.writers.next_turn(name), self.cluster.get().clone());
        let writer = self.with_parts(move |parts| turn.take(|name| parts.writer(&cluster, name, &options))).await?;
        Ok(Box::new(Guarded::new(writer)))
    }

    async fn source_offset(&self, key: &str) -> Result<Option<String>> {
        let parts = self.parts.get().clone();
        let read = move || parts.offsets.lock().read_to(End::Written).cloned();
        Ok(self.source_offsets.get(Instant::now(), read).await?.get(key).cloned())
    }

    async fn reader(&self, from: &BTreeMap<(Arc<str>, i32), ReadFrom>, buffer_bytes: usize) -> Result<Box<dyn Reader>> {
        let from = from.clone();
        let open = move |cluster: &Arc<Cluster>| {
            Consumer::open(cluster.brokers.clone(), &from, buffer_bytes)
                .map(|consumer| KafkaReader::new(consumer, buffer_bytes))
        };
        let reader = self.with_cluster(open).await?;
        // An id from before may be that of an earlier topic than the one that is being read.
        self.listings.outdate();
        Ok(Box::new(reader))
    }

    async fn consumer_groups(&self, topics: &[String]) -> Result<Vec<ConsumerGroup>> {
        let topics = topics.to_vec();
        self.with_cluster(move |cluster| cluster.consumer_groups(&topics)).await
    }

    async fn group_offsets(&self, group: &str, topics: &[String]) -> Result<Offsets> {
        let group = group.to_owned();
        let list = move |cluster: &Arc<Cluster>| {
            cluster.groups.ask(format_args!("read the offsets of group `{group}`"), |admin| admin.group_offsets(&group))
        };
        let mut offsets = self.with_cluster(list).await?;
        offsets.retain(|(topic, _), _| topics.iter().any(|wanted| **wanted == **topic));
        Ok(offsets)
    }

    async fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let (group, offsets) = (group.to_owned(), offsets.clone());
        self.with_cluster(move |cluster| {
            let commit = |admin: &Admin| admin.commit_group_offsets(&group, &offsets);
            cluster.groups.ask(format_args!("commit the offsets of group `{group}`"), commit)
        })
        .await
    }

    async fn delete_group_offsets(&self, group: &str) -> Result<()> {
        let group = group.to_owned();
        self.with_cluster(move |cluster| {
            cluster.groups.ask(format_args!("delete group `{group}`"), |admin| admin.delete_group(&group))
        })
        .await
    }

    async fn delete_partition_offsets(&self, group: &str, partitions: &[(Arc<str>, i32)]) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let (group, partitions) = (group.to_owned(), partitions.to_vec());
        self.with_cluster(move |cluster| {
            let delete = |admin: &Admin| admin.delete_partition_offsets(&group, &partitions);
            cluster.groups.ask(format_args!("delete offsets of group `{group}`"), delete)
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
        Ok(self.parts.get().state.load(prefix))
    }

    async fn put_states(&self, entries: StateEntries) -> Result<()> {
        self.parts.get().state.put(entries).await
    }

    fn shared(&self) -> Option<Arc<SharedState>> {
        Some(self.parts.get().state.clone())
    }
}

//! Writes records to another cluster: in order, with an idempotent producer, and acknowledged by all replicas.

mod delivery;
mod demand;
mod targets;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use lockgate_connector::advice::refuse;
use lockgate_connector::{
    Completion, Connector, Demand, Kind, OptionSpec, Options, Plugin, Result, Role, Sink, SinkBatch, SinkConnector,
    SinkContext, async_trait,
};
use lockgate_kafka_client::TopicSpec;
use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::client::Detached;
use lockgate_kafka_client::common::check_topic_name;
use lockgate_messaging::Template;
use parking_lot::Mutex;

use crate::cluster::{self, Cluster, SERVERS, blocking};
use delivery::Delivery;
use demand::Consumers;
use targets::{Partitioning, Targets};

const COUNT: Kind = Kind::Int { min: 1, max: 10_000 };

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(SERVERS, Kind::Text, "Brokers of the cluster, as `host:port,…`. If unset, the worker's own log."),
    OptionSpec::new("topic", Kind::Text, "The topic to write. `${topic}` stands for a record's own.")
        .default(Template::SAME_AS_TOPIC),
    OptionSpec::new(
        "partitioning",
        Kind::Choice(&["auto", "key", "keep"]),
        "By `key`, as the Java client does; `keep` a record's partition; or keep it in a topic that has as many.",
    )
    .default("auto"),
    OptionSpec::new("declare", Kind::Bool, "Creates missing topics.").default("false"),
    OptionSpec::new("declare.partitions", COUNT, "For those. By default as many as the records come from."),
    OptionSpec::new("declare.replication.factor", COUNT, "For those. By default the broker's."),
    OptionSpec::new("declare.config.*", Kind::Text, "Topic settings for those, such as `cleanup.policy`."),
];

pub fn plugin() -> Plugin {
    Plugin {
        class: "KafkaSink",
        role: Role::Sink,
        options: cluster::options(OPTIONS),
        configure: |options| Connector::Sink(Arc::new(KafkaSink(Arc::new(Settings::read(options))))),
    }
}

struct KafkaSink(Arc<Settings>);

struct Settings {
    cluster: Cluster,
    topic: Template,
    partitioning: Partitioning,
    /// How missing topics are made, if they are.
    declared: Option<TopicSpec>,
}

impl Settings {
    fn read(options: &Options) -> Self {
        let topic = Template::read(options, "topic");
        if let Err(why) = check_topic_name(&topic.fill("topic")) {
            options.reject("topic", why);
        }
        let partitioning = match options.text("partitioning") {
            "keep" => Partitioning::Keep,
            // A transform may give a record another key, which belongs in another partition.
            "auto" if !options.with_prefix("").contains_key("transforms") => Partitioning::KeepIfAsMany,
            _ => Partitioning::ByKey,
        };
        let count = |name| options.is_set(name).then(|| options.int(name) as u16);
        let declared = options.flag("declare").then(|| TopicSpec {
            partitions: count("declare.partitions").map(u32::from),
            replication_factor: count("declare.replication.factor"),
            config: options.with_prefix("declare.config."),
        });
        Self { cluster: Cluster::read(options), topic, partitioning, declared }
    }
}

#[async_trait]
impl SinkConnector for KafkaSink {
    async fn check(&self) -> Result<()> {
        let settings = self.0.clone();
        let missing = blocking(move || {
            let (brokers, _) = settings.cluster.connect()?;
            let Some(name) = settings.topic.fixed().filter(|_| settings.declared.is_none()) else { return Ok(None) };
            Ok(brokers.expected_watermarks(name, End::Written)?.is_empty().then(|| targets::missing(name)))
        });
        refuse(&missing.await?)
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let settings = self.0.clone();
        blocking(move || {
            let (brokers, cluster) = settings.cluster.connect()?;
            let demand = Arc::new(Consumers::new(brokers.clone(), settings.topic.clone()));
            let targets = Targets::new(brokers.clone(), settings, cluster, context);
            let is_abandoned = Arc::<AtomicBool>::default();
            let delivery = Delivery::open(brokers, targets, is_abandoned.clone())?;
            Ok(Box::new(Running { delivery: Detached::new(delivery.into()), demand, is_abandoned }) as Box<dyn Sink>)
        })
        .await
    }
}

struct Running {
    delivery: Detached<Mutex<Delivery>>,
    demand: Arc<Consumers>,
    is_abandoned: Arc<AtomicBool>,
}

#[async_trait]
impl Sink for Running {
    fn demand(&self) -> Option<Arc<dyn Demand>> {
        Some(self.demand.clone())
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let delivery = self.delivery.get().clone();
        Ok(blocking(move || delivery.lock().deliver(&batch)).boxed())
    }
}

impl Drop for Running {
    /// Records that waited out an outage would otherwise land behind those of the next task.
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

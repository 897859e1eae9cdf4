//! The topic and the partition that a record goes to. Every call blocks.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{SinkContext, SinkRecord};
use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::common::check_topic_name;
use lockgate_kafka_client::{Brokers, Error, KAFKAS_OWN_TOPICS, Result, TopicSpec};

use super::Settings;

/// Records may choose their topics, and the producer keeps each that it has met.
const MAX_TOPICS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Partitioning {
    ByKey,
    Keep,
    KeepIfAsMany,
}

pub struct Targets {
    brokers: Arc<Brokers>,
    settings: Arc<Settings>,
    cluster_id: String,
    context: SinkContext,
    /// By a record's topic and its number of partitions.
    known: HashMap<(Arc<str>, usize), Target>,
    /// The last topic that was found missing, and is not waited for again.
    missing: Option<Arc<str>>,
}

#[derive(Clone)]
pub struct Target {
    pub topic: Arc<str>,
    keeps_partitions: bool,
}

pub fn missing(topic: &str) -> String {
    format!("topic `{topic}` does not exist; create it, or set declare=true")
}

impl Target {
    /// `None` leaves it to the key.
    pub fn partition_of(&self, record: &SinkRecord) -> Option<i32> {
        Some(record.partition).filter(|number| self.keeps_partitions && *number >= 0)
    }
}

impl Targets {
    pub fn new(brokers: Arc<Brokers>, settings: Arc<Settings>, cluster_id: String, context: SinkContext) -> Self {
        Self { brokers, settings, cluster_id, context, known: HashMap::new(), missing: None }
    }

    /// The inner error is why the record is refused.
    pub fn of(&mut self, record: &SinkRecord) -> Result<Result<Target, String>> {
        let key = (record.topic.name.clone(), record.topic.partitions);
        if let Some(known) = self.known.get(&key) {
            return Ok(Ok(known.clone()));
        }
        if self.known.len() >= MAX_TOPICS {
            return Err(Error::Transient(format!("it has met {MAX_TOPICS} topics, and starts afresh")));
        }
        Ok(self.look_up(record)?.inspect(|target| _ = self.known.insert(key, target.clone())))
    }

    fn look_up(&mut self, record: &SinkRecord) -> Result<Result<Target, String>> {
        let (topic, came_from) =
            (Arc::<str>::from(self.settings.topic.fill(&record.topic.name)), record.topic.partitions);
        if let Err(why) = check_topic_name(&topic) {
            return Ok(Err(why));
        }
        if KAFKAS_OWN_TOPICS.contains(&&*topic) {
            return Ok(Err(format!("topic `{topic}` is Kafka's own")));
        }
        // Only a record of the log has an offset.
        if self.cluster_id == self.context.log_id && record.offset >= 0 && topic == record.topic.original {
            return Err(Error::Fatal(format!("it would write to `{topic}` what it reads there; give another `topic`")));
        }
        if let Some(origin) = &self.context.origin {
            origin.check_target(&self.cluster_id, &topic).map_err(|error| Error::Fatal(error.to_string()))?;
        }
        let partitions = match self.partitions(&topic, came_from)? {
            0 if self.settings.topic.fixed().is_some() => return Err(Error::Fatal(missing(&topic))),
            0 => return Ok(Err(missing(self.missing.insert(topic)))),
            partitions => partitions,
        };
        let keeps_partitions = match self.settings.partitioning {
            Partitioning::Keep if partitions < came_from => {
                return Err(Error::Fatal(format!(
                    "topic `{topic}` has {partitions} partitions, and its records come from {came_from}; give it more, \
                     or remove partitioning=keep"
                )));
            }
            Partitioning::Keep => true,
            Partitioning::KeepIfAsMany => partitions == came_from,
            Partitioning::ByKey => false,
        };
        Ok(Ok(Target { topic, keeps_partitions }))
    }

    fn partitions(&self, topic: &Arc<str>, came_from: usize) -> Result<usize> {
        if let Some(spec) = &self.settings.declared {
            let partitions = spec.partitions.or(Some(came_from.max(1) as u32));
            self.brokers.ensure_topic(topic, &TopicSpec { partitions, ..spec.clone() })?;
        }
        let marks = match self.missing.as_ref() == Some(topic) {
            true => self.brokers.watermarks_now(topic, End::Written),
            false => self.brokers.expected_watermarks(topic, End::Written),
        };
        Ok(marks?.len())
    }
}

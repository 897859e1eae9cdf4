//! What the parts of the Kafka log share: the brokers, and the internal names.

use std::ops::Deref;
use std::sync::Arc;

use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::settings::Settings;
use lockgate_kafka_client::{Brokers, KAFKAS_OWN_TOPICS};

use super::KafkaOptions;
use crate::{ClientOverrides, Error, Result, Watermarks, check_topic_name};

pub(super) struct Cluster {
    pub id: String,
    pub group_id: String,
    pub state_topic: Arc<str>,
    pub offsets_topic: Arc<str>,
    pub brokers: Arc<Brokers>,
}

impl Deref for Cluster {
    type Target = Brokers;

    fn deref(&self) -> &Brokers {
        &self.brokers
    }
}

impl Cluster {
    pub fn connect(options: &KafkaOptions) -> Result<Self> {
        let KafkaOptions { bootstrap_servers, group_id, settings } = options;
        let (state_topic, offsets_topic) = (format!("{group_id}-state"), format!("{group_id}-offsets"));
        check_topic_name(&offsets_topic)
            .map_err(|why| Error::Fatal(format!("the group id names topics, and {why}")))?;
        let brokers = Arc::new(Brokers::new(Settings::read(bootstrap_servers, settings)?, group_id));
        let id = brokers.reach("check --bootstrap-servers and the worker's security settings")?;
        let (state_topic, offsets_topic) = (state_topic.into(), offsets_topic.into());
        Ok(Self { id, group_id: group_id.clone(), state_topic, offsets_topic, brokers })
    }

    pub fn with_clients(&self, overrides: ClientOverrides<'_>) -> Self {
        Self {
            id: self.id.clone(),
            group_id: self.group_id.clone(),
            state_topic: self.state_topic.clone(),
            offsets_topic: self.offsets_topic.clone(),
            brokers: Arc::new(self.brokers.with_clients(overrides)),
        }
    }

    pub fn is_internal(&self, topic: &str) -> bool {
        topic == &*self.state_topic || topic == &*self.offsets_topic || KAFKAS_OWN_TOPICS.contains(&topic)
    }

    pub fn check_not_internal(&self, topic: &str) -> Result<()> {
        if self.is_internal(topic) {
            return Err(Error::Fatal(format!("topic `{topic}` is an internal one: choose another name")));
        }
        Ok(())
    }

    pub fn watermarks(&self, topic: &str, end: End) -> Result<Vec<Watermarks>> {
        if self.is_internal(topic) { self.expected_watermarks(topic, end) } else { self.watermarks_now(topic, end) }
    }
}

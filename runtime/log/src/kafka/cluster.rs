//! What the parts of the Kafka log share: settings, internal names and the admin client.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use rdkafka::types::RDKafkaErrorCode as Code;

use super::KafkaOptions;
use super::admin::{Admin, End};
use super::failure::{Failure, Outcome};
use super::settings::Settings;
use crate::common::no_such_topic;
use crate::{Error, Result, TopicSpec, Watermarks, check_topic_name};

const KAFKAS_OWN_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

pub(super) struct Cluster {
    pub id: String,
    pub group_id: String,
    pub state_topic: Arc<str>,
    pub offsets_topic: Arc<str>,
    pub settings: Settings,
    pub admin: Admin,
}

impl Cluster {
    pub fn connect(options: &KafkaOptions) -> Result<Self> {
        let KafkaOptions { bootstrap_servers, group_id, settings } = options;
        let (state_topic, offsets_topic) = (format!("{group_id}-state"), format!("{group_id}-offsets"));
        check_topic_name(&offsets_topic)
            .map_err(|why| Error::Fatal(format!("the group id names topics, and {why}")))?;
        let settings = Settings::read(bootstrap_servers, settings)?;
        let (admin, id) = Admin::connect(settings.admin()).map_err(|failure| {
            let advice = "check --bootstrap-servers and the worker's security settings";
            Failure::new(failure.code, format!("{}; {advice}", failure.text))
                .into_error(format_args!("reach Kafka at {bootstrap_servers}"))
        })?;
        let (state_topic, offsets_topic) = (state_topic.into(), offsets_topic.into());
        Ok(Self { id, group_id: group_id.clone(), state_topic, offsets_topic, settings, admin })
    }

    /// `attempt` completes "cannot …".
    pub fn ask<T>(&self, attempt: impl Display, request: impl Fn(&Admin) -> Outcome<T>) -> Result<T> {
        self.admin.patiently(|| request(&self.admin)).map_err(|failure| failure.into_error(attempt))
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

    /// Returns when every partition's leader answers.
    pub fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()> {
        check_topic_name(name).map_err(Error::Fatal)?;
        self.ask(format_args!("create topic `{name}`"), |admin| {
            // Looking first lets a worker that may not create topics use those made for it.
            if admin.partitions(name)? == 0 {
                admin.create_topic(name, spec)?;
            }
            if admin.watermarks(name, End::Written)?.is_empty() {
                return Err(Failure::new(Code::UnknownTopicOrPartition, "the brokers have not heard of it yet"));
            }
            Ok(())
        })
    }

    pub fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let config = self.ask(format_args!("read the settings of topic `{name}`"), |admin| admin.topic_config(name))?;
        config.ok_or_else(|| no_such_topic(name))
    }

    pub fn watermarks(&self, topic: &str, end: End) -> Result<Vec<Watermarks>> {
        self.ask(format_args!("read the offsets of topic `{topic}`"), |admin| admin.watermarks(topic, end))
    }
}

//! What the parts of the Kafka log share: settings, internal names and the admin client.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::KafkaOptions;
use super::admin::{Admin, End, REQUEST_WAIT};
use super::failure::{Failure, Outcome};
use super::settings::Settings;
use crate::common::no_such_topic;
use crate::{Error, Result, TopicSpec, Watermarks, check_topic_name};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
const KAFKAS_OWN_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

pub(super) struct Cluster {
    pub id: String,
    pub group_id: String,
    pub state_topic: Arc<str>,
    pub offsets_topic: Arc<str>,
    pub settings: Settings,
    admin: Mutex<Arc<Admin>>,
}

impl Cluster {
    pub fn connect(options: &KafkaOptions) -> Result<Self> {
        let KafkaOptions { bootstrap_servers, group_id, settings } = options;
        let (state_topic, offsets_topic) = (format!("{group_id}-state"), format!("{group_id}-offsets"));
        check_topic_name(&offsets_topic)
            .map_err(|why| Error::Fatal(format!("the group id names topics, and {why}")))?;
        let settings = Settings::read(bootstrap_servers, settings)?;
        let connect = || Admin::new(settings.admin(), group_id).and_then(|admin| Ok((admin.cluster_id()?, admin)));
        let (id, admin) = connect().map_err(|failure| {
            let advice = "check --bootstrap-servers and the worker's security settings";
            Failure::new(failure.code, format!("{}; {advice}", failure.text))
                .into_error(format_args!("reach Kafka at {bootstrap_servers}"))
        })?;
        let (state_topic, offsets_topic) = (state_topic.into(), offsets_topic.into());
        Ok(Self { id, group_id: group_id.clone(), state_topic, offsets_topic, settings, admin: Arc::new(admin).into() })
    }

    /// Repeats `request` while leaders and coordinators are being chosen, or news is on its way.
    pub fn patiently<T>(&self, request: impl Fn(&Admin) -> Outcome<T>) -> Outcome<T> {
        let started = Instant::now();
        loop {
            let admin = self.admin.lock().clone();
            let failure = match request(&admin) {
                Ok(answer) => return admin.client.serve_events().map(|()| answer),
                Err(failure) => admin.client.explain(failure),
            };
            if failure.code == Code::NotCoordinator {
                // librdkafka keeps asking a group's old coordinator for as long as that broker is up.
                let fresh = Arc::new(Admin::new(self.settings.admin(), &self.group_id)?);
                *self.admin.lock() = fresh;
            }
            if failure.is_permanent() || started.elapsed() > REQUEST_WAIT {
                return Err(failure);
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    /// `attempt` completes "cannot …".
    pub fn ask<T>(&self, attempt: impl Display, request: impl Fn(&Admin) -> Outcome<T>) -> Result<T> {
        self.patiently(request).map_err(|failure| failure.into_error(attempt))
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

    /// Returns when a broker no longer knows the topic.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.ask(format_args!("delete topic `{name}`"), |admin| {
            admin.delete_topic(name)?;
            match admin.partitions(name)? {
                0 => Ok(()),
                _ => Err(Failure::new(Code::OperationTimedOut, "the brokers have not heard of that yet")),
            }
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

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::RDKafkaApiKey as Api;
    use rdkafka::types::RDKafkaRespErr::{
        RD_KAFKA_RESP_ERR_NOT_COORDINATOR, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
    };

    use super::*;
    use crate::Offsets;

    /// The end-to-end tests have one broker, so this takes librdkafka's mock of two.
    #[test]
    fn requests_follow_a_coordinator_and_a_leader_that_move() {
        let brokers = MockCluster::new(2).unwrap();
        brokers.create_topic("t", 2, 2).unwrap();
        let options =
            KafkaOptions { bootstrap_servers: brokers.bootstrap_servers(), group_id: "g".into(), settings: [].into() };
        let cluster = Cluster::connect(&options).unwrap();
        let survives_on_a_new_client = |api, request: &dyn Fn(&Admin) -> Outcome| {
            let before = cluster.admin.lock().clone();
            brokers.request_errors(api, &[RD_KAFKA_RESP_ERR_NOT_COORDINATOR]);
            cluster.patiently(request).is_ok() && !Arc::ptr_eq(&before, &cluster.admin.lock())
        };
        let offsets = Offsets::from([(("t".into(), 0), 5)]);
        assert!(survives_on_a_new_client(Api::OffsetCommit, &|admin| admin.commit_group_offsets("sink", &offsets)));
        assert!(survives_on_a_new_client(Api::OffsetFetch, &|admin| admin.group_offsets("sink").map(drop)));

        for broker in [1, 2] {
            brokers.partition_leader("t", 0, Some(broker)).unwrap();
            brokers.request_errors(Api::ListOffsets, &[RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION]);
            assert_eq!(cluster.watermarks("t", End::Written).unwrap(), [Watermarks { start: 0, end: 0 }; 2]);
        }
    }
}

//! One Kafka cluster, as its settings and admin clients. Every call blocks.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;

use crate::admin::{Admin, End};
use crate::common::{check_topic_name, no_such_topic};
use crate::failure::{Failure, Outcome};
use crate::lane::{Lane, RETRY_PAUSE};
use crate::settings::Settings;
use crate::{ClientOverrides, Error, Result, TopicSpec, Watermarks};

/// At start, a broker that refuses us gets this long to change its mind.
const REFUSED_WAIT: Duration = Duration::from_secs(3);
/// How long after one broker another may hear of a new topic.
const NEWS_WAIT: Duration = Duration::from_secs(1);
pub const KAFKAS_OWN_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

pub struct Brokers {
    pub settings: Settings,
    pub lookups: Arc<Lane>,
    /// For groups' offsets, whose commits wait for replication.
    pub groups: Arc<Lane>,
    /// For creating and deleting topics, which waits for the controller.
    changes: Arc<Lane>,
}

impl Brokers {
    /// Connects to nothing yet. The admin clients name `group_id`, and never join it.
    pub fn new(settings: Settings, group_id: &str) -> Self {
        let [lookups, groups, changes] = [(); 3].map(|()| Lane::new(settings.admin(), group_id));
        Self { settings, lookups, groups, changes }
    }

    /// Gives the cluster's id. `advice` says what to check if there is no answer.
    pub fn reach(&self, advice: &str) -> Result<String> {
        self.lookups.admin().and_then(|admin| admin.client.reach(REFUSED_WAIT)).map_err(|failure| {
            let servers = &self.lookups.properties["bootstrap.servers"];
            Failure::new(failure.code, format!("{}; {advice}", failure.text))
                .into_error(format_args!("reach Kafka at {servers}"))
        })
    }

    /// As a connector sees it. It shares each admin client whose settings it leaves alone.
    pub fn with_clients(&self, overrides: ClientOverrides<'_>) -> Self {
        let (settings, for_lookups) = self.settings.with(overrides);
        Self {
            lookups: self.lookups.with(for_lookups.clone()),
            groups: self.groups.with(for_lookups),
            changes: self.changes.with(settings.admin()),
            settings,
        }
    }

    /// Looks something up. `attempt` completes "cannot …".
    pub fn ask<T>(&self, attempt: impl Display, request: impl Fn(&Admin) -> Outcome<T>) -> Result<T> {
        self.lookups.ask(attempt, request)
    }

    /// Returns when every partition's leader answers.
    pub fn ensure_topic(&self, name: &str, spec: &TopicSpec) -> Result<()> {
        check_topic_name(name).map_err(Error::Fatal)?;
        // Looking first lets a worker that may not create topics use those made for it.
        match self.watermarks_now(name, End::Written) {
            Ok(marks) if !marks.is_empty() => return Ok(()),
            Err(outage @ Error::Transient(_)) => return Err(outage),
            // The topic may be hidden from a connector's consumer, and not from its admin client.
            _ => {}
        }
        if self.settings.is_off("topic.creation.enable") && *spec == TopicSpec::default() {
            return self.leave_to_the_broker(name);
        }
        self.changes.ask(format_args!("create topic `{name}`"), |admin| {
            if admin.partitions(name)? == 0 {
                admin.create_topic(name, spec)?;
            }
            if admin.watermarks(name, End::Written)?.is_empty() {
                return Err(Failure::new(Code::UnknownTopicOrPartition, "the brokers have not heard of it yet"));
            }
            Ok(())
        })
    }

    /// Asks about the topic as a Java producer does, at which a broker may create it.
    fn leave_to_the_broker(&self, name: &str) -> Result<()> {
        let mut properties = self.lookups.properties.clone();
        properties.insert("allow.auto.create.topics", "true".to_owned());
        self.lookups.with(properties).ask(format_args!("look up topic `{name}`"), |admin| admin.partitions(name))?;
        if self.expected_watermarks(name, End::Written)?.is_empty() {
            return Err(Error::Transient(format!(
                "topic `{name}` does not exist, and the worker has `topic.creation.enable=false`: create it"
            )));
        }
        Ok(())
    }

    /// Returns when a broker no longer knows the topic.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.changes.ask(format_args!("delete topic `{name}`"), |admin| {
            admin.delete_topic(name)?;
            match admin.partitions(name)? {
                0 => Ok(()),
                _ => Err(Failure::new(Code::InProgress, "the brokers have not heard of that yet")),
            }
        })
    }

    pub fn topic_config(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let attempt = format!("read the settings of topic `{name}`");
        self.expected_config(name).map_err(|failure| failure.into_error(attempt))?.ok_or_else(|| no_such_topic(name))
    }

    /// Of a topic that should exist.
    pub fn expected_config(&self, name: &str) -> Outcome<Option<BTreeMap<String, String>>> {
        until_known(|| self.lookups.patiently(|admin| admin.topic_config(name)), Option::is_some)
    }

    /// Of a topic that should exist.
    pub fn expected_watermarks(&self, topic: &str, end: End) -> Result<Vec<Watermarks>> {
        until_known(|| self.watermarks_now(topic, end), |marks| !marks.is_empty())
    }

    pub fn watermarks_now(&self, topic: &str, end: End) -> Result<Vec<Watermarks>> {
        self.ask(format_args!("read the offsets of topic `{topic}`"), |admin| admin.watermarks(topic, end))
    }
}

fn until_known<T, E>(ask: impl Fn() -> Result<T, E>, is_known: impl Fn(&T) -> bool) -> Result<T, E> {
    let mut first_answered = None;
    loop {
        let answer = ask()?;
        if is_known(&answer) || first_answered.get_or_insert_with(Instant::now).elapsed() > NEWS_WAIT {
            return Ok(answer);
        }
        std::thread::sleep(RETRY_PAUSE);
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

    /// Real brokers do not move these on request, so this takes librdkafka's mock.
    #[test]
    fn requests_follow_a_coordinator_and_a_leader_that_move() {
        let brokers = MockCluster::new(2).unwrap();
        brokers.create_topic("t", 2, 2).unwrap();
        let cluster = Brokers::new(Settings::read(&brokers.bootstrap_servers(), &[].into()).unwrap(), "g");
        let survives_on_a_new_client = |api, request: &dyn Fn(&Admin) -> Outcome| {
            let before = cluster.groups.admin().unwrap();
            brokers.request_errors(api, &[RD_KAFKA_RESP_ERR_NOT_COORDINATOR]);
            cluster.groups.patiently(request).is_ok() && !Arc::ptr_eq(&before, &cluster.groups.admin().unwrap())
        };
        let offsets = Offsets::from([(("t".into(), 0), 5)]);
        assert!(survives_on_a_new_client(Api::OffsetCommit, &|admin| admin.commit_group_offsets("sink", &offsets)));
        assert!(survives_on_a_new_client(Api::OffsetFetch, &|admin| admin.group_offsets("sink").map(drop)));

        for broker in [1, 2] {
            brokers.partition_leader("t", 0, Some(broker)).unwrap();
            brokers.request_errors(Api::ListOffsets, &[RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION]);
            assert_eq!(cluster.watermarks_now("t", End::Written).unwrap(), [Watermarks { start: 0, end: 0 }; 2]);
        }
    }
}

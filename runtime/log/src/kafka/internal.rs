//! Creates the worker's own topics, and vets those that exist.

use std::collections::BTreeMap;

use lockgate_kafka_client::failure::Failure;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::cluster::Cluster;
use crate::{Error, Result, TopicSpec};

const SOUND_REPLICAS: usize = 3;
const RECORD_BYTES: i64 = 8 << 20;
/// A worker that is cut off for longer than tombstones are kept could miss a deletion.
const SHORTEST_TOMBSTONE_MS: i64 = 3_600_000;
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

type Config = BTreeMap<String, String>;

/// Creates the topic if it is missing, and gives the settings in force. Those that could lose its
/// data are refused, and other unsound ones are logged.
pub(super) fn prepare(cluster: &Cluster, topic: &str) -> Result<Config> {
    let prefix = if topic == &*cluster.offsets_topic { "offset.storage." } else { "config.storage." };
    let attempt = format!("look up topic `{topic}`");
    let (brokers, replicas) = cluster.ask(&attempt, |admin| admin.brokers_and_replicas(topic))?;
    let spec = spec(prefix, cluster.settings.under(prefix), brokers)?;
    if replicas == 0 {
        create(cluster, topic, spec.clone())?;
    }
    let (partitions, replicas) =
        cluster.ask(&attempt, |admin| match (admin.partitions(topic)?, admin.brokers_and_replicas(topic)?.1) {
            (0, _) | (_, 0) => Err(Failure::new(Code::UnknownTopicOrPartition, "the brokers have not heard of it yet")),
            found => Ok(found),
        })?;
    let config = cluster.topic_config(topic)?;
    let dangers = dangers(&config, partitions, replicas);
    if !dangers.is_empty() {
        return Err(Error::Fatal(format!(
            "topic `{topic}` could lose the worker's data: {}. Mend that, or choose another --group-id",
            dangers.join("; ")
        )));
    }
    for weakness in weaknesses(&config, replicas, spec.replication_factor.map_or(1, usize::from)) {
        tracing::warn!("topic `{topic}` {weakness}");
    }
    Ok(config)
}

/// As in Connect, any topic setting can be given under `prefix`, except the policy and the partitions.
fn spec(prefix: &str, mut given: Config, brokers: usize) -> Result<TopicSpec> {
    let replication_factor = match given.remove("replication.factor").map(|count| count.parse::<i16>()) {
        None => Some(brokers.clamp(1, SOUND_REPLICAS) as u16),
        Some(Ok(-1)) => None,
        Some(Ok(count @ 1..)) => Some(count as u16),
        Some(_) => {
            let setting = format!("{prefix}replication.factor");
            return Err(Error::Fatal(format!("`{setting}` must be a number of brokers, or -1 for their default")));
        }
    };
    given.retain(|name, _| !matches!(name.as_str(), "topic" | "partitions" | "file.filename" | "cleanup.policy"));
    let mut config = Config::new();
    let mut set = |name: &str, value: &dyn ToString| config.insert(name.to_owned(), value.to_string());
    set("cleanup.policy", &"compact");
    set("max.message.bytes", &RECORD_BYTES);
    set("segment.bytes", &(50 << 20));
    set(UNCLEAN_ELECTION, &false);
    if let Some(replicas) = replication_factor {
        set("min.insync.replicas", &sound_in_sync(replicas.into()));
    }
    config.extend(given);
    Ok(TopicSpec { partitions: Some(1), replication_factor, config })
}

/// Two, where that still lets one broker be down.
fn sound_in_sync(replicas: usize) -> i64 {
    if replicas >= SOUND_REPLICAS { 2 } else { 1 }
}

fn create(cluster: &Cluster, topic: &str, mut spec: TopicSpec) -> Result<()> {
    if cluster.settings.is_off("internal.topics.automatic.creation.enable") {
        return Err(Error::Fatal(format!(
            "topic `{topic}` does not exist, and `internal.topics.automatic.creation.enable` is false: \
             create it with one partition and `cleanup.policy=compact`"
        )));
    }
    match cluster.ensure_topic(topic, &spec) {
        // A hosted Kafka may refuse this setting whatever its value.
        Err(Error::Fatal(_)) if spec.config.remove(UNCLEAN_ELECTION).is_some() => cluster.ensure_topic(topic, &spec),
        created => created,
    }
}

fn dangers(config: &Config, partitions: usize, replicas: usize) -> Vec<String> {
    let setting = |name| config.get(name).map_or("", String::as_str);
    let mut dangers = Vec::new();
    if partitions != 1 {
        dangers.push(format!("it has {partitions} partitions, and needs exactly one partition"));
    }
    if setting("cleanup.policy") != "compact" {
        dangers.push(format!("it has `cleanup.policy={}`, and needs `compact`", setting("cleanup.policy")));
    }
    if replicas > 1 && setting(UNCLEAN_ELECTION) == "true" {
        dangers.push(format!("it has `{UNCLEAN_ELECTION}=true`, and needs `false`"));
    }
    dangers
}

fn weaknesses(config: &Config, replicas: usize, wanted_replicas: usize) -> Vec<String> {
    let number = |name: &str| config.get(name).and_then(|value| value.parse::<i64>().ok());
    let mut weaknesses = Vec::new();
    if replicas < wanted_replicas {
        weaknesses.push(format!("has a replication factor of {replicas}: reassign it to {wanted_replicas} brokers"));
    }
    if let Some(in_sync) = number("min.insync.replicas").filter(|count| *count >= replicas.max(2) as i64) {
        weaknesses.push(format!(
            "has `min.insync.replicas={in_sync}` and a replication factor of {replicas}, \
             so it takes no writes while a broker is down: set it to {}",
            sound_in_sync(replicas)
        ));
    }
    for (name, least, risk) in [
        ("min.insync.replicas", sound_in_sync(replicas), "a write may be on one broker alone"),
        ("max.message.bytes", RECORD_BYTES, "a large config or schema may not fit"),
        ("delete.retention.ms", SHORTEST_TOMBSTONE_MS, "a worker that is cut off may miss a deletion"),
    ] {
        if let Some(value) = number(name).filter(|value| *value < least) {
            weaknesses.push(format!("has `{name}={value}`, so {risk}: raise it to {least}"));
        }
    }
    weaknesses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> Config {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn a_new_topic_is_as_sound_as_the_brokers_allow() {
        for (brokers, replicas, in_sync) in [(1, 1, "1"), (2, 2, "1"), (3, 3, "2"), (9, 3, "2")] {
            let spec = spec("", config(&[("cleanup.policy", "delete"), ("partitions", "25")]), brokers).unwrap();
            assert_eq!((spec.replication_factor, &*spec.config["min.insync.replicas"]), (Some(replicas), in_sync));
            assert_eq!(dangers(&spec.config, 1, replicas.into()), [""; 0]);
            assert_eq!(weaknesses(&spec.config, replicas.into(), replicas.into()), [""; 0]);
        }
        let given = spec("", config(&[("replication.factor", "5"), ("min.insync.replicas", "3")]), 9).unwrap();
        assert_eq!((given.replication_factor, &*given.config["min.insync.replicas"]), (Some(5), "3"));
        assert!(spec("", config(&[("replication.factor", "0")]), 3).is_err());
    }

    #[test]
    fn every_wrong_setting_is_reported() {
        let lossy = config(&[("cleanup.policy", "compact,delete"), (UNCLEAN_ELECTION, "true")]);
        assert_eq!(dangers(&lossy, 25, 3).len(), 3);
        let weak = config(&[("min.insync.replicas", "1"), ("max.message.bytes", "1000"), ("delete.retention.ms", "0")]);
        assert_eq!(weaknesses(&weak, 3, 5).len(), 4);
        assert!(weaknesses(&config(&[("min.insync.replicas", "3")]), 3, 3)[0].contains("while a broker is down"));
    }
}

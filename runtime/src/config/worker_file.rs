//! What a Kafka Connect worker's file holds beyond the settings that are Lockgate's too.

use lockgate_connector::{Config, Kind, OptionSpec, Options};
use lockgate_log::CONNECT_STORES;

use super::overrides::{self, ALLOWLIST, POLICY};

const fn connect_store(name: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, "Kafka Connect's. Never written; data in it stops a new group from starting.")
}

const fn client(name: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, "For every Kafka client, as in Java.")
}

pub(super) const OPTIONS: &[OptionSpec] = &[
    connect_store(CONNECT_STORES[0]),
    connect_store(CONNECT_STORES[1]),
    connect_store(CONNECT_STORES[2]),
    connect_store(CONNECT_STORES[3]),
    OptionSpec::new("config.storage.*", Kind::Text, "The `replication.factor` and settings of a new state topic."),
    OptionSpec::new("offset.storage.*", Kind::Text, "The `replication.factor` and settings of a new offsets topic."),
    OptionSpec::new(
        "internal.topics.automatic.creation.enable",
        Kind::Bool,
        "Whether the state and offsets topics are created if they are missing.",
    )
    .default("true"),
    OptionSpec::new("topic.creation.enable", Kind::Bool, "Whether sources create their raw topics on Kafka.")
        .default("true"),
    OptionSpec::new(
        POLICY,
        Kind::Text,
        "The client settings that a connector may set: All, None, Principal or Allowlist.",
    )
    .default("All"),
    OptionSpec::new(ALLOWLIST, Kind::List, "The client settings that the policy Allowlist allows."),
    OptionSpec::new(
        "exactly.once.source.support",
        Kind::Choice(&["disabled", "preparing", "enabled"]),
        "Under each, a source's records and its offset commit together.",
    ),
    OptionSpec::new("producer.*", Kind::Text, "For Kafka producers, as in Java."),
    OptionSpec::new("consumer.*", Kind::Text, "For Kafka consumers, as in Java."),
    OptionSpec::new("admin.*", Kind::Text, "For Kafka admin clients, as in Java."),
    client("client.*"),
    client("connections.max.idle.ms"),
    client("enable.metrics.push"),
    client("metadata.max.age.ms"),
    client("receive.buffer.bytes"),
    client("reconnect.backoff.*"),
    client("request.timeout.ms"),
    client("retry.backoff.*"),
    client("sasl.*"),
    client("security.protocol"),
    client("send.buffer.bytes"),
    client("socket.connection.setup.timeout.ms"),
    client("ssl.*"),
    OptionSpec::tuning("bootstrap.resolve.timeout.ms"),
    OptionSpec::tuning("connect.protocol"),
    OptionSpec::tuning("inter.worker.*"),
    OptionSpec::tuning("metadata.cluster.check.enable"),
    OptionSpec::tuning("metadata.recovery.*"),
    OptionSpec::tuning("metric.reporters"),
    OptionSpec::tuning("metrics.*"),
    OptionSpec::tuning("offset.flush.interval.ms"),
    OptionSpec::tuning("offset.flush.timeout.ms"),
    OptionSpec::tuning("offset.storage.partitions"),
    OptionSpec::tuning("plugin.discovery"),
    OptionSpec::tuning("plugin.path"),
    OptionSpec::tuning("rebalance.timeout.ms"),
    OptionSpec::tuning("scheduled.rebalance.max.delay.ms"),
    OptionSpec::tuning("socket.connection.setup.timeout.max.ms"),
    OptionSpec::tuning("status.storage.*"),
    OptionSpec::tuning("task.shutdown.graceful.timeout.ms"),
    OptionSpec::tuning("topic.tracking.*"),
    OptionSpec::tuning("worker.sync.timeout.ms"),
    OptionSpec::tuning("worker.unsync.backoff.ms"),
    // Connect itself has ignored these since 3.0.
    OptionSpec::tuning("internal.key.converter*"),
    OptionSpec::tuning("internal.value.converter*"),
    OptionSpec::tuning("rest.host.name"),
    OptionSpec::tuning("rest.port"),
];

pub(super) fn check(options: &Options, config: &Config) {
    if let Err(fault) = overrides::allowed(config) {
        options.reject(POLICY, fault);
    }
}

/// Sets the group id over the file's. Whoever names another group knows that Connect's data is not its own.
pub fn choose_group(file: &mut Config, group: String) {
    if file.get("group.id").is_none_or(|own| own.trim() != group.trim()) {
        file.retain(|setting, _| !CONNECT_STORES.contains(&setting.as_str()));
    }
    file.insert("group.id".to_owned(), group);
}

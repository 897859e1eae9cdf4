//! What each of the Java clients' settings becomes in librdkafka.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::settings::{JavaSettings, Properties, Role, Translation, is_among};
use crate::{oauth, security};

/// For every client, with librdkafka's name where it differs.
pub const COMMON: [(&str, Option<&str>); 13] = [
    ("client.dns.lookup", None),
    ("client.id", None),
    ("client.rack", None),
    ("connections.max.idle.ms", None),
    ("enable.metrics.push", None),
    ("metadata.max.age.ms", Some("topic.metadata.refresh.interval.ms")),
    ("receive.buffer.bytes", Some("socket.receive.buffer.bytes")),
    ("reconnect.backoff.max.ms", None),
    ("reconnect.backoff.ms", None),
    ("retry.backoff.max.ms", None),
    ("retry.backoff.ms", None),
    ("send.buffer.bytes", Some("socket.send.buffer.bytes")),
    ("socket.connection.setup.timeout.ms", None),
];

/// For every client, and with no bearing here. A name that ends in a dot stands for all that start so.
const TUNING: [&str; 7] = [
    "bootstrap.resolve.timeout.ms",
    "default.api.timeout.ms",
    "metadata.cluster.check.enable",
    "metadata.recovery.",
    "metric.reporters",
    "metrics.",
    "socket.connection.setup.timeout.max.ms",
];

pub fn translate_all(role: Role, given: &JavaSettings) -> (Properties, Vec<(String, String)>) {
    let (mut properties, mut problems) = (Properties::new(), Vec::new());
    for (name, value) in given {
        match translate(role, name, value.trim(), given).and_then(check_with_librdkafka) {
            Ok(translated) => properties.extend(translated),
            Err(why) => problems.push((name.clone(), why)),
        }
    }
    (properties, problems)
}

/// librdkafka quotes only numbers and choices that it refuses, and a secret is neither.
fn check_with_librdkafka(translated: Vec<(&'static str, String)>) -> Translation {
    for (name, value) in translated.iter().filter(|(name, _)| !oauth::is_ours(name)) {
        match ClientConfig::new().set(*name, value).create_native_config() {
            Ok(_) => {}
            Err(KafkaError::ClientConfig(_, why, ..)) => {
                return Err(format!("is refused by the client: {}", why.trim()));
            }
            Err(_) => return Err("has a NUL character in it".into()),
        }
    }
    Ok(translated)
}

fn translate(role: Role, name: &str, value: &str, given: &JavaSettings) -> Translation {
    let to = |name| Ok(vec![(name, value.to_owned())]);
    let within = |name, low: u32, high: u32| match value.parse::<u32>() {
        Ok(number) if (low..=high).contains(&number) => Ok(vec![(name, number.to_string())]),
        _ => Err(format!("must be a whole number from {low} to {high}")),
    };
    let only = |allowed: &[&str], why: &str| match allowed.iter().any(|allowed| value.eq_ignore_ascii_case(allowed)) {
        true => Ok(Vec::new()),
        false => Err(format!("can only be `{}`, {why}", allowed[0])),
    };
    const EXACTLY_ONCE: &str = "since each change is delivered exactly once";
    const BY_CONVERTERS: &str = "since the converters decide the format";
    const MOST: u32 = i32::MAX as u32;
    if security::owns(name) {
        return security::translate(name, value, given);
    }
    if is_among(name, &TUNING) {
        return Ok(Vec::new());
    }
    if let Some((java, ours)) = COMMON.iter().find(|(java, _)| *java == name) {
        // -1 is Java's "the system's own" or "never", which is librdkafka's default.
        return if value == "-1" { Ok(Vec::new()) } else { to(ours.unwrap_or(java)) };
    }
    match (role, name) {
        (_, "bootstrap.servers") => Err("cannot differ from the worker's: records and offsets commit together".into()),
        (Role::Admin | Role::Consumer, "request.timeout.ms") => to("socket.timeout.ms"),

        (Role::Producer, "request.timeout.ms") => to("request.timeout.ms"),
        (Role::Producer, "compression.type") => to("compression.type"),
        (Role::Producer, "linger.ms") => within("linger.ms", 0, 10_000),
        (Role::Producer, "batch.size") => within("batch.size", 1, MOST),
        (Role::Producer, "max.request.size") => within("message.max.bytes", 2048, 1_000_000_000),
        (Role::Producer, "max.in.flight.requests.per.connection") => within("max.in.flight", 1, 5),
        (Role::Producer, "retries") => within("retries", 1, MOST),
        (Role::Producer, "transaction.timeout.ms") => within("transaction.timeout.ms", 1000, MOST),
        (Role::Producer, "acks") => only(&["all", "-1"], EXACTLY_ONCE),
        (Role::Producer, "enable.idempotence") => only(&["true"], EXACTLY_ONCE),
        (Role::Producer, "partitioner.ignore.keys") => only(&["false"], "since a key's changes must stay in order"),
        (Role::Producer, "key.serializer" | "value.serializer") => {
            only(&["org.apache.kafka.common.serialization.ByteArraySerializer"], BY_CONVERTERS)
        }
        (Role::Producer, "transactional.id") => Err("is made from the group id and the connector's name".into()),

        (Role::Consumer, "check.crcs") => to("check.crcs"),
        (Role::Consumer, "fetch.min.bytes") => to("fetch.min.bytes"),
        (Role::Consumer, "fetch.max.wait.ms") => to("fetch.wait.max.ms"),
        (Role::Consumer, "fetch.max.bytes") => within("fetch.max.bytes", 1000, 1_000_000_000),
        (Role::Consumer, "max.partition.fetch.bytes") => to("max.partition.fetch.bytes"),
        (Role::Consumer, "isolation.level") => only(&["read_committed"], EXACTLY_ONCE),
        (Role::Consumer, "enable.auto.commit") => only(&["false"], EXACTLY_ONCE),
        (Role::Consumer, "auto.offset.reset") => only(&["earliest", "latest", "none"], "`latest` or `none`"),
        (Role::Consumer, "group.id") => Err("is one for each sink: set its `consumer.override.group.id`".into()),
        (Role::Consumer, "key.deserializer" | "value.deserializer") => {
            only(&["org.apache.kafka.common.serialization.ByteArrayDeserializer"], BY_CONVERTERS)
        }
        (_, "interceptor.classes") if value.is_empty() => Ok(Vec::new()),

        // Outages are retried without end, one budget sets every queue, and readers join no group.
        (Role::Admin, "retries")
        | (
            Role::Producer,
            "buffer.memory"
            | "compression.gzip.level"
            | "compression.lz4.level"
            | "compression.zstd.level"
            | "delivery.timeout.ms"
            | "max.block.ms"
            | "metadata.max.idle.ms"
            | "partitioner.adaptive.partitioning.enable"
            | "partitioner.availability.timeout.ms",
        )
        | (
            Role::Consumer,
            "allow.auto.create.topics"
            | "auto.commit.interval.ms"
            | "group.instance.id"
            | "group.protocol"
            | "group.remote.assignor"
            | "heartbeat.interval.ms"
            | "max.poll.interval.ms"
            | "max.poll.records"
            | "partition.assignment.strategy"
            | "session.timeout.ms",
        ) => Ok(Vec::new()),
        _ => Err("is not a setting that Lockgate's Kafka client supports: remove it".into()),
    }
}

//! The source and the sink for another Kafka cluster.

mod delivery;
mod offsets;
mod records;
mod settings;

use lockgate_tests::{Kafka, amend, unique};
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde_json::{Value, json};

/// The broker unpacks each batch, so its limit is on what was sent.
const SMALL_RECORDS: [(&str, &str); 2] = [("max.message.bytes", "20000"), ("compression.type", "uncompressed")];

fn source(kafka: &Kafka, changes: Value) -> Value {
    let servers = kafka.bootstrap_servers();
    amend(json!({"connector.class": "KafkaSource", "bootstrap.servers": servers, "refresh.interval.ms": 200}), changes)
}

fn sink(kafka: &Kafka, changes: Value) -> Value {
    amend(json!({"connector.class": "KafkaSink", "bootstrap.servers": kafka.bootstrap_servers()}), changes)
}

/// Copies `topic` to `<topic>.copy`.
fn mirror(kafka: &Kafka, topic: &str, changes: Value) -> Value {
    let relay = json!({
        "topics": format!("{topic} -> {topic}.copy"),
        "relay": "to",
        "relay.to.connector.class": "KafkaSink",
        "relay.to.bootstrap.servers": kafka.bootstrap_servers(),
    });
    source(kafka, amend(relay, changes))
}

async fn new_topic(partitions: i32) -> (Kafka, String) {
    let (kafka, topic) = (Kafka::shared().await, unique("bridged"));
    kafka.create_topic(&topic, partitions, &[]).await;
    (kafka, topic)
}

/// Each number is a record's key and value.
async fn produce(kafka: &Kafka, topic: &str, numbers: std::ops::Range<u32>) {
    kafka.produce(topic, numbers.map(|number| (Some(number.to_string()), Some(number.to_string())))).await;
}

async fn values(kafka: &Kafka, topic: &str) -> Vec<String> {
    let text = |record: &OwnedMessage| String::from_utf8_lossy(record.payload().unwrap_or_default()).into_owned();
    kafka.read_committed(topic).await.iter().map(text).collect()
}

//! A Java connector's worker, and the settings that give it Lockgate's guarantees.

use lockgate_tests::{ConnectOptions, Kafka, KafkaConnect, LogKind, Original, Rest, Worker, amend, unique};
use serde_json::{Value, json};

use crate::timing::{Subject, Timing};

const JVM: &[&str] = &["-Xmx2g", "-XX:+UseParallelGC"];
const AVRO: &str = "io.confluent.connect.avro.AvroConverter";

pub struct Peer {
    connect: KafkaConnect,
    _registry: Option<Worker>,
}

impl Peer {
    /// Debezium gets Confluent's Avro converter. mongo-kafka's records have no schema to speak of.
    pub async fn start(kafka: &Kafka, original: Original) -> Self {
        let avro = matches!(original, Original::DebeziumPostgres | Original::DebeziumMongo);
        let registry = if avro { Some(Worker::start(LogKind::Embedded).await) } else { None };
        let mut properties = Vec::new();
        if original == Original::MirrorMaker {
            // A relay delivers at least once.
            properties.push(("exactly.once.source.support", "disabled"));
        }
        if let Some(registry) = &registry {
            properties.extend([("key.converter", AVRO), ("key.converter.schema.registry.url", registry.url())]);
            properties.extend([("value.converter", AVRO), ("value.converter.schema.registry.url", registry.url())]);
        }
        let connect =
            KafkaConnect::start(kafka, original, ConnectOptions { avro, jvm: JVM, properties: &properties }).await;
        Self { connect, _registry: registry }
    }

    pub fn rest(&self) -> &Rest {
        &self.connect
    }

    /// Runs a connector for as long as `time` takes.
    pub async fn run(&self, config: Value, time: impl AsyncFnOnce(Subject<'_>) -> Timing) -> Timing {
        let name = unique("run");
        self.connect.create(&name, config).await;
        let timing = time(Subject { rest: &self.connect, process: self.connect.process() }).await;
        self.connect.delete(&format!("/connectors/{name}")).await.success();
        timing
    }
}

/// Transactions and compression as Lockgate has them.
pub fn source_tuning() -> Value {
    json!({
        "transaction.boundary": "interval",
        "transaction.boundary.interval.ms": "500",
        "producer.override.compression.type": "lz4",
        "producer.override.batch.size": "524288",
        "producer.override.linger.ms": "50",
    })
}

/// Large fetches, handed to the task `batch` records at a time.
pub fn sink_tuning(batch: u64) -> Value {
    json!({
        "consumer.override.max.poll.records": batch.to_string(),
        "consumer.override.max.partition.fetch.bytes": "8388608",
    })
}

pub fn debezium_tuning(batch: u64) -> Value {
    let own = json!({
        "exactly.once.support": "required",
        "extended.headers.enabled": "false",
        "max.batch.size": batch.to_string(),
        "max.queue.size": (4 * batch).to_string(),
        "poll.interval.ms": "10",
    });
    amend(source_tuning(), own)
}

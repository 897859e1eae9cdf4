//! Postgres's types on their way to a topic and back, and the connections that carry them.

mod connections;
mod envelope;
pub mod every_type;
mod modes;

use lockgate_tests::{Database, LogKind, Worker, amend};
use serde_json::{Value, json};

/// Converters that write each record's schema beside it, as Kafka Connect's JSON does.
fn with_schemas(changes: Value) -> Value {
    let converter = "org.apache.kafka.connect.json.JsonConverter";
    amend(json!({"key.converter": converter, "value.converter": converter}), changes)
}

/// A worker whose connector `source` captures `database`.
async fn capture(database: &Database, changes: Value) -> Worker {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("source", database.source_config(changes)).await;
    worker
}

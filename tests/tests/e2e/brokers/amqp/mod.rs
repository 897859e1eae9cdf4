//! AMQP 1.0, on ActiveMQ and RabbitMQ.

mod connecting;
mod delivery;
mod edges;
mod messages;
mod rabbitmq;
mod reading;
mod refusals;

use lockgate_tests::Worker;
use serde_json::{Value, json};

/// The values of records from `lockgate tail`.
fn values(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["value"].as_str().expect("text")).collect()
}

/// As a local program does. Each text is its own id.
async fn post(worker: &Worker, topic: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) {
    let message = |text: &str| json!({"value": text, "id": text});
    let messages: Vec<_> = texts.into_iter().map(|text| message(text.as_ref())).collect();
    worker.post(&format!("/topics/{topic}/batch"), json!({"messages": messages})).await.expect(200);
}

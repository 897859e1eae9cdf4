//! AMQP 1.0, on ActiveMQ and RabbitMQ.

mod client;
mod connecting;
mod delivery;
mod edges;
mod messages;
mod rabbitmq;
mod reading;

use serde_json::Value;

/// The values of records from `lockgate tail`.
fn values(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["value"].as_str().expect("text")).collect()
}

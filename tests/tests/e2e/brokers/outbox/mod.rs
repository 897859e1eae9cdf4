//! Outboxes in Postgres and MongoDB.

mod backlog;
mod destinations;
mod faults;
mod publishing;
mod refusals;
mod setup;
mod story;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use lockgate_tests::{LogKind, Outbox, OutboxKind, Worker, amend, free_port};
use serde_json::{Value, json};

use super::http::endpoint::{Endpoint, at_once};
use super::relay::relay_to;

const NAME: &str = "outbox";
const KEYS: u64 = 20;

async fn start(kind: OutboxKind) -> (Outbox, Worker) {
    tokio::join!(Outbox::new(kind), Worker::start(LogKind::Embedded))
}

fn relay(outbox: &Outbox, destinations: &[(&str, Value)], changes: Value) -> Value {
    let quick = json!({"errors.retry.delay.max.ms": 200, "retry.backoff.ms": 20});
    amend(outbox.config(amend(relay_to(destinations), quick)), changes)
}

async fn accepting() -> Endpoint {
    Endpoint::start(|_| at_once(200)).await
}

fn hook(endpoint: &Endpoint) -> Value {
    json!({"connector.class": "WebhookSink", "url": endpoint.url("/${topic}")})
}

fn own_log() -> Value {
    json!({"connector.class": "KafkaSink"})
}

/// A destination that never answers, not even when the config is put.
fn unreachable() -> Value {
    json!({
        "connector.class": "PostgresQueueSink",
        "database.hostname": "127.0.0.1",
        "database.port": free_port(),
        "database.user": "nobody",
        "database.dbname": "none",
    })
}

fn keyed(numbers: Range<u64>) -> impl Iterator<Item = Value> {
    numbers.map(|number| Outbox::event(number, json!({"key": (number % KEYS).to_string()})))
}

fn number_in(body: &[u8]) -> u64 {
    serde_json::from_slice::<Value>(body).unwrap()["n"].as_u64().unwrap()
}

fn taken_by(endpoint: &Endpoint) -> Vec<u64> {
    endpoint.taken().iter().map(|body| number_in(body.as_bytes())).collect()
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort();
    numbers
}

async fn until_counted(worker: &Worker, outbox: &Outbox, status: &str, count: u64) {
    let has_them = async || match outbox.count(status).await {
        found if found == count => Ok(()),
        found => Err(format!("there are {found}; {}", worker.status(NAME).await)),
    };
    worker.eventually(&format!("{count} events to be {status}"), has_them).await;
}

/// Of [`keyed`] events: each has arrived, and for the first time only after the earlier ones of its key.
#[track_caller]
fn assert_whole_and_in_order(arrived: &[u64], expected: Range<u64>) {
    let (mut seen, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for &number in arrived.iter().filter(|number| seen.insert(**number)) {
        let before = latest.insert(number % KEYS, number);
        assert!(before < Some(number), "{number} came after {before:?}");
    }
    assert_eq!(Vec::from_iter(seen.symmetric_difference(&expected.collect())), [&0; 0], "lost, or not expected");
}

//! `lockgate import` from a real Kafka Connect, and the way back.

mod line;
mod mongo;
mod postgres;
mod races;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use lockgate_tests::{ConnectOptions, Kafka, KafkaConnect, LIGHT_JVM, Original, Output, Rest, Worker, eventually};
use rdkafka::Message;
use serde_json::{Value, json};

const WORKER_FILE: &str = "key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
";

async fn start_connect(original: Original, properties: &[(&str, &str)]) -> KafkaConnect {
    KafkaConnect::start(&Kafka::shared().await, original, ConnectOptions { avro: false, jvm: LIGHT_JVM, properties })
        .await
}

async fn import(worker: &Worker, from: &str, arguments: &[&str]) -> Output {
    worker.write_file("connect.properties", WORKER_FILE);
    worker.cli(&[&["import", from, "--worker-file", "connect.properties"], arguments].concat()).await
}

async fn state(side: &Rest, name: &str) -> String {
    side.status(name).await["connector"]["state"].as_str().unwrap_or("absent").to_owned()
}

/// The steps of docs/moving.md.
async fn move_back(worker: &Worker, connect: &KafkaConnect, name: &str) {
    let path = format!("/connectors/{name}/offsets");
    worker.stop_connector(name).await;
    connect.patch(&path, worker.get(&path).await.expect(200)).await.expect(200);
    connect.resume_connector(name).await;
    worker.delete(&format!("/connectors/{name}")).await.expect(204);
}

/// Kafka Connect answers 409 while it rebalances.
async fn create(connect: &KafkaConnect, name: &str, config: Value) {
    let put = async || Some(connect.put_connector(name, config.clone()).await).filter(|reply| reply.status != 409);
    eventually("Connect to take a config", put).await.success();
    connect.wait_for_task(name, "RUNNING").await;
}

/// Numbered writes, from 1 on, for as long as a story lasts.
#[derive(Default)]
struct Load {
    last: AtomicU64,
    is_over: AtomicBool,
}

impl Load {
    async fn write(&self, write: impl AsyncFn(u64)) {
        while !self.is_over.load(Ordering::Relaxed) {
            write(self.last.fetch_add(1, Ordering::Relaxed) + 1).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn last(&self) -> u64 {
        self.last.load(Ordering::Relaxed)
    }

    fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

/// Each value without its schema; no tombstones.
async fn values(topic: &str) -> Vec<Value> {
    let messages = Kafka::shared().await.read_committed(topic).await;
    let payload = |bytes| serde_json::from_slice::<Value>(bytes).unwrap()["payload"].take();
    messages.iter().filter_map(|message| message.payload()).map(payload).collect()
}

/// How often each number is in the topic, once all from 1 to `last` are.
async fn wait_for_all(side: &Rest, topic: &str, last: u64, number: impl Fn(&Value) -> u64) -> BTreeMap<u64, usize> {
    let all = async || {
        let mut counts = BTreeMap::new();
        values(topic).await.iter().for_each(|value| *counts.entry(number(value)).or_default() += 1);
        match (1..=last).find(|wanted| !counts.contains_key(wanted)) {
            Some(missing) => Err(json!({"missing": missing, "latest": counts.keys().last()})),
            None => Ok(counts),
        }
    };
    side.eventually(&format!("{last} writes in {topic}"), all).await
}

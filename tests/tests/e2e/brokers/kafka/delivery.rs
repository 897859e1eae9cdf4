//! Kills, stalls and restarts of a broker.

use std::collections::BTreeSet;
use std::time::Duration;

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{KafkaOptions, LogKind, Worker, lockgate_binary};

use super::*;

struct Topic(Kafka, &'static str);

impl Topic {
    async fn restart(&self) {
        self.0.stop().await;
        self.0.start_again().await;
    }
}

impl SourceSystem for Topic {
    fn config(&self) -> Value {
        source(&self.0, json!({"topics": self.1}))
    }

    fn topic(&self) -> String {
        self.1.to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        self.0.produce(self.1, texts.iter().map(|text| (None, Some(text)))).await;
    }

    async fn restart_broker(&self) {
        self.restart().await;
    }
}

impl SinkSystem for Topic {
    fn config(&self) -> Value {
        sink(&self.0, json!({"topic": self.1}))
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some("x".repeat(30_000))
    }

    async fn read(&self) -> Vec<String> {
        values(&self.0, self.1).await
    }

    async fn restart_broker(&self) {
        self.restart().await;
    }
}

#[tokio::test]
async fn the_source_and_the_sink_pass_the_kit() {
    let kafka = Kafka::start(KafkaOptions::default()).await;
    kafka.create_topic("in", 1, &[]).await;
    kafka.create_topic("out", 1, &SMALL_RECORDS).await;
    Kit::new(lockgate_binary()).exactly_once().check_source(&Topic(kafka.clone(), "in")).await;
    Kit::new(lockgate_binary()).check_sink(&Topic(kafka, "out")).await;
}

/// Each partition's keys in the order of their first arrival.
async fn first_arrivals(kafka: &Kafka, topic: &str) -> [Vec<Vec<u8>>; 3] {
    let (mut seen, no_keys) = (BTreeSet::new(), <[Vec<Vec<u8>>; 3]>::default());
    let keys = kafka.fold_committed(topic, no_keys, move |keys, record| {
        let key = record.key().unwrap().to_vec();
        keys[record.partition() as usize].extend(seen.insert(key.clone()).then_some(key));
    });
    keys.await
}

#[tokio::test]
async fn a_relay_keeps_all_in_order_and_its_memory_through_a_stall_and_kills() {
    const BACKLOG_BYTES: u64 = 200_000_000;
    let ((from, topic), to) = (new_topic(3).await, Kafka::start(KafkaOptions::default()).await);
    let mut worker = Worker::start(LogKind::Embedded).await;
    let changes = json!({"topics": topic, "relay.to.bootstrap.servers": to.bootstrap_servers(), "tasks.max": 2});
    let config = mirror(&from, &topic, amend(changes, json!({"relay.to.declare": true})));
    worker.create("relay", config.clone()).await;
    produce(&from, &topic, 0..100).await;
    worker.eventually("the first records", async || values(&to, &topic).await.len() == 100).await;

    let before = worker.process().peak_memory();
    to.process().signal(libc::SIGSTOP);
    let large = "x".repeat(BACKLOG_BYTES as usize / 2000);
    for start in (100..2100).step_by(100) {
        from.produce(&topic, (start..start + 100).map(|key| (Some(key.to_string()), Some(large.clone())))).await;
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    let grown = worker.process().peak_memory() - before;
    assert!(grown < BACKLOG_BYTES / 2, "it has taken {grown} bytes more behind a stalled destination");

    // What the frozen broker has been sent is lost with it.
    to.process().stop(libc::SIGKILL).await;
    to.start_again().await;
    let offsets = async |worker: &Worker| worker.get("/connectors/relay/offsets").await.success();
    for round in 0..2 {
        let before = offsets(&worker).await;
        produce(&from, &topic, 3000 + round * 500..3500 + round * 500).await;
        worker.eventually("progress", async || offsets(&worker).await != before).await;
        worker.kill().await;
        worker.restart().await;
    }
    let sent = first_arrivals(&from, &topic).await;
    let count = |keys: &[Vec<Vec<u8>>; 3]| keys.iter().map(Vec::len).sum::<usize>();
    worker.eventually("every record", async || count(&first_arrivals(&to, &topic).await) >= count(&sent)).await;
    assert!(first_arrivals(&to, &topic).await == sent, "records are out of order, or in another partition");

    let swapped =
        json!({"bootstrap.servers": to.bootstrap_servers(), "relay.to.bootstrap.servers": from.bootstrap_servers()});
    worker.put_connector("relay", amend(config, swapped)).await.success();
    let trace = worker.wait_for_failure("relay").await;
    assert!(trace.contains("its offsets are of the cluster"), "{trace}");
}

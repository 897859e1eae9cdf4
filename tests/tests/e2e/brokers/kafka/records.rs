//! What crosses, where it lands, and what is refused.

use std::collections::BTreeSet;
use std::time::Duration;

use lockgate_tests::{LogKind, Worker};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

use super::*;

const WAIT: Duration = Duration::from_secs(60);

/// All of each record but its topic and offset, in each partition's order.
async fn contents(kafka: &Kafka, topic: &str) -> Vec<String> {
    let mut records = kafka.read_committed(topic).await;
    records.sort_by_key(|record| (record.partition(), record.offset()));
    let content = |it: &OwnedMessage| {
        let headers: Vec<_> = it.headers().iter().flat_map(|all| all.iter()).collect();
        format!("{:?}", (it.partition(), it.timestamp(), it.key(), it.payload(), headers))
    };
    records.iter().map(content).collect()
}

#[tokio::test]
async fn committed_records_cross_byte_for_byte_by_relay_and_through_the_log() {
    let (kafka, topic) = new_topic(3).await;
    let producer: FutureProducer = kafka.client_config().set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(WAIT).unwrap();
    let fields: [Option<&[u8]>; 4] = [None, Some(b""), Some(b"\0\xff"), Some(b"text")];
    for is_kept in [true, false, true] {
        producer.begin_transaction().unwrap();
        for number in 0..32 {
            let header = |all: OwnedHeaders, value: &Option<&[u8]>| all.insert(Header { key: "same", value: *value });
            let mut record = FutureRecord::<[u8], [u8]>::to(&topic).partition(number as i32 % 3);
            (record.key, record.payload) = (fields[number % 4], fields[number / 4 % 4]);
            record.headers = (number >= 16).then(|| fields.iter().fold(OwnedHeaders::new(), header));
            drop(producer.send_result(record.timestamp(1_700_000_000_000 + number as i64)).unwrap());
        }
        producer.flush(WAIT).unwrap();
        if is_kept { producer.commit_transaction(WAIT) } else { producer.abort_transaction(WAIT) }.unwrap();
    }
    // The embedded log has one partition to a topic.
    let (worker, logged) = (Worker::start(LogKind::Kafka).await, format!("{topic}.logged"));
    worker.create("relay", mirror(&kafka, &topic, json!({"relay.to.declare": true, "tasks.max": 2}))).await;
    worker.create("source", source(&kafka, json!({"topics": topic, "topic": logged}))).await;
    worker.create("sink", sink(&kafka, json!({"topics": logged, "topic": "${topic}.sent", "declare": true}))).await;
    for copy in [format!("{topic}.copy"), format!("{logged}.sent")] {
        worker.eventually("the copy", async || values(&kafka, &copy).await.len() >= 64).await;
        assert_eq!(contents(&kafka, &copy).await, contents(&kafka, &topic).await);
    }
}

#[tokio::test]
async fn keys_go_where_java_puts_them_and_bad_records_are_refused_alone() {
    let (kafka, topic) = new_topic(1).await;
    let (copy, model) = (format!("{topic}.copy"), format!("{topic}.model"));
    let settings =
        [&SMALL_RECORDS[..], &[("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "3600000")]];
    kafka.create_topic(&copy, 5, &settings.concat()).await;
    kafka.create_topic(&model, 5, &[]).await;
    produce(&kafka, &model, 0..40).await;
    produce(&kafka, &topic, 0..20).await;
    kafka.produce(&topic, [(Some("large"), Some(&*"x".repeat(30_000))), (None, Some("keyless"))]).await;
    let producer: FutureProducer = kafka.client_config().create().unwrap();
    producer.send(FutureRecord::to(&topic).key("old").payload("old").timestamp(1), WAIT).await.unwrap();
    produce(&kafka, &topic, 20..40).await;

    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("relay", mirror(&kafka, &topic, json!({"errors.tolerance": "all"}))).await;
    let letters = worker.wait_for_records("relay.dead-letters", 3).await;
    for (letter, cause) in letters.iter().zip(["max.message.bytes", "without a key", "timestamp"]) {
        assert!(letter["headers"].to_string().to_lowercase().contains(cause), "{}", letter["headers"]);
    }
    let places = async |topic: &str| {
        let place = |it: &OwnedMessage| (it.key().unwrap().to_vec(), it.partition());
        kafka.read_committed(topic).await.iter().map(place).collect::<BTreeSet<_>>()
    };
    worker.eventually("the rest", async || places(&copy).await.len() >= 40).await;
    assert_eq!(places(&copy).await, places(&model).await);
}

#[tokio::test]
async fn records_wait_until_the_far_side_has_a_consumer() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    let (copy, idle) = (format!("{topic}.copy"), format!("{topic}.idle"));
    for name in [&copy, &idle] {
        kafka.create_topic(name, 1, &[]).await;
    }
    for name in [&topic, &idle] {
        produce(&kafka, name, 0..3).await;
    }
    let changes = json!({"topics": format!("{topic} -> {copy}, {idle} -> {idle}.copy"), "when.consumers": true});
    worker.create("relay", mirror(&kafka, &topic, changes)).await;
    let consumer: BaseConsumer =
        kafka.client_config().set("group.id", &topic).set("auto.offset.reset", "earliest").create().unwrap();
    consumer.subscribe(&[&copy]).unwrap();
    worker.eventually("a record", async || matches!(consumer.poll(Duration::ZERO), Some(Ok(_)))).await;
    let shown = async || worker.get("/connectors/relay/offsets").await.success()["offsets"][0]["offset"].clone();
    worker
        .eventually("only the one topic to be read", async || shown().await == json!({format!("{topic}:0"): 3}))
        .await;
}

//! The source and the sink for another Kafka cluster.

use std::time::Duration;

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{Kafka, KafkaOptions, LogKind, Worker, amend, lockgate_binary, on_both_logs, unique};
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

const WAIT: Duration = Duration::from_secs(60);
/// The broker unpacks each batch, so its limit is on what was sent.
const SMALL_RECORDS: [(&str, &str); 2] = [("max.message.bytes", "20000"), ("compression.type", "uncompressed")];

fn source(kafka: &Kafka, changes: Value) -> Value {
    let servers = kafka.bootstrap_servers();
    amend(json!({"connector.class": "KafkaSource", "bootstrap.servers": servers, "refresh.interval.ms": 200}), changes)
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

async fn set_offset(worker: &Worker, offset: Value) -> lockgate_tests::Reply {
    worker.stop_connector("source").await;
    let offsets = json!({"offsets": [{"partition": {"source": "kafka"}, "offset": offset}]});
    worker.patch("/connectors/source/offsets", offsets).await
}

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
        json!({"connector.class": "KafkaSink", "bootstrap.servers": self.0.bootstrap_servers(), "topic": self.1})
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
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("relay", mirror(&kafka, &topic, json!({"relay.to.declare": true, "tasks.max": 2}))).await;
    worker.create("source", source(&kafka, json!({"topics": topic}))).await;
    let sink = json!({"topics": topic, "topic": "${topic}.logged", "declare": true});
    worker.create("sink", amend(SinkSystem::config(&Topic(kafka.clone(), "")), sink)).await;
    for copy in [format!("{topic}.copy"), format!("{topic}.logged")] {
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
        kafka.read_committed(topic).await.iter().map(place).collect::<std::collections::BTreeSet<_>>()
    };
    worker.eventually("the rest", async || places(&copy).await.len() >= 40).await;
    assert_eq!(places(&copy).await, places(&model).await);
}

on_both_logs!(new_topics_partitions_and_task_counts_lose_and_repeat_nothing);
async fn new_topics_partitions_and_task_counts_lose_and_repeat_nothing(log: LogKind) {
    let ((kafka, topic), worker) = (new_topic(4).await, Worker::start(log).await);
    let (second, copy) = (format!("{topic}.second"), unique("copy"));
    let config = |tasks: u32| {
        source(&kafka, json!({"topics.regex": format!("{topic}(\\..*)?"), "topic": copy, "tasks.max": tasks}))
    };
    let all_arrive = async |count: u32| {
        let records = worker.wait_for_records(&copy, count as usize).await;
        let mut numbers: Vec<u32> =
            records.iter().map(|it| it["value"].to_string().trim_matches('"').parse().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..count));
    };
    for (round, tasks) in (0..).zip([1, 3, 2]) {
        worker.put_connector("source", config(tasks)).await.success();
        produce(&kafka, &topic, round * 50..round * 50 + 50).await;
        all_arrive(round * 50 + 50).await;
    }
    kafka.admin().create_partitions([&NewPartitions::new(&topic, 6)], &AdminOptions::new()).await.unwrap();
    kafka.create_topic(&second, 1, &[]).await;
    produce(&kafka, &topic, 150..200).await;
    produce(&kafka, &second, 200..250).await;
    all_arrive(250).await;

    // Both tasks have come to know this position by the time that it is moved back.
    worker.put_connector("source", config(3)).await.success();
    let shown = worker.get("/connectors/source/offsets").await.success();
    assert_eq!(shown["offsets"][0]["offset"][format!("{second}:0")], 50, "{shown}");
    set_offset(&worker, json!({format!("{second}:0"): 45})).await.success();
    worker.resume_connector("source").await;
    assert_eq!(worker.wait_for_records(&copy, 255).await.len(), 255);
}

#[tokio::test]
async fn a_lost_position_and_a_new_topic_of_the_same_name_stop_it_with_the_way_out() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    produce(&kafka, &topic, 0..5).await;
    worker.create("source", source(&kafka, json!({"topics": topic}))).await;
    worker.wait_for_records(&topic, 5).await;
    worker.stop_connector("source").await;
    produce(&kafka, &topic, 5..10).await;
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&topic, 0, Offset::Offset(8)).unwrap();
    kafka.admin().delete_records(&before, &AdminOptions::new()).await.unwrap();
    worker.resume_connector("source").await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("deleted before they were read") && trace.contains(&format!("{topic}:0")), "{trace}");
    assert!(set_offset(&worker, json!({format!("{topic}:0"): 6})).await.refusal(400).contains("from 8 to 10"));
    set_offset(&worker, json!({format!("{topic}:0"): "start"})).await.success();
    worker.resume_connector("source").await;
    worker.wait_for_records(&topic, 7).await;

    kafka.admin().delete_topics(&[&topic], &AdminOptions::new()).await.unwrap();
    worker.eventually("the deletion", async || !kafka.topics().await.contains(&topic)).await;
    kafka.create_topic(&topic, 1, &[]).await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("made anew") && trace.contains("PATCH"), "{trace}");
    produce(&kafka, &topic, 0..20).await;
    set_offset(&worker, json!({&topic: "end"})).await.success();
    worker.resume_connector("source").await;
    produce(&kafka, &topic, 20..21).await;
    assert_eq!(worker.wait_for_records(&topic, 8).await.len(), 8);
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

#[tokio::test]
async fn client_settings_reach_no_forbidden_file_and_load_no_code() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    let file = worker.write_file("not-allowed.pem", "");
    for (option, value, cause) in [
        ("ssl.truststore.location", json!(file), "files.readable.paths"),
        ("consumer.ssl.keystore.location", json!(file), "files.readable.paths"),
        ("ssl.ca.location", json!(file), "remove it"),
        ("sasl.oauthbearer.token.endpoint.url", json!(format!("file:{}", file.display())), "cannot be a file"),
        ("consumer.plugin.library.paths", json!(file), "remove it"),
        ("consumer.isolation.level", json!("read_uncommitted"), "read_committed"),
        ("topics", json!("no-such-topic"), "declare=true"),
    ] {
        let config = amend(source(&kafka, json!({"topics": topic})), json!({option: value}));
        let refusal = worker.put_connector("source", config).await.refusal(400);
        assert!(refusal.contains(cause), "{option}: {refusal}");
    }
}

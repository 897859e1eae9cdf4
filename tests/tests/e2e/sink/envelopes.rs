//! Records as other producers write them: Debezium's placeholders, and flat rows.

use lockgate_tests::{Database, Kafka, LogKind, Worker, amend, unique};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

use super::shows;

const PLACEHOLDER: &str = "__debezium_unavailable_value";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

struct Topic {
    name: String,
    producer: FutureProducer,
    worker: Worker,
    copy: Database,
}

impl Topic {
    async fn new() -> Self {
        let (kafka, name) = (Kafka::shared().await, unique("docs"));
        kafka.create_topic(&name, 1, &[]).await;
        let producer = kafka.client_config().create().unwrap();
        Self { name, producer, worker: Worker::start(LogKind::Kafka).await, copy: Database::new().await }
    }

    async fn send(&self, id: i32, value: Option<Value>, header: Option<(&str, i32)>) {
        let schema = json!({"type": "struct", "fields": [{"field": "id", "type": "int32"}]});
        let key = json!({"schema": schema, "payload": {"id": id}}).to_string();
        let value = value.map(|value| value.to_string());
        let mut record = FutureRecord::<String, String>::to(&self.name).key(&key);
        record.payload = value.as_ref();
        record.headers = header
            .map(|(key, id)| OwnedHeaders::new().insert(Header { key, value: Some(&json!({"id": id}).to_string()) }));
        self.producer.send(record, None).await.unwrap();
    }

    async fn start_sink(&self, options: Value) {
        let own = json!({"topics": self.name, "collection.name.format": "docs", "key.converter": JSON, "value.converter": JSON});
        self.worker.create(&self.name, amend(self.copy.sink_config(own), options)).await;
    }

    async fn shows(&self, expected: &[&str]) {
        shows(&self.worker, &self.copy, "select * from docs order by id", expected).await;
    }
}

/// With `whole`, the large values are sent; otherwise their placeholders are.
fn change(op: &str, id: i32, n: i32, whole: bool) -> Option<Value> {
    let fields = json!([
        {"field": "id", "type": "int32"},
        {"field": "n", "type": "int32"},
        {"field": "body", "type": "string"},
        {"field": "raw", "type": "bytes"},
        {"field": "numbers", "type": "array", "items": {"type": "int32"}},
        {"field": "doc", "type": "string", "name": "io.debezium.data.Json"},
    ]);
    let row = |field| json!({"field": field, "type": "struct", "optional": true, "fields": fields});
    let fields = json!([row("before"), row("after"), {"field": "op", "type": "string"}]);
    let after = match (op, whole) {
        ("d", _) => Value::Null,
        (_, true) => json!({"id": id, "n": n, "body": format!("b{id}"), "raw": "AQ==", "numbers": [id], "doc": "{}"}),
        (_, false) => json!({
            "id": id, "n": n, "body": PLACEHOLDER, "raw": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
            "numbers": PLACEHOLDER.as_bytes(), "doc": PLACEHOLDER,
        }),
    };
    let schema = json!({"type": "struct", "name": "shop.docs.Envelope", "fields": fields});
    Some(json!({"schema": schema, "payload": {"before": null, "after": after, "op": op}}))
}

#[tokio::test]
async fn a_placeholder_never_replaces_a_value() {
    let topic = Topic::new().await;
    let delete = async |old, new| {
        topic.send(old, change("d", old, 0, false), Some(("__debezium.newkey", new))).await;
        topic.send(old, None, Some(("__debezium.newkey", new))).await;
    };
    let create = async |old, new| topic.send(new, change("c", new, 9, false), Some(("__debezium.oldkey", old))).await;

    // In one batch: an insert and an update, and an insert and a key change.
    topic.send(1, change("c", 1, 0, true), None).await;
    topic.send(1, change("u", 1, 1, false), None).await;
    topic.send(2, change("c", 2, 0, true), None).await;
    delete(2, 3).await;
    create(2, 3).await;
    topic.start_sink(json!({})).await;
    topic.shows(&[r"1|1|b1|\x01|{1}|{}", r"3|9|b2|\x01|{2}|{}"]).await;

    // Against stored rows, with a key change whose halves come in different batches.
    topic.send(3, change("u", 3, 2, false), None).await;
    delete(1, 4).await;
    shows(&topic.worker, &topic.copy, "select from docs where id = 1", &[]).await;
    create(1, 4).await;
    topic.shows(&[r"3|2|b2|\x01|{2}|{}", r"4|9|b1|\x01|{1}|{}"]).await;

    topic.send(5, change("u", 5, 0, false), None).await;
    let trace = topic.worker.wait_for_failure(&topic.name).await;
    assert!(["id=5", "\"body\"", "REPLICA IDENTITY FULL"].iter().all(|word| trace.contains(word)), "{trace}");
}

#[tokio::test]
async fn flat_rows_and_tombstones_are_applied_around_a_text_with_a_nul() {
    let topic = Topic::new().await;
    let row = |name: &str| {
        let fields = json!([
            {"field": "name", "type": "string"},
            {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date", "version": 1},
            {"field": "place", "type": "struct", "fields": [{"field": "floor", "type": "int32"}]},
        ]);
        let payload = json!({"name": name, "day": 1, "place": {"floor": 0}});
        Some(json!({"schema": {"type": "struct", "fields": fields}, "payload": payload}))
    };
    for (id, value) in [(9, None), (1, row("a\0b")), (2, row("b")), (3, row("c")), (2, None)] {
        topic.send(id, value, None).await;
    }
    topic.start_sink(json!({"errors.tolerance": "all"})).await;
    topic.shows(&[r#"3|c|1970-01-02|{"floor": 0}"#]).await;
    let letters = topic.worker.wait_for_records(&format!("{}.dead-letters", topic.name), 1).await;
    let message = letters[0]["headers"]["__connect.errors.exception.message"].as_str().unwrap();
    assert!(["\"docs\"", "\"name\"", "id=1", "NUL"].iter().all(|word| message.contains(word)), "{message}");
}

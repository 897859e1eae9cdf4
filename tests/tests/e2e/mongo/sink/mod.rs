//! The MongoDB sink, fed through Kafka where a test needs records of its own making.

mod deployments;
mod events;
mod offsets;
mod options;
mod postgres;
mod refusals;
mod values;

use std::cell::{Cell, RefCell};

use lockgate_tests::{Kafka, LogKind, MongoDatabase, Worker, amend, eventually, unique};
use mongodb::IndexModel;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use mongodb::options::IndexOptions;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";
const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const COLLECTION: &str = "docs";

fn class(name: &str) -> String {
    format!("com.mongodb.kafka.connect.sink.{name}")
}

fn id_strategy(name: &str) -> String {
    class(&format!("processor.id.strategy.{name}Strategy"))
}

fn write_model(name: &str) -> String {
    class(&format!("writemodel.strategy.{name}Strategy"))
}

fn handler(name: &str) -> Value {
    json!({"change.data.capture.handler": class(&format!("cdc.{name}"))})
}

/// Upserts and deletes by the key's `_id`.
fn keyed(changes: Value) -> Value {
    amend(json!({"document.id.strategy": id_strategy("ProvidedInKey"), "delete.on.null.values": "true"}), changes)
}

fn bson(document: &Document) -> Vec<u8> {
    document.to_vec().unwrap()
}

async fn worker() -> Worker {
    Worker::start(LogKind::Kafka).await
}

/// A topic, its sink, and the database that that writes to.
struct Feed<'a> {
    worker: &'a Worker,
    kafka: Kafka,
    name: String,
    db: MongoDatabase,
    sent: Cell<u64>,
    /// The topic's name, until a replay.
    sink: RefCell<String>,
}

impl<'a> Feed<'a> {
    async fn new(worker: &'a Worker) -> Self {
        Self::with(worker, MongoDatabase::new().await, 1).await
    }

    async fn with(worker: &'a Worker, db: MongoDatabase, partitions: i32) -> Self {
        let (kafka, name) = (Kafka::shared().await, unique("feed.of"));
        kafka.create_topic(&name, partitions, &[]).await;
        Self { worker, kafka, sink: name.clone().into(), name, db, sent: Cell::new(0) }
    }

    /// Keys and values; an empty one is null.
    async fn send<B: AsRef<[u8]>>(&self, records: impl IntoIterator<Item = (B, B)>) {
        let some = |bytes: B| Some(bytes).filter(|bytes| !bytes.as_ref().is_empty());
        let records: Vec<_> = records.into_iter().map(|(key, value)| (some(key), some(value))).collect();
        self.sent.set(self.sent.get() + records.len() as u64);
        self.kafka.produce(&self.name, records).await;
    }

    async fn send_values(&self, values: impl IntoIterator<Item = impl ToString>) {
        self.send(values.into_iter().map(|value| (String::new(), value.to_string()))).await;
    }

    /// Keys, values and a header's name and value; a null value makes a tombstone.
    async fn send_with_headers(&self, records: &[(Value, Value, (&str, &str))]) {
        let producer: FutureProducer = self.kafka.client_config().create().unwrap();
        for (key, value, (name, text)) in records {
            let (key, payload) = (key.to_string(), value.to_string());
            let headers = OwnedHeaders::new().insert(Header { key: name, value: Some(*text) });
            let record = FutureRecord::to(&self.name).key(&key).headers(headers);
            producer.send(if value.is_null() { record } else { record.payload(&payload) }, None).await.unwrap();
            self.sent.set(self.sent.get() + 1);
        }
    }

    fn sink_name(&self) -> String {
        self.sink.borrow().clone()
    }

    /// Creates or changes the sink, which reads JSON strings unless `options` say otherwise.
    async fn sink(&self, options: Value) {
        let own =
            json!({"topics": self.name, "collection": COLLECTION, "key.converter": STRING, "value.converter": STRING});
        self.worker.put_connector(&self.sink_name(), amend(self.db.sink_config(own), options)).await.success();
    }

    /// Waits until the sink has passed all that was sent.
    async fn drained(&self) {
        let check = async || {
            let offsets = self.worker.get(&format!("/connectors/{}/offsets", self.sink_name())).await.body;
            let each = offsets["offsets"].as_array().into_iter().flatten();
            if each.filter_map(|entry| entry["offset"]["kafka_offset"].as_u64()).sum::<u64>() == self.sent.get() {
                return Ok(());
            }
            let task = self.worker.status(&self.sink_name()).await["tasks"][0].clone();
            assert!(task["state"] != "FAILED", "{}", task["trace"]);
            Err(task)
        };
        eventually("the sink to pass its topic's end", check).await;
    }

    /// Has another sink read everything again, which must change no document.
    async fn replays_alike(&self) {
        self.drained().await;
        let before = self.db.raw_documents(COLLECTION).await;
        self.replay().await;
        assert_eq!(readable(self.db.raw_documents(COLLECTION).await), readable(before));
    }

    async fn replay(&self) {
        let old = self.sink.replace(unique("again"));
        self.worker.stop_connector(&old).await;
        let config = self.worker.get(&format!("/connectors/{old}/config")).await.expect(200);
        let changes = json!({"name": null, "connection.uri": self.db.server().uri()});
        self.worker.create(&self.sink_name(), amend(config, changes)).await;
        self.drained().await;
    }

    async fn documents(&self) -> Vec<Document> {
        self.drained().await;
        self.db.raw_documents(COLLECTION).await.iter().map(|raw| raw.as_ref().try_into().unwrap()).collect()
    }

    async fn holds(&self, expected: &[Document]) {
        self.drained().await;
        assert_stored(&self.db, COLLECTION, expected).await;
    }

    /// Waits until the sink has failed with a trace that holds each of `words`, and returns it.
    async fn fails_with(&self, words: &[&str]) -> String {
        let trace = self.worker.wait_for_failure(&self.sink_name()).await;
        assert!(words.iter().all(|word| trace.contains(word)), "not all of {words:?} in: {trace}");
        trace
    }

    /// The offset and cause of each dead letter.
    async fn dead_letters(&self) -> Vec<(u64, String)> {
        self.drained().await;
        let header = |letter: &Value, name: &str| match &letter["headers"][format!("__connect.errors.{name}")] {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let letters = self.worker.tail(&format!("{}.dead-letters", self.name)).await;
        letters
            .iter()
            .map(|letter| (header(letter, "offset").parse().unwrap(), header(letter, "exception.message")))
            .collect()
    }

    async fn make_unique(&self, field: &str) {
        let index = IndexModel::builder().keys(doc! {field: 1}).options(IndexOptions::builder().unique(true).build());
        self.db.documents(COLLECTION).create_index(index.build()).await.unwrap();
    }
}

/// Text that differs where the bytes do, types and order included.
fn readable(documents: Vec<RawDocumentBuf>) -> Vec<String> {
    documents.iter().map(|raw| format!("{:?}", Document::try_from(raw.as_ref()).unwrap())).collect()
}

async fn assert_stored(db: &MongoDatabase, collection: &str, expected: &[Document]) {
    let expected: Vec<_> = expected.iter().map(|document| format!("{document:?}")).collect();
    assert_eq!(readable(db.raw_documents(collection).await), expected);
}

fn without_id(mut document: Document) -> Document {
    document.remove("_id");
    document
}

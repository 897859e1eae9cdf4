//! The MongoDB capture, judged by its topics. Its raw form here is the change event itself.

mod collections;
mod contracts;
mod copies;
mod deployments;
mod positions;
mod stream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::TryStreamExt;
use lockgate_tests::{LogKind, MongoDatabase, Worker, WorkerOptions, amend};
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::capture::{SOURCE, assert_mentions, offset, release_brake, wait_for_brake};

/// Copies, and then streams with whole documents, as plain JSON.
fn config(db: &MongoDatabase, changes: Value) -> Value {
    let config = db.mongo_kafka_config(json!({
        "startup.mode": "copy_existing",
        "change.stream.full.document": "updateLookup",
        "output.json.formatter": "com.mongodb.kafka.connect.source.json.formatter.SimplifiedJson",
    }));
    amend(config, changes)
}

/// Starts a worker with a source, and waits until that streams.
async fn capture(db: &MongoDatabase, changes: Value) -> Worker {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create(SOURCE, config(db, changes)).await;
    wait_for_stream(&worker).await;
    worker
}

async fn wait_for_stream(worker: &Worker) {
    worker.eventually("the stream", async || offset(worker).await["copying"] == false).await;
}

/// The cluster time of the latest write.
async fn now(db: &MongoDatabase) -> u64 {
    let reply = db.run_command(doc! {"ping": 1}).await.unwrap();
    let time = reply.get_timestamp("operationTime").unwrap();
    u64::from(time.time) << 32 | u64::from(time.increment)
}

async fn stored_time(worker: &Worker) -> u64 {
    offset(worker).await["token"].as_str().map_or(0, |token| u64::from_str_radix(&token[2..18], 16).unwrap())
}

/// Waits until the stored position is past all that has been written.
async fn catch_up(worker: &Worker, db: &MongoDatabase) {
    let end = now(db).await;
    worker.eventually("the position to catch up", async || stored_time(worker).await > end).await;
}

/// A worker whose source stalls after a little output, until the sink named `brake` is deleted.
/// The brake counts the topics that start with the database's name.
async fn braked_worker(db: &MongoDatabase) -> Worker {
    let properties = &[("log.max.backlog.bytes", "200000"), ("task.buffer.bytes", "1048576")];
    let worker = Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..WorkerOptions::default() }).await;
    let sink = db.sink_config(json!({"topics.regex": format!("{}.*", db.name()), "database": "unused"}));
    worker.create("brake", sink).await;
    worker.put("/connectors/brake/pause", Value::Null).await.expect(202);
    worker.wait_for_task("brake", "PAUSED").await;
    worker
}

async fn wait_for_warning(worker: &Worker, text: &str) {
    let is_shown = async || {
        let warnings = worker.status(SOURCE).await["tasks"][0]["warnings"].to_string();
        if warnings.contains(text) { Ok(()) } else { Err(warnings) }
    };
    worker.eventually(&format!("a warning that {text}"), is_shown).await;
}

/// Inserts `{_id, n: 0, pad}` for each id.
async fn fill(db: &MongoDatabase, collection: &str, ids: impl IntoIterator<Item = i32>) {
    let documents = ids.into_iter().map(|id| doc! {"_id": id, "n": 0, "pad": "x".repeat(400)});
    db.documents(collection).insert_many(documents).await.unwrap();
}

async fn count_up(db: &MongoDatabase, collection: &str, filter: Document) {
    db.documents(collection).update_many(filter, doc! {"$inc": {"n": 1}}).await.unwrap();
}

async fn rename(db: &MongoDatabase, from: &str, to: &str) {
    let [from, to] = [from, to].map(|collection| format!("{}.{collection}", db.name()));
    let command = doc! {"renameCollection": from, "to": to, "dropTarget": true};
    db.client().database("admin").run_command(command).await.unwrap();
}

/// Changes the documents with an odd `_id` below `count`, and adds others, until it is stopped.
struct Writer(Arc<AtomicBool>, JoinHandle<()>);

impl Writer {
    fn start(db: &MongoDatabase, collection: &str, count: i32) -> Self {
        let (stop, documents) = (Arc::new(AtomicBool::new(false)), db.documents(collection));
        let stopped = stop.clone();
        let write = async move {
            for turn in (0..).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let odd = |salt: i32| (turn * 7919 + salt) % (count / 2) * 2 + 1;
                let scattered = doc! {"_id": {"$in": (0..20).map(|step| odd(step * 211)).collect::<Vec<_>>()}};
                documents.update_many(scattered, doc! {"$inc": {"n": 1}}).await.unwrap();
                documents.delete_one(doc! {"_id": odd(13)}).await.unwrap();
                documents.insert_one(doc! {"_id": count + turn * 2 + 1, "n": 0}).await.unwrap();
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        Self(stop, tokio::spawn(write))
    }

    async fn stop(self) {
        self.0.store(true, Ordering::Relaxed);
        self.1.await.unwrap();
    }
}

fn events(records: &[Value]) -> Vec<Value> {
    records.iter().map(|record| serde_json::from_str(record["value"].as_str().unwrap()).unwrap()).collect()
}

fn id_of(event: &Value) -> i64 {
    event["documentKey"]["_id"].as_i64().unwrap()
}

/// One line for each event, such as `update 1`, with `copy` for an existing document.
fn summary(records: &[Value]) -> Vec<String> {
    let line = |event: &Value| {
        let operation =
            if event["_id"]["copyingData"].is_null() { event["operationType"].as_str().unwrap() } else { "copy" };
        event.get("documentKey").map_or(operation.to_owned(), |key| format!("{operation} {}", key["_id"]))
    };
    events(records).iter().map(line).collect()
}

/// Compares each `_id`'s `n` with the collection's.
async fn compare(db: &MongoDatabase, collection: &str, found: &BTreeMap<i64, i64>) -> Result<(), String> {
    let read = async { db.documents(collection).find(doc! {}).projection(doc! {"n": 1}).await?.try_collect().await };
    let documents: Vec<Document> = read.await.map_err(|error| error.to_string())?;
    let number = |document: &Document, field| i64::from(document.get_i32(field).unwrap());
    let expected: BTreeMap<_, _> = documents.iter().map(|one| (number(one, "_id"), number(one, "n"))).collect();
    match expected.keys().chain(found.keys()).find(|id| expected.get(id) != found.get(id)) {
        Some(id) => Err(format!("{id} is {:?}, not {:?}", found.get(id), expected.get(id))),
        None => Ok(()),
    }
}

/// Waits until a collection's raw topic adds up to it, and returns its events.
async fn converge(worker: &Worker, db: &MongoDatabase, collection: &str) -> Vec<Value> {
    let check = async || {
        let (events, mut found) = (events(&worker.try_tail(&db.topic(collection)).await?), BTreeMap::new());
        for event in &events {
            match (event["operationType"].as_str().unwrap(), event["fullDocument"]["n"].as_i64()) {
                ("drop" | "rename", _) => found.clear(),
                ("delete", _) => drop(found.remove(&id_of(event))),
                (_, n) => found.extend(n.map(|n| (id_of(event), n))),
            }
        }
        compare(db, collection, &found).await.map(|()| events)
    };
    worker.eventually(&format!("the topic of {collection} to equal it"), check).await
}

/// A contract, named as the database is, with each document's `_id` and `n`.
fn contract(db: &MongoDatabase, collection: &str, version: u32) -> Value {
    let fields = json!([{"name": "_id", "type": "long"}, {"name": "n", "type": "long"}]);
    let schema = json!({"type": "record", "name": "Counter", "fields": fields});
    json!({"name": db.name(), "version": version, "from": db.topic(collection), "key": ["_id"], "schema": schema})
}

/// Starts a source that publishes version 1 of [`contract`], and waits until that is filled.
async fn publish(worker: &Worker, db: &MongoDatabase, collection: &str, changes: Value) {
    worker.put_contract(contract(db, collection, 1)).await.success();
    worker.create(SOURCE, amend(config(db, json!({"contracts": db.name()})), changes)).await;
    worker.wait_for_contract(db.name(), 1, "active").await;
}

/// Waits until a version's topic adds up to the collection, and returns its records, whose positions never decrease.
async fn converge_contract(worker: &Worker, db: &MongoDatabase, version: u32, collection: &str) -> Vec<Value> {
    let topic = format!("{}.v{version}", db.name());
    let check = async || {
        let records = worker.try_tail(&topic).await?;
        let latest =
            records.iter().map(|record| (record["key"]["_id"].as_i64().unwrap(), record["value"]["n"].as_i64()));
        let found = latest.collect::<BTreeMap<_, _>>().into_iter().filter_map(|(id, n)| Some((id, n?))).collect();
        compare(db, collection, &found).await.map(|()| records)
    };
    let records = worker.eventually(&format!("{topic} to equal {collection}"), check).await;
    assert!(records.iter().map(position).is_sorted(), "a position went back");
    records
}

fn position(record: &Value) -> &str {
    record["headers"]["lockgate.position"].as_str().unwrap()
}

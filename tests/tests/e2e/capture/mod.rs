//! The Postgres source, judged by its topics.

mod failover;
mod fills;
mod gaps;
mod handover;
mod many_tables;
mod options;
mod positions;
mod prerequisites;
mod rereads;
mod snapshots;
mod stream;
mod tables;

use std::collections::BTreeMap;

use lockgate_tests::{Database, LogKind, Postgres, PostgresOptions, Worker, WorkerOptions};
use serde_json::{Value, json};

pub const SOURCE: &str = "source";
/// About 100 kB that do not compress, and so are stored out of line.
const LARGE_TEXT: &str = "(select string_agg(md5(random()::text), '') from generate_series(1, 3200))";

/// For a test that keeps a transaction open, or changes the server.
async fn own_database(settings: &[(&str, &str)]) -> Database {
    Postgres::start(PostgresOptions { settings, ..PostgresOptions::default() }).await.database().await
}

/// Starts a worker with a source, and waits until that streams.
async fn capture(db: &Database, changes: Value) -> Worker {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create(SOURCE, db.source_config(changes)).await;
    wait_for_stream(&worker, db).await;
    worker
}

async fn wait_for_stream(worker: &Worker, db: &Database) {
    let streaming = "pg_stat_replication r join pg_replication_slots s on s.active_pid = r.pid
        where s.database = current_database() and r.state in ('catchup', 'streaming')";
    worker.eventually("the stream", async || db.count(streaming).await == 1 && !offset(worker).await.is_null()).await;
}

pub async fn offset(worker: &Worker) -> Value {
    worker.own_offset(SOURCE).await
}

/// A worker whose source stalls after a little output, until the sink named `brake` is deleted.
async fn braked_worker(db: &Database) -> Worker {
    worker_braked_after(db, "200000").await
}

/// The brake counts the `bytes` of the topics that start with the database's name.
async fn worker_braked_after(db: &Database, bytes: &str) -> Worker {
    let properties = &[("log.max.backlog.bytes", bytes), ("task.buffer.bytes", "1048576")];
    let worker = Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..WorkerOptions::default() }).await;
    let sink = db.sink_config(json!({"topics.regex": format!("{}.*", db.name())}));
    worker.create("brake", sink).await;
    worker.put("/connectors/brake/pause", Value::Null).await.expect(202);
    worker.wait_for_task("brake", "PAUSED").await;
    worker
}

pub async fn wait_for_brake(worker: &Worker, source: &str) {
    let is_held = async || worker.status(source).await["tasks"][0]["waiting"].to_string().contains("brake");
    worker.eventually("the brake to hold", is_held).await;
}

pub async fn release_brake(worker: &Worker) {
    worker.delete("/connectors/brake").await.expect(204);
}

/// One line for each record, such as `u {"id":1} {"id":1,"n":2}`.
fn summary(records: &[Value]) -> Vec<String> {
    let line = |record: &Value| match record["value"]["op"].as_str() {
        Some(op) => format!("{op} {} {}", record["key"], record["value"]["after"]),
        None => format!("tombstone {}", record["key"]),
    };
    records.iter().map(line).collect()
}

/// The rows that a consumer of these envelopes ends with, sorted.
fn replay(records: &[Value]) -> Vec<String> {
    let (mut keyed, mut keyless) = (BTreeMap::new(), BTreeMap::<String, usize>::new());
    for record in records.iter().filter(|record| !record["value"].is_null()) {
        let (key, before, after) = (&record["key"], &record["value"]["before"], &record["value"]["after"]);
        if record["value"]["op"] == "t" {
            (keyed, keyless) = Default::default();
        } else if !key.is_null() {
            keyed.insert(key.to_string(), after);
        } else {
            if !before.is_null() {
                let count = keyless.get_mut(&before.to_string()).filter(|count| **count > 0);
                *count.unwrap_or_else(|| panic!("a change to a row that never came: {before}")) -= 1;
            }
            *keyless.entry(after.to_string()).or_default() += 1;
        }
    }
    let keyless = keyless.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count));
    let mut rows: Vec<_> = keyed.values().map(ToString::to_string).chain(keyless).filter(|row| row != "null").collect();
    rows.sort_unstable();
    rows
}

/// Compares sorted rows with those of `from`, whose columns must be numbers and text.
async fn compare(db: &Database, from: &str, found: &[String]) -> Result<(), String> {
    let rows = db.lines(&format!("select row_to_json(t) from {from} t")).await;
    let mut expected: Vec<_> = rows.iter().map(|row| serde_json::from_str::<Value>(row).unwrap().to_string()).collect();
    expected.sort_unstable();
    if expected == found {
        return Ok(());
    }
    let difference = expected.iter().zip(found).find(|(expected, found)| expected != found);
    Err(format!(
        "{} rows, not {}; the first difference: {:.300}",
        found.len(),
        expected.len(),
        format!("{difference:?}")
    ))
}

/// Waits until a table's raw topic adds up to the table, and returns its records.
async fn converge(worker: &Worker, db: &Database, table: &str) -> Vec<Value> {
    let check = async || {
        let records = worker.try_tail(&db.topic(table)).await?;
        compare(db, table, &replay(&records)).await.map(|()| records)
    };
    worker.eventually(&format!("the topic of {table} to equal it"), check).await
}

fn contract(db: &Database, table: &str, version: u32, key: &[&str], fields: &[(&str, &str)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})).collect();
    let schema = json!({"type": "record", "name": "Row", "fields": fields});
    json!({"name": table, "version": version, "from": db.topic(table), "key": key, "schema": schema})
}

/// Waits until a contract's topic adds up to `from`, and returns its records.
async fn converge_contract(worker: &Worker, db: &Database, topic: &str, from: &str) -> Vec<Value> {
    let check = async || {
        let records = worker.try_tail(topic).await?;
        let latest: BTreeMap<_, _> =
            records.iter().map(|record| (record["key"].to_string(), &record["value"])).collect();
        let mut rows: Vec<_> = latest.values().filter(|row| !row.is_null()).map(ToString::to_string).collect();
        rows.sort_unstable();
        compare(db, from, &rows).await.map(|()| records)
    };
    worker.eventually(&format!("{topic} to equal its table"), check).await
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no \"{part}\" in: {text}");
    }
}

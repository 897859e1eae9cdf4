use std::time::Duration;

use lockgate_tests::{
    Database, Kafka, KafkaOptions, LogKind, Postgres, PostgresOptions, Worker, WorkerOptions, on_both_logs, same_table,
    unique,
};
use rdkafka::admin::AdminOptions;
use serde_json::{Value, json};

use super::{shop, with_items};

async fn waiting(worker: &Worker, connector: &str) -> String {
    let reason = async || {
        let status = worker.status(connector).await;
        status["tasks"][0]["waiting"].as_str().map(str::to_owned).ok_or(status)
    };
    worker.eventually(&format!("{connector} to say what it waits for"), reason).await
}

async fn nothing_waits(worker: &Worker) {
    let all_clear = async || !worker.get("/connectors?expand=status").await.body.to_string().contains("\"waiting\"");
    worker.eventually("every task to go on", all_clear).await;
}

#[tokio::test]
async fn a_database_outage_is_shown_and_outlasted() {
    let server = Postgres::start(PostgresOptions::default()).await;
    let (shop, copy) = (with_items(server.database().await).await, Database::new().await);
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create("source", shop.source_config(json!({}))).await;
    worker.create("sink", copy.sink_config(json!({"topics": shop.topic("items")}))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;

    server.crash().await;
    let reason = waiting(&worker, "source").await;
    assert!(worker.cli(&["status"]).await.success().contains("source is waiting: "), "{reason}");
    server.start_again().await;
    shop.execute("insert into items values (2, 'buoy')").await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    assert_eq!(worker.tail(&shop.topic("items")).await.len(), 2);
    nothing_waits(&worker).await;
}

#[tokio::test]
async fn a_broker_outage_loses_and_repeats_nothing() {
    let broker = Kafka::start(KafkaOptions::default()).await;
    let (shop, copy) = (shop().await, Database::new().await);
    let worker =
        Worker::start_with(LogKind::Kafka, WorkerOptions { broker: Some(&broker), ..Default::default() }).await;
    worker.create("source", shop.source_config(json!({}))).await;
    worker.create("sink", copy.sink_config(json!({"topics": shop.topic("items")}))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;

    broker.stop().await;
    shop.execute("insert into items select generate_series(2, 100), 'buoy'").await;
    waiting(&worker, "source").await;
    broker.start_again().await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    assert_eq!(broker.read_committed(&shop.topic("items")).await.len(), 100);
    nothing_waits(&worker).await;
}

#[tokio::test]
async fn a_sink_that_is_behind_slows_the_source_and_is_named() {
    let (shop, copy) = (shop().await, Database::new().await);
    let options = WorkerOptions { properties: &[("log.max.backlog.bytes", "10000")], ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    let sink = copy.sink_config(json!({"topics": shop.topic("items")}));
    worker.post("/connectors", json!({"name": "archive", "config": sink, "initial_state": "PAUSED"})).await.expect(201);
    shop.execute("insert into items select generate_series(2, 5000), 'buoy'").await;
    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&shop.topic("items"), 100).await;
    shop.execute("insert into items values (0, 'held back')").await;
    assert!(waiting(&worker, "source").await.contains("archive"));
    assert!(worker.tail(&shop.topic("items")).await.iter().all(|record| record["key"]["id"] != 0));
    worker.resume_connector("archive").await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    nothing_waits(&worker).await;
}

on_both_logs!(a_record_that_the_log_refuses_stops_the_source_or_is_dead_lettered);

async fn a_record_that_the_log_refuses_stops_the_source_or_is_dead_lettered(log: LogKind) {
    let (shop, worker, letters) = (shop().await, Worker::start(log).await, unique("letters"));
    let config = |tolerance| {
        shop.source_config(json!({
            "topic.creation.default.max.message.bytes": 50_000,
            "errors.tolerance": tolerance,
            "errors.deadletterqueue.topic.name": letters,
        }))
    };
    let ids = |records: Vec<Value>| Value::from_iter(records.iter().map(|record| record["key"]["id"].clone()));
    worker.create("source", config("none")).await;
    worker.wait_for_records(&shop.topic("items"), 1).await;
    shop.execute("insert into items values (2, 'buoy'), (3, repeat('x', 60000)), (4, 'davit')").await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("id=3") && trace.contains("max.message.bytes"), "{trace}");
    assert_eq!(ids(worker.tail(&shop.topic("items")).await), json!([1, 2]));
    lockgate_tests::eventually("the retained WAL", async || {
        worker.status("source").await["tasks"][0]["backlog"].as_str().is_some_and(|note| note.contains("WAL"))
    })
    .await;

    worker.put_connector("source", config("all")).await.expect(200);
    assert_eq!(ids(worker.wait_for_records(&shop.topic("items"), 3).await), json!([1, 2, 4]));
    let letter = worker.wait_for_records(&letters, 1).await.remove(0);
    assert!(letter["headers"]["__connect.errors.exception.message"].as_str().unwrap().contains("id=3"), "{letter}");
    assert_eq!(worker.status("source").await["tasks"][0]["dead_letters"], 1);
}

/// A source that publishes two versions of a contract, and a sink that has copied the first.
struct Pipeline {
    shop: Database,
    copy: Database,
    worker: Worker,
    contract: String,
    retention: Duration,
}

impl Pipeline {
    async fn start(log: LogKind) -> Self {
        // On Kafka it must outlast any stall of a busy machine.
        let retention = Duration::from_secs(if matches!(log, LogKind::Kafka) { 10 } else { 1 });
        let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(log).await);
        let contract = unique("items");
        for version in [1, 2] {
            let definition = json!({
                "name": contract, "version": version, "from": shop.topic("items"), "key": ["id"],
                "topic_config": {"delete.retention.ms": retention.as_millis() as u64},
                "schema": {"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]},
            });
            worker.put_contract(definition).await.expect(201);
        }
        worker.create("source", shop.source_config(json!({"contracts": contract}))).await;
        worker.wait_for_records(&format!("{contract}.v1"), 1).await;
        let pipeline = Self { shop, copy, worker, contract, retention };
        pipeline.read_version(1).await;
        pipeline.copied(1, "1").await;
        pipeline
    }

    async fn read_version(&self, version: u32) {
        let config = self.copy.bare_sink_config(json!({"contracts": format!("{}@{version}", self.contract)}));
        self.worker.put_connector("sink", config).await;
    }

    async fn copied(&self, version: u32, id: &str) {
        let query = format!("select id from {}_v{version}", self.contract);
        let has_only_it = async || self.copy.try_rows(&query).await.is_ok() && self.copy.lines(&query).await == [id];
        self.worker.eventually("the copy", has_only_it).await;
    }

    /// Each change of the key adds a tombstone and a record.
    async fn change_key_to(&self, id: usize) {
        self.shop.execute(&format!("update items set id = {id}")).await;
        self.worker.wait_for_records(&format!("{}.v1", self.contract), 2 * id - 1).await;
    }

    async fn outlast_tombstones(&self) {
        tokio::time::sleep(self.retention).await;
    }

    async fn asks_for_a_rebuild(&self) {
        let trace = self.worker.wait_for_failure("sink").await;
        assert!(trace.contains("may have missed deletes") && trace.contains("lockgate_offsets"), "{trace}");
    }
}

#[tokio::test]
async fn a_sink_that_returns_to_a_version_after_its_tombstones_asks_for_a_rebuild() {
    let pipeline = Pipeline::start(LogKind::Kafka).await;
    pipeline.read_version(2).await;
    pipeline.change_key_to(2).await;
    pipeline.outlast_tombstones().await;
    pipeline.copied(2, "2").await;
    pipeline.read_version(1).await;
    pipeline.asks_for_a_rebuild().await;
    pipeline.copied(1, "1").await;

    pipeline.copy.execute(&format!("truncate {}_v1, lockgate_offsets", pipeline.contract)).await;
    pipeline.worker.post("/connectors/sink/restart", Value::Null).await.expect(204);
    pipeline.copied(1, "2").await;
}

#[tokio::test]
async fn a_running_sink_may_idle_for_longer_than_tombstones_last_but_not_lag() {
    let pipeline = Pipeline::start(LogKind::Kafka).await;
    pipeline.outlast_tombstones().await;
    pipeline.change_key_to(2).await;
    pipeline.copied(1, "2").await;

    let blocker = pipeline.copy.connect().await;
    blocker.batch_execute(&format!("begin; lock table {}_v1", pipeline.contract)).await.unwrap();
    pipeline.change_key_to(3).await;
    let waits =
        "pg_locks where not granted and database = (select oid from pg_database where datname = current_database())";
    pipeline.worker.eventually("the sink to wait", async || pipeline.copy.count(waits).await > 0).await;
    pipeline.change_key_to(4).await;
    pipeline.outlast_tombstones().await;
    blocker.batch_execute("commit").await.unwrap();
    pipeline.asks_for_a_rebuild().await;
}

#[tokio::test]
async fn the_embedded_log_keeps_tombstones_for_a_sink_until_it_is_deleted() {
    let mut pipeline = Pipeline::start(LogKind::Embedded).await;
    pipeline.worker.stop_connector("sink").await;
    pipeline.change_key_to(2).await;
    pipeline.outlast_tombstones().await;
    pipeline.worker.stop().await;
    pipeline.worker.restart().await;
    pipeline.worker.resume_connector("sink").await;
    pipeline.copied(1, "2").await;

    pipeline.worker.delete("/connectors/sink").await.expect(204);
    pipeline.change_key_to(3).await;
    pipeline.outlast_tombstones().await;
    pipeline.read_version(1).await;
    pipeline.asks_for_a_rebuild().await;
}

#[tokio::test]
async fn a_topic_that_was_made_anew_stops_its_sink_until_it_is_reset() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Kafka).await);
    let (broker, topic) = (Kafka::shared().await, shop.topic("items"));
    worker.create("source", shop.source_config(json!({}))).await;
    worker.create("sink", copy.sink_config(json!({"topics": topic}))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    worker.stop_connector("source").await;
    worker.stop_connector("sink").await;

    broker.admin().delete_topics(&[&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    broker.create_topic(&topic, 1, &[]).await;
    shop.execute("insert into items select generate_series(2, 20), 'buoy'").await;
    worker.resume_connector("source").await;
    worker.wait_for_records(&topic, 19).await;
    worker.resume_connector("sink").await;
    let trace = worker.wait_for_failure("sink").await;
    assert!(trace.contains("deleted and created again") && trace.contains("lockgate_offsets"), "{trace}");
    assert_eq!(copy.count("items").await, 1);

    copy.execute("delete from lockgate_offsets").await;
    worker.post("/connectors/sink/restart", Value::Null).await.expect(204);
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    worker.post("/connectors/sink/restart", Value::Null).await.expect(204);
    shop.execute("delete from items where id = 2").await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
}

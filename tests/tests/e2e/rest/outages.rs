use lockgate_tests::{
    Database, Kafka, KafkaOptions, LogKind, Postgres, PostgresOptions, Worker, WorkerOptions, on_both_logs, same_table,
    unique,
};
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

#[tokio::test]
async fn a_sink_that_is_further_behind_than_tombstones_last_asks_for_a_rebuild() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Kafka).await);
    let (name, retention) = (unique("items"), std::time::Duration::from_secs(1));
    let contract = json!({
        "name": name, "version": 1, "from": shop.topic("items"), "key": ["id"],
        "topic_config": {"delete.retention.ms": retention.as_millis() as u64},
        "schema": {"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]},
    });
    worker.put_contract(contract).await.expect(201);
    worker.create("source", shop.source_config(json!({"contracts": name}))).await;
    worker.create("sink", copy.bare_sink_config(json!({"contracts": format!("{name}@1")}))).await;
    worker.eventually("the copy", async || copy.count(&format!("{name}_v1")).await == 1).await;
    worker.stop_connector("sink").await;
    shop.execute("update items set id = 2").await;
    worker.wait_for_records(&format!("{name}.v1"), 3).await;
    tokio::time::sleep(retention).await;
    worker.resume_connector("sink").await;
    let trace = worker.wait_for_failure("sink").await;
    assert!(trace.contains("may have missed deletes") && trace.contains("lockgate_offsets"), "{trace}");

    copy.execute(&format!("truncate {name}_v1, lockgate_offsets")).await;
    worker.post("/connectors/sink/restart", Value::Null).await.expect(204);
    worker.eventually("the rebuild", async || copy.lines(&format!("select id from {name}_v1")).await == ["2"]).await;
}

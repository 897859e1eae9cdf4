use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use lockgate_tests::{Database, Kafka, KafkaConnect, LogKind, Original, Worker, class_path, scratch_folder, unique};
use serde_json::{Value, json};

use super::line::Line;
use super::{Load, create, import, move_back, start_connect, state, values, wait_for_all};

const TABLE: &str = "create table items (id int primary key, label text default 'none')";
/// Each write of the load is two transactions whose rows interleave, and which commit in the other order.
const ROWS_A_WRITE: u64 = 6;

fn id(value: &Value) -> u64 {
    value["after"]["id"].as_u64().unwrap()
}

#[tokio::test]
async fn connectors_move_from_debezium_and_back() {
    let file_sink = class_path(&["connect-file"]);
    // Offsets are then committed only at the stop, as with most workers.
    let properties = [("exactly.once.source.support", "disabled"), ("plugin.path", file_sink.trim_end_matches("/*"))];
    let (connect, worker) =
        tokio::join!(start_connect(Original::DebeziumPostgres, &properties), Worker::start(LogKind::Kafka));
    // They outlast their stories, as their connectors do.
    let shops = [Database::new().await, Database::new().await, Database::new().await, Database::new().await];
    there_and_back_under_load(&connect, &worker, &shops[0]).await;
    a_move_that_breaks_at_any_step_can_be_repeated(&connect, &worker, &shops[1]).await;
    a_slot_that_is_ahead_sends_the_connector_back(&connect, &worker, &shops[2]).await;
    a_sink_goes_on_from_its_group(&connect, &worker, &shops[3]).await;
}

async fn start_source(connect: &KafkaConnect, shop: &Database) {
    shop.execute(&format!("{TABLE}; insert into items values (0, null)")).await;
    Kafka::shared().await.create_topic(&shop.topic("items"), 1, &[]).await;
    create(connect, shop.name(), shop.source_config(json!({}))).await;
    connect.eventually("the snapshot", async || values(&shop.topic("items")).await.len() == 1).await;
}

async fn there_and_back_under_load(connect: &KafkaConnect, worker: &Worker, shop: &Database) {
    start_source(connect, shop).await;
    let load = Load::default();
    let (name, topic) = (shop.name(), shop.topic("items"));
    let (first, second) = (shop.connect().await, shop.connect().await);
    let write = async |number: u64| {
        let insert = |row| format!("insert into items values ({}, null);", (number - 1) * ROWS_A_WRITE + row);
        first.batch_execute(&format!("begin; {}", insert(1))).await.unwrap();
        second.batch_execute(&format!("begin; {}", insert(2))).await.unwrap();
        first.batch_execute(&insert(3)).await.unwrap();
        second.batch_execute(&format!("{} {} commit", insert(4), insert(5))).await.unwrap();
        first.batch_execute(&format!("{} commit", insert(6))).await.unwrap();
    };
    let goes_on = async |side| wait_for_all(side, &topic, (load.last() + 5) * ROWS_A_WRITE, id).await;
    let story = async {
        goes_on(connect).await;
        let blind = worker.cli(&["import", connect.url()]).await;
        assert!(!blind.status.success() && blind.stdout.contains("pass that with --worker-file"), "{blind:?}");
        let plan = import(worker, connect.url(), &[]).await.success();
        for expected in ["can move", "value.converter is the worker file's JsonConverter", "skipped.operations=t"] {
            assert!(plan.contains(expected), "{expected} is not in {plan}");
        }
        assert_eq!([state(connect, name).await, state(worker, name).await], ["RUNNING", "absent"]);

        assert!(import(worker, connect.url(), &["--move"]).await.success().starts_with(&format!("{name}: moved")));
        assert_eq!([state(connect, name).await, state(worker, name).await], ["STOPPED", "RUNNING"]);
        goes_on(worker).await;
        assert!(import(worker, connect.url(), &["--move"]).await.success().contains("already moved"));
        let counts = goes_on(worker).await;
        assert_eq!(counts.iter().find(|(_, count)| **count > 1), None, "no insert comes twice");

        move_back(worker, connect, name).await;
        goes_on(connect).await;
        import(worker, connect.url(), &[name, "--move"]).await.success();
        goes_on(worker).await;
        load.end();
    };
    tokio::join!(load.write(write), story);
    let counts = wait_for_all(worker, &topic, load.last() * ROWS_A_WRITE, id).await;
    assert!(counts.values().filter(|count| **count > 1).count() <= 3, "at most one transaction comes twice");
    let values = values(&topic).await;
    assert_eq!(values.iter().filter(|value| value["op"] == "r").count(), 1, "there is no new snapshot");
    assert!(values.iter().all(|value| value["after"]["label"] == "none"), "consumers see the same from both");
}

async fn a_move_that_breaks_at_any_step_can_be_repeated(connect: &KafkaConnect, worker: &Worker, shop: &Database) {
    start_source(connect, shop).await;
    let changes_left = Arc::new(AtomicI64::new(0));
    let name = shop.name();
    let there = Line::to(connect.url(), changes_left.clone()).await;
    let here = Line::to(worker.url(), changes_left.clone()).await;
    let mut attempts = 0;
    loop {
        attempts += 1;
        shop.execute(&format!("insert into items values ({attempts})")).await;
        changes_left.store(attempts, Ordering::Relaxed);
        let output = import(worker, &there.url, &[name, "--move", "--url", &here.url]).await;
        let states = [state(connect, name).await, state(worker, name).await];
        assert!(states != ["RUNNING", "RUNNING"] && attempts < 20, "{output:?}");
        if output.status.success() {
            // A break between the last two steps leaves it stopped.
            assert!(
                attempts > 5 && (states[1] == "RUNNING" || output.stdout.contains("resume starts it")),
                "{output:?}"
            );
            break;
        }
    }
    worker.resume_connector(name).await;
    let counts = wait_for_all(worker, &shop.topic("items"), attempts as u64, id).await;
    assert!(counts.values().all(|count| *count == 1), "{counts:?}");
}

async fn a_slot_that_is_ahead_sends_the_connector_back(connect: &KafkaConnect, worker: &Worker, shop: &Database) {
    start_source(connect, shop).await;
    let name = shop.name();
    connect.stop_connector(name).await;
    shop.execute("insert into items values (7)").await;
    let advance = format!("select pg_replication_slot_advance('{name}', pg_current_wal_lsn())");
    worker.eventually("the slot to be free", async || shop.try_rows(&advance).await).await;
    let refused = import(worker, connect.url(), &[name, "--move"]).await;
    assert!(!refused.status.success() && refused.stdout.contains("ahead of the stored offset"), "{refused:?}");
    assert_eq!(state(worker, name).await, "absent");

    let moved = import(worker, connect.url(), &[name, "--move", "--trust-slot", "--json"]).await.json_lines().remove(0);
    assert!(moved[0]["verdict"] == "moved" && moved[0]["notes"].to_string().contains("is not published"), "{moved}");
    assert_eq!(state(worker, name).await, "STOPPED");
}

async fn a_sink_goes_on_from_its_group(connect: &KafkaConnect, worker: &Worker, shop: &Database) {
    start_source(connect, shop).await;
    let (copy, folder) = (Database::new().await, scratch_folder());
    let (name, file) = (unique("sink"), folder.path().join("written"));
    // Debezium's sink is not to be had, so this one stands in for it.
    let config = json!({"connector.class": "FileStreamSink", "topics": shop.topic("items"), "file": file});
    create(connect, &name, copy.sink_config(config)).await;
    let wait_for_lines = async |count| {
        let lines = async || std::fs::read_to_string(&file).is_ok_and(|text| text.lines().count() >= count);
        connect.eventually("the file", lines).await
    };
    wait_for_lines(1).await;

    let as_jdbc = ["--set", "connector.class=io.debezium.connector.jdbc.JdbcSinkConnector", "--set", "file="];
    import(worker, connect.url(), &[&[&*name, "--move"], &as_jdbc[..]].concat()).await.success();
    shop.execute("insert into items values (1)").await;
    worker.eventually("the copy", async || copy.count("items where id = 1").await == 1).await;
    assert_eq!(copy.count("items").await, 1, "what Connect wrote is not written again");

    move_back(worker, connect, &name).await;
    shop.execute("insert into items values (2)").await;
    wait_for_lines(2).await;
    assert!(std::fs::read_to_string(&file).unwrap().lines().nth(1).unwrap().contains("id=2"));
}

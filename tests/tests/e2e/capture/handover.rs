//! A worker is frozen at some step of its source, another takes the task, and the first wakes.

use lockgate_tests::{Failpoints, Trip, eventually};

use super::*;

const ITEMS: &str = "create table items (id int primary key); insert into items values (0)";

async fn worker_with(points: &Failpoints) -> Worker {
    let (env, properties) = (&[points.env()], &[("session.timeout.ms", "6000")]);
    Worker::start_with(LogKind::Kafka, WorkerOptions { env, properties, ..WorkerOptions::default() }).await
}

/// The worker may freeze before it answers.
async fn freeze_while_putting(worker: &Worker, points: &Failpoints, point: &str, config: Value) {
    points.arm(point, Trip::Freeze, 1);
    let put = async {
        worker.put_connector(SOURCE, config).await.success();
        std::future::pending().await
    };
    tokio::select! {
        _ = points.wait_for(point) => {}
        () = put => {}
    }
}

/// The first worker wakes while the slot is idle, and so at its mercy.
async fn hand_over(first: Worker, db: &Database) {
    let second = first.another().await;
    wait_for_stream(&second, db).await;
    db.execute("insert into items values (100)").await;
    converge(&second, db, "items").await;
    // No lock is left of the first one's snapshot.
    db.execute("set lock_timeout = '1min'; lock items").await;
    let tasks = "(select distinct application_name from pg_stat_activity
        where datname = current_database() and application_name like 'lockgate %') names";
    assert_eq!(db.count(tasks).await, 1);

    second.stop_connector(SOURCE).await;
    db.execute("insert into items values (101)").await;
    first.process().signal(libc::SIGCONT);
    first.get("/").await.success();
    eventually("the woken task to leave", async || db.count(tasks).await == 0).await;
    db.execute("insert into items values (102)").await;
    second.resume_connector(SOURCE).await;
    let records = converge(&second, db, "items").await;
    assert_eq!(records.len(), db.count("items").await as usize, "{:?}", summary(&records));
}

async fn frozen_at_the_first_start(point: &str) {
    let (db, points) = (Database::new().await, Failpoints::new());
    db.execute(ITEMS).await;
    let first = worker_with(&points).await;
    freeze_while_putting(&first, &points, point, db.source_config(json!({}))).await;
    hand_over(first, &db).await;
}

async fn frozen_in_the_stream(point: &str) {
    let (db, points) = (Database::new().await, Failpoints::new());
    db.execute(ITEMS).await;
    let first = worker_with(&points).await;
    first.create(SOURCE, db.source_config(json!({}))).await;
    wait_for_stream(&first, &db).await;
    converge(&first, &db, "items").await;
    points.arm(point, Trip::Freeze, 1);
    db.execute("insert into items values (1)").await;
    points.wait_for(point).await;
    hand_over(first, &db).await;
}

#[tokio::test]
async fn after_reading_that_there_is_no_offset() {
    frozen_at_the_first_start("offset.read.after").await;
}

#[tokio::test]
async fn before_making_the_slot() {
    frozen_at_the_first_start("slot.create.before").await;
}

#[tokio::test]
async fn with_the_tables_locked_for_a_snapshot() {
    frozen_at_the_first_start("snapshot.begin.after").await;
}

#[tokio::test]
async fn before_committing_to_the_log() {
    frozen_in_the_stream("log.commit.before").await;
}

#[tokio::test]
async fn before_confirming_the_slot() {
    frozen_in_the_stream("slot.confirm.before").await;
}

#[tokio::test]
async fn before_dropping_a_lost_slot() {
    let (db, points) = (own_database(&[("max_slot_wal_keep_size", "0")]).await, Failpoints::new());
    db.execute(&format!("{ITEMS}; create publication {} for table items", db.name())).await;
    db.execute(&format!("select pg_create_logical_replication_slot('{}', 'pgoutput')", db.name())).await;
    let lose = async || {
        db.execute("select pg_logical_emit_message(false, '', ''), pg_switch_wal(); checkpoint").await;
        db.count("pg_replication_slots where wal_status = 'lost'").await == 1
    };
    eventually("the slot to be lost", lose).await;
    let first = worker_with(&points).await;
    let config = db.source_config(json!({"snapshot.mode": "when_needed"}));
    freeze_while_putting(&first, &points, "slot.drop.before", config).await;
    hand_over(first, &db).await;
}

#[tokio::test]
async fn a_namesake_in_another_cluster_keeps_its_hold() {
    let db = Database::new().await;
    db.execute(ITEMS).await;
    let (holder, rival) = (Worker::start(LogKind::Kafka).await, Worker::start(LogKind::Kafka).await);
    holder.create(SOURCE, db.source_config(json!({}))).await;
    wait_for_stream(&holder, &db).await;
    let sender = format!("select active_pid from pg_replication_slots where slot_name = '{}'", db.name());
    let held_by = db.value(&sender).await;

    rival.create(SOURCE, db.source_config(json!({}))).await;
    let waiting = async || rival.status(SOURCE).await["tasks"][0]["waiting"].as_str().map(str::to_owned);
    let waiting = rival.eventually("the rival to wait", waiting).await;
    assert_mentions(&waiting, &[&format!("in use by process {held_by}"), "slot.name"]);
    assert_eq!(db.value(&sender).await, held_by);
}

use std::cell::Cell;

use serde_json::json;

use super::*;

fn marks(records: &[Value]) -> Vec<&str> {
    records.iter().filter_map(|record| record["value"]["source"]["snapshot"].as_str()).collect()
}

#[tokio::test]
async fn rows_committed_round_the_making_of_the_slot_arrive_once() {
    let db = Database::new().await;
    db.execute(
        "create table items (id serial primary key); create table notes (id int); alter table notes replica identity full;
         insert into items select from generate_series(1, 3000); insert into notes select generate_series(1, 3000)",
    )
    .await;
    let (writer, streams) = (db.connect().await, Cell::new(false));
    let write = async {
        while !streams.get() {
            let insert = "insert into items default values; insert into notes values (0); select pg_sleep(0.002)";
            writer.batch_execute(insert).await.unwrap();
        }
    };
    let start = async {
        let worker = capture(&db, json!({"snapshot.range.bytes": "16384"})).await;
        streams.set(true);
        worker
    };
    let worker = tokio::join!(write, start).1;
    for table in ["items", "notes"] {
        assert_eq!(converge(&worker, &db, table).await.len() as u64, db.count(table).await);
    }
}

#[tokio::test]
async fn first_and_last_rows_are_marked() {
    let db = Database::new().await;
    db.execute(
        "create table a (id int primary key); create table b (like a including all); create table c (like a including all);
         insert into a values (1), (2), (3); insert into b table a",
    )
    .await;
    let worker = capture(&db, json!({"snapshot.max.threads": "1"})).await;
    db.execute("insert into b values (4)").await;
    let (b, a) = (converge(&worker, &db, "b").await, converge(&worker, &db, "a").await);
    assert_eq!(marks(&a), ["first", "true", "last_in_data_collection"]);
    assert_eq!(marks(&b), ["first_in_data_collection", "true", "last", "false"]);
}

/// Stalls a snapshot part-way through `table`, changes rows on both sides of that point, and kills the worker.
async fn cut_snapshot(db: &Database, table: &str, progress: &str) -> Vec<Value> {
    db.execute(&format!("insert into {table} select id, repeat('x', 200) from generate_series(1, 16000) id")).await;
    // Ranges arrive out of order, and progress needs the first. So the brake lets about half of them through.
    let mut worker = worker_braked_after(db, "2800000").await;
    worker
        .create(SOURCE, db.source_config(json!({"snapshot.range.bytes": "100000", "snapshot.max.threads": "2"})))
        .await;
    let has_progress = async || {
        let offset = offset(&worker).await;
        let is_stored = offset["tables"].as_str().is_some_and(|tables| tables.contains(progress));
        if is_stored { Ok(()) } else { Err(format!("{offset} {}", worker.status(SOURCE).await)) }
    };
    worker.eventually("progress to be stored", has_progress).await;
    assert_eq!(offset(&worker).await["snapshot"], true);
    worker.kill().await;
    db.execute(&format!(
        "delete from {table} where id % 100 = 0; update {table} set name = 'new' where id % 101 = 0;
         insert into {table} values (-1, 'low'), (99999, 'high')"
    ))
    .await;
    worker.restart().await;
    release_brake(&worker).await;
    wait_for_stream(&worker, db).await;
    db.execute(&format!("delete from {table} where id = 1")).await;
    worker.wait_for_slot(db).await;
    converge(&worker, db, table).await
}

#[tokio::test]
async fn a_killed_snapshot_keeps_its_ranges_and_loses_no_delete() {
    let db = Database::new().await;
    db.execute("create table items (id int primary key, name text)").await;
    let records = cut_snapshot(&db, "items", "cursor").await;
    let reads_of_first_row = records.iter().filter(|record| record["key"]["id"] == 1 && record["value"]["op"] == "r");
    assert_eq!(reads_of_first_row.count(), 1);
}

#[tokio::test]
async fn a_killed_snapshot_of_a_keyless_table_starts_over_behind_a_truncate() {
    let db = Database::new().await;
    db.execute("create table notes (id int, name text); alter table notes replica identity full").await;
    let records = cut_snapshot(&db, "notes", "begun").await;
    assert!(records.iter().any(|record| record["value"]["op"] == "t"));
}

#[tokio::test]
async fn a_rewrite_waits_for_the_snapshot() {
    let db = own_database(&[]).await;
    db.execute(
        "create table a (id int primary key, name text); create table z (id int primary key);
         insert into a select id, repeat('x', 200) from generate_series(1, 12000) id; insert into z select generate_series(1, 2000)",
    )
    .await;
    let worker = braked_worker(&db).await;
    worker.create(SOURCE, db.source_config(json!({"snapshot.range.bytes": "16384"}))).await;
    worker.wait_for_records(&db.topic("a"), 1).await;
    let migrator = db.connect().await;
    let let_go = async {
        worker.eventually("the rewrite to wait", async || db.count("pg_locks where not granted").await > 0).await;
        release_brake(&worker).await;
    };
    tokio::join!(migrator.batch_execute("alter table z alter id type bigint"), let_go).0.unwrap();
    assert_eq!(converge(&worker, &db, "z").await.len(), 2000);
}

#[tokio::test]
async fn initial_only_leaves_nothing_on_the_server() {
    let db = Database::new().await;
    db.execute("create table notes (note text); insert into notes values ('a'), ('a')").await;
    let worker = Worker::start(LogKind::Embedded).await;
    worker.create(SOURCE, db.source_config(json!({"snapshot.mode": "initial_only"}))).await;
    converge(&worker, &db, "notes").await;
    assert_eq!(offset(&worker).await["snapshot"], false);
    assert_eq!(db.count("pg_replication_slots where database = current_database()").await, 0);
    assert_eq!(db.count("pg_publication").await, 0);
}

use serde_json::json;

use super::*;

const ITEMS: &str = "create table items (id int primary key, name text); insert into items values (0, 'first')";

async fn drop_slot(worker: &Worker, db: &Database) {
    let statement = format!("select pg_drop_replication_slot('{}')", db.name());
    worker.eventually("the slot to be free", async || db.try_rows(&statement).await).await;
}

#[tokio::test]
async fn an_idle_slot_advances_and_lets_the_server_stop() {
    let db = own_database(&[]).await;
    let other = db.server().database().await;
    db.execute(ITEMS).await;
    let worker = capture(&db, json!({})).await;
    other.execute("create table noise as select generate_series(1, 10000)").await;
    worker.wait_for_slot(&db).await;

    other.execute("delete from noise").await;
    db.server().stop().await;
    worker
        .eventually("the outage to show", async || worker.status(SOURCE).await["tasks"][0]["waiting"].is_string())
        .await;
    db.server().start_again().await;
    db.execute("insert into items values (1, 'after')").await;
    assert_eq!(converge(&worker, &db, "items").await.len(), 2);
}

#[tokio::test]
async fn a_copy_that_is_cut_by_a_kill_arrives_once() {
    let db = Database::new().await;
    db.execute("create table items (id int primary key, name text default repeat('x', 200))").await;
    let mut worker = braked_worker(&db).await;
    worker.create(SOURCE, db.source_config(json!({}))).await;
    wait_for_stream(&worker, &db).await;
    db.execute("copy items (id) from program 'seq 12000'").await;
    worker.eventually("a part of it", async || offset(&worker).await["change"] != 0).await;
    worker.restart().await;
    release_brake(&worker).await;
    assert_eq!(converge(&worker, &db, "items").await.len(), 12000);
}

#[tokio::test]
async fn a_row_written_before_the_stored_position_and_committed_after_it_arrives() {
    let db = own_database(&[]).await;
    db.execute(ITEMS).await;
    let worker = capture(&db, json!({})).await;
    let early = db.connect().await;
    early.batch_execute("begin; insert into items values (1, 'early')").await.unwrap();
    db.execute("insert into items values (2, 'quick')").await;
    worker.wait_for_records(&db.topic("items"), 2).await;
    worker.stop_connector(SOURCE).await;
    early.batch_execute("commit; insert into items values (3, 'next')").await.unwrap();
    worker.resume_connector(SOURCE).await;
    assert_eq!(converge(&worker, &db, "items").await.len(), 4);
}

#[tokio::test]
async fn a_missing_or_advanced_slot_stops_the_task_until_a_snapshot_is_chosen() {
    let db = Database::new().await;
    db.execute(ITEMS).await;
    let worker = capture(&db, json!({})).await;
    worker.stop_connector(SOURCE).await;
    drop_slot(&worker, &db).await;
    db.execute("insert into items values (1, 'missed')").await;
    worker.resume_connector(SOURCE).await;
    let ways_out = ["snapshot.mode=when_needed", "DELETE /connectors/{name}/offsets"];
    let trace = worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["is missing", ways_out[0], ways_out[1]]);

    worker.stop_connector(SOURCE).await;
    db.execute(&format!("select pg_create_logical_replication_slot('{}', 'pgoutput')", db.name())).await;
    worker.resume_connector(SOURCE).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["ahead of the stored offset"]);
    let backlog = async || worker.status(SOURCE).await["tasks"][0]["backlog"].as_str().map(str::to_owned);
    assert_mentions(&lockgate_tests::eventually("the retained WAL", backlog).await, &["retains", "of WAL"]);

    worker.stop_connector(SOURCE).await;
    worker.delete(&format!("/connectors/{SOURCE}/offsets")).await.success();
    db.execute("delete from items where id = 0").await;
    worker.resume_connector(SOURCE).await;
    converge(&worker, &db, "items").await;
}

#[tokio::test]
async fn a_slot_that_is_moved_by_hand_can_be_trusted() {
    let db = Database::new().await;
    db.execute(ITEMS).await;
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(contract(&db, "items", 1, &["id"], &[("id", "int"), ("name", "string")])).await.success();
    let options = json!({
        "lsn.flush.mode": "manual",
        "offset.mismatch.strategy": "trust_slot",
        "contracts": "items",
        "contracts.raw": "true",
    });
    worker.create(SOURCE, db.source_config(options)).await;
    wait_for_stream(&worker, &db).await;
    let confirmed = format!("select confirmed_flush_lsn from pg_replication_slots where slot_name = '{}'", db.name());
    let start = db.value(&confirmed).await;
    db.execute("insert into items values (1, 'streamed')").await;
    converge(&worker, &db, "items").await;
    worker.stop_connector(SOURCE).await;
    assert_eq!(db.value(&confirmed).await, start);

    db.execute("insert into items values (2, 'skipped')").await;
    let advance = format!("select pg_replication_slot_advance('{}', pg_current_wal_flush_lsn())", db.name());
    worker.eventually("the slot to be free", async || db.try_rows(&advance).await).await;
    db.execute("insert into items values (3, 'streamed')").await;
    worker.resume_connector(SOURCE).await;
    converge_contract(&worker, &db, "items.v1", "items").await;
    let raw = worker.tail(&db.topic("items")).await;
    assert_eq!(raw.iter().map(|record| record["key"]["id"].clone()).collect::<Vec<_>>(), [0, 1, 3]);
}

#[tokio::test]
async fn a_lost_slot_is_replaced_only_when_needed_is_chosen() {
    let db = own_database(&[("max_slot_wal_keep_size", "0")]).await;
    db.execute(ITEMS).await;
    db.execute(
        "create table notes (note text); alter table notes replica identity full; insert into notes values ('a')",
    )
    .await;
    let worker = capture(&db, json!({})).await;
    worker.stop_connector(SOURCE).await;
    db.execute("insert into items values (1, 'missed'); insert into notes values ('b')").await;
    let lose = async || {
        db.execute("select pg_logical_emit_message(false, '', ''), pg_switch_wal(); checkpoint").await;
        db.count("pg_replication_slots where wal_status = 'lost'").await == 1
    };
    worker.eventually("the slot to be lost", lose).await;
    worker.resume_connector(SOURCE).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["is lost", "max_slot_wal_keep_size", "when_needed"]);

    worker.put_connector(SOURCE, db.source_config(json!({"snapshot.mode": "when_needed"}))).await.success();
    converge(&worker, &db, "items").await;
    converge(&worker, &db, "notes").await;
}

#[tokio::test]
async fn another_server_at_the_same_name_is_noticed() {
    let (db, stranger) = (Database::new().await, own_database(&[]).await);
    db.execute(ITEMS).await;
    stranger.execute(ITEMS).await;
    let worker = capture(&db, json!({})).await;
    worker.put_connector(SOURCE, stranger.source_config(json!({"topic.prefix": db.name()}))).await.success();
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["system id", "when_needed"]);
}

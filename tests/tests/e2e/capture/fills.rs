//! Snapshots, backfills and sweeps of contracts, held part-way by the brake and then disturbed.

use serde_json::json;

use super::*;

/// Far more than the brake and the task's queues let through.
const ITEMS: &str = "create table items (id int primary key, name text not null);
    insert into items select id, repeat('x', 1000) from generate_series(1, 4000) id";

fn items(db: &Database, version: u32) -> Value {
    contract(db, "items", version, &["id"], &[("id", "int"), ("name", "string")])
}

/// The contract, in the topic that is named as the database is, which the brake holds.
fn braked(db: &Database, contract: Value) -> Value {
    lockgate_tests::amend(contract, json!({"topic": db.name()}))
}

async fn stall_snapshot(db: &Database) -> Worker {
    db.execute(ITEMS).await;
    let worker = braked_worker(db).await;
    worker.put_contract(braked(db, items(db, 1))).await.success();
    worker.create(SOURCE, db.source_config(json!({"contracts": "items", "snapshot.range.bytes": "50000"}))).await;
    wait_for_brake(&worker, SOURCE).await;
    assert_eq!(offset(&worker).await["snapshot"], true);
    worker
}

#[tokio::test]
async fn a_version_added_mid_snapshot_gets_the_rows_already_read() {
    let db = Database::new().await;
    let worker = stall_snapshot(&db).await;
    worker.put_contract(contract(&db, "items", 2, &["id"], &[("id", "int")])).await.success();
    db.execute("delete from items where id % 10 = 0").await;
    release_brake(&worker).await;
    worker.wait_for_contract("items", 2, "active").await;
    converge_contract(&worker, &db, "items.v2", "(select id from items)").await;
    converge_contract(&worker, &db, db.name(), "items").await;
}

#[tokio::test]
async fn a_table_replaced_mid_snapshot_leaves_no_key_behind() {
    let db = Database::new().await;
    let mut worker = stall_snapshot(&db).await;
    worker.kill().await;
    db.execute(
        "drop table items; create table items (id int primary key, name text); insert into items values (2, 'b')",
    )
    .await;
    worker.restart().await;
    release_brake(&worker).await;
    worker.wait_for_contract("items", 1, "active").await;
    converge_contract(&worker, &db, db.name(), "items").await;
}

#[tokio::test]
async fn a_truncate_mid_backfill_leaves_only_later_rows() {
    let db = Database::new().await;
    db.execute(ITEMS).await;
    let worker = braked_worker(&db).await;
    worker.put_contract(contract(&db, "items", 1, &["id"], &[("id", "int")])).await.success();
    worker.create(SOURCE, db.source_config(json!({"contracts": "items"}))).await;
    worker.wait_for_contract("items", 1, "active").await;
    worker.put_contract(braked(&db, items(&db, 2))).await.success();
    wait_for_brake(&worker, SOURCE).await;
    db.execute("truncate items; insert into items values (1, 'before the cursor'), (3999, 'after it')").await;
    release_brake(&worker).await;
    worker.wait_for_contract("items", 2, "active").await;
    let records = converge_contract(&worker, &db, db.name(), "items").await;
    assert!(records.iter().all(|record| record["key"]["id"] != 4000), "the backfill had ended");
    converge_contract(&worker, &db, "items.v1", "(select id from items)").await;
}

#[tokio::test]
async fn a_killed_sweep_goes_on_and_spares_later_rows() {
    const ROWS: usize = 3000;
    let db = Database::new().await;
    db.execute(&format!(
        "create table codes (code text primary key);
         insert into codes select repeat('x', 500) || n from generate_series(1, {ROWS}) n"
    ))
    .await;
    // The rows take about 3.2 MB, and their tombstones come 1 MB at a time.
    let mut worker = worker_braked_after(&db, "3700000").await;
    worker.put_contract(braked(&db, contract(&db, "codes", 1, &["code"], &[("code", "string")]))).await.success();
    worker.create(SOURCE, db.source_config(json!({"contracts": "codes"}))).await;
    worker.wait_for_contract("codes", 1, "active").await;
    db.execute(&format!("truncate codes; insert into codes values (repeat('x', 500) || {ROWS})")).await;
    wait_for_brake(&worker, SOURCE).await;
    let tombstones = worker.tail(db.name()).await.len() - ROWS;
    assert!((1..ROWS).contains(&tombstones), "{tombstones}");
    worker.restart().await;
    release_brake(&worker).await;
    assert_eq!(converge_contract(&worker, &db, db.name(), "codes").await.len(), 2 * ROWS + 1);
}

#[tokio::test]
async fn a_snapshot_that_was_read_whole_and_never_stored_is_read_again() {
    let db = Database::new().await;
    db.execute(&format!(
        "{ITEMS}; create table few (id int primary key); insert into few select generate_series(1, 20)"
    ))
    .await;
    let mut worker = braked_worker(&db).await;
    // Another source uses up what the brake lets through.
    let filler = json!({"snapshot.mode": "initial_only", "table.include.list": "public.items"});
    worker.create("filler", db.source_config(filler)).await;
    wait_for_brake(&worker, "filler").await;
    worker.delete("/connectors/filler").await.expect(204);

    worker.put_contract(braked(&db, contract(&db, "few", 1, &["id"], &[("id", "int")]))).await.success();
    worker.create(SOURCE, db.source_config(json!({"contracts": "few"}))).await;
    wait_for_stream(&worker, &db).await;
    assert_eq!(worker.tail(db.name()).await.len(), 0);
    db.execute("delete from few where id = 1; insert into few values (21)").await;
    worker.restart().await;
    release_brake(&worker).await;
    converge_contract(&worker, &db, db.name(), "few").await;
}

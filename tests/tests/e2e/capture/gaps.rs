//! Changes that the stream does not carry, or that raw topics leave out, still reach contracts.

use serde_json::json;

use super::*;

const ITEMS: &str =
    "create table items (id int primary key, n int not null); insert into items select generate_series(1, 5), 0";

fn items(db: &Database) -> Value {
    contract(db, "items", 1, &["id"], &[("id", "int"), ("n", "int")])
}

async fn publish_items(db: &Database, changes: Value) -> Worker {
    db.execute(ITEMS).await;
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(items(db)).await.success();
    worker.create(SOURCE, db.source_config(lockgate_tests::amend(json!({"contracts": "items"}), changes))).await;
    wait_for_stream(&worker, db).await;
    worker.wait_for_contract("items", 1, "active").await;
    worker
}

async fn warnings(worker: &Worker) -> Value {
    worker.status(SOURCE).await["tasks"][0]["warnings"].clone()
}

#[tokio::test]
async fn a_swapped_table_leaves_no_key_behind_even_if_the_stream_is_behind() {
    let db = Database::new().await;
    let worker = publish_items(&db, json!({})).await;
    worker.stop_connector(SOURCE).await;
    db.execute("insert into items values (6, 0)").await;
    db.execute(
        "create table next (like items including all); insert into next values (1, 1), (7, 1);
         alter table items rename to old; alter table next rename to items",
    )
    .await;
    worker.resume_connector(SOURCE).await;
    converge_contract(&worker, &db, "items.v1", "items").await;
    worker.wait_for_contract("items", 1, "active").await;
}

#[tokio::test]
async fn a_delete_while_out_of_the_publication_reaches_a_contract() {
    let db = Database::new().await;
    let worker = publish_items(&db, json!({"contracts.raw": "true"})).await;
    db.execute(&format!("alter publication {} drop table items", db.name())).await;
    db.execute("delete from items where id = 2; update items set n = 1 where id = 3").await;
    converge_contract(&worker, &db, "items.v1", "items").await;
}

#[tokio::test]
async fn changes_under_a_passing_name_are_made_up_for() {
    let db = Database::new().await;
    let worker = publish_items(&db, json!({"contracts.raw": "true", "table.include.list": "public.items"})).await;
    db.execute(
        "insert into items values (6, 0); alter table items rename to away;
         delete from away where id in (2, 6); update away set n = 1; alter table away rename to items",
    )
    .await;
    converge_contract(&worker, &db, "items.v1", "items").await;
    let has_updates = async || {
        let rows = replay(&worker.tail(&db.topic("items")).await);
        compare(&db, "(table items union values (2, 0), (6, 0))", &rows).await
    };
    worker.eventually("the raw topic to have all but the deletes", has_updates).await;
}

#[tokio::test]
async fn skipped_operations_are_left_out_of_raw_topics_alone() {
    let db = Database::new().await;
    let worker = publish_items(&db, json!({"contracts.raw": "true", "skipped.operations": "u,d,t"})).await;
    db.execute(
        "truncate items; insert into items values (6, 0), (7, 0); update items set n = 1; delete from items where id = 6",
    )
    .await;
    converge_contract(&worker, &db, "items.v1", "items").await;
    let raw = summary(&worker.tail(&db.topic("items")).await);
    assert_eq!(raw[5..], [r#"c {"id":6} {"id":6,"n":0}"#, r#"c {"id":7} {"id":7,"n":0}"#]);
}

#[tokio::test]
async fn contracts_need_a_publication_of_every_operation() {
    let db = Database::new().await;
    let publish = "publish = 'insert, update, delete'";
    db.execute(&format!("{ITEMS}; create publication {} for table items with ({publish})", db.name())).await;
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(items(&db)).await.success();
    let config = db.source_config(json!({"contracts": "items", "skipped.operations": "t"}));
    let refusal = worker.put_connector(SOURCE, config).await.refusal(400);
    assert_mentions(&refusal, &["does not publish truncate", "contracts need every operation"]);
}

#[tokio::test]
async fn a_dropped_table_and_a_faulty_new_one_are_warned_of_until_mended() {
    let db = Database::new().await;
    let worker = publish_items(&db, json!({"contracts.raw": "true"})).await;
    db.execute("drop table items; create table bad (note text)").await;
    worker.eventually("two warnings", async || warnings(&worker).await[1].is_string()).await;
    let dropped = format!("{} was dropped", db.topic("items"));
    assert_mentions(&worker.cli(&["status"]).await.success(), &[&dropped, "public.bad has no replica identity"]);

    db.execute(&format!("alter table bad replica identity full; {ITEMS}; delete from items where id > 2")).await;
    converge_contract(&worker, &db, "items.v1", "items").await;
    worker.eventually("no warnings", async || warnings(&worker).await.is_null()).await;
}

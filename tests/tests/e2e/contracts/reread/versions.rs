use lockgate_tests::{Database, LogKind, on_both_logs, same_rows};

use super::*;

on_both_logs!(a_backfill_keeps_its_pause_and_rate_through_a_kill, a_backfill_is_the_way_back_from_a_lost_slot);

const EMAILS: &str = "select id, email from customers";

async fn a_backfill_keeps_its_pause_and_rate_through_a_kill(log: LogKind) {
    const ROWS: usize = 2000;
    let mut shop = Shop::open(log, ROWS as u32).await;
    shop.put(shop.version(3, &[field("email", "string")], json!({}))).await;
    shop.publish(shop.names(2), json!({})).await;
    let (id, path) = (format!("{}@2", shop.contract), backfill_path(&shop.contract, 2));
    assert_mentions(&shop.worker.post(&path, json!({"action": "pause"})).await.refusal(409), &["No backfill"]);
    assert_mentions(&shop.worker.post(&path, json!({"rate": -1})).await.refusal(400), &["-1"]);
    shop.worker.post(&backfill_path(&shop.contract, 9), Value::Null).await.refusal(404);

    let started = shop.worker.cli(&["contract", "backfill", &id, "--rate", "5"]).await.success();
    assert_mentions(&started, &["running", "at most 5 a second"]);
    let rows = async |shop: &Shop| backfill_status(&shop.worker, &shop.contract, 2).await["rows"].as_u64().unwrap();
    shop.worker.eventually("two chunks", async || rows(&shop).await >= 10).await;
    assert_mentions(&shop.worker.cli(&["contract", "backfill", &id, "--pause"]).await.success(), &["paused"]);
    let read = rows(&shop).await;

    shop.worker.kill().await;
    shop.worker.restart().await;
    shop.db.execute("update customers set full_name = 'Ada' where id = 1").await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), ROWS + read as usize + 1);
    assert_eq!(shop.status(2).await["backfill"], json!({"rows": read, "paused": true, "rate": 5}));

    assert_eq!(shop.worker.post(&path, json!({"action": "resume"})).await.expect(200)["rate"], 5);
    shop.worker.eventually("another chunk", async || rows(&shop).await > read).await;
    assert_mentions(
        &shop.worker.cli(&["contract", "backfill", &id, "--rate", "0", "--wait"]).await.success(),
        &["done"],
    );
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 2 * ROWS + 1, "each row is read once");
    assert_eq!(shop.wait_until_equal(3, EMAILS).await.len(), ROWS + 1, "the other version is left alone");
}

async fn a_backfill_is_the_way_back_from_a_lost_slot(log: LogKind) {
    let (mut shop, target) = tokio::join!(Shop::open(log, 100), Database::new());
    shop.put(shop.version(3, &[field("email", "string")], json!({}))).await;
    shop.publish(shop.names(2), json!({"contracts.raw": "true"})).await;
    let id = format!("{}@2", shop.contract);
    shop.worker.create("sink", target.bare_sink_config(json!({"contracts": id}))).await;
    let copied = format!("select id, name from {}_v2", shop.contract);
    shop.worker.eventually("the target", async || same_rows(&shop.db, NAMES, &target, &copied).await).await;

    shop.worker.stop_connector(SOURCE).await;
    let drop_slot = format!("select pg_drop_replication_slot('{}')", shop.db.name());
    shop.worker.eventually("the slot to go", async || shop.db.try_rows(&drop_slot).await).await;
    shop.db
        .execute("delete from customers where id % 10 = 0; update customers set full_name = 'Ada', email = 'a'")
        .await;
    shop.worker.resume_connector(SOURCE).await;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["is missing", "lockgate contract backfill"]);

    let outcome = shop.worker.cli(&["contract", "backfill", &id, "--wait"]).await.success();
    assert_mentions(&outcome, &["done", "raw topics lack", "no delete"]);
    shop.db.execute("delete from customers where id = 1").await;
    shop.worker.eventually("the target", async || same_rows(&shop.db, NAMES, &target, &copied).await).await;
    shop.wait_until_equal(3, EMAILS).await;
    let raw = shop.db.topic("customers");
    shop.worker.eventually("the raw rows", async || reread_ids(&shop.worker, &raw).await.len() >= 89).await;

    shop.worker.kill().await;
    shop.worker.restart().await;
    wait_for_warning(&shop.worker, "raw topics lack").await;
    shop.worker.cli(&["reread", SOURCE, "--dismiss"]).await.success();
    assert_eq!(shop.worker.get(REREADS).await.expect(200)["gap"], Value::Null);

    // The order covered one loss, not the next.
    shop.worker.stop_connector(SOURCE).await;
    shop.worker.eventually("the slot to go", async || shop.db.try_rows(&drop_slot).await).await;
    shop.worker.resume_connector(SOURCE).await;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["is missing"]);
}

#[tokio::test]
async fn new_events_go_on_while_their_backfill_starts_over() {
    let shop = Shop::open(LogKind::Embedded, 100).await;
    shop.publish(shop.names(2), json!({})).await;
    let path = backfill_path(&shop.contract, 3);
    shop.worker.stop_connector(SOURCE).await;
    shop.put(shop.version(3, &[field("email", "string")], json!({"kind": "events"}))).await;
    shop.worker.post(&path, json!({"rate": 1})).await.expect(200);
    shop.worker.resume_connector(SOURCE).await;
    shop.worker.wait_for_records(&shop.topic(3), 1).await;

    shop.worker.stop_connector(SOURCE).await;
    shop.worker.post(&path, json!({"action": "restart", "rate": 0})).await.expect(200);
    shop.db.execute("insert into customers values (0, 'Brief', 'brief'); delete from customers where id = 0").await;
    shop.worker.resume_connector(SOURCE).await;
    shop.wait_until_active(3).await;
    assert!(shop.records(3).await.iter().any(|record| record["value"]["email"] == "brief"));
}

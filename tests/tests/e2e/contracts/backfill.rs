use std::collections::BTreeSet;

use lockgate_tests::{Kafka, LogKind, on_both_logs};
use rdkafka::admin::AdminOptions;
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(a_new_version_is_backfilled_alone_under_writes, a_backfill_goes_on_after_a_kill);

const EMAILS: &str = "select id, email from customers";

fn small_chunks() -> Value {
    json!({"incremental.snapshot.chunk.size": "50"})
}

async fn a_new_version_is_backfilled_alone_under_writes(log: LogKind) {
    let shop = Shop::open(log, 2000).await;
    shop.publish(shop.names(2), small_chunks()).await;
    // Rows with an even id are left alone, so only a backfill could write them again.
    let writer = shop
        .keep_writing(&[
            "update customers set email = random()::text where id % 100 = (select (random() * 49)::int * 2 + 1)",
            "delete from customers where id = (select (random() * 999)::int * 2 + 1)",
            "update customers set id = -id where id = (select (random() * 999)::int * 2 + 1)",
            "insert into customers select max(id) + 1 + max(id) % 2, 'New', 'new@example.com' from customers",
        ])
        .await;
    shop.put(shop.version(3, &[field("email", "string")], json!({"partitions": 2}))).await;
    shop.wait_until_active(3).await;
    writer.stop().await;

    shop.wait_until_equal(3, EMAILS).await;
    let v2 = shop.wait_until_equal(2, NAMES).await;
    assert_eq!(v2.iter().filter(|record| id(record) % 2 == 0).count(), 1000);
    let streamed: Vec<_> = v2.iter().filter(|record| position(record) > position(&v2[0])).collect();
    let distinct: BTreeSet<_> = streamed.iter().map(|record| (id(record), position(record))).collect();
    assert_eq!(distinct.len(), streamed.len(), "a change was published twice");
}

async fn a_backfill_goes_on_after_a_kill(log: LogKind) {
    const ROWS: usize = 5000;
    let mut shop = Shop::open(log, ROWS as u32).await;
    shop.publish(shop.names(2), small_chunks()).await;
    shop.worker.stop_connector(SOURCE).await;
    shop.put(shop.version(3, &[field("email", "string")], json!({}))).await;

    // Each time that the lock is let go and asked for again, about one chunk gets through.
    let gate = shop.db.connect().await;
    gate.batch_execute("begin; lock customers").await.unwrap();
    shop.worker.resume_connector(SOURCE).await;
    let some_records = async || {
        gate.batch_execute("commit; begin; lock customers").await.unwrap();
        Some(shop.records(3).await.len()).filter(|count| *count > 0)
    };
    let before_kill = shop.worker.eventually("the first chunks", some_records).await;
    assert!(before_kill < ROWS);
    assert_eq!(shop.status(3).await["state"], "backfilling");
    shop.worker.kill().await;
    drop(gate);
    shop.db.execute("update customers set email = 'while down' where id = 1; delete from customers where id = 2").await;
    shop.worker.restart().await;

    shop.wait_until_active(3).await;
    assert_eq!(shop.wait_until_equal(3, EMAILS).await.len(), ROWS + 2);
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), ROWS + 2);
}

#[tokio::test]
async fn a_deleted_topic_is_filled_again() {
    let shop = Shop::open(LogKind::Kafka, 20).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.worker.stop_connector(SOURCE).await;
    let (admin, topic) = (Kafka::shared().await.admin(), shop.topic(2));
    admin.delete_topics(&[&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    shop.worker.eventually("the topic to be gone", async || shop.worker.try_tail(&topic).await.is_err()).await;
    shop.worker.resume_connector(SOURCE).await;
    shop.worker.wait_for_records(&topic, 20).await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 20);
    shop.wait_until_active(2).await;
}

#[tokio::test]
async fn a_backfilling_version_fails_alone() {
    let shop = Shop::open(LogKind::Embedded, 200).await;
    shop.db.execute("update customers set email = null where id = 150").await;
    shop.publish(shop.names(2), small_chunks()).await;
    shop.put(shop.version(3, &[field("email", "string")], json!({}))).await;
    let failed = shop.worker.wait_for_contract(&shop.contract, 3, "failed").await;
    assert_mentions(failed["error"].as_str().unwrap(), &["field `email`", "id=150"]);

    shop.db.execute("delete from customers where id = 1; insert into customers values (201, 'Ada', null)").await;
    shop.wait_until_equal(2, NAMES).await;
    assert_eq!(shop.status(2).await["state"], "active");

    let mended = steps(json!([{"set": {"email": "has(row.email) ? row.email : ''"}}]));
    shop.put(shop.version(3, &[field("email", "string")], mended)).await;
    shop.wait_until_active(3).await;
    shop.wait_until_equal(3, "select id, coalesce(email, '') as email from customers").await;
}

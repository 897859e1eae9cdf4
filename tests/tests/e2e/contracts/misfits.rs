use lockgate_tests::{LogKind, amend, eventually, on_both_logs};
use serde_json::json;

use super::shop::*;

on_both_logs!(a_misfit_stops_before_its_record_and_goes_on_once_mended);

async fn a_misfit_stops_before_its_record_and_goes_on_once_mended(log: LogKind) {
    let shop = Shop::open(log, 0).await;
    shop.put(shop.version(3, &[optional("email", "string")], json!({}))).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.db
        .execute("insert into customers values (1, 'a', null), (2, null, 'private@example.com'), (3, 'c', null)")
        .await;

    let trace = shop.worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &[&format!("{}@2", shop.contract), "field `name`", "id=2", "null"]);
    eventually("a note on retained WAL", async || shop.worker.status(SOURCE).await.to_string().contains("WAL")).await;
    assert!(!format!("{trace}{}", shop.worker.log()).contains("private@"));
    assert_eq!(shop.status(2).await["state"], "failed");
    assert_eq!(story(&shop.records(2).await), ["1=a"]);
    assert_eq!(shop.records(3).await.len(), 1);

    let mut mended = steps(json!([{"set": {"name": "has(row.full_name) ? row.full_name : '?'"}}]));
    mended["backfill"] = false.into();
    shop.put(amend(shop.names(2), mended)).await;
    assert_eq!(story(&shop.worker.wait_for_records(&shop.topic(2), 3).await), ["1=a", "2=?", "3=c"]);
    assert_eq!(shop.wait_until_equal(3, "select id, email from customers").await.len(), 3);
    shop.wait_until_active(2).await;
}

#[tokio::test]
async fn a_filter_mends_a_misfit_that_is_older_than_its_replica_identity() {
    let shop = Shop::open(LogKind::Embedded, 3).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.db.execute("update customers set full_name = null where id = 2").await;
    shop.worker.wait_for_failure(SOURCE).await;

    let named = steps(json!([{"filter": "has(row.full_name)"}, {"rename": {"full_name": "name"}}]));
    let mended = amend(shop.names(2), named);
    assert_mentions(&shop.worker.put_contract(mended.clone()).await.refusal(400), &["REPLICA IDENTITY FULL"]);
    shop.db.execute("alter table customers replica identity full").await;
    shop.put(mended).await;
    shop.wait_until_equal(2, &format!("{NAMES} where full_name is not null")).await;
}

#[tokio::test]
async fn a_migration_that_no_chain_fits_stops_the_task() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.db
        .execute("alter table customers rename full_name to fullname; insert into customers values (2, 'Ada')")
        .await;
    let trace = shop.worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["no chain is left", "no column `full_name` (did you mean `fullname`?)"]);

    shop.put(amend(shop.names(2), steps(json!([{"rename": {"fullname": "name"}}])))).await;
    shop.wait_until_equal(2, "select id, fullname as name from customers").await;
}

#[tokio::test]
async fn a_misfit_in_the_snapshot_goes_on_once_mended() {
    let shop = Shop::open(LogKind::Embedded, 50).await;
    shop.db.execute("update customers set full_name = null where id = 25").await;
    shop.put(shop.names(2)).await;
    shop.worker.create(SOURCE, shop.source_config(json!({}))).await;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["id=25"]);

    shop.put(amend(shop.names(2), steps(json!([{"set": {"name": "has(row.full_name) ? row.full_name : '?'"}}])))).await;
    shop.wait_until_equal(2, "select id, coalesce(full_name, '?') as name from customers").await;
    shop.wait_until_active(2).await;
}

#[tokio::test]
async fn a_contract_that_does_not_fit_a_running_source_is_refused() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(shop.names(2), json!({})).await;
    for (fields, changes, expected) in [
        (field("email", "int"), json!({}), "field `email`: a value of type string cannot fill"),
        (optional("phone", "string"), json!({}), "fills the field `phone`"),
        (field("name", "string"), steps(json!([{"rename": {"fulname": "name"}}])), "did you mean `full_name`?"),
        (field("name", "string"), steps(json!([{"set": {"name": "row.id + 'x'"}}])), "int and string"),
        (field("email", "string"), json!({"key": "email"}), "no unique, non-null key"),
        (field("email", "string"), json!({"from": shop.db.topic("custmers")}), "does not capture"),
        (field("email", "string"), json!({"kind": "events", "chain": []}), "did you mean `chains`?"),
    ] {
        assert_mentions(&shop.worker.put_contract(shop.version(3, &[fields], changes)).await.refusal(400), &[expected]);
    }

    shop.worker.get(&format!("/contracts/{}/versions/3", shop.contract)).await.expect(404);
    shop.db.execute("insert into customers values (2, 'Ada')").await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 2);
}

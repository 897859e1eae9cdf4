use lockgate_tests::{LogKind, amend, on_both_logs};
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(events_are_only_ever_added);

fn events(shop: &Shop, version: u32, name: &str, changes: Value) -> Value {
    let definition = shop.version(version, &[field("name", "string")], steps(json!([{"set": {"name": name}}])));
    amend(amend(definition, json!({"kind": "events"})), changes)
}

async fn events_are_only_ever_added(log: LogKind) {
    let shop = Shop::open(log, 0).await;
    shop.db.execute("insert into customers values (1, 'a')").await;
    shop.publish(events(&shop, 1, "op + row.full_name", json!({})), json!({})).await;
    shop.put(events(&shop, 2, "row.full_name", json!({"key": null}))).await;
    shop.wait_until_active(2).await;
    let (keyed, keyless) = (shop.sink("keyed", 1).await, shop.sink("keyless", 2).await);
    shop.db
        .execute(
            "insert into customers values (2, 'b'); update customers set full_name = 'c' where id = 2;
             delete from customers where id = 1; truncate customers; insert into customers values (3, 'd')",
        )
        .await;
    shop.worker.wait_for_records(&shop.topic(1), 4).await;
    shop.put(events(&shop, 1, "op + '-' + row.full_name", json!({}))).await;
    shop.wait_until_active(1).await;
    shop.db.execute("alter table customers alter full_name type varchar using full_name || ''").await;
    shop.db.execute("update customers set id = 4").await;

    let records = shop.worker.wait_for_records(&shop.topic(1), 5).await;
    assert_eq!(story(&records), ["1=ra", "2=cb", "2=uc", "3=cd", "4=u-d"]);
    assert_eq!([0, 1].map(|at| records[at]["headers"]["lockgate.reread"] == "true"), [true, false]);
    assert!(shop.records(2).await.iter().all(|record| record["key"].is_null()));
    shop.wait_for_table(&keyed, 1, "id, name", &["1 ra", "2 cb", "2 uc", "3 cd", "4 u-d"]).await;
    shop.wait_for_table(&keyless, 2, "name", &["a", "b", "c", "d", "d"]).await;

    assert!(shop.worker.cli(&["contract", "backfill", &shop.id(1)]).await.status.success());
    shop.wait_until_active(1).await;
    assert_eq!(story(&shop.records(1).await)[5..], ["4=r-d"]);
}

#[tokio::test]
async fn events_of_a_table_without_a_key_cannot_be_backfilled() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.db.execute("alter table customers drop constraint customers_pkey, replica identity full").await;
    shop.publish(events(&shop, 1, "row.full_name", json!({"backfill": false})), json!({})).await;
    let refusal = shop.worker.put_contract(events(&shop, 2, "op", json!({}))).await.refusal(400);
    assert_mentions(&refusal, &["no key", "`backfill: false`"]);
    assert_mentions(&shop.worker.cli(&["contract", "backfill", &shop.id(1)]).await.stderr, &["no key"]);
    shop.db.execute("insert into customers values (1, 'again')").await;
    assert_eq!(story(&shop.worker.wait_for_records(&shop.topic(1), 2).await), ["1=First1 Last1", "1=again"]);
}

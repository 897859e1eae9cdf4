use lockgate_tests::{LogKind, amend, on_both_logs};
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(derived_versions_follow_their_base_through_writes_revisions_and_a_crash);

const PARTS: &str =
    "select id, split_part(full_name, ' ', 1) as first, split_part(full_name, ' ', 2) as last from customers";

fn parts(shop: &Shop, last: &str) -> Value {
    let set = json!([{"set": {"first": "row.full_name.split(' ')[0]", "last": last}}]);
    shop.version(3, &[field("first", "string"), field("last", "string")], steps(set))
}

fn joined(shop: &Shop) -> Value {
    shop.derived(2, 3, &[field("name", "string")], steps(json!([{"set": {"name": "row.first + ' ' + row.last"}}])))
}

async fn derived_versions_follow_their_base_through_writes_revisions_and_a_crash(log: LogKind) {
    let mut shop = Shop::open(log, 200).await;
    shop.publish(parts(&shop, "row.full_name.split(' ')[1]"), json!({})).await;
    shop.put(joined(&shop)).await;
    shop.wait_until_equal(2, NAMES).await;
    assert_eq!(shop.records(3).await.len(), 200, "the base was filled again");

    let writer = shop
        .keep_writing(&[
            "insert into customers (full_name) values ('New Comer')",
            "update customers set full_name = 'Hidden One' where id = (select (random() * 200)::int)",
            "update customers set full_name = 'Shown One' where id = (select min(id) from customers where full_name like 'H%') and random() < 0.3",
            "update customers set id = id + 100000 where id = (select (random() * 200)::int)",
            "delete from customers where id = (select (random() * 200)::int)",
        ])
        .await;
    shop.put(shop.derived(1, 2, &[field("name", "string")], steps(json!([{"filter": "!row.name.startsWith('H')"}]))))
        .await;
    shop.worker.restart().await;
    shop.wait_until_active(1).await;
    writer.stop().await;
    shop.wait_until_equal(3, PARTS).await;
    shop.wait_until_equal(2, NAMES).await;
    shop.wait_until_equal(1, &format!("{NAMES} where full_name not like 'H%'")).await;

    shop.put(parts(&shop, "'X'")).await;
    let revised = "select id, split_part(full_name, ' ', 1) || ' X' as name from customers";
    shop.wait_until_equal(1, &format!("{revised} where full_name not like 'H%'")).await;
    shop.db.execute("truncate customers; insert into customers values (1, 'Only One')").await;
    for version in [1, 2] {
        shop.wait_until_equal(version, revised).await;
    }
}

#[tokio::test]
async fn a_version_moves_onto_a_base_which_must_then_keep_fitting_it() {
    let shop = Shop::open(LogKind::Embedded, 3).await;
    shop.publish(shop.names(2), json!({})).await;
    let apply = async |contracts| shop.worker.post("/apply", json!({"contracts": contracts, "connectors": []})).await;
    assert_mentions(&shop.worker.put_contract(joined(&shop)).await.refusal(400), &[&shop.id(3), "has not been put"]);
    apply(json!([joined(&shop), parts(&shop, "'Y'")])).await.success();
    shop.wait_until_equal(2, "select id, 'First' || id || ' Y' as name from customers").await;

    let circle = amend(parts(&shop, "'Y'"), json!({"from": shop.id(2)}));
    assert_mentions(&shop.worker.put_contract(circle).await.refusal(400), &["derive from each other"]);
    let unsplit = amend(shop.names(3), json!({"compatibility": "NONE"}));
    let refusal = shop.worker.put_contract(unsplit.clone()).await.refusal(409);
    assert_mentions(&refusal, &[&format!("would break {}", shop.id(2)), "`first`"]);
    for change in [json!({"kind": "events"}), json!({"materialize": false})] {
        assert_mentions(&shop.worker.put_contract(amend(joined(&shop), change)).await.refusal(409), &["it was"]);
    }
    apply(json!([unsplit, shop.derived(2, 3, &[field("name", "string")], json!({}))])).await.success();
    shop.wait_until_equal(2, NAMES).await;
}

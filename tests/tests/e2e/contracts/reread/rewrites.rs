use lockgate_tests::LogKind;

use super::*;

const ROWS: usize = 20;

/// The source looks at the catalog whenever it starts, before it streams.
async fn while_stopped(shop: &Shop, statements: &[&str]) {
    shop.worker.stop_connector(SOURCE).await;
    for statement in statements {
        shop.db.execute(statement).await;
    }
    shop.worker.resume_connector(SOURCE).await;
}

#[tokio::test]
async fn a_rewritten_column_backfills_the_versions_that_use_it() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    shop.put(shop.version(3, &[field("email", "string")], json!({}))).await;
    shop.publish(shop.names(2), json!({})).await;

    shop.db.execute("alter table customers alter full_name type text using upper(full_name)").await;
    assert_eq!(shop.wait_until_equal(2, NAMES).await.len(), 2 * ROWS);
    shop.wait_until_active(2).await;
    assert_eq!(shop.records(3).await.len(), ROWS);

    while_stopped(&shop, &["alter table customers alter id type bigint using id + 100"]).await;
    shop.wait_until_equal(2, NAMES).await;
    shop.wait_until_equal(3, "select id, email from customers").await;
}

#[tokio::test]
async fn a_column_that_arrives_with_values_is_backfilled() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    let chain = |column: &str| json!({"when": format!("has(row.{column})"), "steps": [{"rename": {column: "name"}}]});
    let chains =
        [chain("alias"), chain("token"), chain("title"), json!({"steps": [{"rename": {"full_name": "name"}}]})];
    shop.publish(shop.version(2, &[field("name", "string")], json!({"chains": chains})), json!({})).await;

    shop.db.execute("alter table customers add title text default 'Dr'").await;
    shop.wait_until_equal(2, "select id, title as name from customers").await;
    while_stopped(&shop, &["alter table customers add token text default random()::text"]).await;
    shop.wait_until_equal(2, "select id, token as name from customers").await;
    while_stopped(&shop, &["alter table customers rename email to alias"]).await;
    shop.wait_until_equal(2, "select id, alias as name from customers").await;
    let swap = "alter table customers add next text; update customers set next = id::text;
        alter table customers drop alias; alter table customers rename next to alias";
    while_stopped(&shop, &[swap]).await;
    shop.wait_until_equal(2, "select id, alias as name from customers").await;
}

#[tokio::test]
async fn ddl_that_changes_no_used_value_costs_no_backfill() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    shop.publish(shop.names(2), json!({})).await;
    let harmless: [&[&str]; 3] = [
        &["vacuum full", "cluster customers using customers_pkey"],
        &["alter table customers alter email type text using upper(email), add n float default random()"],
        &["alter table customers alter full_name set not null, alter full_name type varchar"],
    ];
    for (round, statements) in harmless.into_iter().enumerate() {
        while_stopped(&shop, statements).await;
        shop.db.execute(&format!("update customers set full_name = '{round}' where id = 1")).await;
        shop.wait_until_equal(2, NAMES).await;
        shop.wait_until_active(2).await;
        assert_eq!(shop.records(2).await.len(), ROWS + round + 1, "after {statements:?}");
    }
}

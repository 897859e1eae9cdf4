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

/// A version whose `name` is `alias` once the table has that, and `otherwise` before.
fn awaiting_alias(shop: &Shop, version: u32, otherwise: &str) -> Value {
    let chains = json!([
        {"when": "has(row.alias)", "steps": [{"rename": {"alias": "name"}}]},
        {"steps": [{"rename": {otherwise: "name"}}]},
    ]);
    shop.version(version, &[field("name", "string")], json!({"chains": chains}))
}

const ALIASES: &str = "select id, alias as name from customers";

#[tokio::test]
async fn a_renamed_column_backfills_the_versions_that_did_not_use_its_old_name() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    shop.put(awaiting_alias(&shop, 3, "email")).await;
    shop.publish(awaiting_alias(&shop, 2, "full_name"), json!({})).await;
    shop.db.execute("alter table customers rename email to alias").await;
    shop.wait_until_equal(2, ALIASES).await;
    shop.wait_until_active(3).await;
    assert_eq!(shop.records(3).await.len(), ROWS);
}

#[tokio::test]
async fn a_new_column_that_is_filled_under_another_name_is_backfilled() {
    const FILL: &str = "alter table customers add next text; update customers set next = id::text";
    const RENAME: &str = "alter table customers rename next to alias";
    for stream_is_behind in [true, false] {
        let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
        shop.publish(awaiting_alias(&shop, 2, "full_name"), json!({})).await;
        if stream_is_behind {
            while_stopped(&shop, &[&format!("{FILL}; {RENAME}")]).await;
        } else {
            shop.db.execute(FILL).await;
            shop.worker.wait_for_records(&shop.topic(2), 2 * ROWS).await;
            while_stopped(&shop, &[RENAME]).await;
        }
        shop.wait_until_equal(2, ALIASES).await;
    }
}

#[tokio::test]
async fn a_renamed_enum_value_is_backfilled_at_any_depth() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    shop.db
        .execute(
            "create type mood as enum ('glad', 'sad'); create domain temper as mood; create type day as (m mood);
             alter table customers add plain mood default 'glad', add many temper[] default '{glad}',
                 add daily day default '(glad)'",
        )
        .await;
    let values = [(2, "row.plain", "plain"), (3, "row.many[0]", "many[1]"), (4, "row.daily", "daily::text")];
    let version = |(number, value, _): (u32, &str, &str)| {
        shop.version(number, &[field("name", "string")], steps(json!([{"set": {"name": value}}])))
    };
    let all_are_equal = async || {
        for (number, _, sql) in values {
            shop.wait_until_equal(number, &format!("select id, {sql} as name from customers")).await;
            shop.wait_until_active(number).await;
        }
    };
    shop.put(version(values[1])).await;
    shop.put(version(values[2])).await;
    shop.publish(version(values[0]), json!({})).await;
    shop.put(shop.derived(5, 2, &[field("name", "string")], json!({}))).await;
    shop.wait_until_active(5).await;

    // This comes first, since the server counts a rename late.
    while_stopped(&shop, &["alter type mood add value 'calm' before 'sad'", "alter type day add attribute n int"])
        .await;
    all_are_equal().await;
    assert_eq!(shop.records(2).await.len(), ROWS, "a new value costs no backfill");

    shop.db.execute("alter type mood rename value 'glad' to 'happy'").await;
    all_are_equal().await;
    shop.wait_until_equal(5, "select id, plain as name from customers").await;

    let unseen = [
        "alter type mood add value 'mad'",
        "update customers set plain = 'mad'",
        "alter type mood rename value 'mad' to 'cross'",
    ];
    while_stopped(&shop, &unseen).await;
    all_are_equal().await;
}

#[tokio::test]
async fn a_backfill_outlives_the_name_of_its_cursors_enum_value() {
    let shop = Shop::open(LogKind::Embedded, ROWS as u32).await;
    shop.db
        .execute(
            "create type region as enum ('north'); alter table customers add region region default 'north',
                 drop constraint customers_pkey, add primary key (region, id), add unique (id), replica identity full",
        )
        .await;
    shop.publish(shop.names(2), json!({})).await;
    let path = backfill_path(&shop.contract, 2);
    shop.worker.post(&path, json!({"rate": 1})).await.expect(200);
    shop.worker.wait_for_records(&shop.topic(2), ROWS + 1).await;
    while_stopped(&shop, &["alter type region rename value 'north' to 'up'"]).await;
    shop.worker.post(&path, json!({"rate": 0})).await.expect(200);
    shop.wait_until_active(2).await;
    shop.wait_until_equal(2, NAMES).await;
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

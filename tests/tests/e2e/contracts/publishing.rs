use lockgate_tests::{Database, LogKind, amend, on_both_logs, same_rows};
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(two_versions_come_from_one_capture, readers_never_notice_a_migration, keys_that_leave_get_tombstones);

async fn two_versions_come_from_one_capture(log: LogKind) {
    let shop = Shop::open(log, 3).await;
    let split = json!([{"set": {"first": "row.full_name.split(' ')[0]", "last": "row.full_name.split(' ')[1]"}}]);
    shop.put(shop.version(3, &[field("first", "string"), field("last", "string")], steps(split))).await;
    assert_eq!(shop.status(3).await["state"], "unpublished");
    shop.publish(shop.names(2), json!({})).await;
    shop.db
        .execute(
            "alter table customers add column password text default 'hunter2';
             insert into customers (full_name) values ('Ada Lovelace');
             update customers set full_name = 'Alan Turing' where id = 1;
             delete from customers where id = 2",
        )
        .await;

    let v2 = shop.wait_until_equal(2, NAMES).await;
    let parts =
        "select id, split_part(full_name, ' ', 1) as first, split_part(full_name, ' ', 2) as last from customers";
    let v3 = shop.wait_until_equal(3, parts).await;
    assert_eq!(story(&v2[3..]), ["4=Ada Lovelace", "1=Alan Turing", "2 gone"]);
    assert!(v2.iter().map(position).eq(v3.iter().map(position)));
    assert!(!json!([v2, v3]).to_string().contains("hunter2"));
    assert_eq!(shop.status(3).await["publisher"], SOURCE);
    assert_eq!(shop.db.count("pg_replication_slots where database = current_database()").await, 1);

    let subjects = shop.worker.get("/subjects").await.expect(200);
    let mut subjects: Vec<_> = subjects.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    subjects.sort();
    assert_eq!(subjects, ["v2-key", "v2-value", "v3-key", "v3-value"].map(|end| format!("{}.{end}", shop.contract)));
    assert!(shop.worker.try_tail(&shop.db.topic("customers")).await.unwrap_or_default().is_empty());
}

async fn readers_never_notice_a_migration(log: LogKind) {
    let (shop, copy) = tokio::join!(Shop::open(log, 300), Database::new());
    let chains = json!({"partitions": 3, "chains": [
        {"when": "has(row.first_name)", "steps": [{"set": {"name": "row.first_name + ' ' + row.last_name"}}]},
        {"steps": [{"rename": {"full_name": "name"}}]},
    ]});
    shop.publish(shop.version(2, &[field("name", "string")], chains), json!({})).await;
    let reader = |version| copy.bare_sink_config(json!({"contracts": format!("{}@{version}", shop.contract)}));
    shop.worker.create("old-reader", reader(2)).await;

    let old_application = shop
        .keep_writing(&[
            "insert into customers (full_name) values ('Old Style')",
            "update customers set email = random()::text where id = (select (random() * 300)::int)",
        ])
        .await;
    shop.db.execute("alter table customers add first_name text, add last_name text").await;
    old_application.stop().await;
    let new_application = shop
        .keep_writing(&[
            "insert into customers (first_name, last_name) values ('New', 'Style')",
            "update customers set first_name = 'Re', last_name = random()::text where id = (select (random() * 300)::int)",
            "delete from customers where id = (select (random() * 900)::int)",
        ])
        .await;
    while shop.db.count("customers where first_name is null").await > 0 {
        let fill =
            "update customers set first_name = split_part(full_name, ' ', 1), last_name = split_part(full_name, ' ', 2)
                    where first_name is null and id in (select id from customers where first_name is null limit 50)";
        shop.db.execute(fill).await;
    }
    shop.put(shop.version(3, &[field("first_name", "string"), field("last_name", "string")], json!({}))).await;
    shop.db.execute("alter table customers drop full_name").await;
    shop.worker.create("new-reader", reader(3)).await;
    shop.wait_until_active(3).await;
    new_application.stop().await;

    for (version, rows, columns) in
        [(2, "id, first_name || ' ' || last_name as name", "id, name"), (3, "id, first_name, last_name", "*")]
    {
        let rows = format!("select {rows} from customers");
        shop.wait_until_equal(version, &rows).await;
        let copied = format!("select {columns} from {}_v{version}", shop.contract);
        shop.worker.eventually("the copy", async || same_rows(&shop.db, &rows, &copy, &copied).await).await;
    }
    let versions = shop.worker.get(&format!("/subjects/{}-value/versions", shop.topic(2))).await.expect(200);
    assert_eq!(versions, json!([1]));
}

async fn keys_that_leave_get_tombstones(log: LogKind) {
    let shop = Shop::open(log, 0).await;
    let visible = steps(json!([{"filter": "has(row.email)"}, {"rename": {"full_name": "name"}}]));
    shop.put(amend(shop.names(2), visible)).await;
    let refusal = shop.worker.put_connector(SOURCE, shop.source_config(json!({}))).await.refusal(400);
    shop.db.execute(refusal.split("run: ").nth(1).unwrap_or_else(|| panic!("no statement in {refusal}"))).await;
    shop.db.execute("insert into customers values (1, 'a', '@'), (2, 'b', '@'), (3, 'c', '@'), (4, 'd', null)").await;
    shop.worker.create(SOURCE, shop.source_config(json!({}))).await;
    shop.wait_until_active(2).await;
    shop.db
        .execute(
            "update customers set id = 10 where id = 1;
             update customers set email = null where id = 2;
             update customers set full_name = 'still hidden' where id = 2;
             update customers set email = '@' where id = 4;
             truncate customers;
             insert into customers values (3, 'again', '@')",
        )
        .await;

    let mut story = story(&shop.wait_until_equal(2, NAMES).await);
    story[7..10].sort();
    assert_eq!(
        story,
        ["1=a", "2=b", "3=c", "1 gone", "10=a", "2 gone", "4=d", "10 gone", "3 gone", "4 gone", "3=again"]
    );
}

#[tokio::test]
async fn a_large_value_that_an_update_leaves_alone_is_whole() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let large = "(select string_agg(md5(n::text), '') from generate_series(1, 3000) n)";
    shop.db.execute(&format!("update customers set full_name = {large}")).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.worker.stop_connector(SOURCE).await;
    shop.db.execute("update customers set email = 'new' where id = 1").await;
    shop.db.execute("update customers set id = 20 where id = 2").await;
    shop.db.execute("delete from customers where id = 20").await;
    shop.worker.resume_connector(SOURCE).await;

    let records = shop.worker.wait_for_records(&shop.topic(2), 5).await;
    let lengths = records[2..].iter().map(|record| (id(record), record["value"]["name"].as_str().map(str::len)));
    assert_eq!(lengths.collect::<Vec<_>>(), [(1, Some(96_000)), (2, None), (20, None)]);
}

#[tokio::test]
async fn the_database_s_own_values_fill_the_schema_whatever_the_modes() {
    let shop = Shop::open(LogKind::Embedded, 0).await;
    shop.db
        .execute(
            "create type mood as enum ('sad', 'glad');
             alter table customers add total numeric(12, 2), add seen timestamptz, add born date, add token uuid,
                 add mood mood, add scores smallint[], add home jsonb, add weight real",
        )
        .await;
    let insert = |id| {
        format!(
            r#"insert into customers values ({id}, null, null, 19.99, '2024-02-29 23:30:00.000001+01', '1815-12-10',
               '0e4e5c6a-1b2c-4d3e-8f90-a1b2c3d4e5f6', 'glad', '{{1,2}}', '{{"city": "Leeds", "code": "private"}}', 0.5)"#
        )
    };
    shop.db.execute(&insert(1)).await;
    let fields = [
        ("total", json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3})),
        ("seen", json!({"type": "long", "logicalType": "timestamp-micros"})),
        ("born", json!({"type": "int", "logicalType": "date"})),
        ("token", json!({"type": "string", "logicalType": "uuid"})),
        ("mood", json!({"type": "enum", "name": "Mood", "symbols": ["glad", "sad"]})),
        ("scores", json!({"type": "array", "items": "long"})),
        ("home", json!({"type": "record", "name": "Home", "fields": [field("city", "string")]})),
        ("weight", json!("double")),
    ];
    let fields = fields.map(|(name, ty)| json!({"name": name, "type": ty}));
    let chains = steps(json!([{"set": {"total": "row.total * 1.1", "home": "json(row.home)"}}]));
    let modes = json!({"decimal.handling.mode": "double", "time.precision.mode": "connect"});
    shop.publish(shop.version(2, &fields, chains), modes).await;
    shop.db.execute(&insert(2)).await;

    for record in shop.worker.wait_for_records(&shop.topic(2), 2).await {
        let expected = json!({
            "id": id(&record), "total": 21.989, "seen": "2024-02-29T22:30:00.000001Z", "born": "1815-12-10",
            "token": "0e4e5c6a-1b2c-4d3e-8f90-a1b2c3d4e5f6", "mood": "glad", "scores": [1, 2],
            "home": {"city": "Leeds"}, "weight": 0.5,
        });
        assert_eq!(record["value"], expected);
    }
}

#[tokio::test]
async fn a_version_has_one_publisher() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let pinned = |version| format!("{}@{version}", shop.contract);
    shop.put(shop.names(3)).await;
    shop.publish(shop.names(2), json!({"contracts": pinned(2)})).await;
    assert_eq!(shop.status(3).await["state"], "unpublished");

    let own = format!("{}_second", shop.db.name());
    let second =
        |contracts| shop.source_config(json!({"contracts": contracts, "slot.name": own, "publication.name": own}));
    for contracts in [pinned(2), shop.contract.clone()] {
        assert_mentions(
            &shop.worker.put_connector("second", second(contracts)).await.refusal(409),
            &[SOURCE, &pinned(2)],
        );
    }
    shop.worker.create("second", second(pinned(3))).await;
    shop.db.execute("update customers set full_name = 'Ada' where id = 1").await;
    shop.wait_until_equal(2, NAMES).await;
    shop.wait_until_equal(3, NAMES).await;
    assert_eq!(shop.status(3).await["publisher"], "second");
}

#[tokio::test]
async fn raw_topics_fall_silent_only_on_request() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let raw_topic = shop.db.topic("customers");
    shop.worker.create(SOURCE, shop.db.source_config(json!({}))).await;
    shop.worker.wait_for_records(&raw_topic, 2).await;
    shop.put(shop.names(2)).await;
    assert_mentions(
        &shop.worker.put_connector(SOURCE, shop.source_config(json!({}))).await.refusal(400),
        &["contracts.raw"],
    );

    for (raw, name) in [("true", "Both"), ("false", "Contract only")] {
        shop.worker.put_connector(SOURCE, shop.source_config(json!({"contracts.raw": raw}))).await.expect(200);
        shop.db.execute(&format!("insert into customers (full_name) values ('{name}')")).await;
        shop.wait_until_equal(2, NAMES).await;
        let records = shop.worker.wait_for_records(&raw_topic, 3).await;
        assert_eq!((records.len(), &records[2]["value"]["after"]["full_name"]), (3, &json!("Both")));
    }
}

#[tokio::test]
async fn a_transform_step_edits_the_rows_that_are_published() {
    let shop = Shop::open(LogKind::Embedded, 2).await;
    let edits = json!([
        {"transform": {"type": "ReplaceField$Value", "renames": ["full_name:name"]}},
        {"transform": {"type": "MaskField$Value", "fields": "email", "replacement": "***"}},
    ]);
    shop.publish(shop.version(1, &[field("name", "string"), optional("email", "string")], steps(edits)), json!({}))
        .await;
    shop.db
        .execute("insert into customers (full_name, email) values ('Ada', 'a@b'); delete from customers where id = 1")
        .await;
    shop.wait_until_equal(1, "select id, full_name as name, '***' as email from customers").await;
}

#[tokio::test]
async fn latest_skips_neither_a_contract_s_rows_nor_a_topic_that_is_newer_than_the_sink() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Kafka, 2), Database::new());
    shop.db.execute("create table later (id int primary key)").await;
    shop.publish(shop.names(1), json!({"contracts.raw": "true"})).await;
    let latest = |own| amend(json!({"consumer.override.auto.offset.reset": "latest"}), own);
    shop.worker.create("contract", copy.bare_sink_config(latest(json!({"contracts": shop.id(1)})))).await;
    shop.wait_for_table(&copy, 1, "id", &["1", "2"]).await;

    shop.worker.create("raw", copy.sink_config(latest(json!({"topics.regex": shop.db.topic(".*")})))).await;
    let is_reading = async || {
        shop.db.execute("insert into customers (full_name) values ('New')").await;
        copy.try_rows("select from customers").await.is_ok_and(|rows| !rows.is_empty())
    };
    shop.worker.eventually("a new row", is_reading).await;
    assert_eq!(copy.count("customers where id <= 2").await, 0);
    shop.worker.stop_connector("raw").await;
    shop.db.execute("insert into later values (1)").await;
    shop.worker.wait_for_records(&shop.db.topic("later"), 1).await;
    shop.worker.resume_connector("raw").await;
    let has_row = async || copy.try_rows("select from later").await.is_ok_and(|rows| rows.len() == 1);
    shop.worker.eventually("the newer topic's row", has_row).await;
}

//! Postgres rows as documents, through a contract and through Debezium's envelopes.

use futures_util::join;
use lockgate_tests::Database;
use mongodb::bson::{DateTime, Decimal128, doc};

use super::*;

const ROWS: &str = "debezium.rdbms.postgres.PostgresHandler";
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const NO_HEADER: (&str, &str) = ("none", "");

async fn becomes(
    worker: &Worker,
    db: &MongoDatabase,
    collection: &str,
    edit: fn(Document) -> Document,
    expected: &[Document],
) {
    let expected: Vec<_> = expected.iter().map(|document| format!("{document:?}")).collect();
    let check = async || {
        let stored = db.raw_documents(collection).await;
        let found: Vec<_> = stored.iter().map(|raw| format!("{:?}", edit(raw.as_ref().try_into().unwrap()))).collect();
        if found == expected { Ok(()) } else { Err(format!("{found:?} instead of {expected:?}")) }
    };
    worker.eventually(collection, check).await;
}

#[tokio::test]
async fn a_contract_needs_no_further_options() {
    let (worker, shop, db) = tokio::join!(Worker::start(LogKind::Embedded), Database::new(), MongoDatabase::new());
    shop.execute(
        "create table orders (id bigint primary key, line int not null, price numeric(6,2) not null, at timestamptz not null,
                              city text, unique (id, line));
         alter table orders replica identity full;
         insert into orders values (1, 1, 1.5, '1970-01-01 00:00:01.000250Z', 'Oslo'), (2, 1, 2, '1969-12-31 23:59:59.999999Z', null)",
    )
    .await;
    let field = |name: &str, ty: Value| json!({"name": name, "type": ty});
    let place = json!({"type": "record", "name": "Place", "fields": [field("city", json!(["null", "string"]))]});
    let fields = [
        field("id", json!("long")),
        field("line", json!("int")),
        field("price", json!({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2})),
        field("at", json!({"type": "long", "logicalType": "timestamp-micros"})),
        field("place", place),
    ];
    for (version, key) in [(1, json!(["id"])), (2, json!(["id", "line"]))] {
        let contract = json!({
            "name": "orders", "version": version, "from": shop.topic("orders"), "key": key,
            "schema": {"type": "record", "name": "Order", "fields": fields},
            "chains": [{"steps": [{"rename": {"city": "place.city"}}]}],
        });
        worker.put_contract(contract).await.success();
    }
    worker.create("source", shop.source_config(json!({"contracts": "orders"}))).await;
    worker.create("sink", db.sink_config(json!({"contracts": "orders@1,orders@2"}))).await;
    let (price, at) = (|text: &str| text.parse::<Decimal128>().unwrap(), DateTime::from_millis);
    let expected = [
        doc! {"_id": 1_i64, "id": 1_i64, "line": 1, "price": price("1.50"), "at": at(1000), "at_micros": 250, "place": {"city": "Oslo"}},
        doc! {"_id": 2_i64, "id": 2_i64, "line": 1, "price": price("2.00"), "at": at(-1), "at_micros": 999, "place": {"city": null}},
    ];
    becomes(&worker, &db, "orders_v1", |same| same, &expected).await;

    shop.execute("delete from orders where id = 2; update orders set at = '1970-01-01Z'").await;
    let mut left =
        doc! {"_id": 1_i64, "id": 1_i64, "line": 1, "price": price("1.50"), "at": at(0), "place": {"city": "Oslo"}};
    becomes(&worker, &db, "orders_v1", |same| same, &[left.clone()]).await;
    left.insert("_id", doc! {"id": 1_i64, "line": 1});
    becomes(&worker, &db, "orders_v2", |same| same, &[left]).await;
}

#[tokio::test]
async fn envelopes_mirror_tables_with_and_without_keys() {
    let (worker, shop, db) = tokio::join!(Worker::start(LogKind::Embedded), Database::new(), MongoDatabase::new());
    shop.execute(
        "create table items (id int primary key, name text); insert into items values (1, 'a'), (2, 'b'), (3, 'c');
         create table notes (n int, body text); alter table notes replica identity full;
         insert into notes values (1, 'a'), (1, 'a'), (2, null)",
    )
    .await;
    let (items, notes) = (shop.topic("items"), shop.topic("notes"));
    worker.create("source", shop.source_config(json!({}))).await;
    let options = json!({"topics": format!("{items},{notes}"), "truncate.enabled": "true"});
    let mut config = db.sink_config(amend(handler(ROWS), options));
    worker.create("sink", config.clone()).await;
    worker.wait_for_records(&notes, 3).await;
    shop.execute(
        "update items set id = 4 where id = 1; update items set name = null where id = 2; delete from items where id = 3;
         update notes set body = 'b' where n = 2; delete from notes where ctid = '(0,1)'",
    )
    .await;
    let trace = worker.wait_for_failure("sink").await;
    assert!(trace.contains("the table has no key") && trace.contains("keyless.changes=true"), "{trace}");
    config["change.data.capture.handler.keyless.changes"] = "true".into();
    worker.put_connector("sink", config).await.expect(200);
    becomes(
        &worker,
        &db,
        &items,
        |same| same,
        &[doc! {"_id": {"id": 2}, "name": null}, doc! {"_id": {"id": 4}, "name": "a"}],
    )
    .await;
    becomes(&worker, &db, &notes, without_id, &[doc! {"n": 1, "body": "a"}, doc! {"n": 2, "body": "b"}]).await;
    shop.execute("truncate items; insert into items values (5, 'e')").await;
    becomes(&worker, &db, &items, |same| same, &[doc! {"_id": {"id": 5}, "name": "e"}]).await;
}

#[tokio::test]
async fn a_placeholder_never_overwrites_a_value() {
    let worker = worker().await;
    let (feed, flat) = (Feed::new(&worker).await, Feed::new(&worker).await);
    let whole = json!({"n": 1, "body": "long", "tags": ["a"], "numbers": [1]});
    let lacking =
        |n: i32| json!({"n": n, "body": PLACEHOLDER, "tags": [PLACEHOLDER], "numbers": PLACEHOLDER.as_bytes()});
    let event =
        |id: i32, op: &str, after: Value, header| (json!({"id": id}), json!({"op": op, "after": after}), header);
    feed.send_with_headers(&[
        event(1, "c", whole.clone(), NO_HEADER),
        event(1, "u", lacking(2), NO_HEADER),
        event(4, "u", lacking(4), ("lockgate.reread", "true")),
    ])
    .await;
    feed.sink(handler(ROWS)).await;
    feed.holds(&[doc! {"_id": {"id": 1}, "n": 2, "body": "long", "tags": ["a"], "numbers": [1]}]).await;
    feed.replays_alike().await;
    feed.send_with_headers(&[event(5, "u", lacking(5), NO_HEADER)]).await;
    feed.fails_with(&["offset 3", "field `body`", "REPLICA IDENTITY FULL"]).await;

    flat.send([whole, lacking(2)].map(|row| (r#"{"_id": 1}"#.to_owned(), row.to_string()))).await;
    flat.sink(keyed(json!({"value.converter": JSON, "value.converter.schemas.enable": "false"}))).await;
    flat.holds(&[doc! {"_id": 1, "n": 2_i64, "body": "long", "tags": ["a"], "numbers": [1_i64]}]).await;
}

#[tokio::test]
async fn a_changed_key_keeps_a_large_value_wherever_a_batch_ends() {
    let worker = worker().await;
    let changed = async |one_by_one: bool, is_unique: bool, is_flat: bool| {
        let feed = Feed::new(&worker).await;
        if is_unique {
            feed.make_unique("mail").await;
        }
        let create = |mail: &str, body: &str| {
            let row = json!({"mail": mail, "body": body});
            if is_flat { row } else { json!({"op": "c", "after": row}) }
        };
        let (old, new) = (json!({"id": 1}), json!({"id": 2}));
        let (leaves, arrives) = (("__debezium.newkey", r#"{"id":2}"#), ("__debezium.oldkey", r#"{"id":1}"#));
        let records = [
            (old.clone(), create("x", "long"), NO_HEADER),
            (old.clone(), if is_flat { Value::Null } else { json!({"op": "d"}) }, leaves),
            (old.clone(), Value::Null, leaves),
            (new, create("x", PLACEHOLDER), arrives),
            (old, create("y", "another row's"), NO_HEADER),
        ];
        let flat = keyed(json!({
            "document.id.strategy": id_strategy("FullKey"), "writemodel.strategy": write_model("UpdateOneDefault"),
            "key.converter": JSON, "key.converter.schemas.enable": "false",
            "value.converter": JSON, "value.converter.schemas.enable": "false",
        }));
        for (index, part) in records.chunks(if one_by_one { 1 } else { records.len() }).enumerate() {
            feed.send_with_headers(part).await;
            if index == 0 {
                feed.sink(if is_flat { flat.clone() } else { handler(ROWS) }).await;
            }
            feed.drained().await;
        }
        let rows = async || {
            let text = |row: &Document, name| row.get_str(name).unwrap().to_owned();
            let row =
                |row: &Document| format!("{} {} {}", row.get("_id").unwrap(), text(row, "mail"), text(row, "body"));
            feed.documents().await.iter().map(row).collect::<Vec<_>>()
        };
        let expected = [r#"{ "id": 1 } y another row's"#, r#"{ "id": 2 } x long"#];
        assert_eq!(rows().await, expected);
        // As after a crash, when the old key already is another row's.
        feed.send_with_headers(&records[1..]).await;
        assert_eq!(rows().await, expected);
    };
    join!(
        changed(false, false, false),
        changed(true, false, false),
        changed(false, true, false),
        changed(true, true, false),
        changed(false, false, true),
        changed(true, false, true),
    );
}

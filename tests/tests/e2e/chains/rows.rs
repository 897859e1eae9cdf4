use lockgate_tests::{Database, LogKind, MongoDatabase, Worker, amend, on_both_logs, same_table};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::{UNWRAP, chain, pairs, with_plain_json};

const ITEMS: &str = "create table items (id int primary key, label text default 'none');
                     insert into items values (1, 'one'), (2, null)";

fn last_word() -> (&'static str, &'static str, Value) {
    ("route", "RegexRouter", json!({"regex": r".*\.([a-z]+)(_\d)?", "replacement": "$1"}))
}

on_both_logs!(a_sink_follows_the_new_name_and_keeps_the_offsets_of_the_old);
async fn a_sink_follows_the_new_name_and_keeps_the_offsets_of_the_old(log: LogKind) {
    let (shop, copy, mut worker) = (Database::new().await, Database::new().await, Worker::start(log).await);
    shop.execute(ITEMS).await;
    worker.create("source", shop.source_config(json!({}))).await;
    let own = json!({"topics": shop.topic("items"), "collection.name.format": "${topic}"});
    worker.create("sink", copy.sink_config(amend(chain(&[("unwrap", UNWRAP, json!({})), last_word()]), own))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    shop.execute("truncate items; insert into items values (3, 'a'), (4, 'b'); delete from items where id = 3").await;
    worker.eventually("the truncate", async || same_table(&shop, &copy, "items").await).await;

    // A replay would undo this.
    copy.execute("update items set label = 'mine'").await;
    worker.stop().await;
    worker.restart().await;
    shop.execute("insert into items values (5, 'c')").await;
    worker.eventually("the new row", async || copy.count("items").await == 2).await;
    assert_eq!(copy.lines("select label from items order by id").await, ["mine", "c"]);
}

#[tokio::test]
async fn a_source_unwraps_routes_and_skips_bad_records() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(ITEMS).await;
    shop.execute("create table notes (id int primary key); insert into notes values (7)").await;
    let unwrap = json!({
        "delete.tombstone.handling.mode": "rewrite-with-tombstone",
        "add.fields": "op,source.table:from",
        "add.fields.prefix": "",
        "add.headers": "op",
    });
    let key = json!({"fields": "missing", "predicate": "isItem", "negate": "true"});
    let more = json!({
        "errors.tolerance": "all",
        "predicates": "isItem",
        "predicates.isItem.type": "TopicNameMatches",
        "predicates.isItem.pattern": ".*items",
    });
    let steps = chain(&[("unwrap", UNWRAP, unwrap), ("key", "ValueToKey", key), last_word()]);
    worker.create("source", shop.source_config(amend(steps, more))).await;
    worker.wait_for_records("items", 2).await;
    shop.execute("delete from items where id = 1; truncate items").await;
    let records = worker.wait_for_records("items", 5).await;
    let row = |id, label: Value, deleted, op| json!({"id": id, "label": label, "__deleted": deleted, "op": op, "from": "items"});
    let expected = json!([
        [{"id": 1}, row(1, json!("one"), "false", "r")],
        [{"id": 2}, row(2, Value::Null, "false", "r")],
        [{"id": 1}, row(1, Value::Null, "true", "d")],
        [{"id": 1}, null],
        [null, null],
    ]);
    assert_eq!(pairs(&records), expected);
    assert_eq!(records[3]["headers"], json!({"__op": "d"}));
    assert_eq!(
        records[4]["headers"],
        json!({"__op": "t", "lockgate.truncate": "true", "lockgate.routed.from": shop.topic("items")})
    );
    assert_eq!(worker.get("/subjects").await.expect(200), json!(["items-key", "items-value"]));
    assert!(worker.try_tail(&shop.topic("items")).await.is_err());

    let letter = &worker.wait_for_records("source.dead-letters", 1).await[0]["headers"];
    assert_eq!(letter["__connect.errors.stage"], "TRANSFORMATION");
    assert_eq!(letter["__connect.errors.class.name"], "org.apache.kafka.connect.transforms.ValueToKey");
    assert!(
        letter["__connect.errors.exception.message"].as_str().unwrap().contains("(id=7): transform key"),
        "{letter}"
    );
}

#[tokio::test]
async fn a_truncate_never_takes_the_rows_of_a_table_that_shares_its_target() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let (copy, documents) = (Database::new().await, MongoDatabase::new().await);
    shop.execute(
        "create table orders_1 (id int primary key); insert into orders_1 values (1);
         create table orders_2 (id int primary key); insert into orders_2 values (2)",
    )
    .await;
    let merge = json!({"topic.regex": r".*orders_\d", "topic.replacement": "merged"});
    worker.create("merging", shop.source_config(chain(&[("merge", "ByLogicalTableRouter", merge)]))).await;
    worker.create("plain", shop.source_config(json!({"slot.name": format!("{}_2", shop.name())}))).await;
    let unwrap = || ("unwrap", UNWRAP, json!({}));
    let reading = |merged| match merged {
        true => amend(chain(&[unwrap()]), json!({"topics": "merged"})),
        false => amend(chain(&[unwrap(), last_word()]), json!({"topics.regex": shop.topic(r"orders_\d")})),
    };
    for (merged, target) in [(true, "merged"), (false, "orders")] {
        let table = amend(reading(merged), json!({"collection.name.format": "${topic}"}));
        worker.create(&format!("table-{target}"), copy.sink_config(table)).await;
        let collection = amend(reading(merged), json!({"truncate.enabled": "true"}));
        worker.create(&format!("collection-{target}"), documents.sink_config(collection)).await;
    }
    let counts = async |target: &str| {
        let rows = copy.try_rows(&format!("select from {target}")).await.map_or(0, |rows| rows.len());
        (rows, documents.documents(target).count_documents(doc! {}).await.unwrap())
    };
    worker
        .eventually("the copies", async || counts("merged").await == (2, 2) && counts("orders").await == (2, 2))
        .await;
    let mut keys = Vec::from_iter(worker.tail("merged").await.into_iter().map(|mut record| record["key"].take()));
    keys.sort_by_key(|key| key["id"].as_i64());
    let key = |id: i32| json!({"id": id, "__dbz__physicalTableIdentifier": shop.topic(&format!("orders_{id}"))});
    assert_eq!(keys, [key(1), key(2)]);

    shop.execute("truncate orders_1").await;
    for target in ["merged", "orders"] {
        for sink in ["table", "collection"] {
            let trace = worker.wait_for_failure(&format!("{sink}-{target}")).await;
            assert!(trace.contains(&shop.topic("orders_2")) && trace.contains("truncate.enabled=false"), "{trace}");
        }
        assert_eq!(counts(target).await, (2, 2));
    }
}

#[tokio::test]
async fn a_sink_passes_dropped_records_and_stops_before_a_failing_one() {
    let (shop, copy, worker) =
        (Database::new().await, MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute("create table items (id int primary key, label text); insert into items values (1, '1')").await;
    let unwrap = json!({"delete.tombstone.handling.mode": "delete-to-tombstone"});
    worker.create("source", shop.source_config(with_plain_json(chain(&[("unwrap", UNWRAP, unwrap)])))).await;
    worker.wait_for_records(&shop.topic("items"), 1).await;
    shop.execute("delete from items; insert into items values (2, 'two'), (3, '3')").await;
    let steps = chain(&[
        ("drop", "Filter", json!({"predicate": "gone"})),
        ("cast", "Cast$Value", json!({"spec": "label:int32"})),
    ]);
    let more = json!({
        "topics": shop.topic("items"),
        "collection": "items",
        "predicates": "gone",
        "predicates.gone.type": "RecordIsTombstone",
    });
    let config = copy.sink_config(with_plain_json(amend(steps, more)));
    worker.create("sink", config.clone()).await;
    let trace = worker.wait_for_failure("sink").await;
    assert!(trace.contains("offset 2") && trace.contains("transform cast"), "{trace}");
    let count = async || copy.documents("items").count_documents(doc! {"label": {"$in": [1, 3]}}).await.unwrap();
    assert_eq!(count().await, 1);

    worker.put_connector("sink", amend(config, json!({"errors.tolerance": "all"}))).await.expect(200);
    worker.wait_for_task("sink", "RUNNING").await;
    worker.eventually("the rest", async || count().await == 2).await;
    let letters = worker.wait_for_records("sink.dead-letters", 1).await;
    assert_eq!(pairs(&letters), json!([[{"id": 2}, {"id": 2, "label": "two"}]]));
    assert_eq!(letters[0]["headers"]["__connect.errors.stage"], "TRANSFORMATION");
}

#[tokio::test]
async fn a_tombstone_that_comes_without_its_delete_still_deletes() {
    let (shop, copy, worker) = (Database::new().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(ITEMS).await;
    let unwrap = || chain(&[("unwrap", UNWRAP, json!({}))]);
    worker.create("source", shop.source_config(unwrap())).await;
    let own = json!({"topics": shop.topic("items"), "collection.name.format": "items"});
    worker.create("sink", copy.sink_config(amend(unwrap(), own))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    shop.execute("delete from items where id = 1; insert into items values (3)").await;
    worker.eventually("the delete", async || same_table(&shop, &copy, "items").await).await;
    assert_eq!(worker.tail(&shop.topic("items")).await.len(), 4);
}

#[tokio::test]
async fn a_routed_truncate_waits_until_the_sink_is_told_that_it_has_one_source() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let (copy, documents) = (Database::new().await, MongoDatabase::new().await);
    shop.execute(ITEMS).await;
    worker.create("source", shop.source_config(chain(&[last_word()]))).await;
    let own = amend(chain(&[("unwrap", UNWRAP, json!({}))]), json!({"topics": "items", "truncate.enabled": "true"}));
    let table = copy.sink_config(amend(own.clone(), json!({"collection.name.format": "items"})));
    let sinks = [("table", table), ("collection", documents.sink_config(own))];
    for (name, config) in &sinks {
        worker.create(name, config.clone()).await;
    }
    let counts = async || {
        let rows = copy.try_rows("select from items").await.map_or(0, |rows| rows.len());
        (rows, documents.documents("items").count_documents(doc! {}).await.unwrap())
    };
    worker.eventually("the copies", async || counts().await == (2, 2)).await;
    shop.execute("truncate items").await;
    for (name, _) in &sinks {
        assert!(worker.wait_for_failure(name).await.contains("truncate.routed.enabled=true"));
    }
    assert_eq!(counts().await, (2, 2));
    for (name, config) in sinks {
        worker.put_connector(name, amend(config, json!({"truncate.routed.enabled": "true"}))).await.expect(200);
    }
    worker.eventually("the truncate", async || counts().await == (0, 0)).await;
}

#[tokio::test]
async fn an_unwrapped_delete_that_cannot_find_its_row_stops_the_sink_even_as_its_first_record() {
    let (shop, copy, worker) = (Database::new().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(
        "create table keyed (id int primary key, mail text not null); insert into keyed values (1, 'a');
         create table bare (mail text); alter table bare replica identity full; insert into bare values ('a')",
    )
    .await;
    let unwrap = json!({"delete.tombstone.handling.mode": "delete-to-tombstone"});
    worker.create("source", shop.source_config(chain(&[("unwrap", UNWRAP, unwrap)]))).await;
    for table in ["keyed", "bare"] {
        let own = json!({
            "topics": shop.topic(table),
            "collection.name.format": table,
            "primary.key.mode": "record_value",
            "primary.key.fields": "mail",
        });
        worker.create(table, copy.sink_config(own)).await;
        // Later batches show that the first one's memo was saved.
        for count in [1, 2] {
            let query = format!("select from {table}");
            worker.eventually("the rows", async || copy.try_rows(&query).await.is_ok_and(|it| it.len() >= count)).await;
            let values = if table == "keyed" { format!("{count} + 1, 'm{count}'") } else { format!("'m{count}'") };
            shop.execute(&format!("insert into {table} values ({values})")).await;
        }
        worker.eventually("the last row", async || copy.count(table).await == 3).await;
        worker.stop_connector(table).await;
        shop.execute(&format!("delete from {table} where mail = 'a'")).await;
        worker.resume_connector(table).await;
        assert!(worker.wait_for_failure(table).await.contains("a delete without its envelope"));
        worker.stop_connector(table).await;
    }
}

#[tokio::test]
async fn routing_by_a_field_leaves_no_row_behind_unnoticed() {
    let (shop, copy, worker) = (Database::new().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(
        "create table items (region text, id int, primary key (region, id)); insert into items values ('north', 1)",
    )
    .await;
    let unwrap = json!({"route.by.field": "region"});
    worker.create("source", shop.source_config(chain(&[("unwrap", UNWRAP, unwrap)]))).await;
    worker.create("sink", copy.sink_config(json!({"topics": "north", "collection.name.format": "north"}))).await;
    let holds = async |count| copy.try_rows("select from north").await.is_ok_and(|rows| rows.len() == count);
    worker.eventually("the row", async || holds(1).await).await;
    shop.execute("update items set region = 'south'").await;
    worker.eventually("the row to leave", async || holds(0).await).await;
    shop.execute("truncate items").await;
    assert!(worker.wait_for_failure("source").await.contains("drop.truncates=true"));
}

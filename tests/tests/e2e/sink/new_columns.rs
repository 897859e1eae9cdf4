//! The rows from before a column get what the source gave them, whatever its default is by now.

use lockgate_tests::{Database, LogKind, Worker};
use serde_json::{Value, json};

use super::{Pipeline, shows};

const ITEMS: &str = "create table items (id int primary key); insert into items values (1)";

async fn copying(setup: &str, source_options: Value, sink_options: Value) -> Pipeline {
    let p = Pipeline::capturing_with(LogKind::Embedded, setup, source_options).await;
    p.sink(&["items"], sink_options).await;
    p.ends_equal("items").await;
    p
}

#[tokio::test]
async fn older_rows_hold_what_they_hold_in_the_source() {
    let json = "org.apache.kafka.connect.json.JsonConverter";
    for converters in [json!({}), json!({"key.converter": json, "value.converter": json})] {
        let p = copying(ITEMS, converters.clone(), converters).await;
        p.write(
            "alter table items add status text; alter table items alter status set default 'new';
             alter table items add n int not null default 5; alter table items alter n drop default;
             alter table items add a numeric default 1.5, add b numeric default 2, add c numeric;
             alter table items alter a set default 9;
             alter table items add at timestamptz default now(), add epoch date default '1970-01-01';
             insert into items (id, n) values (2, 6)",
        )
        .await;
        p.shows("select id, status, n, a, b, c from items order by id", &["1|NULL|5|1.5|2|NULL", "2|new|6|9|2|NULL"])
            .await;
        p.ends_equal("items").await;

        // The catalog forgets the values here, and the schema that lacks them is compatible.
        p.shop.execute("vacuum full items").await;
        p.write("alter table items add note text; insert into items (id, n) values (3, 7)").await;
        p.ends_equal("items").await;
        p.copy.execute("drop table items").await;
        p.worker.stop_connector(&p.sink).await;
        p.copy.execute("delete from lockgate_offsets").await;
        p.worker.resume_connector(&p.sink).await;
        p.ends_equal("items").await;
    }
}

#[tokio::test]
async fn a_value_that_was_computed_for_each_row_stays_null_with_a_warning() {
    let p = copying(ITEMS, json!({}), json!({})).await;
    p.write("alter table items add number serial, add luck float8 default random(); insert into items values (2)")
        .await;
    p.shows("select id, number, luck is null from items order by id", &["1|NULL|t", "2|2|f"]).await;
    let log = p.worker.log();
    for column in ["number", "luck"] {
        assert!(
            log.contains(&format!(r#"column "{column}" of table "public"."items" is NULL in older rows"#)),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_partitioned_table_has_the_value_of_its_partitions() {
    let setup = "create table items (id int primary key) partition by range (id);
        create table low partition of items for values from (0) to (10); create table high partition of items default;
        insert into items values (1), (11)";
    let p = copying(setup, json!({"publish.via.partition.root": "true"}), json!({})).await;
    p.write(
        "alter table items add n int default 5; alter table items alter n set default 6; insert into items values (2)",
    )
    .await;
    p.shows("select * from items order by id", &["1|5", "2|6", "11|5"]).await;
}

#[tokio::test]
async fn a_contract_keeps_to_its_own_default() {
    let (worker, shop, copy) = (Worker::start(LogKind::Embedded).await, Database::new().await, Database::new().await);
    shop.execute(&format!("{ITEMS}; alter table items add n int not null default 5")).await;
    let contract = |fields: Value| {
        let schema = json!({"type": "record", "name": "Item", "fields": fields});
        json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema, "backfill": false})
    };
    let id = json!({"name": "id", "type": "int"});
    worker.put_contract(contract(json!([id]))).await.success();
    worker.create("source", shop.source_config(json!({"contracts": "items"}))).await;
    worker.create("sink", copy.bare_sink_config(json!({"contracts": "items@1"}))).await;
    worker.wait_for_contract("items", 1, "active").await;
    shop.execute("insert into items values (2)").await;
    shows(&worker, &copy, "select id from items_v1 where id = 2", &["2"]).await;
    worker.put_contract(contract(json!([id, {"name": "n", "type": "int", "default": 7}]))).await.success();
    let added = async || {
        shop.execute("insert into items select max(id) + 1 from items").await;
        copy.try_rows("select n from items_v1").await.map(drop)
    };
    worker.eventually("the new column", added).await;
    assert_eq!(copy.value("select n from items_v1 where id = 2").await, "7");
}

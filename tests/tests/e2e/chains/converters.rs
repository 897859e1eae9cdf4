use lockgate_tests::{Database, LogKind, Worker, amend};
use serde_json::json;

use super::{UNWRAP, chain, with_plain_json};

#[tokio::test]
async fn defaults_take_the_place_of_nulls_only_on_request() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(
        "create table items (id int primary key, label text default 'none'); insert into items values (1, null)",
    )
    .await;
    let cases = [
        ("avro", json!({"value.converter.ignore.default.for.nullables": "false"})),
        ("json", with_plain_json(json!({"value.converter.replace.null.with.default": "true"}))),
    ];
    for (name, options) in cases {
        let own = json!({"topic.prefix": name, "slot.name": format!("{}_{name}", shop.name())});
        worker.create(name, shop.source_config(amend(own, options))).await;
        let records = worker.wait_for_records(&format!("{name}.public.items"), 1).await;
        assert_eq!(records[0]["value"]["after"], json!({"id": 1, "label": "none"}));
    }
}

#[tokio::test]
async fn json_headers_and_integer_keys_make_the_round_trip() {
    let (shop, copy, worker) = (Database::new().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute("create table items (id int primary key, label text); insert into items values (-300, 'one')").await;
    let converters = json!({
        "key.converter": "org.apache.kafka.connect.converters.IntegerConverter",
        "header.converter": "org.apache.kafka.connect.json.JsonConverter",
    });
    let steps = chain(&[
        ("unwrap", UNWRAP, json!({"add.headers": "table"})),
        ("key", "ExtractField$Key", json!({"field": "id"})),
    ]);
    worker.create("source", shop.source_config(amend(steps, converters.clone()))).await;
    let records = worker.wait_for_records(&shop.topic("items"), 1).await;
    let header = records[0]["headers"]["__table"].as_str().unwrap();
    assert_eq!(header, r#"{"schema":{"type":"string","optional":true},"payload":"items"}"#);

    let reading = amend(converters, json!({"topics": shop.topic("items"), "delete.enabled": "false"}));
    for (table, mode, field) in [("by_key", "record_key", "number"), ("by_header", "record_header", "__table")] {
        let own = json!({"collection.name.format": table, "primary.key.mode": mode, "primary.key.fields": field});
        worker.create(table, copy.sink_config(amend(reading.clone(), own))).await;
    }
    let both = "select from by_key, by_header where number = -300 and __table = 'items'";
    worker.eventually("both rows", async || copy.try_rows(both).await.is_ok_and(|rows| rows.len() == 1)).await;
}

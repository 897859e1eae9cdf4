use lockgate_tests::{Database, LogKind, MongoDatabase, Worker, amend, on_both_logs};
use serde_json::{Value, json};

use super::{chain, pairs, with_plain_json};

const OUTBOX: &str = "create table outbox (
    id int primary key, aggregatetype text, aggregateid text, payload json, type text, shard int, at timestamp)";

fn router(options: Value) -> Value {
    with_plain_json(chain(&[("outbox", "io.debezium.transforms.outbox.EventRouter", options)]))
}

#[tokio::test]
async fn an_expanded_payload_keeps_every_field_and_digit() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let expanded = [
        r#"{"tags":[],"note":null,"inner":{},"n":9007199254740993,"$date":1}"#,
        r#"{"lines":[{"a":1,"b":[]},null,{"b":[[1.5]],"a":5000000000}],"nulls":[null]}"#,
        r#"[1,2]"#,
    ];
    let as_text = [r#"{"a":[1,"b"]}"#, r#"{"a":0.12345678901234567890123}"#, r#"{"a":[9007199254740993,0.5]}"#];
    shop.execute(OUTBOX).await;
    for (id, payload) in expanded.iter().chain(&as_text).enumerate() {
        shop.execute(&format!("insert into outbox values ({id}, 'order', 'k', '{payload}')")).await;
    }
    let options = json!({"table.expand.json.payload": "true", "route.tombstone.on.empty.payload": "true"});
    worker.create("source", shop.source_config(router(options))).await;
    worker.wait_for_records("outbox.event.order", 6).await;
    shop.execute(
        "update outbox set type = 'sent'; delete from outbox where id = 1; truncate outbox;
         insert into outbox values (9, 'order', 'k', null)",
    )
    .await;
    let values = expanded.map(|json| serde_json::from_str(json).unwrap()).into_iter().chain(as_text.map(Value::from));
    let expected: Value = values.chain([Value::Null]).map(|value| json!(["k", value])).collect();
    let records = worker.wait_for_records("outbox.event.order", 7).await;
    assert_eq!((pairs(&records), &records[6]["headers"]), (expected, &json!({"id": "9"})));
}

on_both_logs!(a_row_chooses_its_topic_partition_and_time);
async fn a_row_chooses_its_topic_partition_and_time(log: LogKind) {
    let (shop, worker) = (Database::new().await, Worker::start(log).await);
    shop.execute(OUTBOX).await;
    // The embedded log's topics have one partition.
    let last = if log == LogKind::Kafka { 2 } else { 0 };
    shop.execute(&format!(
        "insert into outbox values (1, 'not a name', 'k', '1', 'x', 0), (2, null, 'k', '2', 'x', 0),
             (3, 'order', 'k', '3', 'x', 3);
         insert into outbox values (4, 'order', 'k', '{{}}', 'paid', {last}, date_trunc('day', now()::timestamp))"
    ))
    .await;
    let options = json!({
        "route.topic.replacement": format!("{}.${{routedByValue}}", shop.name()),
        "table.field.event.timestamp": "at",
        "table.fields.additional.placement": "type:envelope:kind, type:header, shard:partition",
    });
    let letters = format!("{}.letters", shop.name());
    let more = json!({
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": letters,
        "topic.creation.default.partitions": "3",
    });
    worker.create("source", shop.source_config(amend(router(options), more))).await;
    let topic = format!("{}.order", shop.name());
    let records = worker.wait_for_records(&topic, 1).await;
    assert_eq!(pairs(&records), json!([["k", {"payload": "{}", "kind": "paid"}]]));
    assert_eq!((&records[0]["partition"], &records[0]["headers"]), (&json!(last), &json!({"id": "4", "type": "paid"})));
    let letters = Value::from(worker.wait_for_records(&letters, 3).await).to_string();
    for cause in ["use only ASCII letters", "holds no text to choose a topic by", "chose partition 3"] {
        assert!(letters.contains(cause), "{letters}");
    }

    let dated = chain(&[("date", "InsertField$Value", json!({"timestamp.field": "at"}))]);
    let documents = MongoDatabase::new().await;
    worker.create("sink", documents.sink_config(with_plain_json(amend(dated, json!({"topics": topic}))))).await;
    let at: i64 =
        shop.value("select (extract(epoch from at) * 1000)::bigint from outbox where id = 4").await.parse().unwrap();
    let count = async || documents.documents(&topic).count_documents(mongodb::bson::doc! {"at": at}).await.unwrap();
    worker.eventually("the dated document", async || count().await == 1).await;
}

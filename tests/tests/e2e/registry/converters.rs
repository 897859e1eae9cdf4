use lockgate_tests::{Database, Kafka, LogKind, Worker, WorkerOptions, amend, same_table};
use serde_json::{Value, json};

use super::{register, shop};

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

/// Sends the items through `converters` into another database, and gives the record of item 1.
async fn round_trip(converters: Value) -> Value {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    worker.create("source", shop.source_config(converters.clone())).await;
    worker.create("sink", copy.sink_config(amend(converters, json!({"topics": shop.topic("items")})))).await;
    let records = worker.wait_for_records(&shop.topic("items"), 2).await;
    shop.execute("delete from items where id = 2; insert into items values (3, null, 1, null), (4, default, 0, null)")
        .await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    records[0].clone()
}

async fn first_record(worker: &Worker, converters: Value) -> Value {
    let shop = shop().await;
    worker.create(shop.name(), shop.source_config(converters)).await;
    let record = worker.wait_for_records(&shop.topic("items"), 2).await.remove(0);
    worker.delete(&format!("/connectors/{}", shop.name())).await.success();
    record
}

#[tokio::test]
async fn avro_keeps_nulls_and_decimals() {
    let record = round_trip(json!({})).await;
    assert_eq!(record["key"], json!({"id": 1}));
    let row = json!({"id": 1, "label": null, "price": 12.5, "added": "2024-02-29T10:00:00.000001Z"});
    assert_eq!(record["value"]["after"], row);
}

#[tokio::test]
async fn json_with_schemas_keeps_nulls_and_decimals() {
    for (format, price) in [("BASE64", json!("BOI=")), ("numeric", json!(12.5))] {
        let converters =
            json!({"key.converter": JSON, "value.converter": JSON, "value.converter.decimal.format": format});
        let record = round_trip(converters).await;
        assert_eq!(record["key"]["payload"], json!({"id": 1}));
        assert_eq!(record["key"]["schema"]["fields"][0]["field"], "id");
        let row = &record["value"]["payload"]["after"];
        assert_eq!((row.get("label"), &row["price"]), (Some(&Value::Null), &price));
    }
}

#[tokio::test]
async fn the_workers_converters_apply_unless_a_connector_names_its_own() {
    let properties =
        &[("key.converter", "StringConverter"), ("value.converter", JSON), ("value.converter.schemas.enable", "false")];
    let worker = Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..Default::default() }).await;

    let record = first_record(&worker, json!({})).await;
    assert_eq!(record["key"], "Struct{id=1}");
    assert_eq!(record["value"]["after"].get("label"), Some(&Value::Null));

    let record = first_record(&worker, json!({"value.converter": JSON})).await;
    assert_eq!(record["value"]["payload"]["after"]["id"], 1);

    let record = first_record(&worker, json!({"value.converter": "StringConverter"})).await;
    assert!(record["value"].as_str().unwrap().starts_with("Struct{after=Struct{id=1,price=12.50,added="), "{record}");
    assert_eq!(worker.get("/subjects").await.expect(200), json!([]));
}

#[tokio::test]
async fn what_would_change_the_data_is_refused_by_name() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let options = json!({
        "key.converter.use.latest.version": "true",
        "value.converter": "io.confluent.connect.protobuf.ProtobufConverter",
        "value.converter.enhanced.avro.schema.support": "true",
    });
    let refusal = worker.put_connector("source", shop.source_config(options.clone())).await.refusal(400);
    assert!(options.as_object().unwrap().keys().all(|option| refusal.contains(option)), "{refusal}");

    let bytes = json!({"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter"});
    worker.create("source", shop.source_config(bytes)).await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("ByteArrayConverter takes only bytes"), "{trace}");
}

#[tokio::test]
async fn names_that_avro_forbids_are_renamed_and_never_merged() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    shop.execute(
        r#"create table "2-items" (id int primary key, "@note" text, "2fa" bool, "unit-price" int);
           insert into "2-items" values (1, 'hi', true, 5)"#,
    )
    .await;
    worker.create("source", shop.source_config(json!({}))).await;
    let records = worker.wait_for_records(&shop.topic("2-items"), 1).await;
    assert_eq!(records[0]["value"]["after"], json!({"id": 1, "_note": "hi", "_2fa": true, "unit_price": 5}));

    shop.execute(r#"alter table "2-items" add unit_price int; insert into "2-items" (id) values (2)"#).await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains("unit-price") && trace.contains("unit_price"), "{trace}");
}

#[tokio::test]
async fn without_auto_registration_a_source_goes_on_once_its_schema_is_registered() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let options = json!({
        "key.converter.key.subject.name.strategy": "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
        "value.converter.value.subject.name.strategy": "RecordNameStrategy",
        "value.converter.auto.register.schemas": "false",
    });
    worker.create("source", shop.source_config(options)).await;
    let trace = worker.wait_for_failure("source").await;
    let (_, schema) = trace.split_once("register it: ").expect(&trace);
    let topic = shop.topic("items");
    assert_eq!(worker.get("/subjects").await.expect(200), json!([format!("{topic}-{topic}.Key")]));

    register(&worker, &format!("{topic}.Envelope"), &serde_json::from_str(schema).unwrap()).await.expect(200);
    worker.post("/connectors/source/tasks/0/restart", Value::Null).await.success();
    worker.wait_for_task("source", "RUNNING").await;
    worker.wait_for_records(&topic, 2).await;
}

#[tokio::test]
async fn an_incompatible_migration_stops_the_source_until_the_subject_allows_it() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let topic = shop.topic("items");
    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&topic, 2).await;
    shop.execute("alter table items alter price type numeric(8, 3); insert into items (id, price) values (3, 0.125)")
        .await;
    let trace = worker.wait_for_failure("source").await;
    let config = format!("/config/{topic}-value");
    assert!(trace.contains(".price: ") && trace.contains("misread") && trace.contains(&config), "{trace}");

    worker.put(&config, json!({"compatibility": "NONE"})).await.expect(200);
    worker.post("/connectors/source/tasks/0/restart", Value::Null).await.success();
    worker.wait_for_task("source", "RUNNING").await;
    let records = worker.wait_for_records(&topic, 3).await;
    assert_eq!(
        records.iter().map(|record| &record["value"]["after"]["price"]).collect::<Vec<_>>(),
        [12.5, -0.05, 0.125]
    );
}

#[tokio::test]
async fn a_record_of_an_unknown_schema_becomes_a_dead_letter() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Kafka).await);
    let (topic, sink) = (shop.topic("items"), copy.name());
    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&topic, 2).await;
    Kafka::shared().await.produce(&topic, [(None, Some([0, 0, 0, 1, 0, 2]))]).await;
    shop.execute("insert into items (id) values (3)").await;

    worker.create(sink, copy.sink_config(json!({"topics": topic, "errors.tolerance": "all"}))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    let letters = worker.wait_for_records(&format!("{sink}.dead-letters"), 1).await;
    assert_eq!(letters[0]["value"], json!({"base64": "AAAAAQAC"}));
}

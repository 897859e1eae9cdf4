//! Debezium's dialect. The expected records are those that Debezium 3.6 writes for the same changes,
//! except where a test names a difference.

use futures_util::TryStreamExt;
use lockgate_tests::{LogKind, Mongo, MongoDatabase, MongoOptions, Worker, amend};
use mongodb::bson::{DateTime, Document, doc, oid::ObjectId};
use serde_json::{Value, json};

/// Creates a connector whose topics start with `name`, and returns the topic of `items`.
async fn capture(worker: &Worker, shop: &MongoDatabase, name: &str, changes: Value) -> String {
    worker.create(name, shop.debezium_config(amend(json!({"topic.prefix": name}), changes))).await;
    format!("{name}.{}.items", shop.name())
}

/// The options that stream what happens after this call, however late the connector starts.
async fn from_now(shop: &MongoDatabase) -> Value {
    let now = shop.run_command(doc! {"ping": 1}).await.unwrap().get_timestamp("operationTime").unwrap();
    let next = (u64::from(now.time) << 32) + u64::from(now.increment) + 1;
    json!({"snapshot.mode": "no_data", "capture.start.op.time": next.to_string()})
}

/// Each record as `[key, op, before, after, updateDescription]`, and a tombstone as `[key]`.
async fn records(worker: &Worker, topic: &str, count: usize) -> Value {
    let outline = |record: &Value| match &record["value"] {
        Value::Null => json!([record["key"]["id"]]),
        value => json!([record["key"]["id"], value["op"], value["before"], value["after"], value["updateDescription"]]),
    };
    worker.wait_for_records(topic, count).await.iter().map(outline).collect()
}

fn changed(updated: &str, removed: Value, truncated: Value) -> Value {
    json!({"removedFields": removed, "updatedFields": updated, "truncatedArrays": truncated})
}

fn set(updated: &str) -> Value {
    changed(updated, Value::Null, Value::Null)
}

async fn update(shop: &MongoDatabase, id: i32, update: Document) {
    shop.documents("items").update_one(doc! {"_id": id}, update).await.unwrap();
}

#[tokio::test]
async fn the_schemas_and_the_source_are_debeziums() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let items = shop.documents("items");
    items.insert_one(doc! {"_id": ObjectId::from_bytes([10; 12])}).await.unwrap();
    let converter = "org.apache.kafka.connect.json.JsonConverter";
    let options =
        json!({"key.converter": converter, "value.converter": converter, "schema.name.adjustment.mode": "avro"});
    let topic = capture(&worker, &shop, "my-shop", options).await;
    worker.wait_for_records(&topic, 1).await;
    let mut session = shop.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    items.insert_one(doc! {"_id": "a"}).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();
    items.insert_one(doc! {"_id": {"n": 5_000_000_000_i64, "at": DateTime::from_millis(1)}}).await.unwrap();
    let records = worker.wait_for_records(&topic, 3).await;

    let schemas = include_str!("debezium_schemas.json").replace("TOPIC", &topic.replace('-', "_"));
    let found = json!({"key": records[0]["key"]["schema"], "value": records[0]["value"]["schema"]});
    assert_eq!(found, serde_json::from_str::<Value>(&schemas).unwrap());
    let keys: Value = records.iter().map(|record| record["key"]["payload"]["id"].clone()).collect();
    let compound = r#"{"n": 5000000000,"at": {"$date": "1970-01-01T00:00:00.001Z"}}"#;
    assert_eq!(keys, json!([r#"{"$oid": "0a0a0a0a0a0a0a0a0a0a0a0a"}"#, r#""a""#, compound]));

    let [read, in_transaction, alone] = [0, 1, 2].map(|at| &records[at]["value"]["payload"]["source"]);
    let pick = |source: &Value, names: &str| names.split(' ').map(|name| source[name].clone()).collect::<Value>();
    assert_eq!(
        pick(read, "connector name db collection snapshot sequence ord lsid txnNumber wallTime"),
        json!(["mongodb", "my-shop", shop.name(), "items", "last", null, -1, null, null, null])
    );
    assert_eq!(pick(alone, "snapshot lsid txnNumber"), json!(["false", null, null]));
    let wall_time = alone["wallTime"].as_i64().unwrap();
    assert_eq!(pick(alone, "ts_ms ts_us ts_ns"), json!([wall_time, wall_time * 1000, wall_time * 1_000_000]));
    assert!(records[2]["value"]["payload"]["ts_ms"].as_i64() >= Some(wall_time));
    assert_eq!(in_transaction["ord"], session.operation_time().unwrap().increment);
    assert!(in_transaction["txnNumber"].as_i64() > Some(0));
    let lsid: Value = serde_json::from_str(in_transaction["lsid"].as_str().unwrap()).unwrap();
    assert_eq!((&lsid["id"]["$type"], &lsid["uid"]["$type"]), (&json!("04"), &json!("00")));
}

#[tokio::test]
async fn each_capture_mode_has_its_documents() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.enable_images("items").await;
    let (items, start) = (shop.documents("items"), from_now(&shop).await);
    items.insert_one(doc! {"_id": 1, "n": 1, "note": "x"}).await.unwrap();
    update(&shop, 1, doc! {"$set": {"n": 2_i64}, "$unset": {"note": 1}}).await;
    items.replace_one(doc! {"_id": 1}, doc! {"n": 3}).await.unwrap();
    items.delete_one(doc! {"_id": 1}).await.unwrap();

    let first = r#"{"_id": 1,"n": 1,"note": "x"}"#;
    let (second, third) = (r#"{"_id": 1,"n": {"$numberLong": "2"}}"#, r#"{"_id": 1,"n": 3}"#);
    let description = changed(r#"{"n": 2}"#, json!(["note"]), Value::Null);
    for (mode, update_type, has_before, updated) in [
        // The document is gone when it is looked up.
        ("change_streams_update_full", "lookup", false, None),
        ("change_streams_update_full", "post_image", false, Some(second)),
        ("change_streams_update_full_with_pre_image", "post_image", true, Some(second)),
        ("change_streams", "post_image", false, None),
        ("change_streams_with_pre_image", "lookup", true, None),
    ] {
        let options = amend(start.clone(), json!({"capture.mode": mode, "capture.mode.full.update.type": update_type}));
        let topic = capture(&worker, &shop, &format!("{mode}-{update_type}"), options).await;
        let before = |document| has_before.then_some(document);
        let expected = json!([
            ["1", "c", null, first, null],
            ["1", "u", before(first), updated, description],
            ["1", "u", before(second), third, null],
            ["1", "d", before(third), null, null],
            ["1"],
        ]);
        assert_eq!(records(&worker, &topic, 5).await, expected, "{topic}");
    }
}

#[tokio::test]
async fn fields_are_left_out_and_renamed_everywhere() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.enable_images("items").await;
    let (items, long) = (shop.documents("items"), "x".repeat(200));
    items
        .insert_one(doc! {"_id": 1, "name": "a", "pin": 1, "parts": [{"cost": 1, "size": 1}], "log": [&long, "y"]})
        .await
        .unwrap();
    let options = json!({
        "capture.mode": "change_streams_update_full_with_pre_image",
        "capture.mode.full.update.type": "post_image",
        "field.exclude.list": "*.items.pin,*.*.parts.cost",
        "field.renames": "*.items.name:label,*.items.parts.size:width,*.items.log:history",
    });
    let topic = capture(&worker, &shop, "fields", options).await;
    worker.wait_for_records(&topic, 1).await;
    shop.documents("items")
        .update_one(doc! {"_id": 1}, vec![doc! {"$set": {"log": {"$slice": ["$log", 1]}}}])
        .await
        .unwrap();
    update(&shop, 1, doc! {"$set": {"parts.0.cost": 2, "parts.0.size": 2, "z": 1}, "$unset": {"pin": 1, "name": 1}})
        .await;

    let first = format!(r#"{{"_id": 1,"parts": [{{"width": 1}}],"label": "a","history": ["{long}","y"]}}"#);
    let second = first.replace(r#","y""#, "");
    let third = format!(r#"{{"_id": 1,"parts": [{{"width": 2}}],"z": 1,"history": ["{long}"]}}"#);
    let expected = json!([
        ["1", "r", null, first, null],
        ["1", "u", first, second, changed("{}", Value::Null, json!([{"field": "history", "size": 1}]))],
        ["1", "u", second, third, changed(r#"{"z": 1, "parts.0.width": 2}"#, json!(["label"]), Value::Null)],
    ]);
    assert_eq!(records(&worker, &topic, 3).await, expected);
}

#[tokio::test]
async fn lists_queries_and_pipelines_choose_what_is_published() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let name = shop.name();
    for collection in ["Items", "items_old", "log_1", "log_2"] {
        shop.documents(collection).insert_many([doc! {"_id": 1}, doc! {"_id": 2}]).await.unwrap();
    }
    let options = json!({
        "topic.delimiter": "-",
        "collection.include.list": format!(r"{name}.items,{name}\.log_\d"),
        "snapshot.include.collection.list": ".*items",
        "snapshot.collection.filter.overrides": format!("{name}.Items"),
        format!("snapshot.collection.filter.overrides.{name}.Items"): "{_id: {$gt: 1}}",
        "cursor.pipeline": r#"[{"$match": {"fullDocument.draft": {"$ne": true}}}, {"$unset": "fullDocument.pin"}]"#,
        "skipped.operations": "u",
        "tombstones.on.delete": "false",
    });
    capture(&worker, &shop, "some", options).await;
    let topic = |collection| format!("some-{name}-{collection}");
    worker.wait_for_records(&topic("Items"), 1).await;
    for collection in ["items_old", "itemſ", "Items", "log_1"] {
        let documents = shop.documents(collection);
        documents.insert_many([doc! {"_id": 3, "draft": true}, doc! {"_id": 4, "pin": 1}]).await.unwrap();
        documents.update_one(doc! {"_id": 1}, doc! {"$set": {"n": 1}}).await.unwrap();
        for id in [1, 2] {
            documents.delete_one(doc! {"_id": id}).await.unwrap();
        }
    }

    let streamed = [
        json!(["4", "c", null, r#"{"_id": 4}"#, null]),
        json!(["1", "d", null, null, null]),
        json!(["2", "d", null, null, null]),
    ];
    assert_eq!(records(&worker, &topic("log_1"), 3).await, json!(streamed));
    // Unlike Debezium's, the lists fold letters outside ASCII too, and so must the server's filter.
    assert_eq!(records(&worker, &topic("item_"), 1).await, json!([streamed[0]]));
    let copied = [json!(["2", "r", null, r#"{"_id": 2}"#, null])];
    assert_eq!(records(&worker, &topic("Items"), 4).await, json!([&copied[..], &streamed].concat()));
    assert_eq!(worker.try_tail(&topic("items_old")).await.unwrap_or_default(), [] as [Value; 0]);
}

#[tokio::test]
async fn a_pipeline_may_move_events_to_another_collection_but_not_to_none() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let start = amend(from_now(&shop).await, json!({"capture.scope": "database", "capture.target": shop.name()}));
    shop.documents("elsewhere").insert_one(doc! {"_id": 1}).await.unwrap();
    let moving = json!({
        "collection.include.list": ".*items",
        "cursor.pipeline": "[{$set: {'ns.coll': 'items'}}]",
        "cursor.pipeline.order": "user_first",
    });
    let topic = capture(&worker, &shop, "moving", amend(start.clone(), moving)).await;
    assert_eq!(records(&worker, &topic, 1).await, json!([["1", "c", null, r#"{"_id": 1}"#, null]]));

    capture(&worker, &shop, "untyped", amend(start.clone(), json!({"cursor.pipeline": "[{$unset: 'operationType'}]"})))
        .await;
    let trace = worker.wait_for_failure("untyped").await;
    assert!(trace.contains("`operationType`") && trace.contains("make cursor.pipeline leave it alone"), "{trace}");

    capture(&worker, &shop, "losing", amend(start, json!({"cursor.pipeline": "[{$unset: 'ns.coll'}]"}))).await;
    let trace = worker.wait_for_failure("losing").await;
    assert!(trace.contains("make cursor.pipeline keep it"), "{trace}");
}

/// The option is newer than Debezium 3.6.
#[tokio::test]
async fn documents_take_the_chosen_json() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.documents("items").insert_one(doc! {"_id": 1}).await.unwrap();
    let start = from_now(&shop).await;
    update(&shop, 1, doc! {"$set": {"at": DateTime::from_millis(0), "n": 2_i64}}).await;
    for (mode, id, fields) in [
        ("strict", "1", r#""at": {"$date": 0},"n": {"$numberLong": "2"}"#),
        ("relaxed", "1", r#""at": {"$date": "1970-01-01T00:00:00Z"},"n": 2"#),
        ("extended", r#"{"$numberInt": "1"}"#, r#""at": {"$date": {"$numberLong": "0"}},"n": {"$numberLong": "2"}"#),
    ] {
        let topic = capture(&worker, &shop, mode, amend(start.clone(), json!({"json.serialization.mode": mode}))).await;
        let expected = json!([["1", "u", null, format!(r#"{{"_id": {id},{fields}}}"#), set(&format!("{{{fields}}}"))]]);
        assert_eq!(records(&worker, &topic, 1).await, expected);
    }
}

/// Debezium writes what `skipped.operations=t` leaves.
#[tokio::test]
async fn a_drop_or_a_rename_is_a_truncate_unless_it_is_skipped() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let (items, start) = (shop.documents("items"), from_now(&shop).await);
    items.insert_one(doc! {"_id": 1}).await.unwrap();
    shop.drop().await.unwrap();
    items.insert_one(doc! {"_id": 2}).await.unwrap();
    let rename = doc! {"renameCollection": format!("{}.items", shop.name()), "to": format!("{}.old", shop.name())};
    shop.client().database("admin").run_command(rename).await.unwrap();
    items.insert_one(doc! {"_id": 3}).await.unwrap();

    let created = |id: i32| json!([id.to_string(), "c", null, format!(r#"{{"_id": {id}}}"#), null]);
    let topic = capture(&worker, &shop, "skipping", amend(start.clone(), json!({"skipped.operations": "t"}))).await;
    assert_eq!(records(&worker, &topic, 3).await, json!([1, 2, 3].map(created)));
    let (topic, truncate) = (capture(&worker, &shop, "all", start).await, json!([null, "t", null, null, null]));
    assert_eq!(records(&worker, &topic, 5).await, json!([created(1), truncate, created(2), truncate, created(3)]));
}

/// Debezium publishes the server's temporary collection, with every field, and nothing for the one that is replaced.
#[tokio::test]
async fn a_collection_that_is_rewritten_starts_over_and_keeps_its_fields_hidden() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let items = shop.documents("items");
    items.insert_one(doc! {"_id": 1, "pin": 1234}).await.unwrap();
    let topic = capture(&worker, &shop, "source", json!({"field.exclude.list": "*.items.pin"})).await;
    worker.wait_for_records(&topic, 1).await;
    let mut inserts = shop.watch().pipeline([doc! {"$match": {"operationType": "insert"}}]).await.unwrap();
    items.aggregate([doc! {"$set": {"_id": 2}}, doc! {"$out": "items"}]).await.unwrap();
    worker.wait_for_records(&topic, 3).await;
    shop.run_command(doc! {"convertToCapped": "items", "size": 4096}).await.unwrap();

    let read = |id: i32| json!([id.to_string(), "r", null, format!(r#"{{"_id": {id}}}"#), null]);
    let truncate = json!([null, "t", null, null, null]);
    assert_eq!(records(&worker, &topic, 5).await, json!([read(1), truncate, read(2), truncate, read(2)]));
    let temporary = inserts.try_next().await.unwrap().unwrap().ns.unwrap().coll.unwrap();
    let leaked = worker.try_tail(&format!("source.{}.{temporary}", shop.name())).await;
    assert!(leaked.is_err(), "{temporary}: {leaked:?}");
}

#[tokio::test]
async fn a_contract_cannot_read_an_excluded_field() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.documents("items").insert_one(doc! {"_id": 1, "pin": 1234}).await.unwrap();
    let fields = json!([{"name": "_id", "type": "int"}, {"name": "pin", "type": "int"}]);
    let schema = json!({"type": "record", "name": "Item", "fields": fields});
    let contract =
        json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["_id"], "schema": schema});
    worker.put_contract(contract).await.success();
    let config = |option: &str, entry: &str| shop.debezium_config(json!({"contracts": "items", option: entry}));

    let refusal = worker.put_connector("source", config("field.exclude.list", "*.items.pin")).await.refusal(400);
    assert!(refusal.contains("field.exclude.list hides *.items.pin"), "{refusal}");
    worker.create("raw", shop.debezium_config(json!({"topic.prefix": "raw", "field.exclude.list": "*.*.pin"}))).await;
    let draft = worker.cli(&["contract", "draft", "items"]).await;
    assert!(!draft.status.success() && draft.stderr.contains("field.exclude.list hides"), "{}", draft.stderr);

    worker.create("source", config("field.renames", "*.items.pin:code")).await;
    assert_eq!(worker.wait_for_records("items.v1", 1).await[0]["value"], json!({"_id": 1, "pin": 1234}));
}

#[tokio::test]
async fn a_login_may_stand_beside_the_connection_string() {
    let server = Mongo::start(MongoOptions { access_control: true, ..MongoOptions::default() }).await;
    let (shop, worker) = (server.database().await, Worker::start(LogKind::Embedded).await);
    shop.run_command(doc! {"createUser": "reader", "pwd": "p@ss/word", "roles": ["read"]}).await.unwrap();
    shop.documents("items").insert_one(doc! {"_id": 1}).await.unwrap();
    let options = json!({
        "mongodb.connection.string": server.anonymous_uri(),
        "mongodb.user": "reader",
        "mongodb.password": "p@ss/word",
        "mongodb.authsource": shop.name(),
        "capture.scope": "collection",
        "capture.target": format!("{}.items", shop.name()),
    });
    let topic = capture(&worker, &shop, "source", options).await;
    worker.wait_for_records(&topic, 1).await;
    update(&shop, 1, doc! {"$set": {"n": 1}}).await;
    assert_eq!(
        records(&worker, &topic, 2).await[1],
        json!(["1", "u", null, r#"{"_id": 1,"n": 1}"#, set(r#"{"n": 1}"#)])
    );
    assert!(!worker.get("/connectors/source/config").await.body.to_string().contains("p@ss"));
}

#[tokio::test]
async fn heartbeats_go_out_and_signals_come_in_while_nothing_changes() {
    let (worker, shop) = (Worker::start(LogKind::Kafka).await, Mongo::shared().await.database().await);
    shop.documents("items").insert_many([doc! {"_id": 1}, doc! {"_id": 2}]).await.unwrap();
    let name = lockgate_tests::unique("idle");
    let options =
        json!({"snapshot.mode": "no_data", "heartbeat.interval.ms": "200", "signal.enabled.channels": "kafka"});
    let topic = capture(&worker, &shop, &name, options).await;
    let beats = worker.wait_for_records(&format!("__debezium-heartbeat.{name}"), 2).await;
    assert_eq!(beats[1]["key"], json!({"serverName": name}));

    let data = json!({"data-collections": [format!("{}.items", shop.name())], "type": "blocking"});
    let signal = json!({"type": "execute-snapshot", "data": data}).to_string();
    let kafka = lockgate_tests::Kafka::shared().await;
    kafka.produce(&format!("{name}-signal"), [(Some(&name), Some(&signal))]).await;
    assert_eq!(worker.wait_for_records(&topic, 2).await[1]["value"]["op"], "r");
}

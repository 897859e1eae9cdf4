//! The source under mongo-kafka's options. Where a test names no difference, its records have the
//! form that `./dev compare mongodb` finds equal to the original's.

use lockgate_tests::{LogKind, MongoDatabase, Worker, amend, every_bson_type, same_documents};
use mongodb::bson::{Binary, DateTime, Decimal128, doc, oid::ObjectId};
use regex::Regex;
use serde_json::{Value, json};

const SOURCE: &str = "source";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

struct Shop {
    worker: Worker,
    db: MongoDatabase,
}

impl Shop {
    async fn open() -> Shop {
        let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new());
        db.enable_images("orders").await;
        Shop { worker, db }
    }

    /// Every later write is published.
    async fn stream(&self, changes: Value) -> Value {
        let reply = self.db.run_command(doc! {"ping": 1}).await.unwrap();
        let now = reply.get_timestamp("operationTime").unwrap();
        let start = json!({"$timestamp": {"t": now.time, "i": now.increment + 1}}).to_string();
        let from_now = json!({"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": start});
        let config = self.db.mongo_kafka_config(amend(from_now, changes));
        self.worker.create(SOURCE, config.clone()).await;
        config
    }

    async fn copy(&self, name: &str, changes: Value) {
        let config = self.db.mongo_kafka_config(amend(json!({"startup.mode": "copy_existing"}), changes));
        self.worker.create(name, config).await;
    }

    async fn orders(&self, count: usize) -> Vec<Value> {
        self.worker.wait_for_records(&self.db.topic("orders"), count).await
    }

    /// Each record as `key -> value`, without what differs from run to run.
    async fn lines(&self, topic: &str, count: usize) -> Vec<String> {
        let times = Regex::new(r#""clusterTime": \{"\$timestamp": [^}]*\}\}, "wallTime": \{"\$date": \d+\}"#).unwrap();
        let token = Regex::new(r#"\{"_data": "[0-9A-F]+"\}"#).unwrap();
        let line = |record: &Value| {
            let [key, value] = ["key", "value"].map(|part| record[part].as_str().unwrap_or("null"));
            let line = format!("{key} -> {value}").replace(self.db.name(), "shop");
            token.replace_all(&times.replace(&line, "TIMES"), "TOKEN").into_owned()
        };
        self.worker.wait_for_records(topic, count).await.iter().map(line).collect()
    }
}

fn record_of(fields: Value) -> String {
    json!({"type": "record", "name": "Order", "fields": fields}).to_string()
}

#[tokio::test]
async fn each_event_is_a_string_of_json() {
    let shop = Shop::open().await;
    let orders = shop.db.documents("orders");
    orders.insert_one(doc! {"_id": 1, "n": 5_i64}).await.unwrap();
    shop.copy(SOURCE, json!({"change.stream.full.document.before.change": "whenAvailable"})).await;
    shop.orders(1).await;
    orders.insert_one(doc! {"_id": "b"}).await.unwrap();
    orders.update_one(doc! {"_id": 1}, doc! {"$set": {"a": 0.5}, "$unset": {"n": 1}}).await.unwrap();
    orders.delete_one(doc! {"_id": "b"}).await.unwrap();
    orders.drop().await.unwrap();
    let ns = r#""ns": {"db": "shop", "coll": "orders"}"#;
    let expected = [
        r#"{"_id": 1} -> {"_id": {"_id": 1, "copyingData": true}, "operationType": "insert", "documentKey": {"_id": 1}, "fullDocument": {"_id": 1, "n": {"$numberLong": "5"}}, NS}"#,
        r#"{"_id": "b"} -> {"_id": TOKEN, "operationType": "insert", TIMES, "fullDocument": {"_id": "b"}, NS, "documentKey": {"_id": "b"}}"#,
        r#"{"_id": 1} -> {"_id": TOKEN, "operationType": "update", TIMES, NS, "documentKey": {"_id": 1}, "updateDescription": {"updatedFields": {"a": 0.5}, "removedFields": ["n"], "truncatedArrays": []}, "fullDocumentBeforeChange": {"_id": 1, "n": {"$numberLong": "5"}}}"#,
        r#"{"_id": "b"} -> {"_id": TOKEN, "operationType": "delete", TIMES, NS, "documentKey": {"_id": "b"}, "fullDocumentBeforeChange": {"_id": "b"}}"#,
        r#"{"_id": TOKEN} -> {"_id": TOKEN, "operationType": "drop", TIMES, NS}"#,
    ];
    assert_eq!(shop.lines(&shop.db.topic("orders"), 5).await, expected.map(|line| line.replace("NS", ns)));
}

/// The original's `a.b` may as well be the `b` within `a`.
#[tokio::test]
async fn only_an_ambiguous_update_spells_out_its_paths() {
    let (shop, copy) = tokio::join!(Shop::open(), MongoDatabase::new());
    let (orders, topic) = (shop.db.documents("orders"), shop.db.topic("orders"));
    shop.stream(json!({"topic.namespace.map": json!({"*": format!("{}.orders", shop.db.name())}).to_string()})).await;
    let padding = "x".repeat(200);
    orders.insert_one(doc! {"_id": 1, "a": {"b": 0, "pad": &padding}}).await.unwrap();
    orders.update_one(doc! {}, doc! {"$set": {"a.b": 1}}).await.unwrap();
    let dotted = doc! {"$replaceWith": {"$setField": {"field": "a.b", "input": "$$ROOT", "value": 2}}};
    orders.update_one(doc! {}, vec![dotted]).await.unwrap();
    let handler = "com.mongodb.kafka.connect.sink.cdc.mongodb.ChangeStreamHandler";
    let sink = json!({"topics": topic, "collection": "orders", "change.data.capture.handler": handler});
    shop.worker.create("sink", copy.sink_config(sink)).await;
    shop.worker.eventually("an equal copy", async || same_documents(&shop.db, "orders", &copy, "orders").await).await;

    shop.db.run_command(doc! {"create": "seen", "viewOn": "orders"}).await.unwrap();
    shop.db.documents("seen").drop().await.unwrap();
    orders.insert_one(doc! {"_id": 2}).await.unwrap();
    orders.drop().await.unwrap();
    let update = r#"{"_id": 1} -> {"_id": TOKEN, "operationType": "update", TIMES, NS, "documentKey": {"_id": 1}, "updateDescription": {"updatedFields": {"a.b": "#;
    let expected = [
        &format!(r#"{update}1}}, "removedFields": [], "truncatedArrays": []}}}}"#),
        &format!(
            r#"{update}2}}, "removedFields": [], "truncatedArrays": [], "disambiguatedPaths": {{"a.b": ["a.b"]}}}}}}"#
        ),
        r#"{"_id": 2} -> {"_id": TOKEN, "operationType": "insert", TIMES, "fullDocument": {"_id": 2}, NS, "documentKey": {"_id": 2}}"#,
        r#"{"_id": TOKEN} -> {"_id": TOKEN, "operationType": "drop", TIMES, NS}"#,
    ];
    let ns = r#""ns": {"db": "shop", "coll": "orders"}"#;
    assert_eq!(shop.lines(&topic, 5).await[1..], expected.map(|line| line.replace("NS", ns)));
}

/// The original drops deletes unless it is told otherwise.
#[tokio::test]
async fn with_documents_only_a_delete_is_a_tombstone() {
    let shop = Shop::open().await;
    let formatter = "com.mongodb.kafka.connect.source.json.formatter.SimplifiedJson";
    shop.stream(json!({"publish.full.document.only": "true", "output.json.formatter": formatter})).await;
    let orders = shop.db.documents("orders");
    orders.insert_many([doc! {"_id": 1, "at": DateTime::from_millis(1500)}, doc! {"_id": 2}]).await.unwrap();
    shop.orders(2).await;
    shop.worker.stop_connector(SOURCE).await;
    orders.update_many(doc! {}, doc! {"$set": {"n": 7_i64}}).await.unwrap();
    orders.delete_one(doc! {"_id": 2}).await.unwrap();
    shop.worker.resume_connector(SOURCE).await;
    let expected = [
        r#"{"_id": 1} -> {"_id": 1, "at": "1970-01-01T00:00:01.5Z"}"#,
        r#"{"_id": 2} -> {"_id": 2}"#,
        r#"{"_id": 1} -> {"_id": 1, "at": "1970-01-01T00:00:01.5Z", "n": 7}"#,
        r#"{"_id": 2} -> null"#,
    ];
    assert_eq!(shop.lines(&shop.db.topic("orders"), 4).await, expected);
}

#[tokio::test]
async fn bson_is_the_stored_bytes_under_either_converter() {
    let shop = Shop::open().await;
    shop.db.insert_raw("orders", every_bson_type()).await;
    let mut stored: Vec<_> = every_bson_type().into_iter().map(|document| document.into_bytes()).collect();
    stored.sort();
    let bare = json!("org.apache.kafka.connect.converters.ByteArrayConverter");
    for (name, converter, place) in [("avro", Value::Null, "/value"), ("bare", bare, "/value/base64")] {
        let changes = json!({
            "publish.full.document.only": "true", "output.format.value": "bson", "value.converter": converter,
            "topic.suffix": name,
        });
        shop.copy(name, changes).await;
        let records = shop.worker.wait_for_records(&format!("{}.{name}", shop.db.topic("orders")), stored.len()).await;
        let bytes = |record: &Value| Binary::from_base64(record.pointer(place).unwrap().as_str().unwrap(), None);
        let mut published: Vec<_> = records.iter().map(|record| bytes(record).unwrap().bytes).collect();
        published.sort();
        assert_eq!(published, stored);
    }
}

#[tokio::test]
async fn copies_and_changes_pass_the_pipeline_to_their_mapped_topic() {
    let shop = Shop::open().await;
    let orders = shop.db.documents("orders");
    orders.insert_many((1..=3).map(|id| doc! {"_id": id, "secret": id})).await.unwrap();
    shop.db.documents("users").insert_one(doc! {"_id": 0}).await.unwrap();
    let changes = json!({
        "pipeline": "[{$match: {'fullDocument._id': {$ne: 2}}}, {$unset: 'fullDocument.secret'}, {$set: {by: 'us'}}]",
        "copy.existing.pipeline": "[{$match: {_id: {$lt: 3}}}]",
        "copy.existing.namespace.regex": "orders$",
        "topic.namespace.map": r#"{"*": "all"}"#,
    });
    shop.copy(SOURCE, changes).await;
    let topic = format!("{}.all", shop.db.name());
    shop.lines(&topic, 1).await;
    shop.db.documents("users").insert_many([doc! {"_id": 2}, doc! {"_id": 4, "secret": 4}]).await.unwrap();
    let expected = [
        r#"{"_id": 1} -> {"_id": {"_id": 1, "copyingData": true}, "operationType": "insert", "documentKey": {"_id": 1}, "fullDocument": {"_id": 1}, "by": "us", "ns": {"db": "shop", "coll": "orders"}}"#,
        r#"{"_id": 4} -> {"_id": TOKEN, "operationType": "insert", TIMES, "fullDocument": {"_id": 4}, "ns": {"db": "shop", "coll": "users"}, "documentKey": {"_id": 4}, "by": "us"}"#,
    ];
    assert_eq!(shop.lines(&topic, 2).await, expected);
}

#[tokio::test]
async fn the_default_schemas_hold_documents_as_strings() {
    let shop = Shop::open().await;
    shop.db.documents("orders").insert_one(doc! {"_id": 1, "a": [true]}).await.unwrap();
    shop.copy(SOURCE, json!({"output.format.key": "schema", "output.format.value": "schema"})).await;
    let record = shop.orders(1).await.remove(0);
    let id = r#"{"_id": 1, "copyingData": true}"#;
    assert_eq!(record["key"], json!({"_id": id}));
    let expected = json!({
        "_id": id, "operationType": "insert", "fullDocumentBeforeChange": null,
        "fullDocument": r#"{"_id": 1, "a": [true]}"#, "ns": {"db": shop.db.name(), "coll": "orders"}, "to": null,
        "documentKey": r#"{"_id": 1}"#, "updateDescription": null, "clusterTime": null, "wallTime": null,
        "txnNumber": null, "lsid": null,
    });
    assert_eq!(record["value"], expected);
}

/// The original would publish 2 for 2.5.
#[tokio::test]
async fn a_misfit_stops_the_task_until_it_may_be_a_dead_letter() {
    let shop = Shop::open().await;
    let changes = json!({
        "publish.full.document.only": "true", "output.format.key": "schema", "output.format.value": "schema",
        "output.schema.key": record_of(json!([{"name": "documentKey._id", "type": "int"}])),
        "output.schema.value": record_of(json!([
            {"name": "counts", "type": {"type": "array", "items": "int"}},
            {"name": "note", "type": "string", "default": "none"},
        ])),
    });
    let config = shop.stream(changes).await;
    let orders = shop.db.documents("orders");
    let counts = [(1, 2.0), (2, 2.5), (3, 4.0)].map(|(id, count)| doc! {"_id": id, "counts": [1, count]});
    orders.insert_many(counts).await.unwrap();
    orders.delete_one(doc! {"_id": 1}).await.unwrap();
    let trace = shop.worker.wait_for_failure(SOURCE).await;
    assert!(trace.contains("(_id=2): field `counts[1]`: this double does not fit an int"), "{trace}");

    let letters = format!("{}.letters", shop.db.name());
    let tolerant = json!({"mongo.errors.tolerance": "all", "mongo.errors.deadletterqueue.topic.name": letters});
    shop.worker.put_connector(SOURCE, amend(config, tolerant)).await.success();
    shop.worker.wait_for_task(SOURCE, "RUNNING").await;
    let records: Vec<_> = shop.orders(3).await.iter().map(|record| json!([record["key"], record["value"]])).collect();
    let expected = [
        json!([{"documentKey__id": 1}, {"counts": [1, 2], "note": "none"}]),
        json!([{"documentKey__id": 3}, {"counts": [1, 4], "note": "none"}]),
        json!([{"documentKey__id": 1}, null]),
    ];
    assert_eq!(records, expected);
    assert_eq!(shop.worker.tail(&letters).await.len(), 1);
}

#[tokio::test]
async fn each_document_has_its_inferred_schema() {
    let shop = Shop::open().await;
    let infer = json!({"publish.full.document.only": "true", "output.format.value": "schema", "output.schema.infer.value": "true"});
    let config = shop.stream(amend(infer, json!({"value.converter": JSON}))).await;
    let orders = shop.db.documents("orders");
    let price: Decimal128 = "1.50".parse().unwrap();
    let first = doc! {"_id": 1, "price": price, "lines": [{"n": 1}, {"by": ObjectId::from_bytes([0; 12])}]};
    orders.insert_many([first, doc! {"_id": 2, "mixed": [1, "a"], "at": DateTime::from_millis(5)}]).await.unwrap();
    orders.delete_one(doc! {"_id": 1}).await.unwrap();
    let field = |name: &str, kind: &str| json!({"type": kind, "optional": true, "field": name});
    let value = |fields: Value, payload: Value| json!({"schema": {"type": "struct", "fields": fields, "optional": false, "name": "default"}, "payload": payload});
    let line = json!({"type": "struct", "fields": [field("by", "string"), field("n", "int32")], "optional": true, "name": "lines"});
    let decimal = json!({"name": "org.apache.kafka.connect.data.Decimal", "version": 1, "parameters": {"scale": "2"}});
    let expected = [
        value(
            json!([
                field("_id", "int32"),
                amend(field("lines", "array"), json!({"items": line, "name": "lines"})),
                amend(field("price", "bytes"), decimal),
            ]),
            json!({"_id": 1, "lines": [{"by": null, "n": 1}, {"by": r#"{"$oid": "000000000000000000000000"}"#, "n": null}], "price": "AJY="}),
        ),
        value(
            json!([
                field("_id", "int32"),
                amend(field("at", "int64"), json!({"name": "org.apache.kafka.connect.data.Timestamp", "version": 1})),
                amend(field("mixed", "array"), json!({"items": {"type": "string", "optional": true}, "name": "mixed"})),
            ]),
            json!({"_id": 2, "at": 5, "mixed": ["1", "a"]}),
        ),
        Value::Null,
    ];
    assert_eq!(shop.orders(3).await.iter().map(|record| record["value"].clone()).collect::<Vec<_>>(), expected);

    shop.worker.create("avro", amend(config, json!({"value.converter": null, "topic.suffix": "avro"}))).await;
    let topic = format!("{}.avro", shop.db.topic("orders"));
    assert_eq!(shop.worker.wait_for_records(&topic, 3).await[1]["value"]["mixed"], json!(["1", "a"]));
    assert_eq!(shop.worker.get(&format!("/subjects/{topic}-value/versions")).await.body, json!([1, 2]));
}

/// The original fails at a Decimal128 that is not finite.
#[tokio::test]
async fn every_bson_type_has_an_inferred_schema_in_avro() {
    let shop = Shop::open().await;
    shop.db.insert_raw("orders", every_bson_type()).await;
    let subject = format!("/config/{}-value", shop.db.topic("orders"));
    shop.worker.put(&subject, json!({"compatibility": "NONE"})).await.success();
    shop.copy(SOURCE, json!({"output.format.value": "schema", "output.schema.infer.value": "true"})).await;
    let records = shop.orders(every_bson_type().len()).await;
    let mut documents = records.iter().map(|record| &record["value"]["fullDocument"]);
    let decimals = documents.find(|document| document["_id"] == "decimal").unwrap();
    assert_eq!(decimals["v10"], r#"{"$numberDecimal": "NaN"}"#);
    assert_eq!([&decimals["v3"], &decimals["v5"]], [&json!(1.5), &json!(1000)]);
}

/// The original would start again from now.
#[tokio::test]
async fn editing_the_hosts_or_the_scope_skips_nothing() {
    let shop = Shop::open().await;
    let config = shop.stream(json!({"collection": "orders", "publish.full.document.only": "true"})).await;
    shop.db.documents("orders").insert_one(doc! {"_id": 1}).await.unwrap();
    shop.orders(1).await;
    shop.worker.stop_connector(SOURCE).await;
    shop.db.documents("orders").insert_one(doc! {"_id": 2}).await.unwrap();
    let uri = shop.db.server().uri().replace("127.0.0.1", "localhost");
    let edits = json!({"connection.uri": uri, "collection": null, "startup.mode": "latest"});
    shop.worker.put_connector(SOURCE, amend(config, edits)).await.success();
    shop.worker.resume_connector(SOURCE).await;
    let expected = [r#"{"_id": 1} -> {"_id": 1}"#, r#"{"_id": 2} -> {"_id": 2}"#];
    assert_eq!(shop.lines(&shop.db.topic("orders"), 2).await, expected);
}

#[tokio::test]
async fn documents_that_only_a_contract_needs_stay_off_the_raw_topic() {
    let shop = Shop::open().await;
    let name = shop.db.name();
    let contract = json!({
        "name": name, "version": 1, "from": shop.db.topic("orders"), "key": ["_id"],
        "schema": {"type": "record", "name": "Order", "fields": [{"name": "_id", "type": "int"}, {"name": "n", "type": "int"}]},
    });
    let orders = shop.db.documents("orders");
    orders.insert_one(doc! {"_id": 1, "n": 1}).await.unwrap();
    shop.worker.put_contract(contract).await.success();
    shop.stream(json!({"contracts": name, "contracts.raw": "true"})).await;
    shop.worker.wait_for_contract(name, 1, "active").await;
    orders.update_one(doc! {"_id": 1}, doc! {"$inc": {"n": 1}}).await.unwrap();
    assert_eq!(shop.worker.wait_for_records(&format!("{name}.v1"), 2).await[1]["value"], json!({"_id": 1, "n": 2}));
    let raw = shop.lines(&shop.db.topic("orders"), 1).await;
    assert!(matches!(&raw[..], [line] if line.contains("updatedFields") && !line.contains("fullDocument")), "{raw:?}");
}

#[tokio::test]
async fn a_collection_whose_name_fits_no_topic_waits_for_the_map() {
    let shop = Shop::open().await;
    let config = shop.stream(json!({})).await;
    shop.db.documents("größe").insert_one(doc! {"_id": 1}).await.unwrap();
    let trace = shop.worker.wait_for_failure(SOURCE).await;
    assert!(trace.contains("größe a topic in topic.namespace.map"), "{trace}");
    let map = json!({format!("{}.größe", shop.db.name()): "sizes"}).to_string();
    shop.worker.put_connector(SOURCE, amend(config, json!({"topic.namespace.map": map}))).await.success();
    shop.worker.wait_for_task(SOURCE, "RUNNING").await;
    assert_eq!(shop.lines(&format!("{}.sizes", shop.db.name()), 1).await.len(), 1);
}

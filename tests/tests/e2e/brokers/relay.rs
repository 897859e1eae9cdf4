//! Databases relayed straight to sinks, and the worker's own log as a sink.

use lockgate_tests::{
    Database, Failpoints, LogKind, MongoDatabase, PASSWORD, Trip, Worker, WorkerOptions, amend, on_both_logs,
    same_rows, same_table, scratch_folder, unique,
};
use mongodb::bson::doc;
use serde_json::{Value, json};

use crate::contracts::shop::{NAMES, SOURCE, Shop, assert_mentions, field, optional};

on_both_logs!(versions_reach_their_databases_through_crashes, the_workers_own_log_is_a_sink);

/// The options of a source that relays to these sinks.
pub fn relay_to(destinations: &[(&str, Value)]) -> Value {
    let names: Vec<_> = destinations.iter().map(|(name, _)| *name).collect();
    let mut options = json!({"relay": names.join(",")});
    for (name, sink) in destinations {
        for (option, value) in sink.as_object().unwrap() {
            options[format!("relay.{name}.{option}")] = value.clone();
        }
    }
    options
}

async fn versions_reach_their_databases_through_crashes(log: LogKind) {
    let (failpoints, mut shop) = (Failpoints::new(), Shop::open(LogKind::Embedded, 3000).await);
    shop.worker = Worker::start_with(log, WorkerOptions { env: &[failpoints.env()], ..Default::default() }).await;
    let (billing, crm) = (Database::new().await, Database::new().await);
    shop.put(shop.names(1)).await;
    shop.put(shop.version(2, &[optional("email", "string")], json!({}))).await;
    let writer = shop
        .keep_writing(&[
            "insert into customers (full_name) values (md5(random()::text))",
            "update customers set full_name = md5(random()::text), email = random() where id % 300 = 7",
            "delete from customers where id = (select min(id) from customers)",
        ])
        .await;
    let relay = relay_to(&[
        ("billing", billing.bare_sink_config(json!({"contracts": shop.id(1)}))),
        ("crm", crm.bare_sink_config(json!({"contracts": shop.id(2)}))),
    ]);
    shop.worker.create(SOURCE, shop.source_config(relay)).await;
    // Each time, the destinations have records whose offset is not stored.
    for nth in [3, 2, 4] {
        failpoints.arm("log.commit.before", Trip::Kill, nth);
        failpoints.wait_for("log.commit.before").await;
        shop.worker.restart().await;
    }
    shop.wait_until_active(2).await;
    writer.stop().await;
    let emails = "select id, email from customers";
    let are_equal = async || {
        same_rows(&shop.db, NAMES, &billing, &format!("select id, name from {}_v1", shop.contract)).await?;
        same_rows(&shop.db, emails, &crm, &format!("select id, email from {}_v2", shop.contract)).await
    };
    shop.worker.eventually("both copies", are_equal).await;
    assert!(billing.try_rows(&format!("select from {}_v2", shop.contract)).await.is_err());
    assert_eq!(shop.records(1).await, [Value::Null; 0]);
}

#[tokio::test]
async fn what_needs_a_topic_is_refused_or_stops_the_task() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Embedded, 2), MongoDatabase::new());
    let relay = shop.source_config(relay_to(&[("copy", copy.sink_config(json!({})))]));
    let reader = shop.db.bare_sink_config(json!({"contracts": shop.id(1)}));
    shop.put(shop.names(1)).await;
    let refusal = async |name, config: Value| shop.worker.put_connector(name, config).await.refusal(400);

    shop.worker.create("reader", reader.clone()).await;
    assert_mentions(&refusal(SOURCE, relay.clone()).await, &["source relays", "sink reader reads that"]);
    shop.worker.delete("/connectors/reader").await.success();
    let to_log = shop.source_config(relay_to(&[("log", json!({"connector.class": "KafkaSink"}))]));
    assert_mentions(&refusal(SOURCE, to_log).await, &["relay.log.connector.class: a relay cannot keep"]);
    let of_another = amend(relay.clone(), json!({"relay.copy.contracts": shop.id(2)}));
    assert_mentions(&refusal(SOURCE, of_another).await, &["is no version that the source publishes"]);
    shop.worker.create(SOURCE, relay.clone()).await;
    assert_mentions(&refusal("reader", reader).await, &["source relays"]);

    let documents = copy.documents(&format!("{}_v1", shop.contract));
    let holds = async |count| {
        let has_them = async || documents.count_documents(doc! {}).await.unwrap() == count;
        shop.worker.eventually("the documents", has_them).await
    };
    holds(2).await;
    shop.wait_until_active(1).await;
    shop.db.execute("truncate customers; insert into customers (full_name) values ('Ada')").await;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["was truncated", "contracts.sweep=skip"]);
    assert_eq!(documents.delete_many(doc! {}).await.unwrap().deleted_count, 2);
    shop.worker.put_connector(SOURCE, amend(relay, json!({"contracts.sweep": "skip"}))).await.success();
    holds(1).await;

    // The topic has had none of that, so it is filled.
    shop.worker.put_connector(SOURCE, shop.source_config(json!({}))).await.success();
    shop.wait_until_equal(1, NAMES).await;
}

#[tokio::test]
async fn raw_changes_reach_a_database_a_file_and_the_log() {
    let (folder, db, copy) = (scratch_folder(), Database::new().await, Database::new().await);
    let properties = [
        ("files.writable.paths", folder.path().to_str().unwrap()),
        ("config.providers", "env"),
        ("config.providers.env.class", "EnvVarConfigProvider"),
        ("config.providers.env.param.allowlist.pattern", "PIN"),
    ];
    let options = WorkerOptions { properties: &properties, env: &[("PIN", PASSWORD)], broker: None };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    db.execute("create table items (id int primary key, name text); insert into items values (1, 'a'), (2, 'b')").await;
    let file = folder.path().join("out");
    let unwrapped = json!({
        "connector.class": "FileStreamSink", "file": file,
        "transforms": "row", "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
    });
    let config = db.source_config(relay_to(&[
        ("copy", copy.sink_config(json!({"connection.password": "${env:PIN}"}))),
        ("file", unwrapped),
        ("log", json!({"connector.class": "KafkaSink", "topic": "json.${topic}"})),
    ]));

    let path = "/connector-plugins/PostgresConnector/config/validate";
    let faulty =
        json!({"name": "source", "relay.copy.insert.mode": "upsrt", "relay.copy.connection.password": PASSWORD});
    let verdict = worker.put(path, amend(config.clone(), faulty)).await.expect(200);
    let entry = |name| verdict["configs"].as_array().unwrap().iter().find(|it| it["value"]["name"] == name).unwrap();
    assert_mentions(&entry("relay.copy.insert.mode")["value"]["errors"].to_string(), &["did you mean"]);
    assert_eq!(entry("relay.copy.connection.password")["value"]["value"], "[hidden]");

    worker.create("source", config).await;
    worker.eventually("the snapshot", async || same_table(&db, &copy, "items").await).await;
    db.execute("update items set name = 'Zoë' where id = 1; delete from items where id = 2").await;
    worker.eventually("the changes", async || same_table(&db, &copy, "items").await).await;
    let records = worker.wait_for_records(&format!("json.{}", db.topic("items")), 5).await;
    assert_eq!(
        [&records[2]["key"], &records[2]["value"]["after"]],
        [&json!({"id": 1}), &json!({"id": 1, "name": "Zoë"})]
    );
    assert_eq!(records[4]["value"], Value::Null);
    let has_row = async || std::fs::read_to_string(&file).unwrap().contains("Struct{id=1,name=Zoë}\n");
    worker.eventually("the unwrapped row", has_row).await;
    assert!(worker.try_tail(&db.topic("items")).await.is_err());
}

#[tokio::test]
async fn documents_are_relayed_as_the_text_that_their_source_makes() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new());
    db.documents("items").insert_one(doc! {"_id": 1, "tags": []}).await.unwrap();
    let relay = relay_to(&[("log", json!({"connector.class": "KafkaSink", "topic": "items"}))]);
    let copying = json!({"startup.mode": "copy_existing", "publish.full.document.only": true});
    worker.create("source", amend(db.mongo_kafka_config(relay), copying)).await;
    assert_eq!(worker.wait_for_records("items", 1).await[0]["value"]["tags"], json!([]));
}

async fn wait_for_lines(worker: &Worker, db: &Database, query: &str, wanted: &[&str]) {
    let has_them = async || match db.try_rows(query).await? {
        rows if rows.iter().map(|row| row[0].as_deref().unwrap()).eq(wanted.iter().copied()) => Ok(()),
        rows => Err(format!("{rows:?}")),
    };
    worker.eventually(query, has_them).await;
}

#[tokio::test]
async fn the_sources_transforms_come_before_a_destinations_through_a_new_column_and_a_truncate() {
    let (worker, db, copy) = tokio::join!(Worker::start(LogKind::Embedded), Database::new(), Database::new());
    db.execute("create table items (id int primary key, pin text); insert into items values (1, 'a'), (2, 'b')").await;
    let masking = copy.sink_config(json!({
        "collection.name.format": "${topic}",
        "truncate.routed.enabled": true,
        "transforms": "mask",
        "transforms.mask.type": "org.apache.kafka.connect.transforms.MaskField$Value",
        "transforms.mask.fields": "pin",
        "transforms.mask.replacement": "x",
    }));
    let flattening = json!({
        "skipped.operations": "none",
        "transforms": "row,name",
        "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.name.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.name.regex": ".*",
        "transforms.name.replacement": "goods",
    });
    worker.create("source", db.source_config(amend(relay_to(&[("copy", masking)]), flattening))).await;
    let rows = "select goods::text from goods order by id";
    wait_for_lines(&worker, &copy, rows, &["(1,x)", "(2,x)"]).await;
    db.execute(
        "alter table items add price numeric(4, 2); update items set price = 1.5; delete from items where id = 1",
    )
    .await;
    wait_for_lines(&worker, &copy, rows, &["(2,x,1.50)"]).await;
    db.execute("truncate items; insert into items values (3, 'c', null)").await;
    wait_for_lines(&worker, &copy, rows, &["(3,x,)"]).await;
}

#[tokio::test]
async fn documents_reach_tables_through_a_contract_and_through_transforms() {
    let (worker, shop, copy) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new(), Database::new());
    let (people, contract) = (shop.documents("people"), unique("people"));
    people.insert_many([doc! {"_id": 1, "name": "Ada", "pin": 7}, doc! {"_id": 2, "name": "Bo"}]).await.unwrap();
    let version = json!({
        "name": contract, "version": 1, "from": shop.topic("people"), "key": ["id"],
        "schema": {"type": "record", "name": "Person", "fields": [field("id", "int"), field("name", "string")]},
        "chains": [{"steps": [{"rename": {"_id": "id"}}]}],
    });
    worker.put_contract(version).await.success();
    let relay = relay_to(&[
        ("public", copy.bare_sink_config(json!({"contracts": format!("{contract}@1")}))),
        ("raw", copy.sink_config(json!({"topics": shop.topic("people"), "collection.name.format": "raw"}))),
    ]);
    let unwrapping = json!({
        "contracts": contract,
        "contracts.raw": true,
        "transforms": "row",
        "transforms.row.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
    });
    worker.create("source", shop.debezium_config(amend(relay, unwrapping))).await;
    let public = format!("select person::text from {contract}_v1 person order by id");
    wait_for_lines(&worker, &copy, &public, &["(1,Ada)", "(2,Bo)"]).await;
    people.update_one(doc! {"_id": 1}, doc! {"$set": {"name": "Zoë"}}).await.unwrap();
    people.delete_one(doc! {"_id": 2}).await.unwrap();
    wait_for_lines(&worker, &copy, &public, &["(1,Zoë)"]).await;
    wait_for_lines(&worker, &copy, "select concat_ws(' ', _id, name, pin) from raw", &["1 Zoë 7"]).await;
}

async fn the_workers_own_log_is_a_sink(log: LogKind) {
    let (worker, db, copies) = (Worker::start(log).await, Database::new().await, unique("copy"));
    db.execute("create table items (id int primary key); insert into items values (7)").await;
    worker.create("source", db.source_config(json!({}))).await;
    let sink = |options| amend(json!({"connector.class": "KafkaSink", "topics": db.topic("items")}), options);
    for format in ["stored", "json", "connect-json", "avro"] {
        let chosen = Some(format).filter(|format| *format != "stored");
        worker.create(format, sink(json!({"topic": format!("{copies}.{format}"), "payload.format": chosen}))).await;
    }
    let key_of = async |format| worker.wait_for_records(&format!("{copies}.{format}"), 1).await[0]["key"].clone();
    for format in ["stored", "json", "avro"] {
        assert_eq!(key_of(format).await, json!({"id": 7}), "{format}");
    }
    assert_eq!(key_of("connect-json").await["payload"], json!({"id": 7}));

    // Each can be read only in its own form.
    let copy = Database::new().await;
    let topics = format!("{copies}.stored,{copies}.avro");
    worker.create("copy", copy.sink_config(json!({"topics": topics, "collection.name.format": "items"}))).await;
    worker.eventually("both records", async || worker.status("copy").await["tasks"][0]["records"] == 2).await;
    worker.create("not-avro", copy.sink_config(json!({"topics": format!("{copies}.json")}))).await;
    assert_mentions(&worker.wait_for_failure("not-avro").await, &["not Avro"]);

    worker.create("loop", sink(json!({}))).await;
    assert_mentions(&worker.wait_for_failure("loop").await, &["which it reads"]);
}

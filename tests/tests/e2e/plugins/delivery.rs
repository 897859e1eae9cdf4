//! Every built-in connector passes the delivery kit, and those of tests/plugin/faulty_worker.rs fail it.

use std::fs;
use std::path::PathBuf;

use futures_util::join;
use lockgate_kit::{Kit, SinkSystem, SourceSystem, TempDir};
use lockgate_tests::{Database, LogKind, MongoDatabase, lockgate_binary, on_both_logs, scratch_folder, unique};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::append;

fn kit() -> Kit {
    Kit::new(lockgate_binary())
}

struct Lines {
    class: &'static str,
    folder: TempDir,
    topic: String,
}

impl Lines {
    fn new(class: &'static str) -> Self {
        let lines = Self { class, folder: scratch_folder(), topic: unique("lines") };
        append(&lines.path(), "");
        lines
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("lines")
    }
}

impl SourceSystem for Lines {
    fn config(&self) -> Value {
        json!({"connector.class": self.class, "file": self.path(), "topic": self.topic})
    }

    fn topic(&self) -> String {
        self.topic.clone()
    }

    async fn feed(&self, texts: &[String]) {
        append(&self.path(), texts.join("\n") + "\n");
    }
}

impl SinkSystem for Lines {
    fn config(&self) -> Value {
        json!({
            "connector.class": self.class,
            "file": self.path(),
            "value.converter": "JsonConverter",
            "value.converter.schemas.enable": false,
        })
    }

    fn value(&self, text: &str) -> String {
        json!(text).to_string()
    }

    fn refused_value(&self) -> Option<String> {
        Some("{".to_owned())
    }

    async fn read(&self) -> Vec<String> {
        fs::read_to_string(self.path()).unwrap().lines().map(str::to_owned).collect()
    }
}

on_both_logs!(the_file_connectors);

async fn the_file_connectors(log: LogKind) {
    let (read, written) = (Lines::new("FileStreamSource"), Lines::new("FileStreamSink"));
    join!(
        kit().on(log).exactly_once().allowing(read.folder.path()).check_source(&read),
        kit().on(log).allowing(written.folder.path()).check_sink(&written),
    );
}

/// Its `id` tells the order of writing.
struct Table(Database);

impl Table {
    async fn new(constraint: &str) -> Self {
        let database = Database::new().await;
        database.execute(&format!("create table items (id serial primary key, label text {constraint})")).await;
        Self(database)
    }
}

impl SourceSystem for Table {
    fn config(&self) -> Value {
        self.0.source_config(json!({}))
    }

    fn topic(&self) -> String {
        self.0.topic("items")
    }

    async fn feed(&self, texts: &[String]) {
        self.0.execute(&format!("insert into items (label) values ('{}')", texts.join("'), ('"))).await;
    }
}

impl SinkSystem for Table {
    fn config(&self) -> Value {
        self.0.bare_sink_config(json!({"collection.name.format": "items", "value.converter": "JsonConverter"}))
    }

    fn value(&self, text: &str) -> String {
        let schema = json!({"type": "struct", "fields": [{"field": "label", "type": "string"}]});
        json!({"schema": schema, "payload": {"label": text}}).to_string()
    }

    fn refused_value(&self) -> Option<String> {
        Some(self.value(""))
    }

    async fn read(&self) -> Vec<String> {
        self.0.lines("select label from items order by id").await
    }
}

#[tokio::test]
async fn the_postgres_source() {
    kit().exactly_once().check_source(&Table::new("").await).await;
}

#[tokio::test]
async fn the_postgres_sink() {
    kit().exactly_once().check_sink(&Table::new("check (label <> '')").await).await;
}

struct Collection {
    database: MongoDatabase,
    source_config: fn(&MongoDatabase, Value) -> Value,
}

impl Collection {
    async fn new(source_config: fn(&MongoDatabase, Value) -> Value) -> Self {
        let database = MongoDatabase::new().await;
        database.run_command(doc! {"create": "items", "validator": {"label": {"$ne": ""}}}).await.unwrap();
        Self { database, source_config }
    }
}

impl SourceSystem for Collection {
    fn config(&self) -> Value {
        (self.source_config)(&self.database, json!({}))
    }

    fn topic(&self) -> String {
        self.database.topic("items")
    }

    async fn feed(&self, texts: &[String]) {
        self.database.documents("items").insert_many(texts.iter().map(|text| doc! {"label": text})).await.unwrap();
    }
}

impl SinkSystem for Collection {
    fn config(&self) -> Value {
        self.database.sink_config(json!({"collection": "items", "value.converter": "StringConverter"}))
    }

    fn value(&self, text: &str) -> String {
        json!({"label": text}).to_string()
    }

    fn refused_value(&self) -> Option<String> {
        Some(self.value(""))
    }

    async fn read(&self) -> Vec<String> {
        let documents = self.database.raw_documents("items").await;
        documents.iter().map(|document| document.get_str("label").unwrap().to_owned()).collect()
    }
}

#[tokio::test]
async fn debeziums_mongodb_source() {
    kit().exactly_once().check_source(&Collection::new(MongoDatabase::debezium_config).await).await;
}

#[tokio::test]
async fn mongodbs_own_source() {
    kit().exactly_once().check_source(&Collection::new(MongoDatabase::mongo_kafka_config).await).await;
}

/// A replay writes the same `_id` again, and only writes to one document keep their order.
#[tokio::test]
async fn the_mongodb_sink() {
    kit().exactly_once().in_any_order().check_sink(&Collection::new(MongoDatabase::debezium_config).await).await;
}

fn faulty_kit(lines: &Lines) -> Kit {
    Kit::new(lockgate_binary().with_file_name("faulty-worker")).allowing(lines.folder.path())
}

#[tokio::test]
#[should_panic(expected = "was lost")]
async fn a_source_that_resumes_too_late_fails() {
    let lines = Lines::new("Skipping");
    faulty_kit(&lines).check_source(&lines).await;
}

#[tokio::test]
#[should_panic(expected = "was repeated")]
async fn a_source_that_ignores_its_offset_fails() {
    let lines = Lines::new("Forgetful");
    faulty_kit(&lines).check_source(&lines).await;
}

#[tokio::test]
#[should_panic(expected = "after kill -9: record")]
async fn a_sink_that_acknowledges_before_it_writes_fails() {
    let lines = Lines::new("Hasty");
    faulty_kit(&lines).check_sink(&lines).await;
}

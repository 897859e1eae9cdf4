//! Sinks on a topic that other producers fill, with several versions of a schema.

use lockgate_tests::{Database, Kafka, LogKind, MongoDatabase, Worker, WorkerOptions, amend, python, run, unique};
use serde_json::{Value, json};

use super::{money, order, record, register};

async fn topic() -> String {
    let topic = unique("people");
    Kafka::shared().await.create_topic(&topic, 1, &[]).await;
    topic
}

/// With the latest schema of the topic's subject, which a header names by its GUID.
async fn write(registry: &Worker, topic: &str, value: Value) {
    let mut script = python();
    script.arg("tests/confluent/write_topic.py");
    script.args([Kafka::shared().await.bootstrap_servers(), registry.url(), topic, &value.to_string()]);
    run(script).await.success();
}

async fn shows(worker: &Worker, copy: &Database, topic: &str, expected: &[&str]) {
    let query = format!("select row_to_json(t) from {topic} t order by id");
    let check = async || {
        copy.try_rows(&query).await?;
        let found = copy.lines(&query).await;
        if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
    };
    worker.eventually("the rows", check).await;
}

#[tokio::test]
async fn a_renamed_field_lands_in_one_column_and_a_new_one_is_filled() {
    let (mut worker, topic) = (Worker::start(LogKind::Kafka).await, topic().await);
    let (early, late, documents) = (Database::new().await, Database::new().await, MongoDatabase::new().await);
    let subject = format!("{topic}-value");
    let by_id = json!({
        "topics": topic,
        "insert.mode": "upsert",
        "delete.enabled": "false",
        "primary.key.mode": "record_value",
        "primary.key.fields": "id",
        "schema.evolution": "basic",
    });
    let id = json!({"name": "id", "type": "int"});
    register(&worker, &subject, &record(json!([id, {"name": "name", "type": "string"}]))).await.expect(200);
    write(&worker, &topic, json!({"id": 1, "name": "Ada"})).await;
    worker.create("early", early.bare_sink_config(by_id.clone())).await;
    shows(&worker, &early, &topic, &[r#"{"id":1,"name":"Ada"}"#]).await;

    let renamed = json!({"name": "full_name", "aliases": ["name"], "type": "string"});
    let tier = json!({"name": "tier", "type": ["string", "null"], "default": "basic"});
    register(&worker, &subject, &record(json!([id, renamed, tier]))).await.expect(200);
    worker.restart().await;
    write(&worker, &topic, json!({"id": 2, "full_name": "Bo", "tier": null})).await;
    worker.create("late", late.bare_sink_config(by_id)).await;
    worker.create("documents", documents.sink_config(json!({"topics": topic}))).await;

    let rows = [r#"{"id":1,"full_name":"Ada","tier":"basic"}"#, r#"{"id":2,"full_name":"Bo","tier":null}"#];
    shows(&worker, &late, &topic, &rows).await;
    let as_first_read = rows.map(|row| row.replace("full_name", "name"));
    shows(&worker, &early, &topic, &[&as_first_read[0], &as_first_read[1]]).await;
    let both = async || Some(documents.raw_documents(&topic).await).filter(|stored| stored.len() == 2);
    let stored = worker.eventually("the documents", both).await;
    let ada = stored.iter().find(|document| document.get_i32("id").is_ok_and(|id| id == 1)).unwrap();
    assert_eq!([ada.get_str("full_name").unwrap(), ada.get_str("tier").unwrap()], ["Ada", "basic"]);
    assert_eq!(worker.tail(&topic).await[0]["value"], json!({"id": 1, "name": "Ada"}));
}

#[tokio::test]
async fn references_and_guids_are_followed_in_an_outside_registry() {
    let (registry, topic, copy) = (Worker::start(LogKind::Embedded).await, topic().await, Database::new().await);
    let options = WorkerOptions { properties: &[("schema.registry.url", registry.url())], ..Default::default() };
    let worker = Worker::start_with(LogKind::Kafka, options).await;
    register(&registry, "money", &money("int")).await.expect(200);
    registry.post(&format!("/subjects/{topic}-value/versions"), order(1)).await.expect(200);
    let value = json!({"id": 1, "total": {"cents": 250}});
    write(&registry, &topic, value.clone()).await;
    for subject in [&format!("{topic}-value"), "money"] {
        registry.delete(&format!("/subjects/{subject}")).await.expect(200);
    }

    assert_eq!(worker.wait_for_records(&topic, 1).await[0]["value"], value);
    let appending = json!({"insert.mode": "insert", "schema.evolution": "basic"});
    worker.create("sink", copy.bare_sink_config(amend(appending, json!({"topics": topic})))).await;
    shows(&worker, &copy, &topic, &[r#"{"id":1,"total":{"cents": 250}}"#]).await;
}

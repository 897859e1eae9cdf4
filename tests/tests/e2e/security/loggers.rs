use serde_json::json;

use super::{assert_has, assert_lacks, start};

#[tokio::test]
async fn loggers_answer_as_connects_do_and_take_effect() {
    const REGISTRY: &str = "/admin/loggers/io.confluent.kafka.schemaregistry";
    let worker = start(&[], &[("LOCKGATE_LOG", "warn,io.debezium=debug")]).await;
    let all = worker.get("/admin/loggers/").await.expect(200);
    assert_eq!(all["root"], json!({"level": "WARN", "last_modified": null}));
    assert_eq!(all["io.debezium.connector.postgresql"]["level"], "DEBUG");
    assert_eq!(worker.get("/admin/loggers/org.example").await.refusal(404), "Logger org.example not found.");
    assert_eq!(worker.put(REGISTRY, json!({"level": "loud"})).await.refusal(404), "invalid log level 'loud'.");
    assert_has(&worker.put(REGISTRY, json!({})).await.refusal(400), "'level' parameter was not specified");

    let register = async |subject: &str| {
        worker.post(&format!("/subjects/{subject}/versions"), json!({"schema": "\"int\""})).await.expect(200)
    };
    register("unheard").await;
    let changed = worker.put("/admin/loggers/io.confluent", json!({"level": "info"})).await.expect(200);
    assert_eq!(changed, json!(["io.confluent", "io.confluent.kafka.schemaregistry"]));
    let logger = worker.get(REGISTRY).await.expect(200);
    assert!(logger["level"] == "INFO" && logger["last_modified"].is_u64(), "{logger}");
    register("noted").await;
    worker.put("/admin/loggers/ROOT?scope=cluster", json!({"level": "OFF"})).await.expect(204);
    register("unheard-again").await;
    assert_has(&worker.log(), "noted");
    assert_lacks(&worker.log(), "unheard");
}

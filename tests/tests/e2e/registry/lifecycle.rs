//! References, deletions, modes and aliases.

use lockgate_tests::{LogKind, Reply, Worker, on_both_logs};
use serde_json::{Value, json};

use super::{contract, money, order, record, register, shop, submission};

on_both_logs!(deletions_survive_a_kill_and_never_free_an_id);

#[track_caller]
fn code(reply: Reply) -> Value {
    assert!(reply.status >= 400, "{reply:?}");
    reply.body["error_code"].clone()
}

async fn deletions_survive_a_kill_and_never_free_an_id(log: LogKind) {
    let mut worker = Worker::start(log).await;
    for schema in ["int", "long", "double"] {
        register(&worker, "n", &json!(schema)).await.expect(200);
    }
    assert_eq!(code(worker.delete("/subjects/n/versions/3?permanent=true").await), 40407);
    assert_eq!(code(worker.delete("/subjects/n?permanent=true").await), 40405);
    assert_eq!(worker.delete("/subjects/n/versions/latest").await.expect(200), 3);
    assert_eq!(code(worker.delete("/subjects/n/versions/3").await), 40406);
    assert_eq!(code(worker.get("/subjects/n/versions/3").await), 40402);
    assert_eq!(worker.get("/schemas/ids/3/schema").await.expect(200), "double");
    // A deleted version is not checked against, and its number is not given again.
    let float = register(&worker, "n", &json!("float")).await.expect(200);
    assert_eq!([&float["id"], &float["version"]], [4, 4]);

    worker.put("/config/n", json!({"compatibility": "NONE"})).await.expect(200);
    assert_eq!(worker.delete("/subjects/n").await.expect(200), json!([1, 2, 4]));
    worker.restart().await;
    assert_eq!(code(worker.delete("/subjects/n").await), 40404);
    assert_eq!(code(worker.get("/subjects/n/versions").await), 40401);
    assert_eq!(code(worker.get("/config/n").await), 40408);
    assert_eq!(worker.delete("/subjects/n?permanent=true").await.expect(200), json!([1, 2, 3, 4]));

    worker.restart().await;
    assert_eq!(worker.get("/subjects?deleted=true").await.expect(200), json!([]));
    assert_eq!(code(worker.get("/schemas/ids/4").await), 40403);
    assert_eq!(register(&worker, "n", &json!("string")).await.expect(200)["id"], 5);
    assert_eq!(register(&worker, "back", &json!("long")).await.expect(200)["id"], 2);
    worker.put("/mode/moved", json!({"mode": "IMPORT"})).await.expect(200);
    assert_eq!(code(worker.post("/subjects/moved/versions", json!({"schema": "\"bytes\"", "id": 4})).await), 42205);
}

#[tokio::test]
async fn what_a_contract_a_connector_or_a_topic_needs_is_not_deleted() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let (name, raw) = (shop.name(), shop.topic("items"));
    worker.put_contract(contract(&shop)).await.success();
    for path in [format!("/subjects/{name}.v1-value"), format!("/subjects/{name}.v1-key/versions/1")] {
        assert!(worker.delete(&path).await.refusal(422).contains(&format!("contract {name}@1")));
    }
    assert_eq!(code(worker.put(&format!("/config/{name}.v1-value"), json!({"alias": "other"})).await), 42206);

    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&raw, 2).await;
    let subject = format!("/subjects/{raw}-value");
    let schema = worker.get(&format!("{subject}/versions/1/schema")).await.expect(200);
    worker.delete(&subject).await.expect(200);
    shop.execute("insert into items (id) values (3)").await;
    assert_eq!(worker.wait_for_records(&raw, 3).await[2]["value"]["after"]["id"], 3);

    let (permanent, forced) = (format!("{subject}?permanent=true"), format!("{subject}?permanent=true&force=true"));
    assert!(worker.delete(&forced).await.refusal(422).contains("a running connector"));
    worker.stop_connector("source").await;
    assert!(worker.delete(&permanent).await.refusal(422).contains("holds records"));
    worker.delete(&forced).await.expect(200);
    assert!(worker.tail(&raw).await[2]["value"]["base64"].is_string());
    register(&worker, "rescued", &schema).await.expect(200);
    assert_eq!(worker.tail(&raw).await[2]["value"]["after"]["id"], 3);
}

#[tokio::test]
async fn a_version_stays_while_another_refers_to_it() {
    let mut worker = Worker::start(LogKind::Embedded).await;
    assert_eq!(code(worker.post("/subjects/orders/versions", order(1)).await), 42201);
    register(&worker, "money", &money("int")).await.expect(200);
    let first = worker.post("/subjects/orders/versions", order(-1)).await.expect(200);
    assert_eq!(first["references"], order(1)["references"]);

    // The text stays the same, and what it refers to decides.
    worker.put("/config/money", json!({"compatibility": "NONE"})).await.expect(200);
    register(&worker, "money", &money("string")).await.expect(200);
    assert!(worker.post("/subjects/orders/versions", order(2)).await.refusal(409).contains("total.cents"));

    worker.restart().await;
    assert_eq!(worker.post("/subjects/orders", order(1)).await.expect(200), first);
    assert_eq!(code(worker.delete("/subjects/money").await), 42206);
    worker.delete("/subjects/orders").await.expect(200);
    worker.delete("/subjects/money").await.expect(200);
    assert_eq!(code(worker.post("/subjects/orders/versions", order(1)).await), 42201);
    assert_eq!(code(worker.delete("/subjects/money?permanent=true").await), 42206);
    worker.delete("/subjects/orders?permanent=true").await.expect(200);
    worker.delete("/subjects/money?permanent=true").await.expect(200);
}

#[tokio::test]
async fn an_import_keeps_ids_versions_and_guids() {
    let mut worker = Worker::start(LogKind::Embedded).await;
    let import = async |schema: &str, id: u32, version: u32| {
        worker.post("/subjects/moved/versions", json!({"schema": schema, "id": id, "version": version})).await
    };
    assert!(import("\"string\"", 90, 7).await.refusal(422).contains("\"IMPORT\"} to /mode/moved"));
    assert_eq!(code(worker.put("/mode", json!({"mode": "SIDEWAYS"})).await), 42204);
    worker.put("/mode", json!({"mode": "import"})).await.expect(200);
    for _ in 0..2 {
        // The MD5 of the text.
        assert_eq!(import("\"string\"", 90, 7).await.expect(200)["guid"], "095d71cf-1255-6b9d-5e33-0ad575b3df5d");
        import("{\"type\": \"int\"}", 12, 3).await.expect(200);
    }
    assert_eq!(code(import("\"long\"", 90, 8).await), 42205);
    assert_eq!(code(import("\"long\"", 91, 7).await), 42205);
    assert_eq!(code(import("\"string\"", 91, 7).await), 42207);
    assert_eq!(code(register(&worker, "new", &json!("long")).await), 42205);

    worker.put("/mode/open", json!({"mode": "READWRITE"})).await.expect(200);
    worker.put("/mode", json!({"mode": "READONLY_OVERRIDE"})).await.expect(200);
    worker.restart().await;
    assert_eq!(code(register(&worker, "open", &json!("long")).await), 42205);
    assert_eq!(code(worker.put("/config", json!({"compatibility": "NONE"})).await), 42205);
    assert_eq!(register(&worker, "moved", &json!("int")).await.expect(200)["schema"], "{\"type\": \"int\"}");
    worker.put("/mode", json!({"mode": "READONLY"})).await.expect(200);
    assert_eq!(register(&worker, "open", &json!("long")).await.expect(200)["id"], 91);
    assert_eq!(worker.get("/subjects/moved/versions").await.expect(200), json!([3, 7]));
}

#[tokio::test]
async fn a_config_can_normalize_and_name_another_subject() {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put("/config/real", json!({"normalize": true})).await.expect(200);
    worker.put("/config/real", json!({"compatibility": "FULL"})).await.expect(200);
    worker.put("/config/nick", json!({"alias": "real"})).await.expect(200);
    assert_eq!(worker.get("/config/real").await.expect(200), json!({"normalize": true, "compatibilityLevel": "FULL"}));

    let loose = record(json!([{"z": 1, "type": {"type": "int"}, "aliases": ["y", "x"], "name": "id", "a": 2}]));
    let normal = record(json!([{"name": "id", "type": "int", "aliases": ["x", "y"], "a": 2, "z": 1}]));
    let registered = register(&worker, "nick", &loose).await.expect(200);
    assert_eq!([&registered["subject"], &registered["schema"]], ["real", &normal.to_string()]);
    assert_eq!(worker.post("/subjects/:.:real", submission(&loose)).await.expect(200), registered);
    assert_eq!(worker.get("/schemas?subjectPrefix=:*:").await.expect(200), json!([registered]));
    worker.put("/config/nick", json!({"alias": ""})).await.expect(200);
    assert_eq!(code(worker.get("/subjects/nick/versions").await), 40401);
}

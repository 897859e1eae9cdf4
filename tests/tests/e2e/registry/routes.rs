use std::collections::BTreeSet;

use futures_util::future::join_all;
use lockgate_tests::{LogKind, Reply, Worker, amend, on_both_logs};
use reqwest::Method;
use serde_json::{Value, json};

use super::{record, register, submission};

on_both_logs!(concurrent_registrations_take_turns_and_survive_a_kill);

fn first() -> Value {
    record(json!([{"name": "id", "type": "int"}]))
}

fn with_note(default: &str) -> Value {
    record(json!([{"name": "id", "type": "int"}, {"name": "note", "type": "string", "default": default}]))
}

#[tokio::test]
async fn schemas_are_found_by_subject_version_id_and_content() {
    let worker = Worker::start(LogKind::Embedded).await;
    let (first, second) = (first(), with_note(""));
    assert_eq!(register(&worker, "a-value", &first).await.expect(200)["id"], 1);
    let latest = register(&worker, "a-value", &second).await.expect(200);
    let by_id = json!({"id": 2, "guid": latest["guid"], "schemaType": "AVRO", "schema": second.to_string()});
    assert_eq!(latest, amend(by_id.clone(), json!({"subject": "a-value", "version": 2})));
    let reworded =
        json!({"schema": r#" { "name": "Item", "fields": [ {"type": "int", "name": "id"} ], "type": "record" }"#});
    for subject in ["a-value", "b%2Fc"] {
        assert_eq!(worker.post(&format!("/subjects/{subject}/versions"), reworded.clone()).await.expect(200)["id"], 1);
    }
    assert_eq!(register(&worker, "b%2Fc", &with_note("another default")).await.expect(200)["id"], 3);

    assert_eq!(worker.post("/subjects/a-value?normalize=False", submission(&second)).await.expect(200), latest);
    for (path, expected) in [
        ("/subjects", json!(["a-value", "b/c"])),
        ("/subjects?subjectPrefix=b", json!(["b/c"])),
        ("/subjects?offset=1&limit=-1", json!(["b/c"])),
        ("/subjects/a-value/versions", json!([1, 2])),
        ("/subjects/a-value/versions/2", latest.clone()),
        ("/subjects/a-value/versions/latest", latest.clone()),
        ("/subjects/a-value/versions/-1", latest),
        ("/subjects/a-value/versions/1/schema", first.clone()),
        ("/schemas/ids/2", by_id),
        ("/schemas/ids/2/schema", second),
        ("/schemas/ids/1/subjects", json!(["a-value", "b/c"])),
        ("/schemas/ids/3/versions", json!([{"subject": "b/c", "version": 2}])),
        ("/schemas/types", json!(["AVRO"])),
    ] {
        assert_eq!(worker.get(path).await.expect(200), expected, "{path}");
    }
    let reply = worker.request(Method::GET, "/subjects").send().await.unwrap();
    assert_eq!(reply.headers()["content-type"], "application/vnd.schemaregistry.v1+json");
}

#[tokio::test]
async fn errors_have_confluents_codes() {
    let worker = Worker::start(LogKind::Embedded).await;
    register(&worker, "a", &first()).await.expect(200);
    let int = |member: &str, value: Value| json!({"schema": "\"int\"", member: value});
    let nested = json!({"schema": format!("{}\"int\"{}", "[".repeat(50_000), "]".repeat(50_000))});
    let reference = json!([{"name": "Item", "subject": "a", "version": 2}]);
    for (method, path, body, code) in [
        (Method::GET, "/subjects/b/versions", Value::Null, 40401),
        (Method::GET, "/subjects/a/versions/2", Value::Null, 40402),
        (Method::GET, "/subjects/a/versions/0", Value::Null, 42202),
        (Method::GET, "/schemas/ids/2", Value::Null, 40403),
        (Method::GET, "/config/a", Value::Null, 40408),
        (Method::POST, "/subjects/b", submission(&first()), 40401),
        (Method::POST, "/subjects/a", submission(&with_note("")), 40403),
        (Method::POST, "/compatibility/subjects/a/versions/2", submission(&first()), 40402),
        (Method::POST, "/subjects/a/versions", submission(&json!("int")), 409),
        (Method::POST, "/subjects/b/versions", json!({"schema": first()}), 42201),
        (Method::POST, "/subjects/b/versions", submission(&json!("integer")), 42201),
        (Method::POST, "/subjects/b/versions", nested, 42201),
        (Method::POST, "/subjects/b/versions", int("schemaType", json!("PROTOBUF")), 42201),
        (Method::POST, "/subjects/b/versions", int("references", reference), 42201),
        (Method::POST, "/subjects/b/versions", int("id", json!(7)), 42205),
        (Method::POST, "/subjects/b/versions", int("ruleSet", json!({"domainRules": [1]})), 422),
        (Method::POST, "/subjects/b%00/versions", submission(&first()), 42208),
        (Method::POST, "/subjects/b/versions", json!([]), 400),
        (Method::PUT, "/config", json!({"compatibility": "SIDEWAYS"}), 42203),
        (Method::PUT, "/config/a", json!({"compatibilityGroup": "b"}), 422),
        (Method::POST, "/subjects/:.other:b/versions", submission(&first()), 42208),
        (Method::DELETE, "/subjects/b", Value::Null, 40401),
        (Method::DELETE, "/schemas/ids/1", Value::Null, 405),
    ] {
        let status = code.to_string()[..3].parse().unwrap();
        assert_eq!(worker.send(method, path, body).await.expect(status)["error_code"], code, "{path}");
    }
    let from_a_form = worker.request(Method::POST, "/subjects/b/versions").header("content-type", "text/plain");
    Reply::of(from_a_form.body(submission(&first()).to_string())).await.expect(415);
    assert_eq!(worker.get("/subjects").await.expect(200), json!(["a"]));
}

#[tokio::test]
async fn a_subjects_level_overrides_the_global_one() {
    let worker = Worker::start(LogKind::Embedded).await;
    let level = async |path| worker.get(path).await.expect(200)["compatibilityLevel"].clone();
    let check = async |path: &str| {
        let path = format!("/compatibility/subjects/{path}?verbose=true");
        worker.post(&path, submission(&record(json!([])))).await.expect(200)
    };
    let passes = json!({"is_compatible": true, "messages": []});
    assert_eq!(check("a/versions/latest").await, passes);
    register(&worker, "a", &first()).await.expect(200);
    register(&worker, "a", &record(json!([{"name": "id", "type": "int", "default": 0}]))).await.expect(200);
    assert_eq!(level("/config").await, "BACKWARD");
    assert_eq!(check("a/versions/1").await, passes);

    let echo = worker.put("/config", json!({"compatibility": "full_transitive"})).await.expect(200);
    assert_eq!(echo, json!({"compatibility": "FULL_TRANSITIVE"}));
    assert_eq!(level("/config/a?defaultToGlobal=true").await, "FULL_TRANSITIVE");
    assert_eq!(check("a/versions/latest").await, passes);
    let verdict = check("a/versions").await;
    assert_eq!(verdict["is_compatible"], false);
    assert!(verdict["messages"][0].as_str().unwrap().starts_with("id: old readers cannot read new data"), "{verdict}");

    worker.put("/config/a", json!({"compatibility": "NONE"})).await.expect(200);
    assert_eq!(check("a/versions").await, passes);
    assert_eq!(worker.delete("/config/a").await.expect(200)["compatibilityLevel"], "NONE");
    assert_eq!(check("a/versions").await, verdict);
    worker.delete("/config").await.expect(200);
    assert_eq!(level("/config").await, "BACKWARD");
}

#[tokio::test]
async fn under_forward_only_an_enum_with_a_default_may_grow() {
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put("/config", json!({"compatibility": "FORWARD"})).await.expect(200);
    let order = |state: Value| record(json!([{"name": "state", "type": state}]));
    let grown = order(json!({"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}));

    register(&worker, "strict", &order(json!({"type": "enum", "name": "State", "symbols": ["NEW"]}))).await.expect(200);
    let refusal = register(&worker, "strict", &grown).await.refusal(409);
    assert!(refusal.contains("state: old readers cannot read new data: the enum gained PAID"), "{refusal}");

    let lenient = order(json!({"type": "enum", "name": "State", "symbols": ["NEW"], "default": "NEW"}));
    register(&worker, "lenient", &lenient).await.expect(200);
    register(&worker, "lenient", &grown).await.expect(200);
}

#[tokio::test]
async fn a_decimals_default_is_checked_as_bytes() {
    let worker = Worker::start(LogKind::Embedded).await;
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2});
    for (default, status) in [(json!("\u{0}"), 200), (json!("\u{ff}"), 200), (json!("\u{100}"), 422), (json!(0), 422)] {
        let schema = record(json!([{"name": "price", "type": [decimal, "null"], "default": default}]));
        register(&worker, "a", &schema).await.expect(status);
    }
}

async fn concurrent_registrations_take_turns_and_survive_a_kill(log: LogKind) {
    let mut worker = Worker::start(log).await;
    let notes: Vec<_> = (0..16).map(|index| with_note(&(index / 2).to_string())).collect();
    let replies = join_all(notes.iter().map(|schema| register(&worker, "notes", schema))).await;
    let ids: Vec<_> = replies.into_iter().map(|reply| reply.expect(200)["id"].as_u64().unwrap()).collect();
    assert!(ids.chunks(2).all(|twins| twins[0] == twins[1]), "{ids:?}");
    assert_eq!(BTreeSet::from_iter(ids.clone()), (1..=8).collect());

    // Each could be a subject's first version, and none can follow another.
    let rivals = ["int", "string", "boolean", "null"].map(Value::from);
    let replies = join_all(rivals.iter().map(|schema| register(&worker, "rivals", schema))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status != 409).count(), 1, "{replies:?}");
    worker.put("/config/rivals", json!({"compatibility": "NONE"})).await.expect(200);
    worker.put("/config", json!({"compatibility": "FULL"})).await.expect(200);
    worker.delete("/config").await.expect(200);

    worker.restart().await;
    assert_eq!(register(&worker, "rivals", &json!("double")).await.expect(200)["id"], 10);
    assert_eq!(worker.get("/config").await.expect(200)["compatibilityLevel"], "BACKWARD");
    assert_eq!(worker.get("/subjects/notes/versions").await.expect(200), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    for (id, schema) in ids.iter().zip(&notes) {
        assert_eq!(worker.get(&format!("/schemas/ids/{id}/schema")).await.expect(200), *schema);
    }
}

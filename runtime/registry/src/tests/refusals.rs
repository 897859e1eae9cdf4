use std::sync::Arc;

use lockgate_schemas::avro::AvroSchema;
use reqwest::Method;
use serde_json::{Value as Json, json};

use super::{FlakyLog, call, empty_record, open, register, serve};
use crate::Verdict;

#[track_caller]
fn assert_refused((status, body): (u16, Json), words: &str) {
    assert_eq!(status, 422);
    assert!(body["message"].as_str().unwrap().contains(words), "{body}");
}

#[tokio::test]
async fn a_schema_that_could_not_be_loaded_again_is_not_stored() {
    let log = Arc::<FlakyLog>::default();
    let registry = open(&log, &[]).await;
    let url = serve(registry.routes(|_| None)).await;
    let padded = |bytes| json!({"type": "fixed", "name": "Big", "size": 1, "doc": "x".repeat(bytes)});
    let big = AvroSchema::from_json(padded(AvroSchema::MAX_TEXT_BYTES - 1_000)).unwrap();
    registry.register("big", &big).await.unwrap();

    // It fits as it is sent, but each number grows from 4 bytes to 18.
    let schema = format!(r#"{{"type": "array", "items": "Big", "x": [{}]}}"#, ["1e15"; 100].join(","));
    let body = json!({"schema": schema, "references": [{"name": "Big", "subject": "big", "version": 1}]});
    for query in ["", "?normalize=true"] {
        let reply = call(Method::POST, &format!("{url}/subjects/s/versions{query}"), body.clone()).await;
        assert_refused(reply, "as it is stored");
    }
    let too_big = AvroSchema::from_json(padded(AvroSchema::MAX_TEXT_BYTES)).unwrap();
    assert!(matches!(registry.check("s", &too_big).await, Ok(Verdict::Forbidden(_))));
    assert!(registry.register("s", &too_big).await.is_err());
    assert!(open(&log, &[]).await.history("s").await.unwrap().is_empty());
}

#[tokio::test]
async fn references_are_capped_and_a_version_counts_once() {
    let registry = open(&Arc::default(), &[]).await;
    let url = serve(registry.routes(|_| None)).await;
    let post = async |subject: &str, to: &str, names: Vec<String>| {
        let references: Vec<_> = names.iter().map(|name| json!({"name": name, "subject": to, "version": 1})).collect();
        let body = json!({"schema": "\"int\"", "references": references});
        call(Method::POST, &format!("{url}/subjects/{subject}/versions"), body).await
    };
    registry.register("base", &empty_record("Base")).await.unwrap();
    assert_refused(post("a", "base", vec!["Base".to_owned(); 1_001]).await, "1000 references");
    assert_eq!(post("a", "base", vec!["x".repeat(100); 1_000]).await.0, 200);
    // Counted under each name, `a` would make that 100 MB.
    assert_eq!(post("b", "a", (0..1_000).map(|n| n.to_string()).collect()).await.0, 200);
}

#[tokio::test]
async fn what_a_topic_or_a_contract_needs_under_an_alias_is_not_deleted() {
    let registry = open(&Arc::new(FlakyLog { topics: vec!["t".to_owned()], ..FlakyLog::default() }), &[]).await;
    let has_contract = Arc::new(std::sync::OnceLock::new());
    let owner = has_contract.clone();
    let url = serve(registry.routes(move |subject| owner.get().cloned().filter(|_| subject == "c.v1-value"))).await;
    let delete = async |path: &str| call(Method::DELETE, &format!("{url}/subjects/{path}"), Json::Null).await;
    for (name, subject) in [("t-value", "rows"), ("c.v1-value", "owned")] {
        assert_eq!(call(Method::PUT, &format!("{url}/config/{name}"), json!({"alias": subject})).await.0, 200);
        register(&registry, name, subject).await.unwrap();
    }
    has_contract.set("c@1".to_owned()).unwrap();
    assert_eq!(delete("rows").await.0, 200);
    for (path, words) in [
        ("rows?permanent=true", "topic t holds records"),
        ("t-value?permanent=true", "topic t holds records"),
        ("owned", "contract c@1"),
        ("c.v1-value", "contract c@1"),
    ] {
        assert_refused(delete(path).await, words);
    }
    assert_eq!(delete("rows?permanent=true&force=true").await.0, 200);
}

use lockgate_tests::{Database, LogKind, Worker, amend};
use serde_json::{Value, json};

use super::{UNWRAP, chain};

#[tokio::test]
async fn every_fault_in_a_chain_is_named_at_once() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let steps = chain(&[
        ("a", "ExtractNewRecordStat", json!({})),
        ("b", "org.apache.kafka.connect.transforms.Cast", json!({})),
        ("c", UNWRAP, json!({"add.field": "op", "delete.tombstone.handling.mode": "rewrit", "predicate": "isOrdr"})),
        ("d", "RegexRouter", json!({"regex": "(", "replacement": "x", "negate": "true"})),
    ]);
    let more = json!({"name": "source", "predicates": "isOrder", "predicates.isorder.type": "RecordIsTombstone"});
    let config = shop.source_config(amend(steps, more));
    let reply = worker.put("/connector-plugins/PostgresConnector/config/validate", config.clone()).await.expect(200);
    let errors = |option: &str| {
        let entry = reply["configs"].as_array().unwrap().iter().find(|entry| entry["value"]["name"] == option);
        entry.unwrap_or_else(|| panic!("no entry for {option}"))["value"]["errors"].to_string()
    };
    let expected = [
        ("transforms.a.type", "did you mean ExtractNewRecordState?"),
        ("transforms.b.type", "Cast$Value"),
        ("transforms.c.add.field", "did you mean add.fields?"),
        ("transforms.c.delete.tombstone.handling.mode", "did you mean"),
        ("transforms.c.predicate", "did you mean isOrder?"),
        ("transforms.d.regex", "\""),
        ("transforms.d.negate", "needs a predicate"),
        ("predicates.isOrder.type", "is predicates.isorder.type meant to be it?"),
    ];
    let refusal = worker.put_connector("source", config).await.refusal(400);
    for (option, advice) in expected {
        assert!(errors(option).contains(advice) && refusal.contains(option), "{option}: {}", errors(option));
    }
    assert_eq!((&reply["error_count"], &*errors("transforms.c.add.headers")), (&json!(expected.len()), "[]"));

    let unused = amend(chain(&[("a", UNWRAP, json!({}))]), json!({"contracts": "items"}));
    let refusal = worker.put_connector("source", shop.source_config(unused)).await.refusal(400);
    assert!(refusal.contains("transforms: they apply to raw topics alone"), "{refusal}");

    let listed = worker.get("/connector-plugins?connectorsOnly=false").await.expect(200);
    for (class, kind, option) in [
        (UNWRAP, "transformation", "add.fields"),
        ("org.apache.kafka.connect.transforms.predicates.TopicNameMatches", "predicate", "pattern"),
        ("org.apache.kafka.connect.json.JsonConverter", "header_converter", "schemas.enable"),
        ("io.confluent.connect.avro.AvroConverter", "converter", "schema.registry.url"),
    ] {
        let has = |list: &Value, is: &dyn Fn(&Value) -> bool| list.as_array().unwrap().iter().any(is);
        assert!(has(&listed, &|plugin| plugin["class"] == class && plugin["type"] == kind), "{class}");
        let options = worker.get(&format!("/connector-plugins/{class}/config")).await.expect(200);
        assert!(has(&options, &|definition| definition["name"] == option), "{options}");
    }
}

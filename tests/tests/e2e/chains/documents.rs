use lockgate_tests::{LogKind, MongoDatabase, Worker};
use mongodb::bson::{DateTime, doc, oid::ObjectId};
use serde_json::json;

use super::{chain, pairs, with_plain_json};

#[tokio::test]
async fn documents_become_structs() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let (items, id) = (shop.documents("items"), ObjectId::from_bytes([10; 12]));
    let lines = [doc! {"n": 1}, doc! {"n": 2_i64, "sku": "a"}];
    let item = doc! {"_id": id, "at": DateTime::from_millis(5), "size": {"cm": 1.5}, "lines": &lines[..], "tags": []};
    items.insert_one(item).await.unwrap();
    let options = json!({
        "delete.tombstone.handling.mode": "rewrite",
        "delete.tombstone.handling.mode.rewrite-with-id": "true",
        "flatten.struct": "true",
        "add.fields": "op",
    });
    let config = with_plain_json(chain(&[("unwrap", "ExtractNewDocumentState", options)]));
    worker.create("source", shop.debezium_config(config)).await;
    worker.wait_for_records(&shop.topic("items"), 1).await;
    items.delete_one(doc! {"_id": id}).await.unwrap();
    let (id, lines) = (id.to_hex(), json!([{"n": 1, "sku": null}, {"n": 2, "sku": "a"}]));
    let expected = json!([
        [{"id": id}, {"_id": id, "at": 5, "size_cm": 1.5, "lines": lines, "tags": [], "__deleted": false, "__op": "r"}],
        [{"id": id}, {"__deleted": true, "_id": id, "__op": "d"}],
    ]);
    assert_eq!(pairs(&worker.wait_for_records(&shop.topic("items"), 2).await), expected);

    items.insert_one(doc! {"_id": 2, "mixed": [1, "private"]}).await.unwrap();
    let trace = worker.wait_for_failure("source").await;
    assert!(
        trace.contains("`mixed`") && trace.contains("array.encoding=document") && !trace.contains("private"),
        "{trace}"
    );
}

#[tokio::test]
async fn an_outbox_collection_is_routed() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let payload = doc! {"note": "a, \"{b}\"", "tags": [], "sizes": [1]};
    let event = doc! {"_id": 7, "aggregatetype": "order", "aggregateid": "k", "payload": payload, "other": [1, "a"]};
    shop.documents("outbox").insert_one(event).await.unwrap();
    let text = r#"{
  "note": "a, \"{b}\"",
  "tags": [],
  "sizes": [
    {
      "$numberInt": "1"
    }
  ]
}"#;
    for (expands, value) in [("false", json!(text)), ("true", json!({"note": "a, \"{b}\"", "tags": [], "sizes": [1]}))]
    {
        let options = json!({"collection.expand.json.payload": expands, "route.topic.replacement": expands});
        worker
            .create(expands, shop.debezium_config(with_plain_json(chain(&[("out", "MongoEventRouter", options)]))))
            .await;
        let records = worker.wait_for_records(expands, 1).await;
        assert_eq!((pairs(&records), &records[0]["headers"]), (json!([["k", value]]), &json!({"id": "7"})));
    }
}

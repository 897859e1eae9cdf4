use std::collections::BTreeMap;

use lockgate_tests::{LogKind, Mongo, MongoDatabase, MongoOptions, unique};
use mongodb::bson::{Document, doc};

use super::*;

async fn fill(db: &MongoDatabase, count: i32) {
    db.documents("items").insert_many((1..=count).map(|id| doc! {"_id": id, "n": id % 2})).await.unwrap();
}

#[tokio::test]
async fn a_paced_backfill_is_the_way_back_from_a_rolled_oplog() {
    let (mut worker, mongo) = tokio::join!(Worker::start(LogKind::Embedded), Mongo::start(MongoOptions::default()));
    let (db, name) = (mongo.database().await, unique("items"));
    fill(&db, 1000).await;
    for version in [1, 2] {
        let schema = json!({"type": "record", "name": "Item", "fields": [field("id", "int"), field("n", "int")]});
        let definition = json!({
            "name": name, "version": version, "from": db.topic("items"), "key": ["id"], "schema": schema,
            "chains": [{"steps": [{"rename": {"_id": "id"}}]}],
        });
        worker.put_contract(definition).await.success();
    }
    worker.create(SOURCE, db.debezium_config(json!({"contracts": name, "contracts.raw": "true"}))).await;
    worker.wait_for_contract(&name, 1, "active").await;
    worker.stop_connector(SOURCE).await;
    db.documents("items").delete_many(doc! {"n": 0}).await.unwrap();
    db.documents("items").update_many(doc! {}, doc! {"$set": {"n": 7}}).await.unwrap();
    mongo.roll_oplog().await;
    worker.resume_connector(SOURCE).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["position is lost", "lockgate contract backfill"]);

    let id = format!("{name}@1");
    worker.cli(&["contract", "backfill", &id, "--rate", "2"]).await.success();
    worker
        .eventually("two chunks", async || backfill_status(&worker, &name, 1).await["rows"].as_u64() >= Some(4))
        .await;
    worker.kill().await;
    worker.restart().await;
    worker.wait_for_contract(&name, 2, "active").await;
    let slow = backfill_status(&worker, &name, 1).await;
    assert_eq!((&slow["state"], &slow["rate"]), (&json!("running"), &json!(2)));
    worker.cli(&["contract", "backfill", &id, "--rate", "0", "--wait"]).await.success();

    let expected: BTreeMap<_, _> = (1..=1000).step_by(2).map(|id| (id, json!({"id": id, "n": 7}))).collect();
    for version in [1, 2] {
        let records = worker.tail(&format!("{name}.v{version}")).await;
        let mut found: BTreeMap<_, _> =
            records.iter().map(|record| (super::id(record), record["value"].clone())).collect();
        found.retain(|_, value| !value.is_null());
        assert_eq!(found, expected);
    }
    wait_for_warning(&worker, "raw topics lack").await;
    let raw = db.topic("items");
    worker.eventually("the raw documents", async || reread_ids(&worker, &raw).await.len() == 500).await;
}

#[tokio::test]
async fn signals_read_the_documents_that_match_however_far_apart() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Kafka), MongoDatabase::new());
    fill(&db, 60_000).await;
    let [items, signals] = ["items", "signals"].map(|collection| format!("{}.{collection}", db.name()));
    let config =
        json!({"signal.data.collection": signals, "collection.include.list": items, "snapshot.mode": "no_data"});
    worker.create(SOURCE, db.debezium_config(config)).await;
    let offsets = format!("/connectors/{SOURCE}/offsets");
    worker.eventually("the stream", async || worker.get(&offsets).await.success()["offsets"][0].is_object()).await;
    let signal = async |kind: &str, data: Document| {
        db.documents("signals").insert_one(doc! {"type": kind, "data": data}).await.unwrap();
    };
    let execute = |filter: &str| {
        doc! {"data-collections": [&items], "additional-conditions": [{"data-collection": &items, "filter": filter}]}
    };

    signal("execute-snapshot", execute("{_id: {$in: [3, 50000, 50001, 50002, 60000]}}")).await;
    wait_for_reread(&worker, "done").await;
    assert_eq!(reread_ids(&worker, &db.topic("items")).await, ["3", "50000", "50001", "50002", "60000"]);
    for (filter, cause) in [("[{$out: 'copy'}]", "must be a query"), ("{$out: 'copy'}", "$out")] {
        signal("execute-snapshot", execute(filter)).await;
        wait_for_warning(&worker, cause).await;
    }

    worker.post(REREADS, json!({"table": "items", "rate": 1})).await.expect(200);
    for (kind, state) in [("pause-snapshot", "paused"), ("resume-snapshot", "running"), ("stop-snapshot", "cancelled")]
    {
        signal(kind, doc! {}).await;
        wait_for_reread(&worker, state).await;
    }
    worker.assert_no_task_failed().await;
}

#[tokio::test]
async fn mongo_kafka_reads_a_collection_again_but_not_past_a_pipeline() {
    let (worker, db) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new());
    fill(&db, 10).await;
    worker.create(SOURCE, db.mongo_kafka_config(json!({}))).await;
    worker.cli(&["reread", SOURCE, "items", "--filter", r#"{"n": 1}"#, "--wait"]).await.success();
    assert_eq!(worker.tail(&db.topic("items")).await.len(), 5);

    let hiding = json!({"pipeline": r#"[{"$unset": "fullDocument.n"}]"#});
    worker.put_connector(SOURCE, db.mongo_kafka_config(hiding)).await.success();
    let refused = worker.cli(&["reread", SOURCE, "items", "--wait"]).await;
    assert!(!refused.status.success() && refused.stdout.contains("past pipeline"), "{refused:?}");
}

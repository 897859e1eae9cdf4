use super::*;

fn was_looked_up(record: &Value) -> bool {
    record["headers"].get("lockgate.reread").is_some()
}

#[tokio::test]
async fn a_backfill_under_writes_goes_on_after_a_kill_and_never_goes_back() {
    const COUNT: i32 = 12_000;
    let db = MongoDatabase::new().await;
    db.enable_images("items").await;
    fill(&db, "items", 0..COUNT).await;
    let mut worker = braked_worker(&db).await;
    let writer = Writer::start(&db, "items", COUNT);
    worker.put_contract(contract(&db, "items", 1)).await.success();
    worker.create(SOURCE, config(&db, json!({"contracts": db.name(), "startup.mode": "latest"}))).await;
    wait_for_brake(&worker, SOURCE).await;
    assert!(worker.tail(&format!("{}.v1", db.name())).await.len() < COUNT as usize);

    worker.restart().await;
    release_brake(&worker).await;
    worker.wait_for_contract(db.name(), 1, "active").await;
    writer.stop().await;
    let records = converge_contract(&worker, &db, 1, "items").await;
    let id = |record: &Value| record["key"]["_id"].as_i64().unwrap();
    assert_eq!(records.iter().filter(|record| id(record) % 2 == 0).count(), COUNT as usize / 2);
    let mut latest = BTreeMap::new();
    for record in &records {
        let n = record["value"]["n"].as_i64().unwrap_or(i64::MAX);
        assert!(latest.insert(id(record), n) <= Some(n) && !was_looked_up(record), "{record}");
    }
}

#[tokio::test]
async fn updates_are_looked_up_until_the_collection_has_images() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "items", [1, 2]).await;
    publish(&worker, &db, "items", json!({"change.stream.full.document": null})).await;
    worker.stop_connector(SOURCE).await;
    count_up(&db, "items", doc! {}).await;
    db.documents("items").delete_one(doc! {"_id": 2}).await.unwrap();
    worker.resume_connector(SOURCE).await;
    let records = converge_contract(&worker, &db, 1, "items").await;
    let streamed: Vec<_> = records[2..].iter().map(|record| (&record["value"], was_looked_up(record))).collect();
    assert_eq!(streamed, [(&json!({"_id": 1, "n": 1}), true), (&Value::Null, false)]);

    db.enable_images("items").await;
    let has_image = async || {
        count_up(&db, "items", doc! {}).await;
        !was_looked_up(converge_contract(&worker, &db, 1, "items").await.last().unwrap())
    };
    worker.eventually("post-images to be used", has_image).await;
}

#[tokio::test]
async fn a_misfit_stops_right_before_its_document() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    db.create_collection("items").await.unwrap();
    publish(&worker, &db, "items", json!({})).await;
    worker.stop_connector(SOURCE).await;
    let documents =
        [doc! {"_id": 1, "n": 1}, doc! {"_id": 2, "n": 2}, doc! {"_id": 3, "n": "x"}, doc! {"_id": 4, "n": 4}];
    db.documents("items").insert_many(documents).await.unwrap();
    worker.resume_connector(SOURCE).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["`n`", "_id"]);
    let topic = format!("{}.v1", db.name());
    assert_eq!(worker.tail(&topic).await.len(), 2);
    let tells_backlog = async || worker.status(SOURCE).await.to_string().contains("the oplog reaches");
    lockgate_tests::eventually("a note on the oplog", tells_backlog).await;

    let mended = json!({"backfill": false, "chains": [{"steps": [{"set": {"n": "row._id"}}]}]});
    worker.put_contract(amend(contract(&db, "items", 1), mended)).await.success();
    let records =
        lockgate_tests::eventually("the rest", async || Some(worker.tail(&topic).await).filter(|all| all.len() >= 4))
            .await;
    assert!(records.iter().map(|record| record["value"]["n"].as_i64().unwrap()).eq(1..=4));
}

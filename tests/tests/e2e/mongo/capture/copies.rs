use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime};

use super::*;

#[tokio::test]
async fn ranges_hold_every_type_of_id_in_every_kind_of_collection() {
    const COUNT: i64 = 2400;
    let db = MongoDatabase::new().await;
    let caseless = doc! {"locale": "en", "strength": 2, "numericOrdering": true};
    let clustered = doc! {"key": {"_id": 1}, "unique": true};
    let kinds = [
        doc! {"create": "plain"},
        doc! {"create": "collated", "collation": &caseless},
        doc! {"create": "clustered", "clusteredIndex": clustered, "collation": caseless},
        doc! {"create": "capped", "capped": true, "size": 1 << 24},
    ];
    let id = |n: i64| match (n, n % 8) {
        (0, _) => Bson::MinKey,
        (1, _) => Bson::MaxKey,
        (2, _) => Bson::Null,
        (_, 0) => Bson::Int64(n),
        (_, 1) => Bson::Double(n as f64 + 0.5),
        (_, 2) => format!("key{n}").into(),
        (_, 3) => format!("$Key{n}{}", "-".repeat(n as usize % 1500)).into(),
        (_, 4) => ObjectId::new().into(),
        (_, 5) => DateTime::from_millis(-n).into(),
        _ => doc! {"part": format!("A{n}"), "of": n}.into(),
    };
    for kind in &kinds {
        db.run_command(kind.clone()).await.unwrap();
        let documents = (0..COUNT).map(|n| doc! {"_id": id(n), "n": n});
        db.documents(kind.get_str("create").unwrap()).insert_many(documents).await.unwrap();
    }
    db.run_command(doc! {"create": "seen", "viewOn": "plain"}).await.unwrap();
    db.run_command(doc! {"create": "series", "timeseries": {"timeField": "at"}}).await.unwrap();
    db.documents("series").insert_one(doc! {"at": DateTime::now()}).await.unwrap();

    let worker = capture(&db, json!({})).await;
    for name in kinds.iter().map(|kind| kind.get_str("create").unwrap()) {
        let events = events(&worker.tail(&db.topic(name)).await);
        let mut found: Vec<_> = events.iter().map(|event| event["fullDocument"]["n"].as_i64().unwrap()).collect();
        found.sort_unstable();
        assert!(found == Vec::from_iter(0..COUNT), "{name} has {} documents", found.len());
    }
    let listed = offset(&worker).await["collections"].to_string();
    assert!(!listed.contains("seen") && !listed.contains("series") && !listed.contains("system"), "{listed}");
}

#[tokio::test]
async fn a_copy_under_writes_goes_on_after_a_kill() {
    const COUNT: i32 = 8000;
    let db = MongoDatabase::new().await;
    fill(&db, "items", 0..COUNT).await;
    let mut worker = braked_worker(&db).await;
    let writer = Writer::start(&db, "items", COUNT);
    worker.create(SOURCE, config(&db, json!({}))).await;
    wait_for_brake(&worker, SOURCE).await;
    let stalled = offset(&worker).await;
    assert!(stalled["copying"] == true && stalled["collections"].to_string().contains("from"), "{stalled}");

    worker.restart().await;
    release_brake(&worker).await;
    wait_for_stream(&worker).await;
    writer.stop().await;
    let events = converge(&worker, &db, "items").await;
    assert_eq!(events.iter().filter(|event| id_of(event) % 2 == 0).count(), COUNT as usize / 2);
}

#[tokio::test]
async fn a_copy_pipeline_is_for_the_raw_topic_alone() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "items", 0..3000).await;
    let stages = r#"[{"$match": {"_id": {"$in": [5, 2995]}}}]"#;
    publish(&worker, &db, "items", json!({"contracts.raw": "true", "startup.mode.copy.existing.pipeline": stages}))
        .await;
    assert_eq!(converge_contract(&worker, &db, 1, "items").await.len(), 3000);
    let mut raw = summary(&worker.tail(&db.topic("items")).await);
    raw.sort();
    assert_eq!(raw, ["copy 2995", "copy 5"]);
}

#[tokio::test]
async fn a_copy_marks_its_end_and_is_repeated_only_if_asked() {
    let (db, mut worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    fill(&db, "a", 0..2100).await;
    fill(&db, "b", 0..3).await;
    db.create_collection("empty").await.unwrap();
    let in_mode = |mode: &str| db.debezium_config(json!({"snapshot.mode": mode}));
    worker.create(SOURCE, in_mode("initial_only")).await;
    wait_for_stream(&worker).await;
    let mut ends = Vec::new();
    for collection in ["a", "b"] {
        let mut records = worker.tail(&db.topic(collection)).await;
        ends.push(records.pop().unwrap()["value"]["source"]["snapshot"].clone());
        assert!(records.iter().all(|record| record["value"]["source"]["snapshot"] == "true"));
    }
    assert!(ends == ["true", "last"] || ends == ["last", "true"], "{ends:?}");

    db.documents("b").delete_one(doc! {"_id": 0}).await.unwrap();
    worker.restart().await;
    worker.put_connector(SOURCE, in_mode("always")).await.success();
    let records = worker.wait_for_records(&db.topic("b"), 6).await;
    let operations: Vec<_> = records.iter().filter_map(|record| record["value"]["op"].as_str()).collect();
    assert_eq!(operations, ["r", "r", "r", "r", "r", "d"]);
}

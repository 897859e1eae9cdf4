use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, DateTime};

use super::*;

#[tokio::test]
async fn an_event_over_16_mb_arrives_whole_and_once() {
    let db = MongoDatabase::new().await;
    db.enable_images("items").await;
    fill(&db, "items", [1]).await;
    let mut worker = capture(&db, json!({"change.stream.full.document": "required"})).await;
    worker.stop_connector(SOURCE).await;
    fill(&db, "items", [2]).await;
    db.documents("items").update_one(doc! {"_id": 1}, doc! {"$set": {"pad": "y".repeat(9 << 20)}}).await.unwrap();
    worker.resume_connector(SOURCE).await;
    let end = now(&db).await;
    worker.eventually("the large event", async || stored_time(&worker).await >= end).await;

    worker.restart().await;
    fill(&db, "items", [3]).await;
    let records = worker.wait_for_records(&db.topic("items"), 4).await;
    assert_eq!(summary(&records), ["copy 1", "insert 2", "update 1", "insert 3"]);
    let large = &events(&records)[2];
    let fields: Vec<_> = large.as_object().unwrap().keys().collect();
    let usual =
        ["_id", "operationType", "clusterTime", "wallTime", "fullDocument", "ns", "documentKey", "updateDescription"];
    assert_eq!(fields, usual);
    for part in [&large["fullDocument"], &large["updateDescription"]["updatedFields"]] {
        assert_eq!(part["pad"].as_str().unwrap().len(), 9 << 20);
    }
}

#[tokio::test]
async fn our_look_ups_equal_the_servers_even_of_a_deleted_document() {
    let db = MongoDatabase::new().await;
    fill(&db, "items", 0..300).await;
    let worker = capture(&db, json!({"startup.mode": "latest"})).await;
    let by_server = json!({"startup.mode": "latest", "topic.prefix": "server", "pipeline": r#"[{"$match": {}}]"#});
    worker.create("server", config(&db, by_server)).await;
    let has_offset = async || worker.get("/connectors/server/offsets").await.success()["offsets"] != json!([]);
    worker.eventually("the second source", has_offset).await;
    for name in [SOURCE, "server"] {
        worker.stop_connector(name).await;
    }
    count_up(&db, "items", doc! {}).await;
    count_up(&db, "items", doc! {"_id": 2}).await;
    db.documents("items").delete_one(doc! {"_id": 1}).await.unwrap();
    for name in [SOURCE, "server"] {
        worker.resume_connector(name).await;
    }

    let ours = worker.wait_for_records(&db.topic("items"), 302).await;
    let servers = worker.wait_for_records(&format!("server.{}.items", db.name()), 302).await;
    assert_eq!(ours.len(), 302);
    ours.iter().zip(&servers).for_each(|(ours, servers)| assert_eq!(ours["value"], servers["value"]));
    let of_deleted: Vec<_> = events(&ours).into_iter().filter(|event| id_of(event) == 1).collect();
    assert_eq!(
        (of_deleted[0].get("fullDocument"), &of_deleted[1]["operationType"]),
        (Some(&Value::Null), &json!("delete"))
    );
}

#[tokio::test]
async fn look_ups_of_documents_that_overflow_a_reply_are_complete() {
    let (db, worker) = tokio::join!(MongoDatabase::new(), Worker::start(LogKind::Embedded));
    let documents = (0..6).map(|id| doc! {"_id": id, "n": 0, "pad": "x".repeat(4 << 20)});
    db.documents("items").insert_many(documents).await.unwrap();
    publish(&worker, &db, "items", json!({})).await;
    worker.stop_connector(SOURCE).await;
    count_up(&db, "items", doc! {}).await;
    worker.resume_connector(SOURCE).await;
    assert_eq!(converge_contract(&worker, &db, 1, "items").await.len(), 12);
}

#[tokio::test]
async fn awkward_values_stay_exact_in_the_copy_and_the_stream() {
    let db = MongoDatabase::new().await;
    let id = Binary { subtype: BinarySubtype::Uuid, bytes: vec![7; 16] };
    let year_zero = DateTime::from_millis(-62_167_219_200_000);
    db.documents("items").insert_one(doc! {"_id": id, "score": f64::NEG_INFINITY, "born": year_zero}).await.unwrap();
    let canonical = "com.mongodb.kafka.connect.source.json.formatter.ExtendedJson";
    let worker = capture(&db, json!({"output.json.formatter": canonical})).await;
    db.documents("items").update_one(doc! {}, doc! {"$set": {"seen": true}}).await.unwrap();
    for event in events(&worker.wait_for_records(&db.topic("items"), 2).await) {
        let document = &event["fullDocument"];
        assert_eq!(document["_id"], json!({"$binary": {"base64": "BwcHBwcHBwcHBwcHBwcHBw==", "subType": "04"}}));
        assert_eq!(document["score"], json!({"$numberDouble": "-Infinity"}));
        assert_eq!(document["born"], json!({"$date": {"$numberLong": "-62167219200000"}}));
    }
}

#[tokio::test]
async fn a_restart_resumes_inside_a_transaction() {
    const COUNT: i64 = 6000;
    let db = MongoDatabase::new().await;
    db.create_collection("items").await.unwrap();
    let mut worker = braked_worker(&db).await;
    publish(&worker, &db, "items", json!({"contracts.raw": "true"})).await;
    let mut session = db.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    // The token of a 64-bit `_id` has type bits, and that of a 32-bit one has none.
    let documents = (0..COUNT).map(|id| doc! {"_id": id, "n": 0, "pad": "x".repeat(400)});
    db.documents("items").insert_many(documents).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();
    wait_for_brake(&worker, SOURCE).await;
    assert!((1..COUNT).contains(&offset(&worker).await["count"].as_i64().unwrap()));

    worker.restart().await;
    release_brake(&worker).await;
    let raw = events(&worker.wait_for_records(&db.topic("items"), COUNT as usize).await);
    assert!(raw.iter().map(id_of).eq(0..COUNT));
    let records = worker.tail(&format!("{}.v1", db.name())).await;
    assert!(records.len() == COUNT as usize && records.iter().map(position).is_sorted_by(|one, next| one < next));
}

#[tokio::test]
async fn a_cursor_that_the_server_gave_up_during_a_stall_is_opened_again() {
    let db = MongoDatabase::new().await;
    let worker = braked_worker(&db).await;
    worker.create(SOURCE, config(&db, json!({}))).await;
    wait_for_stream(&worker).await;
    fill(&db, "items", 0..8000).await;
    wait_for_brake(&worker, SOURCE).await;

    let own = doc! {"type": "idleCursor", "ns": format!("{}.$cmd.aggregate", db.name())};
    let stages = [doc! {"$currentOp": {"idleCursors": true, "allUsers": true}}, doc! {"$match": own}];
    let kill = async || {
        let idle = db.client().database("admin").aggregate(stages.clone()).await.ok()?.try_next().await.ok()??;
        let id = idle.get_document("cursor").ok()?.get_i64("cursorId").ok()?;
        let reply = db.run_command(doc! {"killCursors": "$cmd.aggregate", "cursors": [id]}).await.ok()?;
        reply.get_array("cursorsKilled").ok()?.first().cloned()
    };
    worker.eventually("the stream's cursor to be killed", kill).await;
    release_brake(&worker).await;
    assert!(converge(&worker, &db, "items").await.iter().map(id_of).eq(0..8000));
}

#[tokio::test]
async fn a_failing_pipeline_does_not_quote_the_document() {
    let db = MongoDatabase::new().await;
    let pipeline = "[{$set: {pin: {$toInt: '$fullDocument.pin'}}}]";
    let worker = capture(&db, json!({"pipeline": pipeline})).await;
    db.documents("items").insert_one(doc! {"pin": "private"}).await.unwrap();
    let trace = worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["Failed to parse number", "ConversionFailure"]);
    assert!(!trace.contains("private") && !worker.log().contains("private"), "{trace}");
}

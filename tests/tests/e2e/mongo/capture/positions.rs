use lockgate_tests::{Mongo, MongoOptions};

use super::*;

#[tokio::test]
async fn an_idle_position_outlives_the_oplog_and_a_lost_one_fails_loudly() {
    let db = Mongo::start(MongoOptions::default()).await.database().await;
    fill(&db, "quiet", [1, 2]).await;
    let mut worker = Worker::start(LogKind::Embedded).await;
    let with_raw = |mode: &str| json!({"contracts": db.name(), "contracts.raw": "true", "collection": "quiet", "startup.mode": mode});
    publish(&worker, &db, "quiet", with_raw("copy_existing")).await;
    fill(&db, "quiet", [3]).await;
    fill(&db, "busy", 0..100).await;
    catch_up(&worker, &db).await;
    db.server().roll_oplog().await;
    catch_up(&worker, &db).await;
    worker.restart().await;
    fill(&db, "quiet", [4]).await;
    assert_eq!(
        summary(&worker.wait_for_records(&db.topic("quiet"), 4).await),
        ["copy 1", "copy 2", "insert 3", "insert 4"]
    );

    worker.stop_connector(SOURCE).await;
    db.documents("quiet").delete_one(doc! {"_id": 1}).await.unwrap();
    fill(&db, "quiet", [5]).await;
    db.server().roll_oplog().await;
    worker.resume_connector(SOURCE).await;
    let ways_out = ["position is lost", "the oplog no longer reaches", "when_needed", "DELETE /connectors"];
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &ways_out);
    assert_eq!(worker.tail(&db.topic("quiet")).await.len(), 4);

    worker.put_connector(SOURCE, config(&db, with_raw("when_needed"))).await.success();
    wait_for_warning(&worker, "copied again").await;
    converge_contract(&worker, &db, 1, "quiet").await;
    assert_eq!(summary(&worker.tail(&db.topic("quiet")).await)[4..], ["copy 2", "copy 3", "copy 4", "copy 5"]);
}

#[tokio::test]
async fn a_copy_that_outlasts_the_oplog_fails_loudly() {
    let db = Mongo::start(MongoOptions::default()).await.database().await;
    fill(&db, "items", 0..6000).await;
    let worker = braked_worker(&db).await;
    worker.create(SOURCE, config(&db, json!({}))).await;
    wait_for_brake(&worker, SOURCE).await;
    count_up(&db, "items", doc! {"_id": 0}).await;
    db.server().roll_oplog().await;
    release_brake(&worker).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["position is lost", "copy", "replSetResizeOplog"]);
}

#[tokio::test]
async fn a_position_from_another_deployment_is_not_streamed_from() {
    let (db, elsewhere) = tokio::join!(MongoDatabase::new(), Mongo::start(MongoOptions::default()));
    let lookalike = elsewhere.client().database(db.name());
    lookalike.collection("items").insert_one(doc! {"_id": 1}).await.unwrap();
    fill(&db, "items", [1]).await;
    let (worker, clock) = tokio::join!(capture(&db, json!({})), elsewhere.database());
    for (id, cause) in [(2, "none of the captured collections"), (3, "does not hold the last change")] {
        worker.stop_connector(SOURCE).await;
        let stored = stored_time(&worker).await;
        worker.eventually("the other clock to pass it", async || now(&clock).await > stored).await;
        worker.put_connector(SOURCE, config(&db, json!({"connection.uri": elsewhere.uri()}))).await.success();
        worker.resume_connector(SOURCE).await;
        assert_mentions(&worker.wait_for_failure(SOURCE).await, &[cause, "another deployment"]);

        worker.put_connector(SOURCE, config(&db, json!({}))).await.success();
        fill(&db, "items", [id]).await;
        assert_eq!(converge(&worker, &db, "items").await.len(), id as usize);
    }
}

#[tokio::test]
async fn a_start_in_the_past_begins_with_that_very_time() {
    let db = MongoDatabase::new().await;
    fill(&db, "items", [1]).await;
    let reply = db.run_command(doc! {"insert": "items", "documents": [{"_id": 2}]}).await.unwrap();
    let time = reply.get_document("opTime").unwrap().get_timestamp("ts").unwrap();
    let time = json!({"$timestamp": {"t": time.time, "i": time.increment}}).to_string();
    let changes = json!({"startup.mode": "timestamp", "startup.mode.timestamp.start.at.operation.time": time});
    let worker = capture(&db, changes).await;
    assert_eq!(summary(&worker.wait_for_records(&db.topic("items"), 1).await), ["insert 2"]);
}

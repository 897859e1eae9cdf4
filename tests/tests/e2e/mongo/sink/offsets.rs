//! The sink's offsets, which are its consumer group's.

use futures_util::join;
use mongodb::bson::doc;

use super::*;

#[tokio::test]
async fn a_stopped_sink_reads_from_the_start_after_a_reset() {
    let reset = async |log: LogKind| {
        let (worker, source, copy) = tokio::join!(Worker::start(log), MongoDatabase::new(), MongoDatabase::new());
        source.documents(COLLECTION).insert_one(doc! {"_id": 1}).await.unwrap();
        worker.create("source", source.mongo_kafka_config(json!({"startup.mode": "copy_existing"}))).await;
        let (name, topic) = (unique("sink"), source.topic(COLLECTION));
        let options = json!({"topics": topic, "collection": COLLECTION});
        worker.create(&name, copy.sink_config(amend(handler("mongodb.ChangeStreamHandler"), options))).await;
        let path = format!("/connectors/{name}/offsets");
        let has_passed = async || {
            let entry = worker.get(&path).await.expect(200)["offsets"][0].clone();
            entry["partition"] == json!({"kafka_topic": topic, "kafka_partition": 0})
                && entry["offset"]["kafka_offset"].as_i64() >= Some(1)
        };
        worker.eventually("the offsets", &has_passed).await;
        assert!(worker.delete(&path).await.refusal(400).contains("stop the connector first"));

        worker.stop_connector(&name).await;
        copy.documents(COLLECTION).drop().await.unwrap();
        for _ in 0..2 {
            worker.delete(&path).await.expect(200);
            assert_eq!(worker.get(&path).await.expect(200), json!({"offsets": []}));
        }
        worker.resume_connector(&name).await;
        worker.eventually("the offsets again", &has_passed).await;
        assert_stored(&copy, COLLECTION, &[doc! {"_id": 1}]).await;
    };
    join!(reset(LogKind::Embedded), reset(LogKind::Kafka));
}

#[tokio::test]
async fn tasks_share_the_partitions_and_hand_them_over() {
    let worker = worker().await;
    let feed = Feed::with(&worker, MongoDatabase::new().await, 4).await;
    for (round, tasks) in [3, 2].into_iter().enumerate() {
        let document = |id| (json!({"_id": id}).to_string(), json!({"round": round}).to_string());
        feed.sink(keyed(json!({"tasks.max": tasks}))).await;
        feed.send((0..200).map(document)).await;
        let written =
            async || feed.db.documents(COLLECTION).count_documents(doc! {"round": round as i32}).await.unwrap();
        worker.eventually("the documents", async || written().await == 200).await;
    }
}

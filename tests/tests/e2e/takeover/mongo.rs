use lockgate_tests::{Kafka, LogKind, MongoDatabase, Original, Worker};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::{Load, create, import, move_back, start_connect, values, wait_for_all};

fn id(value: &Value) -> u64 {
    serde_json::from_str::<Value>(value["after"].as_str().unwrap()).unwrap()["_id"].as_u64().unwrap()
}

#[tokio::test]
async fn a_source_moves_from_debezium_and_back_under_load() {
    let (connect, worker, shop) =
        tokio::join!(start_connect(Original::DebeziumMongo, &[]), Worker::start(LogKind::Kafka), MongoDatabase::new());
    let (name, topic, load) = (shop.name(), shop.topic("items"), Load::default());
    let write = async |number: u64| _ = shop.documents("items").insert_one(doc! {"_id": number as i32}).await.unwrap();
    write(0).await;
    Kafka::shared().await.create_topic(&topic, 1, &[]).await;
    create(&connect, name, shop.debezium_config(json!({}))).await;
    connect.eventually("the snapshot", async || values(&topic).await.len() == 1).await;

    let goes_on = async |side| wait_for_all(side, &topic, load.last() + 5, id).await;
    let story = async {
        goes_on(&connect).await;
        import(&worker, connect.url(), &["--move"]).await.success();
        goes_on(&worker).await;
        move_back(&worker, &connect, name).await;
        goes_on(&connect).await;
        load.end();
    };
    tokio::join!(load.write(write), story);
    let counts = wait_for_all(&connect, &topic, load.last(), id).await;
    assert_eq!(counts.iter().find(|(_, count)| **count > 1), None, "nothing is copied or published again");
}

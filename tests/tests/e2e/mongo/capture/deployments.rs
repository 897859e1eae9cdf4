use lockgate_tests::{Mongo, MongoOptions};

use super::*;

#[tokio::test]
async fn the_position_survives_step_downs_and_an_edited_host_list() {
    let mongo = Mongo::start(MongoOptions { members: 2, ..MongoOptions::default() }).await;
    let db = mongo.database().await;
    fill(&db, "items", 0..6000).await;
    let worker = braked_worker(&db).await;
    worker.create(SOURCE, config(&db, json!({}))).await;
    wait_for_brake(&worker, SOURCE).await;
    mongo.step_down().await;
    fill(&db, "later", 0..100).await;
    release_brake(&worker).await;
    worker.wait_for_records(&db.topic("later"), 100).await;
    mongo.step_down().await;
    fill(&db, "later", 100..200).await;
    worker.wait_for_records(&db.topic("later"), 200).await;

    worker.stop_connector(SOURCE).await;
    fill(&db, "later", 200..300).await;
    let one_host = format!("mongodb://{}/?replicaSet=rs&readPreference=secondary", mongo.hosts()[1]);
    worker.put_connector(SOURCE, config(&db, json!({"connection.uri": one_host}))).await.success();
    worker.resume_connector(SOURCE).await;
    count_up(&db, "items", doc! {"_id": 0}).await;
    assert_eq!(converge(&worker, &db, "items").await.len(), 6001);
    assert!(converge(&worker, &db, "later").await.iter().map(id_of).eq(0..300));
}

#[tokio::test]
async fn the_read_role_is_enough_and_a_missing_one_is_named() {
    let mongo = Mongo::start(MongoOptions { access_control: true, ..MongoOptions::default() }).await;
    let (db, mut worker) = tokio::join!(mongo.database(), Worker::start(LogKind::Embedded));
    fill(&db, "items", 0..2500).await;
    db.run_command(doc! {"createUser": "reader", "pwd": "reader's secret", "roles": []}).await.unwrap();
    let uri = mongo.uri_of("reader", "reader's secret", db.name());
    let refusal = async |changes| worker.put_connector(SOURCE, config(&db, changes)).await.refusal(400);
    let grant = format!(r#"grantRolesToUser("reader", [{{role: "read", db: "{}"}}])"#, db.name());
    assert_mentions(&refusal(json!({"connection.uri": uri})).await, &[&grant]);
    assert_mentions(&refusal(json!({"connection.uri": mongo.anonymous_uri()})).await, &["asks for a login"]);
    db.run_command(doc! {"grantRolesToUser": "reader", "roles": ["read"]}).await.unwrap();
    assert_mentions(
        &refusal(json!({"connection.uri": uri, "database": null})).await,
        &["readAnyDatabase", "set database"],
    );

    publish(&worker, &db, "items", json!({"connection.uri": uri})).await;
    count_up(&db, "items", doc! {"_id": 1}).await;
    converge_contract(&worker, &db, 1, "items").await;
    worker.restart().await;
    worker.put_contract(contract(&db, "items", 2)).await.success();
    converge_contract(&worker, &db, 2, "items").await;
}

#[tokio::test]
async fn a_sharded_collection_is_captured_through_mongos() {
    const COUNT: i32 = 3000;
    let mongo = Mongo::start(MongoOptions { sharded: true, ..MongoOptions::default() }).await;
    let (db, mut worker) = tokio::join!(mongo.database(), Worker::start(LogKind::Embedded));
    let admin = db.client().database("admin");
    admin.run_command(doc! {"enableSharding": db.name(), "primaryShard": "shard0"}).await.unwrap();
    fill(&db, "items", 0..COUNT).await;
    // What is moved stays on its first shard for a while, as orphans.
    for (collection, key, middle) in [("items", "_id", COUNT / 2), ("twins", "at.shard", 1)] {
        let name = format!("{}.{collection}", db.name());
        admin.run_command(doc! {"shardCollection": &name, "key": {key: 1}}).await.unwrap();
        admin.run_command(doc! {"split": &name, "middle": {key: middle}}).await.unwrap();
        admin.run_command(doc! {"moveChunk": &name, "find": {key: middle}, "to": "shard1"}).await.unwrap();
    }
    let twins = (0..200).map(|n| doc! {"_id": n / 2, "at": {"shard": n % 2}, "n": n % 2 * 10});
    db.documents("twins").insert_many(twins).await.unwrap();

    let writer = Writer::start(&db, "items", COUNT);
    publish(&worker, &db, "items", json!({"contracts.raw": "true"})).await;
    worker.restart().await;
    writer.stop().await;
    let raw = converge(&worker, &db, "items").await;
    assert_eq!(raw.iter().filter(|event| id_of(event) % 2 == 0).count(), COUNT as usize / 2);
    converge_contract(&worker, &db, 1, "items").await;
    worker.put_contract(contract(&db, "items", 2)).await.success();
    converge_contract(&worker, &db, 2, "items").await;

    // Two documents with one `_id` are both copied, and each is looked up by its own shard key.
    count_up(&db, "twins", doc! {"_id": 7}).await;
    let twins = events(&worker.wait_for_records(&db.topic("twins"), 202).await);
    for update in &twins[twins.len() - 2..] {
        assert_eq!(update["fullDocument"]["n"], update["updateDescription"]["updatedFields"]["n"], "{update}");
    }
    let copied = twins.iter().filter(|event| event["operationType"] == "insert");
    assert_eq!(
        copied.map(|event| event["fullDocument"].to_string()).collect::<std::collections::BTreeSet<_>>().len(),
        200
    );

    fill(&db, "next", 0..50).await;
    rename(&db, "next", "items").await;
    converge_contract(&worker, &db, 2, "items").await;
    db.drop().await.unwrap();
    converge_contract(&worker, &db, 2, "items").await;

    // A database that does not exist yet is on no shard.
    let later = mongo.database().await;
    worker.delete(&format!("/connectors/{SOURCE}")).await.expect(204);
    worker.create("later", config(&later, json!({}))).await;
    let has_offset = async || worker.get("/connectors/later/offsets").await.success()["offsets"] != json!([]);
    worker.eventually("the second source", has_offset).await;
    fill(&later, "items", [1]).await;
    assert_eq!(summary(&worker.wait_for_records(&later.topic("items"), 1).await), ["insert 1"]);
}

#[tokio::test]
async fn a_document_that_moves_to_another_shard_is_not_lost() {
    const COUNT: i32 = 20;
    let mongo = Mongo::start(MongoOptions { sharded: true, ..MongoOptions::default() }).await;
    let (db, worker) = tokio::join!(mongo.database(), Worker::start(LogKind::Embedded));
    let (admin, name) = (db.client().database("admin"), format!("{}.items", db.name()));
    admin.run_command(doc! {"enableSharding": db.name(), "primaryShard": "shard0"}).await.unwrap();
    admin.run_command(doc! {"shardCollection": &name, "key": {"n": 1}}).await.unwrap();
    admin.run_command(doc! {"split": &name, "middle": {"n": 1}}).await.unwrap();
    admin.run_command(doc! {"moveChunk": &name, "find": {"n": 1}, "to": "shard1"}).await.unwrap();
    let items = db.documents("items");
    items.insert_many((0..COUNT).map(|id| doc! {"_id": id, "n": id % 2})).await.unwrap();
    publish(&worker, &db, "items", json!({"contracts.raw": "true"})).await;

    // The shards race to log a move, so in most runs some of these end with their delete.
    for id in 0..COUNT {
        items.update_one(doc! {"_id": id, "n": id % 2}, doc! {"$set": {"n": 1 - id % 2}}).await.unwrap();
    }
    let mut session = db.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    items.delete_one(doc! {"_id": 0, "n": 1}).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();
    converge_contract(&worker, &db, 1, "items").await;
    converge(&worker, &db, "items").await;
}

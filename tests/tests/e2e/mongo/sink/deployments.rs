//! Large documents, outages, privileges and shards.

use lockgate_tests::{Mongo, MongoOptions, same_documents};
use mongodb::bson::doc;

use super::*;

/// Has the server mistreat the next write command of the client with this `appName`.
async fn fail_next(mongo: &Mongo, app: &str, how: Document) {
    let mut data = doc! {"failCommands": ["insert", "update"], "appName": app};
    data.extend(how);
    let command = doc! {"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": data};
    mongo.client().database("admin").run_command(command).await.unwrap();
}

#[tokio::test]
async fn a_document_of_16_mib_is_inserted_and_replaced() {
    let (worker, source, copy) =
        tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new(), MongoDatabase::new());
    let full = |letter: &str| doc! {"_id": 1, "s": letter.repeat((16 << 20) - bson(&doc! {"_id": 1, "s": ""}).len())};
    source.documents(COLLECTION).insert_many([doc! {"_id": 0}, full("a"), doc! {"_id": 2}]).await.unwrap();
    let options = json!({
        "startup.mode": "copy_existing", "publish.full.document.only": "true", "output.format.value": "bson",
        "key.converter": STRING, "value.converter": BYTES,
    });
    worker.create("source", source.mongo_kafka_config(options)).await;
    let options = json!({"topics": source.topic(COLLECTION), "collection": COLLECTION, "key.converter": STRING, "value.converter": BYTES});
    copy.documents("replaced").insert_one(full("b")).await.unwrap();
    for collection in [COLLECTION, "replaced"] {
        worker.create(collection, copy.sink_config(amend(options.clone(), json!({"collection": collection})))).await;
        let arrived = async || {
            copy.documents(collection)
                .count_documents(doc! {"$or": [{"s": {"$exists": false}}, {"s": {"$lt": "b"}}]})
                .await
                .unwrap()
                == 3
        };
        worker.eventually(collection, arrived).await;
        same_documents(&source, COLLECTION, &copy, collection).await.unwrap();
    }
}

#[tokio::test]
async fn outages_are_waited_out_with_only_the_read_write_role() {
    let options = MongoOptions { access_control: true, ..Default::default() };
    let (worker, mongo) = tokio::join!(worker(), Mongo::start(options));
    let feed = Feed::with(&worker, mongo.database().await, 1).await;
    feed.db.run_command(doc! {"createUser": "sink", "pwd": "sink-password", "roles": ["readWrite"]}).await.unwrap();
    let uri = format!("{}&appName=sink", mongo.uri_of("sink", "sink-password", feed.db.name()));
    let options = json!({"connection.uri": &uri, "errors.tolerance": "all"});
    feed.sink(options.clone()).await;
    let faults = [
        doc! {"closeConnection": true},
        doc! {"errorCode": 10107},
        doc! {"writeConcernError": {"code": 64, "errmsg": "waiting for replication timed out"}},
    ];
    for (n, fault) in faults.into_iter().enumerate() {
        fail_next(&mongo, "sink", fault).await;
        feed.send_values([json!({"n": n})]).await;
        assert_eq!(feed.documents().await.len(), n + 1);
    }

    // A write that the server still holds when its task ends must not land on a newer one.
    fail_next(&mongo, "sink", doc! {"blockConnection": true, "blockTimeMS": 600_000}).await;
    feed.send_values([r#"{"_id": 1, "n": "old"}"#]).await;
    let admin = mongo.client().database("admin");
    let held = eventually("the write to be held", async || {
        let running =
            admin.run_command(doc! {"currentOp": 1, "appName": "sink", "command.insert": COLLECTION}).await.unwrap();
        running.get_array("inprog").unwrap().first().and_then(|operation| operation.as_document()?.get("opid").cloned())
    })
    .await;
    feed.sink(amend(options, json!({"max.batch.size": "100"}))).await;
    eventually("the new task to wait", async || worker.status(&feed.name).await.to_string().contains("still running"))
        .await;
    admin.run_command(doc! {"killOp": 1, "op": held}).await.unwrap();
    assert_eq!(feed.documents().await.len(), 4);
    assert!(worker.try_tail(&format!("{}.dead-letters", feed.name)).await.unwrap_or_default().is_empty());

    feed.sink(json!({"connection.uri": uri, "database": "another"})).await;
    feed.send_values([r#"{"card": "s3cret"}"#]).await;
    let trace = feed.fails_with(&["collection another.docs", "readWrite"]).await;
    assert!(!trace.contains("s3cret"), "{trace}");
}

#[tokio::test]
async fn a_sharded_collection_has_each_id_once_when_shard_keys_change() {
    let (worker, mongo) = tokio::join!(worker(), Mongo::start(MongoOptions { sharded: true, ..Default::default() }));
    let feed = Feed::with(&worker, mongo.database().await, 1).await;
    let shard = doc! {"shardCollection": format!("{}.{COLLECTION}", feed.db.name()), "key": {"zone": "hashed"}};
    mongo.client().database("admin").run_command(shard).await.unwrap();
    let event = |kind: &str, id: i32, old_zone: i32, zone: i32, n: i32| {
        let document = json!({"_id": id, "zone": zone, "n": n});
        json!({"operationType": kind, "documentKey": {"zone": old_zone, "_id": id}, "fullDocument": document})
    };
    feed.send_values((0..12).map(|id| event("insert", id, id, id, 0))).await;
    feed.sink(handler("mongodb.ChangeStreamHandler")).await;
    feed.drained().await;
    feed.send_values((0..12).map(|id| event("update", id, id, id, 1))).await;
    feed.holds(&(0..12).map(|id| doc! {"_id": id, "zone": id, "n": 1}).collect::<Vec<_>>()).await;
    let described = |id: i32| {
        let description = json!({"updatedFields": {"n": 2, "zone": id + 100}, "removedFields": []});
        json!({"operationType": "update", "documentKey": {"zone": id, "_id": id}, "updateDescription": description})
    };
    let change = |id: i32| match id {
        0..5 => event("update", id, id, id + 100, 2),
        5..10 => described(id),
        _ => event("delete", id, id, id, 2),
    };
    feed.send_values((0..12).map(change)).await;
    feed.holds(&(0..10).map(|id| doc! {"_id": id, "zone": id + 100, "n": 2}).collect::<Vec<_>>()).await;
    feed.replays_alike().await;
}

#[tokio::test]
async fn a_measurement_that_no_majority_has_is_not_taken_for_delivered() {
    let (worker, mongo) = tokio::join!(worker(), Mongo::start(MongoOptions::default()));
    let feed = Feed::with(&worker, mongo.database().await, 1).await;
    let measurement = || [r#"{"at": {"$date": 0}}"#];
    feed.send_values(measurement()).await;
    feed.sink(json!({"connection.uri": format!("{}&wtimeoutMS=200", mongo.uri()), "timeseries.timefield": "at"})).await;
    feed.drained().await;
    let admin = mongo.client().database("admin");
    let hold_majority = async |mode: &str| {
        admin.run_command(doc! {"configureFailPoint": "disableSnapshotting", "mode": mode}).await.unwrap();
    };
    hold_majority("alwaysOn").await;
    feed.send_values(measurement()).await;
    let waits = async || worker.status(&feed.name).await.to_string().contains("a majority has yet to confirm");
    eventually("the next task to wait", waits).await;
    hold_majority("off").await;
    feed.db.documents("other").insert_one(doc! {}).await.unwrap();
    assert_eq!(feed.documents().await.len(), 2);
}

#[tokio::test]
async fn a_frozen_server_is_an_outage() {
    let (worker, mongo) = tokio::join!(worker(), Mongo::start(MongoOptions::default()));
    let feed = Feed::with(&worker, mongo.database().await, 1).await;
    feed.sink(json!({"connection.uri": format!("{}&heartbeatFrequencyMS=500&connectTimeoutMS=3000", mongo.uri())}))
        .await;
    feed.send_values([r#"{"_id": 1}"#]).await;
    feed.holds(&[doc! {"_id": 1}]).await;
    let server = mongo.primary().await;
    server.signal(libc::SIGSTOP);
    feed.send_values([r#"{"_id": 2}"#]).await;
    eventually("the outage", async || worker.log().contains("trying again")).await;
    server.signal(libc::SIGCONT);
    feed.holds(&[doc! {"_id": 1}, doc! {"_id": 2}]).await;
}

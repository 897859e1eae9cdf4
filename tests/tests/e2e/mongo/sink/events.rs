//! The handlers for MongoDB's change events, in both dialects.

use futures_util::{StreamExt, TryStreamExt, join};
use lockgate_tests::same_documents;
use mongodb::bson::{Bson, doc};

use super::*;

const CHANGES: &str = "mongodb.ChangeStreamHandler";

/// Runs `updates` on a document of a new database, and returns that with the server's own events.
async fn recorded(expanded: bool, first: Document, updates: Vec<Bson>) -> (MongoDatabase, Vec<(Vec<u8>, Vec<u8>)>) {
    let source = MongoDatabase::new().await;
    source.create_collection(COLLECTION).await.unwrap();
    let documents = source.documents(COLLECTION);
    let stream = documents.watch().show_expanded_events(expanded).await.unwrap().with_type::<RawDocumentBuf>();
    documents.insert_one(first).await.unwrap();
    for update in &updates {
        let reply = source.run_command(doc! {"update": COLLECTION, "updates": [{"q": {}, "u": update}]}).await.unwrap();
        assert_eq!(reply.get_i32("nModified").ok(), Some(1), "{update}: {reply}");
    }
    let events = stream.take(1 + updates.len()).map_ok(|event| (Vec::new(), event.into_bytes())).try_collect().await;
    (source, events.unwrap())
}

fn set_field(name: &str, value: i32) -> Bson {
    vec![doc! {"$replaceWith": {"$setField": {"field": {"$literal": name}, "input": "$$ROOT", "value": value}}}].into()
}

#[tokio::test]
async fn update_descriptions_give_the_source_s_bytes() {
    let worker = worker().await;
    // The padding makes the server describe a pipeline's changes, and not replace the document.
    let first = doc! {"_id": {"k": 1}, "pad": "x".repeat(900), "list": [1, 2, 3, {"a": 1}], "sub": {"0": 1}, "a": {"b": 1}, "gone": 1};
    let updates = vec![
        doc! {"$set": {"m": 1, "n": "$pad"}, "$unset": {"gone": 1}}.into(),
        doc! {"$set": {"sub.0": 2, "list.3.b": 2, "list.6": 7, "new.deep": 1}}.into(),
        vec![doc! {"$set": {"list": {"$slice": ["$list", 4]}, "z": 1, "y": 2}}].into(),
        doc! {"$push": {"list": 5}, "$rename": {"m": "o"}}.into(),
        set_field("a.b", 5),
        set_field("$price", 6),
        doc! {"$set": {"a.b": 2, "10": 1, "9": 1}, "$unset": {"sub.0": 1}}.into(),
    ];
    let (source, events) = recorded(true, first, updates).await;
    let applied = async |one_by_one: bool| {
        let feed = Feed::new(&worker).await;
        // A unique index keeps the sink from folding them.
        if one_by_one {
            feed.make_unique("pad").await;
        }
        feed.send(events.clone()).await;
        feed.sink(amend(handler(CHANGES), json!({"value.converter": BYTES}))).await;
        feed.replays_alike().await;
        same_documents(&source, COLLECTION, &feed.db, COLLECTION).await.unwrap();
    };
    join!(applied(false), applied(true));
}

#[tokio::test]
async fn many_mixed_changes_are_folded_to_the_source_s_bytes() {
    let (worker, source) = tokio::join!(worker(), MongoDatabase::new());
    source.create_collection(COLLECTION).await.unwrap();
    let mut stream = source.documents(COLLECTION).watch().await.unwrap().with_type::<RawDocumentBuf>();
    let mut state = 7_u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((state >> 33) % below) as i32
    };
    for round in 0..8 {
        let mut statement = |n: i32| {
            let (update, upsert) = match random(5) {
                0 | 1 => (doc! {"n": n, "sub": {"a": 0}, "list": [0]}, true),
                2 => (doc! {"$inc": {"n": 1}, "$set": {format!("f{}", random(3)): n}}, false),
                3 => (doc! {"$push": {"list": n}, "$set": {format!("sub.f{}", random(3)): n}}, false),
                _ => (doc! {"$unset": {format!("f{}", random(3)): 1, "sub.a": 1}}, false),
            };
            doc! {"q": {"_id": random(600)}, "u": update, "upsert": upsert}
        };
        let updates: Vec<_> = (0..500).map(&mut statement).collect();
        source.run_command(doc! {"update": COLLECTION, "updates": updates}).await.unwrap();
        source.documents(COLLECTION).delete_many(doc! {"_id": {"$mod": [8, round]}}).await.unwrap();
    }
    source.documents(COLLECTION).insert_one(doc! {"_id": "end"}).await.unwrap();
    let mut events = Vec::new();
    while events
        .last()
        .is_none_or(|last: &RawDocumentBuf| last.get_document("documentKey").unwrap().get_str("_id").is_err())
    {
        events.push(stream.try_next().await.unwrap().unwrap());
    }
    let feed = Feed::new(&worker).await;
    feed.sink(amend(handler(CHANGES), json!({"value.converter": BYTES}))).await;
    // The later parts meet stored documents.
    for part in events.chunks(events.len() / 3 + 1) {
        feed.send(part.iter().map(|event| (&[][..], event.as_bytes()))).await;
        feed.drained().await;
    }
    same_documents(&source, COLLECTION, &feed.db, COLLECTION).await.unwrap();
    feed.replays_alike().await;
}

#[tokio::test]
async fn descriptions_converge_on_a_target_that_is_ahead_and_an_ambiguous_one_is_refused() {
    let worker = worker().await;
    let options = amend(handler(CHANGES), json!({"value.converter": BYTES}));
    let ahead = async {
        let first = doc! {"_id": 1, "pad": "x".repeat(900), "a": {"b": 1}, "list": [1, 2, 3], "n": 0};
        let updates = vec![
            doc! {"$set": {"a.b": 2, "n": 1}}.into(),
            vec![doc! {"$set": {"list": {"$slice": ["$list", 2]}}}].into(),
            doc! {"$set": {"a": 5, "list": "none"}}.into(),
        ];
        let (source, events) = recorded(false, first, updates).await;
        let feed = Feed::new(&worker).await;
        feed.db.insert_raw(COLLECTION, source.raw_documents(COLLECTION).await).await;
        feed.sink(options.clone()).await;
        for event in events.into_iter().skip(1) {
            feed.send([event]).await;
            feed.drained().await;
        }
        same_documents(&source, COLLECTION, &feed.db, COLLECTION).await.unwrap();
    };
    let ambiguous = async {
        let first = doc! {"_id": 1, "pad": "x".repeat(900), "a.b": 1};
        let (_, events) = recorded(false, first.clone(), vec![set_field("a.b", 2)]).await;
        let feed = Feed::new(&worker).await;
        feed.send(events).await;
        feed.sink(options.clone()).await;
        feed.fails_with(&["offset 1", "_id 1", "`a.b`", "ambiguous"]).await;
        assert_stored(&feed.db, COLLECTION, &[first]).await;
    };
    join!(ahead, ambiguous);
}

#[tokio::test]
async fn debezium_s_events_prefer_the_whole_document_and_write_no_empty_one() {
    let worker = worker().await;
    let feed = Feed::new(&worker).await;
    let event = |id: &str, value: Value| {
        (json!({"id": id}).to_string(), if value.is_null() { String::new() } else { value.to_string() })
    };
    let description = json!({"updatedFields": r#"{"list.1": 9}"#, "removedFields": ["a"], "truncatedArrays": [{"field": "list", "size": 2}]});
    let long = r#"{"$numberLong": "1"}"#;
    feed.send([
        event(long, json!({"op": "r", "after": r#"{"_id": {"$numberLong": "1"},"a": 1,"list": [1,2,3]}"#})),
        event(long, json!({"op": "u", "after": null, "updateDescription": description})),
        event(
            "2",
            json!({"op": "u", "after": r#"{"_id": 2,"whole": true,"none": null}"#, "updateDescription": description}),
        ),
        event("3", json!({"op": "u", "after": null, "updateDescription": description})),
        event("\"4\"", json!({"op": "c", "after": r#"{"_id": "4"}"#})),
        event("\"4\"", json!({"op": "d"})),
        event("5", json!({"op": "c", "after": r#"{"_id": 5}"#})),
        event("5", Value::Null),
        event("6", json!({"op": "c", "after": r#"{"_id": 6,"a": 1}"#})),
        event("6", json!({"op": "u", "patch": r#"{"$v": 1,"$set": {"b": 2,"c": null},"$unset": {"a": true}}"#})),
    ])
    .await;
    feed.sink(amend(
        handler("debezium.mongodb.MongoDbHandler"),
        json!({"change.data.capture.handler.remove.null.values": "true"}),
    ))
    .await;
    feed.holds(&[doc! {"_id": 1_i64, "list": [1, 9]}, doc! {"_id": 2, "whole": true}, doc! {"_id": 6, "b": 2}]).await;
    feed.replays_alike().await;
}

#[tokio::test]
async fn a_drop_is_applied_only_when_asked_for_and_safe() {
    let worker = worker().await;
    let dropping = async |partitions: i32, options: Value| {
        let feed = Feed::with(&worker, MongoDatabase::new().await, partitions).await;
        let insert =
            |id: i32| json!({"operationType": "insert", "documentKey": {"_id": id}, "fullDocument": {"_id": id}});
        let notice = |kind: &str| json!({"operationType": kind});
        feed.send_values([insert(1), notice("createIndexes"), notice("drop"), insert(2)]).await;
        feed.sink(amend(handler(CHANGES), options)).await;
        feed
    };
    let applies = json!({"truncate.enabled": "true"});
    let undecided = async {
        let feed = dropping(1, json!({})).await;
        feed.fails_with(&["offset 2", "is a drop", "truncate.enabled"]).await;
        assert_stored(&feed.db, COLLECTION, &[doc! {"_id": 1}]).await;
        feed.sink(amend(handler(CHANGES), applies.clone())).await;
        feed.worker.wait_for_task(&feed.name, "RUNNING").await;
        feed.holds(&[doc! {"_id": 2}]).await;
        feed.replays_alike().await;
    };
    let skipped = async {
        dropping(1, json!({"truncate.enabled": "false"})).await.holds(&[doc! {"_id": 1}, doc! {"_id": 2}]).await;
        assert!(worker.log().contains("skipping a drop"));
    };
    let unordered = async { dropping(2, applies.clone()).await.fails_with(&["2 partitions"]).await };
    let shared = async {
        let feed = dropping(1, json!({"topics": "none"})).await;
        let topics = json!({"topics": format!("{},another", feed.name)});
        feed.sink(amend(amend(handler(CHANGES), applies.clone()), topics)).await;
        feed.fails_with(&["other topics may write to collection"]).await;
    };
    let replacing = async |options: Value| {
        let feed = Feed::new(&worker).await;
        let name = |collection: &str| json!({"db": "shop", "coll": collection});
        let insert = |id: i32| json!({"operationType": "insert", "ns": name(COLLECTION), "fullDocument": {"_id": id}});
        let rename = json!({"operationType": "rename", "ns": name("new"), "to": name(COLLECTION)});
        feed.send_values([insert(1), rename, insert(2)]).await;
        feed.sink(amend(amend(handler(CHANGES), applies.clone()), options)).await;
        feed
    };
    let replaced = async { replacing(json!({})).await.holds(&[doc! {"_id": 2}]).await };
    let mapped = json!({
        "namespace.mapper": class("namespace.mapping.FieldPathNamespaceMapper"),
        "namespace.mapper.value.collection.field": "ns.coll",
    });
    let misnamed = async { replacing(mapped).await.fails_with(&["replaces the documents of"]).await };
    join!(undecided, skipped, unordered, shared, replaced, misnamed);
}

#[tokio::test]
async fn the_drop_of_one_of_a_topic_s_collections_leaves_the_others_documents() {
    let (mut worker, source, copy) =
        tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new(), MongoDatabase::new());
    source.documents("a").insert_one(doc! {"_id": 1}).await.unwrap();
    source.documents("b").insert_one(doc! {"_id": 2}).await.unwrap();
    for (name, format) in [("texts", "json"), ("structs", "schema")] {
        let merging = json!({
            "startup.mode": "copy_existing", "topic.prefix": "", "output.format.value": format,
            "topic.namespace.map": json!({"*": name}).to_string(),
        });
        worker.create(&format!("{name}-source"), source.mongo_kafka_config(merging)).await;
        let options = json!({"topics": name, "truncate.enabled": "true"});
        worker.create(name, copy.sink_config(amend(handler(CHANGES), options))).await;
        let offsets = format!("/connectors/{name}/offsets");
        let passed = async || worker.get(&offsets).await.body["offsets"][0]["offset"]["kafka_offset"] == 2;
        worker.eventually("both documents", passed).await;
    }
    // The next tasks see no document of `b`.
    worker.kill().await;
    worker.restart().await;
    source.documents("a").drop().await.unwrap();
    for name in ["texts", "structs"] {
        let trace = worker.wait_for_failure(name).await;
        assert!(trace.contains(&format!("also holds the documents of {}.b", source.name())), "{trace}");
        assert_stored(&copy, name, &[doc! {"_id": 1}, doc! {"_id": 2}]).await;
    }
}

#[tokio::test]
async fn keys_that_spread_a_document_over_partitions_stop_the_task() {
    let worker = worker().await;
    let fed = async |key: Value, options: Value| {
        let feed = Feed::with(&worker, MongoDatabase::new().await, 2).await;
        let event = json!({"operationType": "insert", "documentKey": {"_id": 1}, "fullDocument": {"_id": 1}});
        feed.send([(key.to_string(), event.to_string())]).await;
        feed.sink(amend(handler(CHANGES), options)).await;
        feed
    };
    let (sharded, stored) = (json!({"zone": 1, "_id": 1}), [doc! {"_id": 1}]);
    join!(
        async { fed(sharded.clone(), json!({})).await.fails_with(&["holds a shard key", "bulk.write.ordered"]).await },
        async { fed(json!({"_id": {"_data": "82"}}), json!({})).await.fails_with(&["is a resume token"]).await },
        async { fed(sharded.clone(), json!({"bulk.write.ordered": "false"})).await.holds(&stored).await },
        async { fed(json!({"_id": 1}), json!({})).await.holds(&stored).await },
    );
}

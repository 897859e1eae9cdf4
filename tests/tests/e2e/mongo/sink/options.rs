//! Which collection a record goes to, and configs that are refused.

use mongodb::bson::doc;

use super::*;

#[tokio::test]
async fn topics_overrides_and_fields_name_the_collection() {
    let worker = worker().await;
    let (feed, other) = (Feed::new(&worker).await, Feed::new(&worker).await);
    feed.send_values([
        r#"{"_id": 1, "to": {"name": "a"}}"#,
        r#"{"_id": 2}"#,
        r#"{"_id": 3, "to": {"name": "system.js"}}"#,
    ])
    .await;
    other.send_values([r#"{"_id": 4, "to": {"name": "a"}}"#]).await;
    feed.sent.set(4);
    let of = |feed: &Feed, option: &str| format!("topic.override.{}.{option}", feed.name);
    feed.sink(json!({
        "topics": format!("{},{}", feed.name, other.name), "collection": "", "errors.tolerance": "all",
        "max.batch.size": "1", "rate.limiting.every.n": "1", "rate.limiting.timeout": "1",
        of(&feed, "namespace.mapper"): class("namespace.mapping.FieldPathNamespaceMapper"),
        of(&feed, "namespace.mapper.value.collection.field"): "to.name",
        of(&other, "database"): other.db.name(),
        of(&other, "collection"): "b",
    }))
    .await;
    assert!(matches!(&feed.dead_letters().await[..], [(2, cause)] if cause.contains("no usable collection")));
    assert_stored(&feed.db, "a", &[doc! {"_id": 1, "to": {"name": "a"}}]).await;
    assert_stored(&feed.db, &feed.name, &[doc! {"_id": 2}]).await;
    assert_stored(&other.db, "b", &[doc! {"_id": 4, "to": {"name": "a"}}]).await;
}

#[tokio::test]
async fn an_option_that_would_be_ignored_is_refused_by_name() {
    let (worker, db) = (Worker::start(LogKind::Embedded).await, MongoDatabase::new().await);
    let with_handler = |changes| amend(handler("mongodb.ChangeStreamHandler"), changes);
    for (options, words) in [
        (json!({"connection.uri": null}), "connection.uri: is required"),
        (json!({"connection.uri": format!("{}&w=0", db.server().uri())}), "w=0"),
        (json!({"database": null}), "database: is required"),
        (json!({"collection": "a$b"}), "collection: a collection's name"),
        (json!({"delete.on.null.values": "true"}), "reads the key"),
        (json!({"value.projection.list": "card"}), "value.projection.list: has no effect"),
        (
            with_handler(json!({"post.processor.chain": class("processor.KafkaMetaAdder")})),
            "post.processor.chain: has no effect",
        ),
        (handler("qlik.rdbms.RdbmsHandler"), "change.data.capture.handler"),
        (json!({"post.processor.chain": "com.example.Own"}), "com.example.Own is not one of"),
        (json!({"document.id.strategy": id_strategy("PartialKey")}), "must be AllowList or BlockList"),
        (json!({"timeseries.metafield": "m"}), "without timeseries.timefield"),
        (json!({"mongo.errors.tolerance": "all"}), "needs errors.tolerance=all"),
        (json!({"csfle.enabled": "true"}), "csfle.enabled: not supported"),
        (json!({"field.value.transformer": "com.example.Own"}), "field.value.transformer: not supported"),
        (json!({"topic.override.shop.orders.max.batch.size": "-1"}), "topic.override.shop.orders.max.batch.size"),
        (json!({"topic.override.shop.orders.connection.uri": "x"}), "an option that a topic can have"),
        (json!({"topic.override.shop.ordres.collection": "x"}), "did you mean shop.orders?"),
        (json!({"topic.override.shop.orders.collection": "x", "database": null}), "database: is required"),
    ] {
        let config = amend(db.sink_config(json!({"topics": "shop.orders"})), options.clone());
        let refusal = worker.put_connector("bad", config).await.refusal(400);
        assert!(refusal.contains(words), "{options}: {refusal}");
    }
    let tuned =
        json!({"topics": "a", "bulk.write.ordered": "false", "max.num.retries": "3", "key.projection.type": "none"});
    worker.create("good", db.sink_config(tuned)).await;
}

//! Readers, deprecation and retirement, and the cut-over of sinks.

use lockgate_tests::{Database, LogKind, MongoDatabase, Reply, Worker, amend, on_both_logs, same_rows, unique};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::shop::*;

on_both_logs!(a_sink_is_cut_over_and_its_version_retired, a_sink_with_one_table_goes_on_from_its_position);

impl Shop {
    /// From version 2 to 3, unless `changes` say otherwise.
    pub async fn cut_over(&self, reader: &str, changes: Value) -> Reply {
        let request = amend(json!({"reader": reader, "from": 2, "to": 3}), changes);
        self.worker.post(&format!("/contracts/{}/cutover", self.contract), request).await
    }

    pub async fn retire(&self, version: u32, query: &str) -> Reply {
        self.worker.post(&format!("/contracts/{}/versions/{version}/retire{query}", self.contract), Value::Null).await
    }

    pub async fn add_names(&self, version: u32, changes: Value) {
        self.put(amend(self.names(version), changes)).await;
        self.wait_until_active(version).await;
    }

    pub async fn wait_for_lag(&self, version: u32, reader: &str, lag: u64) -> Value {
        let has_lag = async || {
            let status = self.status(version).await;
            let found =
                status["readers"].as_array().unwrap().iter().find(|it| it["name"] == reader && it["lag"] == lag);
            found.cloned().ok_or(status)
        };
        self.worker.eventually(&format!("{reader} to lag by {lag}"), has_lag).await
    }

    async fn wait_for_copy(&self, copy: &Database, table: &str) {
        let query = format!("select id, name from {table}");
        self.worker.eventually(table, async || same_rows(&self.db, NAMES, copy, &query).await).await;
    }

    async fn lockgate(&self, arguments: &str) -> String {
        self.worker.cli(&arguments.split(' ').collect::<Vec<_>>()).await.success()
    }
}

async fn a_sink_is_cut_over_and_its_version_retired(log: LogKind) {
    let (mut shop, copy) = tokio::join!(Shop::open(log, 50), Database::new());
    let (name, sink) = (shop.contract.clone(), unique("billing"));
    let reading = |version: u32| copy.bare_sink_config(json!({"contracts": format!("{name}@{version}")}));
    shop.publish(shop.names(2), json!({})).await;
    shop.worker.create(&sink, reading(2)).await;
    shop.worker.create("gone", reading(2)).await;
    shop.wait_for_lag(2, "gone", 0).await;
    shop.worker.delete("/connectors/gone").await.success();
    shop.wait_for_lag(2, &sink, 0).await;
    shop.worker.stop_connector(&sink).await;
    shop.db.execute("delete from customers where id <= 7").await;
    let reader = shop.wait_for_lag(2, &sink, 7).await;
    assert_eq!(reader, json!({"name": sink, "kind": "sink", "state": "stopped", "lag": 7}));
    // A count that takes too long gives way to an estimate.
    let is_alone = async || Some(shop.status(2).await).filter(|status| status["readers"] == json!([reader]));
    let status = shop.worker.eventually("the sink to be the only reader", is_alone).await;
    assert!(status["size"]["records"].as_u64() >= Some(57), "{status}");
    assert_eq!(status["size"]["bytes"].is_u64(), log == LogKind::Embedded);
    shop.worker.resume_connector(&sink).await;

    shop.add_names(3, json!({})).await;
    shop.lockgate(&format!("contract deprecate {name}@2")).await;
    assert_mentions(&shop.lockgate(&format!("contract show {name}@2")).await, &["deprecated", &sink]);
    assert_mentions(&shop.lockgate("status").await, &[&format!("{sink} warns: {name}@2 is deprecated")]);
    assert_mentions(&shop.retire(2, "").await.refusal(409), &[&format!("sink {sink}")]);
    assert_mentions(&shop.retire(2, "?forse=true").await.refusal(400), &["forse"]);
    assert_mentions(&shop.cut_over("nobody", json!({})).await.refusal(404), &[&sink]);
    assert_mentions(&shop.cut_over(&sink, json!({"dryrun": true})).await.refusal(400), &["dryrun"]);
    assert_mentions(&shop.cut_over(&sink, json!({"replay": false})).await.refusal(409), &["only a replay fills"]);

    let cut_over = format!("contract cutover {name} --reader {sink} --from 2 --to 3");
    assert_mentions(&shop.lockgate(&format!("{cut_over} --dry-run")).await, &["would be cut over", "lag 43"]);
    assert_eq!(shop.status(3).await["readers"], json!([]));
    assert_mentions(&shop.lockgate(&cut_over).await, &["is cut over", "its start"]);
    shop.worker.restart().await;
    assert_mentions(&shop.lockgate(&cut_over).await, &["already"]);
    let line = format!(r#"`"contracts": "{name}@2"` to `"contracts": "{name}@3"`"#);
    assert_mentions(&shop.worker.put_connector(&sink, reading(2)).await.refusal(409), &["cut over", &line]);
    shop.worker.put_connector(&sink, reading(3)).await.expect(200);

    assert_mentions(&shop.lockgate(&format!("contract retire {name}@2")).await, &["is retired", "is kept"]);
    shop.worker.restart().await;
    shop.db.execute("insert into customers values (100, 'Ada')").await;
    shop.wait_for_copy(&copy, &format!("{name}_v3")).await;
    assert_eq!(shop.records(2).await.len(), 57);
    assert_mentions(&shop.lockgate("contract list").await, &["retired", "active"]);
    assert_mentions(&shop.worker.put_contract(shop.names(2)).await.expect(200).to_string(), &["retired"]);
    let revised = amend(shop.names(2), json!({"backfill": false}));
    assert_mentions(&shop.worker.put_contract(revised).await.refusal(409), &["`version: 2` to `version: 4`"]);
    assert_mentions(&shop.worker.put_connector("late", reading(2)).await.refusal(409), &["retired", &line]);
    assert_mentions(&shop.cut_over(&sink, json!({"from": 3, "to": 2})).await.refusal(409), &["retired"]);

    shop.lockgate(&format!("contract retire {name}@2 --delete-topic")).await;
    shop.worker.restart().await;
    shop.add_names(4, json!({})).await;
    assert!(shop.worker.try_tail(&shop.topic(2)).await.is_err());
    // A sink that is still starting when its topic goes would fail.
    shop.db.execute("insert into customers values (101, 'Grace')").await;
    shop.wait_for_copy(&copy, &format!("{name}_v3")).await;
    shop.wait_for_lag(3, &sink, 0).await;
    assert_mentions(&shop.retire(3, "?delete_topic").await.refusal(409), &[&sink]);
    shop.retire(3, "?force=true&delete_topic=true").await.expect(200);
    assert_mentions(&shop.lockgate("status").await, &[&format!("{name}@3 is retired")]);
    shop.db.execute("delete from customers where id = 100").await;
    shop.wait_until_equal(4, NAMES).await;
}

async fn a_sink_with_one_table_goes_on_from_its_position(log: LogKind) {
    let (shop, copy) = tokio::join!(Shop::open(log, 50), Database::new());
    let sink = unique("billing");
    shop.publish(amend(shop.names(2), json!({"partitions": 2})), json!({})).await;
    let config = json!({"contracts": format!("{}@2", shop.contract), "collection.name.format": "customers"});
    shop.worker.create(&sink, copy.bare_sink_config(config)).await;
    shop.wait_for_lag(2, &sink, 0).await;
    shop.worker.stop_connector(&sink).await;

    // Version 3 will never hear of this row, so even a replay would leave it in the table.
    shop.db.execute("delete from customers where id = 1").await;
    shop.wait_for_lag(2, &sink, 1).await;
    shop.add_names(3, json!({"partitions": 3})).await;
    assert_mentions(&shop.cut_over(&sink, json!({})).await.refusal(409), &["both versions go to", "before", "began"]);

    shop.worker.resume_connector(&sink).await;
    shop.db.execute("delete from customers where id = 2").await;
    shop.wait_for_copy(&copy, "customers").await;
    shop.worker.stop_connector(&sink).await;
    shop.db.execute("delete from customers where id = 3; update customers set full_name = 'Ada' where id = 4").await;
    shop.wait_for_lag(2, &sink, 2).await;
    assert_eq!(shop.cut_over(&sink, json!({"replay": false})).await.expect(200)["lag"], 2);
    shop.wait_for_lag(3, &sink, 2).await;
    shop.worker.resume_connector(&sink).await;
    shop.wait_for_copy(&copy, "customers").await;

    // And back, over the offsets that it still has there.
    copy.execute("delete from customers").await;
    shop.cut_over(&sink, json!({"from": 3, "to": 2})).await.expect(200);
    shop.wait_for_copy(&copy, "customers").await;
}

#[tokio::test]
async fn two_connectors_on_one_collection_hand_a_sink_over() {
    let (worker, db, copy) = tokio::join!(Worker::start(LogKind::Embedded), MongoDatabase::new(), MongoDatabase::new());
    let (name, customers, copied) = (unique("customers"), db.documents("customers"), copy.documents("customers"));
    customers.insert_many((0..20).map(|id| doc! {"_id": id})).await.unwrap();
    for version in [2, 3] {
        let definition = json!({
            "name": name, "version": version, "from": db.topic("customers"), "key": ["id"],
            "schema": {"type": "record", "name": "Customer", "fields": [field("id", "long")]},
            "chains": [{"steps": [{"rename": {"_id": "id"}}]}],
        });
        worker.put_contract(definition).await.success();
        // Only one of them counts the changes to other collections.
        let config = json!({"contracts": format!("{name}@{version}"), "contracts.raw": version == 2});
        worker.create(&format!("v{version}"), db.debezium_config(config)).await;
        worker.wait_for_contract(&name, version, "active").await;
    }
    worker.create("copy", copy.sink_config(json!({"contracts": format!("{name}@2"), "collection": "customers"}))).await;
    let wait_for = async |count| {
        worker.eventually("the copy", async || copied.count_documents(doc! {}).await.unwrap() == count).await
    };
    db.documents("others").insert_one(doc! {}).await.unwrap();
    customers.insert_one(doc! {"_id": 20}).await.unwrap();
    wait_for(21).await;
    let has_no_lag =
        async || worker.get(&format!("/contracts/{name}")).await.body["versions"][0]["readers"][0]["lag"] == 0;
    worker.eventually("the sink to store its offsets", has_no_lag).await;
    worker.stop_connector("copy").await;

    let mut session = db.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    db.documents("others").insert_many([doc! {}, doc! {}, doc! {}]).session(&mut session).await.unwrap();
    customers.delete_many(doc! {"_id": {"$lt": 5}}).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();
    for version in [2, 3] {
        worker.wait_for_records(&format!("{name}.v{version}"), 26).await;
    }
    let request = json!({"reader": "copy", "from": 2, "to": 3, "replay": false});
    assert_eq!(worker.post(&format!("/contracts/{name}/cutover"), request).await.expect(200)["lag"], 5);
    worker.post(&format!("/contracts/{name}/versions/2/retire"), Value::Null).await.expect(200);
    worker.resume_connector("copy").await;
    wait_for(16).await;
}

#[tokio::test]
async fn a_sink_reads_and_leaves_a_version_through_a_layer() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Embedded, 20), Database::new());
    let name = &shop.contract;
    shop.publish(shop.names(3), json!({})).await;
    let derived = |version, materialize: bool| {
        shop.version(
            version,
            &[field("name", "string")],
            json!({"from": format!("{name}@3"), "materialize": materialize}),
        )
    };
    shop.put(derived(1, true)).await;
    shop.put(derived(2, false)).await;
    shop.wait_until_active(1).await;
    shop.worker.create("billing", copy.bare_sink_config(json!({"contracts": format!("{name}@1")}))).await;
    shop.wait_for_copy(&copy, &format!("{name}_v1")).await;
    shop.cut_over("billing", json!({"from": 1, "to": 2})).await.expect(200);
    shop.wait_for_copy(&copy, &format!("{name}_v2")).await;
    assert_eq!(shop.wait_for_lag(3, "billing", 0).await["through"], format!("{name}@2"));
    assert_mentions(&shop.retire(3, "?force=true").await.refusal(409), &[&format!("{name}@1, {name}@2")]);
    assert_mentions(&shop.retire(2, "").await.refusal(409), &["sink billing"]);

    // Both read one topic, so the replay has to set back offsets that the sink holds.
    shop.cut_over("billing", json!({})).await.expect(200);
    shop.wait_for_copy(&copy, &format!("{name}_v3")).await;
    for version in [1, 2] {
        shop.retire(version, "?delete_topic=true").await.expect(200);
    }
    assert_eq!(shop.records(3).await.len(), 20);
    shop.retire(3, "?force=true").await.expect(200);
    assert_mentions(&shop.worker.put_contract(derived(4, false)).await.refusal(409), &[&format!("`from: {name}@3`")]);
}

#[tokio::test]
async fn a_sink_whose_layer_names_the_topic_is_a_reader() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(shop.names(2), json!({})).await;
    shop.put(shop.version(1, &[field("name", "string")], json!({"from": shop.topic(2), "materialize": false}))).await;
    let _copy = shop.sink("billing", 1).await;
    assert_eq!(shop.status(2).await["readers"][0]["through"], shop.id(1));
    assert_mentions(&shop.retire(2, "?delete_topic=true").await.refusal(409), &["sink billing"]);
}

#[tokio::test]
async fn no_reader_is_moved_to_a_version_that_was_never_filled() {
    let shop = Shop::open(LogKind::Embedded, 3).await;
    shop.publish(shop.names(2), json!({})).await;
    let copy = shop.sink("billing", 2).await;
    shop.add_names(3, json!({"backfill": false})).await;
    shop.db.execute("insert into customers values (100, 'Ada')").await;
    shop.worker.wait_for_records(&shop.topic(3), 1).await;
    assert_mentions(&shop.cut_over("billing", json!({})).await.refusal(409), &["never filled"]);

    shop.lockgate(&format!("contract backfill {}", shop.id(3))).await;
    shop.wait_until_equal(3, NAMES).await;
    shop.wait_until_active(3).await;
    shop.cut_over("billing", json!({})).await.expect(200);
    shop.wait_for_copy(&copy, &format!("{}_v3", shop.contract)).await;
}

#[tokio::test]
async fn a_sink_leaves_no_events_unread() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(amend(shop.names(2), json!({"kind": "events"})), json!({})).await;
    let _copy = shop.sink("billing", 2).await;
    shop.wait_for_lag(2, "billing", 0).await;
    shop.worker.stop_connector("billing").await;
    shop.db.execute("insert into customers values (100, 'Ada')").await;
    shop.wait_for_lag(2, "billing", 1).await;
    shop.add_names(3, json!({"kind": "events", "backfill": false})).await;
    shop.db.execute("insert into customers values (101, 'Bo')").await;
    shop.worker.wait_for_records(&shop.topic(3), 1).await;
    assert_mentions(&shop.cut_over("billing", json!({})).await.refusal(409), &["events could be lost", "catch up"]);

    shop.worker.resume_connector("billing").await;
    shop.wait_for_lag(2, "billing", 0).await;
    shop.cut_over("billing", json!({})).await.expect(200);
}

#[tokio::test]
async fn a_sink_with_one_table_is_not_moved_to_events() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Embedded, 3), Database::new());
    shop.publish(shop.names(2), json!({})).await;
    let config = json!({"contracts": shop.id(2), "collection.name.format": "customers"});
    shop.worker.create("billing", copy.bare_sink_config(config)).await;
    shop.wait_for_lag(2, "billing", 0).await;
    shop.add_names(3, json!({"kind": "events"})).await;
    assert_mentions(&shop.cut_over("billing", json!({})).await.refusal(409), &["the kind has changed"]);
}

#[tokio::test]
async fn a_sink_with_one_table_is_not_moved_to_a_key_that_is_spelt_otherwise() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Embedded, 3), Database::new());
    let keyed = |version, key: &str| {
        let schema = json!({"type": "record", "name": "Customer", "fields": [{"name": "id", "type": "string"}]});
        amend(shop.names(version), json!({"schema": schema, "chains": [{"steps": [{"set": {"id": key}}]}]}))
    };
    shop.publish(keyed(2, "string(row.id)"), json!({})).await;
    let config = json!({"contracts": shop.id(2), "collection.name.format": "customers"});
    shop.worker.create("billing", copy.bare_sink_config(config)).await;
    for (version, key) in [(3, "'c-' + string(row.id)"), (4, "string(row.id)")] {
        shop.put(keyed(version, key)).await;
        shop.wait_until_active(version).await;
    }
    shop.wait_for_lag(2, "billing", 0).await;
    assert_mentions(&shop.cut_over("billing", json!({})).await.refusal(409), &["the key may have changed"]);
    shop.cut_over("billing", json!({"to": 4})).await.expect(200);
}

#[tokio::test]
async fn a_sink_that_has_yet_to_replay_is_not_taken_for_an_empty_one() {
    let (shop, copy) = tokio::join!(Shop::open(LogKind::Embedded, 3), Database::new());
    shop.publish(shop.names(2), json!({})).await;
    shop.add_names(3, json!({})).await;
    let config = json!({"contracts": shop.id(2), "collection.name.format": "customers"});
    shop.worker.create("billing", copy.bare_sink_config(config)).await;
    shop.wait_for_lag(2, "billing", 0).await;
    shop.worker.stop_connector("billing").await;
    shop.cut_over("billing", json!({})).await.expect(200);

    // The table has this row, and version 4 will never hear of it.
    shop.db.execute("delete from customers where id = 1").await;
    shop.wait_until_equal(3, NAMES).await;
    shop.add_names(4, json!({})).await;
    assert_mentions(&shop.cut_over("billing", json!({"from": 3, "to": 4})).await.refusal(409), &["catch up"]);
}

#[tokio::test]
async fn no_reader_is_moved_across_events_that_the_new_version_has_missed() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    shop.publish(amend(shop.names(2), json!({"kind": "events"})), json!({"contracts": shop.id(2)})).await;
    shop.put(amend(shop.names(3), json!({"kind": "events", "backfill": false}))).await;
    shop.put(shop.names(4)).await;
    let (slot, contracts) = (format!("{}_b", shop.db.name()), format!("{},{}", shop.id(3), shop.id(4)));
    let config = json!({"contracts": contracts, "slot.name": slot, "publication.name": slot});
    shop.worker.create("other", shop.source_config(config)).await;
    shop.wait_until_active(4).await;
    let _copy = shop.sink("billing", 2).await;
    shop.db.execute("insert into customers values (100, 'Ada')").await;
    shop.worker.wait_for_records(&shop.topic(2), 2).await;
    shop.wait_for_lag(2, "billing", 0).await;
    shop.worker.stop_connector("billing").await;

    shop.worker.stop_connector("other").await;
    let drop_slot = format!("select pg_drop_replication_slot('{slot}')");
    shop.worker.eventually("the slot to go", async || shop.db.try_rows(&drop_slot).await).await;
    shop.db.execute("insert into customers values (101, 'Bo')").await;
    shop.worker.resume_connector("other").await;
    shop.worker.wait_for_failure("other").await;
    shop.lockgate(&format!("contract backfill {} --wait", shop.id(4))).await;
    shop.db.execute("insert into customers values (102, 'Cy')").await;
    shop.wait_for_lag(2, "billing", 2).await;
    assert_mentions(&shop.cut_over("billing", json!({})).await.refusal(409), &["events could be lost", "before"]);
}

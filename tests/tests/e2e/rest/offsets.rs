//! Offsets in the originals' shapes, and the topics in use.

use lockgate_tests::{Database, LogKind, MongoDatabase, Reply, Worker, on_both_logs, unique};
use mongodb::bson::doc;
use mongodb::change_stream::event::ResumeToken;
use serde_json::{Value, json};

use super::shop;

on_both_logs!(a_sink_reads_from_where_it_is_put, topics_in_use_last_until_they_are_reset);

/// The source's slot may still be held for a moment.
async fn alter(worker: &Worker, name: &str, partition: &Value, offset: Value) -> Reply {
    let body = json!({"offsets": [{"partition": partition, "offset": offset}]});
    let path = format!("/connectors/{name}/offsets");
    worker
        .eventually("an answer", async || Some(worker.patch(&path, body.clone()).await).filter(|it| it.status != 503))
        .await
}

async fn shown(worker: &Worker, name: &str) -> Value {
    worker.get(&format!("/connectors/{name}/offsets")).await.expect(200)["offsets"][0].clone()
}

fn changes(records: &[Value]) -> Vec<String> {
    let change = |value: &Value| format!("{}{}", value["op"].as_str().unwrap(), value["after"]["id"]);
    records.iter().map(|record| change(&record["value"])).collect()
}

#[tokio::test]
async fn postgres_goes_on_inside_a_copy_and_repeats_an_unfinished_snapshot() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let (topic, partition) = (shop.topic("items"), json!({"server": shop.name()}));
    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&topic, 1).await;
    assert!(alter(&worker, "source", &partition, json!({"lsn": 1})).await.refusal(400).contains("STOPPED"));
    worker.stop_connector("source").await;
    let before = shown(&worker, "source").await;
    alter(&worker, "source", &partition, before["offset"].clone()).await.expect(200);
    for (partition, offset, cause) in [
        (&partition, json!({"lsn": 1}), "ahead of the stored offset"),
        (&partition, json!({"lsn": 1_u64 << 60}), "WAL ends before"),
        (&partition, json!({"lsn": "0/16B3748"}), "must be a whole number"),
        (&partition, json!({"sec": 1}), "needs lsn_commit"),
        (&json!({"server": "other"}), json!({"lsn": 1}), shop.name()),
    ] {
        let refusal = alter(&worker, "source", partition, offset).await.refusal(400);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(shown(&worker, "source").await, before);

    shop.execute("copy items (id) from program 'seq 2 5'").await;
    let first_row = format!(
        "select json_build_object('lsn_proc', (lsn - '0/0')::int8, 'txId', xid::text::int8) \
         from pg_logical_slot_peek_binary_changes('{0}', null, null, 'proto_version', '1', 'publication_names', '{0}') \
         where get_byte(data, 0) = ascii('I') limit 1",
        shop.name()
    );
    let rest = json!({"lsn_commit": before["offset"]["lsn"], "messageType": "INSERT", "lsn_events_processed": 2});
    let offset = lockgate_tests::amend(serde_json::from_str(&shop.value(&first_row).await).unwrap(), rest);
    alter(&worker, "source", &partition, offset).await.expect(200);
    worker.resume_connector("source").await;
    assert_eq!(changes(&worker.wait_for_records(&topic, 3).await), ["r1", "c4", "c5"]);

    // After an unfinished snapshot the stream repeats all that the slot still holds.
    worker.wait_for_slot(&shop).await;
    worker.stop_connector("source").await;
    let offset = json!({"lsn": shown(&worker, "source").await["offset"]["lsn"], "snapshot": "INITIAL"});
    let reply = alter(&worker, "source", &partition, offset).await.expect(200);
    assert!(reply["notes"][0].as_str().unwrap().contains("every table is read again"), "{reply}");
    worker.resume_connector("source").await;
    assert_eq!(changes(&worker.wait_for_records(&topic, 8).await[3..]), ["r1", "r2", "r3", "r4", "r5"]);
}

#[tokio::test]
async fn mongo_kafka_goes_on_from_a_token_or_a_mark_in_time() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let insert = async |id: i32| _ = shop.documents("items").insert_one(doc! {"_id": id}).await.unwrap();
    insert(0).await;
    worker.create("source", shop.mongo_kafka_config(json!({"collection": "items"}))).await;
    let start =
        worker.eventually("an offset", async || Some(shown(&worker, "source").await).filter(Value::is_object)).await;
    let namespace = format!("mongodb://{}/{}.items", shop.server().hosts().join(","), shop.name());
    assert_eq!(start["partition"], json!({"ns": namespace}));
    insert(1).await;
    insert(2).await;
    let event = |record: &Value| serde_json::from_str::<Value>(record["value"].as_str().unwrap()).unwrap();
    let first = event(&worker.wait_for_records(&shop.topic("items"), 2).await[0]);

    let mark = json!({"_id": first["_id"]["_data"].as_str().map(|data| json!({"_data": data[..18].to_owned() + "2B0229296E04"}).to_string())});
    for (offset, count) in [(json!({"_id": first["_id"].to_string()}), 3), (mark.clone(), 5)] {
        worker.stop_connector("source").await;
        alter(&worker, "source", &start["partition"], offset).await.expect(200);
        worker.resume_connector("source").await;
        worker.wait_for_records(&shop.topic("items"), count).await;
    }
    let ids = worker
        .tail(&shop.topic("items"))
        .await
        .iter()
        .map(|it| event(it)["documentKey"]["_id"].take())
        .collect::<Value>();
    assert_eq!(ids, json!([1, 2, 2, 1, 2]));

    // The original hands such a mark to the server as it is.
    let token: ResumeToken = serde_json::from_str(mark["_id"].as_str().unwrap()).unwrap();
    let mut stream = shop.documents("items").watch().start_after(token).await.unwrap();
    let next = futures_util::StreamExt::next(&mut stream).await.unwrap().unwrap();
    assert_eq!(next.document_key, Some(doc! {"_id": 1}));
}

async fn a_sink_reads_from_where_it_is_put(log: LogKind) {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(log).await);
    let (name, topic) = (unique("sink"), shop.topic("items"));
    worker.create("source", shop.source_config(json!({}))).await;
    worker.wait_for_records(&topic, 1).await;
    shop.execute("insert into items values (2), (3)").await;
    let records = worker.wait_for_records(&topic, 3).await;
    let sink = json!({"name": name, "config": copy.sink_config(json!({"topics": topic})), "initial_state": "STOPPED"});
    worker.post("/connectors", sink).await.expect(201);

    let partition = json!({"kafka_topic": topic, "kafka_partition": 0});
    assert!(alter(&worker, &name, &partition, json!({"kafka_offset": 99})).await.refusal(400).contains("from 0 to"));
    let other = json!({"kafka_topic": topic, "kafka_partition": 1});
    assert!(alter(&worker, &name, &other, json!({"kafka_offset": 0})).await.refusal(400).contains("does not exist"));
    for (offset, ids) in [(json!({"kafka_offset": records[2]["offset"].to_string()}), "3"), (Value::Null, "1,2,3")] {
        alter(&worker, &name, &partition, offset).await.expect(200);
        worker.resume_connector(&name).await;
        worker.eventually("the last row", async || copy.count("items where id = 3").await == 1).await;
        worker.stop_connector(&name).await;
        assert_eq!(copy.value("select string_agg(id::text, ',' order by id) from items").await, ids);
        assert_eq!(shown(&worker, &name).await["partition"], partition);
        copy.execute("truncate items").await;
    }
    worker.delete(&format!("/connectors/{name}/offsets")).await.expect(200);
    assert_eq!(shown(&worker, &name).await, Value::Null);
}

#[tokio::test]
async fn no_offset_makes_a_gap_in_a_contract() {
    let (shop, copy, worker) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    worker.put_contract(contract).await.expect(201);
    worker.create("source", shop.source_config(json!({"contracts": "items"}))).await;
    worker.wait_for_contract("items", 1, "active").await;
    let sink = copy.bare_sink_config(json!({"contracts": "items@1"}));
    worker.post("/connectors", json!({"name": "sink", "config": sink, "initial_state": "STOPPED"})).await.expect(201);
    let partition = json!({"kafka_topic": "items.v1", "kafka_partition": 0});
    assert!(alter(&worker, "sink", &partition, json!({"kafka_offset": 1})).await.refusal(400).contains("would miss"));

    worker.stop_connector("source").await;
    shop.execute("update items set id = 2").await;
    let past_it = json!({"lsn": shop.value("select pg_current_wal_lsn() - '0/0'").await});
    let partition = json!({"server": shop.name()});
    assert!(alter(&worker, "source", &partition, past_it.clone()).await.refusal(400).contains("items@1"));
    alter(&worker, "source", &partition, Value::Null).await.expect(200);
    alter(&worker, "source", &partition, past_it).await.expect(200);
    worker.resume_connector("source").await;
    let records = worker.wait_for_records("items.v1", 3).await;
    let rows: Value = records.iter().map(|record| json!([record["key"]["id"], record["value"]["id"]])).collect();
    assert_eq!(rows, json!([[1, 1], [2, 2], [1, null]]));
}

async fn topics_in_use_last_until_they_are_reset(log: LogKind) {
    let (shop, copy, mut worker) = (shop().await, Database::new().await, Worker::start(log).await);
    let (sink, [items, tags]) = (unique("sink"), ["items", "tags"].map(|table| shop.topic(table)));
    shop.execute("create table tags (id int primary key); insert into tags values (1)").await;
    worker.create("source", shop.source_config(json!({}))).await;
    worker.create(&sink, copy.sink_config(json!({"topics": tags}))).await;
    let wait_for = async |worker: &Worker, name: &str, topics: Value| {
        let listed = async || worker.get(&format!("/connectors/{name}/topics")).await.body[name]["topics"] == topics;
        worker.eventually(&format!("{name} to use {topics}"), listed).await
    };
    wait_for(&worker, "source", json!([items, tags])).await;
    wait_for(&worker, &sink, json!([tags])).await;
    assert!(worker.stop().await.success());
    worker.restart().await;
    wait_for(&worker, "source", json!([items, tags])).await;

    for id in [2, 3] {
        worker.put("/connectors/source/topics/reset", Value::Null).await.expect(202);
        wait_for(&worker, "source", json!([])).await;
        shop.execute(&format!("insert into tags values ({id})")).await;
        wait_for(&worker, "source", json!([tags])).await;
    }
    worker.delete("/connectors/source").await.expect(204);
    wait_for(&worker, "source", json!([])).await;
}

//! The wiring, a topic's latest records, and the preview of a row.

use lockgate_tests::{Kafka, LogKind, amend, on_both_logs};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::contracts::shop::*;

on_both_logs!(the_overview_names_writers_and_readers_and_a_topic_its_latest_records);

async fn the_overview_names_writers_and_readers_and_a_topic_its_latest_records(log: LogKind) {
    let shop = Shop::open(log, 30).await;
    let (worker, raw) = (&shop.worker, shop.db.topic("customers"));
    shop.publish(amend(shop.names(2), json!({"partitions": 3})), json!({"contracts.raw": "true"})).await;
    let _target = shop.sink("billing", 2).await;
    let (mut groups, mut partitions) = (json!([]), 1);
    if log == LogKind::Kafka {
        let (name, mut offsets) = (format!("{}-app", shop.contract), TopicPartitionList::new());
        let client: BaseConsumer = Kafka::shared().await.client_config().set("group.id", &name).create().unwrap();
        offsets.add_partition_offset(&shop.topic(2), 0, Offset::Offset(0)).unwrap();
        client.commit(&offsets, CommitMode::Sync).unwrap();
        partitions = 3;
        groups = json!([{"name": name, "members": 0, "lag": {shop.topic(2): 30}}]);
    }
    let is_whole = async || {
        Some(worker.get("/overview").await.expect(200))
            .filter(|it| it["connectors"][SOURCE]["topics"] == json!([raw]) && it["groups"] == groups)
    };
    let overview = worker.eventually("the raw topic and the groups", is_whole).await;
    assert_eq!(overview["connectors"]["billing"]["contracts"], json!([shop.id(2)]));
    assert_mentions(&overview["versions"][0].to_string(), &[r#""state":"active""#, r#""publisher":"source""#, &raw]);
    assert_eq!(overview["topics"][shop.topic(2)], partitions);

    shop.db.execute("insert into customers values (9007199254740993, repeat('x', 20000))").await;
    worker.wait_for_records(&shop.topic(2), 31).await;
    let latest = async |query: &str| worker.get(&format!("/topics/{}/latest{query}", shop.topic(2))).await;
    let records = latest("?limit=5").await.expect(200)["records"].take();
    assert_eq!(records.as_array().unwrap().len(), 5);
    assert_eq!((&records[0]["key"], &records[0]["cut"]), (&json!(r#"{"id":9007199254740993}"#), &json!(true)));
    assert_eq!(latest("").await.expect(200)["records"].as_array().unwrap().len(), 31);
    latest("?limit=0").await.refusal(400);
    assert_mentions(&latest("?limit=501").await.refusal(400), &["from 1 to 500"]);
    worker.get("/topics/__consumer_offsets/latest").await.refusal(404);
}

#[tokio::test]
async fn a_preview_tells_what_each_chain_makes_of_a_row() {
    let shop = Shop::open(LogKind::Embedded, 1).await;
    let chains = json!({"chains": [
        {"when": "has(row.nick)", "steps": [{"rename": {"nick": "name"}}]},
        {"steps": [{"filter": "row.id > 0"}, {"rename": {"full_name": "name"}}]},
    ]});
    shop.publish(amend(shop.names(2), chains), json!({})).await;
    shop.put(shop.derived(1, 2, &[field("label", "string")], steps(json!([{"rename": {"name": "label"}}])))).await;
    let route = format!("/contracts/{}/preview", shop.contract);
    let preview = async |sample: Value| shop.worker.post(&route, sample).await.expect(200);
    let outcomes = |reply: &Value| {
        let own = &reply["versions"][1];
        [own, &own["chains"][0], &own["chains"][1]].map(|it| it["outcome"].as_str().unwrap().to_owned())
    };

    let from_table = preview(json!({})).await;
    assert_eq!(from_table["sample"], r#"{"row":{"id":1,"full_name":"First1 Last1"}}"#);
    assert_eq!(from_table["versions"][0]["value"], r#"{"id":1,"label":"First1 Last1"}"#);
    assert_eq!(outcomes(&from_table), ["record", "unusable", "record"]);
    let row = async |id: i32, full_name: Value, nick: Value| {
        outcomes(&preview(json!({"row": {"id": id, "full_name": full_name, "nick": nick}})).await)
    };
    assert_eq!(row(1, json!(null), json!("Ada")).await, ["record", "record", "misfit"]);
    assert_eq!(row(0, json!("a"), json!(null)).await, ["filtered", "passed", "filtered"]);
    assert_mentions(&shop.worker.post(&route, json!({"row": {"id": "x"}})).await.refusal(400), &["id"]);
    shop.worker.post(&route, json!([])).await.refusal(400);
}

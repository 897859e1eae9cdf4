use lockgate_tests::{Kafka, LogKind, Worker, python, run};
use serde_json::{Value, json};

use super::{contract, shop};

async fn read_with_python(worker: &Worker, topic: &str, count: usize) -> Vec<Value> {
    worker.wait_for_records(topic, count).await;
    let mut script = python();
    script.arg("tests/confluent/read_topic.py");
    script.args([Kafka::shared().await.bootstrap_servers(), worker.url(), topic, &count.to_string()]);
    run(script).await.json_lines()
}

#[tokio::test]
async fn confluents_deserializer_reads_raw_and_contract_topics() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Kafka).await);
    let (name, raw) = (shop.name(), shop.topic("items"));
    worker.put_contract(contract(&shop)).await.success();
    worker.create("source", shop.source_config(json!({"contracts": name, "contracts.raw": "true"}))).await;
    worker.wait_for_records(&raw, 2).await;
    worker.wait_for_contract(name, 1, "active").await;
    shop.execute("alter table items add photo bytea; update items set photo = '\\x00ff' where id = 2").await;
    shop.execute("delete from items where id = 1").await;

    let records = read_with_python(&worker, &raw, 5).await;
    let operations: Value = records.iter().map(|record| json!([record["key"]["id"], record["value"]["op"]])).collect();
    assert_eq!(operations, json!([[1, "r"], [2, "r"], [2, "u"], [1, "d"], [1, null]]));
    let first = json!({"id": 1, "label": null, "price": "12.50", "added": "2024-02-29T10:00:00.000001Z"});
    assert_eq!(records[0]["value"]["after"], first);
    let widened = json!({"id": 2, "label": "twö", "price": "-0.05", "added": null, "photo": "00ff"});
    assert_eq!(records[2]["value"]["after"], widened);
    assert_eq!(records[2]["value"]["source"]["table"], "items");

    let first = json!({"id": 1, "label": null, "price": "12.50", "added": "2024-02-29 10:00:00.000001+00:00"});
    let second = json!({"id": 2, "label": "twö", "price": "-0.05", "added": null});
    let expected = [(1, first), (2, second.clone()), (2, second), (1, Value::Null)];
    let expected = expected.map(|(id, value)| json!({"key": {"id": id}, "value": value}));
    assert_eq!(read_with_python(&worker, &format!("{name}.v1"), 4).await, expected);
}

//! A sink that finds offsets in its consumer group, and none in its target.

use lockgate_tests::{Database, Kafka, LogKind, unique};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::Pipeline;

const TABLES: [&str; 3] = ["a", "b", "c"];
const IDS: &str = "select (select sum(id) from a), (select sum(id) from b), (select sum(id) from c)";

async fn create_stopped_and_alter(p: &Pipeline, table: &str, offset: Value) {
    let config = p.sink_config(&TABLES, json!({"tasks.max": 2}));
    p.worker.post("/connectors", json!({"name": p.sink, "config": config, "initial_state": "STOPPED"})).await.success();
    let entry = json!({"partition": {"kafka_topic": p.shop.topic(table), "kafka_partition": 0}, "offset": offset});
    p.worker.patch(&format!("/connectors/{}/offsets", p.sink), json!({"offsets": [entry]})).await.expect(200);
}

#[tokio::test]
async fn only_the_offsets_of_another_consumer_are_adopted() {
    let setup = TABLES.map(|table| format!("create table {table} (id int primary key)")).join(";");
    let mut p = Pipeline::capturing_with(LogKind::Kafka, &setup, json!({})).await;
    p.write(&TABLES.map(|table| format!("insert into {table} values (1), (2)")).join(";")).await;
    let (mut past_the_first, mut offset) = (TopicPartitionList::new(), 0);
    for topic in TABLES.map(|table| p.shop.topic(table)) {
        offset = p.worker.wait_for_records(&topic, 2).await[1]["offset"].as_i64().unwrap();
        past_the_first.add_partition_offset(&topic, 0, Offset::Offset(offset)).unwrap();
    }
    let group = format!("connect-{}", p.sink);
    let consumer: BaseConsumer = Kafka::shared().await.client_config().set("group.id", &group).create().unwrap();
    p.worker.eventually("the commit", async || consumer.commit(&past_the_first, CommitMode::Sync).is_ok()).await;

    // A null resets its own partition alone.
    create_stopped_and_alter(&p, "c", Value::Null).await;
    p.worker.resume_connector(&p.sink).await;
    p.shows(IDS, &["2|2|3"]).await;

    p.worker.stop_connector(&p.sink).await;
    p.copy.execute("truncate a, b, c; delete from lockgate_offsets").await;
    p.worker.resume_connector(&p.sink).await;
    p.shows(IDS, &["3|3|3"]).await;

    // A new target behind a deleted sink, under its name and then only with its group.
    for name in [p.sink.clone(), unique("sink")] {
        p.worker.delete(&format!("/connectors/{}", p.sink)).await.expect(204);
        (p.sink, p.copy) = (name, Database::new().await);
        p.sink(&TABLES, json!({"consumer.override.group.id": group})).await;
        p.shows(IDS, &["3|3|3"]).await;
    }

    // A reset also holds for a sink that was given an offset and has never run.
    p.worker.delete(&format!("/connectors/{}", p.sink)).await.expect(204);
    (p.sink, p.copy) = (unique("sink"), Database::new().await);
    create_stopped_and_alter(&p, "c", json!({"kafka_offset": offset})).await;
    p.copy.execute("delete from lockgate_offsets").await;
    p.worker.resume_connector(&p.sink).await;
    p.shows(IDS, &["3|3|3"]).await;
}

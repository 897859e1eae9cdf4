//! Where a consumer group lands, and when it is refused.

use lockgate_tests::{Database, Kafka, LogKind, amend, unique};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::shop::*;

/// A stopped consumer group.
struct Group {
    name: String,
    client: BaseConsumer,
}

impl Group {
    async fn new() -> Group {
        let name = unique("group");
        Group { client: Kafka::shared().await.client_config().set("group.id", &name).create().unwrap(), name }
    }

    /// Commits as a consumer does that has read these records.
    fn read(&self, records: &[Value]) {
        let place = |record: &Value| {
            (record["topic"].as_str().unwrap().to_owned(), record["partition"].as_i64().unwrap() as i32)
        };
        let next = |record: &Value| (place(record), Offset::Offset(record["offset"].as_i64().unwrap() + 1));
        let offsets = TopicPartitionList::from_topic_map(&records.iter().map(next).collect()).unwrap();
        self.client.commit(&offsets, CommitMode::Sync).unwrap();
    }
}

/// What a cut-over's report leaves to be read of version 3, sorted.
async fn left_to_read(shop: &Shop, report: &Value) -> Vec<String> {
    let mut records = shop.records(3).await;
    records
        .retain(|it| it["offset"].as_i64() >= report["offsets"][it["partition"].as_u64().unwrap() as usize].as_i64());
    let mut lines = story(&records);
    lines.sort();
    lines
}

#[tokio::test]
async fn a_group_lands_on_its_lowest_unread_position() {
    let (shop, group) = tokio::join!(Shop::open(LogKind::Kafka, 40), Group::new());
    let dry_run = async || shop.cut_over(&group.name, json!({"dry_run": true})).await;
    shop.put(amend(shop.names(3), json!({"partitions": 2}))).await;
    shop.publish(amend(shop.names(2), json!({"partitions": 4})), json!({})).await;
    let snapshot = shop.records(2).await;
    group.read(&snapshot[..30]);
    shop.wait_for_lag(2, &group.name, 10).await;
    assert_mentions(&dry_run().await.refusal(409), &["catch up", "--replay"]);
    group.read(&snapshot);
    shop.wait_for_lag(2, &group.name, 0).await;
    dry_run().await.expect(200);

    // Most partitions have nothing unread, and their last records are far older than the position.
    shop.db.execute("update customers set full_name = 'Read' where id = 1").await;
    group.read(&shop.wait_until_equal(2, NAMES).await);
    shop.db.execute("update customers set full_name = 'Unread' where id = 2; delete from customers where id = 3").await;
    let before_truncate = shop.wait_until_equal(2, NAMES).await;
    assert_eq!(left_to_read(&shop, &dry_run().await.expect(200)).await, ["2=Unread", "3 gone"]);

    // A truncate's tombstones share one position, so having read some of them counts for nothing.
    shop.db.execute("truncate customers").await;
    let mut records = shop.wait_until_equal(2, NAMES).await;
    shop.wait_until_active(3).await;
    records.retain(|record| before_truncate.contains(record) || record["partition"] != 0);
    group.read(&records);
    assert_eq!(left_to_read(&shop, &dry_run().await.expect(200)).await.len(), 39);
    assert_eq!(shop.status(3).await["readers"], json!([]));

    // Of its offsets on version 3, the earlier ones stay and the later ones go back.
    let v3 = shop.records(3).await;
    let in_partition = |partition: i32| v3.iter().filter(move |record| record["partition"] == partition).cloned();
    group.read(&in_partition(0).take(1).chain(in_partition(1)).collect::<Vec<_>>());
    let expected =
        in_partition(0).count() - 1 + in_partition(1).filter(|it| it["value"].is_null() && id(it) != 3).count();
    assert_eq!(shop.cut_over(&group.name, json!({})).await.expect(200)["lag"], expected);
    shop.wait_for_lag(3, &group.name, expected as u64).await;
    assert_eq!(shop.status(2).await["readers"], json!([]));

    // An old deployment that reads on is a reader again.
    group.read(&shop.records(2).await);
    assert_mentions(&shop.retire(2, "").await.refusal(409), &[&group.name]);
}

#[tokio::test]
async fn a_group_is_refused_where_it_could_miss_a_change() {
    let (shop, other, group) = tokio::join!(Shop::open(LogKind::Kafka, 10), Database::new(), Group::new());
    let pinned = |versions: &[u32]| {
        let versions: Vec<_> = versions.iter().map(|version| format!("{}@{version}", shop.contract)).collect();
        json!({"contracts": versions.join(",")})
    };
    let refusal = async |to: u32| shop.cut_over(&group.name, json!({"to": to})).await.refusal(409);
    shop.publish(shop.names(2), pinned(&[2])).await;
    group.read(&shop.records(2).await);
    shop.db.execute("delete from customers where id = 1").await;
    shop.wait_for_lag(2, &group.name, 1).await;

    shop.put(shop.names(3)).await;
    assert_mentions(&refusal(3).await, &["no connector publishes"]);
    let schema = json!({"type": "record", "name": "Customer", "fields": [field("number", "long")]});
    shop.put(shop.version(
        4,
        &[],
        amend(steps(json!([{"rename": {"id": "number"}}])), json!({"key": ["number"], "schema": schema})),
    ))
    .await;
    shop.put(amend(shop.names(6), json!({"topic_config": {"delete.retention.ms": "1"}}))).await;
    shop.worker.stop_connector(SOURCE).await;
    shop.worker.put_connector(SOURCE, shop.source_config(pinned(&[2, 3, 4, 6]))).await.success();
    assert_mentions(&refusal(3).await, &["backfill", "unfinished"]);
    assert_mentions(&shop.cut_over(&group.name, json!({"replay": true})).await.refusal(409), &["unfinished"]);
    shop.worker.resume_connector(SOURCE).await;
    other.execute("create table customers (id bigint primary key, full_name text)").await;
    shop.put(amend(shop.names(5), json!({"from": other.topic("customers")}))).await;
    shop.worker.create("other", other.source_config(pinned(&[5]))).await;
    for version in 3..=6 {
        shop.wait_until_active(version).await;
    }
    assert_mentions(&refusal(3).await, &["position before", "began"]);
    assert_mentions(&refusal(4).await, &["the key has changed (from [id] to [number])"]);
    assert_mentions(&refusal(5).await, &["another database"]);
    let replay = shop.cut_over(&group.name, json!({"replay": true, "dry_run": true})).await.expect(200);
    assert_eq!(replay["offsets"], json!([0]));
    assert_mentions(&replay["notes"].to_string(), &["empty the group's own state"]);

    group.read(&shop.records(2).await);
    shop.db.execute("delete from customers where id = 2").await;
    shop.wait_for_lag(2, &group.name, 1).await;
    assert_mentions(&refusal(6).await, &["delete.retention.ms"]);
    assert_eq!(left_to_read(&shop, &shop.cut_over(&group.name, json!({})).await.expect(200)).await, ["2 gone"]);
}

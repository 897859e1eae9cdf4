//! The whole life of a version on Kafka, as a plain consumer group lives through it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockgate_tests::{Kafka, LogKind, unique};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::shop::*;

const ROWS: usize = 2000;

/// Every write gives its row an email that no row has had, and `history` keeps them all.
const PREPARATION: &str = "
    alter table customers alter full_name set default 'New Customer', alter email set default gen_random_uuid();
    create table history as select id, email from customers;
    create function remember() returns trigger language plpgsql as
        'begin insert into history values (coalesce(new.id, old.id), coalesce(new.email, ''deleted'')); return null; end';
    create trigger remember after insert or update or delete on customers for each row execute function remember()";
const WRITES: &[&str] = &[
    "update customers set email = default where id = (select (random() * 2000)::int)",
    "insert into customers default values",
    "delete from customers where id = (select (random() * 2000)::int)",
];
const MIGRATION: [&str; 4] = [
    "alter table customers add first_name text, add last_name text",
    "alter table customers alter first_name set default 'New', alter last_name set default 'Customer'",
    "update customers set first_name = split_part(full_name, ' ', 1), last_name = split_part(full_name, ' ', 2)",
    "alter table customers drop full_name",
];

/// What the group's application has made of its records, in the form of [`lockgate_tests::Database::lines`].
#[derive(Default)]
struct Seen {
    changes: BTreeSet<String>,
    rows: BTreeMap<i64, String>,
}

impl Seen {
    /// After the registry's five bytes, a key is its id, and a value begins with the id and the email.
    fn take(&mut self, key: &[u8], value: Option<&[u8]>) {
        let id = avro_long(&mut &key[5..]);
        let Some(value) = value else {
            self.changes.insert(format!("{id}|deleted"));
            self.rows.remove(&id);
            return;
        };
        let mut rest = &value[5..];
        assert_eq!(avro_long(&mut rest), id);
        let length = avro_long(&mut rest) as usize;
        let line = format!("{id}|{}", str::from_utf8(&rest[..length]).unwrap());
        self.changes.insert(line.clone());
        self.rows.insert(id, line);
    }
}

fn avro_long(bytes: &mut &[u8]) -> i64 {
    let (number, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1);
    *bytes = rest;
    let zigzag = number.iter().rev().fold(0, |sum, byte| sum << 7 | i64::from(byte & 0x7f));
    (zigzag >> 1) ^ -(zigzag & 1)
}

struct Member {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Member {
    /// `without_offsets` is its `auto.offset.reset`.
    async fn join(group: &str, topic: &str, without_offsets: &str, seen: &Arc<Mutex<Seen>>) -> Member {
        let mut config = Kafka::shared().await.client_config();
        config.set("group.id", group).set("auto.offset.reset", without_offsets).set("fetch.wait.max.ms", "20");
        // Closing polls, and would otherwise commit records that the application never saw.
        config.set("enable.auto.offset.store", "false");
        let consumer: BaseConsumer = config.set("isolation.level", "read_committed").create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        let (stop, seen) = (Arc::new(AtomicBool::new(false)), Arc::downgrade(seen));
        let stopped = stop.clone();
        let thread = tokio::task::spawn_blocking(move || {
            while let Some(seen) = seen.upgrade().filter(|_| !stopped.load(Ordering::Relaxed)) {
                if let Some(record) = consumer.poll(Duration::from_millis(50)) {
                    let record = record.unwrap();
                    seen.lock().unwrap().take(record.key().unwrap(), record.payload());
                    consumer.store_offset_from_message(&record).unwrap();
                }
            }
            // It fails if the periodic commit has left nothing to commit.
            let _ = consumer.commit_consumer_state(CommitMode::Sync);
        });
        Member { stop, thread }
    }

    async fn leave(self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.await.unwrap();
    }
}

async fn wait_for_all_changes(shop: &Shop, seen: &Mutex<Seen>) {
    let history = shop.db.lines("select id, email from history").await;
    let has_all = async || {
        let seen = seen.lock().unwrap();
        history.iter().find(|change| !seen.changes.contains(*change)).map_or(Ok(()), Err)
    };
    shop.worker.eventually("the group to have every change", has_all).await;
}

async fn wait_for_writes(shop: &Shop) {
    let goal = shop.db.count("history").await + 50;
    shop.worker.eventually("more writes", async || shop.db.count("history").await >= goal).await;
}

/// Each time that the lock is let go and asked for again, about one chunk gets through.
async fn kill_during_the_backfill(shop: &mut Shop) {
    let gate = shop.db.connect().await;
    let has_begun = async || {
        gate.batch_execute("commit; begin; lock customers").await.unwrap();
        shop.status(3).await["size"]["records"].as_u64() > Some(100)
    };
    shop.worker.eventually("the first chunks", has_begun).await;
    assert_eq!(shop.status(3).await["state"], "backfilling");
    shop.worker.kill().await;
    drop(gate);
    shop.worker.restart().await;
}

async fn the_life_of_a_version(pinned: bool) {
    let mut shop = Shop::open(LogKind::Kafka, ROWS as u32).await;
    shop.db.execute(PREPARATION).await;
    let (name, group, seen) = (shop.contract.clone(), unique("billing"), Arc::default());
    let source = |contracts: String| json!({"contracts": contracts, "incremental.snapshot.chunk.size": "50"});
    let chains = json!([
        {"when": "has(row.first_name)", "steps": [{"set": {"name": "row.first_name + ' ' + row.last_name"}}]},
        {"steps": [{"rename": {"full_name": "name"}}]},
    ]);
    let fields = |names: &[&str]| names.iter().map(|name| field(name, "string")).collect::<Vec<Value>>();
    let v2 = shop.version(2, &fields(&["email", "name"]), json!({"chains": chains, "partitions": 3}));
    shop.publish(v2, source(if pinned { format!("{name}@2") } else { name.clone() })).await;
    let member = Member::join(&group, &shop.topic(2), "earliest", &seen).await;
    let writer = shop.keep_writing(WRITES).await;

    for statement in MIGRATION {
        shop.db.execute(statement).await;
    }
    shop.put(shop.version(3, &fields(&["email", "first_name", "last_name"]), json!({"partitions": 2}))).await;
    if pinned {
        let own = format!("{}_v3", shop.db.name());
        let apart = json!({"slot.name": own, "publication.name": own, "snapshot.mode": "no_data"});
        let config = shop.source_config(lockgate_tests::amend(source(format!("{name}@3")), apart));
        shop.worker.create("source-v3", config).await;
    }
    kill_during_the_backfill(&mut shop).await;
    shop.wait_until_active(3).await;
    wait_for_all_changes(&shop, &seen).await;

    assert_mentions(&shop.cut_over(&group, json!({})).await.refusal(409), &["is running"]);
    assert_mentions(&shop.retire(2, "").await.refusal(409), &[&format!("consumer group {group} (running")]);
    member.leave().await;
    if pinned {
        // The two streams stand at different points.
        shop.worker.stop_connector("source-v3").await;
    }
    wait_for_writes(&shop).await;
    let report = shop.cut_over(&group, json!({})).await.expect(200);
    assert!(report["moved"] == true && report["replay"] == false, "{report}");
    if pinned {
        shop.worker.resume_connector("source-v3").await;
    }
    assert_eq!(shop.cut_over(&group, json!({})).await.expect(200)["moved"], false);
    let retired = shop.retire(2, "?delete_topic=true").await.expect(200);
    assert_eq!(retired.to_string().contains("source has nothing left to publish"), pinned, "{retired}");

    let member = Member::join(&group, &shop.topic(3), "error", &seen).await;
    wait_for_writes(&shop).await;
    writer.stop().await;
    wait_for_all_changes(&shop, &seen).await;
    let has_caught_up = async || shop.status(3).await["readers"][0]["lag"] == 0;
    shop.worker.eventually("the group to have no lag", has_caught_up).await;
    member.leave().await;
    let rows: Vec<String> = seen.lock().unwrap().rows.values().cloned().collect();
    assert_eq!(rows, shop.db.lines("select id, email from customers order by id").await);
    assert!(report["offsets"].as_array().unwrap().iter().all(|offset| offset.as_u64() > Some(100)), "{report}");
    assert!(!Kafka::shared().await.topics().await.contains(&shop.topic(2)));
    shop.worker.assert_no_task_failed().await;
}

#[tokio::test]
async fn from_one_connector() {
    the_life_of_a_version(false).await;
}

#[tokio::test]
async fn from_two_pinned_connectors() {
    the_life_of_a_version(true).await;
}

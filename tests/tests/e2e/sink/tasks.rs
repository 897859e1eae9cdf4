//! Several tasks of one sink.

use std::time::Duration;

use lockgate_tests::{LogKind, Worker, amend, eventually, eventually_within, same_table};
use serde_json::{Value, json};

use super::Pipeline;
use super::offsets::{appending, wait_until_blocked};

const ITEMS: &str = "create table items (id serial primary key, n int)";
const MORE: &str = "insert into items (n) select generate_series(1, 600)";

async fn partitioned(setup: &str) -> Pipeline {
    Pipeline::capturing_with(LogKind::Kafka, setup, json!({"topic.creation.default.partitions": 6})).await
}

fn appending_with(tasks: usize) -> Value {
    amend(appending(), json!({"tasks.max": tasks}))
}

#[tokio::test]
async fn each_record_is_applied_once_while_tasks_come_and_go_and_evolve_one_table() {
    let mut p = partitioned(ITEMS).await;
    p.write(MORE).await;
    p.sink(&["items"], appending_with(3)).await;
    p.ends_equal("items").await;
    p.shows(
        "select count(*) from lockgate_offsets, jsonb_each(offsets) o, jsonb_each(o.value) group by task",
        &["2"; 3],
    )
    .await;

    for (tasks, change) in
        [(4, "add column note text"), (2, "alter n type bigint"), (8, "add column more int"), (1, "drop note")]
    {
        p.shop.execute(&format!("{MORE}; alter table items {change}; {MORE}")).await;
        p.sink(&["items"], appending_with(tasks)).await;
        if tasks == 2 {
            p.worker.restart().await;
        }
    }
    p.write(MORE).await;
    let sums = "select count(*), count(distinct id), sum(n) from items";
    p.shows(sums, &[&p.shop.value(sums).await]).await;
    assert_eq!(p.copy.value("select pg_typeof(n) from items limit 1").await, "bigint");
}

#[tokio::test]
async fn a_frozen_task_neither_blocks_its_successors_nor_writes_when_it_wakes() {
    // Another worker on the same Kafka knows nothing of the first, nor of its schemas, so only the target can fence.
    let in_json =
        |options| amend(json!({"key.converter": "JsonConverter", "value.converter": "JsonConverter"}), options);
    let p =
        Pipeline::capturing_with(LogKind::Kafka, ITEMS, in_json(json!({"topic.creation.default.partitions": 6}))).await;
    p.write(MORE).await;
    let frozen = Worker::start(LogKind::Kafka).await;
    let config = |tasks| p.sink_config(&["items"], in_json(appending_with(tasks)));
    for successors in [2, 3] {
        frozen.create(&p.sink, config(2)).await;
        p.ends_equal("items").await;
        let holder = p.copy.connect().await;
        holder.batch_execute("begin; lock items").await.unwrap();
        p.shop.execute(MORE).await;
        wait_until_blocked(&p.copy).await;
        frozen.process().signal(libc::SIGSTOP);
        holder.batch_execute("commit").await.unwrap();

        p.worker.create(&p.sink, config(successors)).await;
        // The server itself would end the frozen transaction after two minutes.
        eventually_within(Duration::from_secs(90), "the copy", async || same_table(&p.shop, &p.copy, "items").await)
            .await;
        let outages = || frozen.log().matches("trying again").count();
        let before = outages();
        frozen.process().signal(libc::SIGCONT);
        eventually("the woken task to notice", async || outages() > before).await;
        frozen.delete(&format!("/connectors/{}", p.sink)).await.expect(204);
        p.write(MORE).await;
        p.ends_equal("items").await;
        p.worker.delete(&format!("/connectors/{}", p.sink)).await.expect(204);
    }
}

#[tokio::test]
async fn unique_values_wait_for_other_tasks_and_dead_letters_name_theirs() {
    let table = "create table users (id int primary key, handle text unique)";
    let setup = format!("{table}; insert into users select n, 'h' || n from generate_series(1, 60) n");
    // One partition for each task: a task does not wait for another partition of its own.
    let p = Pipeline::capturing_with(LogKind::Kafka, &setup, json!({"topic.creation.default.partitions": 3})).await;
    p.copy.execute(&format!("{table}; alter table users add check (id < 100)")).await;
    p.sink(&["users"], json!({"tasks.max": 3, "errors.tolerance": "all"})).await;
    p.ends_equal("users").await;
    p.write(
        "do $$ begin for k in 1..12 loop
            update users set handle = 'old' || k where id = k; update users set handle = 'h' || k where id = 30 + k;
        end loop; end $$",
    )
    .await;
    p.ends_equal("users").await;

    p.write("insert into users select n, 'h' || n from generate_series(100, 139) n").await;
    let letters = p.worker.wait_for_records(&format!("{}.dead-letters", p.sink), 40).await;
    let header = |letter: &Value, name: &str| letter["headers"][format!("__connect.errors.{name}")].to_string();
    let tasks: std::collections::BTreeSet<_> = letters.iter().map(|letter| header(letter, "task.id")).collect();
    assert_eq!((letters.len(), tasks.len()), (40, 3));
}

#[tokio::test]
async fn foreign_keys_and_truncates_are_not_left_to_chance() {
    let tables = "create table users (id int primary key);
        create table orders (id int primary key, who int references users on delete cascade)";
    let p =
        Pipeline::capturing(&format!("{tables}; insert into users values (1); insert into orders values (2, 1)")).await;
    p.copy.execute(tables).await;
    p.sink(&["users", "orders"], json!({"tasks.max": 2})).await;
    let failure = async |words: &str| {
        eventually(words, async || {
            let status = p.worker.status(&p.sink).await;
            if status.to_string().contains(words) { Ok(()) } else { Err(status) }
        })
        .await
    };
    failure("set tasks.max=1").await;
    let url = p.url_with("options=-c%20session_replication_role=replica");
    p.sink(&["users", "orders"], json!({"tasks.max": 2, "connection.url": url})).await;
    p.ends_equal("users").await;
    p.ends_equal("orders").await;

    p.sink(&["users", "orders"], json!({"tasks.max": 5, "collection.name.format": "merged"})).await;
    p.write("insert into users values (3); insert into orders values (4, 3)").await;
    p.shows("select id from merged order by id", &["3", "4"]).await;
    p.write("truncate orders").await;
    failure("it also holds the rows of topic").await;
    assert_eq!(p.copy.count("merged").await, 2);
}

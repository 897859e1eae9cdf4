//! Tables that are first seen in one batch.

use lockgate_tests::{Database, LogKind, Postgres, Worker, on_both_logs};
use serde_json::{Value, json};

use super::{SOURCE, assert_mentions, summary, wait_for_stream};

on_both_logs!(each_keeps_its_own_schemas_in_their_order, a_fault_stops_the_task_at_its_own_table);

/// Table `tN` has a column `cN`, so a record that is written under another's schema shows.
async fn start(log: LogKind, tables: usize) -> (Worker, Database) {
    let (worker, db) = (Worker::start(log).await, Postgres::shared().await.database().await);
    db.execute(&for_each(tables, "create table t# (id int primary key, c# int);")).await;
    worker.create(SOURCE, db.source_config(json!({"snapshot.mode": "no_data"}))).await;
    wait_for_stream(&worker, &db).await;
    (worker, db)
}

fn for_each(tables: usize, statement: &str) -> String {
    (0..tables).map(|table| statement.replace('#', &table.to_string())).collect()
}

async fn each_keeps_its_own_schemas_in_their_order(log: LogKind) {
    const TABLES: usize = 12;
    let (worker, db) = start(log, TABLES).await;
    let changes = "insert into t# values (1, #); alter table t# add later text; insert into t# values (2, #, 'x');";
    db.execute(&for_each(TABLES, changes)).await;
    for table in 0..TABLES {
        let topic = db.topic(&format!("t{table}"));
        let expected = [
            format!(r#"c {{"id":1}} {{"id":1,"c{table}":{table}}}"#),
            format!(r#"c {{"id":2}} {{"id":2,"c{table}":{table},"later":"x"}}"#),
        ];
        assert_eq!(summary(&worker.wait_for_records(&topic, 2).await), expected);
        for (version, has_later) in [(1, false), (2, true)] {
            let stored = worker.get(&format!("/subjects/{topic}-value/versions/{version}")).await.success();
            assert_eq!(stored["schema"].as_str().unwrap().contains("\"later\""), has_later, "{stored}");
        }
    }
    let is_listed = async || {
        let used = worker.get(&format!("/connectors/{SOURCE}/topics")).await.success();
        used[SOURCE]["topics"].as_array().map(Vec::len) == Some(TABLES)
    };
    worker.eventually("every topic to be listed as used", is_listed).await;
}

async fn a_fault_stops_the_task_at_its_own_table(log: LogKind) {
    let (worker, db) = start(log, 3).await;
    let (topics, mode) = (["t0", "t1", "t2"].map(|table| db.topic(table)), format!("/mode/{}-value", db.topic("t1")));
    worker.put(&mode, json!({"mode": "READONLY"})).await.expect(200);
    db.execute(&for_each(3, "insert into t# values (1, #);")).await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &[&topics[1], "READONLY"]);
    assert!(worker.try_tail(&topics[2]).await.unwrap_or_default().is_empty());

    worker.put(&mode, json!({"mode": "READWRITE"})).await.expect(200);
    worker.post(&format!("/connectors/{SOURCE}/tasks/0/restart"), Value::Null).await.success();
    worker.wait_for_task(SOURCE, "RUNNING").await;
    worker.wait_for_records(&topics[2], 1).await;
    for (table, topic) in topics.iter().enumerate() {
        let expected = format!(r#"c {{"id":1}} {{"id":1,"c{table}":{table}}}"#);
        assert_eq!(summary(&worker.wait_for_records(topic, 1).await), [expected]);
    }
}

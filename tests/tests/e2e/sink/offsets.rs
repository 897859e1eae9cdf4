//! Each record is applied once, across crashes of either end, and only by the newest task.

use lockgate_tests::{
    Database, LogKind, PASSWORD, Postgres, PostgresOptions, Worker, eventually, on_both_logs, unique,
};
use serde_json::{Value, json};

use super::{Pipeline, advised};

const ITEMS: &str = "create table items (id serial primary key); insert into items default values";
const MORE: &str = "insert into items select from generate_series(1, 2000)";

/// With no key in the target, a record that is applied twice shows as a surplus row.
pub fn appending() -> Value {
    json!({"insert.mode": "insert", "primary.key.mode": "none", "delete.enabled": "false"})
}

pub async fn wait_until_blocked(copy: &Database) {
    let blocked = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    eventually("the sink to wait for the lock", async || copy.count(blocked).await > 0).await;
}

on_both_logs!(inserts_are_applied_once_across_kills);

async fn inserts_are_applied_once_across_kills(log: LogKind) {
    let mut p = Pipeline::capturing_with(log, ITEMS, json!({})).await;
    p.sink(&["items"], appending()).await;
    p.ends_equal("items").await;
    p.copy
        .execute(
            "create function gate() returns trigger language plpgsql as $$
                begin perform pg_advisory_xact_lock(1); return null; end $$;
             create constraint trigger gate after insert on items initially deferred for each row execute function gate()",
        )
        .await;
    // Killed before its commit is sent, and then during its commit.
    for lock in ["lock items", "select pg_advisory_xact_lock(1)"] {
        let holder = p.copy.connect().await;
        holder.batch_execute(&format!("begin; {lock}")).await.unwrap();
        p.shop.execute(MORE).await;
        wait_until_blocked(&p.copy).await;
        p.worker.restart().await;
        drop(holder);
        p.shop.execute("insert into items default values").await;
        p.ends_equal("items").await;
    }
}

#[tokio::test]
async fn a_crash_of_the_target_is_waited_out() {
    let mut p = Pipeline::capturing(ITEMS).await;
    let server = Postgres::start(PostgresOptions::default()).await;
    p.copy = server.database().await;
    p.sink(&["items"], appending()).await;
    p.ends_equal("items").await;
    p.shop.execute(MORE).await;
    server.crash().await;
    p.shop.execute(MORE).await;
    let waits = async || p.worker.status(&p.sink).await["tasks"][0]["waiting"].is_string();
    p.worker.eventually("the sink to say that it waits", waits).await;
    server.start_again().await;
    p.ends_equal("items").await;
}

#[tokio::test]
async fn a_task_whose_epoch_was_taken_starts_again_from_the_stored_offsets() {
    let p = Pipeline::capturing(ITEMS).await;
    p.sink(&["items"], appending()).await;
    p.ends_equal("items").await;
    let epoch =
        async || p.copy.value("select epoch from lockgate_offsets where task = 0").await.parse::<i64>().unwrap();
    let first = epoch().await;
    p.copy.execute("update lockgate_offsets set epoch = epoch + 1").await;
    p.shop.execute(MORE).await;
    eventually("the task to notice", async || p.worker.log().contains("this task is fenced")).await;
    p.ends_equal("items").await;
    assert!(epoch().await > first + 1);

    p.copy.execute("update lockgate_offsets set format = 2").await;
    p.worker.stop_connector(&p.sink).await;
    p.worker.resume_connector(&p.sink).await;
    p.fails_with(&["format 2", "newer"]).await;
}

#[tokio::test]
async fn a_reset_that_comes_late_leaves_offsets_that_have_moved_since() {
    let p = Pipeline::capturing(ITEMS).await;
    p.sink(&["items"], appending()).await;
    p.ends_equal("items").await;
    p.worker.stop_connector(&p.sink).await;
    let successor = p.copy.connect().await;
    let moved = r#"{"other": {"0": 7}}"#;
    let progress = format!("begin; update lockgate_offsets set offsets = '{moved}' where task = 0");
    successor.batch_execute(&progress).await.unwrap();
    let commit = async {
        let waiting = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
        eventually("the reset to wait", async || p.copy.count(waiting).await > 0).await;
        successor.batch_execute("commit").await.unwrap();
    };
    let path = format!("/connectors/{}/offsets", p.sink);
    let (reply, ()) = tokio::join!(p.worker.delete(&path), commit);
    assert!(reply.refusal(503).contains("have moved meanwhile"));
    assert_eq!(p.copy.value("select offsets from lockgate_offsets where task = 0").await, moved);
    p.worker.delete(&path).await.success();
    assert_eq!(p.copy.count("lockgate_offsets where offsets <> '{}'").await, 0);
}

#[tokio::test]
async fn offsets_of_another_log_stop_the_task_until_they_are_reset() {
    let old = Pipeline::capturing(ITEMS).await;
    old.sink(&["items"], json!({})).await;
    old.ends_equal("items").await;

    let other = Worker::start(LogKind::Embedded).await;
    let slot = unique("slot");
    other.create("source", old.shop.source_config(json!({"slot.name": slot}))).await;
    other.create(&old.sink, old.sink_config(&["items"], json!({}))).await;
    let trace = other.wait_for_failure(&old.sink).await;
    assert!(trace.contains("another log"), "{trace}");
    old.write("insert into items default values").await;
    old.ends_equal("items").await;

    old.worker.kill().await;
    let new = Pipeline { worker: other, ..old };
    new.copy.execute(&trace[trace.find("DELETE").unwrap()..]).await;
    new.restart_sink().await;
    new.shop.execute(MORE).await;
    new.ends_equal("items").await;
}

#[tokio::test]
async fn a_user_who_may_not_create_the_offsets_table_is_given_the_statement() {
    let p = Pipeline::capturing(ITEMS).await;
    let user = unique("writer");
    p.copy
        .execute(&format!(
            "create role {user} login password '{PASSWORD}';
             create table items (id int primary key); grant select, insert, update, delete on items to {user}"
        ))
        .await;
    let url = p.url_with(&format!("user={user}&password={PASSWORD}"));
    let options = json!({"connection.url": url, "connection.username": null, "connection.password": null});
    let refusal = p.worker.put_connector(&p.sink, p.sink_config(&["items"], options.clone())).await.refusal(400);
    p.copy.execute(advised(&refusal)).await;
    p.sink(&["items"], options).await;
    p.ends_equal("items").await;
    let config = p.worker.get(&format!("/connectors/{}/config", p.sink)).await.success();
    assert!(!format!("{refusal} {config} {}", p.worker.log()).contains(PASSWORD));
}

#[tokio::test]
async fn several_sinks_start_at_once() {
    let p = Pipeline::capturing(ITEMS).await;
    let sinks = (0..6).map(|n| json!({"name": format!("sink{n}"), "config": p.sink_config(&["items"], json!({}))}));
    p.worker.post("/apply", json!({"contracts": [], "connectors": sinks.collect::<Vec<_>>()})).await.success();
    p.shows("select count(*) from lockgate_offsets where offsets <> '{}'", &["6"]).await;
    p.ends_equal("items").await;
}

use lockgate_tests::{Database, LogKind, on_both_logs};

use super::*;

on_both_logs!(signals_steer_incremental_snapshots);

async fn items(log: LogKind, changes: Value) -> (Worker, Database) {
    let (worker, db) = tokio::join!(Worker::start(log), Database::new());
    db.execute(
        "create table items (id int primary key, colour text);
         insert into items select n, (array['red', 'blue'])[n % 2 + 1] from generate_series(1, 500) n;
         create table notes (text text); alter table notes replica identity full;
         create table signals (id serial primary key, type varchar(32) not null, data varchar(2048));
         create sequence counter",
    )
    .await;
    worker.create(SOURCE, db.source_config(changes)).await;
    worker.wait_for_records(&db.topic("items"), 500).await;
    (worker, db)
}

#[tokio::test]
async fn a_raw_table_is_read_again_through_a_filter_that_can_only_read() {
    let (worker, db) = items(LogKind::Embedded, json!({"incremental.snapshot.chunk.size": "2"})).await;
    let filter = "colour = 'red' and id < 7 or id in (select max(id) from items) -- and no more";
    let outcome = worker.cli(&["reread", SOURCE, "items", "--filter", filter, "--wait"]).await.success();
    assert_mentions(&outcome, &["public.items", "done, 4 rows read"]);
    assert_eq!(reread_ids(&worker, &db.topic("items")).await, ["2", "4", "6", "500"]);

    for (filter, cause) in [
        ("color = 'red'", "\"color\" does not exist"),
        ("true) or (true", "one SQL condition"),
        ("true; commit; delete from items", "one SQL condition"),
        ("true order by id", "syntax error"),
        ("nextval('counter') > 0", "read-only"),
        ("1 / (id - 1) > 0", "division by zero"),
    ] {
        worker.post(REREADS, json!({"table": "public.items", "filter": filter})).await.expect(200);
        assert_mentions(wait_for_reread(&worker, "failed").await["error"].as_str().unwrap(), &[cause]);
    }
    wait_for_warning(&worker, "a re-read failed").await;
    assert_mentions(&worker.post(REREADS, json!({"table": "notes"})).await.refusal(400), &["no primary key"]);
    assert_mentions(&worker.post(REREADS, json!({"table": "itmes"})).await.refusal(404), &["did you mean items"]);
    assert_mentions(&worker.post(REREADS, json!({"action": "pause"})).await.refusal(409), &["No re-read"]);

    db.execute("insert into items values (501)").await;
    assert_eq!(worker.wait_for_records(&db.topic("items"), 505).await.len(), 505);
    assert_eq!(db.count("items").await, 501);
}

#[tokio::test]
async fn a_cancelled_reread_leaves_no_query_behind() {
    let (worker, db) = items(LogKind::Embedded, json!({})).await;
    let sleepers =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    worker.post(REREADS, json!({"table": "items", "filter": "pg_sleep(600) is null"})).await.expect(200);
    worker.eventually("the query", async || db.value(sleepers).await == "1").await;
    worker.post(REREADS, json!({"action": "cancel"})).await.expect(200);
    worker.eventually("the query to end", async || db.value(sleepers).await == "0").await;
}

#[tokio::test]
async fn a_source_without_a_stream_keeps_to_a_rate_until_it_is_done() {
    let (worker, db) = items(LogKind::Embedded, json!({"snapshot.mode": "initial_only"})).await;
    worker.cli(&["reread", SOURCE, "items", "--filter", "id <= 25", "--rate", "10", "--wait"]).await.success();
    assert_eq!(reread_ids(&worker, &db.topic("items")).await.len(), 25);
}

async fn signals_steer_incremental_snapshots(log: LogKind) {
    let config = json!({"signal.data.collection": "public.signals", "table.include.list": "public.items"});
    let (mut worker, db) = items(log, config).await;
    let signal = async |kind: &str, data: Value| {
        db.execute(&format!("insert into signals (type, data) values ('{kind}', $json${data}$json$)")).await
    };
    signal("execute-snapshot", json!({"data-collections": ["items"]})).await;
    wait_for_warning(&worker, "matches nothing").await;
    signal("execute-snapshot", json!({"data-collections": ["public.items"], "type": "partial"})).await;
    wait_for_warning(&worker, "incremental").await;

    // These are followed once, although they come while the worker is down.
    worker.kill().await;
    let conditions = json!([{"data-collection": "public.items", "filter": "colour = 'blue' and id < 4"}]);
    signal("execute-snapshot", json!({"data-collections": ["public\\.it.*"], "additional-conditions": conditions}))
        .await;
    signal("pause-snapshot", json!({})).await;
    worker.restart().await;
    wait_for_reread(&worker, "paused").await;
    worker.kill().await;
    worker.restart().await;
    signal("resume-snapshot", json!({})).await;
    wait_for_reread(&worker, "done").await;
    assert_eq!(reread_ids(&worker, &db.topic("items")).await, ["1", "3"]);

    worker.post(REREADS, json!({"table": "items", "rate": 1})).await.expect(200);
    signal("stop-snapshot", json!({"data-collections": ["public.items"]})).await;
    wait_for_reread(&worker, "cancelled").await;
    assert_eq!(db.count("signals").await, 6, "nothing is written to the source");

    let missing = db.source_config(json!({"signal.data.collection": "public.sginals"}));
    assert_mentions(&worker.put_connector(SOURCE, missing).await.refusal(400), &["CREATE TABLE"]);
}

//! A standby is promoted.

use lockgate_tests::STANDBY_SLOT;

use super::*;

const ITEMS: &str = "create table items (id int primary key); insert into items values (0)";

fn both_hosts(first: &Postgres, second: &Postgres) -> String {
    format!("127.0.0.1:{}, 127.0.0.1:{}", first.port(), second.port())
}

/// The source is given both servers, and streams from the first.
async fn capture_with_standby(settings: &[(&str, &str)], changes: Value) -> (Worker, Database, Database) {
    let db = own_database(settings).await;
    db.execute(ITEMS).await;
    let copy = db.on(&db.server().standby().await);
    let hosts = json!({"database.hostname": both_hosts(copy.server(), db.server())});
    (capture(&db, lockgate_tests::amend(hosts, changes)).await, db, copy)
}

async fn wait_for_status(worker: &Worker, field: &str, words: &str) {
    let says = async || {
        let task = worker.status(SOURCE).await["tasks"][0].clone();
        if task[field].to_string().contains(words) { Ok(()) } else { Err(task) }
    };
    worker.eventually(&format!("the status to say: {words}"), says).await;
}

#[tokio::test]
async fn the_stream_goes_on_with_nothing_that_the_standby_lacked() {
    let (worker, db, copy) = capture_with_standby(&[("synchronized_standby_slots", STANDBY_SLOT)], json!({})).await;
    copy.server().wait_for_slot(db.server(), db.name()).await;
    db.execute("insert into items values (1)").await;
    converge(&worker, &db, "items").await;

    copy.server().stop().await;
    db.execute("insert into items values (-1)").await;
    wait_for_status(&worker, "warnings", "waits for the standby of slot").await;
    db.server().crash().await;
    copy.server().start_again().await;
    wait_for_status(&worker, "waiting", "is a standby").await;

    // The former primary comes back too, and knows nothing of the promotion.
    worker.stop_connector(SOURCE).await;
    copy.server().promote().await;
    db.server().start_again().await;
    copy.execute("alter system set synchronized_standby_slots = ''").await;
    copy.execute("select pg_reload_conf(); insert into items values (2)").await;
    worker.resume_connector(SOURCE).await;
    assert_eq!(converge(&worker, &copy, "items").await.len(), 3);

    copy.server().stop().await;
    wait_for_status(&worker, "waiting", "former primary").await;
    copy.server().start_again().await;
    copy.execute("insert into items values (3)").await;
    assert_eq!(converge(&worker, &copy, "items").await.len(), 4);
}

#[tokio::test]
async fn a_standby_that_lacks_published_changes_stops_the_task() {
    let (worker, db, copy) = capture_with_standby(&[], json!({})).await;
    wait_for_status(&worker, "warnings", "SET synchronized_standby_slots = 'standby'").await;
    copy.server().wait_for_slot(db.server(), db.name()).await;
    copy.server().stop().await;
    db.execute("insert into items values (-1)").await;
    converge(&worker, &db, "items").await;
    worker.stop_connector(SOURCE).await;
    db.server().crash().await;

    // Its WAL grows past the stored offset, so only its history tells of the loss.
    copy.server().start_again().await;
    copy.server().promote().await;
    copy.execute("insert into items values (1); select pg_switch_wal(); insert into items values (2)").await;
    worker.resume_connector(SOURCE).await;
    let trace = worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["was promoted at", "synchronized_standby_slots", "snapshot.mode=when_needed"]);
}

#[tokio::test]
async fn a_standby_without_the_slot_stops_the_task_until_a_snapshot_is_chosen() {
    let (worker, db, copy) = capture_with_standby(&[], json!({"slot.failover": "false"})).await;
    assert_eq!(db.count("pg_replication_slots where failover").await, 0);
    db.server().stop().await;
    copy.server().promote().await;
    copy.execute("insert into items values (1)").await;
    let trace = worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["is missing", "sync_replication_slots", "snapshot.mode=when_needed"]);

    worker.put_connector(SOURCE, copy.source_config(json!({"snapshot.mode": "when_needed"}))).await.success();
    converge(&worker, &copy, "items").await;
}

#[tokio::test]
async fn an_existing_slot_becomes_a_failover_slot() {
    let db = Database::new().await;
    db.execute(ITEMS).await;
    let worker = capture(&db, json!({"slot.failover": "false"})).await;
    let failover = format!("pg_replication_slots where slot_name = '{}' and failover", db.name());
    assert_eq!(db.count(&failover).await, 0);
    worker.put_connector(SOURCE, db.source_config(json!({}))).await.success();
    worker.eventually("a failover slot", async || db.count(&failover).await == 1).await;
}

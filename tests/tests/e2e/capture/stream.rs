use serde_json::json;

use super::*;

#[tokio::test]
async fn every_kind_of_change_arrives_in_order() {
    let db = Database::new().await;
    db.execute(
        "create table items (id int primary key, name text); create table other (id int primary key);
         insert into items values (1, e'a\\tb\\\\N')",
    )
    .await;
    let worker = capture(&db, json!({})).await;
    db.execute(
        "insert into items values (2, null); update items set name = 'c' where id = 2;
         update items set id = 1001 where id = 1; delete from items where id = 2;
         truncate items, other; insert into items values (3, '')",
    )
    .await;
    let records = worker.wait_for_records(&db.topic("items"), 10).await;
    let expected = [
        r#"r {"id":1} {"id":1,"name":"a\tb\\N"}"#,
        r#"c {"id":2} {"id":2,"name":null}"#,
        r#"u {"id":2} {"id":2,"name":"c"}"#,
        r#"d {"id":1} null"#,
        r#"tombstone {"id":1}"#,
        r#"c {"id":1001} {"id":1001,"name":"a\tb\\N"}"#,
        r#"d {"id":2} null"#,
        r#"tombstone {"id":2}"#,
        "t null null",
        r#"c {"id":3} {"id":3,"name":""}"#,
    ];
    assert_eq!(summary(&records), expected);
    assert_eq!(summary(&worker.tail(&db.topic("other")).await), ["t null null"]);
}

#[tokio::test]
async fn lists_and_skipped_operations_leave_things_out() {
    let db = Database::new().await;
    db.execute(
        "create table people (id int primary key, secret text, name text); create table scratch (id int);
         create table lockgate_offsets (id int primary key); insert into people values (1, 's', 'a')",
    )
    .await;
    let lists =
        json!({"table.exclude.list": "public.scratch", "column.exclude.list": ".*secret", "skipped.operations": "d,t"});
    let worker = capture(&db, lists).await;
    db.execute("delete from scratch; delete from people; truncate people; insert into people values (2, 's', 'b')")
        .await;
    let records = worker.wait_for_records(&db.topic("people"), 2).await;
    assert_eq!(summary(&records), [r#"r {"id":1} {"id":1,"name":"a"}"#, r#"c {"id":2} {"id":2,"name":"b"}"#]);
    assert_eq!(db.lines("select tablename from pg_publication_tables").await, ["people"]);
}

#[tokio::test]
async fn a_large_value_that_an_update_left_alone_is_whole() {
    let db = Database::new().await;
    db.execute(&format!(
        "create table docs (id int primary key, n int, body text not null);
         create table full_docs (like docs including all); alter table full_docs replica identity full;
         create table long_keys (id text primary key, n int, body text); alter table long_keys alter id set storage external;
         insert into docs select id, 0, id || {LARGE_TEXT} from generate_series(1, 60) id;
         insert into full_docs select * from docs limit 1;
         insert into long_keys values (left({LARGE_TEXT}, 2400), 0, {LARGE_TEXT})"
    ))
    .await;
    let worker = capture(&db, json!({"snapshot.mode": "no_data"})).await;
    db.execute("update docs set n = 1; update full_docs set n = 1; update long_keys set n = 1").await;
    for (table, is_reread) in [("docs", true), ("full_docs", false), ("long_keys", true)] {
        let records = converge(&worker, &db, table).await;
        assert_eq!(records[0]["headers"].to_string().contains("lockgate.reread"), is_reread, "{table}");
    }

    db.execute("update docs set n = 2 where id = 1; delete from docs where id = 1").await;
    let records = converge(&worker, &db, "docs").await;
    assert_eq!(records[60]["value"]["after"]["body"], "__debezium_unavailable_value");

    worker.stop_connector(SOURCE).await;
    db.execute(
        "update docs set n = 3 where id = 2; alter table docs rename body to prose; alter table docs rename to texts",
    )
    .await;
    worker.resume_connector(SOURCE).await;
    let records = worker.wait_for_records(&db.topic("docs"), 64).await;
    assert_eq!(records[63]["value"]["after"]["body"], db.value("select prose from texts where id = 2").await);
}

#[tokio::test]
async fn a_commit_that_waits_for_a_standby_is_not_read_too_early() {
    let db = own_database(&[("synchronous_standby_names", "absent"), ("synchronous_commit", "local")]).await;
    db.execute("create table docs (id int primary key, n int, body text)").await;
    let worker = capture(&db, json!({})).await;
    let writer = db.connect().await;
    let write = format!(
        "set synchronous_commit = on; insert into docs values (1, 0, {LARGE_TEXT}); update docs set n = 1, id = 2"
    );
    let let_go = async {
        let streamed = "pg_stat_activity a, pg_stat_replication r
            where a.wait_event = 'SyncRep' and r.sent_lsn >= pg_current_wal_flush_lsn()";
        worker.eventually("the commit to be streamed", async || db.count(streamed).await == 1).await;
        assert!(worker.try_tail(&db.topic("docs")).await.unwrap_or_default().is_empty());
        db.execute("select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'").await;
    };
    tokio::join!(writer.batch_execute(&write), let_go).0.unwrap();
    converge(&worker, &db, "docs").await;
}

#[tokio::test]
async fn generated_columns_have_their_values_in_both_phases() {
    let db = Database::new().await;
    db.execute(
        "create table sums (id int primary key, twice int generated always as (n * 2) stored, n int,
             thrice int generated always as (n * 3) virtual);
         insert into sums (id, n) values (1, 1)",
    )
    .await;
    let worker = capture(&db, json!({})).await;
    converge(&worker, &db, "sums").await;
    db.execute(
        "insert into sums (id, n) select n, n from generate_series(2, 3000) n; update sums set n = 5 where id = 1",
    )
    .await;
    converge(&worker, &db, "sums").await;
    db.execute("insert into sums (id, n) values (-1, 1); delete from sums where id < 2").await;
    converge(&worker, &db, "sums").await;
}

#[tokio::test]
async fn an_ordinary_migration_passes_through_avro() {
    let db = Database::new().await;
    db.execute("create table t (id int primary key, full_name text not null); insert into t values (1, 'a b')").await;
    let worker = capture(&db, json!({})).await;
    for step in [
        "alter table t add first text; update t set first = 'a'",
        "alter table t add n int not null default 3; update t set n = 4",
        "alter table t alter n type bigint; alter table t drop full_name; update t set first = 'c'",
    ] {
        db.execute(step).await;
        converge(&worker, &db, "t").await;
    }
}

#[tokio::test]
async fn columns_change_while_running_and_while_stopped() {
    let db = Database::new().await;
    db.execute("create table t (id int primary key, a text)").await;
    let json = "org.apache.kafka.connect.json.JsonConverter";
    let worker = capture(&db, json!({"value.converter": json, "value.converter.schemas.enable": "false"})).await;
    db.execute(
        "create type mood as enum ('ok'); insert into t values (1, 'x');
         alter table t add b mood; insert into t values (2, 'x', 'ok')",
    )
    .await;
    worker.wait_for_records(&db.topic("t"), 2).await;

    // The catalog is then ahead of every change.
    worker.stop_connector(SOURCE).await;
    db.execute(
        "insert into t values (3, null, 'ok'); update t set a = 'y' where id = 3; alter table t alter a set not null;
         alter table t drop b; alter table t rename a to c; insert into t values (4, 'z')",
    )
    .await;
    worker.resume_connector(SOURCE).await;
    worker.wait_for_records(&db.topic("t"), 5).await;
    worker.stop_connector(SOURCE).await;
    db.execute("insert into t values (5, 'last'); drop table t").await;
    worker.resume_connector(SOURCE).await;
    let expected = [
        r#"c {"id":1} {"id":1,"a":"x"}"#,
        r#"c {"id":2} {"id":2,"a":"x","b":"ok"}"#,
        r#"c {"id":3} {"id":3,"a":null,"b":"ok"}"#,
        r#"u {"id":3} {"id":3,"a":"y","b":"ok"}"#,
        r#"c {"id":4} {"id":4,"c":"z"}"#,
        r#"c {"id":5} {"id":5,"c":"last"}"#,
    ];
    assert_eq!(summary(&worker.wait_for_records(&db.topic("t"), 6).await), expected);
}

#[tokio::test]
async fn a_transaction_of_five_million_rows_passes_in_constant_memory() {
    let db = own_database(&[]).await;
    db.execute("create table big (id int not null); alter table big replica identity full").await;
    let worker = capture(&db, json!({})).await;
    db.execute("copy big from program 'seq 5000000'").await;
    let passed = async || {
        worker.assert_no_task_failed().await;
        let task = worker.status(SOURCE).await["tasks"][0].clone();
        if task["records"] == 5_000_000 { Ok(()) } else { Err(task) }
    };
    lockgate_tests::eventually_within(std::time::Duration::from_mins(15), "every row", passed).await;
    let peak = worker.process().peak_memory();
    assert!(peak < 200 << 20, "the worker grew to {peak} bytes");
}

#[tokio::test]
async fn a_blocked_output_outlasts_the_sender_timeout() {
    let db = own_database(&[("wal_sender_timeout", "3s")]).await;
    db.execute("create table big (id int primary key, filler text)").await;
    let worker = braked_worker(&db).await;
    worker.create(SOURCE, db.source_config(json!({}))).await;
    wait_for_stream(&worker, &db).await;
    let sender = db.value("select pid from pg_stat_replication").await;
    db.execute("insert into big select id, repeat('x', 1000) from generate_series(1, 12000) id").await;
    let since = db.value("select now()").await;
    let answered = format!("pg_stat_activity where pid = {sender} and now() > '{since}'::timestamptz + '7s'");
    worker.eventually("two time-outs to pass", async || db.count(&answered).await == 1).await;
    assert!(worker.tail(&db.topic("big")).await.len() < 12000, "the output was not blocked");
    release_brake(&worker).await;
    assert_eq!(converge(&worker, &db, "big").await.len(), 12000);
    assert_eq!(db.value("select pid from pg_stat_replication").await, sender);
}

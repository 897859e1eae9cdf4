use std::cell::Cell;

use serde_json::json;

use super::*;

#[tokio::test]
async fn tables_are_paged_in_the_order_of_their_own_keys() {
    let db = Database::new().await;
    db.execute(
        r#"create extension citext; create type kind as enum ('zebra', 'apple', 'mango'); create domain sort as kind;
           create table first (id int primary key);
           create table enums (kind kind, id int, primary key (kind, id));
           create table domains (id int, kind sort, primary key (kind, id));
           create table uuids (id uuid primary key);
           create table collated (id text collate "und-x-icu" primary key);
           create table blind (id citext primary key);
           create table padded (id char(6) primary key);
           insert into enums select kind, id from unnest(enum_range(null::kind)) kind, generate_series(1, 40) id;
           insert into domains select id, kind from enums;
           insert into uuids select gen_random_uuid() from enums;
           insert into collated select (array['a', 'B', 'é', '''', '\', e'\t'])[n % 6 + 1] || n from generate_series(1, 120) n;
           insert into blind table collated; insert into padded table collated"#,
    )
    .await;
    let worker = capture(&db, json!({"table.include.list": "public.first"})).await;
    worker.put_connector(SOURCE, db.source_config(json!({"incremental.snapshot.chunk.size": "7"}))).await.success();
    for table in ["enums", "domains", "uuids", "collated", "blind", "padded"] {
        let records = converge(&worker, &db, table).await;
        assert_eq!(records.len(), 120, "{table}");
        assert_eq!(records[0]["value"]["source"]["snapshot"], "incremental");
    }
}

#[tokio::test]
async fn a_backfill_under_writes_never_shows_an_older_row_after_a_newer() {
    backfill_under_writes(Database::new().await).await;
}

#[tokio::test]
async fn a_backfill_waits_for_commits_that_are_visible_before_they_are_flushed() {
    backfill_under_writes(own_database(&[("synchronous_commit", "off"), ("wal_writer_delay", "50ms")]).await).await;
}

async fn backfill_under_writes(db: Database) {
    db.execute(
        "create table counters (id int primary key, n int not null);
         insert into counters select id, 0 from generate_series(1, 2000) id",
    )
    .await;
    let version = |version| contract(&db, "counters", version, &["id"], &[("id", "int"), ("n", "int")]);
    let mut worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(version(1)).await.success();
    worker
        .create(SOURCE, db.source_config(json!({"contracts": "counters", "incremental.snapshot.chunk.size": "50"})))
        .await;
    wait_for_stream(&worker, &db).await;

    let (writer, is_done) = (db.connect().await, Cell::new(false));
    let write = async {
        for round in (0..).take_while(|_| !is_done.get()) {
            let (first, second) = (round * 37 % 2000, round * 53 % 2000);
            let statements = format!(
                "update counters set n = n + 1 where id % 20 = {}; delete from counters where id = {first};
                 update counters set id = -id where id = {second}; select pg_sleep(0.01)",
                round % 2
            );
            writer.batch_execute(&statements).await.unwrap();
        }
    };
    let backfill = async {
        worker.put_contract(version(2)).await.success();
        worker.wait_for_records("counters.v2", 300).await;
        worker.restart().await;
        worker.wait_for_contract("counters", 2, "active").await;
        is_done.set(true);
    };
    tokio::join!(write, backfill);
    let records = converge_contract(&worker, &db, "counters.v2", "counters").await;
    let mut latest = BTreeMap::new();
    for record in &records {
        // No key comes back once it is deleted.
        let n = record["value"]["n"].as_i64().unwrap_or(i64::MAX);
        assert!(latest.insert(record["key"].to_string(), n).is_none_or(|earlier| earlier <= n), "{record}");
    }
    assert!(records.iter().map(|record| record["headers"].to_string()).is_sorted(), "a position went back");
}

#[tokio::test]
async fn a_backfill_ends_on_an_idle_database_beside_an_open_write_and_a_replaced_table_is_read() {
    let db = own_database(&[]).await;
    db.execute(
        "create table codes (code text not null unique, unused text); alter table codes replica identity full;
         create table private (id int); insert into codes select 'c' || n from generate_series(1, 500) n",
    )
    .await;
    let version = |version| contract(&db, "codes", version, &["code"], &[("code", "string")]);
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(version(1)).await.success();
    worker
        .create(SOURCE, db.source_config(json!({"contracts": "codes", "incremental.snapshot.chunk.size": "20"})))
        .await;
    wait_for_stream(&worker, &db).await;
    assert_eq!(db.lines("select tablename from pg_publication_tables").await, ["codes"]);

    let writer = db.connect().await;
    writer.batch_execute("begin; insert into codes values ('open')").await.unwrap();
    worker.put_contract(version(2)).await.success();
    worker.wait_for_contract("codes", 2, "active").await;
    writer.batch_execute("commit").await.unwrap();
    assert_eq!(converge_contract(&worker, &db, "codes.v2", "(select code from codes)").await.len(), 501);

    db.execute(
        "create table next (code text primary key); insert into next select code from codes where code > 'c3' union select 'new';
         drop table codes; alter table next rename to codes",
    )
    .await;
    converge_contract(&worker, &db, "codes.v2", "codes").await;
}

#[tokio::test]
async fn an_update_whose_large_value_was_dropped_meanwhile_still_reaches_a_contract() {
    let db = Database::new().await;
    db.execute(&format!(
        "create table docs (id int primary key, n int not null, body text); insert into docs values (1, 0, {LARGE_TEXT})"
    ))
    .await;
    let chains = json!([{"steps": [{"set": {"has_body": "has(row.body) && row.body != ''"}}]}, {"steps": [{"set": {"has_body": "false"}}]}]);
    let docs = contract(&db, "docs", 1, &["id"], &[("id", "int"), ("n", "int"), ("has_body", "boolean")]);
    let worker = Worker::start(LogKind::Embedded).await;
    worker.put_contract(lockgate_tests::amend(docs, json!({"chains": chains}))).await.success();
    worker.create(SOURCE, db.source_config(json!({"contracts": "docs"}))).await;
    wait_for_stream(&worker, &db).await;
    worker.stop_connector(SOURCE).await;
    db.execute("update docs set n = 1; alter table docs drop body").await;
    worker.resume_connector(SOURCE).await;
    converge_contract(&worker, &db, "docs.v1", "(select *, false as has_body from docs)").await;
}

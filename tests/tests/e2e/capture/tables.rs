use serde_json::json;

use super::*;

const PARTITIONS: &str = "
    create table events (id int, kind text, note text, primary key (id, kind)) partition by list (kind);
    create table events_a partition of events for values in ('a');
    create table events_b (note text, kind text not null, id int not null);
    alter table events attach partition events_b for values in ('b');
    insert into events select id, kind, 'old' from generate_series(1, 500) id, unnest('{a,b}'::text[]) kind";
const PARTITION_CHANGES: &str = "
    update events set kind = 'b', id = 0 where id = 1 and kind = 'a'; delete from events where id = 2;
    create table events_c partition of events for values in ('c'); insert into events values (1, 'c', 'new')";

#[tokio::test]
async fn partitions_are_tables_of_their_own() {
    let db = Database::new().await;
    db.execute(PARTITIONS).await;
    let worker = capture(&db, json!({})).await;
    db.execute(PARTITION_CHANGES).await;
    for table in ["events_a", "events_b", "events_c"] {
        converge(&worker, &db, table).await;
    }
}

#[tokio::test]
async fn a_partitioned_table_is_one_when_published_via_its_root() {
    let db = Database::new().await;
    db.execute(PARTITIONS).await;
    let worker = capture(&db, json!({"publish.via.partition.root": "true", "snapshot.range.bytes": "8192"})).await;
    db.execute(PARTITION_CHANGES).await;
    converge(&worker, &db, "events").await;
    assert_eq!(db.lines("select tablename from pg_publication_tables").await, ["events"]);
}

#[tokio::test]
async fn inherited_rows_belong_to_the_child_and_odd_names_stay_names() {
    let db = Database::new().await;
    db.execute(
        r#"create table parent (id int primary key); create table keyless_child () inherits (parent);
           insert into parent values (1); insert into keyless_child values (2);
           create table "it's ""odd"" \" (id int primary key); insert into "it's ""odd"" \" values (1)"#,
    )
    .await;
    let worker = capture(&db, json!({"table.exclude.list": ".*child", "publication.name": r#"Our 'own' "\"#})).await;
    db.execute(r#"update parent set id = id + 10; insert into "it's ""odd"" \" values (2)"#).await;
    worker.wait_for_records(&db.topic("it_s__odd___"), 2).await;
    assert_eq!(replay(&worker.tail(&db.topic("parent")).await), [r#"{"id":11}"#]);
}

#[tokio::test]
async fn new_tables_are_found_and_a_bad_one_stops_nothing() {
    let db = Database::new().await;
    db.execute("create table first (id int primary key); create table later (id int primary key); insert into later values (1)").await;
    let mut worker = capture(&db, json!({"table.exclude.list": "public.later"})).await;
    db.execute(
        "create table bad (note text); insert into bad values ('a'), ('a'), ('b');
         create table fresh (id int primary key); insert into fresh select generate_series(1, 100)",
    )
    .await;
    converge(&worker, &db, "fresh").await;
    assert_mentions(&worker.log(), &[r#"ALTER TABLE "public"."bad" REPLICA IDENTITY FULL"#]);

    worker.restart().await;
    db.execute("delete from bad where note = 'b'; delete from fresh where id < 50").await;
    converge(&worker, &db, "fresh").await;
    db.execute("alter table bad replica identity full").await;
    converge(&worker, &db, "bad").await;
    db.execute("update bad set note = 'c'").await;
    assert_eq!(converge(&worker, &db, "bad").await.len(), 4);

    worker.put_connector(SOURCE, db.source_config(json!({"table.exclude.list": "public.first"}))).await.success();
    converge(&worker, &db, "later").await;
    assert_eq!(db.lines("select tablename from pg_publication_tables order by 1").await, ["bad", "fresh", "later"]);
}

#[tokio::test]
async fn a_write_that_was_open_when_its_table_was_published_is_not_missed() {
    let db = own_database(&[]).await;
    db.execute("create table first (id int primary key); create table later (id int primary key)").await;
    let worker = capture(&db, json!({"table.include.list": "public.first"})).await;
    let writer = db.connect().await;
    writer.batch_execute("begin; insert into later values (1)").await.unwrap();
    worker.put_connector(SOURCE, db.source_config(json!({}))).await.success();
    worker.eventually("the table to be published", async || db.count("pg_publication_tables").await == 2).await;
    db.execute("insert into later values (2)").await;
    worker.wait_for_slot(&db).await;
    writer.batch_execute("commit").await.unwrap();
    converge(&worker, &db, "later").await;
}

#[tokio::test]
async fn a_new_keyless_table_of_an_all_tables_publication_arrives_once() {
    let db = Database::new().await;
    let worker = capture(&db, json!({"publication.autocreate.mode": "all_tables"})).await;
    db.execute(
        "create table notes (note text); alter table notes replica identity full; insert into notes values ('a')",
    )
    .await;
    converge(&worker, &db, "notes").await;
    db.execute("insert into notes values ('a')").await;
    worker.wait_for_slot(&db).await;
    assert_eq!(converge(&worker, &db, "notes").await.len(), 2);
}

#[tokio::test]
async fn a_table_that_loses_its_key_leaves_our_publication() {
    let db = Database::new().await;
    db.execute("create table items (id int primary key, n int); insert into items values (1, 1)").await;
    let worker = capture(&db, json!({})).await;
    db.execute("alter table items drop constraint items_pkey").await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["public.items has no replica identity"]);
    db.execute("update items set n = 2; alter table items add primary key (id)").await;
    worker.stop_connector(SOURCE).await;
    worker.resume_connector(SOURCE).await;
    converge(&worker, &db, "items").await;
}

#[tokio::test]
async fn a_published_table_that_cannot_be_read_waits_while_the_others_go_on() {
    let (db, role) = (Database::new().await, lockgate_tests::unique("role"));
    db.execute(&format!(
        "create role {role} login replication; create table items (id int primary key); grant select on items to {role};
         create publication {} for all tables",
        db.name()
    ))
    .await;
    let worker = capture(&db, json!({"database.user": role})).await;
    db.execute(&format!(
        "create table docs (id int primary key, n int, body text); insert into docs values (1, 0, {LARGE_TEXT});
         update docs set n = 1; insert into items values (1)"
    ))
    .await;
    converge(&worker, &db, "items").await;
    db.execute(&format!("grant select on docs to {role}")).await;
    converge(&worker, &db, "docs").await;
    db.execute("update docs set n = 2").await;
    converge(&worker, &db, "docs").await;
}

use lockgate_tests::unique;
use serde_json::json;

use super::*;

async fn refusal(worker: &Worker, db: &Database, changes: Value) -> String {
    worker.put_connector(SOURCE, db.source_config(changes)).await.refusal(400)
}

/// Runs the statement that follows `run ` in each line of `refusal`.
async fn follow_advice(db: &Database, refusal: &str) {
    for (_, statement) in refusal.lines().filter_map(|line| line.split_once("run ")) {
        db.execute(statement.split(", or ").next().unwrap()).await;
    }
}

#[tokio::test]
async fn a_managed_server_role_is_told_what_it_lacks_and_then_works() {
    let db = own_database(&[]).await;
    db.execute(&format!(
        "create role reader login; create schema shop; create table shop.docs (id int primary key, n int, body text);
         create table notes (note text); insert into notes values ('a'); insert into shop.docs values (1, 0, {LARGE_TEXT});
         alter table shop.docs enable row level security"
    ))
    .await;
    let (worker, role) = (Worker::start(LogKind::Embedded).await, json!({"database.user": "reader"}));
    let lacks = refusal(&worker, &db, role.clone()).await;
    assert_mentions(
        &lacks,
        &[
            r#"ALTER ROLE "reader" REPLICATION"#,
            r#"GRANT USAGE ON SCHEMA "shop" TO "reader""#,
            r#"GRANT SELECT ON "shop"."docs" TO "reader""#,
            r#"ALTER ROLE "reader" BYPASSRLS"#,
            r#"ALTER TABLE "public"."notes" REPLICA IDENTITY FULL"#,
            "CREATE PUBLICATION",
        ],
    );
    follow_advice(&db, &lacks).await;
    worker.create(SOURCE, db.source_config(role)).await;
    wait_for_stream(&worker, &db).await;
    db.execute("update shop.docs set n = 1; update notes set note = 'b'").await;
    converge(&worker, &db, "notes").await;
    let docs = worker.wait_for_records(&format!("{}.shop.docs", db.name()), 2).await;
    compare(&db, "shop.docs", &replay(&docs)).await.unwrap();

    db.execute(
        "create table fresh (id int primary key); insert into fresh values (1); grant select on fresh to reader",
    )
    .await;
    let add = format!(r#"ALTER PUBLICATION "{}" ADD TABLE ONLY "public"."fresh""#, db.name());
    worker.eventually("the advice", async || worker.log().contains(&add)).await;
    db.execute(&add).await;
    converge(&worker, &db, "fresh").await;
}

#[tokio::test]
async fn rights_to_the_kept_columns_are_enough() {
    let (db, role) = (Database::new().await, unique("role"));
    db.execute(&format!(
        "create role {role} login replication; create table people (id int primary key, secret text);
         insert into people values (1, 's'); grant select (id) on people to {role};
         create publication {} for table people (id)",
        db.name()
    ))
    .await;
    let worker = capture(&db, json!({"database.user": role, "column.exclude.list": "public.people.secret"})).await;
    db.execute("insert into people values (2, 's')").await;
    assert_eq!(replay(&worker.wait_for_records(&db.topic("people"), 2).await), [r#"{"id":1}"#, r#"{"id":2}"#]);
}

#[tokio::test]
async fn server_settings_are_named() {
    let settings = [
        ("wal_level", "replica"),
        ("max_replication_slots", "0"),
        ("synchronous_standby_names", "*"),
        ("synchronous_commit", "local"),
    ];
    let db = own_database(&settings).await;
    db.execute("create role rds_replication; create role reader login").await;
    let lacks = refusal(&Worker::start(LogKind::Embedded).await, &db, json!({"database.user": "reader"})).await;
    let cures = ["wal_level = logical", "max_replication_slots", "synchronous_standby_names", "GRANT rds_replication"];
    assert_mentions(&lacks, &cures);
}

#[tokio::test]
async fn a_publication_is_compared_with_the_config() {
    let db = Database::new().await;
    db.execute(&format!(
        "create table a (id int primary key, n int); create table b (like a including all); create table c (like a including all);
         create table p (id int primary key) partition by hash (id);
         create table p0 partition of p for values with (modulus 1, remainder 0);
         create publication {} for table a where (id > 5), b (id), p with (publish = 'insert, update', publish_via_partition_root)",
        db.name()
    ))
    .await;
    let worker = Worker::start(LogKind::Embedded).await;
    assert_mentions(
        &refusal(&worker, &db, json!({})).await,
        &[
            "does not publish delete, truncate",
            "only the rows where (id > 5)",
            "no values of n for table public.b",
            "lacks table public.c",
            "set publish.via.partition.root=true",
        ],
    );
    let filtered = json!({"table.include.list": "public.c", "skipped.operations": "d,t", "publication.autocreate.mode": "filtered"});
    worker.create(SOURCE, db.source_config(filtered)).await;
    wait_for_stream(&worker, &db).await;
    assert_eq!(db.lines("select tablename from pg_publication_tables order by 1").await, ["a", "b", "c", "p"]);

    db.execute(&format!(
        "alter publication {0} drop table c; alter publication {0} add table c where (id > 5)",
        db.name()
    ))
    .await;
    assert_mentions(&worker.wait_for_failure(SOURCE).await, &["only the rows where"]);
}

#[tokio::test]
async fn a_publication_that_another_makes_at_the_same_time_is_used() {
    let (db, worker) = tokio::join!(own_database(&[]), Worker::start(LogKind::Embedded));
    db.execute("create table a (id int primary key); insert into a values (1)").await;
    let other = db.connect().await;
    other.batch_execute(&format!("begin; create publication {} for table a", db.name())).await.unwrap();
    worker.create(SOURCE, db.source_config(json!({}))).await;
    let waiting = "pg_stat_activity where wait_event_type = 'Lock' and query like 'CREATE PUBLICATION%'";
    worker.eventually("the source to make it too", async || db.count(waiting).await == 1).await;
    other.batch_execute("commit").await.unwrap();
    assert_eq!(worker.wait_for_records(&db.topic("a"), 1).await[0]["key"], json!({"id": 1}));
}

#[tokio::test]
async fn tables_that_cannot_be_captured_rightly_are_refused() {
    let db = Database::new().await;
    db.execute(
        "create table items (id int primary key, code int not null unique); create unlogged table cache (id int primary key);
         alter table items replica identity using index items_code_key; create table plain (id int primary key);
         create table p (id int) partition by hash (id); alter table p replica identity full;
         create table part partition of p for values with (modulus 1, remainder 0);
         create table deferred (id int primary key deferrable);
         create table sums (n int, twice int generated always as (n * 2) virtual); alter table sums replica identity full;
         create table \"a b\" (id int primary key); create table a_b (id int primary key)",
    )
    .await;
    let worker = Worker::start(LogKind::Embedded).await;
    for (table, more, cause) in [
        ("items", json!({}), "lacks its primary key"),
        ("cache", json!({}), "SET LOGGED"),
        ("p", json!({}), "publish.via.partition.root=true"),
        ("p", json!({"publish.via.partition.root": "true"}), "ALTER TABLE public.part REPLICA IDENTITY FULL"),
        ("deferred", json!({}), "has no replica identity"),
        ("sums", json!({}), "generated column twice"),
        ("a.b", json!({}), "would share topic"),
        ("plain", json!({"column.exclude.list": ".*id"}), "in the key of table public.plain"),
        ("plain", json!({"publication.autocreate.mode": "disabled"}), "CREATE PUBLICATION"),
        ("plain", json!({"publication.autocreate.mode": "all_tables"}), "updates and deletes fail on"),
        ("plian", json!({}), "matches no table"),
    ] {
        let changes = lockgate_tests::amend(more, json!({"table.include.list": format!("public.{table}")}));
        assert_mentions(&refusal(&worker, &db, changes).await, &[cause]);
    }
    assert_eq!(db.count("pg_publication").await, 0);
}

#[tokio::test]
async fn a_slot_of_someone_else_is_left_alone() {
    let (db, other) = (Database::new().await, Database::new().await);
    let (foreign, own) = (other.name(), db.name());
    other.execute(&format!("select pg_create_logical_replication_slot('{foreign}', 'pgoutput')")).await;
    db.execute(&format!("select pg_create_logical_replication_slot('{own}', 'pgoutput')")).await;
    db.execute(&format!("select pg_create_logical_replication_slot('{own}_text', 'test_decoding')")).await;
    let worker = Worker::start(LogKind::Embedded).await;
    assert_mentions(&refusal(&worker, &db, json!({"slot.name": foreign})).await, &["belongs to database"]);
    assert_mentions(&refusal(&worker, &db, json!({"slot.name": format!("{own}_text")})).await, &["test_decoding"]);
    assert_mentions(&refusal(&worker, &db, json!({})).await, &["cannot use one that is made after it"]);
}

//! What an outbox needs of its database, and the manual's statements.

use std::fs;

use lockgate_tests::{Outbox, OutboxKind, repository, unique};
use mongodb::bson::doc;
use serde_json::json;

use super::{NAME, keyed, start, until_counted};
use crate::contracts::shop::assert_mentions;

#[tokio::test]
async fn the_manuals_statements_make_fill_and_trim_the_table() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let page = read("docs/outbox.md");
    let blocks: Vec<_> = page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let [ddl, insert, trim] = blocks[..] else { panic!("{blocks:?}") };
    assert_eq!(ddl, read("examples/outbox/outbox.sql"));
    let (outbox, worker) = start(OutboxKind::Postgres).await;
    let Outbox::Postgres(database) = &outbox else { unreachable!() };
    let role = unique("relay");
    let grants = format!(
        "CREATE ROLE {role} LOGIN; GRANT SELECT, UPDATE ON outbox TO {role};
        GRANT SELECT, UPDATE, INSERT ON lockgate_outbox_leases TO {role}"
    );
    database.execute(&grants).await;
    worker.create(NAME, outbox.config(json!({"database.user": role}))).await;
    database.execute(&insert.repeat(3)).await;
    until_counted(&worker, &outbox, "SENT", 3).await;
    worker.stop_connector(NAME).await;
    database.execute("UPDATE outbox SET sent_at = '2000-01-01' WHERE seq < 3").await;
    database.execute("UPDATE outbox SET status = 'FAILED' WHERE seq = 1").await;
    database.execute(trim).await;
    assert_eq!(database.lines("SELECT seq, status FROM outbox ORDER BY seq").await, ["1|FAILED", "3|SENT"]);

    database.execute("ALTER TABLE outbox ENABLE ROW LEVEL SECURITY").await;
    worker.resume_connector(NAME).await;
    let says_so = async || worker.status(NAME).await.to_string().contains("row-level security");
    worker.eventually("the hidden rows to be named", says_so).await;
}

#[tokio::test]
async fn a_table_is_refused_with_all_its_faults_or_used_with_warnings() {
    let (outbox, worker) = start(OutboxKind::Postgres).await;
    let Outbox::Postgres(database) = &outbox else { unreachable!() };
    database
        .execute(
            r#"CREATE TABLE unfit (LIKE outbox); ALTER TABLE unfit DROP seq, ALTER body TYPE text;
            CREATE TABLE "It's ""bare""" (LIKE outbox INCLUDING ALL EXCLUDING INDEXES);
            ALTER TABLE "It's ""bare""" DROP id, ADD id bigserial PRIMARY KEY, ALTER body TYPE json;
            INSERT INTO "It's ""bare""" (topic, body) VALUES ('events', '{"n": 1}')"#,
        )
        .await;
    let put = async |table| worker.put_connector(NAME, outbox.config(json!({"table": table}))).await;
    assert_mentions(&put("outbx").await.refusal(400), &["outbox outbx: there is no such table"]);
    let faults = ["body must be jsonb or json", "lacks the column seq", "id must be its primary key"];
    assert_mentions(&put("unfit").await.refusal(400), &faults);

    put(r#"public.It's "bare""#).await.success();
    assert_eq!(worker.wait_for_records("events", 1).await[0]["value"], json!({"n": 1}));
    let warnings = worker.status(NAME).await["tasks"][0]["warnings"].to_string();
    assert_mentions(&warnings, &["CREATE INDEX CONCURRENTLY", "so it is polled"]);
}

#[tokio::test]
async fn a_collection_gets_its_index_back() {
    let (outbox, worker) = start(OutboxKind::Mongo).await;
    let Outbox::Mongo(database) = &outbox else { unreachable!() };
    worker.create(NAME, outbox.config(json!({}))).await;
    outbox.insert(keyed(0..1)).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    database.run_command(doc! {"dropIndexes": "outbox", "index": "*"}).await.unwrap();
    outbox.insert(keyed(1..2)).await;
    until_counted(&worker, &outbox, "SENT", 2).await;
    assert_eq!(database.documents("outbox").list_index_names().await.unwrap().len(), 2);
}

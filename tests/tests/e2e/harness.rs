//! What the other tests rely on: that comparisons notice differences, and that servers behave as described.

use lockgate_tests::{Database, Kafka, PASSWORD, Postgres, PostgresOptions, run, same_table, unique};
use rdkafka::Message;

#[tokio::test]
async fn a_comparison_notices_nulls_repeats_and_a_missing_table() {
    let (source, target) = (Database::new().await, Database::new().await);
    let table = "create table t (a int, b text); insert into t values (1, null), (2, 'x')";
    source.execute(table).await;
    assert!(same_table(&source, &target, "t").await.unwrap_err().contains("does not exist"));
    target.execute(table).await;
    assert_eq!(same_table(&source, &target, "t").await, Ok(()));
    target.execute("insert into t values (2, 'x')").await;
    assert!(same_table(&source, &target, "t").await.unwrap_err().contains("surplus: 2|x"));
    source.execute("insert into t values (2, 'x'); update t set b = 'NULL' where a = 1").await;
    assert!(same_table(&source, &target, "t").await.is_err());
}

#[tokio::test]
async fn a_private_server_demands_tls_and_its_password_across_a_restart() {
    let server = Postgres::start(PostgresOptions { tls: true, auth: Some("scram-sha-256"), settings: &[] }).await;
    let database = server.database().await;
    database.execute("create table kept as select 1").await;
    server.stop().await;
    server.start_again().await;
    assert_eq!(database.count("kept").await, 1);

    for (mode, password, admitted) in
        [("verify-full", PASSWORD, true), ("require", "no", false), ("disable", PASSWORD, false)]
    {
        let mut psql = database.client_program("psql");
        psql.env("PGHOST", "localhost").env("PGSSLROOTCERT", server.file("ca.crt"));
        psql.env("PGSSLMODE", mode).env("PGPASSWORD", password).args(["--command", "select"]);
        let output = run(psql).await;
        assert_eq!(output.status.success(), admitted, "{mode}: {}", output.stderr);
    }
}

#[tokio::test]
async fn the_broker_returns_what_was_produced() {
    let (kafka, topic) = (Kafka::shared().await, unique("topic"));
    assert!(kafka.read_committed(&topic).await.is_empty());
    kafka.create_topic(&topic, 2, &[]).await;
    kafka.produce(&topic, [(Some("k"), Some("v")), (Some("k"), None)]).await;
    let records = kafka.read_committed(&topic).await;
    assert_eq!(records.iter().map(Message::payload).collect::<Vec<_>>(), [Some(&b"v"[..]), None]);
}

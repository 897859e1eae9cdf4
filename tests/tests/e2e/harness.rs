//! What the other tests rely on: that comparisons notice differences, and that servers behave as described.

use lockgate_tests::{
    Database, Kafka, Mongo, MongoDatabase, MongoOptions, PASSWORD, Postgres, PostgresOptions, every_bson_type, run,
    same_documents, same_table, unique,
};
use mongodb::bson::doc;
use mongodb::error::ErrorKind;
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

#[tokio::test]
async fn mongodb_keeps_every_type_and_a_comparison_notices_a_changed_one() {
    let (source, target) = (MongoDatabase::new().await, MongoDatabase::new().await);
    source.insert_raw("c", every_bson_type()).await;
    let stored = source.raw_documents("c").await;
    assert_eq!(every_bson_type().iter().find(|document| !stored.contains(document)), None);
    assert!(same_documents(&source, "c", &target, "c").await.is_err());
    target.insert_raw("c", stored).await;
    assert_eq!(same_documents(&source, "c", &target, "c").await, Ok(()));
    target.documents("c").update_one(doc! {"_id": "int"}, doc! {"$set": {"v0": 0_i64}}).await.unwrap();
    assert!(same_documents(&source, "c", &target, "c").await.unwrap_err().contains("Int64(0)"));
}

#[tokio::test]
async fn a_private_replica_set_demands_a_login_changes_its_primary_and_loses_its_history() {
    let mongo = Mongo::start(MongoOptions { members: 2, access_control: true, ..MongoOptions::default() }).await;
    let database = mongo.database().await;
    database.enable_images("c").await;
    let token = database.watch().await.unwrap().resume_token();
    database.documents("c").insert_one(doc! {}).await.unwrap();
    let stranger = mongodb::Client::with_uri_str(mongo.anonymous_uri()).await.unwrap();
    assert!(stranger.list_database_names().await.is_err());

    let first = mongo.primary().await.id();
    mongo.step_down().await;
    assert_ne!(mongo.primary().await.id(), first);
    mongo.stop().await;
    mongo.start_again().await;
    assert_eq!(database.raw_documents("c").await.len(), 1);

    mongo.roll_oplog().await;
    let resumed = async { database.watch().resume_after(token).await?.next_if_any().await };
    let error = resumed.await.unwrap_err();
    assert!(matches!(&*error.kind, ErrorKind::Command(it) if it.code_name == "ChangeStreamHistoryLost"), "{error}");
}

#[tokio::test]
async fn rabbitmq_gives_back_what_it_was_given() {
    let host = lockgate_tests::RabbitMq::shared().await.vhost().await;
    let texts: Vec<_> = (0..2500).map(|number| number.to_string()).collect();
    for kind in ["classic", "quorum"] {
        host.declare_with(kind, &[("x-queue-type", kind)]).await;
        host.publish(kind, &texts).await;
        assert_eq!(host.drain_text(kind).await, texts);
        assert_eq!(host.depth(kind).await, 0);
    }
}

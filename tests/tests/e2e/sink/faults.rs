//! Outages, wrong passwords, and what is told of a bad record.

use std::net::Ipv4Addr;

use lockgate_tests::{Database, Kafka, LogKind, PASSWORD, Postgres, PostgresOptions, amend, unique};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::Pipeline;

const ITEMS: &str = "create table items (id serial primary key); insert into items default values";

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A relay whose connections, once it has been switched off, stay open and carry nothing.
async fn black_hole(server: u16) -> (u16, watch::Sender<bool>) {
    let ((listener, port), (switch, is_on)) = (listen().await, watch::channel(true));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut is_on = is_on.clone();
            tokio::spawn(async move {
                let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server)).await.unwrap();
                tokio::select! {
                    biased;
                    _ = is_on.wait_for(|is_on| !is_on) => {}
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
                }
                std::future::pending().await
            });
        }
    });
    (port, switch)
}

async fn waits_for(p: &Pipeline, connector: &str, words: &str) {
    let says = async || {
        let status = p.worker.status(connector).await;
        if status["tasks"][0]["waiting"].as_str().is_some_and(|it| it.contains(words)) { Ok(()) } else { Err(status) }
    };
    p.worker.eventually(words, says).await;
}

#[tokio::test]
async fn a_silent_database_is_an_outage() {
    let (p, server) = (Pipeline::capturing(ITEMS).await, Postgres::shared().await.port());
    let (port, switch) = black_hole(server).await;
    let url = p.url_with("").replace(&format!(":{server}/"), &format!(":{port}/"));
    p.sink(&["items"], json!({"connection.url": url})).await;
    p.ends_equal("items").await;
    // A second source is held at the start of its snapshot.
    let (other, name) = (Database::new().await, unique("source"));
    other.execute(ITEMS).await;
    let holder = other.connect().await;
    holder.batch_execute("begin; insert into items default values").await.unwrap();
    p.worker.create(&name, other.source_config(json!({"database.port": port}))).await;
    let waits = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    p.worker.eventually("the source to wait", async || other.count(waits).await > 0).await;

    switch.send_replace(false);
    p.write("insert into items default values").await;
    for connector in [&p.sink, &name] {
        let tells = |line: &str| line.contains(connector.as_str()) && line.contains("has stopped answering");
        p.worker.eventually("the outage", async || p.worker.log().lines().any(tells)).await;
    }
    holder.batch_execute("commit").await.unwrap();
    switch.send_replace(true);
    p.worker.wait_for_records(&other.topic("items"), 2).await;
    p.ends_equal("items").await;
}

#[tokio::test]
async fn a_registry_s_outage_is_waited_out_unless_a_timeout_is_set() {
    let (p, (listener, port)) = (Pipeline::capturing(ITEMS).await, listen().await);
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let registry = json!({
        "value.converter": "io.confluent.connect.avro.AvroConverter",
        "value.converter.schema.registry.url": format!("http://127.0.0.1:{port}"),
        "errors.tolerance": "all",
    });
    p.sink(&["items"], registry.clone()).await;
    waits_for(&p, &p.sink, &port.to_string()).await;
    p.worker.stop_connector(&p.sink).await;
    p.worker.resume_connector(&p.sink).await;

    let impatient = amend(registry, json!({"errors.retry.timeout": 300, "errors.retry.delay.max.ms": 100}));
    p.sink(&["items"], impatient.clone()).await;
    p.fails_with(&["errors.retry.timeout=300"]).await;
    p.sink(&["items"], json!({})).await;
    p.ends_equal("items").await;

    let slot = json!({"slot.name": unique("slot"), "topic.prefix": unique("other")});
    p.worker.create("impatient", p.shop.source_config(amend(impatient, slot))).await;
    assert!(p.worker.wait_for_failure("impatient").await.contains("errors.retry.timeout=300"));
}

#[tokio::test]
async fn a_connector_whose_password_has_become_wrong_can_be_stopped() {
    let (mut p, user) = (Pipeline::capturing(ITEMS).await, unique("writer"));
    let server = Postgres::start(PostgresOptions { auth: Some("scram-sha-256"), ..PostgresOptions::default() }).await;
    p.copy = server.database().await;
    p.copy.execute(&format!("create role {user} login superuser password '{PASSWORD}'")).await;
    p.sink(&["items"], json!({"connection.username": user})).await;
    p.ends_equal("items").await;
    let wrong = p.sink_config(&["items"], json!({"connection.username": user, "connection.password": "wrong"}));
    assert!(p.worker.put_connector(&p.sink, wrong).await.refusal(400).contains("password"));
    p.worker.wait_for_task(&p.sink, "RUNNING").await;

    let cut_off = format!("select pg_terminate_backend(pid) from pg_stat_activity where usename = '{user}'");
    p.copy.execute(&format!("alter role {user} password 'another'")).await;
    p.copy.execute(&cut_off).await;
    p.shop.execute("insert into items default values").await;
    p.fails_with(&["password"]).await;
    p.worker.stop_connector(&p.sink).await;
    p.copy.execute(&format!("alter role {user} password '{PASSWORD}'")).await;
    p.worker.resume_connector(&p.sink).await;
    p.ends_equal("items").await;
}

#[tokio::test]
async fn a_dead_letter_has_the_original_record_and_connect_s_headers() {
    let (p, kafka, topic) =
        (Pipeline::capturing_with(LogKind::Kafka, ITEMS, json!({})).await, Kafka::shared().await, unique("in"));
    let converter = "org.apache.kafka.connect.json.JsonConverter";
    kafka.create_topic(&topic, 1, &[]).await;
    kafka.produce(&topic, [(Some("{"), Some("1")), (None, Some("private {"))]).await;
    let options = json!({
        "topics": topic, "key.converter": converter, "value.converter": converter,
        "errors.tolerance": "all", "errors.log.enable": true, "errors.log.include.messages": true,
    });
    p.sink(&[], options).await;
    let letters_topic = format!("{}.dead-letters", p.sink);
    let both = async || Some(kafka.read_committed(&letters_topic).await).filter(|letters| letters.len() == 2);
    let (letters, originals) = (p.worker.eventually("the letters", both).await, kafka.read_committed(&topic).await);
    for (offset, stage) in ["KEY_CONVERTER", "VALUE_CONVERTER"].into_iter().enumerate() {
        let (letter, original) = (&letters[offset], &originals[offset]);
        assert_eq!(
            (letter.key(), letter.payload(), letter.timestamp()),
            (original.key(), original.payload(), original.timestamp())
        );
        let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().to_vec()).unwrap();
        let headers = letter.headers().unwrap().iter();
        let headers: Value =
            headers.map(|it| (it.key.strip_prefix("__connect.errors.").unwrap(), text(it.value))).collect();
        let (exception, message) =
            ("org.apache.kafka.connect.errors.DataException", headers["exception.message"].as_str().unwrap());
        let expected = json!({
            "topic": topic, "partition": "0", "offset": offset.to_string(), "connector.name": p.sink, "task.id": "0",
            "stage": stage, "class.name": converter, "exception.class.name": exception, "exception.message": message,
            "exception.stacktrace": format!("{exception}: {message}\n"),
        });
        assert_eq!(headers.to_string(), expected.to_string());
        let line =
            format!("Executing stage '{stage}' with class '{converter}', where consumed record is {{topic='{topic}'");
        assert!(p.worker.log().contains(&line) && !p.worker.log().contains("private"), "{}", p.worker.log());
    }
}

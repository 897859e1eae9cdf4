//! Configs that are refused, or that stop the task.

use lockgate_tests::{LogKind, Worker};

use super::*;

#[tokio::test]
async fn client_settings_reach_no_forbidden_file_and_load_no_code() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    let file = worker.write_file("not-allowed.pem", "");
    for (option, value, cause) in [
        ("ssl.truststore.location", json!(file), "files.readable.paths"),
        ("consumer.ssl.keystore.location", json!(file), "files.readable.paths"),
        ("ssl.ca.location", json!(file), "remove it"),
        ("sasl.oauthbearer.token.endpoint.url", json!(format!("file:{}", file.display())), "cannot be a file"),
        ("consumer.plugin.library.paths", json!(file), "remove it"),
        ("consumer.isolation.level", json!("read_uncommitted"), "read_committed"),
        ("topics", json!("no-such-topic"), "declare=true"),
    ] {
        let config = amend(source(&kafka, json!({"topics": topic})), json!({option: value}));
        let refusal = worker.put_connector("source", config).await.refusal(400);
        assert!(refusal.contains(cause), "{option}: {refusal}");
    }
}

#[tokio::test]
async fn secrets_are_masked_under_every_prefix() {
    let ((kafka, topic), worker) = (new_topic(1).await, Worker::start(LogKind::Embedded).await);
    let login = r#"org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="hunter2";"#;
    let options = ["sasl.jaas.config", "consumer.sasl.jaas.config", "relay.to.producer.sasl.jaas.config"];
    let secrets = options.map(|option| (option, login)).into_iter().collect();
    worker.create("relay", mirror(&kafka, &topic, secrets)).await;
    let shown = worker.get("/connectors/relay/config").await.success();
    assert!(options.iter().all(|option| shown[option].as_str().is_some_and(|it| !it.contains("hunter2"))), "{shown}");
}

#[tokio::test]
async fn a_target_that_it_reads_or_that_cannot_take_the_records_stops_it() {
    let ((kafka, topic), worker) = (new_topic(2).await, Worker::start(LogKind::Kafka).await);
    let narrow = format!("{topic}.narrow");
    kafka.create_topic(&narrow, 1, &[]).await;
    produce(&kafka, &topic, 0..10).await;
    let relay = |changes| mirror(&kafka, &topic, changes);
    let to_own_log = json!({"topics": topic, "relay": "to", "relay.to.connector.class": "KafkaSink"});
    let to_a_match = json!({"topics.regex": format!("{topic}(.again)*"), "topic": "${topic}.again"});
    let cases = [
        (source(&kafka, json!({"topics": topic})), "which it reads"),
        (source(&kafka, to_a_match), "which it reads"),
        (source(&kafka, to_own_log), "which it reads"),
        (relay(json!({"topics": topic})), "which it reads"),
        (sink(&kafka, json!({"topics": topic})), "what it reads there"),
        (relay(json!({})), "declare=true"),
        (relay(json!({"relay.to.topic": narrow, "relay.to.partitioning": "keep"})), "has 1 partitions"),
    ];
    for (number, (config, cause)) in cases.into_iter().enumerate() {
        let name = format!("case-{number}");
        worker.put_connector(&name, config).await.success();
        let trace = worker.wait_for_failure(&name).await;
        assert!(trace.contains(cause), "{name}: {trace}");
    }
    assert_eq!(values(&kafka, &topic).await.len(), 10);
}

//! `examples/outbox`: an outbox moves from RabbitMQ to Kafka while the application goes on writing.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use lapin::ExchangeKind;
use lockgate_tests::{Kafka, Outbox, OutboxKind, RabbitMq, amend, on_both_outboxes, repository, unique};
use rdkafka::Message;
use serde_json::{Value, json};

use super::{KEYS, NAME, assert_whole_and_in_order, number_in, start, until_counted};

on_both_outboxes!(a_consumer_misses_nothing_as_it_moves_from_rabbitmq_to_kafka);

const QUEUE: &str = "mailer";
const BURST: u64 = 50;

async fn a_consumer_misses_nothing_as_it_moves_from_rabbitmq_to_kafka(kind: OutboxKind) {
    let ((outbox, worker), rabbit, kafka) = tokio::join!(start(kind), RabbitMq::shared(), Kafka::shared());
    let (vhost, topic) = (rabbit.vhost().await, unique("user.changed"));
    vhost.declare_exchange("events", ExchangeKind::Topic).await;
    vhost.declare(QUEUE).await;
    vhost.bind(QUEUE, "events", "user.#").await;
    let apply = async |file: &str| {
        let text = fs::read_to_string(repository().join("examples/outbox").join(file)).unwrap();
        let text = text.replace("amqp://app:change-me@localhost", &vhost.uri());
        let text = text.replace("localhost:9092", kafka.bootstrap_servers());
        let mut example: Value = serde_json::from_str(&text).unwrap();
        let without_source = amend(example["config"].take(), json!({"connection.uri": null, "database": null}));
        example["config"] = amend(without_source, outbox.config(json!({})));
        worker.write_file(file, &example.to_string());
        worker.cli(&["apply", "--wait", file]).await.success();
    };
    let (written, is_over) = (Cell::new(0), Cell::new(false));
    let application = async {
        while !is_over.get() {
            let event = |n| Outbox::event(n, json!({"topic": topic, "event": {"body": {"n": n, "userId": n % KEYS}}}));
            outbox.insert((written.get()..written.get() + BURST).map(event)).await;
            written.set(written.get() + BURST);
            // As fast as they go out, with some always waiting.
            while outbox.count("PENDING").await > 4 * BURST && !is_over.get() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let let_it_flow = async || {
        let goal = written.get() + 4 * BURST;
        worker.eventually("events to flow", async || outbox.count("SENT").await >= goal).await;
    };
    let operator = async {
        apply("0-rabbitmq.json").await;
        let_it_flow().await;
        apply("1-add-kafka.json").await;
        let_it_flow().await;
        // The old consumer finishes what is in its queue, and stops.
        let handled: Vec<_> = vhost.drain(QUEUE).await.iter().map(|message| number_in(&message.data)).collect();
        apply("2-let-queues-go.json").await;
        let_it_flow().await;
        vhost.delete(QUEUE).await;
        let_it_flow().await;
        apply("3-remove-rabbitmq.json").await;
        let_it_flow().await;
        is_over.set(true);
        handled
    };
    let ((), from_rabbitmq) = tokio::join!(application, operator);
    until_counted(&worker, &outbox, "SENT", written.get()).await;

    let records = kafka.read_committed(&topic).await;
    let from_kafka: Vec<_> = records.iter().map(|record| number_in(record.payload().unwrap())).collect();
    assert_whole_and_in_order(&[&from_rabbitmq[..], &from_kafka].concat(), 0..written.get());
    assert!(from_kafka.iter().all(|number| *number >= BURST), "Kafka got events that were finished");
    for (number, has) in [(0, "rabbit"), (written.get() - 1, "kafka")] {
        let sent = json!({"status": "SENT", "attempts": 0, "failedReasons": [], "processedBrokers": [has]});
        assert_eq!(outbox.notification(number).await, sent);
    }
    assert_eq!(worker.status(NAME).await["tasks"][0]["destinations"].as_array().unwrap().len(), 1);
}

//! Subscriptions, many queues, competing tasks and demand.

use std::time::Duration;

use lockgate_tests::amqp::{Amqp, Consumer, send, text, text_of};
use lockgate_tests::{ActiveMq, LogKind, Worker, unique};
use serde_json::json;

use super::values;

/// Publishes until a first message arrives, which shows that the subscription is there.
async fn subscribed(broker: &ActiveMq, worker: &Worker, address: &str) {
    let arrives = async || {
        send(&broker.uri(), address, [text("probe")]).await;
        worker.try_tail("news").await.is_ok_and(|records| !records.is_empty())
    };
    worker.eventually("the subscription", arrives).await;
}

#[tokio::test]
async fn a_subscription_outlasts_a_pause_a_stop_and_a_kill() {
    let (broker, mut worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (topic, uri) = (unique("news"), broker.uri());
    let address = format!("topic://{topic}");
    worker.create("in", broker.config("AmqpSource", json!({"amqp.topic": topic, "topic": "news"}))).await;
    subscribed(&broker, &worker, &address).await;

    worker.put("/connectors/in/pause", json!(null)).await.success();
    worker.wait_for_task("in", "PAUSED").await;
    send(&uri, &address, [text("paused")]).await;
    worker.resume_connector("in").await;
    worker.wait_for_task("in", "RUNNING").await;
    worker.stop().await;
    send(&uri, &address, [text("stopped")]).await;
    worker.restart().await;
    worker.wait_for_task("in", "RUNNING").await;
    worker.kill().await;
    send(&uri, &address, [text("killed")]).await;
    worker.restart().await;

    let last = async || worker.try_tail("news").await.ok().filter(|records| values(records).contains(&"killed"));
    let records = worker.eventually("the last message", last).await;
    assert!(["paused", "stopped"].iter().all(|text| values(&records).contains(text)), "{records:?}");
}

#[tokio::test]
async fn tasks_compete_for_many_queues() {
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let queues = [(); 5].map(|()| unique("queue"));
    worker.create("in", broker.config("AmqpSource", json!({"queue": queues.join(","), "tasks.max": 3}))).await;
    let sink = json!({"topics": queues.join(","), "queue": "shadow.${topic}", "declare": true});
    worker.create("out", broker.config("AmqpSink", sink)).await;
    worker.eventually("three tasks", async || worker.status("in").await["tasks"][2]["state"] == "RUNNING").await;
    for queue in &queues {
        let texts: Vec<_> = (100..160).map(|number| format!("{queue} {number}")).collect();
        send(&broker.uri(), queue, texts.iter().map(text)).await;
        let consumer = Consumer::start(&broker.uri(), &format!("shadow.{queue}"));
        let mut found: Vec<_> = consumer.wait_for(texts.len()).await.iter().map(text_of).collect();
        found.sort();
        assert_eq!(found, texts);
    }
}

#[tokio::test]
async fn messages_stay_until_the_far_queue_has_a_consumer() {
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (near, far, uri) = (unique("near"), unique("far"), broker.uri());
    let source = json!({"queue": format!("{near} -> {far}"), "when.consumers": true});
    worker.create("alone", broker.config("AmqpSource", source.clone())).await;
    assert!(worker.wait_for_failure("alone").await.contains("when.consumers needs a relay"));
    worker.delete("/connectors/alone").await.success();

    let mut relay = broker.config("AmqpSource", source);
    relay["relay"] = "far".into();
    for (name, value) in broker.config("AmqpSink", json!({})).as_object().unwrap() {
        relay[format!("relay.far.{name}")] = value.clone();
    }
    worker.create("relay", relay).await;
    worker.wait_for_task("relay", "RUNNING").await;
    send(&uri, &near, [text("stays")]).await;
    // Nothing is to happen, for as long as it takes to ask twice.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let local = Consumer::start(&uri, &near);
    assert_eq!(text_of(&local.wait_for(1).await[0]), "stays");
    drop(local);

    let remote = Consumer::start(&uri, &far);
    let moves = async || {
        send(&uri, &near, [text("moves")]).await;
        remote.texts().iter().any(|text| text == "moves")
    };
    worker.eventually("a message on the far side", moves).await;
}

/// ActiveMQ keeps its own count of a link's credit, and the credit changes with every acknowledgement.
#[tokio::test]
async fn a_long_backlog_drains_in_order() {
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (queue, texts) = (unique("long"), (0..3000).map(|number| format!("order {number}")).collect::<Vec<_>>());
    send(&broker.uri(), &queue, texts.iter().map(|body| Amqp { header: None, ..text(body) })).await;
    worker.create("in", broker.config("AmqpSource", json!({"queue": queue}))).await;
    assert!(values(&worker.wait_for_records(&queue, texts.len()).await) == texts, "they are not as they were sent");
}

//! A message that a broker can never take is refused; a broker that takes nothing for now is waited for.

use lapin::ExchangeKind;
use lockgate_tests::amqp::{Consumer, text_of};
use lockgate_tests::{ActiveMq, LogKind, Worker, amend, eventually, unique};
use serde_json::{Value, json};

use super::rabbitmq::{config, start};
use super::{post, values};

/// Bad records go to the topic `letters`.
fn tolerant(config: Value) -> Value {
    amend(config, json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "letters"}))
}

async fn assert_no_letters(worker: &Worker) {
    let letters = worker.try_tail("letters").await.unwrap_or_default();
    assert!(letters.is_empty(), "{letters:?}");
}

#[tokio::test]
async fn a_missing_queue_refuses_only_its_own_messages() {
    let (vhost, worker) = start().await;
    vhost.declare("present").await;
    vhost.declare("start").await;
    for (class, more) in [("AmqpSource", json!({})), ("AmqpSink", json!({"topics": "t"}))] {
        let config = amend(config(&vhost, class, more), json!({"queue": "absent"}));
        let refusal = worker.put_connector("c", config).await.refusal(400);
        assert!(refusal.contains("queue absent") && refusal.contains("amqp:not-found"), "{refusal}");
    }
    post(&worker, "present", ["one", "two"]).await;
    post(&worker, "sent.nowhere", ["stray", "astray"]).await;
    post(&worker, "start", ["three"]).await;
    worker.create("out", tolerant(config(&vhost, "AmqpSink", json!({"topics": "present,sent.nowhere,start"})))).await;
    let letters = worker.wait_for_records("letters", 2).await;
    assert_eq!(values(&letters), ["stray", "astray"]);
    assert!(letters[0].to_string().contains("make it"), "{}", letters[0]);
    worker.eventually("the rest", async || vhost.depth("start").await + vhost.depth("present").await >= 3).await;
    assert_eq!([vhost.drain_text("present").await, vhost.drain_text("start").await].concat(), ["one", "two", "three"]);
}

#[tokio::test]
async fn the_loss_of_the_only_queue_makes_no_dead_letters() {
    let (vhost, worker) = start().await;
    vhost.declare("only").await;
    worker.create("out", tolerant(config(&vhost, "AmqpSink", json!({"topics": "t", "queue": "only"})))).await;
    post(&worker, "t", ["one"]).await;
    worker.eventually("the first", async || vhost.depth("only").await == 1).await;
    vhost.delete("only").await;
    post(&worker, "t", ["two"]).await;
    let trace = worker.wait_for_failure("out").await;
    assert!(trace.contains("queue only") && trace.contains("make it"), "{trace}");
    assert_no_letters(&worker).await;
}

#[tokio::test]
async fn an_unroutable_message_is_refused() {
    let (vhost, worker) = start().await;
    vhost.declare_exchange("events", ExchangeKind::Fanout).await;
    post(&worker, "t", ["one"]).await;
    let sink = config(&vhost, "AmqpSink", json!({"topics": "t", "amqp.topic": "events"}));
    worker.create("out", sink).await;
    let trace = worker.wait_for_failure("out").await;
    assert!(trace.contains("routes it to no queue"), "{trace}");

    vhost.declare("bound").await;
    vhost.bind("bound", "events", "").await;
    worker.stop_connector("out").await;
    worker.resume_connector("out").await;
    eventually("the message", async || vhost.depth("bound").await == 1).await;
}

#[tokio::test]
async fn a_full_rabbitmq_queue_is_waited_for_and_gets_nothing_twice() {
    let (vhost, worker) = start().await;
    vhost.declare_with("small", &[("x-max-length", "5"), ("x-overflow", "reject-publish")]).await;
    vhost.publish("small", ["old"; 5]).await;
    let texts: Vec<_> = (10..30).map(|number| number.to_string()).collect();
    post(&worker, "small", &texts).await;
    worker.create("out", tolerant(config(&vhost, "AmqpSink", json!({"topics": "small"})))).await;
    let shows = async || worker.status("out").await["tasks"][0]["waiting"].to_string().contains("queue small");
    worker.eventually("the outage to show", shows).await;

    let mut found = Vec::new();
    let drains = async || {
        found.extend(vhost.drain_text("small").await.into_iter().filter(|text| text != "old"));
        found.len() >= texts.len()
    };
    worker.eventually("all messages", drains).await;
    found.sort();
    assert_eq!(found, texts);
    assert_no_letters(&worker).await;
}

#[tokio::test]
async fn a_full_activemq_queue_is_waited_for_and_gets_nothing_twice() {
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let queue = unique("small.queue");
    let texts: Vec<_> = (0..100).map(|number| format!("{number:04}").repeat(500)).collect();
    post(&worker, "t", &texts).await;
    worker.create("out", tolerant(broker.config("AmqpSink", json!({"topics": "t", "queue": queue})))).await;
    worker.eventually("the queue to fill", async || broker.process().log().contains(&format!("queue://{queue}"))).await;

    let mut found: Vec<_> = Consumer::start(&broker.uri(), &queue).wait_for(100).await.iter().map(text_of).collect();
    found.sort();
    assert!(found == texts, "some were lost or repeated");
    assert_no_letters(&worker).await;
}

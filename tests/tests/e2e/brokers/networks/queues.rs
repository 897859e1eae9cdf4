//! A link never leaves out what it has taken from a queue.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use lockgate_tests::{LogKind, RABBITMQ_PASSWORD, RabbitMq, Worker, amend};
use serde_json::{Value, json};

use super::wait_for_total;

#[tokio::test]
async fn an_echo_from_a_queue_stops_its_way_or_is_a_dead_letter() {
    let (worker, server) = tokio::join!(Worker::start(LogKind::Embedded), RabbitMq::shared());
    let (near, far) = (server.vhost().await, server.vhost().await);
    let options = json!({
        "queue": "asks",
        "declare": true,
        "relay.to.declare": true,
        "link.from": "near",
        "link.to": "far",
        "link.two.way": true,
        "link.back.queue": "answers -> answers.in",
        "link.back.uri": far.uri(),
        "link.back.sink.uri": near.uri(),
    });
    let config = near.relay_config(&far, options);
    near.declare("asks").await;
    far.declare("answers").await;
    let mut headers = FieldTable::default();
    headers.insert("lockgate.sites".into(), AMQPValue::LongString("near,far".into()));
    let echo = ("echo", BasicProperties::default().with_headers(headers));
    far.try_publish("", "answers", [echo, ("answer", BasicProperties::default())]).await.unwrap();
    worker.create("link", config.clone()).await;
    let trace = worker.wait_for_failure("link").await;
    assert!(trace.starts_with("the way back: ") && trace.contains("it has been at near already"), "{trace}");
    near.publish("asks", ["ask"]).await;
    lockgate_tests::eventually("the way there", async || far.try_drain("asks").await.is_ok_and(|it| it.len() == 1))
        .await;
    assert!(!worker.get("/connectors/link/config").await.expect(200).to_string().contains(RABBITMQ_PASSWORD));

    worker.put_connector("link", amend(config, json!({"errors.tolerance": "all"}))).await.success();
    worker.wait_for_task("link", "RUNNING").await;
    wait_for_total(&worker, &["dead_letters"], 1).await;
    worker.wait_for_records("link_link.back.dead-letters", 1).await;
    let letters = "/topics/link_link.back.dead-letters/consumers/operator";
    worker.put(letters, Value::Null).await.success();
    assert_eq!(worker.post(&format!("{letters}/pull"), Value::Null).await.body["messages"][0]["value"], "echo");
    worker.eventually("the answer", async || near.try_drain("answers.in").await.is_ok_and(|it| it.len() == 1)).await;
}

#[tokio::test]
async fn a_link_that_could_never_work_is_refused() {
    let (worker, server) = tokio::join!(Worker::start(LogKind::Embedded), RabbitMq::shared());
    let (near, far) = (server.vhost().await, server.vhost().await);
    let link = near.relay_config(&far, json!({"queue": "q", "link.from": "near", "link.to": "far"}));
    for (change, fault) in [
        (json!({"link.two.way": true}), "would take from the queue q what the other puts there"),
        (json!({"link.two.way": true, "link.back.queue": "r -> q"}), "would take from the queue q"),
        (json!({"link.two.way": true, "link.back.queue": "r", "link.back.declare": 7}), "link.back.declare: "),
        (json!({"link.two.way": true, "link.back.queue": "r", "link.back.link.to": "x"}), "follows from the way"),
        (json!({"link.back.queue": "r"}), "link.two.way=true"),
        (json!({"link.exclude": "q"}), "would be lost"),
        (json!({"link.to": "near"}), "every message would be an echo"),
        (json!({"link.to": "a,b"}), "names of both its sites"),
        (json!({"relay.to.link.to": "other"}), "a destination has none of its own"),
    ] {
        let refusal = worker.put_connector("link", amend(link.clone(), change)).await.refusal(400);
        assert!(refusal.contains(fault), "{refusal}");
    }
}

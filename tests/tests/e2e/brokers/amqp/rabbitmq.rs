//! RabbitMQ 4 over AMQP 1.0, beside applications that speak 0-9-1.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use lockgate_tests::amqp::{send, text};
use lockgate_tests::{LogKind, RABBITMQ_PASSWORD, RabbitMq, Vhost, Worker, amend, eventually};
use serde_json::{Value, json};

use super::values;

pub fn config(vhost: &Vhost, class: &str, more: Value) -> Value {
    amend(json!({"connector.class": class, "broker": "rabbitmq", "uri": vhost.uri()}), more)
}

pub async fn start() -> (Vhost, Worker) {
    tokio::join!(async { RabbitMq::shared().await.vhost().await }, Worker::start(LogKind::Embedded))
}

#[tokio::test]
async fn payloads_and_headers_reach_old_clients() {
    let (vhost, worker) = start().await;
    vhost.declare("in/a b").await;
    vhost.declare("out").await;
    let mut headers = FieldTable::default();
    headers.insert("count".into(), AMQPValue::LongInt(3));
    headers.insert("x-site".into(), AMQPValue::LongString("north".into()));
    let properties = BasicProperties::default().with_message_id("m-1".into()).with_headers(headers.clone());
    vhost.try_publish("", "in/a b", [([0, 255], properties)]).await.unwrap();
    send(&vhost.uri(), "/queues/in%2Fa%20b", [text("grüß")]).await;
    worker.create("in", config(&vhost, "AmqpSource", json!({"queue": "in/a b -> out"}))).await;
    worker.create("out", config(&vhost, "AmqpSink", json!({"topics": "out"}))).await;

    worker.eventually("the copies", async || vhost.depth("out").await == 2).await;
    let found = vhost.drain("out").await;
    assert_eq!([&found[0].data[..], &found[1].data[..]], [&[0, 255], "grüß".as_bytes()]);
    let properties = &found[0].properties;
    assert_eq!((properties.message_id(), properties.delivery_mode()), (&Some("m-1".into()), &Some(2)));
    assert_eq!(properties.headers(), &Some(headers));
}

#[tokio::test]
async fn a_wrong_password_and_a_stream_are_refused() {
    let (vhost, worker) = start().await;
    vhost.declare_with("history", &[("x-queue-type", "stream")]).await;
    let source = config(&vhost, "AmqpSource", json!({"queue": "history"}));
    let wrong = json!({"uri": vhost.uri().replace(RABBITMQ_PASSWORD, "wrong")});
    let refusal = worker.put_connector("in", amend(source.clone(), wrong)).await.refusal(400);
    assert!(refusal.contains("refuses the user or the password"), "{refusal}");

    worker.create("in", source).await;
    let stops = async || {
        vhost.publish("history", ["one"]).await;
        worker.status("in").await["tasks"][0]["trace"].to_string().contains("come from a stream")
    };
    eventually("the task to stop", stops).await;
}

#[tokio::test]
async fn a_quorum_queue_drops_nothing_however_often_the_task_fails() {
    let (vhost, worker) = start().await;
    vhost.declare_with("orders", &[("x-queue-type", "quorum")]).await;
    let large = "x".repeat(5000);
    vhost.publish("orders", [&large, &large]).await;
    let source = |limit| json!({"queue": "orders", "topic": format!("t{limit}"), "topic.creation.default.max.message.bytes": limit});
    worker.create("in", config(&vhost, "AmqpSource", source(2000))).await;
    // The queue's limit is 20.
    for _ in 0..25 {
        worker.wait_for_failure("in").await;
        worker.stop_connector("in").await;
        worker.resume_connector("in").await;
    }
    worker.wait_for_failure("in").await;
    worker.put_connector("in", config(&vhost, "AmqpSource", source(9000))).await.success();
    worker.wait_for_task("in", "RUNNING").await;
    assert_eq!(values(&worker.wait_for_records("t9000", 2).await), [&large, &large]);
    assert!(worker.log().contains("was moved to the back"));
}

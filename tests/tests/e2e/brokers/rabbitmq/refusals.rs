//! Messages that the destination can never take.

use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};
use lockgate_tests::amend;
use serde_json::json;

use super::{MAX_MESSAGE_BYTES, bridge, strict_broker, texts, wait_for_consumers, wait_for_count};

#[tokio::test]
async fn an_unroutable_message_stops_the_task_is_a_dead_letter_or_is_dropped() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare("bound"), old.declare("unbound"), new.declare("app"));
    new.declare_exchange("events", ExchangeKind::Direct).await;
    new.bind("app", "events", "bound").await;
    let relay = old.relay_config(&new, json!({"queue": "bound, unbound", "relay.to.exchange": "events"}));
    old.publish("unbound", ["first"]).await;
    worker.create("relay", relay.clone()).await;
    let trace = worker.wait_for_failure("relay").await;
    assert!(trace.contains(r#"exchange events routes the key "unbound" to no queue"#), "{trace}");
    assert_eq!(old.unsettled("unbound").await, 1);

    // Returns and confirms now come mixed, for messages that differ only in their keys.
    tokio::join!(old.publish("bound", texts(0..200)), old.publish("unbound", texts(0..200)));
    let tolerance = json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "letters"});
    worker.put_connector("relay", amend(relay.clone(), tolerance)).await.success();
    worker.wait_for_task("relay", "RUNNING").await;
    for queue in ["bound", "unbound"] {
        wait_for_count(&worker, &old, queue, 0).await;
    }
    assert_eq!(new.drain_text("app").await, texts(0..200));
    let letters = worker.tail("letters").await;
    let bodies: Vec<_> = letters.iter().map(|letter| letter["value"].to_string().replace('"', "")).collect();
    assert_eq!(bodies, [vec!["first".to_owned()], texts(0..200)].concat());

    worker.stop_connector("relay").await;
    tokio::join!(old.publish("unbound", ["dropped"]), old.publish("bound", ["kept"]));
    worker.create("dropping", amend(relay, json!({"relay.to.unroutable": "drop"}))).await;
    for queue in ["bound", "unbound"] {
        wait_for_count(&worker, &old, queue, 0).await;
    }
    assert_eq!(new.drain_text("app").await, ["kept"]);
}

#[tokio::test]
async fn what_would_close_the_channel_is_refused_alone_and_nothing_is_repeated() {
    let ((worker, old, _), new) = tokio::join!(bridge(), async { strict_broker().await.vhost().await });
    tokio::join!(old.declare("orders"), old.declare("strays"), new.declare("app"), old.declare("letters"));
    new.declare_exchange("orders", ExchangeKind::Fanout).await;
    new.bind("app", "orders", "").await;
    let mut wide = FieldTable::default();
    wide.insert("wide".into(), AMQPValue::LongString("w".repeat(10_000).into()));
    let [largest, too_large] = [MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES + 1].map(|bytes| vec!["x".repeat(bytes)]);
    old.publish("orders", [texts(0..100), too_large.clone(), texts(100..200), largest.clone()].concat()).await;
    old.try_publish("", "orders", [("wide", BasicProperties::default().with_headers(wide))]).await.unwrap();
    old.publish("orders", ["last"]).await;
    old.publish("strays", ["stray"]).await;

    let options = json!({
        "queue": "orders, strays",
        "relay": "to,letters",
        "relay.to.uri": format!("{}?frame_max=8192", new.uri()),
        "relay.to.exchange": "${topic}",
        "relay.letters.connector.class": "RabbitMqSink",
        "relay.letters.uri": old.uri(),
        "relay.letters.queue": "letters",
        "errors.tolerance": "all",
        "errors.deadletterqueue.destination": "letters",
        "errors.deadletterqueue.context.headers.enable": true,
    });
    worker.create("relay", old.relay_config(&new, options)).await;
    for queue in ["orders", "strays"] {
        wait_for_count(&worker, &old, queue, 0).await;
    }
    assert!(new.drain_text("app").await == [texts(0..200), largest, vec!["last".to_owned()]].concat());
    let letters = old.drain("letters").await;
    assert_eq!(letters.len(), 3);
    for (body, words) in [
        (&*too_large[0], "it has 200001 bytes, and the broker's max_message_size is 200000"),
        ("wide", "the broker's frame_max is 8192"),
        ("stray", "has no exchange strays"),
    ] {
        let letter = letters.iter().find(|letter| letter.data == body.as_bytes()).expect(words);
        let headers = letter.properties.headers().as_ref().unwrap().inner();
        let cause = headers["__connect.errors.exception.message"].as_long_string().unwrap().to_string();
        assert!(cause.contains(words), "{cause}");
    }
}

#[tokio::test]
async fn a_deleted_queue_is_declared_again_or_stops_the_task() {
    let (worker, old, new) = bridge().await;
    old.declare("orders").await;
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders", "relay.to.declare": true}))).await;
    wait_for_consumers(&worker, &old, "orders", 1).await;
    for body in ["one", "two"] {
        old.publish("orders", [body]).await;
        wait_for_count(&worker, &old, "orders", 0).await;
        assert_eq!(new.drain_text("orders").await, [body]);
        new.delete("orders").await;
    }
    old.delete("orders").await;
    let trace = worker.wait_for_failure("relay").await;
    assert!(trace.contains("has no queue orders"), "{trace}");
}

//! Moving queues, copying an exchange, and following consumers.

use futures_util::{FutureExt, StreamExt};
use lapin::options::BasicConsumeOptions;
use lapin::{BasicProperties, Consumer, ExchangeKind};
use lockgate_tests::{Vhost, amend};
use serde_json::{Value, json};

use super::{QUORUM, bridge, texts, wait_for_consumers, wait_for_count};

/// It holds all that it gets, and acknowledges nothing.
async fn consume(vhost: &Vhost, queue: &str) -> (lapin::Channel, Consumer) {
    let channel = vhost.channel().await;
    let consumer = channel.basic_consume(queue.into(), "".into(), BasicConsumeOptions::default(), Default::default());
    let consumer = consumer.await.unwrap();
    (channel, consumer)
}

#[tokio::test]
async fn a_backlog_moves_once_and_in_order() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare("classic"), old.declare_with("quorum", &[QUORUM]));
    tokio::join!(old.publish("classic", texts(0..6000)), old.publish("quorum", texts(0..6000)));
    worker.create("relay", old.relay_config(&new, json!({"queue": "classic, quorum", "relay.to.declare": true}))).await;
    for queue in ["classic", "quorum"] {
        wait_for_count(&worker, &old, queue, 0).await;
        assert!(new.drain_text(queue).await == texts(0..6000), "{queue}");
    }
}

#[tokio::test]
async fn many_pairs_fit_in_one_connector_and_missing_queues_are_declared() {
    let (worker, old, new) = bridge().await;
    new.declare_with("shadow.0", &[("x-max-priority", "3")]).await;
    let pairs: Vec<_> = (0..30).map(|number| format!("queue.{number} -> shadow.{number}")).collect();
    let options = json!({"queue": pairs.join(","), "declare": true, "relay.to.declare": true});
    worker.create("relay", old.relay_config(&new, options)).await;
    for number in 0..30 {
        wait_for_consumers(&worker, &old, &format!("queue.{number}"), 1).await;
        old.publish(&format!("queue.{number}"), texts(number..number + 5)).await;
    }
    for number in 0..30 {
        wait_for_count(&worker, &old, &format!("queue.{number}"), 0).await;
        assert_eq!(new.drain_text(&format!("shadow.{number}")).await, texts(number..number + 5));
    }
}

#[tokio::test]
async fn tasks_compete_for_one_queue() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare("orders"), new.declare("orders"));
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders", "tasks.max": 3, "prefetch": 1}))).await;
    wait_for_consumers(&worker, &old, "orders", 3).await;
    old.publish("orders", texts(100..300)).await;
    wait_for_count(&worker, &old, "orders", 0).await;
    let mut arrived = new.drain_text("orders").await;
    arrived.sort();
    assert_eq!(arrived, texts(100..300));
    let status = worker.status("relay").await;
    assert!((0..3).all(|task| status["tasks"][task]["destinations"][0]["delivered"].as_u64() > Some(0)), "{status}");
}

#[tokio::test]
async fn an_exchange_is_copied_under_its_keys_and_a_gap_is_never_silent() {
    let (worker, old, new) = bridge().await;
    for vhost in [&old, &new] {
        tokio::join!(vhost.declare_exchange("events", ExchangeKind::Topic), vhost.declare("app"));
        vhost.bind("app", "events", "#").await;
    }
    let publish = async |keys: &[&str]| {
        for key in keys {
            old.try_publish("events", key, [(key, BasicProperties::default())]).await.unwrap();
        }
    };
    let options = json!({"exchange": "events", "copy.queue": "copies", "relay.to.exchange": "${topic}"});
    let relay = |keys: &str| amend(old.relay_config(&new, options.clone()), json!({"binding.keys": keys}));
    let offset = async || worker.get("/connectors/relay/offsets").await.body.to_string();
    worker.create("relay", relay("user.*, order.*")).await;
    worker.eventually("the bindings", async || offset().await.contains("user.*")).await;

    // The copies wait while the connector is stopped.
    worker.stop_connector("relay").await;
    publish(&["user.made", "stock.low", "order.paid"]).await;
    worker.put_connector("relay", relay("order.*, stock.*")).await.success();
    worker.resume_connector("relay").await;
    worker.eventually("the new bindings", async || offset().await.contains("stock.*")).await;
    publish(&["user.gone", "stock.out"]).await;
    wait_for_count(&worker, &old, "copies", 0).await;
    let copies = new.drain("app").await;
    let keys: Vec<_> = copies.iter().map(|copy| copy.routing_key.as_str()).collect();
    assert_eq!(keys, ["user.made", "order.paid", "stock.out"]);
    assert!(copies.iter().all(|copy| copy.properties.headers().is_none()));
    assert_eq!(old.depth("app").await, 5);

    old.channel()
        .await
        .queue_unbind("copies".into(), "events".into(), "stock.*".into(), Default::default())
        .await
        .unwrap();
    let is_bound_again = async || {
        publish(&["stock.in"]).await;
        new.depth("app").await > 0
    };
    worker.eventually("a lost binding to be made again", is_bound_again).await;

    old.delete("copies").await;
    let trace = worker.wait_for_failure("relay").await;
    assert!(trace.contains("the queue copies was deleted, so copies from events are missing"), "{trace}");
    worker.stop_connector("relay").await;
    worker.send(reqwest::Method::DELETE, "/connectors/relay/offsets", Value::Null).await.success();
    worker.resume_connector("relay").await;
    wait_for_consumers(&worker, &old, "copies", 1).await;
}

#[tokio::test]
async fn messages_follow_their_consumers_there_and_back() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare("orders"), new.declare_with("orders", &[QUORUM]));
    let options = json!({"queue": "orders", "when.consumers": true});
    worker.create("there", old.relay_config(&new, options.clone())).await;
    worker.create("back", new.relay_config(&old, options)).await;
    old.publish("orders", ["waiting"]).await;

    // Neither link takes the other for a consumer, or the message would go round.
    for (number, (with, without)) in [(&new, &old), (&old, &new)].into_iter().enumerate() {
        let (channel, mut consumer) = consume(with, "orders").await;
        let has_it = async || consumer.next().now_or_never().flatten();
        assert_eq!(worker.eventually("the message to follow", has_it).await.unwrap().data, b"waiting");
        wait_for_count(&worker, without, "orders", 0).await;

        // A consumer of the queue's own sends the link away.
        let (own, _own) = consume(without, "orders").await;
        let has_left = async || worker.log().matches("no longer taking").count() > 2 * number;
        worker.eventually("the link to leave", has_left).await;
        wait_for_consumers(&worker, without, "orders", 1).await;
        own.close(200, "".into()).await.unwrap();
        let is_back = async || worker.log().matches("now taking").count() > 2 * number + 1;
        worker.eventually("the link to come back", is_back).await;

        channel.close(200, "".into()).await.unwrap();
        wait_for_consumers(&worker, without, "orders", 0).await;
    }
    for link in ["there", "back"] {
        assert_eq!(worker.status(link).await["tasks"][0]["destinations"][0]["delivered"], 1);
    }
}

#[tokio::test]
async fn a_queue_in_exclusive_use_costs_the_others_nothing() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare_with("orders", &[QUORUM, ("x-delivery-limit", "0")]), old.declare("taken"));
    old.publish("orders", texts(0..50)).await;
    let (channel, exclusive) = (old.channel().await, BasicConsumeOptions { exclusive: true, ..Default::default() });
    let _owner = channel.basic_consume("taken".into(), "".into(), exclusive, Default::default()).await.unwrap();
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders, taken", "relay.to.declare": true}))).await;
    wait_for_count(&worker, &old, "orders", 0).await;
    assert_eq!(new.drain_text("orders").await, texts(0..50));
}

//! Faults that pass, and are never taken for a bad message.

use lapin::options::BasicGetOptions;
use lockgate_tests::{RabbitMq, RabbitMqOptions, Vhost, Worker};
use serde_json::{Value, json};

use super::{QUORUM, bridge, first_arrivals, strict_broker, texts, wait_for_count, wait_for_outage};

const ROOM: &str = "1000";

/// Makes `orders` a queue that takes nothing until it is drained.
async fn declare_full(vhost: &Vhost) {
    vhost.declare_with("orders", &[("x-max-length", ROOM), ("x-overflow", "reject-publish")]).await;
    vhost.publish("orders", vec!["filler"; ROOM.parse().unwrap()]).await;
}

/// Drains the full queue until the relay has moved everything, and gives what that was.
async fn make_room(worker: &Worker, old: &Vhost, new: &Vhost) -> Vec<String> {
    let mut arrived = Vec::new();
    let all_moved = async || {
        let is_done = old.unsettled("orders").await == 0;
        arrived.extend(new.drain_text("orders").await.into_iter().filter(|body| body != "filler"));
        is_done
    };
    worker.eventually("the old queue to run empty", all_moved).await;
    arrived
}

fn sorted(bodies: Vec<String>) -> Vec<String> {
    let mut bodies = first_arrivals(bodies);
    bodies.sort_by_key(|body| body.parse::<usize>().unwrap());
    bodies
}

#[tokio::test]
async fn an_outage_costs_a_quorum_queue_no_delivery() {
    let ((worker, old, _), broker) = tokio::join!(bridge(), RabbitMq::start(RabbitMqOptions::default()));
    let new = broker.vhost().await;
    // It drops a message that comes back even once.
    tokio::join!(old.declare_with("orders", &[QUORUM, ("x-delivery-limit", "0")]), new.declare("orders"));
    let options = json!({"queue": "orders", "errors.tolerance": "all", "errors.retry.delay.max.ms": 200});
    worker.create("relay", old.relay_config(&new, options)).await;
    old.publish("orders", texts(0..100)).await;
    wait_for_count(&worker, &old, "orders", 0).await;

    broker.eval("rabbit_alarm:set_alarm({{resource_limit, disk, node()}, []})").await;
    old.publish("orders", texts(100..200)).await;
    wait_for_outage(&worker, "blocks publishers").await;
    broker.eval("rabbit_alarm:clear_alarm({resource_limit, disk, node()})").await;
    wait_for_count(&worker, &old, "orders", 0).await;

    broker.kill().await;
    old.publish("orders", texts(200..300)).await;
    let destination = async || worker.status("relay").await["tasks"][0]["destinations"][0].clone();
    let before = destination().await["retries"].as_u64().unwrap();
    worker.eventually("several attempts", async || destination().await["retries"].as_u64() > Some(before + 3)).await;
    broker.start_again().await;
    wait_for_count(&worker, &old, "orders", 0).await;
    assert_eq!(first_arrivals(new.drain_text("orders").await), texts(0..300));
    assert_eq!(destination().await["refused"], 0);
}

#[tokio::test]
async fn restarts_do_not_use_up_the_default_delivery_limit() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare_with("orders", &[QUORUM]), declare_full(&new));
    old.publish("orders", ["worn"]).await;
    for _ in 0..20 {
        let channel = old.channel().await;
        let get = async || channel.basic_get("orders".into(), BasicGetOptions::default()).await.unwrap();
        worker.eventually("the message to come back", get).await;
        channel.close(200, "".into()).await.unwrap();
    }
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders"}))).await;
    wait_for_outage(&worker, "a queue is full").await;
    worker.post("/connectors/relay/tasks/0/restart", Value::Null).await.success();
    wait_for_outage(&worker, "a queue is full").await;
    assert_eq!(first_arrivals(make_room(&worker, &old, &new).await), ["worn"]);
    assert!(worker.log().contains("near a quorum queue's delivery limit"));
}

#[tokio::test]
async fn a_channel_that_dies_with_deliveries_outstanding_is_replaced() {
    let ((worker, new, _), broker) = tokio::join!(bridge(), strict_broker());
    let old = broker.vhost().await;
    tokio::join!(old.declare_with("orders", &[("x-consumer-timeout", "3000")]), declare_full(&new));
    old.publish("orders", texts(0..100)).await;
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders"}))).await;
    let has_died = async || worker.log().contains("delivery acknowledgement on channel");
    worker.eventually("the broker to close the channel", has_died).await;
    assert_eq!(sorted(make_room(&worker, &old, &new).await), texts(0..100));
    assert!(!broker.process().log().contains("unknown delivery tag"));
}

#[tokio::test]
async fn a_stalled_destination_leaves_the_backlog_in_the_broker() {
    let (worker, old, new) = bridge().await;
    tokio::join!(old.declare("orders"), declare_full(&new));
    let bodies: Vec<_> = (0..300).map(|number| format!("{number:0>50000}")).collect();
    old.publish("orders", &bodies).await;
    worker.create("relay", old.relay_config(&new, json!({"queue": "orders"}))).await;
    wait_for_outage(&worker, "a queue is full").await;
    // Twice the source's quarter of `task.buffer.bytes`.
    let held_bytes = (bodies.len() - old.depth("orders").await) * 50_000;
    assert!(held_bytes <= 8 << 20, "{held_bytes}");
    let waiting = worker.get("/connectors/relay/backlog").await.expect(200);
    assert!(waiting["messages"].as_u64() > Some(100), "{waiting}");
    assert!(sorted(make_room(&worker, &old, &new).await) == bodies);
}

use lapin::{BasicProperties, ExchangeKind};
use lockgate_tests::{Failpoints, LogKind, RabbitMq, Trip, Vhost, Worker, WorkerOptions, amend, on_both_logs, unique};
use serde_json::{Value, json};

use super::{total, wait_for_consumers, wait_for_total};

const JUDGED: &[&str] = &["records", "duplicates"];

async fn queue() -> Vhost {
    let vhost = RabbitMq::shared().await.vhost().await;
    vhost.declare("q").await;
    vhost
}

/// Each as its id, of which an empty one is none, and its body.
async fn publish<I: ToString>(vhost: &Vhost, messages: impl IntoIterator<Item = (I, &str)>) {
    let message = |(id, body): (I, _)| match id.to_string() {
        id if id.is_empty() => (body, BasicProperties::default()),
        id => (body, BasicProperties::default().with_message_id(id.into())),
    };
    vhost.try_publish("", "q", messages.into_iter().map(message)).await.unwrap();
}

fn into_log(vhost: &Vhost, topic: &str, more: Value) -> Value {
    let queue = format!("q -> {topic}");
    amend(json!({"connector.class": "RabbitMqSource", "uri": vhost.uri(), "queue": queue, "deduplicate": true}), more)
}

on_both_logs!(the_log_gets_each_id_once_wherever_the_worker_is_killed);

async fn the_log_gets_each_id_once_wherever_the_worker_is_killed(log: LogKind) {
    let (vhost, topic, points) = (queue().await, unique("once"), Failpoints::new());
    let mut worker = Worker::start_with(log, WorkerOptions { env: &[points.env()], ..WorkerOptions::default() }).await;
    worker.create("in", into_log(&vhost, &topic, json!({}))).await;
    // Before the commit nothing may count as seen. After it, the broker gives all of it again.
    for (round, point) in [(0, "log.commit.before"), (1, "log.commit.after")] {
        wait_for_consumers(&worker, &vhost, "q", 1).await;
        points.arm(point, Trip::Kill, 1);
        publish(&vhost, (0..200).map(|number| (round * 100 + number / 2, "m"))).await;
        worker.process().wait().await;
        worker.restart().await;
        worker.wait_for_records(&topic, round * 100 + 100).await;
    }
    publish(&vhost, [("0", "m"), ("199", "m"), ("200", "m")]).await;
    let id = |record: &Value| record["headers"]["lockgate.message.id"].as_str().unwrap().parse::<usize>().unwrap();
    worker.eventually("the last", async || worker.tail(&topic).await.iter().any(|it| id(it) == 200)).await;
    assert_eq!(Vec::from_iter(worker.tail(&topic).await.iter().map(id)), Vec::from_iter(0..=200));
    let topics = async || worker.get("/connectors/in/topics").await.expect(200)["in"]["topics"].take();
    worker.eventually("a used topic", async || topics().await != json!([])).await;
    assert_eq!(topics().await, json!([topic]));
}

#[tokio::test]
async fn a_relay_remembers_only_what_it_has_delivered() {
    let (from, to, mut worker) = tokio::join!(queue(), queue(), Worker::start(LogKind::Embedded));
    let options = json!({
        "queue": "q",
        "deduplicate": true,
        "errors.tolerance": "all",
        "relay.to.value.converter": "JsonConverter",
        "relay.to.value.converter.schemas.enable": false,
    });
    publish(&from, [("a", "{"), ("b", "1"), ("a", "2"), ("b", "3"), ("a", "4"), ("", "5"), ("", "5")]).await;
    worker.create("relay", from.relay_config(&to, options)).await;
    wait_for_total(&worker, &["duplicates"], 2).await;
    assert_eq!(worker.wait_for_records("relay.dead-letters", 1).await.len(), 1);
    worker.eventually("the rest", async || to.depth("q").await == 4).await;
    assert_eq!(to.drain_text("q").await, ["1", "2", "5", "5"]);

    assert!(worker.stop().await.success());
    publish(&from, [("a", "6"), ("b", "7"), ("c", "8")]).await;
    worker.restart().await;
    worker.eventually("the new one", async || to.depth("q").await > 0).await;
    assert_eq!(to.drain_text("q").await, ["8"]);
}

#[tokio::test]
async fn an_id_passes_once_for_each_routing_key() {
    let (vhost, worker) = tokio::join!(queue(), Worker::start(LogKind::Embedded));
    vhost.declare_exchange("events", ExchangeKind::Topic).await;
    let copying = json!({"queue": null, "exchange": "events", "copy.queue": "copies"});
    worker.create("in", into_log(&vhost, "", copying)).await;
    wait_for_consumers(&worker, &vhost, "copies", 1).await;
    for key in ["billing", "billing", "stock"] {
        let message = (key, BasicProperties::default().with_message_id("one".into()));
        vhost.try_publish("events", key, [message]).await.unwrap();
    }
    wait_for_total(&worker, JUDGED, 3).await;
    let records = worker.tail("events").await;
    assert_eq!(Vec::from_iter(records.iter().map(|it| &it["headers"]["lockgate.routing.key"])), ["billing", "stock"]);
}

#[tokio::test]
async fn competing_tasks_share_their_ids() {
    let (vhost, worker) = tokio::join!(queue(), Worker::start(LogKind::Embedded));
    worker.create("in", into_log(&vhost, "t", json!({"tasks.max": 2}))).await;
    wait_for_consumers(&worker, &vhost, "q", 2).await;
    // The count is odd, so each id goes to the other task the second time.
    for round in 1..=2 {
        publish(&vhost, (0..101).map(|number| (number, "m"))).await;
        wait_for_total(&worker, JUDGED, round * 101).await;
        assert_eq!(worker.tail("t").await.len(), 101);
    }
}

#[tokio::test]
async fn an_id_is_forgotten_when_there_are_too_many_or_it_is_old_or_the_offsets_are_reset() {
    let (vhost, worker) = tokio::join!(queue(), Worker::start(LogKind::Embedded));
    let passed = async |ids: &[&str]| {
        let (judged, written) = (total(&worker, JUDGED).await, total(&worker, &["records"]).await);
        for (count, id) in (1..).zip(ids) {
            publish(&vhost, [(id, "m")]).await;
            wait_for_total(&worker, JUDGED, judged + count).await;
        }
        total(&worker, &["records"]).await - written
    };
    worker.create("in", into_log(&vhost, "t", json!({"deduplicate.max.ids": 2}))).await;
    assert_eq!((passed(&["a", "b", "c"]).await, passed(&["b", "c"]).await, passed(&["a"]).await), (3, 0, 1));

    worker.stop_connector("in").await;
    worker.delete("/connectors/in/offsets").await.success();
    worker.resume_connector("in").await;
    assert_eq!(passed(&["a", "a"]).await, 1);

    worker.put_connector("in", into_log(&vhost, "t", json!({"deduplicate.window.ms": 1000}))).await.success();
    assert_eq!(passed(&["d"]).await, 1);
    worker.eventually("the window to pass", async || passed(&["d"]).await == 1).await;
}

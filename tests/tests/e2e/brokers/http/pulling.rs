use lockgate_tests::{LogKind, Worker, eventually, on_both_logs, unique};
use serde_json::{Value, json};

use super::{Consumer, post, texts, values, worker_with};

on_both_logs!(what_is_not_acknowledged_comes_again_even_after_a_kill);

async fn what_is_not_acknowledged_comes_again_even_after_a_kill(log: LogKind) {
    let (mut worker, topic) = (Worker::start(log).await, unique("pulled"));
    post(&worker, &topic, texts(1..=5)).await;
    let (app, late) = (Consumer::new(&worker, &topic, "app").await, format!("/topics/{topic}/consumers/late"));
    worker.put(&format!("{late}?from=end"), Value::Null).await.expect(201);
    let first = app.pull(&worker, "max=3").await;
    assert_eq!(values(&first), ["1", "2", "3"]);
    app.ack(&worker, &first["messages"][0]).await;
    let second = app.pull(&worker, "max=3").await;
    assert_eq!(values(&second), ["2", "3", "4"]);

    worker.restart().await;
    assert_eq!(values(&app.pull(&worker, "max=1").await), ["2"]);
    app.ack(&worker, &second).await;
    app.ack(&worker, &first).await;
    assert_eq!(app.drain(&worker).await.iter().map(|it| &it["value"]).collect::<Vec<_>>(), ["5"]);
    worker.post(&format!("{late}/ack"), json!({"receipt": first["receipt"]})).await.refusal(400);
    let beyond = format!("{}000", first["receipt"].as_str().unwrap());
    worker.post(&format!("{}/ack", app.0), json!({"receipt": beyond})).await.refusal(400);

    let (waited, ()) = tokio::join!(app.pull(&worker, "wait=60"), post(&worker, &topic, texts([6])));
    assert_eq!(values(&waited), ["6"]);
    worker.put(&format!("{late}?from=end"), Value::Null).await.expect(200);
    assert_eq!(values(&Consumer(late).pull(&worker, "").await), ["6"]);
    worker.delete(&app.0).await.expect(204);
    worker.post(&format!("{}/pull", app.0), Value::Null).await.refusal(404);
}

#[tokio::test]
async fn programs_that_share_a_consumer_take_turns_by_a_lease() {
    let worker = worker_with(&[]).await;
    let app = Consumer::new(&worker, "jobs", "app").await;
    post(&worker, "jobs", texts(1..=2)).await;
    let held = app.pull(&worker, "max=1&lease=600").await;
    assert_eq!(app.pull(&worker, "").await, json!({"messages": [], "receipt": null}));
    let (next, ()) = tokio::join!(app.pull(&worker, "wait=60&lease=1"), app.ack(&worker, &held));
    assert_eq!(values(&next), ["2"]);
    assert_eq!(values(&app.pull(&worker, "wait=60").await), ["2"], "the lease runs out");
    for query in ["max=0", "wait=61", "wiat=1"] {
        worker.post(&format!("{}/pull?{query}", app.0), Value::Null).await.refusal(400);
    }
}

#[tokio::test]
async fn any_worker_of_a_cluster_serves_and_a_receipt_outlasts_the_leader() {
    let (leader, topic) = (Worker::start(LogKind::Kafka).await, unique("pulled"));
    let other = leader.another().await;
    let app = Consumer::new(&other, &topic, "app").await;
    for (worker, text) in [(&other, 1), (&leader, 2), (&other, 3)] {
        post(worker, &topic, texts([text])).await;
    }
    app.ack(&leader, &app.pull(&other, "max=1").await).await;
    let pulled = app.pull(&other, "max=1").await;
    assert_eq!(values(&pulled), ["2"]);
    leader.stop().await;
    let (route, receipt) = (format!("{}/ack", app.0), json!({"receipt": pulled["receipt"]}));
    eventually("a new leader", async || other.post(&route, receipt.clone()).await.status == 204).await;
    assert_eq!(values(&app.pull(&other, "").await), ["3"]);
}

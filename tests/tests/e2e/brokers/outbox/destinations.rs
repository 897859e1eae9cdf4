//! Destinations that are down, added and removed.

use lockgate_tests::{Outbox, OutboxKind, amend, eventually, on_both_outboxes};
use serde_json::json;

use super::{
    Endpoint, NAME, accepting, assert_whole_and_in_order, at_once, hook, keyed, relay, sorted, start, taken_by,
    unreachable, until_counted,
};

on_both_outboxes!(
    an_outage_delays_no_other_and_costs_no_attempt,
    one_that_has_failed_or_takes_other_topics_holds_up_no_other,
    one_is_added_and_another_removed
);

async fn an_outage_delays_no_other_and_costs_no_attempt(kind: OutboxKind) {
    let ((outbox, worker), up, down) = (start(kind).await, accepting().await, accepting().await);
    down.stop();
    outbox.insert(keyed(0..100)).await;
    let destinations = [("up", hook(&up)), ("down", hook(&down))];
    worker.create(NAME, relay(&outbox, &destinations, json!({"max.attempts": 1, "batch.size": 30}))).await;
    outbox.insert(keyed(100..200)).await;
    worker.eventually("the healthy destination", async || outbox.count_pending_at("up").await == 200).await;
    let has_tried_often = async || {
        let down = worker.status(NAME).await["tasks"][0]["destinations"][1].take();
        if down["state"] == "waiting" && down["retries"].as_u64() >= Some(3) { Ok(()) } else { Err(down) }
    };
    worker.eventually("more tries than there are attempts", has_tried_often).await;
    let waiting = json!({"status": "PENDING", "attempts": 0, "failedReasons": [], "processedBrokers": ["up"]});
    assert_eq!(outbox.notification(0).await, waiting);
    assert_eq!(worker.get(&format!("/connectors/{NAME}/backlog")).await.expect(200)["messages"], 200);

    down.listen().await;
    until_counted(&worker, &outbox, "SENT", 200).await;
    assert_whole_and_in_order(&taken_by(&down), 0..200);
    assert_whole_and_in_order(&taken_by(&up), 0..200);
    assert_eq!((up.calls().len(), outbox.notification(0).await["attempts"].as_u64()), (200, Some(0)));
}

async fn one_that_has_failed_or_takes_other_topics_holds_up_no_other(kind: OutboxKind) {
    let ((outbox, worker), up, choosy) = (start(kind).await, accepting().await, accepting().await);
    let locked = Endpoint::start(|_| at_once(401)).await;
    let of_orders = amend(hook(&choosy), json!({"topics": "orders"}));
    let mut destinations = [("up", hook(&up)), ("choosy", of_orders), ("locked", hook(&locked))];
    outbox.insert(keyed(0..1)).await;
    worker.create(NAME, relay(&outbox, &destinations, json!({}))).await;
    let trace = worker.wait_for_failure(NAME).await;
    assert!(trace.starts_with("destination locked") && trace.contains("401"), "{trace}");
    outbox.insert([Outbox::event(1, json!({"topic": "orders"}))]).await;
    for name in ["up", "choosy"] {
        eventually(name, async || outbox.count_pending_at(name).await == 2).await;
    }

    let mended = accepting().await;
    destinations[2].1 = hook(&mended);
    worker.put_connector(NAME, relay(&outbox, &destinations, json!({}))).await.success();
    eventually("both events to be SENT", async || outbox.count("SENT").await == 2).await;
    assert_eq!([&up, &choosy, &mended].map(|it| sorted(taken_by(it))), [vec![0, 1], vec![1], vec![0, 1]]);
    assert_eq!(outbox.notification(0).await["attempts"], 0);
}

async fn one_is_added_and_another_removed(kind: OutboxKind) {
    let (outbox, worker) = start(kind).await;
    let (old, new, archive) = (accepting().await, accepting().await, accepting().await);
    let made_on_day = |day: u64| Outbox::event(day, json!({"createdAt": format!("2026-01-0{day}T00:00:00Z")}));
    outbox.insert((1..=3).map(made_on_day)).await;
    worker.create(NAME, relay(&outbox, &[("old", hook(&old))], json!({}))).await;
    until_counted(&worker, &outbox, "SENT", 3).await;

    // These are unfinished when the next ones are added, which a destination that is down must not prevent.
    let mut destinations = vec![("old", hook(&old)), ("gone", unreachable())];
    worker.put_connector(NAME, relay(&outbox, &destinations, json!({}))).await.success();
    let is_waited_for = async || worker.status(NAME).await["tasks"][0]["destinations"][1]["state"] == "waiting";
    worker.eventually("the new config", is_waited_for).await;
    outbox.insert((4..=5).map(made_on_day)).await;
    worker.eventually("the old destination", async || outbox.count_pending_at("old").await == 2).await;
    let since = json!({"since": "2026-01-02T01:00:00+01:00"});
    destinations.extend([("new", hook(&new)), ("archive", amend(hook(&archive), since))]);
    worker.put_connector(NAME, relay(&outbox, &destinations, json!({}))).await.success();
    for name in ["new", "archive"] {
        worker.eventually(name, async || outbox.count_pending_at(name).await == 2).await;
    }

    let config = relay(&outbox, &destinations, json!({"relay.gone.enabled": false}));
    worker.put_connector(NAME, config).await.success();
    until_counted(&worker, &outbox, "SENT", 5).await;
    assert_eq!((taken_by(&old), taken_by(&new)), (vec![1, 2, 3, 4, 5], vec![4, 5]));
    assert_eq!(taken_by(&archive), [2, 3, 4, 5]);
    for (day, has) in [(1, json!(["old"])), (2, json!(["archive", "old"])), (4, json!(["archive", "new", "old"]))] {
        assert_eq!(outbox.notification(day).await["processedBrokers"], has, "day {day}");
    }
}

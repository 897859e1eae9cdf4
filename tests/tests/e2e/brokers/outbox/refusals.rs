//! Attempts, `FAILED` events, and sending them again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use lockgate_tests::{Outbox, OutboxKind, on_both_outboxes};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::{Endpoint, NAME, accepting, at_once, hook, number_in, relay, sorted, start, taken_by, until_counted};
use crate::contracts::shop::assert_mentions;

on_both_outboxes!(
    each_destination_has_its_own_attempts_and_a_failed_event_is_sent_again,
    a_refused_event_holds_back_only_its_own_key,
    malformed_events_fail_at_once_and_are_listed_in_pages,
);

/// It refuses the events below 10 until the flag is set.
async fn choosy() -> (Endpoint, Arc<AtomicBool>) {
    let is_mended = Arc::<AtomicBool>::default();
    let flag = is_mended.clone();
    let script = move |body: &str| match number_in(body.as_bytes()) < 10 && !flag.load(Ordering::SeqCst) {
        true => (Duration::ZERO, (StatusCode::BAD_REQUEST, "no such user").into_response()),
        false => at_once(200),
    };
    (Endpoint::start(script).await, is_mended)
}

async fn each_destination_has_its_own_attempts_and_a_failed_event_is_sent_again(kind: OutboxKind) {
    let ((outbox, worker), easy) = (start(kind).await, accepting().await);
    let ((first, first_is_mended), (second, second_is_mended)) = (choosy().await, choosy().await);
    let destinations = [("easy", hook(&easy)), ("first", hook(&first)), ("second", hook(&second))];
    outbox.insert([1, 2, 3, 10].map(|number| Outbox::event(number, json!({})))).await;
    worker.create(NAME, relay(&outbox, &destinations, json!({"max.attempts": 3}))).await;
    let until_failed = async |number, attempts: u64, has: Value| {
        let check = async || match outbox.notification(number).await {
            it if it["status"] == "FAILED" && it["attempts"] == attempts && it["processedBrokers"] == has => Ok(it),
            it => Err(it),
        };
        worker.eventually("the attempts to be used up", check).await["failedReasons"].take()
    };
    for number in 1..=3 {
        let reasons = until_failed(number, 6, json!(["easy"])).await;
        let reasons: Vec<_> = reasons.as_array().unwrap().iter().map(|reason| reason.as_str().unwrap()).collect();
        assert_eq!(reasons.iter().filter(|reason| reason.starts_with("first: ")).count(), 3, "{reasons:?}");
        reasons.iter().for_each(|reason| assert_mentions(reason, &["400", "no such user"]));
    }
    until_counted(&worker, &outbox, "SENT", 1).await;
    assert_eq!((first.calls().len(), second.calls().len()), (10, 10));
    let listed = worker.cli(&["outbox", "failed", NAME]).await.success();
    assert_eq!(listed.lines().count(), 3);
    assert_mentions(&listed, &[&format!("{}\tevents\t", Outbox::id(2)), "no such user"]);

    // It has all its attempts anew, and keeps its latest reasons.
    outbox.set_status(1, "PENDING").await;
    assert_eq!(until_failed(1, 12, json!(["easy"])).await.as_array().unwrap().len(), 10);
    first_is_mended.store(true, Ordering::SeqCst);
    outbox.set_status(1, "PENDING").await;
    until_failed(1, 15, json!(["easy", "first"])).await;

    second_is_mended.store(true, Ordering::SeqCst);
    assert_eq!(worker.cli(&["outbox", "resend", NAME, &Outbox::id(2)]).await.success(), "1 made PENDING.\n");
    until_counted(&worker, &outbox, "SENT", 2).await;
    let of_no_failed_event = worker.cli(&["outbox", "resend", NAME, &Outbox::id(10), "' OR true --"]).await;
    assert!(!of_no_failed_event.status.success());
    assert_mentions(&of_no_failed_event.stderr, &["2 of the ids named no FAILED event"]);
    assert_eq!(worker.cli(&["outbox", "resend", NAME]).await.success(), "2 made PENDING.\n");
    until_counted(&worker, &outbox, "SENT", 4).await;
    for endpoint in [&easy, &first, &second] {
        assert_eq!(sorted(taken_by(endpoint)), [1, 2, 3, 10]);
    }

    match &outbox {
        Outbox::Postgres(database) => {
            let forget = "SET status = 'PENDING', processed_brokers = array_remove(processed_brokers, 'easy')";
            database.execute(&format!("UPDATE outbox {forget} WHERE id = '{}'", Outbox::id(10))).await;
        }
        Outbox::Mongo(database) => {
            let forget =
                doc! {"$set": {"notification.status": "PENDING"}, "$pull": {"notification.processedBrokers": "easy"}};
            database.documents("outbox").update_one(doc! {"_id": Outbox::id(10)}, forget).await.unwrap();
        }
    }
    until_counted(&worker, &outbox, "SENT", 4).await;
    assert_eq!([&easy, &first, &second].map(|endpoint| endpoint.taken().len()), [5, 4, 4]);
}

async fn a_refused_event_holds_back_only_its_own_key(kind: OutboxKind) {
    let ((outbox, worker), (endpoint, is_mended)) = (start(kind).await, choosy().await);
    let of = |user, number| Outbox::event(number, json!({"event": {"body": {"n": number, "user": user}}}));
    // More wait behind it than one read finds.
    let held = [1].into_iter().chain(10..110);
    outbox.insert(held.clone().map(|number| of("ada", number)).chain([of("bob", 200)])).await;
    let options = json!({"key.field": "user", "max.attempts": 1000, "batch.size": 10});
    worker.create(NAME, relay(&outbox, &[("hook", hook(&endpoint))], options)).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    worker.eventually("retries", async || outbox.notification(1).await["attempts"].as_u64() >= Some(3)).await;
    assert_eq!(taken_by(&endpoint), [200]);

    is_mended.store(true, Ordering::SeqCst);
    until_counted(&worker, &outbox, "SENT", 102).await;
    assert_eq!(taken_by(&endpoint)[1..], Vec::from_iter(held));
}

async fn malformed_events_fail_at_once_and_are_listed_in_pages(kind: OutboxKind) {
    let ((outbox, worker), endpoint) = (start(kind).await, accepting().await);
    let faults = [
        (json!({"topic": "", "key": "ada"}), "it has no topic"),
        (json!({"key": "k".repeat(1025)}), "its key has more than 1024 bytes"),
        (json!({"event": {"body": {}, "metadata": [1]}}), "metadata is not"),
    ];
    outbox.insert((0..).zip(&faults).map(|(number, (fault, _))| Outbox::event(number, fault.clone()))).await;
    outbox.insert([Outbox::event(3, json!({"key": "ada"}))]).await;
    worker.create(NAME, relay(&outbox, &[("hook", hook(&endpoint))], json!({}))).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    until_counted(&worker, &outbox, "FAILED", 3).await;
    assert_eq!(taken_by(&endpoint), [3]);

    // They are in the database, so no task need run.
    worker.stop_connector(NAME).await;
    let (route, mut query) = (format!("/connectors/{NAME}/outbox"), String::new());
    for number in (0..3).rev() {
        let page = worker.get(&format!("{route}/failed?limit=1{query}")).await.expect(200);
        let event = &page["events"][0];
        assert_eq!((&event["id"], event["failedReasons"].as_array().unwrap().len()), (&json!(Outbox::id(number)), 1));
        assert_mentions(&event["failedReasons"].to_string(), &["hook: malformed", faults[number as usize].1]);
        query = format!("&after={}", page["next"].as_str().unwrap());
    }
    assert_eq!(worker.get(&format!("{route}/failed?limit=1{query}")).await.body, json!({"events": [], "next": null}));
    for limit in [0, 1001] {
        assert_mentions(&worker.get(&format!("{route}/failed?limit={limit}")).await.refusal(400), &["from 1 to 1000"]);
    }
    for body in [json!({}), json!({"ids": vec![Outbox::id(0); 1001]})] {
        let refusal = worker.post(&format!("{route}/resend"), body).await.refusal(400);
        assert_mentions(&refusal, &["at most 1000", r#"{"all": true}"#]);
    }
}

#[tokio::test]
async fn an_event_that_its_topic_cannot_take_fails_alone() {
    let (outbox, worker) = start(OutboxKind::Postgres).await;
    let schema = json!({"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]});
    let contract =
        json!({"name": "orders", "version": 1, "from": "shop.public.orders", "key": ["id"], "schema": schema});
    worker.put_contract(contract).await.expect(201);
    let events = [json!({"key": "a", "topic": "orders.v1"}), json!({}), json!({"key": "b"})];
    outbox.insert((1..).zip(events).map(|(number, changes)| Outbox::event(number, changes))).await;
    let compacted = json!({
        "max.attempts": 1,
        "topic.creation.default.partitions": 1,
        "topic.creation.default.replication.factor": 1,
        "topic.creation.default.cleanup.policy": "compact",
    });
    worker.create(NAME, outbox.config(compacted)).await;
    until_counted(&worker, &outbox, "FAILED", 2).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    for (number, cause) in [(1, "belongs to a contract"), (2, "is compacted")] {
        assert_mentions(&outbox.notification(number).await["failedReasons"].to_string(), &[cause]);
    }
}

//! Workers that are killed or frozen, and servers that restart.

use std::cell::Cell;
use std::sync::Once;
use std::time::Duration;

use lockgate_kit::{Kit, SourceSystem};
use lockgate_tests::{LogKind, Outbox, OutboxKind, Worker, eventually, lockgate_binary, on_both_outboxes};
use mongodb::bson::doc;
use serde_json::{Value, json};

use super::{
    Endpoint, NAME, accepting, assert_whole_and_in_order, at_once, hook, keyed, own_log, relay, start, taken_by,
    until_counted,
};
use crate::contracts::shop::assert_mentions;

on_both_outboxes!(
    it_passes_the_kit,
    each_key_stays_whole_and_in_order_through_crashes,
    a_relay_that_stalls_past_its_lease_can_write_nothing,
);

struct System {
    outbox: Outbox,
    fed: Cell<u64>,
}

impl SourceSystem for System {
    const SETS_BAD_ITEMS_ASIDE: bool = true;

    fn config(&self) -> Value {
        self.outbox.config(json!({}))
    }

    fn topic(&self) -> String {
        "events".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        let event = |text| Outbox::event(self.fed.replace(self.fed.get() + 1), json!({"event": {"body": text}}));
        self.outbox.insert(texts.iter().map(event)).await;
    }

    async fn restart_broker(&self) {
        self.outbox.restart_server().await;
    }
}

async fn it_passes_the_kit(kind: OutboxKind) {
    Kit::new(lockgate_binary()).check_source(&System { outbox: Outbox::alone(kind).await, fed: Cell::new(0) }).await;
}

async fn each_key_stays_whole_and_in_order_through_crashes(kind: OutboxKind) {
    const STEP: u64 = 300;
    let (outbox, mut worker) = tokio::join!(Outbox::alone(kind), Worker::start(LogKind::Embedded));
    let endpoint = Endpoint::start(|_| (Duration::from_millis(10), at_once(200).1)).await;
    let destinations = [("hook", hook(&endpoint)), ("log", own_log())];
    worker.create(NAME, relay(&outbox, &destinations, json!({"max.attempts": 1}))).await;
    for step in 0..4 {
        outbox.insert(keyed(step * STEP..(step + 1) * STEP)).await;
        worker.eventually("new events", async || taken_by(&endpoint).iter().any(|number| *number >= step * STEP)).await;
        match step {
            1 => outbox.restart_server().await,
            2 => {
                endpoint.stop();
                endpoint.listen().await;
            }
            _ => worker.restart().await,
        }
    }
    until_counted(&worker, &outbox, "SENT", 4 * STEP).await;
    assert_whole_and_in_order(&taken_by(&endpoint), 0..4 * STEP);
    let logged: Vec<_> = worker.tail("events").await.iter().map(|it| it["value"]["n"].as_u64().unwrap()).collect();
    assert_whole_and_in_order(&logged, 0..4 * STEP);
}

async fn a_relay_that_stalls_past_its_lease_can_write_nothing(kind: OutboxKind) {
    let ((outbox, first), second) = tokio::join!(start(kind), Worker::start(LogKind::Embedded));
    let (process, once) = (first.process().id() as i32, Once::new());
    let refusing = Endpoint::start(move |_| {
        // SAFETY: no memory is involved, and the worker outlives the endpoint.
        once.call_once(|| assert_eq!(unsafe { libc::kill(process, libc::SIGSTOP) }, 0));
        at_once(400)
    })
    .await;
    let config =
        |to: &Endpoint, lease| relay(&outbox, &[("hook", hook(to))], json!({"max.attempts": 1, "lease.ms": lease}));
    let stands_by = async |worker: &Worker| {
        let says_so = async || worker.status(NAME).await["tasks"][0]["warnings"].to_string().contains("standing by");
        worker.eventually("a relay to stand by", says_so).await;
    };
    first.create(NAME, config(&refusing, 2000)).await;
    outbox.insert(keyed(0..1)).await;
    eventually("the first relay's try", async || !refusing.calls().is_empty()).await;
    // It keeps the lease for as long as it awaits an answer.
    let silent = Endpoint::start(|_| (Duration::from_secs(3600), at_once(200).1)).await;
    second.create(NAME, config(&silent, 60_000)).await;
    second.eventually("the second relay's try", async || !silent.calls().is_empty()).await;

    first.process().signal(libc::SIGCONT);
    stands_by(&first).await;
    let untouched = json!({"status": "PENDING", "attempts": 0, "failedReasons": [], "processedBrokers": []});
    assert_eq!(outbox.notification(0).await, untouched);
    for endpoint in [&refusing, &silent] {
        assert_eq!(endpoint.calls()[0].headers["idempotency-key"], Outbox::id(0));
    }
    assert_eq!(refusing.calls().len(), 1);
}

#[tokio::test]
async fn a_relay_that_lacks_a_destination_of_the_last_one_does_not_take_over() {
    let ((outbox, worker), endpoint) = (start(OutboxKind::Postgres).await, accepting().await);
    worker.create(NAME, relay(&outbox, &[("hook", hook(&endpoint))], json!({"lease.ms": 6000}))).await;
    outbox.insert(keyed(0..1)).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    worker.create("second", outbox.config(json!({}))).await;
    assert_mentions(&worker.wait_for_failure("second").await, &["delivers it to hook", "list every destination"]);

    worker.delete("/connectors/second").await.success();
    worker.stop_connector(NAME).await;
    outbox.insert(keyed(1..2)).await;
    worker.create("third", outbox.config(json!({}))).await;
    assert_mentions(&worker.wait_for_failure("third").await, &["delivers it to hook", "lockgate_outbox_leases"]);
    assert_eq!(outbox.count("PENDING").await, 1);
    let Outbox::Postgres(database) = &outbox else { unreachable!() };
    database.execute("DELETE FROM lockgate_outbox_leases").await;
    worker.post("/connectors/third/tasks/0/restart", json!(null)).await.success();
    until_counted(&worker, &outbox, "SENT", 2).await;
}

/// Were it dropped in silence, the first event would come again after the later ones, and stay the last word.
#[tokio::test]
async fn a_write_that_reaches_mongodb_too_late_is_made_up_for_in_order() {
    let (outbox, worker) = tokio::join!(Outbox::alone(OutboxKind::Mongo), Worker::start(LogKind::Embedded));
    let (Outbox::Mongo(database), endpoint) = (&outbox, accepting().await) else { unreachable!() };
    let of_ada = |number| Outbox::event(number, json!({"key": "ada"}));
    worker.create(NAME, relay(&outbox, &[("hook", hook(&endpoint))], json!({"lease.ms": 1000}))).await;
    outbox.insert([of_ada(0)]).await;
    until_counted(&worker, &outbox, "SENT", 1).await;
    let delay_writes = async |mode: &str| {
        let delay =
            doc! {"failCommands": ["update"], "appName": "lockgate", "blockConnection": true, "blockTimeMS": 1500};
        let command = doc! {"configureFailPoint": "failCommand", "mode": mode, "data": delay};
        database.client().database("admin").run_command(command).await.unwrap();
    };
    delay_writes("alwaysOn").await;
    outbox.insert((1..=5).map(of_ada)).await;
    worker.eventually("the fault", async || worker.log().contains("after its lease had expired")).await;
    assert_eq!(outbox.count("SENT").await, 1);
    delay_writes("off").await;
    until_counted(&worker, &outbox, "SENT", 6).await;
    assert_eq!(taken_by(&endpoint).last(), Some(&5));
}

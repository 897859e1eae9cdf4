//! What an event becomes, and that each is found.

use lockgate_tests::{LogKind, Outbox, OutboxKind, Worker, on_both_outboxes};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{DateTime, Uuid, bson, doc};
use serde_json::{Value, json};

use super::{NAME, accepting, hook, own_log, relay, start, taken_by, until_counted};

on_both_outboxes!(
    old_and_new_events_arrive_whole_at_every_destination,
    an_event_that_commits_after_a_later_one_is_not_missed,
    the_key_is_found_wherever_its_path_starts,
);

async fn old_and_new_events_arrive_whole_at_every_destination(kind: OutboxKind) {
    let ((outbox, worker), endpoint) = (start(kind).await, accepting().await);
    let body = json!({"n": 0, "tags": [], "note": null, "big": 9007199254740993_u64, "deep": {"zoë": [{}, 1.5]}});
    let event = json!({"body": body, "metadata": {"tenant": "acme", "version": 3, "lockgate.correlation.id": "c-1"}});
    let first = json!({"topic": "user.created.v1", "key": "ada", "event": event, "createdAt": "2026-01-01T00:00:00Z"});
    outbox.insert([Outbox::event(0, first)]).await;
    // With no poll, only the database's announcement can bring out a new event.
    let destinations = [("hook", hook(&endpoint)), ("log", own_log())];
    worker.create(NAME, relay(&outbox, &destinations, json!({"poll.interval.ms": 3_600_000}))).await;
    for sent in 1..4 {
        until_counted(&worker, &outbox, "SENT", sent).await;
        outbox.insert([Outbox::event(sent, json!({}))]).await;
    }
    until_counted(&worker, &outbox, "SENT", 4).await;

    assert_eq!(taken_by(&endpoint), [0, 1, 2, 3]);
    let call = &endpoint.calls()[0];
    assert_eq!(
        (call.uri.path(), serde_json::from_str::<Value>(&call.body).unwrap()),
        ("/user.created.v1", body.clone())
    );
    for (header, value) in [
        ("lockgate-message-id", &*Outbox::id(0)),
        ("lockgate-key", "ada"),
        ("lockgate-correlation-id", "c-1"),
        ("lockgate-created-ms", "1767225600000"),
        ("content-type", "application/json"),
        ("tenant", "acme"),
        ("version", "3"),
    ] {
        assert_eq!(call.headers[header], value, "{header}");
    }
    let records = worker.tail("user.created.v1").await;
    assert_eq!((records.len(), &records[0]["key"], &records[0]["value"]), (1, &json!("ada"), &body));
    let sent = json!({"status": "SENT", "attempts": 0, "failedReasons": [], "processedBrokers": ["hook", "log"]});
    assert_eq!(outbox.notification(0).await, sent);
    assert_eq!(worker.status(NAME).await["tasks"][0].get("warnings"), None);
}

async fn an_event_that_commits_after_a_later_one_is_not_missed(kind: OutboxKind) {
    // An open transaction would hold up the slots of other tests.
    let (outbox, worker) = match kind {
        OutboxKind::Postgres => tokio::join!(Outbox::alone(kind), Worker::start(LogKind::Embedded)),
        OutboxKind::Mongo => start(kind).await,
    };
    worker.create(NAME, outbox.config(json!({}))).await;
    let send = async |number, sent| {
        outbox.insert([Outbox::event(number, json!({}))]).await;
        until_counted(&worker, &outbox, "SENT", sent).await;
    };
    send(0, 1).await;
    match &outbox {
        Outbox::Postgres(database) => {
            let session = database.connect().await;
            let insert = r#"BEGIN; INSERT INTO outbox (topic, body) VALUES ('events', '{"n": 1}')"#;
            session.batch_execute(insert).await.unwrap();
            send(2, 2).await;
            session.batch_execute("COMMIT").await.unwrap();
        }
        Outbox::Mongo(database) => {
            let mut session = database.client().start_session().await.unwrap();
            session.start_transaction().await.unwrap();
            let event = Outbox::document(&Outbox::event(1, json!({})));
            database.documents("outbox").insert_one(event).session(&mut session).await.unwrap();
            send(2, 2).await;
            session.commit_transaction().await.unwrap();
        }
    }
    until_counted(&worker, &outbox, "SENT", 3).await;
    assert_eq!(Vec::from_iter(worker.tail("events").await.iter().map(|record| &record["value"]["n"])), [0, 2, 1]);
    assert_eq!(outbox.notification(2).await["processedBrokers"], json!(["log"]));
}

async fn the_key_is_found_wherever_its_path_starts(kind: OutboxKind) {
    let ((outbox, worker), endpoint) = (start(kind).await, accepting().await);
    let paths = [
        ("user.id", Some("7")),
        ("body.user.id", Some("7")),
        ("event.metadata.tenant", Some("acme")),
        ("topic", Some("events")),
        ("usr.id", None),
    ];
    for (number, (path, key)) in (0..).zip(paths) {
        let config = relay(&outbox, &[("hook", hook(&endpoint))], json!({"key.field": path}));
        worker.put_connector(NAME, config).await.success();
        worker.stop_connector(NAME).await;
        let event = json!({"body": {"n": number, "user": {"id": 7}}, "metadata": {"tenant": "acme"}});
        outbox.insert([Outbox::event(number, json!({"event": event}))]).await;
        worker.resume_connector(NAME).await;
        until_counted(&worker, &outbox, "SENT", number + 1).await;
        let call = endpoint.calls().pop().unwrap();
        assert_eq!(call.headers.get("lockgate-key").map(|key| key.to_str().unwrap()), key, "{path}");
    }
    let warnings = worker.status(NAME).await["tasks"][0]["warnings"].to_string();
    assert!(warnings.contains("has a value at key.field"), "{warnings}");
}

#[tokio::test]
async fn documents_need_no_notification_and_may_have_any_id() {
    let ((outbox, worker), endpoint) = (start(OutboxKind::Mongo).await, accepting().await);
    let Outbox::Mongo(database) = &outbox else { unreachable!() };
    let (object_id, uuid) = (ObjectId::new(), Uuid::new());
    let event = doc! {"body": {"at": DateTime::from_millis(0)}};
    let ids = [object_id.into(), uuid.into(), 7.into(), "7".into(), bson!({"shop": 1})];
    let documents = ids.map(|id| doc! {"_id": id, "topic": "events", "key": 1, "event": &event});
    database.documents("outbox").insert_many(documents).await.unwrap();
    worker.create(NAME, relay(&outbox, &[("hook", hook(&endpoint))], json!({}))).await;
    until_counted(&worker, &outbox, "SENT", 5).await;

    let calls = endpoint.calls();
    let ids: Vec<_> = calls.iter().map(|call| call.headers["lockgate-message-id"].to_str().unwrap()).collect();
    assert_eq!(ids[..4], [&*object_id.to_hex(), &uuid.to_string(), "7", "7"]);
    assert_eq!((ids.len(), &*calls[4].body), (5, r#"{"at": {"$date": "1970-01-01T00:00:00Z"}}"#));
}

//! An application subscribes to an outbox in its own process.

use std::sync::{Arc, Mutex};

use lockgate::serde_json::{self, Value, json};
use lockgate::{Declined, EmbeddedWorker, HeaderValue, Received, tokio};
use lockgate_tests::{Outbox, OutboxKind, eventually, scratch_folder};

#[tokio::test]
async fn in_postgres() {
    a_handler_is_one_more_destination(OutboxKind::Postgres).await;
}

#[tokio::test]
async fn in_mongo() {
    a_handler_is_one_more_destination(OutboxKind::Mongo).await;
}

async fn a_handler_is_one_more_destination(kind: OutboxKind) {
    let (outbox, folder) = (Outbox::new(kind).await, scratch_folder());
    let settings = [("data.dir", folder.path().to_str().unwrap())];
    let worker = EmbeddedWorker::start(settings, lockgate::built_in_plugins()).await.unwrap();
    let config = outbox.config(json!({
        "max.attempts": 1,
        "relay": "log,app",
        "relay.log.connector.class": "KafkaSink",
        "relay.app.connector.class": "HandlerSink",
        "relay.app.handler": "mailer",
    }));
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let options = config.as_object().unwrap().iter().map(|(name, value)| (name, text(value)));
    worker.put_connector("outbox", options).await.unwrap();
    let event = |n| Outbox::event(n, json!({"key": "ada", "event": {"body": {"n": n}, "metadata": {"tries": 7}}}));
    outbox.insert((0..3).map(event)).await;
    eventually("the log to be served before the handler", async || outbox.count_pending_at("log").await == 3).await;

    let calls = Arc::<Mutex<Vec<Received>>>::default();
    let noted = calls.clone();
    worker.subscribe("mailer", move |message| {
        let mut calls = noted.lock().unwrap();
        calls.push(message);
        std::future::ready(match calls.len() {
            1 => Err(Declined::Later("the mail server is down".to_owned())),
            3 => Err(Declined::Refused("no such address".to_owned())),
            _ => Ok(()),
        })
    });
    eventually("two events to be SENT", async || outbox.count("SENT").await == 2).await;
    worker.stop().await.unwrap();

    let sent = json!({"status": "SENT", "attempts": 0, "failedReasons": [], "processedBrokers": ["app", "log"]});
    let failed = json!({"status": "FAILED", "attempts": 1, "failedReasons": ["app: no such address"], "processedBrokers": ["log"]});
    assert_eq!([outbox.notification(0).await, outbox.notification(1).await], [sent, failed]);
    let calls = calls.lock().unwrap();
    let ids: Vec<_> = calls.iter().map(|message| message.metadata.id.clone().unwrap()).collect();
    assert_eq!(ids, [0, 0, 1, 2].map(Outbox::id));
    let Received { topic, key, payload, metadata, .. } = &calls[3];
    assert_eq!((&**topic, key.as_deref()), ("events", Some(&b"ada"[..])));
    assert_eq!(serde_json::from_slice::<Value>(payload.as_ref().unwrap()).unwrap(), json!({"n": 2}));
    assert_eq!(metadata.headers, [("tries".to_owned(), HeaderValue::I64(7))]);
}

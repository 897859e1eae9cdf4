use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use lockgate_kit::{Kit, SinkSystem};
use lockgate_tests::{Reply, Worker, amend, lockgate_binary, make_certificates, scratch_folder};
use reqwest::Method;
use serde_json::{Value, json};

use super::endpoint::{Endpoint, at_once};
use super::{Consumer, post, texts, worker_with};

fn webhook(url: String, more: Value) -> Value {
    amend(json!({"connector.class": "WebhookSink", "url": url, "topics": "orders"}), more)
}

async fn wait_until_taken(worker: &Worker, endpoint: &Endpoint, count: usize) {
    worker.eventually("the requests", async || endpoint.taken().len() >= count).await;
}

impl SinkSystem for Endpoint {
    fn config(&self) -> Value {
        webhook(self.url("/"), json!({}))
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some("bad".to_owned())
    }

    async fn read(&self) -> Vec<String> {
        self.taken()
    }

    async fn restart_broker(&self) {
        let before = self.calls().len();
        lockgate_tests::eventually("a request", async || self.calls().len() > before).await;
        self.stop();
        // It outlasts the sink's own further attempts.
        tokio::time::sleep(Duration::from_secs(2)).await;
        self.listen().await;
    }
}

#[tokio::test]
async fn passes_the_kit() {
    let endpoint = Endpoint::start(|body| at_once(if body == "bad" { 422 } else { 204 })).await;
    Kit::new(lockgate_binary()).check_sink(&endpoint).await;
}

#[tokio::test]
async fn a_request_has_the_metadata_and_a_signature_but_no_header_of_a_messages_choosing() {
    let (worker, endpoint) = (worker_with(&[]).await, Endpoint::start(|_| at_once(200)).await);
    let headers = json!({"Host": "elsewhere", "Authorization": "mine", "X-Shop": "theirs", "traceparent": "00-1"});
    post(&worker, "orders", [json!({"json": {"n": 1}, "key": "k 1", "id": "m1", "headers": headers})]).await;
    let options = json!({
        "auth.token": "t0ken-of-ours",
        "http.headers.X-Shop": "north-east",
        "signature.secret": "whsec_a2V5",
        "transforms": "odd",
        "transforms.odd.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.odd.regex": ".*",
        "transforms.odd.replacement": "../a?b#c",
    });
    worker.create("hook", webhook(endpoint.url("/in/${topic}"), options)).await;
    wait_until_taken(&worker, &endpoint, 1).await;

    let call = &endpoint.calls()[0];
    let header = |name: &str| call.headers.get_all(name).iter().map(|it| it.to_str().unwrap()).collect::<String>();
    assert_eq!((call.uri.to_string().as_str(), call.body.as_str()), ("/in/..%2Fa%3Fb%23c", r#"{"n":1}"#));
    assert!(header("host").starts_with("127.0.0.1:"));
    for (name, value) in [
        ("authorization", "Bearer t0ken-of-ours"),
        ("x-shop", "north-east"),
        ("traceparent", "00-1"),
        ("lockgate-header-%48ost", "elsewhere"),
        ("content-type", "application/json"),
        ("lockgate-key", "k%201"),
        ("idempotency-key", "m1"),
        ("webhook-id", "m1"),
    ] {
        assert_eq!(header(name), value, "{name}");
    }
    let signed = format!("m1.{}.{}", header("webhook-timestamp"), call.body);
    let mac = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(signed).finalize();
    assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes())));
    let shown = worker.get("/connectors/hook/config").await.expect(200).to_string();
    assert!(["t0ken", "north-east", "a2V5", "/in/"].iter().all(|secret| !shown.contains(secret)), "{shown}");

    for url in ["http://${topic}.localhost/", "file:///in", "http://127.0.0.1:1/${key}"] {
        assert!(worker.put_connector("bad", webhook(url.to_owned(), json!({}))).await.refusal(400).contains("url"));
    }
}

#[tokio::test]
async fn a_slow_key_keeps_its_order_and_holds_up_no_other() {
    let attempts = AtomicU16::new(0);
    let endpoint = Endpoint::start(move |body| match body == "a1" && attempts.fetch_add(1, Ordering::SeqCst) == 0 {
        true => (Duration::from_secs(60), StatusCode::GATEWAY_TIMEOUT.into_response()),
        false => at_once(200),
    });
    let (worker, endpoint) = (worker_with(&[]).await, endpoint.await);
    post(&worker, "orders", ["a1", "a2", "b1", "b2"].map(|value| json!({"key": value[..1], "value": value}))).await;
    worker.create("hook", webhook(endpoint.url("/"), json!({"timeout.ms": 3000}))).await;
    wait_until_taken(&worker, &endpoint, 4).await;
    assert_eq!(endpoint.taken(), ["b1", "b2", "a1", "a2"]);
    let mut keys: Vec<_> = endpoint.calls().iter().map(|it| it.headers["idempotency-key"].clone()).collect();
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 4, "both attempts at a1 have one key, and no other message has it");
}

#[tokio::test]
async fn an_outage_in_a_relay_repeats_nothing_and_changes_no_key() {
    let folder = scratch_folder();
    let file = folder.path().join("lines");
    std::fs::write(&file, "a\na\nb\nc\n").unwrap();
    let status = Arc::new(AtomicU16::new(503));
    let told = status.clone();
    let endpoint = Endpoint::start(move |body| at_once(if body == "b" { told.load(Ordering::SeqCst) } else { 200 }));
    let (worker, endpoint) = (worker_with(&[("files.readable.paths", file.to_str().unwrap())]).await, endpoint.await);
    let config = json!({
        "connector.class": "FileStreamSource", "file": file, "topic": "lines",
        "relay": "hook", "relay.hook.connector.class": "WebhookSink", "relay.hook.url": endpoint.url("/"),
    });
    worker.create("relay", config).await;
    worker.eventually("the outage to show", async || worker.status("relay").await.to_string().contains("503")).await;
    status.store(200, Ordering::SeqCst);
    wait_until_taken(&worker, &endpoint, 4).await;
    assert_eq!(endpoint.taken(), ["a", "a", "b", "c"]);
    let keys = HashSet::<_>::from_iter(endpoint.calls().iter().map(|it| it.headers["idempotency-key"].clone()));
    assert_eq!(keys.len(), 4);
}

#[tokio::test]
async fn only_a_bad_message_becomes_a_dead_letter() {
    let status = Arc::new(AtomicU16::new(503));
    let told = status.clone();
    let endpoint = Endpoint::start(move |body| match (body, told.load(Ordering::SeqCst)) {
        ("first", _) => at_once(200),
        (_, 429) => {
            told.store(200, Ordering::SeqCst);
            (Duration::ZERO, (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response())
        }
        ("bad", 200) => {
            let text = format!("no use for this from t0ken-of-ours at /hook/0123456789ab{}", "!".repeat(1 << 20));
            (Duration::ZERO, (StatusCode::BAD_REQUEST, text).into_response())
        }
        (_, 307) => (Duration::ZERO, (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved")]).into_response()),
        (_, status) => at_once(status),
    });
    let (worker, endpoint) = (worker_with(&[]).await, endpoint.await);
    post(&worker, "orders", texts(["first", "second", "bad", "last"])).await;
    let options = json!({
        "auth.token": "t0ken-of-ours",
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": "letters",
        "errors.deadletterqueue.context.headers.enable": true,
    });
    worker.create("hook", webhook(endpoint.url("/hook/0123456789ab"), options)).await;
    worker.eventually("the outage to show", async || worker.status("hook").await.to_string().contains("503")).await;
    worker.eventually("a second round", async || endpoint.calls().len() > 5).await;
    assert_eq!(endpoint.taken(), ["first"], "an outage repeats nothing that has arrived");

    for (fault, advice) in [(401, "credentials"), (404, "check url"), (307, "redirects"), (429, "")] {
        status.store(fault, Ordering::SeqCst);
        worker.post("/connectors/hook/tasks/0/restart", Value::Null).await.success();
        if !advice.is_empty() {
            let has_failed = async || worker.wait_for_failure("hook").await.contains(advice);
            lockgate_tests::eventually(advice, has_failed).await;
        }
    }
    lockgate_tests::eventually("the rest", async || endpoint.taken().contains(&"last".to_owned())).await;
    let letters = worker.wait_for_records("letters", 1).await;
    let cause = letters[0]["headers"]["__connect.errors.exception.message"].as_str().unwrap();
    assert!(cause.contains("400 Bad Request: no use for this from *** at /hook/***!") && cause.len() < 300, "{cause}");
    assert_eq!(letters.len(), 1);
    let calls = endpoint.calls();
    assert!(calls.iter().all(|call| call.uri == "/hook/0123456789ab"));
    let limited = calls.iter().position(|call| call.status == 429).unwrap();
    assert!(calls[limited + 1].at - calls[limited].at >= Duration::from_secs(2));
}

#[tokio::test]
async fn one_worker_passes_messages_to_another_that_has_an_authority_of_its_own() {
    let folder = scratch_folder();
    make_certificates(folder.path(), "edge").await;
    let path = |name: &str| folder.path().join(name).display().to_string();
    let pem = ["server.key", "server.crt"].map(|name| std::fs::read_to_string(path(name)).unwrap()).concat();
    std::fs::write(path("server.pem"), pem).unwrap();
    let hub = worker_with(&[("listeners.https.ssl.keystore.location", &path("server.pem"))]).await;
    let edge = worker_with(&[("files.readable.paths", &path(""))]).await;
    let message = json!({"key": {"base64": "/w=="}, "value": null, "id": "ü 1", "headers": {"Größe": " 1\n"}});
    post(&edge, "orders", [message.clone()]).await;
    let raw = edge.request(Method::POST, "/topics/orders/messages").header("content-type", "image/png");
    Reply::of(raw.body(vec![0xff, 0])).await.expect(200);

    let url = format!("{}/topics/${{topic}}/messages", hub.url().replace("127.0.0.1", "localhost"));
    let config = |ca| webhook(url.clone(), json!({"ssl.truststore.location": ca, "max.in.flight": 1}));
    let refusal = edge.put_connector("hook", config(hub.write_file("ca.crt", "").display().to_string())).await;
    assert!(refusal.refusal(400).contains("files.readable.paths"));
    edge.create("hook", config(path("other-ca.crt"))).await;
    edge.eventually("distrust", async || edge.status("hook").await.to_string().contains("certificate")).await;
    edge.put_connector("hook", config(path("ca.crt"))).await.success();
    let consumer = Consumer::new(&hub, "orders", "app").await;
    edge.eventually("both", async || hub.get("/consumers").await.body[0]["lag"] == 2).await;
    let arrived = consumer.drain(&hub).await;
    for field in ["key", "value", "id", "headers"] {
        assert_eq!(arrived[0][field], message[field]);
    }
    assert_eq!((&arrived[1]["value"], &arrived[1]["content_type"]), (&json!({"base64": "/wA="}), &json!("image/png")));
}

#[tokio::test]
async fn a_request_without_a_body_says_its_length() {
    let (worker, endpoint) = (worker_with(&[]).await, Endpoint::start(|_| at_once(200)).await);
    post(&worker, "orders", [json!({"value": null, "key": "k"}), json!({"value": ""})]).await;
    worker.create("hook", webhook(endpoint.url("/in"), json!({}))).await;
    wait_until_taken(&worker, &endpoint, 2).await;
    assert!(endpoint.calls().iter().all(|call| call.headers["content-length"] == "0"));
}

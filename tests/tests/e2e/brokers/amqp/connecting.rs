//! Failover, logins, TLS and time-outs.

use lockgate_tests::amqp::{Consumer, send, text, text_of};
use lockgate_tests::{ACTIVEMQ_PASSWORD, ActiveMq, LogKind, Worker, WorkerOptions, amend, unique};
use serde_json::json;

use super::values;

#[tokio::test]
async fn a_failover_list_leads_away_from_a_frozen_broker() {
    let (first, second, worker) = tokio::join!(ActiveMq::start(), ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (from, to) = (unique("from"), unique("to"));
    let list = json!({"uri": format!("failover:({},{})", first.uri(), second.uri()), "idle.timeout.ms": 4000});
    let config = |class, more| amend(first.config(class, list.clone()), more);
    worker.create("in", config("AmqpSource", json!({"queue": from, "topic": "t"}))).await;
    worker.create("out", config("AmqpSink", json!({"topics": "t", "queue": to}))).await;
    send(&first.uri(), &from, [text("one")]).await;
    Consumer::start(&first.uri(), &to).wait_for(1).await;

    // Its sockets stay open, so only its silence tells.
    first.process().signal(libc::SIGSTOP);
    worker.eventually("the time-out", async || worker.status("in").await["tasks"][0]["waiting"].is_string()).await;
    first.kill().await;
    send(&second.uri(), &from, [text("two")]).await;
    let consumer = Consumer::start(&second.uri(), &to);
    worker.eventually("the second broker", async || consumer.texts().contains(&"two".to_owned())).await;
    assert!(!worker.log().contains(ACTIVEMQ_PASSWORD));
}

#[tokio::test]
async fn logins_and_certificates_are_checked() {
    let broker = ActiveMq::shared().await;
    let folder = broker.folder().display().to_string();
    let options = WorkerOptions { properties: &[("files.readable.paths", &folder)], ..WorkerOptions::default() };
    let (worker, queue) = (Worker::start_with(LogKind::Embedded, options).await, unique("secure"));
    let tls = json!({
        "uri": broker.tls_uri(),
        "queue": queue,
        "ssl.ca.location": format!("{folder}/ca.crt"),
        "ssl.certificate.location": format!("{folder}/client.crt"),
        "ssl.key.location": format!("{folder}/client.key"),
    });
    let good = broker.config("AmqpSource", tls);
    let faults = [
        (json!({"uri": broker.tls_uri().replace(ACTIVEMQ_PASSWORD, "wrong-3Kd")}), "check the user, the password"),
        (json!({"uri": broker.tls_uri().replace("localhost", "127.0.0.1")}), "check the host's name"),
        (json!({"uri": broker.uri()}), "write amqps://"),
        (json!({"ssl.ca.location": format!("{folder}/other-ca.crt")}), "invalid peer certificate"),
        (json!({"ssl.ca.location": ""}), "invalid peer certificate"),
        (json!({"ssl.ca.location": worker.write_file("ca.crt", "")}), "files.readable.paths"),
        (json!({"ssl.certificate.location": "", "ssl.key.location": ""}), "cannot connect to localhost"),
        (json!({"broker": ""}), "is required"),
        (json!({"queue": "orders.>"}), "the name of one queue"),
    ];
    for (change, cause) in faults {
        let refusal = worker.put_connector("in", amend(good.clone(), change)).await.refusal(400);
        assert!(refusal.contains(cause), "{refusal}");
        assert!(!refusal.contains(ACTIVEMQ_PASSWORD) && !refusal.contains("wrong-3Kd"), "{refusal}");
    }
    worker.create("in", good).await;
    send(&broker.uri(), &queue, [text("one")]).await;
    assert_eq!(values(&worker.wait_for_records(&queue, 1).await), ["one"]);
    assert!(!worker.get("/connectors/in/config").await.body.to_string().contains(ACTIVEMQ_PASSWORD));
}

/// ActiveMQ stands in for Service Bus, and takes the subscription's address for the name of a queue.
#[tokio::test]
async fn a_connection_string_logs_in_and_finds_its_subscription() {
    let (broker, worker) = tokio::join!(ActiveMq::shared(), Worker::start(LogKind::Embedded));
    let (uri, topic, to) = (broker.uri(), unique("topic"), unique("to"));
    let string = format!(
        "Endpoint=sb://{};SharedAccessKeyName=tester;SharedAccessKey={ACTIVEMQ_PASSWORD};UseDevelopmentEmulator=true",
        uri.rsplit('@').next().unwrap()
    );
    let config = |class, more| amend(json!({"connector.class": class, "connection.string": string}), more);
    worker.create("in", config("AmqpSource", json!({"amqp.topic": topic, "subscription": "billing"}))).await;
    worker.create("out", config("AmqpSink", json!({"topics": topic, "queue": to}))).await;
    send(&uri, &format!("{topic}/Subscriptions/billing"), [text("one")]).await;
    assert_eq!(text_of(&Consumer::start(&uri, &to).wait_for(1).await[0]), "one");
}

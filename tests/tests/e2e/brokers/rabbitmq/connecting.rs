//! Virtual hosts, TLS, and configs that cannot work.

use lockgate_tests::{LogKind, RABBITMQ_PASSWORD, RabbitMq, Vhost, Worker, WorkerOptions, amend, unique};
use serde_json::{Value, json};

use super::{bridge, strict_broker, wait_for_count};

async fn assert_refused(worker: &Worker, config: Value, words: &str) {
    let message = worker.put_connector("refused", config).await.refusal(400);
    assert!(message.contains(words) && !message.contains(RABBITMQ_PASSWORD), "no \"{words}\" in: {message}");
}

#[tokio::test]
async fn tls_proves_both_sides() {
    let broker = strict_broker().await;
    let (vhost, folder) = (broker.vhost_named("secure/shop").await, broker.folder().display().to_string());
    let properties = &[("files.readable.paths", &*folder)];
    let worker = Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..Default::default() }).await;
    let uri = |host: &str, query: &str| {
        format!("amqps://tester:{RABBITMQ_PASSWORD}@{host}:{}/secure%2Fshop?{query}", broker.tls_port())
    };
    let (authority, stranger) = (format!("cacertfile={folder}/ca.crt"), format!("cacertfile={folder}/other-ca.crt"));
    let client = format!("certfile={folder}/client.crt&keyfile={folder}/client.key");
    tokio::join!(vhost.declare("in"), vhost.declare("out"));
    let relay = |from: String, to: String| {
        vhost.relay_config(&vhost, json!({"uri": from, "queue": "in -> out", "relay.to.uri": to}))
    };

    let verified = uri("localhost", &format!("{authority}&{client}&verify=verify_peer"));
    let renamed = uri("127.0.0.1", &format!("{authority}&{client}&server_name_indication=localhost"));
    let unverified = uri("127.0.0.1", &format!("{client}&verify=verify_none"));
    for (count, to) in [(1, renamed), (2, unverified)] {
        worker.put_connector("relay", relay(verified.clone(), to)).await.success();
        vhost.publish("in", ["secret"]).await;
        wait_for_count(&worker, &vhost, "out", count).await;
        wait_for_count(&worker, &vhost, "in", 0).await;
    }

    let outside = worker.write_file("ca.crt", "");
    for (from, words) in [
        (uri("localhost", &format!("{stranger}&{client}")), "check the URI's cacertfile"),
        (uri("127.0.0.1", &format!("{authority}&{client}")), "and its host name"),
        (uri("localhost", &client), "check the URI's cacertfile"),
        (uri("localhost", &authority), "check the URI's certfile and keyfile"),
        (uri("localhost", &format!("{authority}&certfile={folder}/client.crt")), "no unencrypted PEM key"),
        (uri("localhost", &format!("cacertfile={}", outside.display())), "files.readable.paths"),
        (format!("{}?{authority}", vhost.uri()), "write amqps://"),
    ] {
        assert_refused(&worker, relay(from, verified.clone()), words).await;
    }
    assert!(!worker.log().contains(RABBITMQ_PASSWORD));
}

#[tokio::test]
async fn a_config_that_cannot_work_is_refused_with_the_way_out() {
    let (worker, old, new) = bridge().await;
    old.declare("orders").await;
    let relay = old.relay_config(&new, json!({"queue": "orders"}));
    for (changes, words) in [
        (json!({"uri": old.uri().replace("tester", "nobody")}), "check the user, the password"),
        (json!({"uri": format!("{}-missing", old.uri())}), "check the URI's virtual host"),
        (json!({"queue": "orders, a, b"}), "has no queue b; declare it, or set declare=true"),
        (json!({"queue": null}), "name a queue, or an exchange"),
        (json!({"queue": "q".repeat(256)}), "over 255 bytes"),
        (json!({"exchange": "amq.topic"}), "stands in place of exchange"),
        (json!({"queue": null, "exchange": "events"}), "has no exchange events"),
        (json!({"queue": null, "exchange": "amq.direct"}), "set binding.keys"),
        (json!({"relay.to.queue": "missing"}), "has no queue missing"),
        (json!({"relay.to.exchange": "missing"}), "has no exchange missing"),
    ] {
        assert_refused(&worker, amend(relay.clone(), changes), words).await;
    }
}

#[tokio::test]
async fn reading_one_queue_and_writing_to_the_default_exchange_is_all_that_a_user_needs() {
    let ((worker, old, new), user) = (bridge().await, unique("mover"));
    let administer = async |call: &str, arguments: String| {
        let call = format!(r#"ok = rabbit_auth_backend_internal:{call}(<<"{user}">>, {arguments}, <<"test">>)"#);
        old.server.eval(&call).await;
    };
    let permit = async |vhost: &Vhost, write: &str, read: &str| {
        administer("set_permissions", format!(r#"<<"{}">>, <<"^$">>, <<"^{write}$">>, <<"^{read}$">>"#, vhost.name))
            .await;
    };
    administer("add_user", format!(r#"<<"{RABBITMQ_PASSWORD}">>"#)).await;
    tokio::join!(old.declare("orders"), new.declare("orders"), permit(&old, "", "orders"), permit(&new, "", ""));
    old.publish("orders", ["one"]).await;
    let [from, to] = [&old, &new].map(|vhost| vhost.uri().replace("tester", &user));
    let options = json!({"queue": "orders", "uri": from, "relay.to.uri": to, "errors.tolerance": "all"});
    worker.create("relay", old.relay_config(&new, options)).await;
    let trace = worker.wait_for_failure("relay").await;
    assert!(trace.contains("amq.default") && trace.contains("the user's permissions"), "{trace}");

    permit(&new, "amq.default", "").await;
    worker.post("/connectors/relay/tasks/0/restart", Value::Null).await.success();
    worker.wait_for_task("relay", "RUNNING").await;
    wait_for_count(&worker, &old, "orders", 0).await;
    assert_eq!(new.drain_text("orders").await, ["one"]);
}

#[tokio::test]
async fn a_stream_is_not_taken_for_a_queue() {
    let (worker, broker) = tokio::join!(Worker::start(LogKind::Embedded), RabbitMq::shared());
    let (vhost, stream) = (broker.vhost().await, unique("stream"));
    vhost.declare_with(&stream, &[("x-queue-type", "stream")]).await;
    worker.create("in", json!({"connector.class": "RabbitMqSource", "uri": vhost.uri(), "queue": stream})).await;
    let trace = worker.wait_for_failure("in").await;
    assert!(trace.contains("a stream cannot be read as a queue"), "{trace}");
}

use std::time::UNIX_EPOCH;

use lockgate_tests::{AZURITE_KEY, Azurite, free_port};

use super::*;

fn config(server: &Azurite, class: &str, more: Value) -> Value {
    amend(json!({"connector.class": class, "connection.string": server.connection_string()}), more)
}

fn parts(messages: &[Value], names: &[&str]) -> Vec<String> {
    sorted(messages.iter().map(|it| names.iter().map(|name| it[name].to_string()).collect()).collect())
}

#[tokio::test]
async fn payloads_come_back_in_each_form() {
    let (server, worker) = tokio::join!(Azurite::shared(), worker());
    let texts = ["", " ", " a <b> &amp; ]]> \"c\"\n\t", "é\u{85}\u{2028}😀", &"x".repeat(40_000)].map(Value::from);
    let binary = [json!("a\r\n\u{0}"), json!({"base64": "/wA="})];
    for (form, values, kept) in [
        (json!({}), texts.to_vec(), &["value"][..]),
        (json!({"body.encoding": "base64"}), [&texts[..], &binary].concat(), &["value"]),
        (json!({"envelope": true}), [&texts[..], &binary, &[Value::Null]].concat(), &["value", "key", "id", "headers"]),
    ] {
        let headers = json!({"a": "b", "lockgate.created.ms": "5"});
        let message = |value| json!({"value": value, "key": "k", "id": "m", "headers": headers});
        let (posted, queue) = (topic_of(&worker, values.iter().map(message).collect()).await, Azurite::name());
        let common = amend(form, json!({"queue": queue, "declare": true}));
        let sink = config(&server, "AzureQueueSink", amend(common.clone(), json!({"topics": posted})));
        worker.create(&unique("sink"), sink).await;
        worker.create(&unique("source"), config(&server, "AzureQueueSource", common)).await;
        let (sent, back) = (pull(&worker, &posted, values.len()).await, pull(&worker, &queue, values.len()).await);
        assert_eq!(parts(&back, kept), parts(&sent, kept));
    }
}

#[tokio::test]
async fn refuses_what_would_not_arrive_whole_and_lets_nothing_expire_unasked() {
    let (server, worker) = tokio::join!(Azurite::shared(), worker());
    let bad = ["a\r\n", "\u{1b}", &"x".repeat(65_537)].map(|value| json!({"value": value}));
    let expiring = |value, at: u128| json!({"value": value, "headers": {"lockgate.expires.ms": at.to_string()}});
    let in_an_hour = UNIX_EPOCH.elapsed().unwrap().as_millis() + 3_600_000;
    let good = [expiring("stale", 1), expiring("mortal", in_an_hour), json!({"value": "<".repeat(65_536)})];
    let (posted, queue) = (topic_of(&worker, json!([bad, good].concat())).await, server.queue().await);
    let sink = |queue| config(&server, "AzureQueueSink", json!({"topics": posted, "queue": queue, "max.requests": 1}));
    assert!(worker.put_connector("sink", sink("nowhere")).await.refusal(400).contains("declare=true"));
    assert!(worker.put_connector("sink", sink("No.Name")).await.refusal(400).contains("lower-case letters"));
    worker.create("sink", tolerant(sink(&queue), "letters")).await;

    worker.eventually("the good ones", async || server.count(&queue).await == 2).await;
    let messages = server.take(&queue).await;
    assert_eq!([&messages[0]["MessageText"], &messages[1]["MessageText"]], ["mortal", &"&lt;".repeat(65_536)]);
    assert_eq!([0, 1].map(|at| messages[at]["ExpirationTime"].contains("9999")), [false, true]);
    let letters = pull(&worker, "letters", 3).await;
    for (letter, cause) in letters.iter().zip(["carriage return", "set body.encoding=base64", "the limit is 65536"]) {
        assert!(letter["headers"].to_string().contains(cause), "{}", letter["headers"]);
    }
}

#[tokio::test]
async fn the_source_passes_on_only_a_chosen_expiry_and_guesses_no_encoding() {
    let (server, worker) = tokio::join!(Azurite::shared(), worker());
    let queue = server.queue().await;
    for (text, seconds) in [("YQ==", None), ("Yg==", Some(-1)), ("plain text", None), ("Yw==", Some(3600))] {
        server.send(&queue, text, seconds).await;
    }
    let source = config(&server, "AzureQueueSource", json!({"queue": queue, "body.encoding": "base64"}));
    worker.create("source", tolerant(source, "letters")).await;

    let messages = pull(&worker, &queue, 3).await;
    let expiring: Vec<_> = messages.iter().filter(|it| it["headers"].get("lockgate.expires.ms").is_some()).collect();
    assert_eq!((expiring.len(), &expiring[0]["value"]), (1, &json!("c")));
    assert_eq!(pull(&worker, "letters", 1).await[0]["value"], "plain text");
    worker.eventually("all to be deleted", async || server.count(&queue).await == 0).await;
}

#[tokio::test]
async fn a_stall_is_outlasted_by_ever_new_pop_receipts() {
    let (server, far, worker) = tokio::join!(Azurite::shared(), Aws::start(), worker());
    let (from, to) = (server.queue().await, far.queue("").await);
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink", "queue": to})));
    let source = config(&server, "AzureQueueSource", json!({"queue": from, "visibility.timeout.seconds": 5}));
    worker.create("relay", amend(source, relay)).await;
    far.cut();
    server.send(&from, "held", None).await;
    worker.eventually("it to be taken", async || far.cuts() > 0).await;
    tokio::time::sleep(std::time::Duration::from_secs(7)).await;
    assert_eq!((server.take(&from).await.len(), server.count(&from).await), (0, 1));

    far.mend();
    worker.eventually("it to be deleted", async || server.count(&from).await == 0).await;
    assert_eq!(bodies(&far.drain(&to).await), ["held"]);
}

#[tokio::test]
async fn tasks_compete_for_a_queue() {
    let (server, far, worker) = tokio::join!(Azurite::shared(), Aws::start(), worker());
    let (from, to) = (server.queue().await, far.queue("").await);
    far.cut();
    for text in numbers(6) {
        server.send(&from, &text, None).await;
    }
    let options = json!({"queue": format!("{from} -> {to}"), "tasks.max": 3, "prefetch.messages": 2});
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink"})));
    worker.create("relay", amend(config(&server, "AzureQueueSource", options), relay)).await;
    let all_wait = async || {
        let status = worker.status("relay").await;
        (0..3).all(|task| status["tasks"][task]["waiting"].is_string())
    };
    worker.eventually("each task to hold messages", all_wait).await;

    far.mend();
    worker.eventually("all to be deleted", async || server.count(&from).await == 0).await;
    assert_eq!(sorted(bodies(&far.drain(&to).await)), numbers(6));
}

#[tokio::test]
async fn a_declared_queue_is_made_again_when_it_is_gone() {
    let (server, worker) = tokio::join!(Azurite::shared(), worker());
    let (posted, queue) = (topic_of(&worker, json!([{"value": "before"}])).await, Azurite::name());
    let source = config(&server, "AzureQueueSource", json!({"queue": queue}));
    assert!(worker.put_connector("source", source.clone()).await.refusal(400).contains("declare=true"));
    worker.create("source", amend(source, json!({"declare": true}))).await;
    let sink = json!({"topics": posted, "queue": queue, "declare": true});
    worker.create("sink", config(&server, "AzureQueueSink", sink)).await;
    pull(&worker, &queue, 1).await;

    server.delete(&queue).await;
    worker.post(&format!("/topics/{posted}/batch"), json!({"messages": [{"value": "after"}]})).await.expect(200);
    assert_eq!(pull(&worker, &queue, 2).await[1]["value"], "after");
}

#[tokio::test]
async fn signatures_work_and_no_secret_shows() {
    let (server, worker) = tokio::join!(Azurite::shared(), worker());
    let (posted, queue) = (topic_of(&worker, json!([{"value": "signed"}])).await, server.queue().await);
    let sink =
        |url: &str| json!({"connector.class": "AzureQueueSink", "topics": posted, "queue": queue, "sas.url": url});
    let (only_adds, all) = (server.queue_sas_url(&queue, "a"), server.account_sas_url());
    worker.create("sink", sink(&only_adds)).await;
    let signed = all.replace("/?", ";SharedAccessSignature=");
    let source = json!({"queue": queue, "connection.string": format!("QueueEndpoint={signed}")});
    worker.create("source", config(&server, "AzureQueueSource", source)).await;
    assert_eq!(pull(&worker, &queue, 1).await[0]["value"], "signed");
    worker.create("by-account", sink(&all)).await;
    pull(&worker, &queue, 2).await;

    let other = worker.put_connector("bad", sink(&server.queue_sas_url("other", "a"))).await.refusal(400);
    assert!(other.contains("another queue"), "{other}");
    let wrong = server.connection_string().replace(AZURITE_KEY, "d3Jvbmcta2V5");
    let wrong = json!({"topics": posted, "queue": queue, "connection.string": wrong});
    let wrong = worker.put_connector("bad", config(&server, "AzureQueueSink", wrong)).await.refusal(400);
    assert!(wrong.contains("check the key"), "{wrong}");
    let closed = format!("http://127.0.0.1:{}/shop?{}", free_port(), all.split_once('?').unwrap().1);
    let by_topic = json!({"queue": "all", "topics": queue, "sas.url": closed});
    let unreachable = worker.put_connector("bad", amend(sink(""), by_topic.clone())).await.body.to_string();
    worker
        .create("down", amend(amend(sink(""), by_topic), json!({"queue": null, "topics": null, "topics.regex": queue})))
        .await;
    let waiting = wait_for_outage(&worker, "down").await;

    let configs = worker.get("/connectors?expand=info").await.body.to_string();
    let shown = [other, wrong, unreachable, waiting, configs, worker.log()].join("\n");
    for secret in
        [&only_adds, &all].map(|url| &url.rsplit_once("sig=").unwrap().1[..12]).into_iter().chain(["d3Jvbmcta2V5"])
    {
        assert!(!shown.contains(secret), "{shown}");
    }
}

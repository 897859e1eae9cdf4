use aws_sdk_sqs::types::MessageSystemAttributeName::MessageGroupId;
use aws_sdk_sqs::types::QueueAttributeName::{MaximumMessageSize, MessageRetentionPeriod};
use lapin::BasicProperties;
use lockgate_tests::{Mishap, RabbitMq};

use super::*;

fn sink(aws: &Aws, topic: &str, queue: &str) -> Value {
    aws.config(json!({"connector.class": "SqsSink", "topics": topic, "queue": queue}))
}

fn failing(body: &str, code: &'static str, sender_fault: bool) -> Mishap {
    Mishap::Entry { body: body.to_owned(), code, sender_fault }
}

#[tokio::test]
async fn attributes_count_when_batches_are_split() {
    // So that the sink is given all ten at once.
    let options = WorkerOptions { properties: &[("task.buffer.bytes", "100000000")], ..WorkerOptions::default() };
    let (aws, worker) = tokio::join!(Aws::start(), Worker::start_with(LogKind::Embedded, options));
    let message = json!({"value": "b".repeat(100_000), "headers": {"a": "h".repeat(10_000)}});
    let (queue, posted) = (aws.queue("").await, topic_of(&worker, json!(vec![message; 10])).await);
    let config = json!({"connector.class": "SqsSink", "queue": queue});
    worker.create("sink", amend(aws.config(config), json!({"topics": posted}))).await;

    assert_eq!(collect(&worker, &aws, &queue, 10).await.len(), 10);
    let batches = aws.exchanges("SendMessageBatch");
    let mut sizes: Vec<_> = batches.iter().map(|batch| batch.request["Entries"].as_array().unwrap().len()).collect();
    sizes.sort();
    assert_eq!(sizes, [1, 9], "ten bodies fit into 1 MiB, but not with their attributes");
}

#[tokio::test]
async fn each_entry_has_its_own_result_and_only_a_bad_one_is_poison() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let texts: Vec<_> = (0..10).map(|n| format!("m{n}")).collect();
    let posted = topic_of(&worker, texts.iter().map(|text| json!({"value": text})).collect()).await;
    let queue = aws.queue("").await;
    aws.arrange(["ExpiredToken", "RequestThrottled", "ThrottlingException"].map(|code| Mishap::Request { code }));
    aws.arrange([
        Mishap::Request { code: "InvalidMessageContents" },
        failing("m2", "InternalError", false),
        failing("m4", "ThrottlingException", true),
        failing("m7", "InvalidMessageContents", true),
    ]);
    worker.create("sink", tolerant(sink(&aws, &posted, &queue), "letters")).await;

    let messages = collect(&worker, &aws, &queue, 9).await;
    assert_eq!(sorted(bodies(&messages)), texts.iter().filter(|text| *text != "m7").collect::<Vec<_>>());
    let letters = pull(&worker, "letters", 1).await;
    assert_eq!((letters.len(), &letters[0]["value"], aws.mishaps_to_come()), (1, &json!("m7"), 0));
}

#[tokio::test]
async fn a_group_keeps_its_order_when_an_entry_fails_or_an_answer_is_lost() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    // A producer that gives all its messages one id loses none.
    let keys = ["a", "b", "no group id"];
    let message = |n: usize| json!({"key": keys[n % 3], "value": format!("{}-{}", n % 3, n / 3), "id": "same"});
    let posted = topic_of(&worker, (0..18).map(message).collect()).await;
    let queue = unique("made") + ".fifo";
    aws.arrange([Mishap::LostAnswer, failing("0-1", "InternalError", false), failing("1-3", "InternalError", false)]);
    worker.create("sink", amend(sink(&aws, &posted, &queue), json!({"declare": true}))).await;
    let all_sent = async || worker.status("sink").await["tasks"][0]["records"].as_u64() >= Some(18);
    worker.eventually("all to be sent", all_sent).await;

    let messages = aws.drain(&queue).await;
    for group in ["0", "1", "2"] {
        let arrived: Vec<_> = bodies(&messages).into_iter().filter(|body| body.starts_with(group)).collect();
        assert_eq!(arrived, (0..6).map(|n| format!("{group}-{n}")).collect::<Vec<_>>());
    }
    let first = |body| messages.iter().find(|message| message.body() == Some(body)).unwrap();
    assert_eq!(first("1-0").attributes().unwrap()[&MessageGroupId], "b");
    assert_eq!(attribute(first("2-0"), "lockgate.key"), Some(("String", "no group id")));
    assert_eq!(aws.mishaps_to_come(), 0);
    let made = aws.sqs.get_queue_attributes().queue_url(aws.url(&queue)).attribute_names(MessageRetentionPeriod);
    assert_eq!(made.send().await.unwrap().attributes.unwrap()[&MessageRetentionPeriod], "1209600");
}

#[tokio::test]
async fn a_fifo_queue_takes_no_equal_message_for_a_repeat() {
    let (aws, worker, rabbit) = tokio::join!(Aws::start(), worker(), RabbitMq::shared());
    let (queue, vhost) = (aws.queue(".fifo").await, rabbit.vhost().await);
    let posted = topic_of(&worker, json!(vec![json!({"value": "logged", "id": "same"}); 3])).await;
    worker.create("sink", sink(&aws, &posted, &queue)).await;
    vhost.declare("pings").await;
    vhost.publish("pings", ["nameless"; 3]).await;
    let named = |asker: &str| BasicProperties::default().with_message_id("same".into()).with_reply_to(asker.into());
    vhost.try_publish("", "pings", ["a", "b", "c"].map(|asker| ("named", named(asker)))).await.unwrap();
    let relay = relay_to("far", &aws.config(json!({"connector.class": "SqsSink", "queue": queue})));
    let source = json!({"connector.class": "RabbitMqSource", "uri": vhost.uri(), "queue": "pings"});
    worker.create("relay", amend(source, relay)).await;

    let messages = collect(&worker, &aws, &queue, 9).await;
    assert_eq!(sorted(bodies(&messages)), [["logged"; 3], ["named"; 3], ["nameless"; 3]].concat());
}

#[tokio::test]
async fn what_a_queue_can_never_take_is_refused_with_the_way_out() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let queue = aws.queue("").await;
    aws.sqs
        .set_queue_attributes()
        .queue_url(aws.url(&queue))
        .attributes(MaximumMessageSize, "1024")
        .send()
        .await
        .unwrap();
    let bad = [json!(""), Value::Null, json!({"base64": "/w=="}), json!("\u{0}"), json!("x".repeat(1025))];
    let rest = [json!({"value": "stale", "headers": {"lockgate.expires.ms": "1"}}), json!({"value": "x".repeat(1024)})];
    let posted = topic_of(&worker, bad.iter().map(|value| json!({"value": value})).chain(rest).collect()).await;
    let missing = worker.put_connector("sink", sink(&aws, &posted, "nowhere")).await.refusal(400);
    assert!(missing.contains("SQS queue nowhere does not exist; make it, or set declare=true"), "{missing}");
    worker.create("sink", tolerant(sink(&aws, &posted, &queue), "letters")).await;

    assert_eq!(bodies(&collect(&worker, &aws, &queue, 1).await), ["x".repeat(1024)]);
    let letters = pull(&worker, "letters", 5).await;
    let causes = ["is empty", "is null", "is not UTF-8", "U+0000", "raise its MaximumMessageSize"];
    assert_eq!(letters.len(), causes.len());
    for (letter, cause) in letters.iter().zip(causes) {
        assert!(letter["headers"].to_string().contains(cause), "{letter}");
    }
    worker.create("by-topic", sink(&aws, &posted, "${topic}")).await;
    assert!(
        worker.wait_for_failure("by-topic").await.contains(&format!("offset 0: SQS queue {posted} does not exist"))
    );
}

#[tokio::test]
async fn any_payload_and_any_headers_come_back_through_a_queue() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let odd =
        [("no name", json!("a")), ("AWS.x", json!("b")), ("empty", json!("")), ("raw", json!({"base64": "/w=="}))];
    let headers: Value = odd
        .map(|(name, value)| (name.to_owned(), value))
        .into_iter()
        .chain((0..12).map(|n| (format!("h{n}"), json!("v"))))
        .chain([("lockgate.created.ms".to_owned(), json!("5"))])
        .collect();
    let values = [json!(""), Value::Null, json!({"base64": "/wA="}), json!(" text\r\n")];
    let message = |(n, value)| json!({"id": format!("{n}"), "key": "k", "value": value, "headers": headers});
    let posted = topic_of(&worker, values.iter().enumerate().map(message).collect()).await;
    let queue = aws.queue("").await;
    worker
        .create("sink", amend(sink(&aws, &posted, &aws.url(&queue)), json!({"body.encoding": "base64-if-needed"})))
        .await;
    worker.create("source", aws.config(json!({"connector.class": "SqsSource", "queue": aws.url(&queue)}))).await;

    let (sent, mut back) = (pull(&worker, &posted, 4).await, pull(&worker, &queue, 4).await);
    back.sort_by_key(|message| message["id"].to_string());
    for (sent, back) in sent.iter().zip(&back) {
        assert_eq!(
            ["id", "key", "value", "headers"].map(|part| &back[part]),
            ["id", "key", "value", "headers"].map(|part| &sent[part])
        );
    }
    let entry = &aws.exchanges("SendMessageBatch")[0].request["Entries"][0];
    assert_eq!(entry["MessageAttributes"].as_object().unwrap().len(), 10);
}

#[tokio::test]
async fn an_endpoint_needs_keys_of_its_own_which_may_assume_a_role() {
    let (aws, home) = tokio::join!(Aws::start(), Aws::start());
    let worker = worker_at(&home).await;
    let queue = aws.queue("").await;
    let posted = topic_of(&worker, json!([{"value": "a"}])).await;
    let keyless = amend(sink(&aws, &posted, &queue), json!({"access.key.id": null, "secret.access.key": null}));
    assert!(worker.put_connector("sink", keyless).await.refusal(400).contains("own credentials are not sent"));
    assert!(aws.exchanges("GetQueueUrl").is_empty());

    let role = json!({"role.arn": "arn:aws:iam::123456789012:role/sender"});
    worker.create("sink", amend(sink(&aws, &posted, &queue), role)).await;
    collect(&worker, &aws, &queue, 1).await;
    assert!(aws.exchanges("GetQueueUrl").iter().all(|exchange| exchange.access_key.starts_with("ASIA")));
    assert!(home.exchanges("GetQueueUrl").is_empty());

    // A queue's URL is not where requests go.
    let own = home.queue("").await;
    let config = json!({"connector.class": "SqsSink", "region": "eu-west-1", "topics": posted, "queue": aws.url(&own)});
    worker.create("own", config).await;
    collect(&worker, &home, &own, 1).await;
    assert_eq!(home.exchanges("GetQueueAttributes")[0].access_key, "ambient");
    assert!(aws.exchanges("GetQueueAttributes").iter().all(|exchange| exchange.access_key != "ambient"));
    let shown = worker.get("/connectors?expand=info").await.body.to_string() + &worker.log();
    assert!(!shown.contains("dummy-secret"), "{shown}");
}

use aws_sdk_sqs::types::MessageSystemAttributeName::MessageGroupId;

use super::*;

async fn topic(aws: &Aws, suffix: &str) -> Value {
    let fifo = (!suffix.is_empty()).then(|| [("FifoTopic".to_owned(), "true".to_owned())].into());
    let made = aws.sns.create_topic().name(unique("topic") + suffix).set_attributes(fifo).send().await.unwrap();
    aws.config(json!({"connector.class": "SnsSink", "topic.arn": made.topic_arn}))
}

/// The config of a sink, and the queue that gets what it sends.
pub async fn subscribed(aws: &Aws, suffix: &str) -> (Value, String) {
    let (config, queue) = (topic(aws, suffix).await, aws.queue(suffix).await);
    let subscribe = aws.sns.subscribe().topic_arn(config["topic.arn"].as_str().unwrap()).protocol("sqs");
    subscribe.endpoint(aws.arn("sqs", &queue)).attributes("RawMessageDelivery", "true").send().await.unwrap();
    (config, queue)
}

#[tokio::test]
async fn a_subscribed_queue_gets_the_messages_in_order_with_their_attributes() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let (config, queue) = subscribed(&aws, ".fifo").await;
    let message = |n| json!({"value": format!("<{n}> & é"), "key": "k", "id": format!("m{n}"), "headers": {"a": "b"}});
    let posted = topic_of(&worker, (0..12).map(message).collect()).await;
    worker.create("sink", amend(config, json!({"topics": posted}))).await;

    let messages = collect(&worker, &aws, &queue, 12).await;
    assert_eq!(bodies(&messages), (0..12).map(|n| format!("<{n}> & é")).collect::<Vec<_>>());
    assert_eq!(attribute(&messages[3], "lockgate.message.id"), Some(("String", "m3")));
    assert_eq!(attribute(&messages[3], "a"), Some(("String", "b")));
    assert_eq!(messages[3].attributes().unwrap()[&MessageGroupId], "k");
}

#[tokio::test]
async fn refuses_a_topic_that_would_discard_and_a_message_that_is_too_large() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let posted = topic_of(&worker, json!([{"value": "x".repeat(262_140), "headers": {"a": "b"}}])).await;
    let config = amend(topic(&aws, "").await, json!({"topics": posted}));
    let missing = amend(config.clone(), json!({"topic.arn": aws.arn("sns", "nowhere")}));
    assert!(worker.put_connector("sink", missing).await.refusal(400).contains("SNS topic nowhere does not exist"));
    assert!(worker.put_connector("sink", config.clone()).await.refusal(400).contains("unroutable=drop"));

    worker.create("sink", amend(config, json!({"unroutable": "drop"}))).await;
    let trace = worker.wait_for_failure("sink").await;
    assert!(trace.contains("262148 bytes with its attributes") && trace.contains("takes 262144"), "{trace}");
}

use std::collections::HashMap;

use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::MessageAttributeValue;
use lockgate_tests::eventually;

use super::*;

fn source(aws: &Aws, queue: &str) -> Value {
    aws.config(json!({"connector.class": "SqsSource", "queue": queue}))
}

fn entries(aws: &Aws, action: &str) -> usize {
    aws.exchanges(action).iter().map(|exchange| exchange.request["Entries"].as_array().unwrap().len()).sum()
}

fn received(aws: &Aws) -> usize {
    aws.exchanges("ReceiveMessage").iter().filter_map(|it| it.answer["Messages"].as_array()).map(Vec::len).sum()
}

/// A relay between two queues, whose destination is down and whose source holds all of `count` messages.
async fn stalled(worker: &Worker, count: usize, options: Value) -> [(Aws, String); 2] {
    let (near, far) = (Aws::start().await, Aws::start().await);
    let (from, to) = (near.queue("").await, far.queue("").await);
    far.cut();
    near.send(&from, &numbers(count)).await;
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink"})));
    worker.create("relay", amend(amend(source(&near, &format!("{from} -> {to}")), relay), options)).await;
    worker.eventually("all to be taken", async || received(&near) >= count).await;
    [(near, from), (far, to)]
}

#[tokio::test]
async fn messages_stay_hidden_while_the_destination_stalls_and_are_deleted_only_then() {
    let worker = worker().await;
    let [(near, from), (far, to)] = stalled(&worker, 15, json!({"visibility.timeout.seconds": 9})).await;
    let renewals = async || entries(&near, "ChangeMessageVisibilityBatch") >= 15 * 4;
    worker.eventually("the stall to outlast the visibility timeout", renewals).await;
    assert_eq!((near.counts(&from).await, entries(&near, "DeleteMessageBatch")), ([0, 15], 0));
    assert_eq!(worker.get("/connectors/relay/backlog").await.expect(200)["messages"], 15);

    far.mend();
    worker.eventually("all to be deleted", async || near.counts(&from).await == [0, 0]).await;
    // A second receipt would also count towards a redrive policy.
    assert_eq!((far.drain(&to).await.len(), received(&near)), (15, 15));
}

#[tokio::test]
async fn a_clean_stop_gives_messages_back_at_once() {
    let worker = worker().await;
    let [(near, from), _far] =
        stalled(&worker, 10, json!({"visibility.timeout.seconds": 3600, "prefetch.messages": 10})).await;
    assert!(worker.stop().await.success());
    eventually("all to be visible", async || near.counts(&from).await == [10, 0]).await;
}

#[tokio::test]
async fn a_restart_costs_a_message_at_most_two_receives() {
    let worker = worker().await;
    let [(near, from), (far, to)] = stalled(&worker, 60, json!({"visibility.timeout.seconds": 3600})).await;
    worker.stop_connector("relay").await;
    far.mend();
    worker.resume_connector("relay").await;
    worker.eventually("all to be deleted", async || near.counts(&from).await == [0, 0]).await;
    assert_eq!(sorted(bodies(&far.drain(&to).await)), numbers(60));
    let receives = received(&near);
    assert!((120..=130).contains(&receives), "only the long poll that was open takes some a third time: {receives}");
}

#[tokio::test]
async fn tasks_compete_for_a_queue() {
    let worker = worker().await;
    let [(near, from), (far, to)] = stalled(&worker, 30, json!({"tasks.max": 3, "prefetch.messages": 10})).await;
    far.mend();
    worker.eventually("all to be deleted", async || near.counts(&from).await == [0, 0]).await;
    assert_eq!(sorted(bodies(&far.drain(&to).await)), numbers(30));
}

#[tokio::test]
async fn declares_each_queue_of_its_pairs_and_again_when_they_are_gone() {
    let (near, far, worker) = tokio::join!(Aws::start(), Aws::start(), worker());
    let pairs = ["", ".fifo"].map(|suffix| (unique("from") + suffix, unique("to") + suffix));
    let list = pairs.each_ref().map(|(from, to)| format!("{from} -> {to}")).join(",");
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink", "declare": true})));
    worker.create("relay", amend(amend(source(&near, &list), relay), json!({"declare": true}))).await;

    for body in ["before", "after"] {
        for (from, to) in &pairs {
            worker.eventually("the source's queue", async || near.has(from).await).await;
            near.send(from, &[body]).await;
            worker.eventually("the sink's queue", async || far.has(to).await).await;
            assert_eq!(bodies(&collect(&worker, &far, to, 1).await), [body]);
            far.delete(to).await;
            near.delete(from).await;
        }
    }
}

#[tokio::test]
async fn a_producers_attributes_pass_from_queue_to_queue() {
    let (near, far, worker) = tokio::join!(Aws::start(), Aws::start(), worker());
    let (from, to) = (near.queue("").await, far.queue("").await);
    let value = |data_type: &str| MessageAttributeValue::builder().data_type(data_type);
    let given = [
        ("text", value("String").string_value("7")),
        ("count", value("Number").string_value("7")),
        ("price", value("Number.float").string_value("1.5")),
        ("image", value("Binary.png").binary_value(Blob::new([0, 255]))),
    ];
    let given: HashMap<_, _> = given.map(|(name, value)| (name.to_owned(), value.build().unwrap())).into();
    let message = near.sqs.send_message().queue_url(near.url(&from)).message_body("a");
    let sent = message.set_message_attributes(Some(given.clone())).send().await.unwrap();
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink", "queue": to})));
    worker.create("relay", amend(source(&near, &from), relay)).await;

    let arrived = collect(&worker, &far, &to, 1).await.remove(0);
    assert_eq!(attribute(&arrived, "lockgate.message.id"), Some(("String", sent.message_id().unwrap())));
    let mut attributes = arrived.message_attributes.unwrap();
    attributes.retain(|name, _| !["lockgate.message.id", "lockgate.created.ms"].contains(&&**name));
    assert_eq!(attributes, given);
}

#[tokio::test]
async fn groups_keep_their_order_among_competing_tasks() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let queue = aws.queue(".fifo").await;
    aws.send(&queue, &(0..90).map(|n| format!("g{}:{n}", n / 3 % 3)).collect::<Vec<_>>()).await;
    worker.create("source", amend(source(&aws, &format!("{queue} -> orders")), json!({"tasks.max": 2}))).await;

    let messages = pull(&worker, "orders", 90).await;
    for group in 0..3 {
        let of_group = messages.iter().filter(|message| message["key"] == format!("g{group}"));
        let sent = (0..90).filter(|n| n / 3 % 3 == group).map(|n| json!(format!("g{group}:{n}")));
        assert_eq!(of_group.map(|message| message["value"].clone()).collect::<Vec<_>>(), sent.collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_message_that_belies_its_form_stops_the_task_and_stays_in_its_queue() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let queue = aws.queue("").await;
    assert!(worker.put_connector("source", source(&aws, "nowhere")).await.refusal(400).contains("declare=true"));
    let form = MessageAttributeValue::builder().data_type("String").string_value("base64").build().unwrap();
    let message = aws.sqs.send_message().queue_url(aws.url(&queue)).message_body("not Base64!");
    message.message_attributes("lockgate.body", form).send().await.unwrap();
    let config = amend(source(&aws, &queue), json!({"visibility.timeout.seconds": 3600}));
    worker.create("source", config.clone()).await;
    assert!(worker.wait_for_failure("source").await.contains("lockgate.body"));

    worker.put_connector("source", tolerant(config, "letters")).await.success();
    worker.wait_for_task("source", "RUNNING").await;
    assert_eq!(pull(&worker, "letters", 1).await[0]["value"], "not Base64!");
    worker.eventually("it to be deleted", async || aws.counts(&queue).await == [0, 0]).await;
}

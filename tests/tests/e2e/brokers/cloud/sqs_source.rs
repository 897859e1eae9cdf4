use aws_sdk_sqs::types::MessageAttributeValue;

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

/// A relay between two queues, whose destination is down and whose source holds 15 messages.
async fn stalled(worker: &Worker, lease: u32) -> [(Aws, String); 2] {
    let (near, far) = (Aws::start().await, Aws::start().await);
    let (from, to) = (near.queue("").await, far.queue("").await);
    let relay = relay_to("far", &far.config(json!({"connector.class": "SqsSink", "queue": to})));
    worker
        .create("relay", amend(amend(source(&near, &from), relay), json!({"visibility.timeout.seconds": lease})))
        .await;
    far.cut();
    near.send(&from, &(0..15).map(|n| n.to_string()).collect::<Vec<_>>()).await;
    worker.eventually("all to be taken", async || received(&near) >= 15).await;
    [(near, from), (far, to)]
}

#[tokio::test]
async fn messages_stay_hidden_while_the_destination_stalls_and_are_deleted_only_then() {
    let worker = worker().await;
    let [(near, from), (far, to)] = stalled(&worker, 6).await;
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
    let [(near, from), _far] = stalled(&worker, 3600).await;
    assert!(worker.stop().await.success());
    assert_eq!(near.counts(&from).await, [15, 0]);
}

#[tokio::test]
async fn groups_keep_their_order_among_competing_tasks() {
    let (aws, worker) = tokio::join!(Aws::start(), worker());
    let queue = aws.queue(".fifo").await;
    aws.send(&queue, &(0..90).map(|n| format!("g{}-{}", n / 3 % 3, n)).collect::<Vec<_>>()).await;
    worker.create("source", amend(source(&aws, &format!("{queue} -> orders")), json!({"tasks.max": 2}))).await;

    let messages = pull(&worker, "orders", 90).await;
    for group in 0..3 {
        let of_group = messages.iter().filter(|message| message["key"] == format!("g{group}"));
        let sent = (0..90).filter(|n| n / 3 % 3 == group).map(|n| json!(format!("g{group}-{n}")));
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

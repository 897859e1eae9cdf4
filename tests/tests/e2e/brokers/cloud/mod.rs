//! SQS and SNS on moto, and Azure Storage queues on Azurite.

mod azure;
mod bridge;
mod delivery;
mod sns;
mod sqs_sink;
mod sqs_source;

use aws_sdk_sqs::types::Message;
use lockgate_tests::{Aws, LogKind, Worker, WorkerOptions, amend, unique};
use serde_json::{Value, json};

async fn worker() -> Worker {
    Worker::start(LogKind::Embedded).await
}

/// A worker whose own credentials are for this emulator.
async fn worker_at(aws: &Aws) -> Worker {
    let options = WorkerOptions { env: &[("AWS_ENDPOINT_URL", aws.endpoint())], ..WorkerOptions::default() };
    Worker::start_with(LogKind::Embedded, options).await
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:03}")).collect()
}

/// Makes a topic of these messages, in the form of a posted batch.
async fn topic_of(worker: &Worker, messages: Value) -> String {
    let topic = unique("posted");
    worker.post(&format!("/topics/{topic}/batch"), json!({"messages": messages})).await.expect(200);
    topic
}

/// Waits until a topic has `count` messages, and gives them in the form of a pull.
async fn pull(worker: &Worker, topic: &str, count: usize) -> Vec<Value> {
    let (consumer, mut all) = (format!("/topics/{topic}/consumers/{}", unique("reader")), Vec::new());
    worker.put(&consumer, Value::Null).await.success();
    let enough = async || {
        let pulled = worker.post(&format!("{consumer}/pull?max=1000"), Value::Null).await.expect(200);
        all.extend_from_slice(pulled["messages"].as_array().unwrap());
        if !pulled["receipt"].is_null() {
            worker.post(&format!("{consumer}/ack"), json!({"receipt": pulled["receipt"]})).await.expect(204);
        }
        if all.len() >= count { Ok(()) } else { Err(format!("it gave {}", all.len())) }
    };
    worker.eventually(&format!("{count} messages in {topic}"), enough).await;
    all
}

fn tolerant(config: Value, letters: &str) -> Value {
    amend(config, json!({"errors.tolerance": "all", "errors.deadletterqueue.topic.name": letters}))
}

/// The options of a relay's one destination.
fn relay_to(name: &str, sink: &Value) -> Value {
    let options = sink.as_object().unwrap().iter().map(|(key, value)| (format!("relay.{name}.{key}"), value.clone()));
    options.chain([("relay".to_owned(), json!(name))]).collect()
}

async fn wait_for_outage(worker: &Worker, connector: &str) -> String {
    let waiting = async || worker.status(connector).await["tasks"][0]["waiting"].as_str().map(str::to_owned);
    worker.eventually("the outage to show", waiting).await
}

/// Drains an SQS queue until it has given `count` messages.
async fn collect(worker: &Worker, aws: &Aws, queue: &str, count: usize) -> Vec<Message> {
    let mut all = Vec::new();
    let enough = async || {
        all.extend(aws.drain(queue).await);
        if all.len() >= count { Ok(()) } else { Err(format!("it gave {}", all.len())) }
    };
    worker.eventually(&format!("{count} messages in {queue}"), enough).await;
    all
}

fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.body().unwrap()).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Its data type and its text.
fn attribute<'a>(message: &'a Message, name: &str) -> Option<(&'a str, &'a str)> {
    let attribute = message.message_attributes()?.get(name)?;
    Some((attribute.data_type(), attribute.string_value()?))
}

//! RabbitMQ over AMQP 0-9-1. Two virtual hosts stand for two brokers, unless one must go down.

mod connecting;
mod delivery;
mod messages;
mod migration;
mod modes;
mod outages;
mod refusals;

use std::collections::HashSet;
use std::ops::Range;

use lockgate_tests::{LogKind, RabbitMq, RabbitMqOptions, Vhost, Worker};
use tokio::sync::OnceCell;

const QUORUM: (&str, &str) = ("x-queue-type", "quorum");
const MAX_MESSAGE_BYTES: usize = 200_000;

/// A broker with TLS and a limit on sizes, which looks for overdue acknowledgements five times a second.
async fn strict_broker() -> &'static RabbitMq {
    static STRICT: OnceCell<RabbitMq> = OnceCell::const_new();
    let start = async || {
        let settings = &[("max_message_size", &*MAX_MESSAGE_BYTES.to_string())];
        let broker = RabbitMq::start(RabbitMqOptions { tls: true, settings, ..Default::default() }).await;
        broker.eval("application:set_env(rabbit, channel_tick_interval, 200)").await;
        broker
    };
    STRICT.get_or_init(start).await
}

/// A worker, and the two ends of a relay.
async fn bridge() -> (Worker, Vhost, Vhost) {
    let (worker, broker) = tokio::join!(Worker::start(LogKind::Embedded), RabbitMq::shared());
    (worker, broker.vhost().await, broker.vhost().await)
}

fn texts(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

async fn wait_for_count(worker: &Worker, vhost: &Vhost, queue: &str, count: usize) {
    let has_them = async || match vhost.unsettled(queue).await {
        seen if seen == count => Ok(()),
        seen => Err(format!("it has {seen}")),
    };
    worker.eventually(&format!("{count} messages in {queue}"), has_them).await;
}

async fn wait_for_consumers(worker: &Worker, vhost: &Vhost, queue: &str, count: u32) {
    let has_them = async || vhost.try_inspect(queue).await.is_ok_and(|queue| queue.consumer_count() == count);
    worker.eventually(&format!("{count} consumers of {queue}"), has_them).await;
}

/// Until the status of the connector `relay` gives these words as the cause.
async fn wait_for_outage(worker: &Worker, words: &str) {
    let shows = async || {
        let status = worker.status("relay").await;
        status["tasks"][0]["waiting"].as_str().is_some_and(|cause| cause.contains(words)).then_some(()).ok_or(status)
    };
    worker.eventually(&format!("the status to say \"{words}\""), shows).await;
}

/// Each message as it first came.
fn first_arrivals(mut bodies: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    bodies.retain(|body| seen.insert(body.clone()));
    bodies
}

//! Each connector passes the delivery kit, through an outage too.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{Aws, Azurite, eventually, lockgate_binary};
use serde_json::{Value, json};

use super::{bodies, sns};

const FORBIDDEN: &str = "a bell \u{7}";

/// A round is still more than one request to SQS takes.
fn kit() -> Kit {
    Kit::new(lockgate_binary()).in_rounds_of(12)
}

struct Amazon {
    aws: Aws,
    queue: String,
    config: Value,
    arrived: RefCell<Vec<String>>,
}

impl Amazon {
    async fn sqs(class: &str, suffix: &str) -> Self {
        let aws = Aws::start().await;
        let queue = aws.queue(suffix).await;
        let config = aws.config(json!({"connector.class": class, "queue": queue, "visibility.timeout.seconds": 3}));
        Self { aws, queue, config, arrived: RefCell::default() }
    }

    /// Begins a moment late, to meet requests that are under way.
    async fn outage(&self) {
        tokio::time::sleep(Duration::from_millis(40)).await;
        self.aws.cut();
        eventually("the worker to meet the outage", async || self.aws.cuts() > 3).await;
        self.aws.mend();
    }
}

impl SourceSystem for Amazon {
    fn config(&self) -> Value {
        self.config.clone()
    }

    fn topic(&self) -> String {
        self.queue.clone()
    }

    async fn feed(&self, texts: &[String]) {
        self.aws.send(&self.queue, texts).await;
    }

    async fn restart_broker(&self) {
        self.outage().await;
    }
}

impl SinkSystem for Amazon {
    fn config(&self) -> Value {
        self.config.clone()
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some(FORBIDDEN.to_owned())
    }

    async fn read(&self) -> Vec<String> {
        let messages = self.aws.drain(&self.queue).await;
        self.arrived.borrow_mut().extend(bodies(&messages).into_iter().map(str::to_owned));
        self.arrived.borrow().clone()
    }

    async fn restart_broker(&self) {
        self.outage().await;
    }
}

#[tokio::test]
async fn sqs_source() {
    kit().in_any_order().check_source(&Amazon::sqs("SqsSource", "").await).await;
}

#[tokio::test]
async fn sqs_fifo_source() {
    kit().check_source(&Amazon::sqs("SqsSource", ".fifo").await).await;
}

#[tokio::test]
async fn sqs_sink() {
    kit().in_any_order().check_sink(&Amazon::sqs("SqsSink", "").await).await;
}

#[tokio::test]
async fn sqs_fifo_sink() {
    kit().check_sink(&Amazon::sqs("SqsSink", ".fifo").await).await;
}

#[tokio::test]
async fn sns_sink() {
    let aws = Aws::start().await;
    let (config, queue) = sns::subscribed(&aws, "").await;
    kit().in_any_order().check_sink(&Amazon { aws, queue, config, arrived: RefCell::default() }).await;
}

struct Azure {
    server: Azurite,
    queue: String,
    arrived: RefCell<Vec<String>>,
}

impl Azure {
    async fn start() -> Self {
        let server = Azurite::start().await;
        Self { queue: server.queue().await, server, arrived: RefCell::default() }
    }

    fn config_of(&self, class: &str) -> Value {
        json!({
            "connector.class": class,
            "connection.string": self.server.connection_string(),
            "queue": self.queue,
            "visibility.timeout.seconds": 4,
        })
    }

    async fn restart(&self) {
        self.server.stop().await;
        self.server.start_again().await;
    }
}

impl SourceSystem for Azure {
    fn config(&self) -> Value {
        self.config_of("AzureQueueSource")
    }

    fn topic(&self) -> String {
        self.queue.clone()
    }

    async fn feed(&self, texts: &[String]) {
        stream::iter(texts).for_each_concurrent(8, |text| self.server.send(&self.queue, text, None)).await;
    }

    async fn restart_broker(&self) {
        self.restart().await;
    }
}

impl SinkSystem for Azure {
    fn config(&self) -> Value {
        self.config_of("AzureQueueSink")
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some(FORBIDDEN.to_owned())
    }

    async fn read(&self) -> Vec<String> {
        let messages = self.server.take(&self.queue).await;
        self.arrived.borrow_mut().extend(messages.iter().map(|message| message["MessageText"].clone()));
        self.arrived.borrow().clone()
    }

    async fn restart_broker(&self) {
        self.restart().await;
    }
}

#[tokio::test]
async fn azure_source() {
    kit().in_any_order().check_source(&Azure::start().await).await;
}

#[tokio::test]
async fn azure_sink() {
    kit().in_any_order().check_sink(&Azure::start().await).await;
}

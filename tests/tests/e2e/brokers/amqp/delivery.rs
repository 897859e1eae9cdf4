//! The kit, with a broker that is killed.

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{ActiveMq, lockgate_binary};
use serde_json::{Value, json};

use super::client::{Consumer, send, text};

struct Queue(ActiveMq);

impl SourceSystem for Queue {
    fn config(&self) -> Value {
        self.0.config("AmqpSource", json!({"queue": "orders"}))
    }

    fn topic(&self) -> String {
        "orders".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        send(&self.0.uri(), "orders", texts.iter().map(text)).await;
    }

    async fn restart_broker(&self) {
        self.0.restart().await;
    }
}

#[tokio::test]
async fn the_source_passes_the_kit() {
    Kit::new(lockgate_binary()).check_source(&Queue(ActiveMq::start().await)).await;
}

struct Target(ActiveMq, Consumer);

impl SinkSystem for Target {
    fn config(&self) -> Value {
        self.0.config("AmqpSink", json!({"queue": "orders", "max.message.bytes": 2000}))
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some("x".repeat(3000))
    }

    async fn read(&self) -> Vec<String> {
        self.1.texts()
    }

    async fn restart_broker(&self) {
        self.0.restart().await;
    }
}

#[tokio::test]
async fn the_sink_passes_the_kit() {
    let broker = ActiveMq::start().await;
    let consumer = Consumer::start(&broker.uri(), "orders");
    Kit::new(lockgate_binary()).check_sink(&Target(broker, consumer)).await;
}

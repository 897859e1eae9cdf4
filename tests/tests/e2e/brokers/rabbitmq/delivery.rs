//! The kit, with a broker that is killed.

use std::cell::RefCell;

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::{RabbitMq, RabbitMqOptions, Vhost, lockgate_binary};
use serde_json::{Value, json};

struct Queue {
    vhost: Vhost,
    taken: RefCell<Vec<String>>,
}

impl Queue {
    async fn start(settings: &[(&str, &str)]) -> Self {
        let vhost = RabbitMq::start(RabbitMqOptions { settings, ..Default::default() }).await.vhost_named("/").await;
        vhost.declare("orders").await;
        Self { vhost, taken: RefCell::default() }
    }

    fn config_of(&self, class: &str) -> Value {
        json!({"connector.class": class, "uri": self.vhost.uri(), "queue": "orders"})
    }
}

impl SourceSystem for Queue {
    fn config(&self) -> Value {
        self.config_of("RabbitMqSource")
    }

    fn topic(&self) -> String {
        "orders".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        self.vhost.publish("orders", texts).await;
    }

    async fn restart_broker(&self) {
        self.vhost.server.restart().await;
    }
}

impl SinkSystem for Queue {
    fn config(&self) -> Value {
        self.config_of("RabbitMqSink")
    }

    fn value(&self, text: &str) -> String {
        text.to_owned()
    }

    fn refused_value(&self) -> Option<String> {
        Some("x".repeat(3000))
    }

    async fn read(&self) -> Vec<String> {
        let new = self.vhost.drain_text("orders").await;
        self.taken.borrow_mut().extend(new);
        self.taken.borrow().clone()
    }

    async fn restart_broker(&self) {
        self.vhost.server.restart().await;
    }
}

#[tokio::test]
async fn the_source_passes_the_kit() {
    Kit::new(lockgate_binary()).check_source(&Queue::start(&[]).await).await;
}

#[tokio::test]
async fn the_sink_passes_the_kit() {
    Kit::new(lockgate_binary()).check_sink(&Queue::start(&[("max_message_size", "2000")]).await).await;
}

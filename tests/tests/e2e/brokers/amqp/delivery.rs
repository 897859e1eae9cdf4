//! The kit, on each broker, which is killed on the way.

use lockgate_kit::{Kit, SinkSystem, SourceSystem};
use lockgate_tests::amqp::{Consumer, send, text};
use lockgate_tests::{ActiveMq, RabbitMq, RabbitMqOptions, Vhost, lockgate_binary};
use serde_json::{Value, json};

/// The queue `orders`, on a broker of its own.
enum Queue {
    ActiveMq(ActiveMq),
    RabbitMq(Vhost),
}

impl Queue {
    async fn on_rabbitmq() -> Self {
        let vhost = RabbitMq::start(RabbitMqOptions::default()).await.vhost().await;
        vhost.declare_with("orders", &[("x-queue-type", "quorum")]).await;
        Self::RabbitMq(vhost)
    }

    fn config(&self, class: &str, more: Value) -> Value {
        match self {
            Self::ActiveMq(broker) => broker.config(class, more),
            Self::RabbitMq(vhost) => super::rabbitmq::config(vhost, class, more),
        }
    }

    fn uri_and_address(&self) -> (String, &'static str) {
        match self {
            Self::ActiveMq(broker) => (broker.uri(), "orders"),
            Self::RabbitMq(vhost) => (vhost.uri(), "/queues/orders"),
        }
    }

    async fn check_sink(self) {
        let (uri, address) = self.uri_and_address();
        Kit::new(lockgate_binary()).check_sink(&Target(self, Consumer::start(&uri, address))).await;
    }
}

impl SourceSystem for Queue {
    fn config(&self) -> Value {
        self.config("AmqpSource", json!({"queue": "orders"}))
    }

    fn topic(&self) -> String {
        "orders".to_owned()
    }

    async fn feed(&self, texts: &[String]) {
        let (uri, address) = self.uri_and_address();
        send(&uri, address, texts.iter().map(text)).await;
    }

    async fn restart_broker(&self) {
        match self {
            Self::ActiveMq(broker) => broker.restart().await,
            Self::RabbitMq(vhost) => vhost.server.restart().await,
        }
    }
}

struct Target(Queue, Consumer);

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
        self.0.restart_broker().await;
    }
}

#[tokio::test]
async fn the_source_passes_the_kit_on_activemq() {
    Kit::new(lockgate_binary()).check_source(&Queue::ActiveMq(ActiveMq::start().await)).await;
}

#[tokio::test]
async fn the_source_passes_the_kit_on_rabbitmq() {
    Kit::new(lockgate_binary()).check_source(&Queue::on_rabbitmq().await).await;
}

#[tokio::test]
async fn the_sink_passes_the_kit_on_activemq() {
    Queue::ActiveMq(ActiveMq::start().await).check_sink().await;
}

#[tokio::test]
async fn the_sink_passes_the_kit_on_rabbitmq() {
    Queue::on_rabbitmq().await.check_sink().await;
}

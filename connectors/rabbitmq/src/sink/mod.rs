//! Publishes each record as a persistent message. It is delivered once the broker has confirmed it.

mod demand;
mod publisher;
mod returns;
mod target;

use std::sync::{Arc, Mutex};

use lockgate_connector::advice::refuse;
use lockgate_connector::{
    Completion, Connector, Demand, Kind, OptionSpec, Plugin, Result, Role, Sink, SinkBatch, SinkConnector, SinkContext,
    async_trait,
};
use lockgate_messaging::Template;

use crate::connection::{Broker, Session};
use crate::queues;
use demand::Consumers;
use publisher::Publisher;
use target::Target;

pub fn plugin() -> Plugin {
    let text = |name, help| OptionSpec::new(name, Kind::Text, help);
    Plugin {
        class: "RabbitMqSink",
        role: Role::Sink,
        options: vec![
            Broker::URI,
            text("queue", "The queue, unless an exchange is named. `${topic}` stands for the record's topic.")
                .default(Template::SAME_AS_TOPIC),
            text("exchange", "The exchange to publish to. It may hold `${topic}`."),
            text(
                "routing.key",
                "It may hold `${topic}`. By default, the key that a copy from an exchange had, or else the topic.",
            ),
            OptionSpec::new(
                "unroutable",
                Kind::Choice(&["refuse", "drop"]),
                "What becomes of a message that reaches no queue.",
            )
            .default("refuse"),
            queues::DECLARE,
            queues::QUEUE_TYPE,
        ],
        configure: |options| {
            let (broker, target) = (Broker::read(options), Arc::new(Target::read(options)));
            let consumers = Arc::new(Consumers::new(broker.clone(), target.clone()));
            Connector::Sink(Arc::new(RabbitMqSink { broker, target, consumers, blocked: Arc::default() }))
        },
    }
}

/// A connection that the broker has blocked. It is kept to learn when that ends: a new one would have to publish
/// to find out, and the broker would deliver all those attempts in the end.
type Blocked = Arc<Mutex<Option<Arc<Session>>>>;

struct RabbitMqSink {
    broker: Arc<Broker>,
    target: Arc<Target>,
    consumers: Arc<Consumers>,
    blocked: Blocked,
}

#[async_trait]
impl SinkConnector for RabbitMqSink {
    async fn check(&self) -> Result<()> {
        refuse(&self.target.lacks(&self.broker.connect("check").await?).await?)
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        {
            let mut blocked = self.blocked.lock().expect("nothing panics with it");
            blocked.take_if(|session| !(session.status().connected() && session.status().blocked()));
            if blocked.is_some() {
                return Err(publisher::blockage(&self.broker));
            }
        }
        let session = self.broker.connect(&context.connector).await?;
        let publisher = Publisher::open(session, self.target.clone(), self.blocked.clone()).await?;
        let demand = self.target.is_queue().then(|| self.consumers.clone() as _);
        Ok(Box::new(Running { publisher: Arc::new(publisher.into()), demand }))
    }
}

struct Running {
    publisher: Arc<tokio::sync::Mutex<Publisher>>,
    demand: Option<Arc<dyn Demand>>,
}

#[async_trait]
impl Sink for Running {
    fn minds_replay(&mut self) -> bool {
        true
    }

    fn demand(&self) -> Option<Arc<dyn Demand>> {
        self.demand.clone()
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let mut publisher = self.publisher.clone().lock_owned().await;
        Ok(Box::pin(async move { publisher.write(&batch.records).await }))
    }
}

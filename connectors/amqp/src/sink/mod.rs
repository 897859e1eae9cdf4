//! Sends records to queues or topics. A record is delivered once the broker has accepted it.

mod demand;
mod sending;
mod window;

use std::sync::Arc;

use fe2o3_amqp::types::messaging::Target;
use lockgate_connector::{
    Connector, Kind, OptionSpec, Options, Plugin, Result, Role, Sink, SinkConnector, SinkContext, SinkTopic,
    async_trait,
};
use lockgate_messaging::Template;

use crate::broker::{Broker, Node};
use crate::connection::{Connection, unique_name};
use crate::endpoint::{self, Endpoint};
use crate::message::BodyChoice;
use sending::Sending;

/// ActiveMQ announces no limit, and drops the connection at its `maxFrameSize`, which would look like an outage.
const ACTIVEMQ_MAX_BYTES: u64 = 10 << 20;

pub fn plugin() -> Plugin {
    let own = vec![
        OptionSpec::new(
            Node::Queue.option(),
            Kind::Text,
            "The queue to send to. `${topic}` stands for a record's topic.",
        )
        .default(Template::SAME_AS_TOPIC),
        OptionSpec::new(
            Node::Topic.option(),
            Kind::Text,
            "In place of `queue`: the broker's topic, in the same form. On RabbitMQ it is an exchange.",
        ),
        OptionSpec::new(
            "body",
            Kind::Choice(&["auto", "text", "bytes"]),
            "Whether a payload is sent as text, which JMS reads as a `TextMessage`. `auto` does so if it came as text.",
        )
        .default("auto"),
        OptionSpec::new(
            "max.message.bytes",
            Kind::Int { min: 1, max: i32::MAX as i64 },
            "Larger messages are refused, as are those above a limit that the broker announces. \
             On ActiveMQ, which announces none, it is 10 MiB by default.",
        ),
    ];
    Plugin {
        class: "AmqpSink",
        role: Role::Sink,
        options: [endpoint::options(), own].concat(),
        configure: |options| Connector::Sink(Arc::new(AmqpSink(Arc::new(Settings::read(options))))),
    }
}

struct Settings {
    endpoint: Endpoint,
    node: Node,
    name: Template,
    body: BodyChoice,
    /// 0 leaves it to the broker.
    max_bytes: u64,
}

impl Settings {
    fn read(options: &Options) -> Self {
        let endpoint = Endpoint::read(options);
        let node = if options.is_set(Node::Topic.option()) { Node::Topic } else { Node::Queue };
        if node == Node::Topic && options.is_set(Node::Queue.option()) {
            options.reject("queue", "set either this or amqp.topic");
        }
        let name = Template::read(options, node.option());
        if let Err(fault) = endpoint.broker.address(node, &name.fill("topic")) {
            options.reject(node.option(), fault);
        }
        let body = match options.text("body") {
            "text" => BodyChoice::Text,
            "bytes" => BodyChoice::Bytes,
            _ => BodyChoice::AsItCame,
        };
        let max_bytes = match options.int("max.message.bytes") {
            0 if endpoint.broker == Broker::ActiveMq => ACTIVEMQ_MAX_BYTES,
            bytes => bytes as u64,
        };
        Self { endpoint, node, name, body, max_bytes }
    }

    /// As in `queue orders`.
    fn label(&self, topic: &str) -> String {
        format!("{} {}", self.node.word(), self.name.fill(topic))
    }

    fn target(&self, topic: &str) -> Result<Target, String> {
        let broker = self.endpoint.broker;
        let address = broker.address(self.node, &self.name.fill(topic))?;
        Ok(Target { capabilities: broker.capabilities(self.node), ..Target::from(address) })
    }
}

struct AmqpSink(Arc<Settings>);

#[async_trait]
impl SinkConnector for AmqpSink {
    async fn check(&self) -> Result<()> {
        let Settings { endpoint, name, .. } = &*self.0;
        let connection = Connection::open(endpoint, &unique_name()).await?;
        if let (Some(_), false, Ok(target)) = (name.fixed(), endpoint.broker.makes_nodes(), self.0.target("")) {
            connection.sender(target, 0).await.map_err(|fault| fault.about(self.0.label("")))?;
        }
        connection.close().await;
        Ok(())
    }

    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    fn target_of(&self, topic: &SinkTopic) -> Option<String> {
        Some(format!("{} at {}", self.0.label(&topic.name), self.0.endpoint.addresses.first()?))
    }

    async fn open(&self, _context: SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Sending::open(self.0.clone()).await?))
    }
}

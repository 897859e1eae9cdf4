//! Reads queues, or topics through subscriptions. A message is accepted only once its receipt has come.

mod credit;
mod locks;
mod reader;
mod redelivery;
mod running;

use std::sync::Arc;

use fe2o3_amqp::types::messaging::{self, TerminusDurability, TerminusExpiryPolicy};
use lockgate_connector::{
    Connector, Error, Kind, Needs, OptionSpec, Options, Plugin, Result, Role, Source, SourceConnector, SourceContext,
    async_trait,
};
use lockgate_messaging::Route;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::broker::{Broker, MAX_LINKS, Node};
use crate::connection::{Connection, unique_name};
use crate::endpoint::{self, Endpoint};
use running::Running;

pub fn plugin() -> Plugin {
    let own = vec![
        OptionSpec::new(Node::Queue.option(), Kind::List, "The queues to read, each as `name` or `name -> topic`."),
        OptionSpec::new(
            Node::Topic.option(),
            Kind::List,
            "In place of `queue`: the broker's topics, in the same form.",
        ),
        Route::TOPIC,
        OptionSpec::new(
            "subscription",
            Kind::Text,
            "On Service Bus, the subscription of each topic. Elsewhere the client id that owns the subscriptions; \
             by default one that no other connector has, on any worker.",
        ),
        OptionSpec::new(
            "subscription.durable",
            Kind::Bool,
            "With `false`, what is published to a topic while the task is not connected is missed.",
        )
        .default("true"),
        OptionSpec::new(
            "when.consumers",
            Kind::Bool,
            "Takes messages only while a destination of the relay has consumers for them.",
        )
        .default("false"),
    ];
    Plugin {
        class: "AmqpSource",
        role: Role::Source,
        options: [endpoint::options(), own].concat(),
        configure: |options| Connector::Source(Arc::new(AmqpSource::read(options))),
    }
}

/// One queue or subscription.
#[derive(Clone)]
struct Origin {
    /// As in `queue orders`.
    label: String,
    topic: Arc<str>,
    terminus: messaging::Source,
    /// A durable subscription goes by its link's name.
    subscription: Option<String>,
}

impl Origin {
    fn address(&self) -> &str {
        self.terminus.address.as_deref().unwrap_or_default()
    }
}

struct AmqpSource {
    endpoint: Endpoint,
    node: Node,
    origins: Vec<Origin>,
    client_id: Option<String>,
    when_consumers: bool,
}

impl AmqpSource {
    fn read(options: &Options) -> Self {
        let endpoint = Endpoint::read(options);
        let (broker, subscription) = (endpoint.broker, options.get("subscription"));
        let node = if options.is_set(Node::Topic.option()) { Node::Topic } else { Node::Queue };
        let routes = Route::read(options, node.option(), |name| name);
        if routes.is_empty() || (node == Node::Topic && options.is_set(Node::Queue.option())) {
            options.reject("queue", "set either this or amqp.topic");
        }
        if broker == Broker::RabbitMq && routes.len() > MAX_LINKS {
            options.reject("queue", format!("RabbitMQ lets a connector read {MAX_LINKS}; divide them among several"));
        }
        match (node, broker, subscription) {
            (Node::Queue, _, Some(_)) => options.reject("subscription", "is for amqp.topic; a queue has none"),
            (Node::Topic, Broker::ServiceBus, None) => options.reject("subscription", "is required for a topic"),
            (Node::Topic, Broker::RabbitMq, _) => options.reject(
                node.option(),
                "RabbitMQ has no subscriptions; bind a queue to the exchange and read that, or use RabbitMqSource",
            ),
            _ => {}
        }
        let is_durable = node == Node::Topic && broker != Broker::ServiceBus && options.flag("subscription.durable");
        let origin = |Route { from, topic }| {
            let mut address = broker.address(node, &from).map_err(|fault| options.reject(node.option(), fault)).ok()?;
            if let (Broker::ServiceBus, Some(subscription)) = (broker, subscription) {
                address = format!("{address}/Subscriptions/{subscription}");
            }
            let mut terminus = messaging::Source::builder().address(address).build();
            terminus.capabilities = broker.capabilities(node);
            if is_durable {
                terminus.durable = TerminusDurability::UnsettledState;
                terminus.expiry_policy = TerminusExpiryPolicy::Never;
            }
            Some(Origin {
                label: format!("{} {from}", node.word()),
                topic,
                terminus,
                subscription: is_durable.then_some(from),
            })
        };
        let origins = routes.into_iter().filter_map(origin).collect();
        let client_id = subscription.filter(|_| is_durable).map(str::to_owned);
        Self { endpoint, node, origins, client_id, when_consumers: options.flag("when.consumers") }
    }
}

#[async_trait]
impl SourceConnector for AmqpSource {
    fn partition(&self) -> Json {
        json!({})
    }

    fn exclusive_resource(&self) -> Option<String> {
        Some(format!("the client id {} at {}", self.client_id.as_ref()?, self.endpoint.addresses.first()?))
    }

    /// A topic would give each task its own copy, except through a subscription of Service Bus.
    fn shares_work(&self) -> bool {
        self.node == Node::Queue || self.endpoint.broker == Broker::ServiceBus
    }

    fn reads_copies(&self) -> bool {
        self.node == Node::Topic
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        let connection = Connection::open(&self.endpoint, &unique_name()).await?;
        for origin in self.origins.iter().filter(|_| !self.endpoint.broker.makes_nodes()) {
            let receiver = connection.receiver(&unique_name(), origin.terminus.clone()).await;
            drop(receiver.map_err(|fault| fault.about(&origin.label))?);
        }
        connection.close().await;
        Ok(())
    }

    async fn open(&self, mut context: SourceContext) -> Result<Box<dyn Source>> {
        context.demand = context.demand.filter(|_| self.when_consumers);
        if self.when_consumers && context.demand.is_none() {
            return Err(Error::Fatal(
                "when.consumers needs a relay whose every destination can tell whether it has consumers; remove it"
                    .to_owned(),
            ));
        }
        let container = match (&self.client_id, self.origins.iter().any(|origin| origin.subscription.is_some())) {
            (Some(client_id), _) => client_id.clone(),
            // Two sites often give their connectors one name, and must not take each other's messages. A change
            // in how this is derived would leave every subscription behind.
            (None, true) => {
                let owner = Uuid::new_v3(&Uuid::NAMESPACE_OID, context.tenure.owner().as_bytes());
                format!("lockgate-{}-{owner}", context.connector)
            }
            (None, false) => unique_name(),
        };
        let connection = Connection::open(&self.endpoint, &container).await?;
        Ok(Box::new(Running::start(connection, self.endpoint.broker, &self.origins, &context).await?))
    }
}

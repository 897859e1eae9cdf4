//! What AMQP 1.0 leaves to each broker: how its queues and topics are addressed.

use fe2o3_amqp::types::primitives::{Array, Symbol};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// RabbitMQ allows a session 256.
pub const MAX_LINKS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Broker {
    ActiveMq,
    ServiceBus,
    RabbitMq,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Queue,
    Topic,
}

impl Node {
    pub fn word(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Topic => "topic",
        }
    }

    /// The option that names such nodes.
    pub const fn option(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Topic => "amqp.topic",
        }
    }
}

impl Broker {
    pub const NAMES: &[&str] = &["activemq", "servicebus", "rabbitmq", "other"];

    pub fn named(name: &str) -> Self {
        match name {
            "activemq" => Self::ActiveMq,
            "servicebus" => Self::ServiceBus,
            "rabbitmq" => Self::RabbitMq,
            _ => Self::Other,
        }
    }

    /// Fails for a name that the broker would read as something more than one name.
    pub fn address(self, node: Node, name: &str) -> Result<String, String> {
        let (word, escaped) = (node.word(), utf8_percent_encode(name, NON_ALPHANUMERIC));
        match (self, node) {
            _ if name.is_empty() => Err(format!("the name of the {word} is empty")),
            (Self::ActiveMq, _) if name.contains([',', '?', '*', '>']) || name.contains("://") => Err(format!(
                "ActiveMQ would not read \"{name}\" as the name of one {word}; leave out `,`, `?`, `*`, `>` and `://`"
            )),
            (Self::ActiveMq, _) => Ok(format!("{word}://{name}")),
            (Self::RabbitMq, Node::Queue) => Ok(format!("/queues/{escaped}")),
            (Self::RabbitMq, Node::Topic) => Ok(format!("/exchanges/{escaped}")),
            (Self::ServiceBus | Self::Other, _) => Ok(name.to_owned()),
        }
    }

    /// How JMS over AMQP tells a queue from a topic, where the address does not.
    pub fn capabilities(self, node: Node) -> Option<Array<Symbol>> {
        (self == Self::Other).then(|| vec![Symbol::from(node.word())].into())
    }

    /// Whether attaching a link makes its queue or topic, or may.
    pub fn makes_nodes(self) -> bool {
        matches!(self, Self::ActiveMq | Self::Other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_name() {
        assert_eq!(Broker::RabbitMq.address(Node::Queue, "a/b c").unwrap(), "/queues/a%2Fb%20c");
        assert_eq!(Broker::ActiveMq.address(Node::Topic, "a.b").unwrap(), "topic://a.b");
        for name in ["", "a,b", "a.>", "a?consumer.exclusive=true", "topic://a"] {
            assert!(Broker::ActiveMq.address(Node::Queue, name).is_err(), "{name}");
        }
    }
}

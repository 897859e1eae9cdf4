//! The AMQP 1.0 source and sink, for ActiveMQ, Azure Service Bus and RabbitMQ.

mod broker;
mod connection;
mod endpoint;
mod fault;
mod message;
mod sink;
mod source;
mod tls;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![source::plugin().into(), sink::plugin().into()]
}

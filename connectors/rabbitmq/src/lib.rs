//! The RabbitMQ source and sink, over AMQP 0-9-1.

mod connection;
mod links;
mod message;
mod queues;
mod sink;
mod source;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![source::plugin().into(), sink::plugin().into()]
}

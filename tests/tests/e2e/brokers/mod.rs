//! Brokers, outboxes and the relay between them.

mod amqp;
mod http;
mod relay;

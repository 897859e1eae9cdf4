//! Brokers, outboxes and the relay between them.

mod amqp;
mod cloud;
mod http;
mod kafka;
mod networks;
mod outbox;
mod postgres_queue;
mod rabbitmq;
mod relay;

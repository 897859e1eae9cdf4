//! Brokers, outboxes and the relay between them.

mod http;
mod relay;

//! The Lockgate worker and its command line.
//!
//! A worker with plugins of your own is a binary that calls [`main`]. This crate re-exports what they need.
//! An application runs one inside itself as an [`EmbeddedWorker`].

mod cli;
mod config;
mod draft;
mod embedded;
mod logging;
mod rest;
mod task;
mod worker;

pub use cli::main;
pub use embedded::EmbeddedWorker;
pub use lockgate_connector as connector;
use lockgate_connector::AnyPlugin;
pub use lockgate_messaging::{HeaderValue, Metadata};
pub use lockgate_transforms::values;
pub use logging::add_loggers;
pub use task::{Declined, Received};
pub use {serde_json, tokio, tracing};

/// It is here so that every worker binary has it. It serves librdkafka too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn built_in_plugins() -> Vec<AnyPlugin> {
    let connectors = [
        lockgate_postgres::source::plugin(),
        lockgate_postgres::sink::plugin(),
        lockgate_postgres::sink::confluent_plugin(),
        lockgate_mongodb::source::debezium::plugin(),
        lockgate_mongodb::source::mongo_kafka::plugin(),
        lockgate_mongodb::sink::plugin(),
        lockgate_mongodb::outbox::plugin(),
        lockgate_postgres::outbox::plugin(),
        lockgate_file::source::plugin(),
        lockgate_file::sink::plugin(),
    ];
    let transforms = [lockgate_transforms::plugins(), lockgate_debezium_transforms::plugins()].concat();
    let brokers: &[Vec<AnyPlugin>] = &[
        #[cfg(feature = "amqp")]
        lockgate_amqp::plugins(),
        #[cfg(feature = "aws")]
        lockgate_aws::plugins(),
        #[cfg(feature = "azure")]
        lockgate_azure::plugins(),
        #[cfg(feature = "http")]
        lockgate_http::plugins(),
        #[cfg(feature = "kafka")]
        lockgate_kafka::plugins(),
        #[cfg(feature = "postgres-queue")]
        lockgate_postgres::queue::plugins(),
        #[cfg(feature = "rabbitmq")]
        lockgate_rabbitmq::plugins(),
    ];
    connectors.into_iter().map(AnyPlugin::from).chain(brokers.concat()).chain(transforms).collect()
}

//! The Lockgate worker and its command line.

mod cli;
mod config;
mod draft;
mod logging;
mod rest;
mod task;
mod worker;

pub use cli::main;
use lockgate_connector::AnyPlugin;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn built_in_plugins() -> Vec<AnyPlugin> {
    let connectors = [
        lockgate_postgres::source::plugin(),
        lockgate_postgres::sink::plugin(),
        lockgate_postgres::sink::confluent_plugin(),
        lockgate_mongodb::source::debezium::plugin(),
        lockgate_mongodb::source::mongo_kafka::plugin(),
        lockgate_mongodb::sink::plugin(),
    ];
    let transforms = [lockgate_transforms::plugins(), lockgate_debezium_transforms::plugins()].concat();
    connectors.into_iter().map(AnyPlugin::from).chain(transforms).collect()
}

//! Real servers for the end-to-end tests, the demo and the benchmarks. `./dev setup` installs them.
//!
//! ```ignore
//! on_both_logs!(rows_reach_the_target);
//! async fn rows_reach_the_target(log: LogKind) {
//!     let (shop, copy) = (Database::new().await, Database::new().await);
//!     shop.execute("create table items (id int primary key); insert into items values (1)").await;
//!     let worker = Worker::start(log).await;
//!     worker.create("source", shop.source_config(json!({}))).await;
//!     worker.create("sink", copy.sink_config(json!({"topics": shop.topic("items")}))).await;
//!     worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
//! }
//! ```
//!
//! Helpers panic with the cause unless their name starts with `try_`. Servers listen on loopback. They
//! and their folders go when they are dropped, or else with this process, even if it is killed.
//! The shared servers serve many tests at once, so roles, topics and contracts need [`unique`] names.

mod activemq;
pub mod amqp;
mod aws;
mod azurite;
mod certificates;
mod compare;
mod connect;
mod database;
mod described;
mod failpoints;
mod kafka;
mod mongo;
mod outbox;
mod postgres;
mod process;
mod prometheus;
mod rabbitmq;
mod rest;
mod tools;
mod wait;
mod worker;

pub use activemq::{ACTIVEMQ_PASSWORD, ActiveMq};
pub use aws::{Aws, Exchange, Mishap};
pub use azurite::{AZURITE_KEY, Azurite};
pub use certificates::make_certificates;
pub use compare::{same_rows, same_table};
pub use connect::{ConnectOptions, KafkaConnect, Original, WITHOUT_MONGO_KAFKA};
pub use database::{Database, Rows, amend, quote_identifier};
pub use described::Description;
pub use failpoints::{Failpoints, POINTS, Trip};
pub use kafka::{Kafka, KafkaOptions, LIGHT_JVM};
pub use mongo::{MONGO_PASSWORD, Mongo, MongoDatabase, MongoOptions, every_bson_type, same_documents};
pub use outbox::{Outbox, OutboxKind};
pub use postgres::{PASSWORD, Postgres, PostgresOptions, STANDBY_SLOT};
pub use process::{Process, free_port, scratch_folder};
pub use prometheus::Prometheus;
pub use rabbitmq::{RABBITMQ_PASSWORD, RabbitMq, RabbitMqOptions, Vhost};
pub use rest::{Reply, Rest};
pub use tools::{
    Output, browser_python, class_path, lockgate, lockgate_binary, name_and_value, python, repository, run,
    run_unhurried, unique, validator,
};
pub use wait::{Outcome, eventually, eventually_within};
pub use worker::{LogKind, Worker, WorkerOptions};

/// Turns each `async fn name(log: LogKind)` into the tests `name::embedded` and `name::kafka`.
#[macro_export]
macro_rules! on_both_logs {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn embedded() {
                super::$name($crate::LogKind::Embedded).await
            }

            #[tokio::test]
            async fn kafka() {
                super::$name($crate::LogKind::Kafka).await
            }
        }
    )+};
}

//! The Kafka Connect API, and what the worker does about restarts, outages and strangers.

mod access;
mod connectors;
mod description;
mod offsets;
mod outages;
mod python_client;

use lockgate_tests::Database;

/// A database whose table `items` has one row.
pub async fn shop() -> Database {
    with_items(Database::new().await).await
}

pub async fn with_items(database: Database) -> Database {
    database
        .execute("create table items (id int primary key, name text); insert into items values (1, 'anchor')")
        .await;
    database
}

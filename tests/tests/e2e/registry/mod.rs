//! The schema registry, built in or outside, and the converters.

mod apply;
mod clients;
mod confluent;
mod converters;
mod histories;
mod lifecycle;
mod outside;
mod routes;
mod versions;

use lockgate_tests::{Database, Reply, Rest};
use serde_json::{Value, json};

fn record(fields: Value) -> Value {
    json!({"type": "record", "name": "Item", "fields": fields})
}

fn submission(schema: &Value) -> Value {
    json!({"schema": schema.to_string()})
}

fn money(cents: &str) -> Value {
    json!({"type": "record", "name": "Money", "namespace": "shop", "fields": [{"name": "cents", "type": cents}]})
}

/// Submits a schema that takes [`money`] from a version of the subject `money`.
fn order(version: i32) -> Value {
    let schema = record(json!([{"name": "id", "type": "int"}, {"name": "total", "type": "shop.Money"}]));
    json!({"schema": schema.to_string(), "references": [{"name": "shop.Money", "subject": "money", "version": version}]})
}

async fn register(registry: &Rest, subject: &str, schema: &Value) -> Reply {
    registry.post(&format!("/subjects/{subject}/versions"), submission(schema)).await
}

/// Two items, one with an explicit NULL where its column has a default.
async fn shop() -> Database {
    let shop = Database::new().await;
    shop.execute(
        "create table items (id int primary key, label text default 'none', price numeric(6, 2), added timestamptz);
         insert into items values (1, null, 12.50, '2024-02-29 10:00:00.000001Z'), (2, 'twö', -0.05, null)",
    )
    .await;
    shop
}

/// Publishes the items of [`shop`] in the topic `<database>.v1`.
fn contract(shop: &Database) -> Value {
    let fields = json!([
        {"name": "id", "type": "int"},
        {"name": "label", "type": ["string", "null"], "default": "none"},
        {"name": "price", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}]},
        {"name": "added", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
    ]);
    json!({"name": shop.name(), "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": record(fields)})
}

//! `lockgate apply` with `.avsc` files.

use lockgate_tests::{LogKind, Worker};
use serde_json::{Value, json};

use super::outside::worker_that_uses;
use super::{contract, money, record, shop};

fn write_schemas(worker: &Worker, cents: &str) {
    let order = record(json!([{"name": "total", "type": "shop.Money"}, {"name": "tax", "type": "shop.Money"}]));
    worker.write_file("schemas/a.orders-value.avsc", &order.to_string());
    worker.write_file("schemas/common/money.avsc", &money(cents).to_string());
}

async fn latest(registry: &Worker, subject: &str) -> Value {
    registry.get(&format!("/subjects/{subject}/versions/latest/schema")).await.expect(200)
}

/// Runs `lockgate apply` in the folder of `worker`, and looks into `registry`.
async fn evolves(worker: &Worker, options: &[&str], registry: &Worker) {
    let apply = async || worker.cli(&[&["apply", "schemas"], options].concat()).await;
    let said = |effect: &str| format!("schema a.orders-value {effect}\nschema money {effect}\n");
    write_schemas(worker, "int");
    assert_eq!(apply().await.success(), said("created"));
    assert_eq!(apply().await.success(), said("unchanged"));
    write_schemas(worker, "long");
    assert_eq!(apply().await.success(), said("updated"));
    assert_eq!(latest(registry, "a.orders-value").await["fields"][0]["type"], money("long"));
    write_schemas(worker, "int");
    assert!(apply().await.success().contains("the subject has a later version"));

    worker.write_file("schemas/0-new.avsc", "\"string\"");
    write_schemas(worker, "string");
    let refusal = apply().await.stderr;
    assert!(refusal.contains("total.cents: new readers") && refusal.contains("Subject money is BACKWARD"), "{refusal}");
    write_schemas(worker, "double");
    registry.put("/mode/money", json!({"mode": "READONLY"})).await.expect(200);
    assert!(apply().await.stderr.contains("subject money is in READONLY mode"));
    assert_eq!(registry.get("/schemas").await.expect(200).as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn schemas_are_registered_all_or_none() {
    let worker = Worker::start(LogKind::Embedded).await;
    evolves(&worker, &[], &worker).await;
}

#[tokio::test]
async fn a_worker_passes_schemas_to_its_outside_registry() {
    let registry = Worker::start(LogKind::Embedded).await;
    evolves(&worker_that_uses(&registry).await, &[], &registry).await;
}

#[tokio::test]
async fn an_outside_registry_needs_no_worker() {
    let (stopped, registry) = (Worker::start(LogKind::Embedded).await, Worker::start(LogKind::Embedded).await);
    stopped.kill().await;
    evolves(&stopped, &["--registry", registry.url()], &registry).await;
}

#[tokio::test]
async fn a_subject_is_for_the_one_file_that_uses_the_others() {
    let worker = Worker::start(LogKind::Embedded).await;
    let apply = async || worker.cli(&["apply", "schemas", "--subject", "sales"]).await;
    write_schemas(&worker, "int");
    assert_eq!(apply().await.success(), "schema sales created\n");
    for (file, content, expected) in [
        ("other.avsc", json!("int"), "--subject needs one .avsc file"),
        ("other.avsc", json!("shop.Mony"), "other.avsc: unknown type `shop.Mony`"),
        ("other.avsc", money("long"), "`shop.Money` is defined differently"),
    ] {
        worker.write_file(&format!("schemas/{file}"), &content.to_string());
        let output = apply().await;
        assert!(!output.status.success() && output.stderr.contains(expected), "{output:?}");
    }
    worker.write_file("twin/money.avsc", "\"int\"");
    assert!(worker.cli(&["apply", "schemas/common", "twin"]).await.stderr.contains("money is given twice"));
    assert_eq!(worker.get("/subjects").await.expect(200), json!(["sales"]));
}

#[tokio::test]
async fn a_contracts_schema_borrows_types_and_has_no_subject_of_its_own() {
    let (shop, worker) = (shop().await, Worker::start(LogKind::Embedded).await);
    let mut contract = contract(&shop);
    contract["schema"] = json!("../types/item.avsc");
    let item = record(json!([{"name": "id", "type": "int"}, {"name": "cost", "type": "shop.Money"}]));
    worker.write_file("project/contracts/items.json", &contract.to_string());
    worker.write_file("project/types/item.avsc", &item.to_string());
    worker.write_file("project/types/money.avsc", &money("int").to_string());
    let name = shop.name();
    assert_eq!(
        worker.cli(&["apply", "project"]).await.success(),
        format!("schema money created\ncontract {name}@1 created\n")
    );
    let subject = format!("{name}.v1-value");
    assert_eq!(latest(&worker, &subject).await["fields"][1]["type"], money("int"));
    let refusal = worker.cli(&["apply", "project/types", "--subject", &subject]).await.stderr;
    assert!(refusal.contains("belongs to contract"), "{refusal}");
}

use lockgate_tests::{Database, LogKind, Worker, WorkerOptions, amend, same_rows, same_table};
use serde_json::json;

use super::{contract, register, shop};

pub async fn worker_that_uses(registry: &Worker) -> Worker {
    let properties = &[("schema.registry.url", registry.url()), ("basic.auth.user.info", "me:hunter2")];
    Worker::start_with(LogKind::Embedded, WorkerOptions { properties, ..Default::default() }).await
}

#[tokio::test]
async fn converters_and_contracts_use_the_workers_outside_registry() {
    let (shop, copy, registry) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    let worker = worker_that_uses(&registry).await;
    let (name, raw) = (shop.name(), shop.topic("items"));
    worker.put_contract(contract(&shop)).await.success();
    worker.create("source", shop.source_config(json!({"contracts": name, "contracts.raw": "true"}))).await;
    worker.create("sink", copy.bare_sink_config(json!({"contracts": format!("{name}@1")}))).await;
    let (items, published) = ("select id, label, price from items", format!("select id, label, price from {name}_v1"));
    worker.eventually("the copy", async || same_rows(&shop, items, &copy, &published).await).await;
    assert_eq!(worker.wait_for_records(&raw, 2).await[0]["key"], json!({"id": 1}));

    let subjects = json!([raw.clone() + "-key", raw + "-value", format!("{name}.v1-key"), format!("{name}.v1-value")]);
    assert_eq!(registry.get("/subjects").await.expect(200), subjects);
    let level = registry.get(&format!("/config/{name}.v1-value")).await.expect(200);
    assert_eq!(level["compatibilityLevel"], "FULL_TRANSITIVE");
    let mut breaking = contract(&shop);
    breaking["schema"]["fields"].as_array_mut().unwrap().pop();
    assert!(worker.put_contract(breaking).await.expect(409).to_string().contains("added"));

    assert_eq!(worker.get("/subjects").await.expect(200), json!([]));
    for refused in [register(&worker, "a", &json!("int")).await, worker.delete("/config").await] {
        assert_eq!(refused.body["error_code"], 42205);
        assert!(refused.refusal(422).contains(registry.url()));
    }
}

#[tokio::test]
async fn an_outage_is_waited_out_and_makes_no_dead_letters() {
    let (shop, copy, mut registry) = (shop().await, Database::new().await, Worker::start(LogKind::Embedded).await);
    let worker = worker_that_uses(&registry).await;
    let tolerant = json!({"errors.tolerance": "all"});
    worker.create("source", shop.source_config(tolerant.clone())).await;
    worker.wait_for_records(&shop.topic("items"), 2).await;

    registry.kill().await;
    shop.execute("alter table items add note text; insert into items (id, note) values (3, 'new')").await;
    worker.create("sink", copy.sink_config(amend(tolerant, json!({"topics": shop.topic("items")})))).await;
    for connector in ["source", "sink"] {
        let waiting = async || worker.status(connector).await["tasks"][0]["waiting"].as_str().map(str::to_owned);
        let reason = worker.eventually("the task to wait", waiting).await;
        assert!(reason.contains(registry.url()) && !reason.contains("hunter2"), "{reason}");
    }

    registry.restart().await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    assert!(!worker.log().contains("hunter2"));
}

#[tokio::test]
async fn a_converter_may_name_another_registry_or_this_worker() {
    let (shop, copy) = (shop().await, Database::new().await);
    let (worker, other) = (Worker::start(LogKind::Embedded).await, Worker::start(LogKind::Embedded).await);
    let topic = shop.topic("items");
    let converters = json!({
        "key.converter": "io.confluent.connect.avro.AvroConverter",
        "key.converter.schema.registry.url": worker.url(),
        "value.converter": "io.confluent.connect.avro.AvroConverter",
        "value.converter.schema.registry.url": other.url(),
    });
    worker.create("source", shop.source_config(converters.clone())).await;
    worker.create("sink", copy.sink_config(amend(converters, json!({"topics": topic})))).await;
    worker.eventually("the copy", async || same_table(&shop, &copy, "items").await).await;
    assert_eq!(worker.get("/subjects").await.expect(200), json!([format!("{topic}-key")]));
    assert_eq!(other.get("/subjects").await.expect(200), json!([format!("{topic}-value")]));
    let record = worker.tail(&topic).await.remove(0);
    assert!(record["key"]["id"].is_number() && record["key"]["id"] == record["value"]["after"]["id"], "{record}");
}

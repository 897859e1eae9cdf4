//! Contracts over documents, as their users meet them.

use std::collections::BTreeMap;

use lockgate_tests::{LogKind, MongoDatabase, Worker, amend, every_bson_type, on_both_logs, unique};
use mongodb::Collection;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Decimal128, Document, doc};
use serde_json::{Value, json};

use crate::contracts::shop::{SOURCE, assert_mentions, field, optional};

on_both_logs!(two_versions_hold_while_documents_change_shape);

const CUSTOMERS: &str = "customers";

/// A worker, and a collection for one contract to publish.
struct Shop {
    worker: Worker,
    db: MongoDatabase,
    customers: Collection<Document>,
    contract: String,
}

impl Shop {
    async fn open(log: LogKind) -> Shop {
        let (worker, db) = tokio::join!(Worker::start(log), MongoDatabase::new());
        Shop { worker, customers: db.documents(CUSTOMERS), db, contract: unique(CUSTOMERS) }
    }

    /// A version whose key is the first of `fields`, `id`, which is `_id` until `steps` say otherwise.
    fn version(&self, version: u32, fields: &[Value], steps: &[Value]) -> Value {
        let steps = [&[json!({"rename": {"_id": "id"}})], steps].concat();
        json!({
            "name": self.contract, "version": version, "from": self.db.topic(CUSTOMERS), "key": ["id"],
            "schema": {"type": "record", "name": "Customer", "fields": fields}, "chains": [{"steps": steps}],
        })
    }

    async fn put(&self, definition: Value) {
        self.worker.put_contract(definition).await.success();
    }

    async fn start_source(&self) {
        self.worker.create(SOURCE, self.db.debezium_config(json!({"contracts": self.contract}))).await;
    }

    async fn wait_until_active(&self, version: u32) {
        self.worker.wait_for_contract(&self.contract, version, "active").await;
    }

    /// Puts version 1, starts the source, and waits for its copy.
    async fn publish(&self, definition: Value) {
        self.put(definition).await;
        self.start_source().await;
        self.wait_until_active(1).await;
    }

    async fn records(&self, version: u32) -> Vec<Value> {
        self.worker.tail(&format!("{}.v{version}", self.contract)).await
    }

    /// Waits until compacting the topic would leave these values, and returns all its records.
    async fn wait_for_values(&self, version: u32, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let expected: BTreeMap<_, _> = values.into_iter().map(|value| (value["id"].to_string(), value)).collect();
        let is_equal = async || {
            let records = self.records(version).await;
            let mut found: BTreeMap<_, _> =
                records.iter().map(|record| (record["key"]["id"].to_string(), &record["value"])).collect();
            found.retain(|_, value| !value.is_null());
            match expected.keys().chain(found.keys()).find(|id| expected.get(*id) != found.get(*id).copied()) {
                Some(id) => Err(format!("{id} is {:?}, not {:?}", found.get(id), expected.get(id))),
                None => Ok(records),
            }
        };
        self.worker.eventually(&format!("the values of version {version}"), is_equal).await
    }
}

fn object_id(number: u32) -> ObjectId {
    format!("{number:024x}").parse().unwrap()
}

async fn two_versions_hold_while_documents_change_shape(log: LogKind) {
    const COUNT: u32 = 300;
    let shop = Shop::open(log).await;
    let city = |number: u32| format!("City {number}");
    let balance = |number: u32| format!("{number}.19");
    let old_shape = |number| {
        let balance: f64 = balance(number).parse().unwrap();
        doc! {"_id": object_id(number), "address": {"city": city(number), "door": "private"}, "balance": balance}
    };
    // The two migrations run apart, so there are four shapes.
    let migrate = async |numbers: Vec<u32>, stages: Vec<Document>| {
        let ids: Vec<_> = numbers.into_iter().map(object_id).collect();
        shop.customers.update_many(doc! {"_id": {"$in": ids}}, stages).await.unwrap();
    };
    let wrap = || vec![doc! {"$set": {"addresses": ["$address"]}}, doc! {"$unset": "address"}];
    let make_exact = || vec![doc! {"$set": {"balance": {"$round": [{"$toDecimal": "$balance"}, 2]}}}];
    let address = json!({"type": "record", "name": "Address", "fields": [field("city", "string")]});
    let v2 = shop.version(
        2,
        &[field("id", "string"), json!({"name": "address", "type": address}), field("balance", "double")],
        &[
            json!({"when": "has(row.addresses)", "set": {"address": "row.addresses[0]"}}),
            json!({"when": "type(row.balance) == decimal", "set": {"balance": "double(row.balance)"}}),
        ],
    );
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2});
    let addresses = json!({"name": "addresses", "type": {"type": "array", "items": address}});
    let v3 = shop.version(
        3,
        &[field("id", "string"), addresses, json!({"name": "balance", "type": money})],
        &[
            json!({"when": "has(row.address)", "set": {"addresses": "[row.address]"}}),
            json!({"when": "type(row.balance) == double", "set": {"balance": "round(decimal(row.balance), 2)"}}),
        ],
    );
    let values = |version, numbers: std::ops::Range<u32>| {
        numbers.map(move |number| {
            let (id, address) = (object_id(number).to_hex(), json!({"city": city(number)}));
            let balance: Value = balance(number).parse().unwrap();
            match version {
                2 => json!({"id": id, "address": address, "balance": balance}),
                _ => json!({"id": id, "addresses": [address], "balance": balance}),
            }
        })
    };

    shop.customers.insert_many((0..COUNT).map(old_shape)).await.unwrap();
    migrate((0..100).collect(), wrap()).await;
    shop.put(v2).await;
    shop.start_source().await;
    shop.wait_until_active(2).await;
    migrate((50..150).collect(), make_exact()).await;
    shop.wait_for_values(2, values(2, 0..COUNT)).await;

    shop.put(v3).await;
    for batch in 10..20 {
        migrate((batch * 10..batch * 10 + 10).collect(), wrap()).await;
    }
    shop.wait_until_active(3).await;
    shop.customers.delete_one(doc! {"_id": object_id(0)}).await.unwrap();
    let exact: Decimal128 = balance(COUNT).parse().unwrap();
    let newest = doc! {"_id": object_id(COUNT), "addresses": [{"city": city(COUNT)}], "balance": exact};
    shop.customers.insert_one(newest).await.unwrap();

    shop.wait_for_values(3, values(3, 1..COUNT + 1)).await;
    let v2 = shop.wait_for_values(2, values(2, 1..COUNT + 1)).await;
    let untouched: Vec<_> = (200..COUNT).map(|number| json!(object_id(number).to_hex())).collect();
    let of_untouched = v2.iter().filter(|record| untouched.contains(&record["key"]["id"])).count();
    assert_eq!(of_untouched, untouched.len(), "the backfill of version 3 wrote to version 2");
}

#[tokio::test]
async fn a_misfit_stops_before_its_document_and_goes_on_once_mended() {
    let shop = Shop::open(LogKind::Embedded).await;
    let fields = [field("id", "long"), json!({"name": "zips", "type": {"type": "array", "items": "int"}})];
    shop.customers.insert_one(doc! {"_id": 1, "zips": [1, 2_i64, 3.0]}).await.unwrap();
    shop.publish(shop.version(1, &fields, &[])).await;
    let bad = doc! {"_id": 3, "zips": [1, "90210"], "email": "private@example.com"};
    shop.customers.insert_many([doc! {"_id": 2, "zips": []}, bad, doc! {"_id": 4, "zips": [4]}]).await.unwrap();

    let trace = shop.worker.wait_for_failure(SOURCE).await;
    assert_mentions(&trace, &["the document of", "_id 3:", "field `zips[1]` is a BSON string", "`int(x)`"]);
    assert!(!trace.contains("\"90210") && !format!("{trace}{}", shop.worker.log()).contains("private@"));
    assert_eq!(shop.records(1).await.len(), 2);

    let mended = shop.version(1, &fields, &[json!({"set": {"zips": "row.zips.map(zip, int(zip))"}})]);
    shop.put(amend(mended, json!({"backfill": false}))).await;
    let zips = [json!([1, 2, 3]), json!([]), json!([1, 90210]), json!([4])];
    let records = shop.wait_for_values(1, (1..).zip(zips).map(|(id, zips)| json!({"id": id, "zips": zips}))).await;
    assert_eq!(records.len(), 4);
}

#[tokio::test]
async fn defaults_are_counted_and_a_new_one_is_backfilled() {
    let shop = Shop::open(LogKind::Embedded).await;
    let version = |tier: &str| {
        let tier = json!({"name": "tier", "type": "string", "default": tier});
        shop.version(1, &[field("id", "long"), tier, optional("email", "string")], &[])
    };
    let values =
        |tier| [json!({"id": 1, "tier": tier, "email": null}), json!({"id": 2, "tier": "gold", "email": null})];
    shop.customers.insert_many([doc! {"_id": 1}, doc! {"_id": 2, "tier": "gold", "email": Bson::Null}]).await.unwrap();
    shop.publish(version("basic")).await;
    shop.wait_for_values(1, values("basic")).await;
    assert_eq!(shop.worker.status(SOURCE).await["tasks"][0]["defaults_used"], 2);

    shop.put(version("free")).await;
    shop.wait_for_values(1, values("free")).await;
}

#[tokio::test]
async fn an_object_id_and_its_digits_never_share_a_key_through_restarts_and_revisions() {
    let mut shop = Shop::open(LogKind::Embedded).await;
    let (fields, digits) = ([field("id", "string"), field("n", "int")], object_id(7).to_hex());
    shop.customers.insert_one(doc! {"_id": object_id(7), "n": 1}).await.unwrap();
    shop.publish(shop.version(1, &fields, &[])).await;
    shop.worker.restart().await;
    shop.customers.insert_one(doc! {"_id": &digits, "n": 2}).await.unwrap();

    let way_out = r#"bsonType(row._id) + ":" + string(row._id)"#;
    assert_mentions(&shop.worker.wait_for_failure(SOURCE).await, &["`_id` is a BSON string", "objectId", way_out]);
    shop.put(shop.version(1, &fields, &[json!({"filter": "has(row.n)"})])).await;
    shop.worker.wait_for_failure(SOURCE).await;
    assert_eq!(shop.records(1).await.len(), 1, "a revision that keeps the key let the second document by");

    shop.put(shop.version(1, &fields, &[json!({"set": {"id": way_out}})])).await;
    let values =
        [json!({"id": format!("objectId:{digits}"), "n": 1}), json!({"id": format!("string:{digits}"), "n": 2})];
    shop.wait_for_values(1, values).await;
}

#[tokio::test]
async fn a_collection_may_come_after_its_contract_and_filters_need_no_images() {
    let shop = Shop::open(LogKind::Embedded).await;
    shop.put(shop.version(1, &[field("id", "long")], &[json!({"filter": "row.hidden != true"})])).await;
    shop.worker.create(SOURCE, shop.db.mongo_kafka_config(json!({"contracts": shop.contract}))).await;
    shop.wait_until_active(1).await;
    let elsewhere = amend(shop.version(2, &[field("id", "long")], &[]), json!({"from": "other.shop.customers"}));
    assert_mentions(&shop.worker.put_contract(elsewhere).await.refusal(400), &["does not capture"]);

    shop.customers.insert_many([doc! {"_id": 1}, doc! {"_id": 2}, doc! {"_id": 3, "hidden": true}]).await.unwrap();
    shop.wait_for_values(1, [json!({"id": 1}), json!({"id": 2})]).await;
    shop.customers.update_one(doc! {"_id": 1}, doc! {"$set": {"hidden": true}}).await.unwrap();
    shop.customers.update_one(doc! {"_id": 3}, doc! {"$unset": {"hidden": 1}}).await.unwrap();
    shop.wait_for_values(1, [json!({"id": 2}), json!({"id": 3})]).await;
}

#[tokio::test]
async fn before_is_refused_until_there_are_pre_images() {
    let shop = Shop::open(LogKind::Embedded).await;
    shop.customers.insert_one(doc! {"_id": 1, "n": 1}).await.unwrap();
    shop.publish(shop.version(1, &[field("id", "long")], &[])).await;
    let was = json!({"set": {"was": "has(before.n) ? before.n : null"}});
    let v2 = shop.version(2, &[field("id", "long"), field("n", "int"), optional("was", "int")], &[was]);
    assert_mentions(&shop.worker.put_contract(v2.clone()).await.refusal(400), &["pre-image", "collMod"]);

    shop.db.enable_images(CUSTOMERS).await;
    shop.put(v2).await;
    shop.wait_until_active(2).await;
    shop.customers.update_one(doc! {"_id": 1}, doc! {"$inc": {"n": 1}}).await.unwrap();
    shop.wait_for_values(2, [json!({"id": 1, "n": 2, "was": 1})]).await;
}

#[tokio::test]
async fn any_document_can_be_published_as_json() {
    let shop = Shop::open(LogKind::Embedded).await;
    let count = every_bson_type().len();
    shop.db.insert_raw(CUSTOMERS, every_bson_type()).await;
    let as_json = json!({"set": {"id": "toCanonicalJson(row._id)", "whole": "toJson(row)"}});
    let definition = shop.version(1, &[field("id", "string"), field("whole", "string")], &[]);
    shop.publish(amend(definition, json!({"chains": [{"steps": [as_json]}]}))).await;
    let records = shop.records(1).await;
    let by_key: BTreeMap<_, _> = records.iter().map(|record| (record["key"].to_string(), &record["value"])).collect();
    assert_eq!(by_key.len(), count);
    assert!(by_key.values().all(|value| value["whole"].as_str().unwrap().starts_with(r#"{"_id": "#)));

    shop.customers.delete_many(doc! {}).await.unwrap();
    shop.wait_for_values(1, []).await;
}

#[tokio::test]
async fn derived_versions_layers_events_and_dead_letters_hold_for_documents() {
    let shop = Shop::open(LogKind::Embedded).await;
    let (fields, target) = ([field("id", "int"), field("n", "int")], MongoDatabase::new().await);
    let from = |version, base: u32, changes| {
        let doubling = json!([{"steps": [{"filter": "row.n > 0"}, {"set": {"n": "row.n * 2"}}]}]);
        let origin = json!({"from": format!("{}@{base}", shop.contract), "chains": doubling});
        amend(amend(shop.version(version, &fields, &[]), origin), changes)
    };
    shop.customers.insert_many((1..=4).map(|id| doc! {"_id": id, "n": id})).await.unwrap();
    shop.put(amend(shop.version(4, &fields, &[]), json!({"kind": "events", "on_misfit": "dead-letter"}))).await;
    shop.publish(amend(shop.version(1, &fields, &[]), json!({"on_misfit": "dead-letter"}))).await;
    shop.put(from(2, 1, json!({}))).await;
    shop.put(from(3, 2, json!({"materialize": false}))).await;
    shop.wait_until_active(2).await;
    let contracts = format!("{0}@3,{0}@4", shop.contract);
    shop.worker.create("reader", target.sink_config(json!({"contracts": contracts}))).await;

    shop.customers.delete_one(doc! {"_id": 1}).await.unwrap();
    for (id, n) in [(2, Bson::Int32(0)), (3, "private".into()), (4, Bson::Int32(5))] {
        shop.customers.update_one(doc! {"_id": id}, doc! {"$set": {"n": n}}).await.unwrap();
    }
    shop.wait_for_values(2, [json!({"id": 3, "n": 6}), json!({"id": 4, "n": 10})]).await;
    let letters = shop.worker.wait_for_records("source.dead-letters", 3).await;
    assert!(!json!(letters).to_string().contains("private"));
    for (version, expected) in [(3, vec![12, 20]), (4, vec![0, 1, 2, 3, 4, 5])] {
        let has_them = async || {
            let documents = target.raw_documents(&format!("{}_v{version}", shop.contract)).await;
            let mut found: Vec<_> = documents.iter().map(|document| document.get_i32("n").unwrap()).collect();
            found.sort();
            if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
        };
        shop.worker.eventually("the sink's documents", has_them).await;
    }
}

//! `lockgate contract draft`: what it writes is applied unchanged, and every row or document must arrive.

use std::fs;

use lockgate_tests::{Database, LogKind, MongoDatabase, Worker, every_bson_type, lockgate, run, scratch_folder};
use mongodb::bson::{Bson, Decimal128, doc};
use serde_json::{Value, json};

use crate::types::every_type;

const ODD_NAMES: [&str; 16] = [
    "+1",
    "-1",
    "2fa",
    "unit-price",
    "unit_price",
    "unit price",
    "a.b",
    "no",
    "null",
    "in",
    "<<",
    "# it's: {x}",
    "\"] + row[\"",
    "back\\slash",
    "größe 😀",
    "two\nlines\u{85}\u{2028}",
];

/// Drafts `table` from a source's file that names its contract already, and applies both. Gives the draft.
async fn draft_and_apply(worker: &Worker, mut source: Value, table: &str) -> Value {
    source["contracts"] = json!(table);
    let file = format!("{table}.json");
    worker.write_file(&file, &json!({"name": table, "config": source}).to_string());
    let command = ["contract", "draft", table, "--connector", &file, "--out", "contracts", "--json"];
    let draft = worker.cli(&command).await.json_lines().remove(0);
    worker.cli(&["apply", draft["files"][0].as_str().unwrap(), &file]).await.success();
    draft
}

async fn values(worker: &Worker, topic: &str, count: usize) -> Vec<Value> {
    worker.wait_for_records(topic, count).await.into_iter().map(|mut record| record["value"].take()).collect()
}

#[tokio::test]
async fn every_postgres_type_arrives() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    every_type::create_table(&shop).await;
    // Avro's day ends before 24:00, of which the draft warns.
    let n = every_type::samples().iter().position(|(ty, ..)| *ty == "time").unwrap();
    shop.execute(&format!(
        "create function earlier() returns trigger language plpgsql as $$ begin
             new.v{n} = new.v{n} - interval '1 us'; new.a{n} = array[new.v{n}, null]; return new;
         end $$;
         create trigger earlier before insert on things for each row when (new.id <> 2) execute function earlier();
         insert into things values (2)"
    ))
    .await;
    every_type::insert(&shop, 1).await;
    draft_and_apply(&worker, shop.source_config(json!({})), "things").await;
    worker.wait_for_records("things.v1", 2).await;
    every_type::insert(&shop, 3).await;
    let mut rows = values(&worker, "things.v1", 3).await;
    rows.sort_by_key(|row| row["id"].as_i64());

    for (n, (ty, text, raw)) in every_type::samples().into_iter().enumerate() {
        let expected = match ty {
            "numeric" | "bit(1)" | "bit(12)" | "varbit" | "date" | "point" | "timetz" | "interval" => json!(text),
            "line" | "circle" | "lseg" | "path" | "polygon" | "box" | "area" => json!(text),
            "time" => json!("23:59:59.999999"),
            "time(3)" => json!("00:00:01.500"),
            "timestamp" | "timestamp(3)" => json!(text.replace(' ', "T")),
            "timestamptz" => json!("2024-02-02T22:35:06.700Z"),
            "hstore" => json!(r#""a"=>"q\"", "b"=>NULL"#),
            _ => raw,
        };
        let (value, array) = (format!("v{n}"), format!("a{n}"));
        for row in [&rows[0], &rows[2]] {
            assert_eq!((&row[&value], &row[&array]), (&expected, &json!([expected, null])), "{ty}");
        }
        assert_eq!((rows[1].get(&value), rows[1].get(&array)), (Some(&Value::Null), Some(&Value::Null)), "{ty}");
    }
}

#[tokio::test]
async fn odd_columns_keep_their_values_and_a_key_is_found() {
    let (shop, worker) = (Database::new().await, Worker::start(LogKind::Embedded).await);
    let columns = ODD_NAMES.iter().enumerate().map(|(n, name)| {
        format!(", {} {} default {n}", lockgate_tests::quote_identifier(name), ["int", "numeric"][n % 2])
    });
    let table = format!("create table odd (\"the key\" numeric primary key{})", columns.collect::<String>());
    shop.execute(&format!("{table}; insert into odd values (1.5); insert into odd values (2, 0, 'NaN')")).await;
    draft_and_apply(&worker, shop.source_config(json!({})), "odd").await;
    let rows = values(&worker, "odd.v1", 2).await;
    let numbers = rows[0].as_object().unwrap().values().skip(1).map(|value| value.to_string().replace('"', ""));
    assert!(numbers.eq((0..ODD_NAMES.len()).map(|n| n.to_string())), "{}", rows[0]);
    assert_eq!(json!([rows[0]["the_key"], rows[0]["unit_price"], rows[1]["minus_1"]]), json!([1.5, 4, "NaN"]));
}

#[tokio::test]
async fn a_file_needs_no_worker_and_changes_nothing() {
    let (shop, folder) = (Database::new().await, scratch_folder());
    shop.execute(
        "create table customers (id int primary key, name text not null, email text);
         create table orders (id int primary key); create schema old; create table old.orders (id int primary key);
         create table visits (at date); create table codes (code text not null unique)",
    )
    .await;
    let source = json!({"name": "shop", "config": shop.source_config(json!({}))});
    let unfinished = "{name: customers, from: later, schema: customers.v1.avsc}";
    fs::write(folder.path().join("shop.yaml"), format!("{unfinished}\n---\n{source}")).unwrap();
    fs::write(folder.path().join("sink.json"), shop.sink_config(json!({})).to_string()).unwrap();
    let draft = async |arguments: &str| {
        let mut command = lockgate();
        command.current_dir(folder.path()).args(["contract", "draft"]).args(arguments.split(' '));
        run(command).await
    };
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();

    let said = draft("customers --connector shop.yaml").await.success();
    for advice in ["becomes public", "Add customers to the option `contracts`", "apply customers.v1.yaml shop.yaml"] {
        assert!(said.contains(advice), "{said}");
    }
    let schema: Value = serde_json::from_str(&read("customers.v1.avsc")).unwrap();
    let fields = json!([{"name": "id", "type": "int"}, {"name": "name", "type": "string"},
        {"name": "email", "type": ["null", "string"], "default": null}]);
    assert_eq!(schema["fields"], fields);
    assert!(read("customers.v1.yaml").contains(&format!("from: {}\nkey: [id]\n", shop.topic("customers"))));

    fs::remove_file(folder.path().join("customers.v1.yaml")).unwrap();
    fs::write(folder.path().join("customers.v1.avsc"), "edited").unwrap();
    for (arguments, complaint) in [
        ("customers --connector shop.yaml", "customers.v1.avsc exists"),
        ("custmers --connector shop.yaml", "did you mean customers?"),
        ("orders --connector shop.yaml", "old.orders"),
        ("visits --connector shop.yaml", "Give it a primary key"),
        ("customers --connector shop.yaml --name ../up", "name: must be"),
        ("customers --connector shop.yaml --version 0", "version: must be"),
        ("customers --connector shop.yaml --sample 0", "sample: must be"),
        ("customers --connector sink.json", "holds no source"),
        ("customers --connector shpo.yaml", "cannot read shpo.yaml"),
    ] {
        let output = draft(arguments).await;
        assert!(!output.status.success() && output.stderr.contains(complaint), "{arguments}: {output:?}");
    }
    assert_eq!((read("customers.v1.avsc").as_str(), fs::read_dir(folder.path()).unwrap().count()), ("edited", 3));

    draft("public.customers --connector shop.yaml --force").await.success();
    assert!(read("customers.v1.avsc").contains("email"));
    assert!(draft("codes --connector shop.yaml").await.success().contains("REPLICA IDENTITY FULL"));
    assert_eq!(shop.count("pg_replication_slots where database = current_database()").await, 0);
    assert_eq!(shop.count("pg_publication").await, 0);
}

#[tokio::test]
async fn a_running_source_is_asked_by_name() {
    let (shop, worker) = (crate::rest::shop().await, Worker::start(LogKind::Embedded).await);
    assert!(worker.cli(&["contract", "draft", "items"]).await.stderr.contains("has no source"));
    draft_and_apply(&worker, shop.source_config(json!({})), "items").await;

    assert!(worker.cli(&["contract", "draft", "items"]).await.success().contains("items@1 exists"));
    let mistyped = worker.cli(&["contract", "draft", "items", "--connector", "itmes"]).await;
    assert!(mistyped.stderr.contains("did you mean items?"), "{mistyped:?}");
    worker.post("/connectors/items/draft", json!({"table": "items"})).await.refusal(400);
    worker.post("/connectors/items/draft", json!({"from": "nothing"})).await.refusal(404);

    let said = worker.cli(&["contract", "draft", "items", "--connector", "items", "--version", "2"]).await.success();
    assert!(said.contains("2. lockgate apply items.v2.yaml\n"), "{said}");
    worker.cli(&["apply", "items.v2.yaml"]).await.success();
    assert_eq!(values(&worker, "items.v2", 1).await, values(&worker, "items.v1", 1).await);
}

#[tokio::test]
async fn every_bson_type_arrives_mixed_and_apart() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let documents = every_bson_type();
    shop.insert_raw("mixed", documents.clone()).await;
    draft_and_apply(&worker, shop.debezium_config(json!({})), "mixed").await;
    let mixed = values(&worker, "mixed.v1", documents.len()).await;
    let ids: std::collections::HashSet<_> = mixed.iter().map(|value| &value["_id"]).collect();
    assert_eq!(ids.len(), documents.len());

    // Under the name of its type, each value has a field to itself.
    let mut apart = mongodb::bson::rawdoc! {"_id": 1};
    for (name, document) in documents.iter().filter_map(|document| Some((document.get_str("_id").ok()?, document))) {
        apart.append(mongodb::bson::raw::CString::try_from(name).unwrap(), document.clone());
    }
    shop.insert_raw("apart", [apart]).await;
    draft_and_apply(&worker, shop.mongo_kafka_config(json!({})), "apart").await;
    let apart = values(&worker, "apart.v1", 1).await.remove(0);
    for (place, expected) in [
        ("/double/v3", json!(0.1)),
        ("/string/v1", json!("plain")),
        ("/object/v1", json!({"z": 1, "a": {"b": null}})),
        ("/array/v2", json!([[1], []])),
        ("/binData/v1", json!("APv/")),
        ("/binData/v5", json!("123e4567-e89b-42d3-a456-426614174000")),
        ("/binData/v7", json!(r#"{"$binary": {"base64": "b3du", "subType": "80"}}"#)),
        ("/objectId/v1", json!("650f1e2d3c4b5a69788796a5")),
        ("/bool/v1", json!(true)),
        ("/date/v3", json!("2023-11-14T22:13:20.120Z")),
        ("/long/v5", json!(i64::MAX)),
        ("/decimal/v4", json!(-12345.6789)),
        ("/decimal/v10", json!(r#"{"$numberDecimal": "NaN"}"#)),
        ("/minKey/v0", json!(r#"{"$minKey": 1}"#)),
        ("/names/a_b", json!(2)),
        ("/names/inner/_price", json!(5)),
    ] {
        assert_eq!(apart.pointer(place), Some(&expected), "{place}");
    }
}

#[tokio::test]
async fn disagreements_are_listed_and_odd_fields_keep_their_values() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    let odd = || ODD_NAMES.iter().zip(0..).map(|(name, n)| ((*name).to_owned(), Bson::Int32(n)));
    let mut first = doc! {"_id": "a", "price": 1.5, "lines": [odd().collect::<mongodb::bson::Document>()]};
    first.extend(odd());
    let exact = "2.25".parse::<Decimal128>().unwrap();
    let others = [doc! {"_id": "b", "price": exact, "lines": [{"+1": "private"}]}, doc! {"_id": "c", "price": exact}];
    shop.documents("orders").insert_many([&[first], &others[..]].concat()).await.unwrap();

    let draft = draft_and_apply(&worker, shop.debezium_config(json!({})), "orders").await;
    assert_eq!(draft["sample"], json!({"documents": 3, "complete": true}));
    let found = draft["disagreements"].as_array().unwrap();
    assert_eq!(found.iter().map(|field| &field["path"]).collect::<Vec<_>>(), ["price", "lines[].\"+1\""]);
    assert_eq!(found[0]["types"][0]["count"], 2);
    assert_eq!(found[0]["types"][1], json!({"type": "double", "count": 1, "example_id": "\"a\""}));
    assert!(!draft.to_string().contains("\"private"), "{draft}");

    let mut orders = values(&worker, "orders.v1", 3).await;
    orders.sort_by_key(|order| order["_id"].to_string());
    assert_eq!(orders.iter().map(|order| &order["price"]).collect::<Vec<_>>(), [1.5, 2.25, 2.25]);
    for (record, skipped) in [(&orders[0], 3), (&orders[0]["lines"][0], 0)] {
        let mut numbers: Vec<_> = record.as_object().unwrap().values().skip(skipped).map(Value::as_u64).collect();
        numbers.sort();
        assert!(numbers.into_iter().eq((0..ODD_NAMES.len() as u64).map(Some)), "{record}");
    }

    let said = worker.cli(&["contract", "draft", "orders", "--version", "2"]).await.success();
    assert!(said.contains("price, drafted as a union of decimal(38, 2) and double"), "{said}");
    let said = worker.cli(&["contract", "draft", "orders", "--version", "3", "--sample", "2"]).await.success();
    assert!(said.contains("from a sample of 2 documents"), "{said}");
}

#[tokio::test]
async fn an_empty_collection_gets_a_draft_to_build_on() {
    let (shop, worker) = (MongoDatabase::new().await, Worker::start(LogKind::Embedded).await);
    shop.create_collection("later").await.unwrap();
    let draft = draft_and_apply(&worker, shop.debezium_config(json!({})), "later").await;
    assert!(draft["notes"][0]["message"].as_str().unwrap().contains("is empty"), "{draft}");
    let id = shop.documents("later").insert_one(doc! {"private": 1}).await.unwrap().inserted_id;
    assert_eq!(values(&worker, "later.v1", 1).await[0], json!({"_id": id.as_object_id().unwrap().to_hex()}));
}

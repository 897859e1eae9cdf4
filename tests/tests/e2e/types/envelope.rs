//! The envelope's schema and `source` block, as a Debezium consumer expects them.

use lockgate_tests::Database;
use serde_json::{Value, json};

use super::{capture, with_schemas};

/// `name:type`, with `?` if optional.
fn outline(schema: &Value) -> String {
    let field = |field: &Value| {
        let mark = if field["optional"] == true { "?" } else { "" };
        format!("{}:{}{mark}", field["field"].as_str().unwrap(), field["type"].as_str().unwrap())
    };
    schema["fields"].as_array().unwrap().iter().map(field).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_envelope_has_debeziums_schema_and_source() {
    let shop = Database::new().await;
    shop.execute(
        "create type size as enum ('s', 'm');
         create table items (id serial primary key, label text default 'none', size size not null default 'm',
                             price numeric(5, 2) not null, made timestamptz not null default now());
         insert into items (price) values (1)",
    )
    .await;
    let (worker, topic) = (capture(&shop, with_schemas(json!({}))).await, shop.topic("items"));
    worker.wait_for_records(&topic, 1).await;
    let transaction = shop.value("insert into items (label, price) values (null, 2) returning xmin").await;
    shop.execute("delete from items where id = 1").await;
    let records = worker.wait_for_records(&topic, 4).await;

    let (key, schema) = (&records[0]["key"]["schema"], &records[0]["value"]["schema"]);
    assert_eq!((&key["name"], outline(key)), (&json!(format!("{topic}.Key")), "id:int32".to_owned()));
    assert_eq!((&schema["name"], &schema["version"]), (&json!(format!("{topic}.Envelope")), &json!(2)));
    assert_eq!(
        outline(schema),
        "before:struct? after:struct? source:struct transaction:struct? op:string \
         ts_ms:int64? ts_us:int64? ts_ns:int64?"
    );
    let (row, source) = (&schema["fields"][1], &schema["fields"][2]);
    assert_eq!(row["name"], format!("{topic}.Value"));
    assert_eq!(outline(row), "id:int32 label:string? size:string price:bytes made:string");
    let defaults: Value = (0..5).map(|at| row["fields"][at]["default"].clone()).collect();
    assert_eq!(defaults, json!([0, "none", "m", null, "1970-01-01T00:00:00.000000Z"]));
    assert_eq!(row["fields"][2]["parameters"], json!({"allowed": "s,m"}));
    assert_eq!(row["fields"][3]["parameters"], json!({"scale": "2", "connect.decimal.precision": "5"}));
    assert_eq!(source["name"], "io.debezium.connector.postgresql.Source");
    assert_eq!(
        outline(source),
        "version:string connector:string name:string ts_ms:int64 snapshot:string? db:string sequence:string? \
         ts_us:int64? ts_ns:int64? schema:string table:string txId:int64? lsn:int64? xmin:int64? origin:string? \
         origin_lsn:int64?"
    );

    let [read, created, deleted] = [0, 1, 2].map(|at| &records[at]["value"]["payload"]);
    assert_eq!(read["source"]["snapshot"], "last");
    assert_eq!(created["after"]["label"], Value::Null);
    let source = &created["source"];
    let constants: Value =
        ["connector", "name", "snapshot", "db", "schema", "table"].map(|name| source[name].clone()).into();
    assert_eq!(constants, json!(["postgresql", shop.name(), "false", shop.name(), "public", "items"]));
    assert_eq!(source["txId"].to_string(), transaction);
    assert_eq!(source["ts_ms"], source["ts_us"].as_i64().unwrap() / 1000);
    assert!(created["ts_us"].as_i64() >= source["ts_us"].as_i64());
    let sequence: [String; 2] = serde_json::from_str(deleted["source"]["sequence"].as_str().unwrap()).unwrap();
    assert_eq!(sequence[1], deleted["source"]["lsn"].to_string());
    assert!(sequence[0].parse().ok() > source["lsn"].as_u64());

    let blanks = json!({"id": 1, "label": null, "size": "m", "price": "AA==", "made": "1970-01-01T00:00:00.000000Z"});
    assert_eq!(deleted["before"], blanks);
    assert_eq!((&records[3]["key"]["payload"], &records[3]["value"]), (&json!({"id": 1}), &Value::Null));
}

#[tokio::test]
async fn tombstones_can_be_switched_off() {
    let shop = Database::new().await;
    shop.execute("create table t (id int primary key); insert into t values (1)").await;
    let worker = capture(&shop, json!({"tombstones.on.delete": "false"})).await;
    worker.wait_for_records(&shop.topic("t"), 1).await;
    shop.execute("update t set id = 2; delete from t; insert into t values (3)").await;
    let records = worker.wait_for_records(&shop.topic("t"), 5).await;
    let seen: Value = records.iter().map(|record| json!([record["key"]["id"], record["value"]["op"]])).collect();
    assert_eq!(seen, json!([[1, "r"], [1, "d"], [2, "c"], [2, "d"], [3, "c"]]));
}

#[tokio::test]
async fn names_are_adjusted_on_request_unless_they_collide() {
    let shop = Database::new().await;
    shop.execute(r#"create table t ("2fa" int primary key, "größe-x" int); insert into t values (1, 2)"#).await;
    let adjusted =
        json!({"topic.prefix": "my-shop", "schema.name.adjustment.mode": "avro", "field.name.adjustment.mode": "avro"});
    let worker = capture(&shop, with_schemas(adjusted)).await;
    let record = &worker.wait_for_records("my-shop.public.t", 1).await[0];
    assert_eq!(record["value"]["schema"]["name"], "my_shop.public.t.Envelope");
    assert_eq!(record["value"]["payload"]["after"], json!({"_2fa": 1, "gr__e_x": 2}));
    assert_eq!(record["key"]["payload"], json!({"_2fa": 1}));

    shop.execute("alter table t add _2fa int; insert into t values (2)").await;
    let trace = worker.wait_for_failure("source").await;
    assert!(trace.contains(r#"both "2fa" and "_2fa""#), "{trace}");
}

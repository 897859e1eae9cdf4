use lockgate_schemas::avro::{AvroSchema, Decoder, Encoder};
use lockgate_schemas::{Bytes, Schema, TimeUnit, Type, Value};
use serde_json::json;

use crate::{assert_refused, decimal, map, numeric, record};

fn int() -> Schema {
    Schema::new(Type::Int32)
}

fn round_trip(schema: &Schema, value: &Value) -> Value {
    let avro = AvroSchema::parse(&AvroSchema::from_connect(schema).unwrap().json.to_string()).unwrap();
    let mut out = Vec::new();
    Encoder::new(&avro).encode(value, &mut out).unwrap();
    Decoder::new(&avro).decode(&out.into()).unwrap()
}

#[test]
fn an_envelope_has_confluents_attributes_in_its_order() {
    let row = record([
        ("id", int().with_default(Value::Int(0))),
        ("rank", Schema::new(Type::Int16).optional()),
        ("label", Schema::new(Type::String).optional().with_default(Value::text("none"))),
        ("price", numeric(12, 2).with_default(decimal("2"))),
        ("at", Schema::new(Type::Int64).named("io.debezium.time.MicroTimestamp").with_version(1)),
        ("day", Schema::new(Type::Date)),
    ]);
    let row = row.named("shop.public.items.Value").optional();
    let source = record([("db", Schema::new(Type::String))]).named("io.debezium.connector.postgresql.Source");
    let envelope = record([("before", row.clone()), ("after", row), ("source", source)]);
    let avro = AvroSchema::from_connect(&envelope.named("shop.public.items.Envelope").with_version(2)).unwrap();
    let row = json!({"type": "record", "name": "Value", "fields": [
        {"name": "id", "type": {"type": "int", "connect.default": 0}, "default": 0},
        {"name": "rank", "type": ["null", {"type": "int", "connect.type": "int16"}], "default": null},
        {"name": "label", "type": [{"type": "string", "connect.default": "none"}, "null"], "default": "none"},
        {"name": "price", "type": {"type": "bytes", "scale": 2, "precision": 12, "connect.version": 1,
            "connect.parameters": {"scale": "2", "connect.decimal.precision": "12"}, "connect.default": "\u{0}\u{c8}",
            "connect.name": "org.apache.kafka.connect.data.Decimal", "logicalType": "decimal"}, "default": "\u{0}\u{c8}"},
        {"name": "at", "type": {"type": "long", "connect.version": 1, "connect.name": "io.debezium.time.MicroTimestamp"}},
        {"name": "day", "type": {"type": "int", "connect.version": 1,
            "connect.name": "org.apache.kafka.connect.data.Date", "logicalType": "date"}},
    ], "connect.name": "shop.public.items.Value"});
    let expected = json!({"type": "record", "name": "Envelope", "namespace": "shop.public.items", "fields": [
        {"name": "before", "type": ["null", row], "default": null},
        {"name": "after", "type": ["null", "Value"], "default": null},
        {"name": "source", "type": {"type": "record", "name": "Source", "namespace": "io.debezium.connector.postgresql",
            "fields": [{"name": "db", "type": "string"}], "connect.name": "io.debezium.connector.postgresql.Source"}},
    ], "connect.version": 2, "connect.name": "shop.public.items.Envelope"});
    assert_eq!(avro.json.to_string(), expected.to_string());
    assert_eq!(AvroSchema::from_connect(&avro.to_connect().unwrap()).unwrap().json.to_string(), expected.to_string());
}

#[test]
fn forbidden_names_are_adjusted_and_restored() {
    let fields =
        ["@note", "2fa", "unit-price", "zip code", "größe", "a.b", "plain", "姓名", "电话"].map(|name| (name, int()));
    let schema = record(fields).named("my-shop.public.2024 sales.Value");
    let avro = AvroSchema::from_connect(&schema).unwrap();
    let fields = avro.json["fields"].as_array().unwrap();
    let names: Vec<_> = fields.iter().map(|field| field["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["_note", "_2fa", "unit_price", "zip_code", "gr_u00f6_u00dfe", "a_b", "plain", "_u59d3_u540d", "_u7535_u8bdd"]
    );
    assert_eq!(avro.json["namespace"], "my_shop.public._2024_sales");
    assert_eq!(fields[6], json!({"name": "plain", "type": "int"}));
    assert_eq!(avro.to_connect().unwrap(), schema);
}

#[test]
fn names_that_collide_are_refused() {
    let fields = record([("unit-price", int()), ("unit_price", int())]);
    assert_refused(
        AvroSchema::from_connect(&record([("after", fields)])),
        "`after`: the fields `unit-price` and `unit_price`",
    );
    let structs = record([("a", record([("x", int())]).named("a-b")), ("b", record([("x", int())]).named("a_b"))]);
    assert_refused(AvroSchema::from_connect(&structs), "the structs `a-b` and `a_b`");
}

#[test]
fn unnamed_structs_and_map_entries_are_numbered() {
    let text = || Schema::new(Type::String);
    let schema = record([
        ("a", record([("x", int())])),
        ("b", record([("x", int())])),
        ("c", map(Type::Int32, text())),
        ("d", map(Type::Bool, text()).optional()),
    ]);
    let avro = AvroSchema::from_connect(&schema).unwrap();
    let ty = |field: usize| &avro.json["fields"][field]["type"];
    let names = [&avro.json["name"], &ty(0)["name"], ty(1), &ty(2)["items"]["name"], &ty(3)[1]["items"]["name"]];
    assert_eq!(names, ["ConnectDefault", "ConnectDefault2", "ConnectDefault2", "MapEntry", "MapEntry2"]);
    assert_eq!(avro.to_connect().unwrap(), schema);
}

#[test]
fn decimals_outside_avros_rules_keep_their_value() {
    for (schema, text) in [(numeric(5, -2), "123e2"), (numeric(3, 5), "0.00123")] {
        assert_eq!(round_trip(&schema, &decimal(text)), decimal(text));
        assert_eq!(AvroSchema::from_connect(&schema).unwrap().to_connect().unwrap().ty, schema.ty);
    }
    let money = Schema::new(Type::Decimal { precision: None, scale: Some(2) });
    assert_eq!(AvroSchema::from_connect(&money).unwrap().to_connect().unwrap().ty, money.ty);
    let parts = Value::Record(vec![Value::Int(1), Value::Bytes(Bytes::from_static(&[15]))]);
    assert_eq!(round_trip(&Schema::new(Type::Decimal { precision: None, scale: None }), &decimal("1.5")), parts);
}

#[test]
fn awkward_defaults_never_spoil_a_schema() {
    let row = record([
        ("ratio", Schema::new(Type::Float64).with_default(Value::Double(f64::NAN))),
        ("price", numeric(5, 2).optional().with_default(Value::Double(f64::NAN))),
        ("until", Schema::new(Type::Date).with_default(Value::Int(Value::TIME_INFINITY))),
        ("share", Schema::new(Type::Float32).with_default(Value::Float(0.1))),
    ]);
    let avro = AvroSchema::from_connect(&record([("before", row.clone()), ("after", row)])).unwrap();
    let defaults = [0, 1, 2, 3].map(|field| avro.json["fields"][0]["type"]["fields"][field].get("default").cloned());
    assert_eq!(defaults, [Some(json!("NaN")), Some(json!(null)), None, Some(json!(f64::from(0.1_f32)))]);
}

#[test]
fn a_written_schema_becomes_explicit_types() {
    let avro = AvroSchema::from_json(json!({"type": "record", "name": "R", "fields": [
        {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}], "default": null},
        {"name": "mood", "type": {"type": "enum", "name": "Mood", "symbols": ["SAD"]}, "default": "SAD"},
        {"name": "any", "type": ["null", "int", {"type": "fixed", "name": "a.F", "size": 1}]},
    ]}));
    let any = record([("int", int().optional()), ("F", Schema::new(Type::Bytes).optional())]);
    let expected = record([
        ("at", Schema::new(Type::Timestamp { unit: TimeUnit::Micros, utc: true }).optional()),
        ("mood", Schema::new(Type::Enum(vec!["SAD".into()])).with_default(Value::text("SAD"))),
        ("any", any.named("io.confluent.connect.avro.Union").optional()),
    ]);
    assert_eq!(avro.unwrap().to_connect().unwrap(), expected.clone().named("R"));
    let value = Value::Record(vec![Value::Int(1), Value::text("SAD"), Value::Record(vec![Value::Int(2), Value::Null])]);
    assert_eq!(round_trip(&expected, &value), value);
}

#[test]
fn a_recursive_schema_has_no_connect_schema() {
    let list = json!({"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]});
    assert_refused(AvroSchema::from_json(list).unwrap().to_connect(), "field `next`: `Link` contains itself");
}

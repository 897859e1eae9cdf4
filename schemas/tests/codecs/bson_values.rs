//! BSON to and from Connect's values.

use lockgate_schemas::bson::{Bson, DocumentWriter, ElementType, JsonMode, write_value};
use lockgate_schemas::{Bytes, Field, Schema, TimeUnit, Type, Value, ValueError, json};

use crate::bson_json::{read, string, written};
use crate::{assert_refused, decimal, map, numeric, record};

fn converted(schema: Option<&Schema>, value: &Value) -> Result<String, ValueError> {
    let mut bytes = Vec::new();
    let kind = write_value(schema, value, &mut bytes)?;
    Ok(written(&Bson::new(kind, bytes.into()), JsonMode::Strict, false))
}

fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.map(|(key, value)| (Value::text(key), value)).into())
}

const MICROS: Type = Type::Timestamp { unit: TimeUnit::Micros, utc: true };

#[test]
fn accessors_take_only_their_own_type() {
    let value =
        read("{s: 'é', i: -1, l: NumberLong(2), d: 1.5, b: true, t: new Date(-5), old: BinData(2, 'AQ=='), s: 1}");
    let field = |name| value.get(name).unwrap().unwrap();
    assert_eq!((field("s").as_str(), field("i").as_str()), (Some("é"), None));
    assert_eq!(["i", "l", "d", "t"].map(|name| field(name).as_i64()), [Some(-1), Some(2), None, None]);
    assert_eq!((field("d").as_f64(), field("l").as_f64()), (Some(1.5), None));
    assert_eq!((field("b").as_bool(), field("t").as_millis()), (Some(true), Some(-5)));
    assert_eq!(field("old").binary(), Some((2, Bytes::from_static(&[1]))));
    assert_eq!(read("NumberDecimal('-inf')").as_decimal(), Some(Value::Double(f64::NEG_INFINITY)));
    assert_eq!(string(b"\xff").as_str(), None);
    assert_eq!((value.get("x"), value.elements().unwrap().count()), (Ok(None), 8));
    assert_refused(field("i").get("x"), "a BSON int has no fields");
}

#[test]
fn a_failed_push_leaves_the_document_whole() {
    let mut bytes = vec![7];
    let mut writer = DocumentWriter::new(&mut bytes);
    assert_refused(writer.push("a\0b", ElementType::Null, &[]), "field `a\\0b`: BSON allows no NUL");
    assert_refused(writer.push_with("a", |out| write_value(None, &Value::Absent, out)), "field `a`: ");
    writer.push("b", ElementType::Boolean, &[1]).unwrap();
    writer.finish();
    assert_eq!(bytes, b"\x07\x09\0\0\0\x08b\0\x01\0");
}

#[test]
fn scalars_take_the_types_that_mongo_kafka_gives_them() {
    let uuid = "00112233-4455-6677-8899-aabbccddeeff";
    for (ty, value, expected) in [
        (Type::Int8, Value::Int(-1), "-1"),
        (Type::Int64, Value::Int(1), r#"{"$numberLong": "1"}"#),
        (Type::Float32, Value::Float(0.1), "0.10000000149011612"),
        (Type::Bytes, Value::Bytes(Bytes::from_static(&[1])), r#"{"$binary": "AQ==", "$type": "00"}"#),
        (Type::Uuid, Value::text(uuid), &format!("\"{uuid}\"")),
        (Type::Json, Value::text("{}"), r#""{}""#),
        (Type::Date, Value::Int(-1), r#"{"$date": -86400000}"#),
        (Type::Time(TimeUnit::Millis), Value::Int(5), r#"{"$date": 5}"#),
        (MICROS, Value::Int(-5000), r#"{"$date": -5}"#),
        (numeric(5, 2).ty, decimal("-1.50"), r#"{"$numberDecimal": "-1.50"}"#),
        (numeric(5, 2).ty, Value::Double(f64::NAN), r#"{"$numberDecimal": "NaN"}"#),
        (Type::Json, Value::Bson(read("MinKey")), r#"{"$minKey": 1}"#),
    ] {
        assert_eq!(converted(Some(&Schema::new(ty)), &value).unwrap(), expected);
    }
}

#[test]
fn a_decimal_gains_or_loses_only_zeros() {
    let zeros = |count| "0".repeat(count);
    for (number, expected) in [
        (format!("1.5{}", zeros(40)), format!("1.5{}", zeros(32))),
        (format!("-1{}", zeros(40)), format!("-1.{}E+40", zeros(33))),
        ("1E6144".into(), format!("1.{}E+6144", zeros(33))),
        ("100E-6178".into(), "1E-6176".into()),
        ("0E9999".into(), "0E+6111".into()),
    ] {
        assert_eq!(converted(None, &decimal(&number)).unwrap(), format!(r#"{{"$numberDecimal": "{expected}"}}"#));
    }
    for number in [&"9".repeat(35), "1E6145", "1E-6177"] {
        assert_refused(converted(None, &decimal(number)), "round it, or use a string");
    }
}

#[test]
fn null_stays_null_and_a_union_is_its_branch() {
    let optional = |ty| Schema::new(ty).optional();
    let union = record([("int", optional(Type::Int32)), ("string", optional(Type::String))])
        .named("io.confluent.connect.avro.Union");
    let schema = record([
        ("note", optional(Type::String).with_default(Value::text("none"))),
        ("items", Schema::new(Type::Array(Box::new(union)))),
        ("labels", map(Type::String, Schema::new(Type::String))),
    ]);
    let items = [[Value::Int(1), Value::Null], [Value::Null, Value::text("a")], [Value::Null, Value::Null]];
    let items = Value::Array(items.map(|branches| Value::Record(branches.into())).into());
    let value = Value::Record(vec![Value::Null, items, object([("$date", Value::text("text"))])]);
    let expected = r#"{"note": null, "items": [1, "a", null], "labels": {"\u0024date": "text"}}"#;
    assert_eq!(converted(Some(&schema), &value).unwrap(), expected);
}

#[test]
fn json_with_no_schema_may_be_extended() {
    let value = object([
        ("n", Value::Int(1)),
        ("at", object([("$date", Value::text("2024-05-01T00:00:00Z"))])),
        ("bytes", object([("$binary", Value::text("AQ==")), ("$type", Value::text("80"))])),
        ("other", object([("$type", Value::text("Shop.Order"))])),
    ]);
    let expected = r#"{"n": {"$numberLong": "1"}, "at": {"$date": 1714521600000}, "bytes": {"$binary": "AQ==", "$type": "80"}, "other": {"$type": "Shop.Order"}}"#;
    assert_eq!(converted(None, &value).unwrap(), expected);
    assert_refused(
        converted(None, &object([("at", object([("$date", Value::text("May"))]))])),
        "field `at`: expected a date",
    );
}

#[test]
fn what_bson_cannot_hold_is_refused_by_name() {
    for (ty, value, expected) in [
        (MICROS, Value::Int(1001), "field `a`: a BSON date holds whole milliseconds"),
        (MICROS, Value::Int(Value::TIME_INFINITY), "cannot be infinity"),
        (Type::Date, Value::Int(Value::TIME_NEGATIVE_INFINITY), "cannot be -infinity"),
        (Type::String, Value::Unchanged, "field `a`: the database did not send"),
        (map(Type::Int32, Schema::new(Type::Bool)).ty, Value::Map(vec![(Value::Int(1), Value::Null)]), "string key"),
    ] {
        assert_refused(converted(Some(&record([("a", Schema::new(ty))])), &Value::Record(vec![value])), expected);
    }
}

#[test]
fn bson_is_shown_as_relaxed_json() {
    let id = read("{a: NumberLong(1), b: new Date(0)}");
    assert_eq!(id.describe(), r#"{"a": 1, "b": {"$date": "1970-01-01T00:00:00Z"}}"#);
    assert_eq!(string("é".repeat(1000)).describe().chars().count(), 201);
    let (field, value) = (Field::new("_id", Schema::new(Type::Json)), Value::Bson(id));
    assert_eq!(json::describe_key([(&field, &value)]), r#"_id={"a": 1,"b": {"$date": "1970-01-01T00:00:00Z"}}"#);
}

use lockgate_schemas::avro::{AvroSchema, Decoder, Encoder};
use lockgate_schemas::{Bytes, Value, ValueError};
use serde_json::{Value as Json, json};

use crate::{assert_refused, decimal};

fn schema(json: &Json) -> AvroSchema {
    AvroSchema::from_json(json.clone()).unwrap()
}

fn encode(json: &Json, value: &Value) -> Result<Vec<u8>, ValueError> {
    let mut out = Vec::new();
    Encoder::new(&schema(json)).encode(value, &mut out).map(|()| out)
}

fn decode(json: &Json, bytes: &[u8]) -> Result<Value, ValueError> {
    Decoder::new(&schema(json)).decode(&Bytes::copy_from_slice(bytes))
}

fn plain(json: &Json, value: &Value) -> String {
    let mut out = Vec::new();
    Decoder::new(&schema(json)).to_plain_json(&encode(json, value).unwrap().into(), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn logical(ty: &str, name: &str) -> Json {
    json!({"type": ty, "logicalType": name})
}

fn price() -> Json {
    json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2})
}

fn list() -> Json {
    json!({"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]})
}

#[test]
fn a_value_is_written_exactly_or_refused() {
    let fixed = json!({"type": "fixed", "name": "F", "size": 2});
    for (ty, value, expected) in [
        (json!("int"), Value::Int(1 << 31), "2147483648 does not fit in 32 bits"),
        (json!({"type": "int", "connect.type": "int8"}), Value::Int(-129), "8 bits"),
        (json!("float"), Value::Double(0.1), "would round 0.1"),
        (json!("double"), Value::Int(9_007_199_254_740_993), "would round"),
        (json!("double"), Value::Int(i64::MAX), "would round"),
        (price(), decimal("1.005"), "would round 1.005"),
        (price(), decimal("100"), "100.00 has 5 digits"),
        (price(), Value::Double(f64::NAN), "cannot hold NaN"),
        (price(), Value::Double(f64::NEG_INFINITY), "cannot hold -Infinity"),
        (price(), Value::Double(1.5), "expected decimal, found a double"),
        (logical("int", "date"), Value::Int(Value::TIME_INFINITY), "cannot be infinity"),
        (logical("long", "timestamp-micros"), Value::Int(Value::TIME_NEGATIVE_INFINITY), "cannot be -infinity"),
        (logical("int", "time-millis"), Value::Int(86_400_001), "not a time of day"),
        (logical("string", "uuid"), Value::text("0".repeat(32)), "not a UUID"),
        (json!({"type": "enum", "name": "E", "symbols": ["A"]}), Value::text("B"), "no symbol `B`"),
        (fixed, Value::Bytes(Bytes::from_static(b"abc")), "3 bytes do not fit"),
        (json!("string"), Value::Null, "null in a required string"),
        (json!("string"), Value::Int(1), "expected string, found an integer"),
        (json!(["null", "string"]), Value::Absent, "did not send this value"),
        (json!(["null", "string"]), Value::Unchanged, "unchanged large value"),
        (json!(["null", "int"]), Value::Unfit("{{1,2},{3,4}}".into()), "`{{1,2},{3,4}}`"),
        (json!(["int", "string"]), Value::Record(vec![Value::Int(1), Value::text("a")]), "exactly one"),
        (list(), Value::Record(vec![]), "0 values for 1 fields"),
        (list(), Value::Record(vec![Value::Null; 2]), "2 values for 1 fields"),
    ] {
        assert_refused(encode(&ty, &value), expected);
    }
    assert!(encode(&json!("int"), &Value::Unfit("é".repeat(10_000).into())).unwrap_err().message.len() < 400);
}

#[test]
fn an_error_has_the_path_and_leaves_the_buffer_alone() {
    let line = json!({"type": "record", "name": "Line", "fields": [{"name": "price", "type": price()}]});
    let order = json!({"type": "record", "name": "Order", "fields": [
        {"name": "id", "type": "long"}, {"name": "lines", "type": {"type": "array", "items": line}}]});
    let lines = ["1.5", "1.555"].map(|price| Value::Record(vec![decimal(price)]));
    let mut out = vec![7];
    let error =
        Encoder::new(&schema(&order)).encode_fields([Value::Int(1), Value::Array(lines.into())].iter(), &mut out);
    assert_eq!((error.unwrap_err().path.as_str(), out), ("lines[1].price", vec![7]));
}

#[test]
fn null_stays_null_beside_a_default() {
    let row = json!({"type": "record", "name": "R", "fields": [{"name": "label", "type": ["string", "null"], "default": "none"}]});
    let value = Value::Record(vec![Value::Null]);
    assert_eq!(encode(&row, &value).unwrap(), [2]);
    assert_eq!(decode(&row, &[2]).unwrap(), value);
}

#[test]
fn fixed_decimals_and_uuids_round_trip() {
    let fixed = json!({"type": "fixed", "name": "F", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 2});
    assert_eq!(encode(&fixed, &decimal("-1")).unwrap(), [0xff, 0xff, 0x9c]);
    assert_eq!(encode(&fixed, &decimal("1.28")).unwrap(), [0, 0, 0x80]);
    assert_eq!(decode(&fixed, &[0xff, 0xff, 0x9c]).unwrap(), decimal("-1.00"));
    let uuid = json!({"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"});
    let (text, bytes) = (Value::text("00010203-0405-0607-0809-0a0b0c0d0e0f"), (0..16).collect::<Vec<u8>>());
    assert_eq!(encode(&uuid, &text).unwrap(), bytes);
    assert_eq!(decode(&uuid, &bytes).unwrap(), text);
}

#[test]
fn a_general_union_is_a_record_with_one_branch_set() {
    let union = json!(["int", "null", "string"]);
    for (value, bytes, printed) in [
        (Value::Record(vec![Value::Int(1), Value::Null]), vec![0, 2], "1"),
        (Value::Null, vec![2], "null"),
        (Value::Record(vec![Value::Null, Value::text("a")]), vec![4, 2, b'a'], "\"a\""),
    ] {
        assert_eq!(encode(&union, &value).unwrap(), bytes);
        assert_eq!(decode(&union, &bytes).unwrap(), value);
        assert_eq!(plain(&union, &value), printed);
    }
}

#[test]
fn text_shares_the_input() {
    let bytes = Bytes::from(b"\x06abc".to_vec());
    let value = Decoder::new(&schema(&json!("string"))).decode(&bytes).unwrap();
    assert_eq!(value.as_str().unwrap().as_ptr(), bytes[1..].as_ptr());
}

#[test]
fn arrays_may_come_in_several_blocks_with_sizes() {
    let numbers = decode(&json!({"type": "array", "items": "int"}), &[3, 4, 2, 4, 2, 6, 0]).unwrap();
    assert_eq!(numbers, Value::Array([1, 2, 3].map(Value::Int).into()));
}

#[test]
fn damaged_data_is_refused() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
    let array = |items: Json| json!({"type": "array", "items": items});
    let endless = json!({"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]});
    for (ty, bytes, expected) in [
        (json!("string"), &huge[..], "ends too early"),
        (json!("string"), &[1], "negative"),
        (json!("string"), &[2, 0xff], "UTF-8"),
        (json!("long"), &[0xff; 11], "more than 64 bits"),
        (json!("long"), &[2, 0], "1 bytes follow"),
        (json!("int"), &huge, "32 bits"),
        (json!("boolean"), &[2], "no boolean"),
        (json!("double"), &[0; 7], "ends too early"),
        (json!(["null", "int"]), &[4], "no union branch 2"),
        (json!({"type": "enum", "name": "E", "symbols": ["A"]}), &[1], "no enum symbol -1"),
        (array(json!("null")), &huge, "far more values"),
        (array(json!({"type": "record", "name": "Empty", "fields": []})), &huge, "far more values"),
        (list(), &[2; 10_000], "levels deep"),
        (endless, &[], "levels deep"),
    ] {
        assert_refused(decode(&ty, bytes), expected);
    }
}

#[test]
fn plain_json_is_readable_and_exact() {
    let wide = json!({"type": "bytes", "logicalType": "decimal", "precision": 40, "scale": 10});
    let chain = Value::Record(vec![Value::Record(vec![Value::Null])]);
    for (ty, value, expected) in [
        (list(), chain, r#"{"next":{"next":null}}"#),
        (wide, decimal("-123456789012345678901234567890.0000000001"), "-123456789012345678901234567890.0000000001"),
        (json!("long"), Value::Int(9_007_199_254_740_993), "9007199254740993"),
        (json!("float"), Value::Float(0.1), "0.1"),
        (json!("double"), Value::Double(f64::NAN), r#""NaN""#),
        (json!("bytes"), Value::Bytes(Bytes::from_static(b"\xff\0")), r#""/wA=""#),
        (logical("int", "date"), Value::Int(-735_160), r#""-0043-03-15""#),
        (logical("int", "date"), Value::Int(2_145_042_905), r#""+5874897-12-31""#),
        (logical("int", "time-millis"), Value::Int(86_400_000), r#""24:00:00""#),
        (logical("long", "timestamp-micros"), Value::Int(-1), r#""1969-12-31T23:59:59.999999Z""#),
        (logical("long", "local-timestamp-nanos"), Value::Int(20_000_000), r#""1970-01-01T00:00:00.020""#),
        (
            json!({"type": "map", "values": ["null", "int"]}),
            Value::Map(vec![(Value::text("a\n"), Value::Int(1))]),
            r#"{"a\n":1}"#,
        ),
    ] {
        assert_eq!(plain(&ty, &value), expected);
    }
}

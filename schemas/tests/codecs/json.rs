use std::sync::Arc;

use lockgate_schemas::json::{Decoder, Encoder, Options, describe_key, write_plain};
use lockgate_schemas::{Bytes, Datum, Decimal, Field, Schema, Type, Value, ValueError};

use crate::{assert_refused, decimal, map, numeric, record};

const WITH_SCHEMAS: Options = Options { schemas: true, decimals_as_numbers: false };

fn encode(schema: &Schema, options: Options, value: &Value) -> Result<String, ValueError> {
    let mut out = Vec::new();
    Encoder::new(schema, options).unwrap().encode(value, &mut out).map(|()| String::from_utf8(out).unwrap())
}

fn decode(schemas: bool, text: &str) -> Result<Datum, ValueError> {
    Decoder::new(schemas).decode(&Bytes::copy_from_slice(text.as_bytes()))
}

fn typed(schema: &str, payload: &str) -> Result<Value, ValueError> {
    decode(true, &format!(r#"{{"payload": {payload}, "schema": {schema}}}"#)).map(|datum| datum.value)
}

fn plain(schema: Option<&Schema>, value: &Value) -> String {
    let mut out = Vec::new();
    write_plain(schema, value, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_message_has_kafkas_keys_in_its_order() {
    let schema = record([
        ("label", Schema::new(Type::String).optional().with_default(Value::text("none"))),
        ("price", numeric(4, 2)),
        ("a\u{1f}", map(Type::Int8, Schema::new(Type::Float32))),
    ]);
    let pairs = Value::Map(vec![(Value::Int(1), Value::Float(0.1))]);
    let value = Value::Record(vec![Value::Null, decimal("1.50"), pairs]);
    let expected = concat!(
        r#"{"schema":{"type":"struct","fields":[{"type":"string","optional":true,"default":"none","field":"label"},"#,
        r#"{"type":"bytes","optional":false,"name":"org.apache.kafka.connect.data.Decimal","version":1,"#,
        r#""parameters":{"scale":"2","connect.decimal.precision":"4"},"field":"price"},"#,
        r#"{"type":"map","keys":{"type":"int8","optional":false},"values":{"type":"float","optional":false},"#,
        r#""optional":false,"field":"a\u001F"}],"optional":false,"name":"t.Value"},"#,
        r#""payload":{"label":null,"price":"AJY=","a\u001F":[[1,0.1]]}}"#,
    );
    assert_eq!(encode(&schema.named("t.Value"), WITH_SCHEMAS, &value).unwrap(), expected);
    assert_eq!(decode(true, expected).unwrap().value, value);
}

#[test]
fn strings_and_floats_are_spelled_as_in_java() {
    for (ty, value, expected) in [
        (Type::String, Value::text("é😀/\u{1b}"), r#""é\uD83D\uDE00/\u001B""#),
        (Type::Float64, Value::Double(9_999_999.0), "9999999.0"),
        (Type::Float64, Value::Double(-1e7), "-1.0E7"),
        (Type::Float32, Value::Float(0.001), "0.001"),
        (Type::Float32, Value::Float(0.000_25), "2.5E-4"),
    ] {
        assert_eq!(encode(&Schema::new(ty), Options::default(), &value).unwrap(), expected);
    }
}

#[test]
fn numbers_keep_every_digit() {
    let long = "123456789012345678901234567890.123456789";
    let schema = record([("id", Schema::new(Type::Int64)), ("sum", numeric(39, 9).with_default(decimal(long)))]);
    let value = Value::Record(vec![Value::Int(9_007_199_254_740_993), decimal(long)]);
    let text = encode(&schema, Options { decimals_as_numbers: true, ..WITH_SCHEMAS }, &value).unwrap();
    assert!(text.ends_with(&format!(r#"{{"id":9007199254740993,"sum":{long}}}}}"#)), "{text}");
    let datum = decode(true, &text).unwrap();
    assert_eq!(datum.value, value);
    assert_eq!(datum.schema.unwrap().fields()[1].schema.default, Some(decimal(long)));
    for (text, expected) in [
        ("9007199254740993", Value::Int(9_007_199_254_740_993)),
        ("18446744073709551616", decimal("18446744073709551616")),
        ("1.10", Value::Double(1.1)),
        ("0.30000000000000004", Value::Double(0.1 + 0.2)),
        ("9007199254740993.0", decimal("9007199254740993.0")),
        ("1e400", decimal("1e400")),
        ("1e-400", decimal("1e-400")),
        (long, decimal(long)),
    ] {
        assert_eq!(decode(false, text).unwrap(), Datum { schema: None, value: expected }, "{text}");
    }
}

#[test]
fn nan_and_the_infinities_travel_as_strings() {
    for (number, name) in [(f64::NAN, "NaN"), (f64::INFINITY, "Infinity"), (f64::NEG_INFINITY, "-Infinity")] {
        for (ty, value) in [(Type::Float64, Value::Double(number)), (Type::Float32, Value::Float(number as f32))] {
            let text = encode(&Schema::new(ty), WITH_SCHEMAS, &value).unwrap();
            assert!(text.ends_with(&format!(r#""payload":"{name}"}}"#)), "{text}");
            assert_eq!(format!("{:?}", decode(true, &text).unwrap().value), format!("{value:?}"));
        }
    }
}

#[test]
fn what_the_format_cannot_hold_is_refused() {
    for (schema, value, expected) in [
        (numeric(5, 2), Value::Double(f64::NAN), "cannot hold NaN"),
        (Schema::new(Type::Date), Value::Int(Value::TIME_INFINITY), "cannot be infinity"),
        (Schema::new(Type::String).with_default(Value::text("none")), Value::Null, "null in a required string"),
        (Schema::new(Type::String).optional(), Value::Unchanged, "unchanged"),
    ] {
        let result = encode(&record([("f", schema)]), Options::default(), &Value::Record(vec![value]));
        assert_eq!(result.clone().unwrap_err().path, "f");
        assert_refused(result, expected);
    }
}

#[test]
fn only_an_omitted_field_takes_its_default() {
    let schema = r#"{"type":"struct","fields":[{"field":"a","type":"int8","optional":true,"default":5},
        {"field":"b","type":"int8","optional":true},{"field":"c","type":"int8"}]}"#;
    let row = |a, b| Value::Record(vec![a, b, Value::Int(3)]);
    assert_eq!(typed(schema, r#"{"c":3,"other":[{}]}"#).unwrap(), row(Value::Int(5), Value::Null));
    assert_eq!(typed(schema, r#"{"c":3,"b":2,"a":null}"#).unwrap(), row(Value::Null, Value::Int(2)));
    assert_refused(typed(schema, "{}"), "field `c`: the payload lacks");
    assert_refused(typed(schema, r#"{"c":null}"#), "field `c`: null in a required");
}

#[test]
fn bad_messages_are_refused_with_the_cause() {
    let rows = r#"{"type":"array","items":{"type":"struct","fields":[{"field":"n","type":"int8"}]}}"#;
    let price = r#"{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"1"}}"#;
    for (schema, payload, expected) in [
        (rows, r#"[{"n":1},{"n":128}]"#, "field `[1].n`: 128 does not fit in 8 bits"),
        (rows, r#"[{"n":1.5}]"#, "1.5 is not a valid int8"),
        (rows, r#"[{"n":"1"}]"#, "is not a valid int8"),
        (rows, "[7]", "field `[0]`: invalid type: integer `7`, expected an object"),
        (price, "1.25", "would round"),
        (price, "1e100000", "too large an exponent"),
        (price, r#""!""#, "not base64"),
        (r#"{"type":"float"}"#, "1e39", "not a valid float"),
        (r#"{"type":"string"}"#, r#""\ud800""#, "invalid JSON"),
        (r#"{"type":"int"}"#, "1", "unknown type `int`"),
        (r#"{"type":"array"}"#, "[]", "needs `items`"),
    ] {
        assert_refused(typed(schema, payload), expected);
    }
    for text in [r#"{"id":1}"#, r#"{"schema":null}"#, "[null,1]", "7", ""] {
        assert_refused(decode(true, text), "`schemas.enable` to false");
    }
    assert_refused(decode(false, "{} x"), "invalid JSON");
    assert_refused(decode(false, &("[".repeat(500) + &"]".repeat(500))), "levels deep");
    let deep = r#"{"type":"array","items":"#.repeat(500) + r#"{"type":"int8"}"# + &"}".repeat(500);
    assert_refused(typed(&deep, "[]"), "recursion limit");
    assert_refused(Decoder::new(false).decode(&Bytes::from_static(b"\0\xff")), "not UTF-8");
}

#[test]
fn one_schema_text_is_one_schema() {
    let mut decoder = Decoder::new(true);
    let mut decode = |text: &'static str| decoder.decode(&Bytes::from_static(text.as_bytes()));
    let first = decode(r#"{"schema":{"type":"int8"},"payload":1}"#).unwrap();
    let second = decode(r#"{"schema":{"type":"int8"},"payload":2}"#).unwrap();
    assert_refused(decode(r#"{"schema":{"type":"int8"},"payload":2,"more":3}"#), "unknown field `more`");
    assert_eq!(decode(r#"{"schema":{"type":"string"},"payload":"a"}"#).unwrap().value, Value::text("a"));
    let third = decode(r#"{ "payload": 3, "schema": {"type":"int8"} }"#).unwrap();
    assert_eq!([&first.value, &second.value, &third.value], [1, 2, 3].map(Value::Int).each_ref());
    assert!(
        [second, third].iter().all(|datum| Arc::ptr_eq(datum.schema.as_ref().unwrap(), first.schema.as_ref().unwrap()))
    );
    assert_eq!(decode(r#"{"schema":null,"payload":null}"#).unwrap(), Datum::default());
}

#[test]
fn schemaless_json_prints_as_it_was_read() {
    let text = r#"{"z":[1,-2.5,true,null,{}],"a\"":"é\n\u0000","big":123456789012345678901234567890}"#;
    assert_eq!(plain(None, &decode(false, text).unwrap().value), text);
}

#[test]
fn plain_json_embeds_documents_and_names_infinities() {
    let schema =
        record([("doc", Schema::new(Type::Json)), ("until", Schema::new(Type::Date)), ("zero", numeric(5, -2))]);
    let document = Value::text("{\"n\":\n9007199254740993}");
    let value = Value::Record(vec![document, Value::Int(Value::TIME_INFINITY), Value::Decimal(Decimal::new(0, -2))]);
    assert_eq!(plain(Some(&schema), &value), r#"{"doc":{"n":9007199254740993},"until":"infinity","zero":0}"#);
}

#[test]
fn a_described_key_is_short() {
    let fields = [Field::new("id", Schema::new(Type::Int32)), Field::new("kind", Schema::new(Type::String))];
    assert_eq!(describe_key(fields.iter().zip(&[Value::Int(7), Value::text("a")])), r#"id=7, kind="a""#);
    assert_eq!(describe_key(fields.iter().zip(&[Value::Absent])), "id=?");
    let long = Value::text("é".repeat(10_000));
    assert!(describe_key(std::iter::repeat((&fields[1], &long))).chars().count() <= 401);
}

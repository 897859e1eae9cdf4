use lockgate_schemas::{TimeUnit, Type, Value};
use serde_json::{Value as Json, json};

use crate::fixtures::*;

const MONEY: &str = "{type: bytes, logicalType: decimal, precision: 5, scale: 2}";
const MILLIS: &str = "{type: long, logicalType: timestamp-millis}";
const DATE: &str = "{type: int, logicalType: date}";
const UUID: &str = "{type: string, logicalType: uuid}";
const MOOD: &str = "{type: enum, name: Mood, symbols: [sad, glad]}";

fn convert(column: Type, field: &str, value: Value) -> Result<Json, String> {
    let mut publisher = Publisher::new(definition(&format!("{{x: {field}}}"), "[]"), table(&[("x", column)]));
    publisher.insert(&[value]).map(|record| record["x"].clone())
}

#[test]
fn exact_conversions_pass() {
    let uuid = "0e4e5c6a-1b2c-4d3e-8f90-a1b2c3d4e5f6";
    let ints = |values: &[i64]| Value::Array(values.iter().copied().map(Value::Int).collect());
    for (column, field, value, expected) in [
        (Type::Int16, "long", Value::Int(-5), json!(-5)),
        (Type::Int64, "int", Value::Int(i32::MIN.into()), json!(i32::MIN)),
        (Type::Int64, "double", Value::Int(1 << 52), json!(4_503_599_627_370_496.0)),
        (Type::Int32, MONEY, Value::Int(999), json!(999.0)),
        (Type::Float32, "double", Value::Float(0.5), json!(0.5)),
        (NUMERIC, MONEY, decimal("1.500"), json!(1.5)),
        (NUMERIC, "long", decimal("9007199254740993.0"), json!(9_007_199_254_740_993_i64)),
        (Type::Uuid, "string", text(uuid), json!(uuid)),
        (Type::String, UUID, text(uuid), json!(uuid)),
        (Type::Json, "string", text("null"), json!("null")),
        (Type::String, MOOD, text("glad"), json!("glad")),
        (Type::Enum(vec!["sad".into()]), "string", text("sad"), json!("sad")),
        (Type::Int64, "['null', double, int, string, long]", Value::Int(1 << 40), json!(1_i64 << 40)),
        (Type::Date, DATE, Value::Int(-1), json!("1969-12-31")),
        (Type::String, "{type: ['null', string], default: null}", Value::Null, Json::Null),
        (Type::String, "{type: [string, 'null'], default: x}", Value::Null, Json::Null),
        (array(Type::Int64), &format!("{{type: array, items: {MONEY}}}"), ints(&[1, 2]), json!([1.0, 2.0])),
    ] {
        let converted = convert(column, field, value).unwrap();
        assert!(
            converted == expected || expected.is_f64() && converted.as_f64() == expected.as_f64(),
            "{field}: {converted}"
        );
    }
    for (column, value) in [(MICROS, 86_400_000_000), (Type::Date, 1)] {
        assert!(
            convert(column, MILLIS, Value::Int(value)).unwrap().as_str().unwrap().starts_with("1970-01-02T00:00:00")
        );
    }
}

#[test]
fn a_value_that_would_change_is_a_misfit() {
    let time = "{type: long, logicalType: time-micros}";
    for (column, field, value, cause) in [
        (Type::Int64, "int", Value::Int(1 << 31), "32 bits"),
        (Type::Int64, "double", Value::Int((1 << 53) + 1), "exactly"),
        (Type::Int64, "double", Value::Int(i64::MAX), "exactly"),
        (Type::Float64, "float", Value::Double(0.1), "`float(x)`"),
        (NUMERIC, MONEY, decimal("1.005"), "`round(x, 2)`"),
        (NUMERIC, MONEY, decimal("1000"), "more than 5 digits"),
        (NUMERIC, MONEY, Value::Double(f64::NAN), "NaN"),
        (NUMERIC, "long", decimal("1.5"), "not an integer"),
        (MICROS, MILLIS, Value::Int(1001), "finer"),
        (MICROS, MILLIS, Value::Int(Value::TIME_INFINITY), "infinite"),
        (Type::Date, DATE, Value::Int(Value::TIME_NEGATIVE_INFINITY), "infinite"),
        (MICROS, "{type: long, logicalType: timestamp-nanos}", Value::Int(1 << 60), "range"),
        (Type::Time(TimeUnit::Micros), time, Value::Int(86_400_000_000), "range"),
        (Type::String, MOOD, text("Secret"), "symbols"),
        (Type::String, UUID, text("Secret"), "UUID"),
        (Type::String, "string", Value::Null, "null"),
        (Type::String, "{type: string, default: x}", Value::Null, "null"),
        (Type::String, "['null', string]", Value::Absent, "did not send column `x`"),
        (Type::Bytes, "{type: fixed, name: Two, size: 2}", Value::Bytes("Secret".into()), "x"),
        (array(Type::Int32), "{type: array, items: int}", Value::Array(vec![Value::Null]), "field `x[0]`"),
        (array(Type::Int32), "['null', {type: array, items: int}]", Value::Unfit("Secret".into()), "cannot carry"),
    ] {
        let misfit = convert(column, field, value).unwrap_err();
        assert_mentions(&misfit, &["things@2", "id=1", "x", cause]);
        assert!(!misfit.contains("Secret"), "{misfit}");
    }
}

#[test]
fn types_that_do_not_fit_are_refused_with_the_conversion_to_write() {
    for (column, field, advice) in [
        (Type::Int32, "string", "string(x)"),
        (Type::String, "int", "int(x)"),
        (NUMERIC, "double", "double(x)"),
        (Type::Float64, MONEY, "round(decimal(x), scale)"),
        (MICROS, "long", "epochMillis(x)"),
        (MICROS, DATE, "date(x)"),
        (Type::Int64, MILLIS, "timestampMillis(x)"),
        (Type::Json, "{type: map, values: string}", "json(x)"),
        (array(Type::String), "{type: array, items: int}", "int(x)"),
    ] {
        let message = refusal(definition(&format!("{{x: {field}}}"), "[]"), table(&[("x", column)]));
        assert_mentions(&message, &["field `x`", advice]);
    }
}

#[test]
fn literals_and_the_source_s_clock_fill_logical_types() {
    let fields = format!("{{price: {MONEY}, at: {{type: long, logicalType: timestamp-micros}}, cut: {MILLIS}}}");
    let chains = "[{steps: [{set: {price: 9.99, at: source.ts_ms, cut: timestampMillis(row.t)}}]}]";
    let value = Publisher::new(definition(&fields, chains), table(&[("t", MICROS)])).insert(&[Value::Int(-1)]).unwrap();
    assert_eq!(value["price"], 9.99);
    assert_mentions(&value.to_string(), &["2023-11-14T22:13:20.123", "1969-12-31T23:59:59.999"]);
    assert_mentions(&problems(definition("{x: int}", "[{steps: [{set: {x: null}}]}]")), &["field `x`", "not optional"]);
}

use std::sync::Arc;

use lockgate_schemas::{Datum, Decimal, Schema, TimeUnit, Type, Value};

use crate::fixtures::*;

const TIMESTAMP: Type = Type::Timestamp { unit: TimeUnit::Millis, utc: true };

fn one(schema: Schema, value: Value) -> Datum {
    Datum { schema: Some(Arc::new(schema)), value }
}

#[test]
fn a_cast_gives_what_java_does_or_fails() {
    for (json, to, expected) in [
        ("127", "int8", "127"),
        ("128", "int8", "!too large"),
        ("-2.9", "int32", "-2"),
        ("1e19", "int64", "!too large"),
        ("1e300", "float32", "!too large"),
        ("16777217", "float32", "16777216.0"),
        ("1e7", "string", r#""1.0E7""#),
        ("0.5", "boolean", "false"),
        ("true", "float64", "1.0"),
        (r#""+12""#, "int16", "12"),
        (r#""1.5""#, "int16", "!not a number"),
        (r#"" 1.5e2d ""#, "float64", "150.0"),
        (r#""NaN""#, "float64", r#""NaN""#),
        (r#""inf""#, "float64", "!not a number"),
        (r#""TRUE""#, "boolean", "true"),
        (r#""yes""#, "boolean", "!neither true nor false"),
        ("[1]", "string", "!can be cast"),
    ] {
        assert_outcome(json, &outcome(&format!("Cast$Value; spec={to}"), schemaless(json)), expected);
    }
    let decimal =
        |text| (Type::Decimal { precision: None, scale: None }, Value::Decimal(Decimal::parse(text).unwrap()));
    for ((ty, value), to, expected) in [
        (decimal("12.50"), "string", r#""12.50""#),
        (decimal("0.00000012"), "string", r#""1.2E-7""#),
        (decimal("-12.9"), "int8", "-12"),
        (decimal("9223372036854775808"), "int64", "!too large"),
        ((Type::Float64, Value::Double(f64::NAN)), "int32", "!NaN"),
        ((Type::Date, Value::Int(-1)), "string", r#""1969-12-31""#),
        ((Type::Date, Value::Int(19_000)), "int32", "19000"),
        ((Type::Time(TimeUnit::Millis), Value::Int(1500)), "string", r#""00:00:01.500Z""#),
        ((TIMESTAMP, Value::Int(-1)), "string", r#""1969-12-31T23:59:59.999Z""#),
        ((TIMESTAMP, Value::Int(Value::TIME_INFINITY)), "int64", "!infinite"),
        ((Type::Bytes, Value::Bytes(vec![255].into())), "string", r#""/w==""#),
        (
            (Type::Bytes, Value::Bytes("__debezium_unavailable_value".into())),
            "string",
            r#""__debezium_unavailable_value""#,
        ),
        ((Type::Bytes, Value::Bytes(vec![1].into())), "int8", "!only be cast to string"),
    ] {
        assert_outcome(expected, &outcome(&format!("Cast$Value; spec={to}"), one(Schema::new(ty), value)), expected);
    }
}

#[test]
fn an_error_names_the_field_and_not_its_value() {
    let error = outcome("Cast$Value; spec=pin:int32", schemaless(r#"{"pin":"hunter2"}"#));
    assert_eq!(error, "in the value: field `pin`: the text is not a number of that type");
}

#[test]
fn a_mask_fits_the_type() {
    let money = Type::Decimal { precision: None, scale: Some(2) };
    for (ty, json, replacement, expected) in [
        (Type::Bool, "true", "", "false"),
        (Type::Date, "9", "", r#""1970-01-01""#),
        (Type::Bytes, r#""AQ==""#, "", r#""""#),
        (money.clone(), r#""AQ==""#, "", "0.00"),
        (money, r#""AQ==""#, "1.5", "1.50"),
        (Type::Int8, "1", "300", "!too large"),
        (Type::Int8, "1", "***", "!the replacement is not"),
        (Type::Bool, "true", "x", "!only strings and numbers"),
    ] {
        let value = typed(structure([("x", Schema::new(ty))]), &format!(r#"{{"x":{json}}}"#));
        let masked = outcome(&format!("MaskField$Value; fields=x; replacement={replacement}"), value);
        assert_outcome(json, masked.trim_start_matches(r#"{"x":"#).trim_end_matches('}'), expected);
    }
}

#[test]
fn times_change_their_form() {
    let (long, text) = (Schema::new(Type::Int64), Schema::new(Type::String));
    let micros = long.clone().named("io.debezium.time.MicroTimestamp");
    for (schema, json, options, expected) in [
        (&long, "1700000000123", "Timestamp", r#""2023-11-14T22:13:20.123Z""#),
        (&long, "-1", "Date", r#""1969-12-31""#),
        (&long, "1700000000", "Time; unix.precision=seconds", r#""22:13:20""#),
        (&long, "9223372036854775806", "Date; unix.precision=seconds", "!too far"),
        (&micros, "1700000000123456", "Timestamp", r#""2023-11-14T22:13:20.123Z""#),
        (&micros, "86400000", "Date; unix.precision=milliseconds", r#""1970-01-02""#),
        (&micros, "9223372036825200000", "Timestamp", "!infinite"),
        (&Schema::new(TIMESTAMP), "1999", "unix; unix.precision=seconds", "1"),
        (&text, r#""2023-11-14""#, "unix; format=yyyy-MM-dd", "1699920000000"),
        (&text, r#""2023-11-14""#, "unix", "!set `format`"),
        (&Schema::new(Type::Int32), "1", "Date", "!only a string"),
    ] {
        let line = format!("TimestampConverter$Value; target.type={options}");
        assert_outcome(&line, &outcome(&line, typed(schema.clone(), json)), expected);
    }
}

#[test]
fn a_time_without_a_schema_is_still_known_as_one() {
    let dated = apply("TimestampConverter$Value; target.type=Date", record(schemaless("90000000"))).unwrap();
    assert_eq!(outcome("TimestampConverter$Value; target.type=string; format=d H", dated.value), r#""2 0""#);
}

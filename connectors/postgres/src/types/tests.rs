use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TEXT: PgType = PgType::Text(Syntax::Characters);
const INSTANT: PgType = PgType::Timestamp { digits: 6, utc: true };

fn array_of(element: PgType, delimiter: u8) -> PgType {
    PgType::Array { element: Arc::new(element), delimiter }
}

fn decimal(unscaled: i64, scale: i32) -> Value {
    Value::Decimal(Decimal::new(unscaled, scale))
}

#[test]
fn decodes_scalars_over_their_whole_range() {
    let wall_clock = PgType::Timestamp { digits: 6, utc: false };
    for (ty, text, expected) in [
        (PgType::Int64, "-9223372036854775808", Value::Int(i64::MIN)),
        (PgType::Float32, "-Infinity", Value::Float(f32::NEG_INFINITY)),
        (PgType::Numeric(Some((5, -2))), "12300", decimal(123, -2)),
        (PgType::Numeric(None), "1.500", decimal(1500, 3)),
        (PgType::Numeric(None), "Infinity", Value::Double(f64::INFINITY)),
        (PgType::Money { scale: 2 }, "-$92,233,720,368,547,758.08", decimal(i64::MIN, 2)),
        (PgType::Money { scale: 0 }, "$10.00", decimal(1000, 0)),
        (PgType::Bytea, "\\x00ff", Value::Bytes(vec![0, 255].into())),
        (PgType::Date, "4714-11-24 BC", Value::Int(-2_440_588)),
        (PgType::Date, "5874897-12-31", Value::Int(2_145_042_905)),
        (PgType::Date, "-infinity", Value::Int(Value::TIME_NEGATIVE_INFINITY)),
        (PgType::Time { digits: 6 }, "24:00:00", Value::Int(MICROS_PER_DAY)),
        (PgType::Time { digits: 6 }, "24:00:01", Value::Unfit("24:00:01".into())),
        (wall_clock.clone(), "1969-12-31 23:59:59.5", Value::Int(-500_000)),
        (wall_clock, "294276-12-31 23:59:59", Value::Unfit("294276-12-31 23:59:59".into())),
        (INSTANT, "0001-12-31 00:00:00+00 BC", Value::Int(-719_163 * MICROS_PER_DAY)),
        (INSTANT, "1970-01-01 05:30:00.000001+05:30", Value::Int(1)),
    ] {
        assert_eq!(ty.decode(text.into()), expected, "{text}");
    }
}

#[test]
fn an_array_tells_null_from_the_word_and_uses_its_delimiter() {
    let texts = array_of(TEXT, b',').decode(r#"{NULL,"NULL","","a\"b\\",é}"#.into());
    let words = ["NULL", "", "a\"b\\", "é"].map(Value::text);
    assert_eq!(texts, Value::Array([Value::Null].into_iter().chain(words).collect()));
    let boxes = array_of(PgType::unknown(), b';').decode("{(1,1),(0,0);(2,2),(1,1)}".into());
    assert_eq!(boxes, Value::Array(vec![Value::text("(1,1),(0,0)"), Value::text("(2,2),(1,1)")]));
    let nested = array_of(array_of(PgType::Int32, b','), b',').decode(r#"{"{1}","{}"}"#.into());
    assert_eq!(nested, Value::Array(vec![Value::Array(vec![Value::Int(1)]), Value::Array(vec![])]));
}

#[test]
fn an_array_of_another_shape_is_unfit() {
    for text in ["{{1,2},{3,4}}", "[3:4]={1,2}", "{1,x}", "{\"1}"] {
        assert_eq!(array_of(PgType::Int32, b',').decode(text.into()), Value::Unfit(text.into()));
    }
}

#[test]
fn a_default_is_its_constant_or_else_zero() {
    for (ty, expression, expected) in [
        (TEXT, "'it''s'::character varying(8)", Some(Value::text("it's"))),
        (TEXT, "'NULL'::text", Some(Value::text("NULL"))),
        (TEXT, "NULL::character varying", None),
        (TEXT, "('a'::text || 'b'::text)", Some(Value::text(""))),
        (PgType::Int64, "('-1'::integer)::bigint", Some(Value::Int(-1))),
        (PgType::Int32, "nextval('t_id_seq'::regclass)", Some(Value::Int(0))),
        (PgType::Bool, "true", Some(Value::Bool(true))),
        (PgType::Numeric(Some((5, 2))), "4.9", Some(decimal(490, 2))),
        (PgType::Money { scale: 2 }, "5", Some(decimal(500, 2))),
        (INSTANT, "CURRENT_TIMESTAMP", Some(Value::Int(0))),
        (INSTANT, "'1970-01-01 00:00:01+00'::timestamp with time zone", Some(Value::Int(1_000_000))),
        (PgType::Enum(Arc::new([])), "'G'::public.\"Rating\"", Some(Value::text("G"))),
        (PgType::Enum(Arc::new([])), "pick()", None),
    ] {
        assert_eq!(ty.default_value(expression), expected, "{expression}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoted_elements_come_back_as_they_were(items in prop::collection::vec(r#"[a"\\,{} é]{0,6}"#, 0..5)) {
        let quoted = items.iter().map(|item| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\"")));
        let text = format!("{{{}}}", quoted.collect::<Vec<_>>().join(","));
        let expected = Value::Array(items.into_iter().map(Value::text).collect());
        prop_assert_eq!(array_of(TEXT, b',').decode(text.into()), expected);
    }

    #[test]
    fn a_malformed_timestamp_is_unfit(text in r"[0-9]{0,9}-[0-9]{2}-[0-9]{2} [0-9]{0,12}:99:99\.[0-9]{0,8}[-+é]") {
        prop_assert_eq!(INSTANT.decode(text.as_str().into()), Value::Unfit(text.into()));
    }
}

#[test]
fn truncation_counts_as_java_does_and_splits_no_character() {
    let cut = |ty: PgType, text: &str| {
        ty.masked(&lockgate_debezium::masks::Mask::Truncate(3), &Declared::default()).decode(text.into())
    };
    for (text, kept) in [("größe", "grö"), ("äö", "äö"), ("a😀b", "a😀"), ("ab😀", "ab")] {
        assert_eq!(cut(PgType::Text(Syntax::Characters), text), Value::text(kept));
    }
    assert_eq!(cut(PgType::Bytea, "\\x01020304"), Value::Bytes(vec![1, 2, 3].into()));
    assert_eq!(cut(PgType::Int32, "12345"), Value::Int(12345));
}

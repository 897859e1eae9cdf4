use lockgate_connector::AnyPlugin;
use lockgate_connector::transform::{Record, Side};
use lockgate_schemas::{Datum, Value};

use crate::fixtures::*;

/// Each class that has sides, its options, and what it makes of a null key or value.
const SIDED: [(&str, &str, &str); 10] = [
    ("Cast", "; spec=id:string", "null"),
    ("ExtractField", "; field=id", "null"),
    ("Flatten", "", "null"),
    ("HeaderFrom", "; fields=id; headers=id; operation=move", "null"),
    ("HoistField", "; field=x", r#"{"x":null}"#),
    ("InsertField", "; topic.field=t", "null"),
    ("MaskField", "; fields=id", "null"),
    ("ReplaceField", "; exclude=id", "null"),
    ("SetSchemaMetadata", "; schema.name=x", "null"),
    ("TimestampConverter", "; field=id; target.type=Date", "null"),
];

const UNSIDED: [&str; 5] = [
    "RegexRouter; regex=.*; replacement=x",
    "TimestampRouter",
    "InsertHeader; header=a; value.literal=b",
    "DropHeaders; headers=a",
    "Filter",
];

fn nulls() -> [Datum; 2] {
    [Datum::default(), typed(order_schema(), "null")]
}

#[test]
fn every_transform_has_a_rule_for_null_keys_and_values() {
    for (class, options, expected) in SIDED {
        for (side, suffix) in [(Side::Key, "Key"), (Side::Value, "Value")] {
            for null in nulls() {
                let (line, mut record) = (format!("{class}${suffix}{options}"), record(schemaless(ORDER)));
                *record.side_mut(side) = null;
                let record = apply(&line, record).unwrap();
                assert_eq!((plain(record.side(side)).as_str(), record.headers.len()), (expected, 0), "{line}");
            }
        }
    }
    for null in nulls() {
        UNSIDED.iter().for_each(|line| assert_eq!(outcome(line, null.clone()), "null", "{line}"));
        assert!(outcome("ValueToKey; fields=id", null).contains("RecordIsTombstone"));
    }
    let transforms = lockgate_transforms::plugins().into_iter().filter(|it| matches!(it, AnyPlugin::Transform(_)));
    assert_eq!(transforms.count(), 2 * SIDED.len() + UNSIDED.len() + 1);
}

#[test]
fn a_record_with_neither_key_nor_value_stays_so() {
    let sided =
        SIDED.iter().flat_map(|(class, options, _)| ["Key", "Value"].map(|side| format!("{class}${side}{options}")));
    for line in sided.chain(["ValueToKey; fields=id".to_owned()]) {
        let record = apply(&line, Record::default()).unwrap();
        assert_eq!([record.key.value, record.value.value], [Value::Null, Value::Null], "{line}");
    }
}

#[test]
fn a_null_field_takes_its_default_only_when_asked_to() {
    for line in [
        "Cast$Value; spec=id:string",
        "ExtractField$Value; field=note",
        "Flatten$Value",
        "HeaderFrom$Value; fields=note; headers=note; operation=copy",
        "HeaderFrom$Value; fields=id; headers=id; operation=move",
        "InsertField$Value; topic.field=t",
        "MaskField$Value; fields=id",
        "ReplaceField$Value; exclude=id",
        "SetSchemaMetadata$Value; schema.name=x",
        "TimestampConverter$Value; field=id; target.type=Date",
        "ValueToKey; fields=note",
    ] {
        let has_default = |line: &str| {
            let record = apply(line, record(typed(order_schema(), ORDER))).unwrap();
            let headers = record.headers.iter().map(|header| header.datum().unwrap());
            headers.chain([record.key.clone(), record.value.clone()]).any(|datum| plain(&datum).contains("none"))
        };
        assert!(!has_default(line), "{line}");
        assert!(has_default(&format!("{line}; replace.null.with.default=true")), "{line}");
    }
}

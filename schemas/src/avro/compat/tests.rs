use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::Compatibility::{self, *};
use crate::avro::AvroSchema;

fn reasons(level: Compatibility, history: &[&Json], new: &Json) -> Vec<String> {
    let parse = |json: &Json| AvroSchema::from_json(json.clone()).unwrap();
    let history: Vec<_> = history.iter().map(|old| Arc::new(parse(old))).collect();
    level.check(&parse(new), &history).iter().map(ToString::to_string).collect()
}

fn record(name: &str, fields: &[(&str, Json)]) -> Json {
    let fields: Vec<_> = fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn with(mut json: Json, pointer: &str, key: &str, value: Json) -> Json {
    json.pointer_mut(pointer).unwrap()[key] = value;
    json
}

fn symbols(symbols: &[&str]) -> Json {
    json!({"type": "enum", "name": "E", "symbols": symbols})
}

fn logical(ty: &str, name: &str) -> Json {
    json!({"type": ty, "logicalType": name})
}

fn decimal(precision: u32, scale: u32) -> Json {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

/// Rows of old schema, new schema, whether new reads old, and whether old reads new.
fn assert_verdicts(cases: impl IntoIterator<Item = (Json, Json, bool, bool)>) {
    for (old, new, backward, forward) in cases {
        let verdicts = [Backward, Forward, Full].map(|level| reasons(level, &[&old], &new).is_empty());
        assert_eq!(verdicts, [backward, forward, backward && forward], "from {old} to {new}");
    }
}

#[test]
fn follows_avros_resolution_rules() {
    let one = || record("R", &[("a", json!("int"))]);
    let two = || record("R", &[("a", json!("int")), ("b", json!("int"))]);
    let renamed = || record("R", &[("z", json!("int"))]);
    let fixed = |name, size| json!({"type": "fixed", "name": name, "size": size});
    assert_verdicts([
        (json!("int"), json!("long"), true, false),
        (json!("long"), json!("float"), true, false),
        (json!("float"), json!("double"), true, false),
        (json!("string"), json!("bytes"), true, true),
        (json!("int"), json!("string"), false, false),
        (json!("int"), json!(["null", "long"]), true, false),
        (json!("int"), json!(["int"]), true, true),
        (json!(["int", "long"]), json!("double"), true, false),
        (json!(["null", "string"]), json!(["string", "null"]), true, true),
        (json!({"type": "map", "values": "int"}), json!({"type": "map", "values": "long"}), true, false),
        (json!({"type": "map", "values": "int"}), json!({"type": "array", "items": "int"}), false, false),
        (one(), two(), false, true),
        (one(), with(two(), "/fields/1", "default", json!(0)), true, true),
        (one(), renamed(), false, false),
        (one(), with(renamed(), "/fields/0", "aliases", json!(["a"])), true, false),
        (two(), with(renamed(), "/fields/0", "aliases", json!(["a", "b"])), false, false),
        (one(), with(one(), "", "namespace", json!("moved")), true, true),
        (one(), with(one(), "", "name", json!("S")), false, false),
        (one(), with(with(one(), "", "name", json!("S")), "", "aliases", json!(["R"])), true, false),
        (symbols(&["A", "B"]), symbols(&["B", "A"]), true, true),
        (symbols(&["A"]), symbols(&["A", "B"]), true, false),
        (with(symbols(&["A"]), "", "default", json!("A")), symbols(&["A", "B"]), true, true),
        (symbols(&["A"]), json!("string"), false, false),
        (fixed("F", 4), fixed("F", 8), false, false),
        (fixed("F", 4), with(fixed("G", 4), "", "aliases", json!(["F"])), true, false),
        (json!("bytes"), fixed("F", 4), false, false),
        (json!([one(), record("other.R", &[])]), json!([record("other.R", &[]), one()]), true, true),
        (decimal(10, 2), decimal(12, 2), true, true),
    ]);
}

#[test]
fn refuses_what_would_be_misread() {
    let millis = || logical("long", "timestamp-millis");
    assert_verdicts([
        (decimal(10, 2), decimal(10, 3), false, false),
        (decimal(10, 2), json!("string"), false, false),
        (millis(), logical("long", "timestamp-micros"), false, false),
        (millis(), logical("long", "local-timestamp-millis"), false, false),
        (logical("int", "time-millis"), logical("long", "time-micros"), false, false),
        (logical("int", "date"), millis(), false, false),
        (json!("long"), json!(["double", millis()]), false, false),
        (logical("string", "uuid"), json!("string"), true, false),
    ]);
}

#[test]
fn only_transitive_levels_look_past_the_latest_version() {
    let first = record("R", &[]);
    let last = record("R", &[("a", json!("int"))]);
    let between = with(last.clone(), "/fields/0", "default", json!(0));
    let passes = |history: [&Json; 2], new| Compatibility::ALL.map(|level| reasons(level, &history, new).is_empty());
    assert_eq!(passes([&first, &between], &last), [true, true, false, true, true, true, false]);
    assert_eq!(passes([&last, &between], &first), [true, true, true, true, false, true, false]);
    assert_eq!("full_Transitive".parse(), Ok(FullTransitive));
}

#[test]
fn names_each_field_once_with_who_breaks_and_the_mend() {
    let order = |kinds: &[&str], id: Json, last: &str, scale| {
        let lines = json!({"type": "array", "items": record("Line", &[("price", json!(["null", decimal(9, scale)]))])});
        record("Order", &[("id", id), ("kind", symbols(kinds)), ("lines", lines), (last, json!("int"))])
    };
    let old = order(&["A"], json!("int"), "gone", 2);
    let new = order(&["A", "B"], json!(["null", "int"]), "added", 3);
    let misread = "the type changed from decimal(9, 2) as bytes to decimal(9, 3) as bytes, so values would be misread";
    let expected = [
        "added: new readers cannot read old data: the field is new and has no default; give it a default",
        &format!("lines[].price: new readers cannot read old data: {misread}"),
        "gone: old readers cannot read new data: the field is gone",
        "id: old readers cannot read new data: the value may now be null",
        "kind: old readers cannot read new data: the enum gained B",
        &format!("lines[].price: old readers cannot read new data: {misread}"),
    ];
    let found = reasons(FullTransitive, &[&old, &old], &new);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    assert!(found.iter().zip(expected).all(|(found, start)| found.starts_with(start)), "{found:#?}");
}

#[test]
fn follows_references_and_cycles() {
    let row = |id| record("Row", &[("id", json!(id)), ("next", json!(["null", "Row"]))]);
    let old = record("R", &[("before", row("int")), ("after", json!("Row"))]);
    let moved = |id| record("R", &[("after", row(id)), ("before", json!("Row"))]);
    assert_verdicts([(old.clone(), moved("int"), true, true), (old, moved("long"), true, false)]);
}

#[test]
fn a_type_with_countless_paths_is_compared_once() {
    let doubling = |leaf| {
        let mut types = vec![record("T0", &[("leaf", json!(leaf))])];
        for level in 1..200 {
            let below = json!(format!("T{}", level - 1));
            types.push(record(&format!("T{level}"), &[("left", below.clone()), ("right", below)]));
        }
        json!(types)
    };
    let found = reasons(Full, &[&doubling("int")], &doubling("long"));
    assert!(found.len() == 1 && found[0].starts_with("leaf: old readers"), "{found:#?}");
}

#[test]
fn gives_up_on_unions_that_pair_up_beyond_reason() {
    let vast: Json = (0..3_000).map(|index| record(&format!("n{index}.R"), &[])).collect();
    assert!(reasons(Backward, &[&vast], &vast)[0].contains("too intricate"));
}

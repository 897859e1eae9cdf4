use std::sync::Arc;

use lockgate_transforms::{Contract, Contracts, link};
use serde_json::Value as Json;

use crate::fixtures::*;

fn with_examples(mut definition: Json, examples: &str) -> Json {
    definition["examples"] = yaml(examples);
    definition
}

fn failures(fields: &str, chains: &str, examples: &str) -> Vec<String> {
    let contract = Contract::parse(with_examples(definition(fields, chains), examples)).unwrap();
    contract.try_examples().iter().map(ToString::to_string).collect()
}

#[test]
fn each_example_has_the_columns_that_it_names() {
    let examples = "
- {row: {id: 1, full_name: Ada Lovelace}, expect: {id: 1, name: Ada Lovelace}}
- {row: {id: 1, full_name: Old, first_name: null, last_name: null}, expect: {name: Old}}
- {row: {id: 1, first_name: Ada, last_name: King}, expect: {name: Ada King}}
- {row: {id: 1, first_name: Ada, last_name: null}, expect: misfit, cause: '`last_name` is null'}";
    assert_eq!(failures("{name: string}", MIGRATION, examples), [""; 0]);
}

#[test]
fn a_failure_says_what_was_expected_and_what_came() {
    let chains = "[{steps: [{filter: row.id > 0}]}]";
    for (example, expected) in [
        (
            "row: {id: 1, name: A}, expect: {name: B}, name: plain",
            r#"(plain): field `name`: expected "B", but it is "A""#,
        ),
        ("row: {id: 1, name: A}, expect: {name: null}", "expected null, but"),
        ("row: {id: 1, name: '7'}, expect: {name: 7}", "expected 7, but"),
        ("row: {id: 1, name: A}, expect: {nmae: A}", "no field `nmae` (did you mean `name`?)"),
        ("row: {id: 0, name: A}, expect: {name: A}", "expected a record, but it is filtered"),
        ("row: {id: 1, name: A}, expect: filtered", "but it yields a record"),
        ("row: {id: 0, name: A}, expect: misfit", "expected a misfit, but it is filtered"),
        (
            "row: {id: 1, name: null}, expect: misfit, cause: too long",
            "says `too long`, but it is a misfit: field `name`",
        ),
        ("row: {id: 1, nam: A}, expect: misfit", "does not fit a table with these columns"),
        ("row: {id: 1.5, name: A}, types: {id: int}, expect: misfit", "`row`: field `id`: 1.5 is no value of its type"),
        ("document: {id: 1}, expect: misfit", "with an `_id`"),
    ] {
        assert_mentions(
            &failures("{name: string}", chains, &format!("[{{{example}}}]")).concat(),
            &["example 1", expected],
        );
    }
}

#[test]
fn columns_take_sql_types_which_hold_for_later_examples() {
    let fields = "
total: {type: bytes, logicalType: decimal, precision: 30, scale: 2}
at: {type: long, logicalType: timestamp-millis}
day: {type: int, logicalType: date}
opens: {type: long, logicalType: time-micros}
ratio: double
blob: bytes
tags: {type: array, items: string}
age: ['null', int]
either: [long, string]
home: {type: record, name: Home, fields: [{name: zip, type: int}, {name: rooms, type: {type: map, values: int}}]}";
    let row = r"id: 1, total: '12345678901234567890.5', day: 2024-02-29, opens: '09:30:00', ratio: 0.1, blob: '\x0102', tags: [a, b], age: null, either: x, home: {zip: 7, rooms: {a: 1, b: 2}}";
    let examples = format!(
        "
- types: {{total: 'numeric(30, 2)', at: timestamp(3) with time zone, day: date, opens: time, ratio: float8, blob: bytea}}
  row: {{{row}, at: '2024-02-29 13:00:00.5+01'}}
  expect: {{total: '12345678901234567890.50', at: '2024-02-29T12:00:00.500Z', day: 2024-02-29, opens: '09:30:00', ratio: 0.1,
           blob: AQI=, tags: [a, b], age: null, either: x, home: {{zip: 7, rooms: {{b: 2, a: 1}}}}}}
- {{row: {{{row}, at: '2024-02-29T12:00:00.000001'}}, expect: misfit, cause: '`at`'}}
- {{row: {{{row}, at: '2024-02-29T12:00:00Z'}}, expect: {{total: '12345678901234567890.51'}}}}
- {{row: {{{row}, at: '2024-02-29T12:00:00Z'}}, expect: {{home: {{rooms: {{a: 1, b: 3}}}}}}}}
- {{row: {{{row}, at: '2024-02-29T12:00:00Z'}}, expect: {{tags: [a]}}}}"
    );
    let failed = failures(fields, "[{steps: [{set: {home: json(row.home)}}]}]", &examples);
    assert_eq!(failed.len(), 3, "{failed:?}");
    assert_mentions(&failed.concat(), &["3: field `total`", "4: field `home.rooms.b`: expected 3", "5: field `tags`"]);
}

#[test]
fn documents_are_extended_json_and_updates_have_a_past() {
    let chains = "[{steps: [{rename: {_id: id}}, {set: {was: 'op == \"u\" ? before.n : 0'}}]}]";
    let examples = r#"
- document: {_id: {$oid: 65f1c0ffee0123456789abcd}, n: {$numberDecimal: '3'}}
  expect: {id: 65f1c0ffee0123456789abcd, n: 3, was: 0}
- {document: '{_id: "a", n: NumberLong(2)}', before: {_id: a, n: 1}, expect: {n: 2, was: 1}}
- {document: {_id: a, n: '2'}, expect: misfit, cause: BSON string}"#;
    assert_eq!(failures("{id: string, n: int, was: int}", chains, examples), [""; 0]);
}

#[test]
fn a_derived_version_takes_its_bases_records() {
    let base = definition("{at: {type: long, logicalType: timestamp-millis}, note: ['null', string]}", "null");
    let mut derived = definition("{day: string}", "[{steps: [{set: {day: string(date(row.at))}}]}]");
    (derived["version"], derived["from"]) = (1.into(), "things@2".into());
    let examples = "
- {row: {id: 1, at: '2024-02-29T12:00:00Z'}, expect: {day: 2024-02-29}}
- {row: {id: 1}, expect: misfit}";
    let parsed =
        [base, with_examples(derived, examples)].map(|definition| Arc::new(Contract::parse(definition).unwrap()));
    let mut all = Contracts::from(parsed.map(|contract| (("things".to_owned(), contract.version()), contract)));
    link(&mut all);
    let failed = all[&("things".to_owned(), 1)].try_examples();
    assert_eq!(Vec::from_iter(failed.iter().map(ToString::to_string)), ["example 2: `row`: field `at`: needs a value"]);
}

#[test]
fn examples_are_kept_but_are_no_part_of_what_rows_yield() {
    let plain = definition("{name: string}", "null");
    let with = Contract::parse(with_examples(plain.clone(), "[{row: {id: 1}, expect: filtered}]")).unwrap();
    assert_eq!(with.yield_fingerprint(), Contract::parse(plain).unwrap().yield_fingerprint());
    assert_eq!(Contract::parse(with.definition().clone()).unwrap().example_count(), 1);
}

#[test]
fn a_malformed_example_is_refused() {
    for (examples, expected) in [
        ("[7]", "example 1: needs either `row`"),
        ("[{input: {id: 1}, expect: filtered}]", "unknown key `input`"),
        ("[{row: {id: 1}, expect: dropped}]", "needs `expect`"),
        ("[{row: {id: 1}, expect: filtered, cause: x}]", "goes with `expect: misfit`"),
        ("[{row: {id: 1}, expect: filtered, types: {id: long}}]", "the type of `id` must be one of boolean"),
        ("[{row: {id: 1}, expect: filtered, op: d}]", "`op` is"),
        (&format!("[{}]", "{row: {}, expect: filtered},".repeat(257)), "at most 256"),
    ] {
        assert_mentions(&problems(with_examples(definition("{}", "null"), examples)), &[expected]);
    }
}

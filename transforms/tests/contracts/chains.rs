use lockgate_schemas::{Op, Type, Value};
use serde_json::json;

use crate::fixtures::*;

const NULL: Value = Value::Null;
const MIGRATION_BY_STEPS: &str = r#"
- steps:
    - when: has(row.first_name)
      set: {name: 'row.first_name + " " + row.last_name'}
    - when: '!has(row.first_name)'
      rename: {full_name: name}
"#;

#[test]
fn one_contract_spans_a_migration() {
    let ada = Ok(json!({"id": 1, "name": "Ada Lovelace"}));
    for chains in [MIGRATION, MIGRATION_BY_STEPS] {
        let publisher = |columns| Publisher::new(definition("{name: string}", chains), text_table(columns));
        let mut before = publisher(&["full_name"]);
        assert_eq!(before.insert(&[text("Ada Lovelace")]), ada);
        assert_mentions(&before.plan.set_aside().join("\n"), &["chain 1", "is set aside"]);

        let mut during = publisher(&["full_name", "first_name", "last_name"]);
        assert_eq!(during.insert(&[text("Ada Lovelace"), NULL, NULL]), ada);
        assert_eq!(during.insert(&[text("stale"), text("Ada"), text("Lovelace")]), ada);
        assert!(during.plan.set_aside().is_empty());

        let mut after = publisher(&["first_name", "last_name"]);
        assert_eq!(after.insert(&[text("Ada"), text("Lovelace")]), ada);
        assert_mentions(&after.plan.set_aside().join("\n"), &["no column `full_name`"]);
        assert_mentions(&after.insert(&[NULL, NULL]).unwrap_err(), &["things@2", "id=1", "chain"]);
    }
}

#[test]
fn an_error_never_falls_through_and_shows_no_private_value() {
    let table = text_table(&["full_name", "first_name", "last_name"]);
    let mut publisher = Publisher::new(definition("{name: string}", MIGRATION), table);
    let misfit = publisher.insert(&[text("Secret One"), text("Secret"), NULL]).unwrap_err();
    assert_mentions(&misfit, &["things@2", "field `name`", "id=1", "column `last_name` is null"]);
    assert!(!misfit.contains("Secret"), "{misfit}");

    let chains = "[{when: 'int(row.a) > 0'}, {}]";
    let misfit = Publisher::new(definition("{}", chains), text_table(&["a"])).insert(&[text("Secret")]).unwrap_err();
    assert_mentions(&misfit, &["chain 1, when", "int("]);
    assert!(!misfit.contains("Secret"), "{misfit}");
}

#[test]
fn only_the_schema_s_fields_leave() {
    let chains = "[{steps: [{set: {copy: row.ssn}}]}]";
    let mut publisher = Publisher::new(definition("{name: string}", chains), text_table(&["ssn", "name"]));
    assert_eq!(publisher.insert(&[text("078-05"), text("Ada")]), Ok(json!({"id": 1, "name": "Ada"})));
    let unfit = Value::Unfit("{{1},{2}}".into());
    assert!(publisher.insert(&[unfit, text("Ada")]).is_ok(), "a column that no field uses may hold anything");
}

#[test]
fn no_chain_left_says_why_each_was_set_aside() {
    let message =
        refusal(definition("{name: string}", MIGRATION), text_table(&["ful_name", "frist_name", "last_name"]));
    assert_mentions(
        &message,
        &[
            "things@2 does not fit shop.public.things",
            "chain 1 is set aside: the table has no column `first_name` (did you mean `frist_name`?)",
            "chain 2 is set aside: the table has no column `full_name` (did you mean `ful_name`?)",
        ],
    );
}

#[test]
fn a_type_error_counts_only_where_all_columns_exist() {
    let chains = "[{when: 'row.id + \"x\" == \"\" || has(row.extra)'}, {}]";
    assert_eq!(Publisher::new(definition("{}", chains), text_table(&[])).plan.set_aside().len(), 1);
    let message = refusal(definition("{}", chains), text_table(&["extra"]));
    assert_mentions(&message, &["chain 1, when", "`+` does not apply to int and string"]);
}

#[test]
fn a_default_fills_nothing() {
    let fields = "{email: {type: ['null', string], default: null}}";
    let message = refusal(definition(fields, "[]"), text_table(&["e_mail"]));
    assert_mentions(&message, &["no column or step fills the field `email` (did you mean `e_mail`?)"]);

    let chains = "[{steps: [{when: has(row.a), set: {email: row.a}}]}]";
    let mut publisher = Publisher::new(definition(fields, chains), text_table(&["a"]));
    assert_mentions(&publisher.insert(&[NULL]).unwrap_err(), &["field `email`: no step fills it"]);

    let chains = "[{when: has(row.a)}, {steps: [{set: {email: null}}]}]";
    let mut publisher = Publisher::new(definition(fields, chains), text_table(&["a"]));
    assert_mentions(&publisher.insert(&[text("x")]).unwrap_err(), &["field `email`: no step fills it"]);
    assert_eq!(publisher.insert(&[NULL]), Ok(json!({"id": 1, "email": null})));
}

#[test]
fn the_step_for_a_renamed_column_is_told_and_fits() {
    let told = |chains, columns: &[&str]| refusal(definition("{email: string}", chains), text_table(columns));
    let chains = "[{steps: [{rename: {email_address: email}}]}]";
    assert_mentions(&told("[]", &["password", "email_address"]), &[&format!("`chains: {chains}`")]);
    let mut publisher = Publisher::new(definition("{email: string}", chains), text_table(&["email_address"]));
    assert_eq!(publisher.insert(&[text("a")]), Ok(json!({"id": 1, "email": "a"})));

    assert_mentions(&told("[{steps: [{filter: row.id > 0}]}]", &["e_mail"]), &["the step `rename: {e_mail: email}`"]);
    for columns in [&["password"][..], &["email_hash", "email_salt"]] {
        assert_mentions(&told("[]", columns), &["rename: {NEW_NAME: email}"]);
    }
}

#[test]
fn a_column_that_is_in_use_is_not_offered_for_a_missing_one() {
    let joined = "[{steps: [{set: {name: row.first_name + row.last_name}}]}]";
    for (fields, chains) in [("{first_name: string, last_name: string}", "[]"), ("{name: string}", joined)] {
        let message = refusal(definition(fields, chains), text_table(&["first_name", "family"]));
        assert!(message.contains("`last_name`") && !message.contains("`first_name`"), "{message}");
    }
}

#[test]
fn a_renamed_column_is_followed_by_a_chain_without_when() {
    let chains = "[{}, {steps: [{rename: {title: name}}]}]";
    for column in ["name", "title"] {
        let mut publisher = Publisher::new(definition("{name: string}", chains), text_table(&[column]));
        assert_eq!(publisher.insert(&[text("x")]), Ok(json!({"id": 1, "name": "x"})));
    }
}

#[test]
fn each_step_sees_those_before_it() {
    let chains = "
- steps:
    - rename: {a: b, b: a, c: d}
    - set: {a: row.a + '1', e: row.a + row.c + row.d}
    - when: row.a == 'B1'
      set: {b: row.b.lowerAscii()}";
    let fields = "{a: string, b: string, d: string, e: string}";
    let mut publisher = Publisher::new(definition(fields, chains), text_table(&["a", "b", "c"]));
    let value = publisher.insert(&[text("A"), text("B"), text("C")]);
    assert_eq!(value, Ok(json!({"id": 1, "a": "B1", "b": "a", "d": "C", "e": "BCC"})));

    let moved = definition("{a: string, b: string}", "[{steps: [{rename: {a: b}}]}]");
    assert_mentions(&refusal(moved, text_table(&["a"])), &["fills the field `a`"]);
}

#[test]
fn a_guard_that_cannot_be_judged_never_lets_a_row_by() {
    for step in ["{filter: '!has(row.hiden)'}", "{when: row.hiden == 'y', set: {name: '\"***\"'}}"] {
        let message =
            refusal(definition("{name: string}", &format!("[{{steps: [{step}]}}]")), text_table(&["name", "hidden"]));
        assert_mentions(&message, &["`hiden` (did you mean `hidden`?)"]);
    }
    let chains = "[{steps: [{when: has(row.hidden), set: {name: row.alias}}]}]";
    let mut publisher = Publisher::new(definition("{name: string}", chains), text_table(&["name", "hidden"]));
    assert_mentions(&publisher.insert(&[text("Ada"), text("y")]).unwrap_err(), &["no column `alias`"]);
}

const ADDRESS: &str = "{type: record, name: Address, fields: [
    {name: city, type: string}, {name: zip, type: ['null', int], default: null}]}";

#[test]
fn dotted_paths_fill_nested_records() {
    let fields = format!("{{address: {ADDRESS}}}");
    let columns = || table(&[("town", Type::String), ("code", Type::Int32), ("a.b", Type::String)]);
    let values = [text("Leeds"), Value::Int(7), text("York")];
    for (steps, city) in [
        ("{rename: {town: address.city}}, {set: {address.zip: row.code}}", "Leeds"),
        ("{rename: {a.b: address.city, code: address.zip}}", "York"),
        ("{set: {address: '{\"city\": row[\"a.b\"], \"zip\": row.code}'}}", "York"),
    ] {
        let mut publisher = Publisher::new(definition(&fields, &format!("[{{steps: [{steps}]}}]")), columns());
        assert_eq!(publisher.insert(&values), Ok(json!({"id": 1, "address": {"city": city, "zip": 7}})));
    }
    let partial = definition(&fields, "[{steps: [{rename: {town: address.city}}]}]");
    assert_mentions(&refusal(partial, columns()), &["fills the field `address.zip`"]);
}

#[test]
fn json_fills_nested_records_by_name() {
    let fields = format!("{{address: ['null', {ADDRESS}]}}");
    let publisher = |steps: &str| {
        Publisher::new(definition(&fields, &format!("[{{steps: [{steps}]}}]")), table(&[("doc", Type::Json)]))
    };
    let mut whole = publisher("{set: {address: json(row.doc)}}");
    let value = whole.insert(&[text(r#"{"city": "Leeds", "private": 1}"#)]);
    assert_eq!(value, Ok(json!({"id": 1, "address": {"city": "Leeds", "zip": null}})));
    assert_eq!(whole.insert(&[NULL]), Ok(json!({"id": 1, "address": null})));
    assert_mentions(&whole.insert(&[text("{}")]).unwrap_err(), &["field `address.city`", "no default"]);
    assert_mentions(
        &whole.insert(&[text(r#"{"city": 5}"#)]).unwrap_err(),
        &["field `address.city`", "not of the field's type"],
    );

    let mut amended = publisher("{rename: {doc.home: address}}, {set: {address.city: row.address.town}}");
    let value = amended.insert(&[text(r#"{"home": {"town": "York", "zip": 7}}"#)]);
    assert_eq!(value, Ok(json!({"id": 1, "address": {"city": "York", "zip": 7}})));
}

#[test]
fn before_needs_whole_old_rows() {
    let fields = "{was: ['null', string], fresh: boolean}";
    let chains = "[{steps: [{set: {was: 'has(before.a) ? before.a : null', fresh: before == null}}]}]";
    assert_mentions(&refusal(definition(fields, chains), text_table(&["a"])), &["`before`", STATEMENT]);
    let mut publisher = Publisher::new(definition(fields, chains), with_old_rows(text_table(&["a"])));
    assert_eq!(publisher.insert(&[text("x")]), Ok(json!({"id": 1, "was": null, "fresh": true})));
    let (_, records) = publisher.apply(Op::Update, row(1, &[text("x")]), row(1, &[text("y")])).unwrap();
    assert_eq!(records[0][1], json!({"id": 1, "was": "x", "fresh": false}));
}

use lockgate_schemas::{Op, Table, Value};
use lockgate_transforms::Applied::{Filtered, Written};
use lockgate_transforms::Contract;
use serde_json::json;

use crate::fixtures::*;

#[test]
fn events_need_no_unique_key_and_no_old_rows_and_get_no_tombstones() {
    let chains = "[{when: op == 'u', steps: [{set: {name: row.name + '!'}}]}, {steps: [{filter: row.name != 'no'}]}]";
    let definition = amended(definition("{name: string}", chains), "{kind: events, key: [name]}");
    let keyless = Table { key: vec![], unique_keys: vec![], old_columns: vec![], ..text_table(&["name"]) };
    let mut things = Publisher::new(definition, keyless);
    let event = |id, name| Ok((Written, json!([[{"name": name}, {"id": id, "name": name}]])));
    assert_eq!(things.apply(Op::Create, None, row(1, &[text("a")])), event(1, "a"));
    assert_eq!(things.apply(Op::Update, row(1, &[text("a")]), row(2, &[text("b")])), event(2, "b!"));
    assert_eq!(things.apply(Op::Create, None, row(3, &[text("no")])), Ok((Filtered, json!([]))));
    assert_eq!(things.apply(Op::Delete, row(2, &[text("b")]), None), Ok((Filtered, json!([]))));
    assert_mentions(&things.insert(&[Value::Null]).unwrap_err(), &["a row of shop.public.things", "null"]);
}

#[test]
fn the_normal_form_keeps_the_kind_and_a_missing_key() {
    let changes = "{kind: Events, key: null, materialize: 'false', on_misfit: dead_letter, from: things@v3}";
    let normal = Contract::parse(amended(definition("{}", "[]"), changes)).unwrap().definition().clone();
    let again = Contract::parse(normal.clone()).unwrap();
    assert_eq!((again.definition(), &normal["on_misfit"]), (&normal, &json!("dead-letter")));
    assert_eq!((again.is_events(), again.materialize(), again.base()), (true, false, Some(("things", 3))));
}

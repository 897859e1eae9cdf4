use std::collections::BTreeMap;

use lockgate_schemas::{Op, Table, Type, Value};
use lockgate_transforms::Applied::{Filtered, RowGone, Written};
use serde_json::json;

use crate::fixtures::*;

const VISIBLE: &str = "[{steps: [{filter: 'row.status != \"hidden\"'}]}]";

#[test]
fn a_delete_evaluates_only_the_key() {
    let chains = "[{when: 'row.status == \"new\"', steps: [{set: {size: size(row.status)}}]}]";
    let mut publisher = Publisher::new(definition("{size: int}", chains), text_table(&["status"]));
    assert_eq!(publisher.apply(Op::Delete, row(7, &[Value::Absent]), None), Ok((Written, json!([[{"id": 7}, null]]))));
}

#[test]
fn a_changed_key_gets_a_tombstone_first() {
    let mut publisher = Publisher::new(definition("{status: string}", "[]"), text_table(&["status"]));
    let moved = publisher.apply(Op::Update, row(1, &[Value::Absent]), row(2, &[text("a")]));
    assert_eq!(moved, Ok((Written, json!([[{"id": 1}, null], [{"id": 2}, {"id": 2, "status": "a"}]]))));
    for before in [None, row(2, &[Value::Absent])] {
        let kept = publisher.apply(Op::Update, before, row(2, &[text("b")]));
        assert_eq!(kept, Ok((Written, json!([[{"id": 2}, {"id": 2, "status": "b"}]]))));
    }
    assert!(publisher.apply(Op::Update, row(2, &[Value::Absent]), row(3, &[Value::Null])).is_err());
}

#[test]
fn the_key_is_one_to_one_with_a_unique_key() {
    let keyed =
        |expression: &str| definition("{id: string}", &format!("[{{steps: [{{set: {{id: '{expression}'}}}}]}}]"));
    let mut publisher = Publisher::new(keyed("\"c-\" + string(row.id)"), text_table(&[]));
    assert_eq!(publisher.apply(Op::Delete, row(7, &[]), None), Ok((Written, json!([[{"id": "c-7"}, null]]))));
    for lossy in ["string(row.id / 2)", "row.email.lowerAscii()", "string(row.id) + row.email", "op", "\"x\""] {
        assert_mentions(&refusal(keyed(lossy), text_table(&["email"])), &["key field `id` must come from one column"]);
    }
    assert_mentions(&refusal(keyed("row.email"), text_table(&["email"])), &["(`email`)", "no unique", "has (`id`)"]);

    let unique_email = || Table { unique_keys: vec![vec![0], vec![1]], ..text_table(&["email"]) };
    assert_mentions(&refusal(keyed("row.email"), unique_email()), &["old `email`", STATEMENT]);
    let mut publisher = Publisher::new(keyed("row.email"), with_old_rows(unique_email()));
    let changed = publisher.apply(Op::Update, row(1, &[text("a")]), row(1, &[text("b")]));
    assert_eq!(changed, Ok((Written, json!([[{"id": "a"}, null], [{"id": "b"}, {"id": "b"}]]))));

    let keyless = Table { key: vec![], unique_keys: vec![], ..with_old_rows(text_table(&[])) };
    assert_mentions(&refusal(definition("{}", "[]"), keyless), &["give it a primary key"]);
}

#[test]
fn the_key_is_alike_in_every_chain() {
    let two_keys = || Table { unique_keys: vec![vec![0], vec![1]], ..with_old_rows(table(&[("other", Type::Int64)])) };
    let alike = "[{when: row.other > 0, steps: [{set: {id: row.id}}]}, {}]";
    assert!(Publisher::try_new(definition("{}", alike), two_keys()).is_ok());
    let unlike = definition("{}", "[{when: row.other > 0, steps: [{rename: {other: id}}]}, {}]");
    assert_mentions(&refusal(unlike, two_keys()), &["`id` must be made alike in chain 1 and chain 2"]);
}

#[test]
fn a_row_that_stops_passing_gets_one_tombstone() {
    assert_mentions(&refusal(definition("{}", VISIBLE), text_table(&["status"])), &["`filter`", "`status`", STATEMENT]);
    let mut publisher = Publisher::new(definition("{}", VISIBLE), with_old_rows(text_table(&["status"])));
    let (shown, hidden) = (|| row(1, &[text("shown")]), || row(1, &[text("hidden")]));
    let (nothing, tombstone) = (Ok((Filtered, json!([]))), Ok((Filtered, json!([[{"id": 1}, null]]))));
    assert_eq!(publisher.apply(Op::Read, None, hidden()), nothing);
    assert_eq!(publisher.apply(Op::Create, None, hidden()), nothing);
    assert_eq!(publisher.apply(Op::Update, hidden(), hidden()), nothing);
    assert_eq!(publisher.apply(Op::Update, shown(), hidden()), tombstone);
    assert_eq!(publisher.apply(Op::Update, shown(), row(2, &[text("hidden")])), tombstone);
    for unjudged in [None, row(1, &[Value::Absent])] {
        assert_eq!(publisher.apply(Op::Update, unjudged, hidden()), tombstone);
    }
}

#[test]
fn changes_from_before_the_replica_identity_was_widened_still_get_their_tombstones() {
    let mut publisher = Publisher::for_stream(definition("{}", VISIBLE), text_table(&["status"]));
    for before in [None, row(1, &[Value::Absent])] {
        let hidden = publisher.apply(Op::Update, before, row(1, &[text("hidden")]));
        assert_eq!(hidden, Ok((Filtered, json!([[{"id": 1}, null]]))));
    }
}

#[test]
fn a_filter_on_the_key_needs_no_old_rows() {
    let mut publisher = Publisher::new(definition("{id: int}", "[{steps: [{filter: row.id < 100}]}]"), text_table(&[]));
    assert_eq!(publisher.apply(Op::Update, None, row(100, &[])), Ok((Filtered, json!([]))));
    assert_eq!(publisher.apply(Op::Update, row(1, &[]), row(100, &[])), Ok((Filtered, json!([[{"id": 1}, null]]))));
    assert_eq!(publisher.apply(Op::Delete, row(1 << 40, &[]), None), Ok((Filtered, json!([]))));

    let by_when = definition("{}", "[{when: has(row.a), steps: [{filter: row.id < 100}]}, {}]");
    assert_mentions(&refusal(by_when, text_table(&["a"])), &["old `a`", STATEMENT]);
}

#[test]
fn an_update_whose_row_is_gone_is_left_out_but_frees_its_old_key() {
    let mut publisher = Publisher::new(definition("{body: ['null', string]}", "[]"), text_table(&["body", "unused"]));
    let gone = |id| row(id, &[Value::Unchanged, Value::Null]);
    assert_eq!(publisher.apply(Op::Update, None, gone(1)), Ok((RowGone, json!([]))));
    let moved = publisher.apply(Op::Update, row(1, &[Value::Absent, Value::Absent]), gone(2));
    assert_eq!(moved, Ok((RowGone, json!([[{"id": 1}, null]]))));
    assert_eq!(publisher.apply(Op::Update, None, row(1, &[text("x"), Value::Unchanged])).unwrap().0, Written);
    let (_, records) = publisher.apply(Op::Update, row(1, &[text("old"), Value::Null]), gone(1)).unwrap();
    assert_eq!(records[0][1]["body"], "old");
}

#[test]
fn the_compacted_records_equal_the_rows_that_pass() {
    let mut publisher = Publisher::new(definition("{status: string}", VISIBLE), with_old_rows(text_table(&["status"])));
    let (mut rows, mut topic) = (BTreeMap::new(), BTreeMap::new());
    let mut random = seeded(7);
    for _ in 0..2000 {
        let (id, other_id) = (random(8) as i64, random(8) as i64);
        let status = ["hidden", "new", "old"][random(3)];
        let before = rows.remove(&id).and_then(|status| row(id, &[text(status)]));
        let id = if rows.contains_key(&other_id) { id } else { other_id };
        let op = if before.is_none() { Op::Create } else { [Op::Update, Op::Update, Op::Delete][random(3)] };
        let after = row(id, &[text(status)]).filter(|_| op != Op::Delete);
        rows.extend(after.as_ref().map(|_| (id, status)));
        for record in publisher.apply(op, before, after).unwrap().1.as_array().unwrap() {
            let id = record[0]["id"].as_i64().unwrap();
            match record[1]["status"].as_str() {
                Some(status) => topic.insert(id, status.to_owned()),
                None => topic.remove(&id),
            };
        }
        let passing = rows.iter().filter(|(_, status)| **status != "hidden");
        assert_eq!(topic, passing.map(|(id, status)| (*id, status.to_string())).collect());
    }
}

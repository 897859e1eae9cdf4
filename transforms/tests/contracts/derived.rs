use std::collections::BTreeMap;

use lockgate_schemas::{Op, Type, Value};
use lockgate_transforms::Applied::Written;
use serde_json::{Value as Json, json};

use crate::fixtures::*;

fn from(base: u32, number: u32, fields: &str, steps: &str) -> Json {
    let definition = definition(fields, &format!("[{{steps: [{steps}]}}]"));
    amended(definition, &format!("{{version: {number}, from: things@{base}}}"))
}

fn base(fields: &str, steps: &str) -> Json {
    amended(definition(fields, &format!("[{{steps: [{steps}]}}]")), "{version: 9}")
}

#[test]
fn compacting_a_chain_of_versions_leaves_the_rows_that_pass_every_filter() {
    let all = linked(&[
        from(2, 1, "{id: string, c: long}", "{filter: row.b % 5 != 0}, {set: {c: row.b + 1, id: string(row.id)}}"),
        from(9, 2, "{b: long}", "{filter: row.a % 3 != 0}, {rename: {a: b}}"),
        base("{a: long}", "{filter: row.x % 2 != 0}, {rename: {x: a}}"),
    ]);
    let first = version(&all, 1);
    assert_eq!((first.from(), first.base()), ("shop.public.things", Some(("things", 2))));
    assert_eq!(Vec::from_iter(first.columns_used().unwrap()), ["id", "x"]);
    let mut things = Publisher::of(first, with_old_rows(table(&[("x", Type::Int64)]))).unwrap();
    let (mut random, mut rows, mut topic) = (seeded(7), BTreeMap::new(), BTreeMap::new());
    let as_row = |id, x| row(id, &[Value::Int(x)]);
    for _ in 0..2000 {
        let (id, other, x) = (random(12) as i64, random(12) as i64, random(30) as i64);
        let before = rows.remove(&id).and_then(|old| as_row(id, old));
        let id = if before.is_some() && !rows.contains_key(&other) { other } else { id };
        let op = match before {
            None => Op::Create,
            Some(_) if random(4) == 0 => Op::Delete,
            Some(_) => Op::Update,
        };
        rows.extend((op != Op::Delete).then_some((id, x)));
        let (_, records) = things.apply(op, before, as_row(id, x).filter(|_| op != Op::Delete)).unwrap();
        for record in records.as_array().unwrap() {
            topic.insert(record[0]["id"].as_str().unwrap().parse().unwrap(), record[1]["c"].as_i64());
        }
        topic.retain(|_, value| value.is_some());
        let passing = rows.iter().filter(|(_, x)| [2, 3, 5].iter().all(|divisor| *x % divisor != 0));
        assert_eq!(topic, passing.map(|(id, x)| (*id, Some(x + 1))).collect());
    }
}

#[test]
fn every_type_passes_from_a_base_by_name() {
    let fields = "{u: [int, string], o: ['null', long, boolean], e: {type: enum, name: E, symbols: [a, b]},
        m: {type: map, values: [int, string]},
        r: {type: array, items: {type: record, name: R, fields: [{name: d, type: {type: int, logicalType: date}}]}}}";
    let values = r#"{set: {u: '"x"', o: 'true', e: '"b"', m: '{"k": 1}', r: '[{"d": date("2020-01-02")}]'}}"#;
    let all = linked(&[base(fields, values), from(9, 2, &fields.replace("u: [int,", "u: [boolean, int,"), "")]);
    let [mut direct, mut derived] = [9, 2].map(|number| Publisher::of(version(&all, number), table(&[])).unwrap());
    assert_eq!(derived.insert(&[]).unwrap(), direct.insert(&[]).unwrap());
}

#[test]
fn a_version_that_its_bases_cannot_give_is_refused() {
    let named = |base, number| from(base, number, "{name: string}", "");
    let root = base("{name: string}", "");
    let deep: Vec<_> = (1..9).map(|number| named(number + 1, number)).collect();
    for (definitions, expected) in [
        (vec![named(3, 1), root.clone()], "things@3, which has not been put; its versions are [1, 9]"),
        (vec![named(1, 1)], "things@1 from things@1"),
        (vec![named(2, 1), named(3, 2), named(2, 3)], "things@1 from things@2 from things@3 from things@2"),
        ([deep, vec![named(10, 9), amended(root.clone(), "{version: 10}")]].concat(), "at most 8 bases"),
        (vec![from(9, 1, "{nmae: string}", ""), root.clone()], "did you mean `name`?"),
        (vec![amended(named(9, 1), "{key: [id, name]}"), root.clone()], "(`id`), and nothing else"),
        (vec![amended(named(9, 1), "{kind: events}"), root.clone()], "must have `kind: table`"),
        (vec![named(9, 1), amended(root.clone(), "{materialize: false}")], "layer over a topic"),
    ] {
        let all = linked(&definitions);
        assert_mentions(&version(&all, 1).check_lineage(&all).unwrap_err(), &[expected]);
    }
}

#[test]
fn the_fingerprint_follows_the_base() {
    let fingerprint = |base| version(&linked(&[base, from(9, 2, "{}", "")]), 2).yield_fingerprint();
    assert_eq!(fingerprint(base("{}", "")), fingerprint(amended(base("{}", ""), "{partitions: 2}")));
    assert_ne!(fingerprint(base("{}", "")), fingerprint(base("{}", "{filter: row.id > 0}")));
}

#[test]
fn a_row_that_is_let_go_leaves_its_old_key_and_keeps_its_new_one() {
    let all = linked(&[base("{name: ['null', string]}", ""), from(9, 2, "{name: string}", "")]);
    let mut things = Publisher::of(version(&all, 2), text_table(&["name"])).unwrap();
    let (gone, unnamed) = (|id| json!([[{"id": id}, null]]), |id| row(id, &[Value::Null]));
    assert_mentions(&things.insert(&[Value::Null]).unwrap_err(), &["things@2", "things@9 with key id=1", "`name`"]);
    assert_eq!(things.skip(Op::Update, None, unnamed(1)), [json!([]), gone(1)]);
    assert_eq!(things.skip(Op::Update, row(1, &[Value::Absent]), unnamed(2)), [gone(1), gone(2)]);
    assert_eq!(things.apply(Op::Delete, row(2, &[Value::Absent]), None), Ok((Written, gone(2))));
}

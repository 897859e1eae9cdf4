use lockgate_transforms::Applied::{Filtered, Written};
use serde_json::json;

use super::*;

fn keyed(ty: &str, expression: &str) -> Json {
    let mut definition = definition(&format!("{{id: {ty}}}"), "[]");
    definition["chains"] = json!([{"steps": [{"set": {"id": expression}}]}]);
    definition
}

fn key_of(things: &mut Publisher, id: &str) -> Result<Json, String> {
    things.apply(Op::Create, None, document(&format!("{{_id: {id}}}"))).map(|(_, records)| records[0][0].clone())
}

#[test]
fn a_delete_evaluates_only_the_key() {
    let mut things = Publisher::new(with_steps("{id: string, n: int}", "{filter: row.n > 0}"), collection(false));
    let deleted = things.apply(Op::Delete, only_id("@oid", Value::Absent), None);
    assert_eq!(deleted, Ok((Written, json!([[{"id": OID}, null]]))));
    assert_eq!(things.apply(Op::Delete, only_id("5", Value::Absent), None), Ok((Filtered, json!([]))));
}

#[test]
fn the_key_comes_from_id_and_loses_nothing() {
    for lossy in [
        "row.email",
        "row._id.lowerAscii()",
        "string(int(row._id))",
        "bsonType(row._id)",
        "string(row._id.a) + string(row._id.b)",
        "bsonType(row._id.a) + string(row._id.b)",
        "has(row.a) ? row._id : 'x'",
        "string(row._id[0])",
        "toJson(row)",
    ] {
        assert_mentions(&refusal(keyed("string", lossy), collection(false)), &["`id` must come from `_id`"]);
    }
    assert_mentions(&refusal(definition("{}", "[]"), collection(false)), &["`id` must come from `_id`"]);
    let unlike = "[{when: has(row.a), steps: [{rename: {_id: id}}]}, {steps: [{rename: {_id.a: id}}]}]";
    assert_mentions(&refusal(definition("{}", unlike), collection(false)), &["made alike in chain 1 and chain 2"]);
}

#[test]
fn two_ids_never_become_one_key() {
    let (hex, hyphens) = (format!("'{OID}'"), format!("'{UUID}'"));
    for (ty, expression, one, other) in [
        ("string", "row._id", "@oid", hex.as_str()),
        ("string", "row._id", &hyphens, "@uuid"),
        ("{type: string, logicalType: uuid}", "row._id", "@uuid", &hyphens),
        ("string", "'c-' + string(row._id)", "5", "'5'"),
        ("string", "string(row._id)", "0.1", "NumberDecimal('0.1')"),
        ("double", "row._id", "0.1", "NumberDecimal('0.1')"),
        ("bytes", "row._id", "@uuid", "@legacy"),
    ] {
        let mut things = Publisher::new(keyed(ty, expression), collection(false));
        key_of(&mut things, one).unwrap();
        assert_mentions(&key_of(&mut things, other).unwrap_err(), &["`_id` is a BSON", "one key", "toCanonicalJson"]);
        let deleted = things.apply(Op::Delete, only_id(other, Value::Absent), None);
        assert_eq!(deleted, Ok((Filtered, json!([]))), "deleting {other} must not delete {one}");
        key_of(&mut things, one).unwrap();
    }
}

#[test]
fn another_spelling_remembers_where_the_keys_came_from() {
    let hex = format!("'{OID}'");
    for (old, new, published, other) in [
        ("row._id", "string(row._id)", &["'admin'", "@oid"][..], hex.as_str()),
        ("row._id", "string(row._id)", &["'5'"], "5"),
        ("string(row._id)", "row._id", &["@oid"], &hex),
        ("'c-' + row._id", "'c-' + string(row._id)", &["'5'"], "5"),
    ] {
        let mut history = Default::default();
        let mut add = |expression, id: &str| {
            let mut things = Publisher::new(keyed("string", expression), collection(false));
            things.apply_after(&mut history, document(&format!("{{_id: {id}}}")))
        };
        published.iter().for_each(|id| assert_eq!(add(old, id), Ok(Written)));
        assert_mentions(&add(new, other).unwrap_err(), &["one key"]);
    }
}

#[test]
fn ids_of_several_types_fit_where_they_cannot_meet() {
    let (hex, hyphens) = (format!("'{OID}'"), format!("'{UUID}'"));
    let scalars = ["@oid", &hex, "@uuid", &hyphens, "5", "'5'", "0.1", "NumberDecimal('0.1')"];
    let all = [&scalars[..], &["@legacy", "null", "{a: 1, b: 2}", "{b: 2, a: 1}", "{$minKey: 1}"]].concat();
    for (ty, expression, ids) in [
        ("string", "row._id", &["@oid", "'admin'", "@uuid"][..]),
        ("long", "row._id", &["1", "NumberLong(2)", "3.0", "NumberDecimal('4')"]),
        ("string", "bsonType(row._id) + ':' + string(row._id)", &scalars),
        ("string", "toCanonicalJson(row._id)", &all),
        ("{type: string, connect.name: io.debezium.data.Json}", "row._id", &all),
    ] {
        let mut things = Publisher::new(keyed(ty, expression), collection(false));
        let keys = ids.iter().map(|id| key_of(&mut things, id).unwrap().to_string());
        assert_eq!(keys.collect::<std::collections::BTreeSet<_>>().len(), ids.len(), "{expression}");
    }
}

#[test]
fn a_compound_id_needs_all_its_fields_in_one_order() {
    let mut definition = definition("{shop: string}", "[{steps: [{rename: {_id.n: id, _id.at.shop: shop}}]}]");
    definition["key"] = json!(["shop", "id"]);
    let mut things = Publisher::new(definition, collection(false));
    assert_eq!(key_of(&mut things, "{at: {shop: @oid}, n: 1}"), Ok(json!({"shop": OID, "id": 1})));
    let deleted = things.apply(Op::Delete, only_id("{at: {shop: 'a'}, n: 2}", Value::Absent), None);
    assert_eq!(deleted, Ok((Written, json!([[{"shop": "a", "id": 2}, null]]))));
    for (id, cause) in [
        ("{at: {shop: 'a'}, n: 1, more: 1}", "leaves out `_id.more`"),
        ("{at: {shop: 'a', till: 1}, n: 1}", "leaves out `_id.at.till`"),
        ("{n: 1, at: {shop: 'a'}}", "another order"),
        (&format!("{{at: {{shop: '{OID}'}}, n: 1}}"), "`_id.at.shop` is a BSON string"),
        ("{n: 1}", "`_id.at.shop` is absent"),
        ("7", "`_id` is a BSON int"),
    ] {
        assert_mentions(&key_of(&mut things, id).unwrap_err(), &[cause]);
        assert_eq!(things.apply(Op::Delete, only_id(id, Value::Absent), None), Ok((Filtered, json!([]))));
    }
}

#[test]
fn a_key_may_have_32_fields() {
    let map = |entry: fn(usize) -> String| format!("{{{}}}", (0..32).map(entry).collect::<Vec<_>>().join(", "));
    let chains = format!("[{{steps: [{{rename: {}}}, {{set: {{id: '1'}}}}]}}]", map(|n| format!("_id.k{n}: k{n}")));
    let mut definition = definition(&map(|n| format!("k{n}: int")), &chains);
    definition["key"] = (0..32).map(|n| format!("k{n}")).collect();
    let (mut things, id) = (Publisher::new(definition, collection(false)), map(|n| format!("k{n}: {n}")));
    assert_eq!(key_of(&mut things, &id), Ok(yaml(&id)));
}

#[test]
fn equal_ids_have_one_key_whatever_the_types_of_their_numbers() {
    let equals = [
        &["5", "NumberLong(5)", "5.0", "NumberDecimal('5.00')", "NumberDecimal('0.5E1')"][..],
        &["-7", "NumberLong(-7)", "-7.0"],
        &["0", "{$numberDouble: '-0.0'}", "NumberDecimal('-0E+3')"],
        &["NumberLong('5000000000')", "5.0e9", "NumberDecimal('5E+9')"],
        &["0.5", "NumberDecimal('0.50')"],
        &["NumberDecimal('0.1')", "NumberDecimal('0.100')"],
        &["{$numberDouble: 'NaN'}", "NumberDecimal('NaN')"],
    ];
    let as_json = "{type: string, connect.name: io.debezium.data.Json}";
    for (ty, expression, shape) in [
        ("string", "toCanonicalJson(row._id)", "#"),
        ("string", "toJson(row._id)", "{a: 'x', b: {c: [#]}}"),
        ("string", "bsonType(row._id) + ':' + string(row._id)", "#"),
        ("string", "string(row._id.n)", "{n: #}"),
        ("double", "row._id", "#"),
        (as_json, "row._id", "{n: #}"),
    ] {
        let mut things = Publisher::new(keyed(ty, expression), collection(false));
        let mut keys = std::collections::BTreeSet::new();
        for ids in equals {
            let key = key_of(&mut things, &shape.replace('#', ids[0])).unwrap();
            for id in ids.iter().map(|id| shape.replace('#', id)) {
                let (_, replaced) = things.apply(Op::Update, None, document(&format!("{{_id: {id}}}"))).unwrap();
                let (_, deleted) = things.apply(Op::Delete, only_id(&id, Value::Absent), None).unwrap();
                let expected = json!([[[key, key]], [[key, null]]]);
                assert_eq!(json!([replaced, deleted]).to_string(), expected.to_string(), "{expression} of {id}");
            }
            assert!(keys.insert(key.to_string()), "{expression}: {key}");
        }
    }
    let mut things = publisher("{stored: string}", "{set: {stored: toCanonicalJson(row._id)}}");
    let (_, records) = things.apply(Op::Create, None, document("{_id: NumberLong(5)}")).unwrap();
    assert_eq!(records[0][1]["stored"], r#"{"$numberLong": "5"}"#);
}

#[test]
fn marking_a_key_as_json_changes_its_type() {
    let [plain, marked] = ["string", "{type: string, connect.name: io.debezium.data.Json}"]
        .map(|ty| lockgate_transforms::Contract::parse(keyed(ty, "row._id")).unwrap());
    assert!(marked.has_key_types_of(&marked) && !plain.has_key_types_of(&marked) && !marked.has_key_types_of(&plain));
}

use lockgate_transforms::Applied::{Filtered, RowGone, Written};
use lockgate_transforms::Contract;
use serde_json::json;

use super::*;

const ADDRESS: &str = "{type: record, name: Address, fields: [
    {name: city, type: string}, {name: zip, type: ['null', int], default: null}]}";
const OPTIONAL: &str = "{type: ['null', string], default: null}";

#[test]
fn when_picks_a_chain_for_each_document() {
    let chains = "
- when: row.shape == 3
  steps: [{rename: {_id: id, addresses.0: address}}, {set: {total: double(row.total)}}]
- when: has(row.address.city)
  steps: [{rename: {_id: id}}]";
    let definition = definition(&format!("{{address: {ADDRESS}, total: double}}"), chains);
    let mut things = Publisher::new(definition, collection(false));
    assert!(things.plan.set_aside().is_empty());
    let leeds = Ok(json!({"address": {"city": "Leeds", "zip": null}, "total": 19.99}));
    assert_eq!(things.add("address: {city: 'Leeds'}, total: 19.99"), leeds);
    assert_eq!(things.add("shape: 3, addresses: [{city: 'Leeds'}, {}], total: NumberDecimal('19.99')"), leeds);
    for other in ["address: 'Leeds'", "address: {city: null}", "address: [{city: 'Leeds'}]", ""] {
        assert_mentions(&things.add(other).unwrap_err(), &["no chain's `when` holds"]);
    }
    let misfit = things.add("shape: 3, addresses: [{city: 5}], total: 1").unwrap_err();
    assert_mentions(&misfit, &["field `address.city`: `addresses[0].city` is a BSON int"]);
}

#[test]
fn steps_bring_old_documents_to_a_new_shape() {
    let fields = format!("{{addresses: {{type: {{type: array, items: {ADDRESS}}}, default: []}}, total: {MONEY}}}");
    for wrapped in [
        "[row.address]",
        r#"[{"city": row.address.city, "zip": row.address.zip}]"#,
        r#"[{"city": string(row.address.city), "zip": int(row.address.zip)}]"#,
    ] {
        let steps = format!(
            "{{when: has(row.address), set: {{addresses: '{wrapped}'}}}},
             {{when: type(row.total) == double, set: {{total: 'round(decimal(row.total), 2)'}}}}"
        );
        let mut things = publisher(&fields, &steps);
        let value = things.add("address: {city: 'Leeds'}, total: 0.30000000000000004").unwrap();
        assert_eq!(value["addresses"], json!([{"city": "Leeds", "zip": null}]), "{wrapped}");
        assert_eq!(value["total"].as_f64(), Some(0.3));
        assert_eq!(things.add("addresses: [{city: 'Leeds'}], total: NumberDecimal('0.3')"), Ok(value));
        assert_eq!(things.add("total: 1").unwrap()["addresses"], json!([]));
    }
}

#[test]
fn a_dotted_target_merges_with_what_the_document_has() {
    let fields = format!("{{address: {{type: ['null', {ADDRESS}], default: null}}}}");
    let mut things = publisher(&fields, "{rename: {code: address.zip}}");
    assert_eq!(things.add("address: {city: 'York'}, code: 7"), Ok(json!({"address": {"city": "York", "zip": 7}})));
    for nothing in ["", "address: null"] {
        assert_eq!(things.add(nothing), Ok(json!({"address": null})));
    }
    assert_mentions(&things.add("code: 7").unwrap_err(), &["field `address.city` is absent"]);
    assert_mentions(&things.add("address: 'York'").unwrap_err(), &["field `address` is a BSON string"]);

    let wrap = "{when: type(row.address) == string, rename: {address: address.city}}";
    let mut things = publisher(&fields, wrap);
    for york in ["address: 'York'", "address: {city: 'York'}"] {
        assert_eq!(things.add(york), Ok(json!({"address": {"city": "York", "zip": null}})));
    }
}

#[test]
fn a_map_and_an_expression_see_the_merged_document() {
    let fields = "{tags: {type: map, values: string}, moved: string, text: string, count: int}";
    let steps = "{rename: {tags.a: moved}}, {set: {tags.c: '\"C\"', deep.er.est: 1}},
                 {set: {text: toJson(row.deep), count: size(row)}}";
    let value = publisher(fields, steps).add("tags: {a: 'A', b: 'B'}, deep: {kept: true}");
    let text = r#"{"kept": true, "er": {"est": 1}}"#;
    assert_eq!(value, Ok(json!({"tags": {"b": "B", "c": "C"}, "moved": "A", "text": text, "count": 5})));
}

#[test]
fn what_is_absent_stays_absent_and_what_is_null_stays_null() {
    let fields = "{x: {type: ['null', string], default: null}, y: {type: [string, 'null'], default: none}}";
    for step in ["{rename: {a.b: 'y'}}", "{set: {y: row.a.b}}", "{set: {y: string(row.a.b)}}"] {
        let mut things = publisher(fields, step);
        // The document's own `y` may be private.
        for absent in ["y: 'private'", "a: {}", "a: null"] {
            assert_eq!(things.add(absent).unwrap()["y"], "none", "{step}");
        }
        assert_eq!(things.add("a: {b: null}").unwrap()["y"], Json::Null);
        assert_mentions(&things.add("a: 'text'").unwrap_err(), &["field `y`: `a` is a BSON string", "no `b`"]);
    }
    let misfit = publisher("{y: string}", "{rename: {a.b: 'y'}}").add("a: {}").unwrap_err();
    assert_mentions(&misfit, &["field `y`: `a.b` is absent", "no default"]);
    let joined = publisher(&format!("{{y: {OPTIONAL}}}"), "{set: {y: row.a + '!'}}").add("");
    assert_mentions(&joined.unwrap_err(), &["field `y`: `a` is absent", "`has`"]);

    assert_eq!(publisher(&format!("{{a: {OPTIONAL}}}"), "{rename: {a: moved}}").add("a: 'A'"), Ok(json!({"a": null})));
    assert_mentions(&refusal(with_steps("{a: string}", "{rename: {a: moved}}"), collection(false)), &["renamed away"]);
}

#[test]
fn each_side_of_a_step_s_when_is_converted_on_its_own() {
    let fields = format!("{{at: {{type: long, logicalType: timestamp-micros}}, total: {MONEY}}}");
    let steps =
        "{when: type(row.at) == string, set: {at: timestamp(row.at)}}, {when: '!has(row.total)', set: {total: 9.99}}";
    let mut things = publisher(&fields, steps);
    let value = things.add("at: '2024-02-29T23:30:00.000001Z'");
    assert_eq!(value, Ok(json!({"at": "2024-02-29T23:30:00.000001Z", "total": 9.99})));
    assert_eq!(things.add("at: ISODate('2024-02-29T23:30:00Z'), total: 1").unwrap()["at"], "2024-02-29T23:30:00Z");
    let wrong = with_steps("{n: int}", "{when: has(row.a), set: {n: string(row.a)}}");
    assert_mentions(&refusal(wrong, collection(false)), &["field `n`", "string cannot fill"]);
}

#[test]
fn a_filter_needs_no_pre_images() {
    let mut things = publisher("{}", "{filter: row.status != 'hidden'}");
    let hidden = || document("{_id: 1, status: 'hidden'}");
    assert_eq!(things.apply(Op::Create, None, document("{_id: 1}")).unwrap().0, Written);
    assert_eq!(things.apply(Op::Read, None, hidden()), Ok((Filtered, json!([]))));
    for before in [None, only_id("1", Value::Absent), hidden()] {
        assert_eq!(things.apply(Op::Update, before, hidden()), Ok((Filtered, json!([[{"id": 1}, null]]))));
    }
}

#[test]
fn an_update_whose_document_is_gone_is_left_out() {
    for fields in ["{}", "{a: int}"] {
        let gone = publisher(fields, "").apply(Op::Update, document("{_id: 1, a: 1}"), only_id("1", Value::Unchanged));
        assert_eq!(gone, Ok((RowGone, json!([]))));
    }
}

#[test]
fn before_needs_pre_images() {
    let definition = || with_steps("{was: ['null', int]}", "{set: {was: 'has(before.a.n) ? before.a.n : null'}}");
    assert!(Contract::parse(definition()).unwrap().reads_old_rows());
    assert!(!Contract::parse(with_steps("{}", "{filter: has(row.a)}")).unwrap().reads_old_rows());
    assert_mentions(&refusal(definition(), collection(false)), &["pre-image", "collMod: \"things\""]);

    let mut things = Publisher::new(definition(), collection(true));
    assert_eq!(things.add("a: {n: 1}"), Ok(json!({"was": null})));
    let mut update = |before| things.apply(Op::Update, before, document("{_id: 1, a: {n: 2}}"));
    assert_eq!(update(document("{_id: 1, a: {n: 1}}")).unwrap().1[0][1]["was"], 1);
    assert_mentions(&update(document("{_id: 1, a: {n: 'x'}}")).unwrap_err(), &["`before.a.n` is a BSON string"]);
    for missing in [None, only_id("1", Value::Absent)] {
        assert_mentions(&update(missing).unwrap_err(), &["pre-image", "expired"]);
    }
}

#[test]
fn the_fingerprint_follows_defaults() {
    let fingerprint = |default: &str| {
        let definition = with_steps(&format!("{{a: {{type: [string, 'null'], default: {default}}}}}"), "");
        Contract::parse(definition).unwrap().yield_fingerprint()
    };
    assert_ne!(fingerprint("x"), fingerprint("z"));
    assert_ne!(fingerprint("x"), fingerprint("null"));
}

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

#[test]
fn the_fingerprint_follows_all_that_decides_a_value() {
    let fingerprint = |ty: &str| Contract::parse(with_steps(&format!("{{x: {ty}}}"), "")).unwrap().yield_fingerprint();
    let json = "{type: string, connect.name: io.debezium.data.Json}";
    let record = |fields: &str| format!("{{type: record, name: R, fields: [{fields}]}}");
    let named = |a, b| {
        record(&format!("{{name: a, type: int, lockgate.name: {a}}}, {{name: b, type: int, lockgate.name: {b}}}"))
    };
    let in_union = |field| format!("[{}, {{type: map, values: int}}]", record(&format!("{{name: a, {field}}}")));
    for (one, other) in [
        ("string".to_owned(), json.to_owned()),
        ("{type: array, items: ['null', string]}".to_owned(), format!("{{type: array, items: ['null', {json}]}}")),
        (named("p", "q"), named("q", "p")),
        ("[long, double]".to_owned(), "[double, long]".to_owned()),
        (in_union("type: int"), in_union("type: ['null', int]")),
        (in_union("type: ['null', int]"), in_union("type: ['null', int], default: null")),
        (
            in_union("type: {type: enum, name: E, symbols: [A]}"),
            in_union("type: {type: enum, name: E, symbols: [A, B]}"),
        ),
        (in_union("type: {type: fixed, name: F, size: 1}"), in_union("type: {type: fixed, name: F, size: 2}")),
    ] {
        assert_ne!(fingerprint(&one), fingerprint(&other), "{other}");
    }
    assert_eq!(fingerprint("string"), fingerprint("['null', string]"));
    let of_table = |ty| Contract::parse(definition(&format!("{{x: {ty}}}"), "[]")).unwrap().yield_fingerprint();
    assert_eq!(of_table("string"), of_table(json), "the mark changes nothing in a row");
}

#[test]
fn what_was_renamed_away_does_not_move_with_its_document() {
    let fields = "{p: {type: string, connect.name: io.debezium.data.Json}, z: {type: string, default: none}}";
    let (whole, thinned) = (r#"{"ssn": "1", "n": 2}"#, r#"{"n": 2}"#);
    for (steps, p, z) in [
        ("{rename: {a.b.ssn: z}}, {rename: {a.b: p}}", thinned, "1"),
        ("{rename: {a.b.ssn: z, a.b: p}}", thinned, "1"),
        ("{rename: {a.b.ssn: z}}, {rename: {a: c}}, {rename: {c.b: p}}", thinned, "1"),
        ("{rename: {a: c}}, {rename: {c.b.ssn: z}}, {rename: {c.b: d}}, {rename: {c.b: p}}", thinned, "1"),
        ("{when: has(row.a), rename: {a.b.ssn: z}}, {rename: {a.b: p}}", thinned, "1"),
        ("{when: has(row.q), rename: {a.b.ssn: z}}, {rename: {a.b: p}}", whole, "none"),
        ("{rename: {a.b.ssn: z}}, {set: {a.b.ssn: 0}}, {rename: {a.b: p}}", r#"{"ssn": 0, "n": 2}"#, "1"),
        ("{rename: {a.b.ssn: q}}, {rename: {a.b: p}}, {set: {z: row.a.b.ssn}}", thinned, "1"),
    ] {
        assert_eq!(publisher(fields, steps).add("a: {b: {ssn: '1', n: 2}}"), Ok(json!({"p": p, "z": z})), "{steps}");
    }
}

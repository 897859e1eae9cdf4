use lockgate_schemas::avro::Compatibility;
use lockgate_transforms::Contract;
use serde_json::{Value as Json, json};

use crate::fixtures::*;

fn with(mut definition: Json, changes: &str) -> Json {
    definition.as_object_mut().unwrap().extend(yaml(changes).as_object().unwrap().clone());
    definition
}

fn plain() -> Json {
    definition("{name: string}", "[]")
}

#[test]
fn defaults_are_filled_in() {
    let contract = Contract::parse(plain()).unwrap();
    assert_eq!((contract.topic(), contract.partitions(), contract.backfill()), ("things.v2", None, true));
    assert_eq!(contract.compatibility(), Compatibility::FullTransitive);
}

#[test]
fn loose_spellings_have_one_normal_form() {
    let fields =
        "{n: int, on: boolean, none: ['null', string], at: {type: record, name: At, fields: [{name: x, type: int}]}}";
    let strict = with(
        definition(fields, "[{steps: [{set: {'n': '5', 'on': 'true', none: 'null', at.x: row.x}}]}]"),
        "{partitions: 3, backfill: false, compatibility: BACKWARD, topic_config: {segment.ms: '100', preallocate: 'true'}}",
    );
    let mut loose = with(
        definition(fields, "{steps: {set: {none: null, 'on': true, 'n': 5, at: {x: row.x}}}}"),
        "{version: '2', key: id, partitions: '3', backfill: 'false', compatibility: backward, topic: null,
          materialize: true, topic_config: {segment.ms: 100, preallocate: true}}",
    );
    loose["schema"] = loose["schema"].to_string().into();
    let normal = Contract::parse(strict).unwrap().definition().clone();
    assert_eq!(Contract::parse(loose).unwrap().definition(), &normal);
    assert_eq!(Contract::parse(normal.clone()).unwrap().definition(), &normal);
}

#[test]
fn every_problem_is_reported_at_once() {
    let chains =
        "[{wen: 'true', steps: [{renam: {a: b}}, {set: {name: 'row.a +'}}, {filter: 'row.a.startWith(\"x\")'}]}]";
    let found =
        problems(with(definition("{name: string}", chains), "{version: 0, partition: 3, key: [idd], name: 'a b'}"));
    assert_mentions(
        &found,
        &[
            "version: must be a whole number",
            "name: must be",
            "`partition` (did you mean `partitions`?)",
            "`wen` (did you mean `when`?)",
            "`renam` (did you mean `rename`?)",
            "chain 1, step 2, set `name`: `row.a +` is not valid CEL",
            "chain 1, step 3, filter",
            "did you mean `startsWith`?",
            "no field `idd` (did you mean `id`?)",
        ],
    );
    assert_mentions(&problems(json!({})), &["name: is required", "from: is required", "schema: is required"]);
    assert_mentions(&problems(json!([])), &["must be an object"]);
}

#[test]
fn unsupported_options_are_refused_by_name() {
    for (change, expected) in [
        ("{from: things@latest}", "from: must name a topic"),
        ("{from: things@3, chains: [{steps: [{filter: 'op == \"c\"'}]}]}", "a record has only `row`"),
        ("{materialize: false, partitions: 3}", "partitions: a version with `materialize: false` has no topic"),
        ("{kind: event}", "kind: must be `table` or `events`"),
        ("{kind: events, topic_config: {cleanup.policy: compact}}", "must not include `compact`"),
        ("{on_misfit: skip}", "on_misfit: must be `stop` or `dead-letter`"),
        ("{key: []}", "key: must name from 1"),
        ("{examples: {}}", "examples: must be a list"),
        ("{chains: [{steps: [{transform: {type: Cast}}]}]}", "spec: is required"),
        ("{schema: things.avsc}", "only `lockgate apply` reads a file"),
        ("{schema: {type: string}}", "must be an Avro record"),
        ("{topic_config: {cleanup.policy: delete}}", "must include `compact`"),
        ("{key: [id, id]}", "twice"),
        ("{steps: []}", "steps go in a chain"),
        ("{chains: [{when: null}]}", "quote an expression that starts with `!`"),
        ("{chains: [{steps: [{filter: 'true', set: {}}]}]}", "exactly one of"),
        ("{chains: [{steps: [{rename: {a: name, b: name}}]}]}", "two names become `name`"),
        ("{chains: [{steps: [{set: {name: active}}]}]}", "a column or field is written row.active"),
        ("{chains: [{steps: [{set: {nmae: '\"hidden\"'}}]}]}", "did you mean the field `name`?"),
    ] {
        assert_mentions(&problems(with(plain(), change)), &[expected]);
    }
}

#[test]
fn absurd_sizes_are_refused_without_overflowing_the_stack() {
    let set = |expression: String| {
        let mut definition = plain();
        definition["chains"] = json!([{"steps": [{"set": {"name": expression}}]}]);
        problems(definition)
    };
    for (open, close) in
        [("(", ")"), ("[", "]"), ("f(", ")"), ("{1:", "}"), ("", "+a"), ("", ".a"), ("", "[0]"), ("a?a:", "")]
    {
        assert_mentions(&set(format!("{}a{}", open.repeat(3000), close.repeat(3000))), &["may nest at most"]);
    }
    assert_mentions(&set(format!("'{}'", "x".repeat(20_000))), &["at most 16384 bytes"]);
    let repeated = |step: &str| problems(definition("{name: string}", &format!("[{{steps: [{}]}}]", step.repeat(200))));
    assert_mentions(&repeated("{set: {name: 'op == row.name ? row.name : op'}},"), &["operations"]);
    assert_mentions(&repeated("{set: {name: 'op == \"c\" ? row.name : op'}},"), &["nests more than"]);
    assert_mentions(&problems(with(plain(), &format!("{{topic: {}}}", "x".repeat(2 << 20)))), &["at most 1048576"]);
}

#[test]
fn one_too_many_is_refused_with_the_limit() {
    let names: Vec<_> = (0..33).map(|n| format!("k{n}")).collect();
    let steps = vec![json!({"filter": "true"}); 1025];
    for (key, value, expected) in [
        ("chains", Json::Array(vec![json!({}); 65]), "chains: must be a list of at most 64"),
        ("chains", json!([{"steps": steps}]), "chain 1, steps: must be a list of at most 1024"),
        ("key", json!(names), "key: must name from 1 to 32 fields"),
    ] {
        let mut definition = plain();
        definition[key] = value;
        assert_mentions(&problems(definition), &[expected]);
    }
}

#[test]
fn columns_used_covers_every_chain_and_nothing_else() {
    let contract = Contract::parse(definition("{name: string, email: string}", MIGRATION)).unwrap();
    let used: Vec<_> = contract.columns_used().unwrap().into_iter().collect();
    assert_eq!(used, ["email", "first_name", "full_name", "id", "last_name"]);
}

#[test]
fn the_key_schema_survives_revisions() {
    let key_schema = |id: &str, record: &str| {
        let mut definition = definition(&format!("{{id: {id}}}"), "[]");
        definition["schema"]["name"] = record.into();
        definition["schema"]["fields"][0]["doc"] = record.into();
        Contract::parse(definition).unwrap().key_schema().json.clone()
    };
    let expected = json!({"type": "record", "name": "Key", "namespace": "lockgate.contract", "fields": [{"name": "id", "type": "string"}]});
    assert_eq!(key_schema("string", "One"), expected);
    assert_eq!(key_schema("{type: ['null', string], default: null}", "Two"), expected);
    assert_eq!(key_schema("{type: enum, name: E, symbols: [a, b]}", "Three"), expected);
    assert_mentions(&problems(definition("{id: {type: array, items: int}}", "[]")), &["key: `id` is a record, array"]);
}

#[test]
fn the_fingerprint_follows_what_rows_yield() {
    let fingerprint = |definition| Contract::parse(definition).unwrap().yield_fingerprint();
    let base = fingerprint(definition("{name: string}", MIGRATION));
    assert_eq!(
        base, "1-48b0cc5fc3830fae8e19afb1ca3efc42",
        "stored fingerprints would all change, and every contract be backfilled"
    );
    let mut cosmetic =
        with(definition("{name: {type: string, default: x}}", MIGRATION), "{partitions: 9, backfill: false}");
    cosmetic["schema"]["doc"] = "For billing".into();
    assert_eq!(fingerprint(cosmetic), base);
    assert_ne!(fingerprint(definition("{name: string, email: string}", MIGRATION)), base);
    assert_ne!(fingerprint(definition("{name: string}", &MIGRATION.replace("\" \"", "\", \""))), base);
    let from_json = |default| {
        definition(
            &format!("{{name: {{type: string, default: {default}}}}}"),
            "[{steps: [{rename: {doc.name: name}}]}]",
        )
    };
    assert_ne!(fingerprint(from_json("a")), fingerprint(from_json("b")));
}

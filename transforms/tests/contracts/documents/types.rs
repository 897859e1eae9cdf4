use lockgate_schemas::Bson;
use lockgate_schemas::bson::ElementType;
use serde_json::json;

use super::*;

const DATE: &str = "{type: int, logicalType: date}";
const MICROS: &str = "{type: long, logicalType: timestamp-micros}";
const AS_UUID: &str = "{type: string, logicalType: uuid}";
const AS_JSON: &str = "{type: string, connect.name: io.debezium.data.Json}";
const LINES: &str = "{type: array, items: {type: record, name: Line, fields: [
    {name: 'n', type: int}, {name: unit, type: string, default: each}, {name: note, type: ['null', string], default: null}]}}";

fn convert(field: &str, value: &str) -> Result<Json, String> {
    publisher(&format!("{{x: {field}}}"), "").add(&format!("x: {value}")).map(|record| record["x"].clone())
}

fn date(millis: i64) -> String {
    format!("{{$date: {{$numberLong: '{millis}'}}}}")
}

#[test]
fn exact_conversions_pass() {
    for (field, value, expected) in [
        ("long", "7", json!(7)),
        ("int", "NumberLong(-7)", json!(-7)),
        ("int", "7.0", json!(7)),
        ("long", "NumberDecimal('9007199254740993.00')", json!(9_007_199_254_740_993_i64)),
        ("double", "NumberLong(7)", json!(7.0)),
        ("double", "NumberDecimal('0.10')", json!(0.1)),
        ("float", "0.5", json!(0.5)),
        (MONEY, "7", json!(7.0)),
        (MONEY, "7.0", json!(7.0)),
        (MONEY, "NumberDecimal('1.9990E+3')", json!(1999.0)),
        ("boolean", "true", json!(true)),
        ("string", "'Zoë'", json!("Zoë")),
        ("string", "@oid", json!(OID)),
        ("string", "@uuid", json!(UUID)),
        (AS_UUID, "@uuid", json!(UUID)),
        ("{type: fixed, name: Id, size: 12}", "@oid", json!("ZfHA/+4BI0VniavN")),
        ("bytes", "@legacy", json!("Dk5cahssTT6PkKGyw9Tl9g==")),
        (MILLIS, &date(-1), json!("1969-12-31T23:59:59.999Z")),
        (MILLIS, &date(i64::MAX - 1), json!("+292278994-08-17T07:12:55.806Z")),
        (MICROS, &date(-62_167_219_200_000), json!("0000-01-01T00:00:00Z")),
        (DATE, &date(-86_400_000), json!("1969-12-31")),
        ("{type: map, values: long}", "{'a.b': 1, '': NumberLong(2)}", json!({"a.b": 1, "": 2})),
        ("{type: array, items: ['null', long]}", "[1, null, 2.0]", json!([1, null, 2])),
        (LINES, "[{private: 1, n: 2}]", json!([{"n": 2, "unit": "each", "note": null}])),
        (AS_JSON, "{at: @oid}", json!(format!(r#"{{"at": {{"$oid": "{OID}"}}}}"#))),
        (AS_JSON, "'a'", json!("\"a\"")),
    ] {
        let converted = convert(field, value).unwrap();
        let is_same = converted == expected || expected.is_f64() && converted.as_f64() == expected.as_f64();
        assert!(is_same, "{value} as {field}: {converted}");
    }
}

#[test]
fn the_first_and_the_last_date_arrive_as_their_counts() {
    // They are printed as what those counts mean for Postgres.
    assert_eq!(convert(MILLIS, &date(i64::MAX)), Ok(json!("infinity")));
    assert_eq!(convert(MILLIS, &date(i64::MIN)), Ok(json!("-infinity")));
}

#[test]
fn anything_else_is_a_misfit_with_the_path_the_type_and_the_way_out() {
    for (field, value, parts) in [
        ("int", "NumberLong(7777777777)", &["field `x` is a BSON long", "32 bits", "widen"][..]),
        ("long", "7777.5", &["BSON double", "`int(x)`"]),
        ("long", "7.777e30", &["BSON double"]),
        ("long", "'7777'", &["BSON string", "`int(x)`"]),
        ("long", &date(7777), &["BSON date", "`epochMillis(x)`"]),
        ("double", "NumberLong('9007199254747777')", &["BSON long", "`double(x)`"]),
        (MONEY, "7777.25", &["BSON double", "`round(decimal(x), scale)`"]),
        (MONEY, "NumberDecimal('0.7777')", &["BSON decimal", "`round(x, 2)`"]),
        (MONEY, "NumberDecimal('NaN')", &["BSON decimal", "`isFinite`"]),
        (MILLIS, "NumberLong(7777)", &["BSON long", "`timestampMillis(x)`"]),
        (MILLIS, "'7777-01-01T00:00:00Z'", &["BSON string", "`timestamp(x)`"]),
        (MICROS, &date(i64::MAX), &["BSON date", "coarser unit"]),
        (DATE, &date(7777), &["BSON date", "midnight", "`date(x)`"]),
        ("string", "7777", &["BSON int", "`string(x)`"]),
        ("string", "{a: 7777}", &["BSON object", "`toJson(x)`"]),
        ("string", "{$minKey: 1}", &["field `x`", "BSON minKey", "`toJson(x)`"]),
        (AS_UUID, "@legacy", &["BSON binData of subtype 3", "byte order"]),
        (AS_UUID, "@oid", &["BSON objectId", "type uuid"]),
        ("{type: string, default: a}", "null", &["field `x` is null", "not optional"]),
        ("[int, boolean]", "'7777'", &["BSON string", "no branch"]),
        (LINES, "{n: 7777}", &["BSON object", "`[x]`"]),
        (LINES, "[{n: 7777}, {n: '7777'}]", &["field `x[1].n` is a BSON string"]),
        (LINES, "[{n: 7777}, {}]", &["field `x[1].n` is absent", "`default`"]),
        (LINES, "[{n: 7777, unit: null}]", &["field `x[0].unit` is null"]),
        ("{type: map, values: int}", "{a: 7777, b: true}", &["field `x[…]` is a BSON bool"]),
    ] {
        let misfit = convert(field, value).unwrap_err();
        assert_mentions(&misfit, &[&["things@2", "the document of shop.public.things with _id 1:"], parts].concat());
        assert!(!misfit.contains("777"), "{misfit}");
    }
}

#[test]
fn a_union_takes_the_branch_of_the_value_s_own_type() {
    // Only a double prints with a point.
    let union = format!("['null', bytes, double, long, string, {LINES}]");
    for (value, expected) in [("7", "7"), ("7.0", "7.0"), ("NumberDecimal('7.5')", "7.5"), ("null", "null")] {
        assert_eq!(convert(&union, value).unwrap().to_string(), expected, "{value}");
    }
    assert_eq!(convert(&union, "@oid"), Ok(json!(OID)));
    assert_eq!(convert(&union, "@uuid"), Ok(json!("Dk5cahssTT6PkKGyw9Tl9g==")));
    assert_eq!(convert(&union, "[{n: 1}]").unwrap()[0]["note"], Json::Null);
    assert_mentions(&convert(&union, "[{n: 'a'}]").unwrap_err(), &["field `x[0].n` is a BSON string"]);
}

#[test]
fn only_a_declared_default_stands_in_and_each_is_counted() {
    let fields = format!("{{a: {{type: ['null', int], default: null}}, b: {{type: int, default: 5}}, lines: {LINES}}}");
    let mut things = publisher(&fields, "");
    let value = things.add("lines: [{n: 1}, {n: 2, unit: 'kg', note: null}]").unwrap();
    assert_eq!((&value["a"], &value["b"], things.plan.defaults_used()), (&Json::Null, &json!(5), 4));
    things.add("a: null, b: 1, lines: []").unwrap();
    assert_eq!(things.plan.defaults_used(), 0);

    let misfit = publisher("{a: ['null', int]}", "").add("").unwrap_err();
    assert_mentions(&misfit, &["field `a` is absent", "no default"]);
    let inner = "['null', {type: record, name: R, fields: [{name: a, type: ['null', int]}]}]";
    assert_mentions(&convert(inner, "{}").unwrap_err(), &["field `x.a` is absent"]);
}

#[test]
fn empty_documents_cannot_grow_without_bound() {
    let fields: Vec<_> = (0..2000).map(|at| format!("{{name: f{at}, type: int, default: 0}}")).collect();
    let wide = format!("{{type: array, items: {{type: record, name: Wide, fields: [{}]}}}}", fields.join(", "));
    let misfit = convert(&wide, &format!("[{}]", ["{}"; 2001].join(", "))).unwrap_err();
    assert_mentions(&misfit, &["`x[2000].f0`", "more than 4000000 fields"]);
}

#[test]
fn a_field_may_stand_for_a_name_that_avro_forbids() {
    let votes = "{type: record, name: Votes, fields: [{name: up, type: int, lockgate.name: '+1'}]}";
    assert_eq!(convert(votes, "{up: 1, '+1': 2}").unwrap().as_object().unwrap().values().next(), Some(&json!(2)));
}

#[test]
fn damaged_bytes_are_a_misfit_or_go_unread() {
    let fields = format!("{{s: string, lines: {LINES}, all: string, same: boolean}}");
    let mut things = publisher(&fields, "{set: {all: toJson(row), same: row.lines == row.lines}}");
    let whole = document("{_id: 1, s: 'text', lines: [{n: 1, note: 'a'}], u: @uuid}").unwrap();
    let Value::Bson(sound) = &whole[1] else { panic!("a document") };
    let (mut random, mut misfits) = (seeded(3), 0);
    for _ in 0..2000 {
        let mut bytes = sound.bytes().to_vec();
        bytes[random(sound.bytes().len())] = random(256) as u8;
        let damaged = Value::Bson(Bson::new(ElementType::EmbeddedDocument, bytes.into()));
        misfits += usize::from(things.apply(Op::Create, None, Some(vec![whole[0].clone(), damaged])).is_err());
    }
    assert!(misfits > 1000, "only {misfits} were noticed");
}

#[test]
fn a_misfit_names_the_source_and_its_type_whatever_its_size() {
    let mut things = publisher("{x: {type: fixed, name: Two, size: 2}}", "{rename: {a.b: x}}");
    assert_mentions(&things.add("a: {b: @oid}").unwrap_err(), &["`a.b` is a BSON objectId", "fixed of size 2"]);
    let mut things = publisher("{x: int, z: {type: array, items: int}}", "{rename: {a.b: x, c: z}}");
    for (value, name) in [("{$minKey: 1}", "minKey"), ("{$maxKey: 1}", "maxKey"), ("{$undefined: true}", "undefined")] {
        let nested = things.add(&format!("a: {{first: {value}, b: {value}}}, c: []")).unwrap_err();
        assert_mentions(&nested, &[&format!("`a.b` is a BSON {name}")]);
        let item = things.add(&format!("a: {{b: 1}}, c: [1, {value}]")).unwrap_err();
        assert_mentions(&item, &[&format!("`c[1]` is a BSON {name}")]);
        assert_mentions(
            &things.add(&format!("a: {{b: 1}}, c: {value}")).unwrap_err(),
            &[&format!("`c` is a BSON {name}")],
        );
    }
}

#[test]
fn a_union_takes_the_record_that_knows_most_names() {
    let record = |name, field, ty| {
        format!("{{type: record, name: {name}, fields: [{{name: {field}, type: ['null', {ty}], default: null}}]}}")
    };
    let (card, bank) = (record("Card", "last4", "string"), record("Bank", "iban", "string"));
    let (either, counted) = (format!("[{card}, {bank}]"), record("Counted", "last4", "int"));
    for (union, value) in [
        (either.clone(), json!({"iban": "DE1"})),
        (either.clone(), json!({"last4": "1234"})),
        (format!("[{card}, {bank}, {counted}]"), json!({"last4": 1234})),
        (format!("[{card}, {{type: map, values: string}}]"), json!({"iban": "DE1"})),
        (format!("[{}, {}]", record("A", "by", &card), record("B", "by", &bank)), json!({"by": {"iban": "DE1"}})),
    ] {
        assert_eq!(convert(&union, &value.to_string()), Ok(value.clone()), "{union}");
        let definition = definition(&format!("{{x: {union}}}"), "[{steps: [{set: {x: json(row.x)}}]}]");
        let row = Publisher::new(definition, text_table(&["x"])).insert(&[text(&value.to_string())]);
        assert_eq!(row.unwrap()["x"], value, "{union} from a column");
    }
    for value in ["{last4: 1234}", "{last4: 1234, iban: 'DE1'}"] {
        assert_mentions(&convert(&either, value).unwrap_err(), &["field `x.last4` is a BSON int"]);
    }
    let definition = definition(&format!("{{x: {either}}}"), "[{steps: [{set: {x: json(row.x)}}]}]");
    let row = Publisher::new(definition, text_table(&["x"])).insert(&[text(r#"{"last4": 1234}"#)]);
    assert_mentions(&row.unwrap_err(), &["field `x.last4`"]);
}

#[test]
fn a_misfit_shows_only_names_that_the_contract_has() {
    let map = format!("{{type: map, values: {LINES}}}");
    for (field, steps, path) in [
        (map.as_str(), "{rename: {priv: x}}", "field `x[…][0].n`: `priv[…][0].n` is a BSON string"),
        (&map, "{set: {priv.more: '[]'}}, {rename: {priv: x}}", "`priv[…][0].n`"),
        ("boolean", "{set: {x: 'row.priv.all(k, row.priv[k] > 0)'}}", "`priv[…]` is a BSON array"),
        ("boolean", "{set: {x: 'row.priv.all(k, row.priv[k][0].age > 0)'}}", "`priv[…][0].age` is absent"),
    ] {
        let misfit = publisher(&format!("{{x: {field}}}"), steps).add("priv: {'alice@example.com': [{n: 'a'}]}");
        let misfit = misfit.unwrap_err();
        assert_mentions(&misfit, &[path]);
        assert!(!misfit.contains("alice"), "{misfit}");
    }
}

#[test]
fn a_json_field_holds_json_whatever_fills_it() {
    let add = |field: &str, expression: &str| {
        let mut definition = with_steps(&format!("{{x: {field}}}"), "{set: {x: '1'}}");
        definition["chains"][0]["steps"][1]["set"]["x"] = expression.into();
        Publisher::try_new(definition, collection(false))?.add("s: 'a', l: ['a']").map(|value| value["x"].clone())
    };
    for (expression, json) in [
        ("has(row.m) ? row.m : 'none'", r#""none""#),
        ("has(row.m) ? toJson(row.m) : '5'", r#""5""#),
        ("has(row.m) ? row.m : 0", "0"),
        ("has(row.m) ? row.m : toJson({})", "{}"),
        ("row.s + '!'", r#""a!""#),
        ("toJson(row.s)", r#""a""#),
        ("json('\"a\"')", r#""a""#),
        ("{'at': timestamp(1), 'n': 1}", r#"{"at": {"$date": "1970-01-01T00:00:01Z"}, "n": 1}"#),
    ] {
        assert_eq!(add(AS_JSON, expression), Ok(json!(json)), "{expression}");
    }
    let list = format!("{{type: array, items: {AS_JSON}}}");
    assert_eq!(add(&list, "row.l.map(e, toJson(e))"), Ok(json!([r#""a""#])));
    assert_mentions(&add(&list, "row.l.map(e, e + '!')").unwrap_err(), &["`x[0]`", "not JSON", "`toJson(x)`"]);
    for expression in ["row.m", "toJson(row.m)"] {
        let refused = add(&format!("{{type: {AS_JSON}, default: none}}"), expression);
        assert_mentions(&refused.unwrap_err(), &["default must be JSON"]);
    }
}

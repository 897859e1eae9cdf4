use serde_json::json;

use super::*;

const FIELDS: &str = "n: 7, big: NumberLong('9007199254740993'), d: 0.5, two: 2.0, price: NumberDecimal('19.99'),
    s: 'Zoë Ng', none: null, '+1': 3, oid: @oid, uuid: @uuid, legacy: @legacy, re: /Zoë/, text: '{\"a\": 1}',
    at: ISODate('2024-02-29T23:30:00.001Z'), ms: NumberLong('1709249400001'),
    last: {$date: {$numberLong: '9223372036854775807'}}, tags: ['b', 'a', 'b'], mixed: [1, 2.0, [NumberLong(1)]],
    lines: [{sku: 'a', n: 2}, {sku: 'b', n: 'Zoë'}], one: {a: 1, b: [{c: 2}]}, same: {b: [{c: 2.0}], a: NumberLong(1)}";

fn prepare(expression: &str) -> Result<Publisher, String> {
    let mut definition = definition("{x: boolean}", "[]");
    definition["chains"] = json!([{"steps": [{"set": {"id": "row._id", "x": expression}}]}]);
    Publisher::try_new(definition, collection(false))
}

fn evaluate(expression: &str) -> Result<Json, String> {
    prepare(expression).unwrap_or_else(|refusal| panic!("{refusal}")).add(FIELDS).map(|value| value["x"].clone())
}

fn assert_true(expressions: &str) {
    for expression in expressions.trim().lines() {
        assert_eq!(evaluate(expression), Ok(json!(true)), "{expression}");
    }
}

#[test]
fn paths_and_presence() {
    assert_true(
        r#"
        row["+1"] == 3 && row.one.b[0].c == 2 && row.one[row.tags[1]] == 1 && row._id == 1
        has(row.one.a) && !has(row.none) && !has(row.nope) && !has(row.s.x) && !has(row.none.x) && !has(row.tags[3])
        row.nope == null && row.nope != 1 && row.s.x != 1 && !(row.nope in [1, 2])
        "none" in row && !("nope" in row) && row.exists(name, name == "+1") && size(row.one) == 2
        source.db + "." + source.collection == "shop.things" && source.ts_ms > 0 && !source.snapshot && op == "c"
        json(row.text).a == 1 && row.s.matches("^Z") && row.s.lowerAscii() + row.tags[0] == "zoë ngb""#,
    );
}

#[test]
fn numbers_mix_without_loss() {
    assert_true(
        r#"
        row.n + row.big == 9007199254741000 && row.n * row.d == 3.5 && row.n / 2 == 3 && row.two == 2 && -row.n < row.d
        string(row.price * row.n) == "139.93" && string(row.price * 1.1) == "21.989" && row.price * row.two == 39.98
        string(decimal(row.d) + row.price) == "20.49" && string(round(row.d, 2)) == "0.50" && row.price > row.d"#,
    );
}

#[test]
fn dates_and_identifiers_are_neither_numbers_nor_strings() {
    assert_true(&format!(
        r#"
        row.at != row.ms && row.at == timestampMillis(row.ms) && epochMillis(row.at) == row.ms && int(row.at) == 1709249400
        row.at > timestamp("2024-02-29T23:30:00.000999Z") && row.at < row.last && row.last > timestamp(0)
        row.at.getFullYear() == 2024 && row.at.getDate("Europe/Paris") == 1 && date(row.at) == date("2024-02-29")
        string(row.at) == "2024-02-29T23:30:00.001Z" && string(row.last) == "+292278994-08-17T07:12:55.807Z"
        row.at + duration("1s") - row.at == duration("1s") && row.at in [timestamp("2024-02-29T23:30:00.001Z")]
        row.s != timestamp(0) && isFinite(row.at) && timestamp(row.at) == row.at && [row.last, row.at].sort()[0] == row.at
        row.oid != "{OID}" && string(row.oid) == "{OID}" && row.oid == row.oid && size(bytes(row.oid)) == 12
        string(row.uuid) == "{UUID}" && row.uuid != row.legacy && bytes(row.uuid) == row.legacy"#
    ));
}

#[test]
fn arrays_and_nested_values() {
    assert_true(
        r#"
        row.one == row.same && row.one != row.lines[0] && row.lines[0] == {"sku": "a", "n": 2} && row.tags != row.mixed
        row.tags.distinct().sort().join("-") == "a-b" && "a" in row.tags && row.tags.reverse().slice(0, 1) == ["b"]
        row.lines.filter(line, line.n == 2).map(line, line.sku) + row.tags == ["a", "b", "a", "b"]
        row.mixed.flatten() == [1, 2, 1] && row.mixed.map(x, bsonType(x)) == ["int", "double", "array"]
        row.lines.exists(line, line.n > 1) && row.lines.sortBy(line, line.sku)[1].sku == "b"
        "%s/%d".format([row.s, row.n]) == "Zoë Ng/7" && {row.s: 1}["Zoë Ng"] == 1"#,
    );
}

#[test]
fn types_can_be_tested_and_anything_can_be_json() {
    assert_true(
        r#"
        [row.n, row.big, row.d, row.price, row.at, row.re].map(x, bsonType(x)).join(" ") == "int long double decimal date regex"
        bsonType(row.nope) == "missing" && bsonType(row.none) == "null" && bsonType(row.oid) in ["objectId", "string"]
        type(row.n) == int && type(row.big) == int && type(row.s) == string && type(row.price) in [decimal, double]
        type(row.at) == timestamp && type(row.uuid) == uuid && type(row.legacy) == bytes && type(row.oid) == objectId
        type(row.tags) == list && type(row.one) == map && type(row.nope) == null_type && type(timestamp(0)) == timestamp
        toJson(row.one) == '{"a": 1, "b": [{"c": 2}]}' && toCanonicalJson(row.n) == '{"$numberInt": "7"}'
        toJson({"at": timestamp(1), "no": row.nope}) == '{"at": {"$date": "1970-01-01T00:00:01Z"}}' && toJson(row.none) == null"#,
    );
}

#[test]
fn faults_name_the_path_and_the_type_and_no_value() {
    for (expression, cause) in [
        ("row.nope > 1", "`nope` is absent"),
        ("row.one.b[0].x.y > 1", "`one.b[0].x.y` is absent"),
        ("row.none + 1 > 1", "`none` is null"),
        ("row.lines.all(line, line.n > 1)", "`lines[1].n` is a BSON string"),
        ("row.lines.filter(line, line.sku == 'b').all(line, line.x > 1)", "`lines[1].x` is absent"),
        ("row.at > 5", "`at` is a BSON date"),
        ("row.at + 1 > 5", "`at` is a BSON date"),
        ("row.ms > timestamp(0)", "`ms` is a BSON long"),
        ("row.last.getFullYear() > 0", "`last` is a BSON date"),
        ("row.price * row.d > 0", "`price` is a BSON decimal and `d` is a BSON double"),
        ("'c-' + row.oid == ''", "`oid` is a BSON objectId: a value is not a string; convert it with `string(x)`"),
        ("row.s.all(x, true)", "`s` is a BSON string"),
        ("decimal(row.s) > 0", "`s` is a BSON string"),
        ("row.n && true", "`n` is a BSON int"),
    ] {
        let misfit = evaluate(expression).unwrap_err();
        assert_mentions(&misfit, &["field `x`: ", cause]);
        assert!(!misfit.contains("Zoë"), "{misfit}");
    }
}

#[test]
fn mistakes_are_found_before_any_document() {
    for (expression, complaint) in [
        ("bsonType(row.a) == 'objectid'", "did you mean `objectId`?"),
        ("bsonType(row.a) in ['int', 'number']", "never gives `number`"),
        ("type(row.a) == 'string'", "`type(x) == string`"),
        ("timestamp", "written row.x"),
        ("source.lsn > 0", "only db, collection"),
        ("row.a - row.b > duration('1s')", "timestamp(a) - timestamp(b)"),
    ] {
        assert_mentions(&prepare(expression).err().unwrap_or_else(|| panic!("{expression}")), &[complaint]);
    }
}

#[test]
fn no_expression_panics() {
    const LEAVES: &str = "row row.n row.big row.d row.price row.s row.none row.nope row.oid row.uuid row.legacy row.re \
        row.at row.last row.tags row.mixed row.lines row.one row.one.b[0] 0 -1 0.1 null true '' [] {} int \
        duration('1h') timestampMicros(1) date('2024-01-01') {'a':1,'b':''}";
    const MORE_FORMS: &str = "type(@) bsonType(@) toJson(@) toCanonicalJson(@) timestampMicros(@) @.matches('a')";
    let forms = crate::expressions::FORMS.split(' ').chain(MORE_FORMS.split(' '));
    let (leaves, forms): (Vec<_>, Vec<_>) = (LEAVES.split(' ').collect(), forms.collect());
    let (mut random, mut ran) = (seeded(2), 0);
    for _ in 0..2000 {
        let expression = crate::expressions::random_expression(&forms, &leaves, &mut random);
        if let Ok(mut publisher) = prepare(&format!("({expression}) == null")) {
            ran += usize::from(publisher.add(FIELDS).is_ok());
        }
    }
    assert!(ran > 100, "only {ran} expressions ran");
}

#[test]
fn a_value_counts_against_the_budget_each_time_it_is_repeated() {
    let fields = format!("lines: [{}], note: '{}'", ["1"; 3000].join(", "), "x".repeat(250_000));
    let add = |expression: &str| prepare(expression).unwrap().add(&fields);
    for repeating in ["{'n': l, 'note': row.note}", "row.note", "[row]"] {
        let misfit = add(&format!("size(row.lines.map(l, {repeating})) > 0"));
        assert_mentions(&misfit.unwrap_err(), &["too much data"]);
    }
    assert_eq!(add("row.lines.all(l, size(row) == 3 && row != null)"), Ok(json!({"x": true})));
}

#[test]
fn a_loop_finds_each_field_of_a_large_document_without_a_scan() {
    let entries: Vec<_> = (0..40_000).rev().map(|at| format!("k{at}: {at}")).collect();
    let items: Vec<_> = (0..40_000).map(|at| at.to_string()).collect();
    let fields = format!("m: {{{}}}, a: [{}]", entries.join(", "), items.join(", "));
    let found = "row.m.all(k, 'k' + string(row.m[k]) == k && !has(row.m[k + '?']) && row.m.k0 == 0)
        && row.a.all(at, row.a[at] == at && row.a[string(at)] == at && !has(row.a[at + 40000]))";
    assert_eq!(prepare(found).unwrap().add(&fields), Ok(json!({"x": true})));
}

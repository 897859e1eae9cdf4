use lockgate_schemas::{Op, TimeUnit, Type, Value};
use lockgate_transforms::Applied;
use serde_json::json;

use crate::fixtures::*;

fn columns() -> Vec<(&'static str, Type, Value)> {
    let document = r#"{"big": 9007199254740993, "price": 0.10, "tags": ["a", "b"], "none": null, "at": {"x": 1}}"#;
    vec![
        ("n", Type::Int32, Value::Int(7)),
        ("s", Type::String, text("Zoë Ng")),
        ("none", Type::String, Value::Null),
        ("d", Type::Float64, Value::Double(0.1)),
        ("real", Type::Float32, Value::Float(0.1)),
        ("total", NUMERIC, decimal("19.99")),
        ("nan", NUMERIC, Value::Double(f64::NAN)),
        ("at", MICROS, Value::Int(1_709_249_400_000_001)),
        ("ms", Type::Timestamp { unit: TimeUnit::Millis, utc: false }, Value::Int(1_709_249_400_000)),
        ("never", MICROS, Value::Int(Value::TIME_INFINITY)),
        ("day", Type::Date, Value::Int(19_782)),
        ("no_day", Type::Date, Value::Int(Value::TIME_INFINITY)),
        ("list", array(Type::Int32), Value::Array([3, 1, 3, 2].map(Value::Int).into())),
        ("doc", Type::Json, text(document)),
        ("odd", array(Type::Int32), Value::Unfit("{{1},{2}}".into())),
        ("large", Type::String, Value::Unchanged),
        ("unsent", Type::String, Value::Absent),
    ]
}

fn publisher(expression: &str) -> Result<Publisher, String> {
    let mut definition = definition("{x: boolean}", "[]");
    definition["chains"] = json!([{"steps": [{"set": {"x": expression}}]}]);
    Publisher::try_new(definition, table(&columns().into_iter().map(|(name, ty, _)| (name, ty)).collect::<Vec<_>>()))
}

fn evaluate(expression: &str) -> Result<(Applied, serde_json::Value), String> {
    let values: Vec<_> = columns().into_iter().map(|(_, _, value)| value).collect();
    let mut publisher = publisher(expression).unwrap_or_else(|refusal| panic!("{refusal}"));
    publisher.apply(Op::Update, None, row(1, &values)).map(|(applied, records)| (applied, records[0][1]["x"].clone()))
}

fn assert_true(expressions: &str) {
    for expression in expressions.trim().lines() {
        assert_eq!(evaluate(expression), Ok((Applied::Written, json!(true))), "{expression}");
    }
}

#[test]
fn operators() {
    assert_true(
        r#"
        row.n * 2 - 4 == 10 && row.n / 2 == 3 && -row.n % 4 == -3
        row.n > 6.5 && row.n <= 7 && row.d < 1 && -row.d == -0.1 && row.d * 2.0 == 0.2
        9007199254740993 > 9007199254740992.0 + row.d
        row.none == null && row.none != "" && !has(row.none) && has(row.s)
        row.none.startsWith("a") || true
        !(row.none.startsWith("a") && row.n == 0)
        (has(row.none) ? row.none : "-") == "-"
        (row.n > 0 ? 1 : row.total) + row.total == 20.99
        row.n in [1, 7] && !(row.s in ["a"]) && "a" in {"a": 1}
        {7: "seven", 8: "eight"}[row.n] == "seven" && {"a": row.n, "b": row.at}.b == row.at
        row["n"] == row.`n` && bytes(row.s) + b"!" == b"Zo\xc3\xab Ng!"
        op == "u" && source.db + source.schema + source.table == "shoppublicthings" && !source.snapshot
        source.lsn == 800 && source.txId == 77 && source.ts_ms == source.ts_us / 1000"#,
    );
}

#[test]
fn decimals_are_exact() {
    assert_true(
        r#"
        string(row.total * 3) == "59.97" && string(row.total + 0.01) == "20.00" && string(-row.total) == "-19.99"
        decimal(row.d) + decimal("0.2") == 0.3 && string(decimal(row.real)) == "0.1"
        row.total == decimal("19.990") && row.total > 19 && row.total < 19.991 && row.total > row.d
        string(round(decimal(row.n) / 3, 4)) == "2.3333" && decimal(row.n) / 100 == 0.07
        string(round(decimal("2.5"))) == "3" && string(round(decimal("-0.125"), 2)) == "-0.13"
        double(row.total) == 19.99 && int(row.total) == 19 && int(-row.total) == -19 && int(2.9 + row.d / 2.0) == 2
        !(row.nan < 1) && !(row.nan >= 1) && row.nan != 0 && !isFinite(row.nan) && isFinite(row.total)
        decimal(row.none) == null && float(row.d) == row.real"#,
    );
}

#[test]
fn strings_count_characters() {
    assert_true(
        r#"
        size(row.s) == 6 && row.s.size() == 6 && row.s.charAt(2) == "ë" && row.s.indexOf(" ") == 3
        row.s.substring(2, 5) == "ë N" && row.s.substring(4) == "Ng" && row.s.lastIndexOf("N") == 4
        row.s.split(" ") == ["Zoë", "Ng"] && row.s.split(" ", 1)[0] == row.s && row.s.split(" ").join("-") == "Zoë-Ng"
        row.s.upperAscii() == "ZOë NG" && row.s.reverse() == "gN ëoZ" && (" " + row.s).trim() == row.s
        row.s.replace("Ng", "Li").endsWith("Li") && row.s.contains("ë") && strings.quote(op) == '"u"'
        row.s.matches("^Z.ë ") && !matches(row.s, "^[a-z]")
        "%s/%d/%s".format([row.s, row.n, row.total]) == "Zoë Ng/7/19.99"
        int("-" + string(row.n)) == -7 && double(string(row.d)) == row.d && bool("tr" + op + "e")"#,
    );
}

#[test]
fn lists_and_macros() {
    assert_true(
        r#"
        row.list.all(x, x > 0) && row.list.exists(x, x == 2) && !row.list.exists_one(x, x == 3)
        row.list.filter(x, x < 3) == [1, 2] && row.list.map(x, x > 2, x * row.n) == [21, 21]
        row.list.map(x, row.list.filter(y, y < x).size()) == [2, 0, 2, 1] && [1].all(row, row == 1)
        row.list.distinct() == [3, 1, 2] && row.list.sort() == [1, 2, 3, 3] && row.list.sortBy(x, -x)[3] == 1
        row.list.reverse().slice(0, 2) + [row.n] == [2, 3, 7] && [row.list, []].flatten() == row.list
        [[row.n], [row.n]].distinct() == [[7]] && lists.range(row.n)[6] == 6
        [0, 1].exists(x, 1 / x == 1) && {"a": 1}.all(key, key == "a")"#,
    );
}

#[test]
fn times() {
    assert_true(
        r#"
        string(row.at) == "2024-02-29T23:30:00.000001Z" && string(row.day) == "2024-02-29"
        row.at > row.ms && row.at > row.day && row.ms == timestamp("2024-03-01T00:30:00+01:00")
        row.at - row.ms == duration("1us") && date(row.at + duration("30m")) == date("2024-03-01")
        row.at.getFullYear() == 2024 && row.day.getMonth() == 1 && row.at.getDate("Europe/Paris") == 1
        int(row.at) == 1709249400 && epochMillis(row.at) == epochMicros(row.ms) / 1000
        timestampMillis(row.at) == row.ms && timestampMillis(1709249400000) == timestamp(1709249400)
        row.never > row.at && row.no_day > row.at && !isFinite(row.never) && !isFinite(row.no_day)
        (row.at - row.day).getHours() == 23"#,
    );
}

#[test]
fn json_keeps_every_digit() {
    assert_true(
        r#"
        json(row.doc).big == 9007199254740993 && string(json(row.doc).price * 3).startsWith("0.3")
        json(row.doc).price * 3 == 0.3 && json(row.doc).price * 2.0 == 0.2
        json(row.doc).tags[1] == "b" && row.doc.at.x == 1 && "a" in json(row.doc).tags && size(row.doc.tags) == 2
        has(json(row.doc).at.x) && !has(json(row.doc).none) && !has(json(row.doc).no.such) && "none" in json(row.doc)
        row.doc.tags.map(tag, tag + "!").join() == "a!b!" && row.doc.tags.reverse()[0] == "b"
        json(row.none) == null"#,
    );
}

#[test]
fn what_was_not_sent_is_never_null() {
    assert_true("has(row.large) && has(row.odd)");
    for expression in ["row.large == null", "size(row.large) > 0", "row.none.startsWith('a') || row.large == ''"] {
        assert_eq!(evaluate(expression).unwrap().0, Applied::RowGone, "{expression}");
    }
    for expression in ["row.odd == null", "has(row.unsent)", "row.unsent == null", "string(row.unsent) == null"] {
        assert_mentions(&evaluate(expression).unwrap_err(), &["field `x`: ", "column"]);
    }
}

#[test]
fn faults_name_their_cause_and_no_value() {
    for (expression, cause) in [
        ("row.n * 9223372036854775807 > 0", "overflow"),
        ("row.n / (row.n - 7) > 0", "division by zero"),
        ("row.total / 0 > 0", "division by zero"),
        ("row.none < 'a'", "column `none` is null"),
        ("row.list[9] > 0", "no element 9"),
        ("json(row.doc).nope == 1", "no key `nope`"),
        ("json(row.doc)[row.s] == 1", "no such key"),
        ("json(row.s) == 1", "not JSON"),
        ("json(row.doc).tags > 1", "no order"),
        ("json(row.doc).tags[0].lowerAscii().size() > json(row.doc).big.trim().size()", "trim"),
        ("row.s.substring(9) == ''", "substring"),
        ("timestamp(row.s) > row.at", "timestamp"),
        ("row.never + duration('1s') > row.at", "infinite"),
        ("row.never.getFullYear() > 0", "getFullYear"),
        ("timestampMicros(row.n - 8334601228800000000).getDayOfYear('-11:00') > 0", "getDayOfYear"),
        ("round(row.nan, 2) > 0", "round"),
        ("lists.range(row.n * 1000000000).size() > 0", "too much data"),
    ] {
        let misfit = evaluate(expression).unwrap_err();
        assert_mentions(&misfit, &[cause]);
        assert!(!misfit.contains("Zoë"), "{misfit}");
    }
}

#[test]
fn mistakes_are_found_before_any_row() {
    for (expression, complaint) in [
        ("row.n + 'a' == ''", "`+` does not apply to int and string"),
        ("row.n * row.d > 0", "convert one with `double` or `decimal`"),
        ("row.total * row.d > 0", "decimal and double"),
        ("row.n == '7'", "`==` does not apply"),
        ("row.at > '2024-01-01'", "convert with `timestamp`"),
        ("row.at > 5", "timestamp and int"),
        ("row.s in row.list", "`in` does not apply"),
        ("row.n && true", "must be a bool, not int"),
        ("row.n > 0 ? 'a' : 1", "one branch gives string and the other int"),
        ("row.n.startsWith('a')", "there is no int.startsWith(string), only string.startsWith(string)"),
        ("round(row.d, 2) > 0", "round(decimal, int)"),
        ("row.s.x == 1", "json(x)"),
        ("row.n.all(x, true)", "needs a list"),
        ("row.list.all(x, x)", "must be a bool"),
        ("[row.at, 1].size() > 0", "do not mix"),
        ("row.s.matches('(')", "pattern is not valid"),
        ("row.s.matches(row.s)", "must be a constant"),
        ("row.at > timestamp('yesterday')", "timestamp(string)"),
        ("size(row) > 0", "one name at a time"),
        ("source.txid > 0", "txId"),
        ("rows.n > 0", "did you mean `row`?"),
        ("row.n", "type int cannot fill a field of type bool"),
    ] {
        assert_mentions(&publisher(expression).err().unwrap_or_else(|| panic!("{expression}")), &[complaint]);
    }
}

#[test]
fn nesting_up_to_the_limit_runs() {
    assert_true(&format!("row.n{} == 67", " + 1".repeat(60)));
    assert_true(&format!("{}row.n{} == 7", "int(".repeat(60), ")".repeat(60)));
}

pub const FORMS: &str = "(@+@) (@-@) (@*@) (@/@) (@%@) (@<@) (@==@) (@)in(@) @[@] -(@) (@==@?@:@) [@,@] {@:@} {'a':@,'b':@} \
    has(@.x) int(@) double(@) float(@) decimal(@) round(@,@) string(@) bytes(@) bool(@) json(@) size(@) date(@) \
    timestamp(@) duration(@) timestampMillis(@) epochMillis(@) isFinite(@) @.charAt(@) @.substring(@,@) \
    @.indexOf(@,@) @.lastIndexOf(@,@) @.split(@,@) @.replace(@,@,@) @.format([@]) @.join(@) @.getHours() \
    @.getDayOfYear(@) @.slice(@,@) @.flatten(@) @.sort() @.distinct() @.reverse() @.map(x,x+@) @.sortBy(x,@)";

/// One or two of `forms`, with a leaf for each `@`.
pub fn random_expression(forms: &[&str], leaves: &[&str], random: &mut impl FnMut(usize) -> usize) -> String {
    let mut expression = forms[random(forms.len())].to_owned();
    if random(2) == 0 {
        expression = expression.replacen('@', &format!("({})", forms[random(forms.len())]), 1);
    }
    while expression.contains('@') {
        expression = expression.replacen('@', &format!("({})", leaves[random(leaves.len())]), 1);
    }
    expression
}

#[test]
fn no_expression_panics() {
    const LEAVES: &str = "row.n row.s row.none row.d row.real row.total row.nan row.at row.ms row.never row.day row.no_day \
        row.list row.doc row.doc.tags row.doc.price row.doc.at row.odd row.large 0 -1 2 9223372036854775807 \
        -9223372036854775808 1e308 null true '' 'ë' '%.99999f' '%s%x' '+99:99' 'UTC' '9999999999h' b'\\xff' [] {} \
        duration('2000000h') timestampMicros(8210266876799999999) decimal('1e-1999') decimal('1e100000')";
    let (leaves, forms): (Vec<_>, Vec<_>) = (LEAVES.split(' ').collect(), FORMS.split(' ').collect());
    let values: Vec<_> = columns().into_iter().map(|(_, _, value)| value).collect();
    let (mut random, mut ran) = (seeded(1), 0);
    for _ in 0..2000 {
        let expression = random_expression(&forms, &leaves, &mut random);
        if let Ok(mut publisher) = publisher(&format!("({expression}) == null")) {
            ran += usize::from(publisher.apply(Op::Update, None, row(1, &values)).is_ok());
        }
    }
    assert!(ran > 50, "only {ran} expressions ran");
}

//! Extended JSON. The expected texts are the Java driver's (bson 5.15 on Java 25), except in
//! `differs_from_java_only_to_keep_a_value`.

use lockgate_schemas::bson::JsonMode::{Canonical, Relaxed, Simplified, Strict};
use lockgate_schemas::bson::{
    Bson, DocumentWriter, ElementType, JsonMode, JsonStyle, MAX_BYTES, MAX_DEPTH, read_json, read_option_json,
    write_json,
};

use crate::assert_refused;

#[track_caller]
pub fn read(text: &str) -> Bson {
    read_option_json(text).unwrap()
}

#[track_caller]
pub fn written(value: &Bson, mode: JsonMode, compact: bool) -> String {
    let mut out = Vec::new();
    value.write_json(JsonStyle { mode, compact }, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn document<'a>(fields: impl IntoIterator<Item = (&'a str, Bson)>) -> Bson {
    let mut bytes = Vec::new();
    let mut writer = DocumentWriter::new(&mut bytes);
    for (name, value) in fields {
        writer.push(name, value.kind(), value.bytes()).unwrap();
    }
    writer.finish();
    Bson::document(bytes.into())
}

pub fn raw(kind: ElementType, bytes: &[u8]) -> Bson {
    Bson::new(kind, bytes.to_vec().into())
}

pub fn string(text: impl AsRef<[u8]>) -> Bson {
    let text = text.as_ref();
    raw(ElementType::String, &[&(text.len() as u32 + 1).to_le_bytes(), text, &[0]].concat())
}

/// The type, the bytes, and the strict, canonical, relaxed and simplified text; one left out is as the one before.
#[rustfmt::skip]
const TYPES: &[(ElementType, &[u8], &[&str])] = &[
    (ElementType::Null, b"", &["null"]),
    (ElementType::Boolean, &[1], &["true"]),
    (ElementType::String, b"\x02\0\0\0a\0", &[r#""a""#]),
    (ElementType::Int32, &[255; 4], &["-1", r#"{"$numberInt": "-1"}"#, "-1"]),
    (ElementType::Int64, &[255; 8], &[r#"{"$numberLong": "-1"}"#, "", "-1"]),
    (ElementType::Double, &1.5_f64.to_le_bytes(), &["1.5", r#"{"$numberDouble": "1.5"}"#, "1.5"]),
    (ElementType::Decimal128, b"\x96\0\0\0\0\0\0\0\0\0\0\0\0\0\x3c\x30", &[r#"{"$numberDecimal": "1.50"}"#, "", "", r#""1.50""#]),
    (ElementType::ObjectId, b"\x01\x23\x45\x67\x89\xab\xcd\xef\x01\x23\x45\x67",
        &[r#"{"$oid": "0123456789abcdef01234567"}"#, "", "", r#""0123456789abcdef01234567""#]),
    (ElementType::DateTime, &100_i64.to_le_bytes(), &[r#"{"$date": 100}"#, r#"{"$date": {"$numberLong": "100"}}"#,
        r#"{"$date": "1970-01-01T00:00:00.1Z"}"#, r#""1970-01-01T00:00:00.1Z""#]),
    (ElementType::DateTime, &[255; 8], &[r#"{"$date": -1}"#, r#"{"$date": {"$numberLong": "-1"}}"#, "", r#""1969-12-31T23:59:59.999Z""#]),
    (ElementType::Timestamp, b"\x02\0\0\0\xff\xff\xff\xff", &[r#"{"$timestamp": {"t": 4294967295, "i": 2}}"#]),
    (ElementType::Binary, b"\x01\0\0\0\x8a\x01", &[r#"{"$binary": "AQ==", "$type": "8A"}"#,
        r#"{"$binary": {"base64": "AQ==", "subType": "8A"}}"#, "", r#""AQ==""#]),
    (ElementType::Binary, b"\x05\0\0\0\x02\x01\0\0\0\x01", &[r#"{"$binary": "AQ==", "$type": "02"}"#,
        r#"{"$binary": {"base64": "AQ==", "subType": "02"}}"#, "", r#""AQ==""#]),
    (ElementType::RegularExpression, b"a/\0im\0", &[r#"{"$regex": "a/", "$options": "im"}"#,
        r#"{"$regularExpression": {"pattern": "a/", "options": "im"}}"#]),
    (ElementType::Symbol, b"\x02\0\0\0s\0", &[r#"{"$symbol": "s"}"#, "", "", r#""s""#]),
    (ElementType::JavaScriptCode, b"\x02\0\0\0x\0", &[r#"{"$code": "x"}"#]),
    (ElementType::JavaScriptCodeWithScope, b"\x12\0\0\0\x02\0\0\0x\0\x08\0\0\0\x0aa\0\0", &[r#"{"$code": "x", "$scope": {"a": null}}"#]),
    (ElementType::Undefined, b"", &[r#"{"$undefined": true}"#]),
    (ElementType::MinKey, b"", &[r#"{"$minKey": 1}"#]),
    (ElementType::MaxKey, b"", &[r#"{"$maxKey": 1}"#]),
    (ElementType::Array, b"\x10\0\0\0\x030\0\x05\0\0\0\0\x0a1\0\0", &["[{}, null]"]),
];

#[test]
fn every_type_in_every_mode() {
    for (kind, bytes, texts) in TYPES {
        let (value, mut expected) = (raw(*kind, bytes), "");
        for (index, mode) in [Strict, Canonical, Relaxed, Simplified].into_iter().enumerate() {
            expected = texts.get(index).filter(|text| !text.is_empty()).unwrap_or(&expected);
            assert_eq!(written(&value, mode, false), expected);
            assert_eq!(written(&value, mode, true), expected.replace(", ", ","));
            if matches!(mode, Strict | Canonical) {
                assert_eq!(read(expected), value);
            }
        }
    }
}

#[test]
fn doubles_dates_and_strings_are_spelt_as_in_java() {
    for text in [
        "0.0",
        "-0.0",
        "0.001",
        "9.99E-4",
        "1.0E-5",
        "9999999.0",
        "1.0E+7",
        "-1.2345678905E+9",
        "2.0E+23",
        "4.9E-324",
        "1.7976931348623157E+308",
    ] {
        let number = raw(ElementType::Double, &text.parse::<f64>().unwrap().to_le_bytes());
        assert_eq!(written(&number, Strict, false), text);
    }
    for (millis, text) in [
        (253_402_300_799_999, "9999-12-31T23:59:59.999Z"),
        (253_402_300_800_000, "+10000-01-01T00:00:00Z"),
        (-62_167_219_200_001, "-0001-12-31T23:59:59.999Z"),
        (i64::MIN, "-292275055-05-16T16:47:04.192Z"),
    ] {
        let date = raw(ElementType::DateTime, &millis.to_le_bytes());
        assert_eq!(written(&date, Simplified, false), format!("\"{text}\""));
        assert_eq!(read(&format!(r#"{{"$date": "{text}"}}"#)), date);
    }
    let text = string("\"\\/\u{8}\u{c}\n\r\t\0\u{1f}\u{7f} é\u{ad}e\u{301}\u{2028}コー\u{e000}\u{378}😀 \"end\"");
    let expected =
        r#""\"\\/\b\f\n\r\t\u0000\u001f\u007f é\u00ade\u0301\u2028コ\u30fc\ue000\u0378\ud83d\ude00 \"end\"""#;
    assert_eq!(written(&text, Strict, false), expected);
    assert_eq!(read(expected), text);
}

#[test]
fn differs_from_java_only_to_keep_a_value() {
    let pointer = r#"{"$dbPointer": {"$ref": "a.b", "$id": {"$oid": "0123456789abcdef01234567"}}}"#;
    for (text, kind) in [
        (r#"{"$numberDouble": "NaN"}"#, ElementType::Double),
        (r#"{"$numberDouble": "-Infinity"}"#, ElementType::Double),
        (pointer, ElementType::DbPointer),
        (r#"{"$regex": "a", "$options": "mi"}"#, ElementType::RegularExpression),
        (r#"{"\u0024numberLong": "1"}"#, ElementType::EmbeddedDocument),
        (r#"{"\u0024date": {"\u0024numberLong": "1"}, "x": 1}"#, ElementType::EmbeddedDocument),
        (r#"{"$regex": "a", "\u0024options": "i"}"#, ElementType::EmbeddedDocument),
        (r#"{"$type": "00", "\u0024binary": ""}"#, ElementType::EmbeddedDocument),
    ] {
        let value = read(text);
        assert_eq!((value.kind(), &*written(&value, Strict, false)), (kind, text));
    }
    assert_eq!(read(r#"{"\u0024numberLong": "1"}"#), document([("$numberLong", string("1"))]));
}

#[test]
fn references_and_query_operators_are_documents() {
    for text in [
        r#"{"$ref": "a", "$id": {"$oid": "0123456789abcdef01234567"}, "$db": "b"}"#,
        r#"{"$regex": "a"}"#,
        r#"{"$regex": "a", "$ne": "b", "$options": "i"}"#,
        r#"{"$type": 2}"#,
        r#"{"$type": "Shop.Order", "x": 1}"#,
        r#"{"x": 1, "$oid": "y"}"#,
        r#"{"": 1, "": 2}"#,
    ] {
        let value = read(text);
        assert_eq!((value.kind(), &*written(&value, Strict, false)), (ElementType::EmbeddedDocument, text));
    }
}

#[test]
fn reads_what_people_type() {
    for (text, strict) in [
        ("[2147483647, 2147483648, -0, 1e2, 1.0]", r#"[2147483647, {"$numberLong": "2147483648"}, 0, 100.0, 1.0]"#),
        ("-9223372036854775808", r#"{"$numberLong": "-9223372036854775808"}"#),
        (" [ {$match: {'a.b': 'it\\'s', c: {$in: [1,],},}} ]\n", r#"[{"$match": {"a.b": "it's", "c": {"$in": [1]}}}]"#),
        ("[NaN, -Infinity]", r#"[{"$numberDouble": "NaN"}, {"$numberDouble": "-Infinity"}]"#),
        ("{$date: '2024-05-01'}", r#"{"$date": 1714521600000}"#),
        ("{$date: '2024-05-01T00:00Z'}", r#"{"$date": 1714521600000}"#),
        ("{$date: '2024-05-01T00:00:00.123000+01:00'}", r#"{"$date": 1714518000123}"#),
        ("ISODate('2024-04-30T23:30:00-0030')", r#"{"$date": 1714521600000}"#),
        ("{$date: '+12024-05-01t00:00:00z'}", r#"{"$date": 317284041600000}"#),
        ("new Date(5)", r#"{"$date": 5}"#),
        ("ObjectId('0123456789ABCDEF01234567')", r#"{"$oid": "0123456789abcdef01234567"}"#),
        ("[NumberInt('5'), NumberLong(5)]", r#"[5, {"$numberLong": "5"}]"#),
        ("NumberDecimal(1.50)", r#"{"$numberDecimal": "1.50"}"#),
        (
            "{$uuid: '00112233-4455-6677-8899-aabbccddeeff'}",
            r#"{"$binary": "ABEiM0RVZneImaq7zN3u/w==", "$type": "04"}"#,
        ),
        ("UUID('00112233-4455-6677-8899-aabbccddeeff')", r#"{"$binary": "ABEiM0RVZneImaq7zN3u/w==", "$type": "04"}"#),
        ("{$type: 128, $binary: 'AQ=='}", r#"{"$binary": "AQ==", "$type": "80"}"#),
        ("{$binary: {subType: '0', base64: 'AQ'}}", r#"{"$binary": "AQ==", "$type": "00"}"#),
        ("BinData(0, 'AQ==')", r#"{"$binary": "AQ==", "$type": "00"}"#),
        ("HexData(0, '01')", r#"{"$binary": "AQ==", "$type": "00"}"#),
        (r"/a\/b/i", r#"{"$regex": "a\\/b", "$options": "i"}"#),
        ("RegExp('a')", r#"{"$regex": "a", "$options": ""}"#),
        ("{$options: 'i', $regex: 'a'}", r#"{"$regex": "a", "$options": "i"}"#),
        ("Timestamp(1, 2)", r#"{"$timestamp": {"t": 1, "i": 2}}"#),
        ("{$timestamp: {i: -1, t: 2}}", r#"{"$timestamp": {"t": 2, "i": 4294967295}}"#),
        ("[MinKey, MaxKey(), undefined]", r#"[{"$minKey": 1}, {"$maxKey": 1}, {"$undefined": true}]"#),
    ] {
        assert_eq!(written(&read(text), Strict, false), strict);
    }
}

#[test]
fn refuses_with_the_path_and_without_the_value() {
    for (text, expected) in [
        ("9223372036854775808", "does not fit in 64 bits"),
        ("1e400", "too large for a double"),
        ("007", "expected a number"),
        ("1.", "expected a number"),
        ("secret", "expected a value after byte 15"),
        (r#""secret\ud83d""#, "a whole character"),
        (r#""secret\x""#, "an escape"),
        (r#"{"\u0000": 1}"#, "no NUL"),
        ("{$regex: '\\u0000', $options: ''}", "no NUL"),
        ("{$oid: 'secret'}", "24 hexadecimal digits"),
        ("{$oid: '0123456789abcdef01234567', x: 1}", "write its `$` as \\u0024"),
        ("{$numberInt: '2147483648'}", "32 bits"),
        ("{$numberDecimal: '.-5'}", "expected a decimal number"),
        ("{$numberDecimal: '1E6145'}", "34 digits"),
        ("{$binary: 'secret!', $type: '00'}", "base64"),
        ("{$timestamp: {t: 1, t: 1}}", "an object of `t` and `i`"),
        ("{$date: '2023-02-29'}", "expected a date"),
        ("{$date: '2024-05-01T00:00:00'}", "with its offset"),
        ("{$date: '+999999999-01-01'}", "expected a date"),
        ("{$date: '2024-05-01T00:00:00.0001Z'}", "whole milliseconds"),
        ("{$undefined: false}", "expected `true`"),
        ("ISODate()", "milliseconds since 1970"),
    ] {
        let mut out = vec![7];
        let error = read_json(format!("{{a: [{{b: 1, c: {text}}}]}}").as_bytes(), &mut out).unwrap_err();
        assert_eq!((&*error.path, &*out), ("a[0].c", &[7][..]), "{text}");
        assert!(!error.message.contains("secret"));
        assert_refused(Err::<(), _>(error), expected);
    }
    assert_refused(read_json(b"{a: '\xff'}", &mut Vec::new()), "field `a`: the text is not UTF-8");
    assert_refused(read_option_json(""), "expected a value, but the text ends");
    assert_refused(read_option_json("{} {}"), "expected nothing more after byte 3");
    assert_refused(read_option_json("{a: 1 b: 2}"), "expected `,` or `}`");
}

#[test]
fn bad_bson_names_its_field_and_appends_nothing() {
    for (value, expected) in [
        (string(b"caf\xe9"), "field `a.b`: the text is not UTF-8"),
        (raw(ElementType::Boolean, &[2]), "field `a.b`: malformed BSON"),
        (raw(ElementType::String, b"\xff\xff\xff\xff"), "field `a.b`: malformed BSON"),
        (raw(ElementType::Binary, b"\x01\0\0\0\x02x"), "field `a.b`: malformed BSON"),
    ] {
        let (value, mut out) = (document([("a", document([("b", value)]))]), vec![7]);
        assert_refused(value.write_json(JsonStyle { mode: Strict, compact: true }, &mut out), expected);
        assert_eq!((out, &*value.describe()), (vec![7], "(an unreadable object)"));
    }
}

#[test]
fn nesting_and_size_are_limited() {
    for (open, close) in [("[", "]"), (r#"{"a": "#, "}"), (r#"{"$code": "", "$scope": {"a": "#, "}}")] {
        let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
        let deepest = read(&nested(MAX_DEPTH));
        assert_eq!(written(&deepest, Strict, false), nested(MAX_DEPTH));
        assert_refused(read_option_json(&nested(100_000)), "more than 200 levels");
        let deeper = document([("a", deepest)]);
        assert_refused(deeper.write_json(JsonStyle { mode: Strict, compact: true }, &mut Vec::new()), "200 levels");
    }
    let mut out = Vec::new();
    assert_refused(DocumentWriter::new(&mut out).push("a", ElementType::Binary, &vec![0; MAX_BYTES]), "64 MiB");
}

#[test]
fn a_value_must_fill_its_bytes() {
    let (style, mut out) = (JsonStyle { mode: Strict, compact: true }, Vec::new());
    assert_refused(write_json(ElementType::Null, &[0], style, &mut out), "not a whole null");
    assert_refused(write_json(ElementType::String, b"\x01\0\0\0\0x", style, &mut out), "not a whole string");
}

//! Written as bytes, since the driver cannot make every type.

use mongodb::bson::spec::ElementType::{self, *};
use mongodb::bson::{self, RawDocumentBuf};

type Element = (ElementType, Vec<u8>);

const OBJECT_ID: &[u8; 12] = b"\x65\x0f\x1e\x2d\x3c\x4b\x5a\x69\x78\x87\x96\xa5";
const UUID: &[u8; 16] = b"\x12\x3e\x45\x67\xe8\x9b\x42\xd3\xa4\x56\x42\x66\x14\x17\x40\x00";

/// For each type a document of its edge values, whose `_id` is the type's name as `$type` spells it; one of odd
/// field names (`names`); and then an `_id` of each type that may be one. The server stores them all unchanged.
pub fn every_bson_type() -> Vec<RawDocumentBuf> {
    let of_type = edge_values().into_iter().map(|(name, values)| {
        let numbered = values.into_iter().enumerate().map(|(at, value)| (format!("v{at}"), value));
        document([("_id".to_owned(), string(name))].into_iter().chain(numbered))
    });
    let names = document([
        ("_id", string("names")),
        ("", int(1)),
        ("a.b", int(2)),
        ("größe \"😀\"\n", int(3)),
        ("0", int(4)),
        ("inner", document([("$price", int(5)), ("_id", int(6))])),
    ]);
    let by_id = ids().into_iter().zip(0..).map(|(id, number)| document([("_id", id), ("number", int(number))]));
    let all = of_type.chain([names]).chain(by_id);
    all.map(|(_, bytes)| RawDocumentBuf::from_bytes(bytes).expect("a well-formed document")).collect()
}

fn edge_values() -> Vec<(&'static str, Vec<Element>)> {
    let finite = [0.0, -0.0, 1.0, 0.1, -2.5, 1e-3, 1e-4, 9_999_999.0, 1e7, 1e21, 5e-324, f64::MIN_POSITIVE, f64::MAX];
    let doubles = finite.into_iter().chain([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    let strings =
        ["", "plain", "\"\\/\u{8}\u{c}\n\r\t", "a\0b\u{1f}\u{7f}", "é ß 漢 😀 \u{a0}\u{301}\u{2028}\u{feff}", "$x"];
    let decimals = "0 -0 0.00 1.50 -12345.6789 1E+3 0.000001 1E-7 1E-6176 9.999999999999999999999999999999999E+6144 \
                    NaN Infinity -Infinity";
    let dates =
        [0, -1, 1_700_000_000_000, 1_700_000_000_120, 253_402_300_799_999, 253_402_300_800_000, i64::MIN, i64::MAX];
    let binaries = [
        (0, &b""[..]),
        (0, b"\0\xfb\xff"),
        (1, b"f"),
        (2, b"\x02\0\0\0hi"),
        (3, UUID),
        (4, UUID),
        (5, UUID),
        (0x80, b"own"),
    ];
    let mixed = array([int(1), long(1), double(1.0), string("1"), bare(Null), document([("a", array([]))])]);
    vec![
        ("double", doubles.map(double).collect()),
        ("string", strings.map(string).into()),
        ("object", vec![document::<&str>([]), document([("z", int(1)), ("a", document([("b", bare(Null))]))])]),
        ("array", vec![array([]), array((0..12).map(int)), array([array([int(1)]), array([])]), mixed]),
        ("binData", binaries.map(|(subtype, bytes)| binary(subtype, bytes)).into()),
        ("undefined", vec![bare(Undefined)]),
        ("objectId", [[0; 12], *OBJECT_ID, [0xff; 12]].map(|id| (ObjectId, id.into())).into()),
        ("bool", vec![(Boolean, vec![0]), (Boolean, vec![1])]),
        ("date", dates.map(date).into()),
        ("null", vec![bare(Null)]),
        ("regex", vec![(RegularExpression, b"\0\0".into()), (RegularExpression, b"^a/\"\\d+$\0imsx\0".into())]),
        ("dbPointer", vec![db_pointer()]),
        ("javascript", vec![text(JavaScriptCode, ""), text(JavaScriptCode, "f(\"x\")")]),
        ("symbol", vec![text(Symbol, "symbol")]),
        ("javascriptWithScope", vec![code_with_scope()]),
        ("int", [0, -1, i32::MIN, i32::MAX].map(int).into()),
        // At the top of a document the server would replace the zero timestamp.
        ("timestamp", vec![timestamp(1_700_000_000, 1), timestamp(u32::MAX, u32::MAX), array([timestamp(0, 0)])]),
        ("long", [0, -1, 1 << 31, (1 << 53) + 1, i64::MIN, i64::MAX].map(long).into()),
        ("decimal", decimals.split_whitespace().map(decimal).collect()),
        ("minKey", vec![bare(MinKey)]),
        ("maxKey", vec![bare(MaxKey)]),
    ]
}

/// No two compare equal, as numbers of different types could.
fn ids() -> Vec<Element> {
    vec![
        double(1.5),
        double(4.0),
        string(""),
        string("an \"id\" é"),
        document([("region", string("eu")), ("number", long(7))]),
        binary(0, b"id"),
        binary(4, UUID),
        (ObjectId, OBJECT_ID.into()),
        (Boolean, vec![1]),
        date(1_700_000_000_123),
        bare(Null),
        db_pointer(),
        text(JavaScriptCode, "id()"),
        text(Symbol, "a symbol"),
        code_with_scope(),
        int(1),
        timestamp(1_700_000_000, 2),
        long(2),
        long(i64::MAX),
        decimal("3.10"),
        bare(MinKey),
        bare(MaxKey),
    ]
}

fn bare(kind: ElementType) -> Element {
    (kind, Vec::new())
}

fn int(value: i32) -> Element {
    (Int32, value.to_le_bytes().into())
}

fn long(value: i64) -> Element {
    (Int64, value.to_le_bytes().into())
}

fn double(value: f64) -> Element {
    (Double, value.to_le_bytes().into())
}

fn decimal(digits: &str) -> Element {
    (Decimal128, digits.parse::<bson::Decimal128>().expect("a decimal").bytes().into())
}

fn date(milliseconds: i64) -> Element {
    (DateTime, milliseconds.to_le_bytes().into())
}

fn timestamp(seconds: u32, increment: u32) -> Element {
    (Timestamp, [increment.to_le_bytes(), seconds.to_le_bytes()].concat())
}

fn string(value: &str) -> Element {
    text(String, value)
}

fn text(kind: ElementType, value: &str) -> Element {
    (kind, [&length(value.len() + 1), value.as_bytes(), &[0]].concat())
}

fn binary(subtype: u8, bytes: &[u8]) -> Element {
    (Binary, [&length(bytes.len())[..], &[subtype], bytes].concat())
}

fn db_pointer() -> Element {
    (DbPointer, [&string("shop.items").1[..], OBJECT_ID].concat())
}

fn code_with_scope() -> Element {
    let body = [string("f(x)").1, document([("x", int(1))]).1].concat();
    (JavaScriptCodeWithScope, [&length(body.len() + 4), &body[..]].concat())
}

fn array(items: impl IntoIterator<Item = Element>) -> Element {
    (Array, document(items.into_iter().enumerate().map(|(at, item)| (at.to_string(), item))).1)
}

fn document<Name: AsRef<str>>(fields: impl IntoIterator<Item = (Name, Element)>) -> Element {
    let field =
        |(name, (kind, bytes)): (Name, Element)| [&[kind as u8], name.as_ref().as_bytes(), &[0], &bytes].concat();
    let body: Vec<u8> = fields.into_iter().flat_map(field).collect();
    (EmbeddedDocument, [&length(body.len() + 5), &body[..], &[0]].concat())
}

fn length(bytes: usize) -> [u8; 4] {
    (bytes as u32).to_le_bytes()
}

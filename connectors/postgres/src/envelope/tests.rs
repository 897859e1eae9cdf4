use lockgate_connector::{Config, Options};
use lockgate_debezium::placeholder::DEFAULT_PLACEHOLDER;
use lockgate_schemas::{Bytes, Field, Position, SnapshotMark};

use super::form::{Form, Refusal};
use super::temporal::Strings;
use super::*;
use crate::types::{Figure, PgType, Syntax};

fn options(pairs: &[(&str, &str)]) -> ViewOptions {
    let config: Config = pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    ViewOptions::read(&Options::new(&ViewOptions::specs(), &config))
}

/// The JSON of a value in its form, or why it has none.
fn shown(option: (&str, &str), ty: &PgType, text: &str) -> Result<String, Refusal> {
    let (form, schema) = Form::of(ty, &options(&[option]));
    let mut value = ty.decode(text.into());
    form.convert(&mut value, &mut Strings::default())?;
    Ok(plain(&schema, &value).to_string())
}

fn plain(schema: &Schema, value: &Value) -> serde_json::Value {
    let mut text = Vec::new();
    json::write_plain(Some(schema), value, &mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}

const DEFAULTS: (&str, &str) = ("tombstones.on.delete", "true");

#[test]
fn instants_have_the_columns_digits_and_iso_years() {
    for (digits, text, expected) in [
        (6, "2024-02-29 23:59:59.5+00", "2024-02-29T23:59:59.500000Z"),
        (3, "1969-12-31 23:59:59+00", "1969-12-31T23:59:59.000Z"),
        (0, "0044-03-15 12:00:00+00 BC", "-0043-03-15T12:00:00Z"),
        (0, "0001-01-01 00:00:00+00 BC", "0000-01-01T00:00:00Z"),
        (0, "20231-01-01 00:00:00+00", "+20231-01-01T00:00:00Z"),
        (6, "-infinity", "-infinity"),
    ] {
        assert_eq!(shown(DEFAULTS, &PgType::Timestamp { digits, utc: true }, text), Ok(format!("\"{expected}\"")));
    }
}

#[test]
fn each_part_of_an_interval_keeps_its_sign() {
    let (ty, as_text) = (PgType::Text(Syntax::Interval), ("interval.handling.mode", "string"));
    let mixed = "-1 years -2 mons +3 days -04:05:00.5";
    assert_eq!(shown(as_text, &ty, mixed).unwrap(), "\"P-1Y-2M3DT-4H-5M-0.5S\"");
    assert_eq!(shown(as_text, &ty, "00:00:10").unwrap(), "\"P0Y0M0DT0H0M10S\"");
    assert_eq!(shown(DEFAULTS, &ty, "1 mon -00:00:00.000001").unwrap(), "2629799999999");
    assert_eq!(shown(DEFAULTS, &ty, "-2562047788:00:54.775808").unwrap(), i64::MIN.to_string());
    for endless in ["178000000 years", "infinity"] {
        assert!(shown(DEFAULTS, &ty, endless).unwrap_err().contains("interval.handling.mode=string"));
    }
}

#[test]
fn a_figure_comes_back_from_its_structure() {
    for (figure, text) in [
        (Figure::Line, "{1,-1,0.5}"),
        (Figure::Segment, "[(0,0),(1,1)]"),
        (Figure::Box, "(1.5,1),(0,0)"),
        (Figure::Path, "[(0,0),(1,1),(2,0)]"),
        (Figure::Path, "((0,0),(1,1),(2,0))"),
        (Figure::Polygon, "((0,0),(1,1),(2,0))"),
        (Figure::Polygon, "((3,4))"),
        (Figure::Circle, "<(0,1),2.5>"),
    ] {
        let Some(Value::Record(parts)) = plane::parse(figure, text) else { panic!("{text} is not read") };
        assert_eq!(figure_text(&parts).as_deref(), Some(text));
    }
}

#[test]
fn postgis_and_pgvector_have_their_structures() {
    for (syntax, text, expected) in [
        (Syntax::Geography, "0101000020E6100000", r#"{"wkb":"AQEAACDmEAAA","srid":4326}"#),
        (Syntax::Geometry, "000000000700000000", r#"{"wkb":"AAAAAAcAAAAA","srid":null,"extensions":null}"#),
        (Syntax::Vector, "[1.5,-0.25]", "[1.5,-0.25]"),
        (Syntax::HalfVector, "[0.5]", "[0.5]"),
    ] {
        assert_eq!(shown(DEFAULTS, &PgType::Text(syntax), text).unwrap(), expected);
    }
    let entries = Value::Map(vec![(Value::Int(3), Value::Double(0.5))]);
    assert_eq!(textual::sparse_vector("{3:0.5}/5"), Some(Value::Record(vec![Value::Int(5), entries])));
    assert!(shown(DEFAULTS, &PgType::Text(Syntax::SparseVector), "{}/40000").unwrap_err().contains("32767"));
}

#[test]
fn a_number_that_its_mode_would_falsify_is_refused() {
    let (numeric, as_double) = (PgType::Numeric(None), ("decimal.handling.mode", "double"));
    assert!(shown(DEFAULTS, &numeric, "NaN").unwrap_err().contains("decimal.handling.mode=string"));
    for text in [format!("1{}", "0".repeat(400)), format!("0.{}1", "0".repeat(400))] {
        assert!(shown(as_double, &numeric, &text).unwrap_err().contains("out of range"));
    }
    let (timestamp, nanos) = (PgType::Timestamp { digits: 6, utc: false }, ("time.precision.mode", "nanoseconds"));
    assert!(shown(nanos, &timestamp, "2300-01-01 00:00:00").unwrap_err().contains("=microseconds"));
}

#[test]
fn the_placeholder_takes_the_columns_type() {
    let of = |element| {
        let array = PgType::Array { element: Arc::new(element), delimiter: b',' };
        placeholder(&Form::of(&array, &options(&[])).1, &Bytes::from("ab")).unwrap()
    };
    assert_eq!(of(PgType::Json), Value::Array(vec![Value::text("ab")]));
    assert_eq!(of(PgType::Bytea), Value::Array(vec![Value::Bytes("ab".into())]));
    assert_eq!(of(PgType::Int32), Value::Array(vec![Value::Int(97), Value::Int(98)]));
    assert_eq!(of(PgType::Uuid), Value::Array(vec![Value::text("187ef443-6122-31cc-af40-dc2b92f0eba0")]));
}

/// Each record as `[key, op, before, after, headers]`.
struct Records(Option<Arc<Schema>>, Arc<Schema>, Vec<serde_json::Value>);

impl RawOutput for Records {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, headers: &[Header<'_>]) -> Result<()> {
        let key = key.map(|key| plain(self.0.as_ref().unwrap(), key));
        let value = value.map(|value| plain(&self.1, value)).unwrap_or_default();
        let headers: Vec<_> = headers.iter().map(|(name, text)| (name, String::from_utf8_lossy(text))).collect();
        self.2.push(serde_json::json!([key, value["op"], value["before"], value["after"], headers]));
        Ok(())
    }
}

fn write(key: &[usize], op: Op, before: Option<Row>, after: Option<Row>) -> Result<serde_json::Value> {
    let types = vec![PgType::Int32, PgType::Text(Syntax::Characters)];
    let table = Arc::new(Table {
        topic: "shop.public.docs".to_owned(),
        database: "shop".to_owned(),
        namespace: "public".to_owned(),
        name: "docs".to_owned(),
        columns: vec![Field::new("id", types[0].schema()), Field::new("body", types[1].schema())],
        key: key.to_vec(),
        unique_keys: Vec::new(),
        old_columns: Vec::new(),
        full_old_rows: false,
        full_old_rows_statement: "ALTER TABLE docs REPLICA IDENTITY FULL".to_owned(),
        documents: false,
        native: Arc::new(NativeTable {
            columns: types,
            declared: vec![Default::default(); 2],
            message_key: None,
            missing_values: Vec::new(),
        }),
    });
    let mut view = view(&options(&[]), "shop", &table)?;
    let mut records = Records(view.key_schema(), view.value_schema().unwrap(), Vec::new());
    let mut change = Change {
        reread: after.as_ref().is_some_and(|row| row.contains(&Value::Unchanged)),
        table,
        op,
        before,
        after,
        position: Position::default(),
        previous_commit: 0,
        event: Default::default(),
        transaction: 0,
        timestamp_us: 0,
        snapshot: SnapshotMark::Streamed,
    };
    view.write(&mut change, &mut records)?;
    Ok(records.2.into())
}

#[test]
fn a_key_change_is_a_delete_a_tombstone_and_a_create() {
    let (before, after) = (vec![Value::Int(1), Value::Absent], vec![Value::Int(2), Value::Unchanged]);
    let new_key = [[NEW_KEY_HEADER, r#"{"id":2}"#]];
    let old_key = [[OLD_KEY_HEADER, r#"{"id":1}"#], [REREAD_HEADER, "true"]];
    let expected = serde_json::json!([
        [{"id": 1}, "d", {"id": 1, "body": ""}, null, new_key],
        [{"id": 1}, null, null, null, new_key],
        [{"id": 2}, "c", null, {"id": 2, "body": DEFAULT_PLACEHOLDER}, old_key],
    ]);
    assert_eq!(write(&[0], Op::Update, Some(before), Some(after)), Ok(expected));
}

#[test]
fn truncates_and_keyless_rows_have_no_key() {
    assert_eq!(write(&[0], Op::Truncate, None, None), Ok(serde_json::json!([[null, "t", null, null, []]])));
    let deleted = write(&[], Op::Delete, Some(vec![Value::Int(1), Value::text("a")]), None);
    assert_eq!(deleted, Ok(serde_json::json!([[null, "d", {"id": 1, "body": "a"}, null, []]])));
}

#[test]
fn a_delete_without_its_key_is_refused() {
    let error = write(&[0], Op::Delete, Some(vec![Value::Absent, Value::text("a")]), None).unwrap_err();
    assert!(matches!(&error, Error::Record(text) if text.contains("REPLICA IDENTITY FULL")), "{error}");
}

#[test]
fn no_text_of_a_value_panics() {
    let array = |element| PgType::Array { element: std::sync::Arc::new(element), delimiter: b',' };
    let text = PgType::Text;
    let samples = [
        (PgType::Numeric(None), "-12.50"),
        (PgType::Numeric(Some((5, -2))), "12300"),
        (PgType::Money { scale: 2 }, "-$1,234.56"),
        (PgType::Bytea, "\\x00ff"),
        (PgType::Date, "0044-03-15 BC"),
        (PgType::Time { digits: 6 }, "23:59:59.5"),
        (PgType::Timestamp { digits: 3, utc: false }, "2024-02-29 23:59:59.5"),
        (PgType::Timestamp { digits: 6, utc: true }, "20231-01-01 00:00:00+05:30"),
        (array(PgType::Numeric(Some((5, 2)))), r#"{1.50,NULL,"2"}"#),
        (text(Syntax::TimeWithZone), "04:05:06.7-08:00"),
        (text(Syntax::Interval), "-1 years -2 mons +3 days -04:05:00.5"),
        (text(Syntax::Hstore), r#""a\"é"=>"1", "b"=>NULL"#),
        (text(Syntax::Figure(Figure::Polygon)), "((0,0),(1,1.5),(2,0))"),
        (text(Syntax::Figure(Figure::Circle)), "<(0,0),2>"),
        (text(Syntax::Geometry), "0101000020e6100000"),
        (text(Syntax::Vector), "[1,2.5]"),
        (text(Syntax::SparseVector), "{1:0.5,3:2}/5"),
    ];
    let (times, decimals) = ("time.precision.mode", "decimal.handling.mode");
    let modes = [
        options(&[]),
        options(&[(times, "nanoseconds"), (decimals, "double"), ("hstore.handling.mode", "map")]),
        options(&[(times, "isostring"), (decimals, "string"), ("interval.handling.mode", "string")]),
    ];
    for (ty, sample) in samples {
        let forms = modes.each_ref().map(|mode| Form::of(&ty, mode).0);
        lockgate_fuzz::text(&[sample], 1000, |text| {
            let value = ty.decode(text.into());
            let converts = |form: &&Form| form.convert(&mut value.clone(), &mut Strings::default()).is_ok();
            !matches!(value, Value::Unfit(_)) && forms.iter().filter(converts).count() > 0
        });
    }
}

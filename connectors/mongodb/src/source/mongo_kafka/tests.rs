use lockgate_connector::{Config, Header, Problem, RawOutput};
use lockgate_schemas::bson::read_option_json;
use lockgate_schemas::{AvroSchema, Bson, Change, Op, Schema, Type, Value, json};
use mongodb::bson::Timestamp;

use super::*;
use crate::source::settings::CopyMode;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const DOCUMENTS_ONLY: (&str, &str) = ("publish.full.document.only", "true");
const TOMBSTONES: &str = "publish.full.document.only.tombstone.on.delete";
const AS_SCHEMA: (&str, &str) = ("output.format.value", "schema");

fn read(extra: Pairs) -> (Settings, Vec<Problem>) {
    let pairs = [("connection.uri", "mongodb://127.0.0.1:1")].iter().chain(extra);
    let config: Config = pairs.map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let specs = options::specs();
    let options = Options::new(&specs, &config);
    (settings(&options), options.into_problems())
}

fn accepted(extra: Pairs) -> Settings {
    let (settings, problems) = read(extra);
    assert_eq!(problems, []);
    settings
}

fn view(extra: Pairs) -> Box<dyn RawView> {
    accepted(extra).dialect.raw_view(&table()).unwrap()
}

fn table() -> Arc<Table> {
    Arc::new(Table::of_documents("shop.orders".into(), "shop", "orders", false))
}

fn streamed(op: Op, event: &str) -> Change {
    Change {
        table: table(),
        op,
        before: None,
        after: None,
        position: Default::default(),
        previous_commit: 0,
        transaction: 0,
        timestamp_us: 0,
        snapshot: Default::default(),
        reread: false,
        event: read_option_json(event).unwrap().bytes().clone(),
    }
}

fn copied(document: &str) -> Change {
    let document = read_option_json(document).unwrap();
    let row = [document.get("_id").unwrap().unwrap(), document].map(Value::Bson);
    Change { after: Some(row.into()), event: Default::default(), ..streamed(Op::Read, "{}") }
}

/// The key and value of each record.
#[derive(Default)]
struct Records(Vec<(Value, Option<Value>)>);

impl RawOutput for Records {
    fn record(&mut self, key: Option<&Value>, value: Option<&Value>, _: &[Header<'_>]) -> Result<()> {
        self.0.push((key.unwrap().clone(), value.cloned()));
        Ok(())
    }
}

fn written(view: &mut dyn RawView, mut change: Change) -> Result<Vec<(Value, Option<Value>)>> {
    let mut records = Records::default();
    view.write(&mut change, &mut records).map(|()| records.0)
}

fn plain(schema: &Schema, value: &Value) -> String {
    let mut text = Vec::new();
    json::write_plain(Some(schema), value, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn each_option_is_declared_once() {
    let mut names: Vec<_> = options::specs().iter().flat_map(|spec| [&[spec.name], spec.aliases].concat()).collect();
    names.sort_unstable();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let record = |ty: &str| format!(r#"{{"type": "record", "name": "r", "fields": [{{"name": "a", "type": {ty}}}]}}"#);
    for (option, value, advice) in [
        ("connection.uri", "", "is required"),
        ("connection.ssl.truststore", "a.jks", "tlsCAFile"),
        ("collection", "orders", "set database"),
        ("collation", "{locale: 'en'}", "$regex"),
        ("pipeline", "{$match: {}}", "array of stages"),
        ("pipeline", "[[]]", "array of stages"),
        ("pipeline", "[{", "not JSON"),
        ("topic.mapper", "com.example.Mapper", "topic.namespace.map"),
        ("topic.prefix", "a b", "only letters"),
        ("topic.namespace.map", "{a: 1}", "object of strings"),
        ("topic.namespace.map", "{'a/b': 'c'}", "'/'"),
        ("topic.namespace.map", "{'/a)(b': 'c'}", "regular expression"),
        ("topic.namespace.map", "{'/a': '{DB}'}", "{db}"),
        ("topic.namespace.map", "{'*': '{db}'}", "/regex"),
        ("output.json.formatter", "com.example.Json", "SimplifiedJson"),
        ("output.schema.value", "\"string\"", "record"),
        ("output.schema.value", &record(r#"["int", "string"]"#), "union"),
        ("output.schema.value", &record(r#"["null", "r"]"#), "contains itself"),
        ("output.schema.value", &record(r#"{"type": "enum", "name": "e", "symbols": ["a"]}"#), "use a string"),
        ("startup.mode.timestamp.start.at.operation.time", "-1", "1970"),
        ("startup.mode.copy.existing.namespace.regex", "(", "regular expression"),
    ] {
        let problems = read(&[AS_SCHEMA, (option, value)]).1;
        assert!(matches!(&problems[..], [one] if one.option == option && one.message.contains(advice)), "{problems:?}");
    }
}

#[test]
fn startup_has_old_and_new_names() {
    let old = accepted(&[("copy.existing", "true"), ("copy.existing.namespace.regex", r"p\.o")]);
    assert_eq!(old.copy, CopyMode::Initial);
    assert_eq!(old.dialect.copy_pipeline("shop", "orders"), Some(Vec::new()));
    assert_eq!(old.dialect.copy_pipeline("shop", "users"), None);
    assert_eq!(accepted(&[("copy.existing", "true"), ("startup.mode", "latest")]).copy, CopyMode::Never);
    for (text, increment) in [("30", 0), ("1970-01-01T00:00:30.5Z", 0), (r#"{"$timestamp": {"t": 30, "i": 2}}"#, 2)] {
        let time = ("startup.mode.timestamp.start.at.operation.time", text);
        assert_eq!(accepted(&[("startup.mode", "timestamp"), time]).start_at, Some(Timestamp { time: 30, increment }));
        assert_eq!(accepted(&[time]).start_at, None);
    }
}

#[test]
fn a_topic_comes_from_the_most_exact_entry_of_the_map() {
    let map =
        r#"{"*": "rest", "/b": "", "/[bc](\..*)?": "{db}{sep}x{sep_coll}", "a": "db", "a.one": "1", "/c.*": "no"}"#;
    let mapped = accepted(&[("topic.namespace.map", map), ("topic.separator", "-"), ("topic.suffix", "z")]).dialect;
    let namespaces = [("a", "one"), ("a", "two"), ("a", ""), ("b", ""), ("c", "{db}"), ("bb", "one")];
    let topics = namespaces.map(|(database, collection)| mapped.topic(database, collection));
    assert_eq!(topics, ["1-z", "db-two-z", "db-z", "b-x-z", "c-x-{db}-z", "rest-z"]);
    assert_eq!(accepted(&[("topic.prefix", "p")]).dialect.topic("a", "b"), "p.a.b");
    assert_eq!(accepted(&[("topic.prefix", "p"), ("topic.separator", "")]).dialect.topic("a", "b"), "pab");
}

#[test]
fn documents_that_only_a_contract_asked_for_are_left_out() {
    let update = "{_id: 1, operationType: 'update', fullDocument: {a: 2}, fullDocumentBeforeChange: {a: 1}}";
    let value = |extra: Pairs| written(&mut *view(extra), streamed(Op::Update, update)).unwrap().remove(0).1.unwrap();
    assert_eq!(value(&[]), Value::text(r#"{"_id": 1, "operationType": "update"}"#));
    assert_eq!(
        value(&[("change.stream.full.document.before.change", "whenAvailable")]),
        Value::text(r#"{"_id": 1, "operationType": "update", "fullDocumentBeforeChange": {"a": 1}}"#)
    );
}

#[test]
fn a_tombstone_has_the_key_of_the_copied_document() {
    let delete = || streamed(Op::Delete, "{_id: 'token', operationType: 'delete', documentKey: {region: 'a', _id: 7}}");
    let mut view = view(&[DOCUMENTS_ONLY]);
    let key = written(&mut *view, copied("{_id: 7, region: 'a'}")).unwrap().remove(0).0;
    assert_eq!(written(&mut *view, delete()).unwrap(), [(key, None)]);
    let gone = "{_id: 'token', operationType: 'update', fullDocument: null, documentKey: {_id: 7}}";
    assert_eq!(written(&mut *view, streamed(Op::Update, gone)).unwrap(), []);
    assert_eq!(written(&mut *self::view(&[DOCUMENTS_ONLY, (TOMBSTONES, "false")]), delete()).unwrap(), []);
    for other_key in [("change.stream.document.key.as.key", "false"), ("output.format.key", "schema")] {
        assert_eq!(read(&[DOCUMENTS_ONLY, other_key]).1[0].option, TOMBSTONES);
    }
}

#[test]
fn a_value_fills_its_field_exactly_or_not_at_all() {
    for (ty, value, expected) in [
        ("\"int\"", "2.0", Some("2")),
        ("\"int\"", "2.5", None),
        ("\"int\"", "2147483648", None),
        ("\"int\"", "'2'", None),
        ("\"long\"", "NumberDecimal('2.00')", Some("2")),
        ("\"long\"", "9223372036854775808.0", None),
        ("\"long\"", "{$date: -5}", Some("-5")),
        ("\"double\"", "9007199254740993", None),
        ("\"double\"", "NumberDecimal('0.10')", Some("0.1")),
        ("\"double\"", "NumberDecimal('0.10000000000000000001')", None),
        ("\"float\"", "0.5", Some("0.5")),
        ("\"float\"", "0.1", None),
        ("\"string\"", "[1, 'a']", Some(r#""[1, \"a\"]""#)),
        ("\"string\", \"default\": \"x\"", "null", None),
        ("[\"string\", \"null\"], \"default\": \"x\"", "null", Some("null")),
    ] {
        let schema = format!(r#"{{"type": "record", "name": "r", "fields": [{{"name": "a.b", "type": {ty}}}]}}"#);
        let mut view = view(&[DOCUMENTS_ONLY, AS_SCHEMA, ("output.schema.value", &schema)]);
        match (written(&mut *view, copied(&format!("{{_id: 7, a: {{b: {value}}}}}"))), expected) {
            (Ok(records), Some(expected)) => {
                let text = plain(&view.value_schema().unwrap(), records[0].1.as_ref().unwrap());
                assert_eq!(text, format!(r#"{{"a.b":{expected}}}"#));
            }
            (Err(Error::Record(cause)), None) => assert!(cause.contains("(_id=7): field `a.b`"), "{cause}"),
            (outcome, _) => panic!("{value} as {ty}: {outcome:?}"),
        }
    }
}

#[test]
fn documents_of_one_shape_share_an_inferred_schema() {
    let mut view = view(&[AS_SCHEMA, ("output.schema.infer.value", "true")]);
    let mut infer = |document: &str| view.value_schema_of(&copied(document)).unwrap().unwrap();
    let first = infer("{_id: {n: 1}, b: [{x: 1}, {y: null}], a: 'a'}");
    assert!(Arc::ptr_eq(&first, &infer("{_id: {n: 2}, a: null, b: [{x: 2, y: 'y'}]}")));
    assert_eq!(first.fields()[2].schema.fields()[0].schema.name.as_deref(), Some("fullDocument__id"));
    AvroSchema::from_connect(&infer("{_id: {n: 1}, a: {b: {x: 1}}, a_b: {y: 1}}")).unwrap();
    let other = infer("{_id: 1, nan: NumberDecimal('NaN')}");
    assert_eq!(other.fields()[2].schema.fields()[1].schema.ty, Type::String);
}

#[test]
fn inference_is_bounded() {
    let mut inference = schema::Inference::default();
    let wide = |fields: std::ops::Range<u32>| {
        let document: Document = fields.map(|number| (format!("field{number}"), 1.into())).collect();
        Bson::document(document.to_vec().unwrap().into())
    };
    let first = Arc::downgrade(&inference.infer(&wide(0..8000)).unwrap());
    inference.infer(&wide(1..8000)).unwrap();
    assert_eq!(first.strong_count(), 0);
    assert!(inference.infer(&wide(0..20_000)).unwrap_err().message.contains("declare output.schema.value"));
}

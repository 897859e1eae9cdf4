use std::sync::Arc;

use lockgate_connector::transform::{Class, Predicate, Record, Transform};
use lockgate_connector::{AnyPlugin, Config, Options};
use lockgate_schemas::{Datum, Field, Schema, Type, Value, json};

/// `line` is a class without its package, and then `; option=value` for each option.
fn configure<T: ?Sized>(line: &str, pick: fn(AnyPlugin) -> Option<Class<T>>) -> Result<Box<T>, String> {
    let mut parts = line.split("; ");
    let class = format!(".{}", parts.next().unwrap());
    let pairs = parts.map(|pair| pair.split_once('=').unwrap());
    let config: Config = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let plugin =
        lockgate_transforms::plugins().into_iter().filter_map(pick).find(|it| it.class.ends_with(&class)).unwrap();
    let options = Options::new(&plugin.options, &config);
    let configured = (plugin.configure)(&options);
    options.into_problems().first().map_or(Ok(configured), |it| Err(format!("{}: {}", it.option, it.message)))
}

pub fn try_transform(line: &str) -> Result<Box<dyn Transform>, String> {
    configure(line, |plugin| if let AnyPlugin::Transform(class) = plugin { Some(class) } else { None })
}

pub fn predicate(line: &str) -> Box<dyn Predicate> {
    configure(line, |plugin| if let AnyPlugin::Predicate(class) = plugin { Some(class) } else { None }).unwrap()
}

/// As a sink gets it.
pub fn record(value: Datum) -> Record {
    Record {
        topic: "shop.orders".into(),
        partition: Some(2),
        offset: Some(70),
        timestamp_ms: Some(1_700_000_000_123),
        key: schemaless(r#"{"id":1}"#),
        value,
        headers: Vec::new(),
    }
}

pub fn apply(line: &str, mut record: Record) -> Result<Record, String> {
    try_transform(line)?.apply(&mut record).map_err(|error| error.to_string())?;
    Ok(record)
}

/// The value after the transform, as plain JSON; or the error.
pub fn outcome(line: &str, value: Datum) -> String {
    apply(line, record(value)).map_or_else(|error| error, |record| plain(&record.value))
}

pub fn plain(datum: &Datum) -> String {
    let mut text = Vec::new();
    json::write_plain(datum.schema.as_deref(), &datum.value, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn schemaless(json: &str) -> Datum {
    json::Decoder::new(false).decode(&json.to_owned().into()).unwrap()
}

pub fn typed(schema: Schema, json: &str) -> Datum {
    Datum { value: json::read_payload(&schema, json).unwrap(), schema: Some(Arc::new(schema)) }
}

pub fn optional(ty: Type) -> Schema {
    Schema::new(ty).optional()
}

pub fn structure<const N: usize>(fields: [(&str, Schema); N]) -> Schema {
    optional(Type::Struct(fields.map(|(name, schema)| Field::new(name, schema)).into()))
}

pub const ORDER: &str = r#"{"id":7,"note":null,"to":{"city":"Oslo","zip":"0150"},"a.b":1700000000123}"#;

pub fn order_schema() -> Schema {
    let to = structure([("city", Schema::new(Type::String)), ("zip", optional(Type::String))]);
    let note = optional(Type::String).with_default(Value::text("none"));
    structure([("id", Schema::new(Type::Int64)), ("note", note), ("to", to), ("a.b", optional(Type::Int64))])
        .named("Order")
}

/// `expected` is the whole of a value, or a part of an error.
#[track_caller]
pub fn assert_outcome(case: &str, actual: &str, expected: &str) {
    match expected.strip_prefix('!') {
        Some(part) => assert!(actual.contains(part), "{case}: `{part}` is not in: {actual}"),
        None => assert_eq!(actual, expected, "{case}"),
    }
}

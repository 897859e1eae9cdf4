//! The parts of the envelope that are alike for every database.
//!
//! A view keeps one envelope and rewrites only what changes. What it calls for each change is
//! `#[inline]`, as it would otherwise be a call into another crate.

use std::time::SystemTime;

use lockgate_schemas::{ByteString, Change, Field, Schema, SnapshotMark, Type, Value};

pub const REREAD_HEADER: &str = "lockgate.reread";
pub const NEW_KEY_HEADER: &str = "__debezium.newkey";
pub const OLD_KEY_HEADER: &str = "__debezium.oldkey";

/// One of Debezium's semantic types, by the end of its name.
pub fn semantic(ty: Type, name: &str) -> Schema {
    Schema::new(ty).named(format!("io.debezium.{name}")).with_version(1)
}

pub fn enum_schema(allowed: &str) -> Schema {
    semantic(Type::String, "data.Enum").with_parameter("allowed", allowed)
}

pub fn structure<'a>(fields: impl IntoIterator<Item = (&'a str, Schema)>) -> Type {
    Type::Struct(fields.into_iter().map(|(name, schema)| Field::new(name, schema)).collect())
}

pub fn transaction_schema() -> Schema {
    let (text, long) = (Schema::new(Type::String), || Schema::new(Type::Int64));
    let block = structure([("id", text), ("total_order", long()), ("data_collection_order", long())]);
    Schema::new(block).named("event.block").with_version(1).optional()
}

/// How many fields every `source` starts with.
const SOURCE_HEAD: usize = 9;

/// The schema of `source`, which ends in the connector's `own` fields.
pub fn source_schema<const OWN: usize>(name: &str, own: [(&str, Schema); OWN]) -> Schema {
    let (text, long) = (|| Schema::new(Type::String), || Schema::new(Type::Int64));
    let marks = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
    let head: [_; SOURCE_HEAD] = [
        ("version", text()),
        ("connector", text()),
        ("name", text()),
        ("ts_ms", long()),
        ("snapshot", enum_schema(marks).optional().with_default(Value::text("false"))),
        ("db", text()),
        ("sequence", text().optional()),
        ("ts_us", long().optional()),
        ("ts_ns", long().optional()),
    ];
    Schema::new(structure(head.into_iter().chain(own))).named(name).with_version(1)
}

/// A value of [`source_schema`], with what never changes filled in.
pub fn source<const OWN: usize>(
    connector: &'static str,
    topic_prefix: &str,
    database: &str,
    own: [Value; OWN],
) -> Value {
    let mut head = [const { Value::Null }; SOURCE_HEAD];
    let [version, connector_name, name, _, _, db, ..] = &mut head;
    (*version, *connector_name) = (constant(env!("CARGO_PKG_VERSION")), constant(connector));
    (*name, *db) = (Value::text(topic_prefix), Value::text(database));
    Value::Record(head.into_iter().chain(own).collect())
}

/// Sets when `change` happened and its place in a snapshot. Returns what is left to the connector:
/// `sequence`, and its own fields.
#[inline]
pub fn stamp_source<'a, const OWN: usize>(
    source: &'a mut Value,
    change: &Change,
) -> (&'a mut Value, &'a mut [Value; OWN]) {
    let Value::Record(fields) = source else { unreachable!("a source is a record") };
    let [_, _, _, ts_ms, snapshot, _, sequence, ts_us, ts_ns, own @ ..] = &mut fields[..] else {
        unreachable!("a source keeps its head")
    };
    set_times([ts_ms, ts_us, ts_ns], change.timestamp_us);
    *snapshot = constant(match change.snapshot {
        SnapshotMark::Streamed => "false",
        SnapshotMark::First => "first",
        SnapshotMark::FirstInTable => "first_in_data_collection",
        SnapshotMark::Within => "true",
        SnapshotMark::LastInTable => "last_in_data_collection",
        SnapshotMark::Last => "last",
        SnapshotMark::Incremental => "incremental",
    });
    (sequence, own.as_mut_array().expect("a source keeps its shape"))
}

/// The fields of a record that is known to have `N`.
#[inline]
pub fn fields<const N: usize>(record: &mut Value) -> &mut [Value; N] {
    let Value::Record(fields) = record else { unreachable!("an envelope is made of records") };
    fields.as_mut_array().expect("an envelope keeps its shape")
}

#[inline]
pub fn constant(text: &'static str) -> Value {
    Value::Text(ByteString::from_static(text))
}

/// Microseconds since 1970.
#[inline]
pub fn now_us() -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_secs() as i64 * 1_000_000 + i64::from(now.subsec_micros())
}

#[inline]
pub fn set_times([millis, micros, nanos]: [&mut Value; 3], since_epoch_us: i64) {
    *millis = Value::Int(since_epoch_us.div_euclid(1000));
    *micros = Value::Int(since_epoch_us);
    *nanos = since_epoch_us.checked_mul(1000).map_or(Value::Null, Value::Int);
}

//! The envelope round the rows: one value for each table, of which only what changes is rewritten.

use std::time::SystemTime;

use lockgate_schemas::{ByteString, Change, Op, Row, Schema, SnapshotMark, Table, Type, Value};

use super::form::{enum_schema, structure};
use super::temporal::Strings;

pub(super) fn schema(prefix: &str, row: Schema) -> Schema {
    let (text, long) = (|| Schema::new(Type::String), || Schema::new(Type::Int64));
    let marks = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
    let source = structure([
        ("version", text()),
        ("connector", text()),
        ("name", text()),
        ("ts_ms", long()),
        ("snapshot", enum_schema(marks).optional().with_default(Value::text("false"))),
        ("db", text()),
        ("sequence", text().optional()),
        ("ts_us", long().optional()),
        ("ts_ns", long().optional()),
        ("schema", text()),
        ("table", text()),
        ("txId", long().optional()),
        ("lsn", long().optional()),
        ("xmin", long().optional()),
        ("origin", text().optional()),
        ("origin_lsn", long().optional()),
    ]);
    let transaction = structure([("id", text()), ("total_order", long()), ("data_collection_order", long())]);
    let envelope = structure([
        ("before", row.clone()),
        ("after", row),
        ("source", Schema::new(source).named("io.debezium.connector.postgresql.Source").with_version(1)),
        ("transaction", Schema::new(transaction).named("event.block").with_version(1).optional()),
        ("op", text()),
        ("ts_ms", long().optional()),
        ("ts_us", long().optional()),
        ("ts_ns", long().optional()),
    ]);
    Schema::new(envelope).named(format!("{prefix}.Envelope")).with_version(2)
}

/// A value of [`schema`], whose order of fields the patterns below repeat.
pub(super) struct Frame(Value);

fn fields<const N: usize>(record: &mut Value) -> &mut [Value; N] {
    let Value::Record(fields) = record else { unreachable!("a frame is made of records") };
    fields.as_mut_array().expect("a frame keeps its shape")
}

fn constant(text: &'static str) -> Value {
    Value::Text(ByteString::from_static(text))
}

fn set_times([millis, micros, nanos]: [&mut Value; 3], since_epoch_us: i64) {
    *millis = Value::Int(since_epoch_us.div_euclid(1000));
    *micros = Value::Int(since_epoch_us);
    *nanos = since_epoch_us.checked_mul(1000).map_or(Value::Null, Value::Int);
}

impl Frame {
    pub fn new(topic_prefix: &str, table: &Table) -> Self {
        let mut source = Value::Record(vec![Value::Null; 16]);
        let [version, connector, name, _, _, db, _, _, _, namespace, table_name, ..] = fields::<16>(&mut source);
        (*version, *connector) = (constant(env!("CARGO_PKG_VERSION")), constant("postgresql"));
        (*name, *db) = (Value::text(topic_prefix), Value::text(&*table.database));
        (*namespace, *table_name) = (Value::text(&*table.namespace), Value::text(&*table.name));
        let mut envelope = vec![Value::Null; 8];
        envelope[2] = source;
        Self(Value::Record(envelope))
    }

    /// Sets where and when `change` happened, and when it was handled.
    pub fn stamp(&mut self, change: &Change, strings: &mut Strings) {
        let [_, _, source, _, _, ts_ms, ts_us, ts_ns] = fields(&mut self.0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        set_times([ts_ms, ts_us, ts_ns], now.as_secs() as i64 * 1_000_000 + i64::from(now.subsec_micros()));

        let [_, _, _, ts_ms, snapshot, _, sequence, ts_us, ts_ns, _, _, transaction, lsn, ..] = fields::<16>(source);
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
        let known = |number: u64| match number {
            1.. if change.snapshot != SnapshotMark::Incremental => Value::Int(number.cast_signed()),
            _ => Value::Null,
        };
        let place = if change.position.change == 0 { change.position.commit } else { change.position.change };
        (*transaction, *lsn) = (known(change.transaction), known(place));
        *sequence = strings.make(|out| {
            let mut digits = itoa::Buffer::new();
            if change.previous_commit == 0 {
                out.extend_from_slice(b"[null,\"");
            } else {
                out.extend_from_slice(b"[\"");
                out.extend_from_slice(digits.format(change.previous_commit).as_bytes());
                out.extend_from_slice(b"\",\"");
            }
            out.extend_from_slice(digits.format(place).as_bytes());
            out.extend_from_slice(b"\"]");
        });
    }

    /// Lends out the envelope with these rows in it, and drops them afterwards, since they hold
    /// on to the buffer that they arrived in.
    pub fn with<T>(&mut self, op: Op, old: Option<Row>, new: Option<Row>, lend: impl FnOnce(&Value) -> T) -> T {
        let [before, after, _, _, code, ..] = fields::<8>(&mut self.0);
        (*before, *after) = (old.map_or(Value::Null, Value::Record), new.map_or(Value::Null, Value::Record));
        *code = constant(op.code());
        let outcome = lend(&self.0);
        fields::<8>(&mut self.0)[..2].fill_with(Value::default);
        outcome
    }
}

//! The envelope round the rows: one value for each table, of which only what changes is rewritten.

use lockgate_debezium::envelope::{
    constant, fields, now_us, set_times, source, source_schema, stamp_source, structure, transaction_schema,
};
use lockgate_schemas::{Change, Op, Row, Schema, SnapshotMark, Table, Type, Value};

use super::temporal::Strings;

pub(super) fn schema(prefix: &str, row: Schema) -> Schema {
    let (text, long) = (|| Schema::new(Type::String), || Schema::new(Type::Int64));
    let own = [
        ("schema", text()),
        ("table", text()),
        ("txId", long().optional()),
        ("lsn", long().optional()),
        ("xmin", long().optional()),
        ("origin", text().optional()),
        ("origin_lsn", long().optional()),
    ];
    let envelope = structure([
        ("before", row.clone()),
        ("after", row),
        ("source", source_schema("io.debezium.connector.postgresql.Source", own)),
        ("transaction", transaction_schema()),
        ("op", text()),
        ("ts_ms", long().optional()),
        ("ts_us", long().optional()),
        ("ts_ns", long().optional()),
    ]);
    Schema::new(envelope).named(format!("{prefix}.Envelope")).with_version(2)
}

/// A value of [`schema`], whose order of fields the patterns below repeat.
pub(super) struct Frame(Value);

impl Frame {
    pub fn new(topic_prefix: &str, table: &Table) -> Self {
        let mut own = [const { Value::Null }; 7];
        let [namespace, name, ..] = &mut own;
        (*namespace, *name) = (Value::text(&*table.namespace), Value::text(&*table.name));
        let mut envelope = vec![Value::Null; 8];
        envelope[2] = source("postgresql", topic_prefix, &table.database, own);
        Self(Value::Record(envelope))
    }

    /// Sets where and when `change` happened, and when it was handled.
    pub fn stamp(&mut self, change: &Change, strings: &mut Strings) {
        let [_, _, source, _, _, ts_ms, ts_us, ts_ns] = fields(&mut self.0);
        set_times([ts_ms, ts_us, ts_ns], now_us());
        let (sequence, [_, _, transaction, lsn, ..]) = stamp_source::<7>(source, change);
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
    pub fn with<T>(&mut self, op: Op, old: Option<Row>, new: Option<Row>, lend: impl FnOnce(&mut Value) -> T) -> T {
        let [before, after, _, _, code, ..] = fields::<8>(&mut self.0);
        (*before, *after) = (old.map_or(Value::Null, Value::Record), new.map_or(Value::Null, Value::Record));
        *code = constant(op.code());
        let outcome = lend(&mut self.0);
        fields::<8>(&mut self.0)[..2].fill_with(Value::default);
        outcome
    }
}

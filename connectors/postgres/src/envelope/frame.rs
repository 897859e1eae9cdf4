//! The envelope round the rows: one value for each table, of which only what changes is rewritten.

use lockgate_debezium::envelope::{self as common, constant, fields, now_us, set_times, structure, transaction_schema};
use lockgate_schemas::{Change, Op, Row, Schema, SnapshotMark, Table, Type, Value};

use super::remarks::Remarks;
use super::temporal::Strings;

pub(super) fn source_schema() -> Schema {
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
    common::source_schema("io.debezium.connector.postgresql.Source", own)
}

pub(super) fn schema(prefix: &str, row: Schema) -> Schema {
    let long = || Schema::new(Type::Int64).optional();
    let envelope = structure([
        ("before", row.clone()),
        ("after", row),
        ("source", source_schema()),
        ("transaction", transaction_schema()),
        ("op", Schema::new(Type::String)),
        ("ts_ms", long()),
        ("ts_us", long()),
        ("ts_ns", long()),
    ]);
    Schema::new(envelope).named(format!("{prefix}.Envelope")).with_version(2)
}

pub(super) fn source(topic_prefix: &str, database: &str, namespace: &str, table: &str) -> Value {
    let mut own = [const { Value::Null }; 7];
    (own[0], own[1]) = (Value::text(namespace), Value::text(table));
    common::source("postgresql", topic_prefix, database, own)
}

/// Sets where and when `change` happened, in a `source` and in the `block` about its transaction.
#[inline]
pub(super) fn stamp(source: &mut Value, block: &mut Value, change: &Change, place: u64, strings: &mut Strings) {
    let (sequence, [_, _, transaction, lsn, _, origin, origin_lsn]) = common::stamp_source::<7>(source, change);
    let known = |number: u64| match number {
        1.. if change.snapshot != SnapshotMark::Incremental => Value::Int(number.cast_signed()),
        _ => Value::Null,
    };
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
    (*block, *origin, *origin_lsn) = (Value::Null, Value::Null, Value::Null);
    let Some(remarks) = Remarks::read(&change.event) else { return };
    if !remarks.origin.is_empty() {
        (*origin, *origin_lsn) = (strings.display(&remarks.origin), Value::Int(remarks.origin_lsn.cast_signed()));
    }
    if let [total @ (1..), in_table] = remarks.orders {
        let id = strings.display(&format_args!("{}:{place}", change.transaction));
        *block = Value::Record(vec![id, Value::Int(total.cast_signed()), Value::Int(in_table.cast_signed())]);
    }
}

/// A value of [`schema`], whose order of fields the patterns below repeat.
pub(super) struct Frame(Value);

impl Frame {
    pub fn new(topic_prefix: &str, table: &Table) -> Self {
        let mut envelope = vec![Value::Null; 8];
        envelope[2] = source(topic_prefix, &table.database, &table.namespace, &table.name);
        Self(Value::Record(envelope))
    }

    /// Sets where and when `change` happened, and when it was handled.
    pub fn stamp(&mut self, change: &Change, strings: &mut Strings) {
        let [_, _, source, block, _, ts_ms, ts_us, ts_ns] = fields(&mut self.0);
        set_times([ts_ms, ts_us, ts_ns], now_us());
        let place = if change.position.change == 0 { change.position.commit } else { change.position.change };
        stamp(source, block, change, place, strings);
    }

    /// For the second record of one change.
    pub fn count_on(&mut self) {
        if let Value::Record(block) = &mut fields::<8>(&mut self.0)[3]
            && let [_, Value::Int(total), Value::Int(in_table)] = &mut block[..]
        {
            (*total, *in_table) = (*total + 1, *in_table + 1);
        }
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

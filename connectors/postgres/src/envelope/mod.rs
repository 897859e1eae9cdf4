//! Debezium's key and envelope, as a view of a table's changes.

mod columns;
mod declared;
mod form;
mod frame;
mod missing;
mod names;
mod options;
mod placeholder;
mod plane;
mod remarks;
mod side;
mod temporal;
mod textual;

use std::sync::Arc;

use lockgate_connector::{Error, Header, RawOutput, RawView, Result};
use lockgate_debezium::envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER, REREAD_HEADER};
use lockgate_schemas::{Change, Op, Row, Schema, Table, Type, Value, json};

use columns::{Fields, Rows};
use frame::Frame;
pub(crate) use missing::missing_value;
pub(crate) use options::ViewOptions;
pub(crate) use placeholder::placeholder;
pub(crate) use plane::figure_text;
pub(crate) use remarks::Remarks;
pub(crate) use side::{Messages, boundary, transactions_topic};
pub(crate) use temporal::{TIMESTAMP_INFINITY, TIMESTAMP_NEGATIVE_INFINITY};

use crate::types::NativeTable;

pub(crate) fn view(options: &ViewOptions, topic_prefix: &str, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
    let native = table.native.downcast_ref::<NativeTable>();
    let native = native.ok_or_else(|| Error::Fatal(format!("{} is not a Postgres table", table.topic)))?;
    let (rows, Fields { key, row, row_parameters }) = Rows::new(table, native, options)?;
    let prefix = options.envelope.schema_prefix(&table.topic);
    let named = |fields, suffix| Schema::new(Type::Struct(fields)).named(format!("{prefix}.{suffix}"));
    let row = Schema { parameters: row_parameters, ..named(row, "Value").optional() };
    Ok(Box::new(View {
        key_schema: (!key.is_empty()).then(|| Arc::new(named(key, "Key"))),
        value_schema: Arc::new(frame::schema(&prefix, row)),
        tombstones: options.envelope.tombstones,
        skips_idle_updates: options.skips_idle_updates,
        frame: Frame::new(topic_prefix, table),
        rows,
        old_key: Value::Record(Vec::new()),
        new_key: Value::Record(Vec::new()),
    }))
}

/// How many records the view makes of `change`, apart from tombstones.
pub(crate) fn count_records(options: &ViewOptions, change: &Change) -> u64 {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return 1 };
    if options.skips_idle_updates && is_idle(change) {
        return 0;
    }
    let key = change.table.native.downcast_ref::<NativeTable>().map_or(&[][..], |native| native.key_of(&change.table));
    let has_old_key = key.iter().all(|index| before[*index] != Value::Absent);
    1 + u64::from(has_old_key && key.iter().any(|index| !is_same(&before[*index], &after[*index])))
}

/// Whether it is an update that is known to have changed nothing.
fn is_idle(change: &Change) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    before.iter().zip(after).all(|(old, new)| is_same(old, new))
}

struct View {
    key_schema: Option<Arc<Schema>>,
    value_schema: Arc<Schema>,
    tombstones: bool,
    skips_idle_updates: bool,
    frame: Frame,
    rows: Rows,
    old_key: Value,
    new_key: Value,
}

impl RawView for View {
    fn key_schema(&self) -> Option<Arc<Schema>> {
        self.key_schema.clone()
    }

    fn value_schema(&self) -> Option<Arc<Schema>> {
        Some(self.value_schema.clone())
    }

    fn write(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        let outcome = self.write_records(change, output);
        // A key, too, holds on to the buffer that it arrived in.
        for key in [&mut self.old_key, &mut self.new_key] {
            if let Value::Record(parts) = key {
                parts.clear();
            }
        }
        outcome
    }
}

impl View {
    /// Converts everything before it writes anything, so that a refused change leaves no part behind.
    fn write_records(&mut self, change: &mut Change, output: &mut dyn RawOutput) -> Result<()> {
        if self.skips_idle_updates && is_idle(change) {
            return Ok(());
        }
        let (mut before, mut after) = (change.before.take(), change.after.take());
        if let (Some(before), Some(after)) = (&before, &mut after) {
            fill_unchanged(after, before);
        }
        let has_new_key = after.as_mut().map_or(Ok(false), |row| self.rows.convert(row, &mut self.new_key))?;
        let has_old_key = before.as_mut().map_or(Ok(false), |row| self.rows.convert(row, &mut self.old_key))?;
        self.frame.stamp(change, &mut self.rows.strings);
        let reread: &[Header] = if change.reread { &[(REREAD_HEADER, b"true")] } else { &[] };
        match change.op {
            Op::Truncate => self.frame.with(Op::Truncate, None, None, |value| output.envelope(None, value, &[])),
            Op::Delete if has_old_key || self.key_schema.is_none() => self.delete(before, &[], output),
            Op::Update if has_old_key && has_new_key && !is_same(&self.old_key, &self.new_key) => {
                let (old_key, new_key) = (self.key_header(&self.old_key)?, self.key_header(&self.new_key)?);
                self.delete(before, &[(NEW_KEY_HEADER, &new_key)], output)?;
                self.frame.count_on();
                self.put(Op::Create, None, after, &[&[(OLD_KEY_HEADER, &old_key[..])], reread].concat(), output)
            }
            op if has_new_key => self.put(op, before, after, reread, output),
            _ => Err(self.rows.keyless_change()),
        }
    }

    fn put(
        &mut self,
        op: Op,
        before: Option<Row>,
        after: Option<Row>,
        headers: &[Header],
        output: &mut dyn RawOutput,
    ) -> Result<()> {
        let key = self.key_schema.is_some().then_some(&self.new_key);
        self.frame.with(op, before, after, |value| output.envelope(key, value, headers))
    }

    /// A keyless table gets no tombstone, which would have neither key nor value.
    fn delete(&mut self, before: Option<Row>, headers: &[Header], output: &mut dyn RawOutput) -> Result<()> {
        let key = self.key_schema.is_some().then_some(&self.old_key);
        self.frame.with(Op::Delete, before, None, |value| output.envelope(key, value, headers))?;
        if self.tombstones && key.is_some() { output.record(key, None, headers) } else { Ok(()) }
    }

    fn key_header(&self, key: &Value) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        json::write_plain(self.key_schema.as_deref(), key, &mut text)
            .map_err(|error| Error::Record(format!("the key of {}: {error}", self.rows.table.topic)))?;
        Ok(text)
    }
}

fn fill_unchanged(after: &mut Row, before: &Row) {
    for (new, old) in after.iter_mut().zip(before) {
        if matches!(new, Value::Unchanged) && !matches!(old, Value::Absent) {
            new.clone_from(old);
        }
    }
}

/// Whether two keys encode alike: NaN is itself, and zero is not minus zero.
fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Float(left), Value::Float(right)) => left.to_bits() == right.to_bits(),
        (Value::Double(left), Value::Double(right)) => left.to_bits() == right.to_bits(),
        (Value::Record(left), Value::Record(right)) | (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_same(left, right))
        }
        _ => left == right,
    }
}

#[cfg(test)]
mod tests;

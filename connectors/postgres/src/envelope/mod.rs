//! Debezium's key and envelope, as a view of a table's changes.

mod form;
mod frame;
mod missing;
mod names;
mod options;
mod placeholder;
mod temporal;
mod textual;

use std::sync::Arc;

use lockgate_connector::{Error, Header, RawOutput, RawView, Result};
use lockgate_debezium::envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER, REREAD_HEADER};
use lockgate_schemas::{Change, Field, Op, Row, Schema, Table, Type, Value, json};

use form::{Form, Refusal};
use frame::Frame;
pub(crate) use missing::missing_value;
use options::UNKNOWN_TYPES;
pub(crate) use options::ViewOptions;
pub(crate) use placeholder::placeholder;
use temporal::Strings;
pub(crate) use temporal::{TIMESTAMP_INFINITY, TIMESTAMP_NEGATIVE_INFINITY};

use crate::types::{NativeTable, PgType};

pub(crate) fn view(options: &ViewOptions, topic_prefix: &str, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
    let native = table.native.downcast_ref::<NativeTable>();
    let native = native.ok_or_else(|| Error::Fatal(format!("{} is not a Postgres table", table.topic)))?;
    if options.refuses_unknown_types
        && let Some(index) = native.columns.iter().position(PgType::is_unknown)
    {
        return Err(Error::Fatal(format!(
            "the type of column \"{}\" of {}.{} has no form of its own and travels as text, which is not what \
             {UNKNOWN_TYPES} asks for; remove that option, or leave the column out",
            table.columns[index].name, table.namespace, table.name
        )));
    }
    let mut strings = Strings::default();
    let (columns, mut fields): (Vec<_>, Vec<_>) =
        table.columns.iter().zip(&native.columns).map(|(own, ty)| Column::new(own, ty, options, &mut strings)).unzip();
    if options.adjusts_field_names {
        names::adjust_fields(&mut fields, table)?;
    }
    let prefix = options.envelope.schema_prefix(&table.topic);
    let named = |fields, suffix| Schema::new(Type::Struct(fields)).named(format!("{prefix}.{suffix}"));
    let key_fields: Vec<_> = table.key.iter().map(|index| fields[*index].clone()).collect();
    let declare = |(index, value): &(usize, Value)| {
        let mut value = value.clone();
        columns[*index].form.convert(&mut value, &mut strings).ok()?;
        missing::declare(&mut fields[*index], value)
    };
    let parameters = native.missing_values.iter().filter_map(declare).collect();
    let row = Schema { parameters, ..named(fields, "Value").optional() };
    Ok(Box::new(View {
        key_schema: (!key_fields.is_empty()).then(|| Arc::new(named(key_fields, "Key"))),
        value_schema: Arc::new(frame::schema(&prefix, row)),
        tombstones: options.envelope.tombstones,
        frame: Frame::new(topic_prefix, table),
        rows: Rows { table: table.clone(), columns, strings },
        old_key: Value::Record(Vec::new()),
        new_key: Value::Record(Vec::new()),
    }))
}

struct Column {
    form: Form,
    /// Stands for [`Value::Absent`].
    blank: Value,
    /// Stands for [`Value::Unchanged`].
    placeholder: Value,
    /// Why a value is [`Value::Unfit`].
    unfit: Refusal,
}

impl Column {
    fn new(own: &Field, ty: &PgType, options: &ViewOptions, strings: &mut Strings) -> (Self, Field) {
        let (form, mut schema) = Form::of(ty, options);
        let mut converted = |mut value| form.convert(&mut value, strings).is_ok().then_some(value);
        schema.optional |= own.schema.optional;
        // Connect's converters mishandle a struct as a default, so Debezium leaves it out.
        if schema.fields().is_empty() {
            schema.default = own.schema.default.clone().and_then(&mut converted);
        }
        let zero = ty.zero().filter(|_| !schema.optional && schema.default.is_none()).and_then(converted);
        let blank = zero.unwrap_or_else(|| placeholder::blank(&schema));
        let placeholder = placeholder(&schema, &options.placeholder).unwrap_or_else(|| blank.clone());
        let unfit = match ty {
            PgType::Array { .. } => {
                "is an array that has several dimensions, does not start at 1 or has an element out of range, \
                 which no mode can hold; leave the column out, or keep such values as text"
            }
            _ => "is out of the range that any mode can hold; leave the column out, or keep such values as text",
        };
        (Self { form, blank, placeholder, unfit }, Field::new(&own.name, schema))
    }
}

/// Turns the database's rows into the envelope's.
struct Rows {
    table: Arc<Table>,
    columns: Vec<Column>,
    strings: Strings,
}

impl Rows {
    /// Converts `row` in place and copies its key into `key`. Tells whether the key is all there.
    fn convert(&mut self, row: &mut Row, key: &mut Value) -> Result<bool> {
        let Value::Record(key) = key else { unreachable!("a key is a record") };
        key.clear();
        key.extend(self.table.key.iter().map(|index| row[*index].clone()));
        for (index, (value, column)) in row.iter_mut().zip(&self.columns).enumerate() {
            let outcome = match value {
                Value::Absent | Value::Unchanged => {
                    *value = if *value == Value::Absent { &column.blank } else { &column.placeholder }.clone();
                    continue;
                }
                Value::Unfit(_) => Err(column.unfit),
                _ => column.form.convert(value, &mut self.strings),
            };
            if let Err(refusal) = outcome {
                return Err(self.refuse(index, key, refusal));
            }
        }
        let is_whole = !key.iter().any(|part| matches!(part, Value::Absent | Value::Unchanged));
        for (part, index) in key.iter_mut().zip(&self.table.key) {
            if !matches!(self.columns[*index].form, Form::Same) {
                part.clone_from(&row[*index]);
            }
        }
        Ok(is_whole)
    }

    #[cold]
    fn refuse(&self, column: usize, key: &[Value], refusal: Refusal) -> Error {
        let Table { namespace, name, columns, .. } = &*self.table;
        let row = match key {
            [] => "a row".to_owned(),
            _ => {
                format!("the row {}", json::describe_key(self.table.key.iter().map(|index| &columns[*index]).zip(key)))
            }
        };
        Error::Record(format!("in {row} of {namespace}.{name}, column \"{}\" {refusal}", columns[column].name))
    }

    #[cold]
    fn keyless_change(&self) -> Error {
        let Table { namespace, name, full_old_rows_statement, .. } = &*self.table;
        Error::Record(format!(
            "a change to {namespace}.{name} came without its primary key, which the table's replica identity leaves \
             out; for later changes, run: {full_old_rows_statement}"
        ))
    }
}

struct View {
    key_schema: Option<Arc<Schema>>,
    value_schema: Arc<Schema>,
    tombstones: bool,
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

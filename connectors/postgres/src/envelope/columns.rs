//! Turns the database's rows into the envelope's.

use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_debezium::masks::Mask;
use lockgate_schemas::{Field, Row, Schema, Table, Value, json};

use super::form::{Form, Refusal};
use super::options::{Lapse, ViewOptions};
use super::placeholder::{blank, placeholder};
use super::temporal::Strings;
use super::{declared, missing, names};
use crate::types::{NativeTable, PgType};

struct Column {
    form: Form,
    /// Stands for [`Value::Absent`].
    blank: Value,
    /// Stands for [`Value::Unchanged`].
    placeholder: Value,
    /// Why a value is [`Value::Unfit`].
    unfit: Refusal,
    lapse: Lapse,
    is_left_out: bool,
}

impl Column {
    fn new(
        table: &Table,
        native: &NativeTable,
        index: usize,
        options: &ViewOptions,
        strings: &mut Strings,
    ) -> (Self, Field) {
        let (own, ty, declared) = (&table.columns[index], &native.columns[index], &native.declared[index]);
        let is_key = native.key_of(table).contains(&index);
        let is_left_out = !is_key && options.unknown_types == Some(false) && declared::is_unknown(declared, ty);
        let (form, mut schema) = Form::of(ty, options);
        let mut converted = |mut value| form.convert(&mut value, strings).is_ok().then_some(value);
        schema.optional |= own.schema.optional;
        // Connect's converters mishandle a struct as a default, so Debezium leaves it out.
        if schema.fields().is_empty() && declared::shows_default(declared, ty) {
            schema.default = own.schema.default.clone().and_then(&mut converted);
        }
        let zero = ty.zero().filter(|_| !schema.optional && schema.default.is_none()).and_then(converted);
        let blank = zero.unwrap_or_else(|| blank(&schema));
        let placeholder = placeholder(&schema, &options.placeholder).unwrap_or_else(|| blank.clone());
        let unfit = match ty {
            PgType::Array { .. } => {
                "is an array that has several dimensions, does not start at 1 or has an element out of range, \
                 which no mode can hold; leave the column out, or keep such values as text"
            }
            _ => "is out of the range that any mode can hold; leave the column out, or keep such values as text",
        };
        let lapse = match options.lapse {
            _ if is_left_out => Lapse::Skip,
            _ if is_key || !schema.optional => Lapse::Fail,
            lapse => lapse,
        };
        (Self { form, blank, placeholder, unfit, lapse, is_left_out }, Field::new(&own.name, schema))
    }
}

/// Adds the parameters that a column has in rows, and not in keys.
fn annotate(schema: Schema, table: &Table, native: &NativeTable, index: usize, options: &ViewOptions) -> Schema {
    let (column, ty, declared) = (&table.columns[index].name, &native.columns[index], &native.declared[index]);
    let whole = |last: &str| format!("{}.{}.{last}", table.namespace, table.name);
    match ty {
        PgType::Masked(masked) => match masked.mask {
            Mask::Truncate(length) => schema.with_parameter("truncateLength", length),
            _ => schema.with_parameter("masked", true),
        },
        _ if options.typed_columns.matches(&whole(column))
            || options.typed_types.matches(&whole(declared::type_name(declared))) =>
        {
            declared::propagate(schema, column, declared, ty)
        }
        _ => schema,
    }
}

pub(super) struct Rows {
    pub table: Arc<Table>,
    key: Vec<usize>,
    columns: Vec<Column>,
    leaves_some_out: bool,
    pub strings: Strings,
}

pub(super) struct Fields {
    pub key: Vec<Field>,
    pub row: Vec<Field>,
    pub row_parameters: Vec<(String, String)>,
}

impl Rows {
    pub fn new(table: &Arc<Table>, native: &NativeTable, options: &ViewOptions) -> Result<(Self, Fields)> {
        let (mut strings, key) = (Strings::default(), native.key_of(table).to_vec());
        let (columns, mut fields): (Vec<_>, Vec<_>) =
            (0..table.columns.len()).map(|index| Column::new(table, native, index, options, &mut strings)).unzip();
        names::adjust_fields(options.field_names, &mut fields, table)?;
        let key_fields = key.iter().map(|index| fields[*index].clone()).collect();
        let declare = |(index, value): &(usize, Value)| {
            let (column, mut value) = (Some(&columns[*index]).filter(|column| !column.is_left_out)?, value.clone());
            column.form.convert(&mut value, &mut strings).ok()?;
            missing::declare(&mut fields[*index], value)
        };
        let row_parameters = native.missing_values.iter().filter_map(declare).collect();
        let shown = fields.into_iter().enumerate().filter(|(index, _)| !columns[*index].is_left_out);
        let row =
            shown.map(|(index, field)| Field::new(field.name, annotate(field.schema, table, native, index, options)));
        let fields = Fields { key: key_fields, row: row.collect(), row_parameters };
        let leaves_some_out = fields.row.len() < columns.len();
        Ok((Self { table: table.clone(), key, columns, leaves_some_out, strings }, fields))
    }

    /// Converts `row` in place and copies its key into `key`. Tells whether the key is all there.
    pub fn convert(&mut self, row: &mut Row, key: &mut Value) -> Result<bool> {
        let Value::Record(key) = key else { unreachable!("a key is a record") };
        key.clear();
        key.extend(self.key.iter().map(|index| row[*index].clone()));
        for (index, value) in row.iter_mut().enumerate() {
            let column = &self.columns[index];
            let outcome = match value {
                Value::Absent | Value::Unchanged => {
                    *value = if *value == Value::Absent { &column.blank } else { &column.placeholder }.clone();
                    continue;
                }
                Value::Unfit(_) => Err(column.unfit),
                _ => column.form.convert(value, &mut self.strings),
            };
            if let Err(refusal) = outcome {
                *value = self.refuse(index, key, refusal)?;
            }
        }
        let is_whole = !key.iter().any(|part| matches!(part, Value::Absent | Value::Unchanged));
        for (part, index) in key.iter_mut().zip(&self.key) {
            if !matches!(self.columns[*index].form, Form::Same) {
                part.clone_from(&row[*index]);
            }
        }
        if self.leaves_some_out {
            let mut columns = self.columns.iter();
            row.retain(|_| columns.next().is_some_and(|column| !column.is_left_out));
        }
        Ok(is_whole)
    }

    /// Fails, unless the user has asked for a null in the value's place.
    #[cold]
    fn refuse(&mut self, column: usize, key: &[Value], refusal: Refusal) -> Result<Value> {
        let lapse = &mut self.columns[column].lapse;
        if *lapse == Lapse::Skip {
            return Ok(Value::Null);
        }
        let Table { namespace, name, columns, .. } = &*self.table;
        let row = match key {
            [] => "a row".to_owned(),
            _ => format!("the row {}", json::describe_key(self.key.iter().map(|index| &columns[*index]).zip(key))),
        };
        let cause = format!("in {row} of {namespace}.{name}, column \"{}\" {refusal}", columns[column].name);
        if *lapse == Lapse::Fail {
            return Err(Error::Record(cause));
        }
        tracing::warn!("{cause}. It is sent as null, and so are later ones");
        *lapse = Lapse::Skip;
        Ok(Value::Null)
    }

    #[cold]
    pub fn keyless_change(&self) -> Error {
        let Table { namespace, name, full_old_rows_statement, .. } = &*self.table;
        Error::Record(format!(
            "a change to {namespace}.{name} came without its key, which the table's replica identity leaves out; for \
             later changes, run: {full_old_rows_statement}"
        ))
    }
}

//! All that is prepared once for records of one shape and one table.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_schemas::{Field, Value};
use tokio_postgres::{Client, Statement};

use super::copy::Copying;
use super::form::Form;
use super::layout::{self, Envelope, Input, Origin};
use super::naming::Naming;
use super::options::SinkOptions;
use super::sql::{self, Guard, Verb};
use super::table::{Column, Table};
use crate::connection::classify;
use crate::envelope::placeholder;

/// One input, bound to its column.
pub struct Slot {
    pub field: Field,
    pub origin: Origin,
    pub form: Form,
    /// What the source sends when it leaves the value out.
    pub placeholder: Option<Value>,
    /// The SQL that takes its text into the target's time zone, or out of it.
    pub zoning: Option<String>,
    column: usize,
}

impl Slot {
    pub fn value<'a>(&self, record: &SinkRecord, key: &'a Value, row: &'a Value) -> Cow<'a, Value> {
        Cow::Owned(match self.origin {
            Origin::RowField(index) => return Cow::Borrowed(layout::field(row, index)),
            Origin::KeyField(index) => return Cow::Borrowed(layout::field(key, index)),
            Origin::WholeKey => return Cow::Borrowed(key),
            Origin::Header => match record.header(&self.field.name).map(str::from_utf8) {
                Some(Ok(text)) => Value::text(text),
                _ => Value::Null,
            },
            Origin::Topic => Value::text(&*record.topic.original),
            Origin::Partition => Value::Int(record.partition.into()),
            Origin::Offset => Value::Int(record.offset),
        })
    }
}

pub struct Plan {
    pub table: Table,
    pub envelope: Option<Envelope>,
    /// The key's slots come first.
    pub slots: Vec<Slot>,
    /// Zero if rows are told apart only by all of their values.
    pub key_width: usize,
    pub guards: Vec<Guard>,
    pub copying: Copying,
    statements: Mutex<HashMap<Verb, Statement>>,
}

/// The column that a field goes to: the one of its very name, or else of its name as Postgres reads it.
pub fn find_column(table: &Table, naming: &Naming, field: &str) -> Option<usize> {
    let named = |name: &str| table.columns.iter().position(|column| column.name == name);
    named(field).or_else(|| named(&naming.identifier(field)))
}

impl Plan {
    pub fn new(
        table: Table,
        options: &SinkOptions,
        envelope: Option<Envelope>,
        mut inputs: Vec<Input>,
    ) -> Result<Self> {
        inputs.sort_by_key(|input| input.key_position.unwrap_or(usize::MAX));
        let key_width = inputs.iter().filter(|input| input.key_position.is_some()).count();
        let mut slots = Vec::new();
        for Input { field, origin, key_position } in inputs {
            let column = find_column(&table, &options.naming, &field.name)
                .ok_or_else(|| Error::Transient(format!("a column of table {} was dropped just now", table.name)))?;
            let target = &table.columns[column];
            if target.generated && key_position.is_none() {
                continue;
            }
            let form = Form::toward(&field.schema, &target.kind).map_err(|advice| {
                Error::Fatal(format!(
                    "table {}, column {}: its type {} cannot take field {}; {advice}, or list the field in \
                     field.exclude.list",
                    table.name, target.quoted, target.declared_type, field.name
                ))
            })?;
            // In a struct of the user's own, the placeholder may look like an ordinary value.
            let has_placeholder = key_position.is_none() && !Form::of(&field.schema).is_nested_struct();
            let placeholder = has_placeholder.then(|| placeholder(&field.schema, &options.placeholder)).flatten();
            let zoning = options.time_zone.as_ref().map_or(Ok(None), |zone| zone.conversion(&form, &target.kind));
            let zoning =
                zoning.map_err(|error| error.context(format!("table {}, column {}", table.name, target.quoted)))?;
            slots.push(Slot { field, origin, form, placeholder, zoning, column });
        }
        let (guards, copying, statements) = Default::default();
        let mut plan = Self { table, envelope, slots, key_width, guards, copying, statements };
        plan.guards = sql::guards(&plan);
        plan.copying = Copying::of(&plan);
        Ok(plan)
    }

    pub fn column(&self, slot: usize) -> &Column {
        &self.table.columns[self.slots[slot].column]
    }

    /// Each slot's number and column.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &Column)> + Clone {
        (0..self.slots.len()).map(|slot| (slot, self.column(slot)))
    }

    pub fn key_columns(&self) -> impl Iterator<Item = (usize, &Column)> + Clone {
        self.columns().take(self.key_width)
    }

    pub fn has_same_key(&self, other: &Self) -> bool {
        self.key_columns().map(|(_, column)| &column.name).eq(other.key_columns().map(|(_, column)| &column.name))
    }

    /// The row as it is after the record.
    pub fn after<'a>(&self, record: &'a SinkRecord) -> &'a Value {
        let value = layout::value_of(record);
        self.envelope.as_ref().map_or(value, |envelope| layout::field(value, envelope.after))
    }

    pub fn before<'a>(&self, record: &'a SinkRecord) -> &'a Value {
        let before = self.envelope.as_ref().and_then(|envelope| envelope.before);
        before.map_or(&Value::Null, |before| layout::field(layout::value_of(record), before))
    }

    fn statements(&self) -> MutexGuard<'_, HashMap<Verb, Statement>> {
        self.statements.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn statement(&self, client: &Client, verb: Verb) -> Result<Statement> {
        if let Some(statement) = self.statements().get(&verb) {
            return Ok(statement.clone());
        }
        let statement = client.prepare(&sql::text(self, verb)).await;
        let statement =
            statement.map_err(|error| classify(error).context(format_args!("table {}", self.table.name)))?;
        self.statements().insert(verb, statement.clone());
        Ok(statement)
    }
}

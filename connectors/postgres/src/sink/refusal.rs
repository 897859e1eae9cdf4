//! Why a record could not be written, and whose fault that is: its own, or the table's.

use lockgate_connector::{Error, SinkRecord};
use lockgate_schemas::{Value, json};
use tokio_postgres::Client;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::Type;

use super::cells::{Cell, Cells, Misfit, Source};
use super::evolution::{allowing_null, widening};
use super::fold::Step;
use super::layout;
use super::op::Op;
use super::options::InsertMode;
use super::plan::Plan;
use super::sql::{self, Verb};
use crate::connection::{Fault, classify};

pub enum Cause {
    Misfit(Misfit),
    /// A value was left out, and there is no stored row that has it.
    NothingToKeep,
    NoEqualRow,
    Server(Box<DbError>),
}

impl Cause {
    /// What is wrong if the step's statement counted this many rows.
    pub fn of_count(step: &Step, count: u64) -> Option<Self> {
        match step.verb {
            Verb::FindMissing if count > 0 => Some(Self::NothingToKeep),
            Verb::RemoveEqual | Verb::ReplaceEqual if count < step.rows.len() as u64 => Some(Self::NoEqualRow),
            Verb::Guard(index) if count > 0 => {
                let guard = &step.plan.guards[index];
                Some(Self::Misfit(Misfit { slot: guard.slot, objection: guard.objection.into() }))
            }
            _ => None,
        }
    }

    /// Whether the same records might pass in another order: a constraint between rows, two keys
    /// that the table takes for one, or a trigger.
    pub fn depends_on_order(&self) -> bool {
        let Self::Server(error) = self else { return false };
        let code = error.code().code();
        matches!(code, "23001" | "23503" | "23505" | "23P01" | "21000" | "27000") || code.starts_with("P0")
    }

    /// Whether a record of another topic or partition may take the cause away.
    pub fn another_task_may_mend(&self, record: &SinkRecord, mode: InsertMode) -> bool {
        let Self::Server(error) = self else { return false };
        match error.code().code() {
            "23001" | "23503" => true,
            "23505" | "23P01" => record.topic.partitions > 1 && mode != InsertMode::Insert,
            _ => false,
        }
    }
}

/// Data exceptions, constraints, check options, limits such as an index entry's size, and triggers' exceptions.
fn blames_the_row(code: &SqlState) -> bool {
    ["22", "23", "44", "54", "P0"].iter().any(|class| code.code().starts_with(class))
}

pub struct Refusal<'a> {
    pub client: &'a Client,
    pub record: &'a SinkRecord,
    pub op: &'a Op,
    pub plan: &'a Plan,
}

impl Refusal<'_> {
    /// [`Error::Record`] if the record is at fault.
    pub async fn explain(&self, cause: Cause) -> Error {
        let plan = self.plan;
        let (slot, text) = match cause {
            Cause::Misfit(Misfit { slot, objection }) => (Some(slot), objection.into_owned()),
            Cause::NothingToKeep => {
                let text = "the source left this unchanged value out, and the table has no row with this key to keep \
                            it from; with REPLICA IDENTITY FULL the source sends it";
                (self.slot_where(|slot, value| plan.slots[slot].placeholder.as_ref() == Some(value)), text.to_owned())
            }
            Cause::NoEqualRow => (None, "no stored row equals the old row of this update or delete".to_owned()),
            Cause::Server(error) => match self.explain_server(&error).await {
                Ok(found) => found,
                Err(error) => return error.context(format_args!("table {}", plan.table.name)),
            },
        };
        let (key, row) = (layout::key_of(self.record), self.row());
        let key_slots = &plan.slots[..plan.key_width];
        let values: Vec<_> = key_slots.iter().map(|slot| slot.value(self.record, key, row)).collect();
        let key = match json::describe_key(key_slots.iter().zip(&values).map(|(slot, value)| (&slot.field, &**value))) {
            none if none.is_empty() => "a row without a key".to_owned(),
            key => format!("key {key}"),
        };
        let (mut column, mut remedy) = (String::new(), None);
        if let Some(slot) = slot {
            let target = plan.column(slot);
            column = format!(", column {} ({})", target.quoted, target.declared_type);
            let is_null = self.slot_where(|other, value| other == slot && *value == Value::Null).is_some();
            remedy = match is_null {
                true => (target.not_null && slot >= plan.key_width).then(|| allowing_null(&plan.table, target)),
                false => widening(&plan.table, target, &plan.slots[slot].form),
            };
        }
        let remedy = remedy.map(|statement| format!("; to allow it, run: {statement};")).unwrap_or_default();
        Error::Record(format!("table {}{column}, {key}: {text}{remedy}", plan.table.name))
    }

    fn row(&self) -> &Value {
        let removes = matches!(self.op, Op::Delete | Op::RemoveEqual);
        if removes { self.plan.before(self.record) } else { self.plan.after(self.record) }
    }

    /// The first slot whose value in the record passes `test`.
    fn slot_where(&self, test: impl Fn(usize, &Value) -> bool) -> Option<usize> {
        let (key, row) = (layout::key_of(self.record), self.row());
        (0..self.plan.slots.len()).find(|slot| test(*slot, &self.plan.slots[*slot].value(self.record, key, row)))
    }

    /// The slot at fault, if one is, and the cause; or else the fault of the table.
    async fn explain_server(&self, error: &DbError) -> Result<(Option<usize>, String), Error> {
        let (plan, table, code) = (self.plan, &self.plan.table, error.code());
        let text = Error::from(Fault::server(code.code(), error.message(), error.detail(), error.hint())).to_string();
        if *self.op == Op::Truncate {
            return Err(Error::Fatal(format!("cannot truncate: {text}")));
        }
        if *code == SqlState::INVALID_COLUMN_REFERENCE {
            return Err(Error::Fatal(format!(
                "an upsert needs a unique index on exactly the key's columns; run: ALTER TABLE {} ADD UNIQUE ({});",
                table.name,
                sql::key_list(plan)
            )));
        }
        if let Some(named) = table.columns.iter().find(|column| Some(&*column.name) == error.column()) {
            match plan.columns().find(|(_, column)| column.name == named.name) {
                Some((slot, _)) => return Ok((Some(slot), text)),
                None if *code == SqlState::NOT_NULL_VIOLATION && !named.has_default => {
                    return Err(Error::Fatal(format!(
                        "the records have no field for column {}, which is NOT NULL; give it a default, or run: {};",
                        named.quoted,
                        allowing_null(table, named)
                    )));
                }
                None => {}
            }
        }
        if *code == SqlState::FOREIGN_KEY_VIOLATION {
            let advice = "topics have no order among each other; to leave foreign keys unchecked, add \
                          options=-c%20session_replication_role=replica to connection.url";
            return Ok((None, format!("{text}; {advice}")));
        }
        // An error that names a table comes from a constraint, after all values were read.
        let slot = if error.table().is_none() { self.unreadable_slot().await? } else { None };
        if slot.is_some() || blames_the_row(code) { Ok((slot, text)) } else { Err(Error::Fatal(text)) }
    }

    /// The server does not say which value it could not read, so each is offered alone.
    async fn unreadable_slot(&self) -> Result<Option<usize>, Error> {
        let (record, plan) = (self.record, self.plan);
        let row = self.row();
        let has_placeholders = *self.op == Op::Write { has_placeholders: true };
        let mut cells = Cells::default();
        if let Err(misfit) =
            cells.push(plan, plan.slots.len(), &Source { record, key: layout::key_of(record), row, has_placeholders })
        {
            return Ok(Some(misfit.slot));
        }
        for (slot, column) in plan.columns().filter(|(slot, _)| cells.cells[*slot] != Cell::Kept) {
            let text = cells.get(slot).map(String::from_utf8_lossy);
            let read = format!("SELECT {}::{} IS NULL", sql::typed(plan, slot, "$1"), column.declared_type);
            match self.client.query_typed(&read, &[(&text, Type::TEXT)]).await.map_err(classify) {
                Ok(_) => {}
                Err(Error::Fatal(_)) => return Ok(Some(slot)),
                Err(outage) => return Err(outage),
            }
        }
        Ok(None)
    }
}

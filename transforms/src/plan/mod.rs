//! Turns a table's changes into a contract's records.
//!
//! What must hold: compacting the records gives exactly the rows that pass the filters. So a key
//! that may be on the topic and no longer belongs there always gets a tombstone, and a change is
//! worked out in full before any of it is written.

mod chain;
mod derived;
mod documents;
mod events;
mod fill;
mod identity;
mod moves;
mod prepare;
mod skip;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use lockgate_schemas::{Bson, Change, Op, Table, Value, ValueError, json};

use self::chain::PreparedChain;
use self::derived::Base;
use self::documents::Documents;
use self::fill::Fill;
pub use self::identity::KeyHistory;
pub use self::prepare::{Survey, survey};
use crate::Misfit;
use crate::document::Spelled;
use crate::expression::{Scope, Scratch};
use crate::misfit::{Fault, Outcome};

pub(crate) const NO_CHAIN: &str = "no chain's `when` holds for it";

/// A contract, prepared for one shape of its table.
#[derive(Debug)]
pub struct Plan {
    rules: Rules,
    /// Set if the table is a collection.
    documents: Option<Documents>,
    /// Set if changes pass through another version first, whose records are this one's rows.
    base: Option<Box<Base>>,
    set_aside: Vec<String>,
    /// Both are always empty, and kept for their allocations.
    spare: Vec<Cow<'static, Value>>,
    spare_fields: Vec<Value>,
    history: KeyHistory,
    defaults_used: u64,
}

#[derive(Debug)]
struct Rules {
    contract: String,
    table: Arc<Table>,
    key: Vec<Fill>,
    key_columns: Vec<usize>,
    /// Set for events, in place of `key`: the fields of the value that the key repeats.
    event_key: Option<Vec<usize>>,
    chains: Vec<PreparedChain>,
    /// The columns that filters read and old rows lack.
    unsent_for_filters: BTreeSet<usize>,
    spelled: Spelled,
    reads_records: bool,
    dead_letters: bool,
}

/// What became of a change's row. A tombstone may have been written in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Applied {
    Written,
    Filtered,
    /// An update was left out: it lacks a large value or its document, and a delete or key change follows.
    RowGone,
}

pub trait Output {
    /// No `value` makes a tombstone.
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError>;
}

/// A record's values, in its schema's order.
#[derive(Debug, Clone)]
pub struct Fields<'a>(std::slice::Iter<'a, Cow<'a, Value>>);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a Value;

    #[inline]
    fn next(&mut self) -> Option<&'a Value> {
        self.0.next().map(|value| &**value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Fields<'_> {}

type Values<'a> = Vec<Cow<'a, Value>>;

impl Plan {
    /// Each chain or step that this shape of the table cannot use, and why.
    pub fn set_aside(&self) -> &[String] {
        &self.set_aside
    }

    /// How many absent fields took their default in the last record that was written.
    pub fn defaults_used(&self) -> u64 {
        self.defaults_used
    }

    /// Writes what `change` yields: nothing, a record, a tombstone, or a tombstone for an old key
    /// and then a record. Not for truncates.
    pub fn apply(&mut self, change: &Change, output: &mut impl Output) -> Result<Applied, Misfit> {
        let mut history = std::mem::take(&mut self.history);
        let applied = self.apply_after(&mut history, change, output);
        self.history = history;
        applied
    }

    /// As [`Self::apply`], for a topic that other plans have written to as well.
    pub fn apply_after(
        &mut self,
        history: &mut KeyHistory,
        change: &Change,
        output: &mut impl Output,
    ) -> Result<Applied, Misfit> {
        match self.base {
            None => self.apply_own(history, change, output),
            Some(_) => self.apply_derived(history, change, output),
        }
    }

    fn apply_own(
        &mut self,
        history: &mut KeyHistory,
        change: &Change,
        output: &mut impl Output,
    ) -> Result<Applied, Misfit> {
        let mut scratch = Scratch::for_document(std::mem::take(&mut self.spare_fields));
        let mut values = std::mem::take(&mut self.spare);
        let applied = match &self.documents {
            None => self.rules.apply(change, &scratch, &mut values, output),
            Some(documents) => match documents.scan(change, &mut scratch.fields) {
                Ok(true) => documents.apply(&self.rules, change, &scratch, &mut values, history, output),
                other => other.map(|_| Applied::RowGone),
            },
        };
        // Collecting in place keeps the allocation and ends the borrow of the row.
        values.clear();
        self.spare = values.into_iter().map(|_| Cow::Owned(Value::Null)).collect();
        self.defaults_used = scratch.defaults.get();
        self.spare_fields = scratch.fields;
        self.spare_fields.clear();
        applied.map_err(|fault| self.rules.misfit(change, fault))
    }
}

impl Rules {
    fn apply<'a>(
        &'a self,
        change: &'a Change,
        scratch: &'a Scratch,
        values: &mut Values<'a>,
        output: &mut impl Output,
    ) -> Outcome<Applied> {
        if let Some(key) = &self.event_key {
            return self.apply_event(key, change, scratch, values, output);
        }
        let old_key =
            |before: &'a Vec<Value>| self.key_on_topic(&Scope::detached(&self.table.columns, before, scratch));
        if change.op == Op::Delete {
            let Some(key) = old_key(change.before.as_ref().ok_or_else(no_row)?)? else { return Ok(Applied::Filtered) };
            return write(output, &key, None).map(|()| Applied::Written);
        }
        let after = change.after.as_deref().ok_or_else(no_row)?;
        let scope = Scope::new(after, change, scratch);
        let applied = match self.fill(&scope, values) {
            Err(Fault::RowGone) if change.op == Op::Update => Applied::RowGone,
            other => other?,
        };
        if change.op == Op::Update {
            let is_moved = |before: &&Vec<Value>| self.key_differs(before, after);
            let stale_key = match change.before.as_ref().filter(is_moved) {
                Some(before) => old_key(before)?,
                None if applied == Applied::Filtered && self.may_have_passed(change, after) => {
                    self.key_on_topic(&scope)?
                }
                None => None,
            };
            if let Some(key) = stale_key {
                write(output, &key, None)?;
            }
        }
        if applied == Applied::Written {
            let (key, value) = values.split_at(self.key.len());
            write(output, key, Some(value))?;
        }
        Ok(applied)
    }

    /// Appends the key's values and then the record's, unless the row is filtered.
    fn fill<'a>(&'a self, scope: &Scope<'a>, values: &mut Values<'a>) -> Outcome<Applied> {
        let Some(chain) = self.chain_passed(scope)? else { return Ok(Applied::Filtered) };
        for fills in [&self.key, &chain.fields] {
            for fill in fills {
                values.push(fill.value(scope)?);
            }
        }
        Ok(Applied::Written)
    }

    /// The row's chain, if the row passes its filters.
    fn chain_passed<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Option<&'a PreparedChain>> {
        for chain in &self.chains {
            if chain.when.as_ref().map_or(Ok(true), |when| when.holds(scope))? {
                for filter in &chain.filters {
                    if !filter.holds(scope)? {
                        return Ok(None);
                    }
                }
                return Ok(Some(chain));
            }
        }
        Err(self.no_chain())
    }

    /// `None` for a key that the key schema cannot hold, and that therefore was never written.
    fn key_on_topic<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Option<Values<'a>>> {
        match self.key.iter().map(|fill| fill.value(scope)).collect() {
            Err(Fault::Bad(_)) => Ok(None),
            key => key.map(Some),
        }
    }

    /// The key is one-to-one with its columns, so they can be compared in its place.
    fn key_differs(&self, before: &[Value], after: &[Value]) -> bool {
        self.key_columns.iter().any(|column| match (before.get(*column), after.get(*column)) {
            (_, Some(Value::Unchanged)) => false,
            (Some(Value::Double(old)), Some(Value::Double(new))) => old.to_bits() != new.to_bits(),
            (Some(Value::Float(old)), Some(Value::Float(new))) => old.to_bits() != new.to_bits(),
            (old, new) => old != new,
        })
    }

    fn may_have_passed(&self, change: &Change, after: &[Value]) -> bool {
        let old_row = match &change.before {
            Some(before) => before,
            // The columns that filters read are among those whose change brings an old row.
            None if !self.table.full_old_rows && self.unsent_for_filters.is_empty() => after,
            None => return true,
        };
        let scratch = Scratch::for_row();
        !matches!(self.chain_passed(&Scope::detached(&self.table.columns, old_row, &scratch)), Ok(None))
    }

    #[cold]
    fn no_chain(&self) -> Fault {
        Fault::bad(match self.table.documents {
            true => format!("{NO_CHAIN}; add a chain for such documents"),
            false => format!("{NO_CHAIN}, among the chains that this table can use"),
        })
    }

    #[cold]
    fn misfit(&self, change: &Change, fault: Fault) -> Misfit {
        let (contract, is_dead_letter) = (self.contract.clone(), self.dead_letters);
        if self.table.documents {
            let id = documents::id_of(change).map_or_else(|| "unknown".to_owned(), Bson::describe);
            let subject = format!("the document of {} with _id {id}", self.table.topic);
            return Misfit {
                contract,
                subject,
                cause: fault.explain(&documents::roots(change), &self.spelled),
                is_dead_letter,
            };
        }
        let row = change.after.as_deref().or(change.before.as_deref()).unwrap_or_default();
        let key = self.key_columns.iter().filter_map(|column| Some((&self.table.columns[*column], row.get(*column)?)));
        let subject = match self.key_columns.is_empty() {
            true => format!("a row of {}", self.table.topic),
            false => format!("the row of {} with key {}", self.table.topic, json::describe_key(key)),
        };
        Misfit { contract, subject, cause: fault.into_cause(), is_dead_letter }
    }
}

#[cold]
fn no_row() -> Fault {
    Fault::bad("the database sent no row with this change")
}

fn write(output: &mut impl Output, key: &[Cow<'_, Value>], value: Option<&[Cow<'_, Value>]>) -> Outcome<()> {
    let written = output.record(Fields(key.iter()), value.map(|value| Fields(value.iter())));
    written.map_err(|error| Fault::bad(error.to_string()))
}

//! Passes a change through a version's bases: each record that one yields is a change to the next.
//!
//! A derived plan holds plans of its own for its bases, so it can be filled without writing to them.

use std::sync::Arc;

use lockgate_schemas::{Change, Op, Table, Value, ValueError};

use super::{Applied, Fields, KeyHistory, Output, Plan};
use crate::{Contract, Misfit};

#[derive(Debug)]
pub struct Base {
    pub plan: Plan,
    /// Empty, and kept for its allocation.
    spare: Vec<Change>,
}

/// A base's records, as changes to its [`Contract::as_table`].
struct Changes<'a> {
    table: &'a Arc<Table>,
    cause: &'a Change,
    changes: Vec<Change>,
}

impl Output for Changes<'_> {
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        let (op, before, after) = match value {
            Some(value) => (self.cause.op, None, Some(value.cloned().collect())),
            None => {
                let mut row = vec![Value::Absent; self.table.columns.len()];
                self.table.key.iter().zip(key).for_each(|(column, value)| row[*column] = value.clone());
                (Op::Delete, Some(row), None)
            }
        };
        self.changes.push(Change {
            table: self.table.clone(),
            op,
            before,
            after,
            event: Default::default(),
            ..*self.cause
        });
        Ok(())
    }
}

impl Plan {
    /// `first` plans the version that reads `table` itself.
    pub(crate) fn through_bases(
        contract: &Contract,
        table: &Arc<Table>,
        first: fn(&Contract, &Arc<Table>) -> Result<Self, Misfit>,
    ) -> Result<Self, Misfit> {
        let Some(base) = contract.linked_base.as_ref().filter(|_| table.topic != contract.parts.from) else {
            return first(contract, table);
        };
        let plan = Self::through_bases(base, table, first)?;
        let own = Self::new(contract, &base.as_table())?;
        // What it sets aside does not depend on the table, and is told by `check_lineage`.
        Ok(Self { base: Some(Box::new(Base { plan, spare: Vec::new() })), set_aside: Vec::new(), ..own })
    }

    #[inline(never)]
    pub(super) fn apply_derived(
        &mut self,
        history: &mut KeyHistory,
        change: &Change,
        output: &mut impl Output,
    ) -> Result<Applied, Misfit> {
        let base = self.base.as_mut().expect("only a derived plan gets here");
        let mut of_base = Changes { table: &self.rules.table, cause: change, changes: std::mem::take(&mut base.spare) };
        let applied = base.plan.apply_after(history, change, &mut of_base);
        let mut changes = of_base.changes;
        let mut applied = applied
            .map_err(|misfit| Misfit { is_dead_letter: misfit.is_dead_letter || self.rules.dead_letters, ..misfit })?;
        for change in changes.drain(..) {
            let own = self.apply_own(history, &change, output)?;
            if change.op != Op::Delete {
                applied = own;
            }
        }
        self.base.as_mut().expect("it is still derived").spare = changes;
        Ok(applied)
    }
}

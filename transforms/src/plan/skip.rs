//! What is still written for a change that does not fit and is let go.

use lockgate_schemas::{Change, Op, Row, Value};

use super::{KeyHistory, Output, Plan, Rules};

impl Plan {
    /// Gives `output` a tombstone for the key that the row has left, if any, and `letter` one for the
    /// key that it has now, if that fits.
    pub fn skip(
        &mut self,
        history: &mut KeyHistory,
        change: &Change,
        output: &mut impl Output,
        letter: &mut impl Output,
    ) {
        let Some(mut after) = change.after.clone() else { return };
        let delete = |row: Row| Change { op: Op::Delete, before: Some(row), after: None, ..change.clone() };
        // A key that does not fit was never written, so neither output needs it.
        if let Some(before) = &change.before {
            if self.first_rules().key_differs(before, &after) {
                _ = self.apply_after(history, &delete(before.clone()), output);
            }
            let unchanged = after.iter_mut().zip(before).filter(|(new, _)| matches!(new, Value::Unchanged));
            unchanged.for_each(|(new, old)| *new = old.clone());
        }
        _ = self.apply_after(history, &delete(after), letter);
    }

    fn first_rules(&self) -> &Rules {
        self.base.as_ref().map_or(&self.rules, |base| base.plan.first_rules())
    }
}

//! Turns changes into events. An event stays true whatever becomes of its row, so none is ever a tombstone.

use std::borrow::Cow;

use lockgate_schemas::{Change, Op};

use super::{Applied, Output, Rules, Values, no_row, write};
use crate::expression::{Scope, Scratch};
use crate::misfit::{Fault, Outcome};

impl Rules {
    /// `key` has the fields of the value that the key repeats.
    #[inline(never)]
    pub(super) fn apply_event<'a>(
        &'a self,
        key: &[usize],
        change: &'a Change,
        scratch: &'a Scratch,
        values: &mut Values<'a>,
        output: &mut impl Output,
    ) -> Outcome<Applied> {
        if change.op == Op::Delete {
            return Ok(Applied::Filtered);
        }
        let scope = Scope::new(change.after.as_deref().ok_or_else(no_row)?, change, scratch);
        match self.fill(&scope, values) {
            Ok(Applied::Written) => {
                let key: Vec<_> = key.iter().map(|field| Cow::Borrowed(&*values[*field])).collect();
                write(output, &key, Some(values)).map(|()| Applied::Written)
            }
            Err(Fault::RowGone) if change.op == Op::Update => Ok(Applied::RowGone),
            other => other,
        }
    }
}

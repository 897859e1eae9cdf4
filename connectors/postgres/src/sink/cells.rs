//! The texts of a batch's values, in one buffer, and how they are sent as `text[]` parameters.

use std::error::Error as StdError;
use std::ops::Range;

use bytes::{BufMut, BytesMut};
use lockgate_connector::SinkRecord;
use lockgate_schemas::Value;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::plan::Plan;
use super::render;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Null,
    /// The source did not send the value again, so the stored one stays.
    Kept,
    Text {
        start: usize,
        end: usize,
    },
}

/// A row is the index of its first cell; its plan gives its width.
pub type Row = usize;

/// A slot's value cannot be written.
pub struct Misfit {
    pub slot: usize,
    pub objection: render::Objection,
}

#[derive(Debug, Default)]
pub struct Cells {
    /// Each cell ends in a byte that no text holds, so equal stretches of this are equal rows.
    pub text: Vec<u8>,
    pub cells: Vec<Cell>,
}

/// What to render of a record.
pub struct Source<'a> {
    pub record: &'a SinkRecord,
    pub key: &'a Value,
    pub row: &'a Value,
    /// Whether a value that looks like the placeholder is one.
    pub has_placeholders: bool,
}

impl Cells {
    /// Renders the plan's first `width` slots.
    pub fn push(&mut self, plan: &Plan, width: usize, source: &Source) -> Result<Range<usize>, Misfit> {
        let first = self.text.len();
        for (index, slot) in plan.slots[..width].iter().enumerate() {
            let misfit = |objection| Misfit { slot: index, objection };
            let start = self.text.len();
            let cell = match &*slot.value(source.record, source.key, source.row) {
                Value::Null if index < plan.key_width => return Err(misfit("it is part of the key, but null".into())),
                Value::Null => Cell::Null,
                value if source.has_placeholders && slot.placeholder.as_ref() == Some(value) => Cell::Kept,
                value => {
                    render::write(&slot.form, &plan.column(index).kind, value, &mut self.text).map_err(misfit)?;
                    Cell::Text { start, end: self.text.len() }
                }
            };
            self.text.push(if matches!(cell, Cell::Text { .. }) { 0 } else { 0xff });
            self.cells.push(cell);
        }
        Ok(first..self.text.len())
    }

    /// Copies a row, with the cell that [`super::sql::Verb::Update`] takes after it.
    pub fn with_kept_mask(&mut self, row: Row, width: usize) -> Row {
        let (copy, start) = (self.cells.len(), self.text.len());
        self.text.extend(self.cells[row..row + width].iter().map(|cell| b'0' + u8::from(*cell == Cell::Kept)));
        self.cells.extend_from_within(row..row + width);
        self.cells.push(Cell::Text { start, end: self.text.len() });
        copy
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        match self.cells[index] {
            Cell::Text { start, end } => Some(&self.text[start..end]),
            Cell::Null | Cell::Kept => None,
        }
    }
}

/// One cell of each of some rows.
#[derive(Debug)]
pub struct TextArray<'a> {
    pub cells: &'a Cells,
    pub rows: &'a [Row],
    pub index: usize,
}

impl ToSql for TextArray<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        let length = i32::try_from(self.rows.len())?;
        let (dimensions, may_hold_nulls, lower_bound) = (1, 1, 1);
        for word in [dimensions, may_hold_nulls, Type::TEXT.oid().cast_signed(), length, lower_bound] {
            out.put_i32(word);
        }
        for row in self.rows {
            match self.cells.get(row + self.index) {
                Some(text) => {
                    out.put_i32(text.len().try_into()?);
                    out.put_slice(text);
                }
                None => out.put_i32(-1),
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        *ty == Type::TEXT_ARRAY
    }

    to_sql_checked!();
}

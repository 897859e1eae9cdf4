//! Reads the values that the stream leaves out: large ones that an update did not touch, and
//! generated ones that are not published.
//!
//! The change's transaction is visible by then, so a row that cannot be found has since been
//! deleted or given another key, and the stream will say so. Its values stay unchanged.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use lockgate_connector::{Event, Result};
use lockgate_schemas::ByteString;

use super::MAX_BATCH_ROWS;
use crate::connection::quote_identifier;
use crate::source::copy::Stride;
use crate::source::keyset::{Keyset, join, operand};
use crate::source::shape::Shape;
use crate::source::table_info::{ColumnInfo, TableInfo};
use crate::source::task::Capture;

/// A change that lacks values.
pub(super) struct Hole {
    /// Its place among the decoded events.
    pub event: usize,
    pub shape: Arc<Shape>,
    pub key: Vec<ByteString>,
    pub columns: Vec<usize>,
}

pub(super) struct Refill {
    pub holes: VecDeque<Hole>,
    stride: Stride,
    warned: HashSet<String>,
}

impl Refill {
    pub fn new(max_bytes: usize) -> Self {
        Self { holes: VecDeque::new(), stride: Stride::new(MAX_BATCH_ROWS, max_bytes), warned: HashSet::new() }
    }

    /// Closes the first hole, and as many like it as one bounded query can.
    pub async fn fill(&mut self, capture: &mut Capture, events: &mut [Event]) -> Result<()> {
        let Capture { catalog, shapes, offset, notices, .. } = capture;
        let Some(first) = self.holes.front() else { return Ok(()) };
        let (streamed, columns) = (first.shape.clone(), first.columns.clone());
        let alike = |hole: &Hole| Arc::ptr_eq(&hole.shape, &streamed) && hole.columns == columns;
        let mut shape = streamed.clone();
        let holes: Vec<&Hole> = self.holes.iter().take(self.stride.rows).filter(|hole| alike(hole)).collect();
        let mut closed = holes.len();

        // By number rather than by name, since the catalog may have moved on again.
        let table = catalog.table(shape.oid).await?;
        let lookup = table.as_ref().and_then(|table| Lookup::new(table, &shape, &columns));
        if lookup.as_ref().is_none_or(|lookup| lookup.values.len() < columns.len()) {
            let topic = &shape.table.topic;
            if !self.warned.contains(topic) {
                tracing::warn!("{topic} has lost a column or key since some changes, which thus lack a large value");
                self.warned.insert(topic.clone());
            }
            // A contract leaves such a change out, and no delete follows to make that right.
            if catalog.scope.needs.tables.contains_key(topic) && offset.ledger.get(topic, shape.oid).is_some() {
                notices.gaps.insert(topic.clone());
            }
        }
        if let Some(lookup) = lookup {
            let (mut rows, _) = self.stride.read(&catalog.session, &lookup.query(&holes), holes.len()).await?;
            closed = rows.count;
            for hole in holes.iter().take(closed) {
                let (Some("t"), Event::Change(change)) = (rows.cell().as_deref(), &mut events[hole.event]) else {
                    rows.skip_rest();
                    continue;
                };
                let row = change.after.get_or_insert_default();
                for (index, _) in &lookup.values {
                    row[*index] = rows.value(&shape.columns[*index].ty);
                }
                change.table = shape.table.clone();
                shapes.admit_nulls(&mut shape, change);
            }
        }
        self.holes.retain(|hole| {
            let is_closed = closed > 0 && alike(hole);
            closed -= usize::from(is_closed);
            !is_closed
        });
        Ok(())
    }
}

struct Lookup<'a> {
    table: &'a TableInfo,
    key: Keyset<'a>,
    /// Each wanted column that still exists, by its place in the row.
    values: Vec<(usize, &'a ColumnInfo)>,
}

impl<'a> Lookup<'a> {
    fn new(table: &'a TableInfo, shape: &Shape, columns: &[usize]) -> Option<Self> {
        let now = |index: &usize| table.column(shape.columns[*index].number?);
        let key = Keyset::new(table, shape.row_key.iter().map(now).collect::<Option<_>>()?);
        let values: Vec<_> = columns.iter().filter_map(|index| Some((*index, now(index)?))).collect();
        (!values.is_empty() && !key.columns.is_empty()).then_some(Self { table, key, values })
    }

    /// One row for each hole, in order: whether it was found, then its values.
    fn query(&self, holes: &[&Hole]) -> String {
        let wanted =
            holes.iter().enumerate().map(|(order, hole)| format!("({order}, {})", self.key.literals(&hole.key)));
        let same_key = self.key.columns.iter().enumerate().map(|(place, column)| {
            format!("t.{} OPERATOR({}.=) wanted.column{}", operand(column), column.operator_schema, place + 2)
        });
        format!(
            "SELECT found.* FROM (VALUES {}) wanted \
             LEFT JOIN LATERAL (SELECT true, {} FROM {} t WHERE {} LIMIT 1) found ON true ORDER BY wanted.column1",
            join(wanted),
            join(self.values.iter().map(|(_, column)| format!("t.{}", quote_identifier(&column.name)))),
            self.table.rows(),
            same_key.collect::<Vec<_>>().join(" AND "),
        )
    }
}

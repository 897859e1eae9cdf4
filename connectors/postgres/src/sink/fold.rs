//! Reduces actions to a few statements that leave the tables as applying them one by one would.
//!
//! Changes gather for each table, one entry for each row, until something cannot be folded into
//! them (another schema, a moved key); then all that has gathered becomes statements.

use std::collections::HashMap;
use std::ops::Range;

use lockgate_connector::SinkRecord;
use lockgate_debezium::envelope::REREAD_HEADER;
use lockgate_schemas::Value;

use super::cells::{Cell, Cells, Misfit, Row, Source};
use super::layout;
use super::op::Op;
use super::options::{InsertMode, SinkOptions};
use super::plan::Plan;
use super::route::Action;
use super::sql::{self, Verb};

/// One statement with its rows.
pub struct Step<'a> {
    pub plan: &'a Plan,
    pub verb: Verb,
    pub rows: Vec<Row>,
    /// The action that it stands for, if it stands for only one.
    pub position: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Folded,
    /// One action after the other, as the source made them.
    Source,
}

/// An action with its values as text.
struct Rendered<'a> {
    position: usize,
    op: &'a Op,
    plan: &'a Plan,
    rank: usize,
    row: Row,
    /// The text that finds the row: its key, or all of the old row.
    identity: Range<usize>,
    /// In a keyless table, the text of the new row.
    new_identity: Range<usize>,
    /// The source has seen that the row is deleted or moved later.
    doomed: bool,
}

/// Fails with the position of the first action that has a value which cannot be written.
pub fn fold<'a>(
    options: &SinkOptions,
    actions: &'a [Action],
    records: &[SinkRecord],
    order: Order,
) -> Result<(Cells, Vec<Step<'a>>), (usize, Misfit)> {
    let mut cells = Cells::default();
    let mut rendered = Vec::with_capacity(actions.len());
    for (position, action) in actions.iter().enumerate() {
        let one = render(position, action, &records[action.record], &mut cells);
        rendered.extend(one.map_err(|misfit| (position, misfit))?);
    }
    let Cells { text, cells: mut list } = cells;
    let mut folder = Folder {
        options,
        text: &text,
        cells: &mut list,
        tables: Vec::new(),
        by_oid: HashMap::new(),
        last: 0,
        steps: Vec::new(),
        position: None,
    };
    for one in &rendered {
        if order == Order::Source {
            folder.flush();
            folder.position = Some(one.position);
        }
        folder.add(one);
    }
    folder.flush();
    let mut steps = folder.steps;
    let mut cells = Cells { text, cells: list };
    for Step { plan, rows, .. } in steps.iter_mut().filter(|step| step.verb == Verb::Update) {
        rows.iter_mut().for_each(|row| *row = cells.with_kept_mask(*row, plan.slots.len()));
    }
    Ok((cells, steps))
}

fn render<'a>(
    position: usize,
    action: &'a Action,
    record: &SinkRecord,
    cells: &mut Cells,
) -> Result<Option<Rendered<'a>>, Misfit> {
    let Some((op, plan)) = &action.change else { return Ok(None) };
    let (row, key, width) = (cells.cells.len(), layout::key_of(record), plan.slots.len());
    let has_placeholders = *op == Op::Write { has_placeholders: true };
    let mut push = |key, row| cells.push(plan, width, &Source { record, key, row, has_placeholders });
    let (mut identity, new_identity) = match op {
        Op::Write { .. } => push(key, plan.after(record)).map(|text| (text.clone(), text))?,
        Op::Delete | Op::Truncate | Op::RemoveEqual => (push(key, plan.before(record))?, 0..0),
        Op::MoveKey(new_key) => (push(key, &Value::Null)?, push(new_key, &Value::Null)?),
        Op::ReplaceEqual => (push(key, plan.before(record))?, push(key, plan.after(record))?),
    };
    if let Some(Cell::Text { end, .. }) = cells.cells[row..row + plan.key_width].last() {
        identity.end = *end + 1;
    }
    let doomed = has_placeholders && record.header(REREAD_HEADER).is_some();
    Ok(Some(Rendered { position, op, plan, rank: action.rank, row, identity, new_identity, doomed }))
}

/// What becomes of one row.
#[derive(Default)]
struct Entry {
    /// The key to delete; in a keyless table, the stored row to remove or replace.
    old: Option<Row>,
    new: Option<Row>,
    /// Nothing says that its key is stored already.
    seems_new: bool,
    doomed: bool,
    /// In a keyless table, an earlier entry with an equal new row.
    twin: Option<usize>,
}

/// What has gathered for one table.
struct Gathered<'a, 't> {
    rank: usize,
    /// Any of the table's plans; once it has entries, one that tells how they are keyed.
    plan: &'a Plan,
    rows: Option<&'a Plan>,
    keys: Option<&'a Plan>,
    truncate: Option<&'a Plan>,
    entries: Vec<Entry>,
    index: HashMap<&'t [u8], usize>,
}

struct Folder<'a, 't> {
    options: &'t SinkOptions,
    text: &'t [u8],
    cells: &'t mut Vec<Cell>,
    tables: Vec<Gathered<'a, 't>>,
    /// Indexes into `tables`.
    by_oid: HashMap<u32, usize>,
    /// The table of the action before.
    last: usize,
    steps: Vec<Step<'a>>,
    position: Option<usize>,
}

impl<'a, 't> Folder<'a, 't> {
    fn table(&mut self, one: &Rendered<'a>) -> &mut Gathered<'a, 't> {
        let oid = one.plan.table.oid;
        if self.tables.get(self.last).is_none_or(|table| table.plan.table.oid != oid) {
            self.last = *self.by_oid.entry(oid).or_insert_with(|| {
                let (rank, plan, entries, index) = (one.rank, one.plan, Vec::new(), HashMap::new());
                self.tables.push(Gathered { rank, plan, rows: None, keys: None, truncate: None, entries, index });
                self.tables.len() - 1
            });
        }
        &mut self.tables[self.last]
    }

    fn add(&mut self, one: &Rendered<'a>) {
        if let Op::MoveKey(_) = one.op {
            self.flush();
            self.step(one.plan, Verb::MoveKey, vec![one.row]);
        }
        if !self.try_add(one) {
            self.flush();
            self.try_add(one);
        }
    }

    /// Always succeeds when nothing has gathered.
    fn try_add(&mut self, one: &Rendered<'a>) -> bool {
        let (text, mode) = (self.text, self.options.insert_mode);
        let only_appends = mode == InsertMode::Insert && self.options.deletes != Some(true);
        let table = self.table(one);
        let role = match one.op {
            Op::Truncate => {
                table.entries.clear();
                table.index.clear();
                (table.rows, table.keys, table.truncate) = (None, None, Some(one.plan));
                return true;
            }
            Op::Delete | Op::MoveKey(_) => &mut table.keys,
            Op::Write { .. } | Op::RemoveEqual | Op::ReplaceEqual => &mut table.rows,
        };
        match *role {
            Some(plan) if std::ptr::eq(plan, one.plan) => {}
            None if table.entries.is_empty() || table.plan.has_same_key(one.plan) => {
                (*role, table.plan) = (Some(one.plan), one.plan);
            }
            _ => return false,
        }
        if only_appends {
            table.entries.push(Entry { new: Some(one.row), ..Entry::default() });
            return true;
        }
        if one.plan.key_width == 0 {
            table.add_keyless(one, text);
            return true;
        }
        let index = *table.index.entry(&text[one.identity.clone()]).or_insert(table.entries.len());
        if index == table.entries.len() {
            table.entries.push(Entry::default());
        }
        let entry = &mut table.entries[index];
        if !matches!(one.op, Op::Write { .. }) {
            (entry.old, entry.new) = (Some(one.row), None);
            return true;
        }
        let (earlier, deleted) = (entry.new, entry.old.is_some());
        let cells = one.row..one.row + one.plan.slots.len();
        match earlier {
            Some(_) if mode == InsertMode::Insert => return false,
            Some(earlier) => {
                for (slot, cell) in cells.enumerate() {
                    if self.cells[cell] == Cell::Kept {
                        self.cells[cell] = self.cells[earlier + slot];
                    }
                }
            }
            // There is no value to keep, and that has to be found out.
            None if deleted && self.cells[cells].contains(&Cell::Kept) => return false,
            None => {}
        }
        let entry = &mut self.tables[self.last].entries[index];
        (entry.new, entry.doomed) = (Some(one.row), one.doomed);
        entry.seems_new |= earlier.is_none() && *one.op == Op::Write { has_placeholders: false };
        true
    }

    fn step(&mut self, plan: &'a Plan, verb: Verb, rows: Vec<Row>) {
        if !rows.is_empty() {
            self.steps.push(Step { plan, verb, rows, position: self.position });
        }
    }

    /// Deletes come first, to free unique values. But a row that others refer to goes last, once they
    /// have moved away from it, and stays if it is written again: its delete might cascade.
    fn flush(&mut self) {
        let mut tables = std::mem::take(&mut self.tables);
        self.by_oid.clear();
        tables.sort_by_key(|table| table.rank);
        let upserts = self.options.insert_mode == InsertMode::Upsert;
        let deletes_last = |keys: &Plan| {
            upserts && keys.table.is_referenced && keys.key_columns().all(|(_, column)| column.exact_equality)
        };
        for table in tables.iter().rev() {
            if let Some(plan) = table.truncate {
                self.steps.push(Step { plan, verb: Verb::Truncate, rows: Vec::new(), position: self.position });
            }
            if let Some(keys) = table.keys.filter(|keys| !deletes_last(keys)) {
                self.step(keys, Verb::Delete, table.entries.iter().filter_map(|entry| entry.old).collect());
            }
            if let Some(plan) = table.rows.filter(|plan| plan.key_width == 0) {
                let removed = table.entries.iter().filter(|entry| entry.new.is_none() || !can_replace(plan));
                self.step(plan, Verb::RemoveEqual, removed.filter_map(|entry| entry.old).collect());
            }
        }
        for table in &tables {
            if let Some(plan) = table.rows {
                self.write(plan, &table.entries);
            }
        }
        for table in tables.iter().rev() {
            if let Some(keys) = table.keys.filter(|keys| deletes_last(keys)) {
                let gone = table.entries.iter().filter(|entry| entry.new.is_none());
                self.step(keys, Verb::Delete, gone.filter_map(|entry| entry.old).collect());
            }
        }
    }

    fn write(&mut self, plan: &'a Plan, entries: &[Entry]) {
        for guard in 0..plan.guards.len() {
            self.step(plan, Verb::Guard(guard), entries.iter().filter_map(|entry| entry.new).collect());
        }
        let width = plan.slots.len();
        let mode = if plan.key_width == 0 { InsertMode::Insert } else { self.options.insert_mode };
        let replaces = plan.key_width == 0 && can_replace(plan);
        let (mut whole, mut updated, mut must_exist, mut replaced) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for entry in entries {
            let Some(row) = entry.new else { continue };
            match (mode, entry.old) {
                (_, Some(old)) if replaces => {
                    replaced.push(self.cells.len());
                    self.cells.extend_from_within(old..old + width);
                    self.cells.extend_from_within(row..row + width);
                }
                (InsertMode::Update, _) => updated.push(row),
                (InsertMode::Upsert, _) if self.cells[row..row + width].contains(&Cell::Kept) => {
                    updated.push(row);
                    must_exist.extend((!entry.doomed).then_some(row));
                }
                _ => whole.push((row, entry.seems_new || mode == InsertMode::Insert)),
            }
        }
        self.step(plan, Verb::ReplaceEqual, replaced);
        self.step(plan, Verb::FindMissing, must_exist);
        if sql::updatable(plan).next().is_some() {
            self.step(plan, Verb::Update, updated);
        }
        let verb = if mode == InsertMode::Upsert { Verb::Upsert } else { Verb::Insert };
        let rows = |new: Option<bool>| {
            whole.iter().filter(|(_, seems_new)| new.is_none_or(|new| new == *seems_new)).map(|(row, _)| *row).collect()
        };
        let copied: Vec<Row> = rows(Some(true));
        if plan.copying.takes(copied.len()) {
            self.steps.push(Step { plan, verb, rows: rows(Some(false)), position: self.position });
            self.step(plan, Verb::Copy, copied);
        } else {
            self.step(plan, verb, rows(None));
        }
    }
}

fn can_replace(plan: &Plan) -> bool {
    plan.columns().all(|(_, column)| !column.always_identity)
}

impl<'t> Gathered<'_, 't> {
    /// Equal rows cannot be told apart, so an old row may be any new row of the batch that equals it,
    /// and otherwise is one of the stored ones.
    fn add_keyless(&mut self, one: &Rendered, text: &'t [u8]) {
        let old = (!matches!(one.op, Op::Write { .. })).then(|| &text[one.identity.clone()]);
        let index = match old.and_then(|old| Some((old, self.index.remove(old)?))) {
            Some((old, index)) => {
                self.index.extend(self.entries[index].twin.map(|twin| (old, twin)));
                index
            }
            None => {
                self.entries.push(Entry { old: old.map(|_| one.row), ..Entry::default() });
                self.entries.len() - 1
            }
        };
        let entry = &mut self.entries[index];
        entry.new = match one.op {
            Op::RemoveEqual => None,
            Op::ReplaceEqual => Some(one.row + one.plan.slots.len()),
            _ => Some(one.row),
        };
        entry.twin = entry.new.and_then(|_| self.index.insert(&text[one.new_identity.clone()], index));
    }
}

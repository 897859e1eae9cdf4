//! Tells from the catalog when DDL has changed the values of columns that contracts use, since the
//! stream carries no rows for that.
//!
//! `ALTER COLUMN … TYPE` gives the table a new file and the column a new row in `pg_attribute`.
//! `VACUUM FULL`, `CLUSTER`, `TRUNCATE` and changes to other columns do only the first, and
//! `SET NOT NULL` or `SET DEFAULT` only the second. Where both happened for different reasons, the
//! column counts as rewritten.
//!
//! A column that comes and is renamed between two surveys looks like one that was added empty. Only the
//! stream shows its first name, before the survey that finds it or after.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_connector::{Needs, Rewrite};
use serde::{Deserialize, Serialize};

use super::stream::Relation;
use super::table_info::{ColumnInfo, TableInfo};
use super::task::Capture;

/// `text` and `varchar`, which hold the same values.
const TEXT_TYPES: [u32; 2] = [25, 1043];

/// A column's number, its type, and the transaction that last changed its definition.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp(i16, u32, u32);

/// How a column's [`ColumnInfo::labels`] stood.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Labels {
    /// Those with a higher oid are new.
    highest: u32,
    digest: u64,
    /// Some have come since the column was last read, and may have had another name before we saw them.
    has_grown: bool,
}

/// How a contract's table stood at the last survey.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    /// A digest of the files that hold its rows.
    files: u32,
    /// Columns with a higher number are new.
    highest: i16,
    /// Those that contracts use; `None` for one that the table lacks.
    columns: BTreeMap<String, Option<Stamp>>,
    /// Of the used columns that have any, by number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<i16, Labels>,
    /// [`TableInfo::enum_renames`].
    #[serde(default)]
    enum_renames: u64,
    /// The name under which the stream first carried each new column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    first_names: BTreeMap<i16, String>,
}

fn hold_the_same(one: u32, other: u32) -> bool {
    one == other || (TEXT_TYPES.contains(&one) && TEXT_TYPES.contains(&other))
}

fn rewrite(table: &TableInfo, column: &ColumnInfo, formerly: Option<&String>) -> Rewrite {
    Rewrite { topic: table.topic.clone(), column: column.name.clone(), formerly: formerly.cloned() }
}

impl Layout {
    /// `None` if no contract reads the table.
    pub fn of(table: &TableInfo, needs: &Needs) -> Option<Self> {
        let wanted = &needs.tables.get(&table.topic)?.columns;
        let mut columns: BTreeMap<_, _> = wanted.iter().flatten().map(|name| (name.clone(), None)).collect();
        let mut labels = BTreeMap::new();
        for column in table.columns.iter().filter(|column| wanted.as_ref().is_none_or(|it| it.contains(&column.name))) {
            columns.insert(column.name.clone(), Some(Stamp(column.number, column.type_oid, column.defined_in)));
            if let Some(&(highest, _)) = column.labels.last() {
                let digest = column.digest_of_labels(highest);
                labels.insert(column.number, Labels { highest, digest, has_grown: false });
            }
        }
        Some(Self {
            files: table.leaves.iter().fold(table.file, |digest, leaf| digest.wrapping_mul(0x0100_0193) ^ leaf.file),
            highest: table.columns.last().map_or(0, |column| column.number),
            columns,
            labels,
            enum_renames: table.enum_renames,
            first_names: BTreeMap::new(),
        })
    }

    /// Takes the place of `earlier` for `table`, whose layout this is. Tells what became of the used columns.
    pub fn succeed(&mut self, mut earlier: Self, table: &TableInfo) -> Vec<Rewrite> {
        let mut rewrites = Vec::new();
        for column in &table.columns {
            if self.columns.contains_key(&column.name) {
                let is_relabelled = self.carry_labels(&earlier, column);
                let found = is_relabelled.then(|| rewrite(table, column, None));
                rewrites.extend(found.or_else(|| self.compare(&earlier, table, column)));
            }
        }
        // The stream may be ahead of this survey.
        self.first_names = earlier.first_names.split_off(&(self.highest + 1));
        rewrites
    }

    /// Says whether a label of `column` may have changed.
    fn carry_labels(&mut self, earlier: &Self, column: &ColumnInfo) -> bool {
        let Some(before) = earlier.labels.get(&column.number) else { return false };
        let now = self.labels.get_mut(&column.number);
        let has_grown = before.has_grown || now.as_ref().is_some_and(|now| now.highest > before.highest);
        let has_changed = column.digest_of_labels(before.highest) != before.digest
            || (has_grown && self.enum_renames > earlier.enum_renames);
        if let Some(now) = now {
            now.has_grown = has_grown && !has_changed;
        }
        has_changed
    }

    fn compare(&self, earlier: &Self, table: &TableInfo, column: &ColumnInfo) -> Option<Rewrite> {
        let has_moved = self.files != earlier.files;
        let by_name = earlier.columns.get_key_value(&column.name);
        let by_number = || earlier.columns.iter().find(|(_, stamp)| stamp.is_some_and(|it| it.0 == column.number));
        let (is_rewritten, name) = match by_name.filter(|(_, stamp)| stamp.is_some()).or_else(by_number) {
            Some((name, &Some(Stamp(number, type_oid, defined_in)))) => {
                // A virtual column's values change without a new file.
                let is_redefined = defined_in != column.defined_in && (has_moved || !column.stored);
                (number != column.number || !hold_the_same(type_oid, column.type_oid) || is_redefined, Some(name))
            }
            // A new column with nothing but nulls gets its values by updates, which are streamed.
            _ if column.number > earlier.highest => (
                has_moved || column.generated || table.missing_values.contains_key(&column.name),
                earlier.first_names.get(&column.number),
            ),
            // It was renamed to a name that contracts waited for. Otherwise it is the contract that is new.
            _ => (by_name.is_some(), None),
        };
        match is_rewritten {
            true => Some(rewrite(table, column, None)),
            false => name.filter(|name| **name != column.name).map(|name| rewrite(table, column, Some(name))),
        }
    }
}

/// The stream has a change under `relation`, and `table` is what the catalog now has of it.
pub(super) fn note_names(capture: &mut Capture, relation: &Relation, table: &TableInfo) {
    let ledger = &mut capture.offset.ledger;
    let Some(layout) = ledger.get(&table.topic, table.oid).and_then(|entry| entry.layout.as_ref()) else { return };
    let streamed: BTreeSet<&String> = relation.columns.iter().map(|column| &column.name).collect();
    let present: BTreeSet<&String> = table.columns.iter().map(|column| &column.name).collect();
    let (named, unnamed): (Vec<_>, Vec<_>) = table.columns.iter().partition(|column| streamed.contains(&column.name));
    // The message has no numbers, so a name that is gone may be any column that it lacks.
    for gone in relation.columns.iter().filter(|column| !present.contains(&column.name)) {
        let heirs = unnamed.iter().filter(|heir| !heir.generated && hold_the_same(heir.type_oid, gone.type_oid));
        capture.notices.rewrites.extend(heirs.map(|heir| rewrite(table, heir, Some(&gone.name))));
    }
    let is_new =
        |column: &&ColumnInfo| column.number > layout.highest && !layout.first_names.contains_key(&column.number);
    let new: Vec<_> = named.into_iter().filter(is_new).map(|column| (column.number, column.name.clone())).collect();
    if !new.is_empty() {
        ledger.update(&table.topic, |entry| _ = entry.layout.as_mut().map(|layout| layout.first_names.extend(new)));
    }
}

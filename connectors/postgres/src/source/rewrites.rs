//! Tells from the catalog when DDL has changed the values of columns that contracts use, since the
//! stream carries no rows for that.
//!
//! `ALTER COLUMN … TYPE` gives the table a new file and the column a new row in `pg_attribute`.
//! `VACUUM FULL`, `CLUSTER`, `TRUNCATE` and changes to other columns do only the first, and
//! `SET NOT NULL` or `SET DEFAULT` only the second. Where both happened for different reasons, the
//! column counts as rewritten.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_connector::Needs;
use serde::{Deserialize, Serialize};

use super::catalog::{ColumnInfo, TableInfo};

/// `text` and `varchar`, which hold the same values.
const TEXT_TYPES: [u32; 2] = [25, 1043];

/// A column's number, its type, and the transaction that last changed its definition.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp(i16, u32, u32);

/// How a contract's table stood at the last survey.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    /// A digest of the files that hold its rows.
    files: u32,
    /// Columns with a higher number are new.
    highest: i16,
    /// Those that contracts use; `None` for one that the table lacks.
    columns: BTreeMap<String, Option<Stamp>>,
}

fn stamp(column: &ColumnInfo) -> Stamp {
    Stamp(column.number, column.type_oid, column.defined_in)
}

impl Layout {
    /// `None` if no contract reads the table.
    pub fn of(table: &TableInfo, needs: &Needs) -> Option<Self> {
        let wanted = &needs.tables.get(&table.topic)?.columns;
        let mut columns: BTreeMap<_, _> = wanted.iter().flatten().map(|name| (name.clone(), None)).collect();
        let is_wanted = |column: &&ColumnInfo| wanted.as_ref().is_none_or(|wanted| wanted.contains(&column.name));
        columns.extend(table.columns.iter().filter(is_wanted).map(|column| (column.name.clone(), Some(stamp(column)))));
        let files = table.leaves.iter().fold(table.file, |digest, leaf| digest.wrapping_mul(0x0100_0193) ^ leaf.file);
        Some(Self { files, highest: table.columns.last().map_or(0, |column| column.number), columns })
    }

    /// The used columns of `table`, whose layout this is, that hold other values than they did `earlier`.
    pub fn rewritten_since(&self, earlier: &Self, table: &TableInfo) -> BTreeSet<String> {
        let has_moved = self.files != earlier.files;
        let is_rewritten = |column: &&ColumnInfo| {
            let by_name = earlier.columns.get(&column.name);
            let by_number = earlier.columns.values().flatten().find(|Stamp(number, ..)| *number == column.number);
            match by_name.and_then(Option::as_ref).or(by_number) {
                Some(&Stamp(number, type_oid, defined_in)) => {
                    let is_retyped = type_oid != column.type_oid
                        && !(TEXT_TYPES.contains(&type_oid) && TEXT_TYPES.contains(&column.type_oid));
                    // A virtual column's values change without a new file.
                    let is_redefined = defined_in != column.defined_in && (has_moved || !column.stored);
                    number != column.number || is_retyped || is_redefined
                }
                // A new column with nothing but nulls gets its values by updates, which are streamed.
                None if column.number > earlier.highest => {
                    has_moved || column.generated || table.missing_values.contains_key(&column.name)
                }
                // It was renamed to a name that contracts waited for. Otherwise it is the contract that is new.
                None => by_name.is_some(),
            }
        };
        let used = table.columns.iter().filter(|column| self.columns.contains_key(&column.name));
        used.filter(is_rewritten).map(|column| column.name.clone()).collect()
    }
}

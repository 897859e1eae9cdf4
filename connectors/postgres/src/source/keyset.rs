//! SQL that walks a table by its key. Keys travel as text, and only the server compares them, in
//! their own types and collations.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::table_info::{ColumnInfo, TableInfo};
use crate::connection::{quote_identifier, quote_literal};

/// A place in one table's key order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Names the table and its key; the place means nothing in another.
    order: String,
    after: Vec<String>,
}

pub(super) struct Keyset<'a> {
    table: &'a TableInfo,
    pub columns: Vec<&'a ColumnInfo>,
}

impl<'a> Keyset<'a> {
    pub fn new(table: &'a TableInfo, columns: Vec<&'a ColumnInfo>) -> Self {
        Self { table, columns }
    }

    /// Over the table's row key, if it has one.
    pub fn of(table: &'a TableInfo) -> Option<Self> {
        Some(Self::new(table, table.columns_of(table.row_key()?).collect()))
    }

    fn order(&self) -> String {
        let parts = self.columns.iter().map(|column| {
            // A cursor may hold an enum's value by a name that it no longer has.
            let labels = (!column.labels.is_empty()).then(|| format!(":{:x}", column.digest_of_labels(u32::MAX)));
            format!("{}:{}:{}{}", column.number, column.type_oid, column.typmod, labels.unwrap_or_default())
        });
        format!("{}/{}", self.table.oid, join(parts))
    }

    pub fn cursor(&self, after: Vec<String>) -> Cursor {
        Cursor { order: self.order(), after }
    }

    /// The key's columns, for `SELECT` and `ORDER BY`.
    pub fn list(&self) -> String {
        join(self.columns.iter().map(|column| operand(column)))
    }

    /// Whether `cursor` was made for this table and key.
    pub fn fits(&self, cursor: &Cursor) -> bool {
        cursor.order == self.order() && cursor.after.len() == self.columns.len()
    }

    /// The condition for the rows after `from`, up to and including `to`.
    pub fn range(&self, from: Option<&Cursor>, to: Option<&Cursor>) -> String {
        let bound = |operator: &str, cursor: Option<&Cursor>| match cursor {
            Some(cursor) => format!("({}) {operator} ({})", self.list(), self.literals(&cursor.after)),
            None => "true".to_owned(),
        };
        format!("{} AND {}", bound(">", from), bound("<=", to))
    }

    pub fn literals(&self, key: &[impl AsRef<str>]) -> String {
        let literal = |(column, text): (&&ColumnInfo, &str)| format!("{}::{}", quote_literal(text), column.base_type);
        join(self.columns.iter().zip(key.iter().map(AsRef::as_ref)).map(literal))
    }

    /// Brings the key's own operators into reach for the transaction. Without them a `citext`
    /// would be sorted as itself but compared as `text`, and pages would skip rows.
    pub fn search_path_statement(&self) -> String {
        let schemas: BTreeSet<&str> = self.columns.iter().map(|column| column.operator_schema.as_str()).collect();
        format!("SET LOCAL search_path = pg_catalog, {}", join(schemas))
    }
}

/// A column as comparisons need it: a domain over an enum has no operators of its own.
pub(super) fn operand(column: &ColumnInfo) -> String {
    let name = quote_identifier(&column.name);
    if column.domain { format!("{name}::{}", column.base_type) } else { name }
}

/// The columns that a read of `table` selects.
pub(super) fn select_list(table: &TableInfo) -> String {
    join(table.used_columns().map(|column| quote_identifier(&column.name)))
}

pub(super) fn join(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(", ")
}

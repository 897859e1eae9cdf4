//! A table as the catalog describes it, and which of its columns and keys are used.

use std::collections::HashMap;

use lockgate_debezium::masks::Mask;
use serde::Deserialize;

use super::scope::Scope;
use crate::connection::quote_identifier;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Identity {
    #[serde(rename = "d")]
    PrimaryKey,
    #[serde(rename = "i")]
    Index,
    #[serde(rename = "f")]
    Full,
    #[serde(rename = "n")]
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct TableInfo {
    pub oid: u32,
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub topic: String,
    pub partitioned: bool,
    pub partition: bool,
    pub logged: bool,
    pub identity: Identity,
    /// Changes when the table is rewritten.
    pub file: u32,
    /// How many enum values have been renamed in the whole database. The count lags by seconds, and a crash resets it.
    pub enum_renames: u64,
    pub owned: bool,
    /// We may use its schema.
    pub reachable: bool,
    pub readable: bool,
    pub hides_rows: bool,
    pub columns: Vec<ColumnInfo>,
    /// The unique ones over non-null columns, the primary key first.
    pub indexes: Vec<Index>,
    /// By column name, the text that `ADD COLUMN` gave the rows before it. A rewrite forgets it.
    pub missing_values: HashMap<String, String>,
    pub leaves: Vec<Leaf>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct ColumnInfo {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub typmod: i32,
    /// The transaction that last changed its definition.
    pub defined_in: u32,
    pub not_null: bool,
    pub generated: bool,
    pub stored: bool,
    pub readable: bool,
    pub default: Option<String>,
    pub domain: bool,
    /// What the text of its values depends on, at any depth of its type, in order: each enum value with
    /// its oid, and each attribute of a composite type with 0.
    #[serde(default)]
    pub labels: Vec<(u32, String)>,
    /// As SQL, with no length limit and no domain round it.
    pub base_type: String,
    /// As SQL: where the operators that compare this type are.
    pub operator_schema: String,
    /// It passes the column lists.
    #[serde(skip)]
    pub shown: bool,
    /// A mask keeps its values secret.
    #[serde(skip)]
    pub hidden: bool,
    /// An output or a key needs its values.
    #[serde(skip)]
    pub used: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct Index {
    pub name: String,
    pub primary: bool,
    /// Old rows hold just these columns.
    pub identity: bool,
    pub numbers: Vec<i16>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(super) struct Leaf {
    pub oid: u32,
    /// As SQL.
    pub name: String,
    pub identity: Identity,
    pub logged: bool,
    pub file: u32,
}

impl ColumnInfo {
    /// Of the labels up to this oid. It is stored, so how it is made must not change.
    pub fn digest_of_labels(&self, highest: u32) -> u64 {
        let labels = self.labels.iter().take_while(|(oid, _)| *oid <= highest);
        let bytes = labels.flat_map(|(oid, name)| oid.to_be_bytes().into_iter().chain(name.bytes()).chain([0]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |digest, byte| (digest ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
    }
}

impl TableInfo {
    pub fn sql_name(&self) -> String {
        sql_name(&self.namespace, &self.name)
    }

    /// What the options' patterns are matched against.
    pub fn name_of(&self, column: &ColumnInfo) -> String {
        format!("{}.{}.{}", self.namespace, self.name, column.name)
    }

    /// For `FROM`: its own rows, without those of tables that inherit from it.
    pub fn rows(&self) -> String {
        if self.partitioned { self.sql_name() } else { format!("ONLY {}", self.sql_name()) }
    }

    /// Keeps DDL off it until the transaction ends. `LOCK` leaves the indexes alone, which spares
    /// the server's lock table, but needs the right to read every column.
    pub fn lock_statement(&self) -> String {
        match self.readable {
            true => format!("LOCK {} IN ACCESS SHARE MODE", self.rows()),
            false => format!("SELECT FROM {} LIMIT 0", self.rows()),
        }
    }

    /// The tables that hold its rows.
    pub fn storage(&self) -> Vec<u32> {
        if self.partitioned { self.leaves.iter().map(|leaf| leaf.oid).collect() } else { vec![self.oid] }
    }

    pub fn column(&self, number: i16) -> Option<&ColumnInfo> {
        let index = self.columns.binary_search_by_key(&number, |column| column.number).ok()?;
        Some(&self.columns[index])
    }

    pub fn columns_of<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a ColumnInfo> {
        index.numbers.iter().filter_map(|number| self.column(*number))
    }

    pub fn used_columns(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().filter(|column| column.used)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }

    pub fn identity_index(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.identity)
    }

    /// The key that rows are looked up and paged by. The stream must tell of each change to it.
    pub fn row_key(&self) -> Option<&Index> {
        let plain =
            |index: &&Index| self.columns_of(index).all(|column| column.shown && !column.hidden && !column.generated);
        self.identity_index().or(self.primary_key()).or_else(|| self.indexes.iter().find(plain))
    }

    /// Whether a row that is read twice would count twice downstream.
    pub fn is_keyless(&self, scope: &Scope) -> bool {
        if scope.needs.raw { self.primary_key().is_none() } else { self.row_key().is_none() }
    }

    pub fn apply(&mut self, scope: &Scope) {
        self.topic = scope.topic(&self.namespace, &self.name);
        let mut indexes = std::mem::take(&mut self.indexes);
        indexes.retain(|index| self.columns_of(index).all(|column| column.not_null));
        self.indexes = indexes;
        for column in &mut self.columns {
            column.shown = scope.shows(&self.namespace, &self.name, &column.name);
            column.hidden =
                column.shown && scope.mask(&self.namespace, &self.name, &[&column.name]).is_some_and(Mask::hides);
        }
        if self.columns.iter().all(|column| column.labels.is_empty()) {
            self.enum_renames = 0;
        }
        let key = self.row_key().map(|key| key.numbers.clone()).unwrap_or_default();
        for column in self.columns.iter_mut().filter(|column| column.shown) {
            column.used = key.contains(&column.number) || scope.needs.uses_column(&self.topic, &column.name);
        }
    }
}

impl std::fmt::Display for TableInfo {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "table {}.{}", self.namespace, self.name)
    }
}

pub(super) fn sql_name(namespace: &str, name: &str) -> String {
    format!("{}.{}", quote_identifier(namespace), quote_identifier(name))
}

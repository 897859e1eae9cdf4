use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;

use crate::{Field, Schema, Type, Value};

/// One value for each of a [`Table`]'s columns.
pub type Row = Vec<Value>;

/// One shape of a captured table. A source makes a new `Arc<Table>` when the shape changes, so
/// whatever is prepared from a table can be cached by that pointer.
#[derive(Debug, Clone)]
pub struct Table {
    /// The topic of its raw changes, which is also what a contract's `from` names.
    pub topic: String,
    pub database: String,
    pub namespace: String,
    pub name: String,
    pub columns: Vec<Field>,
    /// The primary key's columns; empty for a keyless table.
    pub key: Vec<usize>,
    /// Every unique set of non-null columns, the primary key included.
    pub unique_keys: Vec<Vec<usize>>,
    /// The columns that an old row holds. The database sends an old row with each delete, and
    /// with each update that changes one of them (with every update if `full_old_rows`).
    pub old_columns: Vec<usize>,
    pub full_old_rows: bool,
    /// The statement that makes the database send whole old rows.
    pub full_old_rows_statement: String,
    /// What only the table's own connector needs to know.
    pub native: Arc<dyn Any + Send + Sync>,
    /// It is a collection, as [`Self::of_documents`] makes it.
    pub documents: bool,
}

impl Table {
    pub const ID_COLUMN: usize = 0;
    pub const DOCUMENT_COLUMN: usize = 1;

    /// A collection. Each row is its `_id` and the whole document, both [`Value::Bson`] whatever
    /// their columns say. A document that is not at hand is [`Value::Absent`] in an old row, and
    /// [`Value::Unchanged`] in a new one. With `pre_images`, old rows hold the document, unless its
    /// image has expired or the change is older than the setting.
    pub fn of_documents(topic: String, database: &str, collection: &str, pre_images: bool) -> Self {
        let column = |name| Field::new(name, Schema::new(Type::Json));
        let quoted = serde_json::Value::from;
        Self {
            topic,
            database: database.to_owned(),
            namespace: database.to_owned(),
            name: collection.to_owned(),
            columns: vec![column("_id"), column("document")],
            key: vec![Self::ID_COLUMN],
            unique_keys: vec![vec![Self::ID_COLUMN]],
            old_columns: if pre_images { vec![Self::ID_COLUMN, Self::DOCUMENT_COLUMN] } else { vec![Self::ID_COLUMN] },
            full_old_rows: pre_images,
            full_old_rows_statement: format!(
                "db.getSiblingDB({}).runCommand({{collMod: {}, changeStreamPreAndPostImages: {{enabled: true}}}})",
                quoted(database),
                quoted(collection)
            ),
            native: Arc::new(()),
            documents: true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// A row of a snapshot or re-read.
    Read,
    Create,
    Update,
    Delete,
    Truncate,
}

impl Op {
    /// Debezium's letter for it.
    pub const fn code(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Create => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
        }
    }
}

/// Where a row stands in a snapshot, as Debezium's `source.snapshot` tells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum SnapshotMark {
    #[default]
    Streamed,
    First,
    FirstInTable,
    Within,
    LastInTable,
    Last,
    Incremental,
}

/// A place in a database's history. It never decreases along a source's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Position {
    /// Identifies the database cluster.
    pub system: u64,
    pub commit: u64,
    pub change: u64,
    /// Counts the changes that share `change`.
    pub index: u32,
}

impl Position {
    pub const TEXT_LENGTH: usize = 56;

    /// Fixed-width hexadecimal, which sorts bytewise as positions do.
    pub fn to_text(&self) -> [u8; Self::TEXT_LENGTH] {
        let mut binary = [0; Self::TEXT_LENGTH / 2];
        binary[..8].copy_from_slice(&self.system.to_be_bytes());
        binary[8..16].copy_from_slice(&self.commit.to_be_bytes());
        binary[16..24].copy_from_slice(&self.change.to_be_bytes());
        binary[24..].copy_from_slice(&self.index.to_be_bytes());
        let mut text = [0; Self::TEXT_LENGTH];
        hex::encode_to_slice(binary, &mut text).expect("two digits for each byte");
        text
    }

    pub fn from_text(text: &[u8]) -> Option<Self> {
        let mut binary = [0; Self::TEXT_LENGTH / 2];
        hex::decode_to_slice(text, &mut binary).ok()?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        let [system, commit, change] = [0, 8, 16].map(|start| number(&binary[start..start + 8]));
        Some(Self { system, commit, change, index: number(&binary[24..]) as u32 })
    }
}

/// One row change, holding the database's own values.
#[derive(Debug, Clone)]
pub struct Change {
    pub table: Arc<Table>,
    pub op: Op,
    /// Columns outside [`Table::old_columns`] are [`Value::Absent`].
    pub before: Option<Row>,
    /// A column is [`Value::Unchanged`] only if no output asked for it, or its row was gone when
    /// the source read it again (then a delete or key change follows).
    pub after: Option<Row>,
    pub position: Position,
    /// The commit before this change's own; 0 if unknown.
    pub previous_commit: u64,
    pub transaction: u64,
    /// When it was committed, or read by a snapshot: microseconds since 1970.
    pub timestamp_us: i64,
    pub snapshot: SnapshotMark,
    /// Some values were read after the change, so they may be newer than it.
    pub reread: bool,
    /// The database's own message about it, where a raw form needs more than the rows.
    pub event: Bytes,
}

impl Change {
    /// One with no rows yet.
    pub fn of(table: &Arc<Table>, op: Op, position: Position, timestamp_us: i64, snapshot: SnapshotMark) -> Self {
        Self {
            table: table.clone(),
            op,
            before: None,
            after: None,
            position,
            previous_commit: 0,
            transaction: 0,
            timestamp_us,
            snapshot,
            reread: false,
            event: Bytes::new(),
        }
    }
}

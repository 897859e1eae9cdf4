//! All that survives a restart.
//!
//! What must hold: every change up to `position` has been handed out, and so has every row that a
//! table's entry does not call unread. `position.commit` is the start of a commit record or lies
//! between records, so the stream can start there and the slot can be confirmed there: the server
//! then sends exactly the transactions that commit at or after it. The first of them may have been
//! handed out in part, which `change` and `index` tell. Row positions alone would not do, since
//! transactions interleave in the WAL and the rows of one `COPY` share theirs.

use std::ops::{Deref, DerefMut};

use lockgate_connector::Result;
use lockgate_connector::advice::{check_offset_format, foreign_offset};
use lockgate_schemas::Position;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::keyset::Cursor;
use super::rewrites::Layout;
use super::visibility::Seen;

const VERSION: u64 = 1;
/// Each takes some 60 bytes of the offset, which must fit in a Kafka message.
pub(super) const MAX_TABLES: usize = 10_000;

/// A table that is being captured.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    /// 0 while a contract's table does not exist.
    pub oid: u32,
    /// The oid of what publishes it. Another one means that it was left out for a while.
    pub listing: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<Unread>,
    /// A keyless table was read under this snapshot, so the stream skips what that saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
    /// Of a contract's table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Unread {
    /// Rows of it may be downstream already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub begun: bool,
    /// The rows up to here are read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
}

/// The captured tables by topic.
#[derive(Debug, Clone, Default)]
pub(super) struct Ledger(lockgate_connector::Ledger<Entry>);

impl Ledger {
    /// The entry for `topic`, if it is about this table rather than another of the same name.
    pub fn get(&self, topic: &str, oid: u32) -> Option<&Entry> {
        self.entries().get(topic).filter(|entry| entry.oid == oid)
    }
}

impl Deref for Ledger {
    type Target = lockgate_connector::Ledger<Entry>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Ledger {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// How far Debezium had published the transaction that comes next. It knows that by its id alone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Inherited {
    pub transaction: u32,
    pub change: u64,
    pub index: u32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Offset {
    pub position: Position,
    /// Which the position is on; 0 if that is not known.
    pub timeline: u32,
    /// The commit before the transaction that comes next, or that is under way.
    pub previous_commit: u64,
    /// The snapshot is not finished, and the stream has not begun.
    pub in_snapshot: bool,
    /// Raw topics were written, and so hold the ledger's tables.
    pub raw: bool,
    pub ledger: Ledger,
    pub inherited: Option<Inherited>,
}

#[derive(Deserialize)]
struct Stored {
    /// Text, since many JSON readers would round it.
    system: String,
    #[serde(default)]
    timeline: u32,
    commit: u64,
    change: u64,
    index: u32,
    previous_commit: u64,
    snapshot: bool,
    raw: bool,
    /// JSON as text, since Connect allows only scalars in an offset.
    tables: String,
    inherited: Option<String>,
}

impl Offset {
    pub fn parse(offset: Json) -> Result<Self> {
        check_offset_format(&offset, VERSION)?;
        let Stored { system, timeline, commit, change, index, previous_commit, snapshot, raw, tables, inherited } =
            serde_json::from_value(offset).map_err(foreign_offset)?;
        let system = system.parse().map_err(foreign_offset)?;
        Ok(Self {
            position: Position { system, commit, change, index },
            timeline,
            previous_commit,
            in_snapshot: snapshot,
            raw,
            ledger: Ledger(lockgate_connector::Ledger::parse(&tables)?),
            inherited: inherited.map(|text| serde_json::from_str(&text)).transpose().map_err(foreign_offset)?,
        })
    }

    /// Up to where a transaction that begins at `start` was published by Debezium. That counts only
    /// for the first to come: after one that is published again, all must be.
    pub fn take_inherited(&mut self, transaction: u32, start: Position) -> Option<Position> {
        let inherited = self.inherited.take().filter(|inherited| inherited.transaction == transaction)?;
        Some(Position { change: inherited.change, index: inherited.index, ..start })
    }

    pub fn to_json(&self) -> Json {
        self.at(self.position, self.previous_commit)
    }

    /// This offset, at another place in the stream.
    pub fn at(&self, position: Position, previous_commit: u64) -> Json {
        let mut offset = json!({
            "version": VERSION,
            "system": position.system.to_string(),
            "timeline": self.timeline,
            "commit": position.commit,
            "change": position.change,
            "index": position.index,
            "previous_commit": previous_commit,
            "snapshot": self.in_snapshot,
            "raw": self.raw,
            "tables": self.ledger.text(),
        });
        if let Some(inherited) = self.inherited {
            offset["inherited"] = json!(inherited).to_string().into();
        }
        offset
    }
}

/// A WAL position as Postgres writes it.
pub(super) fn lsn_text(lsn: u64) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_flat_and_reads_back() {
        let position = Position { system: u64::MAX, commit: 9, change: 7, index: 3 };
        let mut offset = Offset { position, previous_commit: 5, in_snapshot: true, ..Offset::default() };
        offset.to_json();
        let entry = Entry { oid: 1, unread: Some(Unread { begun: true, cursor: None }), ..Entry::default() };
        offset.ledger.edit().insert("shop.public.a".to_owned(), entry);
        let json = offset.to_json();
        assert!(json.as_object().unwrap().values().all(|value| !value.is_object() && !value.is_array()));
        let read = Offset::parse(json).unwrap();
        assert_eq!((read.position, read.previous_commit, read.in_snapshot), (position, 5, true));
        assert_eq!(read.ledger.entries(), offset.ledger.entries());
    }

    #[test]
    fn newer_and_foreign_offsets_are_refused() {
        let refusal = |offset| Offset::parse(offset).unwrap_err().to_string();
        assert!(refusal(json!({"version": 2})).contains("newer Lockgate"));
        assert!(refusal(json!({"lsn": 1234, "txId": 7})).contains("DELETE /connectors"));
        assert!(refusal(json!({"version": 1, "system": 1})).contains("DELETE /connectors"));
    }

    #[test]
    fn no_offset_panics() {
        let inherited = Some(Inherited { transaction: 1, change: 2, index: 3 });
        let mut offset = Offset { inherited, ..Offset::default() };
        let entry = Entry { unread: Some(Unread::default()), ..Entry::default() };
        offset.ledger.edit().insert("shop.public.a".to_owned(), entry);
        lockgate_fuzz::json(&[offset.to_json()], 2000, |json| {
            Offset::parse(json.clone()).map(|it| it.to_json()).is_ok()
        });
    }
}

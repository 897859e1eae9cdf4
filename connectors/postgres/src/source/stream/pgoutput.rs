//! The messages of pgoutput's protocol 1, with values as text.

use std::ops::Range;

use lockgate_connector::{Error, Result};
use lockgate_schemas::Op;

use crate::source::table_info::Identity;

/// From 1970 to 2000, where Postgres's clock starts.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::source) struct Relation {
    pub oid: u32,
    pub namespace: String,
    pub name: String,
    pub identity: Identity,
    pub columns: Vec<RelationColumn>,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::source) struct RelationColumn {
    pub name: String,
    pub type_oid: u32,
    pub typmod: i32,
    /// It is part of the replica identity.
    pub old: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Begin {
    /// Where its commit record starts.
    pub commit: u64,
    pub timestamp_us: i64,
    pub transaction: u32,
}

/// From `pg_logical_emit_message`.
#[derive(Debug, PartialEq)]
pub(super) struct Logical {
    pub transactional: bool,
    /// Where its record ends.
    pub end: u64,
    pub prefix: String,
    /// A range of the message.
    pub content: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Message {
    Begin(Begin),
    Commit {
        end: u64,
    },
    Relation(Relation),
    /// Its values are read by [`Tuples::read`].
    Row {
        op: Op,
        oid: u32,
    },
    Truncate(Vec<u32>),
    Logical(Logical),
    /// With its commit's position there.
    Origin(String, u64),
    /// A type's name.
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cell {
    Null,
    Unchanged,
    /// A range of the message.
    Text(Range<usize>),
}

/// The cells of one row message; reused from row to row.
#[derive(Default)]
pub(super) struct Tuples {
    pub old: Vec<Cell>,
    pub new: Vec<Cell>,
    pub has_old: bool,
    pub has_new: bool,
}

struct Reader<'a> {
    message: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = *self.message.get(self.at..)?.first_chunk()?;
        self.at += N;
        Some(bytes)
    }

    fn u8(&mut self) -> Option<u8> {
        self.take().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.take().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_be_bytes)
    }

    fn name(&mut self) -> Option<String> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.message.get(self.at..)?).ok()?;
        self.at += name.count_bytes() + 1;
        Some(name.to_string_lossy().into_owned())
    }

    fn message(&mut self) -> Option<Message> {
        Some(match self.u8()? {
            b'I' => Message::Row { op: Op::Create, oid: self.u32()? },
            b'U' => Message::Row { op: Op::Update, oid: self.u32()? },
            b'D' => Message::Row { op: Op::Delete, oid: self.u32()? },
            b'B' => Message::Begin(Begin {
                commit: self.u64()?,
                timestamp_us: (self.u64()? as i64).saturating_add(EPOCH_MICROS),
                transaction: self.u32()?,
            }),
            b'C' => {
                let (_flags, _start) = (self.u8()?, self.u64()?);
                Message::Commit { end: self.u64()? }
            }
            b'R' => Message::Relation(self.relation()?),
            b'T' => {
                let (count, _options) = (self.u32()?, self.u8()?);
                Message::Truncate((0..count).map(|_| self.u32()).collect::<Option<_>>()?)
            }
            b'M' => {
                let (transactional, end, prefix, length) =
                    (self.u8()? & 1 != 0, self.u64()?, self.name()?, self.u32()?);
                let content = Some(self.at..self.message.len()).filter(|content| content.len() == length as usize)?;
                Message::Logical(Logical { transactional, end, prefix, content })
            }
            b'O' => {
                let lsn = self.u64()?;
                Message::Origin(self.name()?, lsn)
            }
            b'Y' => Message::Other,
            _ => return None,
        })
    }

    fn relation(&mut self) -> Option<Relation> {
        let (oid, namespace, name) = (self.u32()?, self.name()?, self.name()?);
        let identity = match self.u8()? {
            b'd' => Identity::PrimaryKey,
            b'i' => Identity::Index,
            b'f' => Identity::Full,
            _ => Identity::Nothing,
        };
        let count = self.u16()?;
        let column = |_| {
            let old = self.u8()? & 1 != 0;
            Some(RelationColumn { old, name: self.name()?, type_oid: self.u32()?, typmod: self.u32()? as i32 })
        };
        Some(Relation { oid, namespace, name, identity, columns: (0..count).map(column).collect::<Option<_>>()? })
    }

    fn tuple(&mut self, width: usize, cells: &mut Vec<Cell>) -> Option<()> {
        cells.clear();
        for _ in 0..self.u16().filter(|count| usize::from(*count) == width)? {
            cells.push(match self.u8()? {
                b'n' => Cell::Null,
                b'u' => Cell::Unchanged,
                b't' => {
                    let length = self.u32()? as usize;
                    self.at += length;
                    Cell::Text(self.at - length..self.at)
                }
                _ => return None,
            });
        }
        (self.at <= self.message.len()).then_some(())
    }
}

pub(super) fn malformed() -> Error {
    Error::Fatal("the server sent a pgoutput message that does not follow protocol 1".to_owned())
}

pub(super) fn parse(message: &[u8]) -> Result<Message> {
    Reader { message, at: 0 }.message().ok_or_else(malformed)
}

impl Tuples {
    /// Reads a [`Message::Row`] of a table with `width` columns.
    pub fn read(&mut self, message: &[u8], width: usize) -> Result<()> {
        let mut reader = Reader { message, at: 5 };
        (self.has_old, self.has_new) = (false, false);
        while let Some(kind) = reader.u8() {
            let (present, cells) = match kind {
                b'K' | b'O' => (&mut self.has_old, &mut self.old),
                b'N' => (&mut self.has_new, &mut self.new),
                _ => return Err(malformed()),
            };
            *present = true;
            reader.tuple(width, cells).ok_or_else(malformed)?;
        }
        // The server repeats in the old row what large values it can: the key's, or all of them.
        if self.has_old && self.has_new {
            for (new, old) in self.new.iter_mut().zip(&self.old) {
                if let (Cell::Unchanged, Cell::Text(_)) = (&*new, old) {
                    *new = old.clone();
                }
            }
        }
        if self.has_old || self.has_new { Ok(()) } else { Err(malformed()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x03t\0\0\0\x02idnnN\0\x03uun";

    #[test]
    fn an_unchanged_value_is_taken_from_the_old_row_but_never_from_its_padding() {
        assert_eq!(parse(UPDATE), Ok(Message::Row { op: Op::Update, oid: 7 }));
        let mut tuples = Tuples::default();
        tuples.read(UPDATE, 3).unwrap();
        assert_eq!(tuples.new, [Cell::Text(13..15), Cell::Unchanged, Cell::Null]);
    }

    #[test]
    fn a_message_that_is_cut_short_or_too_wide_is_an_error() {
        let relation = b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff";
        assert!(matches!(parse(relation), Ok(Message::Relation(read)) if read.columns[0].typmod == -1));
        assert!((0..relation.len()).all(|length| parse(&relation[..length]).is_err()));
        assert!(parse(b"T\xff\xff\xff\xff\0\0\0\0\x01").is_err());
        assert!(Tuples::default().read(&UPDATE[..14], 3).is_err());
        assert!(Tuples::default().read(UPDATE, 2).is_err());
    }

    #[test]
    fn no_message_panics() {
        let samples: [&[u8]; 8] = [
            UPDATE,
            b"I\0\0\0\x07N\0\x03t\0\0\0\x011nt\0\0\0\x02ab",
            b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
            b"B\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x01\0\0\0\x05",
            b"C\0\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x0a",
            b"T\0\0\0\x01\0\0\0\0\x07",
            b"M\x01\0\0\0\0\0\0\0\x09prefix\0\0\0\0\x02hi",
            b"O\0\0\0\0\0\0\0\x09origin\0",
        ];
        let mut tuples = Tuples::default();
        lockgate_fuzz::bytes(&samples, 20_000, |message| match parse(message) {
            Ok(Message::Row { .. }) => {
                let is_read = tuples.read(message, 3).is_ok();
                let rows = [(tuples.has_old, &tuples.old), (tuples.has_new, &tuples.new)];
                for cell in rows.into_iter().filter(|(is_there, _)| is_read && *is_there).flat_map(|(_, cells)| cells) {
                    assert!(!matches!(cell, Cell::Text(place) if place.end > message.len()));
                }
                is_read
            }
            other => other.is_ok(),
        });
    }
}

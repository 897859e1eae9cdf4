//! Why a reader cannot read a writer's data, in words for the author of the new schema.

use super::Incompatibility;
use crate::TimeUnit;
use crate::avro::{Logical, Node, Shape};

/// Which of the two schemas does the reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reader {
    New,
    Old,
}

#[derive(Debug, Clone)]
pub(super) enum Fault<'a> {
    /// The writer lacks one of the reader's fields, which has no default.
    NoDefault,
    /// A reader's field matches these two of the writer's, by name and alias.
    TwoSources(&'a str, &'a str),
    /// The writer has these enum symbols, and the reader has neither them nor a default.
    UnknownSymbols(Vec<&'a str>),
    /// The writer may give this type, and the reader has no place for it.
    NoBranch(&'a Node),
    Renamed {
        read: &'a str,
        written: &'a str,
    },
    Retyped {
        read: &'a Node,
        written: &'a Node,
    },
    /// The bytes would be read without an error, as another value.
    Misread {
        read: &'a Node,
        written: &'a Node,
    },
    TooIntricate,
}

/// How many enum symbols one message lists.
pub(super) const LISTED_SYMBOLS: usize = 10;

impl Fault<'_> {
    pub(super) fn explain(&self, path: String, reader: Reader) -> Incompatibility {
        let (cause, mend): (String, String) = match (self, reader) {
            (Self::TooIntricate, _) => {
                let cause = "the schemas are too intricate, or differ in too many places, to be compared in full";
                return Incompatibility { path, reader: None, cause: cause.into(), mend: None };
            }
            (Self::NoDefault, Reader::New) => (
                "the field is new and has no default".into(),
                "give it a default or, if it was renamed, its old name as an alias".into(),
            ),
            (Self::NoDefault, Reader::Old) => {
                ("the field is gone, and they have no default for it".into(), "keep it".into())
            }
            (Self::TwoSources(one, other), _) => {
                let mend = if reader == Reader::New { "remove an alias" } else { "rename one of those" };
                (format!("its name and aliases match both {one} and {other}"), mend.into())
            }
            (Self::UnknownSymbols(symbols), Reader::New) => {
                (format!("the enum lost {}", list(symbols)), "put that back, or give the enum a default".into())
            }
            (Self::UnknownSymbols(symbols), Reader::Old) => (
                format!("the enum gained {}, and theirs has no default", list(symbols)),
                "only an enum that already has one may grow".into(),
            ),
            (Self::NoBranch(written), Reader::New) => {
                let old = written.describe();
                (format!("the value may no longer be {old}"), format!("keep {old} in a union"))
            }
            (Self::NoBranch(written), Reader::Old) => (
                format!("the value may now be {}", written.describe()),
                "leave that out, or put it in a new field".into(),
            ),
            (Self::Renamed { read, written }, Reader::New) => {
                (format!("the type {written} was renamed to {read}"), format!("give it the alias {written}"))
            }
            (Self::Renamed { read, written }, Reader::Old) => {
                (format!("the type {read} was renamed to {written}"), format!("keep the name {read}"))
            }
            (Self::Retyped { read, written } | Self::Misread { read, written }, _) => {
                let (old, new) = match reader {
                    Reader::New => (written.describe(), read.describe()),
                    Reader::Old => (read.describe(), written.describe()),
                };
                let effect = if matches!(self, Self::Misread { .. }) { ", so values would be misread" } else { "" };
                (
                    format!("the type changed from {old} to {new}{effect}"),
                    format!("keep {old}, and add a new field for {new}"),
                )
            }
        };
        Incompatibility { path, reader: Some(reader), cause, mend: Some(mend) }
    }
}

fn list(symbols: &[&str]) -> String {
    let more = if symbols.len() > LISTED_SYMBOLS { " and more" } else { "" };
    format!("{}{more}", symbols[..symbols.len().min(LISTED_SYMBOLS)].join(", "))
}

impl Node {
    /// Its type in a few words, without the types inside it.
    pub fn describe(&self) -> String {
        let shape = match &self.shape {
            Shape::Null => "null",
            Shape::Boolean => "boolean",
            Shape::Int => "int",
            Shape::Long => "long",
            Shape::Float => "float",
            Shape::Double => "double",
            Shape::Bytes => "bytes",
            Shape::String => "string",
            Shape::Array(_) => "array",
            Shape::Map(_) => "map",
            Shape::Union(_) => "union",
            Shape::Record { name, .. } => &format!("record {}", name.full),
            Shape::Enum { name, .. } => &format!("enum {}", name.full),
            Shape::Fixed { name, size } => &format!("fixed {} of {size} bytes", name.full),
        };
        let unit_name = |unit| match unit {
            TimeUnit::Millis => "millis",
            TimeUnit::Micros => "micros",
            TimeUnit::Nanos => "nanos",
        };
        match self.logical {
            None => shape.to_owned(),
            Some(Logical::Decimal { precision, scale }) => format!("decimal({precision}, {scale}) as {shape}"),
            Some(Logical::Uuid) => format!("uuid as {shape}"),
            Some(Logical::Date) => "date".to_owned(),
            Some(Logical::Time(unit)) => format!("time-{}", unit_name(unit)),
            Some(Logical::Timestamp { unit, utc: true }) => format!("timestamp-{}", unit_name(unit)),
            Some(Logical::Timestamp { unit, utc: false }) => format!("local-timestamp-{}", unit_name(unit)),
        }
    }
}

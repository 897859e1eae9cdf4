//! Recognises what Debezium's Postgres records hold in place of a large value that did not change.

use lockgate_connector::Options;
use lockgate_debezium::envelope::REREAD_HEADER;
use lockgate_debezium::placeholder::{name_based_uuid, read_placeholder};
use lockgate_schemas::bson::{ElementType, fields};
use lockgate_schemas::{Bson, Bytes};

use super::input::Input;
use crate::sink::raw::{self, Checked, ID};
use crate::sink::write::{Action, Incomplete};

pub struct Placeholder {
    bytes: Bytes,
    /// It as text, and as a UUID's text.
    texts: [Bson; 2],
}

impl Placeholder {
    pub fn read(options: &Options) -> Self {
        let bytes = read_placeholder(options);
        Self { texts: [raw::text(&String::from_utf8_lossy(&bytes)), raw::text(&name_based_uuid(&bytes))], bytes }
    }

    fn is_scalar(&self, kind: ElementType, bytes: &[u8]) -> bool {
        match kind {
            ElementType::String => self.texts.iter().any(|text| text.bytes() == bytes),
            // After its length and subtype.
            ElementType::Binary => bytes.get(5..) == Some(&self.bytes),
            _ => false,
        }
    }

    fn is(&self, kind: ElementType, bytes: &[u8]) -> bool {
        let parts = || fields(bytes).flatten();
        let number = |(_, kind, bytes): (&str, ElementType, &[u8])| match kind {
            ElementType::Int32 => Some(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            ElementType::Int64 | ElementType::DateTime => Some(i64::from_le_bytes(bytes.try_into().ok()?) as f64),
            ElementType::Double => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            _ => None,
        };
        match kind {
            // A map's one entry, or the bytes of a geometry or of a decimal.
            ElementType::EmbeddedDocument => parts().take(3).any(|(_, kind, bytes)| self.is_scalar(kind, bytes)),
            // It as the one item, or a number for each of its bytes.
            ElementType::Array => {
                parts().take(1).any(|(_, kind, bytes)| self.is(kind, bytes) && parts().nth(1).is_none())
                    || parts().map(number).eq(self.bytes.iter().map(|byte| Some(byte.cast_signed().into())))
            }
            _ => self.is_scalar(kind, bytes),
        }
    }

    pub(super) fn unchanged_fields(&self, row: &Bson) -> Checked<Vec<String>> {
        let mut unchanged = Vec::new();
        for field in fields(row.bytes()) {
            let (name, kind, bytes) = field?;
            if name != ID && self.is(kind, bytes) {
                unchanged.push(name.to_owned());
            }
        }
        Ok(unchanged)
    }

    /// Replaces the document, but for the fields that hold the placeholder.
    pub(super) fn put(&self, document: Bson, may_be_new: bool, input: &Input) -> Checked<Action> {
        let unchanged = self.unchanged_fields(&document)?;
        if unchanged.is_empty() {
            return Ok(Action::put(document, may_be_new));
        }
        let is_doomed = input.record.header(REREAD_HEADER).is_some();
        Ok(Action::Complete(Box::new(Incomplete { document, unchanged, is_doomed })))
    }
}

use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use bytes::Bytes;

use super::layout::{self, Fields, fields, malformed, type_name};
use super::{JsonMode, JsonStyle, decimal128};
use crate::{Value, ValueError, clip_to};

/// One BSON value of any type. Equality is by type and bytes, so 1 differs from 1.0.
///
/// Each `as_` method gives `None` for another type, and for bytes that are not valid for its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bson {
    kind: ElementType,
    bytes: Bytes,
}

impl Bson {
    /// `bytes` is what follows an element's name. Nothing is checked until it is read.
    pub fn new(kind: ElementType, bytes: Bytes) -> Self {
        Self { kind, bytes }
    }

    pub fn document(bytes: Bytes) -> Self {
        Self::new(ElementType::EmbeddedDocument, bytes)
    }

    pub fn kind(&self) -> ElementType {
        self.kind
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// A value inside this one. Even one without bytes keeps its address, which tells where it lies.
    #[inline]
    pub fn part(&self, kind: ElementType, bytes: &[u8]) -> Self {
        let start = bytes.as_ptr().addr() - self.bytes.as_ptr().addr();
        Self::new(kind, self.bytes.slice(start..start + bytes.len()))
    }

    fn of(&self, kind: ElementType) -> Option<&[u8]> {
        (self.kind == kind).then_some(&self.bytes)
    }

    fn fixed<const N: usize>(&self, kind: ElementType) -> Option<[u8; N]> {
        self.of(kind)?.try_into().ok()
    }

    pub fn as_str(&self) -> Option<&str> {
        layout::text_of(self.kind, &self.bytes)
    }

    /// An int or a long.
    pub fn as_i64(&self) -> Option<i64> {
        layout::integer_of(self.kind, &self.bytes)
    }

    /// A double, and no other number.
    pub fn as_f64(&self) -> Option<f64> {
        self.fixed(ElementType::Double).map(f64::from_le_bytes)
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.fixed(ElementType::Boolean).and_then(|[byte]| (byte <= 1).then_some(byte == 1))
    }

    /// A date, in milliseconds since 1970.
    pub fn as_millis(&self) -> Option<i64> {
        self.fixed(ElementType::DateTime).map(i64::from_le_bytes)
    }

    /// A Decimal128 as [`Value::Decimal`], or [`Value::Double`] for NaN and the infinities. Zero has no sign.
    pub fn as_decimal(&self) -> Option<Value> {
        self.fixed(ElementType::Decimal128).map(decimal128::to_value)
    }

    /// The subtype and the data, without the second length that subtype 2 has.
    pub fn binary(&self) -> Option<(u8, Bytes)> {
        layout::binary(self.of(ElementType::Binary)?).map(|(subtype, data)| (subtype, self.bytes.slice_ref(data)))
    }

    fn container(&self) -> Result<&[u8], ValueError> {
        match self.kind {
            ElementType::EmbeddedDocument | ElementType::Array => Ok(&self.bytes),
            other => Err(ValueError::new(format!("a BSON {} has no fields", type_name(other)))),
        }
    }

    /// A document, or an array as the document that it is stored as.
    pub fn as_raw_document(&self) -> Result<&RawDocument, ValueError> {
        RawDocument::from_bytes(self.container()?).map_err(|_| *malformed(self.kind))
    }

    /// The fields of a document or the items of an array, in order, sharing its buffer.
    pub fn elements(&self) -> Result<Elements<'_>, ValueError> {
        Ok(Elements { parent: self, fields: fields(self.container()?) })
    }

    /// The first field of that name.
    pub fn get(&self, name: &str) -> Result<Option<Self>, ValueError> {
        let found = layout::find(self.container()?, name)?;
        Ok(found.map(|(kind, bytes)| self.part(kind, bytes)))
    }

    pub fn write_json(&self, style: JsonStyle, out: &mut Vec<u8>) -> Result<(), ValueError> {
        super::write_json(self.kind, &self.bytes, style, out)
    }

    /// Relaxed JSON of bounded length, for an `_id` in a message.
    pub fn describe(&self) -> String {
        let mut json = Vec::new();
        match self.write_json(JsonStyle { mode: JsonMode::Relaxed, compact: false }, &mut json) {
            Ok(()) => clip_to(&String::from_utf8_lossy(&json), 200).into_owned(),
            Err(_) => format!("(an unreadable {})", type_name(self.kind)),
        }
    }
}

impl From<RawDocumentBuf> for Bson {
    fn from(document: RawDocumentBuf) -> Self {
        Self::document(document.into_bytes().into())
    }
}

pub struct Elements<'a> {
    parent: &'a Bson,
    fields: Fields<'a>,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Result<(&'a str, Bson), ValueError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.fields.next()?.map(|(name, kind, bytes)| (name, self.parent.part(kind, bytes))))
    }
}

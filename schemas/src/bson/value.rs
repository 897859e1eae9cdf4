use bson::raw::RawIter;
use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use bytes::Bytes;

use crate::ValueError;

/// One BSON value of any type. Equality is by type and bytes, so 1 differs from 1.0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bson {
    kind: ElementType,
    bytes: Bytes,
}

fn malformed(error: bson::error::Error) -> ValueError {
    ValueError::new(format!("malformed BSON: {error}"))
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

    /// A document, or an array as the document that it is stored as.
    pub fn as_raw_document(&self) -> Result<&RawDocument, ValueError> {
        match self.kind {
            ElementType::EmbeddedDocument | ElementType::Array => {
                RawDocument::from_bytes(&self.bytes).map_err(malformed)
            }
            other => Err(ValueError::new(format!("a BSON {other:?} has no fields"))),
        }
    }

    /// The fields of a document or the items of an array, in order, sharing its buffer.
    pub fn elements(&self) -> Result<Elements<'_>, ValueError> {
        Ok(Elements { parent: &self.bytes, raw: self.as_raw_document()?.iter_elements(), end: 4 })
    }

    /// The first field of that name.
    pub fn get(&self, name: &str) -> Result<Option<Self>, ValueError> {
        let mut elements = self.elements()?;
        while let Some((found, kind, range)) = elements.next_place().transpose()? {
            if found == name {
                return Ok(Some(Self::new(kind, self.bytes.slice(range))));
            }
        }
        Ok(None)
    }
}

impl From<RawDocumentBuf> for Bson {
    fn from(document: RawDocumentBuf) -> Self {
        Self::document(document.into_bytes().into())
    }
}

pub struct Elements<'a> {
    parent: &'a Bytes,
    raw: RawIter<'a>,
    /// Of the last element, in `parent`.
    end: usize,
}

type Place<'a> = (&'a str, ElementType, std::ops::Range<usize>);

impl<'a> Elements<'a> {
    fn next_place(&mut self) -> Option<Result<Place<'a>, ValueError>> {
        Some(self.raw.next()?.map_err(malformed).map(|element| {
            let name = element.key().as_str();
            // An element is its type's byte, its name, a zero and its value.
            let start = self.end + name.len() + 2;
            self.end = start + element.size();
            (name, element.element_type(), start..self.end)
        }))
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Result<(&'a str, Bson), ValueError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_place()?.map(|(name, kind, range)| (name, Bson::new(kind, self.parent.slice(range)))))
    }
}

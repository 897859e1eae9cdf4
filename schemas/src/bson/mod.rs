//! MongoDB's values, kept as the bytes that they arrived in and read only where they are used.
//!
//! A value is its [`ElementType`] and the bytes that follow its name in a document. Errors name a
//! field's path and never quote a value.

mod decimal128;
mod from_value;
mod json;
mod layout;
mod value;
mod writer;

pub use ::bson::spec::{BinarySubtype, ElementType};
pub use ::bson::{RawBsonRef, RawDocument, RawDocumentBuf};
pub use from_value::write_value;
pub use json::{JsonMode, JsonStyle, read_json, read_option_json, write_json};
pub use layout::{Fields, fields, find, integer_of, text_of, type_name};
pub use value::{Bson, Elements};
pub use writer::{DocumentWriter, write_array, write_document, write_fields};

/// The levels of documents and arrays that MongoDB allows in a reply. A stored document may have 180.
pub const MAX_DEPTH: usize = 200;

/// Of a document that is built here. A stored one may have 16 MiB, and a change event holds up to three.
pub const MAX_BYTES: usize = 64 << 20;

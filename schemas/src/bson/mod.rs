//! MongoDB's values, kept as the bytes that they arrived in and read only where they are used.

mod value;

pub use ::bson::spec::{BinarySubtype, ElementType};
pub use ::bson::{RawBsonRef, RawDocument, RawDocumentBuf};
pub use value::{Bson, Elements};

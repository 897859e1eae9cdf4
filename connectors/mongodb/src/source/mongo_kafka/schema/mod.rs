//! `output.format=schema`: the schema that the user declares or a document implies, and the
//! document as a record of it.

mod convert;
mod declared;
mod infer;

pub(super) use convert::Conversion;
pub(super) use declared::declared;
pub(super) use infer::Inference;

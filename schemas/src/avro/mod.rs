//! Avro: schemas, binary codecs, and the rules for evolving a schema.

mod compat;
mod model;

pub use compat::*;
pub use model::{AvroField, AvroSchema, Logical, Name, Node, NodeId, Shape};

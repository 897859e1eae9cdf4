//! Avro: schemas, binary codecs, and the rules for evolving a schema.

mod binary;
mod compat;
mod decode;
mod defaults;
mod model;
mod names;
mod parse;
mod plain;
mod plan;
mod to_connect;

pub use crate::{SchemaError, ValueError};
pub use compat::*;
pub use decode::Decoder;
pub use model::{AvroField, AvroSchema, Logical, Name, Node, NodeId, Shape};

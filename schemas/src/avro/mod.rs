//! Avro: schemas, binary codecs, and the rules for evolving a schema.

mod binary;
mod compat;
mod decode;
mod defaults;
mod encode;
mod from_connect;
mod library;
mod lineage;
mod logical;
mod model;
mod names;
mod parse;
mod plain;
mod plan;
mod print;
mod to_connect;

pub use crate::{SchemaError, ValueError};
pub use compat::*;
pub use decode::Decoder;
pub use encode::Encoder;
pub use library::{Library, Linked};
pub use lineage::Lineage;
pub use model::{AvroField, AvroSchema, Logical, Name, Node, NodeId, Shape};
pub use names::{adjust as adjust_name, adjust_full as adjust_full_name};

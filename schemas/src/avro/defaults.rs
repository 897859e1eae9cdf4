//! Defaults. One is checked by writing it in binary, and read by decoding that, so logical types
//! mean the same in a default as in data.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::binary::{write_block, write_bytes, write_long};
use super::{AvroField, AvroSchema, Decoder, NodeId, Shape};
use crate::error::{Located, clip};
use crate::json::text::non_finite;
use crate::{SchemaError, Value};

impl AvroSchema {
    /// A field's default as a value of its Connect schema; `Some(Value::Null)` for a default of null.
    pub fn default_value(&self, field: &AvroField) -> Option<Value> {
        let default = field.default.as_ref()?;
        DefaultWriter::new(self).value(&Decoder::new(self), field.node, default)
    }
}

/// Defaults can refer to other defaults and unions backtrack, so the work on one schema is limited.
const MAX_WORK: usize = 32 << 20;
const WORK_PER_VALUE: usize = 64;

enum Refusal {
    Mismatch,
    TooLarge,
}

pub(super) struct DefaultWriter<'a> {
    schema: &'a AvroSchema,
    symbols: HashMap<NodeId, HashMap<&'a str, usize>>,
    work_left: usize,
}

impl<'a> DefaultWriter<'a> {
    pub fn new(schema: &'a AvroSchema) -> Self {
        Self { schema, symbols: HashMap::new(), work_left: MAX_WORK }
    }

    pub fn value(&mut self, decoder: &Decoder, node: NodeId, default: &Json) -> Option<Value> {
        let mut binary = Vec::new();
        self.write(node, default, 0, &mut binary).ok()?;
        decoder.decode_node(node, &binary.into()).ok()
    }

    /// Checks each field's default under `node`, skipping the records in `seen`.
    pub fn check_all(&mut self, node: NodeId, seen: &mut [bool]) -> Result<(), SchemaError> {
        if std::mem::replace(&mut seen[node], true) {
            return Ok(());
        }
        match &self.schema.node(node).shape {
            Shape::Array(inner) | Shape::Map(inner) => self.check_all(*inner, seen).map_err(|error| error.in_item("")),
            Shape::Union(branches) => branches.iter().try_for_each(|branch| self.check_all(*branch, seen)),
            Shape::Record { fields, .. } => fields.iter().try_for_each(|field| {
                let checked = self.check_all(field.node, seen).and_then(|()| self.check(field));
                checked.map_err(|error| error.in_field(&field.name))
            }),
            _ => Ok(()),
        }
    }

    fn check(&mut self, field: &AvroField) -> Result<(), SchemaError> {
        let Some(default) = &field.default else { return Ok(()) };
        self.write(field.node, default, 0, &mut Vec::new()).map_err(|refusal| {
            let shape = &self.schema.node(field.node).shape;
            let advice = match (refusal, shape) {
                (Refusal::TooLarge, _) => {
                    return SchemaError::new("the defaults contain themselves or are too large; simplify them");
                }
                _ if default.is_null() => "make the type a union with \"null\", or change the default",
                (_, Shape::Bytes | Shape::Fixed { .. }) => "write a string with one \\u0000 to \\u00ff for each byte",
                (_, Shape::Union(_)) => "write a plain value of one of its branches",
                (_, Shape::Enum { .. }) => "write one of its symbols",
                _ => "write a value of that type, or remove the default",
            };
            let default = default.to_string();
            SchemaError::new(format!("the default {} is not a valid {}; {advice}", clip(&default), shape.type_name()))
        })
    }

    fn write(&mut self, node: NodeId, json: &Json, depth: usize, out: &mut Vec<u8>) -> Result<(), Refusal> {
        self.spend(WORK_PER_VALUE + json.as_str().map_or(0, str::len))?;
        if depth > AvroSchema::MAX_DEPTH {
            return Err(Refusal::TooLarge);
        }
        let float = || json.as_f64().or_else(|| non_finite(json.as_str()?)).ok_or(Refusal::Mismatch);
        match (&self.schema.node(node).shape, json) {
            (Shape::Null, Json::Null) => {}
            (Shape::Boolean, Json::Bool(flag)) => out.push(u8::from(*flag)),
            (Shape::Int, _) => {
                write_long(json.as_i64().filter(|int| i32::try_from(*int).is_ok()).ok_or(Refusal::Mismatch)?, out);
            }
            (Shape::Long, _) => write_long(json.as_i64().ok_or(Refusal::Mismatch)?, out),
            (Shape::Float, _) => out.extend((float()? as f32).to_le_bytes()),
            (Shape::Double, _) => out.extend(float()?.to_le_bytes()),
            (Shape::String, Json::String(text)) => write_bytes(text.as_bytes(), out),
            (Shape::Bytes, Json::String(text)) => write_bytes(&code_points(text)?, out),
            (Shape::Fixed { size, .. }, Json::String(text)) if text.chars().count() == *size => {
                out.extend(code_points(text)?);
            }
            (Shape::Enum { symbols, .. }, Json::String(text)) => {
                let positions = || symbols.iter().map(String::as_str).zip(0..).collect();
                let index = self.symbols.entry(node).or_insert_with(positions).get(text.as_str());
                write_long(*index.ok_or(Refusal::Mismatch)? as i64, out);
            }
            (Shape::Array(inner), Json::Array(items)) => {
                write_block(items.iter(), out, |_, item, out| self.write(*inner, item, depth + 1, out))?;
            }
            (Shape::Map(inner), Json::Object(entries)) => write_block(entries.iter(), out, |_, (key, value), out| {
                self.spend(key.len())?;
                write_bytes(key.as_bytes(), out);
                self.write(*inner, value, depth + 1, out)
            })?,
            (Shape::Record { fields, .. }, Json::Object(given)) => {
                for field in fields {
                    let value = given.get(&field.name).or(field.default.as_ref()).ok_or(Refusal::Mismatch)?;
                    self.write(field.node, value, depth + 1, out)?;
                }
            }
            (Shape::Union(branches), _) => return self.write_first_match(branches, json, depth, out),
            _ => return Err(Refusal::Mismatch),
        }
        Ok(())
    }

    fn write_first_match(
        &mut self,
        branches: &[NodeId],
        json: &Json,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        let start = out.len();
        for (index, branch) in (0..).zip(branches) {
            write_long(index, out);
            match self.write(*branch, json, depth + 1, out) {
                Err(Refusal::Mismatch) => out.truncate(start),
                settled => return settled,
            }
        }
        Err(Refusal::Mismatch)
    }

    fn spend(&mut self, work: usize) -> Result<(), Refusal> {
        self.work_left = self.work_left.checked_sub(work).ok_or(Refusal::TooLarge)?;
        Ok(())
    }

    pub fn work_done(&self) -> usize {
        MAX_WORK - self.work_left
    }
}

fn code_points(text: &str) -> Result<Vec<u8>, Refusal> {
    text.chars().map(|character| u8::try_from(character).map_err(|_| Refusal::Mismatch)).collect()
}

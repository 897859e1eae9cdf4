//! The Connect schema of an Avro schema's values.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use super::defaults::DefaultWriter;
use super::plan::{Step, connect_decimal};
use super::{AvroField, AvroSchema, Decoder, Node, NodeId, Shape, names};
use crate::error::{Located, clip};
use crate::{Field, Schema, SchemaError, Type, Value, connect};

/// The name of a struct that had none, followed by a number from the second on.
pub(super) const UNNAMED: &str = "io.confluent.connect.avro.ConnectDefault";
/// The precision of a decimal that had none.
pub(super) const DEFAULT_PRECISION: u32 = 64;
/// A named type is copied for each use, so a short schema can stand for a vast one.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

impl AvroSchema {
    /// Whether a converter made this from a Connect schema. The defaults in such a schema are those
    /// of a table's new rows, and say nothing about older ones.
    pub fn is_from_connect(&self) -> bool {
        let root = self.node(self.root);
        let roots = if let Shape::Union(branches) = &root.shape { branches } else { std::slice::from_ref(&self.root) };
        roots.iter().map(|id| self.node(*id)).any(|node| {
            let name = node.shape.type_name();
            // Debezium's names tell it even with `connect.meta.data=false`.
            let is_debeziums = [".Envelope", ".Value", ".Key"].iter().any(|end| name.ends_with(end));
            is_debeziums || name.starts_with(UNNAMED) || node.attributes.contains_key("connect.name")
        })
    }

    /// Fails for a recursive schema, which has no finite Connect schema.
    pub fn to_connect(&self) -> Result<Schema, SchemaError> {
        let decoder = Decoder::new(self);
        let defaults = DefaultWriter::new(self);
        Expander { avro: self, decoder: &decoder, defaults, open: Vec::new(), bytes: 0 }.expand(self.root)
    }
}

struct Expander<'a> {
    avro: &'a AvroSchema,
    decoder: &'a Decoder,
    defaults: DefaultWriter<'a>,
    /// The types around the one being expanded.
    open: Vec<NodeId>,
    bytes: usize,
}

impl Expander<'_> {
    fn expand(&mut self, id: NodeId) -> Result<Schema, SchemaError> {
        let node = self.avro.node(id);
        if let (Some(null), Shape::Union(branches)) = (self.decoder.plan().slots[id].null, &node.shape) {
            return Ok(self.expand(branches[usize::from(1 - null)])?.optional());
        }
        if self.open.contains(&id) {
            return Err(SchemaError::new(format!(
                "`{}` contains itself, and only fixed nesting is supported here; hold the recursive part in a string",
                node.shape.type_name()
            )));
        }
        if self.open.len() == AvroSchema::MAX_DEPTH {
            return Err(SchemaError::new(format!("types nest more than {} levels deep", AvroSchema::MAX_DEPTH)));
        }
        self.open.push(id);
        let mut schema = self.bare(id)?;
        self.open.pop();
        annotate(&mut schema, node);
        schema.default = self.default(id, node.attributes.get("connect.default"));
        self.bytes += own_bytes(&schema);
        if self.bytes + self.defaults.work_done() > MAX_EXPANDED_BYTES {
            return Err(SchemaError::new("the schema is too large once each use of a named type is spelled out"));
        }
        Ok(schema)
    }

    fn bare(&mut self, id: NodeId) -> Result<Schema, SchemaError> {
        let (node, step) = (self.avro.node(id), &self.decoder.plan().slots[id].step);
        let mut inner = |id| self.expand(id).map(Box::new).map_err(|error| error.in_item(""));
        let ty = match (step, &node.shape) {
            (Step::Null, _) => return Ok(Schema::new(Type::String).optional()),
            (Step::Union { null, others }, _) => {
                let union = Schema::new(Type::Struct(self.branches(others)?)).named(connect::UNION);
                return Ok(Schema { optional: null.is_some(), ..union });
            }
            (Step::Array(item), _) => Type::Array(inner(*item)?),
            (Step::Map(value), _) => Type::Map { key: Box::new(Schema::new(Type::String)), value: inner(*value)? },
            (Step::Entries { key, value }, _) => Type::Map { key: inner(*key)?, value: inner(*value)? },
            (_, Shape::Record { fields, .. }) => Type::Struct(self.fields(fields)?),
            (_, Shape::Enum { symbols, .. }) => Type::Enum(symbols.clone()),
            (Step::Decimal { precision: Some(DEFAULT_PRECISION), scale, .. }, _)
                if matches!(connect_decimal(node), Some((None, _))) =>
            {
                Type::Decimal { precision: None, scale: Some(*scale) }
            }
            (scalar, _) => scalar.scalar_type().expect("every other step is matched above"),
        };
        Ok(Schema::new(ty))
    }

    fn fields(&mut self, fields: &[AvroField]) -> Result<Vec<Field>, SchemaError> {
        let mut seen = HashSet::new();
        let mut expand = |field: &AvroField| {
            let name = field.original_name();
            if !seen.insert(name.to_owned()) {
                return Err(SchemaError::new(format!(
                    "another field also stands for `{}`; correct its `{}`",
                    clip(name),
                    AvroField::ORIGINAL_NAME
                )));
            }
            let mut schema = self.expand(field.node)?;
            schema.default = self.default(field.node, field.default.as_ref()).or(schema.default);
            if let Some(Json::String(doc)) = field.attributes.get("doc") {
                self.bytes += doc.len();
                schema.doc = Some(doc.clone());
            }
            Ok(Field::new(name, schema))
        };
        fields.iter().map(|field| expand(field).map_err(|error| error.in_field(&field.name))).collect()
    }

    /// A branch's field is named after its type, in full if two would otherwise be alike.
    fn branches(&mut self, branches: &[NodeId]) -> Result<Vec<Field>, SchemaError> {
        let avro = self.avro;
        let full = |branch: &NodeId| avro.node(*branch).shape.type_name();
        let mut uses = HashMap::<_, usize>::new();
        for branch in branches {
            *uses.entry(names::split(full(branch)).1).or_default() += 1;
        }
        let field = |branch| {
            let simple = names::split(full(branch)).1;
            Ok(Field::new(if uses[simple] == 1 { simple } else { full(branch) }, self.expand(*branch)?.optional()))
        };
        branches.iter().map(field).collect()
    }

    /// Connect has no default of null: an optional schema implies it.
    fn default(&mut self, node: NodeId, json: Option<&Json>) -> Option<Value> {
        self.defaults.value(self.decoder, node, json.filter(|json| !json.is_null())?)
    }
}

fn annotate(schema: &mut Schema, node: &Node) {
    let own_name = match &node.shape {
        Shape::Record { name, .. } if !name.full.starts_with(UNNAMED) => Some(name.full.as_str()),
        _ => None,
    };
    if let Some(name) = node.text_attribute("connect.name").or(own_name) {
        schema.name = Some(name.to_owned());
    }
    schema.doc = node.text_attribute("connect.doc").or(node.text_attribute("doc")).map(str::to_owned);
    schema.version = node.attributes.get("connect.version").and_then(|version| version.as_i64()?.try_into().ok());
    if let Some(Json::Object(parameters)) = node.attributes.get("connect.parameters") {
        let texts = parameters.iter().filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
        schema.parameters = texts.collect();
    }
}

/// Roughly the memory of a schema, without the schemas inside it.
fn own_bytes(schema: &Schema) -> usize {
    let symbols = if let Type::Enum(symbols) = &schema.ty { symbols.as_slice() } else { &[] };
    let parameters = schema.parameters.iter().flat_map(|(name, value)| [name, value]);
    let field_names = schema.fields().iter().map(|field| &field.name);
    let texts = symbols.iter().chain(parameters).chain(field_names).chain(&schema.name).chain(&schema.doc);
    size_of::<Schema>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
}

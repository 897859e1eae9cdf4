//! What each of a schema's types means, worked out once for the codecs and for `to_connect`.

use std::collections::HashMap;
use std::sync::Arc;

use bytestring::ByteString;

use super::{AvroSchema, Logical, Node, NodeId, Shape};
use crate::{TimeUnit, Type, Value, connect};

pub(super) const MAP_ENTRY: &str = "io.confluent.connect.avro.MapEntry";

#[derive(Debug, Clone)]
pub(super) struct Plan {
    /// One for each node.
    pub slots: Vec<Slot>,
    pub root: NodeId,
}

/// A union of null and one type is folded into that type, so an optional field costs no call.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    /// The position of null in such a union: 0 or 1.
    pub null: Option<u8>,
    pub step: Step,
}

#[derive(Debug, Clone)]
#[repr(u8)]
pub(super) enum Step {
    Null,
    Boolean,
    Int {
        bits: u8,
    },
    Long,
    Float,
    Double,
    String,
    /// With a size it is a `fixed`, here and below.
    Bytes {
        size: Option<usize>,
    },
    Decimal {
        precision: Option<u32>,
        scale: i32,
        size: Option<usize>,
    },
    Uuid {
        binary: bool,
    },
    Date,
    Time(TimeUnit),
    Timestamp {
        unit: TimeUnit,
        utc: bool,
    },
    Enum(Arc<Symbols>),
    Array(NodeId),
    Map(NodeId),
    /// A Connect map that is an array of `MapEntry` records.
    Entries {
        key: NodeId,
        value: NodeId,
    },
    Record(Arc<[Member]>),
    /// Its value is null, or a record with one field for each of the other branches.
    Union {
        null: Option<usize>,
        others: Arc<[NodeId]>,
    },
}

#[derive(Debug)]
pub(super) struct Symbols {
    pub names: Vec<ByteString>,
    pub positions: HashMap<ByteString, i64>,
}

#[derive(Debug)]
pub(super) struct Member {
    pub node: NodeId,
    pub name: Box<str>,
    pub original_name: Box<str>,
    pub filler: Option<Box<Filler>>,
}

/// The value of a field that is not in the data.
#[derive(Debug)]
pub(super) struct Filler {
    pub value: Value,
    /// How many values lie inside it.
    pub inner_values: u64,
}

/// Record types, each with the positions and values of the fields that its data lacks.
pub(super) type Fillers = Vec<(NodeId, Vec<(usize, Value)>)>;

impl Plan {
    pub fn new(schema: &AvroSchema) -> Self {
        Self::filling(schema, Vec::new())
    }

    pub fn filling(schema: &AvroSchema, fillers: Fillers) -> Self {
        let mut slots: Vec<_> = schema.nodes.iter().map(|node| Slot { null: None, step: step(schema, node) }).collect();
        for (id, values) in fillers {
            let Step::Record(members) = &mut slots[id].step else { continue };
            let members = Arc::get_mut(members).expect("steps are shared only below");
            for (position, value) in values {
                members[position].filler = Some(Box::new(Filler { inner_values: inner_values(&value), value }));
            }
        }
        for id in 0..slots.len() {
            if let Step::Union { null: Some(null), others } = &slots[id].step
                && let [only] = **others
            {
                slots[id] = Slot { null: Some(*null as u8), step: slots[only].step.clone() };
            }
        }
        Self { slots, root: schema.root }
    }
}

impl Step {
    pub fn description(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int { .. } => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes { .. } => "byte string",
            Self::Decimal { .. } => "decimal",
            Self::Uuid { .. } => "UUID",
            Self::Date => "date",
            Self::Time(_) => "time",
            Self::Timestamp { .. } => "timestamp",
            Self::Enum(_) => "enum",
            Self::Array(_) => "array",
            Self::Map(_) | Self::Entries { .. } => "map",
            Self::Record(_) => "record",
            Self::Union { .. } => "union",
        }
    }

    /// The Connect type of a step that holds no others and lists no symbols.
    pub fn scalar_type(&self) -> Option<Type> {
        Some(match *self {
            Self::Boolean => Type::Bool,
            Self::Int { bits: 8 } => Type::Int8,
            Self::Int { bits: 16 } => Type::Int16,
            Self::Int { .. } => Type::Int32,
            Self::Long => Type::Int64,
            Self::Float => Type::Float32,
            Self::Double => Type::Float64,
            // Connect has no null type; an optional string can hold its one value.
            Self::String | Self::Null => Type::String,
            Self::Bytes { .. } => Type::Bytes,
            Self::Decimal { precision, scale, .. } => Type::Decimal { precision, scale: Some(scale) },
            Self::Uuid { .. } => Type::Uuid,
            Self::Date => Type::Date,
            Self::Time(unit) => Type::Time(unit),
            Self::Timestamp { unit, utc } => Type::Timestamp { unit, utc },
            _ => return None,
        })
    }
}

fn inner_values(value: &Value) -> u64 {
    match value {
        Value::Array(items) | Value::Record(items) => items.iter().map(|item| 1 + inner_values(item)).sum(),
        Value::Map(entries) => entries.iter().map(|(key, value)| 1 + inner_values(key) + inner_values(value)).sum(),
        _ => 0,
    }
}

fn step(schema: &AvroSchema, node: &Node) -> Step {
    let size = if let Shape::Fixed { size, .. } = node.shape { Some(size) } else { None };
    match (&node.shape, node.logical) {
        (_, Some(Logical::Decimal { precision, scale })) => {
            Step::Decimal { precision: Some(precision), scale: scale as i32, size }
        }
        (_, Some(Logical::Uuid)) => Step::Uuid { binary: size.is_some() },
        (_, Some(Logical::Date)) => Step::Date,
        (_, Some(Logical::Time(unit))) => Step::Time(unit),
        (_, Some(Logical::Timestamp { unit, utc })) => Step::Timestamp { unit, utc },
        (Shape::Null, _) => Step::Null,
        (Shape::Boolean, _) => Step::Boolean,
        (Shape::Int, _) => match node.text_attribute("connect.type") {
            Some("int8") => Step::Int { bits: 8 },
            Some("int16") => Step::Int { bits: 16 },
            _ => Step::Int { bits: 32 },
        },
        (Shape::Long, _) => Step::Long,
        (Shape::Float, _) => Step::Float,
        (Shape::Double, _) => Step::Double,
        (Shape::String, _) => Step::String,
        (Shape::Bytes | Shape::Fixed { .. }, _) => match connect_decimal(node) {
            Some((precision, scale)) => Step::Decimal { precision, scale, size },
            None => Step::Bytes { size },
        },
        (Shape::Enum { symbols, .. }, _) => {
            let names: Vec<_> = symbols.iter().map(|symbol| ByteString::from(symbol.as_str())).collect();
            Step::Enum(Arc::new(Symbols { positions: names.iter().cloned().zip(0..).collect(), names }))
        }
        (Shape::Array(item), _) => map_entries(schema.node(*item)).unwrap_or(Step::Array(*item)),
        (Shape::Map(value), _) => Step::Map(*value),
        (Shape::Record { fields, .. }, _) => Step::Record(
            fields
                .iter()
                .map(|field| Member {
                    node: field.node,
                    name: field.name.as_str().into(),
                    original_name: field.original_name().into(),
                    filler: None,
                })
                .collect(),
        ),
        (Shape::Union(branches), _) => {
            let is_null = |branch: &NodeId| matches!(schema.node(*branch).shape, Shape::Null);
            let others = branches.iter().copied().filter(|branch| !is_null(branch)).collect();
            Step::Union { null: branches.iter().position(is_null), others }
        }
    }
}

/// Avro's decimal cannot have the scales of `numeric(5,-2)` or `numeric(3,5)`, but Connect's can.
pub(super) fn connect_decimal(node: &Node) -> Option<(Option<u32>, i32)> {
    if node.text_attribute("connect.name")? != connect::DECIMAL {
        return None;
    }
    let parameters = node.attributes.get("connect.parameters")?;
    connect::decimal_parameters(parameters[connect::SCALE].as_str(), parameters[connect::PRECISION].as_str())
}

fn map_entries(item: &Node) -> Option<Step> {
    let Shape::Record { name, fields } = &item.shape else { return None };
    let [key, value] = fields.as_slice() else { return None };
    let marked = name.full == MAP_ENTRY || item.text_attribute("connect.internal.type") == Some("MapEntry");
    (marked && key.name == "key" && value.name == "value").then_some(Step::Entries { key: key.node, value: value.node })
}

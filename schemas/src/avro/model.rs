use serde_json::{Map, Value as Json};

use crate::TimeUnit;

/// A parsed Avro schema. Types live in one list and refer to each other by index, so a named
/// type is one node however often it is used, recursion included.
#[derive(Debug, Clone, PartialEq)]
pub struct AvroSchema {
    pub nodes: Vec<Node>,
    pub root: NodeId,
    /// The schema as it was written, with any types from other documents spelled out.
    pub json: Json,
}

pub type NodeId = usize;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub shape: Shape,
    /// Set only where it is valid for the shape; the specification says to ignore the rest.
    pub logical: Option<Logical>,
    /// Attributes outside the specification's structure, such as `doc` and `connect.name`.
    pub attributes: Map<String, Json>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Array(NodeId),
    Map(NodeId),
    Union(Vec<NodeId>),
    Record { name: Name, fields: Vec<AvroField> },
    Enum { name: Name, symbols: Vec<String>, default: Option<String> },
    Fixed { name: Name, size: usize },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    Decimal {
        precision: u32,
        scale: u32,
    },
    Uuid,
    Date,
    Time(TimeUnit),
    /// `timestamp-*` with `utc`, otherwise `local-timestamp-*`.
    Timestamp {
        unit: TimeUnit,
        utc: bool,
    },
}

/// A named type's full name and aliases, namespaces included.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub full: String,
    pub aliases: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AvroField {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: NodeId,
    pub default: Option<Json>,
    /// Attributes outside the specification's structure, such as `doc`.
    pub attributes: Map<String, Json>,
}

impl AvroField {
    /// The attribute that keeps the name of a field that was renamed to suit Avro.
    pub const ORIGINAL_NAME: &str = "lockgate.name";

    /// The field's name outside Avro.
    pub fn original_name(&self) -> &str {
        self.attributes.get(Self::ORIGINAL_NAME).and_then(Json::as_str).unwrap_or(&self.name)
    }
}

impl Node {
    pub(super) fn text_attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name)?.as_str()
    }
}

impl Shape {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Record { name, .. } | Self::Enum { name, .. } | Self::Fixed { name, .. } => Some(name),
            _ => None,
        }
    }

    /// What a schema calls this type: a named type's full name, otherwise `int`, `array` and so on.
    pub fn type_name(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record { name, .. } | Self::Enum { name, .. } | Self::Fixed { name, .. } => &name.full,
        }
    }
}

impl AvroSchema {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

//! `type(x)` and `bsonType(x)`.

use lockgate_schemas::bson::{ElementType, type_name};
use lockgate_schemas::{ByteString, Value};

use super::{Kind, Node, Op};
use crate::document;
use crate::suggest::{did_you_mean, excerpt};

/// The names that stand for types in an expression.
pub const CEL_TYPES: [&str; 13] = [
    "bool",
    "bytes",
    "decimal",
    "double",
    "duration",
    "int",
    "list",
    "map",
    "null_type",
    "objectId",
    "string",
    "timestamp",
    "uuid",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Cel,
    Bson,
}

impl Naming {
    /// What `bsonType` gives for an absent field, as `$type` does.
    pub const MISSING: &str = "missing";

    pub fn of(self, operand: Node) -> Node {
        Node {
            op: Op::TypeOf(self),
            args: vec![operand],
            kind: if self == Self::Cel { Kind::Type } else { Kind::Text },
        }
    }

    pub fn name(self, value: Option<&Value>, kind: &Kind) -> Value {
        let stored_as = value.map(|value| match value {
            Value::Int(_) if kind.is_instant() => ElementType::DateTime,
            _ => document::type_of(value),
        });
        let name = match (self, stored_as) {
            (Self::Bson, _) => stored_as.map_or(Self::MISSING, type_name),
            (_, None | Some(ElementType::Null)) => "null_type",
            (_, Some(ElementType::Int64)) if matches!(kind, Kind::Duration | Kind::Time(_)) => "duration",
            (_, Some(ElementType::Int32 | ElementType::Int64)) => "int",
            (_, Some(ElementType::Binary)) => match value {
                Some(Value::Bson(raw)) if document::uuid(raw).is_some() => "uuid",
                _ => "bytes",
            },
            (_, Some(ElementType::Array)) => "list",
            (_, Some(ElementType::EmbeddedDocument)) => "map",
            (_, Some(ElementType::DateTime)) => "timestamp",
            (_, Some(ElementType::Timestamp)) => "bsonTimestamp",
            (_, Some(other)) => type_name(other),
        };
        Value::Text(ByteString::from_static(name))
    }
}

/// Refuses to compare `bsonType(x)` with a name, or a list of names, that it never gives.
pub fn check_names(tested: &Node, names: &Node) -> Result<(), String> {
    let (Op::TypeOf(Naming::Bson), Some(names)) = (&tested.op, names.as_constant()) else { return Ok(()) };
    let names = if let Value::Array(names) = names { names.as_slice() } else { std::slice::from_ref(names) };
    let known: Vec<_> = (0..=u8::MAX).filter_map(ElementType::from).map(type_name).chain([Naming::MISSING]).collect();
    match names.iter().filter_map(Value::as_str).find(|name| !known.contains(name)) {
        None => Ok(()),
        Some(name) => {
            let hint = did_you_mean(name, known.iter().copied());
            Err(format!("`bsonType` never gives `{}`{hint}, only {}", excerpt(name), known.join(", ")))
        }
    }
}

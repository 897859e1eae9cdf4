//! Two versions of a contract, side by side.

use std::collections::HashMap;

use lockgate_schemas::avro::{AvroSchema, NodeId, Shape};
use lockgate_transforms::{Contract, Verdict};
use serde::Serialize;

use super::finding::Finding;
use crate::task::version_id;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Comparison {
    /// On whether the two could have been one.
    #[serde(flatten)]
    pub finding: Finding,
    pub fields: Vec<FieldPair>,
}

/// A field's type and default in each version that has it.
#[derive(Serialize, utoipa::ToSchema)]
pub struct FieldPair {
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Comparison {
    pub fn of(old: &Contract, new: &Contract) -> Self {
        let finding = Finding::of_verdict(version_id(new), Verdict::between(old, new));
        Self { finding, fields: pairs(old.value_schema(), new.value_schema()) }
    }
}

/// What is inside a field that came or went is not listed.
fn pairs(old: &AvroSchema, new: &AvroSchema) -> Vec<FieldPair> {
    let [old, new] = [old, new].map(|schema| {
        let mut fields = Vec::new();
        list_fields(schema, schema.root, "", &mut fields);
        fields
    });
    let [in_old, in_new] = [&old, &new].map(|fields| fields.iter().cloned().collect::<HashMap<_, _>>());
    let mut pairs: Vec<FieldPair> = Vec::new();
    for (path, _) in old.iter().chain(new.iter().filter(|(path, _)| !in_old.contains_key(path))) {
        let is_inside = |outer: &FieldPair| {
            (outer.old.is_none() || outer.new.is_none())
                && path
                    .strip_prefix(&outer.path)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '{']))
        };
        if !pairs.last().is_some_and(is_inside) {
            pairs.push(FieldPair {
                path: path.clone(),
                old: in_old.get(path).cloned(),
                new: in_new.get(path).cloned(),
            });
        }
    }
    pairs
}

/// Each path with its type and default. A contract's schema has no recursion.
fn list_fields(schema: &AvroSchema, node: NodeId, path: &str, found: &mut Vec<(String, String)>) {
    match &schema.node(node).shape {
        Shape::Array(items) => list_fields(schema, *items, &format!("{path}[]"), found),
        Shape::Map(values) => list_fields(schema, *values, &format!("{path}{{}}"), found),
        Shape::Union(branches) => branches.iter().for_each(|branch| list_fields(schema, *branch, path, found)),
        Shape::Record { fields, .. } => {
            for field in fields {
                let path = if path.is_empty() { field.name.clone() } else { format!("{path}.{}", field.name) };
                let default = field.default.as_ref().map(|default| format!(", default {default}")).unwrap_or_default();
                found.push((path.clone(), format!("{}{default}", type_of(schema, field.node))));
                list_fields(schema, field.node, &path, found);
            }
        }
        _ => {}
    }
}

fn type_of(schema: &AvroSchema, node: NodeId) -> String {
    let node = schema.node(node);
    match &node.shape {
        Shape::Array(inner) | Shape::Map(inner) => format!("{} of ({})", node.describe(), type_of(schema, *inner)),
        Shape::Union(branches) => {
            branches.iter().map(|branch| type_of(schema, *branch)).collect::<Vec<_>>().join(" or ")
        }
        Shape::Enum { symbols, .. } => format!("{} ({})", node.describe(), symbols.join(", ")),
        _ => node.describe(),
    }
}

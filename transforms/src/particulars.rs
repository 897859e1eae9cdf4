//! What decides a field's values beyond its name, type and default.

use std::collections::BTreeSet;

use lockgate_schemas::avro::{AvroSchema, NodeId, Shape};
use serde_json::Value as Json;

use crate::convert::JSON_NAME;

/// A line for each, and none for most schemas. They go into a stored fingerprint, so their wording must stay.
pub fn particulars(schema: &AvroSchema, may_read_documents: bool) -> BTreeSet<String> {
    let mut search = Search { schema, may_read_documents, found: BTreeSet::new() };
    search.look_at(schema.root, "", false);
    search.found
}

struct Search<'a> {
    schema: &'a AvroSchema,
    may_read_documents: bool,
    found: BTreeSet<String>,
}

impl Search<'_> {
    /// Inside a union, whatever makes a value fit also picks its branch.
    fn look_at(&mut self, id: NodeId, path: &str, in_union: bool) {
        let schema = self.schema;
        let node = schema.node(id);
        let attribute = |name: &str| node.attributes.get(name).and_then(Json::as_str);
        if self.may_read_documents && attribute("connect.name") == Some(JSON_NAME) {
            self.note(path, "json");
        }
        match &node.shape {
            Shape::Record { fields, .. } => {
                for field in fields {
                    let path = format!("{path}.{}", field.name);
                    if field.original_name() != field.name {
                        self.note(&path, &format!("for {}", field.original_name()));
                    }
                    if in_union && field.default == Some(Json::Null) {
                        self.note(&path, "default null");
                    }
                    self.look_at(field.node, &path, in_union);
                }
            }
            Shape::Union(branches) => {
                let name = |branch: &NodeId| schema.node(*branch).shape.type_name();
                let others: Vec<_> = branches.iter().map(name).filter(|name| *name != "null").collect();
                if in_union && others.len() < branches.len() {
                    self.note(path, "optional");
                }
                if let [_, _, ..] = others[..] {
                    self.note(path, &format!("one of {}", others.join(" ")));
                    branches.iter().for_each(|branch| self.look_at(*branch, &format!("{path}/{}", name(branch)), true));
                } else {
                    branches.iter().for_each(|branch| self.look_at(*branch, path, in_union));
                }
            }
            Shape::Array(inner) | Shape::Map(inner) => self.look_at(*inner, &format!("{path}[]"), in_union),
            Shape::Enum { symbols, .. } if in_union => {
                symbols.iter().for_each(|symbol| self.note(path, &format!("symbol {symbol}")));
            }
            Shape::Fixed { size, .. } if in_union => self.note(path, &format!("size {size}")),
            _ if in_union && let Some(narrower) = attribute("connect.type") => self.note(path, narrower),
            _ => {}
        }
    }

    fn note(&mut self, path: &str, what: &str) {
        self.found.insert(format!("{path}: {what}"));
    }
}

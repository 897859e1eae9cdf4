//! Prints a schema from its types, in the spelling of Java's `Schema.toString`.

use std::collections::HashSet;

use serde_json::{Map, Value as Json, json};

use super::{AvroField, Name, Node, NodeId, Shape, names};

type Object = Map<String, Json>;

/// Defines every type, and keeps the order of attributes.
pub(super) fn whole(nodes: &[Node], root: NodeId) -> Json {
    Printer::new(nodes, HashSet::new(), false).print(root, "")
}

/// Sorts attributes and aliases, writes a float's default as a float, and gives the `borrowed` types by name.
pub(super) fn normalized(nodes: &[Node], root: NodeId, borrowed: HashSet<NodeId>) -> Json {
    Printer::new(nodes, borrowed, true).print(root, "")
}

/// It meets types in the parser's order, and so nests no deeper than that allowed.
struct Printer<'a> {
    nodes: &'a [Node],
    full_names: HashSet<&'a str>,
    defined: HashSet<NodeId>,
    normalizes: bool,
}

impl<'a> Printer<'a> {
    fn new(nodes: &'a [Node], defined: HashSet<NodeId>, normalizes: bool) -> Self {
        let full_names = nodes.iter().filter_map(|node| Some(node.shape.name()?.full.as_str())).collect();
        Self { nodes, full_names, defined, normalizes }
    }

    fn print(&mut self, id: NodeId, namespace: &str) -> Json {
        let node = &self.nodes[id];
        let mut json = match (&node.shape, node.shape.name()) {
            (_, Some(name)) if self.defined.insert(id) => return self.definition(node, name, namespace),
            (_, Some(name)) => return self.mention(&name.full, namespace).into(),
            (Shape::Union(branches), _) => return branches.iter().map(|id| self.print(*id, namespace)).collect(),
            (Shape::Array(items), _) => json!({"type": "array", "items": self.print(*items, namespace)}),
            (Shape::Map(values), _) => json!({"type": "map", "values": self.print(*values, namespace)}),
            (primitive, _) if node.attributes.is_empty() => return primitive.type_name().into(),
            (primitive, _) => json!({"type": primitive.type_name()}),
        };
        self.add_attributes(&mut json, &node.attributes, &[]);
        json
    }

    fn definition(&mut self, node: &Node, name: &Name, enclosing: &str) -> Json {
        let (namespace, simple) = names::split(&name.full);
        let kind = match node.shape {
            Shape::Enum { .. } => "enum",
            Shape::Fixed { .. } => "fixed",
            _ => node.text_attribute("type").unwrap_or("record"),
        };
        let mut json = json!({"type": kind, "name": simple});
        if namespace != enclosing {
            json["namespace"] = namespace.into();
        }
        if let Some(doc) = node.text_attribute("doc") {
            json["doc"] = doc.into();
        }
        match &node.shape {
            Shape::Record { fields, .. } => {
                json["fields"] = fields.iter().map(|field| self.field(field, namespace)).collect();
            }
            Shape::Enum { symbols, default, .. } => {
                json["symbols"] = json!(symbols);
                if let Some(default) = default {
                    json["default"] = json!(default);
                }
            }
            Shape::Fixed { size, .. } => json["size"] = json!(size),
            _ => {}
        }
        self.add_attributes(&mut json, &node.attributes, &["type", "doc"]);
        self.add_aliases(&mut json, &name.aliases, |alias| match names::split(alias) {
            (own, simple) if own == namespace => simple.to_owned(),
            (own, simple) => format!("{own}.{simple}"),
        });
        json
    }

    fn field(&mut self, field: &AvroField, namespace: &str) -> Json {
        let mut json = json!({"name": field.name});
        json["type"] = self.print(field.node, namespace);
        let text = |key| field.attributes.get(key).and_then(Json::as_str);
        if let Some(doc) = text("doc") {
            json["doc"] = doc.into();
        }
        if let Some(default) = &field.default {
            let first = match &self.nodes[field.node].shape {
                Shape::Union(branches) => branches.first().copied().unwrap_or(field.node),
                _ => field.node,
            };
            let is_float = self.normalizes && matches!(self.nodes[first].shape, Shape::Float | Shape::Double);
            json["default"] = default.as_f64().filter(|_| is_float).map_or_else(|| self.copy(default), Json::from);
        }
        if let Some(order) = text("order").map(str::to_lowercase).filter(|order| order != "ascending") {
            json["order"] = order.into();
        }
        self.add_aliases(&mut json, &field.aliases, str::to_owned);
        self.add_attributes(&mut json, &field.attributes, &["doc", "order"]);
        json
    }

    /// The shortest name that means `full` inside `enclosing`.
    fn mention(&self, full: &str, enclosing: &str) -> String {
        const KEYWORDS: [&str; 14] = [
            "null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "error", "enum", "fixed",
            "array", "map",
        ];
        match names::split(full) {
            ("", _) if self.full_names.contains(&*format!("{enclosing}.{full}")) => format!(".{full}"),
            (namespace, simple) if namespace == enclosing && !KEYWORDS.contains(&simple) => simple.to_owned(),
            _ => full.to_owned(),
        }
    }

    fn add_aliases(&self, json: &mut Json, aliases: &[String], spell: impl Fn(&str) -> String) {
        let mut aliases: Vec<&str> = aliases.iter().map(String::as_str).collect();
        if self.normalizes {
            aliases.sort_unstable();
            aliases.dedup();
        }
        if !aliases.is_empty() {
            json["aliases"] = aliases.into_iter().map(spell).collect();
        }
    }

    fn add_attributes(&self, json: &mut Json, attributes: &Object, printed: &[&str]) {
        let mut rest: Vec<_> = attributes.iter().filter(|(key, _)| !printed.contains(&key.as_str())).collect();
        if self.normalizes {
            rest.sort_unstable_by_key(|(key, _)| *key);
        }
        for (key, value) in rest {
            json[key] = self.copy(value);
        }
    }

    fn copy(&self, json: &Json) -> Json {
        let mut copy = json.clone();
        if self.normalizes {
            copy.sort_all_objects();
        }
        copy
    }
}

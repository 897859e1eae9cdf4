//! Reads a schema's JSON, as strictly as the specification and Java's parser.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value as Json};

use super::defaults::DefaultWriter;
use super::library::{Definition, defined_name};
use super::logical::logical;
use super::{AvroField, AvroSchema, Library, Linked, Name, Node, NodeId, Shape, names, print};
use crate::SchemaError;
use crate::error::{Located, clip};

type Object = Map<String, Json>;
type Result<T> = std::result::Result<T, SchemaError>;

impl AvroSchema {
    pub const MAX_TEXT_BYTES: usize = 8 << 20;
    /// How many types and fields a schema may spell out.
    pub const MAX_PARTS: usize = 200_000;
    /// How deep types may nest. The JSON of a schema may nest as deep.
    pub const MAX_DEPTH: usize = 127;
    pub const MAX_FIXED_BYTES: usize = 16 << 20;

    pub fn parse(text: &str) -> Result<Self> {
        Self::from_json(Self::read_json(text)?)
    }

    /// The JSON of a schema, which is yet to be checked.
    pub fn read_json(text: &str) -> Result<Json> {
        if text.len() > Self::MAX_TEXT_BYTES {
            return refuse(format!("the schema has {} bytes; the limit is {}", text.len(), Self::MAX_TEXT_BYTES));
        }
        serde_json::from_str(text).or_else(|error| refuse(format!("the schema cannot be read as JSON: {error}")))
    }

    pub fn from_json(json: Json) -> Result<Self> {
        check_nesting(&json)?;
        let library = Library::default();
        let mut parser = Parser::new(&library);
        let root = parser.parse(&json, "")?;
        Self { nodes: parser.nodes, root, json }.with_valid_defaults()
    }

    /// Reads a schema that may use the types in `library` without defining them.
    pub fn link(json: Json, library: &Library) -> Result<Linked> {
        check_nesting(&json)?;
        let mut parser = Parser::new(library);
        let root = parser.parse(&json, "")?;
        let Parser { nodes, borrowed, origins, .. } = parser;
        let json = if borrowed.is_empty() { json } else { print::whole(&nodes, root) };
        check_nesting(&json)?;
        let normalized = print::normalized(&nodes, root, borrowed);
        let schema = Self { nodes, root, json }.with_valid_defaults()?;
        Ok(Linked { schema, normalized, origins: origins.into_iter().map(str::to_owned).collect() })
    }

    /// Equal for schemas that differ only in spelling. Unlike Avro's Parsing Canonical Form it keeps
    /// defaults, logical types and attributes, which decide what values mean.
    pub fn normalized(&self) -> Json {
        print::normalized(&self.nodes, self.root, HashSet::new())
    }

    /// A default may be of a type that was still being defined, so defaults come last.
    fn with_valid_defaults(self) -> Result<Self> {
        DefaultWriter::new(&self).check_all(self.root, &mut vec![false; self.nodes.len()])?;
        Ok(self)
    }
}

/// What is accepted here must be accepted again as text, where serde_json sets the limit.
fn check_nesting(json: &Json) -> Result<()> {
    if nests_deeper(json, AvroSchema::MAX_DEPTH) {
        return refuse(format!("the schema's JSON nests more than {} levels deep", AvroSchema::MAX_DEPTH));
    }
    Ok(())
}

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(SchemaError::new(message))
}

fn nests_deeper(json: &Json, levels: usize) -> bool {
    match json {
        Json::Array(items) => levels == 0 || items.iter().any(|item| nests_deeper(item, levels - 1)),
        Json::Object(object) => levels == 0 || object.values().any(|item| nests_deeper(item, levels - 1)),
        _ => false,
    }
}

struct Parser<'a> {
    nodes: Vec<Node>,
    named: HashMap<String, NodeId>,
    parts: usize,
    depth: usize,
    library: &'a Library<'a>,
    /// Whether the type at hand is one of the library's.
    is_borrowing: bool,
    borrowed: HashSet<NodeId>,
    origins: BTreeSet<&'a str>,
}

impl<'a> Parser<'a> {
    fn new(library: &'a Library<'a>) -> Self {
        let (nodes, named, borrowed, origins) = Default::default();
        Self { nodes, named, parts: 0, depth: 0, library, is_borrowing: false, borrowed, origins }
    }

    fn parse(&mut self, json: &Json, namespace: &str) -> Result<NodeId> {
        self.count_parts(1)?;
        if self.depth > AvroSchema::MAX_DEPTH {
            return refuse(format!("types nest more than {} levels deep", AvroSchema::MAX_DEPTH));
        }
        self.depth += 1;
        let id = self.parse_type(json, namespace)?;
        self.depth -= 1;
        Ok(id)
    }

    fn parse_type(&mut self, json: &Json, namespace: &str) -> Result<NodeId> {
        match json {
            Json::String(name) => self.by_name(name, &Object::new(), namespace),
            Json::Array(branches) => self.union(branches, namespace),
            Json::Object(object) => match object.get("type") {
                Some(Json::String(kind)) => self.object(kind, object, namespace),
                Some(_) => refuse("`type` must be a name here; remove the object around the inner type"),
                None => refuse("a type needs `type`, as in {\"type\": \"string\"}"),
            },
            Json::Null => refuse("null is not a type; write \"null\" in quotes"),
            other => refuse(format!("{other} is not a type; write a name, an object or a list of branches")),
        }
    }

    fn count_parts(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > AvroSchema::MAX_PARTS {
            return refuse(format!("the schema has more than {} types, fields and symbols", AvroSchema::MAX_PARTS));
        }
        Ok(())
    }

    fn add(&mut self, shape: Shape, object: &Object, structure: &[&str]) -> NodeId {
        let logical = logical(&shape, object);
        self.nodes.push(Node { shape, logical, attributes: attributes(object, structure) });
        self.nodes.len() - 1
    }

    fn by_name(&mut self, name: &str, object: &Object, namespace: &str) -> Result<NodeId> {
        if let Some(shape) = primitive(name) {
            return Ok(self.add(shape, object, &[]));
        }
        // Java falls back on a type without a namespace, which has no other spelling.
        let (library, qualified) = (self.library, names::qualify(name, namespace));
        let spellings = [qualified.as_str(), name];
        if let Some(known) = spellings.iter().find_map(|full| self.named.get(*full)) {
            return Ok(*known);
        }
        match spellings.iter().find_map(|full| library.types.get_key_value(*full)) {
            Some((full, definition)) => self.borrow(full, definition),
            None => refuse(match name {
                "record" | "enum" | "fixed" | "array" | "map" => {
                    format!("`{name}` needs an object of its own, as in \"type\": {{\"type\": \"{name}\", ...}}")
                }
                _ => format!(
                    "unknown type `{}`; use null, boolean, int, long, float, double, bytes, string, or a type defined \
                     earlier in the schema",
                    clip(name)
                ),
            }),
        }
    }

    fn borrow(&mut self, full: &str, definition: &Definition<'a>) -> Result<NodeId> {
        let Definition { object, origin, rival } = *definition;
        if let Some(rival) = rival {
            return refuse(format!("`{full}` is defined differently in {origin} and in {rival}; keep one definition"));
        }
        self.origins.insert(origin);
        let was_borrowing = std::mem::replace(&mut self.is_borrowing, true);
        let id = self.object(object["type"].as_str().unwrap_or_default(), object, names::split(full).0)?;
        self.is_borrowing = was_borrowing;
        Ok(id)
    }

    /// The type that `object` defines, if an equal definition of it was borrowed before.
    fn repeated(&self, object: &Object, namespace: &str) -> Option<NodeId> {
        let full = (!self.borrowed.is_empty()).then(|| defined_name(object, namespace))??;
        let id = *self.named.get(&full).filter(|id| self.borrowed.contains(id))?;
        self.library.types.get(&full).filter(|first| first.rival.is_none() && first.object == object).map(|_| id)
    }

    fn object(&mut self, kind: &str, object: &Object, namespace: &str) -> Result<NodeId> {
        if let Some(id) = self.repeated(object, namespace) {
            return Ok(id);
        }
        match kind {
            "record" | "error" => self.record(object, namespace),
            "enum" => self.enumeration(object, namespace),
            "fixed" => {
                let name = self.define(object, namespace)?;
                match object.get("size").and_then(Json::as_u64) {
                    Some(size) if size <= AvroSchema::MAX_FIXED_BYTES as u64 => {
                        let shape = Shape::Fixed { name, size: size as usize };
                        Ok(self.add(shape, object, &["name", "namespace", "aliases", "size"]))
                    }
                    _ => refuse(format!(
                        "fixed `{}` needs a `size` from 0 to {}",
                        name.full,
                        AvroSchema::MAX_FIXED_BYTES
                    )),
                }
            }
            "array" | "map" => {
                let key = if kind == "array" { "items" } else { "values" };
                let Some(inner) = object.get(key) else { return refuse(format!("this {kind} needs `{key}`")) };
                let inner = self.parse(inner, namespace).map_err(|error| error.in_item(""))?;
                Ok(self.add(if kind == "array" { Shape::Array(inner) } else { Shape::Map(inner) }, object, &[key]))
            }
            name => self.by_name(name, object, namespace),
        }
    }

    /// Reserves a name for the next node.
    fn define(&mut self, object: &Object, enclosing: &str) -> Result<Name> {
        let Some(name) = object.get("name").and_then(Json::as_str) else {
            return refuse("a record, enum or fixed needs a `name`");
        };
        let full = match object.get("namespace") {
            Some(Json::String(namespace)) => names::qualify(name, namespace),
            None | Some(Json::Null) => names::qualify(name, enclosing),
            Some(_) => return refuse("`namespace` must be a string"),
        };
        names::check_full(&full)?;
        if primitive(&full).is_some() {
            return refuse(format!("`{full}` is a primitive type; choose another name"));
        }
        if self.named.insert(full.clone(), self.nodes.len()).is_some() {
            return refuse(format!("`{full}` is defined twice; refer to it by name the second time, or rename one"));
        }
        if self.is_borrowing {
            self.borrowed.insert(self.nodes.len());
        }
        let aliases = self.strings(object, "aliases")?;
        let aliases = aliases.iter().map(|alias| names::qualify(alias, names::split(&full).0)).collect();
        Ok(Name { full, aliases })
    }

    fn record(&mut self, object: &Object, namespace: &str) -> Result<NodeId> {
        let name = self.define(object, namespace)?;
        let Some(Json::Array(declared)) = object.get("fields") else {
            return refuse(format!("record `{}` needs a list of `fields`", name.full));
        };
        let shape = Shape::Record { name: name.clone(), fields: Vec::new() };
        let id = self.add(shape, object, &["name", "namespace", "aliases", "fields"]);
        if object["type"] == "error" {
            self.nodes[id].attributes.insert("type".to_owned(), "error".into());
        }
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        for field in declared {
            let (Some(field), Some(field_name)) = (field.as_object(), field["name"].as_str()) else {
                return refuse(format!("field {} of record `{}` needs a `name`", fields.len() + 1, name.full));
            };
            if !seen.insert(field_name) {
                return refuse(format!("record `{}` has two fields called `{field_name}`; rename one", name.full));
            }
            let field = self.field(field_name, field, names::split(&name.full).0);
            fields.push(field.map_err(|error| error.in_field(field_name))?);
        }
        self.nodes[id].shape = Shape::Record { name, fields };
        Ok(id)
    }

    fn field(&mut self, name: &str, object: &Object, namespace: &str) -> Result<AvroField> {
        self.count_parts(1)?;
        names::check("field name", name)?;
        let Some(ty) = object.get("type") else { return refuse("a field needs a `type`") };
        if let Some(order) = object.get("order")
            && !matches!(order.as_str().map(str::to_lowercase).as_deref(), Some("ascending" | "descending" | "ignore"))
        {
            return refuse("`order` must be ascending, descending or ignore");
        }
        Ok(AvroField {
            name: name.to_owned(),
            aliases: self.strings(object, "aliases")?,
            node: self.parse(ty, namespace)?,
            default: object.get("default").cloned(),
            attributes: attributes(object, &["name", "aliases", "default"]),
        })
    }

    fn enumeration(&mut self, object: &Object, namespace: &str) -> Result<NodeId> {
        let name = self.define(object, namespace)?;
        if !object.contains_key("symbols") {
            return refuse(format!("enum `{}` needs a list of `symbols`", name.full));
        }
        let symbols = self.strings(object, "symbols")?;
        let mut seen = HashSet::new();
        for symbol in &symbols {
            names::check("enum symbol", symbol)?;
            if !seen.insert(symbol) {
                return refuse(format!("enum `{}` lists `{symbol}` twice; remove one", name.full));
            }
        }
        let default = match object.get("default") {
            None | Some(Json::Null) => None,
            Some(Json::String(symbol)) if seen.contains(symbol) => Some(symbol.clone()),
            Some(_) => return refuse(format!("the default of enum `{}` must be one of its symbols", name.full)),
        };
        let shape = Shape::Enum { name, symbols, default };
        Ok(self.add(shape, object, &["name", "namespace", "aliases", "symbols", "default"]))
    }

    fn union(&mut self, declared: &[Json], namespace: &str) -> Result<NodeId> {
        let (mut branches, mut seen) = (Vec::new(), HashSet::new());
        for branch in declared {
            if branch.is_array() {
                return refuse("a union cannot hold a union; list all the branches in one");
            }
            let id = self.parse(branch, namespace)?;
            let name = self.nodes[id].shape.type_name();
            if !seen.insert(name.to_owned()) {
                return refuse(format!("the union holds `{name}` twice; remove one, or wrap it in a record"));
            }
            branches.push(id);
        }
        Ok(self.add(Shape::Union(branches), &Object::new(), &[]))
    }

    fn strings(&mut self, object: &Object, key: &str) -> Result<Vec<String>> {
        let Some(list) = object.get(key) else { return Ok(Vec::new()) };
        self.count_parts(list.as_array().map_or(0, Vec::len))?;
        let strings =
            list.as_array().and_then(|list| list.iter().map(|item| Some(item.as_str()?.to_owned())).collect());
        strings.ok_or_else(|| SchemaError::new(format!("`{key}` must be a list of strings")))
    }
}

fn attributes(object: &Object, structure: &[&str]) -> Object {
    let other = object.iter().filter(|(key, _)| *key != "type" && !structure.contains(&key.as_str()));
    other.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn primitive(name: &str) -> Option<Shape> {
    use Shape::{Boolean, Bytes, Double, Float, Int, Long, Null, String};
    [Null, Boolean, Int, Long, Float, Double, Bytes, String].into_iter().find(|shape| shape.type_name() == name)
}

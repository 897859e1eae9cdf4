//! Seeded histories of schemas, in which each version is a small edit of the one before.

use lockgate_schemas::avro::AvroSchema;
use serde_json::{Value, json};

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const FIELDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const SYMBOLS: [&str; 4] = ["RED", "GREEN", "BLUE", "GREY"];

pub struct Histories {
    state: u64,
    /// The named types of the history at hand, some of which may be gone or still open.
    names: Vec<String>,
}

impl Histories {
    pub fn new(seed: u64) -> Self {
        Self { state: seed, names: Vec::new() }
    }

    /// Two or three valid versions, oldest first.
    pub fn history(&mut self) -> Vec<AvroSchema> {
        let (length, mut versions) = (2 + self.below(2), Vec::<AvroSchema>::new());
        while versions.len() < length {
            let json = match versions.last() {
                Some(last) => (0..=self.below(2)).fold(last.json.clone(), |json, _| self.edited(json)),
                None => {
                    self.names.clear();
                    if self.below(4) == 0 { self.any(2) } else { self.record(3) }
                }
            };
            versions.extend(AvroSchema::from_json(json));
        }
        versions
    }

    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn new_name(&mut self) -> String {
        let name = format!("{}.T{}", self.pick(&["shop", "shop", "crm"]), self.names.len());
        self.names.push(name.clone());
        name
    }

    fn any(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 10 } else { 18 }) {
            0..6 => json!(self.pick(&PRIMITIVES)),
            6 => self.pick(&[
                json!({"type": "long", "logicalType": "timestamp-millis"}),
                json!({"type": "long", "logicalType": "timestamp-micros"}),
                json!({"type": "bytes", "scale": 2, "precision": 9, "logicalType": "decimal"}),
                json!({"type": "int"}),
            ]),
            7 => json!({"type": "enum", "name": self.new_name(), "symbols": SYMBOLS[..=self.below(3)]}),
            8 => json!({"type": "fixed", "name": self.new_name(), "size": 1 + self.below(2)}),
            9 if self.names.is_empty() => json!("string"),
            9 => json!(self.pick(&self.names.clone())),
            10 => json!({"type": "array", "items": self.any(depth - 1)}),
            11 => json!({"type": "map", "values": self.any(depth - 1), "owner": "me", "kind": "index"}),
            12 | 13 => json!(["null", self.any(depth - 1)]),
            14 => (0..=self.below(3)).map(|_| self.any(depth - 1)).collect(),
            _ => self.record(depth),
        }
    }

    fn record(&mut self, depth: usize) -> Value {
        let name = self.new_name();
        let fields: Value = FIELDS[..=self.below(3)].iter().map(|name| self.field(name, depth - 1)).collect();
        json!({"type": "record", "name": name, "doc": "A record", "fields": fields})
    }

    fn field(&mut self, name: &str, depth: usize) -> Value {
        let mut field = json!({"name": name, "type": self.any(depth)});
        if let Some(default) = default_of(&field["type"]).filter(|_| self.below(2) == 0) {
            field["default"] = default;
        }
        field
    }

    /// Changes one type, somewhere in `json`. The outcome may not be valid.
    fn edited(&mut self, mut json: Value) -> Value {
        if self.below(3) > 0 {
            let inner = match json["type"].as_str() {
                Some("array") => Some("/items".to_owned()),
                Some("map") => Some("/values".to_owned()),
                Some("record") => Some(format!("/fields/{}/type", self.below(3))),
                _ => json.is_array().then(|| format!("/{}", self.below(2))),
            };
            if let Some(inner) = inner.and_then(|pointer| json.pointer_mut(&pointer)) {
                *inner = self.edited(inner.take());
                return json;
            }
        }
        match (json["type"].as_str().unwrap_or_default(), self.below(10)) {
            ("record" | "enum" | "fixed", 0) => json["name"] = json!(self.new_name()),
            ("record" | "enum" | "fixed", 1) => {
                json["aliases"] = json!([json["name"], "Old"]);
                json["name"] = json!(self.new_name());
            }
            ("record" | "enum" | "fixed", 2) => {
                json["name"] = json!(json["name"].as_str().unwrap().replace("shop", "other"));
            }
            ("record", 3..9) => self.edit_fields(json["fields"].as_array_mut().unwrap()),
            ("enum", 3..6) => json["symbols"] = json!(SYMBOLS[self.below(2)..2 + self.below(3)]),
            ("enum", 6..9) => json["default"] = json["symbols"][0].clone(),
            ("fixed", 3..6) => json["size"] = json!(1 + self.below(3)),
            (_, 0..6) if json.is_array() => {
                let branches = json.as_array_mut().unwrap();
                match self.below(3) {
                    0 => branches.reverse(),
                    1 if branches.len() > 1 => _ = branches.pop(),
                    _ => branches.push(self.any(1)),
                }
            }
            (_, 6 | 7) if json.is_array() => return json[0].take(),
            (_, 0..6) => return self.any(0),
            (_, 6..9) => return json!([json, self.pick(&PRIMITIVES)]),
            _ => return self.any(2),
        }
        json
    }

    fn edit_fields(&mut self, fields: &mut Vec<Value>) {
        let (name, at) = (self.pick(&FIELDS), self.below(fields.len() + 1));
        match (self.below(7), fields.get_mut(at)) {
            (0, Some(_)) => _ = fields.remove(at),
            (1, Some(field)) if field.get("aliases").is_none() => field["name"] = json!(name),
            // Java's checker fails on a field that is its own alias.
            (2, Some(field)) if field["name"] != name => {
                (field["aliases"], field["name"]) = (json!(["z", field["name"]]), json!(name));
            }
            (3, Some(field)) => _ = field.as_object_mut().unwrap().shift_remove("default"),
            (4, Some(field)) => {
                (field["order"], field["doc"]) = (json!(self.pick(&["ascending", "ignore"])), json!(""))
            }
            _ => fields.insert(at, self.field(name, 1)),
        }
    }
}

fn default_of(ty: &Value) -> Option<Value> {
    Some(match ty.as_str().or(ty["type"].as_str()) {
        Some("null") => Value::Null,
        Some("boolean") => json!(true),
        Some("int" | "long") => json!(7),
        Some("float" | "double") => json!(1.5),
        Some("bytes" | "string") => json!("x"),
        Some("array") => json!([]),
        Some("map") => json!({}),
        Some("enum") => ty["symbols"][0].clone(),
        _ => return default_of(ty.get(0)?),
    })
}

//! The Avro types and names that a draft is made of.

use std::collections::HashSet;

use lockgate_schemas::avro::adjust_name;
use serde_json::{Value as Json, json};

/// A sink's column has room for this and a number.
const MAX_MADE_UP_NAME_BYTES: usize = 56;

pub fn logical(base: &str, name: &str) -> Json {
    json!({"type": base, "logicalType": name})
}

pub fn decimal(precision: u32, scale: u32) -> Json {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

/// A contract fills it with any part of a document, and sinks know it for JSON.
pub fn json_text() -> Json {
    json!({"type": "string", "connect.name": "io.debezium.data.Json"})
}

pub fn array(items: Json) -> Json {
    json!({"type": "array", "items": items})
}

/// The one branch, or a union of all. Null comes first, as a default of null requires.
pub fn either(nullable: bool, branches: impl IntoIterator<Item = Json>) -> Json {
    let mut all: Vec<Json> = nullable.then(|| json!("null")).into_iter().chain(branches).collect();
    if all.len() == 1 { all.remove(0) } else { all.into() }
}

pub fn field(name: &str, ty: Json) -> Json {
    let is_optional = ty[0] == "null";
    let mut field = json!({"name": name, "type": ty});
    if is_optional {
        field["default"] = Json::Null;
    }
    field
}

pub fn is_name(name: &str) -> bool {
    adjust_name(name) == name
}

/// Names that differ by more than their case, since sinks fold it.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// One for each of a record's fields. A name that Avro can hold never changes.
    pub fn of_fields(originals: &[&str]) -> Vec<String> {
        let mut names = Self(originals.iter().filter(|name| is_name(name)).map(|name| name.to_lowercase()).collect());
        let name = |original: &&str| match original.split_at_checked(1) {
            _ if is_name(original) => (*original).to_owned(),
            Some(("+", rest)) => names.claim(&format!("plus_{rest}")),
            Some(("-", rest)) => names.claim(&format!("minus_{rest}")),
            _ => names.claim(original),
        };
        originals.iter().map(name).collect()
    }

    /// `Address` for the field `address`, or else `OrderAddress` inside the record `Order`.
    pub fn of_record(&mut self, parent: &str, field: &str) -> String {
        let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
        let words = field.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let own: String = words.map(capitalised).collect();
        match own.as_str() {
            "" => self.claim(&format!("{parent}Record")),
            _ if self.0.contains(&own.to_lowercase()) => self.claim(&format!("{parent}{own}")),
            _ => self.claim(&own),
        }
    }

    fn claim(&mut self, wanted: &str) -> String {
        let mut stem = adjust_name(wanted);
        stem.truncate(MAX_MADE_UP_NAME_BYTES);
        let mut candidates = [stem.clone()].into_iter().chain((2_u32..).map(|number| format!("{stem}_{number}")));
        candidates.find(|name| self.0.insert(name.to_lowercase())).expect("numbers outlast names")
    }
}

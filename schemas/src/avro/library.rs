//! Schemas that use named types from other documents.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use serde_json::{Map, Value as Json};

use super::{AvroSchema, names};

/// The named types that some documents define, at any depth. A definition is checked when it is used.
#[derive(Default)]
pub struct Library<'a> {
    pub(super) types: HashMap<String, Definition<'a>>,
}

pub(super) struct Definition<'a> {
    pub object: &'a Map<String, Json>,
    /// What messages call the document.
    pub origin: &'a str,
    /// A document that gives the name another meaning.
    pub rival: Option<&'a str>,
}

/// A schema that was read with a [`Library`].
pub struct Linked {
    /// Its `json` stands alone: each borrowed type is spelled out at its first use.
    pub schema: AvroSchema,
    /// The document as Confluent normalizes it, with borrowed types by name.
    pub normalized: Json,
    /// The documents that it borrows from.
    pub origins: Vec<String>,
}

impl<'a> Library<'a> {
    pub fn add(&mut self, origin: &'a str, document: &'a Json) {
        let mut pending = vec![(document, Rc::<str>::default())];
        while let Some((json, mut namespace)) = pending.pop() {
            let inner: Vec<&Json> = match json {
                Json::Array(branches) => branches.iter().collect(),
                Json::Object(object) => {
                    if let Some(full) = defined_name(object, &namespace) {
                        namespace = names::split(&full).0.into();
                        self.define(full, object, origin);
                    }
                    match json["type"].as_str() {
                        Some("array") => vec![&json["items"]],
                        Some("map") => vec![&json["values"]],
                        Some("record" | "error") => {
                            json["fields"].as_array().into_iter().flatten().map(|field| &field["type"]).collect()
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            pending.extend(inner.into_iter().filter(|json| !json.is_string()).map(|json| (json, namespace.clone())));
        }
    }

    fn define(&mut self, full: String, object: &'a Map<String, Json>, origin: &'a str) {
        match self.types.entry(full) {
            Entry::Vacant(free) => _ = free.insert(Definition { object, origin, rival: None }),
            Entry::Occupied(mut first) if first.get().object != object => first.get_mut().rival = Some(origin),
            Entry::Occupied(_) => {}
        }
    }
}

/// The full name that `object` defines, if it is a named type with a valid name.
pub(super) fn defined_name(object: &Map<String, Json>, enclosing: &str) -> Option<String> {
    let text = |key| object.get(key).and_then(Json::as_str);
    text("type").filter(|kind| matches!(*kind, "record" | "error" | "enum" | "fixed"))?;
    let full = names::qualify(text("name")?, text("namespace").unwrap_or(enclosing));
    names::check_full(&full).is_ok().then_some(full)
}

//! Remembers whose documents each collection holds, since a topic may merge several collections or
//! tables, and the drop of one must not take the documents of the others.
//!
//! What must hold: an origin is in the sink's memo before the offsets pass its first document.

use std::collections::HashMap;

use lockgate_connector::{Error, Result};
use serde_json::{Value as Json, json};

use crate::sink::write::Namespace;

/// It bounds the memo. The collections after these are never emptied.
const MAX_COLLECTIONS: usize = 10_000;
/// No database has longer names.
const MAX_NAME_BYTES: usize = 255;

/// A topic, and the database, schema and name that its event gives; those that it lacks are empty.
pub type Origin<'a> = [&'a str; 4];

pub struct Origins {
    /// Two are enough to tell that a collection is shared.
    known: HashMap<Namespace, Vec<[String; 4]>>,
    is_changed: bool,
}

impl Origins {
    /// Joins what each task has noted.
    pub fn read(memos: Vec<Json>) -> Result<Self> {
        let malformed = |_| {
            Error::Fatal(
                "the stored list of what the collections hold is malformed; give the connector a new name".into(),
            )
        };
        let mut all = Self { known: HashMap::new(), is_changed: false };
        for memo in memos {
            let entries: Vec<(String, String, Vec<[String; 4]>)> = serde_json::from_value(memo).map_err(malformed)?;
            for (database, collection, origins) in entries {
                let namespace = Namespace { database: database.into(), collection: collection.into() };
                origins.iter().for_each(|origin| all.note(&namespace, origin.each_ref().map(String::as_str)));
            }
        }
        Ok(Self { is_changed: false, ..all })
    }

    pub fn take_memo(&mut self) -> Option<Json> {
        let entry = |(name, origins): (&Namespace, &Vec<_>)| json!([&*name.database, &*name.collection, origins]);
        std::mem::take(&mut self.is_changed).then(|| self.known.iter().map(entry).collect())
    }

    pub(super) fn note(&mut self, namespace: &Namespace, origin: Origin) {
        let is_new = match self.known.get(namespace).map(Vec::as_slice) {
            None => self.known.len() < MAX_COLLECTIONS,
            Some([only]) => *only != origin,
            Some(_) => false,
        };
        if is_new {
            let owned = origin.map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned());
            self.known.entry(namespace.clone()).or_default().push(owned);
            self.is_changed = true;
        }
    }

    pub(super) fn holder(&self, origin: Origin) -> Option<&Namespace> {
        self.known.iter().find(|(_, origins)| origins.iter().any(|other| *other == origin)).map(|(name, _)| name)
    }

    /// Why the end of `origin` must not empty the collection, if it may hold the documents of another.
    pub(super) fn rival(&self, namespace: &Namespace, origin: Origin) -> Option<String> {
        let Some(origins) = self.known.get(namespace) else {
            return (self.known.len() >= MAX_COLLECTIONS).then(|| {
                format!(
                    "the sink has written to over {MAX_COLLECTIONS} collections, and cannot tell what {namespace} holds"
                )
            });
        };
        let [topic, names @ ..] = origins.iter().find(|other| **other != origin)?;
        let names: Vec<_> = names.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
        let name = if names.is_empty() { "another source".to_owned() } else { names.join(".") };
        Some(format!("{namespace} also holds the documents of {name}, from topic {topic}"))
    }
}

//! Schemas that take named types from versions of other subjects.

use std::collections::{HashSet, VecDeque};

use lockgate_schemas::avro::{AvroSchema, Library, Linked};
use serde::{Deserialize, Serialize};

/// How many schemas one may refer to, directly or not. Their texts count towards its size.
const MAX_REFERENCES: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub subject: String,
    /// In a request, -1 stands for the latest.
    pub version: i32,
    pub name: String,
}

/// A schema as registries keep and exchange it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub schema: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
}

/// Gathers all that a schema refers to: fetch each [`Self::wanted`] reference, and [`Self::add`] it.
pub(crate) struct Gathering {
    pending: VecDeque<Reference>,
    /// A name is resolved once, by the reference that is nearest to the schema. That ends cycles too.
    names: HashSet<String>,
    texts: Vec<(String, String)>,
    bytes: usize,
}

impl Gathering {
    pub fn new(source: &Source) -> Self {
        let pending = source.references.iter().cloned().collect();
        Self { pending, names: HashSet::new(), texts: Vec::new(), bytes: source.schema.len() }
    }

    pub fn wanted(&mut self) -> Option<Reference> {
        std::iter::from_fn(|| self.pending.pop_front()).find(|reference| self.names.insert(reference.name.clone()))
    }

    pub fn add(&mut self, reference: &Reference, source: &Source) -> Result<(), String> {
        self.bytes += source.schema.len();
        if self.texts.len() == MAX_REFERENCES || self.bytes > AvroSchema::MAX_TEXT_BYTES {
            return Err(format!(
                "a schema may refer to {MAX_REFERENCES} others, with {} bytes in all",
                AvroSchema::MAX_TEXT_BYTES
            ));
        }
        self.pending.extend(source.references.iter().cloned());
        self.texts.push((reference.to_string(), source.schema.clone()));
        Ok(())
    }

    pub fn link(self, source: &Source) -> Result<Linked, String> {
        let read = |text: &str| AvroSchema::read_json(text).map_err(|error| error.to_string());
        let documents = self.texts.iter().map(|(_, text)| read(text)).collect::<Result<Vec<_>, _>>()?;
        let mut library = Library::default();
        self.texts.iter().zip(&documents).for_each(|((origin, _), document)| library.add(origin, document));
        AvroSchema::link(read(&source.schema)?, &library).map_err(|error| error.to_string())
    }
}

impl Source {
    pub fn of(schema: &AvroSchema) -> Self {
        Self { schema: schema.json.to_string(), references: Vec::new() }
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "version {} of subject {}", self.version, self.subject)
    }
}

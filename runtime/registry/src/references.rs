//! Schemas that take named types from versions of other subjects.

use std::collections::{HashSet, VecDeque};

use lockgate_schemas::avro::{AvroSchema, Library, Linked};
use serde::{Deserialize, Serialize};

/// How many schemas one may refer to, directly or not. They count towards its size.
const MAX_REFERENCES: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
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
    /// A version is fetched once, under however many names.
    versions: HashSet<(String, i32)>,
    texts: Vec<(String, String)>,
    /// Of the texts, and of all references.
    bytes: usize,
}

impl Gathering {
    pub fn new(source: &Source) -> Result<Self, String> {
        let (pending, names, versions, texts, bytes) = Default::default();
        let mut gathering = Self { pending, names, versions, texts, bytes };
        gathering.want(&source.references)?;
        Ok(gathering)
    }

    pub fn wanted(&mut self) -> Option<Reference> {
        self.pending.pop_front()
    }

    pub fn add(&mut self, reference: &Reference, source: &Source) -> Result<(), String> {
        self.bytes += source.schema.len();
        self.want(&source.references)?;
        self.texts.push((reference.to_string(), source.schema.clone()));
        Ok(())
    }

    fn want(&mut self, references: &[Reference]) -> Result<(), String> {
        check_count(references.len())?;
        self.bytes += references.iter().map(|to| to.name.len() + to.subject.len()).sum::<usize>();
        check_size(self.bytes)?;
        for to in references {
            if self.names.insert(to.name.clone()) && self.versions.insert((to.subject.clone(), to.version)) {
                self.pending.push_back(to.clone());
            }
        }
        check_count(self.versions.len())
    }

    pub fn link(&self, source: &Source) -> Result<Linked, String> {
        check_size(self.bytes + source.schema.len())?;
        let read = |text: &str| AvroSchema::read_json(text).map_err(|error| error.to_string());
        let documents = self.texts.iter().map(|(_, text)| read(text)).collect::<Result<Vec<_>, _>>()?;
        let mut library = Library::default();
        self.texts.iter().zip(&documents).for_each(|((origin, _), document)| library.add(origin, document));
        AvroSchema::link(read(&source.schema)?, &library).map_err(|error| error.to_string())
    }
}

pub(crate) fn check_count(references: usize) -> Result<(), String> {
    if references > MAX_REFERENCES {
        return Err(format!("a schema may have {MAX_REFERENCES} references, direct or not; list only those it needs"));
    }
    Ok(())
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > AvroSchema::MAX_TEXT_BYTES {
        return Err(format!(
            "as it is stored, and with all that it refers to, the schema has over {} bytes; make it smaller",
            AvroSchema::MAX_TEXT_BYTES
        ));
    }
    Ok(())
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

//! What the built-in registry knows, in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lockgate_schemas::avro::{AvroSchema, Compatibility};

use super::refusal::{Code, Refusal};

/// Equal for schemas that differ only in whitespace and the order of keys. Unlike Avro's Parsing
/// Canonical Form it keeps defaults, logical types and attributes, which decide what values mean.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity(String);

impl Identity {
    pub fn of(schema: &AvroSchema) -> Self {
        let mut json = schema.json.clone();
        json.sort_all_objects();
        Self(json.to_string())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Version {
    pub number: u32,
    pub id: u32,
    pub schema: Arc<AvroSchema>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    schemas: BTreeMap<u32, Arc<AvroSchema>>,
    ids: HashMap<Identity, u32>,
    /// Each subject's schema ids by version; never empty.
    subjects: BTreeMap<String, BTreeMap<u32, u32>>,
    /// By subject; the global level is under `None`.
    levels: HashMap<Option<String>, Compatibility>,
}

impl Catalog {
    pub(super) fn add(&mut self, subject: &str, version: Version) {
        self.schemas.entry(version.id).or_insert_with(|| {
            self.ids.entry(Identity::of(&version.schema)).or_insert(version.id);
            version.schema
        });
        self.subjects.entry(subject.to_owned()).or_default().insert(version.number, version.id);
    }

    pub(super) fn set_level(&mut self, subject: Option<String>, level: Option<Compatibility>) {
        match level {
            Some(level) => self.levels.insert(subject, level),
            None => self.levels.remove(&subject),
        };
    }

    pub fn highest_id(&self) -> u32 {
        self.schemas.last_key_value().map_or(0, |(id, _)| *id)
    }

    pub fn id_of(&self, identity: &Identity) -> Option<u32> {
        self.ids.get(identity).copied()
    }

    pub fn schema(&self, id: u32) -> Option<Arc<AvroSchema>> {
        self.schemas.get(&id).cloned()
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.subjects.keys().map(String::as_str)
    }

    /// Each subject and version that has this schema.
    pub fn uses(&self, id: u32) -> impl Iterator<Item = (&str, u32)> {
        self.subjects.iter().flat_map(move |(subject, versions)| {
            versions.iter().filter(move |(_, used)| **used == id).map(|(number, _)| (subject.as_str(), *number))
        })
    }

    /// Oldest first.
    pub fn versions(&self, subject: &str) -> Result<impl DoubleEndedIterator<Item = Version>, Refusal> {
        let versions = self.subjects.get(subject);
        let versions = versions.ok_or_else(|| Code::SubjectNotFound.because(format!("subject {subject} not found")))?;
        Ok(versions.iter().map(|(&number, &id)| Version { number, id, schema: self.schemas[&id].clone() }))
    }

    /// Oldest first; empty for an unknown subject.
    pub fn history(&self, subject: &str) -> Vec<Arc<AvroSchema>> {
        self.versions(subject).into_iter().flatten().map(|version| version.schema).collect()
    }

    /// The latest, if `number` is `None`.
    pub fn version(&self, subject: &str, number: Option<u32>) -> Result<Version, Refusal> {
        let found = self.versions(subject)?.rfind(|version| number.is_none_or(|number| version.number == number));
        found.ok_or_else(|| Code::VersionNotFound.because(format!("subject {subject} has no such version")))
    }

    pub fn look_up(&self, subject: &str, identity: &Identity) -> Result<Version, Refusal> {
        let id = self.id_of(identity);
        let found = self.versions(subject)?.find(|version| Some(version.id) == id);
        found.ok_or_else(|| Code::SchemaNotFound.because(format!("subject {subject} has no such schema")))
    }

    /// The level that was set for a subject, or globally for `None`.
    pub fn own_level(&self, subject: Option<&str>) -> Option<Compatibility> {
        self.levels.get(&subject.map(str::to_owned)).copied()
    }

    /// The level in force.
    pub fn level(&self, subject: Option<&str>) -> Compatibility {
        self.own_level(subject).or_else(|| self.own_level(None)).unwrap_or(Compatibility::Backward)
    }
}

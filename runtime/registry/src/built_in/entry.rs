//! A schema with all that the registry derives from it.

use std::sync::Arc;

use lockgate_schemas::avro::AvroSchema;
use md5::{Digest, Md5};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::Refusal;
use crate::references::{Gathering, Reference, Source};

pub(crate) struct Entry {
    pub source: Source,
    /// Kept only if it has references: parsed, a schema takes some thirty times the room of its text.
    linked: Option<Arc<AvroSchema>>,
    pub guid: Uuid,
    /// Equal for schemas that differ only in spelling.
    pub identity: Arc<str>,
}

/// Which text of a schema is kept.
#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    /// Byte for byte, so that its GUID stays.
    Given,
    Compact,
    Normalized,
}

impl Entry {
    pub fn of(schema: &AvroSchema) -> Result<Self, Refusal> {
        let source = Source::of(schema);
        let entry = Gathering::new(&source).and_then(|none| Self::read(source, none, Spelling::Given));
        entry.map_err(Refusal::invalid_schema)
    }

    /// It is made from the text that is kept, as at every start, so what is accepted can be loaded.
    pub fn read(mut source: Source, references: Gathering, spelling: Spelling) -> Result<Self, String> {
        source.schema = match spelling {
            Spelling::Given => source.schema,
            Spelling::Compact => AvroSchema::read_json(&source.schema).map_err(|error| error.to_string())?.to_string(),
            Spelling::Normalized => references.link(&source)?.normalized.to_string(),
        };
        let linked = references.link(&source)?;
        Ok(Self::new(source, linked.schema, &linked.normalized))
    }

    fn new(source: Source, schema: AvroSchema, normalized: &Json) -> Self {
        let mut references = source.references.clone();
        references.sort_unstable();
        // Of two references with one name the first counts, so the outcome is part of the identity.
        let outcome = (!references.is_empty()).then(|| schema.normalized());
        let identity = format!("{normalized}{}", json!([references, outcome])).into();
        Self { guid: guid(&source), source, linked: outcome.map(|_| Arc::new(schema)), identity }
    }

    /// With the types of its references spelled out.
    pub fn schema(&self) -> Arc<AvroSchema> {
        let parse = || Arc::new(AvroSchema::parse(&self.source.schema).expect("this text was accepted before"));
        self.linked.clone().unwrap_or_else(parse)
    }

    /// What is kept of a schema that was deleted for good, to know it again.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.identity)
    }
}

pub(crate) fn fingerprint(text: &str) -> String {
    Uuid::from_bytes(Md5::digest(text).into()).simple().to_string()
}

/// Confluent's: records that name their schema by it stay readable after a move.
fn guid(source: &Source) -> Uuid {
    let mut hash = Md5::new_with_prefix(&source.schema);
    for Reference { name, subject, version } in &source.references {
        [name.as_bytes(), subject.as_bytes(), &version.to_be_bytes()].into_iter().for_each(|part| hash.update(part));
    }
    Uuid::from_bytes(hash.finalize().into())
}

//! The registry's entries in the log's state.

use std::sync::Arc;

use lockgate_log::Log;
use lockgate_schemas::avro::{AvroSchema, Compatibility};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::{Catalog, Version};
use super::refusal::{Code, Refusal};

const PREFIX: &str = "schemas/";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// It repeats the schema, so that a registration is one write.
    Version {
        subject: String,
        number: u32,
        id: u32,
        schema: String,
    },
    Level {
        subject: Option<String>,
        level: Compatibility,
    },
}

#[derive(Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    entry: serde_json::Value,
}

pub(super) struct Write {
    pub key: String,
    pub value: Option<String>,
}

impl Write {
    /// The id is in the key, so no write can replace one schema with another.
    pub fn version(subject: &str, version: &Version) -> Self {
        let Version { number, id, ref schema } = *version;
        let entry = Entry::Version { subject: subject.to_owned(), number, id, schema: schema.json.to_string() };
        Self::new(&format!("versions/{id:010}/{subject}"), Some(entry))
    }

    pub fn level(subject: Option<&str>, level: Option<Compatibility>) -> Self {
        let entry = level.map(|level| Entry::Level { subject: subject.map(str::to_owned), level });
        Self::new(&format!("levels/{}", subject.unwrap_or_default()), entry)
    }

    fn new(key: &str, entry: Option<Entry>) -> Self {
        let value = entry.map(|entry| json!({"format": FORMAT, "entry": entry}).to_string());
        Self { key: format!("{PREFIX}{key}"), value }
    }
}

pub(super) async fn load(log: &dyn Log) -> Result<Catalog, Refusal> {
    let mut catalog = Catalog::default();
    for (key, value) in log.load_state(PREFIX).await? {
        restore(&mut catalog, &value)
            .map_err(|cause| Code::StoreFailed.because(format!("cannot read the stored entry {key}: {cause}")))?;
    }
    Ok(catalog)
}

fn restore(catalog: &mut Catalog, value: &str) -> Result<(), Box<dyn std::error::Error>> {
    let Stored { format, entry } = serde_json::from_str(value)?;
    if format > FORMAT {
        return Err(format!("it has format {format}, and this release reads up to {FORMAT}; upgrade Lockgate").into());
    }
    match serde_json::from_value(entry)? {
        Entry::Version { subject, number, id, schema } => {
            let schema = match catalog.schema(id) {
                Some(known) => known,
                None => Arc::new(AvroSchema::parse(&schema)?),
            };
            catalog.add(&subject, Version { number, id, schema });
        }
        Entry::Level { subject, level } => catalog.set_level(subject, Some(level)),
    }
    Ok(())
}

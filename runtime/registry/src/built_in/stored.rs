//! The registry's records in the log's state.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lockgate_log::Log;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::{Catalog, Scope, Version};
use super::entry::{Entry, Spelling};
use super::refusal::{Code, Refusal};
use super::settings::Settings;
use crate::references::{Gathering, Source};

pub(super) const PREFIX: &str = "schemas/";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    /// It repeats the schema, so that a registration is one write.
    Version {
        subject: String,
        number: u32,
        id: u32,
        deleted: bool,
        source: Source,
    },
    /// Takes the place of a version that is deleted for good, and keeps its id spent.
    Erased {
        id: u32,
        fingerprint: String,
    },
    Settings {
        subject: String,
        settings: Settings,
    },
}

pub(super) enum Change {
    Put(Version),
    Erase(Version),
    Set(String, Settings),
}

/// It has the id, so no write can replace one schema with another.
fn version_key(version: &Version) -> String {
    format!("{PREFIX}versions/{:010}/{}/{}", version.id, version.number, version.subject)
}

impl Change {
    pub fn to_write(&self) -> (String, Option<String>) {
        let (key, record) = match self {
            Self::Put(version @ Version { number, id, deleted, .. }) => {
                let (subject, source) = (version.subject.to_string(), version.entry.source.clone());
                (
                    version_key(version),
                    Some(Record::Version { subject, number: *number, id: *id, deleted: *deleted, source }),
                )
            }
            Self::Erase(version) => (
                version_key(version),
                Some(Record::Erased { id: version.id, fingerprint: version.entry.fingerprint() }),
            ),
            Self::Set(subject, settings) => {
                let record = Record::Settings { subject: subject.clone(), settings: settings.clone() };
                (format!("{PREFIX}settings/{subject}"), Some(record).filter(|_| *settings != Settings::default()))
            }
        };
        (key, record.map(|record| to_text(&record)))
    }

    pub fn apply(self, catalog: &mut Catalog) {
        match self {
            Self::Put(version) => catalog.put(version),
            Self::Erase(version) => catalog.erase(&version),
            Self::Set(subject, settings) => catalog.set(&subject, settings),
        }
    }
}

pub(super) fn to_text(entry: &impl Serialize) -> String {
    json!({"format": FORMAT, "entry": entry}).to_string()
}

pub(super) fn from_text<T: DeserializeOwned>(key: &str, text: &str) -> Result<T, Refusal> {
    #[derive(Deserialize)]
    struct Stored {
        format: u32,
        #[serde(default)]
        entry: serde_json::Value,
    }
    let Stored { format, entry } = serde_json::from_str(text).map_err(|cause| unreadable(key, cause))?;
    if format > FORMAT {
        let cause = format!("it has format {format}, and this release reads up to {FORMAT}; upgrade Lockgate");
        return Err(unreadable(key, cause));
    }
    serde_json::from_value(entry).map_err(|cause| unreadable(key, cause))
}

fn unreadable(key: &str, cause: impl std::fmt::Display) -> Refusal {
    Code::StoreFailed.because(format!("cannot read the stored entry {key}: {cause}"))
}

pub(super) async fn load(log: &dyn Log) -> Result<Catalog, Refusal> {
    let mut catalog = Catalog::default();
    apply(&mut catalog, log.load_state(PREFIX).await?.into_iter().map(|(key, text)| (key, Some(text))).collect())?;
    Ok(catalog)
}

/// Brings `catalog` in line with the present values of some keys.
pub(super) fn apply(catalog: &mut Catalog, entries: BTreeMap<String, Option<String>>) -> Result<(), Refusal> {
    let mut versions = HashMap::new();
    for (key, text) in entries {
        let Some(text) = text else {
            // Only settings are ever removed.
            if let Some(subject) = key.strip_prefix(PREFIX).and_then(|key| key.strip_prefix("settings/")) {
                catalog.set(subject, Settings::default());
            }
            continue;
        };
        match from_text(&key, &text)? {
            Record::Version { subject, number, id, deleted, source } => {
                versions.insert((subject, number), (key, id, deleted, source));
            }
            Record::Erased { id, fingerprint } => {
                let erased = catalog.uses(id, Scope::All).find(|version| version_key(version) == key).cloned();
                erased.inspect(|version| catalog.erase(version));
                catalog.note_erased(id, fingerprint);
            }
            Record::Settings { subject, settings } => catalog.set(&subject, settings),
        }
    }
    let read = |source: &Source, catalog: &Catalog| {
        let mut gathering = Gathering::new(source)?;
        while let Some(reference) = gathering.wanted() {
            let (subject, number) = (&reference.subject, reference.version.unsigned_abs());
            let known = || Some(catalog.version(subject, Some(number), Scope::All).ok()?.entry.source.clone());
            let found = versions.get(&(subject.clone(), number)).map(|(.., source)| source.clone()).or_else(known);
            gathering.add(&reference, &found.ok_or_else(|| format!("{reference} is missing"))?)?;
        }
        Entry::read(source.clone(), gathering, Spelling::Given)
    };
    for ((subject, number), (key, id, deleted, source)) in &versions {
        let entry = match catalog.entry(*id) {
            Some(known) => known,
            None => Arc::new(read(source, catalog).map_err(|cause| unreadable(key, cause))?),
        };
        catalog.put(Version { subject: subject.as_str().into(), number: *number, id: *id, entry, deleted: *deleted });
    }
    Ok(())
}

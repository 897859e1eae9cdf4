//! What the built-in registry knows, in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lockgate_schemas::avro::Compatibility;
use uuid::Uuid;

use super::entry::Entry;
use super::refusal::{Code, Refusal};
use super::settings::{Mode, Settings, SubjectConfig};
use crate::references::{Gathering, Source};

#[derive(Clone)]
pub(crate) struct Version {
    pub subject: Arc<str>,
    pub number: u32,
    pub id: u32,
    pub entry: Arc<Entry>,
    /// Softly: its id still resolves.
    pub deleted: bool,
}

/// Which versions a request sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Live,
    All,
    Deleted,
}

impl Scope {
    pub fn holds(self, version: &Version) -> bool {
        self == Self::All || version.deleted == (self == Self::Deleted)
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    /// The schemas that some version has, deleted softly or not at all.
    entries: BTreeMap<u32, Arc<Entry>>,
    /// The fingerprints of the ids that lost a version for good.
    erased: BTreeMap<u32, String>,
    /// An import can give one schema several ids.
    by_identity: HashMap<Arc<str>, BTreeSet<u32>>,
    by_guid: BTreeSet<(Uuid, u32)>,
    /// None is empty.
    subjects: BTreeMap<Arc<str>, BTreeMap<u32, Version>>,
    /// The global ones are under the empty name.
    settings: HashMap<String, Settings>,
}

impl Catalog {
    pub(super) fn put(&mut self, version: Version) {
        self.by_identity.entry(version.entry.identity.clone()).or_default().insert(version.id);
        self.by_guid.insert((version.entry.guid, version.id));
        self.entries.insert(version.id, version.entry.clone());
        self.subjects.entry(version.subject.clone()).or_default().insert(version.number, version);
    }

    pub(super) fn erase(&mut self, version: &Version) {
        if let Some(versions) = self.subjects.get_mut(&version.subject) {
            versions.remove(&version.number);
            if versions.is_empty() {
                self.subjects.remove(&version.subject);
            }
        }
        self.note_erased(version.id, version.entry.fingerprint());
        if self.uses(version.id, Scope::All).next().is_none() {
            self.entries.remove(&version.id);
            self.by_guid.remove(&(version.entry.guid, version.id));
            self.by_identity.retain(|_, ids| !ids.remove(&version.id) || !ids.is_empty());
        }
    }

    pub(super) fn note_erased(&mut self, id: u32, fingerprint: String) {
        self.erased.insert(id, fingerprint);
    }

    pub(super) fn set(&mut self, subject: &str, settings: Settings) {
        match settings == Settings::default() {
            true => self.settings.remove(subject),
            false => self.settings.insert(subject.to_owned(), settings),
        };
    }

    pub fn highest_id(&self) -> u32 {
        self.entries.keys().next_back().max(self.erased.keys().next_back()).copied().unwrap_or(0)
    }

    /// The id that this schema has, or had.
    pub fn id_of(&self, entry: &Entry) -> Option<u32> {
        self.by_identity.get(&entry.identity).and_then(|ids| ids.first().copied()).or_else(|| {
            let fingerprint = entry.fingerprint();
            self.erased.iter().find(|(_, erased)| **erased == fingerprint).map(|(id, _)| *id)
        })
    }

    /// Whether `id` means, or meant, another schema.
    pub fn is_taken(&self, id: u32, entry: &Entry) -> bool {
        match self.entries.get(&id) {
            Some(known) => known.identity != entry.identity,
            None => self.erased.get(&id).is_some_and(|erased| *erased != entry.fingerprint()),
        }
    }

    pub fn entry(&self, id: u32) -> Option<Arc<Entry>> {
        self.entries.get(&id).cloned()
    }

    pub fn id_of_guid(&self, guid: Uuid) -> Option<u32> {
        self.by_guid.range((guid, 0)..=(guid, u32::MAX)).next().map(|(_, id)| *id)
    }

    /// By subject, and then oldest first.
    pub fn all_versions(&self, scope: Scope) -> impl Iterator<Item = &Version> {
        self.subjects.values().flat_map(BTreeMap::values).filter(move |version| scope.holds(version))
    }

    /// A subject counts as deleted once all its versions are.
    pub fn subjects(&self, scope: Scope) -> impl Iterator<Item = &str> {
        let newest = self.subjects.values().filter_map(|all| all.values().rev().min_by_key(|version| version.deleted));
        newest.filter(move |version| scope.holds(version)).map(|version| &*version.subject)
    }

    pub fn uses(&self, id: u32, scope: Scope) -> impl Iterator<Item = &Version> {
        self.all_versions(scope).filter(move |version| version.id == id)
    }

    /// The versions whose schemas refer to `target`.
    pub fn referrers<'a>(&'a self, target: &'a Version, scope: Scope) -> impl Iterator<Item = &'a Version> {
        self.all_versions(scope).filter(|version| {
            let mut references = version.entry.source.references.iter();
            references.any(|to| to.version.unsigned_abs() == target.number && *to.subject == *target.subject)
        })
    }

    /// Oldest first; none for an unknown subject.
    pub fn versions(&self, subject: &str, scope: Scope) -> impl DoubleEndedIterator<Item = &Version> + use<'_> {
        self.subjects.get(subject).into_iter().flat_map(BTreeMap::values).filter(move |version| scope.holds(version))
    }

    pub fn require(&self, subject: &str, scope: Scope) -> Result<(), Refusal> {
        let missing = || Code::SubjectNotFound.because(format!("subject {subject} not found"));
        self.versions(subject, scope).next().map(drop).ok_or_else(missing)
    }

    /// The live schemas, oldest first.
    pub fn history(&self, subject: &str) -> Vec<Arc<Entry>> {
        self.versions(subject, Scope::Live).map(|version| version.entry.clone()).collect()
    }

    /// The latest, if `number` is `None`.
    pub fn version(&self, subject: &str, number: Option<u32>, scope: Scope) -> Result<Version, Refusal> {
        self.require(subject, scope)?;
        let found = self.versions(subject, scope).rfind(|version| number.is_none_or(|number| version.number == number));
        found.cloned().ok_or_else(|| Code::VersionNotFound.because(format!("subject {subject} has no such version")))
    }

    /// A live version comes before a deleted one, and the very text before another spelling.
    pub fn look_up(&self, subject: &str, entry: &Entry, scope: Scope) -> Result<Version, Refusal> {
        self.require(subject, scope)?;
        let equal = self.versions(subject, scope).filter(|version| version.entry.identity == entry.identity);
        let best = equal.max_by_key(|version| (!version.deleted, version.entry.guid == entry.guid));
        best.cloned().ok_or_else(|| Code::SchemaNotFound.because(format!("subject {subject} has no such schema")))
    }

    pub fn gather(&self, source: &Source) -> Result<Gathering, Refusal> {
        let mut gathering = Gathering::new(source).map_err(Refusal::invalid_schema)?;
        while let Some(reference) = gathering.wanted() {
            let number = u32::try_from(reference.version).unwrap_or(0);
            let found = self.version(&reference.subject, Some(number), Scope::All);
            let found = found.map_err(|_| Refusal::missing_reference(&reference))?;
            gathering.add(&reference, &found.entry.source).map_err(Refusal::invalid_schema)?;
        }
        Ok(gathering)
    }

    /// What was set for a subject, or globally for the empty name.
    pub fn own_settings(&self, subject: &str) -> Settings {
        self.settings.get(subject).cloned().unwrap_or_default()
    }

    /// The config in force.
    pub fn config(&self, subject: &str) -> SubjectConfig {
        self.own_settings(subject).config.or(&self.own_settings("").config)
    }

    pub fn level(&self, subject: &str) -> Compatibility {
        self.config(subject).compatibility.unwrap_or(Compatibility::Backward)
    }

    /// The mode in force.
    pub fn mode(&self, subject: &str) -> Mode {
        match self.own_settings("").mode {
            Some(Mode::ReadOnlyOverride) => Mode::ReadOnlyOverride,
            global => self.own_settings(subject).mode.or(global).unwrap_or(Mode::ReadWrite),
        }
    }

    pub fn require_mode(&self, subject: &str, allowed: &[Mode]) -> Result<(), Refusal> {
        let mode = self.mode(subject);
        if allowed.contains(&mode) { Ok(()) } else { Err(Refusal::wrong_mode(subject, mode, allowed[0])) }
    }

    /// The subject's own name, and those that stand for it.
    pub fn names_of(&self, subject: &str) -> Vec<String> {
        let aliases = self.settings.iter().filter(|(_, settings)| settings.config.alias.as_deref() == Some(subject));
        [subject.to_owned()].into_iter().chain(aliases.map(|(name, _)| name.clone())).collect()
    }

    /// The subject that `name` stands for. An alias is followed once.
    pub fn resolve(&self, name: &str) -> String {
        self.own_settings(name).config.alias.unwrap_or_else(|| name.to_owned())
    }
}

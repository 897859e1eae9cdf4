//! Which collections the settings capture, and what the outputs want of each.

use std::fmt;
use std::sync::Arc;

use lockgate_connector::Needs;
use lockgate_schemas::Table;
use mongodb::bson::Document;

use super::settings::{CopyMode, Settings, Watch};

/// The longest name of a Kafka topic.
const MAX_TOPIC_BYTES: usize = 249;

/// A collection; without `collection` a database, and without either the deployment.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(super) struct Name {
    pub database: String,
    pub collection: String,
}

impl Name {
    pub fn new(database: &str, collection: &str) -> Self {
        Self { database: database.to_owned(), collection: collection.to_owned() }
    }

    pub fn of(table: &Table) -> Self {
        Self::new(&table.database, &table.name)
    }

    /// A database's name holds no dot.
    pub fn parse(namespace: &str) -> Self {
        let (database, collection) = namespace.split_once('.').unwrap_or((namespace, ""));
        Self::new(database, collection)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.collection.is_empty() { "" } else { "." };
        write!(out, "{}{dot}{}", self.database, self.collection)
    }
}

pub(super) fn is_internal_database(database: &str) -> bool {
    matches!(database, "admin" | "config" | "local")
}

pub(super) struct Scope {
    pub settings: Arc<Settings>,
    pub needs: Needs,
}

impl Scope {
    pub fn streams(&self) -> bool {
        self.settings.copy != CopyMode::Only
    }

    pub fn watched(&self) -> Name {
        match &self.settings.watch {
            Watch::Deployment => Name::default(),
            Watch::Database(database) => Name::new(database, ""),
            Watch::Collection(database, collection) => Name::new(database, collection),
        }
    }

    pub fn captures(&self, Name { database, collection }: &Name) -> bool {
        let is_watched = match &self.settings.watch {
            _ if database.is_empty() => true,
            Watch::Deployment => true,
            Watch::Database(watched) => watched == database,
            Watch::Collection(watched, name) => watched == database && (name == collection || collection.is_empty()),
        };
        let is_internal = is_internal_database(database) || collection.starts_with("system.");
        is_watched && !is_internal && self.settings.dialect.captures(database, collection)
    }

    /// Whether the settings single it out, rather than capture whatever its database holds.
    pub fn names(&self, name: &Name) -> bool {
        // No collection's name holds a `$`.
        self.captures(name) && !self.captures(&Name::new(&name.database, "$"))
    }

    pub fn topic(&self, name: &Name) -> String {
        self.settings.dialect.topic(&name.database, &name.collection)
    }

    pub fn table(&self, name: &Name, images: bool) -> Arc<Table> {
        Arc::new(Table::of_documents(self.topic(name), &name.database, &name.collection, images))
    }

    pub fn has_contract(&self, table: &Table) -> bool {
        !table.name.is_empty() && self.needs.tables.contains_key(&table.topic)
    }

    /// What existing documents pass on their way to the raw topic; `None` if they do not go there.
    pub fn raw_stages(&self, name: &Name) -> Option<Vec<Document>> {
        let copies = self.needs.raw && self.settings.copy != CopyMode::Never;
        copies.then(|| self.settings.dialect.copy_pipeline(&name.database, &name.collection)).flatten()
    }

    /// A collection that would be captured under `topic`, if the topic spells out its name.
    pub fn name_behind(&self, topic: &str) -> Option<Name> {
        let parts: Vec<&str> = if topic.len() <= MAX_TOPIC_BYTES { topic.split('.').collect() } else { Vec::new() };
        let parts = &parts;
        let spelled = (1..parts.len()).flat_map(|start| {
            (start..parts.len()).map(move |end| Name::new(parts[start - 1], &parts[start..=end].join(".")))
        });
        let fits = |name: &Name| {
            !name.database.is_empty() && !name.collection.is_empty() && self.captures(name) && self.topic(name) == topic
        };
        std::iter::once(self.watched()).chain(spelled).find(fits)
    }
}

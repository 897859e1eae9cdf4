//! Debezium's dialect: its options, topics, key and envelope.

mod envelope;
mod event;
mod field_edits;
mod field_lists;
mod namespaces;
mod options;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Error, Plugin, RawView, Result, Role};
use lockgate_debezium::Common;
use lockgate_debezium::patterns::Patterns;
use lockgate_debezium::signals::SignalTable;
use lockgate_schemas::Table;
use mongodb::bson::{Document, doc};
use serde_json::{Value as Json, json};

use super::settings::{Dialect, OffsetShape, Wording};
use field_lists::FieldLists;
use namespaces::Namespaces;
use view::{Form, View};

pub fn plugin() -> Plugin {
    Plugin {
        class: "io.debezium.connector.mongodb.MongoDbConnector",
        role: Role::Source,
        options: options::specs(),
        configure: |options| super::connector(options::read(options)),
    }
}

struct Debezium {
    common: Common,
    namespaces: Namespaces,
    has_pipeline: bool,
    /// The lists come before the user's pipeline, so the server may apply them there.
    filters_first: bool,
    /// The collections that are copied; all, if it is empty.
    copied: Patterns,
    /// By `database.collection`.
    copy_filters: BTreeMap<String, Document>,
    fields: FieldLists,
    signals: Option<SignalTable>,
    form: Form,
}

impl Dialect for Debezium {
    fn partition(&self) -> Json {
        json!({ "server_id": self.common.topics.prefix })
    }

    fn offset_shape(&self) -> OffsetShape {
        OffsetShape::Debezium
    }

    fn wording(&self) -> Wording {
        Wording {
            pipeline: options::PIPELINE,
            watch_one_database: "set capture.scope=database and capture.target",
            copy_when_needed: "set snapshot.mode=when_needed",
        }
    }

    fn captures(&self, database: &str, collection: &str) -> bool {
        // An event about a whole database has no topic. None passes a pipeline, so behind one the
        // event has lost its `ns`, and goes on to be refused.
        if database.is_empty() || collection.is_empty() {
            self.has_pipeline
        } else {
            self.namespaces.admits(database, collection)
                || self.signals().is_some_and(|signals| signals.is(database, collection))
        }
    }

    fn server_filter(&self) -> Option<Document> {
        let listed = self.namespaces.server_filter().filter(|_| self.filters_first)?;
        let Some(SignalTable { namespace, name }) = &self.signals else { return Some(listed) };
        Some(doc! { "$or": [listed, { "ns.db": namespace, "ns.coll": name }] })
    }

    fn debezium(&self) -> Option<&Common> {
        Some(&self.common)
    }

    fn signals(&self) -> Option<&SignalTable> {
        self.signals.as_ref()
    }

    fn topic(&self, database: &str, collection: &str) -> String {
        self.common.topics.of(database, collection)
    }

    fn copy_pipeline(&self, database: &str, collection: &str) -> Option<Vec<Document>> {
        let namespace = format!("{database}.{collection}");
        let stages = self.copy_filters.get(&namespace).map(|filter| doc! { "$match": filter.clone() });
        (self.copied.is_empty() || self.copied.matches(&namespace)).then(|| stages.into_iter().collect())
    }

    fn admits_contracts(&self, database: &str, collection: &str) -> Result<()> {
        let Some(entry) = self.fields.first_exclusion(database, collection) else { return Ok(()) };
        Err(Error::Fatal(format!(
            "a contract reads whole documents, and field.exclude.list hides {entry} in {database}.{collection}; take \
             that entry out, as a contract publishes only its schema's fields, or publish the contract from another \
             connector"
        )))
    }

    fn raw_view(&self, table: &Arc<Table>) -> Result<Box<dyn RawView>> {
        if table.name.is_empty() {
            return Err(Error::Fatal(format!(
                "a change event lacks `ns` or a part of it; make {} keep it",
                options::PIPELINE
            )));
        }
        self.common.view(table, || {
            let edits = self.fields.edits(&table.database, &table.name);
            Ok(Box::new(View::new(&self.common.topics.prefix, table, self.form, edits)))
        })
    }
}

#[cfg(test)]
mod tests;

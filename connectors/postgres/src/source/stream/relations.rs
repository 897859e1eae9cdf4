//! What to do with the changes of each table that the stream has described.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::Result;

use super::pgoutput::{Begin, Relation, malformed};
use crate::source::catalog::Catalog;
use crate::source::offset::{Ledger, Unread};
use crate::source::rewrites::note_names;
use crate::source::setup::examine;
use crate::source::shape::Shape;
use crate::source::table_info::TableInfo;
use crate::source::task::Capture;
use crate::source::visibility::Seen;

enum Gate {
    Open,
    /// The table is still to be read, and that read will see every change so far.
    Closed,
    After(Seen),
}

pub(super) struct Described {
    pub relation: Relation,
    topic: String,
    pub used: bool,
    /// Its changes serve more than its raw topic, so none may be skipped.
    pub needs_every_change: bool,
    pub name_checked: bool,
    pub shape: Option<Arc<Shape>>,
    /// The catalog has not been asked since the message came.
    pub stale: bool,
    /// It still exists under this name and is keyless, so that a read would repeat its changes.
    keyless: bool,
    /// It still exists under this name and lacks a prerequisite, so its changes might stop the stream.
    faulty: bool,
    gate: Gate,
}

impl Described {
    pub fn passes(&self, begin: &Begin) -> bool {
        match &self.gate {
            Gate::Open => true,
            Gate::Closed => false,
            Gate::After(seen) => !seen.saw(begin.transaction, begin.commit),
        }
    }

    /// Notes a gap if the table is captured under another name than this change has: it may be
    /// renamed back before any survey sees it. Once for each message is enough, since the read that
    /// makes up for it succeeds only after that rename, and a further rename brings a new message.
    pub fn check_name(&mut self, capture: &mut Capture, begin: &Begin) {
        self.name_checked = true;
        let (ledger, oid) = (&mut capture.offset.ledger, self.relation.oid);
        if self.used && ledger.get(&self.topic, oid).is_some() {
            return;
        }
        let Some((topic, entry)) = ledger.entries().iter().find(|(_, entry)| entry.oid == oid) else { return };
        if entry.seen.as_ref().is_some_and(|seen| seen.saw(begin.transaction, begin.commit)) {
            return;
        }
        let (topic, begun) = (topic.clone(), entry.unread.as_ref().is_none_or(|unread| unread.begun));
        tracing::warn!("{topic} was changed under another name, and is read again once it has its own");
        if capture.catalog.scope.needs.raw {
            ledger.update(&topic, |entry| entry.unread = Some(Unread { begun, cursor: None }));
        }
        capture.notices.gaps.insert(topic);
    }

    /// Waits for the first change, since the server also describes tables whose changes it sends
    /// under another name, and since a replay skips many.
    pub async fn resolve(&mut self, capture: &mut Capture) -> Result<()> {
        let table = capture.catalog.table(self.relation.oid).await?;
        if let Some(table) = &table {
            note_names(capture, &self.relation, table);
        }
        let Capture { catalog, shapes, offset, .. } = capture;
        // The server repeats a message after every vacuum. What we learnt the first time is then
        // better than a catalog that has moved on.
        if self.shape.is_none() || table.as_ref().is_some_and(|table| self.has_columns_of(table)) {
            self.shape = Some(shapes.of_relation(catalog, &self.relation, table.as_ref()).await?);
        }
        let same_name =
            |table: &TableInfo| (&table.namespace, &table.name) == (&self.relation.namespace, &self.relation.name);
        let table = table.filter(same_name);
        self.keyless = table.as_ref().is_some_and(|table| table.is_keyless(&catalog.scope));
        self.faulty = table.is_some_and(|table| !examine(catalog, None, table).is_sound());
        self.stale = false;
        self.set_gate(&offset.ledger);
        Ok(())
    }

    fn has_columns_of(&self, table: &TableInfo) -> bool {
        let mut now = table.columns.iter().map(|column| (&column.name, column.type_oid));
        self.relation.columns.iter().all(|column| now.any(|now| now == (&column.name, column.type_oid)))
    }

    fn set_gate(&mut self, ledger: &Ledger) {
        let Some(shape) = &self.shape else { return };
        self.gate = match ledger.get(&shape.table.topic, shape.oid) {
            Some(entry) if entry.unread.is_none() => entry.seen.clone().map_or(Gate::Open, Gate::After),
            None if self.faulty => Gate::Closed,
            _ if self.keyless => Gate::Closed,
            _ => Gate::Open,
        };
    }
}

#[derive(Default)]
pub(super) struct Relations(BTreeMap<u32, Described>);

impl Relations {
    pub fn describe(&mut self, catalog: &Catalog, relation: Relation) {
        let earlier = self.0.remove(&relation.oid).filter(|earlier| earlier.relation == relation);
        let topic = catalog.scope.topic(&relation.namespace, &relation.name);
        let described = Described {
            used: catalog.scope.uses(&relation.namespace, &relation.name),
            needs_every_change: catalog.scope.needs.tables.contains_key(&topic)
                || catalog.scope.holds_signals(&relation.namespace, &relation.name),
            name_checked: false,
            topic,
            shape: earlier.and_then(|earlier| earlier.shape),
            stale: true,
            keyless: false,
            faulty: false,
            gate: Gate::Open,
            relation,
        };
        self.0.insert(described.relation.oid, described);
    }

    pub fn get(&mut self, oid: u32) -> Result<&mut Described> {
        self.0.get_mut(&oid).ok_or_else(malformed)
    }

    pub fn set_gates(&mut self, ledger: &Ledger) {
        self.0.values_mut().for_each(|described| described.set_gate(ledger));
    }
}

//! The collections in use, kept in step with the ledger, and what the runtime must be told of them.
//!
//! A collection that appears while the source runs needs no copy: its inserts come by the stream.
//! Only a rename brings documents that the stream never shows.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lockgate_connector::{Error, Event};
use lockgate_schemas::{Bson, Change, Op, Position, SnapshotMark, Table, Value};

use super::cursor::{Freshness, Result, id_of};
use super::offset::{Offset, Range};
use super::scope::{Name, Scope};
use super::server::{Listed, Server};

const MAX_WARNINGS: usize = 20;

pub(super) struct Collection {
    pub table: Arc<Table>,
    pub has_contract: bool,
    /// No re-read may be older than this cluster time, which a look-up or a rename has shown.
    pub read_floor: Arc<AtomicU64>,
}

impl Collection {
    pub fn existing(&self, document: Bytes, position: Position, now_us: i64, mark: SnapshotMark) -> Result<Change> {
        let id = id_of(&document)?.map_or(Value::Absent, Value::Bson);
        let after = Some(vec![id, Value::Bson(Bson::document(document))]);
        Ok(Change { after, ..Change::of(&self.table, Op::Read, position, now_us, mark) })
    }
}

/// Why `name` cannot have the topic that `holder` has, if it cannot.
pub(super) fn collision(scope: &Scope, holder: &Name, name: &Name, topic: &str) -> Option<String> {
    let clash = || format!("{holder} and {name} would share topic {topic}");
    if scope.needs.tables.contains_key(topic) {
        return Some(format!("{}, which a contract reads; exclude or rename one", clash()));
    }
    (!scope.settings.dialect.shares_topics()).then(|| format!("{}; exclude or rename one", clash()))
}

fn nothing_captured(scope: &Scope, near_name: Option<&Name>) -> String {
    let watched = scope.watched();
    let place = if watched.database.is_empty() { "the deployment".to_owned() } else { watched.to_string() };
    let advice =
        near_name.map_or("check the names and lists in the options".to_owned(), |name| format!("is {name} meant?"));
    format!("no collection is captured while watching {place}; {advice}")
}

/// What the source's parts share.
pub(super) struct Capture {
    pub server: Arc<Server>,
    /// Resumes after the latest batch.
    pub offset: Offset,
    /// The size of a reply, and of a batch.
    pub batch_bytes: usize,
    /// By `database.collection`; `None` for one whose events are not wanted.
    known: HashMap<String, Option<Arc<Collection>>>,
    /// The first collection that has each topic.
    holders: HashMap<String, Name>,
    /// Those whose topic was taken, with the warning.
    rivals: BTreeMap<String, String>,
    /// Collections whose raw topic lacks their existing documents, and that nothing reads yet.
    pub late: Vec<Name>,
    /// A collection has come, gone or changed since the stream's query was made.
    pub is_reshaped: bool,
    /// An update has come that needs [`super::settings::ExpandedEvents::ForPaths`].
    pub needs_paths: bool,
    pub notices: Notices,
    key: String,
}

/// What the runtime has not been told yet. No offset may be handed out ahead of these.
#[derive(Default)]
pub(super) struct Notices {
    pub copy_started: bool,
    /// Why the stored position was given up.
    pub loss: Option<String>,
    /// The topics of collections whose documents changed without events.
    pub gaps: BTreeSet<String>,
    /// The collections or the warnings have changed.
    pub is_stale: bool,
    /// What the watched name may be a typo of, if nothing was captured at the start.
    pub near_name: Option<Name>,
    recent: VecDeque<String>,
    told: Vec<String>,
}

impl Notices {
    pub fn is_empty(&self) -> bool {
        !self.copy_started && self.loss.is_none() && self.gaps.is_empty() && !self.is_stale
    }

    /// It stays in the task's status until later ones push it out.
    pub fn warn(&mut self, warning: String) {
        self.recent.retain(|earlier| *earlier != warning);
        self.recent.push_front(warning);
        self.recent.truncate(MAX_WARNINGS);
        self.is_stale = true;
    }
}

impl Capture {
    pub fn new(server: Arc<Server>, offset: Offset, batch_bytes: usize) -> Self {
        Self {
            server,
            offset,
            batch_bytes,
            known: HashMap::new(),
            holders: HashMap::new(),
            rivals: BTreeMap::new(),
            late: Vec::new(),
            is_reshaped: true,
            needs_paths: false,
            notices: Notices { is_stale: true, ..Notices::default() },
            key: String::new(),
        }
    }

    pub fn get(&self, name: &Name) -> Option<&Arc<Collection>> {
        self.known.get(&name.to_string())?.as_ref()
    }

    pub fn of_topic(&self, topic: &str) -> Option<&Arc<Collection>> {
        self.get(self.holders.get(topic)?)
    }

    /// `None` until [`Self::admit`] has been asked about it.
    pub fn find(&mut self, database: &str, collection: &str) -> Option<Option<&Arc<Collection>>> {
        self.key.clear();
        self.key.extend([database, if collection.is_empty() { "" } else { "." }, collection]);
        self.known.get(&self.key).map(Option::as_ref)
    }

    /// Takes in a name that an event holds. It may be a database's, or empty.
    pub async fn admit(&mut self, name: &Name) -> Result<Option<Arc<Collection>>> {
        let (server, namespace) = (self.server.clone(), name.to_string());
        if let Some(known) = self.known.get(&namespace) {
            return Ok(known.clone());
        }
        self.known.insert(namespace, None);
        let scope = &server.scope;
        if !scope.captures(name) {
            return Ok(None);
        }
        let topic = scope.topic(name);
        if name.collection.is_empty() && scope.needs.raw {
            self.describe(name, false);
        } else if !name.collection.is_empty() && scope.needs.uses_table(&topic) {
            let listed = server.list_in([name.clone()]).await?.collections.pop();
            self.enter(&listed.unwrap_or(Listed { name: name.clone(), id: String::new(), images: false }))?;
            self.offset.ledger.check_size()?;
        }
        Ok(self.get(name).cloned())
    }

    /// Puts a collection in the ledger, unless another has its topic. Says whether it did.
    pub fn enter(&mut self, Listed { name, id, images }: &Listed) -> Result<bool> {
        let scope = &self.server.scope;
        let (topic, namespace) = (scope.topic(name), name.to_string());
        self.notices.is_stale = true;
        let holder = self.holders.entry(topic.clone()).or_insert_with(|| name.clone());
        if let Some(collision) = (holder != name).then(|| collision(scope, holder, name, &topic)).flatten() {
            if scope.needs.tables.contains_key(&topic) && !id.is_empty() {
                return Err(Error::Fatal(collision).into());
            }
            self.rivals.insert(namespace.clone(), format!("{name} is not captured: {collision}"));
            self.known.insert(namespace, None);
            return Ok(false);
        }
        if scope.needs.tables.contains_key(&topic) {
            scope.settings.dialect.admits_contracts(&name.database, &name.collection)?;
        }
        self.offset.ledger.edit().entry(namespace).or_default().id.clone_from(id);
        self.describe(name, *images);
        Ok(true)
    }

    fn describe(&mut self, name: &Name, images: bool) {
        let scope = &self.server.scope;
        let table = scope.table(name, images);
        let read_floor = self.get(name).map(|earlier| earlier.read_floor.clone()).unwrap_or_default();
        let collection = Collection { has_contract: scope.has_contract(&table), table, read_floor };
        self.known.insert(name.to_string(), Some(Arc::new(collection)));
        self.is_reshaped = true;
    }

    pub fn forget(&mut self, name: &Name) {
        let namespace = name.to_string();
        if let Some(collection) = self.known.remove(&namespace).flatten() {
            self.offset.ledger.edit().remove(&namespace);
            if self.holders.get(&collection.table.topic) == Some(name) {
                self.holders.remove(&collection.table.topic);
            }
            (self.is_reshaped, self.notices.is_stale) = (true, true);
        }
        self.notices.is_stale |= self.rivals.remove(&namespace).is_some();
    }

    /// Another collection has been renamed to `name`.
    pub async fn replace(&mut self, name: &Name, from: &Name) -> Result<()> {
        self.forget(name);
        let Some(collection) = self.admit(name).await? else { return Ok(()) };
        self.notices.gaps.insert(collection.table.topic.clone());
        if self.server.replica_set.is_none() {
            // Each shard renames at a time of its own. A read of the present waits for them all.
            self.server.has_documents(name, Freshness::After(0)).await?;
            collection.read_floor.store(self.server.now().await?, Ordering::Relaxed);
        }
        let scope = &self.server.scope;
        let is_copied = scope.raw_stages(name).is_some();
        if is_copied {
            self.offset.ledger.set_unread(&name.to_string(), Range::whole());
            self.late.push(name.clone());
        }
        if scope.needs.raw {
            let (topic, share) = (&collection.table.topic, if is_copied { "all" } else { "none" });
            self.notices.warn(format!("{from} was renamed to {name}: {topic} gets {share} of its documents"));
        }
        Ok(())
    }

    /// Follows what no event tells: a collection's images, a new UUID after resharding, and a drop
    /// that the user's pipeline hid.
    pub async fn survey(&mut self) -> Result<()> {
        let names: Vec<Name> = self.offset.ledger.entries().keys().map(|namespace| Name::parse(namespace)).collect();
        let watched = self.server.scope.watched().collection;
        let places: BTreeSet<Name> = names.iter().map(|name| Name::new(&name.database, &watched)).collect();
        let present = self.server.list_in(places).await?.collections;
        for name in &names {
            let Ok(place) = present.binary_search_by(|found| found.name.cmp(name)) else {
                self.forget(name);
                continue;
            };
            let found = &present[place];
            if self.offset.ledger.entries().get(&name.to_string()).is_some_and(|entry| entry.id != found.id) {
                self.offset.ledger.edit().entry(name.to_string()).or_default().id.clone_from(&found.id);
            }
            if self.get(name).is_some_and(|known| known.table.full_old_rows != found.images) {
                self.describe(name, found.images);
            }
        }
        self.known.retain(|namespace, known| known.is_some() || self.rivals.contains_key(namespace));
        self.offset.origin.listed = self.offset.position.commit;
        Ok(())
    }

    pub fn take_notices(&mut self) -> Vec<Event> {
        let Notices { copy_started, loss, gaps, is_stale, near_name, recent, told } = &mut self.notices;
        let mut events = Vec::from_iter(std::mem::take(copy_started).then_some(Event::SnapshotStarted));
        events.extend(loss.take().map(Event::Recovered));
        events.extend(std::mem::take(gaps).into_iter().map(|topic| Event::Gap { topic }));
        if std::mem::take(is_stale) {
            let unfed = self.server.scope.needs.tables.keys().filter(|topic| !self.holders.contains_key(*topic));
            let unfed =
                unfed.map(|topic| format!("no collection has the topic {topic}, so its contracts wait for one"));
            let is_idle = self.server.scope.needs.raw && self.offset.ledger.entries().is_empty();
            let idle = is_idle.then(|| nothing_captured(&self.server.scope, near_name.as_ref()));
            let standing = idle.into_iter().chain(unfed).chain(self.rivals.values().cloned()).take(MAX_WARNINGS);
            let warnings: Vec<String> = standing.chain(recent.iter().cloned()).collect();
            if warnings != *told {
                warnings.iter().filter(|warning| !told.contains(warning)).for_each(|new| tracing::warn!("{new}"));
                told.clone_from(&warnings);
                events.push(Event::Warnings(warnings));
            }
        }
        events
    }
}

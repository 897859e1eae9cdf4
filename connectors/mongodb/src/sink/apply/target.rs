//! A collection: what it is like, what has been learnt of its writes, and reading from it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use lockgate_connector::Result;
use lockgate_schemas::bson::{DocumentWriter, ElementType, write_array};
use lockgate_schemas::{Bson, Bytes, clip_to};
use mongodb::bson::{Document, doc};
use mongodb::{Database, IndexModel};

use super::deployment::Deployment;
use super::statement::write_filter;
use super::time_series::Settled;
use crate::connection::{UNAUTHORIZED, classify, code};
use crate::sink::options::TopicOptions;
use crate::sink::raw::{self, Checked, ID, Push};
use crate::sink::write::{Namespace, Selector};

/// Past this many, all are forgotten, so that collections of the past do not pile up.
const MAX_TARGETS: usize = 10_000;
const TRAITS_LIFETIME: Duration = Duration::from_secs(10);
/// Stored documents are read about this much at a time.
const READ_BYTES: usize = 1 << 20;
const MAX_READ_DOCUMENTS: usize = 256;
/// Fewer writes than this say little about the next ones.
const TELLING_WRITES: usize = 8;
const NAMESPACE_NOT_FOUND: i32 = 26;

pub struct Targets {
    deployment: Arc<Deployment>,
    known: HashMap<Namespace, Arc<Target>>,
}

impl Targets {
    pub fn new(deployment: Deployment) -> Self {
        Self { deployment: Arc::new(deployment), known: HashMap::new() }
    }

    pub fn of(&mut self, namespace: &Namespace, options: &Arc<TopicOptions>) -> Arc<Target> {
        if self.known.len() > MAX_TARGETS {
            self.known.clear();
        }
        let new = || Target {
            deployment: self.deployment.clone(),
            database: self.deployment.client.database(&namespace.database),
            namespace: namespace.clone(),
            options: options.clone(),
            settled: Settled::default(),
            traits: Mutex::new(None),
            expects_new: AtomicBool::new(true),
            read_limit: AtomicUsize::new(2),
            commands: AtomicU64::new(0),
            has_warned: AtomicBool::new(false),
            strays: AtomicU64::new(0),
        };
        self.known.entry(namespace.clone()).or_insert_with(|| Arc::new(new())).clone()
    }
}

pub struct Target {
    pub(super) deployment: Arc<Deployment>,
    pub(super) database: Database,
    pub(super) namespace: Namespace,
    pub(super) options: Arc<TopicOptions>,
    pub(super) settled: Settled,
    traits: Mutex<Option<(Traits, Instant)>>,
    expects_new: AtomicBool,
    read_limit: AtomicUsize,
    commands: AtomicU64,
    has_warned: AtomicBool,
    strays: AtomicU64,
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// The order among its documents matters: it is capped or a time series, or has a unique index.
    pub keeps_order: bool,
    pub is_collated: bool,
}

/// Which writes a read shows.
pub enum Seen {
    Written,
    ByMajority,
}

impl Target {
    pub(super) async fn traits(&self) -> Result<Traits> {
        let known = *self.traits.lock().expect("no holder panics");
        if let Some((traits, _)) = known.filter(|(_, at)| at.elapsed() < TRAITS_LIFETIME) {
            return Ok(traits);
        }
        if let Some(series) = &self.options.time_series {
            self.prepare_series(series).await?;
        }
        let traits = match self.look().await {
            // The careful way suits any collection.
            Err(error) if code(&error) == Some(UNAUTHORIZED) => Traits { keeps_order: true, is_collated: true },
            looked => looked.map_err(classify)?,
        };
        *self.traits.lock().expect("no holder panics") = Some((traits, Instant::now()));
        Ok(traits)
    }

    /// As it was at the last write.
    pub fn keeps_order(&self) -> bool {
        self.traits.lock().expect("no holder panics").is_some_and(|(traits, _)| traits.keeps_order)
    }

    /// The options that it was created with, if it exists.
    pub(super) async fn creation_options(&self) -> mongodb::error::Result<Option<Document>> {
        let list = doc! {"listCollections": 1, "filter": {"name": &*self.namespace.collection}};
        let found = self.database.run_cursor_command(list).await?.try_next().await?;
        Ok(found.map(|found| found.get_document("options").cloned().unwrap_or_default()))
    }

    async fn look(&self) -> mongodb::error::Result<Traits> {
        let Some(options) = self.creation_options().await? else { return Ok(Traits::default()) };
        let is_special = options.get_bool("capped").unwrap_or(false)
            || ["timeseries", "viewOn"].iter().any(|name| options.contains_key(name));
        let is_unique = |index: &IndexModel| {
            let is_of_id = index.keys.len() == 1 && index.keys.contains_key(ID);
            !is_of_id && index.options.as_ref().is_some_and(|options| options.unique == Some(true))
        };
        let collection = self.database.collection::<Document>(&self.namespace.collection);
        let keeps_order = is_special
            || match collection.list_indexes().await {
                // It has just been dropped.
                Err(error) if code(&error) == Some(NAMESPACE_NOT_FOUND) => false,
                indexes => indexes?.try_collect::<Vec<_>>().await?.iter().any(is_unique),
            };
        Ok(Traits { keeps_order, is_collated: options.contains_key("collation") })
    }

    /// Whether nearly all of the documents that could have been new lately were.
    pub(super) fn expects_new(&self) -> bool {
        self.expects_new.load(Relaxed)
    }

    pub(super) fn learn_share_of_new(&self, new: usize, of: usize) {
        if of >= TELLING_WRITES {
            self.expects_new.store(new * 10 >= of * 9, Relaxed);
        }
    }

    pub(super) fn note_unmatched(&self) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "{}: an update found no document. That is usual just after a copy or a restart; otherwise the \
                 collection lacks documents, and the source has to copy them",
                self.namespace
            );
        }
    }

    /// Warns ever more rarely, so that a collection that differs from its source does not flood the log.
    pub(super) fn note_stray(&self, selector: &Selector, path: &str) {
        let count = self.strays.fetch_add(1, Relaxed) + 1;
        if count <= 16 || count.is_power_of_two() {
            tracing::warn!(
                "{}, _id {}: the document lacks what the update's path `{}` leads through ({count} such so far). That \
                 is usual just after a copy or a restart; otherwise the document differs from its source, or the \
                 field has a dot in its name",
                self.namespace,
                selector.as_id().map(Bson::describe).unwrap_or_default(),
                clip_to(path, 200),
            );
        }
    }

    /// Call it after each command.
    pub(super) async fn rest(&self) {
        if let Some((every, time)) = self.options.rests
            && (self.commands.fetch_add(1, Relaxed) + 1).is_multiple_of(every)
        {
            tokio::time::sleep(time).await;
        }
    }

    /// How many documents to read for one command.
    pub(super) fn read_limit(&self) -> usize {
        self.read_limit.load(Relaxed)
    }

    pub(super) async fn document(&self, selector: &Selector) -> Result<Option<Bson>> {
        let query = |find: &mut DocumentWriter| {
            find.nested("filter", |filter| write_filter(filter, selector))?;
            find.int("limit", 1)
        };
        Ok(self.find(Seen::Written, usize::MAX, query).await?.pop())
    }

    /// With the type of its `_id`, by the bytes of that. It leaves some out if they are larger than expected.
    pub(super) async fn some_documents(&self, ids: &[&Bson]) -> Result<HashMap<Bytes, (ElementType, Bson)>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let found =
            self.find(Seen::Written, 4 * READ_BYTES, |find| find.nested("filter", |filter| among(filter, ids))).await?;
        if let Some(largest) = found.iter().map(|document| document.bytes().len()).max() {
            self.read_limit.store((READ_BYTES / largest).clamp(1, MAX_READ_DOCUMENTS), Relaxed);
        }
        let entry = |document: Bson| document.get(ID).ok()?.map(|id| (id.bytes().clone(), (id.kind(), document)));
        Ok(found.into_iter().filter_map(entry).collect())
    }

    /// Those of `ids` that the collection has.
    pub(super) async fn stored_ids(&self, ids: &[&Bson]) -> Result<Vec<Bson>> {
        let query = |find: &mut DocumentWriter| {
            find.nested("filter", |filter| among(filter, ids))?;
            find.nested("projection", |projection| projection.int(ID, 1))
        };
        let found = self.find(Seen::Written, usize::MAX, query).await?;
        Ok(found.iter().filter_map(|document| document.get(ID).ok()?).collect())
    }

    /// From the primary, whatever the connection string prefers, since it must show our own writes.
    pub(super) async fn find(
        &self,
        seen: Seen,
        max_bytes: usize,
        query: impl FnOnce(&mut DocumentWriter) -> Checked<()>,
    ) -> Result<Vec<Bson>> {
        let level = match seen {
            Seen::Written => "local",
            Seen::ByMajority => "majority",
        };
        let command = self.deployment.command(256, |find| {
            find.value("find", &raw::text(&self.namespace.collection))?;
            find.nested("readConcern", |concern| concern.value("level", &raw::text(level)))?;
            find.int("batchSize", 1001)?;
            query(find)
        })?;
        let mut cursor = self.database.run_raw_cursor_command(command).await.map_err(classify)?;
        let (mut found, mut bytes) = (Vec::new(), 0);
        while bytes < max_bytes && cursor.advance().await.map_err(classify)? {
            bytes += cursor.current().as_bytes().len();
            found.push(Bson::document(Bytes::copy_from_slice(cursor.current().as_bytes())));
        }
        Ok(found)
    }
}

/// No `_id` is a pattern or an operator: see [`Selector::id`].
pub fn among(filter: &mut DocumentWriter, ids: &[&Bson]) -> Checked<()> {
    filter.nested(ID, |test| {
        test.push_with("$in", |out| write_array(out, ids, |id, out| raw::copy(id.kind(), id.bytes(), out)))
    })
}

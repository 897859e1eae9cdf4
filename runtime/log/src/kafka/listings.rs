//! The topics and their ids, for which every sink asks every second. Kafka is asked once for all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_kafka_client::admin::Admin;
use parking_lot::Mutex;

use super::cluster::Cluster;
use super::shared::Shared;
use crate::Result;

const MAX_AGE: Duration = Duration::from_secs(1);
/// A topic's id is no longer requested when nobody has asked for it for this long.
const INTEREST: Duration = Duration::from_secs(60);

pub(super) struct Listings {
    changed_at: Mutex<Instant>,
    topics: Shared<BTreeMap<String, usize>>,
    ids: Shared<BTreeMap<String, String>>,
    wanted_ids: Arc<Mutex<BTreeMap<String, Interest>>>,
}

struct Interest {
    first: Instant,
    last: Instant,
}

impl Listings {
    pub fn new() -> Self {
        let changed_at = Instant::now().into();
        Self { changed_at, topics: Shared::default(), ids: Shared::default(), wanted_ids: Arc::default() }
    }

    /// Later answers come from requests that begin after this call.
    pub fn outdate(&self) {
        *self.changed_at.lock() = Instant::now();
    }

    /// How old a recent answer may be.
    pub fn recently(&self) -> Instant {
        let changed_at = *self.changed_at.lock();
        Instant::now().checked_sub(MAX_AGE).map_or(changed_at, |oldest| oldest.max(changed_at))
    }

    pub async fn topics(&self, cluster: &Arc<Cluster>, since: Instant) -> Result<Arc<BTreeMap<String, usize>>> {
        let cluster = cluster.clone();
        let list = move || {
            let mut topics = cluster.ask("list the topics", Admin::topics)?;
            topics.retain(|name, _| !cluster.is_internal(name) && !name.starts_with(crate::HIDDEN_PREFIX));
            Ok(topics)
        };
        self.topics.get(since, list).await
    }

    pub async fn ids(&self, cluster: &Arc<Cluster>, names: &[String]) -> Result<BTreeMap<String, String>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let since = self.note_interest(names).max(self.recently());
        let (cluster, wanted) = (cluster.clone(), self.wanted_ids.clone());
        let describe = move || {
            wanted.lock().retain(|_, interest| interest.last.elapsed() < INTEREST);
            let names: Vec<String> = wanted.lock().keys().cloned().collect();
            cluster.ask("read the topics' ids", |admin| admin.topic_ids(&names))
        };
        let ids = self.ids.get(since, describe).await?;
        Ok(names.iter().filter_map(|name| Some((name.clone(), ids.get(name)?.clone()))).collect())
    }

    /// Since when requests have covered all of `names`, which is not empty.
    fn note_interest(&self, names: &[String]) -> Instant {
        let mut wanted = self.wanted_ids.lock();
        let now = Instant::now();
        let note = |name: &String| {
            let interest = wanted.entry(name.clone()).or_insert(Interest { first: now, last: now });
            interest.last = now;
            interest.first
        };
        names.iter().map(note).max().unwrap_or(now)
    }
}

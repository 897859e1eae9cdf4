//! The state topic in memory, kept up to date by a thread of its own.
//!
//! Entries come from the topic alone, so every worker sees the same ones in the same order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::reader::Consumer;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::cluster::Cluster;
use super::{internal, table};
use crate::common::now_ms;
use crate::{Error, Offsets, Result, StateEntries, Watermarks};

const BUFFER_BYTES: usize = 2 << 20;
/// A transaction's marker moves the position without ending a poll.
const POLL_WAIT: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const CONTACT_INTERVAL_MS: i64 = 60_000;
const ECHO_WAIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Mirror {
    pub view: Mutex<View>,
    echoed: Condvar,
    pub progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(super) struct View {
    pub entries: BTreeMap<String, String>,
    /// The keys that have changed, other than by a write that this worker was told had worked.
    pub news: BTreeSet<String>,
    /// Of this worker's write that is under way, what has yet to come back.
    awaited: StateEntries,
}

#[derive(Default)]
pub(super) struct Progress {
    pub position: i64,
    /// Why the topic cannot be followed, if waiting will not help.
    pub fault: Option<Error>,
}

impl View {
    fn set(&mut self, key: String, value: Option<String>) {
        match self.awaited.get(&key) == Some(&value) {
            true => _ = self.awaited.remove(&key),
            false => _ = self.news.insert(key.clone()),
        }
        put(&mut self.entries, key, value);
    }

    fn replace(&mut self, entries: BTreeMap<String, String>) {
        let gone: Vec<String> = self.entries.keys().filter(|key| !entries.contains_key(*key)).cloned().collect();
        gone.into_iter().for_each(|key| self.set(key, None));
        for (key, value) in entries {
            if self.entries.get(&key) != Some(&value) {
                self.set(key, Some(value));
            }
        }
    }
}

fn put(entries: &mut BTreeMap<String, String>, key: String, value: Option<String>) {
    match value {
        Some(value) => entries.insert(key, value),
        None => entries.remove(&key),
    };
}

impl Mirror {
    /// Returns once it holds all that was committed before the first open transaction.
    pub fn start(cluster: Arc<Cluster>) -> Result<Arc<Self>> {
        let config = internal::prepare(&cluster, &cluster.state_topic)?;
        let tombstone_ms = config.get("delete.retention.ms").and_then(|ms| ms.parse::<i64>().ok()).unwrap_or(0);
        let mirror = Arc::new(Self::default());
        let trusted_for_ms = (tombstone_ms / 2).max(2 * CONTACT_INTERVAL_MS);
        let follower = Follower { mirror: Arc::downgrade(&mirror), cluster, trusted_for_ms };
        let consumer = follower.read_afresh()?;
        mirror.view.lock().news.clear();
        let spawned = std::thread::Builder::new().name("state".into()).spawn(move || follower.run(consumer));
        spawned.map_err(|error| Error::Transient(format!("cannot start a thread: {error}")))?;
        Ok(mirror)
    }

    /// Runs `commit`, and waits until its entries have come back. Calls must not overlap.
    pub fn write(&self, entries: &StateEntries, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        self.view.lock().awaited.clone_from(entries);
        let committed = commit();
        let mut view = self.view.lock();
        if committed.is_ok() {
            self.echoed.wait_while_for(&mut view, |view| !view.awaited.is_empty(), ECHO_WAIT);
        }
        let missing = std::mem::take(&mut view.awaited);
        if committed.is_ok() && missing.is_empty() {
            return Ok(());
        }
        view.news.extend(entries.keys().filter(|key| !missing.contains_key(*key)).cloned());
        committed.and(Err(Error::Transient("Kafka took a write, but does not give it back".into())))
    }
}

impl Cluster {
    pub(super) fn state_marks(&self, end: End) -> Result<Watermarks> {
        match self.watermarks(&self.state_topic, end)?[..] {
            [marks] => Ok(marks),
            _ => Err(Error::Fatal(format!("topic `{}` must exist, with exactly one partition", self.state_topic))),
        }
    }
}

struct Follower {
    /// The thread ends with it.
    mirror: Weak<Mirror>,
    cluster: Arc<Cluster>,
    /// After this long without Kafka, a tombstone that is unread may have been compacted away.
    trusted_for_ms: i64,
}

impl Follower {
    fn run(self, first: Consumer) {
        let mut outcome = self.follow(first);
        while let Some(mirror) = self.mirror.upgrade() {
            if let Err(fault @ Error::Fatal(_)) = outcome {
                mirror.progress.send_modify(|progress| progress.fault = Some(fault));
            }
            drop(mirror);
            std::thread::sleep(RETRY_PAUSE);
            outcome = self.read_afresh().and_then(|consumer| self.follow(consumer));
        }
    }

    fn read_afresh(&self) -> Result<Consumer> {
        let marks = self.cluster.state_marks(End::Settled)?;
        let from = Offsets::from([((self.cluster.state_topic.clone(), 0), marks.start)]);
        let mut consumer = Consumer::open_at(self.cluster.brokers.clone(), from, BUFFER_BYTES)?;
        let mut entries = BTreeMap::new();
        while position_of(&consumer) < marks.end {
            self.poll(&mut consumer)?.into_iter().for_each(|(key, value)| put(&mut entries, key, value));
        }
        if let Some(mirror) = self.mirror.upgrade() {
            let position = position_of(&consumer);
            if position < mirror.progress.borrow().position {
                return Err(Error::Fatal(format!(
                    "topic `{}` has lost records or was made anew; restart this worker",
                    self.cluster.state_topic
                )));
            }
            mirror.view.lock().replace(entries);
            mirror.echoed.notify_all();
            mirror.progress.send_replace(Progress { position, fault: None });
        }
        Ok(consumer)
    }

    /// Returns when the topic has to be read afresh.
    fn follow(&self, mut consumer: Consumer) -> Result<()> {
        let mut contact_ms = now_ms();
        while let Some(mirror) = self.mirror.upgrade() {
            if now_ms() - contact_ms > CONTACT_INTERVAL_MS {
                self.cluster.state_marks(End::Written)?;
                if now_ms() - std::mem::replace(&mut contact_ms, now_ms()) > self.trusted_for_ms {
                    break;
                }
            }
            let entries = self.poll(&mut consumer)?;
            if !entries.is_empty() {
                let mut view = mirror.view.lock();
                entries.into_iter().for_each(|(key, value)| view.set(key, value));
                // Before a writer is woken, so that the position which it gives out covers its write.
                mirror.progress.send_modify(|progress| progress.position = position_of(&consumer));
                mirror.echoed.notify_all();
            }
            let position = position_of(&consumer);
            mirror.progress.send_if_modified(|progress| std::mem::replace(&mut progress.position, position) < position);
        }
        Ok(())
    }

    fn poll(&self, consumer: &mut Consumer) -> Result<Vec<(String, Option<String>)>> {
        consumer.poll(POLL_WAIT)?.iter().map(|record| table::read_entry(&self.cluster.state_topic, record)).collect()
    }
}

fn position_of(consumer: &Consumer) -> i64 {
    consumer.positions.values().copied().next().expect("it reads one partition")
}

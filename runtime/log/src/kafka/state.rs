//! The state that a group of workers shares: all read it, and one at a time writes it.
//!
//! Writing is done in terms. A term begins by fencing the one before, since all use one transactional
//! id, and by reading all that it wrote. It ends with the first write that fails. So whatever a worker
//! decides and writes within one term rests on the whole state, whoever else believes that it leads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use lockgate_kafka_client::admin::End;
use lockgate_kafka_client::client::Detached;
use lockgate_kafka_client::lane::Lane;
use parking_lot::{FairMutex, Mutex};

use super::cluster::Cluster;
use super::membership::{Membership, Session};
use super::mirror::Mirror;
use super::shared::Shared;
use super::writer::KafkaWriter;
use crate::common::blocking;
use crate::{Error, Result, StateEntries};

const TERM_KEY: &str = "lockgate.term";
const BUFFER_BYTES: usize = 1 << 20;

pub struct SharedState {
    cluster: Arc<Cluster>,
    /// Its own, so that a failover does not wait behind the sinks' commits.
    roll_call: Detached<Lane>,
    mirror: Arc<Mirror>,
    /// This worker's term, until it ends.
    term: Arc<Mutex<Option<String>>>,
    writer: Detached<FairMutex<Option<KafkaWriter>>>,
    end: Shared<i64>,
}

impl SharedState {
    pub(super) fn open(cluster: Arc<Cluster>) -> Result<Self> {
        Ok(Self {
            mirror: Mirror::start(cluster.clone())?,
            roll_call: Detached::sharing(Lane::new(cluster.groups.properties.clone(), &cluster.group_id)),
            cluster,
            term: Arc::default(),
            writer: Detached::new(FairMutex::default()),
            end: Shared::default(),
        })
    }

    /// Joins the group as the worker at `address`, in place of any earlier member that had it.
    pub async fn join(&self, address: &str, session: Session) -> Result<Membership> {
        let (cluster, address) = (self.cluster.clone(), address.to_owned());
        blocking(move || Membership::join(cluster, &address, session)).await
    }

    /// The addresses of the group's members.
    pub async fn members(&self) -> Result<BTreeSet<String>> {
        let (lane, group) = (self.roll_call.get().clone(), self.cluster.group_id.clone());
        blocking(move || lane.ask("list the workers", |admin| admin.client_ids(&group))).await
    }

    /// Begins a term. All that earlier ones wrote is among the news on return.
    pub async fn lead(&self) -> Result<()> {
        self.resign();
        let (cluster, mirror, held) = (self.cluster.clone(), self.mirror.clone(), self.writer.get().clone());
        let term = uuid::Uuid::new_v4().to_string();
        let begin = move || {
            let mut held = held.lock();
            *held = None;
            let mut writer = open_writer(&cluster)?;
            write(&mirror, &mut writer, &[(TERM_KEY.to_owned(), Some(term.clone()))].into())?;
            *held = Some(writer);
            Ok(term)
        };
        let term = blocking(begin).await?;
        *self.term.lock() = Some(term);
        Ok(())
    }

    pub fn resign(&self) {
        *self.term.lock() = None;
    }

    /// Whether this worker's term goes on, as far as it has read.
    pub fn leads(&self) -> bool {
        let term = self.term.lock().clone();
        term.is_some() && self.mirror.view.lock().entries.get(TERM_KEY) == term.as_ref()
    }

    /// How far this worker has read. It never decreases, and means the same to every worker.
    pub fn position(&self) -> i64 {
        self.mirror.progress.borrow().position
    }

    pub async fn reach(&self, position: i64) -> Result<()> {
        let mut progress = self.mirror.progress.subscribe();
        let reached = progress.wait_for(|progress| progress.position >= position || progress.fault.is_some()).await;
        reached.expect("the mirror outlives this call").fault.clone().map_or(Ok(()), Err)
    }

    /// Reads all that was written before this call. It waits for as long as a dead leader's write is open.
    pub async fn catch_up(&self) -> Result<()> {
        let cluster = self.cluster.clone();
        let end = self.end.get(Instant::now(), move || Ok(cluster.state_marks(End::Written)?.end)).await?;
        self.reach(*end).await
    }

    /// Whether a key that is `wanted` has changed by another's write, or by one that was said to have failed.
    pub fn has_news(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.mirror.view.lock().news.iter().any(|key| wanted(key))
    }

    /// Those keys with their present values, all as of one moment.
    pub fn take_news(&self, wanted: impl Fn(&str) -> bool) -> StateEntries {
        let mut view = self.mirror.view.lock();
        let keys: Vec<String> = view.news.extract_if(.., |key| wanted(key)).collect();
        let with_value = |key: String| {
            let value = view.entries.get(&key).cloned();
            (key, value)
        };
        keys.into_iter().map(with_value).collect()
    }

    pub(super) fn load(&self, prefix: &str) -> BTreeMap<String, String> {
        let view = self.mirror.view.lock();
        let entries = view.entries.range(prefix.to_owned()..);
        let entries = entries.take_while(|(key, _)| key.starts_with(prefix)).filter(|(key, _)| *key != TERM_KEY);
        entries.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub(super) async fn put(&self, entries: StateEntries) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let (mirror, term, held) = (self.mirror.clone(), self.term.clone(), self.writer.get().clone());
        let asked_in = term.lock().clone();
        blocking(move || {
            let mut held = held.lock();
            let Some(writer) = held.as_mut().filter(|_| asked_in.is_some() && *term.lock() == asked_in) else {
                return Err(Error::Transient("this worker does not lead the cluster now; try again".into()));
            };
            write(&mirror, writer, &entries).inspect_err(|_| *term.lock() = None)
        })
        .await
    }
}

fn write(mirror: &Mirror, writer: &mut KafkaWriter, entries: &StateEntries) -> Result<()> {
    mirror.write(entries, || writer.commit_entries(entries.iter().map(|(key, value)| (&**key, value.as_deref()))))
}

fn open_writer(cluster: &Arc<Cluster>) -> Result<KafkaWriter> {
    // Other writers have a hyphen here, so no connector's name gives this id.
    let id = format!("{}.state", cluster.group_id);
    let properties = cluster.settings.producer(&BTreeMap::new())?;
    KafkaWriter::open(cluster.clone(), id, cluster.state_topic.clone(), properties, BUFFER_BYTES)
}

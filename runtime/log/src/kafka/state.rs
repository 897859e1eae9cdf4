//! The worker's state, and its hold on the group id.
//!
//! The state has one transactional id, so a starting worker fences the one before, and then writes
//! its name as the owner. A producer is also lost in an outage, and starting another would fence a
//! worker that took over meanwhile. So whoever starts one checks the owner before, and again after,
//! when nobody else can write; and a worker that was fenced but is still the owner carries on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::admin::End;
use super::cluster::Cluster;
use super::table::Table;
use super::writer::KafkaWriter;
use crate::common::fenced;
use crate::guard::Guarded;
use crate::{Error, Result, Writer};

const OWNER_KEY: &str = "lockgate.owner";
const BUFFER_BYTES: usize = 1 << 20;

pub(super) struct State {
    cluster: Arc<Cluster>,
    table: Table,
    writer: Guarded<KafkaWriter>,
    owner: String,
}

impl State {
    pub fn take_over(cluster: Arc<Cluster>, table: Table) -> Result<Self> {
        let (mut writer, owner) = (open_writer(&cluster)?, uuid::Uuid::new_v4().to_string());
        writer.commit(Some((OWNER_KEY, Some(&owner))))?;
        let mut state = Self { cluster, table, writer, owner };
        state.entries_if_owner(End::Written)?;
        Ok(state)
    }

    /// Fails if another worker has taken over.
    pub fn check_owner(&mut self) -> Result<()> {
        self.entries_if_owner(End::Settled).map(drop)
    }

    pub fn load(&mut self, prefix: &str) -> Result<BTreeMap<String, String>> {
        self.recover()?;
        let entries = self.entries_if_owner(End::Written)?.range(prefix.to_owned()..);
        let entries = entries.take_while(|(key, _)| key.starts_with(prefix)).filter(|(key, _)| *key != OWNER_KEY);
        Ok(entries.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    pub fn put(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.recover()?;
        let written = self.writer.commit(Some((key, value)));
        if written.as_ref().is_err_and(|error| *error == fenced(&writer_id(&self.cluster))) {
            // Fenced by a worker that took over or by one that then backed off.
            self.recover()?;
            return self.writer.commit(Some((key, value)));
        }
        written
    }

    /// Replaces a failed writer, which settles the write that it was making.
    fn recover(&mut self) -> Result<()> {
        if self.writer.has_failed() {
            self.check_owner()?;
            let writer = open_writer(&self.cluster)?;
            self.entries_if_owner(End::Written)?;
            self.writer = writer;
        }
        Ok(())
    }

    fn entries_if_owner(&mut self, end: End) -> Result<&BTreeMap<String, String>> {
        let entries = self.table.read_to(end)?;
        if entries.get(OWNER_KEY) == Some(&self.owner) {
            return Ok(entries);
        }
        Err(Error::Fatal(format!(
            "this worker was fenced by another that started with the group id `{}`: \
             stop this one, or give each its own --group-id",
            self.cluster.group_id
        )))
    }
}

/// Other writers have a hyphen here, so no connector's name gives this id.
fn writer_id(cluster: &Cluster) -> String {
    format!("{}.state", cluster.group_id)
}

fn open_writer(cluster: &Arc<Cluster>) -> Result<Guarded<KafkaWriter>> {
    let id = writer_id(cluster);
    let properties = cluster.settings.producer(&BTreeMap::new())?;
    KafkaWriter::open(cluster.clone(), id, cluster.state_topic.clone(), properties, BUFFER_BYTES).map(Guarded::new)
}

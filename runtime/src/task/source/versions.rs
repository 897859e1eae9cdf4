//! The contract versions that a source publishes. `fills` brings each one's topic to equal its table.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lockgate_connector::{Error, Result, Source};
use lockgate_log::{RecordBuffer, TopicSpec};
use lockgate_schemas::{Change, Op, Table};
use lockgate_transforms::{Applied, Contract, Misfit, Plan};

use super::fills::{resumed, topic_end};
use super::misfits::MisfitLetter;
use super::offset::{Fill, Progress, VersionProgress, version_id};
use super::output::{ContractRecords, ContractTopic, Destination};
use crate::task::Assignment;
use crate::task::committer::Committer;

const TOMBSTONE_RETENTION_MS: u64 = 30 * 24 * 60 * 60 * 1000;

pub fn topic_spec(contract: &Contract) -> TopicSpec {
    let defaults = match contract.is_events() {
        true => vec![("cleanup.policy", "delete".to_owned())],
        false => {
            vec![("cleanup.policy", "compact".to_owned()), ("delete.retention.ms", TOMBSTONE_RETENTION_MS.to_string())]
        }
    };
    let defaults = defaults.into_iter().map(|(setting, value)| (setting.to_owned(), value));
    let config = defaults.chain(contract.topic_config().clone()).collect();
    TopicSpec { partitions: contract.partitions(), replication_factor: None, config }
}

/// A version's index in [`Versions`], which is also the id of its re-read, with its plan for one
/// shape of its table. The plan is made when a change first needs it.
pub struct Route {
    pub version: usize,
    plan: Option<Plan>,
}

pub struct Version {
    pub id: String,
    pub contract: Arc<Contract>,
    pub topic: ContractTopic,
    pub progress: VersionProgress,
}

pub struct Versions<'a> {
    pub assignment: &'a Assignment,
    pub versions: Vec<Version>,
    /// The progress differs from what was last handed to the committer.
    pub changed: bool,
    /// Owed for the event that is being written.
    pub letters: Vec<MisfitLetter>,
}

impl<'a> Versions<'a> {
    pub async fn resume(assignment: &'a Assignment, committer: &Committer, mut stored: Progress) -> Result<Self> {
        let services = &assignment.services;
        let changed = !stored.is_empty() || !assignment.contracts.is_empty();
        let mut versions = Vec::new();
        for contract in &assignment.contracts {
            let (id, name) = (version_id(contract), contract.topic());
            let destination = Destination::prepare(name, &topic_spec(contract), committer).await?;
            let key = match contract.key() {
                [] => None,
                _ => Some(services.registry.wire_encoder(&format!("{name}-key"), contract.key_schema()).await?),
            };
            let topic = ContractTopic {
                destination,
                key,
                value: services.registry.wire_encoder(&format!("{name}-value"), contract.value_schema()).await?,
            };
            // A source that has begun or ceased to relay has other readers now, who lack what it has published.
            let relayed = assignment.configured.relay().is_some();
            let stored = stored.remove(&id).filter(|progress| progress.relayed == relayed);
            let written = match relayed {
                true => stored.as_ref().is_some_and(|progress| progress.written),
                false => topic_end(&*services.log, name).await?.iter().any(|end| *end > 0),
            };
            let progress = VersionProgress { relayed, ..resumed(contract, stored, written) };
            versions.push(Version { id, contract: contract.clone(), topic, progress });
        }
        assignment.monitor.condition().warnings.clear();
        Ok(Self { assignment, versions, changed, letters: Vec::new() })
    }

    /// Shows the source's warnings in the task's status, beside why versions have failed.
    pub fn warn(&self, of_source: Vec<String>) {
        let failures = self.versions.iter().filter_map(|version| match &version.progress.fill {
            Fill::Failed(cause) => Some(cause.clone()),
            _ => None,
        });
        self.assignment.monitor.condition().warnings = of_source.into_iter().chain(failures).collect();
    }

    pub fn routes(&self, table: &Table) -> Vec<Route> {
        let reads_table = |version: &usize| self.versions[*version].contract.from() == table.topic;
        (0..self.versions.len()).filter(reads_table).map(|version| Route { version, plan: None }).collect()
    }

    /// It names every version that the table no longer fits, so that all are mended at one go.
    #[cold]
    fn stop_at(&self, misfit: &Misfit, table: &Arc<Table>) -> Error {
        let readers = self.versions.iter().filter(|it| it.contract.from() == table.topic && it.follows_stream());
        let misfits = readers.filter_map(|version| version.contract.plan_for_stream(table).err());
        let mut others: BTreeSet<String> = misfits.map(|other| other.contract().to_owned()).collect();
        others.remove(misfit.contract());
        let others: String = others.iter().map(|id| format!("\n{id} does not fit the table either")).collect();
        Error::Fatal(format!("{misfit}{others}"))
    }

    /// Adds what `change` yields for one version. After an error, `records` may hold part of it.
    pub fn write(
        &mut self,
        route: &mut Route,
        change: &Change,
        position: &[u8],
        records: &mut RecordBuffer,
        source: &mut dyn Source,
    ) -> Result<()> {
        let version = &mut self.versions[route.version];
        if !version.follows_stream() {
            return Ok(());
        }
        let (kept, known_keys) = (records.len(), version.progress.keys.len());
        // An event that was read from its table may have been published before.
        let reread = change.reread || (change.op == Op::Read && version.contract.is_events());
        let mut apply = || {
            let plan = match &mut route.plan {
                Some(plan) => plan,
                none => none.insert(version.contract.plan_for_stream(&change.table)?),
            };
            let mut output = ContractRecords { topic: &version.topic, records, position, reread };
            let applied = plan.apply_after(&mut version.progress.keys, change, &mut output);
            applied.map(|applied| (applied, plan.defaults_used()))
        };
        let monitor = &self.assignment.monitor;
        match apply() {
            Ok((Applied::RowGone, _)) => _ = monitor.updates_left_out.fetch_add(1, Ordering::Relaxed),
            Ok((Applied::Written, defaults @ 1..)) => _ = monitor.defaults_used.fetch_add(defaults, Ordering::Relaxed),
            Ok(_) => {}
            Err(misfit)
                if misfit.is_dead_letter()
                    && let Some(plan) = &mut route.plan =>
            {
                records.truncate(kept);
                self.letters.push(MisfitLetter::skip(route.version, version, plan, change, &misfit, records));
            }
            Err(misfit) if matches!(version.progress.fill, Fill::Backfill { revision: false, .. }) => {
                records.truncate(kept);
                source.cancel_reread(route.version as u64);
                tracing::error!("backfill stopped: {misfit}");
                monitor.condition().warnings.push(misfit.to_string());
                version.progress.fill = Fill::Failed(misfit.to_string());
                self.changed = true;
            }
            Err(misfit) => return Err(self.stop_at(&misfit, &change.table)),
        }
        self.changed |= version.progress.keys.len() > known_keys;
        if !version.progress.written && records.len() > kept {
            (version.progress.written, self.changed) = (true, true);
        }
        Ok(())
    }
}

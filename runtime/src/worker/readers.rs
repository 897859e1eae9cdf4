//! Who reads a contract version, and how far behind they are.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lockgate_connector::{Share, SinkContext};
use lockgate_log::{ConsumerGroup, Offsets, Search};
use lockgate_transforms::Contract;
use serde::Serialize;

use super::life::Departure;
use super::{Catalog, Refusal, TargetState, Worker};
use crate::config::{Configured, Job, SinkJob};
use crate::task::{group_of, past_sinks, version_id};

/// After this long, an estimate of a lag will do.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReaderKind {
    Sink,
    Group,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Reader {
    pub name: String,
    pub kind: ReaderKind,
    state: &'static str,
    /// Records that it has yet to read.
    lag: i64,
    /// The version without a topic that a sink names, and that it reads this one for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<String>,
}

impl fmt::Display for Reader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == ReaderKind::Sink { "sink" } else { "consumer group" };
        write!(out, "{kind} {} ({}, lag {})", self.name, self.state, self.lag)
    }
}

/// A group's offsets in one topic, by partition.
pub(super) fn offsets_in(group: &ConsumerGroup, topic: &str) -> BTreeMap<i32, i64> {
    let in_topic = group.offsets.iter().filter(|((name, _), _)| **name == *topic);
    in_topic.map(|((_, partition), offset)| (*partition, *offset)).collect()
}

impl Catalog {
    /// The group's cut-over from this version, unless it has read there since.
    pub(super) fn departure_of(&self, group: &ConsumerGroup, contract: &Contract) -> Option<&Departure> {
        let departure = self.histories.get(&version_id(contract))?.departures.get(&group.name)?;
        let is_back =
            group.assigned.contains(contract.topic()) || offsets_in(group, contract.topic()) != departure.offsets;
        (!is_back).then_some(departure)
    }

    /// `Some` if the sink reads the version, with the version that it names for that, if that is another.
    fn reads(&self, sink: &Configured, job: &SinkJob, contract: &Contract) -> Option<Option<String>> {
        let (topic, id) = (contract.topic(), version_id(contract));
        if sink.uses(contract) || (job.reads(topic) && contract.materialize()) {
            return Some(None);
        }
        let leads_here = |named: &Contract| {
            let nearest = named.lineage().find(|version| version.materialize() || version_id(version) == id);
            // A layer may name the version's topic instead of the version.
            nearest.map_or(contract.materialize() && named.read_topic() == topic, |version| version_id(version) == id)
        };
        self.contracts.values().find(|named| sink.uses(named) && leads_here(named)).map(|named| Some(version_id(named)))
    }
}

impl Worker {
    pub async fn groups_reading(&self, contracts: &[&Contract]) -> Result<Vec<ConsumerGroup>, Refusal> {
        let stored = contracts.iter().filter(|contract| contract.materialize());
        self.groups_on(&Vec::from_iter(stored.map(|contract| contract.topic().to_owned()))).await
    }

    /// The consumer groups on these topics, without those of this worker's sinks, present or deleted.
    pub(super) async fn groups_on(&self, topics: &[String]) -> Result<Vec<ConsumerGroup>, Refusal> {
        let (log, catalog) = (&*self.services.log, self.catalog());
        let mut groups = log.consumer_groups(topics).await?;
        if !groups.is_empty() {
            // A sink whose config is no longer valid is known only by its group.
            let is_accounted_for = |sink: &String| catalog.connectors.get(sink).is_none_or(|it| it.configured.is_ok());
            let sinks = past_sinks(log).await?.into_iter().chain(catalog.connectors.keys().cloned());
            let ours: Vec<String> = sinks
                .filter(is_accounted_for)
                .map(|sink| group_of(&sink))
                .chain(catalog.configured().map(|sink| sink.group.clone()))
                .collect();
            groups.retain(|group| group.members > 0 || !ours.contains(&group.name));
        }
        Ok(groups)
    }

    /// Its sinks, and those of `groups` that read it.
    pub async fn readers_of(
        &self,
        catalog: &Catalog,
        contract: &Contract,
        groups: &[ConsumerGroup],
    ) -> Result<Vec<Reader>, Refusal> {
        let (log, topic) = (&*self.services.log, contract.read_topic());
        let mut found = Vec::new();
        for (name, entry) in &catalog.connectors {
            let Ok(sink) = &entry.configured else { continue };
            let Job::Sink(job) = &sink.job else { continue };
            let Some(through) = catalog.reads(sink, job, contract) else { continue };
            let state = match entry.stored.state {
                _ if self.failure_of(name).await.is_some() => "failed",
                TargetState::Running => "running",
                TargetState::Paused => "paused",
                TargetState::Stopped => "stopped",
            };
            // A running sink mirrors the offsets in its target to its group.
            let mut offsets = None;
            if state != "running" {
                let asked = tokio::time::timeout(PATIENCE, job.connector.stored_offsets(self.sink_context(name))).await;
                offsets = asked.ok().and_then(Result::ok).flatten();
            }
            let offsets: Offsets = match offsets {
                Some(stored) => stored,
                None => log.group_offsets(&sink.group, &[topic.to_owned()]).await?,
            };
            found.push((Reader { name: name.clone(), kind: ReaderKind::Sink, state, lag: 0, through }, offsets));
        }
        for group in groups.iter().filter(|_| contract.materialize()) {
            let reads = group.assigned.contains(topic) || !offsets_in(group, topic).is_empty();
            if reads && catalog.departure_of(group, contract).is_none() {
                let (name, state) = (group.name.clone(), if group.members > 0 { "running" } else { "stopped" });
                found.push((
                    Reader { name, kind: ReaderKind::Group, state, lag: 0, through: None },
                    group.offsets.clone(),
                ));
            }
        }
        // After the offsets, so that none is past the end.
        let search = Search::open(log, topic, PATIENCE).await?;
        let mut readers = Vec::new();
        for (reader, offsets) in found {
            readers.push(Reader { lag: search.count_from(&search.places_of(&offsets)).await, ..reader });
        }
        Ok(readers)
    }

    pub(super) fn sink_context(&self, connector: &str) -> SinkContext {
        SinkContext {
            connector: connector.to_owned(),
            log_id: self.services.log.id().to_owned(),
            share: Share::WHOLE,
            memos: Vec::new(),
            origin: None,
        }
    }
}

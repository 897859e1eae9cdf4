//! Who writes and who reads which topic.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_log::{ConsumerGroup, Search};
use serde::Serialize;

use super::readers::PATIENCE;
use super::{Catalog, ConnectorEntry, Refusal, Worker};
use crate::config::Job;
use crate::task::{used_topics, version_id};

#[derive(Serialize, utoipa::ToSchema)]
pub struct Wiring {
    connectors: BTreeMap<String, Ends>,
    /// With the number of partitions of each.
    topics: BTreeMap<String, usize>,
    groups: Vec<Group>,
    /// Why the groups are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

#[derive(Default, Serialize, utoipa::ToSchema)]
struct Ends {
    class: String,
    /// The versions that it publishes or reads, as `name@version`.
    contracts: Vec<String>,
    /// Those that it writes or reads apart from contracts.
    topics: BTreeSet<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Group {
    name: String,
    members: usize,
    /// Unread records, by topic.
    lag: BTreeMap<String, i64>,
}

impl Worker {
    pub async fn wiring(&self, catalog: &Catalog) -> Result<Wiring, Refusal> {
        let topics = self.services.log.topics().await?;
        let mut connectors = BTreeMap::new();
        for (name, entry) in &catalog.connectors {
            connectors.insert(name.clone(), self.ends_of(catalog, entry, &topics).await?);
        }
        // Other applications' topics may share the cluster, and their readers are none of our business.
        let of_contracts = catalog.contracts.values().map(|contract| contract.read_topic().to_owned());
        let ours: BTreeSet<_> = connectors.values().flat_map(|ends| ends.topics.clone()).chain(of_contracts).collect();
        let (groups, warning) = match self.lags_on(catalog, &Vec::from_iter(ours)).await {
            Ok(groups) => (groups, None),
            Err(cause) => (Vec::new(), Some(format!("consumer groups are not listed: {cause}"))),
        };
        Ok(Wiring { connectors, topics, groups, warning })
    }

    async fn ends_of(
        &self,
        catalog: &Catalog,
        entry: &ConnectorEntry,
        all: &BTreeMap<String, usize>,
    ) -> Result<Ends, Refusal> {
        let class = entry.stored.config.get("connector.class").cloned().unwrap_or_default();
        let Ok(connector) = &entry.configured else { return Ok(Ends { class, ..Ends::default() }) };
        let topics = match &connector.job {
            Job::Sink(job) => all.keys().filter(|topic| job.reads(topic)).chain(&job.topics).cloned().collect(),
            Job::Source(_) => {
                let mut written = used_topics(&*self.services.log, &connector.name).await?;
                let is_raw = |topic: &str| catalog.contracts.values().all(|contract| contract.topic() != topic);
                written.retain(|it| all.contains_key(it) && *it != *connector.dead_letters.topic && is_raw(it));
                written
            }
        };
        let contracts = catalog.contracts_of(connector).iter().map(|contract| version_id(contract)).collect();
        Ok(Ends { class, contracts, topics })
    }

    async fn lags_on(&self, catalog: &Catalog, topics: &[String]) -> Result<Vec<Group>, Refusal> {
        let mut groups = Vec::new();
        for group in self.groups_on(topics).await? {
            let mut lag = BTreeMap::new();
            for topic in topics_read(catalog, &group) {
                let search = Search::open(&*self.services.log, &topic, PATIENCE).await?;
                lag.insert(topic, search.count_from(&search.places_of(&group.offsets)).await);
            }
            groups.push(Group { name: group.name, members: group.members, lag });
        }
        Ok(groups)
    }
}

/// Without those that it was cut over from.
fn topics_read(catalog: &Catalog, group: &ConsumerGroup) -> BTreeSet<String> {
    let mut topics: BTreeSet<String> = group.offsets.keys().map(|(topic, _)| topic.to_string()).collect();
    topics.extend(group.assigned.iter().cloned());
    for left in catalog.contracts.values().filter(|contract| catalog.departure_of(group, contract).is_some()) {
        topics.remove(left.topic());
    }
    topics
}

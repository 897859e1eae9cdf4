//! The end of a contract version: deprecation, retirement, and the refusal to undo them by a put.
//!
//! A retired version keeps its definition, so its number and its topic are never used for another.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_transforms::Contract;
use serde::{Deserialize, Serialize};

use super::catalog::history_key;
use super::{Catalog, Control, Refusal, store, suggestion};
use crate::config::Configured;
use crate::task::version_id;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Life {
    #[default]
    Live,
    Deprecated,
    Retired,
}

/// What has happened to a version since it was put.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub life: Life,
    /// The consumer groups that were cut over from it.
    pub departures: BTreeMap<String, Departure>,
}

/// A group keeps its old offsets, and is no reader for as long as they stay these.
#[derive(Clone, Serialize, Deserialize)]
pub struct Departure {
    pub to: u32,
    pub replay: bool,
    /// By partition.
    pub offsets: BTreeMap<i32, i64>,
}

#[derive(Clone, Copy)]
pub struct Retirement {
    /// Even if it has readers.
    pub force: bool,
    pub delete_topic: bool,
}

impl Catalog {
    pub fn contract(&self, name: &str, version: u32) -> Result<&Arc<Contract>, Refusal> {
        self.contracts.get(&(name.to_owned(), version)).ok_or_else(|| {
            let versions: Vec<u32> = self.versions_of(name).map(|contract| contract.version()).collect();
            let hint = match versions.is_empty() {
                true => suggestion(name, self.contract_names()),
                false => format!("; its versions are {versions:?}"),
            };
            Refusal::NotFound(format!("Contract {name}@{version} not found{hint}"))
        })
    }

    pub fn life_of(&self, contract: &Contract) -> Life {
        self.histories.get(&version_id(contract)).map_or(Life::Live, |history| history.life)
    }

    /// The versions that derive from it and are not retired.
    pub fn derived_from(&self, base: &Contract) -> Vec<String> {
        let derives = |other: &&Arc<Contract>| {
            other.base() == Some((base.name(), base.version())) && self.life_of(other) != Life::Retired
        };
        self.contracts.values().filter(derives).map(|other| version_id(other)).collect()
    }

    /// The versions that a connector names by number.
    fn pinned_by<'a>(&'a self, connector: &'a Configured) -> impl Iterator<Item = &'a Arc<Contract>> {
        connector.contracts.iter().filter_map(|wanted| self.contracts.get(&(wanted.name.clone(), wanted.version?)))
    }

    /// For a sink's status: the versions that it reads and that are on their way out.
    pub(super) fn endings_for(&self, sink: &Configured) -> Vec<String> {
        let warning = |contract: &Arc<Contract>| {
            let state = match self.life_of(contract) {
                Life::Live => return None,
                Life::Deprecated => "deprecated",
                Life::Retired => "retired, and gets no more changes",
            };
            Some(format!("{} is {state}; move on with `lockgate contract cutover`", version_id(contract)))
        };
        self.pinned_by(sink).filter_map(warning).collect()
    }

    /// Refuses a new or changed definition that would bring a retired version back.
    pub(super) fn check_not_retired(&self, contract: &Contract) -> Result<(), Refusal> {
        let id = version_id(contract);
        let base = contract.base().and_then(|(name, version)| self.contract(name, version).ok());
        match [contract]
            .into_iter()
            .chain(base.map(|base| &**base))
            .find(|version| self.life_of(version) == Life::Retired)
            .map(version_id)
        {
            None => Ok(()),
            Some(retired) if retired == id => {
                let next = self.versions_of(contract.name()).map(|known| known.version()).max().unwrap_or(0);
                Err(Refusal::Conflict(format!(
                    "{id} is retired, and cannot be revised. Delete its file, or change the line `version: {}` to \
                     `version: {}`",
                    contract.version(),
                    next.saturating_add(1)
                )))
            }
            Some(retired) => Err(Refusal::Conflict(format!(
                "{id} would derive from {retired}, which is retired. Change the line `from: {retired}`"
            ))),
        }
    }

    /// Refuses a connector's next config if it goes back to a version that it has left, or takes up a retired one.
    pub(super) fn check_nothing_undone(&self, next: &Configured) -> Result<(), Refusal> {
        let name = &next.name;
        let previous = self.connectors.get(name);
        for contract in self.pinned_by(next) {
            let id = version_id(contract);
            let change_to = |to: u32| {
                let wanted = format!("{}@{to}", contract.name());
                let [old, new] = [&id, &wanted].map(|item| contracts_line(next, contract, Some(item)));
                format!("In its config, change the line `\"contracts\": \"{old}\"` to `\"contracts\": \"{new}\"`")
            };
            if let Some(to) = previous.and_then(|entry| entry.stored.cut_overs.get(&id)) {
                return Err(Refusal::Conflict(format!(
                    "Connector {name} was cut over from {id} to version {to}, and this would undo that. {}. To go \
                     back, cut it over again",
                    change_to(*to)
                )));
            }
            let used_before =
                previous.and_then(|entry| entry.configured.as_ref().ok()).is_some_and(|it| it.uses(contract));
            if self.life_of(contract) == Life::Retired && !used_before {
                let newest = self.versions_of(contract.name()).filter(|it| self.life_of(it) != Life::Retired).last();
                let advice = newest.map_or_else(
                    || "Remove it from the line `contracts`".to_owned(),
                    |newest| change_to(newest.version()),
                );
                return Err(Refusal::Conflict(format!("Connector {name} names {id}, which is retired. {advice}")));
            }
        }
        Ok(())
    }
}

/// A connector's option `contracts`, with `replacement` where it names `old`.
pub(super) fn contracts_line(connector: &Configured, old: &Contract, replacement: Option<&str>) -> String {
    let items = connector.contracts.iter().filter_map(|item| match item.covers(old.name(), old.version()) {
        true => replacement.map(str::to_owned),
        false => Some(item.to_string()),
    });
    items.collect::<Vec<_>>().join(",")
}

impl Control<'_> {
    pub(super) async fn edit_history(
        &mut self,
        contract: &Contract,
        change: impl FnOnce(&mut History),
    ) -> Result<(), Refusal> {
        let id = version_id(contract);
        let mut history = self.worker.catalog().histories.get(&id).cloned().unwrap_or_default();
        change(&mut history);
        self.write_state(history_key(&id), Some(store::to_text(&history))).await?;
        self.worker.edit(|catalog| _ = catalog.histories.insert(id, history));
        Ok(())
    }

    /// Marks a version as deprecated, or as live again. It is published either way.
    pub async fn deprecate(&mut self, contract: &Contract, deprecated: bool) -> Result<(), Refusal> {
        self.settle().await?;
        if self.worker.catalog().life_of(contract) == Life::Retired {
            return Err(Refusal::Conflict(format!("{} is retired, which is final", version_id(contract))));
        }
        let life = if deprecated { Life::Deprecated } else { Life::Live };
        self.edit_history(contract, |history| history.life = life).await
    }

    /// Ends a version's publishing. Returns what is worth knowing. It may be repeated, to delete the topic.
    pub async fn retire(&mut self, contract: &Contract, how: Retirement) -> Result<Vec<String>, Refusal> {
        self.settle().await?;
        let (catalog, id) = (self.worker.catalog(), version_id(contract));
        let is_retired = catalog.life_of(contract) == Life::Retired;
        let derived = catalog.derived_from(contract);
        if !derived.is_empty() {
            return Err(Refusal::Conflict(format!(
                "{id} cannot be retired while other versions derive from it: {}. Retire those first",
                derived.join(", ")
            )));
        }
        if !how.force && (!is_retired || how.delete_topic) {
            self.check_unread(&catalog, contract).await?;
        }
        let mut notes = Vec::new();
        if !is_retired {
            let publisher = catalog.publisher_of(contract);
            self.hold(&publisher.iter().map(|it| it.name.clone()).collect(), |_| true).await?;
            self.edit_history(contract, |history| history.life = Life::Retired).await?;
            self.release().await?;
            let is_idle = |it: &&Arc<Configured>| {
                it.source().is_some_and(|source| !source.raw) && self.worker.catalog().contracts_of(it).is_empty()
            };
            notes.extend(publisher.filter(is_idle).map(|idle| {
                let held = idle.source().and_then(|source| source.connector.exclusive_resource());
                let then = held.map(|resource| format!(", and then drop {resource}")).unwrap_or_default();
                format!("connector {} has nothing left to publish: delete it{then}", idle.name)
            }));
        }
        if contract.materialize() {
            let (log, topic) = (&self.worker.services.log, contract.topic());
            if how.delete_topic {
                self.confirm().await?;
                log.delete_topic(topic).await?;
                notes.push(format!("topic {topic} is deleted"));
            } else if !log.watermarks(topic).await?.is_empty() {
                notes.push(format!("topic {topic} is kept; --delete-topic (delete_topic=true) deletes it"));
            }
        }
        Ok(notes)
    }

    async fn check_unread(&self, catalog: &Catalog, contract: &Contract) -> Result<(), Refusal> {
        let groups = self.worker.groups_reading(&[contract]).await?;
        let readers = self.worker.readers_of(catalog, contract, &groups).await?;
        if readers.is_empty() {
            return Ok(());
        }
        let readers: Vec<String> = readers.iter().map(ToString::to_string).collect();
        Err(Refusal::Conflict(format!(
            "{} is still read by {}. Move each with `lockgate contract cutover`, or pass --force (force=true)",
            version_id(contract),
            readers.join(", ")
        )))
    }
}

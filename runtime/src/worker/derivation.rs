//! What must hold for versions that derive from others or have no topic, and for their readers.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_transforms::Contract;

use super::{Catalog, Life, Refusal};
use crate::config::{ALWAYS_AVRO, Configured, Job};
use crate::task::{Services, version_id};

fn in_catalog<'a>(contract: &Contract, catalog: &'a Catalog) -> Option<&'a Arc<Contract>> {
    catalog.contracts.get(&(contract.name().to_owned(), contract.version()))
}

/// The versions that are put, and those that derive from one. Each comes after its bases.
pub fn changed(proposed: &Catalog, current: &Catalog) -> Vec<Arc<Contract>> {
    let is_new =
        |contract: &&Arc<Contract>| in_catalog(contract, current).is_none_or(|old| !Arc::ptr_eq(old, contract));
    let mut changed: Vec<_> = proposed.contracts.values().filter(is_new).cloned().collect();
    changed.retain(|contract| proposed.life_of(contract) != Life::Retired);
    changed.sort_by_key(|contract| (contract.lineage().count(), !is_put(contract, current)));
    changed
}

/// Whether a changed version is itself put, rather than one of its bases.
pub fn is_put(contract: &Contract, current: &Catalog) -> bool {
    in_catalog(contract, current).is_none_or(|old| old.definition() != contract.definition())
}

/// Fits a changed version to its base or, if it is a layer, to its topic. Returns notes.
pub async fn check(
    contract: &Contract,
    proposed: &Catalog,
    current: &Catalog,
    services: &Services,
) -> Result<Vec<String>, Refusal> {
    let id = version_id(contract);
    let notes = contract.check_lineage(&proposed.contracts).map_err(|cause| match is_put(contract, current) {
        true => Refusal::Invalid(cause),
        false => Refusal::Conflict(format!(
            "This revision would break {id}, which derives from it: {cause}\nRevise both in one `lockgate apply`, or \
             publish the next version instead."
        )),
    })?;
    if contract.materialize() || contract.base().is_some() {
        return Ok(notes);
    }
    let topic = contract.from();
    lockgate_log::check_topic_name(topic).map_err(|fault| Refusal::Invalid(format!("{id}: from: {fault}")))?;
    let mut notes = fit_to_registered(contract, services).await?;
    let owner = proposed.contracts.values().find(|other| other.topic() == topic).map(|owner| version_id(owner));
    notes.extend(owner.map(|owner| format!("with `from: {owner}`, its revisions would be checked against {id}")));
    Ok(notes)
}

/// Only records tell a topic's schemas for sure, so what the registry knows makes notes and no refusal.
async fn fit_to_registered(layer: &Contract, services: &Services) -> Result<Vec<String>, Refusal> {
    let topic = layer.from();
    let topics = services.log.topics().await?;
    if !topics.contains_key(topic) {
        return Ok(vec![format!(
            "topic {topic} does not exist yet{}",
            super::suggestion(topic, topics.keys().map(String::as_str))
        )]);
    }
    let keys = services.registry.latest(&format!("{topic}-key"), 1).await?;
    // A key that is not Avro is most often a string.
    let text = || lockgate_schemas::Schema::new(lockgate_schemas::Type::String);
    let key = keys.last().and_then(|key| key.to_connect().ok()).unwrap_or_else(text);
    let values = services.registry.history(&format!("{topic}-value")).await?;
    let misfits = values.iter().zip(1..).filter_map(|(value, number)| {
        let misfit = layer.plan_for_records(key.clone(), value.to_connect().ok()?).err()?;
        Some(format!("for schema {number} of the {} in {topic}-value, {misfit}", values.len()))
    });
    Ok(misfits.collect())
}

/// Checks the versions that a connector names against what it can do with them.
pub fn check_connector(connector: &Configured, catalog: &Catalog) -> Result<(), Refusal> {
    let refuse = |cause: String| Err(Refusal::Invalid(format!("Connector {}: {cause}", connector.name)));
    let Job::Sink(sink) = &connector.job else {
        for wanted in &connector.contracts {
            let mut named =
                catalog.versions_of(&wanted.name).filter(|known| wanted.covers(known.name(), known.version()));
            if !named.any(|contract| contract.materialize()) {
                return refuse(format!("contracts: {wanted} has `materialize: false`, so only a sink can apply it"));
            }
        }
        return Ok(());
    };
    let contracts = catalog.contracts_of(connector);
    let mut readers = BTreeMap::new();
    for contract in &contracts {
        let (id, topic) = (version_id(contract), contract.read_topic());
        if let Some(other) = readers.insert(topic, id.clone()) {
            return refuse(format!("contracts: {other} and {id} both read {topic}; give each a sink of its own"));
        }
        if *topic == *connector.dead_letters.topic {
            return refuse(format!("it would read its own dead letters from {topic}; name another topic for them"));
        }
    }
    match sink.other_converter {
        Some(option) if !contracts.is_empty() && contracts.iter().all(|contract| contract.stored().is_some()) => {
            refuse(format!("{option}: {ALWAYS_AVRO}"))
        }
        _ => Ok(()),
    }
}

//! Decides whether a contract version may be put into its topic.

use std::sync::Arc;

use lockgate_registry::{Subjects, Verdict as Registered};
use lockgate_transforms::{Contract, Contracts, Verdict};
use serde_json::Value as Json;

use super::{Catalog, Refusal};
use crate::task::{Services, topic_spec, version_id};

pub fn parse(definition: Json) -> Result<Contract, Refusal> {
    let label = definition.get("name").and_then(Json::as_str).map(|name| format!(" {name}")).unwrap_or_default();
    Contract::parse(definition)
        .map_err(|problems| Refusal::Invalid(format!("Contract{label} is invalid:\n  {}", problems.join("\n  "))))
}

/// Its key in [`Contracts`].
pub fn id_of(contract: &Contract) -> (String, u32) {
    (contract.name().to_owned(), contract.version())
}

pub fn next_version(contract: &Contract, all: &Contracts) -> u32 {
    let versions = all.keys().filter(|(name, _)| name == contract.name()).map(|(_, version)| *version);
    versions.fold(contract.version(), u32::max).saturating_add(1)
}

/// Against what the registry has for its topic or, for a version without a topic, against `previous` alone.
pub async fn verdict(
    previous: Option<&Contract>,
    contract: &Contract,
    registry: &Subjects,
) -> Result<Verdict, Refusal> {
    let history = match contract.materialize() {
        true => registry.latest(&format!("{}-value", contract.topic()), contract.compatibility().depth()).await?,
        false => Vec::from_iter(previous.map(|previous| Arc::new(previous.value_schema().clone()))),
    };
    Ok(Verdict::of_revision(previous, contract, &history))
}

/// The contracts must have been linked.
pub fn try_examples(contracts: &[Arc<Contract>]) -> Result<(), Refusal> {
    let failed = |contract: &Arc<Contract>| {
        let lines: String = contract.try_examples().iter().map(|failed| format!("\n  {failed}")).collect();
        (!lines.is_empty()).then(|| format!("Examples of {} fail:{lines}", version_id(contract)))
    };
    let failed: Vec<String> = contracts.iter().filter_map(failed).collect();
    if failed.is_empty() { Ok(()) } else { Err(Refusal::Invalid(failed.join("\n"))) }
}

pub async fn check(contract: &Contract, catalog: &Catalog, services: &Services) -> Result<(), Refusal> {
    let (id, topic) = (version_id(contract), contract.topic());
    let previous = catalog.contracts.get(&id_of(contract)).map(|previous| &**previous);
    check_topic_name(contract, previous.is_none(), &catalog.contracts)?;
    if previous.is_none() && contract.materialize() {
        check_topic_is_empty(contract, services).await?;
    }
    if let Verdict::Breaking(reasons) = verdict(previous, contract, &services.registry).await? {
        let reasons: String = reasons.iter().map(|reason| format!("\n  {reason}")).collect();
        let readers = if contract.materialize() { format!("readers of {topic}") } else { "its readers".to_owned() };
        return Err(Refusal::Conflict(format!(
            "This revision of {id} would break {readers}:{reasons}\nPublish it as version {} instead.",
            next_version(contract, &catalog.contracts)
        )));
    }
    if !contract.materialize() {
        return Ok(());
    }
    for (side, schema) in [("key", contract.key_schema()), ("value", contract.value_schema())] {
        if let Registered::Forbidden(cause) = services.registry.check(&format!("{topic}-{side}"), schema).await? {
            return Err(Refusal::Conflict(format!("{id}: {cause}")));
        }
    }
    check_topic_settings(contract, previous, services).await
}

/// A version tombstones whatever in its topic is not a row of its table, so the topic must be its own.
pub fn check_topic_name(contract: &Contract, is_new: bool, all: &Contracts) -> Result<(), Refusal> {
    if !contract.materialize() {
        return Ok(());
    }
    let (id, topic) = (version_id(contract), contract.topic());
    lockgate_log::check_topic_name(topic).map_err(|fault| Refusal::Invalid(format!("{id}: topic: {fault}")))?;
    if topic == contract.from() {
        return Err(Refusal::Invalid(format!("{id}: topic: {topic} is the table's raw topic; choose another")));
    }
    let owns = |other: &&Arc<Contract>| other.materialize() && other.topic() == topic && version_id(other) != id;
    match all.values().find(owns).filter(|_| is_new) {
        Some(owner) => Err(taken(contract, &format!("belongs to {}", version_id(owner)))),
        None => Ok(()),
    }
}

async fn check_topic_is_empty(contract: &Contract, services: &Services) -> Result<(), Refusal> {
    if services.log.watermarks(contract.topic()).await?.iter().any(|partition| partition.end > partition.start) {
        return Err(taken(contract, "already holds other records"));
    }
    Ok(())
}

fn taken(contract: &Contract, by: &str) -> Refusal {
    Refusal::Conflict(format!("{}: topic {} {by}; name another with `topic:`", version_id(contract), contract.topic()))
}

/// Settings are given to a topic only when it is created, so a new one must be in force already.
async fn check_topic_settings(
    contract: &Contract,
    previous: Option<&Contract>,
    services: &Services,
) -> Result<(), Refusal> {
    let topic = contract.topic();
    if services.log.watermarks(topic).await?.is_empty() {
        return Ok(());
    }
    let in_force = services.log.topic_config(topic).await?;
    let asked_before = previous.map(|previous| topic_spec(previous).config).unwrap_or_default();
    let differs = |(setting, value): &(String, String)| {
        [&in_force, &asked_before].iter().all(|has| has.get(setting) != Some(value))
    };
    let missing: Vec<String> = topic_spec(contract)
        .config
        .into_iter()
        .filter(differs)
        .map(|(setting, value)| format!("{setting}={value}"))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Refusal::Conflict(format!(
        "{}: topic {topic} exists without {}. Set that on the topic first, or publish the next version",
        version_id(contract),
        missing.join(", ")
    )))
}

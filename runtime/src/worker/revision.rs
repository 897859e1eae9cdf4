//! Decides whether a contract version may be put into its topic.

use lockgate_registry::Verdict;
use lockgate_transforms::Contract;

use super::{Catalog, Refusal};
use crate::task::{Services, topic_spec, version_id};

pub async fn check(contract: &Contract, catalog: &Catalog, services: &Services) -> Result<(), Refusal> {
    let (id, topic) = (version_id(contract), contract.topic());
    lockgate_log::check_topic_name(topic).map_err(|fault| Refusal::Invalid(format!("{id}: topic: {fault}")))?;
    if topic == contract.from() {
        return Err(Refusal::Invalid(format!("{id}: topic: {topic} is the table's raw topic; choose another")));
    }
    let previous = catalog.contracts.get(&(contract.name().to_owned(), contract.version()));
    let mut breaks = match previous {
        Some(previous) => what_must_stay(previous, contract),
        None => {
            check_topic_is_free(contract, catalog, services).await?;
            Vec::new()
        }
    };
    let history = services.registry.history(&format!("{topic}-value")).await?;
    breaks.extend(contract.compatibility().check(contract.value_schema(), &history).iter().map(ToString::to_string));
    if !breaks.is_empty() {
        let next = catalog.versions_of(contract.name()).map(|known| known.version()).fold(contract.version(), u32::max);
        return Err(Refusal::Conflict(format!(
            "This revision of {id} would break readers of {topic}:\n  {}\nPublish it as version {} instead.",
            breaks.join("\n  "),
            next.saturating_add(1)
        )));
    }
    for (side, schema) in [("key", contract.key_schema()), ("value", contract.value_schema())] {
        if let Verdict::Forbidden(cause) = services.registry.check(&format!("{topic}-{side}"), schema).await? {
            return Err(Refusal::Conflict(format!("{id}: {cause}")));
        }
    }
    check_topic_settings(contract, previous.map(|previous| &**previous), services).await
}

fn what_must_stay(previous: &Contract, revised: &Contract) -> Vec<String> {
    let mut breaks = Vec::new();
    if previous.topic() != revised.topic() {
        breaks.push(format!("topic: it was {}", previous.topic()));
    }
    if previous.key() != revised.key() {
        breaks.push(format!("key: it was [{}]", previous.key().join(", ")));
    } else if !previous.has_key_types_of(revised) {
        breaks.push(format!(
            "key: the types of [{}] changed, so the same row would get another key",
            revised.key().join(", ")
        ));
    }
    if previous.partitions() != revised.partitions() {
        breaks.push("partitions: keys would move to other partitions".to_owned());
    }
    breaks
}

/// A version tombstones whatever in its topic is not a row of its table, so the topic must be its own.
async fn check_topic_is_free(contract: &Contract, catalog: &Catalog, services: &Services) -> Result<(), Refusal> {
    let (id, topic) = (version_id(contract), contract.topic());
    let taken = |by: String| Refusal::Conflict(format!("{id}: topic {topic} {by}; name another with `topic:`"));
    if let Some(owner) = catalog.contracts.values().find(|other| other.topic() == topic) {
        return Err(taken(format!("belongs to {}", version_id(owner))));
    }
    if services.log.watermarks(topic).await?.iter().any(|partition| partition.end > partition.start) {
        return Err(taken("already holds other records".to_owned()));
    }
    Ok(())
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

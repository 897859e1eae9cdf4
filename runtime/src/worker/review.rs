//! What must hold for a connector beyond its own options.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use lockgate_connector::Error;
use lockgate_transforms::Contract;
use serde_json::json;

use super::{Catalog, Refusal, derivation, suggestion};
use crate::config::{Configured, ContractRef, Job, scrub};
use crate::task::{needs_of, version_id};

const CHECK_TIME: Duration = Duration::from_secs(45);

pub fn contracts_exist(connector: &Configured, proposed: &Catalog) -> Result<(), Refusal> {
    let name = &connector.name;
    for wanted in &connector.contracts {
        let versions: Vec<u32> = proposed.versions_of(&wanted.name).map(|contract| contract.version()).collect();
        if versions.is_empty() || wanted.version.is_some_and(|version| !versions.contains(&version)) {
            let hint = match versions.is_empty() {
                true => suggestion(&wanted.name, proposed.contract_names()),
                false => format!("; its versions are {versions:?}"),
            };
            return Err(Refusal::Invalid(format!("Connector {name}: contracts: {wanted} has not been put{hint}")));
        }
    }
    derivation::check_connector(connector, proposed)?;
    relayed_contracts(connector, proposed).map_err(|cause| Refusal::Invalid(format!("Connector {name}: {cause}")))
}

/// A version that is relayed has nothing in its topic, and goes only to destinations of its own source.
fn relayed_contracts(connector: &Configured, catalog: &Catalog) -> Result<(), String> {
    let sinks =
        catalog.configured().map(|it| &**it).filter(|it| it.name != connector.name && connector.relay().is_some());
    for sink in sinks.chain([connector]).filter(|it| it.source().is_none()) {
        for stored in catalog.contracts_of(sink).iter().filter_map(|contract| contract.stored()) {
            let publisher = catalog.publisher_of(stored).map(|it| &**it).filter(|it| it.name != connector.name);
            let publisher = Some(connector).filter(|it| it.relay().is_some() && it.uses(stored)).or(publisher);
            if let Some(relay) = publisher.filter(|it| it.relay().is_some()) {
                return Err(format!(
                    "{} relays {}, so its topic gets nothing, and sink {} reads that; make the sink a destination of \
                     the relay, or publish the version from a source without `relay`",
                    relay.name,
                    version_id(stored),
                    sink.name
                ));
            }
        }
    }
    let published = catalog.contracts_of(connector);
    for destination in connector.relay().into_iter().flat_map(|relay| &relay.destinations) {
        let is_published = |wanted: &&ContractRef| published.iter().any(|it| wanted.covers(it.name(), it.version()));
        if let Some(wanted) = destination.sink.contracts.iter().find(|wanted| !is_published(wanted)) {
            return Err(format!(
                "relay.{}.contracts: {wanted} is no version that the source publishes",
                destination.name
            ));
        }
    }
    Ok(())
}

/// Checks a connector against the rest of the `proposed` catalog, and against what it was before.
pub fn among_others(connector: &Configured, proposed: &Catalog, current: &Catalog) -> Result<(), Refusal> {
    contracts_exist(connector, proposed)?;
    let name = &connector.name;
    let Some(source) = connector.source() else { return Ok(()) };
    let resource = source.connector.exclusive_resource();
    for other in proposed.configured().filter(|other| other.name != *name) {
        let Some(other_source) = other.source() else { continue };
        if let Some(resource) = resource.as_ref().filter(|_| other_source.connector.exclusive_resource() == resource) {
            let advice = "give each connector its own";
            return Err(Refusal::Conflict(format!(
                "Connectors {name} and {} both use {}; {advice}",
                other.name,
                scrub(resource)
            )));
        }
        if let Some(taken) =
            other.contracts.iter().find(|theirs| connector.contracts.iter().any(|ours| ours.overlaps(theirs)))
        {
            return Err(Refusal::Conflict(format!(
                "Connectors {name} and {} would both publish {taken}. A version has one publisher: pin each connector to \
                 its own versions, as in {}@2",
                other.name, taken.name
            )));
        }
    }
    let previous = current.connectors.get(name).and_then(|entry| entry.configured.as_ref().ok());
    let wrote_raw = previous.and_then(|previous| previous.source()).map(|previous| previous.raw);
    match wrote_raw.filter(|_| !source.raw_is_explicit) {
        Some(true) if !source.raw => Err(Refusal::Invalid(format!(
            "Connector {name} writes raw topics now, and with contracts alone they would fall silent. \
             Set contracts.raw=true to keep them, or contracts.raw=false to end them"
        ))),
        Some(false) if source.raw => Err(Refusal::Invalid(format!(
            "Connector {name} publishes only contracts now. Without them their topics would fall silent, and every \
             column would go to raw topics. Name the contracts again, or set contracts.raw=true if that is meant"
        ))),
        _ => Ok(()),
    }
}

/// What connectors' systems have said, by all that the question rested on.
#[derive(Default)]
pub struct Answers(HashMap<String, Vec<(String, String)>>);

impl Answers {
    /// [`against_its_system`], unless that was asked before.
    pub async fn of(
        &mut self,
        connector: &Configured,
        catalog: &Catalog,
        touched: impl Fn(&Contract) -> bool,
    ) -> Result<Vec<(String, String)>, Refusal> {
        let mut question = vec![json!(catalog.connector(&connector.name)?.stored.config)];
        for contract in catalog.contracts_of(connector) {
            let base = |derived: &&Arc<Contract>| derived.base().and_then(|(name, it)| catalog.contract(name, it).ok());
            let lineage = std::iter::successors(Some(&contract), base).take(catalog.contracts.len());
            question.push(json!([touched(&contract), Vec::from_iter(lineage.map(|it| it.definition()))]));
        }
        Ok(match self.0.entry(json!(question).to_string()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(against_its_system(connector, catalog, touched).await?).clone(),
        })
    }
}

/// Asks a connector's database for what is missing, and fits the `touched` contracts to their tables.
/// Returns notes, such as the chains that are set aside, each with its `name@version`.
pub async fn against_its_system(
    connector: &Configured,
    catalog: &Catalog,
    touched: impl Fn(&Contract) -> bool,
) -> Result<Vec<(String, String)>, Refusal> {
    let name = &connector.name;
    let said = |error: Error| format!("Connector {name}: {}", scrub(&error.to_string()));
    let unanswered = |error| Refusal::Unanswered(said(error));
    let unfit = |error| match error {
        Error::Transient(_) => unanswered(error),
        _ => Refusal::Invalid(said(error)),
    };
    let check = async {
        let source = match &connector.job {
            Job::Sink(sink) => return sink.connector.check().await.map(|()| Vec::new()).map_err(unfit),
            Job::Source(source) => source,
        };
        let contracts = catalog.contracts_of(connector);
        let tables =
            if contracts.is_empty() { Vec::new() } else { source.connector.describe().await.map_err(unanswered)? };
        let (mut notes, mut misfits) = (Vec::new(), Vec::new());
        for contract in contracts.iter().filter(|contract| touched(contract)) {
            let (id, from) = (version_id(contract), contract.from());
            let table = tables.iter().find(|table| table.topic == from).cloned().or_else(|| {
                let to_come = source.connector.table_to_come(from)?;
                let hint = suggestion(from, tables.iter().map(|table| table.topic.as_str()));
                notes.push((id.clone(), format!("the collection of {from} does not exist yet{hint}")));
                Some(to_come)
            });
            if contract.is_events() && contract.backfill() && table.as_ref().is_some_and(|it| it.unique_keys.is_empty())
            {
                misfits.push(format!(
                    "{id} cannot be backfilled, since {from} has no key to read it by; give it `backfill: false`"
                ));
            }
            match table.map(|table| contract.plan(&table)) {
                Some(Ok(plan)) => notes.extend(plan.set_aside().iter().map(|note| (id.clone(), note.clone()))),
                Some(Err(misfit)) => misfits.push(misfit.to_string()),
                None => {
                    let topics: Vec<&str> = tables.iter().map(|table| table.topic.as_str()).collect();
                    misfits.push(format!(
                        "{id} is from {from}, which connector {name} does not capture{}",
                        captured(from, &topics)
                    ));
                }
            }
        }
        if !misfits.is_empty() {
            return Err(Refusal::Invalid(misfits.join("\n")));
        }
        source.connector.check(&needs_of(source, &contracts)).await.map_err(unfit)?;
        let destinations = source.relay.iter().flat_map(|relay| relay.all()).map(|destination| async {
            let check = destination.job().connector.check();
            // An outbox keeps events for a destination that is down. To disable it for the change would lose them.
            let checked = match source.connector.tracks_destinations() {
                true => match tokio::time::timeout(CHECK_TIME / 4, check).await {
                    Err(_) | Ok(Err(Error::Transient(_))) => Ok(()),
                    Ok(checked) => checked,
                },
                false => check.await,
            };
            checked.map_err(|error| unfit(error.context(format_args!("destination {}", destination.name))))
        });
        try_join_all(destinations.collect::<Vec<_>>()).await?;
        if let Some(back) = connector.back.as_ref().and_then(|back| back.source()) {
            let unfit = |error: Error| unfit(error.context("the way back"));
            back.connector.check(&needs_of(back, &[])).await.map_err(unfit)?;
            for destination in back.relay.iter().flat_map(|relay| relay.all()) {
                destination.job().connector.check().await.map_err(unfit)?;
            }
        }
        Ok(notes)
    };
    let silent = |_| Refusal::Unavailable(format!("Connector {name}: its system did not answer within {CHECK_TIME:?}"));
    tokio::time::timeout(CHECK_TIME, check).await.map_err(silent)?
}

/// Follows a complaint that `wanted` is not among the captured `topics`.
pub fn captured(wanted: &str, topics: &[&str]) -> String {
    const SHOWN: usize = 10;
    let hint = suggestion(wanted, topics.iter().copied());
    match topics.len() {
        _ if !hint.is_empty() => hint,
        0 => "; it captures nothing".to_owned(),
        1..=SHOWN => format!("; it captures {}", topics.join(", ")),
        all => format!("; it captures {} and {} more", topics[..SHOWN].join(", "), all - SHOWN),
    }
}

//! Puts schemas, contracts and connectors: all are reviewed together before any is stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockgate_connector::Config;
use lockgate_transforms::Contract;
use serde::Serialize;
use serde_json::Value as Json;

use super::catalog::{Catalog, ConnectorEntry, StoredConnector, TargetState, contract_key};
use super::review::Answers;
use super::{
    ApprovedSchemas, Control, Life, ProposedSchema, Refusal, Worker, blames, derivation, review, revision, store,
};
use crate::config::{problem_lines, unmask};
use crate::task::{topic_spec, version_id};

const MAX_CONNECTORS: usize = 5_000;

#[derive(Clone, Default)]
pub struct Proposal {
    pub schemas: Vec<ProposedSchema>,
    pub contracts: Vec<Json>,
    pub connectors: Vec<ProposedConnector>,
    /// A connector that must still have this config, or must still not exist.
    pub expects: Option<(String, Option<Config>)>,
}

#[derive(Clone)]
pub struct ProposedConnector {
    pub name: String,
    pub config: Config,
    /// For a new connector; an existing one keeps its state.
    pub initial_state: TargetState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Created,
    Updated,
    Unchanged,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Outcome {
    pub kind: &'static str,
    pub name: String,
    pub effect: Effect,
    /// What is worth knowing, such as a chain that is set aside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// A proposal that passed review.
struct Approved {
    catalog: Catalog,
    schemas: ApprovedSchemas,
    /// Each after its bases, so that none is ever stored without them.
    contracts: Vec<Arc<Contract>>,
    connectors: Vec<String>,
    /// The connectors whose config or contracts change.
    affected: BTreeSet<String>,
    outcomes: Vec<Outcome>,
}

impl Control<'_> {
    async fn store(&mut self, approved: &Approved) -> Result<(), Refusal> {
        let services = &self.worker.services;
        approved.schemas.register(&services.registry).await?;
        for contract in &approved.contracts {
            let topic = contract.topic();
            if contract.materialize() {
                services.log.ensure_topic(topic, &topic_spec(contract)).await?;
                services.registry.set_compatibility(&format!("{topic}-value"), contract.compatibility()).await?;
                if !contract.key().is_empty() {
                    services.registry.register(&format!("{topic}-key"), contract.key_schema()).await?;
                }
                services.registry.register(&format!("{topic}-value"), contract.value_schema()).await?;
            }
            self.write_state(contract_key(contract), Some(store::to_text(contract.definition()))).await?;
            self.worker.edit(|catalog| catalog.put_contract(contract.clone()));
        }
        for name in &approved.connectors {
            self.put_connector(name, approved.catalog.connectors[name].clone()).await?;
        }
        Ok(())
    }
}

impl Worker {
    /// Says what [`Self::apply`] would do.
    pub async fn check(&self, proposal: Proposal) -> Result<Vec<Outcome>, Refusal> {
        let outcomes = self.review(proposal, &mut Answers::default()).await?.outcomes;
        Ok(self.with_misfits(outcomes).await)
    }

    /// What is unchanged is not fitted to its table again, and so would pass in silence although it has failed.
    async fn with_misfits(&self, mut outcomes: Vec<Outcome>) -> Vec<Outcome> {
        let is_unchanged = |outcome: &Outcome| outcome.kind == "contract" && outcome.effect == Effect::Unchanged;
        if !outcomes.iter().any(is_unchanged) {
            return outcomes;
        }
        let reports = self.reports(None).await;
        for name in reports.catalog.connectors.keys() {
            for cause in reports.tasks(name).iter().filter_map(|task| task["trace"].as_str()) {
                for outcome in outcomes.iter_mut().filter(|it| is_unchanged(it) && blames(cause, &it.name)) {
                    outcome.notes.push(format!("it has stopped {name}, and needs mending; `lockgate status` says why"));
                }
            }
        }
        outcomes
    }

    pub async fn apply(&self, proposal: Proposal) -> Result<Vec<Outcome>, Refusal> {
        // The connectors' systems are asked before the control is taken, so a slow one holds up no other change.
        let mut answers = Answers::default();
        self.review(proposal.clone(), &mut answers).await?;
        let mut control = self.control().await;
        control.settle().await?;
        let approved = self.review(proposal, &mut answers).await?;
        // All stop before any starts, since one may take over a contract version from another.
        control.hold(&approved.affected, |_| true).await?;
        let stored = control.store(&approved).await;
        // Whatever part was stored has to take effect, also if the rest could not be.
        stored.and(control.release().await)?;
        drop(control);
        Ok(self.with_misfits(approved.outcomes).await)
    }

    async fn review(&self, proposal: Proposal, answers: &mut Answers) -> Result<Approved, Refusal> {
        let current = self.catalog();
        if let Some((name, expected)) = &proposal.expects
            && current.connectors.get(name).map(|entry| &entry.stored.config) != expected.as_ref()
        {
            let what = if expected.is_some() { "was changed meanwhile; try again" } else { "already exists" };
            return Err(Refusal::Conflict(format!("Connector {name} {what}")));
        }
        let mut approved = Approved {
            catalog: (*current).clone(),
            schemas: ApprovedSchemas::default(),
            contracts: Vec::new(),
            connectors: Vec::new(),
            affected: BTreeSet::new(),
            outcomes: Vec::new(),
        };
        for definition in proposal.contracts {
            self.add_contract(&mut approved, definition).await?;
        }
        for connector in proposal.connectors {
            self.add_connector(&mut approved, connector)?;
        }
        self.add_schemas(&mut approved, proposal.schemas).await?;
        let Approved { catalog, contracts, connectors, affected, outcomes, .. } = &mut approved;
        let changed = derivation::changed(catalog, &current);
        for contract in &changed {
            let notes = derivation::check(contract, catalog, &current, &self.services).await?;
            let is_its = |outcome: &&mut Outcome| outcome.kind == "contract" && outcome.name == version_id(contract);
            outcomes.iter_mut().filter(is_its).for_each(|outcome| outcome.notes.extend(notes.clone()));
        }
        revision::try_examples(&changed)?;
        contracts.extend(changed.iter().filter(|contract| derivation::is_put(contract, &current)).cloned());
        affected.extend(connectors.iter().cloned());
        affected.extend(changed.iter().filter_map(|contract| Some(catalog.publisher_of(contract)?.name.clone())));
        for connector in catalog.configured().filter(|connector| affected.contains(&connector.name)) {
            review::among_others(connector, catalog, &current)?;
            // A version that is untouched may be a misfit already; that must not block mending another.
            let reconfigured = connectors.contains(&connector.name);
            let touched =
                |contract: &Contract| reconfigured || changed.iter().any(|put| std::ptr::eq(&**put, contract));
            for (version, note) in answers.of(connector, catalog, touched).await? {
                outcomes
                    .iter_mut()
                    .filter(|outcome| outcome.name == version)
                    .for_each(|it| it.notes.push(note.clone()));
            }
        }
        // A sink applies its layers itself. Its target need not answer for them to change.
        for sink in catalog.configured().filter(|it| changed.iter().any(|new| !new.materialize() && it.uses(new))) {
            derivation::check_connector(sink, catalog)?;
            affected.insert(sink.name.clone());
        }
        Ok(approved)
    }

    async fn add_schemas(&self, approved: &mut Approved, schemas: Vec<ProposedSchema>) -> Result<(), Refusal> {
        for ProposedSchema { subject, .. } in &schemas {
            if let Some(owner) = approved.catalog.owner_of_subject(subject) {
                return Err(Refusal::Conflict(format!("Subject {subject} belongs to contract {owner}; revise that")));
            }
        }
        let (schemas, outcomes) = ApprovedSchemas::review(&self.services.registry, schemas).await?;
        approved.schemas = schemas;
        approved.outcomes.splice(..0, outcomes);
        Ok(())
    }

    async fn add_contract(&self, approved: &mut Approved, definition: Json) -> Result<(), Refusal> {
        let contract = Arc::new(revision::parse(definition)?);
        let previous = approved.catalog.contracts.get(&(contract.name().to_owned(), contract.version()));
        let effect = effect_of(previous.map(|previous| previous.definition()), contract.definition());
        approved.record("contract", version_id(&contract), effect)?;
        if effect == Effect::Unchanged && approved.catalog.life_of(&contract) == Life::Retired {
            let outcome = approved.outcomes.last_mut().expect("just recorded");
            outcome.notes.push("it is retired, and stays so; its file can go".to_owned());
        }
        if effect != Effect::Unchanged {
            approved.catalog.check_not_retired(&contract)?;
            revision::check(&contract, &approved.catalog, &self.services).await?;
            approved.catalog.put_contract(contract);
        }
        Ok(())
    }

    fn add_connector(&self, approved: &mut Approved, proposed: ProposedConnector) -> Result<(), Refusal> {
        let ProposedConnector { name, mut config, initial_state } = proposed;
        let configurer = &self.configurer;
        if let Some(other) = config.insert("name".to_owned(), name.clone()).filter(|other| other.trim() != name) {
            return Err(Refusal::Invalid(format!("The connector is named {name}, but its config says {other}")));
        }
        let previous = approved.catalog.connectors.get(&name).map(|entry| entry.stored.clone());
        if let Some(previous) = &previous {
            unmask(configurer.plugins.options_of(&previous.config), &mut config, &previous.config);
        }
        let effect = effect_of(previous.as_ref().map(|previous| &previous.config), &config);
        check_room(approved.catalog.connectors.len(), &name, effect)?;
        approved.record("connector", name.clone(), effect)?;
        if effect == Effect::Unchanged {
            return Ok(());
        }
        let configured = configurer.configure(&config).map_err(|problems| {
            let (count, lines) = (problems.len(), problem_lines(&problems));
            Refusal::Invalid(format!(
                "Connector configuration is invalid and contains the following {count} error(s) in {name}:{lines}"
            ))
        })?;
        approved.catalog.check_nothing_undone(&configured)?;
        let (state, cut_overs) = previous.map_or((initial_state, Default::default()), |it| (it.state, it.cut_overs));
        let stored = StoredConnector { config, state, tasks: configured.tasks, cut_overs };
        let entry = ConnectorEntry { stored, configured: Ok(Arc::new(configured)) };
        approved.catalog.connectors.insert(name.clone(), entry);
        approved.connectors.push(name);
        Ok(())
    }
}

fn check_room(connectors: usize, name: &str, effect: Effect) -> Result<(), Refusal> {
    if effect == Effect::Created && connectors >= MAX_CONNECTORS {
        return Err(Refusal::Invalid(format!("There may be {MAX_CONNECTORS} connectors; delete one to add {name}")));
    }
    Ok(())
}

fn effect_of<T: PartialEq>(previous: Option<&T>, next: &T) -> Effect {
    match previous {
        None => Effect::Created,
        Some(previous) if previous == next => Effect::Unchanged,
        Some(_) => Effect::Updated,
    }
}

impl Approved {
    fn record(&mut self, kind: &'static str, name: String, effect: Effect) -> Result<(), Refusal> {
        if self.outcomes.iter().any(|outcome| outcome.kind == kind && outcome.name == name) {
            return Err(Refusal::Invalid(format!("The {kind} {name} is given twice; keep one")));
        }
        self.outcomes.push(Outcome { kind, name, effect, notes: Vec::new() });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_catalog_takes_changes_and_no_new_connector() {
        assert!(check_room(4_999, "last", Effect::Created).is_ok());
        assert!(check_room(5_000, "last", Effect::Updated).is_ok());
        let refusal = check_room(5_000, "extra", Effect::Created).unwrap_err();
        assert_eq!(refusal.to_string(), "There may be 5000 connectors; delete one to add extra");
    }
}

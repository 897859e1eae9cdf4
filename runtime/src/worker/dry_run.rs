//! Judges each part of a proposal, where `apply` stops at the first that it refuses. It changes nothing.

use std::sync::Arc;

use lockgate_transforms::Contract;

use super::finding::{Finding, Grade, Kind, Objection};
use super::{Effect, Outcome, Proposal, Refusal, Worker, revision};

impl Worker {
    pub async fn dry_run(&self, proposal: Proposal) -> Result<Vec<Finding>, Refusal> {
        let mut findings = self.verdicts(&proposal).await?;
        if findings.iter().any(|finding| finding.verdict >= Grade::Unchecked) {
            return Ok(findings);
        }
        let connectors: Vec<String> = proposal.connectors.iter().map(|connector| connector.name.clone()).collect();
        match self.check(proposal).await {
            Ok(outcomes) => outcomes.into_iter().for_each(|outcome| add_outcome(&mut findings, outcome)),
            Err(Refusal::Unanswered(cause) | Refusal::Unavailable(cause) | Refusal::Failed(cause)) => {
                findings.push(Finding::error(Grade::Unchecked, Objection::new(cause)));
            }
            Err(refusal) => add_refusal(&mut findings, &connectors, &refusal.to_string()),
        }
        Ok(findings)
    }

    async fn verdicts(&self, proposal: &Proposal) -> Result<Vec<Finding>, Refusal> {
        let (current, registry) = (self.catalog(), &self.services.registry);
        let (mut proposed, mut ids, mut findings) = ((*current).clone(), Vec::new(), Vec::new());
        for definition in &proposal.contracts {
            let contract = Arc::new(revision::parse(definition.clone())?);
            ids.push(revision::id_of(&contract));
            proposed.put_contract(contract);
        }
        for one in &proposal.schemas {
            findings.push(Finding::of_schema(&one.subject, registry.check(&one.subject, &one.schema).await?));
        }
        for id in &ids {
            let (previous, contract): (Option<&Contract>, _) =
                (current.contracts.get(id).map(|previous| &**previous), &proposed.contracts[id]);
            let verdict = revision::verdict(previous, contract, registry).await?;
            findings.push(Finding::of_contract(previous, contract, verdict, &proposed.contracts));
        }
        Ok(findings)
    }
}

fn add_outcome(findings: &mut Vec<Finding>, Outcome { kind, name, effect, notes }: Outcome) {
    let kind = match kind {
        "schema" => return,
        "contract" => Kind::Contract,
        _ => Kind::Connector,
    };
    let grade = match effect {
        Effect::Created => Grade::New,
        Effect::Updated => Grade::Compatible,
        Effect::Unchanged => Grade::Unchanged,
    };
    match findings.iter_mut().find(|finding| finding.kind == kind && finding.name == name) {
        Some(finding) => notes.into_iter().for_each(|note| finding.note(note)),
        None => findings.push(Finding { notes, ..Finding::new(kind, name, grade) }),
    }
}

/// A refusal is about one of the `connectors`, or has a line for each version at fault, which it names first.
fn add_refusal(findings: &mut Vec<Finding>, connectors: &[String], refusal: &str) {
    let is_about = |name: &&String| {
        let start = refusal.strip_prefix("Connector ").and_then(|rest| rest.strip_prefix(name.as_str()));
        start.is_some_and(|rest| rest.starts_with([' ', ':'])) || refusal.contains(&format!("error(s) in {name}:"))
    };
    if let Some(name) = connectors.iter().find(is_about) {
        let finding = Finding::new(Kind::Connector, name, Grade::Refused);
        return findings.push(finding.with(Grade::Refused, Objection::new(refusal)));
    }
    for part in refusal.replace("\n  ", " ").lines() {
        let mut words = part.split(' ').map(|word| word.trim_end_matches([':', ',', ';', '.']));
        let is_named = |finding: &Finding, word| finding.kind == Kind::Contract && finding.name == word;
        match words.find_map(|word| findings.iter().position(|finding| is_named(finding, word))) {
            Some(at) => findings[at].object(Grade::Refused, Objection::new(part)),
            None => findings.push(Finding::error(Grade::Refused, Objection::new(part))),
        }
    }
}

//! The checks that need no worker.

use std::sync::Arc;

use lockgate_registry::{Subjects, Verdict as Registered};
use lockgate_transforms::{Contract, Contracts, Reason, Verdict, link};

use super::against::Past;
use crate::cli::files::Documents;
use crate::task::version_id;
use crate::worker::finding::{Finding, Grade, Kind, Objection};
use crate::worker::revision;

pub struct Local<'a> {
    pub documents: &'a Documents,
    /// The files' contracts, in their order.
    pub contracts: Vec<Arc<Contract>>,
    /// With those whose files are gone, which `apply` leaves on the worker.
    all: Contracts,
}

impl<'a> Local<'a> {
    pub fn new(documents: &'a Documents, past: Option<&Past>) -> anyhow::Result<Self> {
        let (mut all, mut ids) = (past.map(Past::contracts_in_scope).unwrap_or_default(), Vec::new());
        for definition in &documents.contracts {
            let contract = revision::parse(definition.clone())?;
            ids.push(revision::id_of(&contract));
            all.insert(revision::id_of(&contract), Arc::new(contract));
        }
        link(&mut all);
        Ok(Self { documents, contracts: ids.iter().map(|id| all[id].clone()).collect(), all })
    }

    /// Adds to the verdict what the contracts alone can tell.
    pub fn finding(&self, previous: Option<&Contract>, contract: &Contract, verdict: Verdict) -> Finding {
        let mut bases = std::iter::successors(contract.base(), |(name, version)| {
            self.all.get(&((*name).to_owned(), *version))?.base()
        });
        let is_missing = |(name, version): &(&str, u32)| !self.all.contains_key(&((*name).to_owned(), *version));
        // The bound is for versions that derive from each other.
        if let Some((name, version)) = bases.by_ref().take(self.all.len()).find(is_missing) {
            let verdict = if let Verdict::Breaking(_) = verdict { verdict } else { Verdict::New };
            let cause = format!("its base {name}@{version} is not among the files; name that file too");
            return Finding::of_verdict(version_id(contract), verdict)
                .with(Grade::Unchecked, Objection::to("from", cause));
        }
        let mut finding = Finding::of_contract(previous, contract, verdict, &self.all);
        if let Err(refusal) = revision::check_topic_name(contract, previous.is_none(), &self.all) {
            finding.object(Grade::Refused, Objection::to("topic", refusal));
        }
        finding
    }

    /// Where there is nothing to compare with.
    pub fn validate(&self) -> Vec<Finding> {
        let schemas = self.documents.schemas.iter().map(|one| Finding::new(Kind::Schema, &one.subject, Grade::Valid));
        let contracts = self.contracts.iter().map(|contract| self.uncompared(contract));
        schemas.chain(contracts).collect()
    }

    fn uncompared(&self, contract: &Contract) -> Finding {
        let finding = self.finding(None, contract, Verdict::New);
        Finding { verdict: if finding.verdict == Grade::New { Grade::Valid } else { finding.verdict }, ..finding }
    }

    pub async fn compare_with(&self, registry: &Subjects) -> anyhow::Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for one in &self.documents.schemas {
            findings.push(Finding::of_schema(&one.subject, registry.check(&one.subject, &one.schema).await?));
        }
        for contract in &self.contracts {
            findings.push(match contract.materialize() {
                true => self.against_its_subjects(contract, registry).await?,
                false => self.uncompared(contract),
            });
        }
        Ok(findings)
    }

    /// A registry has a contract's schemas, and nothing else of it.
    async fn against_its_subjects(&self, contract: &Contract, registry: &Subjects) -> anyhow::Result<Finding> {
        let topic = contract.topic();
        let registered = registry.check(&format!("{topic}-value"), contract.value_schema()).await?;
        let mut reasons = match revision::verdict(None, contract, registry).await? {
            Verdict::Breaking(reasons) if !matches!(registered, Registered::Known { is_latest: true }) => reasons,
            _ => Vec::new(),
        };
        // Registries reprint schemas, so they are compared by what they mean.
        let key = registry.latest(&format!("{topic}-key"), 1).await?.pop();
        if key.is_some_and(|key| key.to_connect().ok() != contract.key_schema().to_connect().ok()) {
            let cause = "its fields or their types changed, so the same row would get another key".to_owned();
            reasons.push(Reason::Setting { key: "key", cause, mend: format!("keep those of the subject {topic}-key") });
        }
        let verdict = match registered {
            _ if !reasons.is_empty() => Verdict::Breaking(reasons),
            Registered::First => Verdict::New,
            Registered::Known { is_latest: true } => Verdict::Unchanged,
            _ => Verdict::Compatible { backfill: false },
        };
        let mut finding = Finding { backfill: None, ..self.finding(None, contract, verdict) };
        match registered {
            Registered::First => {}
            Registered::Forbidden(cause) => finding.object(Grade::Refused, Objection::new(cause)),
            _ => finding.note("only its schemas were compared: a registry has no chains".to_owned()),
        }
        Ok(finding)
    }
}

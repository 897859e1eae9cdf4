//! Schemas that are registered by themselves, as part of a proposal or with no worker at all.

use std::collections::HashSet;

use lockgate_registry::{Subjects, Verdict};
use lockgate_schemas::avro::AvroSchema;

use super::{Effect, Outcome, Refusal};

#[derive(Clone)]
pub struct ProposedSchema {
    pub subject: String,
    pub schema: AvroSchema,
}

/// Schemas that passed review. Nothing has changed until [`Self::register`].
#[derive(Default)]
pub struct ApprovedSchemas(Vec<ProposedSchema>);

impl ApprovedSchemas {
    /// Gives an outcome for each schema, or all that speaks against any of them.
    pub async fn review(registry: &Subjects, proposed: Vec<ProposedSchema>) -> Result<(Self, Vec<Outcome>), Refusal> {
        let mut subjects = HashSet::new();
        if let Some(ProposedSchema { subject, .. }) = proposed.iter().find(|one| !subjects.insert(&one.subject)) {
            return Err(Refusal::Invalid(format!("The subject {subject} is given twice; keep one")));
        }
        let (mut new, mut outcomes, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for one in proposed {
            let (name, mut notes) = (one.subject.clone(), Vec::new());
            let effect = match registry.check(&name, &one.schema).await? {
                Verdict::First => Effect::Created,
                Verdict::Compatible => Effect::Updated,
                Verdict::Known { is_latest } => {
                    notes.extend((!is_latest).then(|| "the subject has a later version than this one".to_owned()));
                    Effect::Unchanged
                }
                Verdict::Incompatible { level, reasons } => {
                    let reasons: String = reasons.iter().map(|reason| format!("\n  {reason}")).collect();
                    faults.push(format!("Subject {name} is {level}, and this schema would break that:{reasons}"));
                    continue;
                }
                Verdict::Forbidden(cause) => {
                    faults.push(format!("Subject {name} takes no schema: {cause}"));
                    continue;
                }
            };
            outcomes.push(Outcome { kind: "schema", name, effect, notes });
            new.extend((effect != Effect::Unchanged).then_some(one));
        }
        if faults.is_empty() { Ok((Self(new), outcomes)) } else { Err(Refusal::Conflict(faults.join("\n"))) }
    }

    pub async fn register(&self, registry: &Subjects) -> Result<(), Refusal> {
        for ProposedSchema { subject, schema } in &self.0 {
            registry.register(subject, schema).await?;
        }
        Ok(())
    }
}

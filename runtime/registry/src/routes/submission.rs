//! The schema in a request to register, look up or check one.

use std::sync::Arc;

use serde_json::Value as Json;

use super::Api;
use super::exchange::{Members, Params, plain_subject};
use crate::built_in::{Code, Entry, Refusal, Registration, Scope, Spelling};
use crate::references::{Reference, Source, check_count};

impl Api {
    pub(super) async fn submission(
        &self,
        subject: &str,
        params: &Params,
        Members(mut members): Members,
    ) -> Result<Registration, Refusal> {
        let invalid = |message: &str| Code::InvalidSchema.because(message);
        if members.get("schemaType").is_some_and(|kind| kind != "AVRO") {
            return Err(invalid(
                "only the schemaType AVRO is supported; keep Protobuf and JSON Schema in another registry",
            ));
        }
        let extras = ["metadata", "ruleSet", "schemaTagsToAdd", "schemaTagsToRemove"];
        if let Some(extra) = extras.into_iter().find(|extra| members.contains_key(*extra)) {
            return Err(Code::Unsupported.because(format!("{extra} is not supported; leave it out")));
        }
        // Java's client sends 0 and -1 for none.
        let chosen = |name| match members.get(name).map(|number| number.as_i64().map(i32::try_from)) {
            None | Some(Some(Ok(..=0))) => Ok(None),
            Some(Some(Ok(number))) => Ok(Some(number.unsigned_abs())),
            _ => Err(Code::Unsupported.because(format!("{name} must be a number from 1 to {}", i32::MAX))),
        };
        let (id, number) = (chosen("id")?, chosen("version")?);
        let Some(Json::String(schema)) = members.remove("schema") else {
            return Err(invalid("the body needs \"schema\": the schema's JSON as a string"));
        };
        let references = members.remove("references").map_or(Ok(Vec::new()), serde_json::from_value);
        let references: Vec<Reference> =
            references.map_err(|_| invalid("references is a list of {\"name\", \"subject\", \"version\"}"))?;
        check_count(references.len()).map_err(Refusal::invalid_schema)?;

        let subject = self.subject(subject);
        let normalizes = params.flag("normalize") || self.registry.catalog().config(&subject).normalize == Some(true);
        let (source, referenced, gathering) = {
            let catalog = self.registry.catalog();
            let pin = |reference: Reference| {
                let subject = catalog.resolve(plain_subject(&reference.subject));
                let found = match reference.version {
                    -1 => catalog.version(&subject, None, Scope::Live),
                    number => catalog.version(&subject, Some(number.try_into().unwrap_or(0)), Scope::All),
                };
                let found = found.map_err(|_| Refusal::missing_reference(&reference))?;
                Ok((Reference { subject, version: found.number.cast_signed(), ..reference }, found.id))
            };
            let mut referenced = references.into_iter().map(pin).collect::<Result<Vec<_>, Refusal>>()?;
            if normalizes {
                referenced.sort_unstable();
                referenced.dedup();
            }
            let source = Source { schema, references: referenced.iter().map(|(to, _)| to.clone()).collect() };
            let gathering = catalog.gather(&source)?;
            (source, referenced, gathering)
        };
        let spelling = match (normalizes, id) {
            (true, _) => Spelling::Normalized,
            (false, Some(_)) => Spelling::Given,
            (false, None) => Spelling::Compact,
        };
        let entry = tokio::task::spawn_blocking(move || Entry::read(source, gathering, spelling)).await?;
        let entry = Arc::new(entry.map_err(Refusal::invalid_schema)?);
        Ok(Registration { subject, entry, referenced, id, number })
    }
}

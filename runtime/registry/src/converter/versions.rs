//! How a sink reads a topic that holds several versions of a schema.
//!
//! A field keeps the name that it had when the sink first read its subject, so a rename never
//! splits it over two columns, whether it comes before the sink starts or after. What the sink has
//! learnt of a subject is stored before it is used and only grows, so no deletion changes a name.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_schemas::Schema;
use lockgate_schemas::avro::{self, AvroSchema, Lineage};
use serde::{Deserialize, Serialize};

use super::Side;
use super::settings::Strategy;
use crate::Registry;
use crate::built_in::fingerprint;
use crate::subjects::PastVersion;

pub(crate) struct Resolver {
    names: Names,
    side: Side,
    strategy: Strategy,
    subjects: HashMap<String, History>,
    /// Whether readers that it gave out may lack a version that it has learnt of since.
    outdated: bool,
}

/// Which version's field names records are read under.
pub(super) enum Names {
    /// The latest when the sink of this name first read the subject.
    FirstRead(String),
    /// This one, which also gives the defaults.
    Of(Arc<AvroSchema>),
}

struct History {
    learnt: Learnt,
    /// The latest version that is not deleted, and its index in the lineage.
    latest: Option<(usize, Arc<AvroSchema>)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Learnt {
    /// The number and the fingerprint of each version in the lineage. A number may be given again
    /// after a deletion, and an id means something else in another registry.
    versions: Vec<(u32, String)>,
    lineage: Lineage,
}

impl Learnt {
    /// Takes in the versions that are new, and gives what [`History::latest`] is.
    fn extend(&mut self, oldest_first: Vec<PastVersion>) -> Option<(usize, Arc<AvroSchema>)> {
        let known: HashMap<_, _> = self.versions.iter().cloned().zip(0..).collect();
        let live = oldest_first.iter().rfind(|version| !version.deleted && version.schema.is_ok());
        let names_as_of = live.map_or(u32::MAX, |version| version.number);
        let mut latest = None;
        for PastVersion { number, schema, deleted } in oldest_first {
            let Ok(schema) = schema else { continue };
            let version = (number, fingerprint_of(&schema));
            let index = known.get(&version).copied().unwrap_or_else(|| {
                let follows = latest.as_ref().map(|(index, _)| *index);
                self.lineage.push(&schema, follows, known.is_empty() && number <= names_as_of);
                self.versions.push(version);
                self.versions.len() - 1
            });
            if !deleted {
                latest = Some((index, schema));
            }
        }
        latest
    }

    /// As if `schema` were the latest version, which it is not after a revision has gone back to it.
    fn ending_with(
        oldest_first: Vec<PastVersion>,
        schema: &Arc<AvroSchema>,
    ) -> (Self, Option<(usize, Arc<AvroSchema>)>) {
        let mut learnt = Self::default();
        let follows = learnt.extend(oldest_first).map(|(index, _)| index);
        let latest = (learnt.versions.len(), schema.clone());
        learnt.lineage.push(schema, follows, true);
        learnt.versions.push((u32::MAX, fingerprint_of(schema)));
        (learnt, Some(latest))
    }

    fn index(&self, fingerprint: &str) -> Option<usize> {
        self.versions.iter().rposition(|(_, known)| known == fingerprint)
    }
}

fn fingerprint_of(schema: &AvroSchema) -> String {
    fingerprint(&schema.normalized().to_string())
}

impl Resolver {
    pub(super) fn new(names: Names, side: Side, strategy: Strategy) -> Self {
        Self { names, side, strategy, subjects: HashMap::new(), outdated: false }
    }

    pub fn take_outdated(&mut self) -> bool {
        std::mem::take(&mut self.outdated)
    }

    /// `None` if records of `written` are to be read as they are.
    pub async fn reader(
        &mut self,
        registry: &Registry,
        topic: &str,
        written: &AvroSchema,
    ) -> Result<Option<(avro::Decoder, Schema)>> {
        let subject = self.strategy.subject(topic, self.side, written);
        let is_wanted = matches!(self.names, Names::Of(_)) || !written.is_from_connect();
        let Some(subject) = subject.filter(|_| is_wanted && written.to_connect().is_ok()) else {
            return Ok(None);
        };
        let side = self.side;
        let stop = |cause: &dyn std::fmt::Display| {
            Error::Fatal(format!("{cause}. To read each record as it is, set {side}.converter.resolve.versions=false"))
        };
        let fingerprint = fingerprint_of(written);
        if self.subjects.get(&subject).is_none_or(|history| history.learnt.index(&fingerprint).is_none()) {
            let versions = registry.versions(&subject, true, usize::MAX).await.map_err(|error| match error {
                Error::Fatal(cause) => stop(&cause),
                other => other,
            })?;
            let (learnt, latest) = match &self.names {
                Names::FirstRead(sink) => {
                    let learn = |learnt: &mut Learnt| learnt.extend(versions.clone());
                    registry.built_in.update_learnt(sink, &subject, learn).await?
                }
                Names::Of(schema) => Learnt::ending_with(versions, schema),
            };
            self.outdated |= self.subjects.get(&subject).is_some_and(|before| before.latest != latest);
            self.subjects.insert(subject.clone(), History { learnt, latest });
        }
        let History { learnt, latest } = &self.subjects[&subject];
        let Some(own) = learnt.index(&fingerprint) else { return Ok(None) };
        let is_later = |index: &usize| learnt.versions[*index].0 > learnt.versions[own].0;
        // A field more would make a key another key.
        let fills_from = latest.as_ref().filter(|(index, _)| side == Side::Value && is_later(index));
        let reader = learnt.lineage.reader((own, written), fills_from.map(|(index, schema)| (*index, &**schema)));
        reader.map(Some).map_err(|error| stop(&format_args!("the versions of subject {subject} clash: {error}")))
    }
}

//! How a sink reads a topic that holds several versions of a schema.
//!
//! A field keeps the name that it had when the sink first read its subject, so a rename never
//! splits it over two columns, whether it comes before the sink starts or after.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use lockgate_schemas::Schema;
use lockgate_schemas::avro::{self, AvroSchema, Lineage};

use super::Side;
use super::settings::Strategy;
use crate::Registry;

pub(crate) struct Resolver {
    sink: String,
    side: Side,
    strategy: Strategy,
    subjects: HashMap<String, History>,
    /// Whether readers that it gave out may lack a version that it has learnt of since.
    outdated: bool,
}

struct History {
    /// Oldest first, each with its id and whether it is deleted.
    versions: Vec<(u32, Arc<AvroSchema>, bool)>,
    /// The id of the latest version at the time when the sink first read the subject.
    first_read: Option<u32>,
}

impl History {
    fn position(&self, schema: &AvroSchema) -> Option<usize> {
        self.versions.iter().rposition(|(_, known, _)| known.json == schema.json)
    }
}

impl Resolver {
    pub(super) fn new(sink: &str, side: Side, strategy: Strategy) -> Self {
        Self { sink: sink.to_owned(), side, strategy, subjects: HashMap::new(), outdated: false }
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
        let Some(subject) = subject.filter(|_| !written.is_from_connect() && written.to_connect().is_ok()) else {
            return Ok(None);
        };
        let side = self.side;
        let stop = |cause: &dyn std::fmt::Display| {
            Error::Fatal(format!("{cause}. To read each record as it is, set {side}.converter.resolve.versions=false"))
        };
        if self.subjects.get(&subject).is_none_or(|history| history.position(written).is_none()) {
            let versions = registry.versions(&subject, true).await.map_err(|error| match error {
                Error::Fatal(cause) => stop(&cause),
                other => other,
            })?;
            let versions: Vec<_> =
                versions.into_iter().filter_map(|past| Some((past.id, past.schema.ok()?, past.deleted))).collect();
            self.outdated |= self.subjects.get(&subject).is_some_and(|before| before.versions != versions);
            self.subjects.insert(subject.clone(), History { versions, first_read: None });
        }
        let history = self.subjects.get_mut(&subject).expect("it was inserted above");
        let Some(own) = history.position(written) else { return Ok(None) };
        // A deleted version still tells what its records' fields became, but asks nothing of other records.
        let last = history.versions.iter().rposition(|(_, _, deleted)| !deleted).unwrap_or(0).max(own);
        let first_read = match history.first_read {
            Some(id) => id,
            None => registry.built_in.first_read(&self.sink, &subject, history.versions[last].0).await?,
        };
        history.first_read = Some(first_read);
        let names_as_of = history.versions.iter().position(|(id, ..)| *id == first_read).unwrap_or(0);
        let schemas = history.versions[..=last.max(names_as_of)].iter().map(|(_, schema, _)| schema.clone());
        // A field more would make a key another key.
        let fills_from = (side == Side::Value).then_some(last);
        let reader = Lineage::new(schemas, names_as_of).reader(own, fills_from);
        reader.map(Some).map_err(|error| stop(&format_args!("the versions of subject {subject} clash: {error}")))
    }
}

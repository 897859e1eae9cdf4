//! One row, through every version of a contract and each of its chains. Nothing is written.

use std::sync::Arc;

use futures_util::TryStreamExt;
use lockgate_schemas::json::write_plain;
use lockgate_schemas::{Change, Table, Value};
use lockgate_transforms::{ChainTrial, Contract, Yielded};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Catalog, Life, Refusal, Worker};
use crate::config::SourceJob;
use crate::draft::answer;
use crate::task::{apart, needs_of_contracts, version_id};

#[derive(Serialize, utoipa::ToSchema)]
pub struct Previews {
    /// The row that was read from the table, as the JSON text of a request that repeats it.
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<String>,
    versions: Vec<VersionPreview>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct VersionPreview {
    version: u32,
    #[serde(flatten)]
    outcome: Outcome,
    chains: Vec<Outcome>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[schema(as = PreviewOutcome)]
enum Outcome {
    Record {
        value: String,
    },
    Filtered,
    Misfit {
        cause: String,
    },
    Unusable {
        cause: String,
    },
    /// A chain's `when` does not hold.
    Passed,
}

impl From<Yielded> for Outcome {
    fn from(yielded: Yielded) -> Self {
        match yielded {
            Yielded::Record(value) => Self::Record { value },
            Yielded::Filtered => Self::Filtered,
            Yielded::Misfit(cause) => Self::Misfit { cause },
            Yielded::Unusable(cause) => Self::Unusable { cause },
        }
    }
}

impl Worker {
    /// With no `sample`, it reads a row from the table of the latest version.
    pub async fn preview(&self, name: &str, sample: Option<Json>) -> Result<Previews, Refusal> {
        let catalog = self.catalog();
        let is_live = |version: &&Arc<Contract>| catalog.life_of(version) != Life::Retired;
        let mut versions: Vec<_> = catalog.versions_of(name).filter(is_live).cloned().collect();
        let none = || Refusal::NotFound(format!("Contract {name} has no version that is not retired"));
        let latest = versions.last().cloned().ok_or_else(none)?;
        versions.retain(|version| version.from() == latest.from());
        let source = source_of(&catalog, &versions);
        let (input, sample) = match sample {
            Some(sample) => (written_row(source, &latest, sample).await?, None),
            None => {
                let row = first_row(source, &latest, &versions).await?;
                let sample = as_sample(&row);
                (row, Some(sample))
            }
        };
        // A chain may take its time over a row that someone has typed.
        let versions = apart(async move { Ok(versions.iter().map(|version| preview(version, &input)).collect()) });
        Ok(Previews { sample, versions: versions.await? })
    }
}

fn preview(version: &Contract, input: &Change) -> VersionPreview {
    let preview = version.preview(input);
    let chains = preview.chains.into_iter().map(|trial| match trial {
        ChainTrial::Passed => Outcome::Passed,
        ChainTrial::Tried(yielded) => yielded.into(),
    });
    VersionPreview { version: version.version(), outcome: preview.yielded.into(), chains: chains.collect() }
}

fn source_of(catalog: &Catalog, versions: &[Arc<Contract>]) -> Option<SourceJob> {
    let mut lineages = versions.iter().rev().flat_map(|version| version.lineage());
    lineages.find_map(|version| catalog.publisher_of(version)?.source().cloned())
}

/// Its columns have the table's types, if the source can tell them.
async fn written_row(source: Option<SourceJob>, latest: &Contract, sample: Json) -> Result<Change, Refusal> {
    let tables = match source {
        Some(source) => answer(source.connector.describe()).await.unwrap_or_default(),
        None => Vec::new(),
    };
    let columns = tables.iter().find(|table| table.topic == latest.from()).map_or(&[][..], |table| &table.columns);
    latest.read_sample(sample, columns).map_err(|cause| Refusal::Invalid(format!("The sample {cause}")))
}

async fn first_row(source: Option<SourceJob>, latest: &Contract, all: &[Arc<Contract>]) -> Result<Change, Refusal> {
    let lacking = |cause: String| Refusal::Conflict(format!("{cause}; give a row, as in {{\"row\": {{\"id\": 1}}}}"));
    let source = source.ok_or_else(|| lacking(format!("No source publishes {}", version_id(latest))))?;
    let (topic, needs) = (latest.from().to_owned(), needs_of_contracts(all));
    let read = apart(async move { source.connector.sample(&topic, &needs, Some(1)).await?.try_next().await });
    answer(read).await?.ok_or_else(|| lacking(format!("{} has no rows", latest.from())))
}

/// It has only the columns that were read.
fn as_sample(Change { table, after, .. }: &Change) -> String {
    let text = |(column, value): (&lockgate_schemas::Field, &Value)| {
        let mut text = Vec::new();
        write_plain(Some(&column.schema), value, &mut text).ok().filter(|()| *value != Value::Absent)?;
        Some((json!(column.name), String::from_utf8_lossy(&text).into_owned()))
    };
    let mut columns = table.columns.iter().zip(after.iter().flatten());
    if table.documents {
        let document = columns.nth(Table::DOCUMENT_COLUMN).and_then(text).map_or("{}".to_owned(), |(_, text)| text);
        return format!(r#"{{"document":{document}}}"#);
    }
    let members: Vec<String> = columns.filter_map(text).map(|(name, value)| format!("{name}:{value}")).collect();
    format!(r#"{{"row":{{{}}}}}"#, members.join(","))
}

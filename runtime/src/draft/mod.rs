//! Drafts a first contract and schema from a table's columns, or from a sample of a collection.
//!
//! What must hold: the draft applies unchanged, fits every sampled document, and changes no value. It only reads from
//! the database, and of a document it reports only `_id` and the names of fields.

mod avro;
mod census;
mod documents;
mod outline;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use lockgate_connector::{Needs, SourceConnector};
use lockgate_schemas::{Table, Value};
use lockgate_transforms::Contract;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::text::schema_text;

use self::census::Census;
use self::outline::Outline;
use crate::config::{ContractRef, scrub};
use crate::worker::{Refusal, captured};

pub const DEFAULT_SAMPLE: usize = 1000;
const MAX_SAMPLE: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 100;
const ANSWER_TIME: Duration = Duration::from_secs(120);

#[derive(clap::Args, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DraftRequest)]
pub struct Request {
    /// The table or collection: its topic, such as shop.public.customers, or just the end of that
    #[arg(value_name = "TABLE")]
    pub from: String,
    /// The contract's name [default: the table's]
    #[arg(long)]
    pub name: Option<String>,
    /// The contract's version [default: 1]
    #[arg(long, value_name = "N")]
    pub version: Option<u32>,
    /// How many documents to look at [default: 1000]
    #[arg(long, value_name = "N")]
    pub sample: Option<usize>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Draft {
    pub name: String,
    pub version: u32,
    pub from: String,
    pub topic: String,
    /// The definition, which names its schema's file.
    pub yaml: String,
    pub schema: Json,
    /// `None` for a table.
    pub sample: Option<Sample>,
    pub disagreements: Vec<Disagreement>,
    pub notes: Vec<Note>,
    /// What must be mended in the database before the draft applies.
    pub obstacle: Option<String>,
    /// The connector's `contracts` option covers this version already.
    pub named_by_connector: bool,
    /// Only where it was drafted.
    #[serde(skip)]
    pub contract: Option<Arc<Contract>>,
}

impl Draft {
    /// The fields whose names sound like credentials, each after the contract's name.
    pub fn likely_secrets(&self) -> Vec<String> {
        const WORDS: [&str; 5] = ["password", "passwd", "secret", "token", "apikey"];
        let names = self.schema["fields"].as_array().into_iter().flatten().filter_map(|field| field["name"].as_str());
        let is_likely = |name: &&str| WORDS.iter().any(|word| name.to_lowercase().replace('_', "").contains(word));
        names.filter(is_likely).map(|name| format!("{}.{name}", self.name)).collect()
    }
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Sample {
    pub documents: u64,
    /// The collection had no more than these.
    pub complete: bool,
}

/// A field that holds values of several types, not counting null.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Disagreement {
    pub path: String,
    /// The commonest first.
    pub types: Vec<TypeCount>,
    pub drafted_as: String,
}

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TypeCount {
    #[serde(rename = "type")]
    pub name: String,
    pub count: u64,
    /// The `_id` of a document that has it, as Extended JSON.
    pub example_id: Arc<str>,
}

/// A choice that the draft made, and the fields that it made it for.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Note {
    pub message: String,
    pub fields: Vec<String>,
}

/// `customers.v2.yaml` or `customers.v2.avsc`.
pub fn file_name(name: &str, version: u32, extension: &str) -> String {
    format!("{name}.v{version}.{extension}")
}

/// `contracts` are those that the source is set to publish.
pub async fn draft(
    source: &dyn SourceConnector,
    contracts: &[ContractRef],
    request: &Request,
) -> Result<Draft, Refusal> {
    let limit = request.sample.unwrap_or(DEFAULT_SAMPLE);
    if !(1..=MAX_SAMPLE).contains(&limit) {
        return Err(Refusal::Invalid(format!("sample: must be from 1 to {MAX_SAMPLE} documents")));
    }
    let tables = answer(source.describe()).await?;
    let table = find(&tables, request.from.trim())?;
    let name = request.name.as_ref().map_or_else(|| contract_name(&table.name), |name| name.trim().to_owned());
    let draft = draft_table(source, table, name, request.version.unwrap_or(1), limit).await?;
    Ok(Draft { named_by_connector: contracts.iter().any(|wanted| wanted.covers(&draft.name, draft.version)), ..draft })
}

/// Of a collection, `limit` documents are looked at.
pub async fn draft_table(
    source: &dyn SourceConnector,
    table: &Arc<Table>,
    name: String,
    version: u32,
    limit: usize,
) -> Result<Draft, Refusal> {
    let mut outline = Outline::new(name, version, &table.topic);
    let mut sample = None;
    if table.documents {
        let census = take_census(source, &table.topic, limit).await?;
        sample = Some(Sample { documents: census.documents(), complete: census.documents() < limit as u64 });
        documents::outline(census, &mut outline);
    } else {
        table::outline(table, &mut outline).map_err(Refusal::Invalid)?;
    }
    let invalid = |problems: Vec<String>| Refusal::Invalid(format!("no draft can be made: {}", problems.join("; ")));
    let contract = Contract::parse(outline.definition()).map_err(invalid)?;
    Ok(Draft {
        from: table.topic.clone(),
        topic: contract.topic().to_owned(),
        yaml: text::yaml(&outline),
        schema: outline.schema(),
        sample,
        obstacle: contract.plan(table).err().map(|misfit| misfit.to_string()),
        contract: Some(Arc::new(contract)),
        named_by_connector: false,
        name: outline.name,
        version: outline.version,
        disagreements: outline.disagreements,
        notes: outline.notes,
    })
}

pub async fn answer<T>(asked: impl Future<Output = lockgate_connector::Result<T>>) -> Result<T, Refusal> {
    let silent = |_| Refusal::Unavailable(format!("the database did not answer within {ANSWER_TIME:?}"));
    tokio::time::timeout(ANSWER_TIME, asked)
        .await
        .map_err(silent)?
        .map_err(|error| Refusal::Invalid(scrub(&error.to_string())))
}

async fn take_census(source: &dyn SourceConnector, topic: &str, limit: usize) -> Result<Census, Refusal> {
    let (mut documents, mut census) =
        (answer(source.sample(topic, &Needs::default(), Some(limit))).await?, Census::new());
    while let Some(change) = answer(documents.try_next()).await? {
        let Some([_, Value::Bson(document)]) = change.after.as_deref() else { continue };
        census.add(document).map_err(|cause| Refusal::Invalid(format!("{topic}: {cause}")))?;
    }
    Ok(census)
}

/// By its whole topic, or by an end of it that no other table has.
pub fn find<'a>(tables: &'a [Arc<Table>], wanted: &str) -> Result<&'a Arc<Table>, Refusal> {
    if let Some(table) = tables.iter().find(|table| table.topic == wanted) {
        return Ok(table);
    }
    // A topic spells odd characters otherwise than its table does.
    let is_meant = |table: &&Arc<Table>| {
        table.topic.ends_with(&format!(".{wanted}"))
            || table.name == wanted
            || format!("{}.{}", table.namespace, table.name) == wanted
    };
    match tables.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => {
            let near = lockgate_schemas::nearest(wanted, tables.iter().map(|table| table.name.as_str()));
            let topics: Vec<&str> = tables.iter().map(|table| table.topic.as_str()).collect();
            let hint = near.map_or_else(|| captured(wanted, &topics), |near| format!("; did you mean {near}?"));
            Err(Refusal::NotFound(format!("the connector does not capture {wanted}{hint}")))
        }
        ref several => {
            let topics: Vec<&str> = several.iter().take(10).map(|table| table.topic.as_str()).collect();
            Err(Refusal::Invalid(format!("{wanted} could be {}; name one of them", topics.join(" or "))))
        }
    }
}

pub fn contract_name(table: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || "._-".contains(letter) { letter } else { '_' };
    let name = table.chars().skip_while(|letter| !letter.is_ascii_alphanumeric()).map(allowed);
    Some(name.take(MAX_NAME_BYTES).collect::<String>()).filter(|name| !name.is_empty()).unwrap_or("draft".to_owned())
}

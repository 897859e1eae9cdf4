//! What a source task stores with each transaction: the source's own offset, and how far each
//! contract version has been filled and each table read again. All are one flat JSON object, as Connect's offsets are.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use lockgate_connector::{Error, Result};
use lockgate_log::Log;
use lockgate_transforms::{Contract, KeyHistory};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::coverage::Coverage;
use super::raw_reads::Rereads;
use crate::config::{Configured, SourceJob};
use crate::task::LogResult;
use crate::task::task_state::OFFSET_HOLDERS;
use crate::worker::store;

const PROGRESS_FIELD: &str = "lockgate_contracts";
const REREADS_FIELD: &str = "lockgate_rereads";

/// That of a source's first task, which is the only one of a source with contracts or re-reads.
pub fn offset_key(connector: &str, job: &SourceJob) -> String {
    task_offset_key(connector, job, 0)
}

pub fn task_offset_key(connector: &str, job: &SourceJob, task: usize) -> String {
    json!([connector, task_partition(job.connector.partition(), task)]).to_string()
}

/// Each task but the first adds its number to the source's partition.
pub fn task_partition(partition: Json, task: usize) -> Json {
    match partition {
        _ if task == 0 => partition,
        Json::Object(fields) => fields.into_iter().chain([("task".to_owned(), task.into())]).collect(),
        other => json!({"partition": other, "task": task}),
    }
}

/// A source's tasks, and those that it had under a higher `tasks.max`.
pub async fn tasks_with_offsets(log: &dyn Log, source: &Configured) -> Result<BTreeSet<usize>> {
    Ok((0..source.tasks).chain(OFFSET_HOLDERS.tasks(log, &source.name).await?).collect())
}

/// What all tasks have stored, for a source that makes one offset of that.
pub async fn merged_offset(log: &dyn Log, source: &Configured, job: &SourceJob) -> Result<Option<Json>> {
    if !job.connector.shares_work() {
        return Ok(None);
    }
    let mut offsets = Vec::new();
    for task in tasks_with_offsets(log, source).await? {
        offsets.extend(StoredOffset::load(log, &task_offset_key(&source.name, job, task)).await?.source);
    }
    job.connector.merge_offsets(&offsets)
}

#[derive(Debug, Clone, Default)]
pub struct StoredOffset {
    pub source: Option<Json>,
    /// A [`Progress`] as text.
    progress: Option<String>,
    /// [`Rereads`] as text.
    rereads: Option<String>,
}

/// By `name@version`.
pub type Progress = BTreeMap<String, VersionProgress>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VersionProgress {
    /// Of the revision that filled the topic, or is filling it.
    pub fingerprint: String,
    pub fill: Fill,
    pub sweep: Option<Sweep>,
    /// The topic has had records, so if it is empty it has been deleted.
    pub written: bool,
    /// Since the topic was last empty. It outlasts a new fill, since the stream goes on beside that.
    #[serde(default, skip_serializing_if = "KeyHistory::is_empty")]
    pub keys: KeyHistory,
    /// Where the dead letters of the latest fill begin, by their topic. Its sweep spares their keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub letters: BTreeMap<String, Vec<i64>>,
    pub coverage: Option<Coverage>,
    /// All this is of a relay's destinations, and not of the topic.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub relayed: bool,
}

/// `mark` is the topic's end when the fill began: a key that has no record from there on by the
/// time it ends is no longer in the source.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    Snapshot {
        mark: Vec<i64>,
    },
    Backfill {
        /// Taken at the first chunk, when the stream is past all that the backfill makes up for.
        mark: Vec<i64>,
        cursor: Option<Json>,
        /// The version was already following the stream, so readers rely on it.
        revision: bool,
        /// It has started over since its first chunk.
        #[serde(default)]
        had_begun: bool,
        /// How many have been read.
        #[serde(default)]
        rows: u64,
        #[serde(default)]
        pace: Pace,
    },
    Done,
    /// It has missed changes since, so it must be filled anew.
    Failed(String),
}

/// What an operator has asked of one backfill.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Pace {
    pub paused: bool,
    /// The most rows a second.
    pub rate: Option<NonZeroU32>,
}

impl Fill {
    pub fn backfill(revision: bool) -> Self {
        Self::Backfill { mark: Vec::new(), cursor: None, revision, had_begun: false, rows: 0, pace: Pace::default() }
    }

    /// The backfill that starts this fill over.
    pub fn anew(&self) -> Self {
        match *self {
            Self::Backfill { ref cursor, revision, had_begun, pace, .. } => {
                let had_begun = had_begun || cursor.is_some();
                Self::Backfill { mark: Vec::new(), cursor: None, revision, had_begun, rows: 0, pace }
            }
            _ => Self::backfill(!matches!(self, Self::Failed(_))),
        }
    }
}

/// Tombstones that are owed for the keys whose newest record is before `mark`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sweep {
    pub mark: Vec<i64>,
    pub position: String,
}

pub enum VersionState {
    Backfilling,
    Active,
    Failed(String),
}

pub fn version_id(contract: &Contract) -> String {
    format!("{}@{}", contract.name(), contract.version())
}

pub fn progress_text<'a>(versions: impl Iterator<Item = (&'a str, &'a VersionProgress)>) -> String {
    store::to_text(&versions.collect::<BTreeMap<_, _>>())
}

impl StoredOffset {
    pub async fn load(log: &dyn Log, key: &str) -> Result<Self> {
        let Some(text) = log.source_offset(key).await.for_task()? else { return Ok(Self::default()) };
        let mut fields: Map<String, Json> = serde_json::from_str(&text)
            .map_err(|error| Error::Fatal(format!("the offset stored under {key} is no JSON object: {error}")))?;
        let [progress, rereads] = [PROGRESS_FIELD, REREADS_FIELD]
            .map(|field| fields.shift_remove(field).and_then(|text| text.as_str().map(str::to_owned)));
        Ok(Self { source: (!fields.is_empty()).then_some(Json::Object(fields)), progress, rereads })
    }

    /// Takes the parts that are given, and says whether anything changed.
    pub fn advance(&mut self, source: Option<Json>, progress: Option<String>, rereads: Option<String>) -> bool {
        let source = source.filter(|source| Some(source) != self.source.as_ref());
        let progress = progress.filter(|progress| Some(progress) != self.progress.as_ref());
        let changed = source.is_some() || progress.is_some() || rereads.is_some();
        self.source = source.or(self.source.take());
        self.progress = progress.or(self.progress.take());
        self.rereads = rereads.or(self.rereads.take());
        changed
    }

    pub fn to_text(&self) -> String {
        let mut fields = self.source.as_ref().and_then(Json::as_object).cloned().unwrap_or_default();
        fields.extend(self.progress.clone().map(|progress| (PROGRESS_FIELD.to_owned(), progress.into())));
        fields.extend(self.rereads.clone().map(|rereads| (REREADS_FIELD.to_owned(), rereads.into())));
        Json::Object(fields).to_string()
    }

    pub fn progress(&self) -> Result<Progress> {
        let Some(text) = &self.progress else { return Ok(Progress::new()) };
        store::from_text("the contracts' progress in the stored offset", text)
    }

    pub fn rereads(&self) -> Result<Rereads> {
        let Some(text) = &self.rereads else { return Ok(Rereads::default()) };
        store::from_text("the re-reads in the stored offset", text)
    }

    pub fn state_of(&self, contract: &Contract) -> Result<VersionState> {
        let Some(progress) = self.progress()?.remove(&version_id(contract)) else {
            return Ok(VersionState::Backfilling);
        };
        Ok(match progress.fill {
            _ if progress.fingerprint != contract.yield_fingerprint() => VersionState::Backfilling,
            Fill::Failed(cause) => VersionState::Failed(cause),
            Fill::Done if progress.sweep.is_none() => VersionState::Active,
            _ => VersionState::Backfilling,
        })
    }
}

//! What a check finds for one schema, contract or connector.

use std::path::PathBuf;

use lockgate_schemas::avro::{Incompatibility, Reader};
use lockgate_transforms::{Contract, Contracts, Reason, Verdict};
use serde::{Deserialize, Serialize};

use super::revision::next_version;
use crate::task::version_id;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = FindingKind)]
pub enum Kind {
    Schema,
    Contract,
    Connector,
    /// A fault that belongs to none of those.
    Error,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// It was compared with nothing.
    Valid,
    Unchanged,
    New,
    Compatible,
    Removed,
    Unchecked,
    /// It breaks no reader, but an example fails, it does not fit its table, or `apply` would refuse it.
    Refused,
    Breaking,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub enum Victims {
    #[serde(rename = "old readers")]
    Old,
    #[serde(rename = "new readers")]
    New,
    #[serde(rename = "all readers")]
    All,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Finding {
    pub kind: Kind,
    pub name: String,
    pub verdict: Grade,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub file: Option<PathBuf>,
    /// Of a compatible contract, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backfill: Option<bool>,
    /// Under which a breaking contract could be published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub examples_passed: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried: Option<Tally>,
    pub reasons: Vec<Objection>,
    pub notes: Vec<String>,
}

/// What became of the rows or documents that the chains were tried on.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Tally {
    pub rows: u64,
    pub filtered: u64,
    pub misfits: u64,
    /// There were no more than these.
    pub complete: bool,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Objection {
    /// The contract's key at fault, such as `schema` or `examples`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// Of the schema's field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// From 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaks: Option<Victims>,
    pub cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mend: Option<String>,
    /// How many rows are misfits for this cause, and the keys of the first few.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Objection {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), ..Self::default() }
    }

    pub fn to(part: &str, cause: impl ToString) -> Self {
        Self { part: Some(part.to_owned()), ..Self::new(cause) }
    }
}

impl From<Incompatibility> for Objection {
    fn from(Incompatibility { path, reader, cause, mend }: Incompatibility) -> Self {
        let breaks = reader.map(|reader| if reader == Reader::Old { Victims::Old } else { Victims::New });
        Self { path: Some(path), breaks, mend, ..Self::to("schema", cause) }
    }
}

impl From<Reason> for Objection {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Schema(reason) => reason.into(),
            Reason::Setting { key, cause, mend } => {
                Self { breaks: Some(Victims::All), mend: Some(mend), ..Self::to(key, cause) }
            }
        }
    }
}

impl Finding {
    pub fn new(kind: Kind, name: impl Into<String>, verdict: Grade) -> Self {
        Self {
            kind,
            name: name.into(),
            verdict,
            file: None,
            backfill: None,
            next_version: None,
            examples_passed: None,
            tried: None,
            reasons: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn of_verdict(name: String, verdict: Verdict) -> Self {
        let graded = |grade| Self::new(Kind::Contract, name, grade);
        match verdict {
            Verdict::Unchanged => graded(Grade::Unchanged),
            Verdict::New => graded(Grade::New),
            Verdict::Compatible { backfill } => Self { backfill: Some(backfill), ..graded(Grade::Compatible) },
            Verdict::Breaking(reasons) => {
                Self { reasons: reasons.into_iter().map(Objection::from).collect(), ..graded(Grade::Breaking) }
            }
        }
    }

    /// The verdict, with what the contract's bases and examples add to it. `all` is linked, and has `contract`.
    pub fn of_contract(previous: Option<&Contract>, contract: &Contract, verdict: Verdict, all: &Contracts) -> Self {
        let mut finding = Self::of_verdict(version_id(contract), verdict);
        if finding.verdict == Grade::Breaking {
            finding.next_version = Some(next_version(contract, all));
        }
        if let Some(previous) = previous {
            let (old, new) = (previous.compatibility(), contract.compatibility());
            finding.notes.extend((old != new).then(|| format!("its compatibility was {old}, and is now {new}")));
            let is_stale = contract.materialize() && previous.yield_fingerprint() != contract.yield_fingerprint();
            if is_stale && finding.backfill == Some(false) {
                finding.notes.push("rows may yield other records now, and those in the topic stay as they are".into());
            }
        }
        match contract.check_lineage(all) {
            Ok(notes) => finding.notes.extend(notes),
            Err(cause) => return finding.with(Grade::Refused, Objection::to("from", cause)),
        }
        let failed = contract.try_examples();
        finding.examples_passed = (contract.example_count() > 0).then(|| contract.example_count() - failed.len());
        for failed in failed {
            finding.object(
                Grade::Refused,
                Objection { example: Some(failed.index + 1), ..Objection::to("examples", failed) },
            );
        }
        finding
    }

    pub fn of_schema(subject: &str, verdict: lockgate_registry::Verdict) -> Self {
        use lockgate_registry::Verdict::{Compatible, First, Forbidden, Incompatible, Known};
        let graded = |grade| Self::new(Kind::Schema, subject, grade);
        match verdict {
            First => graded(Grade::New),
            Compatible => graded(Grade::Compatible),
            Known { is_latest: true } => graded(Grade::Unchanged),
            Known { is_latest: false } => {
                Self { notes: vec!["the subject has a later version than this one".into()], ..graded(Grade::Unchanged) }
            }
            Incompatible { level, reasons } => Self {
                reasons: reasons.into_iter().map(Objection::from).collect(),
                notes: vec![format!("the subject is {level}")],
                ..graded(Grade::Breaking)
            },
            Forbidden(cause) => graded(Grade::Refused).with(Grade::Refused, Objection::new(cause)),
        }
    }

    pub fn error(grade: Grade, objection: Objection) -> Self {
        Self::new(Kind::Error, "", grade).with(grade, objection)
    }

    /// The verdict only ever gets worse.
    pub fn object(&mut self, grade: Grade, objection: Objection) {
        self.verdict = self.verdict.max(grade);
        self.reasons.push(objection);
    }

    pub fn with(mut self, grade: Grade, objection: Objection) -> Self {
        self.object(grade, objection);
        self
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

//! Whether one contract may follow another in the same topic. The worker, `check` and `diff` all ask here.

use std::fmt;
use std::sync::Arc;

use lockgate_schemas::avro::{AvroSchema, Compatibility, Incompatibility};

use crate::Contract;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    New,
    /// It may go to the same topic.
    Compatible {
        backfill: bool,
    },
    Breaking(Vec<Reason>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Schema(Incompatibility),
    /// Another of the definition's keys, whose change would break every reader.
    Setting {
        key: &'static str,
        cause: String,
        mend: String,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schema(reason) => reason.fmt(out),
            Self::Setting { key, cause, mend } => write!(out, "{key}: {cause}; {mend}"),
        }
    }
}

impl Verdict {
    /// On putting `revised` where `previous` is in force. `history` has the value schemas that its
    /// readers may have, oldest first. Derived versions must have been linked.
    pub fn of_revision(previous: Option<&Contract>, revised: &Contract, history: &[Arc<AvroSchema>]) -> Self {
        if let Some(previous) = previous.filter(|previous| previous.definition() == revised.definition()) {
            return Self::alike(previous, revised);
        }
        let mut reasons = previous.map(|previous| moved(previous, revised)).unwrap_or_default();
        reasons.extend(previous.and_then(|previous| rekeyed(previous, revised)));
        reasons.extend(schema_reasons(revised.compatibility(), revised, history));
        match previous {
            _ if !reasons.is_empty() => Self::Breaking(reasons),
            Some(previous) => Self::Compatible { backfill: backfills(previous, revised) },
            None => Self::New,
        }
    }

    /// On whether two versions could have been one: where they are stored does not count, and both
    /// old and new readers do.
    pub fn between(old: &Contract, new: &Contract) -> Self {
        let mut reasons = Vec::from_iter(other_kind(old, new).into_iter().chain(rekeyed(old, new)));
        reasons.extend(schema_reasons(Compatibility::Full, new, &[Arc::new(old.value_schema().clone())]));
        match old.value_schema().json == new.value_schema().json {
            _ if !reasons.is_empty() => Self::Breaking(reasons),
            true => Self::alike(old, new),
            false => Self::Compatible { backfill: backfills(old, new) },
        }
    }

    /// A version yields other records when its base does.
    fn alike(old: &Contract, new: &Contract) -> Self {
        match old.yield_fingerprint() == new.yield_fingerprint() {
            true => Self::Unchanged,
            false => Self::Compatible { backfill: backfills(old, new) },
        }
    }
}

fn backfills(old: &Contract, new: &Contract) -> bool {
    new.backfill() && new.materialize() && !new.is_events() && old.yield_fingerprint() != new.yield_fingerprint()
}

fn schema_reasons(level: Compatibility, new: &Contract, history: &[Arc<AvroSchema>]) -> impl Iterator<Item = Reason> {
    level.check(new.value_schema(), history).into_iter().map(Reason::Schema)
}

fn setting(key: &'static str, cause: impl Into<String>, mend: impl Into<String>) -> Reason {
    Reason::Setting { key, cause: cause.into(), mend: mend.into() }
}

fn other_kind(old: &Contract, new: &Contract) -> Option<Reason> {
    let kind = if old.is_events() { "events" } else { "table" };
    let cause = format!("it was {kind}, and readers treat events and a table's rows differently");
    (old.is_events() != new.is_events()).then(|| setting("kind", cause, format!("keep `kind: {kind}`")))
}

/// Changes to where and how the records are kept.
fn moved(old: &Contract, new: &Contract) -> Vec<Reason> {
    let mut reasons = Vec::from_iter(other_kind(old, new));
    if old.materialize() != new.materialize() {
        let mend = format!("keep `materialize: {}`", old.materialize());
        reasons.push(setting(
            "materialize",
            format!("it was {}, so its readers would have to move to another topic", old.materialize()),
            mend,
        ));
    } else if old.topic() != new.topic() {
        let topic = old.topic();
        reasons.push(setting("topic", format!("it was {topic}, which its readers follow"), "keep that"));
    }
    if old.partitions() != new.partitions() {
        let mend = old.partitions().map_or_else(|| "leave it out".to_owned(), |count| format!("keep {count}"));
        reasons.push(setting("partitions", "keys would move to other partitions", mend));
    }
    reasons
}

fn rekeyed(old: &Contract, new: &Contract) -> Option<Reason> {
    let key = old.key().join(", ");
    if old.key() != new.key() {
        return Some(setting("key", format!("it was [{key}], so the same row would get another key"), "keep that"));
    }
    let cause = format!("the types of [{key}] changed, so the same row would get another key");
    (!old.has_key_types_of(new)).then(|| setting("key", cause, "keep their types"))
}

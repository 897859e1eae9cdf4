//! Kafka's topic settings, as the embedded log applies them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::common::has_policy;

const NEVER: &str = "9223372036854775807";

const DEFAULTS: [(&str, &str); 10] = [
    ("cleanup.policy", "delete"),
    ("delete.retention.ms", "86400000"),
    ("max.compaction.lag.ms", NEVER),
    ("max.message.bytes", "67108864"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("retention.bytes", "-1"),
    ("retention.ms", "604800000"),
    ("segment.bytes", "67108864"),
    ("segment.ms", "604800000"),
];

/// How the names of Kafka's other topic settings begin. They tune a broker and change no record.
const BROKER_TUNING: [&str; 15] = [
    "compression.",
    "confluent.",
    "file.delete.delay.ms",
    "flush.",
    "follower.replication.",
    "index.interval.bytes",
    "leader.replication.",
    "local.retention.",
    "message.",
    "min.insync.replicas",
    "preallocate",
    "remote.",
    "segment.index.bytes",
    "segment.jitter.ms",
    "unclean.leader.election.enable",
];

/// Well within SQLite's largest row.
const LARGEST_RECORD: i64 = 512 << 20;

pub(super) struct Policy {
    /// The given settings over the defaults.
    pub config: BTreeMap<String, String>,
    pub max_record_bytes: usize,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<i64>,
    pub compaction: Option<CompactionPolicy>,
}

pub(super) struct CompactionPolicy {
    pub tombstone_ms: i64,
    pub dirty_ratio: f64,
    /// As in Kafka, records wait for compaction until they fill a segment or have its age.
    pub segment_bytes: i64,
    pub segment_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
}

impl Policy {
    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self, String> {
        let mut config = BTreeMap::from(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        for (name, value) in given {
            if !config.contains_key(name) && !BROKER_TUNING.iter().any(|start| name.starts_with(start)) {
                return Err(format!("`{name}` is not a topic setting"));
            }
            config.insert(name.clone(), value.trim().to_owned());
        }
        let number = |name: &str, range: RangeInclusive<i64>| {
            let number = config[name].parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("`{name}` must be a whole number from {} to {}", range.start(), range.end()))
        };
        let cleanup = &config["cleanup.policy"];
        if !cleanup.split(',').all(|item| matches!(item.trim(), "compact" | "delete")) {
            return Err("`cleanup.policy` must be `delete`, `compact` or `compact,delete`".into());
        }
        let retention = |name| {
            number(name, -1..=i64::MAX).map(|limit| (limit >= 0 && has_policy(cleanup, "delete")).then_some(limit))
        };
        let dirty_ratio = config["min.cleanable.dirty.ratio"].parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        let compaction = CompactionPolicy {
            tombstone_ms: number("delete.retention.ms", 0..=i64::MAX)?,
            dirty_ratio: dirty_ratio.ok_or("`min.cleanable.dirty.ratio` must be a number from 0 to 1")?,
            segment_bytes: number("segment.bytes", 1..=i64::MAX)?,
            segment_ms: number("segment.ms", 1..=i64::MAX)?,
            min_lag_ms: number("min.compaction.lag.ms", 0..=i64::MAX)?,
            max_lag_ms: number("max.compaction.lag.ms", 1..=i64::MAX)?,
        };
        Ok(Self {
            max_record_bytes: number("max.message.bytes", 0..=i32::MAX.into())?.min(LARGEST_RECORD) as usize,
            retention_ms: retention("retention.ms")?,
            retention_bytes: retention("retention.bytes")?,
            compaction: has_policy(cleanup, "compact").then_some(compaction),
            config,
        })
    }
}

//! Records as people read them, and the latest of a topic.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_log::{Record, Search};
use lockgate_registry::{Printer, Side};
use serde::Serialize;

use super::{Refusal, Worker, suggestion};

const PATIENCE: Duration = Duration::from_secs(10);
/// Of a key, a value or a header.
const MAX_SHOWN_BYTES: usize = 16 << 10;
const MAX_SHOWN_HEADERS: usize = 64;
/// For the records of all partitions together, though each keeps its last.
const MAX_HELD_BYTES: usize = 16 << 20;
const PARTITIONS_AT_ONCE: usize = 8;
/// Compaction and transaction markers leave offsets without records, so each look goes this much further back.
const WIDENING: i64 = 4;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Contents {
    /// As JSON text, so that a client's parser rounds no number.
    key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, Option<String>)>,
    /// Something above is only the start of what is stored.
    cut: bool,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Record)]
pub struct ShownRecord {
    partition: i32,
    offset: i64,
    timestamp_ms: i64,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Latest {
    partitions: usize,
    /// An upper bound of the number of records.
    offsets: i64,
    bytes: Option<u64>,
    /// Newest first.
    records: Vec<ShownRecord>,
}

impl Contents {
    pub async fn of(record: &Record, printers: &mut [Printer; 2]) -> Result<Self, Refusal> {
        let mut cut = record.headers.len() > MAX_SHOWN_HEADERS;
        let mut text = |bytes: &[u8]| {
            cut |= bytes.len() > MAX_SHOWN_BYTES;
            String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)]).into_owned()
        };
        let mut sides = [None, None];
        for (side, bytes) in [&record.key, &record.value].into_iter().enumerate() {
            let (Some(bytes), mut json) = (bytes, Vec::new()) else { continue };
            printers[side].print(record, bytes, &mut json).await?;
            sides[side] = Some(text(&json));
        }
        let header = |(name, value): &(Bytes, Option<Bytes>)| (text(name), value.as_deref().map(&mut text));
        let headers = record.headers.iter().take(MAX_SHOWN_HEADERS).map(header).collect();
        let [key, value] = sides;
        Ok(Self { key, value, headers, cut })
    }
}

impl Worker {
    /// For a topic's keys and its values.
    pub async fn printers(&self, topic: &str) -> [Printer; 2] {
        [self.printer(topic, Side::Key).await, self.printer(topic, Side::Value).await]
    }

    /// An id means another schema in each registry, and a connector may name a registry of its own.
    async fn printer(&self, topic: &str, side: Side) -> Printer {
        let (workers, catalog) = (&self.services.registry, self.catalog());
        let mut candidates = vec![workers.clone()];
        candidates.extend(catalog.configured().map(|connector| match side {
            Side::Key => connector.key_converter.registry().clone(),
            Side::Value => connector.value_converter.registry().clone(),
        }));
        candidates.dedup_by(|a, b| Arc::ptr_eq(a, b));
        for registry in candidates {
            if registry.latest(&format!("{topic}-{side}"), 1).await.is_ok_and(|latest| !latest.is_empty()) {
                return Printer::new(&registry, side);
            }
        }
        Printer::new(workers, side)
    }

    /// The internal topics hold secrets, and so are not found.
    pub(super) async fn search(&self, topic: &str) -> Result<Search<'_>, Refusal> {
        let topics = self.services.log.topics().await?;
        if !topics.contains_key(topic) {
            let hint = suggestion(topic, topics.keys().map(String::as_str));
            return Err(Refusal::NotFound(format!("Topic {topic} not found{hint}")));
        }
        Ok(Search::open(&*self.services.log, topic, PATIENCE).await?)
    }

    pub async fn latest_records(&self, topic: &str, limit: usize) -> Result<Latest, Refusal> {
        let search = self.search(topic).await?;
        let partitions = search.watermarks.len();
        let looks = stream::iter(0..partitions).map(|partition| last_of(&search, partition, limit));
        let mut newest: Vec<Record> = looks.buffered(PARTITIONS_AT_ONCE).try_concat().await?;
        newest.sort_by_key(|record| Reverse((record.timestamp_ms, record.offset)));
        let (mut printers, mut records) = (self.printers(topic).await, Vec::new());
        for record in newest.iter().take(limit) {
            let Record { partition, offset, timestamp_ms, .. } = *record;
            let contents = Contents::of(record, &mut printers).await?;
            records.push(ShownRecord { partition, offset, timestamp_ms, contents });
        }
        let offsets = search.watermarks.iter().map(|marks| marks.end - marks.start).sum();
        Ok(Latest { partitions, offsets, bytes: self.services.log.topic_bytes(topic).await?, records })
    }
}

async fn last_of(search: &Search<'_>, partition: usize, limit: usize) -> Result<Vec<Record>, Refusal> {
    let (marks, budget) = (search.watermarks[partition], MAX_HELD_BYTES.div_ceil(search.watermarks.len()));
    let mut reach = limit as i64;
    loop {
        let start = marks.start.max(marks.end.saturating_sub(reach));
        let (mut last, mut bytes, mut next, mut is_full) = (VecDeque::new(), 0, start, false);
        while next < marks.end {
            let page;
            (page, next) = search.page(partition, next..marks.end, budget).await?;
            bytes += page.iter().map(Record::footprint).sum::<usize>();
            last.extend(page);
            is_full |= last.len() >= limit || bytes >= budget;
            while last.len() > limit || (bytes > budget && last.len() > 1) {
                bytes -= last.pop_front().map_or(0, |record| record.footprint());
            }
        }
        if is_full || start == marks.start {
            return Ok(last.into());
        }
        reach = reach.saturating_mul(WIDENING);
    }
}

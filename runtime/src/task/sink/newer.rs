//! Finds out whether a sink was given, after a dead letter of one topic, a record that the letter would overwrite.
//!
//! Only what lies before the sink's position counts, since the rest is written after the letter. Keys are compared
//! as the sink gets them. Partitions have no order among each other, so there the timestamps decide.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lockgate_connector::{Error, Overwrites, Result, SinkRecord, SinkTopic};
use lockgate_debezium::envelope::NEW_KEY_HEADER;
use lockgate_log::{Record, Search};
use lockgate_schemas::json::write_plain;
use tokio::time::Instant;

use super::decoding::Decoding;
use super::resend::Candidate;
use crate::task::LogResult;

const PAGE_BYTES: usize = 4 << 20;

/// By partition, the last offset and the highest timestamp of some records.
#[derive(Default)]
struct Last(BTreeMap<i32, (i64, i64)>);

impl Last {
    fn note(&mut self, record: &Record) {
        let (offset, timestamp_ms) = self.0.entry(record.partition).or_insert((0, i64::MIN));
        (*offset, *timestamp_ms) = (record.offset, record.timestamp_ms.max(*timestamp_ms));
    }

    /// The place of one that came after `record`.
    fn after(&self, record: &Record) -> Option<String> {
        let is_later = |(partition, (offset, timestamp_ms)): &(&i32, &(i64, i64))| match **partition == record.partition
        {
            true => *offset > record.offset,
            false => *timestamp_ms >= record.timestamp_ms,
        };
        self.0.iter().find(is_later).map(|(partition, (offset, _))| format!("partition {partition}, offset {offset}"))
    }
}

struct Watched<'a> {
    candidate: &'a Candidate,
    /// `None` without a key, and for one that cannot be compared.
    key: Option<Vec<u8>>,
    overwrites: Overwrites,
}

pub struct Newer<'a> {
    /// Where the sink goes on, for each partition.
    positions: Vec<i64>,
    watched: Vec<Watched<'a>>,
    /// Their places, and whether the topic still has each. They are sent in order, so none stands in another's way.
    places: BTreeMap<(i32, i64), (&'a Candidate, bool)>,
    /// By the watched keys, both as they are stored and as text.
    of_key: HashMap<Vec<u8>, Last>,
    keyless: Last,
    any: Last,
}

fn key_text(record: &SinkRecord) -> Option<Vec<u8>> {
    let (key, mut text) = (record.key.as_ref()?, Vec::new());
    write_plain(key.schema.as_deref(), &key.value, &mut text).ok().map(|()| text)
}

impl Watched<'_> {
    fn is_harmless(&self) -> bool {
        self.overwrites == Overwrites::Nothing || (self.overwrites == Overwrites::SameKeyIfAny && self.key.is_none())
    }

    fn spellings(&self) -> impl Iterator<Item = &[u8]> {
        self.key.as_deref().into_iter().chain(self.candidate.record.key.as_deref())
    }
}

impl<'a> Newer<'a> {
    pub fn new(positions: Vec<i64>) -> Self {
        let (keyless, any) = Default::default();
        Self { positions, watched: Vec::new(), places: BTreeMap::new(), of_key: HashMap::new(), keyless, any }
    }

    pub fn watch(&mut self, candidate: &'a Candidate, decoded: &SinkRecord, overwrites: Overwrites) {
        // The delete of a key change may move its row, and so concerns the new key too.
        let may_move = overwrites == Overwrites::SameKey && decoded.header(NEW_KEY_HEADER).is_some();
        let overwrites = if may_move { Overwrites::Anything } else { overwrites };
        let watched = Watched { candidate, key: key_text(decoded), overwrites };
        self.of_key.extend(watched.spellings().map(|key| (key.to_vec(), Last::default())));
        self.places.insert((candidate.record.partition, candidate.record.offset), (candidate, false));
        self.watched.push(watched);
    }

    /// For each that is watched, why it is not safe to write.
    pub async fn holds(
        mut self,
        search: &Search<'_>,
        decoding: &mut Decoding<'_>,
        topic: &Arc<SinkTopic>,
        deadline: Instant,
    ) -> Result<Vec<Option<String>>> {
        let is_whole = self.read(search, decoding, topic, deadline).await?;
        Ok(self.watched.iter().map(|watched| self.hold(watched, is_whole)).collect())
    }

    /// False if the time ran out.
    async fn read(
        &mut self,
        search: &Search<'_>,
        decoding: &mut Decoding<'_>,
        topic: &Arc<SinkTopic>,
        deadline: Instant,
    ) -> Result<bool> {
        let risky = self.watched.iter().filter(|watched| !watched.is_harmless());
        let risky: Vec<&Record> = risky.map(|watched| &watched.candidate.record).collect();
        let Some(since_ms) = risky.iter().map(|record| record.timestamp_ms).min() else { return Ok(true) };
        let mut starts = match search.watermarks.len() {
            1 => search.ends(),
            _ => search.boundaries(&search.starts(), |record| record.timestamp_ms >= since_ms).await.for_task()?,
        };
        for record in risky {
            if let Some(start) = starts.get_mut(record.partition as usize) {
                *start = record.offset.min(*start);
            }
        }
        for (partition, (mut next, end)) in starts.into_iter().zip(self.positions.clone()).enumerate() {
            while next < end {
                if Instant::now() > deadline {
                    return Ok(false);
                }
                let page;
                (page, next) = search.page(partition, next..end, PAGE_BYTES).await.for_task()?;
                for record in page {
                    self.note(&record, decoding, topic).await?;
                }
            }
        }
        Ok(true)
    }

    async fn note(&mut self, record: &Record, decoding: &mut Decoding<'_>, topic: &Arc<SinkTopic>) -> Result<()> {
        if let Some((Candidate { record: letter, lacks_value }, is_there)) =
            self.places.get_mut(&(record.partition, record.offset))
            && letter.key == record.key
            && (*lacks_value || letter.value == record.value)
        {
            *is_there = true;
            return Ok(());
        }
        // One that does not reach the sink now may have under an earlier config, so its stored key counts.
        let (key, is_keyless) = match decoding.record(record, topic).await {
            Ok(Ok(Some(decoded))) => key_text(&decoded).map_or((None, true), |key| (Some(key), false)),
            Ok(_) | Err((_, Error::Record(_))) => (None, record.key.is_none()),
            Err((_, fault)) => return Err(fault),
        };
        self.any.note(record);
        if is_keyless {
            self.keyless.note(record);
        }
        for spelling in key.as_deref().into_iter().chain(record.key.as_deref()) {
            self.of_key.get_mut(spelling).into_iter().for_each(|last| last.note(record));
        }
        Ok(())
    }

    fn hold(&self, watched: &Watched<'_>, is_whole: bool) -> Option<String> {
        let record = &watched.candidate.record;
        if self.positions.get(record.partition as usize).is_some_and(|position| *position <= record.offset) {
            return Some("the sink has not passed this record, and will come to it by itself".to_owned());
        }
        if watched.is_harmless() {
            return None;
        }
        if let Some(place) = watched.spellings().find_map(|key| self.of_key[key].after(record)) {
            return Some(format!("the sink has since had a newer record with the same key, at {place}"));
        }
        let rivals = match watched.overwrites {
            Overwrites::SameKey if watched.key.is_some() => Some(&self.keyless),
            Overwrites::SameKeyIfAny => None,
            _ => Some(&self.any),
        };
        if let Some(place) = rivals.and_then(|rivals| rivals.after(record)) {
            return Some(format!("the record at {place} is newer, and no key tells whether it is of the same row"));
        }
        let (_, is_there) = self.places[&(record.partition, record.offset)];
        match (is_whole, is_there) {
            (true, true) => None,
            (false, _) => Some("too many records have followed it to look for a newer one of its row".to_owned()),
            (_, false) => Some(format!("{} no longer has it, so a newer record may be gone too", record.topic)),
        }
    }
}

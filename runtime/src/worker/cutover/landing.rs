//! Finds where in the new topic a reader goes on, or why no such place can be promised.
//!
//! The reader has every change before its lowest unread position: the lowest of its first unread
//! records, and of where the old version's stream stood before the topic's ends were taken. It lands on
//! the first record at or after that position in each partition. That leaves no gap if
//!
//! - both versions' positions are of one table in one history, and their keys are alike;
//! - it has read all of the old version's latest fill, whose rows stand for changes at no position;
//! - the new version has every change from that position on, with none of them aged out.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use lockgate_connector::Place;
use lockgate_log::{Offsets, Record, Search, now_ms};
use lockgate_schemas::Position;
use lockgate_transforms::Contract;

use super::Move;
use crate::task::{Coverage, POSITION_HEADER, StoredOffset, VersionState, offset_key, version_id};
use crate::worker::{Life, Refusal, TargetState};

/// An idle source stores its position every few seconds, and an idle MongoDB moves on every ten.
const IDLE_STREAM_WAIT: Duration = Duration::from_secs(15);
const IDLE_STREAM_PAUSE: Duration = Duration::from_millis(250);
const CATCH_UP: &str = "Let it catch up on the old version first";

/// Why the reader could miss changes.
pub struct Gap {
    pub cause: String,
    way_out: &'static str,
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)?;
        if self.way_out.is_empty() { Ok(()) } else { write!(out, ". {}", self.way_out) }
    }
}

enum Stop {
    Gap(Gap),
    Fault(Refusal),
}

impl<E: Into<Refusal>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

fn gap<T>(cause: String, way_out: &'static str) -> Result<T, Stop> {
    Err(Stop::Gap(Gap { cause, way_out }))
}

/// A filled version, as its publisher last stored it.
struct Stream {
    id: String,
    connector: String,
    origin: String,
    is_running: bool,
    place: Place,
    coverage: Coverage,
}

impl Stream {
    fn marks(&self, search: &Search<'_>) -> Vec<i64> {
        (0..search.watermarks.len()).map(|partition| self.coverage.mark.get(partition).copied().unwrap_or(0)).collect()
    }

    /// Whether it has all the changes that `old` has after `position`.
    fn has_all_after(&self, old: &Self, position: Position) -> bool {
        let began = self.coverage.began.position;
        if self.connector == old.connector || self.place.counts_alike {
            began <= position
        } else {
            began.commit < position.commit
        }
    }
}

fn position_of(record: &Record) -> Option<Position> {
    let (_, text) = record.headers.iter().rfind(|(name, _)| name == POSITION_HEADER)?;
    Position::from_text(text.as_deref()?)
}

impl Move<'_> {
    /// Refuses unless the new version's topic holds its whole table.
    pub(super) async fn check_filled(&self) -> Result<(), Refusal> {
        let Some(stored) = self.to.stored() else { return Ok(()) };
        match self.stream_of(stored).await {
            Err(Stop::Gap(gap)) => Err(self.refuse(gap)),
            Err(Stop::Fault(fault)) => Err(fault),
            Ok(stream) if stream.coverage.mark.is_empty() && !stored.backfill() && !stored.is_events() => {
                let id = &stream.id;
                Err(self.refuse(format!(
                    "{id} was never filled (backfill: false), so it lacks rows. Run `lockgate contract backfill {id}`"
                )))
            }
            Ok(stream) => match self.worker.failure_of(&stream.connector).await {
                Some(cause) => Err(self.refuse(format!("the publisher of {} has failed: {cause}", stream.id))),
                None if self.search(self.to).await?.watermarks.is_empty() => {
                    Err(self.refuse(format!("topic {} does not exist. Restart {}", stored.topic(), stream.connector)))
                }
                None => Ok(()),
            },
        }
    }

    /// For a reader that holds `offsets`: where it goes on in each partition of the new topic.
    pub(super) async fn landing(
        &self,
        offsets: &Offsets,
        notes: &mut Vec<String>,
    ) -> Result<Result<Vec<i64>, Gap>, Refusal> {
        match self.find_landing(offsets, notes).await {
            Ok(places) => {
                if filters_of(self.from) != filters_of(self.to) {
                    notes.push(
                        "the versions filter differently, and a row that only one has stays as it is until it changes"
                            .into(),
                    );
                }
                Ok(Ok(places))
            }
            Err(Stop::Gap(gap)) => Ok(Err(gap)),
            Err(Stop::Fault(fault)) => Err(fault),
        }
    }

    async fn find_landing(&self, offsets: &Offsets, notes: &mut Vec<String>) -> Result<Vec<i64>, Stop> {
        let old_topic = self.from.read_topic();
        let has_read = offsets.iter().any(|((topic, _), offset)| **topic == *old_topic && *offset > 0);
        // A table's topic makes up for all that came before it, if the reader holds nothing.
        if !has_read && !self.was_moved_before() && !self.from.is_events() {
            return Ok(self.search(self.to).await?.starts());
        }
        if self.from.is_events() != self.to.is_events() {
            return gap("the kind has changed: events have no deletes, and a table keeps no history".to_owned(), "");
        }
        if self.from.key_schema().json != self.to.key_schema().json {
            let [old, new] = [self.from, self.to].map(|contract| contract.key().join(", "));
            let how = if old == new { format!("the types of [{old}]") } else { format!("from [{old}] to [{new}]") };
            return gap(format!("the key has changed ({how}), so new records would not replace old ones"), "");
        }
        if !self.from.spells_key_as(self.to) {
            let key = self.to.key().join(", ");
            let cause = format!("the key may have changed: the two versions make [{key}] by different steps");
            return gap(cause, "");
        }
        self.find_by_position(offsets, notes).await
    }

    /// Whether it may hold what it has read of an earlier version.
    fn was_moved_before(&self) -> bool {
        let sink = self.catalog.connectors.get(self.reader);
        self.catalog.versions_of(self.from.name()).any(|version| {
            let id = version_id(version);
            sink.is_some_and(|sink| sink.stored.cut_overs.contains_key(&id))
                || self.catalog.histories.get(&id).is_some_and(|history| history.departures.contains_key(self.reader))
        })
    }

    /// Why the new topic may lack events that the reader has yet to read. No replay brings those back.
    pub(super) async fn gap_in_events(&self, offsets: &Offsets) -> Result<Option<Gap>, Refusal> {
        let mut notes = Vec::new();
        match self.find_by_position(offsets, &mut notes).await {
            Ok(_) => Ok(None),
            Err(Stop::Gap(gap)) => Ok(Some(gap)),
            Err(Stop::Fault(fault)) => Err(fault),
        }
    }

    async fn find_by_position(&self, offsets: &Offsets, notes: &mut Vec<String>) -> Result<Vec<i64>, Stop> {
        if self.from.read_topic() == self.to.read_topic() {
            return Ok(self.search(self.to).await?.places_of(offsets));
        }
        let (Some(from), Some(to)) = (self.from.stored(), self.to.stored()) else {
            return gap("a raw topic has no positions to go by".to_owned(), "");
        };
        let (old, new) = self.comparable_streams(from, to).await?;
        let keeps_deletes_ms = self.keeps_deletes_ms(from.topic()).await?.min(self.keeps_deletes_ms(to.topic()).await?);
        let mut lowest = self.lowest_unread(&old, &new, offsets, keeps_deletes_ms).await?;
        if old.connector != new.connector {
            // Two connectors may number the changes within a commit differently.
            lowest = Position { change: 0, index: 0, ..lowest };
            if !new.is_running {
                notes.push(format!("{}, which publishes {}, is not running", new.connector, new.id));
            }
        }

        let search = self.search(self.to).await?;
        let (starts, marks) = (search.starts(), new.marks(&search));
        let from: Vec<i64> = starts.iter().zip(&marks).map(|(start, mark)| *start.max(mark)).collect();
        let places = search.boundaries(&from, |record| position_of(record).is_none_or(|it| it >= lowest)).await?;
        let is_trimmed = (0..places.len()).any(|at| places[at] == starts[at] && starts[at] > marks[at]);
        // Another connector may have written a change long before the old version had it.
        let may_be_older = old.connector != new.connector;
        if is_trimmed || (may_be_older && may_have_expired(&search, &places, &new, keeps_deletes_ms).await?) {
            return gap(format!("{} no longer has all its records from the reader's position on", new.id), CATCH_UP);
        }
        Ok(search.first_offsets(&places).await?)
    }

    async fn stream_of(&self, contract: &Contract) -> Result<Stream, Stop> {
        let id = version_id(contract);
        let publisher = self.catalog.publisher_of(contract).filter(|_| self.catalog.life_of(contract) != Life::Retired);
        let Some((connector, job)) = publisher.and_then(|it| Some((it.name.clone(), it.source()?))) else {
            return gap(format!("no connector publishes {id}"), "");
        };
        if job.relay.is_some() {
            return gap(format!("{connector} relays {id}, so its topic gets nothing"), "");
        }
        let stored = StoredOffset::load(&*self.worker.services.log, &offset_key(&connector, job)).await?;
        let origin = contract.from().to_owned();
        let place = stored.source.as_ref().and_then(|offset| job.connector.place(offset, &origin));
        let coverage = stored.progress()?.remove(&id).and_then(|progress| progress.coverage);
        let entry = self.catalog.connector(&connector)?;
        let is_running =
            entry.stored.state == TargetState::Running && self.worker.failure_of(&connector).await.is_none();
        match (stored.state_of(contract)?, place.zip(coverage)) {
            (VersionState::Active, Some((place, coverage))) => {
                Ok(Stream { id, connector, origin, is_running, place, coverage })
            }
            (VersionState::Failed(cause), _) => gap(format!("the backfill of {id} has failed: {cause}"), ""),
            _ => gap(
                format!("the backfill of {id} is unfinished"),
                "Wait until `lockgate contract show` calls it active",
            ),
        }
    }

    /// Both streams, once the old one has passed the point at which the new one began.
    async fn comparable_streams(&self, from: &Contract, to: &Contract) -> Result<(Stream, Stream), Stop> {
        let deadline = Instant::now() + IDLE_STREAM_WAIT;
        loop {
            let (old, new) = (self.stream_of(from).await?, self.stream_of(to).await?);
            let is_one_capture = (&old.connector, &old.origin) == (&new.connector, &new.origin);
            if !is_one_capture && (old.place.table.is_none() || old.place.table != new.place.table) {
                let (old, new) = (old.origin, new.origin);
                return gap(
                    format!("{new} is of another database or table than {old}, so their positions do not compare"),
                    "",
                );
            }
            if old.place.position.system != new.place.position.system {
                let cause = format!(
                    "one of {} and {} has seen its database's history start over",
                    old.connector, new.connector
                );
                return gap(format!("{cause}, so their positions do not compare"), "Publish both from one connector");
            }
            if new.has_all_after(&old, old.place.position) {
                return Ok((old, new));
            }
            if !old.is_running || Instant::now() > deadline {
                let cause = format!("{} stands at a position before {} began", old.id, new.id);
                return gap(cause, "Let its connector run on, and the reader catch up");
            }
            tokio::time::sleep(IDLE_STREAM_PAUSE).await;
        }
    }

    async fn lowest_unread(
        &self,
        old: &Stream,
        new: &Stream,
        offsets: &Offsets,
        keeps_deletes_ms: i64,
    ) -> Result<Position, Stop> {
        // Opened after `old` was read, so whatever it does not reach is at or after the stream's position.
        let search = self.search(self.from).await?;
        let places = search.places_of(offsets);
        let is_outside =
            places.iter().zip(&search.watermarks).any(|(at, marks)| !(marks.start..=marks.end).contains(at));
        if is_outside || places.is_empty() {
            return gap(format!("its offsets are outside topic {}, which has lost records", search.topic), "");
        }
        let mut lowest = old.place.position;
        for (record, mark) in search.first_records(&places).await?.into_iter().zip(old.marks(&search)) {
            let Some(record) = record else { continue };
            let Some(position) = position_of(&record) else {
                let (topic, partition, offset) = (&record.topic, record.partition, record.offset);
                return gap(format!("offset {offset} in partition {partition} of {topic} has no position"), CATCH_UP);
            };
            // A change at the very position at which a version began came before it.
            if !new.has_all_after(old, position) || position == new.coverage.began.position {
                return gap(format!("it has unread records at a position before {} began", new.id), CATCH_UP);
            }
            if record.offset < mark || position <= old.coverage.filled.position {
                return gap(format!("it has not read all of the snapshot or backfill of {}", old.id), CATCH_UP);
            }
            lowest = lowest.min(position);
        }
        if may_have_expired(&search, &places, old, keeps_deletes_ms).await? {
            return gap("it is further behind than deletes are kept (delete.retention.ms)".to_owned(), CATCH_UP);
        }
        Ok(lowest)
    }

    /// Whether a reader that once read the new topic up to `offsets` may have missed deletes there since.
    pub(super) async fn has_outlived_deletes(&self, offsets: &Offsets) -> Result<bool, Refusal> {
        let search = self.search(self.to).await?;
        let places = search.places_of(offsets);
        if places == search.starts() {
            return Ok(false);
        }
        let horizon_ms = now_ms().saturating_sub(self.keeps_deletes_ms(&search.topic).await?);
        Ok(is_behind(&search, &places, horizon_ms).await?)
    }

    async fn keeps_deletes_ms(&self, topic: &str) -> Result<i64, Refusal> {
        let config = self.worker.services.log.topic_config(topic).await?;
        let is_compacted = config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
        let retention = config.get("delete.retention.ms").filter(|_| is_compacted);
        Ok(retention.and_then(|text| text.parse().ok()).unwrap_or(i64::MAX))
    }
}

/// Whether compaction may have removed tombstones that `stream` wrote at or after `places`.
async fn may_have_expired(
    search: &Search<'_>,
    places: &[i64],
    stream: &Stream,
    keeps_deletes_ms: i64,
) -> lockgate_log::Result<bool> {
    let horizon_ms = now_ms().saturating_sub(keeps_deletes_ms);
    Ok(stream.coverage.began.time_ms < horizon_ms && is_behind(search, places, horizon_ms).await?)
}

/// Whether any record at or after `places` may have been written before `horizon_ms`, be it there or gone.
async fn is_behind(search: &Search<'_>, places: &[i64], horizon_ms: i64) -> lockgate_log::Result<bool> {
    let after_old = search.boundaries(&search.starts(), |record| record.timestamp_ms >= horizon_ms).await?;
    let first_young = search.first_offsets(&after_old).await?;
    // One offset without a record is a transaction's marker.
    Ok((0..places.len()).any(|at| places[at] < after_old[at] || places[at] + 1 < first_young[at]))
}

fn filters_of<'a>(contract: &'a Contract) -> BTreeSet<String> {
    let list = |value: &'a serde_json::Value| value.as_array().into_iter().flatten();
    let chains = contract.lineage().flat_map(|version| list(&version.definition()["chains"]));
    chains.flat_map(|chain| list(&chain["steps"])).filter_map(|step| Some(step.get("filter")?.to_string())).collect()
}

//! Reads of tables into their raw topics that someone has asked for, by REST or by a signal.
//!
//! What must hold: their state is stored in the same transaction as the rows that it counts, and as
//! the offset past the signal that changed it. So a restart neither loses a signal nor follows one twice.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use lockgate_connector::{Event, Reread, RereadChunk, Result, Selection, Signal, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::task::Monitor;
use crate::worker::store;

/// The ids below are those of versions.
const FIRST_ID: u64 = 1 << 32;
/// They are a part of the offset, which must fit in a Kafka message.
const MAX_STORED_BYTES: usize = 128 << 10;
const ENDED_KEPT: usize = 10;

/// What is stored of a source's re-reads, beside each version's own progress.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rereads {
    /// The next start may give up a lost position.
    pub recover: bool,
    /// Why raw topics lack changes. It is shown until someone dismisses it.
    pub gap: Option<String>,
    begun: u64,
    reads: Vec<RawRead>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct RawRead {
    id: u64,
    table: String,
    topic: String,
    filter: Option<String>,
    rate: Option<NonZeroU32>,
    state: State,
    error: Option<String>,
    rows: u64,
    cursor: Option<Json>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Paused,
    Cancelled,
    Done,
    Failed,
}

impl RawRead {
    fn has_ended(&self) -> bool {
        !matches!(self.state, State::Running | State::Paused)
    }
}

impl Rereads {
    /// Starts all or none. One that is under way with the same filter starts over.
    pub fn start(&mut self, wanted: Vec<(String, Selection)>, rate: Option<NonZeroU32>) -> Result<(), String> {
        let mut next = self.clone();
        for (topic, Selection { table, filter }) in wanted {
            next.reads.retain(|read| read.table != table || (read.filter != filter && !read.has_ended()));
            let (id, state) = (FIRST_ID + next.begun, State::Running);
            next.reads.push(RawRead { id, table, topic, filter, rate, state, error: None, rows: 0, cursor: None });
            next.begun += 1;
        }
        next.forget_old_ones();
        if store::to_text(&next).len() > MAX_STORED_BYTES {
            return Err(format!(
                "a source's re-reads may take {MAX_STORED_BYTES} bytes with their filters, which is some 500 tables; ask \
                 for fewer at a time"
            ));
        }
        *self = next;
        Ok(())
    }

    /// Changes those that have not ended, of these `tables` or of all. Says how many they are.
    pub fn steer(&mut self, tables: Option<&[String]>, state: Option<State>, rate: Option<u32>) -> usize {
        let is_meant =
            |read: &&mut RawRead| !read.has_ended() && tables.is_none_or(|tables| tables.contains(&read.table));
        let change = |read: &mut RawRead| {
            (read.state, read.rate) = (state.unwrap_or(read.state), rate.map_or(read.rate, NonZeroU32::new));
        };
        let count = self.reads.iter_mut().filter(is_meant).map(change).count();
        self.forget_old_ones();
        count
    }

    fn forget_old_ones(&mut self) {
        let ended =
            self.reads.iter().filter(|read| read.has_ended()).map(|read| (read.state == State::Failed, read.id));
        let mut ended: Vec<_> = ended.collect();
        // Failures are kept longest.
        ended.sort_unstable();
        ended.truncate(ended.len().saturating_sub(ENDED_KEPT));
        self.reads.retain(|read| !ended.iter().any(|(_, id)| *id == read.id));
    }

    /// The tables of the reads that `name` may mean, since a table may be gone while its read is not.
    pub fn tables_named(&self, name: &str) -> Vec<String> {
        let is_meant = |read: &&RawRead| {
            read.topic == name || read.table == name || read.table.split_once('.').is_some_and(|(_, own)| own == name)
        };
        self.reads.iter().filter(is_meant).map(|read| read.table.clone()).collect()
    }

    pub fn has_under_way(&self, Selection { table, filter }: &Selection) -> bool {
        self.reads.iter().any(|read| !read.has_ended() && (&read.table, &read.filter) == (table, filter))
    }

    pub fn dismiss(&mut self) {
        self.gap = None;
        self.reads.retain(|read| !read.has_ended());
    }

    pub fn report(&self) -> Json {
        let entry = |RawRead { table, topic, filter, rate, state, error, rows, .. }: &RawRead| json!({"table": table, "topic": topic, "filter": filter, "state": state, "rows": rows, "rate": rate, "error": error});
        json!({"rereads": self.reads.iter().map(entry).collect::<Vec<_>>(), "gap": self.gap})
    }
}

/// Keeps a running source in step with its [`Rereads`].
pub struct RawReads<'a> {
    stored: Rereads,
    writes_raw: bool,
    monitor: &'a Monitor,
    /// What the source is reading.
    requested: BTreeSet<u64>,
    refused_signal: Option<String>,
    changed: bool,
}

impl<'a> RawReads<'a> {
    /// For a source that has been opened, and so has had its chance to recover.
    pub fn resume(
        mut stored: Rereads,
        writes_raw: bool,
        monitor: &'a Monitor,
        source: &mut dyn Source,
    ) -> Result<Self> {
        let mut changed = std::mem::take(&mut stored.recover);
        if !writes_raw {
            changed |= stored.steer(None, Some(State::Cancelled), None) > 0;
        }
        let mut reads = Self { stored, writes_raw, monitor, requested: BTreeSet::new(), refused_signal: None, changed };
        reads.align(source)?;
        Ok(reads)
    }

    fn align(&mut self, source: &mut dyn Source) -> Result<()> {
        let running = || self.stored.reads.iter().filter(|read| read.state == State::Running);
        let wanted: BTreeSet<u64> = running().map(|read| read.id).collect();
        self.requested.difference(&wanted).for_each(|id| source.cancel_reread(*id));
        for read in running().filter(|read| !self.requested.contains(&read.id)) {
            let RawRead { id, table, topic, filter, rate, cursor, .. } = read.clone();
            source.reread(Reread { id, topic, cursor, rate, raw: Some(Selection { table, filter }) })?;
        }
        self.requested = wanted;
        let failures =
            self.stored.reads.iter().filter_map(|read| Some(format!("a re-read failed: {}", read.error.as_ref()?)));
        let warnings = self.stored.gap.iter().chain(&self.refused_signal).cloned().chain(failures);
        self.monitor.condition().reread_warnings = warnings.collect();
        Ok(())
    }

    /// Counts the rows of a raw chunk, and makes each an event of its own.
    pub fn unpack(&mut self, events: &mut Vec<Event>, source: &mut dyn Source) -> Result<()> {
        let Some(Event::Reread(RereadChunk { id, rows, cursor })) =
            events.pop_if(|event| matches!(event, Event::Reread(chunk) if chunk.id >= FIRST_ID))
        else {
            return Ok(());
        };
        let Some(read) = self.stored.reads.iter_mut().find(|read| read.id == id) else { return Ok(()) };
        (read.rows, read.cursor, self.changed) = (read.rows + rows.len() as u64, cursor, true);
        events.extend(rows.into_iter().map(Event::RawRow));
        if read.cursor.is_some() {
            return Ok(());
        }
        self.end(id, None, source)
    }

    pub fn end(&mut self, id: u64, error: Option<String>, source: &mut dyn Source) -> Result<()> {
        if let Some(read) = self.stored.reads.iter_mut().find(|read| read.id == id) {
            error.iter().for_each(|error| tracing::warn!("a re-read failed: {error}"));
            read.state = if error.is_some() { State::Failed } else { State::Done };
            (read.error, read.cursor) = (error.map(|error| format!("{:.1000}", crate::config::scrub(&error))), None);
        }
        self.stored.forget_old_ones();
        self.changed = true;
        self.align(source)
    }

    pub fn follow(&mut self, signal: Signal, source: &mut dyn Source) -> Result<()> {
        let stored = &mut self.stored;
        let mut steer = |tables: Option<&[String]>, state| {
            stored.steer(tables, Some(state), None);
            None
        };
        self.refused_signal = match signal {
            Signal::Cancel(tables) => steer(tables.as_deref(), State::Cancelled),
            Signal::Pause => steer(None, State::Paused),
            Signal::Resume => steer(None, State::Running),
            Signal::Start(wanted) => {
                stored.start(wanted, None).err().map(|cause| format!("a signal was ignored: {cause}"))
            }
            Signal::Refused(cause) => Some(cause),
        };
        self.refused_signal.iter().for_each(|cause| tracing::warn!("{cause}"));
        self.changed = true;
        self.align(source)
    }

    /// A source that starts a new snapshot may have forgotten them.
    pub fn request_again(&mut self, source: &mut dyn Source) -> Result<()> {
        std::mem::take(&mut self.requested).into_iter().for_each(|id| source.cancel_reread(id));
        self.align(source)
    }

    pub fn note_loss(&mut self, cause: &str, source: &mut dyn Source) -> Result<()> {
        tracing::warn!("going on from the present, since the position was lost: {cause}");
        if self.writes_raw {
            self.stored.gap = Some(format!(
                "raw topics lack the changes from while the position was lost ({cause}), and get no delete for the rows \
                 that went meanwhile. Mend their targets, then run `lockgate reread CONNECTOR --dismiss`"
            ));
            self.changed = true;
        }
        self.align(source)
    }

    /// The state to store with the next parcel, if it has changed.
    pub fn take_state(&mut self) -> Option<String> {
        std::mem::take(&mut self.changed).then(|| store::to_text(&self.stored))
    }
}

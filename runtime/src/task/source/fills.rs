//! How each contract version's topic comes to equal its table.
//!
//! A version is filled by the source's snapshot or by a backfill of its own, and follows the stream
//! from the moment that the fill begins. It is filled anew if the source misses changes, or if its
//! topic is deleted. Progress is stored in the same transaction as the records, so a restart goes
//! on where the log stands.
//!
//! A fill into a topic that already holds records ends with a sweep, as a truncate does: a
//! tombstone for every key that has not been written since. A sweep keeps no place of its own, as
//! it finds nothing to do for a key twice.

use lockgate_connector::{Error, Reread, Result, Source};
use lockgate_log::{Log, RecordBuffer, StaleKeys};
use lockgate_schemas::{Change, Position};
use lockgate_transforms::{Contract, KeyHistory};
use serde_json::Value as Json;

use super::offset::{Fill, Pace, Sweep, VersionProgress, progress_text};
use super::output::POSITION_HEADER;
use super::versions::{Version, Versions};
use crate::task::LogResult;
use crate::task::committer::{Committer, Parcel};

impl Version {
    pub fn follows_stream(&self) -> bool {
        // A new version starts at its backfill's first chunk: the stream may be far behind, at a
        // shape of the table that the version was never meant for. Once begun, events go on
        // when it starts over, since no later read makes up for them.
        match self.progress.fill {
            Fill::Failed(_) => false,
            Fill::Backfill { cursor: None, revision: false, had_begun, .. } => had_begun && self.contract.is_events(),
            _ => true,
        }
    }

    fn request_backfill(&self, index: usize, source: &mut dyn Source) -> Result<()> {
        let Fill::Backfill { cursor, pace: Pace { paused: false, rate }, .. } = &self.progress.fill else {
            return Ok(());
        };
        let topic = self.contract.from().to_owned();
        source.reread(Reread { id: index as u64, topic, cursor: cursor.clone(), rate: *rate, raw: None })
    }

    /// Where its topic ends. A relay has none, and knows only whether it has delivered anything.
    async fn mark(&self, log: &dyn Log) -> Result<Vec<i64>> {
        match self.progress.relayed {
            true => Ok(vec![self.progress.written.into()]),
            false => topic_end(log, self.contract.topic()).await,
        }
    }

    fn owe_sweep(&mut self, mark: Vec<i64>, position: Position) {
        let position = String::from_utf8_lossy(&position.to_text()).into_owned();
        let is_owed = !self.contract.is_events() && mark.iter().any(|end| *end > 0);
        self.progress.sweep = is_owed.then_some(Sweep { mark, position });
    }

    fn finish_fill(&mut self, position: Position) {
        if let Fill::Snapshot { mark } | Fill::Backfill { mark, .. } =
            std::mem::replace(&mut self.progress.fill, Fill::Done)
        {
            self.owe_sweep(mark, position);
        }
    }
}

pub async fn topic_end(log: &dyn Log, topic: &str) -> Result<Vec<i64>> {
    Ok(log.watermarks(topic).await.for_task()?.iter().map(|partition| partition.end).collect())
}

impl Versions<'_> {
    pub fn request_backfills(&mut self, source: &mut dyn Source) -> Result<()> {
        self.versions.iter().enumerate().try_for_each(|(index, version)| version.request_backfill(index, source))
    }

    /// The source has missed changes that these versions need.
    pub fn fill_anew(&mut self, is_affected: impl Fn(&Contract) -> bool, source: &mut dyn Source) -> Result<()> {
        for (index, version) in self.versions.iter_mut().enumerate() {
            if is_affected(&version.contract) && !matches!(version.progress.fill, Fill::Failed(_)) {
                let Version { id, contract, progress, .. } = version;
                if contract.is_events() && !contract.backfill() && matches!(progress.fill, Fill::Done) {
                    tracing::warn!("{id} has missed events, and its table is not read since it says `backfill: false`");
                    progress.cover_loss(source.position());
                    self.changed = true;
                    continue;
                }
                tracing::info!("{} is backfilled, since changes have not reached it", version.id);
                source.cancel_reread(index as u64);
                version.progress.fill = version.progress.fill.anew();
                version.request_backfill(index, source)?;
                self.changed = true;
            }
        }
        Ok(())
    }

    /// Whether this version still wants chunks. Everything before the chunk must have been handed
    /// to `committer`.
    pub async fn admit_chunk(&mut self, version: usize, committer: &Committer) -> Result<bool> {
        let Some(version) = self.versions.get_mut(version) else { return Ok(false) };
        let Fill::Backfill { cursor, .. } = &version.progress.fill else { return Ok(false) };
        if cursor.is_none() {
            committer.flush().await?;
            let end = version.mark(&*self.assignment.services.log).await?;
            if let Fill::Backfill { mark, .. } = &mut version.progress.fill {
                *mark = end;
            }
            version.progress.letters.clear();
        }
        Ok(true)
    }

    /// Notes that a chunk was written; `None` ends the backfill.
    pub fn advance_backfill(&mut self, version: usize, read: usize, next: Option<Json>, position: Position) {
        let version = &mut self.versions[version];
        version.progress.cover_fill(position);
        match (&mut version.progress.fill, next) {
            (Fill::Backfill { cursor, rows, .. }, Some(next)) => (*cursor, *rows) = (Some(next), *rows + read as u64),
            (Fill::Backfill { .. }, None) => version.finish_fill(position),
            _ => return,
        }
        self.changed = true;
    }

    pub async fn start_snapshot(&mut self, source: &mut dyn Source) -> Result<()> {
        for (index, version) in self.versions.iter_mut().enumerate() {
            source.cancel_reread(index as u64);
            let mark = version.mark(&*self.assignment.services.log).await?;
            version.progress.fill = Fill::Snapshot { mark };
            version.progress.letters.clear();
            self.changed = true;
        }
        Ok(())
    }

    pub fn finish_snapshot(&mut self, position: Position) {
        for version in self.versions.iter_mut().filter(|version| matches!(version.progress.fill, Fill::Snapshot { .. }))
        {
            version.progress.cover_fill(position);
            version.finish_fill(position);
            self.changed = true;
        }
    }

    /// Everything before `truncate` must have been handed to `committer`.
    pub async fn truncate(&mut self, truncate: &Change, committer: &Committer) -> Result<()> {
        let affected =
            |version: &&mut Version| version.contract.from() == truncate.table.topic && version.follows_stream();
        for version in self.versions.iter_mut().filter(affected) {
            committer.flush().await?;
            let mark = version.mark(&*self.assignment.services.log).await?;
            version.owe_sweep(mark, truncate.position);
            version.progress.keys.clear();
            version.progress.letters.clear();
            version.progress.cover_truncate(truncate);
            self.changed = true;
        }
        Ok(())
    }

    /// The progress to store with the next parcel, if it has changed.
    pub fn take_progress(&mut self) -> Option<String> {
        let versions = self.versions.iter().map(|version| (version.id.as_str(), &version.progress));
        std::mem::take(&mut self.changed).then(|| progress_text(versions))
    }

    /// Writes the tombstones that are owed. No later change may be published before it returns.
    pub async fn sweep(&mut self, committer: &Committer) -> Result<()> {
        let services = &self.assignment.services;
        for version in &mut self.versions {
            let Some(sweep) = version.progress.sweep.take() else { continue };
            committer.flush().await?;
            if let Some(relay) = self.assignment.configured.relay() {
                let cause = format!(
                    "the table of {} was truncated or read again, and a relay has no topic by which to tell the keys \
                     that are gone, so its destinations may still hold them",
                    version.id
                );
                if !relay.skips_sweeps {
                    let advice = "Remove those there, and set contracts.sweep=skip to go on";
                    return Err(Error::Fatal(format!("{cause}. {advice}")));
                }
                tracing::warn!("{cause}");
                self.assignment.monitor.condition().warnings.retain(|earlier| *earlier != cause);
                self.assignment.monitor.condition().warnings.push(cause);
                self.changed = true;
                continue;
            }
            let topic = &version.topic.destination.topic;
            let mut stale =
                StaleKeys::find(&*services.log, topic, &sweep.mark, services.buffer_bytes / 4).await.for_task()?;
            version.spare_misfits(&mut stale, services).await?;
            loop {
                let keys = stale.next_batch().await.for_task()?;
                if keys.is_empty() {
                    break;
                }
                let mut records = RecordBuffer::default();
                for (partition, key) in keys {
                    records.push_header(POSITION_HEADER, Some(sweep.position.as_bytes()));
                    let key = records.store(&key);
                    records.push(topic, Some(partition), Some(key), None);
                }
                committer.send(Parcel { records, more: true, ..Parcel::default() }).await?;
            }
            self.changed = true;
        }
        match self.take_progress() {
            Some(progress) => committer.send(Parcel { contract_progress: Some(progress), ..Parcel::default() }).await,
            None => Ok(()),
        }
    }
}

/// Where a version goes on from, given what was stored for it.
pub fn resumed(contract: &Contract, stored: Option<VersionProgress>, written: bool) -> VersionProgress {
    let fingerprint = contract.yield_fingerprint();
    let Some(stored) = stored else {
        // Records that someone left in the topic may be stale, whatever the contract says.
        let may_be_stale = written && !contract.is_events();
        let fill = if contract.backfill() || may_be_stale { Fill::backfill(false) } else { Fill::Done };
        return VersionProgress {
            fingerprint,
            fill,
            sweep: None,
            written,
            keys: KeyHistory::new(),
            letters: Default::default(),
            coverage: None,
            relayed: false,
        };
    };
    let was_deleted = stored.written && !written;
    let starts_over = match stored.fill {
        Fill::Failed(_) => true,
        Fill::Snapshot { .. } | Fill::Backfill { .. } if was_deleted => true,
        // A revision does not make old events happen again.
        _ if contract.is_events() => contract.backfill() && was_deleted,
        _ => contract.backfill() && (was_deleted || stored.fingerprint != fingerprint),
    };
    let fill = if starts_over { stored.fill.anew() } else { stored.fill };
    let keys = if written { stored.keys } else { KeyHistory::new() };
    VersionProgress {
        fingerprint,
        fill,
        sweep: stored.sweep.filter(|_| written),
        written,
        keys,
        letters: stored.letters,
        coverage: stored.coverage.filter(|_| !was_deleted),
        relayed: stored.relayed,
    }
}

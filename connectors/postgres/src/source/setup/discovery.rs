//! Notices tables that become captured while the source runs, or while it was stopped.
//!
//! What must hold: a table enters the ledger, and so is read, only when the stream will carry
//! every change that the read does not see. Adding it to the publication is not enough: a
//! transaction that wrote to it earlier and commits later would be in neither.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use lockgate_connector::advice::{MAX_LISTED_FAULTS, refuse};
use lockgate_connector::{Event, Needs, Result, Rewrite};
use tokio::sync::mpsc::Sender;

use super::failover;
use super::survey::Survey;
use crate::source::catalog::Catalog;
use crate::source::offset::{Entry, Ledger, Offset, Unread};
use crate::source::rewrites::Layout;

const INTERVAL: Duration = Duration::from_secs(3);
pub(super) const SETTLING_INTERVAL: Duration = Duration::from_millis(250);

pub(in crate::source) struct Discovery {
    catalog: Catalog,
    /// For each published table, by oid and listing: the transactions that it still waits for.
    writers: HashMap<(u32, u32), Vec<String>>,
    /// Those of the last survey.
    faults: Vec<String>,
}

impl Discovery {
    /// Has a connection of its own, since it may have to wait for locks.
    pub(super) async fn connect(catalog: &Catalog) -> Result<Self> {
        let catalog = Catalog::connect(catalog.scope.clone()).await?;
        catalog.execute("SET lock_timeout = '5s'").await?;
        Ok(Self { catalog, writers: HashMap::new(), faults: Vec::new() })
    }

    /// The ledger's tables have no writers left to wait for.
    pub(super) fn start_from(&mut self, ledger: &Ledger) {
        self.writers = ledger.entries().values().map(|entry| ((entry.oid, entry.listing), Vec::new())).collect();
    }

    /// Brings the publication up to date, and tells how things then stand.
    pub(super) async fn survey(&mut self) -> Result<Survey> {
        let mut survey = Survey::take(&self.catalog, true).await?;
        if !survey.repairs.is_empty() {
            for statement in &survey.repairs {
                match self.catalog.execute(statement).await {
                    Ok(()) => tracing::info!("ran {statement}"),
                    Err(error) => tracing::warn!("will try {statement} again: {error}"),
                }
            }
            survey = Survey::take(&self.catalog, true).await?;
        }
        // A survey takes several queries, so DDL among them can feign a fault. A real one stays.
        for _ in 0..3 {
            let faults: Vec<String> = survey.all_faults().cloned().collect();
            if std::mem::replace(&mut self.faults, faults) == self.faults {
                break;
            }
            survey = Survey::take(&self.catalog, true).await?;
        }
        let mut writers = HashMap::new();
        for found in &mut survey.tables {
            let Some(listing) = found.listing else { continue };
            let earlier = self.writers.get(&(found.table.oid, listing));
            let mut waiting = Vec::new();
            if self.catalog.config().streams() && earlier.is_none_or(|earlier| !earlier.is_empty()) {
                waiting = writers_of(&self.catalog, &found.table.storage(), earlier).await?;
            }
            found.settled = waiting.is_empty();
            writers.insert((found.table.oid, listing), waiting);
        }
        self.writers = writers;
        survey.mistakes.extend(failover::warnings(&self.catalog).await?);
        Ok(survey)
    }

    pub async fn run(mut self, surveys: Sender<Result<Survey>>) {
        let mut took = Duration::ZERO;
        loop {
            let is_settling = self.writers.values().any(|writers| !writers.is_empty());
            // A catalog of thousands of tables is read less often.
            tokio::time::sleep(if is_settling { SETTLING_INTERVAL } else { INTERVAL }.max(took * 10)).await;
            let started = Instant::now();
            match self.survey().await {
                Err(error) if !self.catalog.session.is_closed() => {
                    tracing::warn!("cannot look for new tables: {error}")
                }
                outcome => {
                    took = started.elapsed().min(INTERVAL);
                    if surveys.send(outcome).await.is_err() {
                        return;
                    }
                }
            }
        }
    }
}

/// The open transactions that write to `tables`; with `among`, only those that are left of them.
pub(super) async fn writers_of(catalog: &Catalog, tables: &[u32], among: Option<&Vec<String>>) -> Result<Vec<String>> {
    // A transaction goes by another name once it is prepared. Every lock that allows a write counts,
    // except that of a vacuum.
    let query = "
        SELECT DISTINCT to_json(virtualtransaction)::text FROM pg_locks
        WHERE relation = ANY ($1) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
            AND ($2::text[] IS NULL OR virtualtransaction = ANY ($2) OR pid IS NULL)";
    catalog.documents(query, &[&tables, &among]).await
}

/// What the runtime has not been told yet. No offset may be handed out ahead of these.
#[derive(Default)]
pub(in crate::source) struct Notices {
    /// The topics of tables whose changes were missed.
    pub gaps: BTreeSet<String>,
    pub rewrites: BTreeSet<Rewrite>,
    /// Why the stored position was given up.
    pub loss: Option<String>,
    warnings: Option<Vec<String>>,
}

impl Notices {
    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty() && self.rewrites.is_empty() && self.loss.is_none() && self.warnings.is_none()
    }

    pub fn take(&mut self) -> impl Iterator<Item = Event> + use<> {
        let Self { gaps, rewrites, loss, warnings } = std::mem::take(self);
        let gaps = gaps.into_iter().map(|topic| Event::Gap { topic });
        let rewritten = rewrites.into_iter().map(Event::Rewritten);
        loss.map(Event::Recovered).into_iter().chain(gaps).chain(rewritten).chain(warnings.map(Event::Warnings))
    }
}

/// Keeps the ledger in step with the surveys.
#[derive(Default)]
pub(in crate::source) struct Reconciler {
    warned: BTreeSet<String>,
}

impl Reconciler {
    /// Gives the topics whose entries have changed. A fault stops the source if it concerns a table
    /// that outputs rely on; a new table that nobody has named is only warned of.
    pub fn apply(
        &mut self,
        survey: &Survey,
        needs: &Needs,
        offset: &mut Offset,
        notices: &mut Notices,
    ) -> Result<Vec<String>> {
        let (mut faults, mut warnings) = (survey.faults.clone(), [&survey.mistakes[..], &survey.doubts].concat());
        let (ledger, mut entries) = (&offset.ledger, BTreeMap::new());
        for found in &survey.tables {
            let (topic, oid) = (&found.table.topic, found.table.oid);
            let (earlier, known) = (ledger.entries().get(topic), ledger.get(topic, oid));
            match known {
                Some(_) => {
                    faults.extend_from_slice(&found.stream_faults);
                    warnings.extend_from_slice(&found.read_faults);
                }
                None if needs.tables.contains_key(topic) => faults.extend(found.faults().cloned()),
                None => warnings.extend(found.faults().map(|fault| format!("a table is not captured yet: {fault}"))),
            }
            let mut entry = match found.listing.filter(|_| found.is_sound() && found.settled) {
                Some(listing) if known.is_none_or(|known| known.listing != listing) => {
                    if known.is_some() {
                        tracing::warn!("{topic} was out of the publication and is read again");
                    }
                    // A contract that is new to a table asks for its own backfill.
                    notices.gaps.extend(earlier.map(|_| topic.clone()));
                    let begun = earlier.is_some_and(|earlier| earlier.oid != 0);
                    let unread = needs.raw.then_some(Unread { begun, cursor: None });
                    Some(Entry { oid, listing, unread, seen: None, layout: None })
                }
                _ if known.is_some() => known.cloned(),
                _ => earlier.map(|_| Entry::default()),
            };
            if let Some(entry) = entry.as_mut().filter(|entry| entry.oid == oid) {
                let before = std::mem::replace(&mut entry.layout, Layout::of(&found.table, needs));
                if let Some((now, before)) = entry.layout.as_mut().zip(before) {
                    notices.rewrites.extend(now.succeed(before, &found.table));
                }
            }
            entries.extend(entry.map(|entry| (topic.clone(), entry)));
        }
        refuse(&faults)?;

        let present: HashSet<&String> = survey.tables.iter().map(|found| &found.table.topic).collect();
        for topic in needs.tables.keys().filter(|topic| !present.contains(topic)) {
            entries.insert(topic.clone(), Entry::default());
            warnings.push(format!(
                "{topic} was dropped, renamed or excluded, so its contracts keep their rows and get no changes; \
                 bring a table of that name back, or put them with another `from`"
            ));
        }
        self.warn(warnings.into_iter().collect(), notices);
        for (topic, entry) in &mut entries {
            entry.seen.take_if(|seen| seen.until <= offset.position.commit);
            if needs.raw && !offset.raw && entry.oid != 0 {
                entry.unread = Some(Unread { begun: needs.tables.contains_key(topic), cursor: None });
            }
        }
        offset.raw = needs.raw;
        let gone = ledger.entries().keys().filter(|topic| !entries.contains_key(*topic));
        let changed = entries.iter().filter(|(topic, entry)| ledger.entries().get(*topic) != Some(entry));
        let changed: Vec<String> = changed.map(|(topic, _)| topic).chain(gone).cloned().collect();
        if !changed.is_empty() {
            *offset.ledger.edit() = entries;
        }
        Ok(changed)
    }

    fn warn(&mut self, warnings: BTreeSet<String>, notices: &mut Notices) {
        if warnings == self.warned {
            return;
        }
        warnings.difference(&self.warned).for_each(|warning| tracing::warn!("{warning}"));
        let unlisted = warnings.len().saturating_sub(MAX_LISTED_FAULTS);
        let rest = (unlisted > 0).then(|| format!("{unlisted} more warnings are in the worker's log"));
        notices.warnings = Some(warnings.iter().take(MAX_LISTED_FAULTS).cloned().chain(rest).collect());
        self.warned = warnings;
    }
}

//! Rows that do not fit a version which lets them go as dead letters.
//!
//! What must hold: such a row still exists, so its key keeps its last record and gets no tombstone,
//! not from a sweep either. The letters commit with the other records, and are a fill's only list of
//! those keys.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::Result;
use lockgate_log::{ReadFrom, Record, RecordBuffer, StaleKeys};
use lockgate_registry::WireEncoder;
use lockgate_schemas::{Change, Position, ValueError};
use lockgate_transforms::{Fields, Misfit, Output, Plan};

use super::fills::topic_end;
use super::offset::Fill;
use super::output::{ContractRecords, POSITION_HEADER};
use super::versions::{Version, Versions};
use crate::task::committer::Committer;
use crate::task::dead_letters::{CONTRACT_HEADER, DeadLetters, Letter, MISFIT_STAGE};
use crate::task::{LogResult, Services};

const POLL_WAIT: Duration = Duration::from_millis(100);

pub struct MisfitLetter {
    version: usize,
    /// As the version's topic has it; `None` if it is the key that does not fit.
    key: Option<Vec<u8>>,
    position: [u8; Position::TEXT_LENGTH],
    cause: String,
}

struct KeyOnly<'a> {
    encoder: Option<&'a WireEncoder>,
    key: Option<Vec<u8>>,
}

impl Output for KeyOnly<'_> {
    fn record(&mut self, key: Fields<'_>, _: Option<Fields<'_>>) -> Result<(), ValueError> {
        let mut bytes = Vec::new();
        self.key = self.encoder.map(|encoder| encoder.encode_fields(key, &mut bytes)).transpose()?.map(|()| bytes);
        Ok(())
    }
}

impl MisfitLetter {
    /// Adds to `records` the tombstone for a key that the row has left.
    #[cold]
    pub fn skip(
        index: usize,
        version: &mut Version,
        plan: &mut Plan,
        change: &Change,
        misfit: &Misfit,
        records: &mut RecordBuffer,
    ) -> Self {
        let position = change.position.to_text();
        let mut output = ContractRecords { topic: &version.topic, records, position: &position, reread: false };
        let mut letter = KeyOnly { encoder: version.topic.key.as_ref(), key: None };
        plan.skip(&mut version.progress.keys, change, &mut output, &mut letter);
        Self { version: index, key: letter.key, position, cause: misfit.to_string() }
    }
}

impl Versions<'_> {
    pub async fn write_letters(
        &mut self,
        dead_letters: &mut DeadLetters<'_>,
        committer: &Committer,
        records: &mut RecordBuffer,
    ) -> Result<()> {
        let topic = &*self.assignment.configured.dead_letters.topic;
        for MisfitLetter { version, key, position, cause } in std::mem::take(&mut self.letters) {
            let Version { id, contract, progress, .. } = &mut self.versions[version];
            let is_filling = matches!(progress.fill, Fill::Snapshot { .. } | Fill::Backfill { .. });
            if is_filling && !progress.letters.contains_key(topic) {
                progress.letters.insert(topic.to_owned(), topic_end(&*self.assignment.services.log, topic).await?);
                self.changed = true;
            }
            let letter = Letter {
                topic: contract.topic(),
                stage: MISFIT_STAGE,
                cause: &cause,
                contract: Some(id),
                key: key.as_deref(),
                headers: vec![(POSITION_HEADER, Some(&position[..]))],
                ..Letter::default()
            };
            dead_letters.add(letter, committer, records).await?;
        }
        Ok(())
    }
}

impl Version {
    /// Takes the keys of the fill's letters, which must be committed, out of `stale`.
    pub async fn spare_misfits(&self, stale: &mut StaleKeys, services: &Services) -> Result<()> {
        let is_ours = |letter: &Record| {
            letter.headers.iter().any(|(name, id)| name == CONTRACT_HEADER && id.as_deref() == Some(self.id.as_bytes()))
        };
        for (topic, mark) in &self.progress.letters {
            let (topic, watermarks) = (Arc::<str>::from(&**topic), services.log.watermarks(topic).await.for_task()?);
            let start = |(partition, marks): (usize, &lockgate_log::Watermarks)| {
                let offset = mark.get(partition).filter(|offset| (marks.start..=marks.end).contains(*offset));
                ((topic.clone(), partition as i32), offset.map_or(ReadFrom::Start, |offset| ReadFrom::Offset(*offset)))
            };
            let from: BTreeMap<_, _> = watermarks.iter().enumerate().map(start).collect();
            if from.is_empty() {
                continue;
            }
            let mut reader = services.log.reader(&from, services.buffer_bytes / 4).await.for_task()?;
            while reader.positions().values().zip(&watermarks).any(|(position, marks)| *position < marks.end) {
                let letters = reader.poll(POLL_WAIT).await.for_task()?;
                let keys = letters.into_iter().filter(is_ours).filter_map(|letter| letter.key);
                stale.spare(keys.collect()).await.for_task()?;
            }
        }
        Ok(())
    }
}

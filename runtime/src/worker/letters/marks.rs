//! What has become of a connector's dead letters. The letters themselves are never changed.

use std::collections::BTreeMap;
use std::ops::Range;

use lockgate_log::Log;
use serde::{Deserialize, Serialize};

use crate::config::Configured;
use crate::worker::{Refusal, store};

/// Keeps the stored entry well within what Kafka takes by default.
const MAX_STRETCHES: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    #[default]
    Waiting,
    /// It was being sent when the worker or the target went away.
    Unsure,
    Sent,
    Dismissed,
}

impl Fate {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Unsure)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Marks {
    #[serde(skip)]
    key: String,
    /// A topic that is made anew uses the same offsets for other letters.
    topic_id: Option<String>,
    /// For each partition, the offsets from which on the fate is another.
    stretches: BTreeMap<usize, BTreeMap<i64, Fate>>,
}

impl Marks {
    pub async fn load(log: &dyn Log, connector: &Configured) -> Result<Self, Refusal> {
        let topic = connector.dead_letters.topic.to_string();
        let key = format!("letters/{topic}/{}", connector.name);
        let stored = log.load_state(&key).await?.remove(&key);
        let stored = stored.map(|text| store::from_text::<Self>(&format!("the stored entry {key}"), &text));
        let topic_id = log.topic_ids(std::slice::from_ref(&topic)).await?.remove(&topic);
        Ok(match stored.transpose()? {
            Some(known) if known.topic_id.as_ref().zip(topic_id.as_ref()).is_none_or(|(then, now)| then == now) => {
                Self { key, topic_id: topic_id.or(known.topic_id), stretches: known.stretches }
            }
            _ => Self { key, topic_id, ..Self::default() },
        })
    }

    pub async fn save(&self, log: &dyn Log) -> Result<(), Refusal> {
        Ok(store::save(log, &self.key, self).await?)
    }

    /// Asked before anything is sent, since what was sent must be marked.
    pub fn check_room(&self) -> Result<(), Refusal> {
        match self.stretches.values().map(BTreeMap::len).sum() {
            ..MAX_STRETCHES => Ok(()),
            _ => Err(Refusal::Conflict(format!(
                "The marks on these letters change {MAX_STRETCHES} times from one to the next, which is the limit; \
                 give the connector a new errors.deadletterqueue.topic.name"
            ))),
        }
    }

    pub fn fate(&self, partition: usize, offset: i64) -> Fate {
        let stretch = self.stretches.get(&partition).and_then(|starts| starts.range(..=offset).next_back());
        stretch.map(|(_, fate)| *fate).unwrap_or_default()
    }

    pub fn set(&mut self, partition: usize, Range { start, end }: Range<i64>, fate: Fate) {
        let (before, after) = (self.fate(partition, start - 1), self.fate(partition, end));
        let starts = self.stretches.entry(partition).or_default();
        starts.extract_if(start..=end, |_, _| true).for_each(drop);
        starts.extend((before != fate).then_some((start, fate)));
        starts.extend((after != fate).then_some((end, after)));
    }

    /// The first offset from `offset` on that may hold an open letter.
    pub fn next_open(&self, partition: usize, offset: i64) -> i64 {
        let mut later = self.stretches.get(&partition).into_iter().flat_map(|starts| starts.range(offset..));
        match self.fate(partition, offset).is_open() {
            true => offset,
            false => later.find(|(_, fate)| fate.is_open()).map_or(offset, |(start, _)| *start),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn stretches_say_what_a_mark_on_each_offset_would(sets in prop::collection::vec((0..20i64, 1..6i64, 0..4usize), 0..30)) {
            let (mut marks, mut model) = (Marks::default(), [Fate::Waiting; 26]);
            for (start, length, fate) in sets {
                let fate = [Fate::Waiting, Fate::Unsure, Fate::Sent, Fate::Dismissed][fate];
                marks.set(0, start..start + length, fate);
                model[start as usize..(start + length) as usize].fill(fate);
            }
            for (offset, fate) in (0..).zip(model) {
                prop_assert_eq!(marks.fate(0, offset), fate);
                let next_open = (offset..).find(|later| model[*later as usize].is_open());
                prop_assert_eq!(Some(marks.next_open(0, offset)), next_open);
            }
            let changes = model.windows(2).filter(|pair| pair[0] != pair[1]).count();
            let stored: usize = marks.stretches.values().map(BTreeMap::len).sum();
            prop_assert_eq!(stored, changes + usize::from(model[0] != Fate::Waiting));
        }
    }
}

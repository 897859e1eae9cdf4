//! Records that come from a partitioned log keep their partition where that leaves each key in one place.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Event, Result, Source};
use lockgate_log::TopicSpec;

use crate::config::SourceJob;
use crate::task::{Assignment, LogResult};

/// Topics, each with the number of partitions that its records come from.
pub type PartitionCounts = Vec<(Arc<str>, usize)>;

#[derive(Default)]
pub struct Partitions {
    /// Whether the log's topic has as many.
    fits: BTreeMap<(Arc<str>, usize), bool>,
}

impl Partitions {
    /// Leaves the other records to their keys. In a relay, each destination decides by the counts that this gives.
    pub async fn place(
        &mut self,
        events: &mut [Event],
        source: &mut dyn Source,
        assignment: &Assignment,
        job: &SourceJob,
    ) -> Result<PartitionCounts> {
        let (mut counts, mut last) = (BTreeMap::new(), None::<(Arc<str>, bool)>);
        for event in events {
            let Event::Record(record) = event else { continue };
            if record.partition.is_none() {
                continue;
            }
            if last.as_ref().is_none_or(|(topic, _)| !Arc::ptr_eq(topic, &record.topic)) {
                let keeps = match source.partitions_of(&record.topic) {
                    None => true,
                    // A transform may give it another key or topic.
                    Some(_) if !assignment.configured.chain.is_empty() => false,
                    Some(count) => {
                        counts.insert(record.topic.clone(), count);
                        job.relay.is_some() || self.fits(&record.topic, count, assignment, job).await?
                    }
                };
                last = Some((record.topic.clone(), keeps));
            }
            record.partition.take_if(|_| matches!(last, Some((_, false))));
        }
        Ok(counts.into_iter().collect())
    }

    /// A missing topic is made with as many, unless the config says otherwise.
    async fn fits(&mut self, topic: &Arc<str>, count: usize, assignment: &Assignment, job: &SourceJob) -> Result<bool> {
        if let Some(known) = self.fits.get(&(topic.clone(), count)) {
            return Ok(*known);
        }
        let (log, spec) = (&assignment.services.log, job.spec_of(topic));
        let spec = TopicSpec { partitions: spec.partitions.or(Some(count as u32)), ..spec.clone() };
        log.ensure_topic(topic, &spec).await.for_task()?;
        let fits = log.watermarks(topic).await.for_task()?.len() == count;
        self.fits.insert((topic.clone(), count), fits);
        Ok(fits)
    }
}
